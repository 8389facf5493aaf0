"""What every set of allowed values can do: test a value, explain a failure, and map free numbers onto itself."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node, Shape
from sumrule.compiler.rules import Rule
from sumrule.errors import DataError, ModelError, SumruleError, element

TOLERANCE = 1e-8  # How far a sum or a norm may be from its target, as in Stan.

_vouched: "weakref.WeakKeyDictionary[Node, Constraint]" = weakref.WeakKeyDictionary()


class Condition(NamedTuple):
    """One test of a value. It reduces the last ``rank`` axes, and ``details`` are reduced alike."""

    holds: Any
    details: tuple[Any, ...]
    failure: str = "is {0:.12g}"  # Follows the element's name; filled with the details.
    rank: int = 0


class Constraint:
    """A set of arrays with ``rank`` axes. Further leading axes are a batch, and every ``shape`` includes them.

    A subclass gives ``__str__``, which completes "x must be ...", ``conditions``, ``_constrain`` and ``unconstrain``.
    """

    rank: ClassVar[int] = 0
    discrete: ClassVar[bool] = False

    def conditions(self, x: Node) -> list[Condition]:
        raise NotImplementedError

    def _constrain(self, u: Node, shape: Shape) -> tuple[Any, list[Any]]:
        raise NotImplementedError

    def unconstrain(self, x: Node) -> Node:
        raise NotImplementedError

    def free_shape(self, shape: Shape) -> Shape:
        return shape

    def limits(self) -> tuple[float, float]:
        """Numbers between which every element lies, whatever the unknowns are."""
        return -math.inf, math.inf

    def implies(self, other: "Constraint") -> bool:
        return self is other

    def constrain(self, u: Node, shape: Shape) -> tuple[Node, list[Node]]:
        """The value for the free numbers ``u``, and terms whose elements all add up to the log Jacobian."""
        x, terms = self._constrain(u, shape)
        return x if x is u else self.vouch(x), [graph.as_node(term) for term in terms]

    def vouch(self, x: Node) -> Node:
        """Record that ``x`` lies in this set by construction, so that it is never tested."""
        if x.free:
            _vouched[x] = self
        return x

    def variable(self, name: str, shape: Shape) -> Node:
        """A new variable that is known to lie in this set."""
        return self.vouch(graph.variable(name, shape, ops.INT if self.discrete else ops.FLOAT, *self.limits()))

    def _open_conditions(self, x: Node) -> list[Condition]:
        """The conditions that are not settled by how ``x``, or the batch that it is taken from, was made."""
        picks_members = x.kind is Kind.GATHER and 0 < self.rank <= x.args[0].ndim - len(x.args[1:])
        known = _vouched.get(x.args[0] if picks_members else x)
        return [] if known and known.implies(self) else self.conditions(x)

    def holds(self, x: Any) -> Node:
        """Whether each member of the batch lies in the set; the constant True where that is known beforehand."""
        tests = [
            graph.all_of(holds, range(rank - self.rank, 0)) if holds.ndim and rank < self.rank else holds
            for holds, rank in ((graph.as_node(c.holds), c.rank) for c in self._open_conditions(graph.as_node(x)))
        ]
        return functools.reduce(ops.logical_and, tests) if tests else graph.constant(True)

    def nodes(self) -> list[Node]:
        """The limits and the like on which it depends."""
        held = vars(self).values()
        inner = [node for other in held if isinstance(other, Constraint) for node in other.nodes()]
        return [node for node in held if isinstance(node, Node)] + inner

    def require(self, x: Node, owner: str, name: str, origin: int = 0) -> Node:
        """``x``, checked. A failure reads "``owner`` needs ``name`` to be ..., but ``name[i]`` is ..."."""
        if x.ndim < self.rank:
            raise ModelError(f"{owner} needs {name} to be {self}, but it has shape {x.shape}.", graph.current_span())
        conditions = self._open_conditions(x)
        return enforce(x, conditions, f"{owner} needs {name} to be {self}", name, origin) if conditions else x


def enforce(x: Node, conditions: Sequence[Condition], need: str, name: str, origin: int = 0) -> Node:
    """``x``, with each condition checked: at once on constants, and otherwise whenever it is computed."""
    checked = x
    for condition in conditions:
        holds, *details = (graph.expand_dims(p, -1, condition.rank) for p in (condition.holds, *condition.details))
        if holds.free or not holds.value.all():
            rule = Rule(_describer(x, holds, condition, need, name, origin))
            checked = graph.require(checked, holds, rule, *details)
    return checked


def _describer(
    x: Node, holds: Node, condition: Condition, need: str, name: str, origin: int
) -> Callable[[tuple[int, ...], Sequence[float]], SumruleError]:
    span, axes = graph.current_span(), max(x.ndim, holds.ndim)
    error = ModelError if holds.free or holds.literal else DataError
    sources = [] if error is ModelError else [n.attr for n in graph.walk([holds]) if n.kind is Kind.INPUT]
    hint = f"The value comes from the data: check {', '.join(sources)}." if sources else None
    name = x.attr if x.kind is Kind.INPUT else name

    def describe(index: tuple[int, ...], details: Sequence[float]) -> SumruleError:
        place = element(name, index[len(index) - axes : len(index) - condition.rank], origin)
        return error(f"{need}, but {place} {condition.failure.format(*details)}.", span, hint)

    return describe
