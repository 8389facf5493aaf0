"""Pieces of log densities that are right at the edges: zero times log zero, and huge shapes."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph.payloads import EXPONENTIAL, GAMMA
from sumrule.compiler.math.elementary import exp, log, log1p, log_ratio
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI, lgamma, stirling_remainder
from sumrule.compiler.ops import special, where

_MODERATE = 1e3  # Up to this shape, terms of size shape * log(shape) cancel to within 1e-12.
_is_exact = ContextVar("is_exact", default=False)


@contextlib.contextmanager
def without_rounding() -> Iterator[None]:
    """Densities that are written out inside take their textbook form, for algebra, at any size."""
    token = _is_exact.set(True)
    try:
        yield
    finally:
        _is_exact.reset(token)


def times_log(weight: Any, logarithm: Any) -> Any:
    """``weight * logarithm``, where 0 times -inf is 0. The test vanishes if either is known to be ordinary."""
    weight, logarithm = graph.as_node(weight), graph.as_node(logarithm)
    vanishes = ops.equal(weight, 0.0) & (ops.equal(logarithm, -math.inf) if weight.free else True)
    return where(vanishes, 0.0, weight * logarithm)


@special(lambda out, formula, value: (1.0, None))
def with_value(formula: Any, value: Any) -> Any:
    """A more accurate ``value`` of ``formula``, whose derivatives are kept."""
    return value


def log_weight(weight: Any) -> Any:
    """The log of a mixture's weight. One of exactly 0, as underflow leaves it, passes back 0 rather than NaN."""
    return where(ops.equal(weight, 0.0), -math.inf, log(weight))


def is_moderate(*shapes: Any, most: float = _MODERATE) -> bool:
    """Are these known to be small enough for a density's textbook formula?"""
    return _is_exact.get() or all(graph.bounds(graph.as_node(shape))[1] <= most for shape in shapes)


def log_gamma_peak(shape: Any) -> Any:
    """shape log(shape) - shape - lgamma(shape), without the cancellation."""
    large = 0.5 * log(shape) - HALF_LOG_TWO_PI - stirling_remainder(shape)
    return where(shape < 8.0, shape * (log(shape) - 1.0) - lgamma(shape), large)


def log_gamma_density(x: Any, shape: Any, inverse_mean: Any) -> Any:
    """The gamma density for any shape. The rounding of x / mean cancels between the two large terms."""
    ratio = x * inverse_mean
    power = where(ops.equal(x, 0.0) & ops.equal(shape, 1.0), 0.0, (shape - 1.0) * log(ratio))
    return log_gamma_peak(shape) + log(inverse_mean) + (power - shape * (ratio - 1.0))


def log1m(x: Any) -> Any:
    return log1p(-x)


def log_scaled(x: graph.Node, scale: graph.Node) -> Any:
    """log(x / scale), for a large power to multiply. A scale written exp(u) is known no better than u is."""
    return log(x) - log(scale) if scale.free and graph.is_op(scale, exp) else log_ratio(x, scale)


def log_powers(x: Any, scale: Any, power: Any) -> tuple[Any, Any]:
    """The logs of (x / scale)^power, and of that over x, which is finite at 0 for a power of 1."""
    if is_moderate(abs(power)):
        return power * (log(x) - log(scale)), times_log(power - 1.0, log(x)) - power * log(scale)
    return power * log_scaled(x, scale), times_log(power - 1.0, log_scaled(x, scale)) - log(scale)


def log_gamma_draw(stream: graph.Node, shape: Any) -> Any:
    """Logs of standard gamma draws. At a tiny shape the draws themselves would underflow."""
    return log(graph.random(GAMMA, stream, shape + 1.0)) - graph.random(EXPONENTIAL, stream) / shape
