"""Normal approximations. Importance weights judge each, and correct it where they can be trusted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.errors import InferenceError
from sumrule.inference import importance, peaks
from sumrule.inference.batches import BatchDensity, for_values
from sumrule.inference.proposals import Dense, LowRank, Mixture
from sumrule.inference.scouting import missed_modes
from sumrule.inference.starts import Init
from sumrule.inference.turns import streams
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.points import counted
from sumrule.posterior.resampled import USE_NUTS, ResampledSource, weighted
from sumrule.rewrites import Problem

_MOST_FULL_RANK = 100  # Dimensions.
_LEAST_FREEDOM = 4
_WORTH_RESAMPLING = 200  # Effective points.


def _judged(
    problem: Problem,
    method: str,
    shapes: Sequence[Dense | LowRank],
    detail: str,
    problems: Sequence[str] = (),
    *,
    chains: int,
    draws: int,
    seed: int,
    progress: bool,
    correct: bool = True,
    threads: int | None = None,
) -> ResampledSource:
    model, count, (rng,) = problem.model, chains * draws, streams(seed, 1, purpose=2)
    # Few posteriors have tails as light as a normal's, and a run that draws nothing there understates its errors.
    # With degrees of freedom that grow with the dimension, heavier tails cost at most a seventh of the points.
    proposal = Mixture.even(shapes, _LEAST_FREEDOM + model.dim if correct else math.inf)
    points = proposal.draw(size := max(count, importance.FEWEST_POINTS), rng)
    heights = BatchDensity(model, threads=threads, density=for_values(model, size))
    weights = importance.weigh(ratios := importance.log_ratios(heights, proposal, points))
    if correct and (weights.reliable or weights.effective > _WORTH_RESAMPLING):
        kept = importance.resample(weights.values, count, rng)
        how = "Its draws were given heavier tails, and then resampled by importance weights."
    else:  # Resampling would leave a few points, and no better ones.
        if correct and np.isfinite(found := heights(normal := Mixture.even(shapes).draw(size, rng))).any():
            points, ratios = normal, found
        possible = np.flatnonzero(np.isfinite(ratios))
        kept = possible[np.arange(count) * len(possible) // count]
        how = "Its draws are those of the approximation, and their errors leave out how far off that is."
    outcome = weighted(problem, method, points[kept], weights, [detail, how])
    if missed := missed_modes(model, outcome.points, rng) if weights.reliable else []:
        outcome = outcome._replace(log_integral=Estimate(weights.log_mean, math.inf))
    return ResampledSource(problem, outcome._replace(problems=[*missed, *outcome.problems, *problems]), chains, seed)


def laplace(problem: Problem, init: Init = None, **settings: Any) -> ResampledSource:
    model, (rng,) = problem.model, streams(settings["seed"], 1)
    peak = peaks.highest(model, model.density, init, rng, USE_NUTS)
    try:
        shape = peaks.normal_at(model.density, peak)
    except peaks.NotCurved as flat:
        raise InferenceError(
            "The Laplace approximation cannot serve: at its highest point the density does not curve down along "
            f"{model.coordinate_name(flat.coordinate)}.",
            hint=f"The data may not fix it, or the peak may lie on an edge. {USE_NUTS}",
        ) from None
    detail = "It is the normal with the density's mode and curvature, on the unconstrained scale."
    return _judged(problem, "laplace", [shape], detail, **settings)


def advi(problem: Problem, init: Init = None, full_rank: bool = False, **settings: Any) -> ResampledSource:
    from sumrule.inference.advi import fit

    if full_rank and problem.model.dim > _MOST_FULL_RANK:
        reason = f"Full-rank ADVI cannot serve: {problem.model.dim:,} dimensions are more than {_MOST_FULL_RANK}."
        raise InferenceError(reason, hint='Leave out full_rank=, or use method="pathfinder".')
    (rng,) = streams(settings["seed"], 1)
    shape, converged, gradients = fit(problem.model, full_rank, settings.get("correct", True), init, rng)
    detail = f"It fitted a {'full-rank' if full_rank else 'mean-field'} normal in {counted(gradients, 'gradient')}"
    detail += ", and took the covariance from linear response." if isinstance(shape, Dense) and not full_rank else "."
    names = ", ".join(site.name for site in problem.unknowns)
    problems = [] if converged else [f"The fit to {names} was still improving when it was stopped. {USE_NUTS}"]
    return _judged(problem, "advi", [shape], detail, problems, **settings)


def pathfinder(problem: Problem, init: Init = None, paths: int = 4, **settings: Any) -> ResampledSource:
    from sumrule.inference.pathfinder import fit

    shapes, gradients = fit(problem.model, init, streams(settings["seed"], paths), settings.get("threads"))
    detail = f"It mixes the best normal along each of {counted(len(shapes), 'path')}, found in {gradients:,} gradients."
    return _judged(problem, "pathfinder", shapes, detail, **settings)
