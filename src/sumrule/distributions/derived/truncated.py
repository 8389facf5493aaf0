"""A distribution restricted to an interval."""

import math
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp, logaddexp
from sumrule.compiler.ops import where
from sumrule.distributions.constraints import Condition, Integers, Interval
from sumrule.distributions.derived.base import Limited, larger, smaller
from sumrule.distributions.derived.moments import moments_by_quadrature, moments_by_summing
from sumrule.distributions.tails import NARROW, log_between, log_linear_fit, refined


class Truncated(Limited):
    """``base``, given that its value is from ``lower`` to ``upper``; values outside are never recorded.

    >>> from sumrule.distributions import Normal
    >>> round(Truncated(Normal(0, 1), lower=0).mean(), 6)
    0.797885
    """

    def _check(self) -> None:
        super()._check()
        if not any(node.free for node in self.nodes()):
            reachable = Condition(self.log_mass() > -math.inf, (self.lower, self.upper), "is {0:g} and upper is {1:g}")
            self.require("lower", f"limits between which {self.base.name} has some probability", reachable)

    @property
    def support(self) -> Interval:
        inner = self.base.interval()
        if self.discrete:
            return Integers(larger(ops.ceil(self.lower), inner.lower), smaller(ops.floor(self.upper), inner.upper))
        return Interval(larger(self.lower, inner.lower), smaller(self.upper, inner.upper))

    @property
    def has_atoms(self) -> bool:
        return self.base.has_atoms

    def is_atom(self, x: Node) -> Any:
        return self.base.is_atom(x) & self.support.holds(x)

    def log_mass(self) -> Node:
        """The log probability that ``base`` gives to the interval."""
        return log_between(self.base, self.lower, self.upper)

    def _log_density(self, x: Node) -> Any:
        mass = self.log_mass()
        # Unknown limits may leave nothing, and such a point must be rejected rather than favoured.
        return self.base.log_density(x) - where(mass > -math.inf, mass, math.inf)

    def _tails(self, x: Node, strict: bool) -> tuple[Any, Any]:
        low = log_between(self.base, self.lower, x, "[)" if strict else "[]") - self.log_mass()
        high = log_between(self.base, x, self.upper, "[]" if strict else "(]") - self.log_mass()
        is_before, is_after = x < self.lower, x > self.upper
        return (
            where(is_before, -math.inf, where(is_after, 0.0, refined(low, high))),
            where(is_before, 0.0, where(is_after, -math.inf, refined(high, low))),
        )

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        low = logaddexp(self.base.log_below(self.lower), log_p + self.log_mass())
        high = logaddexp(self.base.log_sf(self.upper), log_q + self.log_mass())
        x = self.base.inverse(refined(low, high), refined(high, low))
        if self.has_atoms:
            return x
        # A sliver of a tail is finer than the base's quantiles can tell apart.
        is_linear, _, rise = log_linear_fit(self.base, self.lower, self.upper)
        is_sliver = is_linear & (self.log_mass() - ops.minimum(low, high) < math.log(NARROW))
        share = exp(log_p) * (1.0 + 0.5 * rise * exp(log_q))
        return where(is_sliver, self.lower + (self.upper - self.lower) * share, x)

    def _moments(self) -> tuple[Any, Any]:
        return moments_by_summing(self) if self.discrete else moments_by_quadrature(self)

    def _mean(self) -> Any:
        support, diverges = self.support, ~ops.is_finite(self.base.expectation())
        rise, fall = (where(diverges & ~ops.is_finite(end), end, 0.0) for end in (support.upper, support.lower))
        return where(ops.equal(rise, fall), self._moments()[0], rise + fall)

    def _variance(self) -> Any:
        support = self.support
        is_finite = ops.is_finite(self.base.variance()) | ops.is_finite(support.upper - support.lower)
        return where(is_finite, self._moments()[1], math.inf)
