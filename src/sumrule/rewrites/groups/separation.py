"""Which element of a variable each element of a graph depends on, and which of those elements are the same formula."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, is_op
from sumrule.compiler.graph.arrays import reduce
from sumrule.compiler.graph.evaluate import compute

NOBODY, SEVERAL = -1, -2
_MAPS = (Kind.ELEMENTWISE, Kind.REQUIRE)


def scrambled(keys: Any) -> Array:
    """SplitMix64's finaliser."""
    x = np.atleast_1d(keys).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(x ^ (x >> np.uint64(31)))


def bits(values: Array) -> Array:
    return scrambled(np.ascontiguousarray(values, float).ravel().view(np.uint64))


def _numbered(node: Node, start: int = 0) -> Array:
    return np.arange(start, start + node.size).reshape(node.shape)


def _moved(node: Node) -> tuple[list[Node], Array] | None:
    """If the node only rearranges others: those, and where among all their elements each of its own comes from."""
    if node.kind in (Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.GATHER):
        slots: Sequence[int] = [0]
    elif node.kind is Kind.CONCATENATE or (node.kind is Kind.SCATTER and not node.attr):
        slots = range(len(node.args) if node.kind is Kind.CONCATENATE else 2)
    elif is_op(node, ops.where) and node.type is not ops.BOOL:
        slots = [1, 2]
    else:
        return None
    if any(arg.free for k, arg in enumerate(node.args) if k not in slots):
        return None
    sources, args = [node.args[k] for k in slots], [arg.value for arg in node.args]
    for k, start in zip(slots, itertools.accumulate((source.size for source in sources), initial=0), strict=False):
        args[k] = _numbered(node.args[k], start)
    return sources, compute(node, args, node.shape).astype(np.int64).ravel()  # type: ignore[arg-type]


def _spread(flat: Array, part: Node, whole: Node) -> Array:
    return np.broadcast_to(flat.reshape(part.shape), whole.shape).ravel()  # type: ignore[arg-type]


def _folded(flat: Array, node: Node) -> Array:
    """For a reduction: one row for each of its elements."""
    axes = node.attr[1]
    return np.moveaxis(flat.reshape(node.args[0].shape), axes, range(-len(axes), 0)).reshape(node.size, -1)  # type: ignore[arg-type]


def _joined(owners: Array) -> Array:
    """Along the last axis."""
    last = owners.max(axis=-1, initial=NOBODY)
    return np.where(((owners == last[:, None]) | (owners == NOBODY)).all(axis=-1), last, SEVERAL)


class Separation:
    """For graphs without macros. Its arrays are flat, with an entry for each element of a node."""

    def __init__(self, outputs: Sequence[Node], variable: Node) -> None:
        self.variable = variable
        self._order = graph.walk(outputs, lambda node: bool(node.free))
        self._moved = functools.cache(_moved)
        self.is_static = all(graph.is_static(node.shape) for node in self._order)

    @functools.cached_property
    def owners(self) -> dict[Node, Array]:
        owners: dict[Node, Array] = {}
        for node in self._order:
            if self.variable not in node.free or node is self.variable:
                found = np.arange(node.size) if node is self.variable else np.broadcast_to(NOBODY, node.size)
            elif moved := self._moved(node):
                found = np.concatenate([owners[source] for source in moved[0]])[moved[1]]
            elif node.kind is Kind.ELEMENTWISE or (node.kind is Kind.REQUIRE and not self._is_checked(node)):
                parts = [_spread(owners[arg], arg, node) for arg in node.args if self.variable in arg.free]
                found = parts[0] if len(parts) == 1 else _joined(np.array(parts).T)
            elif node.kind is Kind.REDUCE:
                found = _joined(_folded(owners[node.args[0]], node))
            else:
                found = np.broadcast_to(SEVERAL, node.size)
            owners[node] = found
        return owners

    def _is_checked(self, node: Node) -> bool:
        return self.variable in node.args[1].free

    @functools.cached_property
    def signatures(self) -> dict[Node, Array]:
        """Equal for elements that are the same function of their owners and of all other variables."""
        found: dict[Node, Array] = {}
        for node in self._order:
            if isinstance(node.value, np.ndarray) or node is self.variable:
                found[node] = scrambled(np.ones(node.size)) if node.free else bits(node.value)
            elif node.free and (moved := self._moved(node)):
                found[node] = np.concatenate([found[source] for source in moved[0]])[moved[1]]
            elif node.free and node.kind in _MAPS:
                found[node] = scrambled(id(node.attr) if node.kind is Kind.ELEMENTWISE else 0)
                for arg in node.args:
                    found[node] = scrambled(found[node] + _spread(found[arg], arg, node))
            elif node.free and node.kind is Kind.REDUCE:
                sums = _folded(scrambled(found[node.args[0]]), node).sum(axis=1)
                found[node] = scrambled(sums + scrambled(id(node.attr[0])))
            else:
                found[node] = scrambled(scrambled(id(node)) + np.arange(node.size, dtype=np.uint64))
        return found

    def picker(self, values: Callable[[Array], Node], width: int) -> Callable[[Node, Array], Node]:
        """A function that computes chosen elements of a node, and no others, for ``width`` values of their owners.

        ``values`` gives those as (element, width), and the results broadcast to that shape too.
        """
        known: dict[tuple[Node, bytes], Node] = {}

        def pick(node: Node, positions: Array) -> Node:
            key = node, positions.tobytes()
            if key not in known:
                with graph.at(node.span):
                    known[key] = build(node, positions)
            return known[key]

        def full(node: Node, positions: Array, like: Node) -> Node:
            return graph.broadcast_to(
                pick(node, positions), (len(positions), width if self.variable in like.free else 1)
            )

        def build(node: Node, positions: Array) -> Node:
            if node is self.variable:
                return values(positions)
            is_needed = self.variable in node.free or (node.free and len(positions) < node.size)
            if is_needed and (moved := self._moved(node)):
                sources, origins = moved[0], moved[1][positions]
                starts = np.cumsum([0, *(source.size for source in sources)])
                which = np.searchsorted(starts, origins, "right") - 1
                parts = [(sources[k], origins[which == k] - starts[k]) for k in np.flatnonzero(np.bincount(which))]
                if len(parts) == 1:
                    return graph.cast(pick(*parts[0]), node.type)
                joined = graph.concatenate([full(*part, node) for part in parts], 0)
                return graph.gather(joined, [np.argsort(np.argsort(which, kind="stable"))])
            if is_needed and node.kind in _MAPS:
                args = [pick(arg, _spread(_numbered(arg), arg, node)[positions]) for arg in node.args]
                if node.kind is Kind.REQUIRE:
                    return graph.require(args[0], args[1], node.attr, *args[2:])
                return graph.elementwise(node.attr, *args)
            if is_needed and node.kind is Kind.REDUCE and node.args[0].size:
                inner = _folded(_numbered(node.args[0]), node)[positions]
                terms = full(node.args[0], inner.ravel(), node)
                return reduce(node.attr[0], graph.reshape(terms, (*inner.shape, terms.shape[1])), [1])
            if node.size == 1:
                return graph.reshape(node, ())
            return graph.gather(graph.reshape(node, [node.size]), [positions[:, None]])

        return pick
