"""Run a graph in NumPy for many rows of its variables' values at once, without making another graph.

The rows lie on a last axis. Broadcasting and axis numbers then mean what they did, and NumPy's inner loops are long.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.graph.core import variable
from sumrule.compiler.graph.evaluate import compute
from sumrule.compiler.graph.node import Array, Kind, Node, unknown_nodes, walk
from sumrule.compiler.graph.transform import substitute
from sumrule.compiler.ops import NUMPY_TYPES
from sumrule.errors import SumruleError

_SHORTEST = 8  # With fewer rows than this at a time, one is better.
# A node; its short cut; what fetches its operands, and then any one to overwrite; its slot; slots that are then spent.
_Step = tuple[Node, Callable[..., Array] | None, Callable[[list[Any]], Sequence[Any]], int, list[int]]


class RowEvaluator:
    """``outputs`` as functions of the variables ``inputs``. They hold no macro, and their shapes are static.

    A check that fails raises an error that says no more. With ``rejected``, it gives its row that value instead.
    """

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node], rejected: float | None = None) -> None:
        self._rejected, self._types = rejected, [NUMPY_TYPES[node.type] for node in inputs]
        nodes = unknown_nodes(outputs)
        everything = dict.fromkeys([*inputs, *nodes, *[arg for node in nodes for arg in node.args], *outputs])
        slots = dict(zip(everything, itertools.count()))
        self._outputs = [(slots[node], node.shape, NUMPY_TYPES[node.type]) for node in outputs]
        self._constants = [x if (x := node.value) is None or not node.ndim else x[..., None] for node in slots]
        del self._constants[: len(inputs)]
        self._largest = max([1, *[node.size for node in nodes if node.ndim]])
        self._steps: list[_Step] = []
        pending, needed = [node for node in nodes if node not in inputs], set(outputs)
        functions = {node: _function(node) for node in pending}
        self._bodies = {node: _step_of(node, rejected) for node in pending if node.kind is Kind.SCAN}
        fresh = {node for node, function in functions.items() if function.__class__ is np.ufunc}
        fresh -= {arg for node in pending if node not in fresh for arg in node.args}  # Those may have views.
        for node in reversed(pending):
            spent, out = [], None
            for arg in node.args:
                if arg not in needed and arg.value is None:
                    needed.add(arg)
                    spent.append(slots[arg])
                    out = slots[arg] if arg in fresh and arg.shape == node.shape and arg.type is node.type else out
            read = [*map(slots.__getitem__, node.args), *([] if out is None else [out])]
            fetch = operator.itemgetter(*read) if read[1:] else operator.itemgetter(slice(read[0], read[0] + 1))
            self._steps.append((node, functions[node], fetch, slots[node], spent))
        self._steps.reverse()

    @np.errstate(all="ignore")
    def __call__(self, values: Sequence[Any], most: int, rng: "np.random.Generator | None" = None) -> list[Array]:
        """Values and results have their rows first. No array on the way has many more than ``most`` elements."""
        count, chunk = len(values[0]), most // self._largest
        chunk = chunk if min(chunk, count) >= _SHORTEST or count * self._largest < 2**10 else 1
        results: list[Array] = [np.empty((count, *shape), type) for _, shape, type in self._outputs]
        for start in range(0, count, chunk):
            rows = slice(start, start + chunk)
            pairs = zip(values, self._types, strict=True)
            given: list[Array] = [np.asarray(_last(x[rows]), type, "C") for x, type in pairs]
            self._run([*given, *self._constants], results, rows, rng)
        return results

    def _run(self, known: list[Any], results: Sequence[Array], rows: slice, rng: Any) -> None:
        failures: list[Any] = []
        for result, values in zip(results, self._values(known, rng, failures), strict=True):
            _last(result[rows])[...] = values
            for failed in failures:
                result[rows][failed] = self._rejected

    def _values(self, known: list[Any], rng: Any, failures: list[Any]) -> list[Array]:
        count = known[0].shape[-1]
        for node, function, fetch, slot, spent in self._steps:
            if function is not None:
                known[slot] = function(*fetch(known))
            elif node.kind is Kind.SCAN:
                known[slot] = self._bodies[node]._histories(node, fetch(known), count, rng, failures)
            else:
                known[slot] = _stacked(node, args := fetch(known), count, rng)
                if node.kind is Kind.REQUIRE and not args[1].all():
                    if self._rejected is None:
                        raise SumruleError("A check fails in some row.")
                    failures.append(~_full(args[1], node, count).reshape(-1, count).all(axis=0))
            for k in spent:
                known[k] = None
        return [known[slot] for slot, _, _ in self._outputs]

    def _histories(self, scan: Node, args: Sequence[Array], count: int, rng: Any, failures: list[Any]) -> list[Array]:
        """Of the scan whose step this is."""
        steps, carries = scan.size, scan.attr.carries
        shared = [args[k] for k in range(len(carries), len(scan.args)) if scan.args[k].free]
        histories: list[Array] = [np.empty((steps + 1, *x.shape, count), NUMPY_TYPES[x.type]) for x in carries]
        for history, first in zip(histories, args, strict=False):
            history[0] = first
        for step in range(steps):
            known = [np.broadcast_to(np.int64(step), count), *(x[step] for x in histories), *shared, *self._constants]
            for history, following in zip(histories, self._values(known, rng, failures), strict=True):
                history[step + 1] = following
        return histories


def _step_of(scan: Node, rejected: float | None) -> RowEvaluator:
    step, carries = scan.attr.step, scan.attr.carries
    shared = {arg: variable("shared", arg.shape, arg.type) for arg in scan.args[len(carries) :] if arg.free}
    return RowEvaluator(substitute(scan.attr.nexts, shared), [step, *carries, *shared.values()], rejected)


def nodes_of_step(scan: Node) -> list[Node]:
    inner = {scan.attr.step, *scan.attr.carries}
    return [node for node in walk(scan.attr.nexts, lambda node: bool(node.free & inner)) if node.free & inner]


def _function(node: Node) -> Callable[..., Array] | None:
    """For the commonest nodes, a short cut."""
    if node.kind is Kind.ELEMENTWISE:
        formula, type = node.attr.numpy, NUMPY_TYPES[node.type]
        return formula if formula.__class__ is np.ufunc else lambda *args: np.asarray(formula(*args), type)
    if node.kind is Kind.REDUCE:
        return functools.partial(node.attr[0].numpy.reduce, axis=node.attr[1], initial=node.attr[0].start(node.type))
    if node.kind is Kind.GATHER and not any(index.free for index in node.args[1:]):
        key = tuple(index.value[()] for index in node.args[1:])
        return lambda x, *_: x[key]
    return None


def _last(x: Array) -> Array:
    return x.T if x.ndim < 3 else x.transpose(*range(1, x.ndim), 0)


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
            return args[0][node.attr] if node.args[0].kind is Kind.SCAN else _last(compute(node, args, own))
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
    if start == 1 and all(not index.ndim or index.shape[-1] == 1 or not index.strides[-1] for index in args[1:]):
        shared = tuple(index[..., 0] if index.ndim else index for index in args[1:])  # The same in all rows.
        return _full(args[0][tuple(index[()] for index in shared)], node, count)
    axis, rank = len(args) - start, max(index.ndim for index in node.args[start:])
    source, key = np.moveaxis(_full(args[0], node.args[0], count), -1, axis), [*args[start:], np.arange(count)]
    if node.kind is Kind.GATHER:
        return np.asarray(np.moveaxis(source[tuple(key)], rank, -1))
    update = np.moveaxis(_full(args[1], node.args[1], count), -1, rank)
    return np.asarray(np.moveaxis(compute(node, [source, update, *key], ()), axis, -1))
