"""The normal distribution."""

from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import positive, real
from sumrule.distributions.parameters import Parameter


class Normal(Distribution):
    """The bell curve with mean ``loc`` and standard deviation ``scale``."""

    stan = "normal"
    support = real
    loc = Parameter(real)
    scale = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        z = (x - self.loc) * (1.0 / self.scale)
        return -0.5 * (z * z) - log(self.scale) - HALF_LOG_TWO_PI

    def _random(self, stream: Node) -> Any:
        return self.loc + self.scale * graph.random(NORMAL, stream)

    def _mean(self) -> Any:
        return self.loc

    def _variance(self) -> Any:
        return self.scale * self.scale
