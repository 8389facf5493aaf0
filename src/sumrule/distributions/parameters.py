"""Declaring a family's parameters, and binding a call's arguments to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Handle, Node
from sumrule.distributions.constraints import Constraint
from sumrule.errors import ModelError

REQUIRED: Any = object()


class Parameter:
    """A parameter of a family. On an instance, the attribute is its checked node.

    ``rank`` counts the trailing axes that belong to one distribution, if they are more than the constraint's.
    A ``default`` also replaces None. A parameter that stands ``instead_of`` another is given by keyword, and
    ``stan`` then names the Stan family that takes it.
    """

    def __init__(
        self,
        constraint: Constraint,
        rank: int = 0,
        default: Any = REQUIRED,
        instead_of: str | None = None,
        stan: str | None = None,
    ) -> None:
        self.constraint = constraint
        self.rank = max(rank, constraint.rank)
        self.default = default
        self.instead_of = instead_of
        self.stan = stan

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name.removesuffix("_")  # ``mean_`` declares a parameter ``mean`` beside the method.

    def __get__(self, instance: Any, owner: type) -> Node:
        if instance is None or self.name not in instance.parameters:
            raise AttributeError(self.name)
        return graph.as_node(instance.parameters[self.name])


def bind(
    family: str, declared: Mapping[str, Parameter], args: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """The value of each parameter, or of the one given in its place, in the order of declaration."""
    positional = [name for name, parameter in declared.items() if not parameter.instead_of]

    def mistake(message: str) -> ModelError:
        return ModelError(message, graph.current_span(), f"Write {family}({', '.join(positional)}).")

    if len(args) > len(positional):
        raise mistake(f"{family} takes {len(positional)} parameters, but got {len(args)}.")
    given = dict(zip(positional, args, strict=False))
    for name, value in keywords.items():
        if name not in declared:
            raise mistake(f"{family} has no parameter '{name}'.")
        if name in given:
            raise mistake(f"{family} got two values for {name}.")
        given[name] = value
    bound: dict[str, Any] = {}
    for name in positional:
        choices = [other for other, parameter in declared.items() if name in (other, parameter.instead_of)]
        chosen = [choice for choice in choices if given.get(choice) is not None]
        if len(chosen) > 1:
            raise mistake(f"{family} takes only one of {' and '.join(chosen)}.")
        if not chosen and declared[name].default is REQUIRED:
            raise mistake(f"{family} needs a value for {' or '.join(choices)}.")
        bound |= {chosen[0]: given[chosen[0]]} if chosen else {name: declared[name].default}
    return bound


def find_symbolic(value: Any) -> Handle | Node | None:
    """The first handle or node in a value, which may be a nested list."""
    if isinstance(value, list | tuple):
        return next((found for found in map(find_symbolic, value) if found is not None), None)
    return value if isinstance(value, Handle | Node) else None


def to_node(value: Any) -> Node:
    """Like ``graph.as_node``, but a list may hold unknowns."""
    if isinstance(value, list | tuple) and find_symbolic(value) is not None:
        parts = [to_node(part) for part in value]
        shape = graph.broadcast_shapes(*(part.shape for part in parts))
        return graph.stack([graph.broadcast_to(part, shape) for part in parts])
    return graph.as_node(value)
