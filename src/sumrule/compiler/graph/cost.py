"""How much work a graph is. Choices between routes rest on counts, never on timings, so that they repeat."""

from collections.abc import Iterable

from sumrule.compiler.graph.node import Kind, Node, Shape, unknown_nodes, walk
from sumrule.compiler.graph.transform import expand

_FREE = (Kind.VARIABLE, Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.PICK)
_OPAQUE = (Kind.CALL, Kind.SCAN)
_UNKNOWN_LENGTH = 100
_SPECIAL_FUNCTION = 8


def _size(shape: Shape) -> int:
    size = 1
    for dim in shape:
        size *= dim if isinstance(dim, int) else _UNKNOWN_LENGTH
    return size


def operations(outputs: Iterable[Node]) -> int:
    """About how many additions one evaluation is worth. Work on data alone is free."""
    return sum(own_operations(node) for node in unknown_nodes(expand(list(outputs))))


def own_operations(node: Node) -> int:
    if node.kind is Kind.ELEMENTWISE:
        return _size(node.shape) * (_SPECIAL_FUNCTION if node.attr.definition or node.attr.function else 1)
    if node.kind is Kind.MATMUL:
        return _size(node.shape + node.args[0].shape[-1:])
    if node.kind is Kind.SCAN:
        nexts, inner = node.attr.nexts, {node.attr.step, *node.attr.carries}
        steps = walk(nexts, lambda source: bool(source.free & inner))
        return _size(node.shape) * sum(own_operations(source) for source in steps if source.free & inner)
    if node.kind is Kind.CALL:  # It is opaque, but surely reads its operands and writes its results.
        shapes = [*(arg.shape for arg in node.args), *(shape for shape, _ in node.attr[1])]
        return _SPECIAL_FUNCTION * sum(map(_size, shapes))
    return 0 if node.kind in _FREE else max(_size(source.shape) for source in (node, *node.args[-1:]))


def is_countable(outputs: Iterable[Node]) -> bool:
    """Solvers and whole blocks of statements are not: how long they run depends on the values that they are given."""
    nodes = [node for node in unknown_nodes(outputs) if node.kind in _OPAQUE]
    return not any(node.kind is Kind.CALL and node.attr[0].numpy is None for node in nodes) and all(
        is_countable(node.attr.nexts) for node in nodes if node.kind is Kind.SCAN
    )
