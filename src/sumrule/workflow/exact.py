"""Weighted points that stand for a few variables of a fit, where its route allows, in place of its draws."""

import math
from collections.abc import Set
from dataclasses import replace

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Node
from sumrule.errors import SumruleError
from sumrule.posterior.computed import ComputedSource
from sumrule.posterior.cubature import Cubature
from sumrule.posterior.source import Source
from sumrule.workflow.conditioning import reduced

_MOST_STATES = 2**16


def rule_for(source: Source, variables: Set[Node]) -> Cubature | None:
    """``variables`` are those that the nodes of the source's model read."""
    if not variables:
        return Cubature.single(source.model.stream)
    if hasattr(source, "rule"):
        rule: Cubature | None = source.rule(variables)
        return rule
    source = getattr(source, "computed", None) or source  # A loaded fit can take its route again.
    if not isinstance(source, ComputedSource):
        return None
    if all(any(x is site.variable and site.constraint.discrete for site in source.model.unknowns) for x in variables):
        return _enumerated(source, variables) or (
            source.cubatures.over(frozenset(variables)) if len(variables) == 1 else None
        )
    return source.cubatures.over(frozenset(variables))


def _enumerated(source: ComputedSource, variables: Set[Node]) -> Cubature | None:
    """Every joint state of finite unknowns, weighted by the model's integral over all the others."""
    model, chosen = source.model, sorted(variables, key=lambda node: node.serial)
    limits = [graph.bounds(variable) for variable in chosen for _ in range(variable.size)]
    if (
        source.method != "exact"
        or not limits
        or not sum(math.log(b - a + 1) for a, b in limits) <= math.log(_MOST_STATES)
    ):
        return None
    states = np.indices([int(b - a) + 1 for a, b in limits]).reshape(len(limits), -1).T + [int(a) for a, _ in limits]
    columns = np.split(states, np.cumsum([variable.size for variable in chosen[:-1]], dtype=int), axis=1)
    rows = {x: column.reshape(len(states), *x.shape) for x, column in zip(chosen, columns, strict=True)}
    others = [replace(site, distribution=None) for site in model.unknowns if site.variable not in variables]
    try:
        problem = reduced(others, model.split_terms)
        if problem.unknowns or not all(step.exact for step in problem.removals):
            return None
        (logs,) = native.evaluate_rows([graph.grand_total(term.weighted for term in problem.terms)], rows)
    except SumruleError:  # Some state breaks a check, or the others cannot be summed with these held.
        return None
    weights = np.exp(np.fmax(logs, -np.inf) - np.nanmax(logs))
    kept, count = weights > 0, np.count_nonzero(weights)
    rows = {variable: values[kept] for variable, values in rows.items()}
    return Cubature(rows, weights[kept] / weights.sum(), np.zeros(count, int), np.zeros(count, bool))
