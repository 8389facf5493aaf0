"""The Wishart and inverse Wishart distributions of covariance matrices, and those of their Cholesky factors."""

import math
from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.math.beta import log_rising
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.math.lanes import LOG_2
from sumrule.compiler.ops import where
from sumrule.distributions.constraints import Condition, Constraint, cholesky_factor_cov, cov_matrix, positive
from sumrule.distributions.continuous.gamma import ChiSquare
from sumrule.distributions.multivariate.base import Multivariate, bartlett, log_diagonal, per_event
from sumrule.distributions.parameters import Parameter


class Covariances(Multivariate):
    """A family gives the matrix's log density in terms of its factor, and draws of the factor."""

    df: Any

    @property
    def length(self) -> Dim:
        return list(self.parameters.values())[-1].shape[-1]

    def _check(self) -> None:
        name, matrix = list(self.parameters.items())[-1]
        self.parameters[name] = self._fitted(matrix, 2, name)
        enough = Condition(self.df > self.length - 1, (self.df, self.length), "is {0:.12g} with {1:.0f} dimensions")
        self.require("df", "df to be greater than the number of dimensions less 1", enough)

    def _bartlett(self, factor: Node) -> Node:
        """One of this factor and the scale's, divided by the other: normal values under a diagonal of chi values."""
        raise NotImplementedError

    def _log_matrix_density(self, factor: Node) -> Any:
        """Through the triangle's entries, whose densities do not cancel at a large df."""
        triangle, steps, (row, column) = self._bartlett(factor), graph.iota(self.length), graph.grid(self.event_shape)
        chi, df = graph.diagonal(triangle), per_event(self.df, 1) - steps
        squares = ChiSquare.trusting(df=df)._log_density(chi * chi)
        stretch = (steps + 2.0) * log(chi) - (self.length + 1) * log_diagonal(factor)
        below = graph.total(where(row > column, triangle * triangle, 0.0), (-2, -1))
        return graph.total(squares + stretch - steps * HALF_LOG_TWO_PI, -1) - 0.5 * below

    def _random_factor(self, stream: Node) -> Node:
        raise NotImplementedError

    def _log_density(self, x: Node) -> Any:
        if self.support is cov_matrix:
            factor, holds = linalg.try_cholesky(x)
            return where(holds, self._log_matrix_density(factor), -math.inf)
        log_jacobian = graph.total((self.length - graph.iota(self.length)) * log_diagonal(x) + LOG_2, -1)
        return self._log_matrix_density(x) + log_jacobian

    def _random(self, stream: Node) -> Any:
        factor = self._random_factor(stream)
        return linalg.gram(factor) if self.support is cov_matrix else factor

    def _scale(self) -> tuple[Node, Node]:
        """The scale matrix, and the products of pairs of its diagonal entries."""
        scale = self.parameters["scale"] if "scale" in self.parameters else linalg.gram(self._factor())
        return scale, graph.outer(graph.diagonal(scale), graph.diagonal(scale))

    def _later_squares(self) -> Node:
        """For each entry of the scale's factor, the sum of squares to its right."""
        row, column = graph.grid(self.event_shape)
        return ops.square(self._factor()) @ graph.cast(row > column, ops.FLOAT)  # type: ignore[no-any-return]


def _chi_mean(df: Any) -> Any:
    return math.sqrt(2.0) * exp(log_rising(0.5 * df, 0.5))


def _times(weights: Any, moments: Any) -> Any:
    """A weight of 0 makes even an infinite moment vanish."""
    return where(ops.equal(weights, 0.0), 0.0, weights * moments)


class Wishart(Covariances):
    """Covariance matrices with mean ``df * scale``. In place of ``scale``, give its lower ``cholesky`` factor.

    >>> round(sr.Wishart(df=4, scale=np.eye(2)).logpdf(np.eye(2)), 4)
    -4.2242
    """

    stan = "wishart"
    support: Constraint = cov_matrix
    df = Parameter(positive)
    scale = Parameter(cov_matrix)
    cholesky = Parameter(cholesky_factor_cov, instead_of="scale")

    def _bartlett(self, factor: Node) -> Node:
        return linalg.solve_triangular(self._factor(), factor)

    def _column_df(self) -> Any:
        return per_event(self.df, 1) - graph.iota(self.length)

    def _random_factor(self, stream: Node) -> Node:
        return self._factor() @ bartlett(stream, self._column_df())

    def _mean(self) -> Any:
        return per_event(self.df, 2) * self._scale()[0]

    def _variance(self) -> Any:
        scale, diagonals = self._scale()
        return per_event(self.df, 2) * (scale * scale + diagonals)


