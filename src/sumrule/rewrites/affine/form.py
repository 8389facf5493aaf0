"""Affine maps whose pattern is known while compiling.

Each element of the result has the same number of slots, on a last axis, and a slot of value 0 is empty. The arrays
broadcast, so that a dense design matrix is held as it is, with one row of column numbers and no copy.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node

MOST_SLOTS = 2**26
_SMALL = 1024


class NotAffineError(Exception):
    """The analysis might succeed without the ``culprits``, the chosen variables that ``node`` reads.

    ``is_choice`` if the node is one side of a product, so that leaving out the other side would do as well.
    """

    def __init__(self, node: Node, culprits: frozenset[Node], is_choice: bool = False) -> None:
        self.node, self.culprits, self.is_choice = node, culprits, is_choice


def positions(shape: Any) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def spread(values: Any, shape: Any) -> Array:
    """Broadcast, to be read only. A small copy is several times quicker than NumPy's view."""
    array = np.asarray(values)
    if array.shape == shape:
        return array
    if math.prod(shape) > _SMALL:
        return np.broadcast_to(array, shape)
    full = np.empty(shape, array.dtype)
    full[...] = array
    return full


def flat(node: Node, picks: Any) -> Node:
    """The elements of a node at row-major positions."""
    return graph.gather(graph.reshape(node, [node.size]), [picks])


def is_shared(array: Array) -> bool:
    """Are the slots the same in every element?"""
    return math.prod(array.shape[:-1]) == 1


class Entries(NamedTuple):
    """The nonzeros ``A[rows, columns] += values * factor.flat[picks]``."""

    rows: Array
    columns: Array
    values: Array
    factor: Node | None
    picks: Array

    def only(self, kept: Array) -> "Entries":
        return Entries(self.rows[kept], self.columns[kept], self.values[kept], self.factor, self.picks[kept])


class Part(NamedTuple):
    """The sum over slots of ``values * factor.flat[picks] * source.flat[columns]``. No factor means 1."""

    source: Node
    columns: Array
    values: Array
    factor: Node | None
    picks: Array

    @classmethod
    def of(cls, source: Node) -> "Part":
        one = (1,) * (source.ndim + 1)
        return cls(source, positions((*source.shape, 1)), np.ones(one), None, np.zeros(one, int))

    @property
    def width(self) -> int:
        return int(self.columns.shape[-1])

    def map(self, change: Callable[[Array], Array]) -> "Part":
        return Part(self.source, change(self.columns), change(self.values), self.factor, change(self.picks))

    def limited(self, elements: int) -> "Part":
        if elements * self.width > MOST_SLOTS:
            raise NotAffineError(self.source, self.source.free)
        return self

    def padded(self, ndim: int) -> "Part":
        """With leading axes of length 1, to broadcast against a node of this rank."""
        if self.columns.ndim == self.values.ndim == self.picks.ndim == ndim + 1:
            return self
        return self.map(lambda array: array.reshape((1,) * (ndim + 1 - array.ndim) + array.shape))

    def masked(self, kept: Array) -> "Part":
        self.limited(np.broadcast(kept, self.values[..., 0]).size)
        return self if kept.all() else self._replace(values=np.where(kept[..., None], self.values, 0.0))

    def times(self, multiplier: Node) -> "Part":
        if not multiplier.free:
            known = np.asarray(multiplier.value, float)[..., None]
            known = known.reshape((1,) * (self.values.ndim - known.ndim) + known.shape)
            is_unit = self.values.size <= known.size and self.width == 1 and (self.values == 1).all()
            return self._replace(values=known if is_unit else self.values * known)
        if multiplier.size == 1:
            scalar = graph.reshape(multiplier, ())
            return self._replace(factor=scalar if self.factor is None else self.factor * scalar)
        shape = (1,) * (self.values.ndim - 1 - multiplier.ndim) + multiplier.shape
        picks = np.broadcast_to(positions((*shape, 1)), (*shape, self.width))  # type: ignore[arg-type]
        if self.factor is None or self.factor.size == 1:
            factor = multiplier if self.factor is None else multiplier * graph.reshape(self.factor, ())
            return self._replace(factor=factor, picks=picks)
        factor = flat(self.factor, self.picks) * flat(multiplier, picks)
        return self._replace(factor=factor, picks=positions(factor.shape))

    def reshaped(self, old: Any, new: Any) -> "Part":
        def change(array: Array) -> Array:
            if is_shared(array):
                return array.reshape((1,) * len(new) + (self.width,))
            return spread(array, (*old, self.width)).reshape(*new, self.width)

        return self.map(change)

    def taken(self, shape: Any, picks: Array) -> "Part":
        """The elements at row-major positions in a node of this shape."""
        rows = self.limited(picks.size).reshaped(shape, (math.prod(shape),))
        return rows.map(lambda array: array[picks] if len(array) > 1 else array[0]).padded(picks.ndim)

    def summed(self, shape: Any, axes: tuple[int, ...]) -> "Part":
        def change(array: Array) -> Array:
            lengths = [shape[k] if k in axes else array.shape[k] for k in range(len(shape))]
            kept = [k for k in range(len(shape)) if k not in axes]
            moved = spread(array, (*lengths, self.width)).transpose(*kept, *axes, -1)
            return moved.reshape(*moved.shape[: len(kept)], -1)

        return self.map(change)

    def entries(self, shape: Any) -> Entries:
        rows = self.limited(math.prod(shape)).reshaped(shape, (math.prod(shape),))
        columns, values, picks = (
            spread(array, (math.prod(shape), self.width)) for array in (rows.columns, rows.values, rows.picks)
        )
        at = values.nonzero()
        return Entries(at[0], columns[at], values[at], self.factor, picks[at])


@dataclass(frozen=True, eq=False)
class Affine:
    """A node as the sum of its parts and an offset, which broadcasts to ``shape``. No offset means 0."""

    shape: tuple[int, ...]
    parts: tuple[Part, ...]
    offset: Node | None

    @property
    def constant(self) -> Node:
        """The offset, in the full shape."""
        return graph.broadcast_to(0.0 if self.offset is None else self.offset, self.shape)

    def entries(self) -> list[tuple[Node, Entries]]:
        """Each part's source and its nonzeros, with rows and columns in row-major order. Repeats add up."""
        return [(part.source, part.entries(self.shape)) for part in self.parts]
