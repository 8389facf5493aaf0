"""The rule: p(rest) is the product over groups of the integral of p(rest, x[group]) over x[group]."""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.cost import is_countable, operations
from sumrule.compiler.math.elementary import exp
from sumrule.distributions.constraints import Affine, Interval, real
from sumrule.errors import SumruleError
from sumrule.models import Unknown
from sumrule.rewrites.groups.grid import SEARCH_NODES, Grid, Tabulated
from sumrule.rewrites.groups.separation import NOBODY, SEVERAL, Separation, bits, scrambled
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.terms import Term

Trial = Mapping[Node, Array]  # Values of the other unknowns, along a first axis.

_COUNTS = (16, 24, 32, 48, 64, 96, 128)
_MOST_SEARCHES = 8
_FEWEST_TENTS, _MOST_TENTS = 48, 512
_TOLERANCE = 2e-3  # In the whole log density, at any draw. The nodes are chosen to do four times better.
_ALONE_TOLERANCE = 1e-8
_MOST_VALUES = 2**22
_MOST_LEFT = 30  # With more dimensions left, the sampler has as hard a task as before.
_FEWEST_SAMPLED = 50  # If the rest must be sampled anyway, fewer elements do not repay the work of setting this up.
_GAIN = 12  # Fewer steps a draw, times more effective draws.
_SAMPLER_OPERATIONS = 20  # For each dimension, in each step.


class Groups:
    """The terms that read a variable, as one integrand for each kind of group. ``kinds`` has an entry an element."""

    def __init__(self, site: Unknown, terms: Sequence[Term], separation: Separation) -> None:
        self.site, self.terms, self.separation = site, terms, separation
        self.limits: Any = real if isinstance(site.constraint, Affine) else site.constraint
        signatures = np.zeros(site.value.size, np.uint64)
        for term in terms:
            rows = np.flatnonzero(self._owners(term) >= 0)
            own = scrambled(separation.signatures[term.density] + bits(term.weights))
            np.add.at(signatures, self._owners(term)[rows], own[rows])
        _, firsts, kinds, copies = np.unique(signatures, return_index=True, return_inverse=True, return_counts=True)
        order = np.argsort(firsts)  # Signatures differ from run to run, and sums must not.
        self.firsts, self.kinds, self.copies = firsts[order], np.argsort(order)[kinds], copies[order].astype(float)
        self.integrand = functools.cache(self._integrand)

    @classmethod
    def of(cls, site: Unknown, terms: Sequence[Term]) -> "Groups | None":
        densities = graph.expand([term.density for term in terms])
        separation = Separation(densities, site.variable)
        opened = [replace(term, density=node) for term, node in zip(terms, densities, strict=True)]
        if not separation.is_static or any(
            (separation.owners[term.density][term.weights.ravel() != 0] == SEVERAL).any() for term in opened
        ):
            return None
        return cls(site, opened, separation)

    def _owners(self, term: Term) -> Array:
        return np.where(term.weights.ravel() != 0, self.separation.owners[term.density], SEVERAL)

    def _integrand(self, free: Node) -> Node:
        x, jacobian = self.limits.constrain(free, free.shape)
        pick = self.separation.picker(lambda owners: graph.gather(x, [self.kinds[owners]]), free.shape[1])  # type: ignore[arg-type]
        total = graph.broadcast_to(sum(jacobian, graph.constant(0.0)), free.shape)
        for term in self.terms:
            owners = self._owners(term)
            rows = np.flatnonzero(np.isin(owners, self.firsts))
            rows = rows[np.argsort(self.kinds[owners[rows]], kind="stable")]
            if len(rows):
                weights, kinds = term.weights.ravel()[rows, None], self.kinds[owners[rows]]
                values = pick(term.density, rows) * (1.0 if (weights == 1).all() else weights)
                total = graph.scatter(total, [kinds], values, add=True)
        return graph.as_node(ops.where(ops.is_finite(total), total, -math.inf))

    def ownerless(self) -> list[Term]:
        """The elements of the terms that do not read the variable after all."""
        pick = self.separation.picker(lambda owners: self.site.variable, 1)
        parts = [(term, np.flatnonzero(self._owners(term) == NOBODY)) for term in self.terms]
        return [
            Term(
                graph.broadcast_to(pick(t.density, rows), (len(rows), 1)), t.weights.ravel()[rows, None], t.name, t.span
            )
            for t, rows in parts
            if len(rows)
        ]

    def prior_grid(self, terms: Sequence[Term]) -> Grid:
        """At the location and scale of a prior that has them, and otherwise at 0 and 1."""
        parts = [graph.constant(0.0), graph.constant(1.0)]
        for value, family in filter(None, (term.statement for term in terms)):
            given = [family.parameters.get(name, value) for name in ("loc", "scale")]
            is_own = value is self.site.variable and family.batch_shape in ((), value.shape) and not family.event_shape
            if is_own and self.limits.limits() == real.limits() and not any(value in x.free for x in given):
                parts = given
        flat = (graph.reshape(graph.broadcast_to(x, self.site.value.shape), [-1]) for x in parts)
        return Grid(*(ops.stop_gradient(graph.gather(x, [self.firsts[:, None]])) for x in flat))

    def discrepancy(self, prior: Grid, grid: Grid, count: int) -> Node:
        """In the log density: from a rule with twice the nodes, and from mass that a wider look finds beyond them."""
        found, better = (grid.log_integrals(self.integrand, n) for n in (count, 2 * count))
        errors = abs(found - better)
        if grid is not prior:
            wide, nodes = prior.nodes(2 * _COUNTS[-1]), grid.nodes(2 * count)
            is_beyond = (wide < nodes[:, :1]) | (wide > nodes[:, -1:])
            masses = ops.where(is_beyond, prior.log_masses(self.integrand, 2 * _COUNTS[-1]), -math.inf)
            errors += graph.total(exp(masses - better[:, None]), -1)
        return graph.total(errors * self.copies)


