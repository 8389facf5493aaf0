"""After a fit: do its chains sit in different modes, or has it missed one?"""

import math
from collections.abc import Iterator

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.compiler.native import Density
from sumrule.diagnostics.mixing import Mixing, split
from sumrule.inference import peaks
from sumrule.inference.chains import Modes
from sumrule.inference.landmarks import landmarks
from sumrule.inference.proposals import MOST_DENSE, Dense, Mixture
from sumrule.models import Model
from sumrule.rewrites.centring import Coordinates

_FEWEST_DRAWS = 100
_SHARE, _FREE = 0.03, 1e7  # The search may cost this share of the run's gradients, or else so many instructions.
_CLIMB, _FEWEST_STARTS, _MOST_STARTS = 60, 4, 64
_LONG_CLIMB = 1000  # A climb that stops part of the way up a curved ridge would pass for a mode.
_MOST_MODES = 8
_MATTERS = math.log(0.002)  # The least mass of a missed mode, relative to that of the draws.
_APART = 0.003  # The share of a coordinate's variance that lies between chains, above which they may be apart.
_MIXED = 0.2  # The share of the draws that are effective, for the mode that they are in, if chains pass freely.
_CLOUD = 1000
_ON_THE_WAY = np.array([1.0, 0.85, 0.5])[:, None, None]
_HEIGHTS = 16  # Enough to tell the usual one.


