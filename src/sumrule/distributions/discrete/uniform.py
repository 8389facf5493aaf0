"""The discrete uniform distribution."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.ops import FLOAT, INT
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Integers, integers
from sumrule.distributions.parameters import Parameter


class DiscreteUniform(Distribution):
    """Equally likely whole numbers from ``lower`` to ``upper``, both included.

    >>> round(sr.DiscreteUniform(lower=1, upper=6).mean(), 4)
    3.5
    """

    stan = "discrete_range"
    lower = Parameter(integers)
    upper = Parameter(integers)

    def _check(self) -> None:
        self.require_increasing("lower", "upper")

    @property
    def support(self) -> Integers:
        return Integers(self.lower, self.upper)

    def _size(self) -> Node:
        return graph.cast(self.upper - self.lower + 1, FLOAT)

    def _log_density(self, x: Node) -> Any:
        return -log(self._size())

    def _log_cdf(self, x: Node) -> Any:
        return -log1p((self.upper - x) / (x - self.lower + 1.0))

    def _log_sf(self, x: Node) -> Any:
        return -log1p((x - self.lower + 1.0) / (self.upper - x))

    def _random(self, stream: Node) -> Any:
        return self.lower + graph.cast(graph.random(UNIFORM, stream) * self._size(), INT)

    def _mean(self) -> Any:
        return self.lower + 0.5 * (self.upper - self.lower)

    def _variance(self) -> Any:
        return (ops.square(self._size()) - 1.0) / 12.0
