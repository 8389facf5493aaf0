"""Some rows of an array, computed without the others: the choice of rows is pushed down through its graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.axes import Rows, operand_rows, rows_of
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
            is_open = node.free and depth < _DEEPEST and node.shape[axis] != 1
            with graph.at(node.span):
                pushed = self._pushed(node, axis, depth + 1) if is_open else None
                self._done[node, axis] = graph.take(node, self.index, axis, trusted=True) if pushed is None else pushed
        return self._done[node, axis]

    def of_family(self, family: Distribution, axis: int, batch_ndim: int) -> Distribution:
        return family.map(lambda node, rank: self._of_rows(rows_of(node, batch_ndim + rank - 1 - axis), 0))

    def _of_rows(self, rows: Rows, depth: int) -> Node:
        node, axis = rows
        return node if axis is None else self.of(node, axis, depth)

    def _pushed(self, node: Node, axis: int, depth: int) -> Node | None:
        if (operands := operand_rows(node, axis)) is not None:
            shape = (*node.shape[:axis], self.length, *node.shape[axis + 1 :])
            return _narrowed(rebuilt(node, [self._of_rows(rows, depth) for rows in operands], shape))
        if node.kind is Kind.CONCATENATE and isinstance(self.start, int) and graph.is_static(node.shape):
            return self._within_one(node.args, axis, self.start, depth)
        return None

    def _within_one(self, parts: Sequence[Node], axis: int, start: int, depth: int) -> Node | None:
        for part in parts:
            size: Any = part.shape[axis]
            if 0 <= start <= size - self.length:
                return Section(start, self.length).of(part, axis, depth)
            start -= size
        return None


def _narrowed(node: Node) -> Node:
    """A run of rows from a concatenation reads only its own part."""
    if node.kind is not Kind.GATHER or len(node.args) != 2 or node.args[0].kind is not Kind.CONCATENATE:
        return node
    table, index = node.args
    if index.free or index.ndim != 1 or not index.size or (np.diff(index.value) != 1).any():
        return node
    return Section(int(index.value[0]), index.size).of(table)
