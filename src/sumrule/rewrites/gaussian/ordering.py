"""Plans a sparse QR factorisation from its pattern alone.

At each level, columns that share no row are chosen, and each with its rows makes a small dense front. Fronts of like
size form a batch, which runs in SIMD lanes, and what is left of their rows goes on to the next level. Groups go first
and the columns that they share last; nested factors go from the inside out; a chain is halved at each level.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.rewrites.affine import Entries

_SMALL = 8000  # Operations that are not worth another batch.
_NONE = np.iinfo(np.int64).max


class Pattern(NamedTuple):
    """Nonzeros. Each is entry ``index`` of its ``origin``: one of the given pieces, or after those a batch's result."""

    rows: Array
    columns: Array
    origin: Array
    index: Array  # type: ignore[assignment]

    def only(self, kept: Array) -> "Pattern":
        return Pattern(*(array[kept] for array in self))

    @classmethod
    def joined(cls, patterns: Sequence["Pattern"]) -> "Pattern":
        return cls(*map(np.concatenate, zip(*patterns, strict=True)))


class Batch(NamedTuple):
    """Fronts as one array of ``shape`` (column, row, front). The ``pivots`` come first, and the offset last."""

    shape: tuple[int, int, int]
    pivots: int
    columns: Array  # For each (column, front), the block's element; its size for the offset, and 1 more for padding.
    entries: Pattern
    positions: Array  # Of the entries in the array.
    units: Array  # The positions of the ones that stand in for absent pivots.

    @property
    def compresses(self) -> bool:
        """Is the rest of each front passed on as a triangle, because that has fewer rows?"""
        return self.shape[1] > 1.5 * (self.shape[0] - self.pivots)


class Plan(NamedTuple):
    batches: list[Batch]
    left: Pattern  # The rows in which only the offset remains.
    work: float


def plan(pieces: Sequence[Entries], size: int, budget: float = np.inf) -> Plan | None:
    """None if the factorisation would take more than ``budget`` operations."""
    pattern = Pattern.joined(
        [Pattern(x.rows, x.columns, np.full(len(x.rows), k), np.arange(len(x.rows))) for k, x in enumerate(pieces)]
    )
    batches: list[Batch] = []
    left, work, count = [], 0.0, int(pattern.rows.max()) + 1
    while True:
        is_live = np.bincount(pattern.rows[pattern.columns < size], minlength=pattern.rows.max() + 1) > 0
        left.append(pattern.only(~is_live[pattern.rows]))
        left[-1].rows[:] += count * len(left)
        pattern = pattern.only(is_live[pattern.rows])
        if not len(pattern.rows):
            return Plan(batches, Pattern.joined(left), work)
        pattern = pattern._replace(rows=(np.cumsum(is_live) - 1)[pattern.rows])
        level = _next_level(pattern, size)
        work += level.work
        if work > budget:
            return None
        passed, start = [pattern.only(level.owner[pattern.rows] < 0)], len(level.owner)
        for batch, heights in level.batches():
            passed.append(_passed_on(batch, heights, size, len(pieces) + len(batches), start))
            start += max(batch.shape[:2]) * batch.shape[2]
            batches.append(batch)
        pattern, count = Pattern.joined(passed), max(count, start)


def _next_level(pattern: Pattern, size: int) -> "_Level":
    inside = pattern.columns < size
    rows, columns = pattern.rows[inside], pattern.columns[inside]
    is_present = np.bincount(columns, minlength=size + 1) > 0
    height, width = int(rows.max()) + 1, int(is_present.sum())
    if (dense := _work(height, width + 1)) > _SMALL:
        level = _Level(pattern, size, *_choose(rows, columns, is_present))
        after = (level.owner < 0).sum() + np.minimum(level.heights, level.borders + 1).sum()
        if len(level.heights) > 1 and level.work + _work(after, width + 1 - level.pivots.sum()) + _SMALL < dense:
            return level
    return _Level(pattern, size, np.zeros(height, int), is_present)


def _work(rows: Array | int, columns: Array | int) -> Array:
    return np.asarray(1.0 * rows * columns * (columns + 4))


def _extreme(ufunc: np.ufunc, at: Array, values: Array, length: int) -> Array:
    result = np.full(length, _NONE if ufunc is np.minimum else -1)
    ufunc.at(result, at, values)
    return result


