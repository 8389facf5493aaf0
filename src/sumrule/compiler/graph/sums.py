"""Sums that deserve care: a log density's many terms, and sums in log space."""

import functools
from collections.abc import Iterable
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.graph import arrays, indexing
from sumrule.compiler.graph.arrays import Axes
from sumrule.compiler.graph.core import as_node, cast, constant, is_op, is_static
from sumrule.compiler.graph.node import Kind, Node, Shape
from sumrule.compiler.graph.payloads import SUM
from sumrule.compiler.graph.transform import expand
from sumrule.compiler.math.elementary import exp, log, logaddexp
from sumrule.compiler.ops import FLOAT

_SMALL = 128


def grand_total(terms: Iterable[Any]) -> Node:
    """The sum of all elements of all terms, arranged for speed.

    Parts that are the same in every row (constants, the log of a shared scale) leave the loop over rows,
    and parts of one shape share a loop.
    """
    loops: dict[tuple[Shape, bool], list[Node]] = {}
    pending: list[tuple[Node, Any]] = [(term, 1) for term in expand([cast(term, FLOAT) for term in terms])][::-1]
    opened = set()  # A shared node is opened once, or a chain of doublings would take exponential time.
    while pending:
        node, weight = pending.pop()
        if node.size == 0:
            continue
        parts = _parts(node) if node.free and node not in opened else []
        opened.add(node)
        pending += [(part, weight * sign * _repeats(part, node)) for part, sign in reversed(parts)]
        if not parts:
            node = node if node.free else arrays.total(node)
            loops.setdefault((node.shape, bool(node.free)), []).append(_weighted(node, weight))
    sums = [arrays.total(functools.reduce(ops.add, parts)) for parts in loops.values()]
    return functools.reduce(ops.add, sums, constant(0.0))


def _parts(node: Node) -> list[tuple[Node, int]]:
    if node.kind is Kind.ELEMENTWISE and node.ndim > 1 and is_static(node.shape) and node.size <= _SMALL:
        return []  # Its parts would have a loop for each shape, which takes longer to compile than it saves.
    if is_op(node, ops.add) or is_op(node, ops.subtract):
        return [(node.args[0], 1), (node.args[1], 1 if node.attr is ops.add else -1)]
    if is_op(node, ops.negative):
        return [(node.args[0], -1)]
    if node.kind is Kind.SCATTER and node.attr:
        return [(node.args[0], 1), (node.args[1], 1)]
    keeps_sum = node.kind in (Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.CONCATENATE)
    return [(arg, 1) for arg in node.args] if keeps_sum or (node.kind is Kind.REDUCE and node.attr[0] is SUM) else []


def _repeats(part: Node, whole: Node) -> Any:
    """How often broadcasting repeats each element of ``part``."""
    if whole.kind not in (Kind.ELEMENTWISE, Kind.BROADCAST):
        return 1
    padded = (1,) * (whole.ndim - part.ndim) + part.shape
    return arrays.count(whole, [axis for axis, dim in enumerate(padded) if dim == 1])


def _weighted(node: Node, weight: Any) -> Node:
    if isinstance(weight, Node):
        return as_node(ops.where(ops.equal(weight, 0), 0.0, node * weight))
    # A count of rows stays an integer, which reaches the code as an argument, so that it serves other data.
    return -node if weight == -1 else node if weight == 1 else as_node(node * ops.int_to_float(constant(weight)))


def logsumexp(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    node = cast(x, FLOAT)
    only = 0 if axis is None and node.ndim == 1 else axis
    if isinstance(only, int) and node.ndim and node.shape[arrays.normal_axis(only, node.ndim)] == 2:
        first, second = (indexing.take(node, [k] if keepdims else k, only) for k in (0, 1))
        return as_node(logaddexp(first, second))
    peak = arrays.largest(ops.stop_gradient(node), axis, keepdims=True)
    shift = ops.where(ops.is_finite(peak), peak, 0.0)
    mass = arrays.total(exp(node - shift), axis, keepdims)
    # Where every term is impossible the result is too, and its derivative 0 rather than NaN.
    result = ops.where(ops.equal(mass, 0.0), -float("inf"), log(mass))
    return as_node(result + arrays.reshape(shift, mass.shape))


def log_softmax(x: Any, axis: int = -1) -> Node:
    return as_node(as_node(x) - logsumexp(x, axis, keepdims=True))


def softmax(x: Any, axis: int = -1) -> Node:
    node = cast(x, FLOAT)
    weights = exp(node - arrays.largest(ops.stop_gradient(node), axis, keepdims=True))
    return as_node(weights / arrays.total(weights, axis, keepdims=True))
