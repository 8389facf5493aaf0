"""What built-ins ask of their arguments. A wrong size ends the run; a value outside the domain rejects the point."""

import functools
from collections.abc import Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.rules import Rule
from sumrule.distributions.constraints import TOLERANCE, Condition, enforce
from sumrule.errors import ModelError, SumruleError
from sumrule.frontend.stan.library.registry import Call

_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "elt_multiply": ".*", "elt_divide": "./"}


def _rule(call: Call, need: str, fatal: bool = True) -> Rule:
    name, span = _SYMBOLS.get(call.name, call.name), graph.current_span()

    def describe(index: tuple[int, ...], details: Sequence[float]) -> SumruleError:
        return ModelError(f"'{name}' needs {need.format(*(f'{detail:.12g}' for detail in details))}.", span)

    return Rule(describe, fatal)


def insist(call: Call, x: Any, holds: Any, need: str, *details: Any, fatal: bool = True) -> Node:
    """``x``, if ``holds``. The error reads "'name' needs ``need``", with the details filled in."""
    return graph.require(x, holds, _rule(call, need, fatal), *details)


def in_domain(call: Call, x: Node, holds: Any, need: str, name: str = "x") -> Node:
    """``x``, or a rejection that names the first element which is not as ``need`` says."""
    return enforce(x, [Condition(holds, (x,))], f"{call.name} needs {name} to be {need}", name, origin=1)


def same(call: Call, *lengths: Dim, what: str = "sizes") -> Dim:
    """The length that all must share. Give it to the operands with ``sized``, so that the check precedes any read."""

    def both(a: Dim, b: Dim) -> Dim:
        return a if a == b else graph.same_length(a, b, _rule(call, f"equal {what}, but they are {{0}} and {{1}}"))

    return functools.reduce(both, dict.fromkeys(lengths))


def sized(x: Node, length: Dim, axis: int = 0) -> Node:
    """``x``, whose length along ``axis`` has been checked to be ``length``."""
    shape = list(x.shape)
    shape[axis] = length
    return graph.reshape(x, shape)


def matched(call: Call, *values: Node) -> Sequence[Node]:
    """Scalars as they are, and containers in the one shape that they must share."""
    shapes = {value.shape: None for value in values if value.shape}
    if len(shapes) < 2:
        return values
    shape = [same(call, *lengths) for lengths in zip(*shapes, strict=True)]
    return [graph.reshape(value, shape) if value.shape else value for value in values]


def joined(call: Call, a: Node, a_axis: int, b: Node, b_axis: int, what: str = "sizes") -> tuple[Node, Node]:
    """Two arrays that must have one length along these axes."""
    length = same(call, a.shape[a_axis], b.shape[b_axis], what=what)
    return sized(a, length, a_axis), sized(b, length, b_axis)


def square(call: Call, x: Node) -> Node:
    length = same(call, *x.shape[-2:], what="numbers of rows and columns")
    return graph.reshape(x, (*x.shape[:-2], length, length))


def size(call: Call, length: Any, least: int = 0) -> Dim:
    """An integer as the length of an axis."""
    node = graph.as_node(length)
    if graph.bounds(node)[0] >= least:
        return graph.as_dim(node)
    return graph.as_dim(insist(call, node, node >= least, f"a size of at least {least}, but it is {{0}}", node))


def filled(call: Call, x: Node, axis: int = 0) -> Node:
    """``x``, which may not be empty along ``axis``."""
    return sized(x, size(call, x.shape[axis], least=1), axis)


def position(call: Call, index: Node, length: Any) -> Node:
    """Stan's index into an axis, as one that counts from 0."""
    lower, upper = graph.bounds(index)
    if lower < 1 or not isinstance(length, int) or upper > length:
        need = "an index from 1 to {1}, but it is {0}"
        index = insist(call, index, (index >= 1) & (index <= length), need, index, length)
    return graph.as_node(index - 1)


def truth(x: Node) -> Node:
    """An integer as a condition. That of a comparison is the comparison itself."""
    if graph.is_op(x, ops.where) and [graph.literal(arg) for arg in x.args[1:]] == [1, 0]:
        return x.args[0]
    return graph.cast(x, ops.BOOL)


def symmetric(call: Call, x: Node) -> Node:
    """A square matrix that equals its transpose to Stan's tolerance."""
    x = square(call, x)
    mirrored = graph.matrix_transpose(x)
    condition = Condition(abs(x - mirrored) <= TOLERANCE, (x, mirrored), "is {0:.12g} and its mirror image {1:.12g}")
    return enforce(x, [condition], f"{call.name} needs a symmetric matrix A", "A", origin=1)
