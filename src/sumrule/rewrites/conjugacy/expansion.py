"""Write terms as a sum of multiples of one variable's statistics, such as x and log x, and a rest without it.

Weights flow from each term down to the variable, as adjoints do, and pass through logs and powers by their laws.
"""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node, is_op
from sumrule.compiler.graph.payloads import SUM
from sumrule.compiler.math import elementary as fn
from sumrule.rewrites.conjugacy import textbook
from sumrule.rewrites.conjugacy.monomials import ONE, Monomial, Monomials, combined, raised
from sumrule.rewrites.conjugacy.textbook import INVERSE, ITSELF, LOG, LOG_COMPLEMENT, LOG_DETERMINANT, Statistic
from sumrule.rewrites.terms import Term

ZERO = graph.constant(0.0)

_OF_KNOWN: dict[Statistic, Callable[[Node], Any]] = {
    LOG: fn.log,
    LOG_COMPLEMENT: lambda x: fn.log1p(-x),
    INVERSE: textbook.inverse,
    LOG_DETERMINANT: lambda x: graph.expand_dims(textbook.log_determinant(x), -1, 2),
}


class _NotLinearError(Exception):
    pass


def times(weight: Any, factor: Any) -> Node:
    """The product, in which a weight of 0 hides any factor."""
    weight, factor = graph.cast(weight, ops.FLOAT), graph.cast(factor, ops.FLOAT)
    if not factor.free and np.isfinite(factor.value).all():
        return graph.as_node(weight * factor)
    hides = ops.equal(weight, 0.0) & (~ops.is_finite(factor) if weight.free else True)
    return graph.as_node(ops.where(hides, 0.0, weight * factor))


def _spread(weight: Node, whole: Any, part: Any) -> Node:
    """The weight of a part that is broadcast to the whole: the sum over its copies."""
    own, padded = ((1,) * (len(whole) - len(shape)) + shape for shape in (weight.shape, part))
    axes = [axis for axis, length in enumerate(padded) if length == 1 and whole[axis] != 1]
    copies = math.prod(whole[axis] for axis in axes if own[axis] == 1)
    summed = graph.total(graph.reshape(weight, own), axes, keepdims=True)
    return graph.as_node(graph.reshape(summed, summed.shape[len(whole) - len(part) :]) * float(copies))


