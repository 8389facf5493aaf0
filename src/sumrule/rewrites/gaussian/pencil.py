"""Integrates out a block whose coefficients are known and whose rows have at most two scales, as in a regression.

One change of variables makes both sets of rows diagonal (the generalised singular value decomposition, here by way of
Van Loan's CS decomposition). What remains is one Normal statement for each direction, whatever the scales are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.rewrites.affine.form import flat
from sumrule.rewrites.gaussian.scales import ONE, constant_term, known, normal_term, spread_terms
from sumrule.rewrites.gaussian.system import Band
from sumrule.rewrites.terms import Term

_ALWAYS_DENSE, _MOST_WORK = 64, 4e9
_WIDEST_IMBALANCE = 1e8  # Beyond this, one set's columns would be lost in the rounding of the other's.
_ROUNDING = 1e-14


class _Side(NamedTuple):
    """The rows ``matrix @ z + offset`` that share a scale."""

    like: Term
    scale: Node
    matrix: Array
    offset: Node
    normalisers: float


def _side(bands: Sequence[Band], size: int) -> _Side:
    matrices, offsets = [], []
    for rows, found in bands:
        table, offset = np.zeros((len(rows.active), size + 1)), None
        for entries in found:
            if entries.factor is None:
                np.add.at(table, (entries.rows, entries.columns), entries.values)
            else:
                offset = known(entries.values) * flat(entries.factor, entries.picks)
        matrices.append(table[:, :-1])
        offsets.append(known(table[:, -1]) if offset is None else offset)
    first, count = bands[0].rows, sum(band.counts.sum() for band in bands)
    return _Side(first.term, first.scale.node, np.concatenate(matrices), graph.concatenate(offsets), count)


class Pencil:
    @staticmethod
    def suits(bands: Sequence[Band], size: int) -> bool:
        scales = {band.rows.scale.node for band in bands}
        entries = [x for band in bands for x in band.entries if x.columns[0] < size]
        if len(scales) > 2 or any(scale.shape for scale in scales) or any(x.factor is not None for x in entries):
            return False
        count, nonzeros = sum(len(band.rows.active) for band in bands), sum(len(x.rows) for x in entries)
        is_sparse = size > _ALWAYS_DENSE and count * size > 8 * nonzeros
        # Offsets that are unknown have to be rotated at every evaluation.
        is_costly = count * size > 8 * nonzeros + 4096 and any(band.rows.residual.constant.free for band in bands)
        return not is_sparse and not is_costly and count * size * size <= _MOST_WORK

    @classmethod
    def of(cls, bands: Sequence[Band], size: int) -> "Pencil | None":
        """For rows that suit it and have full rank. None if it would not be accurate."""
        scales = dict.fromkeys(band.rows.scale.node for band in bands)
        sides = [_side([band for band in bands if band.rows.scale.node is scale], size) for scale in scales]
        if len(sides) == 1:
            sides.append(_Side(sides[0].like, ONE, np.zeros((0, size)), known(np.zeros(0)), 0.0))
        first, second = (np.linalg.norm(side.matrix, axis=0) for side in sides)
        both = (first > 0) & (second > 0)
        ratios = np.log(first[both] / second[both]) if both.any() else np.zeros(1)
        if np.ptp(ratios) > np.log(_WIDEST_IMBALANCE):
            return None
        return cls(sides, (1.0, float(np.exp((ratios.max() + ratios.min()) / 2))))

    def __init__(self, sides: Sequence[_Side], balance: Sequence[float]) -> None:
        """With z = ``basis`` x, each side's rows are ``directions * gains`` x + offset, over its balanced scale."""
        self.sides, self.balance = sides, balance
        stacked = np.concatenate([side.matrix * factor for side, factor in zip(sides, balance, strict=True)])
        lengths = np.linalg.norm(stacked, axis=0)
        order = np.argsort(-abs(stacked / lengths).max(1))  # Large rows first, which keeps the small ones accurate.
        orthogonal, upper = np.linalg.qr(stacked[order] / lengths)
        halves = np.split(orthogonal[np.argsort(order)], [len(sides[0].matrix)])
        rotation = _cosine_sine(*halves)
        self.basis = np.linalg.solve(upper, rotation) / lengths[:, None]
        self.log_volume = -np.log(abs(np.diag(upper)) * lengths).sum()
        self.gains, self.directions, self.offsets, self.scales = [], [], [], []
        for side, half, factor in zip(sides, halves, balance, strict=True):
            turned = half @ rotation
            gain = np.linalg.norm(turned, axis=0)
            gain[(gain < _ROUNDING) | (np.argsort(np.argsort(-gain)) >= len(half))] = 0.0
            direction = np.zeros(turned.shape)
            used = np.argsort(-gain)[: np.count_nonzero(gain)]
            if len(used):  # The faint directions are orthogonal only to within rounding over their gain.
                basis, triangle = np.linalg.qr(turned[:, used])
                direction[:, used] = basis * np.sign(np.diag(triangle))
            self.gains.append(gain)
            self.directions.append(direction)
            self.offsets.append(known(direction.T * factor) @ side.offset)
            self.scales.append(side.scale * known(factor))

    def terms(self) -> list[Term]:
        (cosine, sine), (first, second), like = self.gains, self.offsets, self.sides[0].like
        terms, constant = [], self.log_volume
        if len(mixed := np.flatnonzero(cosine * sine)):
            a, b = known(sine[mixed]), known(cosine[mixed])
            scale = ops.sqrt(ops.square(a * self.scales[0]) + ops.square(b * self.scales[1]))
            terms.append(normal_term(like, 0.0, a * flat(first, mixed) - b * flat(second, mixed), scale))
        for side, direction, gain, factor in zip(self.sides, self.directions, self.gains, self.balance, strict=True):
            used = np.count_nonzero(gain)
            constant += used * np.log(factor)
            count, squares = side.normalisers - used, 0.0
            if len(direction) > used:
                residual = side.offset - known(direction) @ (known(direction.T) @ side.offset)
                if residual.free:
                    terms.append(normal_term(side.like, 0.0, residual, side.scale))
                    count -= len(direction)
                else:
                    squares = residual.value @ residual.value
            terms += spread_terms(side.like, side.scale, squares, count)
        return [*terms, constant_term(like, constant)]

    def _conditional(self) -> tuple[Node, Node]:
        """The means and variances of x, whose elements are independent."""
        weights = [known(gain) / (scale * scale) for gain, scale in zip(self.gains, self.scales, strict=True)]
        variance = 1.0 / (weights[0] * known(self.gains[0]) + weights[1] * known(self.gains[1]))
        return -(weights[0] * self.offsets[0] + weights[1] * self.offsets[1]) * variance, variance

    def draw(self, stream: Node) -> Node:
        mean, variance = self._conditional()
        noise = graph.random(NORMAL, graph.broadcast_to(stream, mean.shape))
        return graph.matmul(known(self.basis), mean + ops.sqrt(variance) * noise)

    def moments(self) -> tuple[Node, Node]:
        mean, variance = self._conditional()
        return known(self.basis) @ mean, known(self.basis**2) @ variance


def _cosine_sine(first: Array, second: Array) -> Array:
    """The rotation that makes the columns of both halves of an orthogonal matrix orthogonal."""

    def right_vectors(matrix: Array) -> Array:
        wanting = max(matrix.shape[1] - len(matrix), 0)
        return np.asarray(np.linalg.svd(np.pad(matrix, ((0, wanting), (0, 0))), full_matrices=False)[2].T)

    rotation = right_vectors(first)
    # Cosines near 1 cannot be told apart, but their sines can.
    if (near := np.linalg.norm(first @ rotation, axis=0) ** 2 > 0.5).any():
        rotation[:, near] = rotation[:, near] @ right_vectors(second @ rotation[:, near])
    return rotation
