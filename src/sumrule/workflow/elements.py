"""Chosen elements of an array at every draw, a few at a time, and which elements read which.

An array with a value for each row of the data is never held for all draws at once. The choice of an element is pushed
down through its graph, which leaves a formula for one element that runs with the draws in the SIMD lanes.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Kind, Node, arrays
from sumrule.compiler.graph.transform import rebuilt
from sumrule.posterior.points import PointSource

_SMALL = 2**18  # Values, for all draws, of an array that is simply computed whole.
_MOST_HELD = 2**23  # Values that are computed ahead, for all draws.
_MOST_CHOICES = 4
_BY_ELEMENT = (Kind.ELEMENTWISE, Kind.REQUIRE)


def numbered(shape: Any, first: int = 0) -> Array:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def origins(node: Node) -> list[tuple[Node, Array]] | None:
    """If a node only moves elements, each source and the position in it of each element: -1 if it is from another."""
    moved = {Kind.BROADCAST: 1, Kind.RESHAPE: 1, Kind.TRANSPOSE: 1, Kind.GATHER: 1, Kind.CONCATENATE: len(node.args)}
    count = 2 if node.kind is Kind.SCATTER and not node.attr else moved.get(node.kind, 0)
    if not count or any(index.free for index in node.args[count:]):
        return None
    sources = node.args[:count]
    starts = np.cumsum([0, *(source.size for source in sources)]).tolist()
    numbers = [graph.constant(numbered(x.shape, start)) for x, start in zip(sources, starts, strict=False)]
    found = np.ravel(rebuilt(node, [*numbers, *node.args[count:]], node.shape).value)
    spans = zip(sources, starts, starts[1:], strict=False)
    return [(x, np.where((start <= found) & (found < end), found - start, -1)) for x, start, end in spans]


def _operands(node: Node) -> list[tuple[Node, Array]] | None:
    """If a node computes, each operand and the positions in it that each element reads, along one more axis if many."""
    shape: Any = node.shape
    if node.kind in _BY_ELEMENT:
        return [(x, np.broadcast_to(numbered(x.shape), shape).ravel()) for x in node.args]
    if node.kind is Kind.REDUCE:
        (x,), axes = node.args, node.attr[1]
        return [(x, np.moveaxis(numbered(x.shape), axes, range(-len(axes), 0)).reshape(node.size, -1))]
    if node.kind is Kind.MATMUL and node.size * node.args[0].shape[-1] <= _MOST_HELD:
        a, b = (numbered(x.shape) for x in node.args)
        pair = np.broadcast_arrays(a[..., None, :], np.swapaxes(b, -1, -2)[..., None, :, :])
        return [(x, positions.reshape(node.size, -1)) for x, positions in zip(node.args, pair, strict=True)]
    return None


def _is_plain(node: Node) -> bool:
    return all(graph.is_static(x.shape) for x in (node, *node.args)) and bool(node.size)


class _TooWideError(Exception):
    """Too much would have to be computed ahead."""


class _Formula:
    """Builds the value of the ``row``-th of some chosen elements. Every node that it gives has the draws last."""

    def __init__(self, source: PointSource, can_split: bool) -> None:
        self.source, self.draws = source, math.prod(source.shape)
        self.row = graph.variable("row", (), ops.INT)
        self._room = _MOST_HELD if can_split else math.inf
        self._built: dict[tuple[Node, tuple[int, ...], int], Node] = {}

    def of(self, node: Node, positions: Array) -> Node:
        """``positions`` are flat, and have the chosen elements along a first axis."""
        key = node, positions.shape, hash(positions.tobytes())
        if key not in self._built:
            self._built[key] = self._new(node, positions)
        return self._built[key]

    def _by_row(self, values: Array) -> Node:
        if (values == values[:1]).all():
            return graph.data("value", values[0])
        return graph.gather(graph.data("values", np.ascontiguousarray(values)), [self.row])

    def _new(self, node: Node, positions: Array) -> Node:
        if not node.free:
            is_number = node.literal and not node.shape and positions.ndim == 1
            return node if is_number else self._by_row(np.ravel(node.value)[positions][..., None])
        if _is_plain(node) and node.size * self.draws > _SMALL:
            moved = [(x, found[positions]) for x, found in origins(node) or () if (found[positions] >= 0).any()]
            if 0 < len(moved) <= _MOST_CHOICES:
                value = self.of(moved[0][0], np.maximum(moved[0][1], 0))
                for x, found in moved[1:]:
                    value = ops.where(self._by_row(found[..., None] >= 0), self.of(x, np.maximum(found, 0)), value)
                return value
            if operands := _operands(node):
                return self._computed(node, [self.of(x, found[positions]) for x, found in operands])
        return self._ahead(node, positions)

    def _computed(self, node: Node, args: list[Node]) -> Node:
        if node.kind in _BY_ELEMENT:
            return rebuilt(node, args, graph.broadcast_shapes(*(x.shape for x in args)))
        if node.kind is Kind.REDUCE:
            return arrays.reduce(node.attr[0], args[0], [args[0].ndim - 2])
        for known, drawn in (args, args[::-1]):
            if known.shape[1:] == (1,):
                return graph.reshape(graph.matmul(graph.transpose(known), drawn), [-1])
        return graph.total(args[0] * args[1], [-2])

    def _ahead(self, node: Node, positions: Array) -> Node:
        used, places = np.unique(positions, return_inverse=True) if node.shape else ([0], positions)
        self._room -= len(used) * self.draws
        if self._room < 0:
            raise _TooWideError
        (values,) = self.source.evaluate([graph.gather(graph.reshape(node, [-1]), [np.asarray(used)])])
        return graph.gather(graph.data("draws", np.ascontiguousarray(values.T)), [self._by_row(places)])


Rows = Callable[[int, int], Array]  # From the first of some elements and the one after the last, to (element, draw).


def pieces(source: PointSource, node: Node, positions: Array) -> Iterator[tuple[int, Rows]]:
    """The elements at flat ``positions``, in consecutive pieces: the length of each, and a way to compute any part."""
    draws = math.prod(source.shape)
    if len(positions) * draws <= _SMALL or not node.free:
        values = source.evaluate([graph.gather(graph.reshape(node, [-1]), [positions])])[0].T
        yield len(positions), lambda start, stop: np.array(values[start:stop], float, order="C")
        return
    formula = _Formula(source, len(positions) > 1)
    try:
        value = formula.of(graph.expand([node])[0], positions)
    except _TooWideError:
        del formula
        for half in np.array_split(positions, 2):
            yield from pieces(source, node, half)
        return
    function = native.compile_function([formula.row], [graph.broadcast_to(graph.cast(value, ops.FLOAT), [draws])])
    yield len(positions), lambda start, stop: function.rows(stop - start, [np.arange(start, stop)])[0]


def readers(groups: Mapping[Node, Array], variables: Sequence[Node]) -> list[tuple[Array, Array]]:
    """For each element of each variable, the least and the greatest group among the elements that may read it.

    ``groups`` numbers the elements of some arrays. Where nothing reads an element, the least exceeds the greatest.
    """
    spans: dict[Node, Array] = {}  # The least, and the negative of the greatest, so that both combine by minimum.

    def span_of(node: Node) -> Array:
        if node not in spans:
            spans[node] = np.full((node.size if graph.is_static(node.shape) else 1, 2), np.inf)
        return spans[node]

    outputs, wanted = graph.expand(list(groups)), frozenset(variables)
    for node, numbers in zip(outputs, groups.values(), strict=True):
        np.minimum(span_of(node), np.outer(numbers, [1, -1]), out=span_of(node))
    for node in reversed(graph.walk(outputs, lambda node: bool(node.free & wanted))):
        if node in wanted or not node.free & wanted:
            continue
        span = spans.pop(node, np.full((1, 2), np.inf))
        is_plain = _is_plain(node) and len(span) == node.size
        links = dict(enumerate((origins(node) or _operands(node) or _looked_up(node)) if is_plain else ()))
        for k, x in enumerate(node.sources):
            if x.free & wanted and k in links and links[k][1].size:
                found = links[k][1].reshape(len(span), -1)
                np.minimum.at(span_of(x), found[found >= 0], span[np.nonzero(found >= 0)[0]])
            elif x.free & wanted:
                np.minimum(span_of(x), span.min(axis=0, initial=np.inf), out=span_of(x))
    return [(span_of(x)[:, 0].reshape(x.shape), -span_of(x)[:, 1].reshape(x.shape)) for x in variables]  # type: ignore[arg-type]


def _looked_up(node: Node) -> list[tuple[Node, Array]]:
    """Of a gather at unknown indices: any element of the table may be read, but only one of each index."""
    if node.kind is not Kind.GATHER:
        return []
    table, *indices = node.args
    trailing = (1,) * (table.ndim - len(indices))
    shape: Any = node.shape
    spread = [np.broadcast_to(numbered(x.shape + trailing), shape).ravel() for x in indices]
    return [(table, np.empty(0, int)), *zip(indices, spread, strict=True)]
