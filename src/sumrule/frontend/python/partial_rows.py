"""Multivariate normal rows of which only some elements were observed.

With an identity matrix in the place of the missing elements' covariances, every row keeps its length, and rows with
one pattern of gaps share a Cholesky factor.
"""

import numpy as np

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.distributions import MultivariateNormal


class PartialRows:
    """The rows of ``recorded`` that have gaps."""

    def __init__(self, family: MultivariateNormal, recorded: Node, missing: Array) -> None:
        self._rows = missing.any(-1)
        chosen = np.nonzero(self._rows) if self._rows.ndim else ()
        self._family, self._seen = family.take(self._rows.shape, chosen), ~missing[self._rows]
        self._values = graph.reshape(graph.gather(recorded, chosen), self._seen.shape)
        name, matrix = list(self._family.parameters.items())[-1]
        if name != "covariance":
            matrix = linalg.gram(matrix) if name == "cholesky" else linalg.inverse_factored(linalg.cholesky(matrix))
        patterns, pattern_of = np.unique(self._seen, axis=0, return_inverse=True)
        if matrix.ndim > 2:
            patterns, pattern_of = self._seen, np.arange(len(self._seen))
        masked = ops.where(patterns[:, :, None] & patterns[:, None, :], matrix, graph.eye(missing.shape[-1]))
        factors = linalg.cholesky(graph.broadcast_to(masked, (*patterns.shape, missing.shape[-1])))
        self._covariance, self._factors = matrix, graph.gather(factors, [pattern_of.ravel()])

    def _observed(self, x: Node) -> Node:
        return graph.as_node(ops.where(self._seen, x, 0.0))

    def log_density(self, complete: Node) -> Node:
        """That of every row's observed elements, given ``complete``, which is right for the rows without gaps."""
        family = MultivariateNormal.trusting(loc=self._observed(self._family.loc), cholesky=self._factors)
        partial = family.log_density(self._observed(self._values)) + (~self._seen).sum(-1) * HALF_LOG_TWO_PI
        position = np.maximum(np.cumsum(self._rows) - 1, 0).reshape(self._rows.shape)
        return graph.as_node(ops.where(self._rows, graph.gather(partial, [position]), complete))

    def draw(self, stream: Node) -> Node:
        """The gaps in row order: a draw of whole rows, moved by the regression on how far it is from what was seen."""
        whole = self._family.random(stream, self._seen.shape)
        misses = graph.expand_dims(self._observed(self._values - whole), -1)
        moves = self._covariance @ linalg.solve_factored(self._factors, misses)
        return graph.gather(whole + graph.reshape(moves, whole.shape), np.nonzero(~self._seen))
