"""The beta distribution, by its shapes or by its mean."""

from typing import Any

from sumrule.compiler.graph import Node
from sumrule.compiler.math.beta import lbeta
from sumrule.compiler.math.elementary import expit, log
from sumrule.compiler.math.incomplete import log_betainc
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import open_unit_interval, positive, unit_interval
from sumrule.distributions.continuous.kinds import Reparametrised
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.terms import is_moderate, log1m, log_gamma_density, log_gamma_draw, log_gamma_peak, times_log


class Beta(Distribution):
    """A proportion with mean ``a / (a + b)``.

    >>> round(sr.Beta(a=8, b=4).mean(), 4)
    0.6667
    """

    stan = "beta"
    support = unit_interval
    a = Parameter(positive)
    b = Parameter(positive)

    def _log_density(self, x: Node) -> Any:
        a, b, total = self.a, self.b, self.a + self.b
        if is_moderate(a, b):
            return times_log(a - 1.0, log(x)) + times_log(b - 1.0, log1m(x)) - lbeta(a, b)
        # Two gamma values of rate a + b, given that their sum is 1.
        return log_gamma_density(x, a, total / a) + log_gamma_density(1.0 - x, b, total / b) - log_gamma_peak(total)

    def _log_cdf(self, x: Node) -> Any:
        return log_betainc(self.a, self.b, x, 1.0 - x)

    def _log_sf(self, x: Node) -> Any:
        return log_betainc(self.b, self.a, 1.0 - x, x)

    def _random(self, stream: Node) -> Any:
        return expit(log_gamma_draw(stream, self.a) - log_gamma_draw(stream, self.b))

    def _mean(self) -> Any:
        return self.a / (self.a + self.b)

    def _variance(self) -> Any:
        total = self.a + self.b
        return (self.a / total) * (self.b / total) / (total + 1.0)


class BetaProportion(Reparametrised):
    """A proportion with mean ``loc``, which it nears as ``concentration`` (the sum of the shapes) grows.

    >>> round(sr.BetaProportion(loc=0.3, concentration=10).mean(), 4)
    0.3
    """

    stan = "beta_proportion"
    support = unit_interval
    loc = Parameter(open_unit_interval)
    concentration = Parameter(positive)

    def equivalent(self) -> Distribution:
        return Beta.trusting(a=self.loc * self.concentration, b=(1.0 - self.loc) * self.concentration)
