"""A probability and its complement, each as accurate as the way in which it was written allows."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, is_op
from sumrule.compiler.graph.payloads import BINOMIAL
from sumrule.compiler.math.elementary import exp, expit, log, log_expit, softplus
from sumrule.compiler.math.normal import log_ndtr, ndtr
from sumrule.compiler.ops import special, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import log1m, times_log


def _chance_of(success: Any, p: Any) -> Any:
    return where(success > 0.0, p, 1.0 - p)


@special(lambda out, success, p: (None, where(success > 0.0, 1.0, -1.0) / _chance_of(success, p)))
def _log_trial(success: Any, p: Any) -> Any:
    """log p or log(1 - p) with one logarithm. The second term restores what the rounding of 1 - p lost."""
    chance = _chance_of(success, p)
    return log(chance) + where(success > 0.0, 0.0, (1.0 - chance) - p)


def _log_trials_partials(out: Any, successes: Any, failures: Any, logit: Any) -> tuple[Any, ...]:
    expected = (successes + failures) * expit(-abs(logit))
    return log_expit(logit), log_expit(-logit), where(logit < 0.0, successes - expected, expected - failures)


@special(_log_trials_partials)
def _log_trials(successes: Any, failures: Any, logit: Any) -> Any:
    """successes log p + failures log q with one softplus, and with no cancellation at large odds."""
    unlikely = where(logit < 0.0, successes, failures)
    return where(unlikely > 0.0, -unlikely * abs(logit), 0.0) - (successes + failures) * softplus(-abs(logit))


class Chance:
    """The probability p of success and q of failure."""

    def __init__(self, p: Any) -> None:
        self.p, self.q = p, 1.0 - p

    def log_p(self) -> Any:
        return log(self.p)

    def log_q(self) -> Any:
        return log1m(self.p)

    def log_trial(self, success: Any) -> Any:
        return _log_trial(success, self.p)

    def log_trials(self, successes: Any, failures: Any) -> Any:
        return times_log(successes, self.log_p()) + times_log(failures, self.log_q())

    def draw(self, stream: Node, trials: Any) -> Any:
        is_rare = self.p < self.q
        rarer = graph.random(BINOMIAL, stream, trials, where(is_rare, self.p, self.q))
        return where(is_rare, rarer, trials - rarer)


class _Linked(Chance):
    """The CDF of a symmetric distribution at ``score``."""

    def __init__(self, score: Any, cdf: Any, log_cdf: Any) -> None:
        self.score, self.log_cdf = score, log_cdf
        self.p, self.q = cdf(score), cdf(-score)

    def log_p(self) -> Any:
        return self.log_cdf(self.score)

    def log_q(self) -> Any:
        return self.log_cdf(-self.score)

    def log_trial(self, success: Any) -> Any:
        return self.log_cdf((2.0 * success - 1.0) * self.score)


class Logistic(_Linked):
    def __init__(self, logit: Any) -> None:
        super().__init__(logit, expit, log_expit)

    def log_trial(self, success: Any) -> Any:
        return -softplus((1.0 - 2.0 * success) * self.score)

    def log_trials(self, successes: Any, failures: Any) -> Any:
        return _log_trials(successes, failures, self.score)


def _spelled_logit(p: Node) -> Any:
    """The x of a p that is written expit(x), 1 / (1 + exp(-x)) or exp(x) / (1 + exp(x)); otherwise None."""
    if is_op(p, expit):
        return p.args[0]
    if is_op(p, ops.divide) and is_op(p.args[1], ops.add):
        top, terms = p.args[0], p.args[1].args
        for one, odds in (terms, terms[::-1]):
            if graph.literal(one) == 1 and is_op(odds, exp) and (top is odds or graph.literal(top) == 1):
                return odds.args[0] if top is odds else -odds.args[0]
    return None


class Trials(Distribution):
    """A family with a chance of success, given as ``p`` or as ``logit``."""

    def _checked(self, parameter: Parameter, node: Node) -> Node:
        if parameter.name == "p" and node.free and _spelled_logit(node) is not None:
            return node  # It is a probability by construction.
        return super()._checked(parameter, node)

    @property
    def chance(self) -> Chance:
        """A link function that made ``p`` is seen through."""
        if "logit" in self.parameters:
            return Logistic(self.parameters["logit"])
        p = self.parameters["p"]
        if (logit := _spelled_logit(p)) is not None:
            return Logistic(logit)
        return _Linked(p.args[0], ndtr, log_ndtr) if is_op(p, ndtr) else Chance(p)
