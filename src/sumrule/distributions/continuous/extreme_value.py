"""The limits of maxima and minima: Gumbel, Frechet and Weibull, with Rayleigh's special case."""

import math
from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.beta import real_lchoose
from sumrule.compiler.math.elementary import exp, expm1, log
from sumrule.compiler.math.gamma import EULER, lgamma
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, positive, real
from sumrule.distributions.continuous.kinds import LocationScale, Reparametrised
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import log_gumbel_sf, log_minus_log
from sumrule.distributions.terms import log_powers, log_scaled


class Gumbel(LocationScale):
    """The distribution of a maximum, with mode ``loc`` and a long right tail.

    >>> round(sr.Gumbel(loc=0, scale=1).mean(), 4)
    0.5772
    """

    stan = "gumbel"
    loc = Parameter(real)
    scale = Parameter(positive)

    def _z_log_density(self, z: Node) -> Any:
        return -z - exp(-z)

    def _z_log_cdf(self, z: Node) -> Any:
        return -exp(-z)

    def _z_log_sf(self, z: Node) -> Any:
        return log_gumbel_sf(-z)

    def _z_moments(self) -> tuple[Any, Any]:
        return EULER, math.pi**2 / 6

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self._placed(-log_minus_log(log_p, log_q))


class _PowerOfExponential(Distribution):
    """A value for which ``(x / scale) ** power`` is a standard exponential."""

    shape: Parameter
    scale: Parameter

    def _power(self) -> Node:
        raise NotImplementedError

    def _log_exponential(self, x: Node) -> Any:
        return self._power() * log_scaled(x, self.scale)

    def _log_density(self, x: Node) -> Any:
        log_exponential, slope = log_powers(x, self.scale, self._power())
        return log(self.shape) + slope - exp(log_exponential)

    def _mean(self) -> Any:
        step = 1.0 / self._power()
        return where(step > -1.0, self.scale * exp(lgamma(1.0 + step)), math.inf)

    def _variance(self) -> Any:
        step = 1.0 / self._power()
        excess = expm1(real_lchoose(2.0 * step, step))
        return where(step > -0.5, square(self._mean()) * excess, math.inf)


class Weibull(_PowerOfExponential):
    """A lifetime that exceeds x with probability ``exp(-(x / scale) ** shape)``.

    >>> round(sr.Weibull(shape=2, scale=1).cdf(1), 4)
    0.6321
    """

    stan = "weibull"
    support = nonnegative
    shape = Parameter(positive)
    scale = Parameter(positive)

    def _power(self) -> Node:
        return self.shape

    def _log_cdf(self, x: Node) -> Any:
        return log_gumbel_sf(self._log_exponential(x))

    def _log_sf(self, x: Node) -> Any:
        return -exp(self._log_exponential(x))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self.scale * exp(log_minus_log(log_q, log_p) / self.shape)


class Frechet(_PowerOfExponential):
    """A positive value that is below x with probability ``exp(-(scale / x) ** shape)``.

    >>> round(sr.Frechet(shape=2, scale=1).cdf(1), 4)
    0.3679
    """

    stan = "frechet"
    support = positive
    shape = Parameter(positive)
    scale = Parameter(positive)

    def _power(self) -> Node:
        return -self.shape

    def _log_cdf(self, x: Node) -> Any:
        return -exp(self._log_exponential(x))

    def _log_sf(self, x: Node) -> Any:
        return log_gumbel_sf(self._log_exponential(x))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self.scale * exp(-log_minus_log(log_p, log_q) / self.shape)


class Rayleigh(Reparametrised):
    """The length of a pair of independent ``Normal(0, scale)`` values.

    >>> round(sr.Rayleigh(scale=1).mean(), 4)
    1.2533
    """

    stan = "rayleigh"
    support = nonnegative
    scale = Parameter(positive)

    def equivalent(self) -> Distribution:
        return Weibull.trusting(shape=2.0, scale=math.sqrt(2) * self.scale)
