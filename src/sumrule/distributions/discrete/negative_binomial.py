"""Poisson counts whose rate is gamma distributed, in three parameterisations."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, is_op
from sumrule.compiler.graph.payloads import EXPONENTIAL, GAMMA
from sumrule.compiler.math.beta import log_rising, log_rising_excess
from sumrule.compiler.math.elementary import exp, expit, log, log1mexp, log1p, softplus
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.math.incomplete import log_betainc
from sumrule.compiler.math.lanes import polynomial
from sumrule.compiler.math.saddle import log_beta_term
from sumrule.compiler.ops import FLOAT, special, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Interval, counts, nonnegative, positive, real
from sumrule.distributions.discrete.chance import Trials
from sumrule.distributions.discrete.counts import LARGEST_DRAW, log_scale, or_next, poisson_draw, refined
from sumrule.distributions.discrete.poisson import exp_of, times_log_of
from sumrule.distributions.parameters import Parameter


def _slope_in_dispersion(count: Any, dispersion: Any, log_ratio: Any, share: Any) -> Any:
    """That of ``_spread``. Here share = mean / (mean + dispersion), and log_ratio = -log(1 - share)."""
    excess = where(share < 1e-3, share * share * polynomial(share, (1 / 2, 1 / 3, 1 / 4, 1 / 5)), log_ratio - share)
    return excess - count * share * (1.0 / dispersion)


def _spread_partials(out: Any, count: Any, mean: Any, dispersion: Any) -> tuple[Any, ...]:
    log_ratio, inverse = log1p(mean * (1.0 / dispersion)), 1.0 / (mean + dispersion)
    return log_ratio, (count + dispersion) * inverse, _slope_in_dispersion(count, dispersion, log_ratio, mean * inverse)


@special(_spread_partials)
def _spread(count: Any, mean: Any, dispersion: Any) -> Any:
    """The term that becomes the mean in the Poisson limit, where its slope in the dispersion would cancel."""
    return (count + dispersion) * log1p(mean * (1.0 / dispersion))


def _spread_of_log_partials(out: Any, count: Any, log_mean: Any, dispersion: Any) -> tuple[Any, ...]:
    log_ratio, share = softplus(log_mean - log(dispersion)), expit(log_mean - log(dispersion))
    return log_ratio, (count + dispersion) * share, _slope_in_dispersion(count, dispersion, log_ratio, share)


@special(_spread_of_log_partials)
def _spread_of_log(count: Any, log_mean: Any, dispersion: Any) -> Any:
    return (count + dispersion) * softplus(log_mean - log(dispersion))


class _Waiting(Distribution):
    """Failures before a real number of successes."""

    support = counts

    def _trials(self) -> tuple[Any, Any, Any]:
        """The number of successes, the chance of one, and the chance of a failure."""
        raise NotImplementedError

    def _textbook(self, count: Node) -> Any:
        raise NotImplementedError

    def _log_density(self, x: Node) -> Any:
        count = graph.cast(x, FLOAT)
        successes, p, q = self._trials()
        return refined(count, self._textbook(count), lambda: log_beta_term(successes, count, p, q) - log(count))

    def _log_cdf(self, x: Node) -> Any:
        successes, p, q = self._trials()
        return log_betainc(successes, x + 1.0, p, q)

    def _log_sf(self, x: Node) -> Any:
        successes, p, q = self._trials()
        return or_next(self, x + 1.0, log_betainc(x + 1.0, successes, q, p))

    def _random(self, stream: Node) -> Any:
        successes, p, q = self._trials()
        gamma = graph.random(GAMMA, stream, successes)
        return poisson_draw(stream, where(gamma > 0.0, gamma * q / p, 0.0))

    def _variance(self) -> Any:
        return self._mean() / self._trials()[1]


class NegativeBinomial(_Waiting):
    """Counts with variance ``mean + mean**2 / dispersion``, so a large dispersion is nearly Poisson.

    Give ``log_mean=`` for the log of the mean instead. This is Stan's ``neg_binomial_2``.

    >>> round(sr.NegativeBinomial(mean=4, dispersion=2).sd(), 4)
    3.4641
    """

    stan = "neg_binomial_2"
    mean_ = Parameter(nonnegative)
    dispersion = Parameter(positive)
    log_mean = Parameter(log_scale, instead_of="mean", stan="neg_binomial_2_log")

    def _trials(self) -> tuple[Any, Any, Any]:
        mean, dispersion = self._mean(), self.dispersion
        if is_op(mean, exp):
            logit = log(dispersion) - mean.args[0]
            return dispersion, expit(logit), expit(-logit)
        return dispersion, dispersion / (mean + dispersion), mean / (mean + dispersion)

    def _textbook(self, count: Node) -> Any:
        mean, dispersion = self._mean(), self.dispersion
        spread = (
            _spread_of_log(count, mean.args[0], dispersion) if is_op(mean, exp) else _spread(count, mean, dispersion)
        )
        return log_rising_excess(dispersion, count) - lgamma(count + 1.0) + times_log_of(count, mean) - spread

    def _mean(self) -> Any:
        return self.mean_ if "mean" in self.parameters else exp_of(self.log_mean)


class GammaPoisson(_Waiting):
    """Poisson counts whose rate is Gamma(``alpha``, ``beta``), with mean ``alpha / beta``: Stan's ``neg_binomial``.

    >>> round(sr.GammaPoisson(alpha=6, beta=2).mean(), 4)
    3.0
    """

    stan = "neg_binomial"
    alpha = Parameter(positive)
    beta = Parameter(positive)

    def _trials(self) -> tuple[Any, Any, Any]:
        return self.alpha, self.beta / (1.0 + self.beta), 1.0 / (1.0 + self.beta)

    def _textbook(self, count: Node) -> Any:
        alpha, beta = self.alpha, self.beta
        return log_rising(alpha, count) - lgamma(count + 1.0) - alpha * log1p(1.0 / beta) - count * log1p(beta)

    def _mean(self) -> Any:
        return self.alpha / self.beta


def geometric_draw(stream: Node, log_q: Any) -> Any:
    return ops.minimum(ops.floor(graph.random(EXPONENTIAL, stream) / abs(log_q)), LARGEST_DRAW)


class Geometric(Trials):
    """Failures before the first success, so from 0; SciPy counts the success too. ``logit=`` may replace ``p``.

    >>> round(sr.Geometric(p=0.25).mean(), 4)
    3.0
    """

    support = counts
    p = Parameter(Interval(0.0, 1.0, ends="(]"))
    logit = Parameter(real, instead_of="p")

    def _log_density(self, x: Node) -> Any:
        return self.chance.log_trials(1.0, x)

    def _log_cdf(self, x: Node) -> Any:
        return log1mexp(self._log_sf(x))

    def _log_sf(self, x: Node) -> Any:
        return (x + 1.0) * self.chance.log_q()

    def _random(self, stream: Node) -> Any:
        return geometric_draw(stream, self.chance.log_q())

    def _mean(self) -> Any:
        return self.chance.q / self.chance.p

    def _variance(self) -> Any:
        return self._mean() / self.chance.p
