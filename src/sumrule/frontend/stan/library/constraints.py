"""Declared types as constraints: the transform of a parameter, and the check of any other variable."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Shape
from sumrule.distributions import constraints
from sumrule.distributions.constraints import Affine, Condition, Constraint, Interval, enforce
from sumrule.frontend.stan.library.checks import matched
from sumrule.frontend.stan.library.registry import Call, Context

STRUCTURED: dict[str, Constraint] = {
    "ordered": constraints.ordered,
    "positive_ordered": constraints.positive_ordered,
    "simplex": constraints.simplex,
    "unit_vector": constraints.unit_vector,
    "sum_to_zero_vector": constraints.sum_to_zero_vector,
    "sum_to_zero_matrix": constraints.sum_to_zero_matrix,
    "column_stochastic_matrix": constraints.column_stochastic,
    "row_stochastic_matrix": constraints.row_stochastic,
    "cholesky_factor_corr": constraints.cholesky_factor_corr,
    "cholesky_factor_cov": constraints.cholesky_factor_cov,
    "corr_matrix": constraints.corr_matrix,
    "cov_matrix": constraints.cov_matrix,
}


class Declared(NamedTuple):
    """A ``SizedType`` with its sizes and bounds evaluated."""

    keyword: str
    shape: Shape  # The array's axes and then the element's. An item of a tuple leaves out those of the tuple.
    bounds: Mapping[str, Node] = {}  # lower and upper, or offset and multiplier.
    items: tuple["Declared", ...] = ()  # Of a tuple.


def _fitted_bounds(declared: Declared) -> dict[str, Node]:
    """A bound is a scalar, or has the variable's shape."""
    whole = graph.broadcast_to(0.0, declared.shape) if any(b.shape for b in declared.bounds.values()) else None
    return {
        kind: bound if whole is None else matched(Call(kind, (), Context()), whole, bound)[1]
        for kind, bound in declared.bounds.items()
    }


def constraint(declared: Declared) -> Constraint:
    """The set over which a parameter ranges, with Stan's transform. A tuple's items each have their own."""
    if declared.keyword in STRUCTURED:
        return STRUCTURED[declared.keyword]
    bounds = _fitted_bounds(declared)
    if bounds.keys() & {"offset", "multiplier"}:
        return Affine(**bounds)
    return Interval(bounds.get("lower"), bounds.get("upper")) if bounds else constraints.real


def within(x: Node, lower: Node | None, upper: Node | None, subject: str, name: str) -> Node:
    """``x``, checked to lie between bounds that are included. Infinities may pass; NaN does not."""
    for limit, words, sign in ((lower, "at least", 1), (upper, "at most", -1)):
        if limit is None or _is_settled(x, limit, sign):
            continue
        holds = ops.less_equal(*(limit, x)[::sign])
        if limit.free or limit.shape:
            need, condition = f"{words} its bound", Condition(holds, (x, limit), "is {0:.12g} and its bound {1:.12g}")
        else:
            need, condition = f"{words} {limit.value:.12g}", Condition(holds, (x,))
        x = enforce(x, [condition], f"{subject} {need}", name, origin=1)
    return x


def _is_settled(x: Node, limit: Node, sign: int) -> bool:
    if graph.literal(limit) == -sign * math.inf:
        return True
    below, above = (limit, x)[::sign]
    return bool(x.free) and graph.bounds(below)[1] <= graph.bounds(above)[0]


def check(name: str, value: Any, declared: Declared) -> Any:
    """``value``, which has the declared shape, provided that it keeps its constraints; if not, a rejection.

    The result is ``value`` itself where nothing is left to check at run time.
    """
    if declared.items:
        parts = enumerate(zip(value, declared.items, strict=True), 1)
        return tuple(check(f"{name}.{position}", part, item) for position, (part, item) in parts)
    if declared.keyword in STRUCTURED:
        return STRUCTURED[declared.keyword].require(value, f"The type {declared.keyword}", name, origin=1)
    bounds = _fitted_bounds(declared)
    return within(value, bounds.get("lower"), bounds.get("upper"), f"{name} is declared to be", name)
