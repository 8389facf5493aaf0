"""The modified Bessel function of order 0, scaled and in log space, as a branch-free formula.

Below 20 it is the power series, and above it the asymptotic series, whose terms fall to 1e-16 there.
"""

import math
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.math.lanes import polynomial
from sumrule.compiler.ops import special, where

_LARGE = 20.0
# Both series start with 1, which is left out. They are in x^2 / 4 and in 1 / x.
_POWER_SERIES = [1 / math.factorial(n) ** 2 for n in range(1, 35)]
_ASYMPTOTIC_SERIES = [math.prod((2 * k - 1) ** 2 / (8 * k) for k in range(1, n + 1)) for n in range(1, 23)]


def _series(x: Any) -> tuple[Any, Any]:
    """The sum, less 1, of the series that suits x >= 0, and its derivative."""

    def with_slope(t: Any, coefficients: list[float]) -> tuple[Any, Any]:
        return t * polynomial(t, coefficients), polynomial(t, [n * c for n, c in enumerate(coefficients, 1)])

    inverse = ops.divide(1.0, x)
    near, near_slope = with_slope(0.25 * x * x, _POWER_SERIES)
    far, far_slope = with_slope(inverse, _ASYMPTOTIC_SERIES)
    return where(x < _LARGE, near, far), where(x < _LARGE, 0.5 * x * near_slope, -inverse * inverse * far_slope)


def _log_i0e_slope(x: Any) -> Any:
    total, slope = _series(abs(x))
    return ops.copysign(1.0, x) * (slope / (1.0 + total) - where(abs(x) < _LARGE, 1.0, ops.divide(0.5, abs(x))))


@special(lambda out, x: (_log_i0e_slope(x),))
def log_i0e(x: Any) -> Any:
    """log I_0(x) - |x|. At 0 its derivative is the one from the right."""
    return log1p(_series(abs(x))[0]) - where(abs(x) < _LARGE, abs(x), 0.5 * log(abs(x)) + HALF_LOG_TWO_PI)
