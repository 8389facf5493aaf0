"""The logistic distribution and its exponential."""

import math
from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, log, log_expit, sin, softplus
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, positive, real
from sumrule.distributions.continuous.kinds import Symmetric
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import times_log


class Logistic(Symmetric):
    """The distribution whose CDF is ``expit((x - loc) / scale)``.

    >>> round(sr.Logistic(loc=0, scale=1).quantile(0.75), 4)
    1.0986
    """

    stan = "logistic"
    loc = Parameter(real)
    scale = Parameter(positive)

    def _z_log_density(self, z: Node) -> Any:
        return z - 2.0 * softplus(z)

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
        return self.shape * (log(x) - log(self.scale))

    def _log_density(self, x: Node) -> Any:
        power = times_log(self.shape - 1.0, log(x)) - self.shape * log(self.scale)
        return log(self.shape) + power - 2.0 * softplus(self._log_odds(x))

    def _log_cdf(self, x: Node) -> Any:
        return log_expit(self._log_odds(x))

    def _log_sf(self, x: Node) -> Any:
        return log_expit(-self._log_odds(x))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self.scale * exp((log_p - log_q) / self.shape)

    def _moment(self, order: float) -> Any:
        angle = order * math.pi / self.shape
        return where(self.shape > order, self.scale**order * angle / sin(angle), math.inf)

    def _mean(self) -> Any:
        return self._moment(1.0)

    def _variance(self) -> Any:
        return where(self.shape > 2.0, self._moment(2.0) - square(self._mean()), math.inf)
