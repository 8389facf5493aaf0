"""What is left of a model's integral, and how to bring back what was taken out of it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.distributions import Distribution
from sumrule.models import Factor, Model, Unknown
from sumrule.models.discrete import Summation
from sumrule.models.terms import Term, checks_in, only_checks, split

T = TypeVar("T")


class Lazy(Mapping[Node, T], Generic[T]):
    """A mapping whose values are built when the first is asked for."""

    def __init__(self, keys: Iterable[Node], build: Callable[[], Mapping[Node, T]]) -> None:
        self._keys, self._built = dict.fromkeys(keys), functools.cache(build)

    def __getitem__(self, key: Node) -> T:
        self._keys[key]
        return self._built()[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Node]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclass(frozen=True, eq=False)
class Removal:
    """Unknowns that were integrated out. Its nodes read the unknowns that remained then, and the problem's stream."""

    draws: Mapping[Node, Node]  # For each variable, its part of one joint draw from their conditional distribution.
    # For some of them, each element's own conditional distribution, which gives summaries without Monte Carlo error.
    marginals: Mapping[Node, Distribution] = field(default_factory=dict)
    exact: bool = True  # False if a numerical rule stands in for the integral.
    error: float = 0.0  # Then a bound on the error in the log density.
    # If the bound rests on a guess at the other unknowns, what the error really is, as a function of them.
    discrepancy: Callable[[], Node] | None = None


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
        return cls(model, tuple(model.unknowns), tuple(model.split_terms), graph.variable("stream"))

    def reading(self, variables: Iterable[Node]) -> list[Term]:
        chosen = frozenset(variables)
        return [term for term in self.terms if term.density.free & chosen]

    @functools.cached_property
    def summation(self) -> Summation:
        """The plan for summing out all the discrete unknowns, of which there must be some."""
        return Summation([site for site in self.unknowns if site.constraint.discrete], self.terms)

    @functools.cached_property
    def not_conjugate(self) -> set[Unknown]:
        """Those that one rule has tried in vain, and that the next need not."""
        return set()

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
        checked: bool = False,
    ) -> "Problem":
        """The problem with ``new`` terms for ``old`` ones, less the removed unknowns and with those ``added``.

        Checks in the old terms survive, unless they read a removed variable: the rule must know that those hold.
        A rule whose new terms make all those checks in another form says that they are ``checked``.
        """
        gone = frozenset(removal.draws if removal else ())
        terms = [term for term in self.terms if term not in old] + [part for term in new for part in split(term)]
        if not checked and checks_in(old):
            terms += only_checks(old, gone, checks_in(terms))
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
