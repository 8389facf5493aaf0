"""A recipe that turns each draw of a fit into a draw of more variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.errors import ModelError, Span
from sumrule.models import Tracked

Sampler = Callable[[Mapping[Node, Array], "np.random.Generator"], list[Array]]


@dataclass(frozen=True, eq=False)
class Step:
    """One joint draw of ``variables``: by the formulas in ``draws``, or by a ``sampler`` from what those stand for.

    A ``family`` says that the step is one variable's draw from it, which can be made a few rows at a time.
    """

    variables: Sequence[Node]
    draws: Sequence[Node]
    family: Distribution | None = None
    sampler: Sampler | None = None

    @classmethod
    def of(cls, variable: Node, family: Distribution, stream: Node, span: Span | None) -> "Step":
        return cls([variable], [drawn(family, stream, variable.shape, variable.attr.name, span)], family)


def drawn(family: Distribution, stream: Node, shape: Any, name: str, span: Span | None) -> Node:
    try:
        with graph.at(span):
            return family.random(stream, shape)
    except ModelError as error:
        hint = error.hint or "Give it a proper distribution."
        raise ModelError(f"New values of {name} cannot be drawn. {error.message}", span, hint) from None


def with_total(family: Distribution, observed: Node) -> Distribution:
    """A multinomial that was given no number of trials has that of its observations."""
    if "n" in family.declared and "n" not in family.parameters:
        return family.trusting(**family.parameters, n=graph.cast(graph.total(observed, -1), ops.INT))
    return family


class Outcome(NamedTuple):
    """Observations and a replicate of the same shape. Only those ``present`` were recorded.

    ``observed`` is random where a value was censored, as the true one is then drawn.
    """

    name: str
    observed: Node
    replicate: Node
    present: Array
    family: Distribution | None = None
    states: Sequence[object] | None = None
    groups: Mapping[str, Array] = {}  # For each factor over its rows, their codes.


@dataclass
class Plan:
    """Its nodes read the ``given`` variables, whose draws a fit has under these names, and those of its ``steps``."""

    given: dict[Node, str]
    stream: Node = field(default_factory=lambda: graph.variable("stream"))
    steps: list[Step] = field(default_factory=list)
    outputs: list[Tracked] = field(default_factory=list)  # One with a distribution is a draw from it...
    supplied: dict[str, Array] = field(default_factory=dict)  # ...except where this is true.
    outcomes: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def inlined(self, nodes: Iterable[Node]) -> list[Node]:
        """With each step that has formulas written out, so that one evaluation makes a joint draw."""
        draws: dict[Node, Node] = {}
        for step in self.steps:
            if step.sampler is None:
                draws |= zip(step.variables, graph.substitute(step.draws, draws), strict=True)
        return graph.substitute(list(nodes), draws)
