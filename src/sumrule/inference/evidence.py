"""Whether a model's density is that of proper priors and a likelihood, and the constant that makes it so.

A Python model says which density is whose prior. In a Stan program each element of each parameter must be the left side
of exactly one statement, in some order in which no prior reads a later parameter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.math.elementary import log1mexp
from sumrule.distributions import Distribution
from sumrule.distributions.constraints import Interval, OrderedVector
from sumrule.errors import InferenceError, Span
from sumrule.models import Model, Unknown
from sumrule.rewrites import Problem, Term

_REARRANGING = (Kind.GATHER, Kind.RESHAPE, Kind.TRANSPOSE, Kind.BROADCAST, Kind.CONCATENATE)


def _refusal(reason: str, span: Span | None) -> InferenceError:
    hint = "Give each unknown one proper prior of its own, or compare models by prediction with loo()."
    return InferenceError(f"The evidence is not defined, because {reason}.", span, hint)


def log_prior_mass(model: Model) -> float:
    """What the priors as written integrate to. Dividing the model's integral by it gives the evidence."""
    for site in model.unknowns:
        if site.distribution is not None and not site.distribution.proper and site.value.size:
            raise _refusal(f"the prior of {site.name} is improper", site.span)
    gaps = frozenset[Node]().union(*(site.value.free for site in model.observed))
    bare = [s for s in model.unknowns if s.distribution is None and s.variable not in gaps and s.value.size]
    if not bare:
        return 0.0
    terms = Problem.of(model).terms
    priors = {site: [term for term in terms if _is_about(term, site)] for site in bare}
    likelihood = [_settled(term) for term in terms if not any(term in own for own in priors.values())]
    _require_likelihood(likelihood)
    masses = [_log_mass(site, own) for site, own in priors.items()]
    _require_order(priors)
    return _uncorrected(masses, [term for term in likelihood if not term.density.free])


def _settled(term: Term) -> Term:
    """Without tests that the declared bounds decide, such as the one that a truncation makes."""
    tests = [node for node in graph.walk([term.density], lambda node: bool(node.free)) if graph.is_op(node, ops.less)]
    idle = [test for test in tests if test.free and graph.bounds(test.args[0])[0] >= graph.bounds(test.args[1])[1]]
    (density,) = graph.substitute([term.density], {test: graph.broadcast_to(False, test.shape) for test in idle})
    return replace(term, density=density)


def _uncorrected(masses: Sequence[float], constants: Sequence[Term]) -> float:
    """The sum of the log masses, less those that a constant in the program already makes up for."""
    left, unexplained = [mass for mass in masses if mass], []
    for term in constants:
        value = float(term.weighted.value.sum())
        if matches := [mass for mass in left if math.isclose(value, -mass, rel_tol=1e-9)]:
            left.remove(matches[0])
        elif value:
            unexplained.append((value, term.span))
    if not left or not unexplained:
        return sum(left)
    if not math.isclose(sum(value for value, _ in unexplained), -sum(left), rel_tol=1e-9):
        raise _refusal("a constant is added that may or may not normalise a bounded prior", unexplained[0][1])
    return 0.0


def _is_about(term: Term, site: Unknown) -> bool:
    return term.statement is not None and site.variable in term.statement.value.free


def _require_likelihood(terms: Sequence[Term]) -> None:
    """A term that is not a named distribution must at least read the data."""
    for term in terms:
        nodes = graph.walk([term.density]) if term.density.free and term.statement is None else []
        if nodes and not any(node.kind is Kind.INPUT for node in nodes):
            names = ", ".join(sorted(variable.attr.name for variable in term.density.free))
            raise _refusal(f"a term in {names} alone changes the prior by an unknown factor", term.span)


def _require_order(priors: dict[Unknown, list[Term]]) -> None:
    pending = {site: {x for t in own for node in _family(t).nodes() for x in node.free} for site, own in priors.items()}
    while pending:
        waiting = {site.variable for site in pending}
        blocked = {site: reads for site, reads in pending.items() if reads & waiting}
        if len(blocked) == len(pending):
            site = next(iter(blocked))
            raise _refusal(f"the prior of {site.name} depends on {site.name} itself, perhaps through others", site.span)
        pending = blocked


def _family(term: Term) -> Distribution:
    assert term.statement is not None
    return term.statement.distribution


