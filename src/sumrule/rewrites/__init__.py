"""Integrate out what algebra can, so that less is left to sample.

A rule takes a ``Problem`` and gives a smaller or cheaper one with the same posterior and evidence, or None.
"""

from collections.abc import Callable, Sequence

from sumrule.models import Model
from sumrule.rewrites.conjugacy import conjugate_pair, large_conjugate_pair, normal_gamma
from sumrule.rewrites.discrete import keeps_sum_short, sum_discrete
from sumrule.rewrites.folding import fold_rows
from sumrule.rewrites.forward import draw_discrete_forward, draw_forward
from sumrule.rewrites.gaussian import fold_affine, fold_large_affine, integrate_gaussian
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.ranges import narrow_range
from sumrule.rewrites.terms import Statement, Term

__all__ = ["Problem", "Removal", "Rule", "Statement", "Term", "reduce"]

Rule = Callable[[Problem], Problem | None]

# In order of preference: after each success the search starts again from the top.
# The planner adds quadrature per group at the end, since it must check that rule against the posterior.
RULES: tuple[Rule, ...] = (
    draw_forward,
    large_conjugate_pair,  # Before the Gaussian block, which would otherwise take the one mean of many precisions.
    fold_large_affine,
    normal_gamma,
    integrate_gaussian,
    fold_affine,
    conjugate_pair,
    sum_discrete,  # After the integrals, because it hides the distributions that they look for.
    fold_rows,
    narrow_range,
)
# Those without which no method can serve, and which ``rewrite=False`` therefore keeps.
ESSENTIAL: tuple[Rule, ...] = (draw_discrete_forward, sum_discrete)


def reduce(model: Model, rules: Sequence[Rule] = RULES) -> Problem:
    problem = Problem.of(model)
    while smaller := _improved(problem, rules):
        problem = smaller
    return problem


def _improved(problem: Problem, rules: Sequence[Rule]) -> Problem | None:
    for rule in rules:
        if (smaller := rule(problem)) and keeps_sum_short(problem, smaller):
            return smaller
    return None
