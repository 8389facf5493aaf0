"""Writes that feed themselves, as one ``scan``.

The scan carries a window of each write's latest values, and not the variable: ``v[t] = f(v[t - 1])`` carries a
scalar. All that needs no carry is computed for every step beforehand.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.frontend.stan.lowering.accesses import Access, Sources
from sumrule.frontend.stan.lowering.domains import MOST_ELEMENTS, Domain, UnliftableError
from sumrule.frontend.stan.lowering.guards import guarded
from sumrule.frontend.stan.lowering.picking import assemble, compact, pick
from sumrule.frontend.stan.lowering.schedules import schedule

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering.dataflow import Dataflow

_LONGEST_WINDOW = 64
_WORTH_COMPILING = 200  # Steps of a recurrence on data alone.
_OUTSIDE, _UNUSED = -1, -2


class _Route(NamedTuple):
    """Where a read finds each element at each step: in the value of a member of the cycle, some steps before."""

    member: Array  # Or _OUTSIDE the cycle, or _UNUSED in a row of padding.
    lag: Array
    place: Array
    sources: Sources


class Recurrence:
    def __init__(self, flow: "Dataflow", feedback: Mapping[Access, list[Access]]) -> None:
        self._flow, self._feedback, self._members = flow, feedback, list(feedback)
        self._tables = schedule(flow, feedback)
        self._steps = len(next(iter(self._tables.values())).rows)
        self._step = graph.step_variable(self._steps)
        self._routes = {(read, w.domain): self._route(read, w.domain) for w in feedback for read in feedback[w]}
        self._windows: dict[Access, Node] = {}  # The latest value comes first.
        self._seeds: dict[Access, Sources] = {}  # What a window holds before the first step.
        for k, write in enumerate(self._members):
            length = max(int(route.lag[route.member == k].max(initial=0)) for route in self._routes.values())
            shape = (*[length] * (length > 1), *self._tables[write.domain].shape, *write.value.shape)
            if length > _LONGEST_WINDOW or math.prod(shape) * self._steps > MOST_ELEMENTS:
                raise UnliftableError
            if length:
                self._windows[write] = window = graph.variable("window", shape, write.value.type)
                writes = [None, *(access for access in write.cell.accesses if access.is_write)]
                self._seeds[write] = Sources(writes, np.full(window.size, _UNUSED), np.zeros(window.size, int))
        self._values: dict[Access, Node] = {}  # Within a step.
        self._read_values: dict[tuple[Access, Domain], Node] = {}

    def solve(self) -> dict[Access, Node]:
        """The stacked values of the writes that later steps read. The others follow from them."""
        for write in self._members:
            self._values[write] = self._in_step(write)
        firsts, nexts = [], []
        for write, window in self._windows.items():
            firsts.append(graph.reshape(self._assembled(write, self._seeds[write]), window.shape))
            latest = self._values[write]
            if latest.ndim < window.ndim:
                latest = graph.concatenate([graph.expand_dims(latest, 0), window[:-1]])
            nexts.append(latest)
        stacked = {}
        for (write, window), history in zip(self._windows.items(), self._scan(firsts, nexts), strict=True):
            table, size = self._tables[write.domain], write.value.size
            starts = (table.times + 1) * window.size + table.places * size
            stacked[write] = pick(history, (starts[:, None] + np.arange(size)).reshape(write.shape))
        return stacked

    def _scan(self, firsts: Sequence[Node], nexts: Sequence[Node]) -> list[Node]:
        carries = list(self._windows.values())
        is_data = all(node.free <= {self._step, *carries} for node in (*firsts, *nexts))
        if not is_data or self._steps < _WORTH_COMPILING:
            return graph.scan(self._steps, self._step, carries, firsts, nexts)
        inputs = [graph.variable("first", carry.shape, carry.type) for carry in carries]
        run = native.compile_function(inputs, graph.scan(self._steps, self._step, carries, inputs, nexts))
        return [graph.data("a variable", history) for history in run(*(first.value for first in firsts))]

    def _route(self, read: Access, domain: Domain) -> _Route:
        table, sources = self._tables[domain], self._flow.sources(read)
        if table.rows.size * read.value.size > MOST_ELEMENTS:
            raise UnliftableError
        rows = domain.rows_in(read.domain)[table.rows]
        which, offsets = (part.reshape(-1, *read.value.shape)[rows] for part in sources[1:])
        member, lag, place = np.full(which.shape, _OUTSIDE), np.zeros(which.shape, int), np.zeros(which.shape, int)
        member[~table.real] = _UNUSED
        for k, source in enumerate(sources.writes):
            if source is not None and source in self._feedback:
                theirs, chosen = self._tables[source.domain], (which == k) & (member != _UNUSED)
                row, element = np.divmod(offsets[chosen], source.value.size)
                member[chosen] = self._members.index(source)
                lag[chosen] = np.nonzero(chosen)[0] - theirs.times[row]
                place[chosen] = theirs.places[row] * source.value.size + element
        return _Route(member, lag, place, Sources(sources.writes, which, offsets))

    def _in_step(self, write: Access) -> Node:
        table, domain = self._tables[write.domain], write.domain
        given = {read.value: self._read(read, domain) for read in self._feedback[write]}
        carried, streams = frozenset(given), {outer.stream for outer in domain.path}
        varying = streams | {outer.step for outer in domain.path} | self._flow.reads.keys()

        def is_inside(node: Node) -> bool:
            return not node.free.isdisjoint(carried)

        value = write.value
        if not table.real.all():
            real = graph.variable("real", (), ops.BOOL)
            given[real] = self._each_step(graph.constant(table.real))
            (value,) = guarded([value], real, is_inside, lambda node: False)
            carried |= {real}
        for node in graph.walk([value], is_inside):
            if not is_inside(node) and not node.free.isdisjoint(varying):
                offsets = table.rows[..., None] * node.size + np.arange(node.size)
                stacked = self._flow.stack(node, domain)
                given[node] = self._each_step(pick(stacked, offsets.reshape(table.rows.shape + node.shape)))
            elif node.kind in (Kind.RANDOM, Kind.CALL) and not node.free.isdisjoint(streams):
                raise UnliftableError  # It would be drawn again for the statements outside the cycle.
        return _mapped(value, given, table.shape)

    def _each_step(self, steps: Node) -> Node:
        if steps.kind is Kind.BROADCAST:
            (part,) = steps.args
            is_constant = part.ndim < steps.ndim or part.shape[0] == 1
            own = graph.reshape(part, part.shape[part.ndim == steps.ndim :]) if is_constant else self._each_step(part)
            return graph.broadcast_to(own, steps.shape[1:])
        return graph.gather(steps, [self._step])

    def _read(self, read: Access, domain: Domain) -> Node:
        if (read, domain) not in self._read_values:
            self._read_values[read, domain] = self._routed(read, self._routes[read, domain])
        return self._read_values[read, domain]

    def _routed(self, read: Access, route: _Route) -> Node:
        is_inside, is_outside = route.member >= 0, route.member == _OUTSIDE
        if not is_inside.any():
            return self._each_step(self._assembled(read, route.sources, is_outside))
        # Elements that are not taken from the cycle follow the usual route, so that it is the same at every step.
        usual = np.argmax(is_inside, 0)[None]
        spare, has_usual = np.argmax(is_inside), is_inside.any(0)
        member, lag, place = (
            np.where(is_inside, table, np.where(has_usual, np.take_along_axis(table, usual, 0), table.flat[spare]))
            for table in route[:3]
        )
        is_outside &= ~self._seed(_Route(member, lag, place, route.sources), is_outside & has_usual)
        inside = self._from_cycle(member, lag, place)
        if not is_outside.any():
            return inside
        outside = self._each_step(self._assembled(read, route.sources, is_outside))
        chosen = graph.broadcast_to(compact(is_outside), is_outside.shape)
        return graph.as_node(ops.where(self._each_step(chosen), outside, inside))

    def _seed(self, route: _Route, is_outside: Array) -> Array:
        """Put into the first windows the values that are read before any step has made them. Returns which."""
        step = np.arange(self._steps).reshape(-1, *[1] * (is_outside.ndim - 1))
        seeded, age = np.zeros_like(is_outside), route.lag - 1 - step
        for write, seeds in self._seeds.items():
            wanted = is_outside & (route.member == self._members.index(write)) & (age >= 0)
            if wanted.any():
                slots = age[wanted] * self._step_size(write) + route.place[wanted]
                which = np.array([seeds.writes.index(source) for source in route.sources.writes])
                which, offsets = which[route.sources.which[wanted]], route.sources.offsets[wanted]
                is_free = seeds.which[slots] == _UNUSED
                seeds.which[slots[is_free]], seeds.offsets[slots[is_free]] = which[is_free], offsets[is_free]
                seeded[wanted] = (seeds.which[slots] == which) & (seeds.offsets[slots] == offsets)
        return seeded

    def _step_size(self, write: Access) -> Any:
        return math.prod(self._tables[write.domain].shape) * write.value.size

    def _from_cycle(self, member: Array, lag: Array, place: Array) -> Node:
        sizes = np.array([self._step_size(write) for write in self._members])
        codes, which = np.unique(2 * member + (lag > 0), return_inverse=True)
        pool = [(self._windows if code % 2 else self._values)[self._members[code // 2]] for code in codes]
        which, offsets = which.reshape(member.shape), np.maximum(lag - 1, 0) * sizes[member] + place
        if (which == which[0]).all() and (offsets == offsets[0]).all():
            return assemble(pool, np.asarray(which[0]), np.asarray(offsets[0]))
        joined = graph.concatenate([graph.reshape(node, [node.size]) for node in pool])
        starts = np.cumsum([0, *(node.size for node in pool)])
        return graph.gather(joined, [self._each_step(graph.constant(starts[which] + offsets))])

    def _assembled(self, access: Access, sources: Sources, matters: Array | None = None) -> Node:
        """The values that these sources give where it ``matters``, and any valid value elsewhere."""
        matters = sources.which >= 0 if matters is None else matters
        if not matters.any():
            return graph.broadcast_to(graph.cast(0, access.value.type), matters.shape)
        which, offsets = (np.where(matters, table, table.flat[np.argmax(matters)]) for table in sources[1:])
        return self._flow.assembled(access.cell, Sources(sources.writes, which, offsets).part(...))


def _mapped(node: Node, given: Mapping[Node, Node], shape: tuple[int, ...]) -> Node:
    """``node`` for each element of the leading axes, of this shape, of the values that are ``given``."""
    if not shape:
        return graph.substitute([node], given)[0]
    if len(shape) == 1:
        return graph.vectorize([node], given, shape[0])[0]
    rows = {old: graph.variable("row", new.shape[1:], old.type) for old, new in given.items()}
    return graph.vectorize([_mapped(node, rows, shape[1:])], {rows[old]: given[old] for old in given}, shape[0])[0]
