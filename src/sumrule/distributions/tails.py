"""Probabilities of tails and intervals in log space, without cancellation."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.math.elementary import exp, log, log1mexp
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import FLOAT, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints.scalars import is_bound

NEGLIGIBLE = 40.0  # A fall in log density beyond which the rest of a tail is lost to rounding.
NARROW = 1e-5  # An interval with less than this share of its tail is integrated rather than subtracted.


def refined(log_tail: Any, log_other: Any) -> Any:
    """A log tail, taken from its complement where that is the smaller and so the more accurate."""
    return where(log_other < -LOG_2, log1mexp(log_other), log_tail)


def from_smaller(is_smaller: Any, log_smaller: Any) -> Any:
    """A log tail, given the smaller of it and its complement."""
    return where(is_smaller, log_smaller, log1mexp(log_smaller))


def log_gumbel_sf(y: Any) -> Any:
    """log(1 - exp(-exp(y)))."""
    return where(y < -NEGLIGIBLE, y, where(y > 7.0, 0.0, log1mexp(-exp(y))))


def log_minus_log(log_p: Any, log_q: Any) -> Any:
    """log(-log p), for p + q = 1."""
    return where(log_q < -NEGLIGIBLE, log_q, log(-log_p))


def tails(distribution: Distribution, x: Any, strict: bool) -> tuple[Node, Node]:
    """The log probabilities on each side of a cut at ``x``, which counts as the lower side unless ``strict``."""
    if strict:
        return distribution.log_below(x), distribution.log_at_least(x)
    return distribution.log_cdf(x), distribution.log_sf(x)


def log_between(distribution: Distribution, lower: Any, upper: Any, ends: str = "[]") -> Node:
    """The log probability of an interval; ``ends`` has a round bracket for each end that is left out."""
    lower, upper = graph.cast(lower, FLOAT), graph.cast(upper, FLOAT)
    before, from_lower = tails(distribution, lower, ends[0] == "[")
    to_upper, after = tails(distribution, upper, ends[1] == ")")
    is_low = to_upper < from_lower
    whole = where(is_low, to_upper, from_lower)
    gap = where(is_low, before, after) - whole
    mass = where(gap < 0.0, whole + log1mexp(gap), -math.inf)
    if not distribution.has_atoms:
        is_linear, level, rise = log_linear_fit(distribution, lower, upper)
        mass = where(is_linear & (gap > -NARROW), level + log(upper - lower) + rise * rise / 24.0, mass)
    mass = where(_starts(lower), mass, to_upper)
    return graph.as_node(where(_starts(-upper), mass, from_lower))


def _starts(lower: Node) -> Any:
    """Where a lower limit cuts anything off."""
    return True if graph.literal(is_bound(lower)) else lower > -math.inf


def log_linear_fit(distribution: Distribution, lower: Node, upper: Node) -> tuple[Any, Any, Any]:
    """Whether the log density is a nearly level line on an interval; its mean there; and its rise across it."""
    left, middle, right = (distribution.log_density(x) for x in (lower, 0.5 * lower + 0.5 * upper, upper))
    bend, rise = (left - middle) + (right - middle), right - left
    return (abs(bend) < 1e-8) & (abs(rise) < 1e-3) & (lower < upper), middle + bend / 6.0, rise


@functools.cache
def _gauss_legendre() -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(40)
    return (points + 1) / 2, np.log(weights / 2)


def log_integral(log_integrand: Callable[[Node], Any], start: Node, width: Node) -> Any:
    """The log of an integral over which a smooth integrand falls by about ``NEGLIGIBLE`` at most.

    ``width`` has all the axes of the result.
    """
    points, log_weights = (graph.expand_dims(part, 1, width.ndim) for part in _gauss_legendre())
    return graph.logsumexp(log_weights + log_integrand(start + width * points), 0) + log(ops.absolute(width))
