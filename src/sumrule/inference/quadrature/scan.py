"""Points at which to look for mass, on the scales of the priors and of the data."""

import functools
import itertools
import math

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array
from sumrule.distributions.constraints import Affine, Interval
from sumrule.models import Model, Unknown

_MOST_LANDMARKS = 256
# Free numbers beyond these cannot be told apart once they are transformed, or overflow when squared.
_FARTHEST_REAL, _FARTHEST_LOG = 1e50, 300.0


def owners(model: Model) -> list[Unknown]:
    """The unknown of each coordinate."""
    return [site for site in model.unknowns for _ in range(model.dim)[model.coordinates[site.name]]]


def element_range(model: Model, coordinate: int) -> Interval | None:
    """If the coordinate stands for one element, whatever the other coordinates are, that element's constraint."""
    site = owners(model)[coordinate]
    constraint = site.constraint
    if not isinstance(constraint, Interval):
        return None
    is_affine = isinstance(constraint, Affine)
    parts = [vars(constraint)[name] for name in (("offset", "multiplier") if is_affine else ("lower", "upper"))]
    if any(part.free for part in parts):
        return None
    if not any(part.shape or not part.literal for part in parts):
        return constraint
    position = element_position(model, coordinate)
    first, second = (float(np.broadcast_to(part.value, site.value.shape).flat[position]) for part in parts)  # type: ignore[arg-type]
    return Affine(first, second) if is_affine else Interval(first, second)


def element_position(model: Model, coordinate: int) -> int:
    """In row-major order, among the free numbers of its unknown."""
    site = owners(model)[coordinate]
    shape = site.constraint.free_shape(site.value.shape)
    positions = np.arange(math.prod(shape)).reshape(shape).transpose(site.order)  # type: ignore[arg-type]
    return int(positions.flat[coordinate - model.coordinates[site.name].start])


def reach(model: Model) -> Array:
    """For each coordinate, how far from 0 the density can be trusted."""

    def of(coordinate: int, site: Unknown) -> float:
        constraint = element_range(model, coordinate) or site.constraint
        is_real = constraint.limits() == (-math.inf, math.inf)
        if isinstance(constraint, Interval):
            is_real &= not (constraint.lower.free or constraint.upper.free)
        return _FARTHEST_REAL if is_real else _FARTHEST_LOG

    return np.array([of(*pair) for pair in enumerate(owners(model))])


def _landmarks(model: Model) -> Array:
    """The numbers that the model holds: a narrow peak is likely to be at one of them."""
    nodes = graph.walk([term for _, term in model.terms], lambda node: bool(node.free))
    known = [node.value.ravel() for node in nodes if not node.free and node.type is not ops.BOOL and node.size]
    values = np.sort(np.concatenate([[0.0], *(_thinned(x, _MOST_LANDMARKS // 4) for x in known)]))
    values = values[np.isfinite(values)]
    return _thinned(np.concatenate([values[:1], values[1:][values[1:] > values[:-1]]]), _MOST_LANDMARKS)


def _thinned(values: Array, count: int) -> Array:
    return values if len(values) <= count else np.sort(values)[np.linspace(0, len(values) - 1, count).astype(int)]


def scan(model: Model, reaches: Array, count: int, seed: int) -> Array:
    """(point, coordinate). Each coordinate is near 0, or of any magnitude, or at a landmark."""
    numbers, marks, columns = _landmarks(model), [], []
    for coordinate, farthest in enumerate(reaches):
        constraint = element_range(model, coordinate)
        free = numbers if constraint is None else constraint.unconstrain(graph.constant(numbers)).value
        own = np.concatenate([free[np.isfinite(free)], [0.0]])
        column, places, shares = _scatter(count, bool(farthest == _FARTHEST_REAL), (seed, coordinate))
        if model.dim == 1:  # Each landmark once is enough.
            return np.concatenate([np.delete(column, places), own])[:, None]
        columns.append(column.copy())
        columns[-1][places] = own[(shares * len(own)).astype(int)]
        marks.append(_thinned(own, int((2 * _MOST_LANDMARKS) ** (1 / model.dim))).tolist())
    return np.concatenate([np.array(columns).T, list(itertools.product(*marks))])


@functools.lru_cache(16)
def _scatter(count: int, is_real: bool, seed: tuple[int, int]) -> tuple[Array, Array, Array]:
    """One coordinate's values; where landmarks are to replace them; and how far along the landmarks to look."""
    rng = np.random.Generator(np.random.SFC64(seed))
    kinds, wide = rng.integers(3, size=count), rng.uniform(-12, 12, count)
    column = np.where(kinds == 0, rng.uniform(-3, 3, count), np.sinh(wide) if is_real else wide)
    return column, (places := np.flatnonzero(kinds == 2)), rng.random(len(places))
