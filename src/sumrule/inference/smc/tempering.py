"""From a reference to the density, through reference^(1 - power) density^power (Dau and Chopin 2022).

At each stage a few particles are resampled, each starts a chain, and every state of the chains is a new particle. They
stay in the order of their family tree, so that autocorrelation along it tells how many are effective.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics import convergence
from sumrule.diagnostics.mixing import Mixing
from sumrule.errors import InferenceError
from sumrule.inference import importance
from sumrule.inference.batches import BatchDensity
from sumrule.inference.proposals import FREEDOM, Dense, Mixture
from sumrule.inference.scheduling import progress_bar
from sumrule.inference.smc.moves import Mover, State, move, native
from sumrule.inference.starts import Init
from sumrule.inference.turns import Task, finish, streams
from sumrule.models import Model

_LENGTH = 50  # Of a chain.
_GROUPS = 4  # Of chains, each with its own random stream. So many threads can share the work.
_PARTICLES_A_DIMENSION = 200
_MOST_STAGES = 500
_ACCEPTANCE = 0.8
_MOST_THINNING, _MOST_HALVINGS = 16, 4
_SLOW, _STUCK = _LENGTH / 8, _LENGTH / 2  # Autocorrelation times that call for more moves, and that void the errors.


class OverBudget(Exception):
    pass


class Particles(NamedTuple):
    positions: Array  # Equally weighted.
    log_integral: float
    error: float
    stages: int
    size: int
    modes: int  # Those that the reference was built on.
    gradients: int
    problems: list[str]


def _autocorrelation_times(series: Array) -> Array:
    """Of each row, which holds one value a particle."""
    centred = series - series.mean(axis=1, keepdims=True)
    scaled = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
    sizes = Mixing(scaled.reshape(len(series), _GROUPS, -1)).effective_size()
    return np.asarray(series.shape[1] / sizes)


def _slowest_time(positions: Array) -> float:
    """Over the bulk and the tails of every coordinate."""
    (found,) = convergence([positions.reshape(_GROUPS, -1, positions.shape[1])])
    return float(len(positions) / np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail), nan=1.0).min())


class _Chains:
    """Moves particles, and tunes the moves between stages."""

    def __init__(self, model: Model, reference: Mixture, rngs: Sequence["np.random.Generator"]) -> None:
        dim, count, parts = model.dim, len(reference.parts), native(reference)
        self.proposal, self.steps, self.thinning = reference, np.full(count, dim**-0.25), 1
        self.tasks = [Task(model.density, move, reference.parts[0].centre, rng) for rng in rngs]
        for task in self.tasks:
            a, b = (State(position=np.zeros(dim), gradient=np.zeros(dim), shares=np.zeros(count)) for _ in range(2))
            task.state = Mover(target=task.target, reference=parts, current=a, trial=b, length=_LENGTH)

    @property
    def gradients(self) -> int:
        return sum(task.target.evaluations for task in self.tasks)

    def run(self, starts: Array, power: float, threads: int | None) -> tuple[Array, Array]:
        """The new particles, and their log ratios."""
        positions, proposal = np.repeat(starts, _LENGTH, axis=0), native(self.proposal)
        ratios, (tried, accepted) = np.empty(len(positions)), np.zeros((2, _GROUPS, len(self.steps) + 8))
        shares = zip(self.tasks, np.split(positions, _GROUPS), np.split(ratios, _GROUPS), tried, accepted, strict=True)
        for task, *arrays in shares:
            mover = task.state
            mover.positions, mover.log_ratios, mover.tried, mover.accepted = arrays
            mover.proposal, mover.power, mover.steps, mover.thinning = proposal, power, self.steps, self.thinning
            mover.row, mover.count = 0, len(positions) // _GROUPS
        finish(self.tasks, threads)
        rates = (accepted.sum(axis=0) + 5 * _ACCEPTANCE) / (tried.sum(axis=0) + 5)
        self.steps = np.minimum(self.steps * np.exp(2.5 * (rates[: len(self.steps)] - _ACCEPTANCE)), 1.5)
        return positions, ratios


def _drift(positions: Array) -> Array:
    """For each coordinate, by how many standard errors the chains spread out or moved from their start to their end."""
    chains = positions.reshape(-1, _LENGTH, positions.shape[1])
    offsets = chains - np.median(positions, axis=0)
    spread = np.median(np.abs(offsets), axis=(0, 1)) + 1e-300
    features = np.array([np.arcsinh(offsets / spread), np.log1p(np.abs(offsets) / spread)])
    changes = features[:, :, -_LENGTH // 5 :].mean(axis=2) - features[:, :, : _LENGTH // 5].mean(axis=2)
    return np.asarray((np.abs(changes.mean(axis=1)) / (changes.std(axis=1) + 1e-300)).max(axis=0) * len(chains) ** 0.5)


def sample(
    model: Model,
    draws: int,
    seed: int,
    progress: bool,
    init: Init = None,
    particles: int | None = None,
    threads: int | None = None,
    modes: Sequence[Dense] = (),
    budget: float = math.inf,
) -> Particles:
    """The reference is one wide Student-t, and if there are several ``modes``, given or found, one more on each.

    It raises ``OverBudget`` after more than ``budget`` gradients.
    """
    rng, *rngs = streams(seed, 1 + _GROUPS, purpose=1)
    wide, modes = (importance.cover(modes), modes) if modes else importance.survey(model, init, rng)
    reference = Mixture.even([wide, *modes] if len(modes) > 1 else [wide], FREEDOM)
    wanted = particles or max(draws, importance.FEWEST_POINTS, _PARTICLES_A_DIMENSION * model.dim)
    count = math.ceil(wanted / (_LENGTH * _GROUPS)) * _LENGTH * _GROUPS
    positions, chains = reference.draw(count, rng), _Chains(model, reference, rngs)
    ratios = importance.log_ratios(BatchDensity(model, threads=threads, density=model.density), reference, positions)
    importance.weigh(ratios)  # It objects if no point is possible.
    power, stages, log_integral, variance, slowest, problems = 0.0, 0, 0.0, 0.0, 0.0, []
    halvings = _MOST_HALVINGS
    with progress_bar(progress, 1, lambda: (power, "Tempering")) as tick:
        while power < 1:
            if (stages := stages + 1) > _MOST_STAGES:
                hint = 'The posterior may be improper: use proper priors. Otherwise use method="nuts".'
                raise InferenceError(f"SMC reached a power of only {power:.2g} in {_MOST_STAGES} stages.", hint=hint)
            rise, weights = importance.tempered(ratios, 1 - power, 0.5)
            while (found := importance.weigh(rise * ratios)).pareto_k > 0.5 and rise == 1 - power and halvings:
                rise, weights = importance.tempered(ratios, rise / 2, 0.5)  # The density has the heavier tails.
                halvings -= 1
            power, (time,) = 1.0 if rise == 1 - power else power + rise, _autocorrelation_times(weights[None])
            log_integral, variance = log_integral + found.log_mean, variance + found.error**2 * time
            slowest, chains.proposal = max(slowest, time), chains.proposal.refitted(positions, weights)
            starts = positions[importance.resample(weights, count // _LENGTH, rng)]
            if power == 1:  # The last chains give the draws.
                chains.thinning = math.ceil(chains.thinning * max(draws / count, 1))
            while True:
                positions, ratios = chains.run(starts, power, threads)
                tick()
                if chains.gradients > budget:
                    raise OverBudget
                time = _slowest_time(positions) if power == 1 else _autocorrelation_times(ratios[None])[0]
                if time < _SLOW or chains.thinning >= _MOST_THINNING:
                    break
                chains.thinning, starts = 2 * chains.thinning, positions[_LENGTH - 1 :: _LENGTH]
            chains.thinning = max(chains.thinning // 2, 1) if time < _SLOW / 3 else chains.thinning

    if max(slowest, time) > _STUCK:
        problems.append("The particles moved too slowly for the errors to be trusted.")
    if not found.reliable:
        problems.append(f"The last weights have a Pareto k of {found.pareto_k:.2f}, so the tails may be missed.")
    if (drift := _drift(positions)).max() > 5:
        problems.append(f"The particles were still drifting in {model.coordinate_name(int(drift.argmax()))}.")
    kept = positions[np.arange(draws) * count // draws]
    return Particles(kept, log_integral, math.sqrt(variance), stages, count, len(modes), chains.gradients, problems)
