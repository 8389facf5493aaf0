"""Branch-free ``exp`` and ``log`` for vector code, good to a few units in the last place."""

import math
from collections.abc import Sequence
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.ops import where

LOG_2 = math.log(2)
_LOG_2_HIGH = 0.693145751953125  # 15 bits, so that a whole multiple is exact.
_LOG_2_LOW = 1.4286068203094173e-06
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_TWO_52_BITS = 0x4330000000000000

# Chebyshev interpolants (mpmath.chebyfit) of (exp(r) - 1 - r) / r^2 for |r| < log(2) / 2, and of
# (2 atanh(s) / s - 2) / s^2 in s^2 for |s| < 0.1716.
_EXP_SERIES = (
    0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062, 0.0013888888917213717,
    0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06, 2.7620088445409746e-07,
    2.510038549551032e-08,
)  # fmt: skip
_ATANH_SERIES = (
    0.666666666666667, 0.3999999999989931, 0.2857142862606338, 0.22222211120449298, 0.1818289017031397,
    0.15331686868638428, 0.14616878919029822,
)  # fmt: skip


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Sum of ``coefficients[n] * x**n``. Even and odd terms are summed apart, which halves the latency."""

    def horner(terms: Sequence[float], x: Any) -> Any:
        total: Any = terms[-1]
        for term in terms[-2::-1]:
            total = total * x + term
        return total

    if len(coefficients) < 6:
        return horner(coefficients, x)
    return horner(coefficients[1::2], x * x) * x + horner(coefficients[::2], x * x)


def _reduce(x: Any) -> tuple[Any, Any]:
    """``(k, p)`` with exp(x) = 2**k (1 + p)."""
    k = (x * (1 / LOG_2) + _ROUNDER) - _ROUNDER
    r = (x - k * _LOG_2_HIGH) - k * _LOG_2_LOW
    return k, (r * r) * polynomial(r, _EXP_SERIES) + r


def _power_of_two(k: Any) -> Any:
    """2**k for k from -1022 to 1023, rounded to a whole k; 0 for -1023."""
    return ops.from_bits(ops.shift_left(ops.to_bits(k + (_ROUNDER + 1023)), 52))


def _clip(x: Any, lower: float, upper: float) -> Any:
    x = where(x < lower, lower, x)  # This order of operands keeps NaN.
    return where(x > upper, upper, x)


def exp(x: Any) -> Any:
    k, p = _reduce(_clip(x, -746.0, 710.0))
    half = ops.rint(0.5 * k)  # Two factors reach subnormal results and infinity.
    first = _power_of_two(half)
    return (p * first + first) * _power_of_two(k - half)


def exp_of_negative(x: Any) -> Any:
    """exp(x) for x up to 0. Results too small for a normal float are 0."""
    k, p = _reduce(where(x < -709.0, -709.0, x))
    scale = _power_of_two(k)
    return p * scale + scale


def expm1(x: Any) -> Any:
    k, p = _reduce(_clip(x, -40.0, 710.0))
    half_scale = _power_of_two(k - 1.0)  # 2**k itself may overflow though the result does not.
    return 2.0 * (p * half_scale + (half_scale - 0.5))


def twice_atanh(s: Any) -> Any:
    """log((1 + s) / (1 - s)) for |s| < 0.172."""
    return (s * (s * s)) * polynomial(s * s, _ATANH_SERIES) + 2.0 * s


def log(x: Any) -> Any:
    subnormal = x < 2.0**-1022
    bits = ops.to_bits(where(subnormal, x * 2.0**54, x)) + (_ONE_BITS - _SQRT_HALF_BITS)
    biased = ops.from_bits(ops.bit_or(ops.shift_right(bits, 52), _TWO_52_BITS))
    exponent = biased - where(subnormal, 2.0**52 + 1023 + 54, 2.0**52 + 1023)
    mantissa = ops.from_bits(ops.bit_and(bits, 2**52 - 1) + _SQRT_HALF_BITS)
    ordinary = exponent * LOG_2 + twice_atanh((mantissa - 1.0) / (mantissa + 1.0))
    return where(x > 0.0, where(x < math.inf, ordinary, x), where(ops.equal(x, 0.0), -math.inf, math.nan))


def log1p(x: Any) -> Any:
    rounded = 1.0 + x
    lost = x - (rounded - 1.0)
    return log(rounded) + where(ops.absolute(x) < 1.0, lost / rounded, 0.0)


def log1p_of_fraction(x: Any) -> Any:
    """log(1 + x) for x from 0 to 1, which needs no work on the bits."""
    large = x > math.sqrt(2) - 1
    return twice_atanh(where(large, x - 1.0, x) / (x + where(large, 3.0, 2.0))) + where(large, LOG_2, 0.0)
