"""NumPy's functions that make, move, join and pick elements."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.arrays import normal_axis
from sumrule.compiler.ops import BOOL, FLOAT, INT
from sumrule.frontend.python.numpy_api.table import FUNCTIONS, Builder, NotTracedError, traces

_TYPES = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}


def as_tuple(x: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in np.atleast_1d(x))


@traces(np.ravel)
def ravel(a: Node) -> Node:
    return graph.reshape(a, [a.size])


def along(a: Node, axis: int | None) -> tuple[Node, int]:
    """The array and the axis to work on, where None stands for the flattened array."""
    return (ravel(a), 0) if axis is None else (a, normal_axis(axis, a.ndim))


@traces(np.reshape)
def _reshape(a: Node, shape: Any, order: str = "C") -> Node:
    if order == "F":
        return graph.transpose(graph.reshape(graph.transpose(a), as_tuple(shape)[::-1]))
    return graph.reshape(a, as_tuple(shape))


def _reshaping(function: Builder) -> Builder:
    """A builder for a function that only adds or drops axes of length 1. NumPy itself works out the shape."""

    def builder(a: Node, axis: Any = None) -> Node:
        model = np.broadcast_to(0, as_tuple(a.shape))
        return graph.reshape(a, (function(model) if axis is None else function(model, axis)).shape)

    return builder


def _positions(a: Node) -> graph.Array:
    return np.arange(a.size).reshape(as_tuple(a.shape))


def _moved(function: Builder, a: Node, *args: Any) -> Node:
    """``function(a, *args)`` for a function that only copies elements. NumPy itself works out where each goes."""
    return graph.gather(ravel(a), [function(_positions(a), *args)])


@traces(np.swapaxes)
def _swapaxes(a: Node, axis1: int, axis2: int) -> Node:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return graph.transpose(a, order)


@traces(np.astype)
def astype(x: Node, dtype: Any = None, copy: bool = True) -> Node:
    if dtype is not None and np.dtype(dtype).kind not in _TYPES:
        raise NotTracedError(f"the type {np.dtype(dtype)}")
    return x if dtype is None else graph.cast(x, _TYPES[np.dtype(dtype).kind])


@traces(np.full_like)
def _full_like(a: Node, fill_value: Node, dtype: Any = None, shape: Any = None) -> Node:
    fill = graph.cast(fill_value, a.type) if dtype is None and not fill_value.free else astype(fill_value, dtype)
    return graph.broadcast_to(fill, a.shape if shape is None else as_tuple(shape))


def _filled_like(fill: int) -> Builder:
    return lambda a, dtype=None, shape=None: _full_like(a, graph.constant(fill), dtype, shape)


@traces(np.concatenate)
def _concatenate(arrays: list[Node], axis: int | None = 0) -> Node:
    return graph.concatenate([along(array, axis)[0] for array in arrays], axis or 0)


@traces(np.stack)
def _stack(arrays: list[Node], axis: int = 0) -> Node:
    return graph.stack(arrays, axis)


@traces(np.hstack)
def _hstack(tup: list[Node]) -> Node:
    return graph.concatenate([FUNCTIONS[np.atleast_1d](part) for part in tup], 1 if tup[0].ndim > 1 else 0)


@traces(np.vstack)
def _vstack(tup: list[Node]) -> Node:
    return graph.concatenate([FUNCTIONS[np.atleast_2d](part) for part in tup])


@traces(np.column_stack)
def _column_stack(tup: list[Node]) -> Node:
    return graph.concatenate([part if part.ndim > 1 else graph.reshape(part, [part.size, 1]) for part in tup], 1)


@traces(np.fill_diagonal)
def _fill_diagonal(a: Node, val: Node) -> Node:
    """The array after the call."""
    return graph.scatter(a, [graph.iota(min(as_tuple(a.shape)))] * a.ndim, val)


@traces(np.append)
def _append(arr: Node, values: Node, axis: int | None = None) -> Node:
    return _concatenate([arr, values], axis)


@traces(np.insert)
def _insert(arr: Node, obj: Any, values: Node, axis: int | None = None) -> Node:
    sources = _positions(values) + arr.size
    positions = np.insert(_positions(arr), obj, sources, axis)
    return graph.gather(_append(arr, values), [positions])


@traces(np.pad)
def _pad(array: Node, pad_width: Any, mode: str = "constant", constant_values: Node | None = None) -> Node:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _moved(np.pad, array, pad_width, mode)
    if mode != "constant" or (constant_values is not None and constant_values.shape):
        raise NotTracedError("this kind of padding")
    positions = np.pad(_positions(array), pad_width, constant_values=array.size)
    return graph.gather(_append(array, graph.constant(0) if constant_values is None else constant_values), [positions])


def _splitting(function: Builder) -> Builder:
    def builder(ary: Node, indices_or_sections: Any, axis: int = 0) -> list[Node]:
        pieces = function(graph.iota(ary.shape[axis]).value, indices_or_sections)
        return [graph.section(ary, piece[0] if len(piece) else 0, len(piece), axis) for piece in pieces]

    return builder


@traces(np.repeat)
def _repeat(a: Node, repeats: Any, axis: int | None = None) -> Node:
    a, axis = along(a, axis)
    return graph.take(a, np.repeat(graph.iota(a.shape[axis]).value, repeats), axis, trusted=True)


@traces(np.flip)
def _flip(m: Node, axis: Any = None) -> Node:
    return functools.reduce(graph.flip, range(m.ndim) if axis is None else as_tuple(axis), m)


@traces(np.take)
def _take(a: Node, indices: Node, axis: int | None = None) -> Node:
    a, axis = along(a, axis)
    return graph.take(a, indices, axis)


@traces(np.take_along_axis)
def _take_along_axis(arr: Node, indices: Node, axis: int | None = -1) -> Node:
    arr, axis = along(arr, axis)
    return graph.take_along_axis(arr, graph.checked(indices, arr.shape[axis]), axis)


@traces(np.where)
def _where(condition: Node, x: Node, y: Node) -> Any:
    return ops.where(condition, x, y)


@traces(np.select)
def _select(condlist: list[Node], choicelist: list[Node], default: Node | None = None) -> Any:
    result: Any = 0 if default is None else default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = ops.where(condition, choice, result)
    return result


@traces(np.choose)
def _choose(a: Node, choices: list[Node]) -> Node:
    return graph.take_along_last(graph.stack(_broadcast_arrays(*choices), -1), graph.checked(a, len(choices)))


@traces(np.broadcast_arrays)
def _broadcast_arrays(*args: Node) -> Sequence[Node]:
    shape = graph.broadcast_shapes(*(arg.shape for arg in args))
    return tuple(graph.broadcast_to(arg, shape) for arg in args)


@traces(np.diag)
def _diag(v: Node, k: int = 0) -> Node:
    if v.ndim != 1:
        return graph.diagonal(v, k)
    square = graph.diagonal_matrix(v)
    return _pad(square, [(max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))]) if k else square


@traces(np.diagonal)
def diagonal(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    pair = [normal_axis(axis1, a.ndim), normal_axis(axis2, a.ndim)]
    return graph.diagonal(graph.transpose(a, [*(axis for axis in range(a.ndim) if axis not in pair), *pair]), offset)


FUNCTIONS |= {
    **{function: _reshaping(function) for function in (np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d)},
    **{function: _splitting(function) for function in (np.split, np.array_split)},
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: graph.count(a, axis),
    np.copy: lambda a: a,
    np.real: lambda val: val,
    np.zeros_like: _filled_like(0),
    np.empty_like: _filled_like(0),
    np.ones_like: _filled_like(1),
    np.transpose: lambda a, axes=None: graph.transpose(a, axes),
    np.matrix_transpose: graph.matrix_transpose,
    np.moveaxis: graph.moveaxis,
    np.broadcast_to: lambda array, shape: graph.broadcast_to(array, as_tuple(shape)),
    np.flipud: lambda m: graph.flip(m, 0),
    np.fliplr: lambda m: graph.flip(m, 1),
    np.unstack: lambda x, axis=0: tuple(graph.take(x, k, axis) for k in range(x.shape[axis])),
    np.tile: lambda a, reps: _moved(np.tile, a, reps),
    np.roll: lambda a, shift, axis=None: _moved(np.roll, a, shift, axis),
    np.delete: lambda arr, obj, axis=None: _moved(np.delete, arr, obj, axis),
    np.tril: lambda m, k=0: graph.tril(m, k),
    np.triu: lambda m, k=0: graph.triu(m, k),
}
