"""Statistics of each element of arrays of draws, which have the shape (chain, draw, ...).

Elements are taken a block at a time, small enough to stay in the CPU's cache and large enough to hide Python's cost.
What is undefined is NaN: for too few draws, for draws that are not finite, and the mixing of a constant.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics.mixing import Mixing, split
from sumrule.diagnostics.ranks import exact_scores, near_scores, sorted_rows, standardised
from sumrule.threads import map_on_threads

FEWEST_DRAWS = 4  # A chain, for each half to have a variance.
_BLOCK_VALUES = 2**17
_FEWEST_SCREENED = 1000  # Draws in all. With fewer, every rank matters.
_R_HAT_MARGIN, _ESS_MARGIN = 0.85, 1.5
_SCORE_OF_95 = 1.6448536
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


def screened(variables: Sequence[Array], most_r_hat: float, least_ess: float) -> list[Convergence]:
    """As ``convergence`` at a third of the cost, but only nearly right for elements that are far inside both limits."""
    statistics = functools.partial(_screened, most_r_hat=most_r_hat, least_ess=least_ess)
    return [Convergence(*table) for table in _tabulate(statistics, variables, len(Convergence._fields))]


def moments(variables: Sequence[Array]) -> list[Moments]:
    return [Moments(*table) for table in _tabulate(_moments, variables, len(Moments._fields))]


def mean_and_error(draws: Array) -> Array:
    """Those two of the ``moments``, at a fraction of the cost."""
    return _tabulate(_mean_and_error, [draws], 2)[0]


def _tabulate(statistics: Callable[[Array], Array], variables: Sequence[Array], count: int) -> list[Array]:
    """For each variable, ``count`` statistics of every element, in the shape (count, ...)."""
    sizes = [math.prod(draws.shape[2:]) for draws in variables]
    blocks = list(_blocks([draws for draws in variables if draws.size]))

    def of_block(pieces: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            return statistics(_joined(pieces))

    parts = map_on_threads(of_block, blocks)
    table = np.concatenate(parts, axis=1) if parts else np.full((count, sum(sizes)), np.nan)
    places = zip(variables, sizes, itertools.accumulate(sizes), strict=True)
    return [table[:, end - size : end].reshape(count, *draws.shape[2:]) for draws, size, end in places]


def _blocks(variables: Sequence[Array]) -> Iterator[list[Array]]:
    """All elements in order, as (chain, draw, column) pieces. Small variables share a block."""
    waiting: list[Array] = []
    for draws in variables:
        chains, length = draws.shape[:2]
        columns, width = draws.reshape(chains, length, -1), max(1, _BLOCK_VALUES // (chains * length))
        for start in range(0, columns.shape[2], width):
            waiting.append(columns[..., start : start + width])
            if sum(piece.shape[2] for piece in waiting) >= width:
                yield waiting
                waiting = []
    if waiting:
        yield waiting


def _joined(pieces: Sequence[Array]) -> Array:
    """One dense (column, chain, draw) array. Copying before transposing keeps the strided reads in the cache."""
    parts = [np.ascontiguousarray(piece, float).transpose(2, 0, 1) for piece in pieces]
    return np.concatenate(parts, out=np.empty((sum(map(len, parts)), *parts[0].shape[1:])))


def _varies(ordered: Array) -> Array:
    """Whether each sorted row is finite and spreads beyond rounding, as a correlation's diagonal does not."""
    least, most = ordered[:, 0], ordered[:, -1]
    return np.asarray(most - least > _ROUNDING * np.maximum(np.abs(least), np.abs(most)))


def _quantile(ordered: Array, probability: float) -> Array:
    position = probability * (ordered.shape[1] - 1)
    below, above = ordered[:, math.floor(position)], ordered[:, math.ceil(position)]
    return np.where(below == above, below, below + (position % 1) * (above - below))


def _mixing(bulk: Array, folded: Array, tails: Sequence[Array], chains: int) -> Array:
    """From rows of normal scores, of the scores of distances from the median, and of indicators of the tails."""
    count = len(bulk)
    shape = -1, chains, bulk.shape[1] // chains
    series = Mixing(np.concatenate([bulk, *tails]).reshape(shape))
    sizes = series.effective_size().reshape(-1, count)
    r_hat = np.fmax(series.r_hat()[:count], Mixing(folded.reshape(shape)).r_hat())
    return np.array([r_hat, sizes[0], sizes[1:].min(axis=0)])


