"""Statistics of each element of arrays of draws, which have the shape (chain, draw, ...).

Elements are taken a block at a time, small enough to stay in the CPU's cache and large enough to hide Python's cost.
What is undefined is NaN: for too few draws, for draws that are not finite, and the mixing of a constant.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics.mixing import Mixing, split

FEWEST_DRAWS = 4  # A chain, for each half to have a variance.
_BLOCK_VALUES = 2**17
_ROUNDING = 16 * np.finfo(float).eps


class Convergence(NamedTuple):
    """Rank-normalised split R-hat with folding, and the effective sample sizes of the bulk and of the 5% tails."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array


class Moments(NamedTuple):
    """Location and spread, with the Monte Carlo standard errors of the mean and the sd."""

    mean: Array
    sd: Array
    q5: Array
    median: Array
    q95: Array
    mcse_mean: Array
    mcse_sd: Array


def convergence(variables: Sequence[Array]) -> list[Convergence]:
    return [Convergence(*table) for table in _tabulate(_convergence, variables, len(Convergence._fields))]


def moments(variables: Sequence[Array]) -> list[Moments]:
    return [Moments(*table) for table in _tabulate(_moments, variables, len(Moments._fields))]


def _tabulate(statistics: Callable[[Array], Array], variables: Sequence[Array], count: int) -> list[Array]:
    """For each variable, ``count`` statistics of every element, in the shape (count, ...)."""
    sizes = [math.prod(draws.shape[2:]) for draws in variables]
    with np.errstate(all="ignore"):
        parts = [statistics(block) for block in _blocks([draws for draws in variables if draws.size])]
    table = np.concatenate(parts, axis=1) if parts else np.full((count, sum(sizes)), np.nan)
    places = zip(variables, sizes, itertools.accumulate(sizes), strict=True)
    return [table[:, end - size : end].reshape(count, *draws.shape[2:]) for draws, size, end in places]


def _blocks(variables: Sequence[Array]) -> Iterator[Array]:
    """All elements in order, as dense (column, chain, draw) arrays. Small variables share a block."""
    waiting: list[Array] = []
    for draws in variables:
        chains, length = draws.shape[:2]
        columns, width = draws.reshape(chains, length, -1), max(1, _BLOCK_VALUES // (chains * length))
        for start in range(0, columns.shape[2], width):
            # Copied before it is transposed, so that the strided reads stay in the cache.
            waiting.append(np.ascontiguousarray(columns[..., start : start + width], float).transpose(2, 0, 1))
            if sum(map(len, waiting)) >= width:
                yield _joined(waiting)
                waiting = []
    if waiting:
        yield _joined(waiting)


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts, out=np.empty((sum(map(len, parts)), *parts[0].shape[1:])))


def _varies(ordered: Array) -> Array:
    """Whether each sorted row is finite and spreads beyond rounding, as a correlation's diagonal does not."""
    least, most = ordered[:, 0], ordered[:, -1]
    return np.asarray(most - least > _ROUNDING * np.maximum(np.abs(least), np.abs(most)))


def _quantile(ordered: Array, probability: float) -> Array:
    position = probability * (ordered.shape[1] - 1)
    below, above = ordered[:, math.floor(position)], ordered[:, math.ceil(position)]
    return np.where(below == above, below, below + (position % 1) * (above - below))


@functools.lru_cache(maxsize=4)
def _normal_scores(count: int) -> Array:
    """Blom's scores for the ranks 1, 1.5, 2, ..., ``count``: ties share their mean rank."""
    levels = (1 + np.arange(count - 1) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.array(list(map(NormalDist().inv_cdf, levels.tolist())))
    return np.concatenate([lower, [0.0], -lower[::-1]])


def _ranked(ordered: Array, places: Array) -> Array:
    """The normal score of each value in sorted rows, put at its place in one flat array."""
    count = ordered.shape[1]
    table, scores = _normal_scores(count), np.empty(ordered.size)
    scores[places] = table[::2]
    same = np.zeros(ordered.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=same[:, :-1])
    if len(ties := np.flatnonzero(same)):  # Each equals the next value.
        starts = np.flatnonzero(np.diff(ties, prepend=-2) > 1)
        lengths = np.diff(starts, append=len(ties))
        first = ties[starts]
        shared = table[2 * (first % count) + lengths]
        scores[places.ravel()[ties]] = np.repeat(shared, lengths)
        scores[places.ravel()[first + lengths]] = shared
    return scores


def _convergence(block: Array) -> Array:
    if block.shape[2] < FEWEST_DRAWS:
        return np.full((len(Convergence._fields), len(block)), np.nan)
    halves = split(block)
    rows = halves.reshape(len(block), -1)
    starts = np.arange(0, rows.size, rows.shape[1])[:, None]
    places = rows.argsort(axis=1) + starts
    ordered = rows.take(places)
    bulk = Mixing(_ranked(ordered, places).reshape(halves.shape))

    middle = rows.shape[1] // 2
    distances = np.abs(ordered - (ordered[:, middle - 1, None] + ordered[:, middle, None]) / 2)
    nearest = distances.argsort(axis=1, kind="stable") + starts  # Two runs, which this sort only has to merge.
    folded = Mixing(_ranked(distances.take(nearest), places.take(nearest)).reshape(halves.shape))

    if rows.size != block.size:
        ordered = np.sort(block.reshape(len(block), -1))
    tails = [Mixing((halves <= _quantile(ordered, p)[:, None, None]).astype(float)) for p in (0.05, 0.95)]
    ess_tail = np.minimum(*(tail.effective_size() for tail in tails))
    return np.where(_varies(ordered), [np.fmax(bulk.r_hat(), folded.r_hat()), bulk.effective_size(), ess_tail], np.nan)


def _moments(block: Array) -> Array:
    rows = block.reshape(len(block), -1)
    ordered, count = np.sort(rows), rows.shape[1]
    quantiles = np.where(np.isnan(ordered[:, -1]), np.nan, [_quantile(ordered, p) for p in (0.05, 0.5, 0.95)])
    varies, mean = _varies(ordered), rows.mean(axis=1)
    unit = np.where(varies, ordered[:, -1] - ordered[:, 0], 0 * mean)  # Fourth powers in this unit cannot overflow.
    scaled = (rows - mean[:, None]) * np.where(varies, 1 / unit, 0)[:, None]
    squares = scaled * scaled
    variance = squares.mean(axis=1)
    sd = unit * np.sqrt(variance * count / np.float64(count - 1))
    if block.shape[2] < FEWEST_DRAWS:
        return np.array([mean, sd, *quantiles, np.nan * mean, np.nan * mean])
    ess_mean, ess_squares = (Mixing(split(x.reshape(block.shape))).effective_size() for x in (scaled, squares))
    variance_error = np.maximum(np.vecdot(squares, squares) / count - variance**2, 0) / ess_squares
    sd_error = unit * np.where(varies, np.sqrt(variance_error / variance) / 2, 0)  # By the delta method.
    return np.array([mean, sd, *quantiles, sd / np.sqrt(ess_mean), sd_error])
