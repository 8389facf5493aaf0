"""Counts of trials whose chance of success is beta distributed."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import EXPONENTIAL
from sumrule.compiler.math.beta import SLIGHT, lbeta, lchoose, log_rising, log_rising_slightly
from sumrule.compiler.math.elementary import exp, log, log1mexp, logaddexp
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.math.saddle import log_beta_term
from sumrule.compiler.math.series import log_series
from sumrule.compiler.ops import FLOAT, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Integers, counts, positive
from sumrule.distributions.discrete.binomial import log_binomial
from sumrule.distributions.discrete.chance import Logistic
from sumrule.distributions.discrete.counts import SummedTails, poisson_draw, refined
from sumrule.distributions.discrete.negative_binomial import geometric_draw
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log_gamma_draw, with_value

_LEAD = 32.0  # Terms summed one by one, after which what is left of an infinite tail falls at least as this power.


def _log_sequence(a: Any, b: Any, successes: Any, failures: Any) -> Any:
    """The log probability of one sequence of trials."""
    return log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)


def _by_bayes(a: Any, b: Any, successes: Any, failures: Any) -> tuple[Logistic, Any]:
    """A chance, and the log of its prior over its posterior density. Adding its log likelihood gives the marginal.

    That holds at any chance. At the posterior mean no term is much larger than the result.
    """
    chance = Logistic(log((a + successes) / (b + failures)))
    p, q = chance.p, chance.q
    return chance, log_beta_term(a, b, p, q) - log_beta_term(a + successes, b + failures, p, q)


def _log_beta_binomial(count: Any, n: Any, a: Any, b: Any) -> Any:
    textbook = lchoose(n, count) + _log_sequence(a, b, count, n - count)

    def careful() -> Any:
        chance, log_ratio = _by_bayes(a, b, count, n - count)
        return with_value(textbook, log_binomial(count, n, chance) + log_ratio)

    return refined(n, textbook, careful)


class BetaBinomial(SummedTails):
    """Successes in ``n`` trials that share one chance drawn from Beta(``a``, ``b``).

    >>> round(sr.BetaBinomial(n=10, a=2, b=3).mean(), 4)
    4.0
    """

    stan = "beta_binomial"
    n = Parameter(counts)
    a = Parameter(positive)
    b = Parameter(positive)

    @property
    def support(self) -> Integers:
        return Integers(0.0, self.n)

    def _log_density(self, x: Node) -> Any:
        return _log_beta_binomial(graph.cast(x, FLOAT), graph.cast(self.n, FLOAT), self.a, self.b)

    def _outer_tail(self, x: Node) -> tuple[Any, Any]:
        """The upper tail is the lower tail of the failures."""
        n, is_low = graph.cast(self.n, FLOAT), x + 0.5 < self._mean()
        last, a, b = where(is_low, x, n - x - 1.0), where(is_low, self.a, self.b), where(is_low, self.b, self.a)
        earlier = log_series((1.0, 1.0 - n - b), (a, -n), last - 1.0, -ops.maximum(last, 0.0))
        return _log_beta_binomial(last, n, a, b) + earlier, is_low

    def _random(self, stream: Node) -> Any:
        return Logistic(log_gamma_draw(stream, self.a) - log_gamma_draw(stream, self.b)).draw(stream, self.n)

    def _mean(self) -> Any:
        return self.n * (self.a / (self.a + self.b))

    def _variance(self) -> Any:
        total = self.a + self.b
        return self._mean() * (self.b / total) * ((total + self.n) / (total + 1.0))


def _log_beta_negative_binomial(count: Any, r: Any, a: Any, b: Any) -> Any:
    # The probability is symmetric in r and b. With the smaller as r, only the count can make large terms cancel.
    r, b = where(r < b, r, b), where(r < b, b, r)
    textbook = log_rising(r, count) - lgamma(count + 1.0) + _log_sequence(a, b, r, count)

    def careful() -> Any:
        chance, log_ratio = _by_bayes(a, b, r, count)
        likelihood = where(count > 0.0, log_beta_term(r, count, chance.p, chance.q) - log(count), r * chance.log_p())
        return with_value(textbook, likelihood + log_ratio)

    return refined(count + r, textbook, careful)


class BetaNegativeBinomial(SummedTails):
    """Failures before ``r`` successes, when the chance of success is drawn from Beta(``a``, ``b``).

    >>> round(sr.BetaNegativeBinomial(r=3, a=5, b=2).mean(), 4)
    1.5
    """

    stan = "beta_neg_binomial"
    support = counts
    r = Parameter(positive)
    a = Parameter(positive)
    b = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        return _log_beta_negative_binomial(graph.cast(x, FLOAT), self.r, self.a, self.b)

    def _log_run(self, first: Any, a: Any, later: Any) -> Any:
        """The log probability of ``first`` and of so many ``later`` counts, under another ``a``."""
        r, b = self.r, self.b
        series = log_series((first + r, first + b), (first + 1.0, first + r + a + b), 0.0, later)
        return _log_beta_negative_binomial(first, r, a, b) + series

    def _outer_tail(self, x: Node) -> tuple[Any, Any]:
        """The probability of k or more falls as k^-a, and is symmetric in k and a: the larger serves as the power."""
        r, a, b, rest = self.r, self.a, self.b, x + 1.0 + _LEAD
        first, power = where(rest < a, rest, a), where(rest < a, a, rest)
        is_low = ((x + 1.0) * a < r * b) | (r + b > 1e4 * power)  # Or the infinite sum would take too long.
        is_high = ~is_low & (x >= 0.0)
        lead = self._log_run(x + 1.0, a, where(is_high, _LEAD - 1.0, 0.0))
        upper = logaddexp(lead, self._log_run(first, power, where(is_high, math.inf, 0.0)))
        earlier = log_series((1.0, r + a + b), (r, b), x - 1.0, where(is_low & (x > 0.0), -x, 0.0))
        return where(is_low, self._log_density(x) + earlier, upper), is_low

    def _random(self, stream: Node) -> Any:
        r, a, b = (log_gamma_draw(stream, shape) for shape in (self.r, self.a, self.b))
        return poisson_draw(stream, exp(r + b - a))

    def _mean(self) -> Any:
        return where(self.a > 1.0, self.r * self.b / (self.a - 1.0), math.inf)

    def _variance(self) -> Any:
        r, a, b = self.r, self.a, self.b
        return where(a > 2.0, self._mean() * (r + a - 1.0) * (b + a - 1.0) / ((a - 2.0) * (a - 1.0)), math.inf)


class YuleSimon(Distribution):
    """Counts from 1 with a power-law tail, P(X > k) ~ k^-``alpha``.

    >>> round(sr.YuleSimon(alpha=3).mean(), 4)
    1.5
    """

    stan = "yule_simon"
    support = Integers(1.0)
    alpha = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        return log(self.alpha) + lbeta(self.alpha + 1.0, graph.cast(x, FLOAT))

    def _log_cdf(self, x: Node) -> Any:
        return log1mexp(self._log_sf(x))

    def _log_sf(self, x: Node) -> Any:
        alpha = self.alpha
        near_zero = log_rising_slightly(1.0, alpha) - log_rising_slightly(x + 1.0, alpha)
        return where(alpha < SLIGHT, near_zero, log(x) + lbeta(x, alpha + 1.0))

    def _random(self, stream: Node) -> Any:
        return 1.0 + geometric_draw(stream, log1mexp(-graph.random(EXPONENTIAL, stream) / self.alpha))

    def _mean(self) -> Any:
        return where(self.alpha > 1.0, self.alpha / (self.alpha - 1.0), math.inf)

    def _variance(self) -> Any:
        return where(self.alpha > 2.0, ops.square(self._mean()) / (self.alpha - 2.0), math.inf)
