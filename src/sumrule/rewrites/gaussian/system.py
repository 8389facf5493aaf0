"""A block's rows as one sparse least-squares problem."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.models import Unknown
from sumrule.rewrites.affine import Affine, Entries
from sumrule.rewrites.affine.form import flat
from sumrule.rewrites.gaussian.rows import Rows
from sumrule.rewrites.gaussian.scales import by_row
from sumrule.rewrites.terms import Term


class Solution(Protocol):
    """The integral over a block, and the block's distribution given the rest, as flat vectors."""

    def terms(self) -> list[Term]: ...

    def draw(self, stream: Node) -> Node: ...

    def moments(self) -> tuple[Node, Node]:
        """Each element's mean and variance."""


class Band(NamedTuple):
    """Rows with their weights and the known part of their scale multiplied in. Column ``size`` is the offset."""

    rows: Rows
    entries: list[Entries]

    @property
    def counts(self) -> Array:
        """For each element of the scale, how many Normal densities it normalises."""
        rows = self.rows
        return np.bincount(rows.scale.picks, rows.weights * rows.normalised, rows.scale.node.size)


@dataclass(frozen=True, eq=False)
class System:
    block: Sequence[Unknown]
    rows: Sequence[Rows]
    _matrices: dict[tuple[Rows, Affine], list[Entries]] = field(default_factory=dict, init=False)

    @functools.cached_property
    def size(self) -> int:
        return sum(site.variable.size for site in self.block)

    @functools.cached_property
    def starts(self) -> dict[Node, int]:
        sizes = [site.variable.size for site in self.block]
        return {site.variable: sum(sizes[:k]) for k, site in enumerate(self.block)}

    @property
    def constant(self) -> float:
        """What the known parts of the scales add to the log density."""
        return -sum(float(rows.weights @ np.log(rows.scale.known)) for rows in self.rows if rows.normalised)

    def matrix(self, rows: Rows, form: Affine) -> list[Entries]:
        """The nonzeros in the active rows, which are numbered from 0, and in the block's columns."""
        key, count = (rows, form), math.prod(form.shape)
        if key not in self._matrices:
            found = [x._replace(columns=x.columns + self.starts[source]) for source, x in form.entries()]
            if len(rows.active) < count:
                number = np.full(count, -1)
                number[rows.active] = np.arange(len(rows.active))
                found = [x._replace(rows=number[x.rows]).only(number[x.rows] >= 0) for x in found]
            self._matrices[key] = found
        return self._matrices[key]

    def bands(self) -> list[Band]:
        bands = []
        for rows in self.rows:
            offset, count = rows.residual.constant, len(rows.active)
            values = np.ones(count) if offset.free else by_row(offset.value, offset.shape)[rows.active]
            last = Entries(
                np.arange(count), np.full(count, self.size), values, offset if offset.free else None, rows.active
            )
            multiplier = np.sqrt(rows.weights) / rows.scale.known
            entries = [*self.matrix(rows, rows.residual), last if values.all() else last.only(values != 0)]
            bands.append(Band(rows, [x._replace(values=x.values * multiplier[x.rows]) for x in entries if len(x.rows)]))
        return bands

    def by_variable(self, vector: Node) -> dict[Node, Node]:
        return {
            variable: graph.reshape(graph.section(vector, start, variable.size), variable.shape)
            for variable, start in self.starts.items()
        }


def standardised(bands: Sequence[Band]) -> list[Entries]:
    """All the bands' rows, one after another and divided by their scales, with one piece for each factor."""
    pieces: dict[Node | None, list[Entries]] = {}
    start = 0
    for rows, found in bands:
        for entries in found:
            if rows.scale.node.free:
                entries = _times(entries, 1.0 / rows.scale.node, rows.scale.picks[entries.rows])
            pieces.setdefault(entries.factor, []).append(entries._replace(rows=entries.rows + start))
        start += len(rows.active)
    return [joined(alike) for alike in pieces.values()]


def joined(alike: Sequence[Entries]) -> Entries:
    """Entries that share the first one's factor."""
    arrays: Any = zip(*((x.rows, x.columns, x.values, x.picks) for x in alike), strict=True)
    rows, columns, values, picks = map(np.concatenate, arrays)
    return Entries(rows, columns, values, alike[0].factor, picks)


def _times(entries: Entries, factor: Node, picks: Array) -> Entries:
    own = entries.factor
    if own is None or not own.shape:
        return entries._replace(factor=factor if own is None else own * factor, picks=picks)
    if not factor.shape:
        return entries._replace(factor=own * factor)
    return entries._replace(factor=flat(own, entries.picks) * flat(factor, picks), picks=np.arange(len(picks)))
