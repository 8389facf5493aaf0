"""The covariance functions of Gaussian processes. Distances precede scaling, so that those of data are data."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, sin
from sumrule.compiler.ops import Formula
from sumrule.distributions.constraints import nonnegative, positive
from sumrule.frontend.stan.library.checks import joined
from sumrule.frontend.stan.library.registry import Call, builtin

# Each as the factor on the scaled distance, and the polynomial in their product r that multiplies exp(-r).
_MATERN: dict[str, tuple[float, Formula]] = {
    "gp_exponential_cov": (1.0, lambda r: 1.0),
    "gp_matern32_cov": (math.sqrt(3.0), lambda r: 1.0 + r),
    "gp_matern52_cov": (math.sqrt(5.0), lambda r: 1.0 + r + r * r * (1 / 3)),
}


def _point_sets(call: Call, points: list[Node]) -> tuple[Node, Node]:
    """One or two arrays of points as two matrices, with a row a point."""
    first, second = (x if x.ndim == 2 else graph.expand_dims(x, 1) for x in (points[0], points[-1]))
    return joined(call, first, 1, second, 1, "numbers of coordinates")


def _squared_gaps(call: Call, points: list[Node]) -> Any:
    """For each pair of points, along each coordinate."""
    first, second = _point_sets(call, points)
    return ops.square(graph.expand_dims(first, 1) - second)


def _positive(call: Call, x: Node, name: str) -> Node:
    return positive.require(x, call.name, name, origin=1)


@builtin(f"gp_exp_quad_cov {' '.join(_MATERN)}")
def _stationary(call: Call, *values: Node) -> Any:
    *points, sigma, length = values
    gaps, length = _squared_gaps(call, points), _positive(call, length, "length_scale")
    if length.shape:
        gaps, length = joined(call, gaps, 2, length, 0, "numbers of coordinates and of length scales")
        gaps, length = gaps * (1.0 / (length * length)), graph.constant(1.0)
    squared, variance = graph.total(gaps, 2), ops.square(_positive(call, sigma, "sigma"))
    if call.name not in _MATERN:
        return variance * exp(squared * (-0.5 / (length * length)))
    factor, polynomial = _MATERN[call.name]
    distance = ops.sqrt(squared) * (factor / length)
    return variance * polynomial(distance) * exp(-distance)


@builtin("gp_periodic_cov")
def _periodic(call: Call, *values: Node) -> Any:
    sigma, length, period = (
        _positive(call, x, name) for x, name in zip(values[-3:], ("sigma", "length_scale", "period"), strict=True)
    )
    phase = ops.sqrt(graph.total(_squared_gaps(call, list(values[:-3])), 2)) * (math.pi / period)
    return sigma * sigma * exp(ops.square(sin(phase)) * (-2.0 / (length * length)))


@builtin("gp_dot_prod_cov")
def _dot_product(call: Call, *values: Node) -> Any:
    *points, sigma = values
    first, second = _point_sets(call, points)
    return ops.square(nonnegative.require(sigma, call.name, "sigma", origin=1)) + first @ graph.transpose(second)
