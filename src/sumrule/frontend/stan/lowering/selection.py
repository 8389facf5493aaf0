"""Stan's indexing on graphs. Every index is checked, and every selector counts from 0."""

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Dim, Node, Shape
from sumrule.compiler.rules import Rule
from sumrule.errors import ModelError, SumruleError

# Along one axis: a scalar, which drops the axis; an array of positions; or None, for all of it.
Selector: TypeAlias = Node | None

_SIGNS = {ops.add: (1, 1), ops.subtract: (1, -1), ops.negative: (-1,)}
_MOST_OPENED = 64


def fatal_rule(message: str, hint: str | None = None) -> Rule:
    """A check that ends the run. Its details fill the message."""
    span = graph.current_span()

    def describe(index: tuple[int, ...], details: Sequence[float]) -> SumruleError:
        return ModelError(message.format(*(f"{detail:.12g}" for detail in details)), span, hint)

    return Rule(describe, fatal=True)


def simplified(integer: Node) -> Node:
    """A scalar with like terms collected, so that ``(t - 1) - (t - 11)`` is known to be 10."""
    multiples: dict[Node, int] = {}
    offset, pending = 0, [(integer, 1)]
    for opened, (node, factor) in enumerate(pending):
        operation = node.attr if node.kind is graph.Kind.ELEMENTWISE and opened < _MOST_OPENED else None
        if not node.free:
            offset += factor * int(node.value)
        elif operation in _SIGNS:
            pending += [(arg, factor * sign) for arg, sign in zip(node.args, _SIGNS[operation], strict=True)]
        elif operation is ops.multiply and not all(arg.free for arg in node.args):
            known, other = sorted(node.args, key=lambda arg: bool(arg.free))
            pending.append((other, factor * int(known.value)))
        else:
            multiples[node] = multiples.get(node, 0) + factor
    terms = [node * factor for node, factor in multiples.items() if factor]
    return graph.as_node(functools.reduce(ops.add, terms) + offset if terms else offset)


def _surely_within(lowest: Node, highest: Node, length: Dim) -> bool:
    return isinstance(length, int) and graph.bounds(lowest)[0] >= 1 and graph.bounds(highest)[1] <= length


def position(index: Node, length: Dim, name: str) -> Node:
    """The selector for an integer or an array of them."""
    shifted = graph.as_node(index - 1) if index.shape else simplified(index - 1)
    if _surely_within(index, index, length):
        return shifted
    rule = fatal_rule(f"The index {{0}} is out of range for {name}, whose indices here run from 1 to {{1}}.")
    return graph.require(shifted, (index >= 1) & (index <= length), rule, index, length)


def run_of(lower: Node, upper: Node, count: Dim, length: Dim, name: str) -> Selector:
    """The selector for ``lower:upper``, which has ``count`` elements. An empty range may lie anywhere."""
    start = simplified(lower - 1)
    if count == length and graph.literal(start) == 0:
        return None
    if count != 0 and not _surely_within(lower, upper, length):
        rule = fatal_rule(
            f"The indices {{0}}:{{1}} are out of range for {name}, whose indices here run from 1 to {{2}}."
        )
        start = graph.require(start, (upper < lower) | ((lower >= 1) & (upper <= length)), rule, lower, upper, length)
    return graph.as_node(graph.iota(count) + start)


def selected_shape(shape: Shape, selectors: Sequence[Selector]) -> Shape:
    kept = [(dim,) if selector is None else selector.shape for dim, selector in zip(shape, selectors, strict=False)]
    return sum(kept, ()) + shape[len(selectors) :]


def select(x: Node, selectors: Sequence[Selector]) -> Node:
    single = {axis: pick for axis, pick in enumerate(selectors) if pick is not None and not pick.shape}
    others = [axis for axis in range(x.ndim) if axis not in single]
    if single:
        x = graph.gather(graph.transpose(x, [*single, *others]), list(single.values()))
    for place, axis in enumerate(others):
        if axis < len(selectors) and selectors[axis] is not None:
            x = graph.take(x, selectors[axis], place, trusted=True)
    return x


def flat_positions(shape: Shape, selectors: Sequence[Selector]) -> Node:
    """Where each selected element lies in row-major order."""
    picks = [graph.iota(dim) if pick is None else pick for dim, pick in zip(shape, selectors, strict=False)]
    picks += map(graph.iota, shape[len(selectors) :])
    flat = graph.constant(0)
    for axis, pick in enumerate(picks):
        later = sum(other.ndim for other in picks[axis + 1 :])
        flat = flat + graph.expand_dims(pick * math.prod(shape[axis + 1 :]), -1, later if pick.shape else 0)
    return flat


def replaced(x: Node, selectors: Sequence[Selector], value: Node) -> Node:
    """A copy of ``x`` with the selected elements overwritten."""
    flat = graph.scatter(graph.reshape(x, [x.size]), [flat_positions(x.shape, selectors)], value)
    return graph.reshape(flat, x.shape)


def fitted(value: Node, shape: Shape, what: str) -> Node:
    """``value``, checked to have the shape of what it is assigned to."""
    if value.shape == shape:
        return value
    rule = fatal_rule(f"The sizes do not match: {what} has size {{0}} where the value has size {{1}}.")
    lengths = [a if a == b else graph.same_length(a, b, rule) for a, b in zip(shape, value.shape, strict=True)]
    return graph.reshape(graph.reshape(value, lengths), shape)
