"""Measuring, cutting, joining, building and converting containers."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.ops import FLOAT, INT, Scalar, where
from sumrule.frontend.stan.library.checks import insist, joined, position, same, size, truth
from sumrule.frontend.stan.library.registry import Call, builtin, each_leaf, first_leaf
from sumrule.frontend.stan.types import Type

# Sizes


@builtin("dims")
def _dims(call: Call, x: Any) -> Node:
    lengths = first_leaf(x).shape[: call.types[0].rank]
    return graph.stack(lengths) if lengths else graph.iota(0)


@builtin("size")
def _size(call: Call, x: Any) -> Any:
    return first_leaf(x).shape[0] if call.types[0].depth else x.size


@builtin("num_elements")
def _num_elements(call: Call, x: Any) -> Any:
    return sum(_num_elements(call, item) for item in x) if isinstance(x, tuple) else x.size


def as_matrix(x: Node, type: Type) -> Node:
    """A vector as one column, and a row vector as one row."""
    return x if x.ndim == 2 else graph.expand_dims(x, 1 if type.base == "vector" else 0)


@builtin("rows cols")
def _rows_or_cols(call: Call, x: Node) -> Dim:
    return as_matrix(x, call.types[0]).shape[call.name == "cols"]


# Parts


def _part(call: Call, x: Node, start: Any, count: Node, axis: int = 0) -> Node:
    """``count`` entries from Stan's index ``start``."""
    first, length = graph.as_node(start - 1), x.shape[axis]
    holds = (count >= 0) & (first >= 0) & (first + count <= length)
    need = "elements from 1 to {2}, but is asked for {1} from element {0}"
    if not graph.as_node(count).free:  # The result keeps a length that is known beforehand.
        return graph.section(x, insist(call, first, holds, need, start, count, length), size(call, count), axis)
    return graph.section(x, first, insist(call, count, holds, need, start, count, length), axis)


@builtin("head")
def _head(call: Call, x: Any, count: Node) -> Any:
    return each_leaf(lambda leaf: _part(call, leaf, 1, count), x)


@builtin("tail")
def _tail(call: Call, x: Any, count: Node) -> Any:
    return each_leaf(lambda leaf: _part(call, leaf, leaf.shape[0] + 1 - count, count), x)


@builtin("segment")
def _segment(call: Call, x: Any, start: Node, count: Node) -> Any:
    return each_leaf(lambda leaf: _part(call, leaf, start, count), x)


def _line(call: Call, x: Node, index: Node, axis: int) -> Node:
    return graph.take(x, position(call, index, x.shape[axis]), axis, trusted=True)


@builtin("row col")
def _row_or_col(call: Call, x: Node, index: Node) -> Node:
    return _line(call, x, index, int(call.name == "col"))


@builtin("sub_col")
def _sub_col(call: Call, x: Node, row: Node, column: Node, count: Node) -> Node:
    return _part(call, _line(call, x, column, 1), row, count)


@builtin("sub_row")
def _sub_row(call: Call, x: Node, row: Node, column: Node, count: Node) -> Node:
    return _part(call, _line(call, x, row, 0), column, count)


@builtin("block")
def _block(call: Call, x: Node, row: Node, column: Node, rows: Node, columns: Node) -> Node:
    return _part(call, _part(call, x, row, rows), column, columns, axis=1)


@builtin("reverse")
def _reverse(call: Call, x: Any) -> Any:
    return each_leaf(lambda leaf: graph.flip(leaf, 0), x)


# Joining


def _append(call: Call, a: Node, b: Node, axis: int) -> Node:
    for other in range(a.ndim):
        if other != axis:
            a, b = joined(call, a, other, b, other)
    return graph.concatenate([a, b], axis)


@builtin("append_array")
def _append_array(call: Call, first: Any, second: Any) -> Any:
    def both(a: Node, b: Node) -> Node:
        return b if a.shape[0] == 0 else a if b.shape[0] == 0 else _append(call, a, b, 0)

    return each_leaf(both, first, second)


