"""Normal scores of the ranks within each row: exactly by sorting, or nearly by counting."""

import functools
from statistics import NormalDist

import numpy as np

from sumrule.compiler.graph import Array

_BINS = 1024
_FULLEST_BIN = 0.02  # The share of a row, above which one score would stand for too many ranks.
_PILOT = 32


@functools.lru_cache(maxsize=4)
def _normal_scores(count: int) -> Array:
    """Blom's scores for the ranks 1, 1.5, 2, ..., ``count``: ties share their mean rank."""
    levels = (1 + np.arange(count - 1) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.array(list(map(NormalDist().inv_cdf, levels.tolist())))
    return np.concatenate([lower, [0.0], -lower[::-1]])


def sorted_rows(rows: Array) -> tuple[Array, Array]:
    """The rows in order, and each value's place in the flat array.

    A value carries its position in its last bits, because a sort takes under half the time of an argsort.
    """
    count = rows.shape[1]
    mask, starts = (1 << count.bit_length()) - 1, np.arange(0, rows.size, count)[:, None]
    places = rows.view(np.int64) & ~mask
    places[~np.isfinite(rows.sum(axis=1))] = 0
    places |= np.arange(count)
    places.view(float).sort()
    places &= mask
    places += starts
    ordered = rows.take(places)
    if (blurred := ~(ordered[:, 1:] >= ordered[:, :-1]).all(axis=1)).any():
        places[blurred] = rows[blurred].argsort() + starts[blurred]
        ordered = rows.take(places)
    return ordered, places


def exact_scores(ordered: Array, places: Array) -> Array:
    """The normal score of each value in sorted rows, put at its place."""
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
    return scores.reshape(ordered.shape)


def standardised(rows: Array) -> Array:
    """In single precision, with about half of each row between -1 and 1."""
    pilot = np.sort(rows[:, :: max(rows.shape[1] // _PILOT, 1)])
    low, centre, high = (pilot[:, quarters * pilot.shape[1] // 4, None] for quarters in (1, 2, 3))
    return np.asarray((rows - centre) * (2 / (high - low)), np.float32)


def near_scores(rows: Array) -> tuple[Array, Array]:
    """Scores of standardised rows, as if the values in each narrow bin were tied, and which rows that suits."""
    count, squashed = rows.shape[1], rows / (np.abs(rows) + 2)
    squashed[~np.isfinite(squashed.sum(axis=1))] = 0
    squashed *= _BINS // 2 - 1
    squashed += np.arange(_BINS // 2, _BINS * len(rows), _BINS, dtype=np.float32)[:, None]
    bins = squashed.astype(np.intp)
    counts = np.bincount(bins.ravel(), minlength=_BINS * len(rows)).reshape(len(rows), _BINS)
    scores = _normal_scores(count).take(2 * counts.cumsum(axis=1) - counts - 1, mode="clip")
    return scores.astype(np.float32).take(bins), counts.max(axis=1) <= _FULLEST_BIN * count
