"""Builders that move, combine and reduce elements. Names and meanings are NumPy's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph.core import as_node, as_shape, broadcast_shapes, broadcast_to, cast, is_static, make
from sumrule.compiler.graph.node import Dim, Kind, Node, Shape, current_span
from sumrule.compiler.graph.payloads import MAXIMUM, MINIMUM, PRODUCT, SUM, Procedure, Reduction
from sumrule.compiler.ops import BOOL, FLOAT, INT, Scalar
from sumrule.errors import ModelError

Axes = int | Sequence[int] | None


def normal_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ModelError(f"There is no axis {axis} in an array of {ndim} dimensions.", current_span())
    return axis % ndim


def _axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    chosen = range(ndim) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    return tuple(sorted(normal_axis(axis, ndim) for axis in chosen))


def common_type(nodes: Sequence[Node]) -> Scalar:
    types = {node.type for node in nodes}
    return FLOAT if FLOAT in types else INT if INT in types else BOOL


def reshape(x: Any, shape: Sequence[Any]) -> Node:
    """Row-major. One length may be -1. The caller vouches for lengths known only at run time."""
    node, dims = as_node(x), as_shape(shape)
    if dims == node.shape and node.kind is not Kind.RESHAPE:
        return node
    if -1 in dims:
        rest = math.prod(dim for dim in dims if dim != -1)
        dims = as_shape([ops.quotient(as_node(node.size), rest) if dim == -1 else dim for dim in dims])
    if is_static(node.shape + dims) and (math.prod(dims) != node.size or min(dims, default=0) < 0):
        raise ModelError(f"Shape {node.shape} cannot be reshaped to {tuple(shape)}.", current_span())
    if node.kind is Kind.RESHAPE and is_static(node.shape):
        node = node.args[0]
    return node if dims == node.shape else make(Kind.RESHAPE, [node], None, dims, node.type)


def expand_dims(x: Any, axis: int, count: int = 1) -> Node:
    node = as_node(x)
    axis = normal_axis(axis, node.ndim + 1)
    return reshape(node, (*node.shape[:axis], *(1,) * count, *node.shape[axis:]))


def transpose(x: Any, axes: Sequence[int] | None = None) -> Node:
    node = as_node(x)
    order = tuple(reversed(range(node.ndim)) if axes is None else (normal_axis(axis, node.ndim) for axis in axes))
    if sorted(order) != list(range(node.ndim)):
        raise ModelError(f"{axes} is not an order of the {node.ndim} axes.", current_span())
    if node.kind is Kind.TRANSPOSE:
        node, order = node.args[0], tuple(node.attr[axis] for axis in order)
    shape = tuple(node.shape[axis] for axis in order)
    moved = [axis for axis in order if node.shape[axis] != 1]
    return reshape(node, shape) if moved == sorted(moved) else make(Kind.TRANSPOSE, [node], order, shape, node.type)


def moveaxis(x: Any, source: int, destination: int) -> Node:
    node = as_node(x)
    order = list(range(node.ndim))
    order.insert(normal_axis(destination, node.ndim), order.pop(normal_axis(source, node.ndim)))
    return transpose(node, order)


def matrix_transpose(x: Any) -> Node:
    return moveaxis(x, -1, -2)


def concatenate(parts: Sequence[Any], axis: int = 0) -> Node:
    nodes = [as_node(part) for part in parts]
    type, first = common_type(nodes), nodes[0].shape
    axis = normal_axis(axis, len(first))
    for node in nodes:
        pairs = [(a, b) for k, (a, b) in enumerate(zip(first, node.shape, strict=False)) if k != axis]
        if node.ndim != len(first) or any(a != b and is_static((a, b)) for a, b in pairs):
            raise ModelError(f"Shapes {first} and {node.shape} cannot be joined on axis {axis}.", current_span())
    nodes = [cast(node, type) for node in nodes if node.shape[axis] != 0] or [cast(nodes[0], type)]
    shape = as_shape((*first[:axis], sum(node.shape[axis] for node in nodes), *first[axis + 1 :]))
    return nodes[0] if len(nodes) == 1 else make(Kind.CONCATENATE, nodes, axis, shape, type)


def stack(parts: Sequence[Any], axis: int = 0) -> Node:
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def reduce(reduction: Reduction, x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    node = as_node(x)
    node = cast(node, INT) if node.type is BOOL else node
    axes = _axes(axis, node.ndim)
    shape = tuple(dim for k, dim in enumerate(node.shape) if k not in axes)
    if all(node.shape[k] == 1 for k in axes):
        result = reshape(node, shape)
    else:
        result = make(Kind.REDUCE, [node], (reduction, axes), shape, node.type)
    return reshape(result, [1 if k in axes else dim for k, dim in enumerate(node.shape)]) if keepdims else result


def total(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return reduce(SUM, x, axis, keepdims)


def product(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return reduce(PRODUCT, x, axis, keepdims)


def largest(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return reduce(MAXIMUM, x, axis, keepdims)


def smallest(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return reduce(MINIMUM, x, axis, keepdims)


def any_of(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return as_node(total(cast(x, BOOL), axis, keepdims) > 0)


def all_of(x: Any, axis: Axes = None, keepdims: bool = False) -> Node:
    return ~any_of(~cast(x, BOOL), axis, keepdims)


def count(x: Any, axis: Axes = None) -> Any:
    """How many elements a reduction over ``axis`` combines."""
    node = as_node(x)
    return math.prod(node.shape[k] for k in _axes(axis, node.ndim))


def matmul(left: Any, right: Any) -> Node:
    a, b = as_node(left), as_node(right)
    inner: Shape = (*a.shape[-1:], *b.shape[-2:][:1])
    if len(inner) < 2 or (inner[0] != inner[1] and is_static(inner)):
        raise ModelError(f"Shapes {a.shape} and {b.shape} do not match for a matrix product.", current_span())
    type = FLOAT if FLOAT in (a.type, b.type) else INT
    rows: Shape = a.shape[-2:-1]
    columns: Shape = b.shape[-1:] if b.ndim > 1 else ()
    a = cast(a if rows else expand_dims(a, 0), type)
    b = cast(b if columns else expand_dims(b, 1), type)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return reshape(make(Kind.MATMUL, [a, b], None, (*batch, a.shape[-2], b.shape[-1]), type), batch + rows + columns)


def call(
    procedure: Procedure,
    operands: Sequence[Any],
    results: Sequence[tuple[Sequence[Dim], Scalar]],
    ranks: Sequence[int] | None = None,
) -> list[Node]:
    """Run a procedure whose ``results`` have these shapes and types.

    ``ranks`` says how many trailing axes of each operand it takes; it is mapped over the others, broadcast together.
    """
    args = [as_node(operand) for operand in operands]
    cores = [arg.ndim - rank for arg, rank in zip(args, ranks, strict=True)] if ranks else [0] * len(args)
    batch = broadcast_shapes((), *(arg.shape[:core] for arg, core in zip(args, cores, strict=True)))
    args = [broadcast_to(arg, batch + arg.shape[core:]) for arg, core in zip(args, cores, strict=True)]
    specs = tuple((batch + as_shape(shape), type) for shape, type in results)
    lengths = tuple(dim for shape, _ in specs for dim in shape if isinstance(dim, Node))  # Its shape, to be sources.
    node = make(Kind.CALL, args, (procedure, specs, len(batch)), lengths, FLOAT)
    return [make(Kind.PICK, [node], k, shape, type) for k, (shape, type) in enumerate(specs)]


def _emit_cumsum(builder: Any, operands: Sequence[Any], results: Sequence[Any]) -> None:
    (source,), (result,) = operands, results
    running = builder.variable(0.0 if source.type is FLOAT else 0)
    with builder.loop(source.shape[0]) as i:
        value = builder.load(running) + source.at(i)
        builder.store(running, 0, value)
        result.store((i,), value)


CUMSUM = Procedure("cumsum", _emit_cumsum, lambda x: (np.cumsum(x, axis=-1),))


def cumsum(x: Any, axis: int = -1) -> Node:
    node = moveaxis(x, axis, -1)
    node = cast(node, INT) if node.type is BOOL else node
    (result,) = call(CUMSUM, [node], [(node.shape[-1:], node.type)], ranks=[1])
    return moveaxis(result, -1, axis)
