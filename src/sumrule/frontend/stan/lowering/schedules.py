"""The order in which a recurrence runs: which rows of its statements share a step."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.frontend.stan.lowering.accesses import Access
from sumrule.frontend.stan.lowering.domains import Domain, UnliftableError
from sumrule.frontend.stan.lowering.picking import compact

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering.dataflow import Dataflow

_MOST_PADDING = 4  # How many times its own rows a domain may be padded to.
_LONG_LOOP, _MOST_COPIES = 32, 16


class Timetable:
    """A domain's rows by step. ``rows`` has a first axis for the steps, and then the axes of ``shape``.

    Steps with fewer rows than others are padded with rows that are not ``real``, and whose results nothing reads.
    """

    def __init__(self, domain: Domain, times: Array, steps: int) -> None:
        self.times = times
        counts = np.bincount(times, minlength=steps)
        width, starts, order = int(counts.max()), np.cumsum(counts) - counts, np.argsort(times, kind="stable")
        if steps * width > _MOST_PADDING * max(domain.size, steps):
            raise UnliftableError
        self.places = np.empty(domain.size, int)  # Of each row within its step.
        self.places[order] = np.arange(domain.size) - starts[times[order]]
        lengths = compact(times.reshape(domain.shape)).shape
        self.shape = tuple(dim for dim, length in zip(domain.shape, lengths, strict=True) if length == 1 and dim > 1)
        if math.prod(self.shape) != width or counts.min() != width:
            self.shape = (width,) * (width > 1)
        self.real = (np.arange(width) < counts[:, None]).reshape(steps, *self.shape)
        self.rows = order[np.minimum(starts[:, None] + np.arange(width), domain.size - 1)].reshape(self.real.shape)


def schedule(flow: "Dataflow", feedback: Mapping[Access, list[Access]]) -> dict[Domain, Timetable]:
    """The fewest steps in which every write of a cycle comes after those that it reads."""
    domains = list(dict.fromkeys(write.domain for write in feedback))
    for loop, clock in _clocks([*domains, *(read.domain for reads in feedback.values() for read in reads)]):
        times = {domain: clock[domain.rows_in(loop)] for domain in domains}
        if all(_is_in_order(flow, write, read, times, feedback) for write in feedback for read in feedback[write]):
            if flow.may_object and _crawls(loop, clock):
                flow.has_objected = True
                raise UnliftableError
            is_used = np.bincount(np.concatenate(list(times.values()))) > 0
            renumbered = np.cumsum(is_used) - 1
            try:
                return {domain: Timetable(domain, renumbered[times[domain]], int(is_used.sum())) for domain in domains}
            except UnliftableError:
                continue
    raise UnliftableError


def _crawls(loop: Domain, clock: Array) -> bool:
    """Does each trip of short loops inside a long one take a step of its own, as in Viterbi's algorithm?"""
    is_serial = len(loop.shape) > 1 and loop.shape[0] >= _LONG_LOOP and clock.max() == loop.size - 1
    return bool(is_serial and math.prod(loop.shape[1:]) <= _MOST_COPIES)


def _clocks(domains: Sequence[Domain]) -> Iterator[tuple[Domain, Array]]:
    """For each loop around all the domains, a time for each row: its own count first, so that its runs go abreast."""
    for loop, *others in zip(*(domain.path[1:] for domain in domains), strict=False):
        if any(other is not loop for other in others):
            return
        if loop.parents.any():
            yield loop, loop.stack(loop.step).value.ravel()
        yield loop, np.arange(loop.size)


def _is_in_order(
    flow: "Dataflow", write: Access, read: Access, times: Mapping[Domain, Array], cycle: Mapping[Access, object]
) -> bool:
    sources, rows = flow.sources(read), write.domain.rows_in(read.domain)
    which, offsets = (table.reshape(read.domain.size, -1) for table in sources[1:])
    for k, source in enumerate(sources.writes):
        if source is not None and source in cycle:
            made = times[source.domain][np.where(which == k, offsets, 0) // source.value.size]
            earliest = np.where(which == k, made + (source.order >= write.order), 0).max(axis=1)
            if (times[write.domain] < earliest[rows]).any():
                return False
    return True
