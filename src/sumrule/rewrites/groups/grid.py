"""The trapezoid rule for each group, on nodes that follow the group's mass, and the distribution that it tabulates."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import exp, log
from sumrule.distributions import Distribution
from sumrule.distributions.constraints import Interval, real
from sumrule.distributions.parameters import Parameter

Integrand = Callable[[Node], Node]  # From (group, node) free numbers to their log densities.

SEARCH_NODES = 16
_STRAIGHT = 3.0


def _places(count: int) -> Array:
    """More nodes are both closer together and reach farther, so that doubling them tests both."""
    return np.linspace(-4.2, 4.2, count) * math.pow(count / 16, 0.365)


def _stretched(t: Any) -> Any:
    grown = exp(t / _STRAIGHT)
    return _STRAIGHT / 2 * (grown - 1.0 / grown)


@functools.cache
def _standard_nodes(count: int) -> Node:
    """One node for each count, so that equal grids are one node too."""
    return graph.constant(_stretched(_places(count)))


class Grid(NamedTuple):
    """Each group's nodes lie at ``centre + scale * 3 sinh(t / 3)``, for evenly spaced t. Both are columns."""

    centre: Node
    scale: Node

    def nodes(self, count: int) -> Node:
        return graph.as_node(self.centre + self.scale * _standard_nodes(count))

    def _widths(self, count: int) -> Array:
        t = _places(count)
        return np.asarray((t[1] - t[0]) * np.cosh(t / _STRAIGHT))

    def log_masses(self, integrand: Integrand, count: int) -> Node:
        return graph.as_node(integrand(self.nodes(count)) + np.log(self._widths(count)) + log(self.scale))

    def log_integrals(self, integrand: Integrand, count: int) -> Node:
        return graph.logsumexp(self.log_masses(integrand, count), -1)

    def adapted(self, integrand: Integrand) -> "Grid":
        """Moved to the mean and sd that a coarse rule finds. It narrows at most fivefold, so no peak slips through.

        The integral does not depend on where its nodes are, so no gradient flows through them.
        """
        shares = graph.softmax(ops.stop_gradient(self.log_masses(integrand, SEARCH_NODES)))
        z = _stretched(_places(SEARCH_NODES))
        shift = graph.total(shares * z, -1, keepdims=True)
        spread = graph.total(shares * (ops.square(z - shift) + (0.35 * self._widths(SEARCH_NODES)) ** 2), -1, True)
        is_lost = ops.is_nan(spread)
        return Grid(
            self.centre + self.scale * ops.where(is_lost, 0.0, shift),
            self.scale * ops.where(is_lost, 5.0, ops.sqrt(spread)),
        )

    def tents(self, integrand: Integrand, count: int) -> Node:
        """The probabilities of a tent around each node. Sharpening them undoes the blur that tents would add."""
        shares, steps = graph.softmax(self.log_masses(integrand, count)), np.arange(count)
        sides = graph.take(shares, np.maximum(steps - 1, 0), -1) + graph.take(
            shares, np.minimum(steps + 1, count - 1), -1
        )
        sharp = ops.maximum(shares - (sides - 2.0 * shares) / 12.0, 0.5 * shares)
        return graph.as_node(sharp / graph.total(sharp, -1, keepdims=True))

    def draws(self, tents: Node, groups: Array, stream: Node) -> Node:
        """One free number for each entry of ``groups``: bisection finds its tent."""
        count: Any = tents.shape[-1]
        totals, t = graph.reshape(graph.cumsum(tents, -1), [tents.size]), _places(count)
        level, within = (graph.random(UNIFORM, graph.broadcast_to(stream, groups.shape)) for _ in range(2))
        found, left = graph.constant(groups * count), count
        while left > 1:
            found = ops.where(graph.gather(totals, [found + (left // 2 - 1)]) < level, found + left // 2, found)
            left -= left // 2
        offset = ops.copysign(1.0 - ops.sqrt(abs(2.0 * within - 1.0)), within - 0.5)
        centre, scale = (graph.gather(x, [groups, 0]) for x in self)
        return graph.as_node(centre + scale * _stretched(t[0] + (t[1] - t[0]) * (found - groups * count + offset)))


class Tabulated(Distribution):
    """A mixture of ``tents`` on a ``Grid``, with the moments that its nodes give."""

    limits: Interval
    centre = Parameter(real)
    scale = Parameter(real)
    tents = Parameter(real, rank=1)
    first = Parameter(real)
    second = Parameter(real)

    @classmethod
    def of(cls, grid: Grid, integrand: Integrand, count: int, limits: Interval, groups: Array) -> "Tabulated":
        nodes, shares = grid.nodes(count), graph.softmax(grid.log_masses(integrand, count))
        x = ops.where(shares > 0, limits.constrain(nodes, nodes.shape)[0], 0.0)
        mean = graph.total(shares * x, -1)
        parts = {"centre": grid.centre[:, 0], "scale": grid.scale[:, 0], "tents": grid.tents(integrand, count)}
        parts |= {"first": mean, "second": graph.total(shares * ops.square(x - mean[:, None]), -1)}
        family = cls.trusting(**{name: graph.gather(node, [groups]) for name, node in parts.items()})
        family.limits = limits
        return family

    @property
    def support(self) -> Interval:
        return self.limits

    def _offsets(self, x: Node) -> tuple[Node, Any]:
        """From each node, in steps; and the log of their derivative in the free number."""
        t, z = _places(self.tents.shape[-1]), (self.limits.unconstrain(x) - self.centre) / (_STRAIGHT * self.scale)  # type: ignore[arg-type]
        root, step = ops.sqrt(1.0 + z * z), t[1] - t[0]
        place = _STRAIGHT * ops.copysign(log(abs(z) + root), z)
        return (graph.expand_dims(place, -1) - t) / step, -log(step * self.scale * root)

    def _log_density(self, x: Node) -> Any:
        offsets, log_slope = self._offsets(x)
        height = graph.total(self.tents * ops.maximum(1.0 - abs(offsets), 0.0), -1)
        jacobian = self.limits.constrain(self.limits.unconstrain(x), x.shape)[1]
        return ops.where(height > 0, log(height) + log_slope - sum(jacobian), -math.inf)

    def _log_side(self, x: Node, upper: bool) -> Any:
        falls = self.limits.limits()[0] == -math.inf and self.limits.limits()[1] < math.inf
        offsets = self._offsets(x)[0] * (-1.0 if upper != falls else 1.0)
        corner = 0.5 * ops.square(ops.maximum(1.0 - abs(offsets), 0.0))
        return log(graph.total(self.tents * ops.where(offsets < 0, corner, 1.0 - corner), -1))

    def _log_cdf(self, x: Node) -> Any:
        return self._log_side(x, upper=False)

    def _log_sf(self, x: Node) -> Any:
        return self._log_side(x, upper=True)

    def _mean(self) -> Any:
        return self.first

    def _variance(self) -> Any:
        return self.second
