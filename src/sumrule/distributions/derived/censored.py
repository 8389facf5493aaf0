"""A distribution whose values are recorded only up to a limit."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, Integers, Interval
from sumrule.distributions.derived.base import Limited
from sumrule.distributions.derived.truncated import Truncated
from sumrule.distributions.tails import tails


class Censored(Limited):
    """``base``, with each value beyond a limit recorded as that limit, which so takes the whole tail's probability.

    >>> round(sr.Censored(sr.Normal(0, 1), lower=0).cdf(0), 4)
    0.5
    """

    def _check(self) -> None:
        super()._check()
        for name, limit in list(self.parameters.items()) if self.discrete else []:
            whole = Condition(ops.equal(ops.floor(limit), limit), (limit,))
            self.require(name, "whole numbers as the limits of counts", whole)

    @property
    def support(self) -> Interval:
        inner = self.base.interval()
        return (Integers if self.discrete else Interval)(self._clipped(inner.lower), self._clipped(inner.upper))

    @property
    def has_atoms(self) -> bool:
        return True

    def is_atom(self, x: Node) -> Any:
        inside = (x > self.lower) & (x < self.upper)
        return ops.equal(x, self.lower) | ops.equal(x, self.upper) | (inside & self.base.is_atom(x))

    def _log_density(self, x: Node) -> Any:
        at_lower, at_upper = ops.equal(x, self.lower), ops.equal(x, self.upper)
        inside = where(at_upper, self.base.log_at_least(self.upper), self.base.log_density(x))
        return where(at_lower, where(at_upper, 0.0, self.base.log_cdf(self.lower)), inside)

    def _tails(self, x: Node, strict: bool) -> tuple[Any, Any]:
        is_before = x <= self.lower if strict else x < self.lower
        is_after = x > self.upper if strict else x >= self.upper
        low, high = tails(self.base, x, strict)
        return (
            where(is_before, -math.inf, where(is_after, 0.0, low)),
            where(is_before, 0.0, where(is_after, -math.inf, high)),
        )

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        return self._clipped(self.base.inverse(log_p, log_q))

    def random(self, stream: Node, shape: "Shape | None" = None) -> Node:
        draws = self.base.random(stream, self.batch_shape if shape is None else shape)
        return graph.cast(self._clipped(draws), draws.type)

    def _average(self, at_lower: Any, between: Callable[[Distribution], Any], at_upper: Any) -> Any:
        """An expectation, from its values for what is cut off on each side and for what is kept."""
        kept = Truncated.trusting(**self.parameters)
        kept.base = self.base
        shares = self.base.log_below(self.lower), kept.log_mass(), self.base.log_sf(self.upper)
        parts = zip(shares, (at_lower, between(kept), at_upper), strict=True)
        return sum(where(share > -math.inf, exp(share) * value, 0.0) for share, value in parts)

    def _mean(self) -> Any:
        return self._average(self.lower, Distribution.expectation, self.upper)

    def _variance(self) -> Any:
        mean = self._mean()
        spread = self._average(
            square(self.lower - mean),
            lambda kept: kept.variance() + square(kept.expectation() - mean),
            square(self.upper - mean),
        )
        return where(ops.is_finite(mean), spread, math.inf)
