"""NumPy's products and norms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.arrays import normal_axis
from sumrule.errors import ModelError
from sumrule.frontend.python.numpy_api.arrangement import as_tuple, diagonal, ravel
from sumrule.frontend.python.numpy_api.table import FUNCTIONS, NotTracedError, traces

Labelled = tuple[Node, list[Any]]  # An array, and a label for each of its axes.


def _arranged(array: Labelled, *groups: Sequence[Any]) -> Node:
    """The array with one axis for each group of labels."""
    node, labels = array
    moved = graph.transpose(node, [labels.index(label) for group in groups for label in group])
    return graph.reshape(moved, [graph.count(node, [labels.index(label) for label in group]) for group in groups])


def _reduced(array: Labelled, needed: Sequence[Any]) -> Labelled:
    """The array with repeated labels merged, and summed over those that are not needed."""
    node, labels = array
    while repeated := [k for k, label in enumerate(labels) if label in labels[:k]]:
        pair = labels.index(labels[repeated[0]]), repeated[0]
        node = diagonal(node, 0, *pair)
        labels = [*(label for k, label in enumerate(labels) if k not in pair), labels[pair[0]]]
    spare = [k for k, label in enumerate(labels) if label not in needed]
    return graph.total(node, spare), [label for label in labels if label in needed]


def _contracted(left: Labelled, right: Labelled, needed: Sequence[Any]) -> Labelled:
    """The product of two arrays, summed over the labels that are not needed, as one stack of matrix products."""
    left, right = _reduced(left, [*needed, *right[1]]), _reduced(right, [*needed, *left[1]])
    lengths: dict[Any, graph.Dim] = {}
    for node, labels in (left, right):
        for label, length in zip(labels, node.shape, strict=True):
            (lengths[label],) = graph.broadcast_shapes((lengths.get(label, 1),), (length,))
    left, right = ((graph.broadcast_to(node, [lengths[k] for k in labels]), labels) for node, labels in (left, right))
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = [k for k in shared if k in needed], [k for k in shared if k not in needed]
    rows, columns = ([label for label in labels if label not in shared] for _, labels in (left, right))
    stacked = [[label] for label in batch]
    a, b = _arranged(left, *stacked, rows, inner), _arranged(right, *stacked, inner, columns)
    kept = [*batch, *rows, *columns]
    return graph.reshape(a @ b if inner else a * b, [lengths[label] for label in kept]), kept


def _axis_labels(term: str, ndim: int) -> list[Any]:
    """The letters of a term. The axes that ``...`` stands for are numbered from the last."""
    before, dots, after = term.partition("...")
    return [*before, *(range(len(before + after) - ndim, 0) if dots else ()), *after]


@traces(np.einsum)
def _einsum(*operands: Any, optimize: Any = False) -> Node:
    subscripts, *nodes = operands
    if not isinstance(subscripts, str):
        raise NotTracedError("subscripts given as lists")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays = [(node, _axis_labels(term, node.ndim)) for node, term in zip(nodes, inputs.split(","), strict=False)]
    used = [label for _, labels in arrays for label in labels]
    if not arrow:
        output = "..." + "".join(sorted(k for k in used if isinstance(k, str) and used.count(k) == 1))
    wanted = _axis_labels(output, len(output.replace("...", "")) + len({k for k in used if isinstance(k, int)}))
    if inputs.count(",") + 1 != len(nodes) or any(a.ndim != len(k) for a, k in arrays) or set(wanted) - set(used):
        shapes = ", ".join(str(node.shape) for node in nodes)
        raise ModelError(f"The subscripts '{subscripts}' do not fit shapes {shapes}.", graph.current_span())
    result = arrays.pop(0)
    while arrays:
        result = _contracted(result, arrays.pop(0), [*wanted, *(label for _, labels in arrays for label in labels)])
    return _arranged(_reduced(result, wanted), *([label] for label in wanted))


@traces(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Node, b: Node, axes: Any = 2) -> Node:
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    ours, theirs = ([normal_axis(k, x.ndim) for k in as_tuple(part)] for x, part in zip((a, b), pairs, strict=True))
    if [a.shape[k] for k in ours] != [b.shape[k] for k in theirs]:
        raise ModelError(f"Shapes {a.shape} and {b.shape} do not match for this product.", graph.current_span())
    left, right = list(range(a.ndim)), [ours[theirs.index(k)] if k in theirs else a.ndim + k for k in range(b.ndim)]
    return _contracted((a, left), (b, right), [label for label in left + right if label not in ours])[0]


@traces(np.dot)
def _dot(a: Node, b: Node) -> Node:
    if not a.shape or not b.shape:
        return graph.as_node(a * b)
    return a @ b if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@traces(np.inner)
def _inner(a: Node, b: Node) -> Any:
    return _tensordot(a, b, (-1, -1)) if a.shape and b.shape else a * b


@traces(np.vdot)
def _vdot(a: Node, b: Node) -> Node:
    return ravel(a) @ ravel(b)


@traces(np.outer, np.linalg.outer)
def _outer(a: Node, b: Node) -> Node:
    return graph.outer(ravel(a), ravel(b))


@traces(np.kron)
def _kron(a: Node, b: Node) -> Node:
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (ndim - x.ndim) + x.shape for x in (a, b)), strict=True))
    blocks = graph.reshape(a, [n for length, _ in pairs for n in (length, 1)])
    inside = graph.reshape(b, [n for _, length in pairs for n in (1, length)])
    return graph.reshape(blocks * inside, [outer * inner for outer, inner in pairs])


@traces(np.cross, np.linalg.cross)
def _cross(a: Node, b: Node) -> Any:
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise NotTracedError("vectors whose length is not 3")
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@traces(np.linalg.multi_dot)
def _multi_dot(arrays: list[Node]) -> Node:
    return functools.reduce(_dot, arrays)


@traces(np.linalg.norm)
def _norm(x: Node, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = graph.cast(x, ops.FLOAT)
    of_vectors = (x.ndim if axis is None else len(as_tuple(axis))) == 1
    if ord in (None, "fro") or (of_vectors and ord == 2):
        return ops.sqrt(graph.total(x * x, axis, keepdims))
    if not of_vectors:
        raise NotTracedError(f"ord={ord} for a matrix")
    if math.isinf(ord):
        return (graph.largest if ord > 0 else graph.smallest)(abs(x), axis, keepdims)
    return graph.total(abs(x) ** ord, axis, keepdims) ** (1 / ord) if ord else graph.total(abs(x) > 0, axis, keepdims)


@traces(np.trace)
def _trace(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    return graph.total(diagonal(a, offset, axis1, axis2), -1)


FUNCTIONS |= {
    np.linalg.trace: graph.trace,
    np.linalg.diagonal: graph.diagonal,
    np.linalg.matrix_transpose: graph.matrix_transpose,
}
