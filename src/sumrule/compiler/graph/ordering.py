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
    (source,), (result,) = operands, results
    with builder.loop(source.shape[0]) as i:
        rank = builder.variable(0)
        with builder.loop(source.shape[0]) as j:
            before = ops.where(j < i, ~_precedes(source.at(i), source.at(j)), _precedes(source.at(j), source.at(i)))
            builder.store(rank, 0, builder.load(rank) + ops.where(before, 1, 0))
        result.store((builder.load(rank),), i)


_ARGSORT = Procedure("argsort", _emit_argsort, lambda x: (np.argsort(x, axis=-1, kind="stable"),))


def argsort(x: Any, axis: int = -1) -> Node:
    node = ops.stop_gradient(cast(moveaxis(x, axis, -1), FLOAT))
    (order,) = call(_ARGSORT, [node], [(node.shape[-1:], INT)], ranks=[1])
    return moveaxis(order, -1, axis)


def sort(x: Any, axis: int = -1) -> Node:
    return take_along_axis(x, argsort(x, axis), axis)
