"""Interval analysis: what can be said of a node's values before they are known."""

import math
from collections.abc import Callable

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph.node import Kind, Node, walk
from sumrule.compiler.graph.payloads import MAXIMUM, MINIMUM, SUM
from sumrule.compiler.math import elementary as fn
from sumrule.compiler.math.normal import erf, log_ndtr, ndtr

Interval = tuple[float, float]
ANYTHING = (-math.inf, math.inf)

_INCREASING = {fn.exp, fn.expm1, fn.expit, fn.softplus, fn.tanh, fn.atan, fn.log, fn.log1p, fn.logit}
_INCREASING |= {ops.sqrt, ops.floor, ops.ceil, ops.int_to_float, ops.stop_gradient, erf, log_ndtr, ndtr}
_MOVES = {Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.GATHER, Kind.REQUIRE}


def bounds(node: Node) -> Interval:
    """A closed interval that holds every element that is not NaN."""
    return node.bounds or _found(node)


@np.errstate(all="ignore")
def _found(node: Node) -> Interval:
    for source in walk([node], lambda source: bool(source.free) and not source.bounds):
        if not source.bounds:
            lower, upper = _interval(source, bounds)
            source.bounds = (float(lower) if lower == lower else -math.inf, upper if upper == upper else math.inf)
    return bounds(node)


def _hull(intervals: list[Interval]) -> Interval:
    return min(lower for lower, _ in intervals), max(upper for _, upper in intervals)


def _times(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    return min(corners), max(corners)


def _summed(interval: Interval) -> Interval:
    return (0.0 if interval[0] >= 0 else -math.inf), (0.0 if interval[1] <= 0 else math.inf)


def _interval(node: Node, of: Callable[[Node], Interval]) -> Interval:
    kind = node.kind
    if not node.free:
        values = node.value
        if isinstance(values, tuple) or not values.size:
            return ANYTHING
        if values.size == 1:
            return float(values.item()), float(values.item())
        return float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
    if node.type is ops.BOOL:
        return 0.0, 1.0
    if kind is Kind.VARIABLE:
        return node.attr.lower, node.attr.upper
    if kind in _MOVES or (kind is Kind.REDUCE and node.attr[0] in (MAXIMUM, MINIMUM)):
        return of(node.args[0])
    if kind is Kind.CONCATENATE:
        return _hull([of(arg) for arg in node.args])
    if kind is Kind.SCATTER:
        (a, b), (c, d) = of(node.args[0]), _summed(of(node.args[1]))
        return (a + c, b + d) if node.attr else _hull([of(arg) for arg in node.args[:2]])
    if kind is Kind.REDUCE and node.attr[0] is SUM:
        return _summed(of(node.args[0]))
    if kind is Kind.MATMUL:
        return _summed(_times(of(node.args[0]), of(node.args[1])))
    return _elementwise(node, [of(arg) for arg in node.args]) if kind is Kind.ELEMENTWISE else ANYTHING


def _elementwise(node: Node, args: list[Interval]) -> Interval:
    op, (a, b), (c, d) = node.attr, args[0], args[-1]
    if op in _INCREASING:
        return float(op.numpy(np.float64(max(a, 0.0) if op is ops.sqrt else a))), float(op.numpy(np.float64(b)))
    if op is ops.absolute or (op is ops.multiply and node.args[0] is node.args[1]):
        magnitude = (max(a, -b, 0.0), max(-a, b))
        return magnitude if op is ops.absolute else _times(magnitude, magnitude)
    if op is ops.add:
        return a + c, b + d
    if op is ops.subtract:
        return a - d, b - c
    if op is ops.negative:
        return -b, -a
    if op is ops.multiply:
        return _times(args[0], args[1])
    if op is ops.divide and c >= 0 and d > 0:
        return _times(args[0], (1 / d, 1 / c if c else math.inf))
    if op is fn.power and a >= 0:
        return 0.0, 1.0 if b <= 1 and c >= 0 else math.inf
    if op is fn.sin or op is fn.cos:
        return -1.0, 1.0
    return _hull(args[1:]) if op is ops.where else ANYTHING
