"""The Dirichlet distribution."""

from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import lgamma
from sumrule.distributions.constraints import positive, simplex
from sumrule.distributions.multivariate.base import Multivariate
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log_gamma_draw, times_log


class Dirichlet(Multivariate):
    """Probabilities that sum to 1, with mean ``alpha / sum(alpha)``."""

    stan = "dirichlet"
    support = simplex
    alpha = Parameter(positive, rank=1)

    @property
    def length(self) -> Dim:
        return self.alpha.shape[-1]

    def _log_density(self, x: Node) -> Any:
        alpha = self.alpha
        constant = lgamma(graph.total(alpha, -1)) - graph.total(lgamma(alpha), -1)
        return graph.total(times_log(alpha - 1.0, log(x)), -1) + constant

    def _random(self, stream: Node) -> Any:
        return graph.softmax(log_gamma_draw(stream, self.alpha))

    def _mean(self) -> Any:
        return self.alpha / graph.total(self.alpha, -1, keepdims=True)

    def _variance(self) -> Any:
        total = graph.total(self.alpha, -1, keepdims=True)
        return self._mean() * ((total - self.alpha) / total) / (total + 1.0)
