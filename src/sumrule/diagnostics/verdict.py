"""One verdict on a run of Markov chains, with each kind of problem told once however many elements share it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics.columns import FEWEST_DRAWS, Convergence, screened
from sumrule.diagnostics.trajectories import Trajectories

_FALSE_ALARMS = 0.01  # The chance that some element of a healthy run crosses a limit.
_HEALTHY_DRAWS_PER_EFFECTIVE = 4
_ESS_NOISE = 0.15  # The sd of the log of an estimated effective sample size near its limit.
_MOST_NAMED = 4


@dataclass(frozen=True)
class Diagnostics:
    """Each problem names a variable and a next step."""

    problems: list[str] = field(default_factory=list)
    pareto_k: float | None = None  # Of the importance weights, on a route that has them.

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.ok:
            return "The diagnostics found no problems."
        return "\n".join(["Do not trust this result yet:", *(f"- {problem}" for problem in self.problems)])


@dataclass(frozen=True)
class Monitored:
    """An unknown under judgement. With ``fixed_elements``, its constraint holds some elements constant."""

    name: str
    draws: Array
    convergence: Convergence
    element_name: Callable[[int], str]  # By position in row-major order.
    fixed_elements: bool = False


def _extreme(columns: int) -> float:
    """How many sds above its mean the largest of so many normal values rarely lies."""
    return -NormalDist().inv_cdf(_FALSE_ALARMS / columns)


def r_hat_limit(columns: int, chains: int, length: int) -> float:
    """The usual 1.01, widened up to 1.05 where healthy chains would pass it by chance.

    The variance between half-chains is a multiple of a chi-squared value, whose quantile is Wilson and Hilferty's.
    """
    spread = 2 / (9 * (2 * chains - 1))
    ratio = (1 - spread + _extreme(columns) * math.sqrt(spread)) ** 3
    by_chance = math.sqrt(1 + (ratio * _HEALTHY_DRAWS_PER_EFFECTIVE - 1) / (length // 2))
    return min(max(by_chance, 1.01), 1.05)


def ess_limit(columns: int, chains: int) -> float:
    """The usual 100 a chain, up to 400, less what the smallest of many estimates loses by chance."""
    return 100 * min(chains, 4) * math.exp(-_ESS_NOISE * (_extreme(columns) - _extreme(1)))


def screen(variables: Sequence[Array]) -> list[Convergence]:
    """Enough of each variable's convergence for ``judge`` to reach its verdict on them all."""
    if not (columns := sum(math.prod(draws.shape[2:]) for draws in variables)):
        return screened(variables, 1, math.inf)
    chains, length = variables[0].shape[:2]
    return screened(variables, r_hat_limit(columns, chains, max(length, 2)), ess_limit(columns, chains))


def judge(
    unknowns: Sequence[Monitored], trajectories: Trajectories | None = None, partial: bool = False
) -> Diagnostics:
    unknowns = [unknown for unknown in unknowns if math.prod(unknown.draws.shape[2:])]
    length = unknowns[0].draws.shape[1] if unknowns else 0
    problems = []
    if partial:
        problems.append("Sampling was interrupted, so every variable has fewer draws than asked for. Run it again.")
    if unknowns and length < FEWEST_DRAWS:
        names = _listed([unknown.name for unknown in unknowns])
        problems.append(f"With draws={length}, nothing can be checked of {names}. Ask for draws=1000.")
    elif unknowns:
        problems += _undefined(unknowns)
        problems += _unmixed(unknowns)
        if trajectories is not None and trajectories.positions.size:
            slowest, element = _worst(unknowns, [-unknown.convergence.ess_bulk for unknown in unknowns])
            problems += trajectories.problems(slowest.element_name(element))
    return Diagnostics(problems)


def _undefined(unknowns: Sequence[Monitored]) -> Iterator[str]:
    """Elements without an R-hat, which are either not finite or constant."""
    broken: list[Array] = []
    stuck: list[Array] = []
    for unknown in unknowns:
        undefined = np.isnan(unknown.convergence.r_hat)
        finite = np.isfinite(unknown.draws).all(axis=(0, 1)) if undefined.any() else ~undefined
        broken.append(np.asarray(~finite))
        stuck.append(np.asarray(undefined & finite & (not unknown.fixed_elements)))
    if names := _culprits(unknowns, broken):
        yield f"Some draws of {names} are not finite. The posterior may be improper: use a proper prior."
    if names := _culprits(unknowns, stuck):
        yield f"The sampler never moved {names}. Look for a jump or a spike in the density, or pass another init=."


def _unmixed(unknowns: Sequence[Monitored]) -> Iterator[str]:
    chains, length = unknowns[0].draws.shape[:2]
    r_hats = [unknown.convergence.r_hat for unknown in unknowns]
    sizes = [np.minimum(unknown.convergence.ess_bulk, unknown.convergence.ess_tail) for unknown in unknowns]
    columns = sum(r_hat.size for r_hat in r_hats)
    most, least = r_hat_limit(columns, chains, length), ess_limit(columns, chains)
    if names := _culprits(unknowns, [np.where(r_hat > most, r_hat, 0) for r_hat in r_hats]):
        worst = max(np.fmax.reduce(r_hat, None, initial=0) for r_hat in r_hats)
        yield (
            f"The {'chains' if chains > 1 else 'halves of the chain'} disagree on {names}: R-hat reaches {worst:.3f}, "
            f"over {most:.3f}. Run longer, with more warmup= and draws=; if that does not help, look for several "
            "modes, an improper prior, or unknowns that the data cannot tell apart."
        )
    if names := _culprits(unknowns, [np.where(size < least, 1 / size, 0) for size in sizes]):
        worst = min(np.fmin.reduce(size, None, initial=np.inf) for size in sizes)
        enough = max(length * min(math.ceil(1.5 * least / worst), 10), 1000)
        yield f"Too few draws of {names} are effective: as few as {worst:.0f}, under {least:.0f}. Try draws={enough}."


def _worst(unknowns: Sequence[Monitored], badness: Sequence[Array]) -> tuple[Monitored, int]:
    scores = [np.nan_to_num(np.ravel(score), nan=-np.inf) for score in badness]
    unknown, score = max(zip(unknowns, scores, strict=True), key=lambda pair: pair[1].max())
    return unknown, int(score.argmax())


def _culprits(unknowns: Sequence[Monitored], badness: Sequence[Array]) -> str:
    """The variables with any badness, worst first, each by its worst element."""
    names = []
    for unknown, score in sorted(zip(unknowns, badness, strict=True), key=lambda pair: -float(pair[1].max())):
        if count := np.count_nonzero(score):
            others = f" (and {count - 1:,} more of {unknown.name})" if count > 1 else ""
            names.append(unknown.element_name(int(score.argmax())) + others)
    return _listed(names)


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} other variables"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
