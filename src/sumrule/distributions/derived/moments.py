"""Means and variances that have no closed form."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, log_expit
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, enforce

_STEP = 1 / 32
_REACH = 5.5  # Probabilities down to exp(-384), at which a tail with a variance still has a finite square.
_LOG_LOST = -45.0
_MOST_TERMS = 10**7


def _weighted(x: Node, weights: Node) -> tuple[Any, Any]:
    x = where(weights > 0.0, x, 0.0)
    mean = graph.total(weights * x, 0)
    return mean, graph.total(weights * square(x - mean), 0)


def moments_by_quadrature(distribution: Distribution) -> tuple[Any, Any]:
    """The mean and variance as integrals of the quantile function, by the tanh-sinh rule."""
    t = np.arange(-_REACH, _REACH + _STEP, _STEP).reshape(-1, *(1,) * len(distribution.batch_shape))
    log_odds = graph.constant(math.pi * np.sinh(t))
    log_p, log_q = log_expit(log_odds), log_expit(-log_odds)
    return _weighted(distribution.inverse(log_p, log_q), exp(log_p + log_q) * (_STEP * math.pi * np.cosh(t)))


def moments_by_summing(distribution: Distribution) -> tuple[Any, Any]:
    """The mean and variance of counts, from all those that are not lost to rounding."""
    rest = -math.exp(_LOG_LOST)
    first, last = distribution.inverse(_LOG_LOST, rest), distribution.inverse(rest, _LOG_LOST)
    count = graph.largest(last - first) + 1.0
    need = f"The mean of {distribution.name} needs at most {_MOST_TERMS:,} terms"
    count = enforce(count, [Condition(count <= _MOST_TERMS, (count,))], need, "their number")
    x = first + graph.expand_dims(graph.iota(graph.cast(count, ops.INT)), 1, first.ndim)
    return _weighted(x, exp(distribution.log_density(x)))
