"""Unknowns that nothing reads but their own distribution, which therefore integrate to 1."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Node
from sumrule.distributions import Distribution
from sumrule.distributions.constraints import Constraint, Interval
from sumrule.models.sites import Unknown
from sumrule.models.terms import Term, only_checks


class Leaf(NamedTuple):
    site: Unknown
    term: Term
    distribution: Distribution


def _same(a: Node, b: Node) -> bool:
    return a is b or not (a.free or b.free or np.any(a.value != b.value))


def _fills(support: Constraint, declared: Constraint) -> bool:
    if isinstance(support, Interval) and isinstance(declared, Interval) and support.discrete == declared.discrete:
        return _same(support.lower, declared.lower) and _same(support.upper, declared.upper)
    return support.implies(declared) and declared.implies(support)


def _leaf(site: Unknown, term: Term) -> Leaf | None:
    if (statement := term.statement) is None or statement.value is not site.variable:
        return None
    family = statement.distribution
    is_whole = term.density.ndim + len(family.event_shape) == site.variable.ndim and bool((term.weight == 1).all())
    if not is_whole or term.density.shape != site.variable.shape[: term.density.ndim] or not family.proper:
        return None
    is_own = site.distribution is term.density.attr.meaning or _fills(family.support, site.constraint)
    return Leaf(site, term, family) if is_own and all(site.variable not in x.free for x in family.nodes()) else None


def leaves(candidates: Iterable[Unknown], terms: Sequence[Term]) -> list[Leaf]:
    """Children first: each is a leaf once those before it are gone."""
    readers: dict[Node, set[Term]] = collections.defaultdict(set)
    for term in terms:
        for variable in term.density.free:
            readers[variable].add(term)
    pending, found = list(candidates)[::-1], list[Leaf]()
    while True:
        before = len(found)
        for site in pending:
            if len(readers[site.variable]) == 1 and (leaf := _leaf(site, next(iter(readers[site.variable])))):
                found.append(leaf)
                for variable in leaf.term.density.free:
                    readers[variable].discard(leaf.term)
                for check in only_checks([leaf.term], {site.variable}):
                    for variable in check.density.free:
                        readers[variable].add(check)
        if len(found) == before:
            return found
