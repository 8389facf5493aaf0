"""Integrate out what algebra can, so that less is left to sample.

A rule takes a ``Problem`` and gives a smaller or cheaper one with the same posterior and evidence, or None.
"""

from collections.abc import Callable, Sequence

from sumrule.models import Model
from sumrule.rewrites.gaussian import fold_affine, integrate_gaussian
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.terms import Statement, Term

__all__ = ["Problem", "Removal", "Rule", "Statement", "Term", "reduce"]

Rule = Callable[[Problem], Problem | None]

# In order of preference: after each success the search starts again from the top.
RULES: tuple[Rule, ...] = (
    fold_affine,
    integrate_gaussian,
)
# Those without which no method can serve, and which ``rewrite=False`` therefore keeps.
ESSENTIAL: tuple[Rule, ...] = ()


def reduce(model: Model, rules: Sequence[Rule] = RULES) -> Problem:
    problem = Problem.of(model)
    while smaller := next(filter(None, (rule(problem) for rule in rules)), None):
        problem = smaller
    return problem
