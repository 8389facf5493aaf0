"""Integrates out a block whose coefficients are known and whose rows have at most two scales, as in a regression.

One change of variables makes both sets of rows diagonal (the generalised singular value decomposition, here by way of
Van Loan's CS decomposition). What remains is one Normal statement for each direction, whatever the scales are.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
_ROUNDING, _CLEAR = 1e-14, 0.1


class _Side(NamedTuple):
    """The rows ``matrix @ z + offset`` that share a scale."""

    like: Term
    scale: Node
    matrix: Array
    offset: Node | Array
    normalisers: float


def _side(bands: Sequence[Band], size: int) -> _Side:
    tables, offsets = [], []
    for rows, found in bands:
        table, offset = np.zeros((len(rows.active), size + 1)), None
        for entries in found:
            if entries.factor is None:
                np.add.at(table.reshape(-1), entries.rows * (size + 1) + entries.columns, entries.values)
            else:
                offset = known(entries.values) * flat(entries.factor, entries.picks)
        tables.append(table)
        offsets.append(offset)
    first, count, whole = bands[0].rows, sum(band.counts.sum() for band in bands), np.concatenate(tables)
    if all(offset is None for offset in offsets):
        return _Side(first.term, first.scale.node, whole[:, :-1], whole[:, -1], count)
    parts = [known(table[:, -1]) if x is None else x for table, x in zip(tables, offsets, strict=True)]
    return _Side(first.term, first.scale.node, whole[:, :-1], graph.concatenate(parts), count)


def _node(x: Node | Array) -> Node:
    return x if isinstance(x, Node) else known(x)


def _joined(op: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Numbers stay numbers, which costs much less than making nodes of them."""
    return op(_node(a), _node(b)) if isinstance(a, Node) or isinstance(b, Node) else op(a, b)


_times, _product = functools.partial(_joined, operator.mul), functools.partial(_joined, operator.matmul)


def _precision(scale: Any) -> Any:
    return 1.0 / (scale * scale)


def _lengths(matrix: Array) -> Array:
    """Of its columns."""
    return np.asarray(np.sqrt(np.add.reduce(matrix * matrix)))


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
        sides.sort(key=lambda side: not side.scale.free)  # The second is balanced, which is then work on numbers.
        if len(sides) == 1:
            sides.append(_Side(sides[0].like, ONE, np.zeros((0, size)), np.zeros(0), 0.0))
        first, second = (_lengths(side.matrix) for side in sides)
        both = (first > 0) & (second > 0)
        ratios = np.log(first[both] / second[both]).tolist() or [0.0]
        if max(ratios) - min(ratios) > np.log(_WIDEST_IMBALANCE):
            return None
        return cls(sides, float(np.exp((max(ratios) + min(ratios)) / 2)))

    def __init__(self, sides: Sequence[_Side], ratio: float) -> None:
        """With z = ``basis`` x, each side's rows are ``directions * gains`` x + offset, over its balanced scale."""
        self.sides, self.balance = sides, (balance := (1.0, ratio))
        stacked = np.concatenate([side.matrix * factor for side, factor in zip(sides, balance, strict=True)])
        stacked /= (lengths := _lengths(stacked))
        order = (-abs(stacked).max(1)).argsort()  # Large rows first, which keeps the small ones accurate.
        orthogonal = np.empty(stacked.shape)
        orthogonal[order], upper = np.linalg.qr(stacked[order])
        halves = orthogonal[: len(sides[0].matrix)], orthogonal[len(sides[0].matrix) :]
        rotation = _cosine_sine(*halves)
        self.basis = np.linalg.solve(upper, rotation) / lengths[:, None]
        self.log_volume = -np.log(abs(upper.diagonal()) * lengths).sum()
        self.gains, self.directions, self.offsets, self.scales = [], [], [], list[Any]()
        for side, half, factor in zip(sides, halves, balance, strict=True):
            turned = half @ rotation
            gain = _lengths(turned)
            order, direction = (-gain).argsort(), np.zeros(turned.shape)
            gain[gain < _ROUNDING] = gain[order[len(half) :]] = 0.0
            used = order[: np.count_nonzero(gain)]
            if (gain > _CLEAR).all():
                direction = turned / gain
            elif len(used):  # The faint directions are orthogonal only to within rounding over their gain.
                basis, triangle = np.linalg.qr(turned[:, used])
                direction[:, used] = basis * np.sign(triangle.diagonal())
            scale = side.scale if side.scale.free else side.scale.value
            self.gains.append(gain)
            self.directions.append(direction)
            self.offsets.append(_product(direction.T * factor, side.offset))
            self.scales.append(_times(factor, scale) if self.scales else scale)

    def _mixed(self, multiples: Sequence[Any], function: Callable[[Any], Any]) -> Any:
        """The sum over the sides of these multiples of a function of the scale."""
        parts = [_times(x, function(scale)) for x, scale in zip(multiples, self.scales, strict=True)]
        return _joined(operator.add, *parts)

    def terms(self) -> list[Term]:
        (cosine, sine), (first, second), like = self.gains, self.offsets, self.sides[0].like
        terms, constant = [], self.log_volume
        if len(mixed := (cosine * sine).nonzero()[0]):
            a, b = sine[mixed], cosine[mixed]
            scale = ops.sqrt(_node(self._mixed([a * a, b * b], ops.square)))
            gap = _joined(operator.sub, _times(a, first[mixed]), _times(b, second[mixed]))
            terms.append(normal_term(like, 0.0, _node(gap), scale))
        for side, direction, gain, factor in zip(self.sides, self.directions, self.gains, self.balance, strict=True):
            used = np.count_nonzero(gain)
            constant += used * np.log(factor)
            count, squares = side.normalisers - used, 0.0
            if len(direction) > used:
                residual = side.offset - _product(direction, _product(direction.T, side.offset))
                if isinstance(residual, Node):
                    terms.append(normal_term(side.like, 0.0, residual, side.scale))
                    count -= len(direction)
                else:
                    squares = residual @ residual
            terms += spread_terms(side.like, side.scale, squares, count)
        return [*terms, constant_term(like, constant)]

    @functools.cached_property
    def _conditional(self) -> tuple[Node, Node]:
        """The means and variances of x, whose elements are independent."""
        variance = 1.0 / _node(self._mixed([gain * gain for gain in self.gains], _precision))
        pulls = [_times(-gain, offset) for gain, offset in zip(self.gains, self.offsets, strict=True)]
        return _node(self._mixed(pulls, _precision)) * variance, variance

    def draw(self, stream: Node) -> Node:
        mean, variance = self._conditional
        noise = graph.random(NORMAL, graph.broadcast_to(stream, mean.shape))
        return graph.matmul(known(self.basis), mean + ops.sqrt(variance) * noise)

    def moments(self) -> tuple[Node, Node]:
        mean, variance = self._conditional
        return known(self.basis) @ mean, known(self.basis**2) @ variance


def _cosine_sine(first: Array, second: Array) -> Array:
    """The rotation that makes the columns of both halves of an orthogonal matrix orthogonal."""

    def right_vectors(matrix: Array) -> Array:
        return np.asarray(np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])[2].T)

    rotation = right_vectors(first)
    # Cosines near 1 cannot be told apart, but their sines can.
    if (near := _lengths(first @ rotation) ** 2 > 0.5).any():
        rotation[:, near] = rotation[:, near] @ right_vectors(second @ rotation[:, near])
    return rotation
