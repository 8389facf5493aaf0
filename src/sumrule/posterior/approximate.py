"""Normal approximations. Importance weights judge each, and correct it where they can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.errors import InferenceError
from sumrule.inference import importance, peaks
from sumrule.inference.batches import BatchDensity
from sumrule.inference.proposals import Dense, LowRank, Mixture
from sumrule.inference.starts import Init
from sumrule.inference.turns import streams
from sumrule.posterior.points import counted
from sumrule.posterior.resampled import USE_NUTS, ResampledSource, weighted
from sumrule.rewrites import Problem

_MOST_FULL_RANK = 100  # Dimensions.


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
    model, normals, count, (rng,) = problem.model, Mixture.even(shapes), chains * draws, streams(seed, 1, purpose=2)
    points = normals.draw(max(count, importance.FEWEST_POINTS), rng)
    ratios = importance.log_ratios(BatchDensity(model, threads=threads, density=model.density), normals, points)
    weights = importance.weigh(ratios)
    if correct and weights.reliable:
        kept, how = importance.resample(weights.values, count, rng), "Its draws were resampled by importance weights."
    else:  # Resampling by weights that cannot be trusted would leave a few points, and no better ones.
        possible = np.flatnonzero(np.isfinite(ratios))
        kept = possible[np.arange(count) * len(possible) // count]
        how = "Its draws are those of the approximation, and their errors leave out how far off that is."
    outcome = weighted(problem, method, points[kept], weights, [detail, how])
    return ResampledSource(problem, outcome._replace(problems=[*outcome.problems, *problems]), chains, seed)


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
