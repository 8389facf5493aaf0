"""The densities, tails and draws of Stan's distributions, derived from the families' declarations."""

from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import exp
from sumrule.distributions import STAN_FAMILIES, Distribution
from sumrule.frontend.stan.library.checks import matched
from sumrule.frontend.stan.library.registry import Call, builtin
from sumrule.frontend.stan.signatures import BUILT_INS


def _named(*suffixes: str) -> str:
    return " ".join(name for name in BUILT_INS if name.rpartition("_")[2] in suffixes)


def statement(call: Call, *values: Node) -> tuple[Distribution, Node]:
    """A distribution and its variate."""
    variate, *parameters = matched(call, *values)
    return STAN_FAMILIES[call.name.rpartition("_")[0]](*parameters), variate


@builtin(_named("lpdf", "lpmf"))
def _density(call: Call, *values: Node) -> Node:
    distribution, variate = statement(call, *values)
    return graph.total(distribution.log_density(variate))


@builtin(_named("cdf", "lcdf", "lccdf"))
def _tail(call: Call, *values: Node) -> Any:
    distribution, variate = statement(call, *values)
    total = graph.total(distribution.log_sf(variate) if call.name.endswith("_lccdf") else distribution.log_cdf(variate))
    return exp(total) if call.name.endswith("_cdf") else total


@builtin(_named("rng"))
def _draw(call: Call, *values: Node) -> Node:
    return STAN_FAMILIES[call.name.rpartition("_")[0]](*matched(call, *values)).random(call.stream)
