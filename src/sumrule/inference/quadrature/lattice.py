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
_RADII = {1: 9.0, 2: 6.0}  # Of the first nodes around a mode, by dimension.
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
    step: float  # The first ...
    coarsest: float  # ... and the largest that it may end with.
    depth: float  # The lattice spreads until the density is so many nats down.
    stride: int  # How many nodes it spreads by in a round.
    target: float  # It is refined until its error is this small ...
    plenty: int  # ... or, once the error is acceptable, until it would have more nodes than this ...
    most: int  # ... and gives up when it would need more than this.

    @classmethod
    def usual(cls, dim: int, most: int) -> "Effort":
        rows = {1: (0.05, 0.05, 40.0, 64, 1e-10, 2**17), 2: (0.5, 0.25, 30.0, 3, 1e-6, 2**15)}
        *row, plenty = rows.get(dim, (0.8, 0.4, 17.0, 1, ACCEPTABLE, 0))
        return cls(*row, min(plenty, most), most)  # type: ignore[call-arg, arg-type]


def _unique(keys: Array) -> Array:
    ordered = np.sort(keys, axis=None)
    is_first = np.empty(len(ordered), bool)
    is_first[:1], is_first[1:] = True, ordered[1:] > ordered[:-1]
    return np.asarray(ordered[is_first])


class _Packing(NamedTuple):
    """How positions in so many dimensions are packed into keys."""

    bits: int
    shifts: Array
    units: Array
    zero: int
    corners: Array  # Of a cell.
    ball: Array  # The first nodes around a mode.
    offsets: Array  # Along which a round spreads.


@functools.cache
def _packing(dim: int, step: float, stride: int) -> _Packing:
    bits, radius, strides = 62 // dim, int(_RADII.get(dim, 4.0) / step), np.arange(1, stride + 1)
    shifts = bits * np.arange(dim)[::-1]
    units, box = 1 << shifts, np.indices([2 * radius + 1] * dim).reshape(dim, -1).T - radius
    return _Packing(
        bits,
        shifts[:, None],
        units,
        int((units << (bits - 1)).sum()),
        np.array(list(itertools.product((0, 1), repeat=dim))) @ units,
        box[np.square(box).sum(axis=1) <= radius**2] @ units,
        np.outer(units, [*strides, *-strides]).reshape(-1, 1),
    )


