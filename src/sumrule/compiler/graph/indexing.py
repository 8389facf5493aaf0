"""Reading and writing elements by index. Every index is checked: a constant at once, any other at run time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph.arrays import common_type, expand_dims, moveaxis, normal_axis, reshape, transpose
from sumrule.compiler.graph.core import as_dim, as_node, broadcast_shapes, broadcast_to, cast, iota, make, require
from sumrule.compiler.graph.node import Dim, Kind, Node, current_span
from sumrule.compiler.graph.ranges import bounds
from sumrule.compiler.ops import BOOL, FLOAT
from sumrule.compiler.rules import Rule
from sumrule.errors import DataError, ModelError, SumruleError, element


def gather(x: Any, indices: Sequence[Any]) -> Node:
    """``x[i, j, ...]`` on the leading axes, for indices that are known to be in range."""
    node, args = as_node(x), [as_node(index) for index in indices]
    shape = broadcast_shapes((), *(arg.shape for arg in args)) + node.shape[len(args) :]
    if not args or (shape == node.shape and _is_identity(args, shape)):
        return node
    if node.kind is Kind.BROADCAST and len(args) == node.ndim:  # An index along which nothing changes is not needed.
        source = node.args[0]
        own = [0 if dim == 1 else arg for dim, arg in zip(source.shape, args[node.ndim - source.ndim :], strict=True)]
        return broadcast_to(gather(source, own), shape)
    return make(Kind.GATHER, [node, *args], None, shape, node.type)


def _is_identity(indices: Sequence[Node], shape: Sequence[Dim]) -> bool:
    """Does each index count along its own axis?"""
    for axis, index in enumerate(indices):
        own = (shape[axis], *(1,) * (len(indices) - 1 - axis))
        counts = index.literal and np.array_equal(index.value.ravel(), np.arange(index.size))
        if index.shape not in (own, (1,) * axis + own) or not (counts or index.kind is Kind.IOTA):
            return False
    return True


def scatter(x: Any, indices: Sequence[Any], values: Any, add: bool = False) -> Node:
    """``x`` with ``values`` written or added at indices that are known to be in range. The last write wins."""
    node, update, args = as_node(x), as_node(values), [as_node(index) for index in indices]
    type = common_type([node, update])
    shape = broadcast_shapes((), *(arg.shape for arg in args)) + node.shape[len(args) :]
    update = broadcast_to(cast(update, type), shape)
    if not args or (shape == node.shape and _is_identity(args, shape)):
        return as_node(node + update) if add else update
    return make(Kind.SCATTER, [cast(node, type), update, *args], add, node.shape, type)


def checked(index: Any, length: Dim) -> Node:
    """An index by NumPy's rules as one that ``gather`` can take: in range, and counted from the start."""
    node, span = as_node(index), current_span()
    name = node.attr if node.kind is Kind.INPUT else "the index"

    def describe(at: tuple[int, ...], details: Sequence[float]) -> SumruleError:
        value, size = details
        error = ModelError if node.literal or node.free else DataError
        place = element(name, at) if node.kind is Kind.INPUT else name
        hint = "Indices are whole numbers that count from 0. For labels or codes of any kind, use sr.factor."
        return error(f"{place} is {value:g}, which is not an index into an axis of length {size:g}.", span, hint)

    lower, upper = bounds(node)
    if node.type is not FLOAT and lower >= 0 and isinstance(length, int) and upper < length:
        return cast(node, ops.INT)
    holds = (node >= -length) & (node < length) & (ops.equal(ops.floor(node), node) if node.type is FLOAT else True)
    whole = cast(require(node, holds, Rule(describe, fatal=True), node, length), ops.INT)
    return as_node(ops.where(whole < 0, whole + length, whole))


def take(x: Any, index: Any, axis: int = 0, trusted: bool = False) -> Node:
    node, positions = as_node(x), as_node(index)
    axis = normal_axis(axis, node.ndim)
    if not axis:
        return gather(node, [positions if trusted else checked(positions, node.shape[0])])
    picked = gather(moveaxis(node, axis, 0), [positions if trusted else checked(positions, node.shape[axis])])
    rank = positions.ndim
    return transpose(picked, [*range(rank, rank + axis), *range(rank), *range(rank + axis, picked.ndim)])


def section(x: Any, start: Any, length: Any, axis: int = 0) -> Node:
    """``length`` consecutive entries from ``start``, which are known to be in range."""
    return take(x, iota(length) + start, axis, trusted=True)


