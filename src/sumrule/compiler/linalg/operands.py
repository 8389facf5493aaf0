"""Checks the shapes of operands, and takes small matrices apart into scalars."""

from collections.abc import Sequence
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Dim, Node, Shape
from sumrule.compiler.ops import FLOAT, is_finite, minimum
from sumrule.compiler.rules import Rule
from sumrule.errors import ModelError, element

LONGEST_INLINED = 3


def matrices(x: Any) -> Node:
    node = graph.cast(x, FLOAT)
    if node.ndim < 2:
        raise ModelError(f"Expected a matrix, but got shape {node.shape}.", graph.current_span())
    return node


def agreed(a: Dim, b: Dim, message: str) -> Dim:
    """The length that both must have. The message is filled with the two."""
    span = graph.current_span()
    return graph.same_length(a, b, Rule(lambda _, lengths: ModelError(message.format(*lengths), span), fatal=True))


def with_lengths(node: Node, *lengths: Dim) -> Node:
    """The same array, whose last axes have these agreed lengths: it cannot be read before they are checked."""
    return graph.broadcast_to(node, (*node.shape[: node.ndim - len(lengths)], *lengths))


def side(shape: Shape) -> Dim:
    return agreed(shape[-2], shape[-1], "Expected a square matrix, but got {:.0f} rows and {:.0f} columns.")


def shorter(matrix: Node) -> Dim:
    rows, columns = matrix.shape[-2:]
    return rows if rows is columns else graph.as_dim(minimum(rows, columns))


def square(x: Any) -> Node:
    node = matrices(x)
    length = side(node.shape)
    return with_lengths(node, length, length)


def system(left: Any, right: Any) -> tuple[Node, Node]:
    """Square matrices, and right sides as matrices with as many rows. A vector is one column."""
    a, b = square(left), graph.cast(right, FLOAT)
    b = matrices(graph.expand_dims(b, 1) if b.ndim == 1 else b)
    length = agreed(a.shape[-1], b.shape[-2], "The matrix has {:.0f} rows, but the right side has {:.0f}.")
    return with_lengths(a, length, length), with_lengths(b, length, b.shape[-1])


def finite(matrix: Node, purpose: str, origin: int) -> Node:
    """The matrix, checked. Iterations need not end on other numbers."""
    span = graph.current_span()

    def describe(at: tuple[int, ...], details: Sequence[float]) -> ModelError:
        place = element("entry ", at[len(at) - matrix.ndim :], origin)
        return ModelError(f"{purpose} needs a finite matrix, but {place} is {details[0]:g}.", span)

    return graph.require(matrix, is_finite(matrix), Rule(describe), matrix)


def shaped_like(right: Any, solution: Node) -> Node:
    """Undo what ``system`` did to a vector."""
    return graph.reshape(solution, solution.shape[:-1]) if graph.as_node(right).ndim == 1 else solution


def is_inlined(matrix: Node, *others: Node) -> bool:
    length = matrix.shape[-1]
    return isinstance(length, int) and 0 < length <= LONGEST_INLINED and any(x.free for x in (matrix, *others))


def rows(matrix: Node) -> list[Any]:
    return [graph.take(matrix, i, -2, trusted=True) for i in range(graph.count(matrix, -2))]


def entries(matrix: Node) -> list[list[Any]]:
    """Each entry of a small matrix, in the shape of the stack."""
    first = graph.moveaxis(graph.moveaxis(matrix, -1, 0), -1, 0)
    return [
        [graph.gather(first, [i, j]) for j in range(graph.count(matrix, -1))] for i in range(graph.count(matrix, -2))
    ]


def joined(parts: Sequence[Any], axis: int) -> Node:
    nodes = [graph.as_node(part) for part in parts]
    shape = graph.broadcast_shapes(*(node.shape for node in nodes))
    return graph.stack([graph.broadcast_to(node, shape) for node in nodes], axis)


def from_entries(table: Sequence[Sequence[Any]]) -> Node:
    flat = joined([entry for row in table for entry in row], -1)
    return graph.reshape(flat, (*flat.shape[:-1], len(table), len(table[0])))