def scout(
    model: Model, coordinates: Coordinates, positions: Array, heights: Array, gradients: int, rng: "np.random.Generator"
) -> Modes | None:
    """``positions`` are (chain, draw, coordinate), in the coordinates that the chains moved in."""
    density, (_, length, dim) = coordinates.density, positions.shape
    if length < _FEWEST_DRAWS or not 0 < dim <= MOST_DENSE:
        return None
    rows = positions.reshape(-1, dim)
    with np.errstate(all="ignore"):
        sample = positions[:, :: max(length // 250, 1)]
        scale = np.sqrt(sample.var(axis=1).mean(axis=0))
        between = positions.mean(axis=1).var(axis=0) / sample.var(axis=(0, 1))
        if not (np.isfinite(between).all() and scale.all()):
            return None
        visited = _visited(density, positions, scale, int(between.argmax())) if between.max() > _APART else []
        allowance = max(_SHARE * gradients, _free_gradients(density)) * (1 + 9 * bool(visited))
        missed = list(_missed(model, coordinates, rows, heights, scale, allowance, rng))
    if not (visited or missed):
        return None
    clouds = [*(visited or [rows]), *(Mixture.even([shape]).draw(_CLOUD, rng) for shape in missed)]
    clouds = [x[np.isfinite(x).all(axis=1)] for x in map(coordinates.to_model, clouds)]
    gaps = np.var([x.mean(axis=0) for x in clouds], axis=0) / np.mean([x.var(axis=0) for x in clouds], axis=0)
    return Modes(clouds, bool(missed), int(gaps.argmax()))


def missed_modes(model: Model, rows: Array, rng: "np.random.Generator") -> list[str]:
    """The problem, if a method that stays in one place has left out a mode. ``rows`` are its draws."""
    if len(rows) < _FEWEST_DRAWS or model.dim > MOST_DENSE or not (scale := rows.std(axis=0)).all():
        return []
    with np.errstate(all="ignore"):
        heights, allowance = model.density.at_rows(rows[:: len(rows) // _HEIGHTS])[0], _free_gradients(model.density)
        mode = next(_missed(model, Coordinates(model.density), rows, heights, scale, allowance, rng), None)
    if mode is None:
        return []
    name = model.coordinate_name(int(np.abs((mode.centre - rows.mean(axis=0)) / scale).argmax()))
    advice = 'Use method="smc", or if the modes only swap labels, order them.'
    return [f"The draws leave out a mode, at another value of {name}. {advice}"]


def _free_gradients(density: Density) -> float:
    return _FREE / (density.cost + 400 + 50 * density.dim)


def _visited(density: Density, positions: Array, scale: Array, coordinate: int) -> list[Array]:
    """The draws of each mode, if there are several and the chains seldom or never pass between them."""
    rows = positions.reshape(-1, positions.shape[2])
    outer = rows[np.argsort(rows[:, coordinate])[np.array([1, 10, 30, 70, 90, 99]) * len(rows) // 100]]
    ends = peaks.climb(density, np.concatenate([outer, positions[:, -1]]), _LONG_CLIMB, 1e-6, scale)
    is_one = all(np.abs((end.position - ends[0].position) / scale).max() < 0.5 for end in ends)
    shapes = [] if is_one else peaks.distinct(density, ends, _MOST_MODES)
    owners = _by_gaps(positions)  # Modes may have no peak, as funnels do not.
    if len(shapes) > 1:
        nearest = np.argmin([np.square(x.scores(positions)).sum(axis=2) for x in shapes], axis=0)
        inside = split(np.array([nearest == k for k in range(len(shapes))], float))
        owners = nearest if Mixing(inside).effective_size().min() < _MIXED * len(rows) else owners
    clouds = [positions[owners == k] for k in np.unique(owners)]
    clouds = [cloud for cloud in clouds if len(cloud) >= _FEWEST_DRAWS // 4 and cloud.std(axis=0).all()]
    return clouds if len(clouds) > 1 else []


def _by_gaps(positions: Array) -> Array:
    """Chains are apart if their ranges hardly meet in some coordinate along which each of them has stopped moving."""
    early, late = (half.mean(axis=1) for half in np.array_split(positions, 2, axis=1))
    settled = (np.abs(early - late) < 0.5 * positions.std(axis=1)).all(axis=0)
    low, high = np.quantile(positions[..., settled], [0.05, 0.95], axis=1)
    apart = ((low[:, None] > high) | (high[:, None] < low)).any(axis=2)
    return np.broadcast_to((~apart).argmax(axis=1)[:, None], positions.shape[:2])


def _beyond_valleys(model: Model, coordinates: Coordinates, near: Array) -> Array:
    """The highest landmarks from which the density falls on the way back to a draw."""
    points = landmarks(model, coordinates.to_model(near))
    points = coordinates.from_model(points) if len(points) else points
    heights = np.nan_to_num(coordinates.density.at_rows(near + _ON_THE_WAY * (points - near))[0], nan=-np.inf)
    apart = np.flatnonzero(heights[0] > heights[1:].min(axis=0))
    return np.asarray(points[apart[np.argsort(-heights[0, apart])[:_MOST_MODES]]])


def _missed(
    model: Model,
    coordinates: Coordinates,
    rows: Array,
    heights: Array,
    scale: Array,
    allowance: float,
    rng: "np.random.Generator",
) -> Iterator[Dense]:
    """Modes that short climbs from spread starts find, where no draw is and where some should be."""
    density, columns = coordinates.density, np.ascontiguousarray(rows.T)
    dim, centre, low, high = len(columns), columns.mean(axis=1), columns.min(axis=1), columns.max(axis=1)
    count = int(np.clip(allowance / _CLIMB, _FEWEST_STARTS, _MOST_STARTS))
    starts = np.concatenate([-rows[-1:], peaks.spread_starts(centre, count, rng)])
    ends = peaks.climb(density, starts, _CLIMB, 1e-3, scale, memory=6)
    # A much lower peak would need a vast width to matter.
    least = heights.mean() - 20 - 2 * dim
    away = [end.position for end in ends if end.height > least and ((end.position < low) | (end.position > high)).any()]
    ends = peaks.climb(density, np.array(away[:_MOST_MODES]), _LONG_CLIMB, 1e-6, scale) if away else []
    ends = [end for end in ends if ((end.position < low) | (end.position > high)).any()]
    if len(hinted := _beyond_valleys(model, coordinates, rows[-1])):  # These may lie within the reach of heavy tails.
        ends += [end for end in peaks.climb(density, hinted, _LONG_CLIMB, 1e-6, scale) if end.height > least]
    for shape in peaks.distinct(density, ends, _MOST_MODES):
        # No distribution with the draws' covariance has more entropy than the normal, so this errs on the high side.
        mass = heights.mean() + Dense.of(rows).log_volume + dim * (1 + math.log(2 * math.pi)) / 2
        is_empty = np.square(shape.scores(rows)).sum(axis=1).min() > dim + 2 * math.sqrt(2 * dim)
        if is_empty and peaks.log_mass(density, shape, rng) > mass + _MATTERS:
            yield shape
