"""The order of elimination, and its division into stages that run as arrays.

Summing out an element leaves a table over its *separator*, which goes to its *parent*: the first of those to follow.
"""

import collections
import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.models.discrete.elements import MOST_ENTRIES, NONE, Elements
from sumrule.models.discrete.tables import neighbours_in

_SHORTEST_CHAIN = 8  # A shorter one is written out step by step.
_SMALL_TABLE = 256


class Stage(NamedTuple):
    """Elements that are summed out side by side, or else in chains, one after another."""

    ids: Array
    follows: Array | None = None  # In chains: does each take the table that the one before it leaves?


class Order:
    def __init__(self, scopes: Sequence[Array], elements: Elements) -> None:
        self._elements = elements
        separators = self._separators(neighbours_in(scopes))
        count, linked = elements.count, list(separators)
        self.position = np.zeros(count + 1, np.int64)
        self.position[[*linked, NONE]] = 1 + np.arange(len(linked) + 1)
        width = max(map(len, separators.values()), default=0)
        self.separator = np.full((count, width), NONE)
        self.separator[linked] = [[*others, *[NONE] * (width - len(others))] for others in separators.values()] or NONE
        self.parent = self.first_of(self.separator) if width else np.full(count, NONE)
        self.states = elements.sizes[self.separator].prod(-1)  # How many values each separator has.
        self.stages = self._stages(linked)
        sizes = [(len(ids), self.states[ids].max(), elements.sizes[ids].max()) for ids, _ in self.stages]
        self.cost = sum(math.prod(map(int, size)) for size in sizes)

    def first_of(self, scope: Array) -> Array:
        """The element of each row that is summed out first."""
        return np.take_along_axis(scope, self.position[scope].argmin(-1)[:, None], -1)[:, 0]

    def _separators(self, neighbours: dict[int, set[int]]) -> dict[int, list[int]]:
        """Greedily, the element whose table is smallest. Whole-number logs keep ties, so a chain goes end to end."""
        logs = dict(
            zip(neighbours, np.rint(1e6 * np.log(self._elements.sizes[list(neighbours)])).tolist(), strict=True)
        )
        weights = {element: logs[element] + sum(logs[x] for x in others) for element, others in neighbours.items()}
        pending, separators = sorted((weight, element) for element, weight in weights.items()), {}
        while pending:
            weight, element = heapq.heappop(pending)
            if element in separators or weight != weights[element]:
                continue
            others = neighbours[element]
            if weight > 1e6 * math.log(MOST_ENTRIES):
                raise self._elements.too_many([element, *others])
            separators[element] = sorted(others)
            for other in others:
                added = others - neighbours[other] - {other}
                neighbours[other] |= added
                neighbours[other].remove(element)
                weights[other] += sum(logs[x] for x in added) - logs[element]
                heapq.heappush(pending, (weights[other], other))
        return separators

    def _paths(self, linked: list[int]) -> list[list[int]]:
        """Each element continues the longest path among its children. Paths are listed in the order of their ends."""
        ending: dict[int, list[int]] = {}
        longest: dict[int, list[int]] = {}
        for element, parent in zip(linked, self.parent[linked].tolist(), strict=True):
            path = ending.pop(longest[element][-1]) if element in longest else []
            path.append(element)
            ending[element] = path
            if len(path) > len(longest.get(parent, ())):
                longest[parent] = path
        return [part for path in ending.values() for part in self._chains(path)]

    def _chains(self, path: list[int]) -> list[list[int]]:
        """A chain's tables all take the room of its largest, so a few large ones are left out of it."""
        if len(path) < _SHORTEST_CHAIN:
            return [[element] for element in path]
        entries = self.states[path] * self._elements.sizes[path]
        if entries.max() <= max(4 * entries.mean(), _SMALL_TABLE):
            return [path]
        large = np.flatnonzero(entries > 4 * entries.mean())
        return [chain for part in np.split(path, np.union1d(large, large + 1)) for chain in self._chains(part.tolist())]

    def _stages(self, linked: list[int]) -> list[Stage]:
        sizes, states, parents = self._elements.sizes, self.states, self.parent
        alone = np.flatnonzero(self.position[:-1] == 0)
        stages = [Stage(alone[sizes[alone] == size]) for size in np.unique(sizes[alone])]
        ranks: dict[int, int] = collections.defaultdict(int)
        groups = collections.defaultdict(list)
        for path in self._paths(linked):
            rank, parent = max(ranks[element] for element in path), int(parents[path[-1]])
            ranks[parent] = max(ranks[parent], rank + 1)
            groups[rank, len(path) > 1, max(states[x] for x in path), max(sizes[x] for x in path)].append(path)
        for (_, is_chain, *_), paths in sorted(groups.items()):
            ids = np.concatenate(paths)
            follows = np.concatenate([np.arange(len(path)) > 0 for path in paths]) if is_chain else None
            stages.append(Stage(ids if is_chain else np.sort(ids), follows))
        return stages
