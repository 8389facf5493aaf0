"""Covariance and correlation matrices and their Cholesky factors, with Stan's transforms.

The free numbers of each matrix are a vector that fills its lower triangle.
"""

from collections.abc import Sequence
from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Dim, Node, Shape
from sumrule.compiler.linalg.operands import side, square
from sumrule.compiler.linalg.symmetric import CHECKED_FACTORS, is_mirrored
from sumrule.compiler.math.elementary import asinh, exp, log, softplus, tanh
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import sqrt, where
from sumrule.compiler.rules import Rule
from sumrule.distributions.constraints.base import TOLERANCE, Condition, Constraint
from sumrule.distributions.constraints.scalars import positive, real
from sumrule.errors import ModelError


def _triangle(rows: Any) -> Any:
    """How many entries lie below the diagonal in the first ``rows`` rows."""
    return ops.quotient(graph.as_node(rows * (rows - 1)), 2)


def _spread(parts: Sequence[Node], positions: Any) -> Node:
    """Matrices of the entries at ``positions`` in the joined vectors. The position after the last gives 0."""
    zero = graph.broadcast_to(0.0, (*parts[0].shape[:-1], 1))
    return graph.take(graph.concatenate([*parts, zero], -1), positions, -1, trusted=True)


def _collect(x: Any, positions: Any, count: Dim) -> Node:
    """The vectors of ``count`` numbers that ``_spread`` makes these matrices of."""
    entries = graph.moveaxis(graph.moveaxis(x, -1, 0), -1, 0)
    vectors = graph.scatter(graph.broadcast_to(0.0, (count + 1, *entries.shape[2:])), [positions], entries)
    return graph.moveaxis(graph.section(vectors, 0, count), 0, -1)


class CholeskyFactorCov(Constraint):
    """Filled by rows, with logs on the diagonal. There may be more rows than columns."""

    rank = 2

    def __str__(self) -> str:
        return "lower triangular with a positive diagonal"

    def conditions(self, x: Node) -> list[Condition]:
        if x in CHECKED_FACTORS:
            return []
        row, column = graph.grid(_tall(x.shape))
        allowed = (row > column) | where(row < column, ops.equal(x, 0.0), x > 0.0)
        return [*real.conditions(x), Condition(allowed, (x,))]

    def free_shape(self, shape: Shape) -> Shape:
        rows, columns = _tall(shape)
        return (*shape[:-2], graph.as_dim(rows * columns - _triangle(columns)))

    def _position(self, row: Node, column: Node, columns: Dim) -> Any:
        return where(row < columns, _triangle(row + 1), row * columns - _triangle(columns)) + column

    def factor(self, u: Node, shape: Shape) -> tuple[Node, Node]:
        """The factor, and the logs of its diagonal."""
        (row, column), columns, count = graph.grid(shape[-2:]), shape[-1], u.shape[-1]
        steps = graph.iota(columns)
        logs = graph.take(u, self._position(steps, steps, columns), -1, trusted=True)
        elsewhere = count + where(row < column, columns, column)
        return _spread([u, exp(logs)], where(row > column, self._position(row, column, columns), elsewhere)), logs

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        x, logs = self.factor(u, shape)
        return x, [logs]

    def unconstrain(self, x: Node) -> Node:
        (row, column), count = graph.grid(x.shape[-2:]), self.free_shape(x.shape)[-1]
        positions = where(row < column, count, self._position(row, column, x.shape[-1]))
        return _collect(where(row > column, x, log(x)), positions, count)


def _tall(shape: Shape) -> Shape:
    (rows, columns), span = shape[-2:], graph.current_span()
    message = "A Cholesky factor cannot have fewer rows than columns, but got {:.0f} rows and {:.0f} columns."
    rule = Rule(lambda _, lengths: ModelError(message.format(*lengths), span), fatal=True)
    enough = True if rows is columns else graph.as_node(rows) >= columns
    return graph.as_dim(graph.require(rows, enough, rule, rows, columns)), columns


def _unscaled(x: Node) -> Node:
    """The unknown matrix of which ``x`` is sure to be a positive multiple, or else ``x`` itself."""
    orders = [x.args, x.args[::-1]] if graph.is_op(x, ops.multiply) else [x.args] if graph.is_op(x, ops.divide) else []
    for matrix, multiple in orders:
        if matrix.free and matrix.shape == x.shape and all(length == 1 for length in multiple.shape[-2:]):
            holds = positive.holds(multiple)
            return matrix if not holds.free and holds.value.all() else x
    return x


