"""Report a prior whose support does not suit the use of its variable, such as a Normal for a scale.

Only a variable that is used as it stands is judged: whether ``a + b * x`` is positive depends on the posterior.
"""

import math
from collections.abc import Iterator

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node
from sumrule.distributions import Distribution
from sumrule.distributions.constraints import Constraint, Interval, OrderedVector, simplex
from sumrule.errors import ModelError
from sumrule.frontend.python.recording import Recording, Sampled

_MOVES = (Kind.GATHER, Kind.RESHAPE, Kind.TRANSPOSE, Kind.BROADCAST)


def unchecked(parameter: Node) -> Node:
    """A distribution's parameter as it was given."""
    while parameter.kind is Kind.REQUIRE or graph.is_op(parameter, ops.float_to_int):
        parameter = parameter.args[0]
    return parameter


def _families(distribution: Distribution) -> Iterator[Distribution]:
    """The distribution, and all that it is made of."""
    yield distribution
    for part in vars(distribution).values():
        for inner in part if isinstance(part, list | tuple) else [part]:
            if isinstance(inner, Distribution):
                yield from _families(inner)


def _misfit(use: Node, variable: Node, support: Interval, need: Constraint) -> str | None:
    """What the prior allows that the use does not."""
    if need.discrete and not support.discrete:
        return "fractions"
    if need.rank:
        is_same_everywhere = not any(limit.free or limit.shape for limit in (support.lower, support.upper))
        return "any combination of values" if is_same_everywhere and use.shape[-1] != 1 else None

    def reach(limit: Node) -> tuple[float, float]:
        return graph.bounds(graph.substitute([use], {variable: graph.broadcast_to(limit, variable.shape)})[0])

    least, most = need.limits()
    if least > -math.inf and not support.lower.free and reach(support.lower)[0] < least:
        return f"values below {least:g}"
    if most < math.inf and not support.upper.free and reach(support.upper)[1] > most:
        return f"values above {most:g}"
    return None


def _suitable_priors(need: Constraint, name: str) -> str:
    least, most = need.limits()
    if need.discrete:
        return "Poisson, Binomial or DiscreteUniform"
    if isinstance(need, OrderedVector):
        return "Ordered(Normal(...))"
    if need.rank:
        return "Dirichlet" if need is simplex else "LKJCholesky, LKJ, Wishart or InverseWishart"
    if (least, most) == (0, 1):
        return f"Beta, Uniform(0, 1) or Truncated(..., lower=0, upper=1); or pass logit={name} or expit({name})"
    if (least, most) == (0, math.inf):
        return f"HalfNormal, Exponential, Gamma, LogNormal or Truncated(..., lower=0); or pass np.exp({name})"
    return f"Truncated(..., lower={least:g}, upper={most:g})"


def check_priors_suit(distribution: Distribution, recording: Recording) -> None:
    for family in _families(distribution):
        for role, parameter in family.parameters.items():
            use = variable = unchecked(parameter)
            while variable.kind in _MOVES:
                variable = variable.args[0]
            prior = recording.entries.get(variable.attr.name) if variable.kind is Kind.VARIABLE else None
            if not isinstance(prior, Sampled) or prior.variable is not variable or not use.size:
                continue
            support, need = prior.distribution.support, family.declared[role].constraint
            if isinstance(support, Interval) and (allowed := _misfit(use, variable, support, need)):
                line = f" (line {prior.span.line})" if prior.span else ""
                raise ModelError(
                    f"{family.name} needs {role} to be {need}, but it is {prior.name}, "
                    f"whose {prior.distribution.name} prior{line} allows {allowed}.",
                    graph.current_span(),
                    f"Priors that would suit: {_suitable_priors(need, prior.name)}.",
                )
