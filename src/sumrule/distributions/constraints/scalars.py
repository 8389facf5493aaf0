"""Sets of single numbers: intervals of reals or of integers."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.math.elementary import exp, expit, log, softplus
from sumrule.compiler.ops import FLOAT, where
from sumrule.distributions.constraints.base import Condition, Constraint


def is_bound(limit: Node) -> Any:
    """Where a limit is finite. One that is computed from unknowns and finite numbers is taken to be so."""
    known = (node.value for node in graph.walk([limit], lambda node: bool(node.free)) if not node.free)
    return ops.is_finite(limit) if any(np.isinf(value).any() for value in known) else graph.constant(True)


class Interval(Constraint):
    """Finite numbers between two limits, which may be arrays, unknowns, and infinite in some elements.

    ``ends`` has a round bracket for each limit that is left out.
    """

    def __init__(self, lower: Any = None, upper: Any = None, ends: str = "[]") -> None:
        self.lower = graph.cast(-math.inf if lower is None else lower, FLOAT)
        self.upper = graph.cast(math.inf if upper is None else upper, FLOAT)
        self.ends = ends

    def __str__(self) -> str:
        return self._range() or "finite"

    def _range(self) -> str:
        above = _phrase("greater than" if self.ends[0] == "(" else "at least", self.lower, "lower")
        below = _phrase("less than" if self.ends[1] == ")" else "at most", self.upper, "upper")
        return " and ".join(filter(None, (above, below)))

    def limits(self) -> tuple[float, float]:
        return graph.bounds(self.lower)[0], graph.bounds(self.upper)[1]

    def implies(self, other: Constraint) -> bool:
        if not isinstance(other, Interval) or self.discrete or other.discrete:
            return self is other
        return self.lower is other.lower and self.upper is other.upper

    def conditions(self, x: Node) -> list[Condition]:
        above = x > self.lower if self.ends[0] == "(" else x >= self.lower
        below = x < self.upper if self.ends[1] == ")" else x <= self.upper
        if not x.free:
            return [Condition(ops.is_finite(x), (x,)), *self._within(x, above, below)]
        # A continuous unknown reaches the end of its range only by underflow, which its density then rejects.
        (least, most), floor, ceiling = graph.bounds(x), graph.bounds(self.lower)[1], graph.bounds(self.upper)[0]
        touches = x.type is not FLOAT
        is_above = least > floor if touches and self.ends[0] == "(" and floor > -math.inf else least >= floor
        is_below = most < ceiling if touches and self.ends[1] == ")" and ceiling < math.inf else most <= ceiling
        return self._within(x, None if is_above else above, None if is_below else below)

    def _within(self, x: Node, above: Node | None, below: Node | None) -> list[Condition]:
        conditions = []
        for test, limit in ((above, self.lower), (below, self.upper)):
            if test is not None and not _is_absent(limit):
                shown = "" if graph.literal(limit) is not None else " where the limit is {1:.12g}"
                conditions.append(Condition(test, (x, limit) if shown else (x,), "is {0:.12g}" + shown))
        return conditions

    def _by_limits(self, neither: Any, lower: Any, upper: Any, both: Any) -> Any:
        has_upper = is_bound(self.upper)
        return where(is_bound(self.lower), where(has_upper, both, lower), where(has_upper, upper, neither))

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        width = self.upper - self.lower
        x = self._by_limits(u, self.lower + exp(u), self.upper - exp(u), self.lower + width * expit(u))
        return x, [] if x is u else [self._by_limits(0.0, u, u, log(width) + u - 2.0 * softplus(u))]

    def unconstrain(self, x: Node) -> Node:
        above, below = log(x - self.lower), log(self.upper - x)
        return graph.as_node(self._by_limits(x, above, below, above - below))


def _is_absent(limit: Node) -> bool:
    return graph.literal(limit) in (-math.inf, math.inf)


def _phrase(relation: str, limit: Node, side: str) -> str:
    if limit.free or limit.shape:
        return f"{relation} its {side} limit"
    words = f"{relation} {limit.value:.12g}" if math.isfinite(limit.value) else ""
    return "positive" if words == "greater than 0" else words


class Integers(Interval):
    """Whole numbers between two limits, both included. Whole-valued floats count."""

    discrete = True

    def __str__(self) -> str:
        return f"a whole number, {self._range()}".removesuffix(", ")

    def conditions(self, x: Node) -> list[Condition]:
        whole = [Condition(ops.equal(ops.floor(x), x), (x,))] if x.type is FLOAT else []
        return super().conditions(x) + whole

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        raise TypeError("Integers have no transform: a discrete unknown is summed out.")


class Affine(Interval):
    """Any finite number, sampled as ``(x - offset) / multiplier``."""

    def __init__(self, offset: Any = 0.0, multiplier: Any = 1.0) -> None:
        super().__init__()
        self.offset = real.require(graph.cast(offset, FLOAT), "A transform", "offset")
        self.multiplier = positive.require(graph.cast(multiplier, FLOAT), "A transform", "multiplier")

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        return self.offset + self.multiplier * u, [graph.broadcast_to(log(self.multiplier), shape)]

    def unconstrain(self, x: Node) -> Node:
        return graph.as_node((x - self.offset) / self.multiplier)


class ExtendedReal(Interval):
    """Any number or infinity, as a limit or a log rate may be."""

    def __str__(self) -> str:
        return "a number"

    def conditions(self, x: Node) -> list[Condition]:
        return [] if x.free else [Condition(~ops.is_nan(x), (x,))]


real = Interval()
extended_real = ExtendedReal()
positive = Interval(0.0, ends="(]")
nonnegative = Interval(0.0)
unit_interval = Interval(0.0, 1.0)
open_unit_interval = Interval(0.0, 1.0, ends="()")
counts = Integers(0.0)
integers = Integers()
