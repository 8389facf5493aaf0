"""The named parts of a model. Their nodes read the unknowns' variables, and all their shapes are fixed."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.distributions.constraints import Constraint
from sumrule.errors import Span, element

Labels = tuple[tuple[str, ...] | None, ...]  # For each leading axis, the names of its levels, or None for numbers.


@dataclass(frozen=True, eq=False)
class Unknown:
    """A variable to infer. ``variable`` stands for its constrained value: make it with ``constraint.variable``.

    The constraint's limits may read earlier unknowns. Without a distribution, other sites give it its density.
    ``order`` lists the axes of its free numbers from the slowest in ``q`` to the fastest, if they are not row-major.
    """

    name: str
    variable: Node
    constraint: Constraint
    distribution: Distribution | None = None
    labels: Labels = ()
    span: Span | None = None
    order: tuple[int, ...] | None = None
    states: Sequence[object] | None = None  # What the values 0, 1, ... of a categorical variable are called.

    @property
    def value(self) -> Node:
        return self.variable


@dataclass(frozen=True, eq=False)
class Observed:
    """Observations. ``log_density`` has an element for each, which is 0 where ``left_out`` is true."""

    name: str
    value: Node
    distribution: Distribution
    log_density: Node
    labels: Labels = ()
    span: Span | None = None
    left_out: Array | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    """Terms of any shape, all of which are added to the log density."""

    name: str
    log_density: Node
    span: Span | None = None
    labels: Labels = ()


@dataclass(frozen=True, eq=False)
class Tracked:
    """A function of one draw, random if it reads the model's stream. A callable ``source`` runs when first needed.

    ``Model.constrain`` gives those that are ``reported``, which must not be random.
    """

    name: str
    source: Node | Callable[[], Node]
    labels: Labels = ()
    span: Span | None = None
    reported: bool = True
    states: Sequence[object] | None = None
    distribution: Distribution | None = None  # Given the unknowns, if the value is a draw from it and no more.

    @functools.cached_property
    def value(self) -> Node:
        return self.source if isinstance(self.source, Node) else self.source()


Site = Unknown | Observed | Factor | Tracked


def element_name(site: Site, index: Sequence[int], origin: int = 0) -> str:
    """One element as its user knows it, such as ``a[Hennepin, 2]``."""
    levels = [*site.labels, *[None] * len(index)]
    return element(site.name, [names[i] if names else i for i, names in zip(index, levels, strict=False)], origin)
