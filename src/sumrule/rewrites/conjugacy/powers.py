"""The family of a standard deviation whose square is inverse Gamma, and of its relatives."""

import math
from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.beta import log_rising
from sumrule.compiler.math.elementary import exp, expm1, log
from sumrule.compiler.ops import square, where
from sumrule.distributions import Distribution, Gamma
from sumrule.distributions.constraints import positive, real
from sumrule.distributions.parameters import Parameter


class RootOfGamma(Distribution):
    """A positive value x for which ``x ** power`` is ``Gamma(shape, rate)``."""

    support = positive
    shape = Parameter(positive)
    rate = Parameter(positive)
    power = Parameter(real)

    def _gamma(self) -> Gamma:
        return Gamma.trusting(shape=self.shape, rate=self.rate)

    def _log_density(self, x: Node) -> Any:
        return self._gamma().log_density(x**self.power) + log(abs(self.power)) + (self.power - 1.0) * log(x)

    def _log_cdf(self, x: Node) -> Any:
        return where(self.power > 0.0, self._gamma().log_cdf(x**self.power), self._gamma().log_sf(x**self.power))

    def _log_sf(self, x: Node) -> Any:
        return where(self.power > 0.0, self._gamma().log_sf(x**self.power), self._gamma().log_cdf(x**self.power))

    def _random(self, stream: Node) -> Any:
        return self._gamma()._random(stream) ** (1.0 / self.power)

    def _log_moment(self, order: float) -> Any:
        rise = order / self.power
        return where(self.shape + rise > 0.0, log_rising(self.shape, rise) - rise * log(self.rate), math.inf)

    def _mean(self) -> Any:
        return exp(self._log_moment(1.0))

    def _variance(self) -> Any:
        first, second = self._log_moment(1.0), self._log_moment(2.0)
        return where(second < math.inf, square(self._mean()) * expm1(second - 2.0 * first), math.inf)
