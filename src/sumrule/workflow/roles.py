"""Which of a model's terms are the prior, and which the likelihood.

A statement whose variate is data is an observation, and one whose variate is unknown is prior. Any other term is prior
if it reads no data. If it does, it may be either, and is in the way, unless it is Stan's truncation of a statement, a
mixture of statements, or a branch of zero inflation.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution, Truncated
from sumrule.errors import ModelError, Span, SumruleError
from sumrule.models import Factor, Labels, Model, Observed, Unknown
from sumrule.models.terms import TRUNCATION
from sumrule.rewrites.terms import Term, split
from sumrule.workflow.inflation import with_branches_joined
from sumrule.workflow.mixtures import as_mixture, densities_in, statement_of


@dataclass(frozen=True, eq=False)
class Observation:
    """``value ~ distribution``. Several statements about one variable of a Stan program share its ``name``."""

    name: str
    value: Node  # In the shape of ``log_density`` and then the event's. Only inferred gaps make it read unknowns.
    distribution: Distribution
    log_density: Node  # Pointwise, times the weights.
    weights: Array  # How often each element counts: 0 where it is missing or its statement does not run.
    span: Span | None
    labels: Labels = ()


class Roles(NamedTuple):
    """The log density is the sum of ``priors``, ``observations``, ``obstacles`` and a constant."""

    priors: list[Term]
    observations: list[Observation]
    obstacles: list[Term]

    def require_clear(self, purpose: str) -> "Roles":
        """Refuse a call such as "loo" if a term is in the way."""
        for term in self.obstacles[:1]:
            raise ModelError(
                f"{purpose} must tell the prior from the likelihood, but this statement could be either.",
                term.span,
                "Give the data a distribution: y ~ normal(mu, sigma) in Stan, observed= in Python.",
            )
        return self


def sort_terms(model: Model) -> Roles:
    roles = Roles([], [], [])
    for site, node in with_branches_joined(model) if model.origin == 1 else model.terms:
        if isinstance(site, Observed):
            kept = 1.0 if site.left_out is None else 1.0 - site.left_out
            weights = np.broadcast_to(kept, node.shape)  # type: ignore[arg-type]
            observation = Observation(site.name, site.value, site.distribution, node, weights, site.span, site.labels)
            roles.observations.append(observation)
        elif isinstance(site, Unknown):
            roles.priors.extend(split(Term.of(node, site.name, site.span)))
        elif isinstance(site, Factor):
            terms = [term for term in split(Term.of(site.log_density, site.name, site.span)) if term.density.free]
            if not _joins_its_statement(site, terms, roles):
                _sort_factor(model, site, terms, roles)
    return roles


def _joins_its_statement(site: Factor, terms: Sequence[Term], roles: Roles) -> bool:
    """Stan's ``T[,]`` is a factor of its own, just after that of the statement which it truncates."""
    nodes = graph.walk([site.log_density], lambda node: node.abstract)
    limits = next((x for x in nodes if x.kind is Kind.MACRO and x.attr is TRUNCATION), None)
    if limits is None or any(term.span == site.span for term in roles.obstacles):
        return False
    own = [seen for seen in roles.observations if seen.span == site.span]
    is_prior = any(term.span == site.span and term.statement for term in roles.priors)
    if is_prior and not own:
        roles.priors.extend(terms)
        return True
    if is_prior or not own or isinstance((seen := own[-1]).distribution, Truncated):
        return False
    inner = seen.value.ndim - limits.ndim  # The limits differ only between turns of loops, whose axes come first.
    with contextlib.suppress(SumruleError):
        if seen.value.shape[: limits.ndim] == limits.shape:
            family = Truncated(seen.distribution, *(graph.expand_dims(x, -1, inner) for x in limits.args[1:]))
            density = Term(family.log_density(seen.value), seen.weights, seen.name).weighted
            whole = replace(seen, distribution=family, log_density=density)
            roles.observations[roles.observations.index(seen)] = whole
            return True
    return False


def _sort_factor(model: Model, site: Factor, terms: Sequence[Term], roles: Roles) -> None:
    is_stan, unclear = model.origin == 1, list[Term]()
    for term in terms:
        if (statement := term.statement) is None:
            shares_place = any(other.span == term.span for other in roles.observations)
            is_prior = _only_checks(term.density) or not (shares_place or _reads_rows(site.log_density, is_stan))
        elif statement.value.free:
            is_repeated = statement.value.ndim - len(statement.distribution.event_shape) < term.density.ndim
            is_prior = not list(data_in(statement.value)) and not (is_repeated and _reads_rows(term.density, False))
        else:
            roles.observations.append(_observation(term, is_stan))
            continue
        (roles.priors if is_prior else unclear).append(term)
    mixed = _densities_of_data(unclear) if is_stan else []
    if mixed and (mixture := as_mixture(model, unclear, mixed)):
        roles.observations.append(_observation(mixture, is_stan))
    else:
        roles.obstacles.extend(unclear)


def _observation(term: Term, is_stan: bool) -> Observation:
    assert term.statement
    value, family = term.statement
    names = {leaf.attr for leaf in data_in(value)}
    name = names.pop() if is_stan and len(names) == 1 else term.name
    value = graph.broadcast_to(value, term.density.shape + value.shape[value.ndim - len(family.event_shape) :])
    return Observation(name, value, family, term.weighted, term.weights, term.span)


def _densities_of_data(terms: Sequence[Term]) -> list[Node]:
    variates = {x: statement_of(x).value for x in densities_in([term.density for term in terms])}
    return [x for x, value in variates.items() if not value.free and any(True for _ in data_in(value))]


def data_in(value: Node) -> Iterator[Node]:
    """The data whose values, rather than positions, a node reads."""
    pending, seen = [value], {value}
    while pending:
        node = pending.pop()
        if node.kind is Kind.INPUT:
            yield node
        count = {Kind.GATHER: 1, Kind.REQUIRE: 1, Kind.SCATTER: 2}.get(node.kind)
        pending += [arg for arg in node.args[:count] if arg not in seen]
        seen.update(node.args[:count])


def _only_checks(node: Node) -> bool:
    while node.kind in (Kind.REQUIRE, Kind.BROADCAST):
        node = node.args[0]
    return not node.free


def _reads_rows(node: Node, is_stan: bool) -> bool:
    """Python has ``observed=`` for its outcomes, so there a single number is taken for a setting of the prior."""
    nodes = graph.walk([node])
    if is_stan:  # A loop that repeats one term runs over rows too.
        return any(x.kind is Kind.INPUT or (x.kind is Kind.BROADCAST and x.free and x.size > 1) for x in nodes)
    return any(x.kind is Kind.INPUT and x.size > 1 for x in nodes)
