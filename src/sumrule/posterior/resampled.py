"""Results whose points were weighted, and then drawn in proportion to their weights."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics import Diagnostics, screen
from sumrule.diagnostics.verdict import ess_limit
from sumrule.errors import InferenceError
from sumrule.inference import importance
from sumrule.inference.importance import Weights
from sumrule.inference.starts import Init
from sumrule.inference.turns import streams
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.points import PointSource, counted
from sumrule.rewrites import Problem

TITLES = {
    "importance": "Importance sampling",
    "smc": "Tempered SMC",
    "laplace": "Laplace approximation",
    "advi": "ADVI",
    "pathfinder": "Pathfinder",
}
USE_NUTS = 'Use method="nuts".'
_PRIOR_POINTS_A_DRAW = 25
_FEWEST_CHECKED = 40  # Draws.


class Outcome(NamedTuple):
    """``points`` are equally weighted, and in an order in which those that are alike are neighbours."""

    method: str
    points: Array
    log_integral: Estimate
    details: Sequence[str]
    problems: Sequence[str]
    pareto_k: float | None = None


class ResampledSource(PointSource):
    """Its chains are consecutive parts of the points, whose autocorrelation gives effective sizes and errors."""

    def __init__(self, problem: Problem, outcome: Outcome, chains: int, seed: int) -> None:
        super().__init__(problem, outcome.points.reshape(chains, -1, problem.model.dim), seed)
        self.method, self.outcome = outcome.method, outcome

    @functools.cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(list(self.outcome.problems) or self._too_few(), self.outcome.pareto_k)

    def _too_few(self) -> list[str]:
        points, model = self.outcome.points, self.problem.model
        least, sizes = ess_limit(model.dim, 4), np.full(model.dim, float(len(points)))
        if len(points) >= _FEWEST_CHECKED:
            (found,) = screen([points[: len(points) // 4 * 4].reshape(4, -1, model.dim)])
            sizes = np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail))
        if sizes.min() >= least:
            return []
        name, more = model.coordinate_name(int(sizes.argmin())), max(4 * self.shape[1], 1000)
        count = f"as few as {sizes.min():.0f}, under {least:.0f}"
        return [f'Too few draws of {name} are effective: {count}. Try draws={more}, or method="nuts".']

    def log_integral(self) -> Estimate:
        found = self.outcome.log_integral
        if not np.isfinite(found.error):
            reason = f"The evidence from '{self.method}' cannot be trusted, as its checks failed."
            raise InferenceError(reason, hint=USE_NUTS)
        return Estimate(found.value, found.error + sum(step.error for step in self.problem.removals) + 1e-9)

    def account(self) -> list[str]:
        k = "" if self.outcome.pareto_k is None else f", Pareto k {self.outcome.pareto_k:.2f}"
        title = f"{TITLES[self.method]}: {counted(len(self.outcome.points), 'draw')}{k}, seed {self.seed}."
        return [title, *self.outcome.details]


def weighted(problem: Problem, method: str, points: Array, weights: Weights, details: Sequence[str]) -> Outcome:
    """The verdict on ``points``, which come from a proposal whose importance weights these are."""
    names, problems = ", ".join(site.name for site in problem.unknowns), []
    if not weights.reliable:
        problems.append(
            f"The {'proposal' if method == 'importance' else 'approximation'} is far from the posterior of {names}: "
            f"its Pareto k is {weights.pareto_k:.2f}, over {weights.limit:.2f}. {USE_NUTS}"
        )
    worth = f"Weighted, its {len(weights.values):,} points are worth {weights.effective:,.0f} independent draws."
    # Over a k of 1/2 the ratios have no variance, and the error falls only as n^(k - 1).
    error = weights.error * len(weights.values) ** min(max(weights.pareto_k - 0.5, 0), 1)
    integral = Estimate(weights.log_mean, error if weights.reliable else np.inf)
    return Outcome(method, points, integral, [*details, worth], problems, weights.pareto_k)


def importance_sampled(
    problem: Problem,
    chains: int,
    draws: int,
    seed: int,
    progress: bool,
    init: Init = None,
    proposal: str = "adapted",
    threads: int | None = None,
) -> ResampledSource:
    (rng,), count = streams(seed, 1), chains * draws
    if proposal == "prior":
        from sumrule.workflow.simple_monte_carlo import prior_points

        points, log_ratios = prior_points(problem.original, _PRIOR_POINTS_A_DRAW * count, seed, threads)
        weights, detail = importance.weigh(log_ratios), "It drew from the prior, and weighted by the likelihood."
    elif proposal == "adapted":
        points, weights, modes, rounds = importance.adapted(problem.model, count, rng, init, threads)
        detail = (
            f"It found {counted(modes, 'mode')}, and fitted a mixture of Student-t distributions to its own weighted "
            f"points in {counted(rounds, 'round')}."
        )
    else:
        raise InferenceError(f'proposal must be "adapted" or "prior", but is {proposal!r:.60}.')
    kept = points[importance.resample(weights.values, count, rng)]
    return ResampledSource(problem, weighted(problem, "importance", kept, weights, [detail]), chains, seed)
