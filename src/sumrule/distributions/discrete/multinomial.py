"""Vectors of counts, one a category."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.graph.payloads import BINOMIAL
from sumrule.compiler.math.beta import log_rising
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.math.saddle import deviance, factorial_excess
from sumrule.compiler.ops import FLOAT, INT, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, Constraint, counts, positive, simplex
from sumrule.distributions.discrete.categorical import Shares
from sumrule.distributions.discrete.counts import log_scale, refined
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log_gamma_draw, times_log, with_value
from sumrule.errors import ModelError


class CountVector(Constraint):
    """Counts along the last axis, which sum to ``total`` if one is given."""

    rank = 1
    discrete = True

    def __init__(self, total: Node | None) -> None:
        self.total = total

    def __str__(self) -> str:
        return "counts" if self.total is None else "counts that sum to n"

    def limits(self) -> tuple[float, float]:
        return 0.0, counts.limits()[1] if self.total is None else graph.bounds(self.total)[1]

    def conditions(self, x: Node) -> list[Condition]:
        if self.total is None:
            return counts.conditions(x)
        found = graph.total(x, -1)
        sums = Condition(ops.equal(found, self.total), (found, self.total), "sums to {0:.12g}, not {1:.12g}", 1)
        return [*counts.conditions(x), sums]


def _log_coefficient(x: Node) -> Any:
    return lgamma(graph.total(x, -1) + 1.0) - graph.total(lgamma(x + 1.0), -1)


def _log_multinomial_term(x: Any, p: Any) -> Any:
    """The multinomial probability of real counts, in the saddle-point form."""
    n = graph.total(x, -1)
    mean = graph.expand_dims(n, -1) * p
    misfit = where(x > 0.0, factorial_excess(x) + deviance(x, mean, mean - x), mean)
    return factorial_excess(n) - graph.total(misfit, -1)


def _multinomial_draw(stream: Node, n: Node, p: Node) -> Node:
    """From the last category down, each takes a binomial share of the trials that are left."""
    size, rows = p.shape[-1], stream.shape[:-1]
    step, left = graph.step_variable(size), graph.variable("left", rows, INT)
    share = where(p > 0.0, ops.minimum(p / graph.cumsum(p), 1.0), 0.0)
    chance, source = graph.take(share, size - 1 - step, -1, trusted=True), graph.take(stream, 0, -1, trusted=True)
    (history,) = graph.scan(size, step, [left], [n], [left - graph.random(BINOMIAL, source, left, chance)])
    steps = size - 1 - graph.iota(size)
    return graph.moveaxis(graph.gather(history, [steps]) - graph.gather(history, [steps + 1]), 0, -1)


class _Tally(Distribution):
    """The number of trials ``n`` may be left out where only the probability of given counts is needed."""

    @property
    def support(self) -> CountVector:
        return CountVector(self.parameters.get("n"))

    def _trials(self) -> Node:
        if "n" not in self.parameters:
            message = f"{self.name} has no draws, mean or standard deviation without its number of trials."
            raise ModelError(message, graph.current_span(), f"Write {self.name}(..., n=...).")
        return self.parameters["n"]


class Multinomial(Shares, _Tally):
    """How many of ``n`` trials fall in each category, with probabilities ``p`` or log weights ``logit=``.

    >>> round(sr.Multinomial([0.5, 0.5]).logpdf([1, 1]), 4)
    -0.6931
    """

    stan = "multinomial"
    p = Parameter(simplex)
    n = Parameter(counts, default=None)
    logit = Parameter(log_scale, rank=1, instead_of="p", stan="multinomial_logit")

    @property
    def event_shape(self) -> Shape:
        return self._given().shape[-1:]

    def _log_density(self, x: Node) -> Any:
        x = graph.cast(x, FLOAT)
        textbook = _log_coefficient(x) + graph.total(times_log(x, self.log_probabilities()), -1)
        return refined(
            graph.total(x, -1), textbook, lambda: with_value(textbook, _log_multinomial_term(x, self.probabilities()))
        )

    def _random(self, stream: Node) -> Any:
        return _multinomial_draw(stream, self._trials(), self.probabilities())

    def _mean(self) -> Any:
        return graph.expand_dims(self._trials(), -1) * self.probabilities()

    def _variance(self) -> Any:
        return self._mean() * (1.0 - self.probabilities())


class DirichletMultinomial(_Tally):
    """Multinomial counts of ``n`` trials whose probabilities are drawn from Dirichlet(``alpha``).

    >>> round(sr.DirichletMultinomial([1, 1]).logpdf([1, 1]), 4)
    -1.0986
    """

    stan = "dirichlet_multinomial"
    alpha = Parameter(positive, rank=1)
    n = Parameter(counts, default=None)

    @property
    def event_shape(self) -> Shape:
        return self.alpha.shape[-1:]

    def _log_density(self, x: Node) -> Any:
        x, alpha = graph.cast(x, FLOAT), self.alpha
        n, concentration = graph.total(x, -1), graph.total(alpha, -1)
        textbook = _log_coefficient(x) + graph.total(log_rising(alpha, x), -1) - log_rising(concentration, n)

        def careful() -> Any:  # Likelihood times prior over posterior, all at the posterior mean.
            p = (alpha + x) / graph.expand_dims(concentration + n, -1)
            prior, posterior = (
                _log_multinomial_term(a, p) + graph.total(log(a), -1) - log(graph.total(a, -1))
                for a in (alpha, alpha + x)
            )
            return with_value(textbook, _log_multinomial_term(x, p) + prior - posterior)

        return refined(n, textbook, careful)

    def _shares(self) -> Any:
        return self.alpha / graph.total(self.alpha, -1, keepdims=True)

    def _random(self, stream: Node) -> Any:
        return _multinomial_draw(stream, self._trials(), graph.softmax(log_gamma_draw(stream, self.alpha)))

    def _mean(self) -> Any:
        return graph.expand_dims(self._trials(), -1) * self._shares()

    def _variance(self) -> Any:
        n, concentration = graph.expand_dims(self._trials(), -1), graph.total(self.alpha, -1, keepdims=True)
        return self._mean() * (1.0 - self._shares()) * ((concentration + n) / (concentration + 1.0))
