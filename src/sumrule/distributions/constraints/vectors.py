"""Sets of vectors, and of matrices made of such vectors, with Stan's transforms."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import FLOAT, sqrt, where
from sumrule.distributions.constraints.base import TOLERANCE, Condition, Constraint
from sumrule.distributions.constraints.scalars import Interval, nonnegative, real


def _shorter(shape: Shape, *axes: int) -> Shape:
    return tuple(graph.as_dim(dim - 1) if axis in axes else dim for axis, dim in enumerate(shape, -len(shape)))


def _previous(x: Node) -> Node:
    """Each element's predecessor on the last axis; the first stands for its own."""
    position = graph.iota(x.shape[-1])
    return graph.take(x, where(position > 0, position - 1, 0), -1, trusted=True)


def _sums_to(x: Node, target: float, axis: int = -1, rank: int = 1, part: str = "") -> Condition:
    """The worst of the sums along ``axis`` speaks for the last ``rank`` axes."""
    sums = graph.total(x, axis)
    if rank == 1:
        return Condition(abs(sums - target) <= TOLERANCE, (sums,), "sums to {0:.12g}", rank)
    miss = graph.largest(abs(sums - target), -1)
    return Condition(miss <= TOLERANCE, (miss,), f"has a {part} whose sum is off by {{0:.3g}}", rank)


class RealVector(Interval):
    """Finite numbers that belong together along the last axis."""

    rank = 1


class OrderedVector(Constraint):
    """Increasing vectors whose elements lie in one interval."""

    rank = 1

    def __init__(self, elements: Interval = real) -> None:
        self.elements = elements

    def __str__(self) -> str:
        return "increasing" if self.elements is real else f"increasing and {self.elements}"

    def limits(self) -> tuple[float, float]:
        return self.elements.limits()

    def implies(self, other: Constraint) -> bool:
        return isinstance(other, OrderedVector) and (other.elements is real or self.elements.implies(other.elements))

    def conditions(self, x: Node) -> list[Condition]:
        rises = (x > _previous(x)) | (graph.iota(x.shape[-1]) < 1)
        return [*self.elements.conditions(x), Condition(rises, (x, _previous(x)), "is {0:.12g}, after {1:.12g}")]

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        later = graph.iota(shape[-1]) > 0
        if self.elements.limits()[1] == math.inf:
            first, terms = self.elements.constrain(u, shape)
            jacobian = where(later, u, sum(terms, graph.constant(0.0)))
            return graph.cumsum(where(later, exp(u), first)), [jacobian]
        # Below an upper limit, increasing free numbers go through the interval's transform, turned to increase.
        increasing = graph.cumsum(where(later, exp(u), u))
        x, terms = self.elements.constrain(self._direction() * increasing, shape)
        return x, [where(later, u, 0.0), *terms]

    def unconstrain(self, x: Node) -> Node:
        free = self._direction() * self.elements.unconstrain(x)
        increasing = x if self.elements.limits()[1] == math.inf else free
        return graph.as_node(where(graph.iota(x.shape[-1]) > 0, log(increasing - _previous(increasing)), free))

    def _direction(self) -> Any:
        return where(ops.is_finite(self.elements.upper) & ~ops.is_finite(self.elements.lower), -1.0, 1.0)


def _from_helmert(u: Node, axis: int = -1) -> Node:
    """The vector with sum 0 and one more element whose coordinates in Helmert's orthonormal basis are ``u``."""
    u = graph.moveaxis(u, axis, -1)
    n = graph.iota(u.shape[-1]) + 1.0
    weights = u * (1.0 / sqrt(n * (n + 1.0)))
    zero = graph.broadcast_to(0.0, (*u.shape[:-1], 1))
    later = graph.total(weights, -1, keepdims=True) - graph.cumsum(graph.concatenate([zero, weights], -1))
    return graph.moveaxis(later - graph.concatenate([zero, n * weights], -1), -1, axis)


def _to_helmert(x: Node, axis: int = -1) -> Node:
    """Coordinates in Helmert's basis, which do not change when a number is added to every element."""
    x = graph.moveaxis(x, axis, -1)
    length = x.shape[-1] - 1
    n = graph.iota(length) + 1.0
    contrasts = graph.section(graph.cumsum(x), 0, length, -1) - n * graph.section(x, 1, length, -1)
    return graph.moveaxis(contrasts / sqrt(n * (n + 1.0)), -1, axis)


