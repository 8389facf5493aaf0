"""Points at which to look for mass, on the scales of the priors and of the data."""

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
    site, position = owners(model)[coordinate], element_position(model, coordinate)
    constraint = site.constraint
    if not isinstance(constraint, Interval):
        return None
    is_affine = isinstance(constraint, Affine)
    parts = [vars(constraint)[name] for name in (("offset", "multiplier") if is_affine else ("lower", "upper"))]
    if any(part.free for part in parts):
        return None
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
    return _thinned(values[np.diff(values, prepend=-np.inf) > 0], _MOST_LANDMARKS)


def _thinned(values: Array, count: int) -> Array:
    return values if len(values) <= count else np.sort(values)[np.linspace(0, len(values) - 1, count).astype(int)]


def scan(model: Model, count: int, rng: "np.random.Generator") -> Array:
    """(point, coordinate). Each coordinate is near 0, or of any magnitude, or at a landmark."""
    numbers, marks = _landmarks(model), []
    for coordinate in range(model.dim):
        constraint = element_range(model, coordinate)
        free = numbers if constraint is None else constraint.unconstrain(graph.constant(numbers)).value
        marks.append(np.append(free[np.isfinite(free)], 0.0))
    columns = []
    for own, farthest in zip(marks, reach(model), strict=True):
        wide = np.sinh(rng.uniform(-12, 12, count)) if farthest == _FARTHEST_REAL else rng.uniform(-12, 12, count)
        columns.append(
            np.choose(rng.integers(3, size=count), [rng.uniform(-3, 3, count), wide, rng.choice(own, count)])
        )
    each = int((2 * _MOST_LANDMARKS) ** (1 / model.dim))
    crossings = list(itertools.product(*(_thinned(own, each) for own in marks)))
    return np.vstack([np.transpose(columns), crossings])
