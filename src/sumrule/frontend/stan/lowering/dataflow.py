"""Turns the reads and writes of loops into arrays.

A loop's body is read once. What it reads of a variable that it also assigns is a placeholder until the loop ends.
Then each read is a rearrangement of the writes that it comes from, and each write a map over its rows. Writes
that feed themselves are sums or recurrences.
"""

import itertools
from collections.abc import Iterable, Sequence

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.frontend.stan.lowering import picking
from sumrule.frontend.stan.lowering.accesses import Access, Cell, History, Sources
from sumrule.frontend.stan.lowering.accumulations import Accumulation
from sumrule.frontend.stan.lowering.domains import MOST_ELEMENTS, Domain, UnliftableError
from sumrule.frontend.stan.lowering.recurrences import Recurrence
from sumrule.frontend.stan.lowering.selection import Selector, flat_positions, replaced, select

_MOST_PATCHES = 24  # Writes outside loops, after which a variable is put together.


class Dataflow:
    def __init__(self) -> None:
        self.reads: dict[Node, Access] = {}  # By placeholder.
        self.may_object = False  # To a recurrence that would be faster if its short loops were unrolled.
        self.has_objected = False
        self._order = itertools.count()
        self._sources: dict[Access, Sources] = {}
        self._stacked: dict[Access, Node | Accumulation] = {}
        self._tracing: set[Access] = set()

    # While statements are read

    def read(self, cell: Cell, selectors: Sequence[Selector], domain: Domain) -> Node:
        if cell.current is not None:
            return select(cell.current, selectors)
        is_traced = [self._are_traceable([pick], domain) for pick in selectors]
        if domain.parent and not cell.domain.parent and not cell.is_changing and not (selectors and all(is_traced)):
            return select(self.read(cell, (), cell.domain), selectors)
        if not all(is_traced):  # Read all of the other axes, and then choose.
            pairs = list(zip(selectors, is_traced, strict=True))
            wider = self.read(cell, [pick if traced else None for pick, traced in pairs], domain)
            kept = [(pick, traced) for pick, traced in pairs if not traced or pick is None or pick.shape]
            return select(wider, [None if traced else pick for pick, traced in kept])
        position = flat_positions(cell.room, selectors)
        if position.size == 0:
            return graph.broadcast_to(graph.cast(0, cell.type), position.shape)
        access = Access(
            cell, domain, position, graph.variable("read", position.shape, cell.type), False, next(self._order)
        )
        if domain.parent is None:
            value = self.assembled(cell, self.sources(access))
            if not selectors:
                self.write(cell, (), value, domain)
            return value
        access.waits_for = cell.loop
        cell.accesses += (access,)
        self.reads[access.value] = access
        if not selectors:
            cell.current = access.value
        return access.value

    def write(self, cell: Cell, selectors: Sequence[Selector], value: Node, domain: Domain) -> None:
        is_whole = all(selector is None for selector in selectors)
        if not is_whole and not self._is_worth_tracing(cell, selectors, value, domain):
            value, is_whole = replaced(self.read(cell, (), domain), selectors, value), True
        if is_whole and domain.parent is None:
            cell.initial, cell.accesses = value, ()
        elif value.size != 0:
            position = flat_positions(cell.room, selectors)
            cell.accesses += (Access(cell, domain, position, value, True, next(self._order)),)
        cell.current = value if is_whole else None

    def _is_worth_tracing(self, cell: Cell, selectors: Sequence[Selector], value: Node, domain: Domain) -> bool:
        if domain.parent is not None:
            if not self._are_traceable(selectors, domain):
                raise UnliftableError
            return True
        all_known = cell.current is not None and not (cell.current.free or value.free)
        is_plain = graph.is_static(cell.room) and self._are_traceable(selectors, domain)
        return is_plain and not all_known and len(cell.accesses) < _MOST_PATCHES

    def _are_traceable(self, selectors: Sequence[Selector], domain: Domain) -> bool:
        """May these indices turn out to be a table of data?"""
        picks = [selector for selector in selectors if selector is not None]
        return all(graph.is_static(pick.shape) for pick in picks) and self.is_data(picks, domain, by_now=False)

    def is_data(self, nodes: Iterable[Node], domain: Domain, by_now: bool = True) -> bool:
        """Do the nodes follow from data alone? If ``by_now``, no statement that is yet to be read may matter."""
        pending, seen = [(node, domain) for node in nodes], set()
        while pending:
            node, place = pending.pop()
            for variable in node.free.difference(outer.step for outer in place.path):
                read = self.reads.get(variable)
                if read is None or read.cell.initial.free or (by_now and read.waits_for and read.waits_for.is_open):
                    return False
                pending.append((read.position, read.domain))
                for write in read.cell.accesses:
                    if write.is_write and write not in seen:
                        seen.add(write)
                        pending += [(write.value, write.domain), (write.position, write.domain)]
        return True

    def known(self, node: Node, domain: Domain) -> Array | None:
        """The values in all rows, if data alone decide them."""
        return self.stack(node, domain).value if self.is_data([node], domain) else None

    # Once all that matters has been read

    def stack(self, node: Node, domain: Domain) -> Node:
        for read in self.reads_of(node):
            if read.value not in read.domain.variables:
                stacked = self.assembled(read.cell, self.sources(read))
                if read.value not in read.domain.variables:  # Unless a recurrence needed it first.
                    read.domain.bind(read.value, stacked)
        return domain.stack(node)

    def reads_of(self, node: Node) -> list[Access]:
        return sorted((self.reads[free] for free in node.free if free in self.reads), key=lambda read: read.order)

    def positions(self, access: Access) -> Array:
        if access.positions is None:
            if access in self._tracing or access.domain.size * access.value.size > MOST_ELEMENTS:
                raise UnliftableError
            self._tracing.add(access)
            access.positions = self.stack(access.position, access.domain).value
            if access.positions is None:
                raise UnliftableError
        return access.positions

    def sources(self, read: Access) -> Sources:
        if read not in self._sources:
            cell = read.cell
            if cell.history is None or cell.history.accesses is not cell.accesses:
                cell.history = History(cell.accesses, self.positions)
            self._sources[read] = cell.history.sources(read, self.positions(read))
        return self._sources[read]

    def assembled(self, cell: Cell, sources: Sources) -> Node:
        nodes, offsets = [], sources.offsets.copy()
        for k, write in enumerate(sources.writes):
            value = cell.initial if write is None else self._value(write)
            if isinstance(value, Accumulation) and write is not None:
                value, offsets[sources.which == k] = value.source(write, offsets[sources.which == k])
            nodes.append(value)
        return picking.assemble(nodes, sources.which, offsets)  # type: ignore[arg-type]

    def settle(self, cell: Cell) -> None:
        """Do now all that might show a loop to be unliftable."""
        for write in cell.accesses:
            if write.is_write:
                self.positions(write)
                if isinstance(value := self._value(write), Accumulation):
                    value.settle()

    def _value(self, write: Access) -> Node | Accumulation:
        while write not in self._stacked:
            if cycle := self._cycle(write):
                self._solve(cycle)
            else:
                self._stacked[write] = self.stack(write.value, write.domain)
        return self._stacked[write]

    def _solve(self, cycle: Sequence[Access]) -> None:
        feedback = {
            write: [read for read in self.reads_of(write.value) if not set(cycle).isdisjoint(self.sources(read).writes)]
            for write in cycle
        }
        if accumulation := Accumulation.of(self, feedback):
            self._stacked |= dict.fromkeys(cycle, accumulation)
        else:
            self._stacked |= Recurrence(self, feedback).solve()

    def _needs(self, write: Access) -> list[Access]:
        found = (source for read in self.reads_of(write.value) for source in self.sources(read).writes)
        return [source for source in found if source is not None and source not in self._stacked]

    def _upstream(self, write: Access) -> set[Access]:
        found: set[Access] = set()
        pending = [write]
        while pending:
            new = set(self._needs(pending.pop())) - found
            found |= new
            pending += new
        return found

    def _cycle(self, write: Access) -> list[Access]:
        """The writes that both feed this one and are fed by it."""
        upstream = self._upstream(write)
        members = [other for other in upstream if write in self._upstream(other)] if write in upstream else []
        return sorted(members, key=lambda member: member.order)