def _elements(site: Unknown, term: Term) -> tuple[Array, Array]:
    """Which of the site's elements are on the statement's left side, and with what weights."""
    assert term.statement is not None
    value, family = term.statement
    steps = [node for node in graph.walk([value], lambda node: bool(node.free)) if node.free]
    if value.free != {site.variable} or any(n.kind not in _REARRANGING for n in steps if n is not site.variable):
        raise _refusal(f"a statement gives a distribution to a function of {site.name}", term.span)
    numbers = np.arange(site.value.size).reshape(site.value.shape)  # type: ignore[arg-type]
    (positions,) = graph.evaluate([value], {site.variable: numbers})
    weights = term.weights.reshape(term.weights.shape + (1,) * len(family.event_shape))
    positions, weights = np.broadcast_arrays(positions.astype(int), weights)
    return positions, weights


def _log_width(site: Unknown) -> float | None:
    """Stan's implicit uniform prior is proper between two known bounds."""
    limits = site.constraint
    if not isinstance(limits, Interval) or limits.lower.free or limits.upper.free:
        return None
    width = float(np.log(graph.broadcast_to(limits.upper - limits.lower, site.value.shape).value).sum())
    return width if math.isfinite(width) else None


def _log_mass(site: Unknown, terms: Sequence[Term]) -> float:
    if not terms and (width := _log_width(site)) is not None:
        return width
    counts, total, families = np.zeros(site.value.size), 0.0, []
    for term in terms:
        (positions, weights), family = _elements(site, term), _family(term)
        np.add.at(counts, positions, np.where(np.isin(weights, (0, 1)), weights, math.nan))
        if not family.proper:
            raise _refusal(f"the prior of {site.name} is improper", term.span)
        total += float(np.sum(_log_share(site, family, positions, term.span), where=weights != 0))
        families.append(family)
    if (counts != 1).any():
        fault = "has no prior that can be recognised" if (counts == 0).any() else "has more than one prior"
        raise _refusal(f"{site.name} {fault}", site.span)
    if isinstance(site.constraint, OrderedVector):
        if not _are_alike(families):
            raise _refusal(f"{site.name} is ordered, and its elements' priors are not all the same", site.span)
        length: Any = site.value.shape[-1]
        total -= site.value.size // length * math.lgamma(length + 1)
    return total


def _are_alike(families: Sequence[Distribution]) -> bool:
    first = families[0]
    return not first.event_shape and all(
        type(family) is type(first)
        and all(_is_one_value(a, b) for a, b in zip(family.nodes(), first.nodes(), strict=True))
        for family in families
    )


def _is_one_value(a: Node, b: Node) -> bool:
    if a.free or b.free:
        return a is b and a.size == 1
    return bool(np.ptp(np.append(a.value, b.value)) == 0)


def _log_share(site: Unknown, family: Distribution, positions: Array, span: Span | None) -> Array:
    """For each element, the log of the family's probability of the range that was declared."""
    declared = site.constraint.elements if isinstance(site.constraint, OrderedVector) else site.constraint
    support, whole = family.support, np.zeros(positions.shape)
    if not isinstance(declared, Interval) or not isinstance(support, Interval):
        if type(declared) is not type(support):
            raise _refusal(f"{site.name} must be {declared}, which is not the support of {family.name}", span)
        return whole

    def picked(limit: Node) -> Node:
        flat = graph.reshape(graph.broadcast_to(limit, site.value.shape), [-1])
        return graph.gather(flat, [positions]) if limit.shape else limit

    lower, upper = picked(declared.lower), picked(declared.upper)
    cuts_below = lower is not support.lower and graph.bounds(lower)[1] > graph.bounds(support.lower)[0]
    cuts_above = upper is not support.upper and graph.bounds(upper)[0] < graph.bounds(support.upper)[1]
    if not (cuts_below or cuts_above):
        return whole
    if family.event_shape or any(node.free for node in (lower, upper, *family.nodes())):
        raise _refusal(f"the bounds of {site.name} cut off a share of its prior that is not a known constant", span)
    below, above = family.log_cdf(upper), family.log_sf(lower)
    from_below = below + log1mexp(family.log_cdf(lower) - below)
    return np.asarray(
        whole + ops.where(below < above, from_below, above + log1mexp(family.log_sf(upper) - above)).value
    )
