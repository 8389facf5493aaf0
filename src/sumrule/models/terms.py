"""A log density as a sum of terms, in which each use of a distribution can be seen, however it was written."""

import functools
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, is_op
from sumrule.compiler.graph.payloads import SUM
from sumrule.distributions import Distribution
from sumrule.errors import Span

# What truncating the statement before it adds to the density: operands are that amount, and the lower and upper limit.
TRUNCATION = graph.Macro("truncation", lambda operands: operands[0], (0, 0, 0))


class Statement(NamedTuple):
    """``value ~ distribution``. The two broadcast to the term's shape, followed by the event's."""

    value: Node
    distribution: Distribution


@dataclass(frozen=True, eq=False)
class Term:
    """The sum of ``weight * density``. An element of weight 0 is left out, whatever its density."""

    density: Node
    weight: Array  # Known numbers that broadcast to the density's shape.
    name: str  # Of the site that it came from.
    span: Span | None = None

    @classmethod
    def of(cls, density: Any, name: str, span: Span | None = None) -> "Term":
        return cls(graph.cast(density, ops.FLOAT), np.ones(()), name, span)

    @property
    def weights(self) -> Array:
        """One for each element."""
        return np.broadcast_to(self.weight, self.density.shape)  # type: ignore[arg-type]

    @functools.cached_property
    def statement(self) -> Statement | None:
        node = self.density
        if node.kind is Kind.MACRO and isinstance(node.attr.meaning, Distribution):
            return Statement(node.args[0], node.attr.meaning.on(node.args[1:]))
        return None

    @property
    def weighted(self) -> Node:
        if not self.weight.ndim and self.weight:
            return self.density if self.weight == 1 else graph.as_node(graph.data("weight", self.weight) * self.density)
        is_used = self.weight != 0
        scaled = self.density if (self.weight == is_used).all() else graph.data("weight", self.weight) * self.density
        return graph.as_node(ops.where(is_used, scaled, 0.0))


def checks_in(terms: Iterable[Term]) -> list[Node]:
    return [node for node in graph.unknown_nodes([term.density for term in terms]) if node.kind is Kind.REQUIRE]


def only_checks(terms: Iterable[Term], gone: Set[Node], kept: Iterable[Node] = ()) -> Iterator[Term]:
    """Terms of 0 that make the same checks, but for those ``kept`` elsewhere and those on variables that are gone."""
    seen = {check.args[1] for check in kept}
    for term in terms:
        for check in checks_in([term]):
            _, holds, *details = check.args
            if holds not in seen and not holds.free & gone:
                seen.add(holds)
                shown = [graph.constant(np.nan) if detail.free & gone else detail for detail in details]
                yield Term.of(graph.require(0.0, holds, check.attr, *shown), term.name, term.span)


def split(term: Term, variables: Set[Node] = frozenset()) -> Iterator[Term]:
    """Terms with the same sum, opened as far as sums, masks and known multiples allow."""
    pending, opened = [term], set()
    while pending:
        term = pending.pop()
        node = term.density
        if node.size == 0 or not term.weight.any():
            continue
        # Only what hides a distribution or reads the variables is opened, and a shared node only once.
        is_wanted = node.abstract or (node.args and node.free & variables)
        parts = summands(node, term.weight) if is_wanted and node not in opened else None
        opened.add(node)
        if parts is None:
            yield term
        else:
            pending += [replace(term, density=part, weight=weight) for part, weight in reversed(parts)]


def _spread(weight: Array, whole: Node, part: Node) -> tuple[Node, Array]:
    """The weight of a part that is broadcast to the whole: the sum over its copies."""
    if part.shape == whole.shape:
        return part, weight
    shape: Any = whole.shape
    padded = (1,) * (whole.ndim - part.ndim) + part.shape
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return part, np.broadcast_to(weight, shape).sum(axes, keepdims=True).reshape(part.shape)


def summands(node: Node, weight: Array) -> list[tuple[Node, Array]] | None:
    if not all(graph.is_static(source.shape) for source in (node, *node.args)):
        return None
    if node.kind is Kind.ELEMENTWISE:
        multiples = _multiples(node)
        return multiples and [_spread(weight * multiple, node, part) for part, multiple in multiples]
    first = node.args[0]
    shape: Any = first.shape
    whole: Any = node.shape
    weights = np.broadcast_to(weight, whole) if weight.ndim else weight
    match node.kind:
        case Kind.MACRO if node.attr is TRUNCATION:
            return [_spread(weight, node, first)]
        case Kind.BROADCAST:
            return [_spread(weight, node, first)]
        case Kind.RESHAPE:
            return [(first, weights.reshape(shape) if weight.ndim else weight)]
        case Kind.TRANSPOSE:
            return [(first, weights.transpose(np.argsort(node.attr)) if weight.ndim else weight)]
        case Kind.REDUCE if node.attr[0] is SUM:
            return [(first, np.expand_dims(weights, node.attr[1]) if weight.ndim else weight)]
        case Kind.CONCATENATE:
            ends = np.cumsum([arg.shape[node.attr] for arg in node.args[:-1]])
            return list(zip(node.args, np.split(np.broadcast_to(weights, whole), ends, node.attr), strict=True))
        case Kind.SCATTER if node.attr and not any(index.free for index in node.args[2:]):
            places = tuple(index.value for index in node.args[2:])
            return [(first, weight), (node.args[1], weights[places] if weight.ndim else weight)]
        case Kind.GATHER if not any(index.free for index in node.args[1:]):
            picked = np.zeros(shape)
            np.add.at(picked, tuple(index.value for index in node.args[1:]), weights)
            return [(first, picked)]
    return None


def _multiples(node: Node) -> list[tuple[Node, Any]] | None:
    """The node as a sum of known multiples of its operands."""
    first, last = node.args[0], node.args[-1]
    if is_op(node, ops.add) or is_op(node, ops.subtract):
        return [(first, 1.0), (last, 1.0 if node.attr is ops.add else -1.0)]
    if is_op(node, ops.negative):
        return [(first, -1.0)]
    if is_op(node, ops.where) and not first.free:
        return [(node.args[1], first.value * 1.0), (last, ~first.value * 1.0)]
    if is_op(node, ops.multiply):
        known, other = (last, first) if first.free else (first, last)
        return [(other, known.value)] if not known.free and np.isfinite(known.value).all() else None
    return None
