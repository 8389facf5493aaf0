"""Pieces of log densities that are right at the edges: zero times log zero, and huge shapes."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph.payloads import EXPONENTIAL, GAMMA
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI, lgamma, stirling_remainder
from sumrule.compiler.ops import where

_MODERATE = 1e3  # Up to this shape, terms of size shape * log(shape) cancel to within 1e-12.


def times_log(weight: Any, logarithm: Any) -> Any:
    """``weight * logarithm``, where 0 times -inf is 0. The test vanishes if either is known to be ordinary."""
    weight, logarithm = graph.as_node(weight), graph.as_node(logarithm)
    return where(ops.equal(weight, 0.0) & ops.equal(logarithm, -math.inf), 0.0, weight * logarithm)


def is_moderate(*shapes: Any) -> bool:
    """Are these known to be small enough for a density's textbook formula?"""
    return all(graph.bounds(graph.as_node(shape))[1] <= _MODERATE for shape in shapes)


def log_gamma_peak(shape: Any) -> Any:
    """shape log(shape) - shape - lgamma(shape), without the cancellation."""
    large = 0.5 * log(shape) - HALF_LOG_TWO_PI - stirling_remainder(shape)
    return where(shape < 8.0, shape * (log(shape) - 1.0) - lgamma(shape), large)


def log_gamma_fall(ratio: Any) -> Any:
    """log(ratio) - (ratio - 1). Near 1 the rounding of ``ratio`` cancels, so a huge multiple stays accurate."""
    return log(ratio) - (ratio - 1.0)


def log1m(x: Any) -> Any:
    return log1p(-x)


def is_data_equal(x: graph.Node, value: float) -> Any:
    """Where data sit at an edge of the support. A continuous unknown never does, and needs no test."""
    return graph.constant(False) if x.free else ops.equal(x, value)


def log_gamma_draw(stream: graph.Node, shape: Any) -> Any:
    """Logs of standard gamma draws. At a tiny shape the draws themselves would underflow."""
    return log(graph.random(GAMMA, stream, shape + 1.0)) - graph.random(EXPONENTIAL, stream) / shape
