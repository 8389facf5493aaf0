"""What distributions made from other distributions share."""

import math
from collections.abc import Callable
from typing import Any, Self

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.ops import FLOAT
from sumrule.distributions.base import Distribution
from sumrule.distributions.constraints import extended_real
from sumrule.distributions.parameters import Parameter
from sumrule.errors import ModelError


def as_distribution(owner: str, value: Any) -> Distribution:
    if not isinstance(value, Distribution):
        message = f"{owner} needs a distribution, such as Normal(0, 1), but got {value!r:.60}."
        raise ModelError(message, graph.current_span())
    return value


class Derived(Distribution):
    """A distribution of single numbers or of arrays whose two tails are found together, atoms and all."""

    def _tails(self, x: Node, strict: bool) -> tuple[Any, Any]:
        """The log probabilities on each side of a cut at ``x``, which counts as the lower side unless ``strict``."""
        raise NotImplementedError

    def _side(self, x: Any, strict: bool, side: int) -> Node:
        node = graph.cast(x, FLOAT)
        return graph.broadcast_to(self._tails(node, strict)[side], graph.broadcast_shapes(node.shape, self.batch_shape))

    def log_cdf(self, x: Any) -> Node:
        return self._side(x, False, 0)

    def log_sf(self, x: Any) -> Node:
        return self._side(x, False, 1)

    def log_below(self, x: Any) -> Node:
        return self._side(x, True, 0)

    def log_at_least(self, x: Any) -> Node:
        return self._side(x, True, 1)


class Limited(Derived):
    """``base`` with limits, which are included. Either may be left out, or be infinite in some elements."""

    lower = Parameter(extended_real, default=-math.inf)
    upper = Parameter(extended_real, default=math.inf)

    def __init__(self, base: Distribution, lower: Any = None, upper: Any = None) -> None:
        self.base = as_distribution(self.name, base)
        self.handle = base.handle
        if base.event_shape or not base.proper:
            message = f"{self.name} needs a normalised distribution of single numbers, and {base.name} is not one."
            raise ModelError(message, graph.current_span())
        super().__init__(lower, upper)

    def __repr__(self) -> str:
        return super().__repr__().replace("(", f"({self.base}, ", 1)

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    def map(self, change: Callable[[Node, int], Node]) -> Self:
        changed = super().map(change)
        changed.base = self.base.map(change)
        return changed

    def _check(self) -> None:
        self.require_increasing("lower", "upper")

    def _clipped(self, x: Any) -> Any:
        return smaller(larger(x, self.lower), self.upper)


def larger(a: Node, b: Node) -> Any:
    """The larger of two limits, without a test if one is known to be so."""
    (least_a, most_a), (least_b, most_b) = graph.bounds(a), graph.bounds(b)
    return a if least_a >= most_b else b if least_b >= most_a else ops.maximum(a, b)


def smaller(a: Node, b: Node) -> Any:
    return -larger(-a, -b)


def over_last_axis(change: Callable[[Node, int], Node]) -> Callable[[Node, int], Node]:
    """A ``map`` of an inner distribution whose last batch axis is no batch axis of the outer one."""
    return lambda node, rank: change(node if node.ndim > rank else graph.expand_dims(node, 0), rank + 1)
