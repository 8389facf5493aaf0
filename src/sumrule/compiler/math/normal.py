"""The standard normal's CDF, its inverse and the error function, as branch-free formulas.

The two rational functions were fitted in mpmath at 60 digits: linear least squares on P - f Q, reweighted by 1 / Q
four times, at 100 Chebyshev points u of (0, 1) mapped to the half-line by 4 u / (1 - u).
"""

import math
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.math.elementary import exp, expm1, log
from sumrule.compiler.math.lanes import LOG_2, polynomial
from sumrule.compiler.ops import special, sqrt, where

_SQRT_2 = math.sqrt(2)
_SQRT_2_PI = math.sqrt(2 * math.pi)
_FAR = 1e9  # Beyond it, log ndtr(-x) is -x^2 / 2 to the last bit.

# ndtr(-x) exp(x^2 / 2) for x >= 0, with a relative error under 5e-16.
_TAIL_NUMERATOR = (
    *(0.5, 0.8011988181636196, 0.6328126289573638, 0.3174247289006187, 0.1104916495660963, 0.027590508750416222),
    *(0.004946162800246121, 0.0006166442444512593, 4.8968134453332504e-05, 1.921629468987028e-06),
)
_TAIL_DENOMINATOR = (
    *(1.0, 2.400282197130063, 2.6807733645762815, 1.8396175580919143, 0.8617817665683546, 0.2891141932606716),
    *(0.07069521364986915, 0.012520936436062072, 0.0015505147092924891, 0.00012274491037665038, 4.816810760327042e-06),
)
# r + ndtri(exp(-r^2 / 2)) for probabilities up to 1/2, with an absolute error under 3e-5.
_GUESS_NUMERATOR = (2.825384390, 3.202771297, 0.3644599882, 0.004566272493, 3.773854591e-06)
_GUESS_DENOMINATOR = (1.0, 2.766960129, 1.190050589, 0.07908112721, 0.0006631632293, 3.666204327e-07)

_ERF_SERIES = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(10)]
_NDTRI_SERIES = (1.0, 1 / 6, 7 / 120, 127 / 5040, 4369 / 362880)


def _scaled_tail(x: Any) -> Any:
    """ndtr(-x) exp(x^2 / 2) for x >= 0. It is held constant beyond ``_FAR``, so that no power overflows."""
    x = where(x > _FAR, _FAR, x)
    return polynomial(x, _TAIL_NUMERATOR) / polynomial(x, _TAIL_DENOMINATOR)


def _bell(x: Any) -> Any:
    return exp(-0.5 * x * x)


def _smaller_tail(x: Any) -> Any:
    return _bell(x) * _scaled_tail(abs(x))


@special(lambda out, x: (_bell(x) * (1 / _SQRT_2_PI),))
def ndtr(x: Any) -> Any:
    """P(Z <= x) for a standard normal Z."""
    tail = _smaller_tail(x)
    return where(x < 0.0, tail, 1.0 - tail)


def _scaled_ndtr(x: Any) -> Any:
    """ndtr(x), but without its factor exp(-x^2 / 2) where x is negative."""
    return where(x < 0.0, _scaled_tail(abs(x)), 1.0 - _smaller_tail(x))


def _log_ndtr_slope(x: Any) -> Any:
    return where(x < -_FAR, -x, where(x < 0.0, 1.0, _bell(x)) / (_SQRT_2_PI * _scaled_ndtr(x)))


@special(lambda out, x: (_log_ndtr_slope(x),))
def log_ndtr(x: Any) -> Any:
    """log P(Z <= x). Value and slope together cost one exponential, one logarithm and one rational function."""
    scaled = _scaled_ndtr(x)
    lost_to_rounding = (1.0 - scaled) - _smaller_tail(x)
    return log(scaled) + where(x < 0.0, -0.5 * x * x, lost_to_rounding)


@special(lambda out, x: (-_ERF_SERIES[0] * exp(-x * x),))
def erfc(x: Any) -> Any:
    tail = 2.0 * exp(-x * x) * _scaled_tail(_SQRT_2 * abs(x))
    return where(x < 0.0, 2.0 - tail, tail)


@special(lambda out, x: (_ERF_SERIES[0] * exp(-x * x),))
def erf(x: Any) -> Any:
    return where(abs(x) < 0.35, x * polynomial(x * x, _ERF_SERIES), ops.copysign(1.0 - erfc(abs(x)), x))


def _quantile(log_tail: Any, excess: Any) -> Any:
    """The quantile whose smaller tail has the log probability ``log_tail``, and whose CDF is 1/2 + ``excess``."""
    r = sqrt(-2.0 * log_tail)
    guess = r - polynomial(r, _GUESS_NUMERATOR) / polynomial(r, _GUESS_DENOMINATOR)
    scaled = _scaled_tail(guess)
    mills = _SQRT_2_PI * scaled
    miss = log(scaled) - 0.5 * guess * guess - log_tail
    refined = guess + miss * mills / (1.0 + 0.5 * miss * (1.0 - guess * mills))  # One step of Halley's method.
    linear = _SQRT_2_PI * excess
    central = linear * polynomial(linear * linear, _NDTRI_SERIES)
    return where(abs(excess) < 0.01, central, ops.copysign(where(r > _FAR, r, refined), excess))


@special(lambda out, p: (_SQRT_2_PI * exp(0.5 * out * out),))
def ndtri(p: Any) -> Any:
    """The x with ndtr(x) = p."""
    return _quantile(log(where(p < 0.5, p, 1.0 - p)), p - 0.5)


@special(lambda out, log_p: (1.0 / _log_ndtr_slope(out),))
def ndtri_exp(log_p: Any) -> Any:
    """The x with log_ndtr(x) = log_p."""
    return _quantile(where(log_p < -LOG_2, log_p, log(-expm1(log_p))), 0.5 * expm1(log_p + LOG_2))
