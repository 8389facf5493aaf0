"""Nodes as maps over the rows of their data, and the groups of rows that they cannot tell apart."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.axes import Rows, operand_rows
from sumrule.compiler.graph.transform import rebuilt
from sumrule.compiler.rules import Rule

_MOST_KEPT = 0.5  # Of the rows. Any more would not pay for their weights.


class Groups(NamedTuple):
    first: Array  # The first row of each group.
    of_row: Array

    def total(self, values: Array, axis: int) -> Array:
        columns = np.moveaxis(values, axis, -1)
        sums = [np.bincount(self.of_row, row, len(self.first)) for row in columns.reshape(-1, len(self.of_row))]
        return np.moveaxis(np.reshape(sums, (*columns.shape[:-1], -1)), -1, axis)


class RowMap:
    """If it ``holds``, each row of the outputs is one function of the same row of some data."""

    def __init__(self, outputs: Sequence[Rows], length: int) -> None:
        self._outputs, self._length, self.holds = outputs, length, True
        self._operands: dict[Rows, list[Rows]] = {}
        self._columns: dict[Rows, Array] = {}
        pending = list(outputs)
        while pending and self.holds:
            node, axis = rows = pending.pop()
            if axis is None or rows in self._operands:
                continue
            if not node.free:
                self._columns[rows] = np.moveaxis(node.value, axis, 0)
                continue
            operands = operand_rows(node, axis)
            self.holds = operands is not None
            self._operands[rows] = operands or []
            pending += operands or []

    def _bits(self, rows: Any) -> Array:
        parts = [column[rows] for column in self._columns.values()] or [np.zeros(self._length)[rows]]
        wide = [np.ascontiguousarray(x, np.int64 if x.dtype == bool else x.dtype).reshape(len(x), -1) for x in parts]
        return np.hstack([part.view(np.uint64) for part in wide])

    def groups(self) -> Groups | None:
        """In the order of the largest gather's index. None if they are too many to be worth having."""
        if not self.holds:
            return None
        # If half of the rows repeat others, so many of them hold 50 equal pairs or more, on average.
        count, rng = int(10 * math.sqrt(self._length)), np.random.Generator(np.random.SFC64(0))
        if 4 * count < self._length:
            sample = _hashes(self._bits(rng.choice(self._length, count, replace=False)), rng)
            if count - len(np.unique(sample)) < 10:
                return None
        bits = self._bits(slice(None))
        _, first, of_row = np.unique(_hashes(bits, rng), return_index=True, return_inverse=True)
        if len(first) > _MOST_KEPT * self._length or (bits[first][of_row] != bits).any():
            return None
        order = np.lexsort([first, *(index[first] for index in self._largest_index())])
        return Groups(first[order], np.argsort(order)[of_row])

    def _largest_index(self) -> list[Array]:
        indices = [
            (node.args[0].shape[0], self._columns[operands[1]])
            for (node, _), operands in self._operands.items()
            if node.kind is Kind.GATHER and operands[1] in self._columns
        ]
        return [max(indices, key=lambda pair: pair[0])[1].reshape(self._length, -1)[:, 0]] if indices else []

    def at(self, chosen: Array) -> list[Node]:
        """The outputs for the chosen rows only."""
        new = {(node, axis): graph.take(node, chosen, axis or 0, trusted=True) for node, axis in self._columns}
        for node, axis in sorted(self._operands, key=lambda rows: rows[0].serial):
            assert axis is not None
            args = [new.get(rows, rows[0]) for rows in self._operands[node, axis]]
            with graph.at(node.span):
                if node.kind is Kind.REQUIRE:
                    new[node, axis] = graph.require(args[0], args[1], _renumbered(node, axis, chosen), *args[2:])
                else:
                    new[node, axis] = rebuilt(node, args, (*node.shape[:axis], len(chosen), *node.shape[axis + 1 :]))
        return [new.get(rows, rows[0]) for rows in self._outputs]


def _hashes(bits: Array, rng: "np.random.Generator") -> Array:
    return np.asarray((bits ^ (bits >> 31)) @ (rng.integers(0, 2**64, bits.shape[1], np.uint64) | 1))


def _renumbered(check: Node, axis: int, chosen: Array) -> Rule:
    """The same rule, whose errors name a row as the user numbered it."""
    rule, place = check.attr, axis - check.ndim

    def describe(index: tuple[int, ...], details: Sequence[float]) -> Any:
        return rule.describe(
            tuple(int(chosen[i]) if k == place else i for k, i in enumerate(index, -len(index))), details
        )

    return Rule(describe, rule.fatal)