@builtin("append_row append_col")
def _append_lines(call: Call, *values: Node) -> Node:
    axis = int(call.name == "append_col")
    if all(type.base in ("real", ("vector", "row_vector")[axis]) for type in call.types):
        return graph.concatenate([x if x.shape else graph.expand_dims(x, 0) for x in values])
    first, second = map(as_matrix, values, call.types)
    return _append(call, first, second, axis)


# Building


@builtin("rep_array rep_vector rep_row_vector")
def _repeat(call: Call, x: Any, *counts: Node) -> Any:
    shape = [size(call, count) for count in counts]
    return each_leaf(lambda leaf: graph.broadcast_to(leaf, (*shape, *leaf.shape)), x)


@builtin("rep_matrix")
def _rep_matrix(call: Call, x: Node, *counts: Node) -> Any:
    if call.types[0].base == "vector":
        return graph.broadcast_to(graph.expand_dims(x, 1), (*x.shape, size(call, counts[0])))
    return _repeat(call, x, *counts)


def _in_each_container(prefix: str) -> str:
    return " ".join(f"{prefix}_{container}" for container in ("array", "int_array", "vector", "row_vector"))


def _element_type(call: Call) -> Scalar:
    return INT if call.name.endswith("_int_array") else FLOAT


@builtin(f"{_in_each_container('ones')} {_in_each_container('zeros')}")
def _ones_or_zeros(call: Call, count: Node) -> Node:
    return graph.broadcast_to(graph.cast(int(call.name.startswith("ones")), _element_type(call)), [size(call, count)])


@builtin(_in_each_container("one_hot"))
def _one_hot(call: Call, count: Node, index: Node) -> Node:
    length = size(call, count, least=1)
    return graph.cast(ops.equal(graph.iota(length), position(call, index, length)), _element_type(call))


@builtin(_in_each_container("linspaced"))
def _linspaced(call: Call, count: Node, low: Node, high: Node) -> Any:
    """A single element is ``high``. Integers are equally spaced, and so may stop short, or equally repeated."""
    steps = graph.iota(size(call, count))
    width = insist(call, high - low, high >= low, "low <= high, but they are {0} and {1}", low, high, fatal=False)
    if _element_type(call) is FLOAT:
        return where(ops.equal(steps, count - 1), high, low + steps * (width / (count - 1)))
    repeated = ops.quotient(steps, ops.quotient(count + width, width + 1))
    spaced = steps * ops.quotient(width, ops.maximum(count - 1, 1))
    return low + where(width + 1 < count, repeated, spaced) + where(ops.equal(count, 1), width, 0)


@builtin("uniform_simplex")
def _uniform_simplex(call: Call, count: Node) -> Node:
    return graph.broadcast_to(1.0 / count, [size(call, count, least=1)])


@builtin("identity_matrix")
def _identity_matrix(call: Call, count: Node) -> Node:
    return graph.eye(size(call, count))


# Conversions


@builtin("to_array_1d to_vector to_row_vector")
def _flatten(call: Call, x: Node) -> Node:
    """A matrix goes column by column, and an array row by row."""
    return graph.reshape(x if call.types[0].depth else graph.transpose(x), [x.size])


@builtin("to_array_2d to_matrix")
def _to_matrix(call: Call, x: Node, *layout: Node) -> Any:
    if not layout:
        return as_matrix(x, call.types[0])
    rows, columns = (size(call, count) for count in layout[:2])
    flat = _flatten(call, x)
    flat = graph.reshape(flat, [same(call, flat.size, graph.as_dim(rows * columns), what="numbers of elements")])
    by_columns = graph.transpose(graph.reshape(flat, [columns, rows]))
    return where(truth(layout[2]), by_columns, graph.reshape(flat, [rows, columns])) if layout[2:] else by_columns
