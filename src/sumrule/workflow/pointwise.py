"""The log likelihood of each unit at each draw, in blocks that fit the cache."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sumrule.compiler.graph import Array, Node
from sumrule.posterior.points import PointSource
from sumrule.threads import map_on_threads
from sumrule.workflow.elements import pieces
from sumrule.workflow.likelihood import Likelihood

_VALUES_AT_ONCE = 2**19

Result = TypeVar("Result")


class _Chosen(NamedTuple):
    node: Node
    positions: Array
    owners: Array  # For each position, its unit's place among those chosen.


def map_blocks(
    function: Callable[[Array], Result], likelihood: Likelihood, source: PointSource, units: Array | None = None
) -> list[Result]:
    """A function of each (unit, draw) block, for all units or for these, which must be in increasing order."""
    units = np.arange(likelihood.count) if units is None else units
    step, chosen = max(_VALUES_AT_ONCE // math.prod(source.shape), 1), []
    for part in likelihood.parts:
        owners = part.units.ravel()[part.positions]
        if (kept := np.isin(owners, units)).any():
            chosen.append(_Chosen(part.log_density, part.positions[kept], np.searchsorted(units, owners[kept])))
    if not np.array_equal(np.concatenate([part.owners for part in chosen]), np.arange(len(units))):
        return list(map(function, _summed(source, chosen, len(units), step)))
    results: list[Result] = []
    for node, positions, _ in chosen:
        for length, rows in pieces(source, node, positions):
            blocks = [functools.partial(rows, start, min(start + step, length)) for start in range(0, length, step)]
            results += map_on_threads(lambda block: function(block()), blocks)
    return results


def _partial_sums(source: PointSource, part: _Chosen, step: int) -> Iterator[tuple[int, Array]]:
    done = 0
    for length, rows in pieces(source, part.node, part.positions):
        for start in range(0, length, step):
            stop = min(start + step, length)
            units, firsts = np.unique(part.owners[done + start : done + stop], return_index=True)
            sums = (block.sum(axis=0) for block in np.split(rows(start, stop), firsts[1:]))
            yield from zip(units.tolist(), sums, strict=True)
        done += length


def _summed(source: PointSource, parts: Sequence[_Chosen], count: int, step: int) -> Iterator[Array]:
    """For units that have many elements, perhaps in many parts."""
    streams = [_partial_sums(source, part, step) for part in parts]
    heads = [next(stream, None) for stream in streams]
    for start in range(0, count, step):
        block = np.zeros((min(step, count - start), math.prod(source.shape)))
        for k, stream in enumerate(streams):
            while (head := heads[k]) and head[0] < start + step:
                block[head[0] - start] += head[1]
                heads[k] = next(stream, None)
        yield block
