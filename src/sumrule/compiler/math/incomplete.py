"""The regularised incomplete beta and gamma functions in log space, with partial derivatives in every argument.

One tail is computed directly, the one that lies away from the centre, and the other is its complement. The gamma
functions are the limit of the beta function as one shape grows. Throughout, y is 1 - x, and ``want`` asks for the
value or for one derivative.
"""

import math
from typing import Any

from sumrule.compiler.kernel import kernel
from sumrule.compiler.math.beta import SLIGHT, digamma_rise, log_rising_slightly
from sumrule.compiler.math.elementary import exp, expm1, log, log1mexp, log1p
from sumrule.compiler.math.gamma import digamma
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.math.saddle import deviance, digamma_excess, log_beta_term, log_quotient
from sumrule.compiler.native import scalar_op
from sumrule.compiler.ops import Op, bit_and, from_bits, sqrt, to_bits, where

_VALUE, _IN_LOGIT, _IN_A, _IN_B = 0.0, 1.0, 2.0, 3.0
_TOLERANCE = 1e-16
_MOST_TERMS = 2000  # Far more than any valid arguments need.
_LIMIT = 2.0**64  # A shape this many times the other arguments is as good as infinite.
_EXPONENT_BITS = 0x7FF << 52
_TINY, _HUGE = 1e-200, 1e200


@kernel
def _fraction(a: float, b: float, x: float, y: float, want: float) -> float:
    """x^a y^b / (B(a, b) I_x(a, b)), or the derivative of its log in a shape.

    This is the continued fraction of DiDonato and Morris (1992), summed by Steed's method. Each ``d_name`` is the
    derivative of ``name``. At a whole b the fraction ends, but its derivative does not.
    """
    d_a = 1.0 if want == _IN_A else 0.0
    d_b = 1.0 if want == _IN_B else 0.0
    distance, d_distance = a * y - b * x + 1.0, d_a * y - d_b * x
    total = a / (a + 1.0) * distance
    d_total = (a * d_distance + d_a * distance / (a + 1.0)) / (a + 1.0)
    ratio, d_ratio, step, d_step = 0.0, 0.0, 0.0, 0.0
    for m in range(1, _MOST_TERMS):
        below, above = 1.0 / (a + (2 * m - 1)), 1.0 / (a + (2 * m + 1))
        first, second = (a + (m - 1)) * below, (a + b + (m - 1)) * x * below
        d_first, d_second = d_a * m * below * below, (d_b * x + d_a * (x - second)) * below
        spare, d_spare = m * ((b - m) * x), m * d_b * x
        top = first * second * spare
        d_top = (d_first * second + first * d_second) * spare + first * second * d_spare
        share, reach = (a + m) * above, distance + m * (1.0 + y)
        bottom = m + spare * below + share * reach
        d_bottom = (d_spare - d_a * spare * below) * below + d_a * (m + 1) * above * above * reach + share * d_distance
        carried, d_carried = top * ratio, d_top * ratio + top * d_ratio
        ratio = 1.0 / (bottom + carried)
        d_ratio = -(d_bottom + d_carried) * ratio * ratio
        if m == 1:
            step, d_step = top, d_top
        else:
            step, d_step = -step * carried, -(d_step * carried + step * d_carried)
        step, d_step = step * ratio, d_step * ratio + step * d_ratio
        total += step
        d_total += d_step
        if abs(step) <= _TOLERANCE * total and abs(d_step) <= _TOLERANCE * abs(d_total):
            break
    return d_total / total if want >= _IN_A else total


@kernel
def _exp_remainder(x: float) -> float:
    """exp(x) - 1 - x, for |x| up to 0.6."""
    total = 0.0
    for n in range(14):
        total = (total + 1.0) * x / (15 - n)
    return total * x


@kernel
def _integral(a: float, b: float, x: float, y: float, want: float) -> float:
    """The same as ``_fraction``, near the centre at large shapes, where the fraction would take too many terms.

    The density of the log odds is nearly normal there. It is integrated by a double-exponential rule.
    """
    width = 1.0 / sqrt((a + b) * x * y)
    total, slope = 0.0, 0.0
    for node in range(-35, 26):
        squeeze = exp(-0.1 * node)
        offset = width * exp(0.1 * node - squeeze)
        bend = log1p(y * _exp_remainder(x * offset) + x * _exp_remainder(-y * offset))
        mass = 0.1 * offset * (1.0 + squeeze) * exp((b * x - a * y) * offset - (a + b) * bend)
        total += mass
        slope += mass * (bend + (y if want == _IN_A else -x) * offset)
    return slope / total if want >= _IN_A else 1.0 / total


@kernel
def _series(a: float, b: float, x: float, want: float) -> float:
    """log I_x(a, b) at a small a. It is then so near 0 that the fraction would leave no digits for the complement."""
    term, term_in_b, total, in_a, in_b = 1.0, 0.0, 0.0, 0.0, 0.0
    for n in range(1, _MOST_TERMS):
        term, term_in_b = term * ((n - b) * x) / n, (term_in_b * (n - b) - term) * x / n
        total += a * term / (a + n)
        in_a += n * term / ((a + n) * (a + n))
        in_b += a * term_in_b / (a + n)
        if abs(term) + abs(term_in_b) * b < _TOLERANCE * min(1.0, b):
            break
    if want == _IN_A:
        return float(log(x) + digamma(a + b) - digamma(a + 1.0) + in_a / (1.0 + total))
    if want == _IN_B:
        return float(digamma_rise(b, a) + in_b / (1.0 + total))
    return float(a * log(x) + log_rising_slightly(b, a) - log_rising_slightly(1.0, a) + log1p(total))