def _choose(rows: Array, columns: Array, is_present: Array) -> tuple[Array, Array]:
    """Each row's front, or -1, and which columns are pivots."""
    height, width = int(rows.max()) + 1, len(is_present)
    degree = np.log2(1 + np.bincount(columns, np.bincount(rows)[rows] - 1, width)).astype(int)
    rank, reversed_bits = np.cumsum(is_present), np.zeros(width, int)
    for bit in range(bits := int(rank[-1]).bit_length()):  # Ties go to every second column of a chain.
        reversed_bits |= (rank >> bit & 1) << (bits - 1 - bit)
    key, owner, is_pivot = degree << bits | reversed_bits, np.full(height, -1), np.zeros(width, bool)
    is_open = is_light = is_present
    for attempt in range(4):
        offers = np.where(is_open, key, _NONE)[columns]
        beaten = offers > _extreme(np.minimum, rows, offers, height)[rows]
        wins = is_open & (np.bincount(columns[beaten], minlength=width) == 0)
        if attempt == 0:
            is_light = is_present & (degree <= np.median(degree[wins]) + 2)
        is_pivot |= wins
        owner[rows[wins[columns]]] = columns[wins[columns]]
        is_open = is_light & (np.bincount(columns[owner[rows] >= 0], minlength=width) == 0)
        if not is_open.any():
            break
    for _ in range(2):  # A column that meets only one front joins it, as a group's slope joins its intercept.
        taken = owner[rows] >= 0
        least, most = (_extreme(f, columns[taken], owner[rows[taken]], width) for f in (np.minimum, np.maximum))
        is_whole = np.bincount(columns[~taken], minlength=width) == 0
        joins = (least == most) & ~is_pivot & (is_light | is_whole)
        claims = joins[columns] & ~taken
        low, high = (_extreme(f, rows[claims], least[columns[claims]], height) for f in (np.minimum, np.maximum))
        joins[columns[claims & (low != high)[rows]]] = False
        owner[rows[joins[columns]]] = least[columns[joins[columns]]]
        is_pivot |= joins
    number = np.cumsum(np.bincount(owner[owner >= 0], minlength=width) > 0) - 1
    return np.where(owner >= 0, number[owner], -1), is_pivot


def _ranks(groups: Array) -> Array:
    """Each element's place among those of its group."""
    counts, order, ranks = np.bincount(groups), np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups[order]]
    return ranks


class _Level:
    def __init__(self, pattern: Pattern, size: int, owner: Array, is_pivot: Array) -> None:
        self.size, self.owner, self.entries = size, owner, pattern.only(owner[pattern.rows] >= 0)
        count = int(owner.max()) + 1
        pairs, self.pair = np.unique(owner[self.entries.rows] * (size + 1) + self.entries.columns, return_inverse=True)
        self.front, self.column = np.divmod(pairs, size + 1)
        self.is_pivot = is_pivot[self.column]
        self.heights = np.bincount(owner[owner >= 0])
        self.pivots = np.bincount(self.front[self.is_pivot], minlength=count)
        self.borders = np.bincount(self.front[~self.is_pivot & (self.column < size)], minlength=count)
        self.classes = self._classes()
        self.work = float(sum(map(self._padded_work, self.classes)))

    def _shape(self, fronts: Array) -> tuple[int, int, int]:
        pivots = int(self.pivots[fronts].max())
        height = (self.heights[fronts] + pivots - self.pivots[fronts]).max()
        return pivots + int(self.borders[fronts].max()) + 1, int(height), len(fronts)

    def _padded_work(self, fronts: Array) -> float:
        columns, rows, count = self._shape(fronts)
        return float(count * _work(rows, columns))

    def _classes(self) -> list[Array]:
        """Fronts of like size. Each batch costs code, so some padding is worth while."""
        work = _work(self.heights, self.pivots + self.borders + 1)
        grades = np.log2(work).astype(int)
        classes: list[Array] = []
        for grade in np.flatnonzero(np.bincount(grades)):
            fronts = np.flatnonzero(grades == grade)
            both = np.concatenate([*classes[-1:], fronts])
            if classes and self._padded_work(both) <= 2 * work[both].sum() + work.sum() / 2 + 4 * _SMALL:
                classes[-1] = both
            else:
                classes.append(fronts)
        return classes

    def batches(self) -> Iterator[tuple[Batch, Array]]:
        """Each batch, with the number of true rows in each of its fronts."""
        row, place = _ranks(self.owner + 1)[self.entries.rows], _ranks(2 * self.front + self.is_pivot)
        for fronts in self.classes:
            shape, pivots = self._shape(fronts), int(self.pivots[fronts].max())
            lane = np.full(len(self.heights), -1)
            lane[fronts] = np.arange(len(fronts))
            lanes = lane[self.front]
            local = np.where(self.column == self.size, shape[0] - 1, np.where(self.is_pivot, place, pivots + place))
            columns = np.full((shape[0], shape[2]), self.size + 1)
            columns[local[lanes >= 0], lanes[lanes >= 0]] = self.column[lanes >= 0]
            columns[-1] = self.size
            mine = lanes[self.pair] >= 0
            positions = np.ravel_multi_index((local[self.pair[mine]], row[mine], lanes[self.pair[mine]]), shape)
            absent, where = np.nonzero(columns[:pivots] > self.size)
            below = (self.heights - self.pivots)[fronts[where]] + absent
            units = np.ravel_multi_index((absent, below, where), shape)
            yield Batch(shape, pivots, columns, self.entries.only(mine), positions, units), self.heights[fronts]


def _passed_on(batch: Batch, heights: Array, size: int, origin: int, start: int) -> Pattern:
    """The rest of each front. A triangle's zeros are kept, since the density has a slope in them."""
    width, height, count = batch.shape
    is_kept = (batch.columns <= size) & (np.arange(width) >= batch.pivots)[:, None]
    has_row = is_kept if batch.compresses else np.arange(height)[:, None] < heights
    row, column, lane = np.nonzero(has_row[:, None] & is_kept)
    index = (row * width + column if batch.compresses else column * height + row) * count + lane
    return Pattern(start + row * count + lane, batch.columns[column, lane], np.full(len(row), origin), index)