def grid(shape: Sequence[Dim], trailing: int = 0) -> list[Node]:
    """One index array an axis; they broadcast to ``shape`` followed by ``trailing`` axes of length 1."""
    return [expand_dims(iota(dim), 1, len(shape) - 1 - axis + trailing) for axis, dim in enumerate(shape)]


def take_along_last(x: Any, index: Any) -> Node:
    """``x[..., index]`` row by row, for a trusted index that broadcasts against the other axes."""
    node = as_node(x)
    return gather(node, [*grid(node.shape[:-1]), index])


def _slice_positions(part: slice, length: Dim) -> Node:
    ends = [None if end is None else as_dim(end) for end in (part.start, part.stop, part.step)]
    if isinstance(length, int) and not any(isinstance(end, Node) for end in ends):
        span = range(*slice(*ends).indices(length))
        return as_node(iota(len(span)) * span.step + span.start)
    if any(isinstance(end, Node) for end in ends) or ends[2] not in (None, 1):
        raise ModelError("The ends of a slice cannot be unknown.", current_span(), "Use np.where with a mask.")

    def position(end: Any, default: Any) -> Any:
        return default if end is None else ops.minimum(end, length) if end >= 0 else ops.maximum(length + end, 0)

    start, stop = position(ends[0], 0), position(ends[1], length)
    return as_node(iota(ops.maximum(stop - start, 0)) + start)


def _expand_key(key: Any, shape: Sequence[Dim]) -> list[Any]:
    """The parts of a key: None, slices and integer nodes, one of the last two for each axis."""
    given = list(key) if isinstance(key, tuple) else [key]
    parts = [part if part is None or part is ... or isinstance(part, slice) else as_node(part) for part in given]
    used = sum(max(p.ndim, 1) if isinstance(p, Node) and p.type is BOOL else p not in (None, ...) for p in parts)
    if used > len(shape):
        raise ModelError(f"{used} indices are too many for shape {tuple(shape)}.", current_span())
    expanded: list[Any] = []
    for part in parts if ... in parts else [*parts, ...]:
        if part is ...:
            expanded += [slice(None)] * (len(shape) - used)
        elif isinstance(part, Node) and part.type is BOOL:
            axis = sum(earlier is not None for earlier in expanded)
            expanded += _mask_positions(part, shape[axis : axis + part.ndim])
        else:
            expanded.append(part)
    return expanded


def _mask_positions(mask: Node, shape: Sequence[Dim]) -> list[Node]:
    if mask.free:
        raise ModelError("A mask cannot depend on unknowns.", current_span(), "Use np.where(mask, x, 0).")
    if not mask.shape or mask.shape != tuple(shape):
        raise ModelError(f"A mask of shape {mask.shape} does not fit axes of shape {tuple(shape)}.", current_span())
    return [as_node(positions) for positions in np.nonzero(mask.value)]


def index(x: Any, key: Any) -> Node:
    """``x[key]`` with all of NumPy's indexing."""
    node = as_node(x)
    parts = _expand_key(key, node.shape)
    for axis, part in enumerate(parts):
        if part is None:
            node = expand_dims(node, axis)
    arrays = [axis for axis, part in enumerate(parts) if isinstance(part, Node)]
    others = [axis for axis in range(node.ndim) if axis not in arrays]
    slices = [parts[axis] for axis in others]
    picked = gather(transpose(node, arrays + others), [checked(parts[axis], node.shape[axis]) for axis in arrays])
    rank = picked.ndim - len(others)
    for axis, part in enumerate(slices, rank):
        if part is not None and (part.start, part.stop, part.step) != (None, None, None):
            picked = take(picked, _slice_positions(part, picked.shape[axis]), axis, trusted=True)
    if arrays and arrays[-1] - arrays[0] == len(arrays) - 1:  # Adjacent index arrays keep their place.
        first = arrays[0]
        picked = transpose(picked, [*range(rank, rank + first), *range(rank), *range(rank + first, picked.ndim)])
    return picked


def assign(x: Any, key: Any, values: Any, add: bool = False) -> Node:
    """A copy of ``x`` after ``x[key] = values``, or with ``add`` after ``np.add.at(x, key, values)``."""
    node = as_node(x)
    positions = index(reshape(iota(node.size), node.shape), key)
    return reshape(scatter(reshape(node, [node.size]), [positions], values, add), node.shape)
