"""Sum out the discrete unknowns, and keep other rules from making that sum too long."""

import math
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import log
from sumrule.distributions import Categorical, Distribution
from sumrule.distributions.constraints import Integers, integers, simplex
from sumrule.distributions.parameters import Parameter
from sumrule.errors import DataError
from sumrule.models.discrete import InfeasibleSumError, Summation
from sumrule.rewrites.problem import Lazy, Problem, Removal
from sumrule.rewrites.words import listed

_CHEAP = 2**12  # Entries of tables that cost less than a dimension does.
_CHEAP_ONCE = 2**20  # The same, when nothing else is unknown and the sum is made only once.
_WORTH_A_REMOVAL = 4.0  # How much longer a sum may become.


class Tabulated(Distribution):
    """The whole number ``lower + k`` with probability ``p[k]``."""

    p = Parameter(simplex)
    lower = Parameter(integers)

    @property
    def support(self) -> Integers:
        return Integers(self.lower, self.lower + (self.p.shape[-1] - 1))

    def _log_at(self, table: Node, x: Node) -> Any:
        """Running sums make a tail one look-up, however many values there are."""
        place = ops.where(self.support.holds(x), x - self.lower, 0)
        return log(graph.take_along_last(table, graph.cast(place, ops.INT)))

    def _log_density(self, x: Node) -> Any:
        return self._log_at(self.p, x)

    def _log_cdf(self, x: Node) -> Any:
        return self._log_at(graph.cumsum(self.p), x)

    def _log_sf(self, x: Node) -> Any:
        return self._log_at(graph.flip(graph.cumsum(graph.flip(self.p))), x + 1.0)

    def _random(self, stream: Node) -> Any:
        return self.lower + Categorical.trusting(p=self.p)._random(stream)

    def _steps(self) -> Node:
        return graph.total(self.p * graph.iota(self.p.shape[-1]), -1)

    def _mean(self) -> Any:
        return self.lower + self._steps()

    def _variance(self) -> Any:
        return graph.total(self.p * ops.square(graph.iota(self.p.shape[-1]) - graph.expand_dims(self._steps(), -1)), -1)


def marginals_of(summation: Summation) -> dict[Node, Distribution]:
    return {x: Tabulated.trusting(p=p, lower=summation.lowest(x)) for x, p in summation.probabilities.items()}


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
    draws = Lazy(summation.elements.ids, lambda: summation.draws(problem.stream))
    removal = Removal(draws, Lazy(summation.elements.ids, lambda: marginals_of(summation)))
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
    is_last = cost <= _CHEAP_ONCE and all(site.variable.type is ops.INT for site in smaller.unknowns)
    return is_last or cost <= _CHEAP or cost <= _WORTH_A_REMOVAL * _cost(problem)
