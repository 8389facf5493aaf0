"""Decides what a method is given, which is the model less all that can be integrated out, and what quadrature takes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule import rewrites
from sumrule.compiler import native
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.cost import is_countable
from sumrule.errors import InferenceError
from sumrule.inference.batches import BatchDensity
from sumrule.inference.quadrature import Integral, Unresolved
from sumrule.inference.starts import Init
from sumrule.models import Factor, Model
from sumrule.rewrites import Problem
from sumrule.rewrites.groups import Trial, integrate_groups

_MOST_DIMENSIONS = {False: 3, True: 4}  # By whether quadrature is forced.
_CHECKED_DRAWS = 48
_MOST_COMPONENTS = 8
_MOST_POINTS = 4 * 10**6
_AS_NUTS = 60_000  # Points that cost about as much as a run of NUTS.
_CHEAP = 2 * 10**8  # Operations that cost no more than setting up such a run.
_USUAL_POINTS = 2_600  # Times 2 for each dimension, the draws included.
_COSTLY = 10**6  # Operations a point. A lattice in 3 dimensions then saves too little to risk that it fails.


def plan(model: Model, method: str, rewrite: bool, failures: Sequence[Trial] = ()) -> Problem:
    """A method that is forced on a model which the rules would finish gets the model as written.

    ``failures`` are the draws at which quadrature per group has proved too coarse. It has one more try, at those.
    """
    if failures:
        return _planned(model, method, rewrite, failures)
    key = method if method in ("auto", "exact", "quadrature") else "other", rewrite
    if key not in model.plans:
        model.plans[key] = _planned(model, method, rewrite, ())
    problem: Problem = model.plans[key]
    return problem


def _planned(model: Model, method: str, rewrite: bool, failures: Sequence[Trial]) -> Problem:
    rules = list(rewrites.RULES if rewrite else rewrites.ESSENTIAL)
    if rewrite and method != "exact" and len(failures) < 2:
        rules.append(functools.partial(integrate_groups, trial=failures[0] if failures else None))
    problem = rewrites.reduce(model, rules)
    is_served = method in ("auto", "exact") or (method == "quadrature" and not is_exact(problem))
    if rewrite and not is_served and not problem.model.dim:
        return rewrites.reduce(model, rewrites.ESSENTIAL)
    return problem


def too_coarse(problem: Problem, values: Callable[[Sequence[Node]], list[Array]]) -> Trial | None:
    """Some posterior draws, if a numerical rule is not as accurate at them as it must be. ``values`` gives draws."""
    checks = [(step.discrepancy(), step.error) for step in problem.removals if step.discrepancy]
    variables = sorted({variable for node, _ in checks for variable in node.free}, key=lambda node: node.serial)
    draws = values(variables)
    if not draws or not len(draws[0]):
        return None
    chosen = np.linspace(0, len(draws[0]) - 1, _CHECKED_DRAWS).astype(int)
    trial = {variable: x[chosen] for variable, x in zip(variables, draws, strict=True)}
    errors = native.evaluate_rows([node for node, _ in checks], trial)
    return None if all((found <= most).all() for found, (_, most) in zip(errors, checks, strict=True)) else trial


def is_exact(problem: Problem) -> bool:
    return not any(site.value.size for site in problem.unknowns) and all(step.exact for step in problem.removals)


def require_exact(problem: Problem) -> None:
    if not is_exact(problem):
        names = ", ".join(site.name for site in problem.unknowns)
        raise InferenceError(
            f"There is no exact answer: algebra cannot integrate out {names}.",
            problem.unknowns[0].span,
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


def components(problem: Problem) -> list[Model]:
    """Models whose densities add up to the problem's, and which share no unknown."""
    sites = [site for site in problem.unknowns if site.value.size]
    if len(sites) == 1:
        return [problem.model]
    groups = [frozenset([site.variable]) for site in sites]
    if any(problem.limits_another(site.variable) for site in sites):
        return [problem.model]
    for term in problem.terms:
        joined = [group for group in groups if group & term.density.free]
        groups = [group for group in groups if group not in joined] + [frozenset().union(*joined)] * bool(joined)
    if len(groups) < 2 or len(sites) < len(problem.unknowns):
        return [problem.model] * len(groups[:1])
    models: list[Model] = []
    for group in groups:
        unknowns = [replace(site, distribution=None) for site in sites if site.variable in group]
        terms = [t for t in problem.terms if t.density.free & group or not (t.density.free or models)]
        factors = [Factor(term.name, term.weighted, term.span) for term in terms]
        models.append(Model([*unknowns, *factors], problem.original.origin, problem.stream, problem.original.name))
    return models


def integrate(problem: Problem, init: Init, forced: bool, threads: int | None) -> list[Integral]:
    """One integral for each independent component. Raises ``Unresolved`` if that fails, or if NUTS would be cheaper."""
    if problem.model.dim > _MOST_DIMENSIONS[forced] * _MOST_COMPONENTS and not forced:
        raise Unresolved(_too_many(problem.model.dim, forced))
    parts = [part for part in components(problem) if part.dim]
    if (largest := max((part.dim for part in parts), default=0)) > _MOST_DIMENSIONS[forced]:
        raise Unresolved(_too_many(largest, forced))
    if len(parts) > _MOST_COMPONENTS and not forced:
        raise Unresolved(f"sampling {len(parts)} independent parts together costs less")
    if not forced and not is_countable(part.total for part in parts):
        raise Unresolved("the model has a solver or a loop, which could be very slow at the far points that it tries")
    batches = [BatchDensity(part, _USUAL_POINTS * 2**part.dim, threads) for part in parts]
    if not forced and any(batch.model.dim == 3 and batch.cost > _COSTLY for batch in batches):
        raise Unresolved("sampling costs less, with 3 dimensions and a costly density")
    starts = [values for values in (init if isinstance(init, Sequence) else [init]) if isinstance(values, Mapping)]
    integrals = []
    for batch in batches:
        part, affordable = batch.model, min(max(_CHEAP // (batch.cost + 1), _AS_NUTS), 4 * _AS_NUTS)
        hints = [part.unconstrain({k: x for k, x in values.items() if k in part.variables}) for values in starts]
        integrals.append(Integral(batch, _MOST_POINTS if forced else affordable, hints))
    return integrals


def _too_many(dim: int, forced: bool) -> str:
    return f"{dim:,} dimensions are more than {_MOST_DIMENSIONS[forced]}"
