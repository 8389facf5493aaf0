"""Markov chains on a tempered density. Each transition is a Hamiltonian trajectory and then an independent jump.

Both use a mixture that was fitted to the particles: a trajectory takes its metric and step from one part, picked by
that part's share of the density at the point, and a jump may land in any part, which carries chains between modes.
"""

import math

import numpy as np

from sumrule.compiler.foreign import numpy_function
from sumrule.compiler.kernel import Floats, Record, kernel, lanes, scratch
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.ops import FLOAT, sqrt
from sumrule.inference.nuts.trajectory import fill_with_normals, uniform
from sumrule.inference.proposals import FREEDOM, Dense, Mixture
from sumrule.inference.turns import Target, add_product, copy, dot, height_at

chi_square = numpy_function("random_chisquare", (FLOAT,), FLOAT)

_DURATION = 1.5  # Of a trajectory: a quarter of the period of a standard normal.
MOST_STEPS = 24


class Part(Record):
    centre: Floats
    root: Floats
    root_transposed: Floats
    inverse: Floats
    inverse_transposed: Floats
    log_peak: float


class Parts(Record):
    count: int
    parts: list[Part]
    shares: Floats


def native(mixture: Mixture) -> Parts:
    parts = []
    for shape, log_peak in zip(mixture.parts, mixture.log_peaks, strict=True):
        assert isinstance(shape, Dense)
        arrays = {"centre": shape.centre, "root": shape.root, "inverse": shape.inverse}
        arrays |= {"root_transposed": shape.root.T, "inverse_transposed": shape.inverse.T}
        parts.append(Part(log_peak=log_peak, **{name: np.ascontiguousarray(x) for name, x in arrays.items()}))
    return Parts(count=len(parts), parts=parts, shares=mixture.shares)


class State(Record):
    position: Floats
    gradient: Floats
    height: float  # Of the tempered density.
    log_ratio: float  # Of the target to the reference.
    log_proposal: float
    shares: Floats  # Of the proposal's parts.


class Mover(Record):
    target: Target
    reference: Parts
    proposal: Parts
    power: float
    steps: Floats  # The leapfrog's, for each part of the proposal.
    current: State
    trial: State
    # A chain has ``length`` rows, each ``thinning`` transitions after the last. At first its first row holds its start.
    length: int
    thinning: int
    row: int
    count: int
    positions: Floats
    log_ratios: Floats
    # For each part of the proposal, the trajectories that were tried and the sum of their chances.
    tried: Floats
    accepted: Floats


@kernel
def _mixed(mixture: Parts, dim: int, position: Floats, shares: Floats, amount: float, gradient: Floats) -> float:
    """The log density. Each part's share of it is stored, and ``amount`` times its gradient is added."""
    scores, offset, pulls = scratch(mixture.count * dim), scratch(dim), scratch(mixture.count)
    top, total = -math.inf, 0.0
    for k in range(mixture.count):
        part, score = mixture.parts[k], scores[k * dim :]
        for i in lanes(dim):
            offset[i] = position[i] - part.centre[i]
        add_product(dim, 1.0, part.inverse, offset, score)
        base = 1.0 + dot(dim, score, score) / FREEDOM
        shares[k], pulls[k] = part.log_peak - 0.5 * (FREEDOM + dim) * log(base), (1.0 + dim / FREEDOM) / base
        top = max(top, shares[k])
    for k in range(mixture.count):
        shares[k] = exp(shares[k] - top)
        total += shares[k]
    for k in range(mixture.count):
        shares[k] /= total
        if amount * shares[k] > 1e-9:  # Leaving out a little changes the trajectory, and not what is accepted.
            pull = -amount * shares[k] * pulls[k]
            add_product(dim, pull, mixture.parts[k].inverse_transposed, scores[k * dim :], gradient)
    return float(top + log(total))


@kernel
def _evaluate(mover: Mover, state: State) -> None:
    dim, power, reference = mover.target.dim, mover.power, 0.0
    height = height_at(mover.target, state.position, state.gradient)
    if power < 1.0:
        for i in lanes(dim):
            state.gradient[i] *= power
        reference = _mixed(mover.reference, dim, state.position, state.shares, 1.0 - power, state.gradient)
    state.log_ratio = height - reference
    state.height = reference + power * state.log_ratio


@kernel
def _locate(mover: Mover, state: State) -> None:
    state.log_proposal = _mixed(mover.proposal, mover.target.dim, state.position, state.shares, 0.0, state.gradient)


@kernel
def _pick(count: int, shares: Floats, chance: float) -> int:
    k = 0
    while k < count - 1 and chance >= shares[k]:
        chance, k = chance - shares[k], k + 1
    return k


@kernel
def _decide(mover: Mover, log_odds: float) -> float:
    chance = exp(min(log_odds, 0.0)) if log_odds > -700.0 else 0.0
    if uniform(mover.target.context.generator) < chance:
        mover.current, mover.trial = mover.trial, mover.current
    return chance


@kernel
def _glide(mover: Mover) -> None:
    dim, generator, start, end = mover.target.dim, mover.target.context.generator, mover.current, mover.trial
    k, momentum = _pick(mover.proposal.count, start.shares, uniform(generator)), scratch(dim)
    # Some steps are far shorter than the usual, which lets chains into narrow places.
    part, step = mover.proposal.parts[k], mover.steps[k] * min(1.0, 3.0 * uniform(generator))
    step *= 0.7 + 0.6 * uniform(generator)
    fill_with_normals(generator, dim, momentum)
    energy, count = 0.5 * dot(dim, momentum, momentum) - start.height, int(_DURATION / mover.steps[k] + 0.5)
    copy(dim, start.position, end.position)
    add_product(dim, 0.5 * step, part.root_transposed, start.gradient, momentum)
    for left in range(max(min(count, MOST_STEPS), 1), 0, -1):
        add_product(dim, step, part.root, momentum, end.position)
        _evaluate(mover, end)
        if not end.height > -math.inf:
            break
        add_product(dim, step if left > 1 else 0.5 * step, part.root_transposed, end.gradient, momentum)
    _locate(mover, end)
    gain = energy + end.height - 0.5 * dot(dim, momentum, momentum)
    mover.tried[k] += 1.0
    mover.accepted[k] += exp(min(gain, 0.0)) if gain > -700.0 else 0.0
    _decide(mover, gain + log(end.shares[k] / start.shares[k]))


@kernel
def _jump(mover: Mover) -> None:
    dim, generator, start, end = mover.target.dim, mover.target.context.generator, mover.current, mover.trial
    proposal, noise = mover.proposal, scratch(dim)
    part = proposal.parts[_pick(proposal.count, proposal.shares, uniform(generator))]
    fill_with_normals(generator, dim, noise)
    copy(dim, part.centre, end.position)
    add_product(dim, sqrt(FREEDOM / chi_square(generator, FREEDOM)), part.root, noise, end.position)
    _evaluate(mover, end)
    _locate(mover, end)
    _decide(mover, end.height - start.height + start.log_proposal - end.log_proposal)


@kernel
def move(mover: Mover) -> bool:
    target = mover.target
    while mover.row < mover.count and target.evaluations < target.limit:
        position = mover.positions[mover.row * target.dim :]
        if mover.row % mover.length == 0:
            copy(target.dim, position, mover.current.position)
            _evaluate(mover, mover.current)
            _locate(mover, mover.current)
        for _ in range(mover.thinning):
            _glide(mover)
            _jump(mover)
        copy(target.dim, mover.current.position, position)
        mover.log_ratios[mover.row] = mover.current.log_ratio
        mover.row += 1
    return mover.row < mover.count
