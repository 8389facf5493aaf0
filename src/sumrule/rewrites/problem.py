"""What is left of a model's integral, and how to bring back what was taken out of it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sumrule.compiler import graph
from sumrule.compiler.graph import Kind, Node
from sumrule.distributions import Distribution
from sumrule.models import Factor, Model, Unknown
from sumrule.rewrites.terms import Term, split


@dataclass(frozen=True, eq=False)
class Removal:
    """Unknowns that were integrated out. Its nodes read the unknowns that remained then, and the problem's stream."""

    draws: Mapping[Node, Node]  # For each variable, its part of one joint draw from their conditional distribution.
    # For some of them, each element's own conditional distribution, which gives summaries without Monte Carlo error.
    marginals: Mapping[Node, Distribution] = field(default_factory=dict)
    exact: bool = True  # False if a numerical rule stands in for the integral.
    error: float = 0.0  # Then a bound on the error in the log density.


@dataclass(frozen=True, eq=False)
class Problem:
    """The sum of ``terms`` is the log density of ``unknowns`` with the removed ones integrated out, constants and all.

    Every density is in ``terms``, priors included, as a function of the constrained values with no Jacobian.
    """

    original: Model
    unknowns: tuple[Unknown, ...]
    terms: tuple[Term, ...]
    stream: Node
    removals: tuple[Removal, ...] = ()
    notes: tuple[str, ...] = ()  # What was done, in the words of a textbook.

    @classmethod
    def of(cls, model: Model) -> "Problem":
        terms = [part for site, node in model.terms for part in split(Term.of(node, site.name, site.span))]
        return cls(model, tuple(model.unknowns), tuple(terms), graph.variable("stream"))

    def reading(self, variables: Iterable[Node]) -> list[Term]:
        chosen = frozenset(variables)
        return [term for term in self.terms if term.density.free & chosen]

    def limits_another(self, variable: Node) -> bool:
        """Does the range of another unknown depend on this variable? Then it cannot be integrated out alone."""
        return variable in self._limiting

    @functools.cached_property
    def _limiting(self) -> frozenset[Node]:
        continuous = [site.constraint for site in self.unknowns if not site.constraint.discrete]
        return frozenset[Node]().union(*(node.free for constraint in continuous for node in constraint.nodes()))

    def rewritten(
        self,
        old: Sequence[Term],
        new: Iterable[Term],
        note: str,
        removal: Removal | None = None,
        added: Sequence[Unknown] = (),
    ) -> "Problem":
        """The problem with ``new`` terms for ``old`` ones, less the removed unknowns and with those ``added``.

        Checks in the old terms survive, unless they read a removed variable: the rule must know that those hold.
        """
        gone = frozenset(removal.draws if removal else ())
        terms = [term for term in self.terms if term not in old] + [part for term in new for part in split(term)]
        kept = set(checks_in(terms))
        for term in old:
            lost = [check for check in checks_in([term]) if check not in kept and not check.free & gone]
            terms += [Term.of(_only_check(check), term.name, term.span) for check in lost]
            kept.update(lost)
        return replace(
            self,
            unknowns=(*(site for site in self.unknowns if site.variable not in gone), *added),
            terms=tuple(terms),
            removals=(*self.removals, removal) if removal else self.removals,
            notes=(*self.notes, note),
        )

    @functools.cached_property
    def model(self) -> Model:
        """The remaining unknowns as a model that any method can take."""
        if not self.notes:
            return self.original
        unknowns = [replace(site, distribution=None) for site in self.unknowns]
        factors = [Factor(term.name, term.weighted, term.span) for term in self.terms]
        return Model([*unknowns, *factors], self.original.origin, self.stream, self.original.name)

    @functools.cached_property
    def redraws(self) -> dict[Node, Node]:
        """One joint draw of all the removed variables, as a function of the remaining ones and the stream."""
        draws: dict[Node, Node] = {}
        for removal in reversed(self.removals):
            draws |= dict(zip(removal.draws, graph.substitute(list(removal.draws.values()), draws), strict=True))
        return draws


def checks_in(terms: Iterable[Term]) -> list[Node]:
    nodes = graph.walk([term.density for term in terms], lambda node: bool(node.free))
    return [node for node in nodes if node.kind is Kind.REQUIRE and node.free]


def _only_check(check: Node) -> Node:
    return graph.require(0.0, check.args[1], check.attr, *check.args[2:])
