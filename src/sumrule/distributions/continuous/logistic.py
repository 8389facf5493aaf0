"""The logistic distribution and its exponential."""

import math
from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, log, log_expit, sin, softplus, tan
from sumrule.compiler.math.lanes import polynomial
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, positive, real
from sumrule.distributions.continuous.kinds import Symmetric
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log_powers, log_scaled


class Logistic(Symmetric):
    """The distribution whose CDF is ``expit((x - loc) / scale)``.

    >>> round(sr.Logistic(loc=0, scale=1).quantile(0.75), 4)
    1.0986
    """

    stan = "logistic"
    loc = Parameter(real)
    scale = Parameter(positive)

    def _z_log_density(self, z: Node) -> Any:
        return -abs(z) - 2.0 * softplus(-abs(z))

    def _z_log_cdf(self, z: Node) -> Any:
        return log_expit(z)

    def _z_moments(self) -> tuple[Any, Any]:
        return 0.0, math.pi**2 / 3

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self._placed(log_p - log_q)


class LogLogistic(Distribution):
    """A positive value with median ``scale``, whose odds of being below x are ``(x / scale) ** shape``.

    >>> round(sr.LogLogistic(scale=1, shape=2).cdf(1), 4)
    0.5
    """

    stan = "loglogistic"
    support = nonnegative
    scale = Parameter(positive)
    shape = Parameter(positive)

    def _log_odds(self, x: Node) -> Any:
        return self.shape * log_scaled(x, self.scale)

    def _log_density(self, x: Node) -> Any:
        log_odds, slope = log_powers(x, self.scale, self.shape)
        return log(self.shape) + slope - 2.0 * softplus(log_odds)

    def _log_cdf(self, x: Node) -> Any:
        return log_expit(self._log_odds(x))

    def _log_sf(self, x: Node) -> Any:
        return log_expit(-self._log_odds(x))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self.scale * exp((log_p - log_q) / self.shape)

    def _mean(self) -> Any:
        angle = math.pi / self.shape
        return where(self.shape > 1.0, self.scale * angle / sin(angle), math.inf)

    def _variance(self) -> Any:
        angle = math.pi / self.shape  # The variance over the squared mean is tan(angle) / angle - 1.
        series = angle * angle * polynomial(angle * angle, (1 / 3, 2 / 15, 17 / 315))
        excess = where(angle < 0.01, series, tan(angle) / angle - 1.0)
        return where(self.shape > 2.0, square(self._mean()) * excess, math.inf)
