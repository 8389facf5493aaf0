"""Pools groups of the same design, so that their integral costs the designs and not the groups.

Take m fronts that are alike but for the known numbers outside their pivots' columns, s in each. An orthogonal change
of variables across them turns that m by s table into its R factor. Then s fronts hold all the data, and the other
m - s have only their determinant to add, which one of them can stand for.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.rewrites.affine import Entries
from sumrule.rewrites.gaussian.ordering import Batch, Plan

_FEWEST_FRONTS = 100
_ROUNDING_BITS = 5  # Of a coefficient, which may differ with the order in which a group's rows were summed.


def pooled(pieces: Sequence[Entries], size: int, plan: Plan) -> tuple[list[Entries], Array] | None:
    """Fewer rows with the same integral, if each element's log pivot is counted as often as its weight says."""
    batches = [x for x in plan.batches if x.shape[2] >= _FEWEST_FRONTS and x.entries.origin.max() < len(pieces)]
    if not batches:
        return None
    starts = np.cumsum([0, *(len(piece.rows) for piece in pieces)])
    values, picks = (np.concatenate(parts) for parts in zip(*((x.values, x.picks) for x in pieces), strict=True))
    weights = np.ones(size + 2)
    for batch in batches:
        entries = starts[batch.entries.origin] + batch.entries.index
        is_data = batch.positions >= batch.pivots * batch.shape[1] * batch.shape[2]
        for fronts, table in _alike(batch, is_data, values[entries], picks[entries]):
            data = entries[table[:, is_data[table[0]]]]
            kept = data.shape[1]
            if len(fronts) > kept + 1:
                values[data[:kept]] = np.linalg.qr(values[data], mode="r")
                values[data[kept]], values[entries[table[kept + 1 :]]] = 0.0, 0.0
                weights[batch.columns[: batch.pivots, fronts[kept]]] = len(fronts) - kept
    if np.count_nonzero(values) > len(values) * 2 // 3:
        return None
    parts = zip(pieces, np.split(values, starts[1:-1]), strict=True)
    return [piece._replace(values=part).only(part != 0) for piece, part in parts if part.any()], weights


def _alike(batch: Batch, is_data: Array, values: Array, picks: Array) -> Iterator[tuple[Array, Array]]:
    """Fronts of one design, and a table of their entries in which like entries are in one column."""
    place, row, front = np.unravel_index(batch.positions, batch.shape)
    coefficient = (values.view(np.int64) + (1 << _ROUNDING_BITS - 1)) >> _ROUNDING_BITS
    what = np.where(is_data, batch.entries.columns, coefficient)
    marks = _hashed(np.where(is_data, -1, place), row, batch.entries.origin, picks, what)
    order, counts = np.lexsort((marks, front)), np.bincount(front)
    firsts = np.cumsum(counts) - counts
    designs = np.add.reduceat(marks[order], firsts)
    by_design = np.argsort(designs, kind="stable")
    edges = np.flatnonzero(np.r_[True, np.diff(designs[by_design]) != 0, True])
    for k in np.flatnonzero(np.diff(edges) > 2):
        fronts = by_design[edges[k] : edges[k + 1]]
        yield fronts, order[firsts[fronts, None] + np.arange(counts[fronts[0]])]


def _hashed(*keys: Array) -> Array:
    """64 well-mixed bits for each combination of keys, with the constants of SplitMix64."""
    state = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        state += key.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(odd)
    return state
