"""Finds the affine form of a node, with one rule for each linear kind of node."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, is_op
from sumrule.compiler.graph.payloads import SUM
from sumrule.rewrites.affine.form import MOST_SLOTS, Affine, NotAffineError, Part, positions


class Analysis:
    """Nodes as affine maps of ``variables``. Coefficients and offsets may read any other variable.

    >>> z, t = graph.variable("z", [2]), graph.variable("t")
    >>> ((source, entries),) = Analysis([z]).of(t * z[[1, 1, 0]] * np.array([2.0, 0.0, 5.0])).entries()
    >>> entries.rows.tolist(), entries.columns.tolist(), entries.values.tolist(), entries.factor is t
    ([0, 2], [1, 0], [2.0, 5.0], True)
    """

    def __init__(self, variables: Iterable[Node]) -> None:
        self.variables = frozenset(variables)
        self._forms = {node: _itself(node) for node in self.variables}

    def varies(self, node: Node) -> bool:
        return not self.variables.isdisjoint(node.free)

    def refusal(self, node: Node) -> NotAffineError:
        return NotAffineError(node, node.free & self.variables)

    def of(self, node: Node) -> Affine:
        """Raises ``NotAffineError`` if the node has no such form, or if a check reads the variables."""
        if not self.varies(node):
            return Affine(node.shape, (), None if _is_zero(node) else graph.cast(node, ops.FLOAT))  # type: ignore[arg-type]
        if node not in self._forms:
            for source in graph.walk([node], lambda x: self.varies(x) and x not in self._forms and _may_be_linear(x)):
                if self.varies(source) and source not in self._forms and source.kind is not Kind.CALL:
                    self._forms[source] = self._form(source)
        return self._forms[node]

    def _form(self, node: Node) -> Affine:
        if not _may_be_linear(node):
            raise self.refusal(node)
        parts, offset = getattr(self, f"_{node.kind.name.lower()}")(node, *node.args)
        return Affine(node.shape, _merged(part.padded(node.ndim) for part in parts), offset)  # type: ignore[arg-type]

    def _sides(self, left: Node, right: Node) -> tuple[Node, Node]:
        """The factor of a product that varies, and the other one."""
        if self.varies(left) and self.varies(right):
            lesser = min(left, right, key=lambda side: sum(x.size for x in side.free & self.variables))
            raise NotAffineError(lesser, lesser.free & self.variables, is_choice=True)
        return (left, right) if self.varies(left) else (right, left)

    def _times(self, form: Affine, multiplier: Node, ndim: int) -> tuple[list[Part], Node | None]:
        parts = [part.padded(ndim).times(multiplier) for part in form.parts]
        return parts, None if form.offset is None else form.offset * multiplier

    def _elementwise(self, node: Node, *args: Node) -> tuple[Sequence[Part], Node | None]:
        first, last = args[0], args[-1]
        if is_op(node, ops.multiply):
            varying, other = self._sides(first, last)
            return self._times(self.of(varying), other, node.ndim)
        if is_op(node, ops.divide):
            if self.varies(last):
                raise self.refusal(last)
            return self._times(self.of(first), 1.0 / last, node.ndim)
        if is_op(node, ops.negative):
            return self._times(self.of(first), graph.constant(-1.0), node.ndim)
        if is_op(node, ops.where):
            return self._where(node, first, self.of(args[1]), self.of(last))
        left, right = self.of(first), self.of(last)
        parts, offset = right.parts, right.offset
        if is_op(node, ops.subtract):
            parts = tuple(part._replace(values=-part.values) for part in parts)
            offset = None if offset is None else -offset
        offsets = [x for x in (left.offset, offset) if x is not None]
        return left.parts + parts, sum(offsets[1:], offsets[0]) if offsets else None

    def _where(self, node: Node, test: Node, *sides: Affine) -> tuple[Sequence[Part], Node | None]:
        if self.varies(test):
            raise self.refusal(test)
        parts = [
            part.padded(node.ndim).times(graph.cast(chosen, ops.FLOAT))
            if test.free
            else part.padded(node.ndim).masked(chosen.value)
            for chosen, side in zip((test, ~test), sides, strict=True)
            for part in side.parts
        ]
        return parts, _offset(sides, lambda a, b: ops.where(test, a, b))

    def _broadcast(self, node: Node, x: Node) -> tuple[Sequence[Part], Node | None]:
        return self.of(x).parts, self.of(x).offset

    def _reshape(self, node: Node, x: Node) -> tuple[Sequence[Part], Node | None]:
        parts = [part.reshaped(x.shape, node.shape) for part in self.of(x).parts]
        return parts, _offset([self.of(x)], lambda offset: graph.reshape(offset, node.shape))

    def _transpose(self, node: Node, x: Node) -> tuple[Sequence[Part], Node | None]:
        parts = [part.map(lambda array: array.transpose(*node.attr, -1)) for part in self.of(x).parts]
        return parts, _offset([self.of(x)], lambda offset: graph.transpose(offset, node.attr))

    def _gather(self, node: Node, x: Node, *indices: Node) -> tuple[Sequence[Part], Node | None]:
        picks = _picked(x, indices)
        parts = [part.taken(x.shape, picks) for part in self.of(x).parts]
        return parts, _offset([self.of(x)], lambda offset: graph.gather(offset, indices))

    def _scatter(self, node: Node, x: Node, update: Node, *indices: Node) -> tuple[Sequence[Part], Node | None]:
        targets, parts = _picked(x, indices).ravel(), self.of(x).parts
        if node.attr:
            table = _members(targets, node)
        else:
            table = np.full((node.size, 1), -1)
            table[targets, 0] = np.arange(targets.size)
            parts = tuple(part.masked(table.reshape(node.shape) < 0) for part in parts)  # type: ignore[arg-type]
        offset = _offset([self.of(x), self.of(update)], lambda a, b: graph.scatter(a, indices, b, node.attr))
        return [*parts, *_totals(self.of(update), table.reshape(*node.shape, -1))], offset  # type: ignore[arg-type]

    def _concatenate(self, node: Node, *args: Node) -> tuple[Sequence[Part], Node | None]:
        forms, parts = [self.of(arg) for arg in args], []
        if node.size * sum(len(form.parts) for form in forms) > MOST_SLOTS:  # Each part spans the whole result.
            raise self.refusal(node)
        owners = np.concatenate([np.full(form.shape, k) for k, form in enumerate(forms)], node.attr)
        places = np.concatenate([positions(form.shape) for form in forms], node.attr)
        for k, form in enumerate(forms):
            if form.parts:
                parts += _totals(form, np.where(owners == k, places, -1)[..., None])
        return parts, _offset(forms, lambda *offsets: graph.concatenate(offsets, node.attr))

    def _reduce(self, node: Node, x: Node) -> tuple[Sequence[Part], Node | None]:
        parts = [part.summed(x.shape, node.attr[1]) for part in self.of(x).parts]
        return parts, _offset([self.of(x)], lambda offset: graph.total(offset, node.attr[1]))

    def _matmul(self, node: Node, left: Node, right: Node) -> tuple[Sequence[Part], Node | None]:
        varying, other = self._sides(left, right)
        on_left = varying is left
        shape = (*node.shape[:-1], left.shape[-1], node.shape[-1])  # Of the products, before they are summed.
        form, multiplier, parts = self.of(varying), graph.expand_dims(other, -3 if on_left else -1), []
        for part in form.parts:
            spread = part.map(lambda array: array[..., None, :] if on_left else array[..., None, :, :, :]).padded(
                len(shape)
            )
            spread, factors = _where_used(spread, multiplier)
            products = (*shape[:-2], factors.shape[-2], shape[-1])
            if math.prod(products) * part.width > other.size:
                part.limited(math.prod(products))  # type: ignore[arg-type]
            parts.append(spread.times(factors).summed(products, (len(shape) - 2,)))
        return parts, _offset([form], lambda offset: offset @ other if on_left else other @ offset)

    def _pick(self, node: Node, call: Node) -> tuple[Sequence[Part], Node | None]:
        """A cumulative sum, whose matrix is a dense triangle."""
        form = self.of(call.args[0])
        if node.size * form.shape[-1] > MOST_SLOTS // 64:
            raise self.refusal(node)
        table = np.where(np.tri(form.shape[-1], dtype=bool), positions(form.shape)[..., None, :], -1)
        return _totals(form, table), _offset([form], graph.cumsum)


class Expansion(Analysis):
    """Nodes as known matrices times whatever nodes cannot be opened further. Offsets are known too."""

    def __init__(self) -> None:
        super().__init__(())

    def varies(self, node: Node) -> bool:
        return bool(node.free)

    def _form(self, node: Node) -> Affine:
        try:
            return super()._form(node)
        except NotAffineError:
            return _itself(node)

    def _elementwise(self, node: Node, *args: Node) -> tuple[Sequence[Part], Node | None]:
        if (node.attr is ops.multiply or node.attr is ops.divide) and args[-1].free and node.size > 1:
            # An unknown number times a long array moves onto that array's shorter sources.
            long, number = args[::-1] if node.attr is ops.multiply and args[0].size == 1 else args
            if number.size == 1 and number.free:
                form, number = self.of(long), graph.reshape(number, ())
                parts = [part._replace(source=node.attr(part.source, number)) for part in form.parts]
                if form.offset is not None:
                    parts.append(Part.of(node.attr(1.0, number)).padded(node.ndim).times(form.offset))
                return parts, None
        return super()._elementwise(node, *args)


def _where_used(part: Part, multiplier: Node) -> tuple[Part, Node]:
    """Both sides of a product, less the inner positions at which the part is 0, as a piece of a stack mostly is."""
    if part.values.shape[-3] == 1:
        return part, multiplier
    is_used = np.moveaxis(part.values, -3, 0).reshape(part.values.shape[-3], -1).any(1)
    if is_used.all() or not is_used.any():
        return part, multiplier
    used = np.flatnonzero(is_used)
    return part.map(lambda x: x.take(used, -3) if x.shape[-3] > 1 else x), graph.take(multiplier, used, -2)


def _itself(node: Node) -> Affine:
    if not graph.is_static(node.shape):
        return Affine(node.shape, (), node)  # type: ignore[arg-type]
    return Affine(node.shape, (Part.of(node),), None)  # type: ignore[arg-type]


def _is_zero(node: Node) -> bool:
    return not node.free and not node.value.any()


_LINEAR_OPS = {ops.add, ops.subtract, ops.negative, ops.multiply, ops.divide, ops.where}
_MOVES = {Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.CONCATENATE, Kind.MATMUL}


def _may_be_linear(node: Node) -> bool:
    for x in (node, *node.args):
        if node.type is not ops.FLOAT or 0 in x.shape or x.sources is not x.args:  # Empty, or of an unknown length.
            return False
    match node.kind:
        case Kind.ELEMENTWISE:
            return node.attr in _LINEAR_OPS
        case Kind.GATHER | Kind.SCATTER:
            return not any(index.free for index in node.args[1 if node.kind is Kind.GATHER else 2 :])
        case Kind.REDUCE:
            return node.attr[0] is SUM
        case Kind.PICK:
            return node.args[0].kind is Kind.CALL and _may_be_linear(node.args[0])
        case Kind.CALL:
            return bool(node.attr[0].name == "cumsum")
    return node.kind in _MOVES


def has_known_coefficients(node: Node) -> bool:
    """Can it be seen at a glance to be a known affine map of all the variables that it reads?"""

    def is_linear(x: Node) -> bool:
        if x.kind is Kind.VARIABLE:
            return True
        if x.attr is ops.multiply or x.kind is Kind.MATMUL:
            return not (x.args[0].free and x.args[1].free) and _may_be_linear(x)
        fixed = x.args[1:] if x.attr is ops.divide else x.args[:1] if x.attr is ops.where else ()
        return _may_be_linear(x) and not any(arg.free for arg in fixed)

    return all(map(is_linear, graph.unknown_nodes([node])))


def _offset(forms: Sequence[Affine], build: Callable[..., Any]) -> Node | None:
    if all(form.offset is None for form in forms):
        return None
    return graph.as_node(build(*(form.constant for form in forms)))


def _picked(x: Node, indices: Sequence[Node]) -> Array:
    return np.asarray(positions(x.shape)[tuple(index.value for index in indices)])


def _members(targets: Array, node: Node) -> Array:
    """For each element of the node, the positions that point to it, padded with -1."""
    counts, order = np.bincount(targets, minlength=node.size), np.argsort(targets, kind="stable")
    if node.size * counts.max() > MOST_SLOTS:
        raise NotAffineError(node, node.free)
    table = np.full((node.size, counts.max()), -1)
    table[targets[order], np.arange(targets.size) - (np.cumsum(counts) - counts)[targets[order]]] = order
    return table


def _totals(form: Affine, table: Array) -> list[Part]:
    """Sums of the elements that the table lists on its last axis, where -1 lists none."""
    last = (table.ndim - 1,)
    return [part.taken(form.shape, table).masked(table >= 0).summed(table.shape, last) for part in form.parts]


def _merged(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Parts on the same columns become one, or a chain of doublings would make exponentially many."""
    merged: list[Part] = []
    alike: dict[tuple[Node, Node | None], list[int]] = {}
    for part in parts:
        earlier = alike.setdefault((part.source, part.factor), [])
        for k in earlier[-4:]:
            if np.array_equal(merged[k].columns, part.columns) and np.array_equal(merged[k].picks, part.picks):
                merged[k] = part._replace(values=merged[k].values + part.values)
                break
        else:
            earlier.append(len(merged))
            merged.append(part)
    return tuple(merged)
