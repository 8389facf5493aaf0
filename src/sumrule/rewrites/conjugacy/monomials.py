"""Expressions of the form ``c * u**a * (1 - u)**b``, in which only u reads the variable."""

from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node, is_op
from sumrule.compiler.math import elementary as fn


class Monomial(NamedTuple):
    coefficient: Node
    base: Node | None = None
    power: float = 0.0
    complement: float = 0.0  # The power of 1 - base.


ONE = Monomial(graph.constant(1.0))


def number(node: Node) -> float | None:
    """The one finite value of all of a node's elements, if it is known."""
    if node.free or not node.size or not np.isfinite(first := node.value.flat[0]) or (node.value != first).any():
        return None
    return float(first)


def _alike(a: Monomial, b: Monomial) -> bool:
    return a.base is None or b.base is None or a.base is b.base


def _times(a: Monomial | None, b: Monomial | None) -> Monomial | None:
    if a is None or b is None or not _alike(a, b):
        return None
    base = b.base if a.base is None else a.base
    return Monomial(a.coefficient * b.coefficient, base, a.power + b.power, a.complement + b.complement)


def raised(coefficient: Node, exponent: float) -> Node:
    return coefficient if graph.literal(coefficient) == 1 else coefficient**exponent


def _raised(a: Monomial | None, exponent: float | None) -> Monomial | None:
    if a is None or exponent is None:
        return None
    least, most = graph.bounds(a.base) if exponent % 1 and a.base is not None else (0.0, 1.0)
    if least < 0 or (a.complement and most > 1):  # The root of a square is not always the number itself.
        return None
    return Monomial(raised(a.coefficient, exponent), a.base, a.power * exponent, a.complement * exponent)


def combined(a: Monomial, b: Monomial, sign: int) -> Monomial | None:
    """``a + sign * b``, where that is a monomial: like terms add up, and so do u and 1 - u."""
    if not _alike(a, b):
        return None
    base, step = b.base if a.base is None else a.base, (b.power - a.power, b.complement - a.complement)
    if step == (0, 0):
        return a._replace(coefficient=a.coefficient + b.coefficient if sign > 0 else a.coefficient - b.coefficient)
    left, right = a.coefficient, b.coefficient
    if left is not right and (left.free or right.free or (left.value != right.value).any()):
        return None
    change = {(1, 1, -1): (0, -1), (1, -1, 1): (-1, 0), (-1, 1, 0): (0, 1), (-1, 0, 1): (1, 0)}.get((sign, *step))  # type: ignore[arg-type]
    return change and Monomial(left, base, a.power + change[0], a.complement + change[1])


class Monomials:
    """Finds each node's form. A node that has no simpler one is its own base."""

    def __init__(self, variable: Node) -> None:
        self.variable = variable
        self._known: dict[Node, Monomial] = {}

    def of(self, node: Node) -> Monomial:
        if self.variable not in node.free:
            return Monomial(graph.cast(node, ops.FLOAT))
        if node not in self._known:
            for part in graph.walk([node], lambda part: part not in self._known and part.kind is Kind.ELEMENTWISE):
                if self.variable in part.free and part not in self._known:
                    found = self._found(part) if part.kind is Kind.ELEMENTWISE else None
                    self._known[part] = found or Monomial(ONE.coefficient, part, 1.0)
        return self._known[node]

    def _found(self, node: Node) -> Monomial | None:
        op, first, last = node.attr, self.of(node.args[0]), self.of(node.args[-1])
        if op is ops.multiply or op is ops.divide:
            return _times(first, last if op is ops.multiply else _raised(last, -1))
        if op is ops.sqrt or op is fn.power:
            return _raised(first, 0.5 if op is ops.sqrt else number(node.args[1]))
        if op is ops.add or op is ops.subtract:
            return combined(first, last, 1 if op is ops.add else -1)
        if op is ops.negative:
            return first._replace(coefficient=-first.coefficient)
        return self._exponential(node.args[0]) if op is fn.exp else None

    def _exponential(self, node: Node, depth: int = 8) -> Monomial | None:
        if self.variable not in node.free:
            return Monomial(fn.exp(node))
        if node.kind is not Kind.ELEMENTWISE or not depth:
            return None
        first, last = node.args[0], node.args[-1]
        if is_op(node, fn.log):
            return self.of(first) if graph.bounds(first)[0] >= 0 else None
        if is_op(node, ops.add) or is_op(node, ops.subtract):
            second = _raised(self._exponential(last, depth - 1), 1 if node.attr is ops.add else -1)
            return _times(self._exponential(first, depth - 1), second)
        if is_op(node, ops.multiply):
            known, other = (last, first) if first.free else (first, last)
            return _raised(self._exponential(other, depth - 1), number(known))
        return _raised(self._exponential(first, depth - 1), -1) if is_op(node, ops.negative) else None
