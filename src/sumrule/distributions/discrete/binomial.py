"""Successes in independent trials."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.beta import lchoose
from sumrule.compiler.math.incomplete import log_betainc
from sumrule.compiler.math.saddle import log_binomial_term
from sumrule.compiler.ops import FLOAT
from sumrule.distributions.constraints import Integers, counts, extended_real, unit_interval
from sumrule.distributions.discrete.chance import Chance, Trials
from sumrule.distributions.discrete.counts import or_next, refined
from sumrule.distributions.parameters import Parameter


class Bernoulli(Trials):
    """1 with probability ``p``, and otherwise 0. Give ``logit=`` for log odds instead.

    >>> sr.Bernoulli(0.25).mean(), sr.Bernoulli(logit=0).mean()
    (0.25, 0.5)
    """

    stan = "bernoulli"
    support = Integers(0.0, 1.0)
    p = Parameter(unit_interval)
    logit = Parameter(extended_real, instead_of="p", stan="bernoulli_logit")

    def _log_density(self, x: Node) -> Any:
        return self.chance.log_trial(x)

    def _log_cdf(self, x: Node) -> Any:
        return self.chance.log_q()

    def _log_sf(self, x: Node) -> Any:
        return self.chance.log_p()

    def _random(self, stream: Node) -> Any:
        return graph.random(UNIFORM, stream) < self.chance.p

    def _mean(self) -> Any:
        return self.chance.p

    def _variance(self) -> Any:
        return self.chance.p * self.chance.q


def log_binomial(successes: Any, trials: Any, chance: Chance) -> Any:
    successes, failures = graph.cast(successes, FLOAT), graph.cast(trials - successes, FLOAT)
    return refined(
        ops.minimum(successes, failures),
        lchoose(graph.cast(trials, FLOAT), successes) + chance.log_trials(successes, failures),
        lambda: log_binomial_term(successes, failures, chance.p, chance.q),
    )


class Binomial(Trials):
    """Successes in ``n`` trials, each with probability ``p``. Give ``logit=`` for log odds instead.

    >>> sr.Binomial(10, 0.25).mean(), sr.Binomial(10, logit=0).mean()
    (2.5, 5.0)
    """

    stan = "binomial"
    n = Parameter(counts)
    p = Parameter(unit_interval)
    logit = Parameter(extended_real, instead_of="p", stan="binomial_logit")

    @property
    def support(self) -> Integers:
        return Integers(0.0, self.n)

    def _log_density(self, x: Node) -> Any:
        return log_binomial(x, self.n, self.chance)

    def _log_cdf(self, x: Node) -> Any:
        return or_next(self, x, log_betainc(self.n - x, x + 1.0, self.chance.q, self.chance.p))

    def _log_sf(self, x: Node) -> Any:
        return or_next(self, x + 1.0, log_betainc(x + 1.0, self.n - x, self.chance.p, self.chance.q))

    def _random(self, stream: Node) -> Any:
        return self.chance.draw(stream, self.n)

    def _mean(self) -> Any:
        return self.n * self.chance.p

    def _variance(self) -> Any:
        return self._mean() * self.chance.q
