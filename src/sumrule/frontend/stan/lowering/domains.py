"""The trips that a statement makes through the loops and branches around it, when data alone decide them."""

import math
from collections.abc import Iterable

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.ops import INT

MOST_ELEMENTS = 2**24  # Of any table that lifting builds.


class UnliftableError(Exception):
    """The statement at hand needs the general path."""


class Domain:
    """Rows in the order in which they run. Values are stacked over them on leading axes of this ``shape``.

    A loop that makes the same number of trips in every row of its parent adds an axis to the parent's. A ragged
    loop, or a branch, is flattened: its rows lie on one axis.
    """

    def __init__(self, stream: Node, shape: tuple[int, ...] = (), parent: "Domain | None" = None) -> None:
        self.stream = stream
        self.shape = shape
        self.size = math.prod(shape)
        self.parent = parent
        self.path: tuple[Domain, ...] = (*parent.path, self) if parent else (self,)
        self.is_open = True  # Are its statements still being read?
        self.is_flattened = False
        self.step = graph.constant(0)
        self.parents: Array = np.zeros(1, int)  # For each row, the parent's.
        self.variables: frozenset[Node] = frozenset()
        self._inherited: set[Node] = set()
        self._rows: dict[Node, Node] = {}

    def nested(self, counts: Array, inherited: Iterable[Node]) -> "Domain":
        """The domain with ``counts`` rows for each of these. ``inherited`` values are computed here, not there."""
        most, size = int(counts.max()), float(counts.sum(dtype=float))
        if size > MOST_ELEMENTS:
            raise UnliftableError
        is_even = most == counts.min()
        inner = Domain(graph.variable("stream"), (*self.shape, most) if is_even else (int(size),), self)
        inner.parents = np.repeat(np.arange(self.size), counts.ravel())
        inner.step = graph.variable("step", (), INT, 0, most - 1)
        if is_even:
            inner._rows = {inner.step: graph.iota(most), inner.stream: graph.broadcast_to(self.stream, [most])}
        else:
            steps = np.arange(inner.size) - (np.cumsum(counts) - counts.ravel())[inner.parents]
            streams = graph.broadcast_to(self.path[0].stream, inner.shape)
            inner._rows = {inner.step: graph.constant(steps), inner.stream: streams}
            inner.is_flattened, inner._inherited = True, set(inherited)
        inner.variables = frozenset(inner._rows)
        return inner

    def rows_in(self, ancestor: "Domain") -> Array:
        """For each row, the one of ``ancestor`` that it lies in."""
        rows = np.arange(self.size)
        for domain in reversed(self.path[len(ancestor.path) :]):
            rows = domain.parents[rows]
        return rows

    def bind(self, variable: Node, stacked: Node) -> None:
        """Give the values of a variable that differs between rows."""
        self.variables |= {variable}
        if self.parent is None or self.parent.parent is None or self.is_flattened:
            self._rows[variable] = stacked
        else:
            self._rows[variable] = graph.variable("rows", (self.shape[-1], *variable.shape), variable.type)
            self.parent.bind(self._rows[variable], stacked)

    def stack(self, node: Node) -> Node:
        """The values of ``node`` in all rows."""
        if self.parent is None:
            return node
        varying = frozenset().union(*(domain.variables for domain in self.path))
        if node.free.isdisjoint(varying):
            return graph.broadcast_to(node, self.shape + node.shape)
        if self.is_flattened:
            self._inherit(node, varying - self.variables)
        stacked = graph.vectorize_some([node], self._rows, self.shape[-1])
        self._rows = {old: new for old, new in stacked.items() if isinstance(new, Node)}
        rows = stacked[node] if node in stacked else graph.broadcast_to(node, (self.shape[-1], *node.shape))
        return rows if self.is_flattened else self.parent.stack(rows)

    def _inherit(self, output: Node, outer: frozenset[Node]) -> None:
        assert self.parent is not None

        def is_pending(node: Node) -> bool:
            return node not in self._rows and not node.free.isdisjoint(outer)

        for node in graph.walk([output], lambda node: is_pending(node) and node not in self._inherited):
            if is_pending(node) and (node in self._inherited or node.kind is Kind.VARIABLE):
                rows = np.unravel_index(self.parents, self.parent.shape)
                self._rows[node] = graph.gather(self.parent.stack(node), rows)