class Lattice:
    """``density`` is NaN where it cannot be known. ``keys`` packs each node's whole-number position, in order.

    ``heights`` are the log densities of t at the nodes.
    """

    def __init__(self, density: LogDensity, modes: Sequence[Mode], effort: Effort, first: int = 0) -> None:
        self.density, self.modes, self.effort = density, modes, effort
        self.chart, self.step = Chart(modes, first), effort.step
        self.dim = dim = self.chart.dim
        packing = _packing(dim, effort.step, effort.stride)
        self._bits, self._shifts, self._units, self._zero, self._corners, ball, self._offsets = packing
        self.keys, self.heights = np.empty(0, np.int64), np.empty(0)
        self._spent, self.top = 0, -math.inf
        self._spread(self._nearest(self.chart.t(np.array([mode.centre for mode in modes])))[:, None] + ball)
        self._refine()

    def _nearest(self, t: Array) -> Array:
        limit = float(2 ** (self._bits - 1) - 1)
        positions = np.minimum(np.maximum(np.rint(t / self.step), -limit), limit).astype(np.int64)
        return np.asarray(positions @ self._units + self._zero)

    def positions(self, keys: Array) -> Array:
        return np.asarray(((keys >> self._shifts) & (2**self._bits - 1)) - 2 ** (self._bits - 1)).T

    def _height(self, t: Array) -> tuple[Array, Array]:
        points, log_jacobian = self.chart.points(t)
        return points, self.density(points) + log_jacobian

    def _find(self, keys: Array) -> tuple[Array, Array]:
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return places, self.keys[places] == keys

    def _look_up(self, keys: Array, table: Array) -> Array:
        places, known = self._find(keys)
        return np.where(known, table[places], -np.inf)

    def _spread(self, wanted: Array) -> None:
        """Add these nodes, and then the neighbours of each new node that has mass."""
        while wanted.size:
            new = _unique(wanted)
            new = new[~self._find(new)[1]] if len(self.keys) else new
            if not len(new):
                return
            positions = self.positions(new)
            self._spent += len(new) + _ROUND
            if self._spent > self.effort.most or np.abs(positions).max() > 2 ** (self._bits - 2):
                raise Unresolved(f"it would take over {self.effort.most:,} points")
            heights = self._height(self.step * positions)[1]
            order = (keys := np.concatenate([self.keys, new])).argsort(kind="stable")
            self.keys, self.heights = keys[order], np.concatenate([self.heights, heights])[order]
            self.top = float(np.fmax.reduce(heights, initial=self.top))
            heavy = new[heights > self.top - self.effort.depth]
            near = heavy + self._offsets[:: self.effort.stride]
            wanted = heavy[~self._find(near)[1].all(axis=0)] + self._offsets

    def _refine(self) -> None:
        corners, self.error = self._corners, math.inf
        while True:
            floor, is_coarse = max(self._lost_share(), self._rounding()), self.step > self.effort.coarsest
            error = math.inf if is_coarse else max(self._disagreement(), floor)
            is_enough = error <= ACCEPTABLE and self._spent * len(corners) * 1.2 > self.effort.plenty
            if not is_coarse and (error <= max(self.effort.target, floor) or is_enough):
                self.error = error
                if self.error > ACCEPTABLE:
                    raise Unresolved("rounding blurs the density")
                return
            heavy = self.heights > self.top - self.effort.depth
            self.keys, self.step = 2 * (self.keys - self._zero) + self._zero, self.step / 2
            self._spread(self.keys[heavy] + np.concatenate([corners[1:], -self._units])[:, None])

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
        sharpness = max(np.abs(mode.centre / mode.widths).max() for mode in self.modes)
        return 1e-15 * (abs(self.top) + float(sharpness) + 10)

    def _lost_share(self) -> float:
        """Of the mass, about how much lies where the density cannot be known."""
        if not self.top > -np.inf:
            raise Unresolved("its mass lies between the nodes")
        if not len(beyond := self.keys[np.isnan(self.heights)]):
            return 0.0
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
        corner = heights + np.maximum(sides - heights, 0).sum(axis=0) / 2
        return np.asarray(np.minimum(np.maximum(corner, highest), highest + 1))

    def exceeded(self, points: Array, log_densities: Array, nats: float) -> Array:
        """The places of the points at which the density is so far above what the nodes around them imply."""
        floor = self.top - self.effort.depth
        high = (log_densities > floor - self.chart.most_log_jacobian(points)).nonzero()[0]
        t = self.chart.t(points[high])
        expected = np.maximum(self._look_up(self._nearest(t), self._envelope), floor)
        return np.asarray(high[log_densities[high] + self.chart.points(t)[1] - expected > nats])

    def draws(self, count: int, rng: "np.random.Generator") -> Array:
        """By rejection against the true density. The bound is the largest ratio that any proposal meets, as in
        Caffo, Booth and Davison (2002)."""
        masses = np.exp(self._envelope - self.top)
        total = masses.sum()
        rate, bound = 1 / (self.weights().max() * total), 0.0
        points, scores, corners = np.empty((0, self.dim)), np.empty(0), self.positions(self.keys).T - 0.5
        while (lacking := count - np.count_nonzero(scores > bound)) > 0:
            size = int(1.1 * lacking * math.exp(bound) / rate) + 64
            if math.exp(bound) / rate > _WORST_ENVELOPE:
                raise Unresolved("the density varies too much between the nodes")
            rng.shuffle(cells := np.arange(len(masses)).repeat(rng.multinomial(size, masses / total)))
            t = self.step * (corners.take(cells, axis=1) + rng.random((self.dim, size)))
            proposed, heights = self._height(t.T)
            ratios = np.fmax(heights - self._envelope[cells], -np.inf)
            points = np.concatenate([points, proposed])
            scores = np.concatenate([scores, ratios + rng.standard_exponential(size)])
            bound = min(max(bound, ratios.max()), 10.0)
        return np.asarray(points.take((scores > bound).nonzero()[0][:count], axis=0))
