"""Folds many Normal rows into a few.

If the mean is a known matrix Z times any nodes t, and Z = QR, then |y - Z t|^2 = |Q'y - R t|^2 + RSS. Rows that read
the same elements form a group with its own factor, and the columns that every row reads share one.
"""

import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import LogNormal, Normal
from sumrule.rewrites.affine import Affine, Expansion
from sumrule.rewrites.affine.form import flat
from sumrule.rewrites.gaussian.block import is_small_regression
from sumrule.rewrites.gaussian.scales import Scale, by_row, constant_term, known, normal_term, spread_terms
from sumrule.rewrites.problem import Problem
from sumrule.rewrites.terms import Term

_FEWEST_ROWS = 16
_MOST_GROUPED, _MOST_SHARED = 32, 2000  # Columns.
_CHUNK = 2**15  # Numbers that are factorised at once, to stay in the cache.
_ROUNDING = 1e-14  # In proportion to its column, an entry this small is what is left of an exact 0.

_unfoldable: "weakref.WeakSet[Term]" = weakref.WeakSet()


class _Columns(NamedTuple):
    """The sum over slots of ``values * source.flat[picks]``. Shared columns have one row of picks."""

    source: Node
    picks: Array
    values: Array


def fold_large_affine(problem: Problem) -> Problem | None:
    """A small regression is integrated out as it stands, in less time than folding it would take."""
    return None if is_small_regression(problem) else fold_affine(problem)


def fold_affine(problem: Problem) -> Problem | None:
    for term in problem.terms:
        if term not in _unfoldable:
            with graph.at(term.span):
                folded = _folded(term)
            if folded:
                terms, before, after = folded
                note = (
                    f"{term.name}: {before:,} Normal rows are linear in the unknowns, "
                    f"so {after:,} combination{'s' * (after != 1)} of them and a sum of squares are sufficient."
                )
                return problem.rewritten([term], terms, note)
            _unfoldable.add(term)
    return None


def _folded(term: Term) -> tuple[list[Term], int, int] | None:
    statement, shape = term.statement, term.density.shape
    if statement is None or type(statement.distribution) not in (Normal, LogNormal) or not graph.is_static(shape):
        return None
    value, family = statement
    if value.kind is Kind.VARIABLE and value.size == term.density.size:  # A prior: each row has its own unknown.
        return None
    count = int(np.count_nonzero(term.weights))
    if count < _FEWEST_ROWS or (term.weight < 0).any() or (isinstance(family, LogNormal) and value.free):
        return None
    rows = slice(None) if count == term.density.size else np.flatnonzero(term.weights)
    weights, scale = by_row(term.weight, shape)[rows], Scale.of(family.parameters["scale"], shape, rows)
    with np.errstate(all="ignore"):
        constant = -weights @ np.log(scale.known)
        if isinstance(family, LogNormal):
            value = known(np.log(value.value))
            constant -= weights @ by_row(value.value, shape)[rows]
        form = Expansion().of(graph.broadcast_to(family.parameters["loc"] - value, shape))
        if form.constant.free or not np.isfinite(constant):
            return None
        folded = _Fold(term, form, rows, weights, scale).terms()
    return folded and ([*folded[0], constant_term(term, constant)], count, folded[1])


