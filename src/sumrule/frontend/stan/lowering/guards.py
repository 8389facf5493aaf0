"""Work that is done even where the program would not do it must not fail there."""

from collections.abc import Callable, Sequence

from sumrule.compiler import graph
from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.ops import FLOAT
from sumrule.frontend.stan.lowering.domains import UnliftableError


def guarded(
    outputs: Sequence[Node], guard: Node, is_inside: Callable[[Node], bool], is_data: Callable[[Node], bool]
) -> list[Node]:
    """``outputs``, with the checks that are inside made only where ``guard`` holds.

    A check of an index cannot be waived, since the read would follow. If it is on data, it is made for all rows.
    """
    new: dict[Node, Node] = {}
    for node in graph.walk(outputs, is_inside):
        if not node.free or not is_inside(node):
            continue
        if _hides_checks(node):
            raise UnliftableError
        if node.kind is Kind.REQUIRE:
            if node.type is FLOAT:
                value, holds, *details = graph.substitute(node.args, new)
                waived = graph.require(value, holds | ~guard, node.attr, *details)
                new[node] = graph.broadcast_to(waived, node.shape)
            elif not is_data(node.args[1]):
                raise UnliftableError
    return graph.substitute(outputs, new) if new else list(outputs)


def _hides_checks(node: Node) -> bool:
    """May it fail in a way that no guard reaches, as the factorisation inside a multivariate density does?"""
    if node.kind is Kind.MACRO:
        parts = graph.walk([node.attr.formula(node.args)], lambda part: bool(part.free) and part not in node.args)
        own = (part for part in parts if part.free and part not in node.args)
        return any(part.kind is Kind.REQUIRE or _hides_checks(part) for part in own)
    return node.kind in (Kind.CALL, Kind.SCAN) or (node.kind is Kind.RANDOM and len(node.args) > 1)


def check_alone(check: Node) -> Node:
    """Zeros that make the same check as a REQUIRE node."""
    return graph.require(0.0, check.args[1], check.attr, *check.args[2:])
