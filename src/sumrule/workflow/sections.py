"""Some rows of an array, computed without the others: the choice of rows is pushed down through its graph."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.transform import rebuilt
from sumrule.distributions import Distribution

_DEEPEST = 200  # Below this, an array is computed whole and then cut.


class Section:
    """The ``length`` consecutive entries from ``start``, which may be a variable."""

    def __init__(self, start: int | Node, length: int) -> None:
        self.start, self.length, self.index = start, length, graph.iota(length) + start
        self._done: dict[tuple[Node, int], Node] = {}

    def of(self, node: Node, axis: int = 0, depth: int = 0) -> Node:
        if isinstance(self.start, int) and node.shape[axis] == self.length:
            return node
        if (node, axis) not in self._done:
            is_open = node.free and depth < _DEEPEST and all(graph.is_static(x.shape) for x in (node, *node.args))
            with graph.at(node.span):
                pushed = self._pushed(node, axis, depth + 1) if is_open else None
                self._done[node, axis] = graph.take(node, self.index, axis, trusted=True) if pushed is None else pushed
        return self._done[node, axis]

    def of_family(self, family: Distribution, axis: int, batch_ndim: int) -> Distribution:
        return family.map(lambda node, rank: self._aligned(node, axis, batch_ndim + rank, 0))

    def _aligned(self, node: Node, axis: int, ndim: int, depth: int) -> Node:
        """Of an operand that is broadcast to ``ndim`` axes."""
        own = axis - (ndim - node.ndim)
        return node if own < 0 or node.shape[own] == 1 else self.of(node, own, depth)

    def _pushed(self, node: Node, axis: int, depth: int) -> Node | None:
        shape: Any = (*node.shape[:axis], self.length, *node.shape[axis + 1 :])
        args = list(node.args)
        match node.kind:
            case Kind.ELEMENTWISE | Kind.REQUIRE | Kind.BROADCAST:
                args = [self._aligned(x, axis, node.ndim, depth) for x in args]
            case Kind.MACRO:
                args = [
                    self._aligned(x, axis, node.ndim + r, depth) for x, r in zip(args, node.attr.ranks, strict=True)
                ]
            case Kind.TRANSPOSE:
                args = [self.of(args[0], node.attr[axis], depth)]
            case Kind.REDUCE:
                args = [self.of(args[0], [k for k in range(args[0].ndim) if k not in node.attr[1]][axis], depth)]
            case Kind.RESHAPE if (source_axis := _same_axis(node.shape, axis, args[0].shape)) is not None:
                args = [self.of(args[0], source_axis, depth)]
            case Kind.MATMUL:
                spared = {node.ndim - 2: 1, node.ndim - 1: 0}.get(axis)
                args = [x if k == spared else self._aligned(x, axis, node.ndim, depth) for k, x in enumerate(args)]
            case Kind.GATHER if axis < (rank := max(index.ndim for index in args[1:])):
                args[1:] = [self._aligned(index, axis, rank, depth) for index in args[1:]]
            case Kind.GATHER:
                args[0] = self.of(args[0], axis - node.ndim + args[0].ndim, depth)
            case Kind.CONCATENATE if axis != node.attr:
                args = [self.of(x, axis, depth) for x in args]
            case Kind.CONCATENATE if isinstance(self.start, int):
                return self._within_one(args, axis, self.start, depth)
            case _:
                return None
        return _narrowed(rebuilt(node, args, shape))

    def _within_one(self, parts: list[Node], axis: int, start: int, depth: int) -> Node | None:
        for part in parts:
            size: Any = part.shape[axis]
            if 0 <= start <= size - self.length:
                return Section(start, self.length).of(part, axis, depth)
            start -= size
        return None


def _same_axis(shape: Any, axis: int, other: Any) -> int | None:
    """The axis of ``other`` that reshaping to ``shape`` leaves whole as this one."""
    before = math.prod(shape[:axis])
    return next((k for k, n in enumerate(other) if n == shape[axis] and math.prod(other[:k]) == before), None)


def _narrowed(node: Node) -> Node:
    """A run of rows from a concatenation reads only its own part."""
    if node.kind is not Kind.GATHER or len(node.args) != 2 or node.args[0].kind is not Kind.CONCATENATE:
        return node
    table, index = node.args
    if index.free or index.ndim != 1 or not index.size or (np.diff(index.value) != 1).any():
        return node
    return Section(int(index.value[0]), index.size).of(table)
