"""The table of built-ins, and what each one is told of the call that it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from sumrule.compiler.graph import Node
from sumrule.errors import Span
from sumrule.frontend.stan.types import Type

# A node's axes are the array's and then the vector's (one, for rows and columns alike) or the matrix's.
# An array of tuples is a tuple of arrays, and a function argument is a Python callable.
Value: TypeAlias = "Node | tuple[Value, ...] | Callable[..., Any]"
Implementation = TypeVar("Implementation", bound=Callable[..., Any])


@dataclass(frozen=True)
class Context:
    """What the program around a call provides."""

    span: Span | None = None
    stream: Node | None = None  # The scalar variable that `_rng` functions draw from.
    unnormalised: bool = False  # Constants may be dropped. The built-in densities keep them.
    add_jacobian: Callable[[Node], None] | None = None  # Takes the scalar that a `_jacobian` function adds.


class Call(NamedTuple):
    name: str
    types: tuple[Type, ...]
    context: Context

    @property
    def stream(self) -> Node:
        assert self.context.stream is not None, "The checker allows draws only where there is a stream."
        return self.context.stream


IMPLEMENTATIONS: dict[str, Callable[..., Any]] = {}


def builtin(names: str) -> Callable[[Implementation], Implementation]:
    """Enter ``function(call, *values)`` as the built-ins with these space-separated names."""

    def enter(function: Implementation) -> Implementation:
        IMPLEMENTATIONS.update(dict.fromkeys(names.split(), function))
        return function

    return enter


def each_leaf(change: Callable[..., Any], *values: Any) -> Any:
    """``change`` applied to the nodes of values that may be tuples of one structure."""
    if isinstance(values[0], tuple):
        return tuple(each_leaf(change, *items) for items in zip(*values, strict=True))
    return change(*values)


def first_leaf(value: Any) -> Node:
    """A node that has the value's array axes."""
    return value if isinstance(value, Node) else first_leaf(value[0])