class Expansion:
    """``coefficients`` broadcast to the variable's shape. ``rest`` does not read the variable."""

    def __init__(self, variable: Node, allowed: Callable[[Statistic], bool]) -> None:
        self.variable, self._allowed = variable, allowed
        self.coefficients: dict[Statistic, Node] = {}
        self.rest: list[Term] = []
        self._monomials = Monomials(variable)
        self._weights: dict[Node, dict[Statistic, Node]] = {}
        self._pending: list[tuple[int, Node]] = []

    def add(self, terms: Iterable[Term]) -> bool:
        """Are these linear in the allowed statistics? If not, the expansion is of no further use."""
        try:
            for self._term in sorted(terms, key=lambda term: term.density.size):  # A prior may decline cheaply.
                self._push(
                    ITSELF, self._term.density, graph.data("weight", self._term.weight), self._term.density.shape
                )
                while self._pending:
                    _, node = heapq.heappop(self._pending)
                    for statistic, weight in self._weights.pop(node).items():
                        self._open(statistic, node, weight)
        except _NotLinearError:
            return False
        return True

    def of(self, statistic: Statistic) -> Node:
        return self.coefficients.get(statistic, ZERO)

    def _reads(self, *nodes: Node) -> bool:
        return any(self.variable in node.free for node in nodes)

    def _push(self, statistic: Statistic, node: Any, weight: Any, whole: graph.Shape) -> None:
        """Add ``weight * statistic(node)``, broadcast to the shape ``whole`` and summed."""
        node, weight = graph.cast(node, ops.FLOAT), graph.cast(weight, ops.FLOAT)
        if self._reads(weight) or not graph.is_static(whole):
            raise _NotLinearError
        if not weight.free and not weight.value.any():
            return
        weight = _spread(weight, graph.broadcast_shapes(whole, node.shape, weight.shape), node.shape)
        if not self._reads(node):
            value = _OF_KNOWN[statistic](node) if statistic in _OF_KNOWN else raised(node, statistic.power)
            self._keep(graph.broadcast_to(value, node.shape), weight)
            return
        if node not in self._weights:
            heapq.heappush(self._pending, (-node.serial, node))
        weights = self._weights.setdefault(node, {})
        weights[statistic] = weights.get(statistic, ZERO) + weight

    def _keep(self, value: Node, weight: Node) -> None:
        if value.free and not weight.free:
            self.rest.append(replace(self._term, density=value, weight=weight.value))
        elif graph.literal(value) != 0:
            self.rest.append(Term.of(graph.total(times(weight, value)), self._term.name, self._term.span))

    def _open(self, statistic: Statistic, node: Node, weight: Node) -> None:
        if not all(graph.is_static(source.shape) for source in (node, *node.args)):
            raise _NotLinearError
        if node is self.variable:
            if not self._allowed(statistic):
                raise _NotLinearError
            self.coefficients[statistic] = self.of(statistic) + weight
        elif statistic in (LOG_DETERMINANT, INVERSE):
            self._of_matrix(statistic, node, weight)
        elif node.kind is not Kind.ELEMENTWISE or is_op(node, ops.where):
            self._moved(statistic, node, weight)
        elif statistic != ITSELF or not self._linear(node, weight):
            self._by_monomial(statistic, node, weight)

    def _moved(self, statistic: Statistic, node: Node, weight: Node) -> None:
        """Through the nodes that pick and arrange elements, and through sums of the elements themselves."""
        first, others = node.args[0], node.args[1:]

        def to(part: Node, share: Any) -> None:
            self._push(statistic, part, share, part.shape)

        full = graph.broadcast_to(weight, node.shape)
        match node.kind:
            case Kind.ELEMENTWISE:
                self._push(statistic, others[0], ops.where(first, weight, 0.0), node.shape)
                self._push(statistic, others[1], ops.where(first, 0.0, weight), node.shape)
            case Kind.BROADCAST | Kind.REQUIRE if not self._reads(*others):  # Such a check survives the rewrite.
                self._push(statistic, first, weight, node.shape)
            case Kind.RESHAPE:
                to(first, graph.reshape(full, first.shape) if weight.shape else weight)
            case Kind.TRANSPOSE:
                to(first, graph.transpose(full, np.argsort(node.attr).tolist()))
            case Kind.GATHER if not self._reads(*others):
                to(first, graph.scatter(graph.broadcast_to(0.0, first.shape), others, full, add=True))
            case Kind.SCATTER if not node.attr and _distinct(others[1:], first.shape):
                to(first, graph.scatter(full, others[1:], 0.0))
                to(others[0], graph.gather(full, others[1:]))
            case Kind.CONCATENATE:
                starts = np.cumsum([0, *(arg.shape[node.attr] for arg in node.args)]).tolist()
                for arg, start in zip(node.args, starts, strict=False):
                    to(arg, graph.section(full, start, arg.shape[node.attr], node.attr))
            case Kind.REDUCE if statistic == ITSELF and node.attr[0] is SUM:
                to(first, graph.reshape(full, [1 if k in node.attr[1] else n for k, n in enumerate(first.shape)]))
            case Kind.MATMUL if statistic == ITSELF and self._reads(first):
                self._push(ITSELF, first, full @ graph.matrix_transpose(others[0]), first.shape)
            case Kind.MATMUL if statistic == ITSELF:
                self._push(ITSELF, others[0], graph.matrix_transpose(first) @ full, others[0].shape)
            case Kind.MACRO if statistic == ITSELF:
                self._written_out(node, weight)
            case _:
                raise _NotLinearError

    def _written_out(self, node: Node, weight: Node) -> None:
        statement = replace(self._term, density=node).statement
        pieces = statement and textbook.pieces(*statement)
        if statement is None or pieces is None:
            self._push(ITSELF, node.attr.formula(node.args), weight, node.shape)
            return
        inside = statement.distribution.support.holds(statement.value)
        self._push(ITSELF, ops.where(inside, ZERO, -math.inf), weight, node.shape)
        weight = ops.where(inside, weight, 0.0)
        for factor, statistic, part, rank in pieces:
            share = times(graph.expand_dims(weight, -1, rank), factor)
            self._push(statistic, part, share, node.shape + (1,) * rank)

    def _linear(self, node: Node, weight: Node) -> bool:
        op, first, last, shape = node.attr, node.args[0], node.args[-1], node.shape
        if op is ops.add or op is ops.subtract:
            self._push(ITSELF, first, weight, shape)
            self._push(ITSELF, last, weight if op is ops.add else -weight, shape)
        elif op is ops.negative:
            self._push(ITSELF, first, -weight, shape)
        elif op is ops.multiply and not (self._reads(first) and self._reads(last)):
            factor, other = (last, first) if self._reads(first) else (first, last)
            self._push(ITSELF, other, times(weight, factor), shape)
        elif op is ops.divide and not self._reads(last):
            self._push(ITSELF, first, times(weight, 1.0 / last), shape)
        elif op is fn.log:
            self._push(LOG, first, weight, shape)
        elif op is fn.log1p:
            self._push(LOG, 1.0 - first.args[0] if is_op(first, ops.negative) else 1.0 + first, weight, shape)
        else:
            return False
        return True

    def _by_monomial(self, statistic: Statistic, node: Node, weight: Node) -> None:
        found: Monomial | None = self._monomials.of(node)
        if statistic == LOG and is_op(node, fn.exp) and found is not None and found.base is node:
            self._push(ITSELF, node.args[0], weight, node.shape)
            return
        if found is not None and statistic == LOG_COMPLEMENT:
            found, statistic = combined(ONE, found, -1), LOG
        if found is None or found.base is None or found.base is node:
            raise _NotLinearError
        coefficient, base, power, complement = found.coefficient, found.base, found.power, found.complement
        least, most = graph.bounds(base)
        if statistic == LOG and least >= 0 and (most <= 1 or not complement):
            self._push(LOG, coefficient, weight, node.shape)
            for part, multiple in ((LOG, power), (LOG_COMPLEMENT, complement)):
                if multiple:
                    self._push(part, base, weight * multiple, node.shape)
        elif statistic != LOG and not complement and (least >= 0 or statistic.power % 1 == 0):
            power = round(power * statistic.power, 12)  # So that a k-th root to the power k is the number itself.
            share = times(weight, raised(coefficient, statistic.power))
            self._push(Statistic("power", power), base if power else 1.0, share, node.shape)
        else:
            raise _NotLinearError

    def _of_matrix(self, statistic: Statistic, node: Node, weight: Node) -> None:
        first = node.args[0]
        picks_matrices = node.kind is Kind.GATHER and len(node.args) - 1 <= first.ndim - 2
        keeps_matrices = node.kind in (Kind.BROADCAST, Kind.RESHAPE) and node.shape[-2:] == first.shape[-2:]
        if picks_matrices or keeps_matrices:
            self._moved(statistic, node, weight)
            return
        multiple, base, power, complement = self._monomials.of(node)
        is_scalar = all(length == 1 for length in multiple.shape[-2:]) and graph.bounds(multiple)[0] >= 0
        if base is None or base is node or base.shape[-2:] != node.shape[-2:] or (power, complement) != (1, 0):
            raise _NotLinearError
        if not is_scalar:
            raise _NotLinearError
        self._push(statistic, base, weight / multiple if statistic == INVERSE else weight, node.shape)
        if statistic == LOG_DETERMINANT:
            self._push(LOG, multiple, weight * node.shape[-1], node.shape)


def _distinct(indices: tuple[Node, ...], shape: Any) -> bool:
    if any(index.free for index in indices):
        return False
    flat = np.ravel_multi_index([index.value for index in indices], shape[: len(indices)])
    return np.unique(flat).size == np.size(flat)
