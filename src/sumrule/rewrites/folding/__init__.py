"""Fold rows that a term cannot tell apart into one, so that its cost does not grow with their number."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph.axes import rows_of
from sumrule.distributions import Beta, Gamma
from sumrule.rewrites.folding.rows import RowMap
from sumrule.rewrites.folding.statistics import MERGES, Sample, sizes_apart
from sumrule.rewrites.problem import Problem
from sumrule.rewrites.terms import Term

__all__ = ["fold_rows"]

_FEWEST_ROWS = 32  # Fewer cost next to nothing as they are.


class _Folded(NamedTuple):
    terms: list[Term]
    rows: int
    means: str


def fold_rows(problem: Problem) -> Problem | None:
    """The sum of f(row) over rows is the sum of count * f(row) over distinct rows."""
    smaller = problem
    for term in problem.terms:
        shape: Any = term.density.shape
        if not term.density.free or not graph.is_static(shape) or max(shape, default=0) < _FEWEST_ROWS:
            continue
        axis = shape.index(max(shape))
        with graph.at(term.span):
            folded = _into_statistics(term, axis, shape[axis]) or _into_weights(term, axis, shape[axis])
        if folded:
            note = f"{term.name}: {shape[axis]:,} rows are folded into {folded.rows:,}, {folded.means}."
            smaller = smaller.rewritten([term], folded.terms, note, checked=True)
    return None if smaller is problem else smaller


def _into_weights(term: Term, axis: int, length: int) -> _Folded | None:
    rows = RowMap([(term.density, axis)], length)
    # Weights of both signs could add up to 0, which would leave out a row that is impossible.
    if term.weight.min() < 0 < term.weight.max() or (groups := rows.groups()) is None:
        return None
    folded = replace(term, density=rows.at(groups.first)[0], weight=groups.total(term.weights, axis))
    return _Folded([folded], len(groups.first), "each weighted by how often it occurs")


def _into_statistics(term: Term, axis: int, length: int) -> _Folded | None:
    statement, shape = term.statement, term.weights.shape
    if statement is None or statement.value.free or type(statement.distribution) not in MERGES:
        return None
    value, family = statement
    if (apart := sizes_apart(family)) is None:
        return None
    shared, sizes = apart
    rows = RowMap([rows_of(node, len(shape) - 1 - axis) for node in shared.nodes()], length)
    if (groups := rows.groups()) is None or not _is_ordinary(term):
        return None
    values, sizes = (np.broadcast_to(np.asarray(x, float), shape) for x in (value.value, sizes))
    parts = MERGES[type(family)](Sample(values, sizes, term.weights, groups, axis), shared.on(rows.at(groups.first)))
    terms = [replace(term, density=graph.cast(node, ops.FLOAT), weight=np.asarray(weight)) for node, weight in parts]
    return _Folded(terms, len(groups.first), f"by the sufficient statistics of {family.name}")


def _is_ordinary(term: Term) -> bool:
    """Do the weights count rows, and do all values have finite statistics?"""
    assert term.statement is not None
    value, family = term.statement
    on_edge = isinstance(family, Beta | Gamma) and np.isin(value.value, family.support.limits()).any()
    counts_rows = term.weight.min() >= 0 and not (family.discrete and (term.weight % 1).any())
    return bool(counts_rows and not on_edge and family.support.holds(value).value.all())
