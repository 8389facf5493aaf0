"""Bessel functions of any order. Those from SciPy have no derivative in the order."""

import math
from typing import Any

from sumrule.compiler.foreign import scipy_special
from sumrule.compiler.kernel import kernel
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI, digamma, lgamma
from sumrule.compiler.native import scalar_op
from sumrule.compiler.ops import Op, floor, sqrt

_MOST_TERMS = 10**7


def _from_scipy(name: str, below: float, above: float) -> Op:
    """The derivative is the mean of the neighbouring orders, with these signs."""

    def partials(out: Any, v: Any, x: Any) -> tuple[None, Any]:
        return None, 0.5 * (below * op(v - 1.0, x) + above * op(v + 1.0, x))

    op = scalar_op(scipy_special(name, 2), partials, name)
    return op


jv, yv = _from_scipy("jv", 1.0, -1.0), _from_scipy("yv", 1.0, -1.0)
iv, kv = _from_scipy("iv", 1.0, 1.0), _from_scipy("kv", -1.0, -1.0)


@kernel
def _log_iv_far(v: float, x: float, want: float) -> float:
    """Hankel's expansion in 1 / x. The power series would take about sqrt(x) terms."""
    term, term_in_v, total, in_v, in_x = 1.0, 0.0, 1.0, 0.0, 0.0
    for k in range(1, 30):
        ratio = ((2.0 * k - 1.0) * (2.0 * k - 1.0) - 4.0 * v * v) / (8.0 * k * x)
        term_in_v = term_in_v * ratio - term * v / (k * x)
        term *= ratio
        total += term
        in_v += term_in_v
        in_x -= k * term / x
    if want == 1.0:
        return in_v / total
    if want == 2.0:
        return 1.0 - 0.5 / x + in_x / total
    return float(x - 0.5 * log(x) - HALF_LOG_TWO_PI + log(total))


@kernel
def _log_iv_series(v: float, x: float, want: float) -> float:
    """The power series, summed outwards from its largest term. ``want`` 1 and 2 ask for the derivatives."""
    if x == 0.0:
        return 0.0 if v == 0.0 else -math.inf
    if x > 50.0 + v * v:
        return _log_iv_far(v, x, want)
    peak, square = floor(0.5 * (sqrt(v * v + x * x) - v)), 0.25 * x * x
    others, mean_k, mean_digamma = 0.0, 0.0, 0.0  # The means are of the changes from the peak.
    up, up_digamma, down, down_digamma = 1.0, 0.0, 1.0, 0.0
    for index in range(1, _MOST_TERMS):
        above, below = peak + index, peak - index + 1.0
        up *= square / (above * (above + v))
        up_digamma += 1.0 / (above + v)
        down *= below * (below + v) / square if below > 0.0 else 0.0
        down_digamma -= 1.0 / (below + v) if below > 0.0 else 0.0
        others += up + down
        total = 1.0 + others
        mean_k += index * (up - down)
        mean_digamma += up * up_digamma + down * down_digamma
        if not up + down > 1e-18 * total:
            if want == 1.0:
                return float(log(0.5 * x) - digamma(peak + v + 1.0) - mean_digamma / total)
            if want == 2.0:
                return float((2.0 * (peak + mean_k / total) + v) / x)
            largest = (2.0 * peak + v) * log(0.5 * x) - lgamma(peak + 1.0) - lgamma(peak + v + 1.0)
            return float(largest + log1p(others))
    return math.nan


_log_iv: Op = scalar_op(_log_iv_series, lambda out, v, x, want: (_log_iv(v, x, 1.0), _log_iv(v, x, 2.0), None))


def log_iv(v: Any, x: Any) -> Any:
    """log I_v(x), for v > -1 and x >= 0."""
    return _log_iv(v, x, 0.0)
