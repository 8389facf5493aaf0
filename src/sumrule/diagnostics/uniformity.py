"""Are ranks uniform? The test of Säilynoja, Bürkner and Vehtari (2022), with an exact p-value."""

import functools
import math

import numpy as np

from sumrule.compiler.graph import Array


def uniformity(ranks: Array, outcomes: int) -> float:
    """The chance that uniform ranks, from 0 to ``outcomes - 1``, stray as far anywhere along their distribution.

    At each point the count of lower ranks is binomial. The statistic is the least of those counts' tail areas.
    """
    tails = _tails(len(ranks), outcomes)
    below = np.cumsum(np.bincount(ranks, minlength=outcomes))[:-1]
    least = tails[np.arange(outcomes - 1), below].min()
    # Independent Poisson counts, given their sum, are multinomial. Follow the paths that stay nearer.
    step = np.trim_zeros(_poisson(len(ranks), len(ranks) / outcomes), "b")
    paths = np.eye(1, len(ranks) + 1)[0]
    for nearer in tails > least * (1 + 1e-9):
        paths = np.convolve(paths, step)[: len(paths)] * nearer
    inside = np.convolve(paths, step)[len(ranks)] / _poisson(len(ranks), len(ranks))[-1]
    return float(np.clip(1 - inside, least, min(1.0, 2 * outcomes * least)))  # These bounds outlast rounding.


def _log_factorials(most: int) -> Array:
    return np.array([math.lgamma(n + 1) for n in range(most + 1)])


def _poisson(most: int, mean: float) -> Array:
    return np.asarray(np.exp(np.arange(most + 1) * math.log(mean) - mean - _log_factorials(most)))


@functools.lru_cache(maxsize=1)
def _tails(count: int, outcomes: int) -> Array:
    """(point, count below it): the smaller of the two tail areas."""
    chance, n, logs = np.arange(1, outcomes)[:, None] / outcomes, np.arange(count + 1), _log_factorials(count)
    mass = np.exp(logs[-1] - logs - logs[::-1] + n * np.log(chance) + (count - n) * np.log1p(-chance))
    return np.asarray(np.minimum(mass.cumsum(axis=1), mass[:, ::-1].cumsum(axis=1)[:, ::-1]))
