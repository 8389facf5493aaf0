"""Does work on gathered values before they are gathered, once a group and not once a row.

``log(s[group])`` becomes ``log(s)[group]``. If each state lies in one region, ``a[state] + b[region]`` is one gather.
"""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.transform import improved
from sumrule.compiler.lowering.views import progression

_FEWEST_ROWS, _MOST_TERMS = 64, 32
_FEWEST_REPEATS = 2  # Rows for each element that is gathered.


def gathered_late(total: Node) -> Node:
    """The same value, but for the order of additions."""
    (total,) = graph.expand([total])
    nodes = [node for node in graph.walk([total], lambda node: bool(node.free)) if node.free]
    if not any(map(_is_long_gather, nodes)):
        return total
    mover = _Mover(Counter(arg for node in nodes for arg in set(node.args)))
    return improved([total], mover.moved)[0]


def _is_long_gather(node: Node) -> bool:
    if node.kind is not Kind.GATHER or not node.free or any(index.free for index in node.args[1:]):
        return False
    return graph.is_static(node.args[0].shape) and node.size >= _FEWEST_ROWS


def _repeats(node: Node) -> bool:
    """Is it a gather, at known places, of few elements for many rows?"""
    return _is_long_gather(node) and node.size >= _FEWEST_REPEATS * node.args[0].size


def _places(gather: Node) -> Array:
    source = gather.args[0]
    places: Array = np.arange(source.size).reshape(source.shape)
    return np.asarray(places[tuple(index.value for index in gather.args[1:])])


def _by_source(node: Node, leader: Node) -> Node | None:
    """What gives ``node`` when it is gathered as ``leader`` is, if anything does."""
    if not node.shape:
        return node
    if node.shape != leader.shape or (node.free and not _repeats(node)):
        return None
    source = leader.args[0]
    if node.free and node.args[1:] == leader.args[1:] and node.args[0].shape == source.shape:
        return node.args[0]
    places, values = _places(leader), _places(node) if node.free else node.value
    table = np.full(source.size, values.flat[0])
    table[places] = values
    if not np.array_equal(table[places], values):
        return None
    table = table.reshape(source.shape)
    if not node.free:
        return graph.data("table", table)
    return graph.gather(node.args[0], np.unravel_index(table, node.args[0].shape))  # type: ignore[arg-type]


class _Mover:
    def __init__(self, uses: Counter[Node]) -> None:
        self._uses = uses
        self._terms: dict[Node, list[Node]] = {}  # Of sums.

    def moved(self, old: Node, node: Node) -> Node:
        if node.kind is Kind.ELEMENTWISE and node.type is ops.FLOAT and node.shape:
            node = self._sum(node) if node.attr is ops.add else self._map(node)
        elif _is_long_gather(node):
            node = self._composed(node)
        self._uses[node] += self._uses[old] if node is not old else 0
        return node

    def _composed(self, node: Node) -> Node:
        """One gather for two, if the inner one serves nothing else and the outer follows no pattern."""
        inner = node.args[0]
        if not _is_long_gather(inner) or self._uses[inner] > 1 or progression(places := _places(node)) is not None:
            return node
        source, places = inner.args[0], _places(inner).ravel()[places]
        return graph.gather(graph.reshape(source, [source.size]), [places])

    def _sum(self, node: Node) -> Node:
        left, right = (self._terms.get(arg, [arg]) if self._uses[arg] == 1 else [arg] for arg in node.args)
        terms = functools.reduce(self._joined, right, left)
        node = functools.reduce(ops.add, terms) if len(terms) < len(left) + len(right) else node
        self._terms[node] = terms if len(terms) <= _MOST_TERMS else [node]
        return node

    def _map(self, node: Node) -> Node:
        better = self._before_gather(node.attr, node.args)
        return node if better is None else graph.as_node(better)

    def _joined(self, terms: list[Node], term: Node) -> list[Node]:
        for k, other in enumerate(terms):
            if (both := self._before_gather(ops.add, [other, term])) is not None:
                return self._joined([*terms[:k], *terms[k + 1 :]], both)
        return [*terms, term]

    def _before_gather(self, op: ops.Op, args: Sequence[Node]) -> Any:
        gathers = [arg for arg in args if _repeats(arg)]
        is_slow = op.function or op.definition
        if not gathers or not (is_slow or any(self._uses[gather] <= 1 for gather in gathers)):
            return None  # It would be one gather more.
        leader = max(gathers, key=lambda gather: gather.args[0].size)
        sources = [_by_source(arg, leader) for arg in args]
        return None if any(source is None for source in sources) else graph.gather(op(*sources), leader.args[1:])
