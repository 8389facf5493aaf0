"""The reads and writes of a variable, and which write each element that is read comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler.graph import Array, Node
from sumrule.frontend.stan.lowering.domains import MOST_ELEMENTS, Domain, UnliftableError


class Cell:
    """A variable that may be assigned: its ``initial`` value, and what has been done with it since."""

    def __init__(self, initial: Node, domain: Domain, guard: Node | None = None) -> None:
        self.initial = initial
        self.shape, self.type = initial.shape, initial.type
        self.room = initial.shape  # More than its shape, if its length differs between the trips of a loop.
        self.domain, self.guard = domain, guard  # Where it was declared.
        self.accesses: tuple[Access, ...] = ()
        self.current: Node | None = initial  # The whole value, if that is at hand.
        self.loop: Domain | None = None  # The outermost loop that assigns it, of those since its declaration.
        self.history: History | None = None

    @property
    def is_changing(self) -> bool:
        return self.loop is not None and self.loop.is_open


@dataclass(eq=False)
class Access:
    """A statement's reading or writing of some elements, in every row of its domain."""

    cell: Cell
    domain: Domain
    position: Node  # Of each element, in row-major order.
    value: Node  # What is written, or a new variable that stands for what is read.
    is_write: bool
    order: int  # In the program's text.
    waits_for: Domain | None = None  # A loop whose later statements may write what is read.
    positions: Array | None = None  # For all rows.

    @property
    def shape(self) -> Any:
        return self.domain.shape + self.value.shape


class Sources(NamedTuple):
    """Each element comes from ``offsets`` in the stacked value of ``writes[which]``. None is the initial value."""

    writes: list[Access | None]
    which: Array
    offsets: Array

    def part(self, key: Any) -> "Sources":
        return _used(self.writes, self.which[key], self.offsets[key])


def _used(writes: Sequence[Access | None], which: Array, offsets: Array) -> Sources:
    is_used = np.bincount(np.ravel(which), minlength=len(writes)) > 0
    used = [write for write, keep in zip(writes, is_used, strict=True) if keep]
    return Sources(used, np.asarray((np.cumsum(is_used) - 1)[which]), np.asarray(offsets))


class History:
    """Every write of an element, sorted by element and then by time. Indices are data, so this is exact."""

    def __init__(self, accesses: tuple[Access, ...], positions: Callable[[Access], Array]) -> None:
        self.accesses = accesses
        self._writes = [access for access in accesses if access.is_write]
        if sum(write.domain.size * write.value.size for write in self._writes) > MOST_ELEMENTS:
            raise UnliftableError
        self._times, self._end = _timestamps(accesses)
        keys = [self._keys(write, positions(write)).ravel() for write in self._writes]
        self._starts = np.cumsum([0, *map(len, keys)])
        joined = np.concatenate([[-1], *keys])  # The first stands for the initial value.
        self._order = np.argsort(joined, kind="stable")
        self._sorted = joined[self._order]

    def _keys(self, access: Access, positions: Array) -> Array:
        times = self._times.get(access, np.array([self._end]))  # A read that is not listed comes after all others.
        keys: Array = positions.reshape(len(times), -1) * (self._end + 1) + times[:, None]
        return keys

    def sources(self, read: Access, positions: Array) -> Sources:
        found = np.searchsorted(self._sorted, self._keys(read, positions).ravel()) - 1
        is_written = self._sorted[found] // (self._end + 1) == positions.ravel()
        serial = self._order[found] - 1
        which = np.where(is_written, np.searchsorted(self._starts, serial, side="right"), 0)
        offsets = np.where(is_written, serial - self._starts[which - 1], positions.ravel())
        return _used([None, *self._writes], which.reshape(read.shape), offsets.reshape(read.shape))


def _timestamps(accesses: Sequence[Access]) -> tuple[dict[Access, Array], int]:
    """When each row of each access runs, and a time after all."""
    members: dict[Domain, list[Access | Domain]] = {}
    for access in accesses:
        member: Access | Domain = access
        for domain in reversed(access.domain.path):
            is_new = domain not in members
            members.setdefault(domain, []).append(member)
            if not is_new:
                break
            member = domain
    durations: dict[Domain, Array] = {}  # Of each row.
    totals: dict[Domain, Array] = {}  # Of all the rows in one of the parent's.
    for domain in sorted(members, key=lambda domain: -len(domain.path)):
        parts: Any = (totals[member] if isinstance(member, Domain) else 1 for member in members[domain])
        durations[domain] = sum(parts, np.zeros(domain.size, int))
        if domain.parent:
            totals[domain] = np.bincount(domain.parents, durations[domain], domain.parent.size).astype(int)
    times: dict[Access, Array] = {}

    def schedule(domain: Domain, clock: Array) -> Array:
        for member in members[domain]:
            if isinstance(member, Access):
                times[member], clock = clock, clock + 1
            else:
                own, total = durations[member], totals[member]
                schedule(member, (clock - (np.cumsum(total) - total))[member.parents] + np.cumsum(own) - own)
                clock = clock + total
        return clock

    return times, int(schedule(accesses[0].domain.path[0], np.zeros(1, int))[0]) if accesses else 0
