"""The normal distribution, its absolute value and its exponential."""

import math
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.compiler.math.elementary import exp, expm1, log
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.math.normal import log_ndtr, ndtri_exp
from sumrule.compiler.ops import square
from sumrule.distributions.base import STAN_FAMILIES, Distribution, StanFamily
from sumrule.distributions.constraints import positive, real
from sumrule.distributions.continuous.kinds import Half, Symmetric
from sumrule.distributions.parameters import Parameter


class Normal(Symmetric):
    """The bell curve with mean ``loc`` and standard deviation ``scale``.

    >>> Normal(0, 1).logcdf(-40)
    -804.6084420137538
    """

    stan = "normal"
    loc = Parameter(real)
    scale = Parameter(positive)

    def _z_log_density(self, z: Node) -> Any:
        return -0.5 * (z * z) - HALF_LOG_TWO_PI

    def _z_log_cdf(self, z: Node) -> Any:
        return log_ndtr(z)

    def _z_moments(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self._mirrored(lambda log_tail: -ndtri_exp(log_tail), log_p, log_q)

    def _random(self, stream: Node) -> Any:
        return self._placed(graph.random(NORMAL, stream))


STAN_FAMILIES["std_normal"] = StanFamily("std_normal", Normal, (), (("loc", 0.0), ("scale", 1.0)))


class HalfNormal(Half):
    """The absolute value of a ``Normal(0, scale)``.

    >>> round(sr.HalfNormal(scale=1).mean(), 4)
    0.7979
    """

    scale = Parameter(positive)

    def whole(self) -> Distribution:
        return Normal.trusting(loc=0.0, scale=self.scale)

    def _mean(self) -> Any:
        return math.sqrt(2 / math.pi) * self.scale


class LogNormal(Distribution):
    """A positive value whose logarithm is ``Normal(loc, scale)``.

    >>> round(sr.LogNormal(loc=0, scale=1).mean(), 4)
    1.6487
    """

    stan = "lognormal"
    support = positive
    loc = Parameter(real)
    scale = Parameter(positive)

    def _of_log(self) -> Normal:
        return Normal.trusting(**self.parameters)

    def _log_density(self, x: Node) -> Any:
        return self._of_log()._log_density(log(x)) - log(x)

    def _log_cdf(self, x: Node) -> Any:
        return self._of_log()._log_cdf(log(x))

    def _log_sf(self, x: Node) -> Any:
        return self._of_log()._log_sf(log(x))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return exp(self._of_log()._inverse(log_p, log_q))

    def _random(self, stream: Node) -> Any:
        return exp(self._of_log()._random(stream))

    def _mean(self) -> Any:
        return exp(self.loc + 0.5 * square(self.scale))

    def _variance(self) -> Any:
        return square(self._mean()) * expm1(square(self.scale))
