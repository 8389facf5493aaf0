"""Tempered SMC: as a method, and as what ``auto`` tries when chains do not pass between modes."""

import math
from collections.abc import Sequence
from typing import Any

from sumrule.errors import InferenceError
from sumrule.inference import smc
from sumrule.inference.proposals import MOST_DENSE, Dense
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.points import PointSource, counted
from sumrule.posterior.resampled import Outcome, ResampledSource
from sumrule.posterior.sampled import SampledSource
from sumrule.rewrites import Problem

_AFFORDABLE = 2e11  # Instructions.


def tempered(problem: Problem, chains: int, draws: int, seed: int, **options: Any) -> ResampledSource:
    found = smc.sample(problem.model, chains * draws, seed, **options)
    start = f"Student-t distributions on {found.modes} modes" if found.modes > 1 else "a wide Student-t distribution"
    details = [
        f"It took {found.size:,} particles from {start} to the posterior, "
        f"in {counted(found.stages, 'stage')} and {counted(found.gradients, 'gradient')}."
    ]
    problems = [f'{fault} Try particles={4 * found.size}, or method="nuts".' for fault in found.problems]
    integral = Estimate(found.log_integral, math.inf if problems else found.error)
    return ResampledSource(problem, Outcome("smc", found.positions, integral, details, problems), chains, seed)


def across_modes(source: SampledSource, progress: bool, threads: int | None) -> PointSource:
    """The result of SMC if it passes its own checks, and otherwise that of NUTS, with what is wrong with it."""
    model, modes = source.problem.model, source.chains.modes
    assert modes is not None
    name = model.coordinate_name(modes.coordinate)
    sign = (
        f"a search found a mode that no chain of NUTS had visited, at another value of {name}"
        if modes.missed
        else f"the chains of NUTS stayed in different modes of {name}"
    )
    try:
        result = _tried(source, [Dense.of(cloud) for cloud in modes.clouds], progress, threads)
        if result.diagnostics.ok:
            result.remarks += [*source.remarks, f"Tempered SMC took over, because {sign}."]
            return result
        outcome = "failed its own checks"
    except smc.OverBudget:
        outcome = "would cost too much"
    except InferenceError:
        outcome = "could not serve"
    except KeyboardInterrupt:
        outcome = "was interrupted"
    source.remarks.append(f"Tempered SMC was tried, because {sign}, but it {outcome}.")
    advice = 'Try method="smc", or if the modes only swap labels, order them.'
    source.doubts.append(f"The modes may have the wrong weights: {sign}. {advice}")
    return source


def _tried(source: SampledSource, modes: Sequence[Dense], progress: bool, threads: int | None) -> ResampledSource:
    model, (chains, draws) = source.problem.model, source.shape
    if model.dim > MOST_DENSE:
        raise smc.OverBudget
    cost = model.density.cost + 400 + (len(modes) + 3) * model.dim * (20 + model.dim)
    options = {"progress": progress, "threads": threads, "modes": modes, "budget": _AFFORDABLE / cost}
    return tempered(source.problem, chains, draws, source.seed, **options)
