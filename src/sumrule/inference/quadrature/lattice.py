"""The trapezoid rule on a chart, with nodes only where there is mass.

On a smooth density its error falls exponentially as the step is halved. The lattice is made of 2^dim coarser ones, and
how much they disagree bounds the error, smooth or not.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import InferenceError
from sumrule.inference.quadrature.chart import Chart
from sumrule.inference.quadrature.modes import LogDensity, Mode

ACCEPTABLE = 3e-3  # A bound on the relative error that is still several times better than sampling's.
_WORST_ENVELOPE = 30.0
_ROUND = 400  # The bookkeeping of a round of spreading costs as much as so many points.


class Unresolved(InferenceError):
    """Quadrature cannot vouch for an answer. The message says why."""

    peaks: Sequence[Mapping[str, Array]] = ()  # The unknowns' values at the modes, if it saw several.


class Escapes(Unresolved):
    """The density is still large where numbers give out. ``direction`` is a point out there."""

    def __init__(self, direction: Array) -> None:
        super().__init__("the density does not fall off")
        self.direction = direction


class Effort(NamedTuple):
    step: float  # The first.
    depth: float  # The lattice spreads until the density is so many nats down.
    stride: int  # How many nodes it spreads by in a round.
    target: float  # It is refined until its error is this small ...
    plenty: int  # ... or, once the error is acceptable, until it would have more nodes than this ...
    most: int  # ... and gives up when it would need more than this.

    @classmethod
    def usual(cls, dim: int, most: int) -> "Effort":
        rows = {1: (0.1, 40.0, 32, 1e-10, 2**17), 2: (0.5, 30.0, 3, 1e-6, 2**15)}
        *row, plenty = rows.get(dim, (0.8, 17.0, 1, ACCEPTABLE, 0))
        return cls(*row, min(plenty, most), most)  # type: ignore[call-arg, arg-type]


def _unique(keys: Array) -> Array:
    ordered = np.sort(keys, axis=None)
    return np.asarray(ordered[np.diff(ordered, prepend=-1) > 0])


class Lattice:
    """``density`` is NaN where it cannot be known. ``keys`` packs each node's whole-number position, in order.

    ``heights`` are the log densities of t at the nodes.
    """

    def __init__(self, density: LogDensity, modes: Sequence[Mode], effort: Effort, first: int = 0) -> None:
        self.density, self.modes, self.effort = density, modes, effort
        self.chart, self.step = Chart(modes, first), effort.step
        self.dim = dim = self.chart.dim
        self._bits = 62 // dim
        self._units = 1 << (self._bits * np.arange(dim)[::-1])
        self._zero = int((self._units << (self._bits - 1)).sum())
        self.keys, self.heights = np.empty(0, np.int64), np.empty(0)
        self._spent, self.top = 0, -math.inf
        radius = int((4.0 if dim > 2 else 6.0) / self.step)
        box = np.indices([2 * radius + 1] * dim).reshape(dim, -1).T - radius
        ball = box[np.square(box).sum(axis=1) <= radius**2] @ self._units
        self._spread(self._nearest(self.chart.t(np.array([mode.centre for mode in modes])))[:, None] + ball)
        self._refine()

    def _nearest(self, t: Array) -> Array:
        limit = 2 ** (self._bits - 1) - 1
        return np.asarray(np.rint(t / self.step).clip(-limit, limit).astype(np.int64) @ self._units + self._zero)

    def positions(self, keys: Array) -> Array:
        shifts = self._bits * np.arange(self.dim)[::-1, None]
        return np.asarray(((keys >> shifts) & (2**self._bits - 1)) - 2 ** (self._bits - 1)).T

    def _height(self, t: Array) -> tuple[Array, Array]:
        points, log_jacobian = self.chart.points(t)
        return points, self.density(points) + log_jacobian

    def _find(self, keys: Array) -> tuple[Array, Array]:
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return places, self.keys[places] == keys

    def _look_up(self, keys: Array, table: Array) -> Array:
        places, known = self._find(keys)
        return np.where(known, table[places], -np.inf)

    def _spread(self, wanted: Array) -> None:
        """Add these nodes, and then the neighbours of each new node that has mass."""
        strides = np.arange(1, self.effort.stride + 1)
        offsets = np.outer(self._units, [*strides, *-strides]).reshape(-1, 1)
        while True:
            new = _unique(wanted)
            new = new[~self._find(new)[1]] if len(self.keys) else new
            if not len(new):
                return
            positions = self.positions(new)
            self._spent += len(new) + _ROUND
            if self._spent > self.effort.most or np.abs(positions).max() > 2 ** (self._bits - 2):
                raise Unresolved(f"it would take over {self.effort.most:,} points")
            heights = self._height(self.step * positions)[1]
            order = np.argsort(keys := np.concatenate([self.keys, new]), kind="stable")
            self.keys, self.heights = keys[order], np.concatenate([self.heights, heights])[order]
            self.top = float(np.fmax.reduce(heights, initial=self.top))
            heavy = new[heights > self.top - self.effort.depth]
            near = heavy + offsets[:: self.effort.stride]
            wanted = heavy[~self._find(near)[1].all(axis=0)] + offsets

    def _refine(self) -> None:
        corners = np.array(list(itertools.product((0, 1), repeat=self.dim))) @ self._units
        self.error = math.inf
        while True:
            lost = self._lost_share()
            heavy = self.heights > self.top - self.effort.depth
            floor = max(lost, self._rounding())
            error = max(self._disagreement(), floor)
            is_enough = error <= ACCEPTABLE and self._spent * len(corners) * 1.2 > self.effort.plenty
            if self.step < self.effort.step and (error <= max(self.effort.target, floor) or is_enough):
                self.error = error
                if self.error > ACCEPTABLE:
                    raise Unresolved("rounding blurs the density")
                return
            self.keys, self.step = 2 * (self.keys - self._zero) + self._zero, self.step / 2
            self._spread(self.keys[heavy] + np.append(corners[1:], -self._units)[:, None])

    def weights(self) -> Array:
        """They sum to 1."""
        weights = np.exp(np.fmax(self.heights - self.top, -np.inf))
        return np.asarray(weights / weights.sum())

    def sublattices(self) -> Array:
        """To which of the coarser lattices each node belongs."""
        return np.asarray((self.positions(self.keys) & 1) @ (1 << np.arange(self.dim)))

    def _disagreement(self) -> float:
        """In mass, and in the first moments, since the errors at two jumps can cancel in one but not in both."""
        weights, labels, t = self.weights(), self.sublattices(), self.positions(self.keys).astype(float)
        t -= weights @ t
        t /= np.sqrt(weights @ t**2) + 1
        sums = np.array([np.bincount(labels, weights * x, 2**self.dim) for x in (1.0, *t.T)])
        return float(np.abs(2**self.dim * sums - sums.sum(axis=1, keepdims=True)).max())

    def _rounding(self) -> float:
        """Of the log density, and of the nodes of a peak that is narrow for its distance from 0."""
        sharpness = max(np.abs(mode.centre / np.linalg.norm(mode.frame, axis=1)).max() for mode in self.modes)
        return 1e-15 * (abs(self.top) + float(sharpness) + 10)

    def _lost_share(self) -> float:
        """Of the mass, about how much lies where the density cannot be known."""
        if not self.top > -np.inf:
            raise Unresolved("its mass lies between the nodes")
        beyond = self.keys[np.isnan(self.heights)]
        brink = _unique(beyond + np.concatenate([self._units, -self._units])[:, None])
        heights = np.fmax(self._look_up(brink, self.heights), -np.inf)
        share = float(np.exp(heights - self.top).sum() * self.weights().max() / self.step)
        if share > ACCEPTABLE / 10:
            points = self.chart.points(self.step * self.positions(brink[heights > heights.max() - 1]))[0]
            raise Escapes(points[np.abs(np.arcsinh(points)).max(axis=1).argmax()])
        return share

    @property
    def log_integral(self) -> float:
        return self.top - math.log(self.weights().max()) + self.dim * math.log(self.step)

    @functools.cached_property
    def _envelope(self) -> Array:
        """About the greatest height in the cell around each node."""
        heights = np.fmax(self.heights, -1e300)
        sides = np.maximum(*(self._look_up(self.keys + sign * self._units[:, None], heights) for sign in (1, -1)))
        highest = np.maximum(sides.max(axis=0), heights)
        return np.asarray(np.clip(heights + np.maximum(sides - heights, 0).sum(axis=0) / 2, highest, highest + 1))

    def excess(self, points: Array, log_densities: Array) -> Array:
        """By how many nats the density at each point is above what the nodes around it imply."""
        t = self.chart.t(points)
        expected = np.maximum(self._look_up(self._nearest(t), self._envelope), self.top - self.effort.depth)
        return np.asarray(log_densities + self.chart.points(t)[1] - expected)

    def draws(self, count: int, rng: "np.random.Generator") -> Array:
        """By rejection against the true density. The bound is the largest ratio that any proposal meets, as in
        Caffo, Booth and Davison (2002)."""
        masses = np.cumsum(np.exp(self._envelope - self.top))
        rate, bound = 1 / (self.weights().max() * masses[-1]), 0.0
        points, scores = np.empty((0, self.dim)), np.empty(0)
        while (lacking := count - int((scores > bound).sum())) > 0:
            size = int(1.1 * lacking * math.exp(bound) / rate) + 64
            if math.exp(bound) / rate > _WORST_ENVELOPE:
                raise Unresolved("the density varies too much between the nodes")
            cells = np.searchsorted(masses, rng.random(size) * masses[-1])
            t = self.step * (self.positions(self.keys[cells]) + rng.random((size, self.dim)) - 0.5)
            proposed, heights = self._height(t)
            ratios = np.fmax(heights - self._envelope[cells], -np.inf)
            points, scores = np.vstack([points, proposed]), np.append(scores, ratios + rng.standard_exponential(size))
            bound = min(max(bound, ratios.max()), 10.0)
        return np.asarray(points[scores > bound][:count])
