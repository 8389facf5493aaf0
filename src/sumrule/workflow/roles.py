"""Which of a model's terms are the prior, and which the likelihood.

A statement whose variate is data is an observation, and one whose variate is unknown is prior. Any other term is prior
if it reads no data. If it does, it may be either, and is in the way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution
from sumrule.errors import ModelError, Span
from sumrule.models import Factor, Labels, Model, Observed, Unknown
from sumrule.rewrites.terms import Term, split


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
    for site, node in model.terms:
        if isinstance(site, Observed):
            kept = 1.0 if site.left_out is None else 1.0 - site.left_out
            weights = np.broadcast_to(kept, node.shape)  # type: ignore[arg-type]
            observation = Observation(site.name, site.value, site.distribution, node, weights, site.span, site.labels)
            roles.observations.append(observation)
        elif isinstance(site, Unknown):
            roles.priors.extend(split(Term.of(node, site.name, site.span)))
        elif isinstance(site, Factor):
            _sort_factor(site, roles, is_stan=model.origin == 1)
    return roles


def _sort_factor(site: Factor, roles: Roles, is_stan: bool) -> None:
    for term in split(Term.of(site.log_density, site.name, site.span)):
        if not term.density.free:
            continue
        if (statement := term.statement) is None:
            shares_place = any(other.span == term.span for other in roles.observations)  # As a truncation does.
            is_prior = _only_checks(term.density) or not (shares_place or _reads_rows(site.log_density, is_stan))
        elif statement.value.free:
            is_repeated = statement.value.ndim - len(statement.distribution.event_shape) < term.density.ndim
            is_prior = not list(data_in(statement.value)) and not (is_repeated and _reads_rows(term.density, False))
        else:
            value, family = statement
            names = {leaf.attr for leaf in data_in(value)}
            name = names.pop() if is_stan and len(names) == 1 else term.name
            value = graph.broadcast_to(value, term.density.shape + value.shape[value.ndim - len(family.event_shape) :])
            roles.observations.append(Observation(name, value, family, term.weighted, term.weights, term.span))
            continue
        (roles.priors if is_prior else roles.obstacles).append(term)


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
