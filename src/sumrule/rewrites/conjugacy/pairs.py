"""The conjugate families: which statistics each has, and what it makes of their coefficients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.beta import lbeta, log_rising
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import lgamma
from sumrule.distributions import (
    Beta,
    Dirichlet,
    Distribution,
    Exponential,
    Gamma,
    InverseGamma,
    InverseWishart,
    Wishart,
    constraints,
)
from sumrule.errors import InferenceError
from sumrule.models import Unknown
from sumrule.models.sites import element_name
from sumrule.rewrites.conjugacy import textbook
from sumrule.rewrites.conjugacy.expansion import Expansion
from sumrule.rewrites.conjugacy.powers import RootOfGamma
from sumrule.rewrites.conjugacy.textbook import INVERSE, ITSELF, LOG, LOG_COMPLEMENT, LOG_DETERMINANT, Statistic


class Integral(NamedTuple):
    """A variable's conditional distribution, and for each member of its batch the log of what it integrates to."""

    posterior: Distribution
    log_mass: Node


@dataclass(frozen=True)
class Update:
    """A variable, its prior if that is of the family, and the expansion of all its other terms.

    The prior stays apart so that the ratio of two normalising constants keeps its digits when both are huge.
    """

    site: Unknown
    prior: Any
    found: Expansion
    origin: int

    def full(self, node: Any) -> Node:
        return graph.broadcast_to(node, self.site.variable.shape)

    def is_positive(self, start: Any, gain: Node, where: str, is_rate: bool = False) -> bool:
        """Is a parameter of the posterior, ``start + gain``, known to be positive? If known not to be, an error."""
        value = graph.as_node(start + gain)
        if not value.free and not (value.value > 0).all():
            index = np.argwhere(~(self.full(value).value > 0))[0]
            raise InferenceError(
                f"The posterior of {element_name(self.site, index, self.origin)} is improper: "
                f"its density has no finite integral {where}.",
                self.site.span,
                "Give it a proper prior, or more data.",
            )
        # A sum of squares or exposures of continuous unknowns is 0 with probability 0. Other parameters may well be.
        is_smooth = is_rate and all(free.type is ops.FLOAT for free in value.free)
        least, keeps_prior = graph.bounds(value)[0], self.prior is not None and graph.bounds(gain)[0] >= 0
        return keeps_prior or least > 0 or (least == 0 and is_smooth)


def _beta(update: Update) -> Integral | None:
    a, b = (update.prior.a, update.prior.b) if update.prior else (1.0, 1.0)
    successes, failures = update.found.of(LOG), update.found.of(LOG_COMPLEMENT)
    if not (update.is_positive(a, successes, "near 0") & update.is_positive(b, failures, "near 1")):
        return None
    mass = log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)
    if successes.free or failures.free or not graph.as_node(a + b).free:  # Then the data may be what is huge.
        mass = ops.where(successes + failures > a + b, lbeta(a + successes, b + failures) - lbeta(a, b), mass)
    return Integral(Beta.trusting(a=a + successes, b=b + failures), update.full(mass))


def _dirichlet(update: Update) -> Integral | None:
    alpha, counts = update.full(update.prior.alpha if update.prior else 1.0), update.full(update.found.of(LOG))
    if not update.is_positive(alpha, counts, "near 0"):
        return None
    mass = graph.total(log_rising(alpha, counts), -1) - log_rising(graph.total(alpha, -1), graph.total(counts, -1))
    volume = 0.0 if update.prior else textbook.log_multivariate_beta(alpha)
    return Integral(Dirichlet.trusting(alpha=alpha + counts), mass + volume)


