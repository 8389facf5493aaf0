"""What a result knows of a variable besides its draws."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.distributions.constraints import Interval
from sumrule.errors import element
from sumrule.models import Labels, Tracked, Unknown


@dataclass(frozen=True, eq=False)
class Variable:
    """``limits`` holds the least and the greatest possible value, each a number or an array of the shape."""

    name: str
    shape: tuple[int, ...]
    origin: int = 0
    labels: Labels = ()
    states: Sequence[object] | None = None
    limits: tuple[Any, Any] = (-math.inf, math.inf)
    is_unknown: bool = False

    @classmethod
    def of(cls, site: Unknown | Tracked, origin: int) -> "Variable":
        shape: Any = site.value.shape
        return cls(site.name, shape, origin, site.labels, site.states, _limits(site), isinstance(site, Unknown))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def levels(self) -> Labels:
        """The labels of every axis."""
        return (*self.labels, *[None] * (len(self.shape) - len(self.labels)))

    def element_name(self, position: int) -> str:
        """The name of the element at a position in row-major order, such as ``a[Hennepin, 2]``."""
        index = zip(np.unravel_index(position, self.shape), self.levels, strict=True)
        return element(self.name, [names[i] if names else i for i, names in index], self.origin)

    def element_names(self) -> list[str]:
        axes = zip(self.shape, self.levels, strict=True)
        parts = [names or [str(i + self.origin) for i in range(length)] for length, names in axes]
        return [element(self.name, index, self.origin) for index in itertools.product(*parts)]


def _limits(site: Unknown | Tracked) -> tuple[Any, Any]:
    if isinstance(site, Tracked):
        return graph.bounds(site.value)
    constraint = site.constraint
    least, most = constraint.limits()
    if not isinstance(constraint, Interval):
        return least, most
    lower, upper = constraint.lower, constraint.upper
    return least if lower.free else lower.value, most if upper.free else upper.value
