"""The integral of a density from draws of it, by bridge sampling (Meng and Wong 1996).

A normal proposal is fitted to the first half of each chain, and bridged to the second. The density is averaged with its
reflection through the proposal's mean, which keeps the integral and removes skew (Meng and Schilling 2002).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics import moments
from sumrule.errors import InferenceError

_FEWEST_DRAWS = 20  # A chain.
_PROPOSALS_A_DRAW = 2
_MOST_CORRELATED = 1500  # Coordinates, above which the proposal has a scale for each and no more.
_MOST_ROUNDS, _TOLERANCE = 1000, 1e-10
_LEAST_OVERLAP = 10  # Draws that both densities could have made. With fewer, even the error cannot be estimated.


class Bridged(NamedTuple):
    log_integral: float
    error: float


def _correlation_root(scores: Array) -> Array:
    """A Cholesky factor, with as much shrinkage as makes one half of the rows predict the other best."""
    half, dim = len(scores) // 2, scores.shape[1]
    seen, unseen = scores[:half], scores[half:]
    variances, axes = np.linalg.eigh(seen.T @ seen / half)
    shares = np.logspace(-10, 0, 41)[:, None]
    shrunk = (1 - shares) * np.maximum(variances, 0) + shares
    losses = (np.log(shrunk) + np.square(unseen @ axes).mean(axis=0) / shrunk).sum(axis=1)
    share = float(shares[losses.argmin(), 0])
    return np.linalg.cholesky((1 - share) * (scores.T @ scores) / len(scores) + share * np.eye(dim))


def bridge(log_density: Callable[[Array], Array], positions: Array, rng: "np.random.Generator") -> Bridged:
    """``positions`` are (chain, draw, coordinate), and ``log_density`` maps (point, coordinate) to a value a point."""
    chains, length, dim = positions.shape
    early, late = (half.reshape(-1, dim) for half in np.array_split(positions, 2, axis=1))
    if length < _FEWEST_DRAWS or not (scale := early.std(axis=0)).all():
        raise InferenceError("There are too few distinct draws to estimate the evidence.", hint="Ask for draws=1000.")
    centre = early.mean(axis=0)
    own, fresh = (late - centre) / scale, rng.standard_normal((_PROPOSALS_A_DRAW * len(late), dim))
    log_volume, proposed = np.log(scale).sum() + dim * math.log(2 * math.pi) / 2, fresh
    if dim <= _MOST_CORRELATED:
        root = _correlation_root((early - centre) / scale)
        own, proposed = np.linalg.solve(root, own.T).T, fresh @ root.T
        log_volume += np.log(np.diag(root)).sum()

    def log_ratios(steps: Array, scores: Array) -> Array:
        sides = [np.nan_to_num(log_density(centre + x), nan=-np.inf, neginf=-np.inf) for x in (steps, -steps)]
        return np.asarray(np.logaddexp(*sides) - math.log(2) + np.vecdot(scores, scores) / 2 + log_volume)

    with np.errstate(all="ignore"):
        return _solved(log_ratios(late - centre, own).reshape(chains, -1), log_ratios(proposed * scale, fresh))


def _solved(at_draws: Array, at_proposals: Array) -> Bridged:
    """The fixed point of the optimal bridge, from the log ratios of the density to the proposal."""
    log_odds, value = math.log(at_draws.size / at_proposals.size), float(np.median(at_draws))
    for _ in range(_MOST_ROUNDS):
        # Each is the chance that a point came from the other density.
        above = 1 / (1 + np.exp(value - at_proposals - log_odds))
        below = 1 / (1 + np.exp(at_draws - value + log_odds))
        step = float(np.log(above.sum() / below.sum()))
        value += step / 2  # A whole step swings about the answer where the overlap is small.
        if not abs(step) > _TOLERANCE:
            break
    if not min(above.sum(), below.sum()) > _LEAST_OVERLAP:
        raise InferenceError(
            "The evidence cannot be estimated: the posterior is too far from normal to bridge to it from these draws.",
            hint="Ask for many more draws, or compare models by prediction with loo().",
        )
    (found,) = moments([below])
    variance = above.var() / above.size / above.mean() ** 2 + float(found.mcse_mean / found.mean) ** 2
    return Bridged(value, math.sqrt(math.log1p(variance)))
