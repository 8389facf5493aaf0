"""Exponentials, logarithms, powers and trigonometry."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.math import lanes
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import Formula, Op, special, sqrt, where


def _from_c(name: str, numpy: Formula, partials: Formula, lanes: Formula | None = None) -> Op:
    return Op(name, numpy, partials, function=name, lanes=lanes)


exp = _from_c("exp", np.exp, lambda out, x: (out,), lanes.exp)
expm1 = _from_c("expm1", np.expm1, lambda out, x: (exp(x),), lanes.expm1)
log = _from_c("log", np.log, lambda out, x: (1.0 / x,), lanes.log)
log1p = _from_c("log1p", np.log1p, lambda out, x: (1.0 / (1.0 + x),), lanes.log1p)
cbrt = _from_c("cbrt", np.cbrt, lambda out, x: (1.0 / (3.0 * out * out),))
fmod = _from_c("fmod", np.fmod, lambda out, a, b: (1.0, -ops.trunc(a / b)))
hypot = _from_c("hypot", np.hypot, lambda out, a, b: (a / out, b / out))
sin = _from_c("sin", np.sin, lambda out, x: (cos(x),))
cos: Op = _from_c("cos", np.cos, lambda out, x: (-sin(x),))
tan = _from_c("tan", np.tan, lambda out, x: (1.0 + out * out,))
asin = _from_c("asin", np.arcsin, lambda out, x: (1.0 / sqrt((1.0 - x) * (1.0 + x)),))
acos = _from_c("acos", np.arccos, lambda out, x: (-1.0 / sqrt((1.0 - x) * (1.0 + x)),))
atan = _from_c("atan", np.arctan, lambda out, x: (1.0 / (1.0 + x * x),))
atan2 = _from_c("atan2", np.arctan2, lambda out, y, x: tuple(t / hypot(x, y) / hypot(x, y) for t in (x, -y)))
sinh = _from_c("sinh", np.sinh, lambda out, x: (cosh(x),))
cosh: Op = _from_c("cosh", np.cosh, lambda out, x: (sinh(x),))
asinh = _from_c("asinh", np.arcsinh, lambda out, x: (1.0 / hypot(x, 1.0),))
acosh = _from_c("acosh", np.arccosh, lambda out, x: (1.0 / (sqrt(x - 1.0) * sqrt(x + 1.0)),))
atanh = _from_c("atanh", np.arctanh, lambda out, x: (1.0 / ((1.0 - x) * (1.0 + x)),))

# Cheaper forms, for use inside the definitions of other ops.
log1p_of_fraction = Op("log1p_of_fraction", np.log1p, function="log1p", lanes=lanes.log1p_of_fraction)
_exp_of_negative = Op("exp_of_negative", np.exp, function="exp", lanes=lanes.exp_of_negative)


def _power_in_lanes(x: Any, y: Any) -> Any:
    magnitude = where(ops.equal(y, 0.0) | ops.equal(abs(x), 1.0), 1.0, lanes.exp(y * lanes.log(abs(x))))
    whole, even = ops.equal(ops.floor(y), y), ops.equal(ops.floor(0.5 * y), 0.5 * y)
    return where(x < 0.0, where(even, magnitude, where(whole, -magnitude, math.nan)), magnitude)


def _power_partials(out: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """The slope in x is not taken from ``out``, which may have left the range of floats before it."""
    return where(ops.equal(y, 0.0), 0.0, y * power(x, y - 1.0)), where(ops.equal(x, 0.0), 0.0, out * log(x))


power: Op = _from_c("pow", np.float_power, _power_partials, _power_in_lanes)


@special(lambda out, a, b: (1.0 / a, -1.0 / b))
def log_ratio(a: Any, b: Any) -> Any:
    """log(a / b), accurate in proportion near 0. It needs no new logarithm a row if either is data or shared."""
    s = (a - b) / (a + b)
    return where((abs(s) < 0.17) & (a + b < math.inf), lanes.twice_atanh(s), log(a) - log(b))


def _unless_huge(x: Any) -> Any:
    """x, or only its sign if it is huge."""
    return where(abs(x) > 1e100, ops.copysign(1.0, x), x)


@special(lambda out, x: (2.0 * _unless_huge(x) / (1.0 + x * _unless_huge(x)),))
def log1p_square(x: Any) -> Any:
    """log(1 + x^2), also where the square would overflow."""
    return where(abs(x) > 1e100, 2.0, 1.0) * log1p(x * _unless_huge(x))


def _sech_squared(x: Any) -> Any:
    small = exp(-2.0 * abs(x))
    return 4.0 * small / ops.square(1.0 + small)


@special(lambda out, x: (_sech_squared(x),), np.tanh)
def tanh(x: Any) -> Any:
    less_one = expm1(-2.0 * abs(x))
    return ops.copysign(less_one / (less_one + 2.0), x)


def _logistic_parts(x: Any) -> tuple[Any, Any]:
    """expit(-|x|) and expit(|x|), from the one exponential that ``softplus`` needs too."""
    small = _exp_of_negative(-abs(x))
    large = 1.0 / (1.0 + small)
    return small * large, large


@special(lambda out, x: (ops.multiply(*_logistic_parts(x)),))
def expit(x: Any) -> Any:
    return where(x < 0.0, *_logistic_parts(x))


@special(lambda out, x: (expit(x),))
def softplus(x: Any) -> Any:
    """log(1 + exp(x))."""
    return where(x > 0.0, x, 0.0) + log1p_of_fraction(_exp_of_negative(-abs(x)))


def log_expit(x: Any) -> Any:
    return -softplus(-x)


@special(lambda out, p: (1.0 / (p * (1.0 - p)),))
def logit(p: Any) -> Any:
    return where(abs(p - 0.5) < 0.25, log1p((2.0 * p - 1.0) / (1.0 - p)), log(p / (1.0 - p)))


def _gap(a: Any, b: Any) -> Any:
    """a - b, but 0 for equal infinities."""
    return where(ops.equal(a, b), 0.0, a - b)


def _logaddexp_partials(out: Any, a: Any, b: Any) -> tuple[Any, Any]:
    small, large = _logistic_parts(_gap(a, b))
    return where(a < b, small, large), where(a < b, large, small)


@special(_logaddexp_partials, np.logaddexp)
def logaddexp(a: Any, b: Any) -> Any:
    return where(a < b, b, a) + log1p_of_fraction(_exp_of_negative(-abs(_gap(a, b))))


@special(lambda out, x: (-1.0 / expm1(-x),))
def log1mexp(x: Any) -> Any:
    """log(1 - exp(x)) for x < 0; each branch avoids the other's rounding loss."""
    return where(x > -LOG_2, log(-expm1(x)), log1p(-exp(x)))