class WishartCholesky(Wishart):
    """The lower Cholesky factor of a ``Wishart`` matrix, given that of its scale.

    >>> sr.WishartCholesky(4, np.eye(2)).draw(5, seed=1).shape
    (5, 2, 2)
    """

    stan = "wishart_cholesky"
    support = cholesky_factor_cov
    df = Parameter(positive)
    cholesky = Parameter(cholesky_factor_cov)

    def _mean(self) -> Any:
        return self.cholesky * graph.expand_dims(_chi_mean(self._column_df()), -2)

    def _variance(self) -> Any:
        df = graph.expand_dims(self._column_df(), -2)
        return ops.square(self.cholesky) * (df - ops.square(_chi_mean(df))) + self._later_squares()


class InverseWishart(Covariances):
    """Covariance matrices of n rows with mean ``scale / (df - n - 1)``. ``cholesky`` may stand for ``scale``.

    >>> round(sr.InverseWishart(df=4, scale=np.eye(2)).logpdf(np.eye(2)), 4)
    -4.2242
    """

    stan = "inv_wishart"
    support: Constraint = cov_matrix
    df = Parameter(positive)
    scale = Parameter(cov_matrix)
    cholesky = Parameter(cholesky_factor_cov, instead_of="scale")

    def _bartlett(self, factor: Node) -> Node:
        return linalg.solve_triangular(factor, self._factor())

    def _column_df(self) -> Any:
        return per_event(self.df, 1) - (self.length - 1 - graph.iota(self.length))

    def _random_factor(self, stream: Node) -> Node:
        divisor, upper = bartlett(stream, self._column_df()), graph.matrix_transpose(self._factor())
        return graph.matrix_transpose(linalg.solve_triangular(divisor, upper, transposed=True))

    def _spare_df(self) -> Any:
        return per_event(self.df, 2) - self.length

    def _mean(self) -> Any:
        spare, divergent = self._spare_df(), where(ops.equal(*graph.grid(self.event_shape)), math.inf, math.nan)
        return where(spare > 1.0, self._scale()[0] / (spare - 1.0), divergent)

    def _variance(self) -> Any:
        spare, (scale, diagonals) = self._spare_df(), self._scale()
        spread = (spare + 1.0) * scale * scale + (spare - 1.0) * diagonals
        finite = spread / (spare * ops.square(spare - 1.0) * (spare - 3.0))
        return where(spare > 3.0, finite, where(spare > 1.0, math.inf, math.nan))


class InverseWishartCholesky(InverseWishart):
    """The lower Cholesky factor of an ``InverseWishart`` matrix, given that of its scale.

    >>> sr.InverseWishartCholesky(4, np.eye(2)).draw(5, seed=1).shape
    (5, 2, 2)
    """

    stan = "inv_wishart_cholesky"
    support = cholesky_factor_cov
    df = Parameter(positive)
    cholesky = Parameter(cholesky_factor_cov)

    def _mean(self) -> Any:
        df, (row, column) = graph.expand_dims(self._column_df(), -2), graph.grid(self.event_shape)
        divergent = where(row > column, math.nan, _times(self.cholesky, math.inf))
        return where(df > 1.0, self.cholesky / _chi_mean(df - 1.0), divergent)

    def _variance(self) -> Any:
        df = graph.expand_dims(self._column_df(), -2)
        squares = ops.square(self.cholesky) + self._later_squares() / (df - 1.0)
        divergent = _times(graph.tril(graph.broadcast_to(1.0, self.event_shape)), where(df > 1.0, math.inf, math.nan))
        return where(df > 2.0, squares / (df - 2.0) - ops.square(self._mean()), divergent)
