"""Power laws above a least value."""

import math
from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import expm1, log, log1mexp, log1p
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Interval, positive, real
from sumrule.distributions.continuous.kinds import Reparametrised
from sumrule.distributions.parameters import Parameter


class ParetoType2(Distribution):
    """Values from ``loc`` up, which exceed x with probability ``(1 + (x - loc) / scale) ** -shape``.

    >>> round(sr.ParetoType2(loc=0, scale=1, shape=3).mean(), 4)
    0.5
    """

    stan = "pareto_type_2"
    loc = Parameter(real)
    scale = Parameter(positive)
    shape = Parameter(positive)

    @property
    def support(self) -> Interval:
        return Interval(self.loc)

    def _log_stretch(self, x: Node) -> Any:
        return log1p((x - self.loc) * (1.0 / self.scale))

    def _log_density(self, x: Node) -> Any:
        return log(self.shape) - log(self.scale) - (self.shape + 1.0) * self._log_stretch(x)

    def _log_cdf(self, x: Node) -> Any:
        return log1mexp(self._log_sf(x))

    def _log_sf(self, x: Node) -> Any:
        return -self.shape * self._log_stretch(x)

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self.loc + self.scale * expm1(-log_q / self.shape)

    def _mean(self) -> Any:
        return where(self.shape > 1.0, self.loc + self.scale / (self.shape - 1.0), math.inf)

    def _variance(self) -> Any:
        shape = self.shape
        return where(shape > 2.0, square(self.scale / (shape - 1.0)) * shape / (shape - 2.0), math.inf)


class Pareto(Reparametrised):
    """Values from ``scale`` up, which exceed x with probability ``(scale / x) ** shape``.

    >>> round(sr.Pareto(scale=1, shape=3).mean(), 4)
    1.5
    """

    stan = "pareto"
    scale = Parameter(positive)
    shape = Parameter(positive)

    @property
    def support(self) -> Interval:
        return Interval(self.scale)

    def equivalent(self) -> Distribution:
        return ParetoType2.trusting(loc=self.scale, scale=self.scale, shape=self.shape)
