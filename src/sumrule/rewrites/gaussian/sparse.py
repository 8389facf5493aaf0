"""Integrates out any Gaussian block, by a sparse QR factorisation.

For rows A z + b with A = QR, the integral of exp(-|A z + b|^2 / 2) is (2 pi)^(n/2) exp(-RSS / 2) / det R.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.rewrites.affine import Entries
from sumrule.rewrites.affine.form import flat, positions
from sumrule.rewrites.gaussian import ordering
from sumrule.rewrites.gaussian.fronts import orthogonalised
from sumrule.rewrites.gaussian.ordering import Batch, Pattern, Plan
from sumrule.rewrites.gaussian.pooling import pooled
from sumrule.rewrites.gaussian.scales import constant_term, known, spread_terms
from sumrule.rewrites.gaussian.system import Band
from sumrule.rewrites.terms import Term


class Factorisation:
    def __init__(self, pieces: Sequence[Entries], size: int, plan: Plan) -> None:
        self.pieces, self.size, self.plan = pieces, size, plan
        self.uppers: list[Node] = []
        self.rests: list[Node] = []
        for batch in plan.batches:
            fronts = self._assembled(batch.entries, batch.positions, batch.shape, batch.units)
            upper, rest = orthogonalised(fronts, batch.pivots, batch.compresses)
            self.uppers.append(upper)
            self.rests.append(rest)

    def _assembled(self, entries: Pattern, places: Array, shape: Any, units: Any = ()) -> Node:
        """Known multiples of one number are added as whole arrays, which needs no index; the others are scattered."""
        length = math.prod(shape)
        base, multiples, scattered = np.bincount(np.asarray(units, int), minlength=length).astype(float), [], []
        for origin in np.flatnonzero(np.bincount(entries.origin)).tolist():
            index, at = entries.index[entries.origin == origin], places[entries.origin == origin]
            if origin >= len(self.pieces):
                scattered.append((at, flat(self.rests[origin - len(self.pieces)], index)))
                continue
            piece = self.pieces[origin]
            if piece.factor is None:
                base += np.bincount(at, piece.values[index], length)
            elif not piece.factor.shape and length <= 32 * len(at):
                multiples.append(known(np.bincount(at, piece.values[index], length)) * piece.factor)
            else:
                factor = flat(piece.factor, piece.picks[index]) if piece.factor.shape else piece.factor
                scattered.append((at, known(piece.values[index]) * factor))
        total: Any = sum(multiples, known(base) if base.any() or not multiples else 0.0)
        if scattered:
            targets, values = zip(*scattered, strict=True)
            total = graph.scatter(total, [np.concatenate(targets)], graph.concatenate(values), add=True)
        return graph.reshape(total, shape)

    def pivots(self) -> Iterator[tuple[Array, Node]]:
        """For each batch, the elements that it eliminates and their diagonal entries of R."""
        for batch, upper in zip(self.plan.batches, self.uppers, strict=True):
            steps = np.arange(batch.pivots)
            yield batch.columns[: batch.pivots].ravel(), flat(upper, positions(upper.shape)[steps, steps].ravel())

    def residual(self) -> Node:
        rows = np.unique(self.plan.left.rows, return_inverse=True)[1]
        return self._assembled(self.plan.left, rows, (rows.max() + 1,))

    def _blocks(self) -> Iterator[tuple[Batch, Node, Node]]:
        """From the last batch to the first: R's rows in each front, split after the pivots' own triangle."""
        for batch, upper in zip(reversed(self.plan.batches), reversed(self.uppers), strict=True):
            at = np.moveaxis(positions(upper.shape)[: batch.pivots], -1, 0)
            yield batch, flat(upper, at[..., : batch.pivots]), flat(upper, at[..., batch.pivots :])

    def solved(self, noise: Node | None = None) -> Node:
        """The mean; with standard Normal noise, a draw."""
        x = known(np.arange(self.size + 2) == self.size)
        for batch, triangle, border in self._blocks():
            own, others = np.split(batch.columns.T, [batch.pivots], axis=1)
            right = -graph.total(border * flat(x, others[:, None, :]), -1)
            right = right if noise is None else right + flat(noise, np.minimum(own, self.size - 1))
            solution = linalg.solve_triangular(triangle, graph.expand_dims(right, -1), lower=False)
            is_real = own < self.size
            x = graph.scatter(x, [own[is_real]], flat(solution, np.flatnonzero(is_real)))
        return graph.section(x, 0, self.size)

    def variances(self) -> Node:
        """Takahashi's recurrence: a front's covariances follow from those of its border, which later fronts hold."""
        pool, stride = known(np.zeros(1)), self.size + 2
        keys, slots = np.array([-1]), np.zeros(1, int)  # Where the pool has each pair of elements.
        for batch, triangle, border in self._blocks():
            own, others = np.split(batch.columns[:-1].T, [batch.pivots], axis=1)
            inverse = linalg.solve_triangular(triangle, np.eye(batch.pivots), lower=False)
            blocks = [(inverse @ graph.matrix_transpose(inverse), own)]
            if others.size:
                wanted, order = _pairs(others, others, stride), np.argsort(keys)
                found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
                gain = inverse @ graph.section(border, 0, others.shape[1], -1)
                cross = -(gain @ flat(pool, np.where(keys[found] == wanted, slots[found], 0)))
                blocks = [(blocks[0][0] - cross @ graph.matrix_transpose(gain), own), (cross, others)]
            for block, columns in blocks:
                is_real = (own[:, :, None] < self.size) & (columns[:, None, :] < self.size)
                keys = np.append(keys, _pairs(own, columns, stride)[is_real])
                slots = np.append(slots, pool.size + np.flatnonzero(is_real))
                pool = graph.concatenate([pool, graph.reshape(block, [-1])])
        order = np.argsort(keys)
        return flat(pool, slots[order[np.searchsorted(keys[order], np.arange(self.size) * (stride + 1))]])


def _pairs(rows: Array, columns: Array, stride: int) -> Array:
    a, b = rows[:, :, None], columns[:, None, :]
    return np.asarray(np.minimum(a, b) * stride + np.maximum(a, b))


@dataclass(eq=False)
class Sparse:
    bands: Sequence[Band]
    pieces: Sequence[Entries]
    size: int
    plan: Plan

    @functools.cached_property
    def factorisation(self) -> Factorisation:
        return Factorisation(self.pieces, self.size, self.plan)

    def _for_the_integral(self) -> tuple[Factorisation, Array]:
        """With a weight for each element's pivot."""
        fewer = pooled(self.pieces, self.size, self.plan)
        if fewer and (plan := ordering.plan(fewer[0], self.size)):
            return Factorisation(fewer[0], self.size, plan), fewer[1]
        return self.factorisation, np.ones(self.size + 2)

    def terms(self) -> list[Term]:
        like, (factorisation, weights) = self.bands[-1].rows.term, self._for_the_integral()
        terms = [Term.of(-0.5 * ops.square(factorisation.residual()), like.name, like.span)]
        for elements, pivots in factorisation.pivots():
            # A pivot is 0 only by underflow, at a scale so large that the point has no weight.
            density = ops.where(pivots > 0.0, -log(pivots), -math.inf)
            terms.append(replace(like, density=density, weight=weights[elements]))
        for band in self.bands:
            terms += spread_terms(band.rows.term, band.rows.scale.node, 0.0 * band.counts, band.counts)
        return [*terms, constant_term(like, self.size * HALF_LOG_TWO_PI)]

    def draw(self, stream: Node) -> Node:
        return self.factorisation.solved(graph.random(NORMAL, graph.broadcast_to(stream, [self.size])))

    def moments(self) -> tuple[Node, Node]:
        return self.factorisation.solved(), self.factorisation.variances()