def _gamma(update: Update) -> Integral | None:
    """x^A exp(-C x^p), under which x^p is Gamma((A + 1) / p, C)."""
    prior, found = update.prior, update.found
    powers = {statistic.power for statistic in found.coefficients if statistic != LOG}
    powers |= {-1.0 if isinstance(prior, InverseGamma) else 1.0} if prior or not powers else set()
    if len(powers) > 1:
        return None
    (power,) = powers
    start, rate = (1.0 / power, 0.0) if prior is None else _shape_and_rate(prior)
    rise, cost = found.of(LOG) / power, -found.of(Statistic("power", power))
    ends = ("near 0", "towards infinity")[:: 1 if power > 0 else -1]
    if not (update.is_positive(start, rise, ends[0]) & update.is_positive(rate, cost, ends[1], is_rate=True)):
        return None
    shape, scale = start + rise, rate + cost
    if prior is None:
        mass = lgamma(shape) - shape * log(scale) - math.log(abs(power))
    else:
        mass = log_rising(start, rise) - start * log1p(cost / rate) - rise * log(scale)
    return Integral(gamma_family(shape, scale, power), update.full(mass))


def _shape_and_rate(prior: Distribution) -> Sequence[Any]:
    return [graph.constant(1.0), prior.rate] if isinstance(prior, Exponential) else prior.nodes()


def gamma_family(shape: Any, rate: Any, power: float) -> Distribution:
    if abs(power) != 1:
        return RootOfGamma.trusting(shape=shape, rate=rate, power=power)
    return Gamma.trusting(shape=shape, rate=rate) if power > 0 else InverseGamma.trusting(shape=shape, scale=rate)


def _wishart(update: Update) -> Integral | None:
    """|X|^A exp(-tr(C X) / 2), or the same in the inverse of X."""
    found, prior, length = update.found, update.prior, update.site.variable.shape[-1]
    sign = -1 if isinstance(prior, InverseWishart) else 1
    if prior is None or (ITSELF if sign < 0 else INVERSE) in found.coefficients or not found.coefficients:
        return None
    rise = 2.0 * sign * graph.total(update.full(found.of(LOG_DETERMINANT)), (-2, -1))
    squares = -update.full(found.of(INVERSE if sign < 0 else ITSELF))
    if graph.bounds(rise)[0] < 0:
        return None
    scale = prior.scale if "scale" in prior.parameters else prior.cholesky @ graph.matrix_transpose(prior.cholesky)
    before = scale if sign < 0 else textbook.inverse(scale)
    df, after = prior.df + rise, before + (squares + graph.matrix_transpose(squares))
    mass = textbook.log_wishart_constant(df, length) - 0.5 * df * textbook.log_determinant(after)
    mass -= textbook.log_wishart_constant(prior.df, length) - 0.5 * prior.df * textbook.log_determinant(before)
    return Integral(type(prior).trusting(df=df, scale=after if sign < 0 else textbook.inverse(after)), mass)


class Pair(NamedTuple):
    priors: tuple[type[Distribution], ...]
    allows: Callable[[Statistic], bool]
    integral: Callable[[Update], Integral | None]


BETA = Pair((Beta,), {LOG, LOG_COMPLEMENT}.__contains__, _beta)
DIRICHLET = Pair((Dirichlet,), {LOG}.__contains__, _dirichlet)
GAMMA = Pair((Gamma, InverseGamma, Exponential), lambda statistic: statistic.name in ("log", "power"), _gamma)
WISHART = Pair((Wishart, InverseWishart), {LOG_DETERMINANT, INVERSE, ITSELF}.__contains__, _wishart)


def allowed(pair: Pair, prior: Any) -> Callable[[Statistic], bool]:
    """A prior of the Gamma family fixes the one power, so an expansion can end at the first other that it meets."""
    if pair is GAMMA and prior is not None:
        return {LOG, Statistic("power", -1.0 if isinstance(prior, InverseGamma) else 1.0)}.__contains__
    return pair.allows


def pair_for(constraint: constraints.Constraint) -> Pair | None:
    """The family whose support is exactly this set. Any further bound would leave an incomplete integral."""
    if constraint is constraints.simplex or constraint is constraints.row_stochastic:
        return DIRICHLET
    if constraint is constraints.cov_matrix:
        return WISHART
    if not isinstance(constraint, constraints.Interval) or constraint.discrete:
        return None
    limits = graph.bounds(constraint.lower), graph.bounds(constraint.upper)
    return {((0.0, 0.0), (1.0, 1.0)): BETA, ((0.0, 0.0), (math.inf, math.inf)): GAMMA}.get(limits)
