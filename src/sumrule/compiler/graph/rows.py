"""Run a graph in NumPy for many rows of its variables' values at once, without making another graph.

The rows lie on a last axis. Broadcasting and axis numbers then mean what they did, and NumPy's inner loops are long.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.graph.evaluate import compute
from sumrule.compiler.graph.node import Array, Kind, Node, walk
from sumrule.compiler.ops import NUMPY_TYPES
from sumrule.errors import SumruleError

_SHORTEST = 8  # With fewer rows than this at a time, one is better.


class RowEvaluator:
    """``outputs`` as functions of ``inputs``. They hold no macro or scan, and their shapes are static.

    A check that fails raises an error that says no more. With ``rejected``, it gives its row that value instead.
    """

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node], rejected: float | None = None) -> None:
        self._outputs, self._inputs, self._rejected = outputs, inputs, rejected
        nodes = walk(outputs, lambda node: node.value is None and node not in inputs)
        self._constants = {node: node.value for node in nodes if node.value is not None}
        self._constants |= {node: x[..., None] for node, x in self._constants.items() if node.ndim}
        pending = [node for node in nodes if node.value is None and node not in inputs]
        self._largest = max([1, *(node.size for node in nodes if node.value is None)])
        last_reader: dict[Node, Node | None] = {arg: node for node in pending for arg in node.args}
        last_reader |= dict.fromkeys(outputs)
        self._steps = [
            (node, _function(node), {arg for arg in node.args if last_reader[arg] is node}) for node in pending
        ]

    @np.errstate(all="ignore")
    def __call__(self, values: Sequence[Any], most: int, rng: "np.random.Generator | None" = None) -> list[Array]:
        """Values and results have their rows first. No array on the way has many more than ``most`` elements."""
        given: list[Array] = [
            np.asarray(x, NUMPY_TYPES[node.type]) for node, x in zip(self._inputs, values, strict=True)
        ]
        count, chunk = len(given[0]), most // self._largest
        chunk = chunk if min(chunk, count) >= _SHORTEST or count * self._largest < 2**10 else 1
        results: list[Array] = [np.empty((count, *node.shape), NUMPY_TYPES[node.type]) for node in self._outputs]
        for start in range(0, count, chunk):
            part = slice(start, start + chunk)
            self._run([np.ascontiguousarray(_last(x[part])) for x in given], [x[part] for x in results], rng)
        return results

    def _run(self, given: Sequence[Array], results: Sequence[Array], rng: Any) -> None:
        known, count, failures = self._constants.copy(), given[0].shape[-1], []
        known.update(zip(self._inputs, given, strict=True))
        for node, function, spent in self._steps:
            args = [known[arg] for arg in node.args]
            known[node] = function(*args) if function else _stacked(node, args, count, rng)
            if node.kind is _REQUIRE and not args[1].all():
                if self._rejected is None:
                    raise SumruleError("A check fails in some row.")
                failures.append(~_full(args[1], node, count).reshape(-1, count).all(axis=0))
            for arg in spent:
                del known[arg]
        for node, result in zip(self._outputs, results, strict=True):
            _last(result)[...] = known[node]
            for rows in failures:
                result[rows] = self._rejected


_REQUIRE = Kind.REQUIRE


def _function(node: Node) -> Callable[..., Array] | None:
    """For the commonest nodes, a short cut."""
    if node.kind is Kind.ELEMENTWISE:
        formula, type = node.attr.numpy, NUMPY_TYPES[node.type]
        return formula if isinstance(formula, np.ufunc) else lambda *args: np.asarray(formula(*args), type)
    if node.kind is Kind.REDUCE:
        return functools.partial(node.attr[0].numpy.reduce, axis=node.attr[1], initial=node.attr[0].start(node.type))
    if node.kind is Kind.GATHER and not any(index.free for index in node.args[1:]):
        key = tuple(index.value[()] for index in node.args[1:])
        return lambda x, *_: x[key]
    return None


def _last(x: Array) -> Array:
    return x.transpose(*range(1, x.ndim), 0)


def _first(x: Array, rank: int) -> Array:
    """With the rows first, and ``rank`` axes after them."""
    x = x.reshape((1,) * (rank + 1 - x.ndim) + x.shape)
    return x.transpose(rank, *range(rank))


def _full(x: Array, like: Node, count: int) -> Array:
    shape: Any = (*like.shape, count)
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _stacked(node: Node, args: Sequence[Any], count: int, rng: Any) -> Any:
    own: Any = node.shape
    match node.kind:
        case Kind.BROADCAST | Kind.REQUIRE:
            return _full(args[0], node, count)
        case Kind.TRANSPOSE:
            return args[0].transpose(*node.attr, -1)
        case Kind.RANDOM:
            return _last(compute(node, [_first(x, node.ndim) for x in args], (count, *own), rng))
        case Kind.MATMUL:
            return _product(node, args[0], args[1], count)
        case Kind.GATHER | Kind.SCATTER:
            return _indexed(node, args, count)
        case Kind.PICK:
            return _last(compute(node, args, own))
    full = [_full(x, arg, count) for x, arg in zip(args, node.args, strict=True)]
    if node.kind is Kind.CALL:
        return compute(node, [_first(x, x.ndim - 1) for x in full], own)
    return compute(node, full, (*own, count))


def _product(node: Node, a: Array, b: Array, count: int) -> Array:
    left, right = node.args
    if node.ndim == 2 and not left.free:
        return np.reshape(left.value @ b.reshape(len(b), math.prod(b.shape[1:])), (len(a), b.shape[1], count))
    if node.ndim == 2 and not right.free:
        return np.asarray(right.value.T @ a)
    return _last(np.ascontiguousarray(_first(a, node.ndim)) @ np.ascontiguousarray(_first(b, node.ndim)))


def _indexed(node: Node, args: Sequence[Array], count: int) -> Array:
    """The row is one more index, after the others."""
    start = 1 if node.kind is Kind.GATHER else 2
    axis, rank = len(args) - start, max(index.ndim for index in node.args[start:])
    source, key = np.moveaxis(_full(args[0], node.args[0], count), -1, axis), [*args[start:], np.arange(count)]
    if node.kind is Kind.GATHER:
        return np.asarray(np.moveaxis(source[tuple(key)], rank, -1))
    update = np.moveaxis(_full(args[1], node.args[1], count), -1, rank)
    return np.asarray(np.moveaxis(compute(node, [source, update, *key], ()), axis, -1))