def _convergence(block: Array) -> Array:
    if block.shape[2] < FEWEST_DRAWS:
        return np.full((len(Convergence._fields), len(block)), np.nan)
    rows = split(block).reshape(len(block), -1)
    ordered, places = sorted_rows(rows)
    bulk = exact_scores(ordered, places)

    middle = rows.shape[1] // 2
    distances = np.abs(ordered - (ordered[:, middle - 1, None] + ordered[:, middle, None]) / 2)
    nearest = distances.argsort(axis=1, kind="stable")  # Two runs, which this sort only has to merge.
    nearest += np.arange(0, rows.size, rows.shape[1])[:, None]
    folded = exact_scores(distances.take(nearest), places.take(nearest))

    if rows.size != block.size:
        ordered = np.sort(block.reshape(len(block), -1))
    tails = [rows <= _quantile(ordered, p)[:, None] for p in (0.05, 0.95)]
    return np.where(_varies(ordered), _mixing(bulk, folded, tails, 2 * block.shape[1]), np.nan)


def _screened(block: Array, most_r_hat: float, least_ess: float) -> Array:
    if block[0].size < _FEWEST_SCREENED or block.shape[2] < FEWEST_DRAWS:
        return _convergence(block)
    rows = standardised(split(block).reshape(len(block), -1))
    bulk, fine = near_scores(rows)
    median = np.take_along_axis(rows, np.abs(bulk).argmin(axis=1)[:, None], axis=1)
    folded, fine_folded = near_scores(np.abs(rows - median))
    table = _mixing(bulk, folded, [bulk <= -_SCORE_OF_95, bulk <= _SCORE_OF_95], 2 * block.shape[1])
    clear = (table[0] - 1 < _R_HAT_MARGIN * (most_r_hat - 1)) & (table[1:].min(axis=0) > _ESS_MARGIN * least_ess)
    clear &= fine & fine_folded & np.isfinite(block[..., block.shape[2] // 2]).all(axis=1)  # Splitting may drop it.
    if not clear.all():
        table[:, ~clear] = _convergence(block[~clear])
    return table


def _scaled(rows: Array, ends: Array) -> tuple[Array, Array, Array]:
    """Each row's mean, a unit in which its fourth powers cannot overflow, and its deviations in that unit."""
    varies, mean = _varies(ends), rows.mean(axis=1)
    unit = np.where(varies, ends[:, -1] - ends[:, 0], 0 * mean)
    return mean, unit, (rows - mean[:, None]) * np.where(varies, 1 / unit, 0)[:, None]


def _mean_and_error(block: Array) -> Array:
    rows = block.reshape(len(block), -1)
    mean, unit, scaled = _scaled(rows, np.column_stack([rows.min(axis=1), rows.max(axis=1)]))
    size = Mixing(split(scaled.reshape(block.shape))).effective_size() if block.shape[2] >= FEWEST_DRAWS else np.nan
    return np.array([mean, unit * np.sqrt(np.vecdot(scaled, scaled) / (rows.shape[1] - 1) / size)])


def _moments(block: Array) -> Array:
    rows = block.reshape(len(block), -1)
    ordered, count = np.sort(rows), rows.shape[1]
    quantiles = np.where(np.isnan(ordered[:, -1]), np.nan, [_quantile(ordered, p) for p in (0.05, 0.5, 0.95)])
    mean, unit, scaled = _scaled(rows, ordered)
    squares = scaled * scaled
    variance = squares.mean(axis=1)
    sd = unit * np.sqrt(variance * count / np.float64(count - 1))
    if block.shape[2] < FEWEST_DRAWS:
        return np.array([mean, sd, *quantiles, np.nan * mean, np.nan * mean])
    both = Mixing(split(np.concatenate([scaled, squares]).reshape(-1, *block.shape[1:])))
    ess_mean, ess_squares = both.effective_size().reshape(2, -1)
    variance_error = np.maximum(np.vecdot(squares, squares) / count - variance**2, 0) / ess_squares
    sd_error = unit * np.where(unit > 0, np.sqrt(variance_error / variance) / 2, 0)  # By the delta method.
    return np.array([mean, sd, *quantiles, sd / np.sqrt(ess_mean), sd_error])
