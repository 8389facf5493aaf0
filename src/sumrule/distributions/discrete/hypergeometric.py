"""The hypergeometric distribution."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.payloads import BINOMIAL
from sumrule.compiler.math.beta import lchoose
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.series import log_series
from sumrule.compiler.ops import FLOAT, INT, where
from sumrule.distributions.constraints import Condition, Integers, counts
from sumrule.distributions.discrete.binomial import log_binomial
from sumrule.distributions.discrete.chance import Logistic
from sumrule.distributions.discrete.counts import SummedTails, refined
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import is_moderate

_ROUNDS = 5  # They leave a few items to draw, of up to 2^63.


def _log_hypergeometric(count: Any, n: Any, a: Any, b: Any) -> Any:
    def careful() -> Any:  # The powers of any chance cancel, and this one keeps each term small.
        chance = Logistic(log(n / (a + b - n)))
        return log_binomial(count, a, chance) + log_binomial(n - count, b, chance) - log_binomial(n, a + b, chance)

    return refined(n, lchoose(a, count) + lchoose(b, n - count) - lchoose(a + b, n), careful)


class Hypergeometric(SummedTails):
    """Successes among ``n`` items drawn without replacement from ``a`` successes and ``b`` failures.

    >>> round(sr.Hypergeometric(n=5, a=4, b=6).mean(), 4)
    2.0
    """

    stan = "hypergeometric"
    n = Parameter(counts)
    a = Parameter(counts)
    b = Parameter(counts)

    def _check(self) -> None:
        n, total = self.n, self.a + self.b
        self.require("n", "n to be at most a + b", Condition(n <= total, (n, total), "is {0:.12g}, of {1:.12g}"))

    @property
    def support(self) -> Integers:
        return Integers(ops.maximum(self.n - self.b, 0), ops.minimum(self.n, self.a))

    def _sizes(self) -> tuple[Node, Node, Node]:
        return graph.cast(self.n, FLOAT), graph.cast(self.a, FLOAT), graph.cast(self.b, FLOAT)

    def _log_density(self, x: Node) -> Any:
        return _log_hypergeometric(graph.cast(x, FLOAT), *self._sizes())

    def _outer_tail(self, x: Node) -> tuple[Any, Any]:
        """The upper tail is the lower tail of the failures."""
        (n, a, b), is_low = self._sizes(), x + 0.5 < self._mean()
        last, a, b = where(is_low, x, n - x - 1.0), where(is_low, a, b), where(is_low, b, a)
        terms = ops.maximum(last - ops.maximum(n - b, 0.0), 0.0)
        earlier = log_series((1.0, 1.0 + b - n), (-a, -n), last - 1.0, -terms)
        return _log_hypergeometric(last, n, a, b) + earlier, is_low

    def _random(self, stream: Node) -> Any:
        """Taking each item by chance gives a fair sample of nearly the right size. The surplus is put back, or the
        shortfall taken, by a draw of the same kind about the square root as large; the last is by inversion."""
        n, a, b, sign, drawn = self.n, self.a, self.b, graph.constant(1), graph.constant(0)
        for _ in range(0 if is_moderate(n, most=100) else _ROUNDS):
            p = n / ops.maximum(graph.cast(a, FLOAT) + b, 1.0)
            good, bad = (graph.random(BINOMIAL, stream, count, p) for count in (a, b))
            is_over = good + bad > n
            n, a, b = abs(good + bad - n), where(is_over, good, a - good), where(is_over, bad, b - bad)
            drawn, sign = drawn + sign * good, where(is_over, -sign, sign)
        rest = SummedTails._random(Hypergeometric.trusting(n=n, a=a, b=b), stream)
        return drawn + sign * graph.cast(rest, INT)

    def _mean(self) -> Any:
        n, a, b = self._sizes()
        return n * a / ops.maximum(a + b, 1.0)

    def _variance(self) -> Any:
        n, a, b = self._sizes()
        return where(a + b > 1.0, self._mean() * b * (a + b - n) / ((a + b) * (a + b - 1.0)), 0.0)
