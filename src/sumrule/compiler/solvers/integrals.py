"""Integrals over an interval, by the double-exponential rule of Takahasi and Mori (1974)."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, expit
from sumrule.compiler.ops import where
from sumrule.compiler.solvers.closures import mapped, traced
from sumrule.compiler.solvers.loops import iterate, or_reject

_REACH = 5.5  # Of the rule's own variable, whose last nodes then lie 1e-167 of the width from a limit.
_FRINGE = 2.5  # Beyond this an integrand may overflow, or meet a pole by rounding, and is then taken to be 0.
_FIRST_LEVEL = 3  # At level k, nodes are 2^-k apart.
_LEVEL_OF_NOTHING = 9  # An integrand that seems to be 0 everywhere is searched this finely for a narrow peak.


def _nodes(t: Node, lower: Node, upper: Node) -> tuple[Any, Any, Any]:
    """Positions, their signed distances to the nearer limit, and weights, for limits that are not both infinite."""
    s, speed = 0.25 * math.pi * (exp(t) - exp(-t)), 0.25 * math.pi * (exp(t) + exp(-t))
    share, width = expit(-2.0 * abs(s)), upper - lower
    gap = where(t < 0.0, -share, share) * width
    is_finite = ops.is_finite(width)
    outward = where(ops.is_finite(lower), lower + exp(s), upper - exp(s))
    weight = speed * where(is_finite, 2.0 * share * (1.0 - share) * width, exp(s))
    return where(is_finite, where(t < 0.0, lower, upper) - gap, outward), where(is_finite, gap, math.nan), weight


def integrate(
    function: Callable[[Node, Node], Any],
    lower: Node,
    upper: Node,
    relative: Any = 2.0**-26,
    absolute: Any = 0.0,
    most_levels: Any = 15,
) -> Node:
    """The integral of ``function(x, gap)``, where ``gap`` is the nearer limit less x, with all its digits.

    Limits may be infinite, and ``gap`` is then NaN. An interval that holds 0 is split there. The spacing is halved
    until the sum settles, relative to the integral of the absolute value; if it does not, the point is rejected.
    """
    f = traced(function, lower, lower)
    message = "An integral needs limits in order, but they are {0} and {1}."
    is_empty = ops.equal(lower, upper) & ~ops.is_finite(lower)
    lower = or_reject(lower, (lower <= upper) & ~is_empty, message, lower, upper)
    is_split = (lower < 0.0) & (upper > 0.0)

    def refine(level: Node, total: Node, mass: Node, _: Node) -> tuple[Any, ...]:
        is_first, spacing = level <= _FIRST_LEVEL, 1.0 / ops.shift_left(1, level)
        stride = where(is_first, spacing, 2.0 * spacing)  # Later levels add the midpoints.
        count = graph.cast(2.0 * _REACH / stride, ops.INT)
        index = graph.iota(where(is_split, 2 * count, count))
        is_second = index >= count
        t = (where(is_second, index - count, index) + where(is_first, 0.0, 0.5)) * stride - _REACH
        x, gap, weight = _nodes(t, where(is_second, 0.0, lower), where(is_split & ~is_second, 0.0, upper))
        terms = weight * mapped(f, x, gap)
        terms = where((abs(t) < _FRINGE) | (ops.is_finite(terms) & ops.not_equal(terms, 0.0)), terms, 0.0)
        finer = 0.5 * total + spacing * graph.total(terms)
        mass = 0.5 * mass + spacing * graph.total(ops.stop_gradient(abs(terms)))
        error = where(is_first, math.inf, ops.stop_gradient(abs(finer - total)))
        is_unsure = (error > ops.maximum(relative * mass, absolute)) | (
            (mass <= absolute) & (level < _LEVEL_OF_NOTHING)
        )
        return is_first | (is_unsure & (level < most_levels)), level + 1, finer, mass, error

    _, total, mass, error = iterate(refine, lower < upper, _FIRST_LEVEL, 0.0, 0.0, 0.0)
    has_settled = ops.is_finite(total) & (error <= ops.maximum(relative * mass, absolute))
    hint = "Split the interval where the integrand jumps, or loosen the tolerance."
    return or_reject(
        total, has_settled, "An integral did not settle: it is {0}, give or take {1}.", total, error, hint=hint
    )
