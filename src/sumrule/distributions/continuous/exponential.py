"""The exponential distribution, and two of them back to back."""

from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import log, log1mexp
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, open_unit_interval, positive, real
from sumrule.distributions.continuous.kinds import LocationScale, Symmetric
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import from_smaller
from sumrule.distributions.terms import log1m


class Exponential(Distribution):
    """Waiting time with mean ``1 / rate``.

    >>> round(sr.Exponential(rate=4).mean(), 4)
    0.25
    """

    stan = "exponential"
    support = nonnegative
    rate = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        return log(self.rate) - self.rate * x

    def _log_cdf(self, x: Node) -> Any:
        return log1mexp(self._log_sf(x))

    def _log_sf(self, x: Node) -> Any:
        return -(self.rate * x)

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return -log_q / self.rate

    def _mean(self) -> Any:
        return 1.0 / self.rate

    def _variance(self) -> Any:
        return 1.0 / (self.rate * self.rate)


class DoubleExponential(Symmetric):
    """Laplace's distribution: an exponential of mean ``scale`` to each side of ``loc``.

    >>> round(sr.DoubleExponential(loc=0, scale=1).quantile(0.75), 4)
    0.6931
    """

    stan = "double_exponential"
    loc = Parameter(real)
    scale = Parameter(positive)

    def _z_log_density(self, z: Node) -> Any:
        return -abs(z) - LOG_2

    def _z_log_cdf(self, z: Node) -> Any:
        return from_smaller(z < 0.0, where(z < 0.0, z, -z) - LOG_2)

    def _z_moments(self) -> tuple[Any, Any]:
        return 0.0, 2.0

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self._mirrored(lambda log_tail: -(log_tail + LOG_2), log_p, log_q)


class SkewDoubleExponential(LocationScale):
    """The asymmetric Laplace distribution of quantile regression: ``loc`` is its ``tau`` quantile.

    >>> round(sr.SkewDoubleExponential(loc=1, scale=1, tau=0.25).cdf(1), 4)
    0.25
    """

    stan = "skew_double_exponential"
    loc = Parameter(real)
    scale = Parameter(positive)
    tau = Parameter(open_unit_interval)

    def _fall(self, z: Node) -> Any:
        return 2.0 * z * where(z < 0.0, 1.0 - self.tau, -self.tau)

    def _outer_tail(self, z: Node) -> Any:
        return where(z < 0.0, log(self.tau), log1m(self.tau)) + self._fall(z)

    def _z_log_density(self, z: Node) -> Any:
        return log(2.0 * self.tau * (1.0 - self.tau)) + self._fall(z)

    def _z_log_cdf(self, z: Node) -> Any:
        return from_smaller(z < 0.0, self._outer_tail(z))

    def _z_log_sf(self, z: Node) -> Any:
        return from_smaller(z >= 0.0, self._outer_tail(z))

    def _z_moments(self) -> tuple[Any, Any]:
        right, left = 0.5 / self.tau, 0.5 / (1.0 - self.tau)
        return right - left, right * right + left * left

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        left, right = (log_p - log(self.tau)) / (1.0 - self.tau), (log1m(self.tau) - log_q) / self.tau
        return self._placed(0.5 * where(left < 0.0, left, right))
