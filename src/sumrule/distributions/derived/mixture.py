"""A value from one of several distributions, chosen at random."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

from sumrule.compiler import graph
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.math.elementary import logaddexp
from sumrule.compiler.ops import square, where
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import Constraint, Integers, Interval, real, simplex
from sumrule.distributions.derived.base import Derived, as_distribution, larger, over_last_axis, smaller
from sumrule.distributions.parameters import Parameter
from sumrule.distributions.tails import refined, tails
from sumrule.distributions.terms import log_weight
from sumrule.errors import ModelError


class Mixture(Derived):
    """A draw from ``components[k]`` with probability ``weights[..., k]``, chosen afresh for each member of the batch.

    ``components`` is a list, or one distribution whose last batch axis runs over the components.
    Where one component has an atom, as a count or a censored value does, the others' densities do not count.

    >>> sr.Mixture([0.25, 0.75], [sr.Normal(0, 1), sr.Normal(4, 1)]).mean()
    3.0
    """

    weights = Parameter(simplex)

    def __init__(self, weights: Any, components: Distribution | Sequence[Distribution]) -> None:
        self.listed = isinstance(components, list | tuple)
        given = components if isinstance(components, list | tuple) else [components]
        self.components = [as_distribution(self.name, component) for component in given]
        self.handle = next((component.handle for component in self.components if component.handle), None)
        super().__init__(weights)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, components={self.components if self.listed else self.components[0]})"

    def _check(self) -> None:
        span, weights = graph.current_span(), self.weights.shape[-1]
        count = len(self.components) if self.listed else (1, *self.components[0].batch_shape)[-1]
        if count != weights and graph.is_static((count, weights)):
            hint = "Give a list of distributions, or one whose parameters have the components on their last axis."
            raise ModelError(f"Mixture has {weights} weights, but {count} components.", span, hint)
        for component in self.components:
            if component.event_shape != self.event_shape:
                shapes = f"{self.event_shape} and {component.event_shape}"
                raise ModelError(f"The components of a Mixture describe values of shapes {shapes}.", span)
            if not component.proper:
                raise ModelError(f"Mixture needs normalised components, and {component.name} is not.", span)

    def map(self, change: Callable[[Node, int], Node]) -> Self:
        changed = super().map(change)
        inner = change if self.listed else over_last_axis(change)
        changed.components = [component.map(inner) for component in self.components]
        return changed

    @property
    def event_shape(self) -> Shape:
        return self.components[0].event_shape

    @property
    def discrete(self) -> bool:
        return all(component.discrete for component in self.components)

    @property
    def has_atoms(self) -> bool:
        return any(component.has_atoms for component in self.components)

    @property
    def support(self) -> Constraint:
        supports = [component.support for component in self.components]
        intervals = [support for support in supports if isinstance(support, Interval)]
        if len(intervals) < len(supports) or self.event_shape:
            return supports[0] if all(support.implies(supports[0]) for support in supports) else real
        lower = functools.reduce(smaller, [interval.lower for interval in intervals])
        upper = functools.reduce(larger, [interval.upper for interval in intervals])
        if not self.listed:
            lower = graph.smallest(lower, -1) if lower.ndim else lower
            upper = graph.largest(upper, -1) if upper.ndim else upper
        return (Integers if self.discrete else Interval)(lower, upper)

    # Work on the components is done on a list: of each one's result, or of the one array that holds them all.

    def _against(self, x: Any) -> Node:
        """A value, ready to broadcast against each entry of ``components``."""
        return graph.as_node(x) if self.listed else graph.expand_dims(x, -1 - len(self.event_shape))

    def _split(self, weights: Node) -> list[Node]:
        return [weights[..., k] for k in range(len(self.components))] if self.listed else [weights]

    def _log_average(self, logs: Sequence[Any]) -> Any:
        terms = [weight + term for weight, term in zip(self._split(log_weight(self.weights)), logs, strict=True)]
        return functools.reduce(logaddexp, terms) if self.listed else graph.logsumexp(terms[0], -1)

    def _average(self, values: Sequence[Any]) -> Any:
        rank = len(self.event_shape)
        weights = [graph.expand_dims(weight, -1, rank) for weight in self._split(self.weights)]
        terms = [where(weight > 0.0, weight * value, 0.0) for weight, value in zip(weights, values, strict=True)]
        return sum(terms) if self.listed else graph.total(terms[0], -1 - rank)

    def is_atom(self, x: Node) -> Any:
        atoms = [component.is_atom(self._against(x)) for component in self.components]
        return self._log_average([where(atom, 0.0, -math.inf) for atom in atoms]) > -math.inf

    def _log_density_anywhere(self, x: Node) -> Any:
        node = self._against(x)
        terms = [component.log_density(node) for component in self.components]
        if self.has_atoms and not self.discrete:
            atom = self._against(self.is_atom(x))
            pairs = zip(self.components, terms, strict=True)
            terms = [where(atom & ~component.is_atom(node), -math.inf, term) for component, term in pairs]
        return self._log_average(terms)

    def _tails(self, x: Node, strict: bool) -> tuple[Any, Any]:
        sides = zip(*(tails(component, self._against(x), strict) for component in self.components), strict=True)
        low, high = map(self._log_average, sides)
        return refined(low, high), refined(high, low)

    def random(self, stream: Node, shape: "Shape | None" = None) -> Node:
        shape = self.batch_shape + self.event_shape if shape is None else shape
        batch, count = shape[: len(shape) - len(self.event_shape)], self.weights.shape[-1]
        edges = graph.cumsum(self.weights)
        point = graph.random(UNIFORM, graph.broadcast_to(stream, (*batch, 1))) * graph.largest(edges, -1, keepdims=True)
        chosen = graph.total(graph.section(edges, 0, count - 1, -1) <= point, -1)
        if self.listed:
            draws = graph.stack([component.random(stream, shape) for component in self.components], len(batch))
        else:
            draws = self.components[0].random(stream, (*batch, count, *shape[len(batch) :]))
        return graph.gather(draws, [*graph.grid(batch), chosen])

    def _mean(self) -> Any:
        return self._average([component.expectation() for component in self.components])

    def _variance(self) -> Any:
        mean = self.expectation()
        spreads = [part.variance() + square(part.expectation() - self._against(mean)) for part in self.components]
        return where(abs(mean) > 1e308, math.inf, self._average(spreads))
