"""Where a model itself suggests that a mode may be. In many dimensions no blind search finds a narrow one."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, is_op
from sumrule.compiler.graph.evaluate import compute
from sumrule.distributions.constraints import Interval
from sumrule.distributions.derived import Mixture
from sumrule.models import Model

_MOST_OF_ONE, _MOST = 8, 128
_VIEWS = (Kind.RESHAPE, Kind.TRANSPOSE, Kind.BROADCAST, Kind.GATHER)


def landmarks(model: Model, base: Array) -> Array:
    """Copies of ``base``, in which unknowns are moved to known values that a mixture or a formula compares them with.

    The first move all such unknowns together, each to its first value, its second and so on. The rest move one each.
    """
    terms = [t for t in model.split_terms if not t.statement or isinstance(t.statement.distribution, Mixture)]
    sites = [x for x in model.unknowns if isinstance(x.constraint, Interval) and x.name in model.coordinates]
    sites = [x for x in sites if x.value.size and not any(node.free for node in x.constraint.nodes())]
    if not terms or not sites:
        return np.empty((0, model.dim))
    slots = {site.variable: model.slots(site.name) for site in sites}
    places = collections.defaultdict[tuple[int, ...], list[tuple[Array, Array]]](list)
    for part, known in _comparisons([term.density for term in terms], dict(slots)):
        places[tuple(part.flat)] += [(part.ravel(), row) for row in _rows(known, part.size)]
    moves = [*itertools.zip_longest(*places.values()), *([x] for own in places.values() for x in own)]
    values = np.full((len(moves := moves[:_MOST]), model.dim), np.nan)
    for row, together in zip(values, moves, strict=True):
        for part, place in filter(None, together):
            row[part] = place
    for site in sites:
        if np.isfinite(own := values[:, slots[site.variable]]).any():
            values[:, slots[site.variable]] = site.constraint.unconstrain(graph.constant(own)).value
    return np.unique(np.where(np.isfinite(values), values, base), axis=0)


def _comparisons(outputs: list[Node], slots: dict[Node, Array]) -> Iterator[tuple[Array, Array]]:
    """Coordinates, and known values that meet them in a difference or among the arguments of a distribution."""
    for node in graph.walk(outputs, lambda node: bool(node.free)):
        if not node.free or not node.args or not graph.is_static(node.shape):
            continue
        first, *others = node.args
        if first in slots and node.kind is Kind.REQUIRE and first.shape == node.shape:
            slots[node] = slots[first]
        elif first in slots and node.kind in _VIEWS and all(x.value is not None for x in others):
            slots[node] = compute(node, [slots[first], *(x.value for x in others)], node.shape)  # type: ignore[arg-type]
        elif node.kind is Kind.MACRO or is_op(node, ops.subtract) or is_op(node, ops.add):
            sign = -1.0 if is_op(node, ops.add) else 1.0
            for unknown, known in itertools.permutations(node.args, 2):
                if unknown in slots and unknown.size and known.value is not None and known.size:
                    yield slots[unknown], sign * known.value


def _rows(known: Array, size: int) -> Array:
    """Alternatives for so many elements. Several may be stacked, on the first axis or on the last."""
    if known.size % size:
        rows = known.reshape(-1, 1)
    elif size > 1 and known.size > size:
        rows = np.concatenate([known.reshape(-1, size), known.reshape(size, -1).T])
    else:
        rows = known.reshape(-1, size)
    return np.asarray(rows[:: 1 + (len(rows) - 1) // _MOST_OF_ONE])
