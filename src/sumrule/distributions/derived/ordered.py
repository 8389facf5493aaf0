"""Independent values, given that they increase."""

import itertools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.math.elementary import exp, log, log_expit
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.ops import stop_gradient, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, Constraint, Interval, OrderedVector, enforce
from sumrule.distributions.derived.base import as_distribution, over_last_axis
from sumrule.errors import ModelError

_MOST_TRIES = 2000
_HALVINGS = 3


class Ordered(Distribution):
    """Independent draws from ``base`` along its last axis, given that they increase.

    If ``base`` has no such axis, the site's ``shape`` gives the length: for ``draw``, the last of ``size``.

    >>> @sr.model
    ... def two_means():
    ...     sr.sample("mu", sr.Ordered(sr.Normal(0, 1)), shape=2)
    >>> two_means().constrain([0, 0])["mu"].tolist()
    [0.0, 1.0]
    """

    def __init__(self, base: Distribution) -> None:
        self.base = as_distribution(self.name, base)
        self.handle = base.handle
        if base.event_shape or base.has_atoms:
            message = f"Ordered needs a continuous distribution of single numbers, and {base.name} is not one."
            raise ModelError(message, graph.current_span())
        super().__init__()

    def __repr__(self) -> str:
        return f"Ordered({self.base})"

    def map(self, change: Callable[[Node, int], Node]) -> Self:
        changed = super().map(change)
        changed.base = self.base.map(over_last_axis(change))
        return changed

    @property
    def proper(self) -> bool:
        return self.base.proper

    @property
    def event_shape(self) -> Shape:
        return self.base.batch_shape[-1:] or (1,)

    @property
    def has_open_length(self) -> bool:
        return self.event_shape == (1,)

    @property
    def support(self) -> Constraint:
        inner = self.base.interval()
        if not inner.lower.ndim and not inner.upper.ndim:
            return OrderedVector(inner)
        lower, upper = (graph.expand_dims(end, 0, 1 - min(end.ndim, 1)) for end in (inner.lower, inner.upper))
        return OrderedVector(Interval(graph.smallest(lower, -1, True), graph.largest(upper, -1, True)))

    def _is_exchangeable(self) -> bool:
        """Do all the elements have one distribution, so that every order is as likely as any other?"""

        def is_shared(node: Node, rank: int) -> bool:
            node = node.args[0] if node.kind is graph.Kind.BROADCAST else node
            if node.ndim <= rank or node.shape[-1 - rank] == 1:
                return True
            return not node.free and not np.diff(node.value, axis=-1 - rank).any()

        return all(is_shared(node, rank) for node, rank in self.base.ranked_nodes())

    def _log_chance(self, length: Any) -> Any:
        """The log probability that independent draws increase."""
        if not self.proper:
            return 0.0
        return -lgamma(graph.as_node(length) + 1.0) if self._is_exchangeable() else _log_chance_of_order(self.base)

    def _log_density(self, x: Node) -> Any:
        return graph.total(self.base.log_density(x), -1) - self._log_chance(x.shape[-1])

    def random(self, stream: Node, shape: "Shape | None" = None) -> Node:
        shape = self.batch_shape + self.event_shape if shape is None else shape
        if self._is_exchangeable():
            return graph.sort(self.base.random(stream, shape))
        chance = exp(graph.smallest(self._log_chance(shape[-1])))
        tries = _MOST_TRIES if chance.free else math.ceil(min(30.0 / max(chance.value, 1e-9), _MOST_TRIES))
        draws = self.base.random(stream, (tries, *shape))
        is_ordered = self.support.holds(draws)
        last = graph.largest(where(is_ordered, graph.expand_dims(graph.iota(tries), 1, len(shape) - 1), 0), 0)
        need = f"Drawing from Ordered needs {self.base.name} to give increasing values in one of {tries} tries"
        found = Condition(graph.any_of(is_ordered, 0), (chance,), "does so with probability {0:.2g}", 1)
        return enforce(graph.gather(draws, [last, *graph.grid(shape[:-1])]), [found], need, "it")


def _log_chance_of_order(base: Distribution) -> Any:
    """log P(X1 < X2 < ...) for unlike distributions, by Romberg's extrapolation of nested trapezoid rules.

    The grid holds quantiles of every element, so it is fine wherever one of them has its mass.
    """
    log_odds = graph.expand_dims(graph.constant(4.0 * np.sinh(np.linspace(-5.8, 5.8, 161))), 1, len(base.batch_shape))
    quantiles = graph.moveaxis(base.inverse(log_expit(log_odds), log_expit(-log_odds)), 0, -1)
    finite = ops.minimum(ops.maximum(stop_gradient(quantiles), -1e300), 1e300)
    knots = graph.sort(graph.reshape(finite, (*base.batch_shape[:-1], -1)))
    estimates = [_trapezoid_chance(base, _subdivided(knots, 2**k)) for k in range(_HALVINGS + 1)]
    ratios = [exp(estimate - estimates[-1]) for estimate in estimates]
    for order in range(1, _HALVINGS + 1):
        ratios = [fine + (fine - coarse) / (4**order - 1) for coarse, fine in itertools.pairwise(ratios)]
    return estimates[-1] + where(ratios[0] > 0.0, log(ratios[0]), 0.0)


def _subdivided(knots: Node, parts: int) -> Node:
    points = knots[..., :-1, None] + (knots[..., 1:] - knots[..., :-1])[..., None] * (np.arange(parts) / parts)
    return graph.reshape(points, (*knots.shape[:-1], -1))


def _trapezoid_chance(base: Distribution, edges: Node) -> Any:
    cuts = graph.moveaxis(edges, -1, 0)[..., None]
    below, above = exp(base.log_cdf(cuts)), exp(base.log_sf(cuts))
    masses = graph.moveaxis(where(below[1:] < 0.5, below[1:] - below[:-1], above[:-1] - above[1:]), 0, -1)
    earlier_are_below, log_chance = graph.constant(1.0), 0.0
    for k in range(graph.as_node(masses.shape[-2]).value):
        cells = masses[..., k, :] * earlier_are_below
        whole = graph.total(cells, -1, keepdims=True)
        earlier_are_below = (graph.cumsum(cells) - 0.5 * cells) / whole
        log_chance = log_chance + log(whole[..., 0])
    return log_chance
