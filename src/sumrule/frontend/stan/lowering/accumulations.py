"""Writes that add to what they read, as in ``total += x[n]``: their elements form chains, each of which is a sum."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node, is_op
from sumrule.frontend.stan.lowering.accesses import Access
from sumrule.frontend.stan.lowering.domains import MOST_ELEMENTS, UnliftableError
from sumrule.frontend.stan.lowering.picking import assemble, compact, counts_up, pick

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering.dataflow import Dataflow


def _addend(node: Node, start: Node) -> Any:
    """``node - start``, if ``node`` is ``start`` plus terms that do not read it; otherwise None."""
    if node is start:
        return graph.cast(0, node.type)
    holders = [arg for arg in node.args if start in arg.free]
    if is_op(node, ops.where) and holders == list(node.args[1:]):
        parts = [_addend(arm, start) for arm in holders]
        return None if None in parts else ops.where(node.args[0], *parts)
    is_sum = is_op(node, ops.add) or (is_op(node, ops.subtract) and holders[:1] == [node.args[0]])
    if not is_sum or len(holders) != 1 or (part := _addend(holders[0], start)) is None:
        return None
    return node.attr(*(part if arg is holders[0] else arg for arg in node.args))


class Accumulation:
    """The elements of all the writes are numbered together. Each lies in one ``chain``, at some ``depth``."""

    def __init__(self, flow: "Dataflow", reads: Mapping[Access, Access], addends: Mapping[Access, Node]) -> None:
        self._flow, self._reads, self._addends = flow, reads, addends
        ends = np.cumsum([write.domain.size * write.value.size for write in reads])
        self._spans = {write: slice(start, end) for write, start, end in zip(reads, [0, *ends], ends, strict=False)}
        own = np.arange(ends[-1])
        previous = own.copy()
        for write, read in reads.items():
            sources = flow.sources(read)
            starts = np.array([self._spans[w].start if w and w in reads else -1 for w in sources.writes])
            start, span = starts[sources.which.ravel()], self._spans[write]
            previous[span] = np.where(start < 0, own[span], start + sources.offsets.ravel())
        self._is_first = previous == own
        self._followers = np.bincount(previous[~self._is_first], minlength=len(own))
        self._depth = (~self._is_first).astype(int)
        while not self._is_first[previous].all():
            self._depth, previous = self._depth + self._depth[previous], previous[previous]
        self._chain = (np.cumsum(self._is_first) - 1)[previous]
        self._count = int(self._is_first.sum())

    @classmethod
    def of(cls, flow: "Dataflow", feedback: Mapping[Access, list[Access]]) -> "Accumulation | None":
        """``feedback`` gives, for each write of a cycle, those of its reads that come from the cycle."""
        reads, addends = {}, {}
        for write, (read, *others) in feedback.items():
            is_alike = read.domain is write.domain and read.value.shape == write.value.shape
            addend = _addend(write.value, read.value) if is_alike and not others else None
            if addend is None:
                return None
            reads[write], addends[write] = read, graph.broadcast_to(addend, write.value.shape)
        found = cls(flow, reads, addends)
        return found if found._followers.max() <= 1 else None

    def settle(self) -> None:
        """Compute what a read after the loop may see."""
        positions = self._flow.positions
        overwrites = all(
            read.cell is write.cell and np.array_equal(positions(read), positions(write))
            for write, read in self._reads.items()
        )
        _ = self._totals if overwrites else self._running

    def source(self, write: Access, offsets: Array) -> tuple[Node, Array]:
        """An array that holds these elements of a write, and where they are in it."""
        elements = offsets + self._spans[write].start
        if not self._followers[elements].any():
            return self._totals, self._chain[elements]
        return self._running, self._chain[elements] * self._running.shape[1] + self._depth[elements] + 1

    @functools.cached_property
    def _starts(self) -> Node:
        parts = []
        for write, read in self._reads.items():
            is_first = self._is_first[self._spans[write]].reshape(read.shape)
            if is_first.any():
                parts.append(self._flow.assembled(read.cell, self._flow.sources(read).part(is_first)))
        return graph.concatenate(parts)

    @functools.cached_property
    def _totals(self) -> Node:
        whole, scattered = [], []
        for write, addend in self._addends.items():
            chains = compact(self._chain[self._spans[write]].reshape(write.shape))
            axes = [axis for axis, length in enumerate(chains.shape) if length == 1]
            part, chains = graph.total(self._flow.stack(addend, write.domain), axes), chains.squeeze()
            whole += [part] if counts_up(chains, self._count) else []
            scattered += [] if counts_up(chains, self._count) else [(part, chains)]
        shape: Any = whole[0].shape if whole else (self._count,)
        total = pick(self._starts, np.arange(self._count).reshape(shape))
        for part in whole:
            total = total + graph.reshape(part, shape)
        for part, chains in scattered:
            total = graph.scatter(graph.reshape(total, [self._count]), [chains], part, add=True)
        return total

    @functools.cached_property
    def _running(self) -> Node:
        """A row for each chain: its start, and then its value after each term. Short rows end in anything."""
        shape = (self._count, int(self._depth.max()) + 2)
        if shape[0] * shape[1] > MOST_ELEMENTS:
            raise UnliftableError
        sources = [self._starts, *(self._flow.stack(addend, write.domain) for write, addend in self._addends.items())]
        which, offsets = np.zeros(shape, int), np.repeat(np.arange(shape[0]), shape[1]).reshape(shape)
        for k, span in enumerate(self._spans.values(), 1):
            places = self._chain[span], self._depth[span] + 1
            which[places], offsets[places] = k, np.arange(span.stop - span.start)
        return graph.cumsum(assemble(sources, which, offsets))
