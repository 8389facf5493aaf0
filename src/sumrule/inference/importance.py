"""Importance sampling: weights and their verdict, resampling, and a proposal that adapts to the density."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics.pareto import k_limit, log_mean_exp, smooth
from sumrule.errors import InferenceError
from sumrule.inference import peaks
from sumrule.inference.batches import BatchDensity, for_values
from sumrule.inference.landmarks import landmarks
from sumrule.inference.proposals import FREEDOM, Dense, Mixture
from sumrule.inference.starts import Init, starting_points
from sumrule.models import Model

FEWEST_POINTS = 4000
MOST_MODES = 24
_STARTS, _CLIMB = 128, 500
_NEGLIGIBLE = 15.0  # Nats below the heaviest mode.
_EVEN = 0.2  # The largest of n ratios is about n^k times their mean. Below this k, a fitted shape is only noise.
_ROUNDS, _PATIENCE = 30, 4
_MOST_POINTS_A_DRAW = 10
_DEFENCE = 0.1  # The share of the last proposal that is three times as wide.


class Weights(NamedTuple):
    """Smoothed and normalised ``values``, and the log of the mean ratio with its standard error."""

    values: Array
    pareto_k: float
    log_mean: float
    error: float

    @property
    def effective(self) -> float:
        return float(1 / np.vdot(self.values, self.values))

    @property
    def limit(self) -> float:
        return k_limit(len(self.values))

    @property
    def reliable(self) -> bool:
        return self.pareto_k <= self.limit


def weigh(log_ratios: Array) -> Weights:
    log_ratios = np.where(np.isfinite(log_ratios), log_ratios, -np.inf)
    if (log_mean := float(log_mean_exp(log_ratios))) == -math.inf:
        raise InferenceError(
            f"The model rules out every one of {len(log_ratios):,} proposed points.", hint='Use method="nuts".'
        )
    ratios, (log_weights, k) = np.exp(log_ratios - log_mean), smooth(log_ratios)
    error = math.sqrt(math.log1p(ratios.var() / len(ratios)))
    growth = math.log(ratios.max()) / math.log(len(ratios))
    return Weights(np.exp(log_weights), min(float(k), growth if growth < _EVEN else math.inf), log_mean, error)


def resample(weights: Array, count: int, rng: "np.random.Generator") -> Array:
    """Systematic, and in order. Copies stay side by side, so that autocorrelation tells what they are worth."""
    ends = np.cumsum(weights)
    return np.asarray(np.searchsorted(ends, (np.arange(count) + rng.uniform()) * (ends[-1] / count)))


def tempered(log_ratios: Array, most: float, share: float) -> tuple[float, Array]:
    """The largest power, up to ``most``, that leaves a ``share`` of the possible points effective, and its weights."""
    possible = np.isfinite(log_ratios)
    falls = log_ratios[possible] - log_ratios[possible].max()
    low, high, power = math.log(most) - 200, math.log(most), most
    for _ in range(16):
        kept = np.exp(np.maximum(power * falls, -300))
        suffices = kept.sum() ** 2 >= share * len(kept) * np.vdot(kept, kept)
        if suffices and power == most:
            break
        low, high = (math.log(power), high) if suffices else (low, math.log(power))
        power = math.exp((low + high) / 2)
    weights = np.zeros(len(log_ratios))
    weights[possible] = np.exp(power * falls)
    return power, weights / weights.sum()


def log_ratios(heights: BatchDensity, proposal: Mixture, points: Array) -> Array:
    with np.errstate(all="ignore"):
        ratios = heights(points) - proposal.log_density(points)
    return np.where(np.isfinite(ratios), ratios, -np.inf)


def survey(model: Model, init: Init, rng: "np.random.Generator") -> tuple[Dense, list[Dense]]:
    """A shape wide enough to cover the posterior, and those of the modes that matter."""
    density = model.density
    near = starting_points(model, init, [rng] * (len(init) if isinstance(init, Sequence) else 2))
    starts = np.concatenate([near, landmarks(model, near[0]), peaks.spread_starts(np.zeros(model.dim), _STARTS, rng)])
    modes = peaks.distinct(density, peaks.climb(density, starts, _CLIMB, 1e-6), MOST_MODES)
    masses = np.array([peaks.log_mass(density, mode, rng) for mode in modes])
    modes = [modes[k] for k in np.argsort(-masses) if masses[k] > masses.max() - _NEGLIGIBLE]
    return cover(modes or [Dense(near[0], np.eye(model.dim))]), modes


def cover(shapes: Sequence[Dense]) -> Dense:
    centres, scales = np.array([shape.centre for shape in shapes]), np.array([shape.scale for shape in shapes])
    return Dense(centres.mean(axis=0), np.diag(np.sqrt(centres.var(axis=0) + 4 * scales.max(axis=0) ** 2 + 1)))


def adapted(
    model: Model, draws: int, rng: "np.random.Generator", init: Init, threads: int | None
) -> tuple[Array, Weights, int, int]:
    """Fresh points and weights from a mixture that was refitted to its own draws; the counts of modes and rounds."""
    heights = BatchDensity(model, threads=threads, density=for_values(model, 3 * FEWEST_POINTS))
    wide, modes = survey(model, init, rng)
    proposal, before, rounds = Mixture.even([wide, *modes], FREEDOM), 0.0, 0
    powers: list[float] = []
    while rounds < _ROUNDS:
        points, rounds = proposal.draw(max(FEWEST_POINTS, 100 * model.dim), rng), rounds + 1
        ratios = log_ratios(heights, proposal, points)
        efficiency = weigh(ratios).effective / len(points)
        power, weights = tempered(ratios, 1.0, 0.1)
        proposal = proposal.refitted(points, weights)
        if power == 1 and efficiency < 1.1 * before:
            break
        before, powers = efficiency, [*powers, power]
        if power < 1 and rounds > _PATIENCE and max(powers[-_PATIENCE:]) < 1.2 * max(powers[:-_PATIENCE]):
            break  # No mixture of this kind fits, as is usual in many dimensions.
    wider = [Dense(part.centre, 3 * part.root) for part in proposal.parts if isinstance(part, Dense)]
    shares = np.concatenate([(1 - _DEFENCE) * proposal.shares, _DEFENCE * proposal.shares])
    proposal = Mixture([*proposal.parts, *wider], shares, FREEDOM)
    points = proposal.draw(max(int(draws * min(2 / efficiency, _MOST_POINTS_A_DRAW)), FEWEST_POINTS), rng)
    return points, weigh(log_ratios(heights, proposal, points)), len(modes), rounds
