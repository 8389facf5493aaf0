"""The log-gamma function and its derivatives for positive arguments, as branch-free formulas.

Each moves a small argument up by the recurrence, then uses Stirling's series.
"""

import math
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.lanes import polynomial
from sumrule.compiler.ops import special, where

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
EULER, ZETA_2, ZETA_3 = 0.5772156649015329, math.pi**2 / 6, 1.2020569031595942
SHIFT = 8
BESIDE = 3e-4  # So near a zero, three terms of a series are good to 1e-11.
_ABOUT_ONE, _ABOUT_TWO = (-EULER, ZETA_2 / 2, -ZETA_3 / 3), (1 - EULER, (ZETA_2 - 1) / 2, (1 - ZETA_3) / 3)
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510}
_WORTH_IMPORTING_SCIPY = 100_000


def shifted(x: Any) -> Any:
    return where(x < SHIFT, x + SHIFT, x)


def shift_factors(x: Any) -> tuple[Any, Any]:
    """x (x + 1) ... (x + 7) and its derivative, from pairs of factors with equal sums."""
    u = x * (x + 7.0)
    a, b = u * (u + 6.0), (u + 10.0) * (u + 12.0)
    return a * b, (2.0 * x + 7.0) * ((2.0 * u + 6.0) * b + (2.0 * u + 22.0) * a)


def stirling_remainder(x: Any) -> Any:
    """lgamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2), for x of 8 or more."""
    inverse = 1.0 / x
    return inverse * polynomial(inverse * inverse, [b / (n * (n - 1)) for n, b in _BERNOULLI.items()])


def stirling_slope(x: Any) -> Any:
    """The derivative of ``stirling_remainder``: digamma(x) - log x + 1 / (2 x)."""
    inverse_square = ops.square(1.0 / x)
    return inverse_square * polynomial(inverse_square, [-b / n for n, b in _BERNOULLI.items()])


def shift_slope(x: Any) -> Any:
    """digamma(shifted(x)) - digamma(x)."""
    product, slope = shift_factors(x)
    return where(x < SHIFT, ops.divide(slope, product), 0.0)


def _mended(x: Any, value: Any) -> Any:
    """``value``, but a series beside the zeros of lgamma at 1 and 2, where an error of 1e-15 is large in proportion."""
    is_first = x < 1.5
    t = x - where(is_first, 1.0, 2.0)
    slope, bend, twist = (where(is_first, *pair) for pair in zip(_ABOUT_ONE, _ABOUT_TWO, strict=True))
    return where(abs(t) < BESIDE, ((twist * t + bend) * t + slope) * t + 0.0, value)


def _lgamma_of_array(x: Any) -> Any:
    x = np.asarray(x, float)
    if x.size >= _WORTH_IMPORTING_SCIPY:
        from scipy.special import gammaln

        return np.where(x < 0, np.nan, gammaln(x))
    values = [math.lgamma(v) if 0 < v < 1e305 else math.inf if v >= 0 else math.nan for v in x.ravel().tolist()]
    with np.errstate(all="ignore"):
        return _mended(x, np.reshape(values, x.shape))


@special(lambda out, x: (trigamma(x),))
def digamma(x: Any) -> Any:
    z = shifted(x)
    return log(z) - 0.5 * (1.0 / z) + stirling_slope(z) - shift_slope(x)


@special(lambda out, x: (digamma(x),), _lgamma_of_array)
def lgamma(x: Any) -> Any:
    """log Gamma(x); NaN for negative x."""
    z = shifted(x)
    value = (z - 0.5) * (log(z) - 1.0) + (HALF_LOG_TWO_PI - 0.5) + stirling_remainder(z)
    return _mended(x, value - log(where(x < SHIFT, where(x < 0.0, x, shift_factors(x)[0]), 1.0)))


def trigamma(x: Any) -> Any:
    inverse = 1.0 / shifted(x)
    series = inverse * (1.0 + inverse * (0.5 + inverse * polynomial(inverse * inverse, list(_BERNOULLI.values()))))
    return series + where(x < SHIFT, sum(ops.square(ops.divide(1.0, x + k)) for k in range(SHIFT)), 0.0)
