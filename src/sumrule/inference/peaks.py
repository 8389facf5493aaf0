"""The peaks of a density in any number of dimensions, found from its gradient, and their normal approximations."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.compiler.kernel import Floats, Ints, Record, kernel, lanes
from sumrule.compiler.native import Density
from sumrule.errors import InferenceError
from sumrule.inference.lbfgs import CONVERGED, GOING, Search, new_search, tell
from sumrule.inference.proposals import Dense, Mixture
from sumrule.inference.starts import Init, starting_points
from sumrule.inference.turns import Target, Task, copy, finish, height_at
from sumrule.models import Model
from sumrule.rewrites.centring import Coordinates

_MEMORY = 20
_MOST_EVALUATIONS = 30_000
_STARTS = 4
_NEARLY = 0.05  # Nats below a peak.
_NUDGE, _SPIKE = 1e-8, 0.01  # A peak that falls so much within so small a relative distance is a singularity.
_PROBE = 1e-3  # How far differences of gradients reach, in standard deviations.
_FLAT = 1e-11  # Curvature, relative to the coordinates' own, that cannot be told from none.


class _Climbs(Record):
    target: Target
    search: Search
    count: int
    row: int
    allowance: int  # Evaluations a climb.
    began: int
    # A row a climb. They hold the start, and then the end.
    positions: Floats
    diagonals: Floats
    heights: Floats
    states: Ints


@kernel
def _join(climbs: _Climbs) -> None:
    """A climb that has all but reached the peak of an earlier one ends on it."""
    search, dim = climbs.search, climbs.target.dim
    for k in range(climbs.row):
        if climbs.states[k] == CONVERGED and 0.0 <= climbs.heights[k] - search.height < _NEARLY:
            peak, diagonal, squares = climbs.positions[k * dim :], climbs.diagonals[k * dim :], 0.0
            for i in lanes(dim):
                gap = peak[i] - search.position[i]
                squares += gap * gap / min(diagonal[i], search.diagonal[i])
            if squares < 4.0 * _NEARLY:
                copy(dim, peak, search.position)
                copy(dim, diagonal, search.diagonal)
                search.height, search.state = climbs.heights[k], CONVERGED


@kernel
def _climb(climbs: _Climbs) -> bool:
    target, search = climbs.target, climbs.search
    while climbs.row < climbs.count and target.evaluations < target.limit:
        position, diagonal = climbs.positions[climbs.row * target.dim :], climbs.diagonals[climbs.row * target.dim :]
        if target.evaluations == climbs.began:
            search.state, search.iterations, search.pairs, search.height = GOING, 0, 0, -math.inf
            copy(target.dim, position, search.trial)
            copy(target.dim, diagonal, search.diagonal)
            for i in range(target.dim):
                search.direction[i] = 0.0
        if tell(search, height_at(target, search.trial, search.trial_gradient)):
            if search.slope < 2.0 * _NEARLY:
                _join(climbs)
            copy(target.dim, search.position, position)
        if search.state != GOING or target.evaluations - climbs.began >= climbs.allowance:
            copy(target.dim, search.diagonal, diagonal)
            climbs.heights[climbs.row], climbs.states[climbs.row] = search.height, search.state
            climbs.row, climbs.began = climbs.row + 1, target.evaluations
    return climbs.row < climbs.count


class Peak(NamedTuple):
    position: Array
    height: float
    scale: Array  # A rough width along each coordinate.
    ended: bool  # If not, it was still rising when its evaluations ran out.


def climb(
    density: Density, starts: Array, allowance: int, tolerance: float, scale: Array | float = 1.0, memory: int = _MEMORY
) -> list[Peak]:
    """Where L-BFGS ends from each start that has a finite density, the highest first."""
    ends, diagonals = np.array(starts, float), np.ones(starts.shape) * np.square(scale)
    heights, states = np.empty(len(ends)), np.empty(len(ends), np.int64)
    task, search = Task(density, _climb, ends[0]), new_search(ends[0], diagonals[0], memory, tolerance)
    rows = {"positions": ends, "diagonals": diagonals, "heights": heights, "states": states}
    task.state = _Climbs(target=task.target, search=search, count=len(ends), allowance=allowance, **rows)
    finish([task])
    order = [k for k in np.argsort(-heights, kind="stable") if heights[k] > -math.inf]
    return [Peak(ends[k], heights[k], np.sqrt(diagonals[k]), states[k] != GOING) for k in order]


def highest(model: Model, density: Density, init: Init, rng: "np.random.Generator", advice: str) -> Peak:
    """The best of a few climbs, which is refused unless it is a true peak."""
    count = len(init) if isinstance(init, Sequence) else 1 if init else _STARTS
    starts = np.array(starting_points(model, init, [rng] * count, Coordinates(density), candidates=1))
    peaks = climb(density, starts, _MOST_EVALUATIONS, 1e-13)
    for peak in peaks:
        nudges = _NUDGE * (1e-3 + np.abs(peak.position)) * rng.standard_normal((4, model.dim))
        falls = peak.height - density.at_rows(peak.position + nudges)[0]
        is_spike = np.isfinite(falls).any() and falls[np.isfinite(falls)].min() > _SPIKE + 1e-12 * abs(peak.height)
        if peak.ended and not is_spike and np.abs(peak.position).max() < 1e30 and peak.scale.min() > 1e-30:
            return peak
    name = model.coordinate_name(int(np.abs(peaks[0].position - starts[0]).argmax()))
    raise InferenceError(
        f"No mode was found: the density keeps rising as {name} moves towards the end of its range.",
        hint=f"A scale that can shrink to 0 does this, and so does an improper posterior. {advice}",
    )


class NotCurved(Exception):
    """The function does not fall away from the point, least of all along ``coordinate``."""

    def __init__(self, coordinate: int) -> None:
        self.coordinate = coordinate


def curved(gradients: Callable[[Array], Array], centre: Array, scale: Array, passes: int = 2) -> Dense:
    """The normal with the function's curvature. Each pass takes differences along the axes that the last one found."""
    root = np.diag(scale)
    for _ in range(passes):
        ahead, behind = np.split(gradients(centre + _PROBE * np.concatenate([root, -root])), 2)
        bends = (behind - ahead) @ root.T / (2 * _PROBE)
        if not (sound := np.isfinite(bends).all(axis=1) & (np.diag(bends) > 0)).all():
            raise NotCurved(int(np.abs(root[sound.argmin()] / scale).argmax()))
        widths = np.diag(bends) ** -0.5
        values, axes = np.linalg.eigh((bends + bends.T) / 2 * widths * widths[:, None])
        root = (axes.T * widths) @ root
        if values[0] < _FLAT:
            raise NotCurved(int(np.abs(root[0] / scale).argmax()))
        root /= np.sqrt(values)[:, None]
    return Dense(centre, root)


