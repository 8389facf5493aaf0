"""A loop of unknown length in a graph, and the rejection of one that fails."""

from collections.abc import Callable, Sequence
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node, Procedure
from sumrule.compiler.kernel import Builder
from sumrule.compiler.lowering import Scalars, Stored, is_tiny
from sumrule.compiler.rules import Rule
from sumrule.compiler.solvers.closures import Closure, stand_in
from sumrule.errors import ModelError


def iterate(body: Callable[..., Sequence[Any]], goes_on: Any, *firsts: Any) -> list[Node]:
    """The last state of ``while goes_on: goes_on, *state = body(*state)``. The body must bound its own turns."""
    flag, *state = carries = [stand_in(first) for first in (goes_on, *firsts)]
    nexts = [graph.broadcast_to(graph.cast(x, c.type), c.shape) for x, c in zip(body(*state), carries, strict=True)]
    closure = Closure([flag, *state], nexts)

    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        cells = [Stored.allocate(builder, result.shape, result.type) for result in results]
        for cell, first in zip(cells, operands, strict=False):
            cell.fill(first)
        with builder.when(operands[0].at()), builder.repeat() as again:
            builder.poll(may_not_end=False)
            now = [Scalars.of(cell) if is_tiny(cell.shape) else cell.stored() for cell in cells]
            for cell, view in zip(cells, closure.lower(builder, [*now, *operands[len(cells) :]]), strict=True):
                cell.fill(view)
            again(cells[0].at())
        for result, cell in zip(results, cells, strict=True):
            result.fill(cell)

    results = [(carry.shape, carry.type) for carry in carries]
    return graph.call(Procedure("iterate", emit), [goes_on, *firsts, *closure.captured], results)[1:]


def or_reject(x: Any, holds: Any, message: str, *details: Any, hint: str | None = None) -> Node:
    """``x``, or a rejection whose message has the details filled in."""
    span = graph.current_span()
    rule = Rule(lambda index, facts: ModelError(message.format(*(f"{fact:.6g}" for fact in facts)), span, hint))
    return graph.require(x, holds, rule, *details)
