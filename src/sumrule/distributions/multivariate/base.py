"""What the families of vectors and matrices share."""

from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.graph.payloads import GAMMA, NORMAL
from sumrule.compiler.linalg.operands import agreed, with_lengths
from sumrule.compiler.math.elementary import log
from sumrule.distributions.base import Distribution


class Multivariate(Distribution):
    """Values whose event axes all have one ``length``."""

    @property
    def length(self) -> Dim:
        raise NotImplementedError

    @property
    def event_shape(self) -> graph.Shape:
        return (self.length,) * self.support.rank

    def log_density(self, x: Any) -> Node:
        node, rank = graph.as_node(x), self.support.rank
        if node.ndim >= rank and self.fits_event(node.shape[-rank:]):
            node = self._fitted(node, rank, "its values")
        return super().log_density(node)

    def _fitted(self, node: Node, rank: int, name: str) -> Node:
        """An array whose last ``rank`` axes must have the family's length, if only at run time."""
        length, message = self.length, f"{self.name} has {{1:.0f}} dimensions, but an axis of {name} has {{0:.0f}}."
        return with_lengths(node, *(agreed(dim, length, message) for dim in node.shape[-rank:]))

    def _factor(self) -> Node:
        """The lower Cholesky factor of the family's matrix, which is its last parameter."""
        name, matrix = list(self.parameters.items())[-1]
        return matrix if name == "cholesky" else linalg.cholesky(matrix, name)


def log_diagonal(factor: Node) -> Node:
    return graph.as_node(log(graph.diagonal(factor)))


def per_event(x: Any, rank: int) -> Node:
    """A batch of scalars, with axes that broadcast against an event."""
    return graph.expand_dims(x, -1, rank)


def bartlett(stream: Node, df: Any) -> Node:
    """Lower triangles of standard normal draws, under a diagonal of chi draws with these degrees of freedom."""
    rows = graph.take(stream, 0, -1, trusted=True)
    row, column = graph.grid(stream.shape[-2:])
    diagonal = per_event(ops.sqrt(2.0 * graph.random(GAMMA, rows, 0.5 * df)), 1)
    return graph.as_node(ops.where(row > column, graph.random(NORMAL, stream), ops.where(row < column, 0.0, diagonal)))
