"""Sets of single numbers: intervals of reals or of integers."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.math.elementary import exp, expit, log, softplus
from sumrule.compiler.ops import FLOAT, Formula, where
from sumrule.distributions.constraints.base import Condition, Constraint


def is_bound(limit: Node) -> Any:
    """Where a limit is finite. One that is computed from unknowns and finite numbers is taken to be so."""
    if (number := graph.literal(limit)) is not None:
        return graph.constant(not math.isinf(number))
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
        if not x.free:
            return [] if self._surely_holds(x) else [Condition(ops.is_finite(x), (x,)), *self._within(x, False, False)]
        if _is_absent(self.lower) and _is_absent(self.upper):
            return []
        # A continuous unknown reaches the end of its range only by underflow, which its density then rejects.
        (least, most), floor, ceiling = graph.bounds(x), graph.bounds(self.lower)[1], graph.bounds(self.upper)[0]
        touches = x.type is not FLOAT
        is_above = least > floor if touches and self.ends[0] == "(" and floor > -math.inf else least >= floor
        is_below = most < ceiling if touches and self.ends[1] == ")" and ceiling < math.inf else most <= ceiling
        return self._within(x, is_above, is_below)

    def _surely_holds(self, x: Node) -> bool:
        """Are these known numbers strictly inside? The comparisons are false for NaN."""
        lower, upper, values = graph.literal(self.lower), graph.literal(self.upper), x.value
        if lower is None or upper is None or not values.size:
            return False
        least, most = (values.min(), values.max()) if values.ndim else (values.item(),) * 2
        return bool(lower < least and most < upper)

    def _within(self, x: Node, is_above: bool, is_below: bool) -> list[Condition]:
        conditions = []
        for is_settled, limit, end, sign in (
            (is_above, self.lower, self.ends[0], -1),
            (is_below, self.upper, self.ends[1], 1),
        ):
            if not is_settled and not _is_absent(limit):
                test = (ops.less if end in "()" else ops.less_equal)(*(x, limit)[::sign])
                shown = "" if graph.literal(limit) is not None else " where the limit is {1:.12g}"
                conditions.append(Condition(test, (x, limit) if shown else (x,), "is {0:.12g}" + shown))
        return conditions

    def _by_limits(self, neither: Any, lower: Formula, upper: Formula, both: Formula) -> Any:
        has_lower, has_upper = is_bound(self.lower), is_bound(self.upper)
        sides = graph.literal(has_lower), graph.literal(has_upper)
        if None not in sides and not (self.lower.shape or self.upper.shape):
            return (both if sides[1] else lower)() if sides[0] else upper() if sides[1] else neither
        return where(has_lower, where(has_upper, both(), lower()), where(has_upper, upper(), neither))

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        lower, upper = self.lower, self.upper
        x = self._by_limits(
            u, lambda: lower + exp(u), lambda: upper - exp(u), lambda: lower + (upper - lower) * expit(u)
        )
        if x is u:
            return x, []
        return x, [self._by_limits(0.0, lambda: u, lambda: u, lambda: log(upper - lower) + u - 2.0 * softplus(u))]

    def unconstrain(self, x: Node) -> Node:
        def above() -> Any:
            return log(x - self.lower)

        def below() -> Any:
            return log(self.upper - x)

        return graph.as_node(self._by_limits(x, above, below, lambda: above() - below()))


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
