"""Ways to join kernels and graph formulas: derivatives are written as formulas, whatever computes the values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Procedure
from sumrule.compiler.kernel import Builder, Function, Signature, Value
from sumrule.compiler.lowering import Scalars, Stored, View, is_tiny, lower
from sumrule.compiler.ops import FLOAT, INT, Formula


def _lengths(arrays: Sequence[Stored]) -> list[Value]:
    return list(dict.fromkeys(dim for x in arrays for dim in x.shape if isinstance(dim, Value)))


def _lowered(builder: Builder, formula: Callable[..., Sequence[Any]], arrays: Sequence[Stored]) -> list[View]:
    lengths = {value: graph.variable("length", (), INT, 0) for value in _lengths(arrays)}
    nodes = [graph.variable("operand", [lengths.get(dim, dim) for dim in x.shape], x.type) for x in arrays]
    given: dict[Node, View] = {node: Scalars(builder, (), INT, [value]) for value, node in lengths.items()}
    given |= {node: Scalars.of(x) if is_tiny(x.shape) else x for node, x in zip(nodes, arrays, strict=True)}
    return lower(builder, formula(*nodes), given)


def for_each_matrix(name: str, formula: Callable[..., Sequence[Any]], numpy: Formula) -> Procedure:
    """A formula that is written for one member of a stack, so that its loops may differ in length between members."""

    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        for result, view in zip(results, _lowered(builder, formula, operands), strict=True):
            result.fill(view)

    return Procedure(name, emit, numpy)


def calling(name: str, kernel: Any, numpy: Formula) -> Procedure:
    """``kernel(matrix, *results, rows, columns)``, for a ``held`` matrix."""

    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        builder.call(kernel, [*(x.buffer for x in (*operands, *results)), *operands[0].shape])

    return Procedure(name, emit, numpy)


def held(x: Node) -> Node:
    """The same values, through which no derivative passes."""
    return graph.as_node(ops.stop_gradient(x))


@functools.cache
def _nothing(signature: Signature) -> Function:
    builder = Builder("pullback")
    for type in signature.parameters:
        builder.parameter(type)
    return builder.function


class Pullback:
    """Gives derivatives to results that were computed from ``held`` inputs.

    ``formula(*results, *notes, *adjoints of the results)`` returns the adjoints of the inputs, for one member of a
    stack. ``inputs`` and ``results`` give the ranks of these, and ``notes`` those of other arrays that it needs.
    """

    def __init__(
        self,
        formula: Callable[..., Sequence[Any]],
        inputs: Sequence[int],
        results: Sequence[int],
        notes: Sequence[int] = (),
    ) -> None:
        self._formula, self._ranks = formula, (*inputs, *results, *notes)
        self._results = slice(len(inputs), len(inputs) + len(results))
        self._procedure = Procedure(formula.__name__.lstrip("_"), self._emit, lambda *arrays: arrays[self._results])

    def __call__(self, *arrays: Node) -> Sequence[Node]:
        """The results, from the inputs, the results and the notes."""
        if not any(x.free for x in arrays[: self._results.start]):
            return arrays[self._results]
        cores = [(x.shape[x.ndim - rank :], FLOAT) for x, rank in zip(arrays, self._ranks, strict=True)]
        return graph.call(self._procedure, arrays, cores[self._results], self._ranks)

    def _emit(self, builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        arrays, first = [*operands, *results], self._results.start
        given = [*(x.buffer for x in arrays), *_lengths(arrays)]

        def reverse(args: list[Value], shadows: list[Any]) -> None:
            recalled = dict(zip(given, args, strict=True))

            def like(x: Stored, buffer: Value) -> Stored:
                return Stored(buffer, [recalled.get(dim, dim) for dim in x.shape], x.type)

            known = [like(x, recalled[x.buffer]).frozen() for x in operands[first:]]
            adjoints = [like(x, shadow).frozen() for x, shadow in zip(results, shadows[len(operands) :], strict=False)]
            is_used = _lowered(builder, _any_nonzero, adjoints)[0].at()
            with builder.when(is_used):  # A branch that is not taken adds exactly 0, even at a singular matrix.
                wanted = [k for k in range(first) if shadows[k] is not None]
                views = _lowered(builder, lambda *nodes: [self._formula(*nodes)[k] for k in wanted], known + adjoints)
                for k, view in zip(wanted, views, strict=True):
                    target = like(operands[k], shadows[k])
                    for index in target.each():
                        target.accumulate(index, view.at(*index))

        for result, source in zip(results, operands[self._results], strict=True):
            result.fill(source)
        # The call does nothing, but tells autodiff what depends on what, and what to keep for the reverse sweep.
        callee = _nothing(Signature(tuple(value.type for value in given), None))
        builder.call(callee, given, range(len(operands), len(arrays)), reverse)


def _any_nonzero(*arrays: Node) -> list[Any]:
    return [ops.not_equal(sum(graph.total(abs(x)) for x in arrays), 0.0)]
