"""Pieces of log densities that are right at the edges: zero times log zero, and huge shapes."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph.payloads import EXPONENTIAL, GAMMA
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI, lgamma, stirling_remainder
from sumrule.compiler.ops import where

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


def log1p_square(z: Any, weight: Any = 1.0) -> Any:
    """log(1 + weight z^2). Only a known z is guarded against overflow: no sampler goes that far."""
    plain = log1p((z * z) * weight)
    return plain if z.free else where(abs(z) > 1e100, 2.0 * log(abs(z)) + log(weight), plain)


def log_gamma_draw(stream: graph.Node, shape: Any) -> Any:
    """Logs of standard gamma draws. At a tiny shape the draws themselves would underflow."""
    return log(graph.random(GAMMA, stream, shape + 1.0)) - graph.random(EXPONENTIAL, stream) / shape
