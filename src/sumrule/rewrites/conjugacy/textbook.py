"""Log densities as textbooks write them, for the families whose own formulas hide that form to keep their digits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from sumrule import distributions as families
from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.beta import lbeta, lchoose, log_rising
from sumrule.compiler.math.elementary import log
from sumrule.compiler.math.gamma import HALF_LOG_TWO_PI, lgamma
from sumrule.compiler.math.lanes import LOG_2
from sumrule.distributions import Distribution
from sumrule.distributions.continuous.kinds import Reparametrised


class Statistic(NamedTuple):
    """A function of each element. The last two are of a matrix, whose elements share its log determinant equally."""

    name: str
    power: float = 1.0


ITSELF = Statistic("power")
LOG = Statistic("log")
LOG_COMPLEMENT = Statistic("log(1 - x)")
LOG_DETERMINANT = Statistic("log determinant")
INVERSE = Statistic("inverse")


class Piece(NamedTuple):
    """``weight * statistic(node)``, summed over the last ``rank`` axes."""

    weight: Any
    statistic: Statistic
    node: Any
    rank: int = 0


def _plus(node: Any) -> Piece:
    return Piece(1.0, ITSELF, node)


def _trials(family: Any, successes: Any, failures: Any) -> list[Piece]:
    # Neither count is negative inside the support, and the absolute value lets the analysis of ranges know it.
    return [Piece(abs(successes), ITSELF, family.chance.log_p()), Piece(abs(failures), ITSELF, family.chance.log_q())]


def _binomial(x: Node, family: Any) -> list[Piece]:
    return [*_trials(family, x, family.n - x), _plus(lchoose(graph.cast(family.n, ops.FLOAT), x))]


def _poisson(x: Node, family: Any) -> list[Piece]:
    rate = family.expectation()
    return [Piece(abs(x), LOG, rate), Piece(-1.0, ITSELF, rate), _plus(-lgamma(x + 1.0))]


def _waiting(x: Node, successes: Any, top: Any, bottom: Any) -> list[Piece]:
    """Failures before some successes, whose odds are ``top / bottom``."""
    ways = log_rising(successes, x) - lgamma(x + 1.0)
    return [Piece(successes, LOG, top / (top + bottom)), Piece(abs(x), LOG, bottom / (top + bottom)), _plus(ways)]


def _gamma(x: Node, shape: Any, rate: Any, power: float) -> list[Piece]:
    pieces = [Piece(shape, LOG, rate), Piece(power * shape - 1.0, LOG, x), _plus(-lgamma(shape))]
    return [*pieces, Piece(-1.0, ITSELF, rate * x**power)]


def _beta(x: Node, family: Any) -> list[Piece]:
    return [Piece(family.a - 1.0, LOG, x), Piece(family.b - 1.0, LOG_COMPLEMENT, x), _plus(-lbeta(family.a, family.b))]


def _categorical(x: Node, family: Any) -> list[Piece]:
    category = graph.cast(ops.where(family.support.holds(x), x, 0), ops.INT)
    return [Piece(1.0, LOG, graph.take_along_last(family.probabilities(), category))]


def _multinomial(x: Node, family: Any) -> list[Piece]:
    ways = lgamma(graph.total(x, -1) + 1.0) - graph.total(lgamma(x + 1.0), -1)
    return [Piece(abs(x), LOG, family.probabilities(), 1), _plus(ways)]


def _dirichlet(x: Node, family: Any) -> list[Piece]:
    return [Piece(family.alpha - 1.0, LOG, x, 1), _plus(-log_multivariate_beta(family.alpha))]


def log_multivariate_beta(alpha: Node) -> Any:
    return graph.total(lgamma(alpha), -1) - lgamma(graph.total(alpha, -1))


def _log_determinant(weight: Any, matrix: Node) -> Piece:
    return Piece(graph.expand_dims(weight, -1, 2) / matrix.shape[-1] ** 2, LOG_DETERMINANT, matrix, 2)


def _multivariate_normal(x: Node, family: Any) -> list[Piece] | None:
    name, matrix = list(family.parameters.items())[-1]
    if name == "cholesky":
        return None
    residual, is_precision = x - family.loc, name == "precision"
    squares = Piece(-0.5 * graph.outer(residual, residual), ITSELF if is_precision else INVERSE, matrix, 2)
    return [squares, _log_determinant(0.5 if is_precision else -0.5, matrix), _plus(-family.length * HALF_LOG_TWO_PI)]


def log_determinant(matrix: Node) -> Any:
    return 2.0 * graph.total(log(graph.diagonal(linalg.cholesky(matrix))), -1)


def inverse(matrix: Node) -> Node:
    return linalg.inverse_factored(linalg.cholesky(matrix))


def log_wishart_constant(df: Any, length: Any) -> Any:
    steps, halves = graph.iota(length), 0.5 * graph.expand_dims(df, -1)
    return graph.total(lgamma(halves - 0.5 * steps) + halves * LOG_2 + 0.5 * math.log(math.pi) * steps, -1)


def _wishart(x: Node, family: Any, sign: int) -> list[Piece]:
    scale = family.scale if "scale" in family.parameters else linalg.gram(family.cholesky)
    df, length = family.df, family.length
    trace = Piece(-0.5 * inverse(scale), ITSELF, x, 2) if sign > 0 else Piece(-0.5 * scale, INVERSE, x, 2)
    constant = -0.5 * sign * df * log_determinant(scale) - log_wishart_constant(df, length)
    return [trace, _log_determinant(0.5 * (sign * df - length - 1), x), _plus(constant)]


_FORMS: dict[type[Distribution], Callable[[Node, Any], list[Piece] | None]] = {
    families.Bernoulli: lambda x, family: _trials(family, x, 1.0 - x),
    families.Binomial: _binomial,
    families.Geometric: lambda x, family: _trials(family, 1.0, x),
    families.Poisson: _poisson,
    families.NegativeBinomial: lambda x, f: _waiting(x, f.dispersion, f.dispersion, f.expectation()),
    families.GammaPoisson: lambda x, family: _waiting(x, family.alpha, family.beta, 1.0),
    families.Gamma: lambda x, family: _gamma(x, family.shape, family.rate, 1.0),
    families.InverseGamma: lambda x, family: _gamma(x, family.shape, family.scale, -1.0),
    families.Beta: _beta,
    families.Categorical: _categorical,
    families.Multinomial: _multinomial,
    families.Dirichlet: _dirichlet,
    families.MultivariateNormal: _multivariate_normal,
    families.Wishart: lambda x, family: _wishart(x, family, 1),
    families.InverseWishart: lambda x, family: _wishart(x, family, -1),
}


def plain(family: Distribution) -> Distribution:
    return family.equivalent() if isinstance(family, Reparametrised) else family


def pieces(x: Node, family: Distribution) -> list[Piece] | None:
    """What adds up to the log density inside the support; None if the family's own formula is as plain."""
    form = _FORMS.get(type(plain(family)))
    return form and form(graph.cast(x, ops.FLOAT), plain(family))
