"""Terms as tables over the values of the elements that they read.

Elements that never meet in a term's row share a colour and take their values together, so a term is computed once
for each combination of a few colours, however many rows it has.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions.constraints import Interval
from sumrule.models.discrete.elements import MOST_ENTRIES, NONE, Elements
from sumrule.models.discrete.scopes import scope_of
from sumrule.models.terms import Term


class Table(NamedTuple):
    """Where ``scope[r]`` has values v from 0, row r has the log weight ``entries[starts[r] + strides[r] @ v]``."""

    entries: Node
    scope: Array
    strides: Array
    starts: Array


def neighbours_in(scopes: Sequence[Array]) -> dict[int, set[int]]:
    """For each element that shares a row with others, those others."""
    neighbours: dict[int, set[int]] = {}
    for scope in scopes:
        for row in set(map(tuple, scope[scope[:, 1] != NONE].tolist())) if scope.shape[1] > 1 else ():
            for element in row:
                neighbours.setdefault(element, set()).update(row)
    neighbours.pop(NONE, None)
    return {element: others - {element, NONE} for element, others in sorted(neighbours.items())}


def _colours(scope: Array, count: int) -> Array:
    chosen: dict[int, int] = {}
    for element, others in neighbours_in([scope]).items():
        taken = {chosen.get(other) for other in others}
        chosen[element] = next(colour for colour in range(len(taken) + 1) if colour not in taken)
    colours = np.zeros(count + 1, np.int64)
    colours[list(chosen)] = list(chosen.values())
    return colours


class Tabulation:
    """One term's table. Its ``cost`` is known before any of it is computed."""

    def __init__(self, term: Term, elements: Elements) -> None:
        self.term, self._elements = term, elements
        scope = scope_of(term.density, elements)
        if not term.weight.all():
            scope = np.where(term.weight[..., None] != 0, scope, NONE)
        self._shared = [axis for axis, length in enumerate(scope.shape[:-1]) if length == 1]
        self.scope = scope.reshape(math.prod(scope.shape[:-1]), -1) if scope.size else np.full((1, 1), NONE)
        self._colours = _colours(self.scope, elements.count)
        self._radices = np.ones(self._colours.max() + 1, np.int64)
        np.maximum.at(self._radices, self._colours[self.scope], elements.sizes[self.scope])
        nodes = graph.walk([term.density], lambda node: not node.free.isdisjoint(elements.ids))
        work = max(
            node.size for node in nodes if not node.free.isdisjoint(elements.ids) and graph.is_static(node.shape)
        )
        self.cost: int = math.prod(self._radices.tolist()) * work
        if self.cost > MOST_ENTRIES:
            raise elements.too_many(self.scope, math.log(self.cost))

    @functools.cached_property
    def table(self) -> Table:
        elements, radices, rows = self._elements, self._radices, len(self.scope)
        digits = np.indices(tuple(radices)).reshape(len(radices), -1).T
        values = {
            variable: elements.lowers[ids] + np.minimum(digits[:, self._colours[ids]], elements.sizes[ids] - 1)
            for variable, ids in elements.ids.items()
            if variable in self.term.density.free
        }
        with graph.at(self.term.span):
            (entries,) = graph.vectorize([graph.total(self.term.weighted, self._shared)], values, len(digits))
            # An impossible value has weight 0, and the test keeps its infinite slope out of the gradient.
            entries = ops.where(ops.equal(entries, -math.inf), -math.inf, entries)
        strides = rows * (len(digits) // np.cumprod(radices))
        return Table(graph.reshape(entries, [-1]), self.scope, strides[self._colours[self.scope]], np.arange(rows))


def pooled(tables: Sequence[Table]) -> Table:
    width = max(table.scope.shape[1] for table in tables)
    offsets = np.cumsum([0, *(table.entries.size for table in tables)])

    def stacked(parts: Any) -> Array:
        return np.concatenate(
            [np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=NONE) for part in parts]
        )

    starts = np.concatenate([table.starts + offset for table, offset in zip(tables, offsets, strict=False)])
    entries = graph.concatenate([table.entries for table in tables])
    return Table(entries, stacked(table.scope for table in tables), stacked(table.strides for table in tables), starts)


def with_checks_as_terms(term: Term, elements: Elements) -> Iterator[Term]:
    """A check that fails for some values rules out those values, and not the whole sum.

    One that reads only unknowns of fixed ranges stays a check: what breaks it is a mistake in the model.
    """
    fixed = {site.variable for site in elements.sites if not _has_unknown_limits(site.constraint)}

    def rules_out(node: Node) -> bool:
        read = node.args[1].free if node.kind is Kind.REQUIRE and not node.attr.fatal else frozenset()
        return not read.isdisjoint(elements.ids) and not read <= fixed

    density = term.density
    while checks := list(filter(rules_out, graph.walk([density], lambda node: bool(node.free)))):
        check = checks[0]
        yield Term.of(ops.where(check.args[1], 0.0, -math.inf), term.name, term.span)
        (density,) = graph.substitute([density], {check: graph.broadcast_to(check.args[0], check.shape)})
    yield term if density is term.density else replace(term, density=ops.where(density < math.inf, density, -math.inf))


def _has_unknown_limits(constraint: Any) -> bool:
    return not isinstance(constraint, Interval) or bool(constraint.lower.free | constraint.upper.free)
