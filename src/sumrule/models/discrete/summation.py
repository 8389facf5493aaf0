"""A whole sum: its value, each element's probabilities, and a joint draw."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.models.discrete.elements import MOST_ENTRIES, NONE, Elements
from sumrule.models.discrete.order import Order
from sumrule.models.discrete.stages import StageSum, picked
from sumrule.models.discrete.tables import Table, Tabulation, pooled, with_checks_as_terms
from sumrule.models.forward import leaves
from sumrule.models.sites import Unknown
from sumrule.models.terms import Term, only_checks, split

_SMALL_TABLE = 64  # Tables of so few entries are read as one, which keeps a model of many scalars short.


class Summation:
    """The sum of the density of ``terms`` over ``sites``. Making one only plans it, and refuses an infeasible one."""

    def __init__(self, sites: Sequence[Unknown], terms: Sequence[Term]) -> None:
        self.sites, self.elements = sites, Elements(sites)
        variables = frozenset(self.elements.ids)
        self.replaced = [term for term in terms if term.density.free & variables]
        parts = [part for term in self.replaced for part in split(term, variables)]
        parts = [checked for part in parts for checked in with_checks_as_terms(part, self.elements)]
        self._others = [part for part in parts if not part.density.free & variables]
        self._tabulations = [Tabulation(part, self.elements) for part in parts if part.density.free & variables]
        self.order = Order([tabulation.scope for tabulation in self._tabulations], self.elements)
        self.cost = self.order.cost + sum(tabulation.cost for tabulation in self._tabulations)
        if self.cost > 2 * MOST_ENTRIES:
            raise self.elements.too_many(np.arange(self.elements.count), math.log(self.cost))

    @functools.cached_property
    def _stages(self) -> list[StageSum]:
        tables = [tabulation.table for tabulation in self._tabulations]
        if len(small := [table for table in tables if table.entries.size <= _SMALL_TABLE]) > 3:
            tables = [pooled(small), *(table for table in tables if table.entries.size > _SMALL_TABLE)]
        inputs: list[tuple[Table, graph.Array, StageSum | None]] = [
            (table, self.order.first_of(table.scope), None) for table in tables
        ]
        stages = [StageSum(stage, self.order, self.elements) for stage in self.order.stages]
        for stage in stages:
            for table, owners, source in inputs:
                stage.add(table, owners, source)
            inputs.append((stage.leaves, self.order.parent[stage.ids], stage))
        return stages

    @functools.cached_property
    def terms(self) -> list[Term]:
        """What takes the place of the ``replaced`` terms."""
        name, span, terms = ", ".join(site.name for site in self.sites), self.sites[0].span, list(self._others)
        for tabulation in self._tabulations:
            if (rows := np.flatnonzero(tabulation.scope[:, 0] == NONE)).size:
                term, entries = tabulation.term, tabulation.table.entries
                unread = rows if (tabulation.scope != NONE).any() else np.arange(len(rows))
                terms.append(Term.of(picked(entries, unread), term.name, term.span))
        with graph.at(span):
            for stage in self._stages:
                if stage.is_root.any():
                    terms.append(Term.of(picked(stage.leaves.entries, np.flatnonzero(stage.is_root)), name, span))
        return terms

    def lowest(self, variable: Node) -> graph.Array:
        return np.asarray(self.elements.lowers[self.elements.ids[variable]])

    @functools.cached_property
    def probabilities(self) -> dict[Node, Node]:
        """For each variable, along one more axis, from each element's lowest value up."""
        masses: dict[StageSum, Node] = {}
        starts, steps = np.zeros((2, self.elements.count), np.int64)
        parts, size = list[Node](), 0
        for stage in reversed(self._stages):
            parts.append(graph.reshape(stage.probabilities(masses), [-1]))
            starts[stage.ids], steps[stage.ids] = size + np.arange(len(stage.ids)), len(stage.ids)
            size += parts[-1].size
        every, results = graph.concatenate([*parts, [0.0]]), {}
        for variable, ids in self.elements.ids.items():
            sizes = self.elements.sizes[ids][..., None]
            values = np.arange(sizes.max(initial=1))
            places = starts[ids][..., None] + values * steps[ids][..., None]
            results[variable] = picked(every, np.where(values < sizes, places, size))
        return results

    def draws(self, stream: Node) -> dict[Node, Node]:
        """Backward sampling: each element is drawn given its separator, which was summed out after it."""
        drawn = graph.broadcast_to(0, [self.elements.count])
        for stage in reversed(self._stages):
            drawn = graph.scatter(drawn, [stage.ids], stage.draw(drawn, stream))
        return {variable: picked(drawn, ids) + self.lowest(variable) for variable, ids in self.elements.ids.items()}


def sum_out(
    unknowns: Sequence[Unknown], terms: Sequence[Term], stream: Node
) -> tuple[list[Term], Callable[[], dict[Node, Node]]]:
    """The terms without the discrete unknowns, and the way to make one joint draw of those."""
    sites = [site for site in unknowns if site.constraint.discrete]
    unread = leaves(sites, terms)
    sites = [site for site in sites if all(site is not leaf.site for leaf in unread)]
    gone = {leaf.term for leaf in unread}
    terms = [
        *(term for term in terms if term not in gone),
        *only_checks([leaf.term for leaf in unread], {leaf.site.variable for leaf in unread}),
    ]
    summation = Summation(sites, terms) if sites else None

    def draws() -> dict[Node, Node]:
        drawn = summation.draws(stream) if summation else {}
        for site, _, family in reversed(unread):
            (drawn[site.variable],) = graph.substitute([family.random(stream, site.variable.shape)], drawn)
        return drawn

    if summation:
        terms = [*(term for term in terms if term not in summation.replaced), *summation.terms]
    return terms, draws
