"""Constant densities."""

import math
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Interval, extended_real, real
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import refined
from sumrule.errors import ModelError


class Uniform(Distribution):
    """Equally likely anywhere from ``lower`` to ``upper``.

    >>> round(sr.Uniform(lower=2, upper=6).mean(), 4)
    4.0
    """

    stan = "uniform"
    lower = Parameter(real)
    upper = Parameter(real)

    def _check(self) -> None:
        self.require_increasing("lower", "upper")

    @property
    def support(self) -> Interval:
        return Interval(self.lower, self.upper)

    def _log_density(self, x: Node) -> Any:
        return -log(self.upper - self.lower)

    def _log_shares(self, x: Node) -> tuple[Any, Any]:
        width = self.upper - self.lower
        return log((x - self.lower) / width), log((self.upper - x) / width)

    def _log_cdf(self, x: Node) -> Any:
        return refined(*self._log_shares(x))

    def _log_sf(self, x: Node) -> Any:
        return refined(*reversed(self._log_shares(x)))

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        width = self.upper - self.lower
        return where(log_p < log_q, self.lower + width * exp(log_p), self.upper - width * exp(log_q))

    def _random(self, stream: Node) -> Any:
        return self.lower + (self.upper - self.lower) * graph.random(UNIFORM, stream)

    def _mean(self) -> Any:
        return 0.5 * (self.lower + self.upper)

    def _variance(self) -> Any:
        return square(self.upper - self.lower) / 12.0


class Flat(Distribution):
    """Log density 0 between the limits, which may be unknowns. It is not normalised: for that, use ``Uniform``.

    >>> sr.Flat(lower=0).logpdf([-1, 5]).tolist()
    [-inf, 0.0]
    """

    proper = False
    lower = Parameter(extended_real, default=-math.inf)
    upper = Parameter(extended_real, default=math.inf)

    def _check(self) -> None:
        self.require_increasing("lower", "upper")

    @property
    def support(self) -> Interval:
        return Interval(self.lower, self.upper)

    def _log_density(self, x: Node) -> Any:
        return 0.0

    def _random(self, stream: Node) -> Any:
        hint = "Give the variable a proper prior, such as Normal or Uniform."
        raise ModelError("Cannot draw from Flat, because it is not normalised.", graph.current_span(), hint)
