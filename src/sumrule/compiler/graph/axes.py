"""How the rows of a node follow from those of its operands, so that some can be computed without the others."""

import math

from sumrule.compiler.graph.core import is_static
from sumrule.compiler.graph.node import Kind, Node

Rows = tuple[Node, int | None]  # A node, and its axis of rows unless all rows share it.


def rows_of(node: Node, from_last: int) -> Rows:
    """An operand that is broadcast against rows, which are this many axes before its last."""
    axis = node.ndim - 1 - from_last
    return node, axis if axis >= 0 and node.shape[axis] != 1 else None


def operand_rows(node: Node, axis: int) -> list[Rows] | None:
    """For each operand, its axis of the same rows. None if a row reads other rows, or has an unknown of its own."""
    if not all(is_static(x.shape) for x in (node, *node.args)):
        return None
    after, args = node.ndim - 1 - axis, node.args
    match node.kind:
        case Kind.ELEMENTWISE | Kind.REQUIRE | Kind.BROADCAST:
            return [rows_of(arg, after) for arg in args]
        case Kind.MACRO:
            return [rows_of(arg, after + rank) for arg, rank in zip(args, node.attr.ranks, strict=True)]
        case Kind.TRANSPOSE:
            return [(args[0], node.attr[axis])]
        case Kind.RESHAPE:
            old, place = args[0].shape, (math.prod(node.shape[:axis]), node.shape[axis])
            same: list[Rows] = [(args[0], k) for k in range(len(old)) if (math.prod(old[:k]), old[k]) == place]
            return same[:1] or None
        case Kind.REDUCE:
            return [(args[0], [k for k in range(args[0].ndim) if k not in node.attr[1]][axis])]
        case Kind.CONCATENATE if axis != node.attr:
            return [(arg, axis) for arg in args]
        case Kind.MATMUL:
            return [(arg, None) if after == k else rows_of(arg, after) for k, arg in enumerate(args)]
        case Kind.GATHER:
            trailing = args[0].ndim - len(args[1:])
            if after < trailing:
                return [rows_of(args[0], after), *((index, None) for index in args[1:])]
            return [(args[0], None), *(rows_of(index, after - trailing) for index in args[1:])]
    return None