class SumToZeroVector(Constraint):
    rank = 1

    def __str__(self) -> str:
        return "a vector that sums to 0"

    def conditions(self, x: Node) -> list[Condition]:
        return [_sums_to(x, 0.0)]

    def free_shape(self, shape: Shape) -> Shape:
        return _shorter(shape, -1)

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        return _from_helmert(u), []

    def unconstrain(self, x: Node) -> Node:
        return _to_helmert(x)


def _rolled(x: Node, shift: int) -> Node:
    """``np.roll`` by one place either way, on both of the last two axes."""
    for axis in (-1, -2):
        length = x.shape[axis]
        x = graph.take(x, ops.remainder(graph.iota(length) + (length - shift), length), axis, trusted=True)
    return x


class SumToZeroMatrix(Constraint):
    """Helmert's basis on both axes. Stan's code, unlike its manual, moves the first row and column to the end."""

    rank = 2

    def __str__(self) -> str:
        return "a matrix whose rows and columns sum to 0"

    def conditions(self, x: Node) -> list[Condition]:
        return [_sums_to(x, 0.0, -1, 2, "row"), _sums_to(x, 0.0, -2, 2, "column")]

    def free_shape(self, shape: Shape) -> Shape:
        return _shorter(shape, -1, -2)

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        return _rolled(_from_helmert(_from_helmert(u), -2), -1), []

    def unconstrain(self, x: Node) -> Node:
        return _to_helmert(_to_helmert(_rolled(x, 1)), -2)


class Simplex(Constraint):
    """Probabilities along ``axis``, by the isometric log-ratio transform."""

    rank = 1
    axis = -1

    def __str__(self) -> str:
        return "probabilities that sum to 1"

    def limits(self) -> tuple[float, float]:
        return 0.0, 1.0

    def implies(self, other: Constraint) -> bool:
        return self is other or (self.axis == -1 and other is simplex)

    def conditions(self, x: Node) -> list[Condition]:
        part = "row" if self.axis == -1 else "column"
        return [*nonnegative.conditions(x), _sums_to(x, 1.0, self.axis, self.rank, part)]

    def free_shape(self, shape: Shape) -> Shape:
        return _shorter(shape, self.axis)

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        logs, size = graph.log_softmax(_from_helmert(u, self.axis), self.axis), graph.cast(shape[self.axis], FLOAT)
        return exp(logs), [logs + 0.5 * log(size) / size]

    def unconstrain(self, x: Node) -> Node:
        return _to_helmert(log(x), self.axis)


class RowStochastic(Simplex):
    rank = 2

    def __str__(self) -> str:
        return "a matrix of probabilities whose rows sum to 1"


class ColumnStochastic(Simplex):
    rank = 2
    axis = -2

    def __str__(self) -> str:
        return "a matrix of probabilities whose columns sum to 1"


class UnitVector(Constraint):
    """The direction of the free numbers. In place of a Jacobian, their length gets a chi distribution."""

    rank = 1

    def __str__(self) -> str:
        return "a vector of length 1"

    def limits(self) -> tuple[float, float]:
        return -1.0, 1.0

    def conditions(self, x: Node) -> list[Condition]:
        squared = graph.total(x * x, -1)
        return [Condition(abs(squared - 1.0) <= TOLERANCE, (sqrt(squared),), "has length {0:.12g}", 1)]

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        squared, half = graph.total(u * u, -1, keepdims=True), 0.5 * graph.as_node(shape[-1])
        return u / sqrt(squared), [-0.5 * squared - ((half - 1.0) * LOG_2 + lgamma(half))]

    def unconstrain(self, x: Node) -> Node:
        return x


real_vector = RealVector()
ordered = OrderedVector()
positive_ordered = OrderedVector(nonnegative)
simplex = Simplex()
row_stochastic = RowStochastic()
column_stochastic = ColumnStochastic()
sum_to_zero_vector = SumToZeroVector()
sum_to_zero_matrix = SumToZeroMatrix()
unit_vector = UnitVector()
