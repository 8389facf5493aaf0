"""Ratios of gamma functions in log space, as branch-free formulas.

A difference of two ``lgamma`` values loses every digit at large arguments. Here the two Stirling series are
subtracted term by term, in the derivatives too.
"""

import math
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import (
    BESIDE,
    SHIFT,
    ZETA_2,
    ZETA_3,
    digamma,
    lgamma,
    shift_factors,
    shift_slope,
    shifted,
    stirling_remainder,
    stirling_slope,
    trigamma,
)
from sumrule.compiler.math.lanes import polynomial
from sumrule.compiler.ops import special, where

SLIGHT = 0.005
_GAUSS_NODE = 0.5 - 0.5 / math.sqrt(3)


def log1pmx(x: Any) -> Any:
    """log(1 + x) - x, good to 1e-13 in proportion."""
    return where(abs(x) < 0.004, x * x * polynomial(x, [(-1) ** (n + 1) / n for n in range(2, 8)]), log1p(x) - x)


def _shifted_pair(x: Any, n: Any) -> tuple[Any, Any, Any]:
    """x and x + n, each moved to where Stirling's series holds, and their exact difference."""
    moved = where(x + n < SHIFT, float(SHIFT), 0.0) - where(x < SHIFT, float(SHIFT), 0.0)
    return shifted(x), shifted(x + n), n + moved


def _shift_product(x: Any) -> Any:
    return where(x < SHIFT, shift_factors(x)[0], 1.0)


def _unless_empty(n: Any, value: Any) -> Any:
    """Two equal series need not cancel exactly, once the compiler has fused their operations."""
    return where(ops.equal(n, 0.0), 0.0, value)


def _rising_parts(x: Any, n: Any) -> tuple[Any, Any, Any]:
    """``(rest, power, ratio)``, with log_rising(x, n) = rest + power log(shifted(x)) + log(ratio)."""
    low, high, gap = _shifted_pair(x, n)
    rest = ((high - 0.5) * log1p(gap * (1.0 / low)) - gap) + (stirling_remainder(high) - stirling_remainder(low))
    return rest, gap, _shift_product(x) / _shift_product(x + n)


def _slope_parts(x: Any, n: Any) -> tuple[Any, Any]:
    """``(t, rest)``, with digamma(x + n) - digamma(x) = log(1 + t) + rest."""
    low, high, gap = _shifted_pair(x, n)
    t = gap * (1.0 / low)
    series = 0.5 * t * (1.0 / high) + (stirling_slope(high) - stirling_slope(low))
    return t, _unless_empty(n, series + (shift_slope(x) - shift_slope(x + n)))


def _log_rising_partials(out: Any, x: Any, n: Any) -> tuple[Any, Any]:
    t, rest = _slope_parts(x, n)
    return log1p(t) + rest, digamma(x + n)


@special(_log_rising_partials)
def log_rising(x: Any, n: Any) -> Any:
    """lgamma(x + n) - lgamma(x), for positive x and x + n. It is exactly 0 at n = 0 and log x at n = 1."""
    rest, power, ratio = _rising_parts(x, n)
    single = ops.equal(n, 1.0)
    return _unless_empty(n, where(single, 0.0, rest + power * log(shifted(x))) + log(where(single, x, ratio)))


def _log_rising_excess_partials(out: Any, x: Any, n: Any) -> tuple[Any, Any]:
    t, rest = _slope_parts(x, n)
    return where(x < SHIFT, log1p(t) - n * (1.0 / x), log1pmx(t)) + rest, digamma(x + n) - log(x)


@special(_log_rising_excess_partials)
def log_rising_excess(x: Any, n: Any) -> Any:
    """log_rising(x, n) - n log x, for n >= 0. It vanishes as x grows, and its slope in x stays accurate."""
    rest, power, ratio = _rising_parts(x, n)
    return _unless_empty(n, rest + log(ratio) + where(x < SHIFT, power * log(shifted(x)) - n * log(x), 0.0))


def _integral_past(slope: Any, x: Any, n: Any) -> Any:
    """The integral of ``slope`` from x + 1 to x + 1 + n, by Gauss's two-point rule."""
    return 0.5 * n * (slope(x + 1.0 + n * _GAUSS_NODE) + slope(x + 1.0 + n * (1.0 - _GAUSS_NODE)))


def digamma_rise(x: Any, n: Any) -> Any:
    """digamma(x + n) - digamma(x), accurate in proportion to an n below ``SLIGHT``."""
    return _integral_past(trigamma, x, n) + n / (x + n) / x


@special(lambda out, x, n: (digamma_rise(x, n), digamma(x + n)))
def log_rising_slightly(x: Any, n: Any) -> Any:
    """log_rising(x, n), accurate in proportion to an n below ``SLIGHT``."""
    return _integral_past(digamma, x, n) - log1p(n / x)


def lbeta(a: Any, b: Any) -> Any:
    """log B(a, b), for positive a and b."""
    smaller, larger = where(a < b, a, b), where(a < b, b, a)
    return lgamma(smaller) - log_rising(larger, smaller)


def lchoose(n: Any, k: Any) -> Any:
    """The log of the binomial coefficient, for real k and n - k of at least -1."""
    fewer, more = where(k < n - k, k, n - k), where(k < n - k, n - k, k)
    return log_rising(more + 1.0, fewer) - lgamma(fewer + 1.0)


# Densities add the functions above to terms of ordinary size. Those below are for users, who may look at them alone.


def real_log_rising(x: Any, n: Any) -> Any:
    """``log_rising``, accurate in proportion beside its zero at n = 0."""
    return where(abs(n) < SLIGHT, log_rising_slightly(x, n), log_rising(x, n))


def real_lbeta(a: Any, b: Any) -> Any:
    """``lbeta``, accurate in proportion beside its zero at (1, 1)."""
    s, t = a - 1.0, b - 1.0
    beside = s * t * (ZETA_3 * (s + t) - ZETA_2) - log1p(s + t)
    smaller, larger = where(a < b, a, b), where(a < b, b, a)
    return where((abs(s) < BESIDE) & (abs(t) < BESIDE), beside, lgamma(smaller) - real_log_rising(larger, smaller))


def real_lchoose(n: Any, k: Any) -> Any:
    """``lchoose``, accurate in proportion beside its zeros at k = 0 and k = n. It is there an integral over k."""
    is_first = abs(k) < abs(n - k)
    slight, other = where(is_first, k, n - k), where(is_first, n - k, k)

    def slope(x: Any) -> Any:
        return where(abs(other) < SLIGHT, digamma_rise(x, other), digamma(x + other) - digamma(x))

    is_beside = (abs(slight) < SLIGHT) & (other > -0.5)
    return where(is_beside, _integral_past(slope, 0.0, slight), lchoose(n, k))
