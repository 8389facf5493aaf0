"""The von Mises distribution of angles."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import VON_MISES
from sumrule.compiler.math.bessel import log_i0e
from sumrule.compiler.math.elementary import asin, exp, log, logaddexp, sin
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.ops import sqrt, square, stop_gradient, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, Interval, nonnegative, real
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import NEGLIGIBLE, from_smaller, log_between, log_integral, refined


class _Turn(Interval):
    """One turn of the circle. Any other angle is allowed too, and stands for the same direction within it."""

    def __str__(self) -> str:
        return "a finite angle"

    def conditions(self, x: Node) -> list[Condition]:
        return real.conditions(x)


class VonMises(Distribution):
    """An angle in radians about ``loc``. The density repeats every turn; all else is for ``loc`` plus or minus pi.

    >>> round(sr.VonMises(loc=0, concentration=2).logpdf(0), 4)
    -0.6619
    """

    loc = Parameter(real)
    concentration = Parameter(nonnegative)

    @property
    def support(self) -> Interval:
        return _Turn(self.loc - math.pi, self.loc + math.pi)

    def _log_density_at(self, angle: Node) -> Any:
        kappa = self.concentration
        return -2.0 * kappa * square(sin(0.5 * angle)) - log_i0e(kappa) - 2.0 * HALF_LOG_TWO_PI

    def _log_density(self, x: Node) -> Any:
        return self._log_density_at(x - self.loc)

    def _width_beyond(self, angle: Node) -> Any:
        """How far past ``angle`` the density stays worth counting."""
        haversine = square(sin(0.5 * angle)) + 0.5 * NEGLIGIBLE / self.concentration
        return stop_gradient(2.0 * asin(sqrt(ops.minimum(haversine, 1.0)))) - angle

    def _outer_tail(self, x: Node) -> Any:
        angle = where(x < self.loc, self.loc - x, x - self.loc)
        return log_integral(self._log_density_at, angle, self._width_beyond(angle))

    def _log_cdf(self, x: Node) -> Any:
        return from_smaller(x < self.loc, self._outer_tail(x))

    def _log_sf(self, x: Node) -> Any:
        return from_smaller(x >= self.loc, self._outer_tail(x))

    def _random(self, stream: Node) -> Any:
        return self.loc + graph.random(VON_MISES, stream, 0.0, self.concentration)

    def _mean(self) -> Any:
        return self.loc

    def _variance(self) -> Any:
        zero = graph.constant(0.0)
        return 2.0 * exp(log_integral(lambda t: 2.0 * log(t) + self._log_density_at(t), zero, self._width_beyond(zero)))


class AnchoredVonMises(VonMises):
    """Stan's convention: the turn runs from -pi to pi wherever ``loc`` is, and so do the tails."""

    stan = "von_mises"

    @property
    def support(self) -> Interval:
        return _Turn(-math.pi, math.pi)

    def _log_arc(self, start: Any, end: Any) -> Any:
        """The log probability of the arc that runs up from one angle to another."""
        centred = VonMises.trusting(loc=0.0, concentration=self.concentration)
        start, end = _wrapped(start - self.loc), _wrapped(end - self.loc)
        across = logaddexp(centred.log_sf(start), centred.log_cdf(end))
        return where(start < end, log_between(centred, start, end), across)

    def _log_cdf(self, x: Node) -> Any:
        return refined(self._log_arc(math.pi, x), self._log_arc(x, math.pi))

    def _log_sf(self, x: Node) -> Any:
        return refined(self._log_arc(x, math.pi), self._log_arc(math.pi, x))


def _wrapped(angle: Any) -> Any:
    return angle - math.tau * ops.rint(angle / math.tau)
