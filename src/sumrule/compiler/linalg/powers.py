"""Whole powers and the exponential of a matrix, by repeated squaring."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.linalg.general import solve
from sumrule.compiler.linalg.operands import finite, square
from sumrule.compiler.linalg.procedures import for_each_matrix, held
from sumrule.compiler.math.elementary import log
from sumrule.compiler.ops import FLOAT, INT, where

# Padé's approximant of degree 13 is exact to rounding up to this norm (Higham, 2005).
_LARGEST_NORM = 5.37
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]


def _bits(x: Any) -> Node:
    """How many halvings bring ``x`` below 1, or one more."""
    return graph.cast(where(x > 0.5, ops.minimum(log(x) / math.log(2.0) + 1.5, 1100.0), 0.0), INT)


def power(matrix: Any, exponent: Any) -> Node:
    """For one integer that is not negative, which may be known only at run time."""
    a, count = square(matrix), graph.as_dim(exponent)
    identity = graph.broadcast_to(graph.eye(a.shape[-1]), a.shape)
    if isinstance(count, int):
        if count < 2:
            return a if count else identity
        half = power(a, count // 2)
        return half @ half @ a if count % 2 else half @ half
    steps = _bits(graph.cast(count, FLOAT))
    step, x = graph.step_variable(steps), graph.variable("power", a.shape)
    is_odd = ops.bit_and(ops.shift_right(count, steps - 1 - step), 1) > 0
    (history,) = graph.scan(steps, step, [x], [identity], [where(is_odd, x @ x @ a, x @ x)])
    return graph.gather(history, [steps])


def _exponential(a: Node) -> list[Node]:
    steps = _bits(graph.largest(graph.total(abs(held(a)), 0)) / _LARGEST_NORM)
    a = graph.as_node(a * ops.from_bits(ops.shift_left(1023 - ops.minimum(steps, 1022), 52)))  # Times 2 ** -steps.
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def series(c: list[float]) -> Any:
        low = c[0] * graph.eye(a.shape[0]) + c[1] * a2 + c[2] * a4 + c[3] * a6
        return a6 @ (c[4] * a2 + c[5] * a4 + c[6] * a6) + low

    even, odd = series(_PADE[::2]), a @ series(_PADE[1::2])
    x = graph.variable("power", a.shape)
    (history,) = graph.scan(steps, graph.step_variable(steps), [x], [solve(even - odd, even + odd)], [x @ x])
    return [graph.gather(history, [steps])]


def _numpy(a: Array) -> tuple[Array]:
    from scipy.linalg import expm

    return (np.asarray(expm(a)),)


_EXPONENTIAL = for_each_matrix("exponential", _exponential, _numpy)


def exponential(matrix: Any, origin: int = 0) -> Node:
    a = finite(square(matrix), "A matrix exponential", origin)
    return graph.call(_EXPONENTIAL, [a], [(a.shape[-2:], FLOAT)], ranks=[2])[0]
