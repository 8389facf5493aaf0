"""Decides which arrays are stored. The rest are computed inside the one loop that reads them."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.payloads import SUM
from sumrule.compiler.lowering import rows
from sumrule.compiler.lowering.products import is_large
from sumrule.compiler.lowering.views import TINY, WIDEST, guess, is_tiny, lane_axis, progression
from sumrule.compiler.ops import FLOAT, INT, add

MOVES = (Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.GATHER, Kind.IOTA)
_FUSIBLE = (Kind.ELEMENTWISE, Kind.REQUIRE, Kind.REDUCE, Kind.MATMUL)
_JOINS = (Kind.CONCATENATE, Kind.CALL, Kind.PICK)  # They have loops of their own, unless rows are unrolled.
_REPEATED = "each element is read many times"
_DEEPEST = 40  # Elements are built recursively.
LONGEST_UNROLLED_PRODUCT = 32
_CACHED = 2**18
_SHORTEST_PACKED, _LARGEST_PACKED = 12, 2**22  # A packed matrix is kept twice more.


def is_called(node: Node) -> bool:
    """Is this a product of matrices that a library routine computes?"""
    return node.kind is Kind.MATMUL and node.type is FLOAT and is_large(*(arg.shape for arg in node.args))


def _is_run(node: Node) -> bool:
    """Consecutive indices from any start. Unless they are stored, lanes are seen to read neighbours."""
    if node.kind is not Kind.ELEMENTWISE or node.attr is not add or node.type is not INT or node.ndim != 1:
        return False
    start, steps = sorted(node.args, key=lambda arg: arg.ndim)
    return not start.ndim and not steps.free and progression(steps.value) == [1]


def is_data(node: Node) -> bool:
    """Data, or a run of their rows: either can be laid out as a loop would like."""
    is_pick = node.kind is Kind.GATHER and len(node.args) == 2
    return not node.free or (is_pick and not node.args[0].free and _is_run(node.args[1]))


def sums_in_lanes(node: Node) -> bool:
    """Do the terms of this sum or product share a vector, rather than its results?"""
    results = math.prod(map(guess, node.shape))
    if node.kind is Kind.MATMUL:
        a, b = node.args
        terms = guess(a.shape[-1])
        # Many columns overflow the registers, which costs less than a second pass only if they overflow the cache too.
        longest = LONGEST_UNROLLED_PRODUCT if results * terms > _CACHED else LONGEST_UNROLLED_PRODUCT // 2
        data_rows = is_data(a if b.shape[-1] == 1 else b) and terms <= min(results, longest)
        few_columns = guess(b.shape[-1]) == 1 or (results <= terms and (not b.free or results <= TINY))
        return terms > TINY and few_columns and not data_rows and (node.ndim == 2 or results < terms)
    reduction, axes = node.attr
    return reduction is SUM and lane_axis(node.args[0].shape) in axes


def data_matrix(node: Node) -> Any:
    """The matrix, if this product is finite data times a vector, and would otherwise be a sum in lanes for each row."""
    a, b = node.args
    if a.ndim != 2 or b.ndim != 2 or (a.free and b.free) or node.type is not FLOAT or not sums_in_lanes(node):
        return None
    matrix, others = (b.value.T, a.shape[0]) if a.free else (a.value, b.shape[1])
    suits = others == 1 and min(matrix.shape) >= _SHORTEST_PACKED and matrix.size <= _LARGEST_PACKED
    return matrix if suits and np.isfinite(matrix).all() else None


class Plan(NamedTuple):
    stored: set[Node]  # Those whose arithmetic would otherwise be repeated.
    unrolled: set[Node]  # Those that are worked out a whole row at a time.


@dataclass(frozen=True)
class _Rows:
    """A reader that takes whole rows, at indices of the short axes that are known while compiling."""

    loop: Hashable


def plan(order: Sequence[Node], outputs: Sequence[Node]) -> Plan:
    readers: dict[Node, set[Hashable]] = defaultdict(set)  # Each reader is a loop and a way to index within it.
    depth: dict[Node, int] = defaultdict(int)
    for position, node in enumerate(outputs):
        readers[node].add(_whole(node, position))
    stored, unrolled = set(), set()
    for node in reversed(order):
        if node.value is not None:
            continue
        reader = next(iter(readers[node])) if len(readers[node]) == 1 else _REPEATED
        own_loop = node.kind in (Kind.REDUCE, Kind.MATMUL) and (sums_in_lanes(node) or is_called(node))
        kept = [not own_loop and rows.keeps_rows(node, position) for position in range(len(node.args))]
        joins = node.kind in _JOINS and isinstance(reader, _Rows) and all(kept)
        arithmetic = node.kind in _FUSIBLE or joins
        if reader is _REPEATED and _is_scattered(node):
            stored.add(node)
        is_repeated = arithmetic and reader is _REPEATED and not _is_run(node)
        if node.kind is not Kind.CALL and (depth[node] > _DEEPEST or is_repeated or own_loop or is_tiny(node.shape)):
            stored.add(node)
        if node in stored or not (arithmetic or node.kind in MOVES):
            reader, depth[node] = _whole(node, node) if node.kind in _FUSIBLE + MOVES else node, 0
        if isinstance(reader, _Rows) and any(kept):
            unrolled.add(node)
        for position, arg in enumerate(node.args):
            readers[arg].add(reader if node in unrolled and kept[position] else _reader_of(node, position, reader))
            depth[arg] = max(depth[arg], depth[node] + 1)
    return Plan(stored, unrolled)


def _whole(node: Node, loop: Hashable) -> Hashable:
    """The reader that a loop over all of a node's elements is."""
    short = rows.row_shape(node.shape)
    is_unrolled = len(short) < node.ndim and max(short, default=1) <= TINY and math.prod(short) <= WIDEST
    return _Rows(loop) if is_unrolled else loop


def _is_scattered(node: Node) -> bool:
    """Is it a gather of single elements whose places follow no pattern?"""
    indices = node.args[1:] if node.kind is Kind.GATHER and node.args[0].ndim == len(node.args[1:]) else ()
    return any(index.size != 0 and not index.free and progression(index.value) is None for index in indices)


def _reader_of(node: Node, position: int, reader: Hashable) -> Hashable:
    arg = node.args[position]
    if reader is _REPEATED:
        return _REPEATED
    if node.kind is Kind.GATHER and position == 0:
        # A gather may skip elements, but their checks must run.
        return _REPEATED
    if node.kind in (Kind.ELEMENTWISE, Kind.REQUIRE, Kind.RANDOM, Kind.BROADCAST, Kind.GATHER):
        return reader if arg.shape == node.shape else (reader, node) if arg.size == node.size else _REPEATED
    if node.kind is Kind.MATMUL and (node.shape[-1 - position] != 1 or arg.shape[:-2] != node.shape[:-2]):
        return _REPEATED
    if node.kind is Kind.REDUCE and not node.shape and sums_in_lanes(node):
        return _whole(arg, node)
    return _REPEATED if node.kind is Kind.SCAN else (reader, node, position)