class _Fold:
    def __init__(self, term: Term, form: Affine, rows: Array | slice, weights: Array, scale: Scale) -> None:
        self.term, self.weights, self.scale = term, weights, scale
        self.multiplier = np.sqrt(weights) / scale.known
        self.grouped: list[_Columns] = []
        self.shared: list[_Columns] = []
        for part in form.parts:
            part = part.reshaped(form.shape, (term.density.size,))
            picks = part.columns[rows] if len(part.columns) > 1 else part.columns
            values = np.broadcast_to(part.values, (term.density.size, part.width))[rows]
            # Rows of different scales cannot be mixed, so then every column belongs to the groups.
            same, used = (picks == picks[0]).all(0) & (not scale.node.shape), _is_used(values)
            for chosen, found, these in ((same & used, self.shared, picks[:1]), (~same & used, self.grouped, picks)):
                if chosen.any():
                    slots = slice(None) if chosen.all() else chosen
                    found.append(_Columns(part.source, these[:, slots], values[:, slots]))
        self.response = -by_row(form.constant.value, form.shape)[rows]
        self.own, self.common = (sum(x.values.shape[1] for x in found) for found in (self.grouped, self.shared))

    def table(self, rows: slice) -> Array:
        """The weighted columns and then the response, one in each row of the result."""
        blocks = [x.values[rows].T for x in (*self.grouped, *self.shared)]
        table = np.concatenate([*blocks, self.response[None, rows]])
        table *= self.multiplier[rows]
        return table

    def terms(self) -> tuple[list[Term], int] | None:
        """The new terms and their rows, if there are at most half as many."""
        count, width = len(self.response), self.common + 1
        if self.own > _MOST_GROUPED or self.common > min(_MOST_SHARED, count // 2):
            return None
        step = max(_CHUNK // width, 8 * width)
        if not self.own and not self.scale.node.shape:
            upper = _triangle(self.table(slice(start, start + step)) for start in range(0, count, step))
            return self._with_shared(upper, np.linalg.norm(upper, axis=0), None)
        group, leaders = _groups([self.scale.picks, *(picks for x in self.grouped for picks in x.picks.T)], count)
        if len(leaders) > count // 2:
            return None
        table = self.table(slice(None))
        norms = np.sqrt(np.einsum("ij,ij->i", table, table))
        factors = _project(table, self.own, group)
        of_group, pivot = np.nonzero(np.einsum("jjg->gj", factors[:, : self.own]))
        local = factors[pivot, :, of_group], leaders[of_group]
        if not self.scale.node.shape:
            upper = _triangle(table[self.own :, start : start + step] for start in range(0, count, step))
            return self._with_shared(upper, norms[self.own :], local)
        if len(pivot) + len(leaders) > count * 3 // 4 or not np.isfinite(norms).all():
            return None
        picks, size = self.scale.picks, self.scale.node.size
        counts = np.bincount(picks, self.weights, size) - np.bincount(picks[local[1]], minlength=size)
        spread = spread_terms(self.term, self.scale.node, np.bincount(picks, table[-1] ** 2, size), counts)
        return [*self._of_groups(*local, np.zeros(0), None), *spread], len(pivot)

    def _with_shared(
        self, upper: Array, norms: Array, local: tuple[Array, Array] | None
    ) -> tuple[list[Term], int] | None:
        if not np.isfinite(upper).all():
            return None
        matrix = np.where(abs(upper) > _ROUNDING * norms, upper, 0.0)[:, :-1]
        kept = matrix.any(1)
        matrix, response, rows = matrix[kept], upper[kept, -1], int(kept.sum()) + (len(local[1]) if local else 0)
        if rows > len(self.response) // 2:
            return None
        terms = spread_terms(self.term, self.scale.node, np.sum(upper[~kept, -1] ** 2), self.weights.sum() - rows)
        # About a least-squares point the rows are small near the mode, and so is their rounding.
        lengths = np.where(norms[:-1] > 0, norms[:-1], 1.0)
        centre = np.linalg.lstsq(matrix / lengths, response, rcond=1e-8)[0] / lengths
        shift = None
        if self.shared:
            shift = graph.concatenate([flat(x.source, x.picks[0]) for x in self.shared]) - known(centre)
        if kept.any():
            loc = known(matrix) @ shift
            terms.append(normal_term(self.term, known(response - matrix @ centre), loc, self.scale.node))
        return [*(self._of_groups(*local, centre, shift) if local else ()), *terms], rows

    def _of_groups(self, factors: Array, leaders: Array, centre: Array, shift: Node | None) -> list[Term]:
        """The groups' rows. Each reads the same elements as its leader, a row of the data."""
        if not len(leaders):
            return []
        slots = [(x.source, picks) for x in self.grouped for picks in x.picks.T]
        products = [
            known(factors[:, k]) * flat(source, picks[leaders % len(picks)]) for k, (source, picks) in enumerate(slots)
        ]
        matrix = factors[:, self.own : -1]
        loc = sum(products, 0.0 if shift is None else known(matrix) @ shift)
        scale = flat(self.scale.node, self.scale.picks[leaders]) if self.scale.node.shape else self.scale.node
        return [normal_term(self.term, known(factors[:, -1] - matrix @ centre), loc, scale)]


def _is_used(values: Array) -> Array:
    used = values[:64].any(0)
    return np.asarray(used if used.all() else values.any(0))


def _triangle(chunks: Iterator[Array]) -> Array:
    """The R of a tall matrix's QR factorisation, from its transpose in pieces."""
    uppers = [np.linalg.qr(chunk.T, mode="r") for chunk in chunks]
    return np.asarray(uppers[0] if len(uppers) == 1 else np.linalg.qr(np.concatenate(uppers), mode="r"))


def _groups(keys: Sequence[Array], count: int) -> tuple[Array, Array]:
    """Numbers the distinct combinations of keys. Also gives one row of each."""
    group, leaders = np.zeros(count, int), np.zeros(1, int)
    for key in keys:
        if len(key) == count and (key != key[leaders][group]).any():
            combined = group * (key.max() + 1) + key
            if combined.max() < 4 * count:
                group = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
            else:
                group = np.unique(combined, return_inverse=True)[1]
            leaders = np.empty(group.max() + 1, int)
            leaders[group] = np.arange(count)
    return group, leaders


def _project(table: Array, pivots: int, group: Array) -> Array:
    """Gram-Schmidt within all groups at once. The first columns are taken out of the later ones, in place."""
    norms = np.sqrt([np.bincount(group, column * column) for column in table])
    factors = np.zeros((pivots, *norms.shape))
    for j in range(pivots):
        length = np.sqrt(np.bincount(group, table[j] * table[j]))
        factors[j, j] = np.where(length > _ROUNDING * norms[j], length, 0.0)
        unit = table[j] * np.where(factors[j, j] > 0, 1 / length, 0.0)[group]
        for k in [*range(j + 1, len(table))] * 2:  # The second pass removes the rounding of long sums.
            along = np.bincount(group, unit * table[k])
            table[k] -= along[group] * unit
            factors[j, k] += along
    return np.where(abs(factors) > _ROUNDING * norms, factors, 0.0)
