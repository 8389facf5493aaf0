"""Finds the peaks of a log density, from its values alone and from many starts at once."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sumrule.compiler.graph import Array

LogDensity = Callable[[Array], Array]  # From (point, coordinate) to one value a point.

_PROBE = 0.25  # How far finite differences reach, in standard deviations.
_STEPS = np.array([0.0, *4.0 ** np.arange(-4, -1), *2.0 ** np.arange(-2, 7, 0.5)])  # Multiples of Newton's.
_PATIENCE, _MOST_ITERATIONS = 25, 100
_FAR = 2**14  # More than any sum of differences in rank.
_NEGLIGIBLE = 40.0  # Nats below the heaviest mode.


@dataclass(frozen=True, eq=False)
class Mode:
    """The density near ``centre`` is like that of ``centre + frame @ z`` for a standard normal z."""

    centre: Array
    frame: Array
    height: float
    log_volume: float  # Of the frame.

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume + len(self.centre) * math.log(2 * math.pi) / 2

    @functools.cached_property
    def widths(self) -> Array:
        """Along each coordinate."""
        return np.asarray(np.sqrt(np.vecdot(self.frame, self.frame)))

    @functools.cached_property
    def _whitening(self) -> Array | None:
        if self.frame.size == 1:
            return 1 / self.frame if self.frame.item() else None
        try:
            return np.linalg.inv(self.frame).T
        except np.linalg.LinAlgError:
            return None

    def squares(self, points: Array) -> Array:
        """The squared length of z at each point."""
        if self._whitening is None:
            return np.full(len(points), np.inf)
        z = (points - self.centre) @ self._whitening
        return np.asarray(np.vecdot(z, z))

    def has_on_flank(self, squares: Array, heights: Array) -> Array:
        """Near the mode, and about as high as its curvature implies."""
        return np.asarray((squares < 36) & (np.abs(self.height - heights - squares / 2) < 0.1 + squares / 4))


def scattered(points: Array, heights: Array, count: int) -> Array:
    """Of points in order of height, the places of those farthest from any better one: likely on different hills."""
    points = points[: np.count_nonzero(heights > -np.inf)]
    if points.shape[1] == 1 and len(points):
        return _summits(points[:, 0])[:count]
    gaps = _unless_earlier(1 << len(points).bit_length())[: len(points), : len(points)]
    for x in points.T:
        ranks = np.sort(x).searchsorted(x).astype(np.int16)
        gaps = gaps + np.abs(ranks[:, None] - ranks)
    return np.asarray((-gaps.min(axis=0, initial=_FAR)).argsort(kind="stable")[:count])


def _summits(x: Array) -> Array:
    """The same on a line, where only a point that is better than its neighbours can count."""
    along = np.concatenate([[len(x)], x.argsort(kind="stable"), [len(x)]])
    places = ((along[1:-1] < along[:-2]) & (along[1:-1] < along[2:])).nonzero()[0]
    along = along[1:-1]
    if len(places) == 1:
        return np.asarray(along[places])
    gaps = np.where(along < along[places, None], np.abs(np.arange(len(x)) - places[:, None]), _FAR).min(axis=1)
    return np.asarray(along[places[np.lexsort([along[places], -gaps])]])


@functools.cache
def _unless_earlier(count: int) -> Array:
    return np.tri(count, dtype=np.int16) * _FAR


def climb(density: LogDensity, starts: Array, heights: Array | None = None, stay: bool = False) -> list[Mode]:
    """Newton's method, in frames that follow the curvature so that differences are taken on the right scale.

    ``heights`` are those of the starts, if known. With ``stay`` the points do not move, and only frames are found.
    """

    def at(points: Array) -> Array:
        heights = density(points.reshape(-1, dim)).reshape(points.shape[:-1])
        return np.where(np.isfinite(heights), heights, -np.inf)

    dim, found = starts.shape[1], list[Mode]()
    stencil, heights = _stencil(dim), at(starts) if heights is None else heights
    x, heights = starts[heights > -np.inf], heights[heights > -np.inf]
    frames = np.repeat(np.eye(dim)[None], len(x), axis=0)
    for iteration in range(_MOST_ITERATIONS):
        if not len(x):
            break
        probe = _PROBE * np.sqrt(np.maximum(1.0, 1e-9 * np.abs(heights)))[:, None]  # To rise above rounding.
        around = x[:, None] + probe[..., None] * (stencil @ frames.mT)
        nearby = at(around)
        gradient, hessian = _differences((nearby - heights[:, None]) / probe**2, dim)
        curvatures, axes = np.linalg.eigh(-hessian) if dim > 1 else (-hessian[:, 0], np.ones(hessian.shape))
        sizes, turned = np.maximum(np.abs(curvatures), 1e-3), frames @ axes
        newton = (axes.mT @ (gradient * probe)[..., None])[..., 0] / sizes
        step = turned @ np.where(sizes < 0.01, np.minimum(np.maximum(newton, -4), 4), newton)[..., None]
        frames = turned / np.sqrt(np.minimum(sizes, 1e4))[:, None]
        line = x[:, None] + _STEPS[:, None] * step.mT
        points, values = np.concatenate([line, around], 1), np.concatenate([at(line), nearby], 1)
        best = np.arange(len(x)), 0 if stay else values.argmax(axis=1)
        settled = (values[best] - heights < 0.02) & (np.abs(np.log(sizes)) < 1.0).all(axis=1)
        x, heights = points[best], values[best]
        if iteration >= _PATIENCE:  # Only the leader may go on.
            leads = heights >= max([heights.max(), *(mode.height + 1 for mode in found)])
            settled |= ~leads | (iteration == _MOST_ITERATIONS - 1)
        if settled.any():
            ends = frames[settled]
            volumes = (np.linalg.slogdet(ends)[1] if dim > 1 else np.log(np.abs(ends.ravel()))).tolist()
            found = distinct([*found, *map(Mode, x[settled], ends, heights[settled].tolist(), volumes)])
        if settled.all():
            break
        going = ~settled
        for mode in found:
            going &= ~mode.has_on_flank(mode.squares(x), heights)
        x, heights, frames = x[going], heights[going], frames[going]
    return found


@functools.cache
def _stencil(dim: int) -> Array:
    unit = np.eye(dim)
    half = np.array([*unit, *(a + b for a, b in itertools.combinations(unit, 2))])
    return np.concatenate([half, -half])


def _differences(rises: Array, dim: int) -> tuple[Array, Array]:
    """Beyond a cliff the density is taken to mirror the other side, so that a peak on the brink has a width too."""
    if not (np.abs(rises) <= 1e100).all():
        others = np.roll(rises, rises.shape[1] // 2, axis=1)
        rises = np.where(rises > -np.inf, rises, np.where(others > -np.inf, -np.abs(others), -50.0)).clip(-1e100, 1e100)
    ahead, behind = rises[:, : rises.shape[1] // 2], rises[:, rises.shape[1] // 2 :]
    bends, hessian = ahead + behind, np.empty((len(rises), dim, dim))
    hessian.reshape(len(rises), -1)[:, :: dim + 1] = bends[:, :dim]
    for k, (i, j) in enumerate(itertools.combinations(range(dim), 2), dim):
        most = 2 * np.sqrt(np.abs(bends[:, i] * bends[:, j])) + 1  # Where one probe meets a wall, it says little.
        hessian[:, i, j] = hessian[:, j, i] = ((bends[:, k] - bends[:, i] - bends[:, j]) / 2).clip(-most, most)
    return (ahead - behind)[:, :dim] / 2, hessian


def distinct(modes: Sequence[Mode]) -> list[Mode]:
    """Each peak once, the heaviest first."""
    kept, rest = [], sorted(modes, key=lambda mode: -mode.height)
    while rest:
        top, *rest = rest
        kept.append(top)
        if rest:
            squares = top.squares(np.array([mode.centre for mode in rest]))
            heights, growths = np.array([(mode.height, mode.log_volume - top.log_volume) for mode in rest]).T
            is_part = (growths < 2) & ((squares < 4) & (growths > -2) | top.has_on_flank(squares, heights))
            rest = list(itertools.compress(rest, ~is_part))
    return sorted(kept, key=lambda mode: -mode.log_mass)


def weighty(modes: Sequence[Mode]) -> list[Mode]:
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - _NEGLIGIBLE]
