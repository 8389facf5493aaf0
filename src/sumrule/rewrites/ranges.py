"""Narrows an unknown's range to where the density is positive, so that no method meets a wall inside it.

Stan programs often leave a limit to a statement, as in ``real<lower=0> s; s ~ uniform(0, 2);``.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.payloads import SUM
from sumrule.distributions.constraints import Affine, Interval
from sumrule.models.terms import checks_in
from sumrule.rewrites.problem import Problem
from sumrule.rewrites.terms import Term

Limits = tuple[float, float]

# A range around 0 that is wider than this is a way to say "vague". Chains would start far out in it, for nothing.
_VAGUE = 100.0


def narrow_range(problem: Problem) -> Problem | None:
    for site in problem.unknowns:
        old = site.constraint
        if old.discrete or not isinstance(old, Interval) or isinstance(old, Affine) or not site.variable.size:
            continue
        if any(limit.free or limit.shape for limit in (old.lower, old.upper)):
            continue
        terms = [term for term in problem.reading([site.variable]) if term.weights.size and (term.weight > 0).all()]
        lowers, uppers = zip(old.limits(), *(x for term in terms for x in _implied(term, site.variable)), strict=True)
        lower, upper = max(lowers), min(uppers)
        is_vague = lower < 0 < upper and _VAGUE < upper - lower < math.inf
        if lower < upper and (lower, upper) != old.limits() and not is_vague:
            unknowns = tuple(
                replace(x, constraint=Interval(lower, upper)) if x is site else x for x in problem.unknowns
            )
            note = f"{site.name}: the density is zero outside ({lower:.6g}, {upper:.6g}), so that becomes its range."
            return replace(problem, unknowns=unknowns, notes=(*problem.notes, note))
    return None


def _implied(term: Term, variable: Node) -> Iterator[Limits]:
    """Ranges in which every element of the variable must lie, or else the term is -inf or rejects."""
    density, statement = term.density, term.statement
    if statement and statement.value is variable and not statement.distribution.event_shape:
        support = statement.distribution.interval()
        yield _known(support.lower, -math.inf), _known(support.upper, math.inf)
    if graph.is_op(density, ops.where) and not density.args[1].free and np.isneginf(density.args[1].value).all():
        yield from _required(density.args[0], False, variable)
    for check in checks_in([term]):
        if not check.attr.fatal:
            yield from _required(check.args[1], True, variable)


def _required(condition: Node, truth: bool, variable: Node) -> Iterator[Limits]:
    """What follows if all of the condition's elements have this truth."""
    if variable not in condition.free or not graph.is_static(condition.shape) or not condition.size:
        return
    if graph.is_op(condition, ops.logical_not):
        yield from _required(condition.args[0], not truth, variable)
    elif graph.is_op(condition, ops.logical_and if truth else ops.logical_or):
        for part in condition.args:
            yield from _required(part, truth, variable)
    elif not truth and (each := _under_any(condition)) is not None:
        yield from _required(each, False, variable)
    elif graph.is_op(condition, ops.less) or graph.is_op(condition, ops.less_equal):
        below, above = condition.args if truth else condition.args[::-1]
        if below is variable:
            yield -math.inf, _known(above, math.inf)
        elif above is variable:
            yield _known(below, -math.inf), math.inf


def _under_any(condition: Node) -> Node | None:
    """The ``x`` of ``any_of(x)`` along any axes, which says that a count of its elements is over 0."""
    if not graph.is_op(condition, ops.less) or _known(condition.args[0], math.nan) != 0:
        return None
    count = condition.args[1]
    while count.kind is Kind.REDUCE and count.attr[0] is SUM:
        count = count.args[0]
    is_count = graph.is_op(count, ops.where) and [_known(x, math.nan) for x in count.args[1:]] == [1, 0]
    return count.args[0] if is_count else None


def _known(limit: Node, otherwise: float) -> float:
    """The limit, if it is one known number for all elements."""
    if limit.free or not limit.size or not (limit.value == limit.value.flat[0]).all():
        return otherwise
    return float(limit.value.flat[0])
