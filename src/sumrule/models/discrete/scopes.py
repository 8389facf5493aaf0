"""Which discrete elements each element of a node reads.

A scope is an array of element numbers with one axis more than its node. The other axes may have length 1 where
the node's elements all read the same.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, is_op
from sumrule.models.discrete.elements import NONE, Elements

_WIDEST = 32  # No table over more elements than this could be held.
_EMPTY = np.zeros(0, np.int64)


def scope_of(output: Node, elements: Elements) -> Array:
    scopes = {variable: ids[..., None] for variable, ids in elements.ids.items() if variable in output.free}
    for node in graph.walk([output], lambda node: not node.free.isdisjoint(elements.ids)):
        if node not in scopes and any(arg in scopes for arg in node.args):
            scopes[node] = scope = tidy(_scope(node, [_padded(scopes.get(arg, _EMPTY), arg.ndim) for arg in node.args]))
            if scope.shape[-1] > _WIDEST:
                raise elements.too_many(scope[scope[..., -1] != NONE][0])
    return _padded(scopes[output], output.ndim)


def tidy(scope: Array) -> Array:
    """Each list in decreasing order, without repeats, and no longer than the longest needs."""
    if scope.shape[-1] < 2:
        return scope
    scope = -np.sort(-scope)
    scope[..., 1:][scope[..., 1:] == scope[..., :-1]] = NONE
    return -np.sort(-scope)[..., : (scope != NONE).sum(-1).max(initial=0)]


def _padded(scope: Array, ndim: int) -> Array:
    return scope.reshape((1,) * (ndim + 1 - scope.ndim) + scope.shape)


def _union(scopes: Sequence[Array]) -> Array:
    read = [scope for scope in scopes if scope.shape[-1]] or [_EMPTY]
    if all(scope is read[0] for scope in read):
        return read[0]
    shape = np.broadcast_shapes(*(scope.shape[:-1] for scope in read))
    return np.concatenate([_full(scope, shape) for scope in read], -1)


def _full(scope: Array, shape: Any, width: int = 0) -> Array:
    if width > scope.shape[-1]:
        scope = np.concatenate([scope, np.full((*scope.shape[:-1], width - scope.shape[-1]), NONE)], -1)
    return np.broadcast_to(scope, (*shape, scope.shape[-1]))


def _merged(scope: Array, axes: Iterable[int]) -> Array:
    """The union along some axes, which keep length 1."""
    chosen = list(axes)
    shape = [1 if axis in chosen else length for axis, length in enumerate(scope.shape[:-1])]
    width = math.prod(scope.shape[axis] for axis in (*chosen, -1))
    return tidy(np.moveaxis(scope, chosen, range(-len(chosen) - 1, -1)).reshape(*shape, width))


def _leading(scope: Array, ndim: int, trailing: int = 0) -> Array:
    """The union along all but ``ndim`` leading axes, with ``trailing`` axes of length 1 in their place."""
    merged = _merged(scope, range(ndim, scope.ndim - 1))
    return merged.reshape(*merged.shape[:ndim], *(1,) * trailing, merged.shape[-1])


def _scope(node: Node, args: list[Array]) -> Array:
    first, width = args[0], max(arg.shape[-1] for arg in args)
    match node.kind:
        case Kind.ELEMENTWISE if is_op(node, ops.where) and not node.args[0].free:
            chosen = node.args[0].value[..., None]
            return _union([np.where(chosen, args[1], NONE), np.where(chosen, NONE, args[2])])
        case Kind.ELEMENTWISE | Kind.REQUIRE | Kind.BROADCAST:
            return _union(args)
        case Kind.MACRO:
            return _union([_leading(arg, arg.ndim - 1 - rank) for arg, rank in zip(args, node.attr.ranks, strict=True)])
        case Kind.RESHAPE if first.size > width:
            return _reshaped(first, node.args[0].shape, node.shape)
        case Kind.TRANSPOSE:
            return first.transpose(*node.attr, -1)
        case Kind.REDUCE:
            return _merged(first, node.attr[1]).squeeze(node.attr[1])
        case Kind.MATMUL:
            return _union([_merged(first, [first.ndim - 2]), _merged(args[1], [args[1].ndim - 3])])
        case Kind.CONCATENATE:
            return np.concatenate(
                [_full(s, arg.shape, width) for s, arg in zip(args, node.args, strict=True)], node.attr
            )
        case Kind.GATHER:
            return _gathered(node, first, args[1:])
        case Kind.SCATTER if not node.attr and not any(index.free for index in node.args[2:]):
            scope = _full(first, node.shape, width).copy()
            scope[tuple(index.value for index in node.args[2:])] = _full(args[1], node.args[1].shape, width)
            return scope
        case Kind.CALL:
            return _union([_leading(arg, node.attr[2]) for arg in args])
        case Kind.PICK if node.args[0].kind is Kind.CALL:
            return _leading(first, first.ndim - 1, node.ndim - node.args[0].attr[2])
    return _union([_leading(arg, 0) for arg in args])


def _reshaped(scope: Array, old: Any, new: Any) -> Array:
    if [length for length in old if length != 1] != [length for length in new if length != 1]:
        return _full(scope, old).reshape(*new, scope.shape[-1])
    kept = iter(own for own, length in zip(scope.shape, old, strict=False) if length != 1)
    return scope.reshape(*(1 if length == 1 else next(kept) for length in new), scope.shape[-1])


def _gathered(node: Node, source: Array, of_indices: list[Array]) -> Array:
    indices = node.args[1:]
    source = _merged(source, [axis for axis, index in enumerate(indices) if index.free])
    picked = source[tuple(0 if n == 1 else index.value for n, index in zip(source.shape, indices, strict=False))]
    trailing = node.args[0].ndim - len(indices)
    return _union([picked, *(_leading(scope, scope.ndim - 1, trailing) for scope in of_indices)])
