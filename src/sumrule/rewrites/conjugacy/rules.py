"""When a conjugate variable is integrated out, and what takes its place."""

import math
from collections.abc import Sequence

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.distributions import Cauchy, Exponential, HalfCauchy, HalfNormal, LogNormal, Normal, StudentT
from sumrule.models import Unknown
from sumrule.models.terms import checks_in
from sumrule.rewrites.conjugacy import textbook
from sumrule.rewrites.conjugacy.expansion import Expansion
from sumrule.rewrites.conjugacy.inverses import without_inverse
from sumrule.rewrites.conjugacy.notes import note
from sumrule.rewrites.conjugacy.pairs import GAMMA, WISHART, Pair, Update, allowed, pair_for
from sumrule.rewrites.discrete import keeps_sum_short
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.terms import Term

# A removal ties together the unknowns that its terms read, and costs a second pass over their rows. That pays if
# it removes a fifth of their dimensions.
_MOST_TIED = 4.0
_NO_SCALE_PRIORS = (Exponential, Normal, HalfNormal, Cauchy, HalfCauchy, StudentT, LogNormal)


def large_conjugate_pair(problem: Problem) -> Problem | None:
    """Only a variable with more dimensions than all that it is tied to, which no other rule could improve on."""
    return _first_removed(problem, math.nextafter(1.0, 0.0))


def conjugate_pair(problem: Problem) -> Problem | None:
    return _first_removed(problem, _MOST_TIED)


def _dimensions(site: Unknown) -> int:
    return 0 if site.constraint.discrete else math.prod(site.constraint.free_shape(site.variable.shape))  # type: ignore[arg-type]


def _first_removed(problem: Problem, most_tied: float) -> Problem | None:
    for site in sorted(problem.unknowns, key=_dimensions, reverse=True):
        if site in problem.not_conjugate or (pair := pair_for(site.constraint)) is None or not site.variable.size:
            continue
        terms = problem.reading([site.variable])
        read = frozenset().union(*(term.density.free for term in terms)) - {site.variable}
        tied = [other for other in problem.unknowns if other.variable in read]
        if sum(map(_dimensions, tied)) <= most_tied * _dimensions(site):
            smaller = removed(problem, site, pair)
            if smaller is not None and keeps_sum_short(problem, smaller):
                return smaller
            problem.not_conjugate.add(site)
    return None


def _is_prior(term: Term, site: Unknown, pair: Pair) -> bool:
    if (statement := term.statement) is None or statement.value is not site.variable:
        return False
    family = textbook.plain(statement.distribution)
    return (
        type(family) in pair.priors
        and term.density.shape + family.event_shape == site.variable.shape
        and bool((term.weight == 1).all())
        and not any(site.variable in node.free for node in family.nodes())
    )


def _powers_clash(variable: Node, terms: Sequence[Term]) -> bool:
    """Is it the scale of Normal rows, with a prior that suits no scale? That is common, and needs no expansion."""
    is_scale = is_unsuited = False
    for term in terms:
        if term.statement is not None:
            value, family = term.statement
            readers = [node for node in (value, *family.nodes()) if variable in node.free]
            if readers == [variable] and value is variable:
                is_unsuited |= type(family) in _NO_SCALE_PRIORS
            elif readers == [variable] and type(family) is Normal and family.scale is variable:
                is_scale |= bool(value.free or family.loc.free or ((value - family.loc).value * term.weight).any())
    return is_scale and is_unsuited


def update_of(site: Unknown, pair: Pair, terms: Sequence[Term], origin: int) -> tuple[Update, list[Term]] | None:
    """The variable's update, and the terms that are not its prior."""
    if pair is GAMMA and _powers_clash(site.variable, terms):
        return None
    if any(site.variable in check.args[1].free for check in checks_in(terms)):
        return None  # A check that some of its values might fail is one more bound.
    prior = next((term for term in terms if _is_prior(term, site, pair)), None)
    family = prior and prior.statement and textbook.plain(prior.statement.distribution)
    others, found = [term for term in terms if term is not prior], Expansion(site.variable, allowed(pair, family))
    if pair is WISHART and not all(term.statement and term.weight.min() >= 0 for term in others):
        return None  # Only the squares of a density are sure to keep the scale matrix positive definite.
    if not found.add(others):
        return None
    return Update(site, family, found, origin), others


def removed(problem: Problem, site: Unknown, pair: Pair) -> Problem | None:
    variable, terms = site.variable, problem.reading([site.variable])
    plain = [without_inverse(term, variable) for term in terms] if pair is WISHART else terms
    found = update_of(site, pair, plain, problem.original.origin)
    if found is None or problem.limits_another(variable):
        return None
    update, others = found
    if any(not term.density.free and not np.isfinite(term.density.value).all() for term in update.found.rest):
        return None  # An observation is impossible, and the term as written can say which.
    with graph.at(site.span):
        if (integral := pair.integral(update)) is None:
            return None
        posterior = integral.posterior
        removal = Removal({variable: posterior.random(problem.stream, variable.shape)}, {variable: posterior})
    read = frozenset().union(*(node.free for node in posterior.nodes()))
    words = note(update, others, posterior, [other.name for other in problem.unknowns if other.variable in read])
    mass = Term.of(integral.log_mass, site.name, site.span)
    return problem.rewritten(terms, [*update.found.rest, mass], words, removal)
