"""What ``auto`` does about draws that fall short: smaller steps, and more transitions a draw."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sumrule.compiler.kernel import Floats
from sumrule.diagnostics import convergence
from sumrule.inference.nuts.chain import STATS
from sumrule.inference.nuts.runner import Runner

_STEPS, _DIVERGENT, _ACCEPTANCE = map(STATS.index, ("steps", "divergent", "acceptance"))
_TRIAL = 150  # Draws a chain.
_STUCK, _OFTEN, _SMALLER = 0.3, 0.012, 0.6  # An acceptance, a share of draws, and a factor for the step size.
_ALIKE = 0.65  # A correlation between successive draws.
_WATCHED = 8  # Coordinates whose effective sample size is computed.
_FEWEST_DRAWS = 100
# Counts of instructions: about as many as compiling takes, and the most that a remedy may add.
_FREE, _AFFORDABLE = 1e9, 4e11
_MOST_FREE, _MOST_NEEDED = 20, 8
_APART = 1.5  # An R-hat that tells of separate modes, between which more transitions would not carry a chain.


def remedied(runners: Sequence[Runner], positions: Floats, stats: Floats, draw: Callable[..., None]) -> Iterator[str]:
    """Make the draws, and say how they were improved. ``draw(first, end)`` replaces those rows, or all that follow."""
    tried = _TRIAL if positions.shape[1] >= 2 * _TRIAL else 0
    draw(0, tried)
    if tried and _sticks(positions[:, :tried], stats[:, :tried]):
        yield "Its first draws often stuck where the density bends sharply, so it began again with smaller steps."
        for runner in runners:
            runner.chain.step.size *= _SMALLER
        tried = 0
    draw(tried)

    step_cost = runners[0].density.cost + 400 + 10 * positions.shape[2]
    divergences = int(stats[..., _DIVERGENT].sum())
    before = stats[..., _DIVERGENT].size // 2  # More than that tell of a wall, which smaller steps would meet as well.
    for _ in range(2):
        if not 0 < divergences <= before or 3 * stats[..., _STEPS].sum() * step_cost > _AFFORDABLE:
            break
        yield f"After {divergences:,} divergent draws it drew again, with steps of half the size."
        for runner in runners:
            runner.chain.step.size /= 2
        draw(0)
        divergences, before = int(stats[..., _DIVERGENT].sum()), divergences // 3

    if (every := _thinning(positions, stats[..., _STEPS].sum() * step_cost)) > 1:
        yield f"Successive points were alike, so it ran {every} times as long and kept one in {every}."
        kept = positions.shape[1] // every
        groups = stats[:, -kept * every :].reshape(len(stats), kept, every, -1)
        merged = groups[:, :, -1].copy()
        merged[..., _STEPS], merged[..., _DIVERGENT] = groups[..., _STEPS].sum(2), groups[..., _DIVERGENT].max(2)
        positions[:, :kept], stats[:, :kept] = positions[:, -kept * every :][:, every - 1 :: every], merged
        for runner in runners:
            runner.chain.thinning = every
        draw(kept)


def _sticks(positions: Floats, stats: Floats) -> bool:
    """A good mean acceptance can hide a region that is hard to enter and to leave."""
    if ((stats[..., _ACCEPTANCE] < _STUCK) & (stats[..., _DIVERGENT] == 0)).mean() < _OFTEN:
        return False
    with np.errstate(all="ignore"):
        return bool((_jumps(positions - positions.mean(axis=1, keepdims=True)) < 2 * (1 - _ALIKE)).any())


def _jumps(positions: Floats) -> Floats:
    """For each coordinate, the mean square of a move over the variance: 2 if draws are independent."""
    sample = positions - positions[0, 0]
    return np.asarray(np.square(np.diff(sample, axis=1)).mean(axis=(0, 1)) / sample.var(axis=(0, 1)))


def _thinning(positions: Floats, cost: float) -> int:
    """Enough for a sound verdict if that is affordable, and for nearly independent draws if that is all but free."""
    chains, length, dim = positions.shape
    if length < _FEWEST_DRAWS or not dim:
        return 1
    with np.errstate(all="ignore"):
        jumps = _jumps(positions[:, ::4])
    (found,) = convergence([positions[..., np.argsort(jumps)[:_WATCHED]]])
    effective = np.minimum(found.ess_bulk, found.ess_tail).min()
    if not (effective > 0 and found.r_hat.max() < _APART):
        return 1
    count = chains * length
    free = min(round(0.7 * count / effective), _FREE / cost, _MOST_FREE)
    needed = min(math.ceil(0.15 * count / effective), _AFFORDABLE / cost, _MOST_NEEDED)
    return int(max(free, needed))