def integrate_groups(problem: Problem, trial: Trial | None = None) -> Problem | None:
    """The nodes are chosen at the ``trial`` values, which by default are a guess: whoever samples must check them."""
    sites = [site for site in problem.unknowns if _may_suit(problem, site)]
    for site in sorted(sites, key=lambda site: -site.value.size):
        terms = problem.reading([site.variable])
        with contextlib.suppress(SumruleError):  # Some check may reject a trial value.
            if terms and (groups := Groups.of(site, terms)) and (smaller := _integrated(problem, groups, terms, trial)):
                return smaller
    return None


def _may_suit(problem: Problem, site: Unknown) -> bool:
    limits, size = site.constraint, sum(other.value.size for other in problem.unknowns)
    if size <= 3 or size - site.value.size > _MOST_LEFT or site.value.size < 2 or not isinstance(limits, Interval):
        return False
    is_continuous = not any(other.constraint.discrete for other in problem.unknowns)
    return is_continuous and not (limits.lower.ndim or limits.upper.ndim or problem.limits_another(site.variable))


def _integrated(problem: Problem, groups: Groups, terms: Sequence[Term], trial: Trial | None) -> Problem | None:
    site, prior, kinds = groups.site, groups.prior_grid(terms), len(groups.firsts)
    others = groups.integrand(prior.nodes(SEARCH_NODES)).free
    if others:
        left = problem.model.dim - site.value.size
        if (left > 3 and site.value.size < _FEWEST_SAMPLED) or not is_countable(t.density for t in problem.terms):
            return None
        before = operations(term.density for term in problem.terms) + _SAMPLER_OPERATIONS * site.value.size
        each = operations([groups.integrand(prior.nodes(SEARCH_NODES))]) / SEARCH_NODES
        affordable, tolerance = _GAIN * before / each, _TOLERANCE
    else:  # The integrals are done once and for all.
        affordable, tolerance = math.inf, max(_ALONE_TOLERANCE, 1e-12 * site.value.size)
    if affordable < _COUNTS[1]:
        return None
    rows = {variable: x for variable, x in (trial or _guess(problem)).items() if variable in others}
    if others - rows.keys() or not (chosen := _resolution(groups, prior, rows, affordable, tolerance / 4)):
        return None
    (grid, count), shape = chosen, site.value.shape
    tents = max(count, _FEWEST_TENTS) if others else min(max(_MOST_VALUES // site.value.size, count), _MOST_TENTS)
    free = graph.reshape(grid.draws(grid.tents(groups.integrand, tents), groups.kinds, problem.stream), shape)
    marginals = {}
    if not others and tents * site.value.size <= _MOST_VALUES:
        marginals[site.variable] = Tabulated.of(
            grid, groups.integrand, tents, groups.limits, groups.kinds.reshape(shape)
        )
    check = (lambda: groups.discrepancy(prior, grid, count)) if others else None
    removal = Removal({site.variable: groups.limits.constrain(free, shape)[0]}, marginals, False, tolerance, check)
    integrals = Term(grid.log_integrals(groups.integrand, count), groups.copies, site.name, site.span)
    merged = f", which are of {kinds:,} kind{'s' * (kinds > 1)}," if kinds < site.value.size else ""
    note = (
        f"{site.name}: its {site.value.size:,} elements{merged} are independent{' given the rest' * bool(others)}, "
        f"and each is integrated out by quadrature on {count} nodes."
    )
    return problem.rewritten(terms, [integrals, *groups.ownerless()], note, removal)


def _guess(problem: Problem) -> Trial:
    model = problem.model
    points = np.random.Generator(np.random.SFC64(0)).uniform(-0.7, 0.7, (4, model.dim))
    values = model.values([site.name for site in problem.unknowns], points)
    return {site.variable: values[site.name] for site in problem.unknowns}


def _resolution(
    groups: Groups, prior: Grid, rows: Trial, affordable: float, tolerance: float
) -> tuple[Grid, int] | None:
    """The fewest searches after which the grid stays put, and then the fewest nodes that are accurate."""

    def at_trial(*nodes: Node) -> list[Array]:
        return native.evaluate_rows(nodes, rows) if rows else [node.value for node in nodes]

    grid = prior
    for _ in range(_MOST_SEARCHES):
        moved = grid.adapted(groups.integrand)
        shift, ratio = at_trial(abs(moved.centre - grid.centre) / grid.scale, moved.scale / grid.scale)
        if ((shift < 2) & (ratio > 0.5) & (ratio < 1.5)).all() and rows:
            break
        grid, affordable = moved, affordable - SEARCH_NODES
        if affordable < _COUNTS[0] or (shift + np.abs(ratio - 1) < 0.2).all():
            break
    for count in _COUNTS[0 if rows else 3 :]:
        if count <= affordable and (at_trial(groups.discrepancy(prior, grid, count))[0] <= tolerance).all():
            return grid, count
    return None
