"""Lewandowski, Kurowicka and Joe's distribution of correlation matrices, and that of their Cholesky factors."""

import math
from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.math.beta import lbeta, log_rising
from sumrule.compiler.math.elementary import exp, log1p
from sumrule.compiler.ops import where
from sumrule.distributions.constraints import cholesky_factor_corr, corr_matrix, counts, positive
from sumrule.distributions.multivariate.base import Multivariate, bartlett, log_diagonal, per_event
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import with_value
from sumrule.errors import ModelError


class Correlations(Multivariate):
    dim = Parameter(counts)
    eta = Parameter(positive, default=1.0)

    @property
    def length(self) -> Dim:
        return graph.as_dim(self.dim)

    def _check(self) -> None:
        if self.dim.shape:
            message = f"{self.name} needs dim to be one number, but it has shape {self.dim.shape}."
            raise ModelError(message, graph.current_span())

    def _row_shapes(self) -> Any:
        """For each row of the factor: its last entry squared is beta, with this as the first shape."""
        return per_event(self.eta, 1) + 0.5 * (self.length - 1 - graph.iota(self.length))

    def _log_volume(self) -> Node:
        """The k partial correlations of one column are symmetric beta variables, independent of all others."""
        k = graph.iota(ops.maximum(self.length - 1, 0)) + 1.0
        return graph.total(k * lbeta(per_event(self.eta, 1) + 0.5 * (k - 1.0), 0.5), -1)

    def _random_factor(self, stream: Node) -> Any:
        rows = bartlett(stream, 2.0 * self._row_shapes())
        return rows / ops.sqrt(graph.total(rows * rows, -1, keepdims=True))

    def _off_diagonal_variance(self) -> Any:
        return 1.0 / (2.0 * per_event(self.eta, 2) + (self.length - 1))


class LKJ(Correlations):
    """Correlation matrices of ``dim`` rows. All are equally likely at ``eta = 1``; more favours weak correlations.

    >>> sr.LKJ(3, 2.0).draw(5, seed=1).shape
    (5, 3, 3)
    """

    stan = "lkj_corr"
    support = corr_matrix

    def _log_density(self, x: Node) -> Any:
        factor, holds = linalg.try_cholesky(x)
        row, column = graph.grid(self.event_shape)
        # A diagonal entry near 1 has lost the digits that a large eta magnifies. The rest of its row has them.
        rest, logs = graph.total(where(row > column, factor * factor, 0.0), -1), 2.0 * log_diagonal(factor)
        weight = (self.eta - 1.0) * graph.total(with_value(logs, where(rest < 0.5, log1p(-rest), logs)), -1)
        return where(holds, weight, -math.inf) - self._log_volume()

    def _random(self, stream: Node) -> Any:
        return where(ops.equal(*graph.grid(self.event_shape)), 1.0, linalg.gram(self._random_factor(stream)))

    def _mean(self) -> Any:
        return graph.eye(self.length)

    def _variance(self) -> Any:
        return (1.0 - graph.eye(self.length)) * self._off_diagonal_variance()


class LKJCholesky(Correlations):
    """The lower Cholesky factor of an ``LKJ`` matrix, which is faster to sample than the matrix.

    >>> sr.LKJCholesky(3, 2.0).draw(5, seed=1).shape
    (5, 3, 3)
    """

    stan = "lkj_corr_cholesky"
    support = cholesky_factor_corr

    def _log_density(self, x: Node) -> Any:
        return graph.total(2.0 * (self._row_shapes() - 1.0) * log_diagonal(x), -1) - self._log_volume()

    def _random(self, stream: Node) -> Any:
        return self._random_factor(stream)

    def _diagonal_moments(self) -> tuple[Any, Any]:
        shapes, both = self._row_shapes(), per_event(self.eta, 1) + 0.5 * (self.length - 1)
        return exp(log_rising(shapes, 0.5) - log_rising(both, 0.5)), shapes / both

    def _mean(self) -> Any:
        return graph.diagonal_matrix(self._diagonal_moments()[0])

    def _variance(self) -> Any:
        (mean, mean_square), (row, column) = self._diagonal_moments(), graph.grid(self.event_shape)
        diagonal = graph.diagonal_matrix(ops.maximum(mean_square - mean * mean, 0.0))
        return where(row > column, self._off_diagonal_variance(), diagonal)
