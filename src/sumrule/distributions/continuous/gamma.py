"""The gamma distribution, its reciprocal, and the chi-square forms of both."""

import math
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import GAMMA
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.math.incomplete import log_gammainc, log_gammaincc
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, positive
from sumrule.distributions.continuous.kinds import Reparametrised
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import is_moderate, log_gamma_density, times_log


class Gamma(Distribution):
    """Positive values with mean ``shape / rate``. The second argument is a rate: SciPy's ``scale`` is its inverse.

    >>> Gamma(shape=6.0, rate=2.0).mean()
    3.0
    """

    stan = "gamma"
    support = nonnegative
    shape = Parameter(positive)
    rate = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        shape, rate = self.shape, self.rate
        if is_moderate(shape):
            return shape * log(rate) - lgamma(shape) + times_log(shape - 1.0, log(x)) - rate * x
        return log_gamma_density(x, shape, rate / shape)

    def _log_cdf(self, x: Node) -> Any:
        return log_gammainc(self.shape, self.rate * x)

    def _log_sf(self, x: Node) -> Any:
        return log_gammaincc(self.shape, self.rate * x)

    def _random(self, stream: Node) -> Any:
        return graph.random(GAMMA, stream, self.shape) / self.rate

    def _mean(self) -> Any:
        return self.shape / self.rate

    def _variance(self) -> Any:
        return self._mean() / self.rate


class InverseGamma(Distribution):
    """The reciprocal of a ``Gamma(shape, rate=scale)``.

    >>> round(sr.InverseGamma(shape=3, scale=4).mean(), 4)
    2.0
    """

    stan = "inv_gamma"
    support = positive
    shape = Parameter(positive)
    scale = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        shape, scale = self.shape, self.scale
        if is_moderate(shape):
            return shape * log(scale) - lgamma(shape) - (shape + 1.0) * log(x) - scale / x
        return log_gamma_density(1.0 / x, shape, scale / shape) - 2.0 * log(x)

    def _log_cdf(self, x: Node) -> Any:
        return log_gammaincc(self.shape, self.scale / x)

    def _log_sf(self, x: Node) -> Any:
        return log_gammainc(self.shape, self.scale / x)

    def _random(self, stream: Node) -> Any:
        return self.scale / graph.random(GAMMA, stream, self.shape)

    def _mean(self) -> Any:
        return where(self.shape > 1.0, self.scale / (self.shape - 1.0), math.inf)

    def _variance(self) -> Any:
        return where(self.shape > 2.0, square(self._mean()) / (self.shape - 2.0), math.inf)


class ChiSquare(Reparametrised):
    """The sum of ``df`` squared standard normals.

    >>> round(sr.ChiSquare(df=3).mean(), 4)
    3.0
    """

    stan = "chi_square"
    support = nonnegative
    df = Parameter(positive)

    def equivalent(self) -> Distribution:
        return Gamma.trusting(shape=0.5 * self.df, rate=0.5)


class InverseChiSquare(Reparametrised):
    """The reciprocal of a ``ChiSquare(df)``.

    >>> round(sr.InverseChiSquare(df=6).mean(), 4)
    0.25
    """

    stan = "inv_chi_square"
    support = positive
    df = Parameter(positive)

    def equivalent(self) -> Distribution:
        return InverseGamma.trusting(shape=0.5 * self.df, scale=0.5)


class ScaledInverseChiSquare(Reparametrised):
    """A variance, as known from ``df`` observations with standard deviation ``scale``.

    >>> round(sr.ScaledInverseChiSquare(df=6, scale=2).mean(), 4)
    6.0
    """

    stan = "scaled_inv_chi_square"
    support = positive
    df = Parameter(positive)
    scale = Parameter(positive)

    def equivalent(self) -> Distribution:
        return InverseGamma.trusting(shape=0.5 * self.df, scale=0.5 * self.df * square(self.scale))
