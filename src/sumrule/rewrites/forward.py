"""Remove the unknowns on which nothing observed depends: each integrates to 1, and is drawn afterwards."""

import contextlib

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.distributions import Distribution
from sumrule.models import Model, Tracked, Unknown
from sumrule.models.discrete import InfeasibleSumError, Summation, is_finite
from sumrule.models.forward import Leaf, leaves
from sumrule.models.terms import Term
from sumrule.rewrites.conjugacy.notes import spoken
from sumrule.rewrites.discrete import marginals_of
from sumrule.rewrites.problem import Problem, Removal


def draw_forward(problem: Problem) -> Problem | None:
    return _without(problem, continuous=True)


def draw_discrete_forward(problem: Problem) -> Problem | None:
    return _without(problem, continuous=False)


def _without(problem: Problem, continuous: bool) -> Problem | None:
    found = leaves([site for site in problem.unknowns if continuous or site.constraint.discrete], problem.terms)
    summed: dict[Node, Distribution] | None = None
    smaller = problem
    for leaf in found:
        site, term, family = leaf
        if problem.limits_another(site.variable) and smaller.limits_another(site.variable):
            break
        if not site.constraint.discrete:
            summed = None
        elif summed is None and _has_discrete_parents(leaf, smaller):
            summed = {}
            with contextlib.suppress(InfeasibleSumError):  # A sum over its parents is better than their draws.
                summed = marginals_of(smaller.summation)
        with graph.at(site.span):
            draw = family.random(problem.stream, site.variable.shape)
        removal = Removal({site.variable: draw}, {site.variable: (summed or {}).get(site.variable, family)})
        note = f"{site.name}: nothing observed depends on it, so it is drawn from its {spoken(family, site.name)}."
        smaller = smaller.rewritten([term], [], note, removal)
    return None if smaller is problem else smaller


def _has_discrete_parents(leaf: Leaf, problem: Problem) -> bool:
    discrete = [site for site in problem.unknowns if site.constraint.discrete]
    parents = [site for site in discrete if site is not leaf.site and site.variable in leaf.term.density.free]
    return bool(parents) and all(map(is_finite, discrete))


def outcome_marginal(model: Model, value: Node) -> Distribution | None:
    """The distribution of an unobserved outcome or of gaps, given the unknowns: if it can be, the continuous alone."""
    site = next((x for x in model.sites if isinstance(x, Tracked) and x.distribution and x.value is value), None)
    if site is None or (family := site.distribution) is None:
        return None
    discrete = [other for other in model.unknowns if other.constraint.discrete]
    if family.discrete and any(other.variable in node.free for other in discrete for node in family.nodes()):
        variable = family.support.variable(site.name, value.shape)
        terms = [*model.split_terms, Term.of(family.log_density(variable), site.name, site.span)]
        with contextlib.suppress(InfeasibleSumError):
            return marginals_of(Summation([*discrete, Unknown(site.name, variable, family.support)], terms))[variable]
    return family
