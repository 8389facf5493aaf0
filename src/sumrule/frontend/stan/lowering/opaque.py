"""Statements that cannot be lifted, as one node of a graph that runs them on the general path."""

from collections.abc import Mapping, Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.kernel import Builder
from sumrule.compiler.lowering import Stored
from sumrule.compiler.ops import Scalar
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.library.registry import each_leaf
from sumrule.frontend.stan.lowering.effects import effects
from sumrule.frontend.stan.lowering.general import Callables, General
from sumrule.frontend.stan.lowering.values import leaves, regrouped


def run_opaque(
    body: Sequence[tree.Statement],
    values: Mapping[str, Any],
    callables: Callables,
    stream: Node | None,
    target: Node | None,
    returns: Scalar | None = None,
) -> tuple[dict[str, Any], Node, Node | None]:
    """Statements as one node. Gives the ``values`` that they assign, what they add to the target, and their result."""
    changed = {name: value for name, value in values.items() if name in effects(body).assigned}
    outputs = leaves(tuple(changed.values()))
    read = [*leaves(tuple(values.values())), *(node for node in (stream, target) if node is not None)]
    inputs = list(dict.fromkeys(node for node in read if node.free))

    def emit(builder: Builder, operands: Sequence[Stored], written: Sequence[Stored]) -> None:
        general = General(builder, callables)
        inside = {node: _operand(general, node, view) for node, view in zip(inputs, operands, strict=True)}
        variables = {name: each_leaf(lambda node: inside.get(node, node), value) for name, value in values.items()}
        firsts = general.views([inside.get(node, node) for node in outputs])
        for memory, first in zip(written[1:], firsts, strict=False):
            memory.fill(first)
        slots = map(general.slot, written[1:])
        variables |= {name: regrouped(value, slots) for name, value in changed.items()}
        if target is not None:
            general.earlier = general.views([inside.get(target, target)])[0].at()
        general.run_body(body, variables, returns and (lambda value: written[-1].fill(general.views([value])[0])))
        written[0].store((), builder.load(general.total))

    specs = [((), ops.FLOAT), *((node.shape, node.type) for node in outputs), *([((), returns)] if returns else [])]
    total, *new = graph.call(graph.Procedure(f"line {body[0].span.line}", emit), inputs, specs)
    remaining = iter(new)
    return {name: regrouped(value, remaining) for name, value in changed.items()}, total, next(remaining, None)


def _operand(general: General, node: Node, view: Stored) -> Node:
    return general.wrap(view) if node.shape else general.scalar(view.at(), *graph.bounds(node))
