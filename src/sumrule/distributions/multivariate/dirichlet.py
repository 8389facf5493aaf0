"""The Dirichlet distribution."""

from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Dim, Node
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import lgamma
from sumrule.distributions.constraints import positive, simplex
from sumrule.distributions.multivariate.base import Multivariate, per_event
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import is_moderate, log_gamma_density, log_gamma_draw, log_gamma_peak, times_log


class Dirichlet(Multivariate):
    """Probabilities that sum to 1, with mean ``alpha / sum(alpha)``.

    >>> sr.Dirichlet(alpha=[1, 1, 2]).mean().round(4).tolist()
    [0.25, 0.25, 0.5]
    """

    stan = "dirichlet"
    support = simplex
    alpha = Parameter(positive, rank=1)

    @property
    def length(self) -> Dim:
        return self.alpha.shape[-1]

    def _log_density(self, x: Node) -> Any:
        alpha, total = self.alpha, graph.total(self.alpha, -1)
        if is_moderate(alpha):
            constant = lgamma(total) - graph.total(lgamma(alpha), -1)
            return graph.total(times_log(alpha - 1.0, log(x)), -1) + constant
        # Gamma values of rate sum(alpha), given that their sum is 1.
        return graph.total(log_gamma_density(x, alpha, per_event(total, 1) / alpha), -1) - log_gamma_peak(total)

    def _random(self, stream: Node) -> Any:
        return graph.softmax(log_gamma_draw(stream, self.alpha))

    def _mean(self) -> Any:
        return self.alpha / graph.total(self.alpha, -1, keepdims=True)

    def _variance(self) -> Any:
        total = graph.total(self.alpha, -1, keepdims=True)
        return self._mean() * ((total - self.alpha) / total) / (total + 1.0)
