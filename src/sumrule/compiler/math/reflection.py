"""The gamma function and its kin on the whole real line. For positive arguments, ``gamma.py`` is cheaper."""

import math
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.math import gamma
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.lanes import polynomial
from sumrule.compiler.ops import Op, special, where

_SINC_SERIES = [(-1) ** n * math.pi ** (2 * n) / math.factorial(2 * n + 1) for n in range(11)]
_ROOT = 1.4616321449683622, 9.549995429965697e-17  # Of digamma, as a sum.
_ABOUT_ROOT = 0.9676722454476212, -0.4427631689835921, 0.258499760955651


def _sine(r: Any) -> Any:
    """sin(pi r) / pi, for |r| up to 1/2."""
    return r * polynomial(r * r, _SINC_SERIES)


def _past_pole(x: Any) -> Any:
    return x - ops.rint(x)


def _mirrored(x: Any) -> Any:
    return where(x < 0.0, 1.0 - x, x)


@special(lambda out, x: (trigamma(x),))
def digamma(x: Any) -> Any:
    """NaN at the poles."""
    r = _past_pole(x)
    cotangent = where(ops.equal(r, 0.0), math.nan, math.pi * _sine(0.5 - abs(r)) / _sine(r))
    t = (x - _ROOT[0]) - _ROOT[1]
    value = gamma.digamma(_mirrored(x)) - where(x > 0.0, 0.0, cotangent)
    return where(abs(t) < gamma.BESIDE, t * polynomial(t, _ABOUT_ROOT), value)


@special(lambda out, x: (digamma(x),))
def gammaln(x: Any) -> Any:
    """log |Gamma(x)|; infinite at the poles."""
    value = gamma.lgamma(_mirrored(x))
    return where(x < 0.0, -log(abs(_sine(_past_pole(x)))) - value, value)


def trigamma(x: Any) -> Any:
    """Infinite at the poles."""
    value = gamma.trigamma(_mirrored(x))
    return where(x < 0.0, ops.square(1.0 / _sine(_past_pole(x))) - value, value)


def _tgamma_of_array(x: Any) -> Any:
    from scipy import special

    return special.gamma(x)


tgamma = Op("tgamma", _tgamma_of_array, lambda out, x: (out * digamma(x),), function="tgamma")
