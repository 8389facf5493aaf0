"""Draws of some unknowns given all others, at each draw of those: by algebra where it serves, and else by NUTS."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from sumrule import rewrites
from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array, Node
from sumrule.errors import InferenceError, SumruleWarning
from sumrule.inference.nuts.chain import STATS
from sumrule.inference.nuts.runner import Runner
from sumrule.models import Factor, Model, Unknown
from sumrule.posterior.cubature import reads
from sumrule.rewrites import Problem, Term
from sumrule.rewrites.words import listed
from sumrule.workflow.plans import Plan, Step

_WARMUP_DRAWS, _TRANSITIONS, _STARTS = 40, 10, 100
_MOST_DIVERGENT = 0.01  # As a share of the transitions.


def reduced(unknowns: Sequence[Unknown], terms: Sequence[Term]) -> Problem:
    """The terms may read other variables, which are held as they are."""
    return rewrites.reduce(Model([*unknowns, *(Factor(term.name, term.weighted, term.span) for term in terms)]))


def add_step(plan: Plan, unknowns: Sequence[Unknown], terms: Sequence[Term]) -> None:
    problem, names = reduced(unknowns, terms), listed(site.name for site in unknowns)
    if left := [site.variable for site in problem.unknowns]:
        held = sorted(problem.model.total.free - {problem.model.q}, key=lambda node: node.serial)
        plan.steps.append(Step(left, held, sampler=lambda rows, rng: _sample(problem.model, rows, rng)))
    if redraws := problem.redraws:
        draws = graph.substitute(list(redraws.values()), {problem.stream: plan.stream})
        plan.steps.append(Step(list(redraws), draws))
    how = "by a short run of NUTS" if left else "exactly"
    plan.notes.append(f"At each draw, {names} came {how} from the distribution given the supplied data and factors.")


def _sample(model: Model, rows: Mapping[Node, Array], rng: "np.random.Generator") -> list[Array]:
    """One chain follows the draws in turn, and takes enough steps at each to forget the last."""
    count, read = len(next(iter(rows.values()))), reads([model.total]) - {model.q}
    floats = {variable: graph.variable(variable.attr.name, variable.shape) for variable in read}
    settings = {variable: np.zeros(values.shape[1:]) for variable, values in rows.items() if variable in read}
    (total,) = graph.substitute([model.total], floats)  # A density's settings are floats.
    density = native.Density(model.q, total, {floats[variable]: x for variable, x in settings.items()})
    names, span = listed(site.name for site in model.unknowns), model.unknowns[0].span

    def start(draw: int, point: Array) -> Array:
        for variable, values in settings.items():
            values[...] = rows[variable][draw]
        for _ in range(_STARTS):
            if np.isfinite(np.append(*density(point))).all():
                return point
            point = rng.uniform(-2, 2, model.dim)
        raise InferenceError(f"No value of {names} was found that makes the supplied data possible.", span)

    runner = Runner(density, point := start(0, np.zeros(model.dim)), rng, True, 0.9, 10)
    path, gradients = np.empty((2, _TRANSITIONS, model.dim))
    stats, positions, divergent = np.empty((_TRANSITIONS, len(STATS))), np.empty((count, model.dim)), 0.0
    for turn, draw in enumerate([*rng.integers(count, size=_WARMUP_DRAWS), *range(count)]):
        runner.chain.warming, runner.chain.path.refines = turn < _WARMUP_DRAWS, turn > 0
        runner.move_to(start(draw, point))
        runner.write_to(path, stats, gradients)
        runner.until += _TRANSITIONS
        while runner.take_turn():
            pass
        positions[draw] = point = path[-1].copy()
        divergent += 0 if runner.chain.warming else stats[:, STATS.index("divergent")].mean() / count
    if divergent > _MOST_DIVERGENT:
        message = f"{divergent:.0%} of the steps diverged in drawing {names}, so those draws may be biased."
        warnings.warn(f"{message} post.update fits the old and new rows together.", SumruleWarning, stacklevel=2)
    return native.evaluate_rows(model.of_q([site.variable for site in model.unknowns]), {**rows, model.q: positions})
