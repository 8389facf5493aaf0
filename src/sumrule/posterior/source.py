"""What a route hands to a ``Posterior``."""

import abc
import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.diagnostics import Convergence, Diagnostics, convergence, moments
from sumrule.errors import InferenceError, ModelError, did_you_mean
from sumrule.files import SamplerSettings
from sumrule.inference.evidence import log_prior_mass
from sumrule.limits import require_room
from sumrule.models import Model
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.laws import Empirical, Law
from sumrule.posterior.variables import Variable


class Source(abc.ABC):
    """Joint draws of a model's variables, each made when first asked for and then kept.

    A route supplies the abstract members. Where it can compute what is here estimated from the draws, it also
    overrides ``law`` and ``tables``.
    """

    method: str
    partial = False
    request: Mapping[str, Any] = {}  # The method and the options that the user chose, for a later fit to follow.

    def __init__(self, model: Model) -> None:
        self.model = model
        self.names = list(model.variables)
        self._variables: dict[str, Variable] = {}
        self._draws: dict[str, Array] = {}
        self._convergence: dict[str, Convergence] = {}

    @abc.abstractmethod
    def _draw(self, names: Sequence[str]) -> Mapping[str, Array]:
        """(chain, draw, ...) arrays, which belong to the same joint draws on every call."""

    @property
    @abc.abstractmethod
    def diagnostics(self) -> Diagnostics: ...

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of chains, and of draws in each."""

    @abc.abstractmethod
    def explain(self) -> str:
        """The route in words. The first line heads the summary."""

    @property
    def stats(self) -> Mapping[str, Array]:
        """What a sampler recorded at each draw, as (chain, draw) arrays."""
        return {}

    @property
    def settings(self) -> SamplerSettings:
        return SamplerSettings(self.model.name)

    @property
    def warmup(self) -> "Source | None":
        return None

    def variable(self, name: str) -> Variable:
        if name not in self.names:
            hint = did_you_mean(str(name), self.names) or f"It has {', '.join(self.names) or 'none'}."
            if any(site.name == name for site in self.model.observed):
                hint = f"{name} is observed, so it is data. {hint}"
            raise ModelError(f"The posterior has no variable {name!r}.", hint=hint)
        if name not in self._variables:
            self._variables[name] = Variable.of(self.model.variables[name], self.model.origin)
        return self._variables[name]

    def draws(self, names: Sequence[str]) -> list[Array]:
        if lacking := [name for name in names if self.variable(name).name not in self._draws]:
            count, sizes = math.prod(self.shape), {name: self.variable(name).size for name in lacking}
            largest = max(sizes, key=sizes.__getitem__)
            require_room(
                count * sum(sizes.values()),
                f"{count:,} draws of {largest}, which has {sizes[largest]:,} elements,",
                f"Ask for fewer draws, or track only the part or the summary of {largest} that you need.",
            )
            with graph.at(graph.current_span()):  # Otherwise each new node searches the stack for the caller.
                self._draws |= self._draw(lacking)
        return [self._draws[name] for name in names]

    def require_draws(self) -> None:
        if not self.shape[1]:
            raise InferenceError("Sampling was interrupted before it made any draws.", hint="Run it again.")

    def convergence(self, names: Sequence[str]) -> list[Convergence]:
        lacking = [name for name in names if name not in self._convergence]
        self._convergence |= zip(lacking, convergence(self.draws(lacking)), strict=True)
        return [self._convergence[name] for name in names]

    def law(self, name: str) -> Law:
        variable = self.variable(name)
        self.require_draws()
        (draws,) = self.draws([name])
        lower, upper = (np.broadcast_to(limit, variable.shape).ravel() for limit in variable.limits)
        return Empirical(draws.reshape(self.shape[0] * self.shape[1], variable.size), lower, upper)

    def drawn_law(self, name: str, count: int) -> Law:
        """Of the first ``count`` elements, from their draws alone."""
        return Source.law(self, name).take(np.arange(count))

    def tables(self, names: Sequence[str], first: int | None = None) -> list[dict[str, Array]]:
        """For each variable, the summary's statistics of its elements: at least of the ``first``, or else of all."""
        draws = self.draws(names)
        if first is None or all(self.variable(name).size <= first for name in names):
            found = self.convergence(names)
        else:
            draws = [x.reshape(*self.shape, math.prod(x.shape[2:]))[..., :first] for x in draws]
            found = convergence(draws)
        return [location._asdict() | mixing._asdict() for location, mixing in zip(moments(draws), found, strict=True)]

    def expectation(self, node: Node, drawn: Estimate) -> Estimate:
        """The mean of a function of the model's unknowns, if the route can do better than the draws did."""
        return drawn

    def log_integral(self) -> Estimate:
        """Of the model's density as written, over all its unknowns."""
        hint = 'Use method="auto" if few unknowns remain, as the exact and quadrature routes give it.'
        raise InferenceError(f"The method '{self.method}' does not estimate the evidence.", hint=hint)

    def log_evidence(self) -> Estimate:
        prior_mass, found = log_prior_mass(self.model), self.log_integral()
        return Estimate(found.value - prior_mass, found.error)

    def extended(self, variable: Variable, draws: Array) -> Self:
        """A copy with one more variable."""
        other = copy.copy(self)
        other.names = [*self.names, variable.name]
        other._variables = self._variables | {variable.name: variable}
        other._draws = self._draws | {variable.name: draws}
        other._convergence = dict(self._convergence)
        return other
