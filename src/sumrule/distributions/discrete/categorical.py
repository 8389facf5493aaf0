"""One of several categories, numbered from 0."""

import math
from collections.abc import Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, is_op
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import exp, log, log1p, softplus
from sumrule.compiler.ops import INT, special, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Condition, Integers, simplex
from sumrule.distributions.discrete.counts import log_scale
from sumrule.distributions.parameters import Parameter
from sumrule.errors import ModelError


def _peak(logit: Node) -> Node:
    return graph.largest(ops.stop_gradient(logit), -1, keepdims=True)


def _log_share_partials(out: Any, own: Any, others: Any) -> tuple[Any, Any]:
    inverse = 1.0 / (exp(own) + others)
    return others * inverse, -inverse


@special(_log_share_partials)
def _log_share(own: Any, others: Any) -> Any:
    """log(exp(own) / (exp(own) + others)), where the largest of all the weights is 1."""
    return own - log1p((exp(own) - 1.0) + others)


def _log_softmax_at(logit: Node, category: Node) -> Any:
    """The other weights are summed apart, which keeps the digits of a category that is nearly certain."""
    is_own, shifted = ops.equal(graph.iota(logit.shape[-1]), graph.expand_dims(category, -1)), logit - _peak(logit)
    return _log_share(graph.total(where(is_own, shifted, 0.0), -1), graph.total(where(is_own, 0.0, exp(shifted)), -1))


def _log_softmax(logit: Node) -> Any:
    size = logit.shape[-1]
    likeliest = graph.smallest(where(logit < _peak(logit), size - 1, graph.iota(size)), -1, keepdims=True)
    is_likeliest = ops.equal(graph.iota(size), likeliest)
    gaps = logit - graph.total(where(is_likeliest, logit, 0.0), -1, keepdims=True)
    others = graph.total(where(is_likeliest, 0.0, exp(gaps)), -1, keepdims=True)
    return where(is_likeliest, 0.0, gaps) - log1p(others)


def _spelled_logit(p: Node) -> Node | None:
    """The x of a p that is written as softmax(x), or as exp(x) over its sum; otherwise None."""
    is_softmax = is_op(p, ops.divide) and is_op(p.args[0], exp) and p.args[0].shape == p.shape
    if is_softmax and p.args[1] in [graph.total(p.args[0], -1, keepdims) for keepdims in (True, p.ndim > 1)]:
        return p.args[0].args[0]
    return None


class Shares(Distribution):
    """A family with probabilities ``p`` along the last axis, or their logs up to a constant, ``logit``."""

    def _checked(self, parameter: Parameter, node: Node) -> Node:
        if parameter.name == "p" and node.free and _spelled_logit(node) is not None:
            return node  # It is a simplex by construction.
        return super()._checked(parameter, node)

    def _check(self) -> None:
        if "logit" in self.parameters and not self.parameters["logit"].free:
            peak = graph.largest(self.parameters["logit"], -1)
            self.require("logit", "a finite logit", Condition(peak > -math.inf, (), "has none", 1))

    def _given(self) -> Node:
        return self.parameters["p" if "p" in self.parameters else "logit"]

    def _logit(self) -> Node | None:
        return self.parameters["logit"] if "logit" in self.parameters else _spelled_logit(self.parameters["p"])

    def probabilities(self) -> Node:
        return self.parameters["p"] if "p" in self.parameters else graph.softmax(self.parameters["logit"])

    def log_probabilities(self) -> Any:
        if (logit := self._logit()) is not None:
            return _log_softmax(logit)
        p = self.parameters["p"]  # The test keeps 0 / 0 out of the gradient, when a category is never seen.
        return log(p) if is_op(p, exp) else where(ops.equal(p, 0.0), -math.inf, log(p))


class Numbered(Distribution):
    """A family of categories from 0 up, which ``states`` may name."""

    states: tuple[Any, ...] | None = None

    def __init__(self, *args: Any, states: Sequence[Any] | None = None, **keywords: Any) -> None:
        usual = sum(not parameter.instead_of for parameter in self.declared.values())
        if len(args) == usual + 1 and states is None:
            args, states = args[:usual], args[usual]
        super().__init__(*args, **keywords)
        if states is not None:
            self.states = tuple(states)
            if not len(set(self.states)) == len(self.states) == self.size:
                message = f"{self.name} needs {self.size} different states, one a category, but got {list(states)}."
                raise ModelError(message, graph.current_span())

    @property
    def size(self) -> Any:
        """The number of categories."""
        raise NotImplementedError

    @property
    def support(self) -> Integers:
        return Integers(0.0, self.size - 1)

    def _index(self, x: Node) -> Node:
        """``x`` as an index that is safe to read at, even outside the support."""
        lower, upper = graph.bounds(x)
        is_safe = x.type is INT and lower >= 0 and isinstance(self.size, int) and upper < self.size
        return x if is_safe else graph.cast(where((x >= 0) & (x < self.size), x, 0), INT)

    def _masses(self) -> Any:
        """The probabilities of all the categories, along the last axis."""
        every = graph.expand_dims(graph.iota(self.size), -1, len(self.batch_shape))
        return graph.moveaxis(exp(self._log_density(every)), 0, -1)

    def _mean(self) -> Any:
        return graph.total(self._masses() * graph.iota(self.size), -1)

    def _variance(self) -> Any:
        return graph.total(self._masses() * ops.square(graph.iota(self.size) - graph.expand_dims(self._mean(), -1)), -1)


class Categorical(Shares, Numbered):
    """Category k, from 0, with probability ``p[k]``. Give ``logit=`` for log weights, and ``states=`` for names.

    Stan's ``categorical`` counts from 1.

    >>> round(sr.Categorical([0.2, 0.3, 0.5]).cdf(1), 4)
    0.5
    """

    stan = "categorical"
    p = Parameter(simplex)
    logit = Parameter(log_scale, rank=1, instead_of="p", stan="categorical_logit")

    @property
    def size(self) -> Any:
        return self._given().shape[-1]

    def _log_density(self, x: Node) -> Any:
        given, logit = self._given(), self._logit()
        if x.ndim >= given.ndim or (logit is None and is_op(given, exp)):  # One table of logs serves many values.
            return graph.take_along_last(self.log_probabilities(), self._index(x))
        return log(graph.take_along_last(given, self._index(x))) if logit is None else _log_softmax_at(logit, x)

    def _log_odds_above(self, x: Node) -> Any:
        logs, is_above = self.log_probabilities(), graph.iota(self.size) > graph.expand_dims(x, -1)
        above, below = where(is_above, logs, -math.inf), where(is_above, -math.inf, logs)
        return graph.logsumexp(above, -1) - graph.logsumexp(below, -1)

    def _log_cdf(self, x: Node) -> Any:
        return -softplus(self._log_odds_above(x))

    def _log_sf(self, x: Node) -> Any:
        return -softplus(-self._log_odds_above(x))

    def _random(self, stream: Node) -> Any:
        running = graph.cumsum(self.probabilities())
        mark = graph.random(UNIFORM, stream) * graph.take(running, self.size - 1, -1, trusted=True)
        return ops.minimum(graph.total(running <= graph.expand_dims(mark, -1), -1), self.size - 1)
