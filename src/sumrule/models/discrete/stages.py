"""One stage of a sum, forward and backward.

Its arrays have the axes (value of the element, value of its separator, element), padded to the largest of each.
"""

import functools
import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import exp
from sumrule.models.discrete.elements import NONE, Elements
from sumrule.models.discrete.order import Order, Stage
from sumrule.models.discrete.tables import Table


def picked(entries: Node, index: Array) -> Node:
    is_all = index.size == entries.size and np.array_equal(index.ravel(), np.arange(index.size))
    return graph.reshape(entries, index.shape) if is_all else graph.gather(entries, [index])


class StageSum:
    """``add`` every table, and then read ``leaves``."""

    def __init__(self, stage: Stage, order: Order, elements: Elements) -> None:
        self.ids, self._follows = stage
        self._order, self._sizes = order, elements.sizes
        self._slot = np.full(elements.count + 1, NONE)
        self._slot[self.ids] = np.arange(len(self.ids))
        self.shape = int(self._sizes[self.ids].max()), int(order.states[self.ids].max()), len(self.ids)
        self._parts: list[Node] = []
        self._inputs: list[tuple[StageSum, Array, Array]] = []
        self._separator = separator = order.separator[self.ids]
        self._strides = order.states[self.ids, None] // np.cumprod(self._sizes[separator], -1)

    def _index(self, table: Table, rows: Array, slots: Array) -> Array:
        """Where these rows of a table hold each entry of the elements in ``slots``. Padding repeats true entries."""
        scope, strides, own = table.scope[rows], table.strides[rows], self.ids[slots]
        values, states = np.arange(self.shape[0])[:, None, None], np.arange(self.shape[1])[:, None]

        def stride(members: Array) -> Any:
            return (strides * (scope == members[:, None])).sum(-1)

        index = table.starts[rows] + np.minimum(values, self._sizes[own] - 1) * stride(own)
        for members, steps in zip(self._separator[slots].T, self._strides[slots].T, strict=True):
            index = index + states // steps % self._sizes[members] * stride(members)
        return np.broadcast_to(index, (*self.shape[:2], len(rows)))

    def add(self, table: Table, owners: Array, source: "StageSum | None" = None) -> None:
        """Take the rows whose ``owners`` are elements of this stage. ``source`` is the stage that left the table."""
        rows = np.flatnonzero(self._slot[owners] != NONE)
        if not rows.size:
            return
        slots, count = self._slot[owners[rows]], self.shape[2]
        index = self._index(table, rows, slots)
        if source:
            self._inputs.append((source, index, slots))
        if count == 1:
            self._parts.append(graph.total(picked(table.entries, index), -1, keepdims=True))
        elif (uses := np.bincount(slots, minlength=count)).max() == 1:
            row_of = np.zeros(count, np.int64)
            row_of[slots] = np.arange(len(slots))
            self._parts.append(graph.as_node(ops.where(uses > 0, picked(table.entries, index[..., row_of]), 0.0)))
        else:
            parts = picked(table.entries, np.moveaxis(index, -1, 0))
            summed = graph.scatter(graph.broadcast_to(0.0, (count, *self.shape[:2])), [slots], parts, add=True)
            self._parts.append(graph.moveaxis(summed, 0, -1))

    @functools.cached_property
    def _own(self) -> Node:
        is_value = np.arange(self.shape[0])[:, None, None] < self._sizes[self.ids]
        return graph.broadcast_to(ops.where(is_value, sum(self._parts, graph.constant(0.0)), -math.inf), self.shape)

    def _table(self, entries: Node) -> Table:
        return Table(
            graph.reshape(entries, [-1]), self._separator, self._strides * self.shape[2], np.arange(self.shape[2])
        )

    @functools.cached_property
    def _links(self) -> Array:
        """In chains, the value of the last element's separator at each entry; the element's axis is first."""
        assert self._follows is not None
        slots = np.flatnonzero(self._follows)
        index = self._index(self._table(self._own), slots - 1, slots) // self.shape[2]
        return np.moveaxis(index, -1, 0)[np.minimum(np.searchsorted(slots, np.arange(self.shape[2])), len(slots) - 1)]

    def _link(self, step: Node) -> Node:
        links = self._links
        return graph.constant(links[0]) if (links == links[0]).all() else graph.gather(links, [step])

    @functools.cached_property
    def _sums(self) -> tuple[Node, Node]:
        """The log weights with all that came before, and their sums over each element's own values."""
        if self._follows is None:
            return self._own, graph.logsumexp(self._own, 0)
        _, states, count = self.shape
        step, carry = graph.step_variable(count), graph.variable("forward", [states])
        before = ops.where(graph.gather(self._follows, [step]), graph.gather(carry, [self._link(step)]), 0.0)
        weights = graph.gather(graph.moveaxis(self._own, -1, 0), [step]) + before
        _, rows = graph.scan_rows(count, step, [carry], [0.0], [following := graph.logsumexp(weights, 0)])
        all_weights, sums = graph.vectorize([weights, following], rows, count)
        return graph.moveaxis(all_weights, 0, -1), graph.transpose(sums)

    @property
    def leaves(self) -> Table:
        """What is left over each separator."""
        return self._table(self._sums[1])

    @property
    def is_root(self) -> Array:
        return np.asarray(self._order.parent[self.ids] == NONE)

    @property
    def _conditionals(self) -> Node:
        """The probability of each value, given the separator's; 0 if that is impossible."""
        weights, sums = self._sums
        return graph.as_node(ops.where(sums > -math.inf, exp(weights - sums), 0.0))

    def probabilities(self, masses: dict["StageSum", Node]) -> Node:
        """Those of each element's values. ``masses`` holds those of separators, and gains the children's."""
        (_, states, count), conditionals = self.shape, self._conditionals
        mass = graph.reshape(masses.get(self, graph.broadcast_to(0.0, [states * count])), (states, count))
        mass = mass + ((np.arange(states)[:, None] == 0) & self.is_root) * 1.0
        if self._follows is not None:
            step, carry = graph.step_variable(count), graph.variable("backward", [states])
            slot = count - 1 - step
            own = carry + graph.gather(graph.transpose(mass), [slot])
            shares = graph.gather(graph.moveaxis(conditionals, -1, 0), [slot]) * own
            passed = graph.scatter(graph.broadcast_to(0.0, [states]), [self._link(slot)], shares, add=True)
            (history,) = graph.scan(
                count, step, [carry], [0.0], [ops.where(graph.gather(self._follows, [slot]), passed, 0.0)]
            )
            mass = mass + graph.transpose(graph.gather(history, [count - 1 - graph.iota(count)]))
        joint = conditionals * mass
        for source, index, slots in self._inputs:
            before = masses.get(source, graph.broadcast_to(0.0, [math.prod(source.shape[1:])]))
            masses[source] = graph.scatter(before, [index], graph.take(joint, slots, -1, trusted=True), add=True)
        return graph.total(joint, 1)

    def draw(self, drawn: Node, stream: Node) -> Node:
        """A value for each element, given those of all later stages in ``drawn``."""
        values, states, count = self.shape
        running = graph.cumsum(graph.moveaxis(self._conditionals, 0, -1))
        marks = graph.random(UNIFORM, graph.broadcast_to(stream, [count]))

        def chosen(state: Node, slot: Node) -> Node:
            row = graph.gather(running, [state, slot])
            mark = graph.gather(marks, [slot]) * graph.take(row, values - 1, -1, trusted=True)
            return graph.as_node(ops.minimum(graph.total(row <= graph.expand_dims(mark, -1), -1), values - 1))

        state = graph.constant(0)
        for members, strides in zip(self._separator.T, self._strides.T, strict=True):
            if states > 1 and (members != NONE).any():
                state += graph.gather(drawn, [np.maximum(members, 0)]) * (strides * (members != NONE))
        if self._follows is None:
            return chosen(state, graph.iota(count))
        step, carry = graph.step_variable(count), graph.variable("state", (), ops.INT)
        slot, is_end = count - 1 - step, ~np.append(self._follows[1:], False)
        own = ops.where(graph.gather(is_end, [slot]), graph.gather(graph.broadcast_to(state, [count]), [slot]), carry)
        value = chosen(own, slot)
        _, rows = graph.scan_rows(count, step, [carry], [0], [graph.gather(self._link(slot), [value, own])])
        return graph.flip(graph.vectorize([value], rows, count)[0])
