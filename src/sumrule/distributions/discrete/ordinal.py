"""Ordered categories: how many cutpoints lie below a noisy score."""

import math
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import EXPONENTIAL, NORMAL
from sumrule.compiler.math.elementary import log, log1mexp, log_expit
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI
from sumrule.compiler.math.normal import log_ndtr
from sumrule.compiler.ops import where
from sumrule.distributions.constraints import ordered, real
from sumrule.distributions.discrete.categorical import Numbered
from sumrule.distributions.parameters import Parameter


class _Ordinal(Numbered):
    eta = Parameter(real)
    cutpoints = Parameter(ordered)

    def _log_noise_cdf(self, x: Any) -> Any:
        raise NotImplementedError

    def _noise(self, stream: Node) -> Any:
        raise NotImplementedError

    @property
    def size(self) -> Any:
        return self.cutpoints.shape[-1] + 1

    def _edges(self) -> tuple[Node, Node]:
        """The lower and the upper edge of each category."""
        infinity = graph.broadcast_to(math.inf, (*self.cutpoints.shape[:-1], 1))
        return graph.concatenate([-infinity, self.cutpoints], -1), graph.concatenate([self.cutpoints, infinity], -1)

    def _pick(self, table: Any, x: Node) -> Node:
        return graph.take_along_last(table, self._index(x))

    def _log_cdf(self, x: Node) -> Any:
        return self._log_noise_cdf(self._pick(self._edges()[1], x) - self.eta)

    def _log_sf(self, x: Node) -> Any:
        return self._log_noise_cdf(self.eta - self._pick(self._edges()[1], x))

    def _random(self, stream: Node) -> Any:
        return graph.total(self.cutpoints < graph.expand_dims(self.eta + self._noise(stream), -1), -1)


class OrderedLogistic(_Ordinal):
    """Category k, from 0, with P(X > k) = expit(``eta - cutpoints[k]``). Stan's counts from 1.

    >>> round(sr.OrderedLogistic(0, [-1, 1]).cdf(0), 4)
    0.2689
    """

    stan = "ordered_logistic"

    def _log_noise_cdf(self, x: Any) -> Any:
        return log_expit(x)

    def _noise(self, stream: Node) -> Any:
        return log(graph.random(EXPONENTIAL, stream) / graph.random(EXPONENTIAL, stream))

    def _log_density(self, x: Node) -> Any:
        lower, upper = self._edges()  # A difference of two logistic CDFs is a product, so nothing cancels.
        width = self._pick(log1mexp(lower - upper), x)
        return log_expit(self.eta - self._pick(lower, x)) + log_expit(self._pick(upper, x) - self.eta) + width


class OrderedProbit(_Ordinal):
    """Category k, from 0, with P(X > k) = Phi(``eta - cutpoints[k]``). Stan's counts from 1.

    >>> round(sr.OrderedProbit(0, [-1, 1]).cdf(0), 4)
    0.1587
    """

    stan = "ordered_probit"

    def _log_noise_cdf(self, x: Any) -> Any:
        return log_ndtr(x)

    def _noise(self, stream: Node) -> Any:
        return graph.random(NORMAL, stream)

    def _log_density(self, x: Node) -> Any:
        lower, upper = (self._pick(edge, x) - self.eta for edge in self._edges())
        mirror = lower + upper > 0.0  # The two CDFs are subtracted in the left tail, where both keep their digits.
        near, far = where(mirror, -lower, upper), where(mirror, -upper, lower)
        wide = log_ndtr(near) + where(far > -math.inf, log1mexp(log_ndtr(far) - log_ndtr(near)), 0.0)
        widths, centre = self._edges()[1] - self._edges()[0], 0.5 * (lower + upper)
        width = self._pick(widths, x)
        level = self._pick(log(widths) - HALF_LOG_TWO_PI, x) - 0.5 * centre * centre
        narrow = level + width * width * (centre * centre - 1.0) * (1 / 24)
        return where(width * (1.0 + abs(centre)) < 1e-3, narrow, wide)
