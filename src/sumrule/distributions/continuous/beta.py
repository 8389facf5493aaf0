"""The beta distribution."""

from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import expit, log
from sumrule.compiler.math.gamma import lgamma
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import positive, unit_interval
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log1m, log_gamma_draw, times_log


class Beta(Distribution):
    """A proportion with mean ``a / (a + b)``."""

    stan = "beta"
    support = unit_interval
    a = Parameter(positive)
    b = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        a, b = self.a, self.b
        return times_log(a - 1.0, log(x)) + times_log(b - 1.0, log1m(x)) - (lgamma(a) + lgamma(b) - lgamma(a + b))

    def _random(self, stream: Node) -> Any:
        return expit(log_gamma_draw(stream, self.a) - log_gamma_draw(stream, self.b))

    def _mean(self) -> Any:
        return self.a / (self.a + self.b)

    def _variance(self) -> Any:
        total = self.a + self.b
        return (self.a / total) * (self.b / total) / (total + 1.0)
