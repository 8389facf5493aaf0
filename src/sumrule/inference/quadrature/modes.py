"""Finds the peaks of a log density, from its values alone and from many starts at once."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array

LogDensity = Callable[[Array], Array]  # From (point, coordinate) to one value a point.

_PROBE = 0.25  # How far finite differences reach, in standard deviations.
_STEPS = np.array([0.0, *4.0 ** np.arange(-4, -1), *2.0 ** np.arange(-2, 7, 0.5)])  # Multiples of Newton's.
_PATIENCE, _MOST_ITERATIONS = 25, 100
_NEGLIGIBLE = 40.0  # Nats below the heaviest mode.


class Mode(NamedTuple):
    """The density near ``centre`` is like that of ``centre + frame @ z`` for a standard normal z."""

    centre: Array
    frame: Array
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume + len(self.centre) * math.log(2 * math.pi) / 2

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.frame)[1])


def scattered(points: Array, heights: Array, count: int) -> Array:
    """The points that are farthest from any better one, which are likely to lie on different hills."""
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    ranks = np.stack([np.searchsorted(np.sort(x), x) for x in points[order].T]).astype(np.float32)
    gaps = sum(np.abs(x[:, None] - x) for x in ranks)
    nearest = np.where(np.tri(len(order), k=-1, dtype=bool), gaps, np.inf).min(axis=1, initial=np.inf)
    return np.asarray(points[order[np.argsort(-nearest, kind="stable")[:count]]])


def climb(density: LogDensity, starts: Array, stay: bool = False) -> list[Mode]:
    """Newton's method, in frames that follow the curvature so that differences are taken on the right scale.

    With ``stay`` the points do not move, and only their frames are found.
    """

    def at(points: Array) -> Array:
        heights = density(points.reshape(-1, dim)).reshape(points.shape[:-1])
        return np.where(np.isfinite(heights), heights, -np.inf)

    dim, found = starts.shape[1], list[Mode]()
    stencil, heights = _stencil(dim), at(starts)
    x, heights = starts[heights > -np.inf], heights[heights > -np.inf]
    frames = np.repeat(np.eye(dim)[None], len(x), axis=0)
    for iteration in range(_MOST_ITERATIONS):
        if not len(x):
            break
        probe = _PROBE * np.sqrt(np.maximum(1.0, 1e-9 * np.abs(heights)))[:, None]  # To rise above rounding.
        around = x[:, None] + probe[..., None] * (stencil @ frames.mT)
        nearby = at(around)
        gradient, hessian = _differences((nearby - heights[:, None]) / probe**2, dim)
        curvatures, axes = np.linalg.eigh(-hessian)
        sizes, turned = np.maximum(np.abs(curvatures), 1e-3), frames @ axes
        slopes = (axes.mT @ (gradient * probe)[..., None])[..., 0]
        step = turned @ np.where(sizes < 0.01, (slopes / sizes).clip(-4, 4), slopes / sizes)[..., None]
        frames = turned / np.sqrt(np.minimum(sizes, 1e4))[:, None]
        line = x[:, None] + _STEPS[:, None] * step.mT
        points, values = np.hstack([line, around]), np.hstack([at(line), nearby])
        best = np.arange(len(x)), 0 if stay else values.argmax(axis=1)
        settled = (values[best] - heights < 0.02) & (np.abs(np.log(sizes)) < 1.0).all(axis=1)
        x, heights = points[best], values[best]
        if iteration >= _PATIENCE:  # Only the leader may go on.
            leads = heights >= max([heights.max(), *(mode.height + 1 for mode in found)])
            settled |= ~leads | (iteration == _MOST_ITERATIONS - 1)
        found = distinct([*found, *map(Mode, x[settled], frames[settled], heights[settled].tolist())])
        going = ~settled
        for mode in found:
            going &= ~_is_on_flank(mode, x, heights)
        x, heights, frames = x[going], heights[going], frames[going]
    return found


def _stencil(dim: int) -> Array:
    unit = np.eye(dim)
    half = np.array([*unit, *(a + b for a, b in itertools.combinations(unit, 2))])
    return np.concatenate([half, -half])


def _differences(rises: Array, dim: int) -> tuple[Array, Array]:
    """Beyond a cliff the density is taken to mirror the other side, so that a peak on the brink has a width too."""
    ahead, behind = np.split(rises, 2, axis=1)
    ahead, behind = (
        np.where(a > -np.inf, a, np.where(b > -np.inf, -np.abs(b), -50.0)).clip(-1e100, 1e100)
        for a, b in ((ahead, behind), (behind, ahead))
    )
    bends, hessian = ahead + behind, np.empty((len(rises), dim, dim))
    hessian[:, range(dim), range(dim)] = bends[:, :dim]
    for k, (i, j) in enumerate(itertools.combinations(range(dim), 2), dim):
        most = 2 * np.sqrt(np.abs(bends[:, i] * bends[:, j])) + 1  # Where one probe meets a wall, it says little.
        hessian[:, i, j] = hessian[:, j, i] = ((bends[:, k] - bends[:, i] - bends[:, j]) / 2).clip(-most, most)
    return (ahead - behind)[:, :dim] / 2, hessian


def _squares(mode: Mode, points: Array) -> Array:
    try:
        return np.asarray(np.square(np.linalg.solve(mode.frame, (points - mode.centre).T)).sum(axis=0))
    except np.linalg.LinAlgError:
        return np.full(len(points), np.inf)


def _is_on_flank(mode: Mode, points: Array, heights: Array) -> Array:
    """Near the mode, and about as high as its curvature implies."""
    squares = _squares(mode, points)
    return np.asarray((squares < 36) & (np.abs(mode.height - heights - squares / 2) < 0.1 + squares / 4))


def distinct(modes: Sequence[Mode]) -> list[Mode]:
    """Each peak once, the heaviest first."""

    def is_part(mode: Mode, other: Mode) -> bool:
        is_alike = _squares(other, mode.centre[None])[0] < 4 and abs(other.log_volume - mode.log_volume) < 2
        is_lesser = mode.log_volume < other.log_volume + 2
        return bool(is_alike or (is_lesser and _is_on_flank(other, mode.centre[None], np.array([mode.height]))[0]))

    kept: list[Mode] = []
    for mode in sorted(modes, key=lambda mode: -mode.height):
        if not any(is_part(mode, other) for other in kept):
            kept.append(mode)
    return sorted(kept, key=lambda mode: -mode.log_mass)


def weighty(modes: Sequence[Mode]) -> list[Mode]:
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - _NEGLIGIBLE]
