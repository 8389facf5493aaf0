"""Student's t distribution, the Cauchy, and their absolute values."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.compiler.math.beta import log_rising_excess
from sumrule.compiler.math.elementary import atan2, exp, expm1, log, log1p, log1p_square, tan
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.math.incomplete import log_betainc
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import positive, real
from sumrule.distributions.continuous.kinds import Half, Symmetric
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import from_smaller
from sumrule.distributions.terms import log_gamma_draw

_LOG_PI = math.log(math.pi)


class StudentT(Symmetric):
    """A bell curve with tails that fall as a power; it nears ``Normal(loc, scale)`` as ``df`` grows.

    >>> round(sr.StudentT(df=3, loc=0, scale=1).quantile(0.75), 4)
    0.7649
    """

    stan = "student_t"
    df = Parameter(positive)
    loc = Parameter(real)
    scale = Parameter(positive)

    def _log_peak(self) -> Any:
        return log_rising_excess(0.5 * self.df, 0.5) - HALF_LOG_TWO_PI

    def _z_log_density(self, z: Node) -> Any:
        return self._log_peak() - (0.5 * self.df + 0.5) * log1p_square(z * (1.0 / ops.sqrt(self.df)))

    def _z_log_cdf(self, z: Node) -> Any:
        return self._side(z, z * z)

    def _z_log_sf(self, z: Node) -> Any:
        return self._side(-z, z * z)

    def _side(self, z: Node, squared: Node) -> Any:
        """The log CDF. Both sides pass the same square, and so share one incomplete beta function."""
        df, ratio = self.df, squared / self.df
        tail = log_betainc(0.5 * df, 0.5, 1.0 / (1.0 + ratio), ratio / (1.0 + ratio)) - LOG_2
        # Going through z^2 loses the slope at 0, and overflows far out.
        far = self._log_peak() + (0.5 * df - 0.5) * log(df) - df * log(abs(z))
        central = log1p(2.0 * z * exp(self._log_peak()) * (1.0 - (squared + ratio) * (1 / 6))) - LOG_2
        return where(squared + ratio < 1e-8, central, from_smaller(z < 0.0, where(ratio > 1e30, far, tail)))

    def _z_moments(self) -> tuple[Any, Any]:
        df = self.df
        return where(df > 1.0, 0.0, math.nan), where(df > 2.0, df / (df - 2.0), where(df > 1.0, math.inf, math.nan))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return where(ops.equal(log_p, log_q), self.loc, super()._inverse(log_p, log_q))

    def _random(self, stream: Node) -> Any:
        half = 0.5 * self.df
        return self._placed(graph.random(NORMAL, stream) * exp(0.5 * (log(half) - log_gamma_draw(stream, half))))


class Cauchy(Symmetric):
    """A bell curve with median ``loc``, quartiles ``scale`` to each side, and no mean.

    >>> round(sr.Cauchy(loc=0, scale=2).quantile(0.75), 4)
    2.0
    """

    stan = "cauchy"
    loc = Parameter(real)
    scale = Parameter(positive)

    def _z_log_density(self, z: Node) -> Any:
        return -log1p_square(z) - _LOG_PI

    def _log_cdf(self, x: Node) -> Any:
        return self._side(x - self.loc)

    def _log_sf(self, x: Node) -> Any:
        return self._side(self.loc - x)

    def _side(self, gap: Node) -> Any:
        depth = where(gap < 0.0, -gap, gap)
        angle = where(depth > 1e8 * self.scale, log(self.scale) - log(depth), log(atan2(self.scale, depth)))
        return from_smaller(gap < 0.0, angle - _LOG_PI)

    def _z_moments(self) -> tuple[Any, Any]:
        return math.nan, math.nan

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        def depth(log_tail: Node) -> Any:
            central = tan(-0.5 * math.pi * expm1(log_tail + LOG_2))
            return where(log_tail > -2.0 * LOG_2, central, 1.0 / tan(math.pi * exp(log_tail)))

        return self._mirrored(depth, log_p, log_q)


class HalfStudentT(Half):
    """The absolute value of a ``StudentT(df, 0, scale)``.

    >>> round(sr.HalfStudentT(df=3, scale=1).quantile(0.75), 4)
    1.4226
    """

    df = Parameter(positive)
    scale = Parameter(positive)

    def whole(self) -> Distribution:
        return StudentT.trusting(df=self.df, loc=0.0, scale=self.scale)

    def _mean(self) -> Any:
        at_zero = exp(self._log_density(graph.constant(0.0)))
        return where(self.df > 1.0, at_zero * square(self.scale) * self.df / (self.df - 1.0), math.inf)


class HalfCauchy(Half):
    """The absolute value of a ``Cauchy(0, scale)``; its median is ``scale``.

    >>> round(sr.HalfCauchy(scale=5).quantile(0.75), 4)
    12.0711
    """

    scale = Parameter(positive)

    def whole(self) -> Distribution:
        return Cauchy.trusting(loc=0.0, scale=self.scale)

    def _mean(self) -> Any:
        return math.inf
