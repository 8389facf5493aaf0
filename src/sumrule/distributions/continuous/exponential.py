"""The exponential distribution."""

from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import log, log1mexp
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, positive
from sumrule.distributions.parameters import Parameter


class Exponential(Distribution):
    """Waiting time with mean ``1 / rate``."""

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
