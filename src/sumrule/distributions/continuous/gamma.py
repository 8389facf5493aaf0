"""The gamma distribution."""

from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import GAMMA
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import lgamma
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, positive
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import times_log


class Gamma(Distribution):
    """Positive values with mean ``shape / rate``. The second argument is a rate: SciPy's ``scale`` is its inverse."""

    stan = "gamma"
    support = nonnegative
    shape = Parameter(positive)
    rate = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        shape, rate = self.shape, self.rate
        return shape * log(rate) - lgamma(shape) + times_log(shape - 1.0, log(x)) - rate * x

    def _random(self, stream: Node) -> Any:
        return graph.random(GAMMA, stream, self.shape) / self.rate

    def _mean(self) -> Any:
        return self.shape / self.rate

    def _variance(self) -> Any:
        return self._mean() / self.rate
