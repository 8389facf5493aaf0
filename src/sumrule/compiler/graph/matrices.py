"""Builders that pick out or fill parts of matrices. Each works on the last two axes of a stack."""

from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.graph.arrays import expand_dims, moveaxis, total
from sumrule.compiler.graph.core import as_node, cast, iota
from sumrule.compiler.graph.indexing import gather, grid
from sumrule.compiler.graph.node import Dim, Node, Shape, current_span
from sumrule.compiler.ops import FLOAT
from sumrule.errors import ModelError


def _matrix_shape(node: Node) -> Shape:
    if node.ndim < 2:
        raise ModelError(f"Expected a matrix, but got shape {node.shape}.", current_span())
    return node.shape[-2:]


def _kept(keep: Any, node: Node) -> Node:
    return as_node(ops.where(keep, node, cast(0, node.type)))


def eye(length: Dim) -> Node:
    return cast(ops.equal(*grid((length, length))), FLOAT)


def diagonal(x: Any, offset: int = 0) -> Node:
    """The entries ``x[..., i, i + offset]``."""
    node = as_node(x)
    rows, columns = _matrix_shape(node)
    down, right = max(-offset, 0), max(offset, 0)
    square = rows is columns and not offset
    steps = iota(rows if square else ops.maximum(ops.minimum(rows - down, columns - right), 0))
    return moveaxis(gather(moveaxis(moveaxis(node, -1, 0), -1, 0), [steps + down, steps + right]), 0, -1)


def diagonal_matrix(x: Any) -> Node:
    """Square matrices with the last axis of ``x`` on their diagonals, and zeros elsewhere."""
    node = as_node(x)
    return _kept(ops.equal(*grid(node.shape[-1:] * 2)), expand_dims(node, -1))


def trace(x: Any) -> Node:
    return total(diagonal(x), -1)


def tril(x: Any, offset: int = 0) -> Node:
    node = as_node(x)
    row, column = grid(_matrix_shape(node))
    return _kept(column <= row + offset, node)


def triu(x: Any, offset: int = 0) -> Node:
    node = as_node(x)
    row, column = grid(_matrix_shape(node))
    return _kept(column >= row + offset, node)


def outer(left: Any, right: Any) -> Node:
    """``left[..., i] * right[..., j]``."""
    return as_node(expand_dims(left, -1) * expand_dims(right, -2))
