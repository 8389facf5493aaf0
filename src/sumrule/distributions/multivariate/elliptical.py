"""The multivariate normal and Student t distributions."""

import math
from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.compiler.math.beta import log_rising_excess
from sumrule.compiler.math.elementary import exp, log, log1p
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.ops import where
from sumrule.distributions.constraints import cholesky_factor_cov, cov_matrix, positive, real, real_vector
from sumrule.distributions.multivariate.base import Multivariate, log_diagonal, per_event
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log_gamma_draw

_SMALL_UNIT = 2.0**-520  # Any float, in this unit, can be squared.


def _by_columns(change: Callable[[Node, Node], Node], matrix: Node, vectors: Node) -> Node:
    """``change(matrix, columns)`` for each vector. Those that share a matrix are the columns of one call."""
    batch, length = graph.broadcast_shapes(matrix.shape[:-2], vectors.shape[:-1]), matrix.shape[-1]
    padded = (1,) * (len(batch) + 2 - matrix.ndim) + matrix.shape[:-2]
    own, shared = ([axis for axis, dim in enumerate(padded) if (dim == 1) is is_one] for is_one in (False, True))
    order, stack = [*own, len(batch), *shared], [batch[axis] for axis in own]
    arranged = graph.transpose(graph.broadcast_to(vectors, (*batch, length)), order)
    columns = graph.reshape(arranged, (*stack, length, graph.count(arranged, range(len(own) + 1, len(order)))))
    changed = change(graph.reshape(matrix, (*stack, length, length)), columns)
    return graph.transpose(graph.reshape(changed, arranged.shape), [order.index(axis) for axis in sorted(order)])


class Elliptical(Multivariate):
    """``loc`` plus a matrix times a vector that has no preferred direction. One number as ``loc`` serves all axes."""

    support = real_vector

    @property
    def length(self) -> Dim:
        return list(self.parameters.values())[-1].shape[-1]

    def _checked(self, parameter: Parameter, node: Node) -> Node:
        if parameter.name == "loc" and not node.shape:
            return real.require(graph.cast(node, ops.FLOAT), self.name, "loc")
        return super()._checked(parameter, node)

    def _check(self) -> None:
        (name, matrix), loc = list(self.parameters.items())[-1], self.parameters["loc"]
        self.parameters[name] = self._fitted(matrix, 2, name)
        self.parameters["loc"] = self._fitted(loc, 1, "loc") if loc.shape else graph.broadcast_to(loc, self.event_shape)

    def _whitened(self, x: Node) -> Node:
        whiten = _times_transpose if "precision" in self.parameters else linalg.solve_triangular
        return _by_columns(whiten, self._factor(), x - self.parameters["loc"])

    def _log_normal_constant(self) -> Any:
        half_log_determinant = graph.total(log_diagonal(self._factor()), -1)
        signed = half_log_determinant if "precision" in self.parameters else -half_log_determinant
        return signed - self.length * HALF_LOG_TWO_PI

    def _normal_noise(self, stream: Node) -> Node:
        colour = _over_transpose if "precision" in self.parameters else graph.matmul
        return _by_columns(colour, self._factor(), graph.random(NORMAL, stream))

    def _normal_variance(self) -> Node:
        factor = self._factor()
        factor = _over_transpose(factor, graph.eye(self.length)) if "precision" in self.parameters else factor
        return graph.total(factor * factor, -1)


def _times_transpose(factor: Node, columns: Node) -> Node:
    return graph.matrix_transpose(factor) @ columns


def _over_transpose(factor: Node, columns: Node) -> Node:
    return linalg.solve_triangular(factor, columns, transposed=True)


class MultivariateNormal(Elliptical):
    """Correlated normal values. In place of the covariance, give its lower ``cholesky`` factor or its inverse.

    >>> MultivariateNormal([0.0, 0.0], [[4.0, 1.0], [1.0, 9.0]]).sd()
    array([2., 3.])
    """

    stan = "multi_normal"
    loc = Parameter(real, rank=1)
    covariance = Parameter(cov_matrix)
    cholesky = Parameter(cholesky_factor_cov, instead_of="covariance", stan="multi_normal_cholesky")
    precision = Parameter(cov_matrix, instead_of="covariance", stan="multi_normal_prec")

    def _log_density(self, x: Node) -> Any:
        return -0.5 * graph.total(ops.square(self._whitened(x)), -1) + self._log_normal_constant()

    def _random(self, stream: Node) -> Any:
        return self.loc + self._normal_noise(stream)

    def _mean(self) -> Any:
        return self.loc

    def _variance(self) -> Any:
        return self._normal_variance()


class MultivariateStudentT(Elliptical):
    """Correlated values with heavy tails. The covariance is ``scale * df / (df - 2)``, for a matrix ``scale``.

    >>> round(sr.MultivariateStudentT(df=3, loc=[0, 0], scale=np.eye(2)).logpdf([0, 0]), 4)
    -1.8379
    """

    stan = "multi_student_t"
    df = Parameter(positive)
    loc = Parameter(real, rank=1)
    scale = Parameter(cov_matrix)
    cholesky = Parameter(cholesky_factor_cov, instead_of="scale", stan="multi_student_t_cholesky")

    def _log_density(self, x: Node) -> Any:
        df, half_length = self.df, 0.5 * graph.as_node(self.length)
        white = self._whitened(x)
        near, far = (graph.total(ops.square(white * unit), -1) * (1.0 / df) for unit in (1.0, _SMALL_UNIT))
        is_near = near < 1e300
        spread = where(is_near, log1p(near), log(far) - 2.0 * math.log(_SMALL_UNIT))
        fall = (0.5 * df + half_length) * spread
        return self._log_normal_constant() + log_rising_excess(0.5 * df, half_length) - fall

    def _random(self, stream: Node) -> Any:
        half = 0.5 * self.df
        log_precision = log_gamma_draw(graph.take(stream, 0, -1, trusted=True), half) - log(half)
        return self.loc + per_event(exp(-0.5 * log_precision), 1) * self._normal_noise(stream)

    def _mean(self) -> Any:
        return where(per_event(self.df, 1) > 1.0, self.loc, math.nan)

    def _variance(self) -> Any:
        df = per_event(self.df, 1)
        return where(df > 2.0, self._normal_variance() * df / (df - 2.0), where(df > 1.0, math.inf, math.nan))