def normal_at(density: Density, peak: Peak) -> Dense:
    """Laplace's approximation."""
    with np.errstate(all="ignore"):
        return curved(lambda points: density.at_rows(points)[1], peak.position, peak.scale)


def log_mass(density: Density, shape: Dense, rng: "np.random.Generator", count: int = 32) -> float:
    """A rough integral of the density around a mode, which errs on the low side."""
    normal = Mixture.even([shape])
    points = normal.draw(count, rng)
    ratios = density.at_rows(points)[0] - normal.log_density(points)
    return float(np.logaddexp.reduce(ratios[np.isfinite(ratios)])) - math.log(count)


def spread_starts(centre: Array, count: int, rng: "np.random.Generator") -> Array:
    """Pairs of points on either side of the centre, at distances from 2 to 200.

    Every other pair moves all coordinates alike, as the elements of a vector often do from one mode to the next.
    """
    half = count // 2
    steps = rng.uniform(-1.5, 1.5, (half, len(centre)))
    steps[::2] = 1 + steps[::2] / 20
    steps *= 2 * 100 ** ((np.arange(half) + rng.uniform())[:, None] / half) ** 1.5
    return np.concatenate([centre + steps, centre - steps])


def distinct(density: Density, peaks: Sequence[Peak], most: int) -> list[Dense]:
    """The normal approximation of each different peak, up to the ``most`` highest."""
    found: list[Dense] = []
    failures = 0
    for peak in peaks:
        if len(found) == most or failures == most:
            break
        if peak.ended and all(np.square(shape.scores(peak.position)).sum() > 1 for shape in found):
            try:
                found.append(normal_at(density, peak))
            except NotCurved:
                failures += 1
    return found
