"""Two ways to give the normal distribution a longer tail on one side."""

import math
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import EXPONENTIAL, NORMAL
from sumrule.compiler.math.elementary import exp, hypot, log, log1mexp, log1p, logaddexp
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.math.lanes import LOG_2, polynomial
from sumrule.compiler.math.normal import log_ndtr
from sumrule.compiler.ops import sqrt, stop_gradient, where
from sumrule.distributions.constraints import positive, real
from sumrule.distributions.continuous.kinds import LocationScale
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import NEGLIGIBLE, from_smaller, log_integral, refined

_MILLS_SERIES = [(-1) ** n * math.prod(range(1, 2 * n, 2)) for n in range(1, 13)]
_SHORT_STEP = 1e-4


def _log_mills(t: Any) -> Any:
    """log(P(Z > t) / density(t)) for a standard normal Z. Far out, the two squares would cancel."""
    small = 1.0 / (t * t)
    far = log1p(small * polynomial(small, _MILLS_SERIES)) - log(t)
    return where(t > 15.0, far, log_ndtr(-t) + 0.5 * (t * t) + HALF_LOG_TWO_PI)


def _mills_fall(t: Any) -> Any:
    """Minus the derivative of ``_log_mills``."""
    small = 1.0 / (t * t)
    excess = small * polynomial(small, _MILLS_SERIES)
    return where(t > 15.0, -t * excess / (1.0 + excess), exp(-_log_mills(t)) - t)


class ExpModNormal(LocationScale):
    """The sum of a ``Normal(loc, scale)`` and an ``Exponential(rate)``.

    >>> round(sr.ExpModNormal(loc=0, scale=1, rate=2).mean(), 4)
    0.5
    """

    stan = "exp_mod_normal"
    loc = Parameter(real)
    scale = Parameter(positive)
    rate = Parameter(positive)

    def _log_delayed(self, z: Node) -> Any:
        """log P(the normal part is below z, but the sum is above)."""
        k = self.rate * self.scale
        left = _log_mills(k - z) - 0.5 * (z * z) - HALF_LOG_TWO_PI
        return where(z < k, left, k * (0.5 * k - z) + log_ndtr(z - k))

    def _z_log_density(self, z: Node) -> Any:
        return log(self.rate * self.scale) + self._log_delayed(z)

    def _z_log_cdf(self, z: Node) -> Any:
        return refined(self._subtracted(z), self._added(z))

    def _z_log_sf(self, z: Node) -> Any:
        return refined(self._added(z), self._subtracted(z))

    def _added(self, z: Node) -> Any:
        return logaddexp(log_ndtr(-z), self._log_delayed(z))

    def _subtracted(self, z: Node) -> Any:
        k = self.rate * self.scale
        share = where(z < 0.0, _log_mills(k - z) - _log_mills(-z), self._log_delayed(z) - log_ndtr(z))
        # Over a short step the two logs cancel, and the step times the slope at its middle is more accurate.
        share = where(k < _SHORT_STEP, -k * _mills_fall(0.5 * k - z), share)
        return log_ndtr(z) + where(z < -1e8, log(k / (k - z)), log1mexp(share))

    def _z_moments(self) -> tuple[Any, Any]:
        delay = 1.0 / (self.rate * self.scale)
        return delay, 1.0 + delay * delay

    def _random(self, stream: Node) -> Any:
        return self._placed(graph.random(NORMAL, stream)) + graph.random(EXPONENTIAL, stream) / self.rate


def _skew_log_density(z: Any, shape: Any) -> Any:
    return log_ndtr(shape * z) - 0.5 * (z * z) + (LOG_2 - HALF_LOG_TWO_PI)


def _skew_log_tail(z: Any, shape: Any) -> Any:
    """log P(Z <= z) for z <= 0. Owen's formula cancels in the short tail, so that one is integrated.

    The short tail and the long one add up to twice the normal's.
    """
    slant = where(shape < 0.0, -shape, shape)
    reach = 2.0 * NEGLIGIBLE / (1.0 + slant * slant)
    width = stop_gradient(reach / (hypot(z, sqrt(reach)) - z))
    short = log_integral(lambda t: _skew_log_density(t, slant), z, -width)
    normal = log_ndtr(z)
    share = where(normal > -1e15, short - normal - LOG_2, -math.inf)
    return where(shape < 0.0, normal + LOG_2 + log1mexp(share), short)


class SkewNormal(LocationScale):
    """A normal density times ``2 Phi(shape z)``: a positive ``shape`` lengthens the right tail.

    >>> round(sr.SkewNormal(loc=0, scale=1, shape=3).mean(), 4)
    0.7569
    """

    stan = "skew_normal"
    loc = Parameter(real)
    scale = Parameter(positive)
    shape = Parameter(real)

    def _z_log_density(self, z: Node) -> Any:
        return _skew_log_density(z, self.shape)

    def _outer_tail(self, z: Node) -> Any:
        side = where(z < 0.0, 1.0, -1.0)
        return _skew_log_tail(side * z, side * self.shape)

    def _z_log_cdf(self, z: Node) -> Any:
        return from_smaller(z < 0.0, self._outer_tail(z))

    def _z_log_sf(self, z: Node) -> Any:
        return from_smaller(z >= 0.0, self._outer_tail(z))

    def _z_moments(self) -> tuple[Any, Any]:
        mean = math.sqrt(2 / math.pi) * self.shape / hypot(self.shape, 1.0)
        return mean, 1.0 - mean * mean

    def _random(self, stream: Node) -> Any:
        folded, plain = abs(graph.random(NORMAL, stream)), graph.random(NORMAL, stream)
        return self._placed((self.shape * folded + plain) / hypot(self.shape, 1.0))
