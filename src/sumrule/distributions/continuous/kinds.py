"""Shapes of declaration that several families share."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, log, log1mexp
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import nonnegative, real
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import log_between, refined


class LocationScale(Distribution):
    """``loc + scale * z``. The family's formulas are those of z."""

    support = real
    loc: Parameter
    scale: Parameter

    def _z_log_density(self, z: Node) -> Any:
        raise NotImplementedError

    def _z_log_cdf(self, z: Node) -> Any:
        raise NotImplementedError

    def _z_log_sf(self, z: Node) -> Any:
        raise NotImplementedError

    def _z_moments(self) -> tuple[Any, Any]:
        """The mean and the variance."""
        raise NotImplementedError

    def _standardised(self, x: Node) -> Any:
        return (x - self.loc) * (1.0 / self.scale)  # A shared scale is then inverted once, outside the loop.

    def _placed(self, z: Any) -> Any:
        return self.loc + self.scale * z

    def _log_density(self, x: Node) -> Any:
        return self._z_log_density(self._standardised(x)) - log(self.scale)

    def _log_cdf(self, x: Node) -> Any:
        return self._z_log_cdf(self._standardised(x))

    def _log_sf(self, x: Node) -> Any:
        return self._z_log_sf(self._standardised(x))

    def _mean(self) -> Any:
        return self._placed(self._z_moments()[0])

    def _variance(self) -> Any:
        return square(self.scale) * self._z_moments()[1]


class Symmetric(LocationScale):
    def _z_log_sf(self, z: Node) -> Any:
        return self._z_log_cdf(-z)

    def _mirrored(self, depth: Callable[[Node], Any], log_p: Node, log_q: Node) -> Any:
        """A quantile, from the distance ``depth(log_tail)`` at which a tail of at most 1/2 begins."""
        is_low = log_p < log_q
        return self._placed(where(is_low, -1.0, 1.0) * depth(where(is_low, log_p, log_q)))


class Half(Distribution):
    """The absolute value of a symmetric distribution about 0."""

    support = nonnegative
    scale: Parameter

    def whole(self) -> Distribution:
        raise NotImplementedError

    def _log_density(self, x: Node) -> Any:
        return self.whole()._log_density(x) + LOG_2

    def _log_cdf(self, x: Node) -> Any:
        return refined(log_between(self.whole(), 0.0, x) + LOG_2, self.whole().log_sf(x) + LOG_2)

    def _log_sf(self, x: Node) -> Any:
        return refined(self.whole().log_sf(x) + LOG_2, log_between(self.whole(), 0.0, x) + LOG_2)

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        near_zero = exp(log_p - self._log_density(graph.constant(0.0)))  # Where the density is still flat.
        return where(log_p < -12.0, near_zero, self.whole().inverse(log1mexp(log_q - LOG_2), log_q - LOG_2))

    def _random(self, stream: Node) -> Any:
        return abs(self.whole()._random(stream))

    def _variance(self) -> Any:
        second = self.whole().variance()
        return where(second < math.inf, second - square(self._mean()), math.inf)


class Reparametrised(Distribution):
    """Another family under other parameters."""

    def equivalent(self) -> Distribution:
        raise NotImplementedError

    def _log_density(self, x: Node) -> Any:
        return self.equivalent()._log_density(x)

    def _log_cdf(self, x: Node) -> Any:
        return self.equivalent()._log_cdf(x)

    def _log_sf(self, x: Node) -> Any:
        return self.equivalent()._log_sf(x)

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self.equivalent()._inverse(log_p, log_q)

    def _random(self, stream: Node) -> Any:
        return self.equivalent()._random(stream)

    def _mean(self) -> Any:
        return self.equivalent()._mean()

    def _variance(self) -> Any:
        return self.equivalent()._variance()