class CovMatrix(Constraint):
    """The product of a ``cholesky_factor_cov`` and its transpose."""

    rank = 2

    def __str__(self) -> str:
        return "symmetric and positive definite"

    def conditions(self, x: Node) -> list[Condition]:
        if (matrix := _unscaled(x)) is not x:
            return self._open_conditions(matrix)
        definite = Condition(linalg.try_cholesky(x)[1], (), "is not" if x.free else "is singular or indefinite", 2)
        if x.free:  # Factoring tests all the rest too.
            return [definite]
        mirrored = graph.matrix_transpose(square(x))
        symmetric = Condition(is_mirrored(x), (x, mirrored), "is {0:.12g} and its mirror image is {1:.12g}")
        return [*real.conditions(x), symmetric, definite]

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], graph.as_dim(_triangle(side(shape) + 1)))

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        factor, logs = cholesky_factor_cov.factor(u, shape)
        return linalg.gram(factor), [(shape[-1] + 1 - graph.iota(shape[-1])) * logs + LOG_2]

    def unconstrain(self, x: Node) -> Node:
        return cholesky_factor_cov.unconstrain(linalg.cholesky(x))


def _from_partials(u: Node, positions: Any, shape: Shape) -> tuple[Node, Node]:
    """The factor whose partial correlations are tanh(u), and log(1 - tanh(u)^2) in the same places.

    Each entry takes its share of the length that its row has left, which is kept in logs so that it never cancels.
    """
    row, column = graph.grid(shape[-2:])
    positions = where(row > column, positions, u.shape[-1])
    shrinkage = _spread([2.0 * (LOG_2 - abs(u) - softplus(-2.0 * abs(u)))], positions)
    shares = where(ops.equal(row, column), 1.0, _spread([tanh(u)], positions))
    return shares * exp(0.5 * (graph.cumsum(shrinkage) - shrinkage)), shrinkage


def _to_partials(factor: Node, positions: Any) -> Node:
    (row, column), count = graph.grid(factor.shape[-2:]), graph.as_dim(_triangle(factor.shape[-1]))
    from_here = graph.flip(graph.cumsum(graph.flip(factor * factor)))
    steps = graph.iota(factor.shape[-1])
    after = graph.take(from_here, ops.minimum(steps + 1, factor.shape[-1] - 1), -1, trusted=True)
    return _collect(asinh(factor / sqrt(after)), where(row > column, positions, count), count)


class CholeskyFactorCorr(Constraint):
    """From partial correlations, filled by rows."""

    rank = 2

    def __str__(self) -> str:
        return "lower triangular with a positive diagonal and rows of length 1"

    def limits(self) -> tuple[float, float]:
        return -1.0, 1.0

    def implies(self, other: Constraint) -> bool:
        return other in (self, cholesky_factor_cov)

    def conditions(self, x: Node) -> list[Condition]:
        squared = graph.total(x * x, -1)
        unit = Condition(abs(squared - 1.0) <= TOLERANCE, (sqrt(squared),), "has length {0:.12g}", 1)
        return [*cholesky_factor_cov.conditions(square(x)), unit]

    def free_shape(self, shape: Shape) -> Shape:
        return (*shape[:-2], graph.as_dim(_triangle(side(shape))))

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        row, column = graph.grid(shape[-2:])
        x, shrinkage = _from_partials(u, _triangle(row) + column, shape)
        return x, [0.5 * (row - column + 1) * shrinkage]

    def unconstrain(self, x: Node) -> Node:
        row, column = graph.grid(x.shape[-2:])
        return _to_partials(x, _triangle(row) + column)


def _by_columns(shape: Shape) -> Any:
    row, column = graph.grid(shape[-2:])
    return column * shape[-1] - _triangle(column + 2) + row


class CorrMatrix(Constraint):
    """From partial correlations, filled by columns."""

    rank = 2

    def __str__(self) -> str:
        return "symmetric and positive definite, with ones on its diagonal"

    def limits(self) -> tuple[float, float]:
        return -1.0, 1.0

    def implies(self, other: Constraint) -> bool:
        return other in (self, cov_matrix)

    def conditions(self, x: Node) -> list[Condition]:
        unit = ops.not_equal(*graph.grid(x.shape[-2:])) | (abs(x - 1.0) <= TOLERANCE)
        return [Condition(unit, (x,)), *cov_matrix.conditions(x)]

    def free_shape(self, shape: Shape) -> Shape:
        return cholesky_factor_corr.free_shape(shape)

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        row, column = graph.grid(shape[-2:])
        factor, shrinkage = _from_partials(u, _by_columns(shape), shape)
        return where(ops.equal(row, column), 1.0, linalg.gram(factor)), [0.5 * (shape[-1] - column) * shrinkage]

    def unconstrain(self, x: Node) -> Node:
        return _to_partials(linalg.cholesky(x), _by_columns(x.shape))


cholesky_factor_cov = CholeskyFactorCov()
cholesky_factor_corr = CholeskyFactorCorr()
cov_matrix = CovMatrix()
corr_matrix = CorrMatrix()
