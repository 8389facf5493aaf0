"""Rearrangements that are given as tables, in the plainest nodes that do them."""

from collections.abc import Sequence

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node


def compact(table: Array) -> Array:
    """The smallest table that broadcasts to this one."""
    for axis in range(table.ndim):
        first = table[(slice(None),) * axis + (slice(1),)]
        if table.shape[axis] > 1 and (table == first).all():
            table = first
    return table


def counts_up(table: Array, size: int) -> bool:
    return table.size == size and np.array_equal(table.ravel(), np.arange(size))


def pick(source: Node, offsets: Array) -> Node:
    """The elements of ``source`` at these places in row-major order."""
    if not source.free:
        return graph.data("a variable", source.value.reshape(-1)[offsets]) if source.shape else _spread(source, offsets)
    if counts_up(offsets, source.size) and offsets.shape == source.shape:
        return source
    shape: tuple[int, ...] = source.shape  # type: ignore[assignment]
    if source.kind is Kind.BROADCAST:
        (original,) = source.args
        places = np.broadcast_to(np.arange(original.size).reshape(original.shape), shape)  # type: ignore[arg-type]
        return pick(original, places.flat[offsets.ravel()].reshape(offsets.shape))
    distinct = compact(offsets)
    if counts_up(distinct, source.size):
        return _spread(graph.reshape(source, distinct.shape), offsets)
    if source.kind is Kind.RESHAPE:
        return pick(source.args[0], offsets)
    indices = [compact(np.asarray(index)) for index in np.unravel_index(distinct, shape)]
    while _takes_last_axis(indices, shape):
        indices = [index[..., 0] for index in indices[:-1]]
    return _spread(graph.gather(source, [index[()] for index in indices]), offsets)


def _takes_last_axis(indices: Sequence[Array], shape: tuple[int, ...]) -> bool:
    *others, last = indices
    length = shape[len(others)]
    if not others or last.shape[-1:] != (length,) or not counts_up(last, length):
        return False
    return all(index.shape[-1] == 1 for index in others)


def _spread(node: Node, table: Array) -> Node:
    return graph.broadcast_to(node, table.shape)


def assemble(sources: Sequence[Node], which: Array, offsets: Array) -> Node:
    """For each place in the tables, the element at ``offsets`` of the source that ``which`` names."""
    if len(sources) == 1:
        return pick(sources[0], offsets)
    distinct = compact(which)
    varying = [axis for axis, length in enumerate(distinct.shape) if length > 1]
    if not varying:
        return pick(sources[int(distinct.flat[0])], offsets)
    # The axes along which the source changes become one, along which the parts are joined.
    before, after = which.shape[: varying[0]], which.shape[varying[-1] + 1 :]
    along = which.reshape(*before, -1, *after)[(0,) * len(before) + (slice(None),) + (0,) * len(after)]
    table, axis = offsets.reshape(*before, -1, *after), len(before)
    places = sorted((np.flatnonzero(along == k) for k in np.unique(along)), key=lambda rows: int(rows[0]))
    joined = graph.concatenate([pick(sources[along[rows[0]]], table.take(rows, axis)) for rows in places], axis)
    order = np.argsort(np.concatenate(places))
    return graph.reshape(graph.take(joined, order, axis, trusted=True), which.shape)
