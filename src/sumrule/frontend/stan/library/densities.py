"""The densities, tails and draws of Stan's distributions, derived from the families' declarations."""

from collections.abc import Callable
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp
from sumrule.distributions import Distribution
from sumrule.distributions.base import STAN_FAMILIES
from sumrule.frontend.stan.library.arithmetic import product
from sumrule.frontend.stan.library.checks import filled, joined, matched
from sumrule.frontend.stan.library.registry import Call, builtin
from sumrule.frontend.stan.signatures import BUILT_INS
from sumrule.frontend.stan.signatures.distributions import UNIVARIATE

Form = Callable[..., tuple[Distribution, Node]]
_FORMS: dict[str, Form] = {}


def _named(families: str, *suffixes: str) -> str:
    names = (f"{family}_{suffix}" for family in families.split() for suffix in suffixes)
    return " ".join(name for name in names if name in BUILT_INS)


def _family(call: Call, *parameters: Node | None) -> Distribution:
    return STAN_FAMILIES[call.name.rpartition("_")[0].removesuffix("_glm").removesuffix("_id")](*parameters)


def statement(call: Call, *values: Node) -> tuple[Distribution, Node] | None:
    """A distribution and its variate, if the density is that of one."""
    return _FORMS[call.name](call, *values) if call.name in _FORMS else None


def _density(call: Call, *values: Node) -> Node:
    distribution, variate = _FORMS[call.name](call, *values)
    return graph.total(distribution.log_density(variate))


def form(families: str) -> Callable[[Form], Form]:
    """Enter ``function(call, variate, *parameters) -> (distribution, variate)`` as these families' densities."""

    def enter(function: Form) -> Form:
        names = _named(families, "lpdf", "lpmf")
        _FORMS.update(dict.fromkeys(names.split(), function))
        builtin(names)(_density)
        return function

    return enter


# Single numbers


@form(f"{UNIVARIATE} hypergeometric")
def _univariate(call: Call, *values: Node) -> tuple[Distribution, Node]:
    variate, *parameters = matched(call, *values)
    return _family(call, *parameters), variate


@builtin(_named(UNIVARIATE, "cdf", "lcdf", "lccdf"))
def _tail(call: Call, *values: Node) -> Any:
    distribution, variate = _univariate(call, *values)
    total = graph.total(distribution.log_sf(variate) if call.name.endswith("_lccdf") else distribution.log_cdf(variate))
    return exp(total) if call.name.endswith("_cdf") else total


@builtin(_named(f"{UNIVARIATE} hypergeometric", "rng"))
def _draw(call: Call, *values: Node) -> Node:
    return _family(call, *matched(call, *values)).random(call.stream)


# Categories, which Stan counts from 1, and tallies of them

_CATEGORIES, _ORDINALS = "categorical categorical_logit", "ordered_logistic ordered_probit"
_TALLIES = "multinomial multinomial_logit dirichlet_multinomial"


def _rows_matched(call: Call, variate: Node, table: Node) -> tuple[Node, Node]:
    """A variate, and a vector for each of its elements or one for all."""
    return joined(call, variate, 0, table, 0) if variate.shape and table.ndim > 1 else (variate, table)


@form(_CATEGORIES)
def _category(call: Call, variate: Node, weights: Node) -> tuple[Distribution, Node]:
    variate, weights = _rows_matched(call, variate, filled(call, weights, -1))
    return _family(call, weights), variate - 1


@form(_ORDINALS)
def _ordinal(call: Call, variate: Node, score: Node, cutpoints: Node) -> tuple[Distribution, Node]:
    variate, cutpoints = _rows_matched(call, variate, cutpoints)
    variate, score = matched(call, variate, score)
    return _family(call, score, cutpoints), variate - 1


@builtin(_named(f"{_CATEGORIES} {_ORDINALS}", "rng"))
def _draw_category(call: Call, *values: Node) -> Any:
    return _family(call, *values[:-1], filled(call, values[-1])).random(call.stream) + 1


@form(_TALLIES)
def _tally(call: Call, *values: Node) -> tuple[Distribution, Node]:
    variate, weights = matched(call, *values)
    return _family(call, weights, None), variate


@builtin(_named(_TALLIES, "rng"))
def _draw_tally(call: Call, weights: Node, trials: Node) -> Node:
    return _family(call, filled(call, weights), trials).random(call.stream)


# Generalised linear models: the plain family on a linear predictor, which is the form that rewrites know


def _predictor(call: Call, x: Node, intercept: Node, slopes: Node) -> Any:
    intercept, effect = matched(call, intercept, product(call, x, slopes))
    return intercept + effect


@form("bernoulli_logit_glm binomial_logit_glm poisson_log_glm neg_binomial_2_log_glm normal_id_glm")
def _linear_model(call: Call, *values: Node) -> tuple[Distribution, Node]:
    start = 2 if call.name.startswith("binomial") else 1
    return _univariate(call, *values[:start], _predictor(call, *values[start : start + 3]), *values[start + 3 :])


@builtin("bernoulli_logit_glm_rng")
def _draw_linear_model(call: Call, *values: Node) -> Node:
    return _draw(call, _predictor(call, *values))


@form("categorical_logit_glm")
def _category_model(call: Call, variate: Node, x: Node, intercepts: Node, slopes: Node) -> tuple[Distribution, Node]:
    intercepts, effects = joined(call, intercepts, 0, product(call, x, slopes), -1)
    return _category(call, variate, intercepts + effects)


@form("ordered_logistic_glm")
def _ordinal_model(call: Call, variate: Node, x: Node, slopes: Node, cutpoints: Node) -> tuple[Distribution, Node]:
    return _ordinal(call, variate, product(call, x, slopes), cutpoints)
