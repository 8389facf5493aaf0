"""Quantiles of any distribution, from its log tails."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.ops import INT, stop_gradient, where

_INFINITY_BITS = 0x7FF0000000000000


def _number(key: Any) -> Any:
    """The floats in increasing order, numbered so that 0 is 0."""
    return where(key < 0, -ops.from_bits(-key), ops.from_bits(key))


def least_float(reached: Callable[[Node], Any], shape: Shape) -> Node:
    """The least float at which a test that never turns false again is true, or infinity.

    Bisecting the floats' bits takes 64 steps at any scale, and needs no bracket and no smoothness.
    """
    low, high = graph.variable("low", shape, INT), graph.variable("high", shape, INT)
    middle = ops.quotient(low, 2) + ops.quotient(high, 2)
    middle = middle + ops.quotient(ops.remainder(low, 2) + ops.remainder(high, 2), 2)
    is_past = reached(_number(middle))
    nexts = [where(is_past, low, middle), where(is_past, middle, high)]
    _, highs = graph.scan(64, graph.step_variable(64), [low, high], [-_INFINITY_BITS, _INFINITY_BITS], nexts)
    return graph.as_node(_number(highs[-1]))


def with_implicit_gradient(root: Node, log_tail: Node, target: Any, log_slope: Node) -> Node:
    """``root``, which solves ``log_tail = target``, with the derivatives that keep it a solution.

    ``log_slope`` is the log of the derivative in the root of the tail itself, taken to be increasing.
    """
    miss, step = log_tail - target, stop_gradient(exp(log_tail - log_slope))
    usable = ops.is_finite(miss) & (step < math.inf)
    return graph.as_node(where(usable, root - (miss - stop_gradient(miss)) * step, root))
