"""Lays the rows of a sum out as a table, so that a vector's lanes read neighbours where they would have gathered.

Each column holds rows of one group, whose values are then gathered once a column. If two indices form a grid, as
persons and items do, the table is that grid, and nothing is gathered at all. Empty cells are masked.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.cost import operations
from sumrule.compiler.graph.payloads import SUM
from sumrule.compiler.graph.transform import rebuilt

_FEWEST_ROWS = 256
_GATHER = 12  # Additions that one gathered element is worth, with its part of the gradient.
_DEPTHS = np.array([5, 6, 7, 8, 10, 12, 16, 24, 32, 64])
_MOST_TRIED = 3
_MAPS = (Kind.ELEMENTWISE, Kind.REQUIRE, Kind.BROADCAST)


class _Table(NamedTuple):
    rows: Array
    filled: Array


def tabulated(total: Node) -> Node:
    """The same sum. A check that fails inside it names a cell, and not the user's row."""
    (total,) = graph.expand([total])
    sums = [node for node in graph.walk([total], lambda node: bool(node.free)) if _is_long_sum(node)]
    better = {node: found for node in sums if (found := _as_table(node.args[0])) is not None}
    return graph.substitute([total], better)[0] if better else total


def _is_long_sum(node: Node) -> bool:
    if node.kind is not Kind.REDUCE or node.attr[0] is not SUM or node.args[0].ndim != 1 or not node.free:
        return False
    return isinstance(length := node.args[0].size, int) and length >= _FEWEST_ROWS


def _known_indices(node: Node) -> bool:
    return (
        node.kind is Kind.GATHER and node.args[0].ndim == len(node.args[1:]) and not any(i.free for i in node.args[1:])
    )


def _is_data_times_vector(node: Node) -> bool:
    product = node.args[0] if node.kind is Kind.RESHAPE else node
    return product.kind is Kind.MATMUL and product.shape == (*node.shape, 1) and not product.args[0].free


def _as_table(terms: Node) -> Node | None:
    def is_map(node: Node) -> bool:
        return bool(node.free) and node.shape == terms.shape and node.kind in _MAPS

    nodes = [node for node in graph.walk([terms], is_map) if node.shape == terms.shape]
    leaves = [node for node in nodes if node.free and not is_map(node) and not _is_data_times_vector(node)]
    indices = [_flat_index(node) if _known_indices(node) else np.arange(terms.size) for node in leaves]
    scattered = [index for index in indices if np.ptp(np.diff(index))]
    if not scattered:
        return None
    row_cost = operations([terms]) / terms.size

    def cost(table: _Table) -> float:
        gathered = sum(_least(index, table).size for index in indices)
        return float(table.rows.size * (row_cost + 2 * (not table.filled.all())) + _GATHER * gathered)

    best = min(_tables(scattered, row_cost), key=cost, default=None)
    if best is None or cost(best) > 0.85 * terms.size * (row_cost + _GATHER * len(scattered)):
        return None
    new: dict[Node, Node] = {}
    for node in nodes:
        with graph.at(node.span):
            if is_map(node):
                args = [new.get(arg, arg) for arg in node.args]
                if node.kind is Kind.REQUIRE:  # An empty cell may pair values that no row does.
                    args[1] = args[1] | ~best.filled
                new[node] = rebuilt(node, args, best.rows.shape)
            else:
                new[node] = _at(node, best)
    return graph.total(ops.where(best.filled, new[terms], 0.0))


def _flat_index(gather: Node) -> Array:
    indices = np.broadcast_arrays(*(index.value for index in gather.args[1:]))
    return np.asarray(np.ravel_multi_index(indices, [index.max() + 1 for index in indices]))


def _least(values: Array, table: _Table) -> Array:
    """The smallest array that broadcasts to the values of the filled cells."""
    cells = values[table.rows]
    of_row = np.take_along_axis(cells, table.filled.argmax(axis=1)[:, None], axis=1)
    return next((part for part in (cells[:1], of_row) if (part == cells)[table.filled].all()), cells)


def _at(leaf: Node, table: _Table) -> Node:
    rows = table.rows
    if not leaf.free:
        return graph.data("table", _least(leaf.value, table))
    if _is_data_times_vector(leaf):
        matrix, vector = leaf.args[0].args
        return graph.reshape(graph.matmul(graph.data("table", matrix.value[rows]), vector), rows.shape)
    if _known_indices(leaf):
        return graph.gather(leaf.args[0], [_least(np.broadcast_to(i.value, leaf.size), table) for i in leaf.args[1:]])
    return graph.gather(leaf, [rows])


def _tables(indices: Sequence[Array], row_cost: float) -> Iterator[_Table]:
    distinct = {index.tobytes(): index for index in indices}.values()
    codes = [(np.cumsum(np.bincount(index) > 0) - 1)[index] for index in distinct]
    codes = sorted(codes, key=lambda code: -code.max())[:_MOST_TRIED]
    for across, down in itertools.combinations(codes, 2):
        shape = down.max() + 1, across.max() + 1
        if shape[0] * shape[1] <= 2 * len(across) and (table := _placed(down, across)).filled.sum() == len(across):
            yield table
    for group in codes:
        sizes = np.bincount(group)
        widths = [-(-sizes // depth) for depth in _DEPTHS]
        best = np.argmin(np.sum(widths, axis=1) * (_DEPTHS * (row_cost + _GATHER * (len(codes) - 1)) + _GATHER))
        if widths[best].sum() * _DEPTHS[best] <= 2 * len(group):
            place = np.empty_like(group)
            place[np.argsort(group, kind="stable")] = np.arange(len(group)) - np.repeat(sizes.cumsum() - sizes, sizes)
            columns = widths[best].cumsum() - widths[best]
            yield _placed(place % _DEPTHS[best], columns[group] + place // _DEPTHS[best])


def _placed(down: Array, across: Array) -> _Table:
    rows = np.full((down.max() + 1, across.max() + 1), -1)
    rows[down, across] = np.arange(len(down))
    return _Table(np.where(rows < 0, rows.max(axis=0), rows), rows >= 0)
