"""Arrays whose length differs between the trips of a loop, such as ``segment(y, start[k], count[k])``.

Elementwise work on them is flattened into an inner loop, and variables are padded. For any other work, trips of one
length run together.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, RaggedError, Shape
from sumrule.compiler.graph.arrays import reduce
from sumrule.compiler.graph.payloads import PRODUCT, SUM
from sumrule.frontend.stan.lowering.domains import Domain, UnliftableError

Lengths = Callable[[Node], Array]  # The values of a length in all trips.

_MOST_PADDING, _NEGLIGIBLE = 4, 2**12  # As a multiple of the elements, and as a count.
_FEW_LENGTHS, _MOST_LENGTHS = 2, 8  # The body of a loop is compiled once for each.


class UnevenError(Exception):
    """The innermost loop must run its body once for each of the ``lengths`` in the rows of this domain."""

    def __init__(self, lengths: Array, domain: Domain) -> None:
        if len(np.unique(lengths)) > _MOST_LENGTHS:
            raise UnliftableError
        self.lengths, self.domain = lengths.ravel(), domain

    def groups(self, loop: Domain) -> list[Array]:
        lengths = np.full(loop.size, self.lengths[0])
        lengths[self.domain.rows_in(loop)] = self.lengths
        return [(lengths == length).reshape(loop.shape) for length in np.unique(lengths)]


def is_ragged(node: Node) -> bool:
    return not graph.is_static(node.shape)


def lengths_of(nodes: Sequence[Node]) -> list[Node]:
    return list(dict.fromkeys(dim for node in nodes for dim in node.shape if isinstance(dim, Node)))


def touching(outputs: Sequence[Node], oldest: int) -> list[Node]:
    """The nodes on the way to ``outputs`` that are ragged or read what is, among those made since ``oldest``."""

    def touches(node: Node) -> bool:
        return is_ragged(node) or any(map(is_ragged, node.args))

    return list(filter(touches, graph.walk(outputs, lambda node: node.serial > oldest or touches(node))))


def check_moved_to_index(length: Node) -> dict[Node, Node]:
    """A substitution after which a length is known, though its check reads a position that is not yet."""
    plain, holds, *details = length.args
    return {length: plain, graph.iota(length): graph.require(graph.iota(plain), holds, length.attr, *details)}


def _is_worth_padding(lengths: Array) -> bool:
    return bool(lengths.max() * lengths.size <= max(_MOST_PADDING * lengths.sum(), _NEGLIGIBLE))


def room_for(value: Node, lengths: Lengths) -> "Shape | None":
    """A shape that holds the value of every trip, if that is better than a copy of the loop for each length."""
    if not is_ragged(value) or not graph.is_static(value.shape[1:]):
        return None
    rows = lengths(graph.as_node(value.shape[0]))
    is_better = len(np.unique(rows)) > _FEW_LENGTHS and _is_worth_padding(rows)
    return (int(rows.max()), *value.shape[1:]) if is_better else None


def flattened(node: Node, summed: Callable[[Node, Callable[[Node], Node]], Node], lengths: Lengths) -> Node:
    """A node of fixed shape that reads a ragged one, without it. ``summed(count, term)`` adds ``term(i)`` in a loop."""
    first = node.args[0]
    if node.kind is Kind.GATHER and not node.args[1].shape:
        return graph.gather(row(first, node.args[1]), node.args[2:])
    if node.kind is not Kind.REDUCE or 0 not in node.attr[1]:
        raise RaggedError
    (reduction, axes), length = node.attr, graph.as_node(first.shape[0])
    step = graph.step_variable(length)
    one = row(first, step)  # Fails before a loop is begun.
    if reduction is SUM:
        return summed(length, lambda index: graph.total(row(first, index), [axis - 1 for axis in axes[1:]]))
    if reduction is PRODUCT or (rows := lengths(length)).min() == 0 or not _is_worth_padding(rows):
        raise RaggedError
    most = int(rows.max())  # Shorter ones repeat their last element, which changes no maximum or minimum.
    (padded,) = graph.vectorize([one], {step: ops.minimum(graph.iota(most), length - 1)}, most)
    return reduce(reduction, padded, axes)


def row(array: Node, index: Node) -> Node:
    """``array[index]`` with no ragged array in it. Only the first axis may be ragged."""
    done: dict[Node, Node] = {}

    def part(arg: Node, rank: int) -> Node:
        """Of an operand that is broadcast to this rank."""
        if is_ragged(arg) and arg.ndim == rank:
            return of(arg)
        if is_ragged(arg) or (arg.ndim == rank and arg.shape[0] != 1):
            raise RaggedError
        return graph.gather(arg, [0]) if arg.ndim == rank else arg

    def of(node: Node) -> Node:
        if not graph.is_static(node.shape[1:]):
            raise RaggedError
        if node not in done:
            with graph.at(node.span):
                done[node] = graph.broadcast_to(_row_of(node, index, part), node.shape[1:])
        return done[node]

    return of(array)


def _row_of(node: Node, index: Node, part: Callable[[Node, int], Node]) -> Node:
    args, shape = node.args, node.shape[1:]
    match node.kind:
        case Kind.IOTA:
            return index
        case Kind.ELEMENTWISE:
            return graph.elementwise(node.attr, *(part(arg, node.ndim) for arg in args))
        case Kind.REQUIRE:
            value, holds, *details = (part(arg, node.ndim) for arg in args)
            return graph.require(value, holds, node.attr, *details)
        case Kind.MACRO:
            operands = [part(arg, node.ndim + rank) for arg, rank in zip(args, node.attr.ranks, strict=True)]
            return graph.macro(node.attr, operands, shape)
        case Kind.BROADCAST:
            return part(args[0], node.ndim)
        case Kind.RESHAPE if math.prod(args[0].shape[1:]) == math.prod(shape) and is_ragged(args[0]):
            return graph.reshape(part(args[0], args[0].ndim), shape)
        case Kind.MATMUL if node.ndim == 2 and not is_ragged(args[1]):
            return part(args[0], 2) @ args[1]
        case Kind.GATHER if not is_ragged(args[0]):
            return graph.gather(args[0], [part(arg, max(arg.ndim for arg in args[1:])) for arg in args[1:]])
    raise RaggedError
