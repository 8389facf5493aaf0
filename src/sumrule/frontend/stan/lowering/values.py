"""Stan's values as nodes, or as tuples of them."""

import math
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node, Shape
from sumrule.compiler.ops import FLOAT, INT, Scalar
from sumrule.frontend.stan.library.constraints import Declared
from sumrule.frontend.stan.lowering.selection import fatal_rule
from sumrule.frontend.stan.types import Type
from sumrule.limits import most_elements

_UNSET = {FLOAT: math.nan, INT: -(2**31)}  # What Stan's variables hold before they are assigned.


def leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple) else [value]


def named_leaves(name: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, tuple):
        return [(name, value)]
    return [pair for position, item in enumerate(value, 1) for pair in named_leaves(f"{name}.{position}", item)]


def regrouped(like: Any, flat: Any) -> Any:
    """Items of the iterator ``flat``, in the places of the leaves of ``like``."""
    return tuple(regrouped(item, flat) for item in like) if isinstance(like, tuple) else next(flat)


def leaf_types(type: Type) -> Any:
    """For each leaf of a value of this type, the type of that leaf alone, in a list so that it is no tuple."""
    if type.items:
        return tuple(leaf_types(item.array(type.depth)) for item in type.items)
    return [type]


def scalar_of(type: Type) -> Scalar:
    return INT if type.base == "int" else FLOAT


def promoted(value: Any, type: Type) -> Any:
    if type.items:
        return tuple(map(promoted, value, type.items))
    return graph.cast(value, scalar_of(type))


def unset(name: str, declared: Declared, outer: Shape = ()) -> Any:
    """A variable as it is before any assignment."""
    shape = outer + declared.shape
    if declared.items:
        return tuple(unset(name, item, shape) for item in declared.items)
    size: Any = math.prod(graph.cast(dim, FLOAT) if isinstance(dim, Node) else float(dim) for dim in shape)
    if shape and (graph.bounds(size)[1] if isinstance(size, Node) else size) > most_elements():
        rule = fatal_rule(
            f"{name} is declared with {{0}} elements, which is more than memory can hold.", "Check its sizes."
        )
        axis = next((k for k, dim in enumerate(shape) if isinstance(dim, Node)), 0)
        checked = graph.require(shape[axis], size <= most_elements(), rule, size)
        shape = (*shape[:axis], graph.as_dim(checked), *shape[axis + 1 :])
    return graph.broadcast_to(_UNSET[INT if declared.keyword == "int" else FLOAT], shape)


def blank(like: Node) -> Node:
    return graph.broadcast_to(_UNSET[like.type], like.shape)


def after(value: Node, checks: list[Node]) -> Node:
    """``value``, but only once ``checks`` have been computed. They are zeros that may reject or print."""
    for check in checks:
        value = graph.as_node(value + graph.cast(graph.total(check), value.type))
    return value
