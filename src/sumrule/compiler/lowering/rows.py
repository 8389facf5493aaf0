"""Arrays whose axes are long, or else so short that a row of them fits in registers.

A loop over the long axes can then do all the work on a row, such as a softmax of four classes, and store nothing.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.arrays import CUMSUM
from sumrule.compiler.kernel import Builder
from sumrule.compiler.lowering.views import WIDEST, Computed, Index, Scalars, View, guess
from sumrule.compiler.ops import Scalar


def long_axes(shape: Sequence[Any]) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if guess(dim) > WIDEST]


def row_shape(shape: Sequence[Any]) -> list[int]:
    return [dim for dim in shape if guess(dim) <= WIDEST]


def shape_of(node: Node) -> Any:
    """A running sum is a call, which has no shape of its own."""
    return node.args[0].shape if node.kind is Kind.CALL and node.attr[0] is CUMSUM else node.shape


def keeps_rows(node: Node, position: int) -> bool:
    """Does each row of the node need only the same row of this argument?"""
    own, theirs = shape_of(node), shape_of(node.args[position])
    if not (own and theirs):
        return False
    axes, their_axes = long_axes(own), long_axes(theirs)
    if not axes or [own[axis] for axis in axes] != [theirs[axis] for axis in their_axes]:
        return False
    if not all(0 < math.prod(row_shape(shape)) <= WIDEST for shape in (own, theirs)):
        return False
    match node.kind:
        case Kind.RESHAPE:
            return _between(own, axes) == _between(theirs, their_axes)
        case Kind.TRANSPOSE:
            return [node.attr[axis] for axis in axes] == their_axes
        case Kind.CONCATENATE:
            return node.attr not in axes
        case Kind.GATHER:
            picks = node.args[1:]
            rank = node.ndim - (len(theirs) - len(picks))
            pairs = zip(axes, their_axes, strict=True)
            return position == 0 and all(
                _counts_along(picks[source], axis - rank) if source < len(picks) else axis >= rank
                for axis, source in pairs
            )
        case Kind.MATMUL:
            return len(theirs) - 1 - position not in their_axes and axes == their_axes
        case Kind.CALL:
            return node.attr[0] is CUMSUM and len(own) - 1 not in axes
        case Kind.PICK:
            return node.args[0].kind is Kind.CALL and keeps_rows(node.args[0], 0)
    return node.kind in (Kind.ELEMENTWISE, Kind.REQUIRE, Kind.BROADCAST, Kind.REDUCE)


def _between(shape: Sequence[Any], axes: Sequence[int]) -> list[int]:
    return [math.prod(shape[start + 1 : end]) for start, end in itertools.pairwise([-1, *axes, len(shape)])]


def _counts_along(pick: Node, axis: int) -> bool:
    """``axis`` counts from the end."""
    is_on_axis = not pick.free and 0 < -axis <= pick.ndim and pick.shape[axis] == pick.size > WIDEST
    return is_on_axis and np.array_equal(pick.value.ravel(), np.arange(pick.size))


def row_at(x: View, place: Index) -> Any:
    """The row at an index of the long axes, as an array of values in which those axes have length 1."""
    axes = long_axes(x.shape)
    row = np.empty([1 if axis in axes else dim for axis, dim in enumerate(x.shape)], object)
    for index in np.ndindex(row.shape):
        row[index] = x.at(*(place[axes.index(axis)] if axis in axes else i for axis, i in enumerate(index)))
    return row


def by_rows(builder: Builder, shape: Sequence[Any], type: Scalar, make: Callable[[Index], Any]) -> View:
    """An array whose row at each place is made whole, so that all its checks run."""
    axes, short = long_axes(shape), row_shape(shape)

    def element(index: Index) -> Any:
        row = Scalars(builder, short, type, list(make([index[axis] for axis in axes]).flat))
        return row.at(*(i for axis, i in enumerate(index) if axis not in axes))

    return Computed(builder, shape, type, element)
