"""Decides what a method is given: the model, less all that can be integrated out of it."""

from collections.abc import Mapping, Sequence
from typing import Any

from sumrule import rewrites
from sumrule.errors import InferenceError
from sumrule.inference.starts import Init
from sumrule.models import Model
from sumrule.rewrites import Problem


def plan(model: Model, method: str, rewrite: bool) -> Problem:
    """A method that is forced on a model which algebra would finish gets the model as written."""
    problem = rewrites.reduce(model, rewrites.RULES if rewrite else rewrites.ESSENTIAL)
    if rewrite and method not in ("auto", "exact") and not problem.model.dim:
        return rewrites.reduce(model, rewrites.ESSENTIAL)
    return problem


def is_exact(problem: Problem) -> bool:
    return not any(site.value.size for site in problem.unknowns) and all(step.exact for step in problem.removals)


def require_exact(problem: Problem) -> None:
    if not is_exact(problem):
        numerical = {variable for step in problem.removals if not step.exact for variable in step.draws}
        sites = [*problem.unknowns, *(site for site in problem.original.unknowns if site.variable in numerical)]
        raise InferenceError(
            f"There is no exact answer: algebra cannot integrate out {', '.join(site.name for site in sites)}.",
            sites[0].span,
            'Use method="auto", which integrates what is left numerically.',
        )


def remaining_init(problem: Problem, init: Init) -> Init:
    """Starting values, without those of the unknowns that were integrated out."""

    def kept(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {name: x for name, x in values.items() if problem.original.variable(name).name in remaining}

    remaining = problem.model.variables
    return [kept(values) for values in init] if isinstance(init, Sequence) else kept(init)
