"""Builders that put elements in order along one axis. Ties keep their order and NaN sorts last, as in NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph.arrays import call, largest, moveaxis, normal_axis, smallest
from sumrule.compiler.graph.core import as_node, cast, iota
from sumrule.compiler.graph.indexing import gather, grid, take
from sumrule.compiler.graph.node import Node
from sumrule.compiler.graph.payloads import Procedure
from sumrule.compiler.ops import FLOAT, INT


def flip(x: Any, axis: int = -1) -> Node:
    node = as_node(x)
    length = node.shape[normal_axis(axis, node.ndim)]
    return take(node, length - 1 - iota(length), axis, trusted=True)


def take_along_axis(x: Any, index: Any, axis: int = -1) -> Node:
    """NumPy's ``take_along_axis``, for indices that are known to be in range."""
    node = as_node(x)
    indices = grid(node.shape)
    indices[normal_axis(axis, node.ndim)] = as_node(index)
    return gather(node, indices)


def _first_equal_to(extreme: Any, x: Any, axis: int) -> Node:
    node = moveaxis(x, axis, -1)
    length = node.shape[-1]
    found = ops.equal(node, extreme(node, -1, keepdims=True)) | ops.is_nan(node)
    return smallest(ops.where(found, iota(length), length), -1)


def argmax(x: Any, axis: int = -1) -> Node:
    return _first_equal_to(largest, x, axis)


def argmin(x: Any, axis: int = -1) -> Node:
    return _first_equal_to(smallest, x, axis)


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | (ops.is_nan(b) & ~ops.is_nan(a))


def _emit_argsort(builder: Any, operands: Sequence[Any], results: Sequence[Any]) -> None:
    """A merge sort of the positions, in runs that double in width."""
    (source,), (order,) = operands, results
    length = builder.value(source.shape[0])
    runs, doubling = builder.allocate(length, INT), builder.variable(1)
    with builder.loop(length) as i:
        order.store((i,), i)
    with builder.repeat() as again:
        width = builder.load(doubling)
        with builder.loop(length) as i:
            builder.store(runs, i, order.at(i))
        with builder.loop(ops.quotient(length + 2 * width - 1, 2 * width)) as pair:
            start = 2 * width * pair
            middle, end = ops.minimum(start + width, length), ops.minimum(start + 2 * width, length)
            taken = builder.variable(start)
            with builder.loop(end - start) as k:
                left = builder.load(taken)
                right = middle + k - (left - start)
                a, b = (builder.load(runs, ops.minimum(at, end - 1)) for at in (left, right))
                from_left = (right >= end) | ((left < middle) & ~_precedes(source.at(b), source.at(a)))
                order.store((start + k,), ops.where(from_left, a, b))
                builder.store(taken, 0, ops.where(from_left, left + 1, left))
        builder.store(doubling, 0, 2 * width)
        again(2 * width < length)


_ARGSORT = Procedure("argsort", _emit_argsort, lambda x: (np.argsort(x, axis=-1, kind="stable"),))


def argsort(x: Any, axis: int = -1) -> Node:
    node = ops.stop_gradient(cast(moveaxis(x, axis, -1), FLOAT))
    (order,) = call(_ARGSORT, [node], [(node.shape[-1:], INT)], ranks=[1])
    return moveaxis(order, -1, axis)


def sort(x: Any, axis: int = -1) -> Node:
    return take_along_axis(x, argsort(x, axis), axis)
