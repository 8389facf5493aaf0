"""The Poisson distribution."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, is_op
from sumrule.compiler.math.elementary import exp, log
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.math.incomplete import log_gammainc, log_gammaincc
from sumrule.compiler.math.saddle import log_poisson_term
from sumrule.compiler.ops import FLOAT
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import counts, nonnegative
from sumrule.distributions.discrete.counts import log_scale, or_next, poisson_draw, refined
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import times_log


def exp_of(log_mean: Node) -> Any:
    """A mean that was written log(x) is x itself, whose derivative is right at 0 too."""
    return log_mean.args[0] if is_op(log_mean, log) and graph.bounds(log_mean.args[0])[0] >= 0 else exp(log_mean)


def times_log_of(count: Any, mean: Node) -> Any:
    """count log(mean). A mean written as exposure * exp(x) needs no logarithm, and its exposure is a term apart."""
    if mean.free and is_op(mean, ops.multiply) and all(graph.bounds(factor)[0] >= 0 for factor in mean.args):
        first, second = mean.args
        if any(not factor.free or is_op(factor, exp) for factor in mean.args):
            return times_log_of(count, first) + times_log_of(count, second)
    return times_log(count, mean.args[0] if is_op(mean, exp) else log(mean))


class Poisson(Distribution):
    """Counts of independent events, with mean ``rate``. Give ``log_rate=`` for its log instead.

    >>> sr.Poisson(3).mean(), sr.Poisson(log_rate=0).mean()
    (3.0, 1.0)
    """

    stan = "poisson"
    support = counts
    rate = Parameter(nonnegative)
    log_rate = Parameter(log_scale, instead_of="rate", stan="poisson_log")

    def _log_density(self, x: Node) -> Any:
        count, rate = graph.cast(x, FLOAT), self._mean()
        textbook = times_log_of(count, rate) - rate - lgamma(count + 1.0)
        return refined(count, textbook, lambda: log_poisson_term(count, rate))

    def _log_cdf(self, x: Node) -> Any:
        return log_gammaincc(x + 1.0, self._mean())

    def _log_sf(self, x: Node) -> Any:
        return or_next(self, x + 1.0, log_gammainc(x + 1.0, self._mean()))

    def _random(self, stream: Node) -> Any:
        return poisson_draw(stream, self._mean())

    def _mean(self) -> Any:
        return self.rate if "rate" in self.parameters else exp_of(self.log_rate)

    _variance = _mean