@kernel
def _lower_tail(a: float, b: float, x: float, y: float, want: float) -> float:
    """log I_x(a, b), for a positive x that is no further right than the centre."""
    if a < SLIGHT and want != _IN_LOGIT:
        return _series(a, b, x, want)
    n, gap = a + b, b * x - a * y
    if min(a, b) > 1000.0 and abs(gap) < 4.0 * sqrt(n * x * y):
        part = _integral(a, b, x, y, want)
    else:
        part = _fraction(a, b, x, y, want)
    if want == _VALUE:
        return float(log_beta_term(a, b, x, y) - log(part))
    if want == _IN_LOGIT:
        return part
    if want == _IN_B:
        a, x, gap = b, y, -gap
    return float(log_quotient(a, n * x, gap) + (digamma_excess(n) - digamma_excess(a)) - part)


@kernel
def _upper_tail(a: float, b: float, x: float, y: float, want: float) -> float:
    """log(1 - I_x(a, b)), for an x below 1 that is no further left than the centre."""
    mirrored = _lower_tail(b, a, y, x, _IN_B if want == _IN_A else _IN_A if want == _IN_B else want)
    return -mirrored if want == _IN_LOGIT else mirrored


@kernel
def _complement(tail: float, want: float, value: float) -> float:
    """What is wanted of one tail, from the same of the other. A derivative needs the ``value`` of the first."""
    return float(log1mexp(tail) if want == _VALUE else -tail * expm1(-value))


@kernel
def _beta(a: float, b: float, x: float, y: float, want: float, value: float) -> float:
    if not (a > 0.0 and b > 0.0 and a + b < math.inf and x >= 0.0 and y >= 0.0):
        return math.nan
    if x == 0.0 or y == 0.0:
        return -math.inf if x == 0.0 and want == _VALUE else 0.0
    if x * (b + 1.0) < y * (a + 1.0):
        return _lower_tail(a, b, x, y, want)
    return _complement(_upper_tail(a, b, x, y, want), want, value)


@kernel
def _leading_term(a: float, x: float, want: float) -> float:
    """The log of the smaller gamma tail, for arguments so huge that only its exponent counts."""
    if want == _VALUE:
        return float(-deviance(a, x, x - a) - LOG_2)
    return float(log_quotient(a, x, x - a) - digamma_excess(a)) if want == _IN_A else a - x


@kernel
def _gamma(a: float, x: float, upper: float, want: float, value: float) -> float:
    """Here ``_IN_LOGIT`` asks for the derivative in log x."""
    if not (a > 0.0 and a < math.inf and x >= 0.0):
        return math.nan
    if x == 0.0 or x == math.inf:
        return -math.inf if (upper > 0.0) == (x > 0.0) and want == _VALUE else 0.0
    is_left = x < a + 1.0
    inner = max(x, _TINY)  # Scaling a smaller x would underflow. There the tail is x^a times a constant.
    scale = from_bits(bit_and(to_bits(_LIMIT * (1.0 + a + inner)), _EXPONENT_BITS))  # A power of 2 divides exactly.
    if max(a, x) > _HUGE:
        tail = _leading_term(a, x, want)
    elif is_left:
        weight = a if want == _VALUE else 1.0 if want == _IN_A else 0.0
        tail = _lower_tail(a, scale, inner / scale, 1.0, want) + weight * log(x / inner)
    else:
        tail = _upper_tail(a, scale, x / scale, 1.0, want)
    return _complement(tail, want, value) if (upper > 0.0) == is_left else tail


def _beta_partials(out: Any, a: Any, b: Any, x: Any, y: Any, *_: Any) -> tuple[Any, ...]:
    in_a, in_b, in_logit = (_beta_op(a, b, x, y, want, out) for want in (_IN_A, _IN_B, _IN_LOGIT))
    in_x = where(x * y > 0.0, in_logit / (x * y), 0.0)
    return in_a, in_b, where(x < y, in_x, 0.0), where(x < y, 0.0, -in_x), None, None


def _gamma_partials(out: Any, a: Any, x: Any, upper: Any, *_: Any) -> tuple[Any, ...]:
    in_a, in_log = (_gamma_op(a, x, upper, want, out) for want in (_IN_A, _IN_LOGIT))
    return in_a, where(x > 0.0, in_log / x, 0.0), None, None, None


_beta_op: Op = scalar_op(_beta, _beta_partials, "incomplete_beta")
_gamma_op: Op = scalar_op(_gamma, _gamma_partials, "incomplete_gamma")


def log_betainc(a: Any, b: Any, x: Any, one_minus_x: Any) -> Any:
    """log I_x(a, b). For the other tail, swap the shapes and the last two arguments.

    The whole derivative in x goes to the smaller of the last two, whose own derivative is the more accurate.
    """
    return _beta_op(a, b, x, one_minus_x, _VALUE, 0.0)


def log_gammainc(a: Any, x: Any) -> Any:
    """log P(a, x): the log CDF of a gamma variable of shape a and rate 1."""
    return _gamma_op(a, x, 0.0, _VALUE, 0.0)


def log_gammaincc(a: Any, x: Any) -> Any:
    """log Q(a, x) = log(1 - P(a, x))."""
    return _gamma_op(a, x, 1.0, _VALUE, 0.0)
