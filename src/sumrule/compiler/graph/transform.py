"""Graphs made from graphs: substitution, mapping over rows, and recurrences."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sumrule.compiler.graph import arrays, core, indexing
from sumrule.compiler.graph.arrays import expand_dims, moveaxis, reshape
from sumrule.compiler.graph.core import as_dim, as_node, broadcast_to, iota, make, variable
from sumrule.compiler.graph.node import Dim, Kind, Node, Shape, at, walk
from sumrule.compiler.graph.payloads import Recurrence
from sumrule.compiler.ops import FLOAT, INT


class RaggedError(Exception):
    """A length depends on the row, so the rows cannot be stacked."""


def _rewrite(
    outputs: Sequence[Node], new: dict[Node, Any], rebuild: Callable[[Node, dict[Node, Any]], Any]
) -> dict[Node, Any]:
    """Extend ``new`` to every node that reads one of its keys."""
    oldest = min((node.serial for node in new), default=0)
    for node in walk(outputs, lambda node: node.serial > oldest and node not in new):
        if node not in new and not new.keys().isdisjoint(node.sources):
            with at(node.span):
                new[node] = rebuild(node, new)
    return new


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Any]) -> list[Node]:
    """``outputs`` with some nodes replaced by others of the same shape."""
    given = {old: core.cast(node, old.type) for old, node in replacements.items()}
    new = _rewrite(outputs, given, _substituted)
    return [new.get(node, node) for node in outputs]


def expand(outputs: Sequence[Node], replacements: Mapping[Node, Node] | None = None) -> list[Node]:
    """``outputs`` with every macro written out, after some variables have been replaced."""
    new: dict[Node, Any] = dict(replacements or {})
    replaced = frozenset(new)

    def changes(node: Node) -> bool:
        return node.abstract or not replaced.isdisjoint(node.free)

    for node in walk(filter(changes, outputs), changes):
        if node not in new and changes(node):
            with at(node.span):
                same = _substituted(node, new)
                if node.kind is Kind.MACRO and same.kind is Kind.MACRO and same.attr is node.attr:
                    (same,) = expand([broadcast_to(node.attr.formula(same.args), same.shape)])
            new[node] = same
    return [new.get(node, node) for node in outputs]


def unchecked(outputs: Sequence[Node]) -> list[Node]:
    """``outputs`` without the checks on floats that merely reject a point."""

    def rejects(node: Node) -> bool:
        return node.kind is Kind.REQUIRE and bool(node.free) and node.type is FLOAT and not node.attr.fatal

    nodes = list(outputs)
    while checks := list(filter(rejects, walk(nodes, lambda node: bool(node.free)))):  # The outermost hide others.
        nodes = substitute(nodes, {check: broadcast_to(check.args[0], check.shape) for check in checks})
    return nodes


def improved(outputs: Sequence[Node], better: Callable[[Node, Node], Node]) -> list[Node]:
    """``outputs`` with ``better(node, rebuilt)`` for each array that is not constant, rebuilt on the better sources."""
    new: dict[Node, Any] = {}
    for node in walk(outputs, lambda node: bool(node.free)):
        if node.free:
            with at(node.span):
                same = _substituted(node, new) if any(source in new for source in node.sources) else node
                result = same if node.kind in (Kind.CALL, Kind.SCAN) else better(node, same)
            if result is not node:
                new[node] = result
    return [new.get(node, node) for node in outputs]


def checked_once(outputs: Sequence[Node]) -> list[Node]:
    """``outputs`` with one check for all that differ only in their words, so that the work behind them is shared."""
    firsts: dict[Any, Node] = {}

    def first(_: Node, node: Node) -> Node:
        is_check = node.kind is Kind.REQUIRE
        return firsts.setdefault((*node.args[:2], node.shape, node.attr.fatal), node) if is_check else node

    return improved(expand(outputs), first)


def _substituted(node: Node, new: dict[Node, Any]) -> Any:
    def lengths(shape: Shape) -> Shape:
        return core.as_shape([new.get(dim, dim) for dim in shape])  # type: ignore[arg-type]

    args = [new.get(arg, arg) for arg in node.args]
    if node.kind is Kind.ELEMENTWISE:
        return core.elementwise(node.attr, *args)
    if node.kind is Kind.CALL:
        procedure, specs, batch = node.attr
        results = [(lengths(shape[batch:]), type) for shape, type in specs]
        return arrays.call(procedure, args, results, [arg.ndim - batch for arg in args])
    if node.kind is Kind.SCAN:
        old, count = node.attr, len(node.attr.carries)
        carries = [variable("carry", first.shape, first.type) for first in args[:count]]
        inside = dict(zip((*old.carries, *node.args[count:]), (*carries, *args[count:]), strict=True))
        return scan(lengths(node.shape)[0], old.step, carries, args[:count], substitute(old.nexts, inside))
    return rebuilt(node, args, lengths(node.shape))


def rebuilt(node: Node, args: Sequence[Any], shape: Shape, shift: int = 0) -> Node:
    """A node like this one on new arguments, which have ``shift`` more leading axes."""
    attr = node.attr
    match node.kind:
        case Kind.ELEMENTWISE:
            return core.elementwise(attr, *args)
        case Kind.REQUIRE:
            return broadcast_to(core.require(args[0], args[1], attr, *args[2:]), shape)
        case Kind.RANDOM:
            return make(Kind.RANDOM, args, attr, shape, node.type)
        case Kind.MACRO:
            return core.macro(attr, args, shape)
        case Kind.IOTA:
            return iota(shape[0])
        case Kind.BROADCAST:
            return broadcast_to(args[0], shape)
        case Kind.RESHAPE:
            return reshape(args[0], shape)
        case Kind.TRANSPOSE:
            return arrays.transpose(args[0], [*range(shift), *(axis + shift for axis in attr)])
        case Kind.GATHER:
            return indexing.gather(args[0], args[1:])
        case Kind.SCATTER:
            return indexing.scatter(args[0], args[2:], args[1], attr)
        case Kind.CONCATENATE:
            return arrays.concatenate(args, attr + shift)
        case Kind.REDUCE:
            return arrays.reduce(attr[0], args[0], [axis + shift for axis in attr[1]])
        case Kind.MATMUL:
            return arrays.matmul(*args)
        case Kind.PICK:
            return as_node(args[0][attr])
    raise RaggedError(f"The shape of the variable {attr.name} cannot change.")


def vectorize(outputs: Sequence[Node], rows: Mapping[Node, Any], length: Any) -> list[Node]:
    """``outputs`` for each of ``length`` rows, stacked on a first axis.

    ``rows`` gives, for each node that differs between rows, its values stacked in the same way.
    """
    stacked = vectorize_some(outputs, rows, length)
    return [stacked[node] if node in stacked else broadcast_to(node, (length, *node.shape)) for node in outputs]


def vectorize_some(outputs: Sequence[Node], rows: Mapping[Node, Any], length: Any) -> dict[Node, Node]:
    """Like ``vectorize``, but a mapping that holds only the nodes that differ between rows."""
    given = {old: core.cast(node, old.type) for old, node in rows.items()}
    return _rewrite(outputs, given, lambda node, new: _batched(node, new, as_dim(length)))


def _batched(node: Node, new: dict[Node, Any], length: Dim) -> Any:
    if any(dim in new for dim in node.shape):
        raise RaggedError

    def aligned(arg: Node, rank: int) -> Node:
        """The argument, ready to broadcast against rows of this rank."""
        return expand_dims(new[arg], 1, rank - arg.ndim) if arg in new else arg

    def full(arg: Node) -> Node:
        return as_node(new[arg]) if arg in new else broadcast_to(arg, (length, *arg.shape))

    shape, first = (length, *node.shape), node.args[0]
    match node.kind:
        case Kind.ELEMENTWISE | Kind.REQUIRE | Kind.RANDOM | Kind.BROADCAST:
            return rebuilt(node, [aligned(arg, node.ndim) for arg in node.args], shape)
        case Kind.MACRO:
            ranks = zip(node.args, node.attr.ranks, strict=True)
            return rebuilt(node, [aligned(arg, node.ndim + rank) for arg, rank in ranks], shape)
        case Kind.GATHER | Kind.SCATTER:
            count = 1 if node.kind is Kind.GATHER else 2
            rank = max(index.ndim for index in node.args[count:])
            indices = [aligned(index, rank) for index in node.args[count:]]
            if count == 1 and first not in new:
                return indexing.gather(first, indices)
            if count == 1 and not any(index in new for index in node.args[1:]):
                return moveaxis(indexing.gather(moveaxis(new[first], 0, len(indices)), indices), rank, 0)
            row = expand_dims(iota(length), 1, rank)
            return rebuilt(node, [*map(full, node.args[:count]), row, *indices], shape)
        case Kind.MATMUL:
            a, b = (aligned(arg, node.ndim) for arg in node.args)
            if node.ndim == 2 and b.ndim == 2 and node.shape[0] == 1:  # Rows times one matrix are one product.
                return reshape(arrays.matmul(reshape(a, (length, a.shape[2])), b), shape)
            if node.ndim == 2 and a.ndim == 2 and node.shape[1] == 1:
                return reshape(arrays.matmul(reshape(b, b.shape[:2]), arrays.transpose(a)), shape)
            return arrays.matmul(a, b)
        case Kind.CALL:
            procedure, specs, batch = node.attr
            results = [(result[batch:], type) for result, type in specs]
            return arrays.call(procedure, list(map(full, node.args)), results, [a.ndim - batch for a in node.args])
        case Kind.SCAN:
            old, count = node.attr, len(node.attr.carries)
            carries = [variable("carry", (length, *carry.shape), carry.type) for carry in old.carries]
            inside = {arg: new[arg] for arg in node.args[count:] if arg in new}
            nexts = vectorize(old.nexts, inside | dict(zip(old.carries, carries, strict=True)), length)
            histories = scan(node.shape[0], old.step, carries, list(map(full, node.args[:count])), nexts)
            return [moveaxis(history, 1, 0) for history in histories]
        case Kind.PICK:
            return new[first][node.attr]
    return rebuilt(node, list(map(full, node.args)), shape, shift=1)


def step_variable(length: Any) -> Node:
    """The counter of a recurrence or of a map over rows."""
    dim = as_dim(length)
    return variable("step", (), INT, 0, dim - 1 if isinstance(dim, int) else float("inf"))


def scan(length: Any, step: Node, carries: Sequence[Node], firsts: Sequence[Any], nexts: Sequence[Any]) -> list[Node]:
    """Each carry's ``length + 1`` values, when it starts at ``firsts`` and at each step becomes ``nexts``.

    ``step`` and ``carries`` are variables, which ``nexts`` may read. Only what truly recurs stays in the loop:
    a carry that reads no pending carry is a shifted map, and all other work on the step alone is done in lanes first.
    """
    steps = as_dim(length)
    start = {c: broadcast_to(core.cast(first, c.type), c.shape) for c, first in zip(carries, firsts, strict=True)}
    pending = {c: broadcast_to(core.cast(n, c.type), c.shape) for c, n in zip(carries, nexts, strict=True)}
    histories: dict[Node, Node] = {}
    while shifted := [carry for carry, following in pending.items() if not following.free & pending.keys()]:
        later = vectorize([pending.pop(carry) for carry in shifted], {step: iota(steps)}, steps)
        for carry, values in zip(shifted, later, strict=True):
            histories[carry] = arrays.concatenate([expand_dims(start[carry], 0), values])
        current = {carry: indexing.gather(histories[carry], [step]) for carry in shifted}
        pending = dict(zip(pending, substitute(list(pending.values()), current), strict=True))
    if pending:
        hoisted = _hoisted(list(pending.values()), step, set(pending), steps)
        if any(following.abstract for following in hoisted):  # Those that read a carry have parts that do not.
            hoisted = _hoisted(expand(hoisted), step, set(pending), steps)
        recurrence = Recurrence(step, tuple(pending), hoisted)
        outside = _frontier(recurrence.nexts, {step, *pending})
        node = make(Kind.SCAN, [*(start[carry] for carry in pending), *outside], recurrence, (steps,), FLOAT)
        for k, carry in enumerate(pending):
            histories[carry] = make(Kind.PICK, [node], k, (steps + 1, *carry.shape), carry.type)
    return [histories[carry] for carry in carries]


def _frontier(outputs: Sequence[Node], inner: set[Node]) -> list[Node]:
    """The last nodes on the way to ``outputs`` that depend on none of the ``inner`` variables."""
    return [node for node in walk(outputs, lambda node: bool(node.free & inner)) if not node.free & inner]


def _hoisted(nexts: Sequence[Node], step: Node, carries: set[Node], length: Dim) -> tuple[Node, ...]:
    """``nexts``, reading from arrays made before the loop whatever arithmetic needs no carry."""

    def computes(node: Node) -> bool:
        below = walk([node], lambda source: step in source.free)
        return node.type is FLOAT and any(n.kind in _ARITHMETIC and n.type is FLOAT and step in n.free for n in below)

    early = [node for node in _frontier(nexts, carries) if step in node.free and computes(node)]
    stacked = vectorize(early, {step: iota(length)}, length)
    return tuple(substitute(nexts, {n: indexing.gather(rows, [step]) for n, rows in zip(early, stacked, strict=True)}))


_ARITHMETIC = (Kind.ELEMENTWISE, Kind.MATMUL, Kind.REDUCE, Kind.CALL, Kind.MACRO)


def scan_rows(
    length: Any, step: Node, carries: Sequence[Node], firsts: Sequence[Any], nexts: Sequence[Any]
) -> tuple[list[Node], dict[Node, Node]]:
    """The last carries of a ``scan``, and the ``rows`` with which ``vectorize`` stacks anything computed in a step."""
    histories = scan(length, step, carries, firsts, nexts)
    rows = {step: iota(length)}
    for carry, following, history in zip(carries, map(as_node, nexts), histories, strict=True):
        if following.shape == carry.shape and following.type is carry.type and following.free & set(carries):
            rows.setdefault(following, indexing.section(history, 1, length))
    rows |= {carry: indexing.section(history, 0, length) for carry, history in zip(carries, histories, strict=True)}
    return [indexing.gather(history, [length]) for history in histories], rows
