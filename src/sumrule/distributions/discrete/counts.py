"""What the families of counts share: accuracy at large counts, tails by complement, and Poisson draws."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import POISSON
from sumrule.compiler.math.elementary import log1mexp
from sumrule.compiler.ops import where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, Interval
from sumrule.distributions.terms import is_moderate

_LARGE = 1e5  # Below it, terms of size count * log(count) cancel to within 1e-10 of the result.
LARGEST_DRAW = 2.0**62  # A heavy tail stops here, so that its draws fit an integer.


class _LogScale(Interval):
    """The log of a finite number that may be 0."""

    def __str__(self) -> str:
        return "finite or minus infinity"

    def conditions(self, x: Node) -> list[Condition]:
        return [] if x.free else [Condition(x < math.inf, (x,))]


log_scale = _LogScale()


def refined(count: Any, textbook: Any, careful: Callable[[], Any]) -> Any:
    """A log probability: the cheap ``textbook`` formula, except where ``count`` is large enough to spoil it.

    With ordinary data nothing of the ``careful`` formula is built. It need not hold at the edges of the parameters.
    """
    if is_moderate(count, most=_LARGE):
        return textbook
    value = careful()
    return where((count >= _LARGE) & ops.is_finite(value), value, textbook)


def or_next(family: Distribution, x: Node, tail: Any) -> Any:
    """A log tail, or where a rate or a chance has underflowed, its first term: the probability of ``x``."""
    return where(ops.equal(tail, -math.inf), family._log_density(x), tail)


class SummedTails(Distribution):
    """A family whose tails are sums. The one away from the centre is summed, and the other is its complement."""

    def _outer_tail(self, x: Node) -> tuple[Any, Any]:
        """One log tail, and whether it is the lower."""
        raise NotImplementedError

    def _log_cdf(self, x: Node) -> Any:
        tail, is_low = self._outer_tail(x)
        return where(is_low, tail, log1mexp(tail))

    def _log_sf(self, x: Node) -> Any:
        tail, is_low = self._outer_tail(x)
        return where(is_low, log1mexp(tail), tail)


def poisson_draw(stream: Node, rate: Any) -> Node:
    return graph.random(POISSON, stream, ops.minimum(rate, LARGEST_DRAW))
