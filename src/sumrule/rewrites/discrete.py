"""Sum out the discrete unknowns, and keep other rules from making that sum too long."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.distributions import Categorical, Distribution
from sumrule.distributions.constraints import Integers, integers, simplex
from sumrule.distributions.parameters import Parameter
from sumrule.errors import DataError
from sumrule.models.discrete import InfeasibleSumError, Summation
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.words import listed

_CHEAP = 2**12  # Entries of tables that cost less than a dimension does.
_WORTH_A_REMOVAL = 4.0  # How much longer a sum may become.


class Tabulated(Distribution):
    """The whole number ``lower + k`` with probability ``p[k]``."""

    p = Parameter(simplex)
    lower = Parameter(integers)

    @property
    def support(self) -> Integers:
        return Integers(self.lower, self.lower + (self.p.shape[-1] - 1))

    def _from_zero(self) -> Categorical:
        return Categorical.trusting(p=self.p)

    def _log_density(self, x: Node) -> Any:
        return self._from_zero().log_density(x - self.lower)

    def _log_cdf(self, x: Node) -> Any:
        return self._from_zero().log_cdf(x - self.lower)

    def _log_sf(self, x: Node) -> Any:
        return self._from_zero().log_sf(x - self.lower)

    def _random(self, stream: Node) -> Any:
        return self.lower + self._from_zero()._random(stream)

    def _mean(self) -> Any:
        return self.lower + self._from_zero().expectation()

    def _variance(self) -> Any:
        return self._from_zero().variance()


def marginals_of(summation: Summation) -> dict[Node, Distribution]:
    lowest = summation.lowest
    return {
        variable: Tabulated.trusting(p=p, lower=lowest(variable))
        if lowest(variable).any()
        else Categorical.trusting(p=p)
        for variable, p in summation.probabilities.items()
    }


def sum_discrete(problem: Problem) -> Problem | None:
    """p(rest) is the sum of p(rest, z) over z, and z given the rest is drawn by backward sampling."""
    if not any(site.constraint.discrete for site in problem.unknowns):
        return None
    summation = problem.summation
    if any(not term.density.free and (term.weighted.value == -math.inf).any() for term in summation.terms):
        raise DataError(
            f"The observations are impossible for every value of {listed(site.name for site in summation.sites)}.",
            summation.sites[0].span,
            f"Check the data, and the probabilities of 0 in {listed(term.name for term in summation.replaced)}.",
        )
    with graph.at(summation.sites[0].span):
        removal = Removal(summation.draws(problem.stream), marginals_of(summation))
    return problem.rewritten(summation.replaced, summation.terms, _note(summation), removal, checked=True)


def _note(summation: Summation) -> str:
    order, elements = summation.order, summation.elements
    names, most = listed(site.name for site in summation.sites), elements.sizes.max()
    if elements.count == 1:
        return f"{names}: summed over its {most:,} values."
    if not order.separator.size:
        return f"{names}: each of {elements.count:,} elements is summed over its own values, at most {most:,}."
    chains = any(stage.follows is not None for stage in order.stages)
    largest = np.max(order.states * elements.sizes[:-1])
    method = "the forward algorithm" if chains else "variable elimination"
    return f"{names}: {elements.count:,} elements are summed out by {method}, in tables of at most {largest:,} entries."


def _cost(problem: Problem) -> float:
    try:
        return problem.summation.cost if any(site.constraint.discrete for site in problem.unknowns) else 0
    except InfeasibleSumError:
        return math.inf


def keeps_sum_short(problem: Problem, smaller: Problem) -> bool:
    """Integrating out an unknown ties together the discrete ones that it touched, as a mixture's mean does all rows."""
    cost = _cost(smaller)
    is_last = cost < math.inf and all(site.variable.type is ops.INT for site in smaller.unknowns)
    return is_last or cost <= _CHEAP or cost <= _WORTH_A_REMOVAL * _cost(problem)
