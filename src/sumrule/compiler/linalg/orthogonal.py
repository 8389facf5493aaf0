"""The QR decomposition, by Householder's reflections, with LAPACK's signs."""

import functools
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Dim, Node, Procedure
from sumrule.compiler.linalg.operands import matrices, shorter
from sumrule.compiler.linalg.procedures import for_each_matrix
from sumrule.compiler.ops import FLOAT, where


def reflection(head: Any, tail: Any) -> tuple[Any, Any, Any]:
    """For a vector's first entry and the sum of its other squares: what the entry becomes, and the reflection.

    That is ``I - weight * outer(v, v)``, where ``v`` is 1 and then the other entries times ``scale``.
    """
    image, is_done = -ops.sqrt(head * head + tail) * where(head < 0.0, -1.0, 1.0), ops.equal(tail, 0.0)
    scale, weight = 1.0 / (head - image), (image - head) / image
    return where(is_done, head, image), where(is_done, 0.0, scale), where(is_done, 0.0, weight)


def _decomposed(a: Node, complete: bool) -> tuple[Node, Node]:
    steps, row = shorter(a), graph.iota(a.shape[0])
    step, rest = graph.step_variable(steps), graph.variable("rest", a.shape)
    column = graph.take(rest, step, 1, trusted=True)
    below = where(row > step, column, 0.0)
    _, scale, weight = reflection(graph.gather(column, [step]), graph.total(below * below))
    v = where(ops.equal(row, step), 1.0, below * scale)
    (r,), rows = graph.scan_rows(steps, step, [rest], [a], [rest - graph.outer(weight * v, v @ rest)])
    vectors, weights = graph.vectorize([v, weight], rows, steps)

    width: Dim = a.shape[0] if complete else steps
    q, identity = graph.variable("q", (a.shape[0], width)), ops.equal(*graph.grid((a.shape[0], width)))
    v, weight = (graph.gather(x, [steps - 1 - step]) for x in (vectors, weights))
    (history,) = graph.scan(steps, step, [q], [identity], [q - graph.outer(weight * v, v @ q)])
    return graph.gather(history, [steps]), graph.triu(graph.section(r, 0, width))


@functools.cache
def _procedure(complete: bool) -> Procedure:
    formula = functools.partial(_decomposed, complete=complete)
    return for_each_matrix("qr", formula, lambda a: np.linalg.qr(a, "complete" if complete else "reduced"))


def qr(matrix: Any, complete: bool = False) -> tuple[Node, Node]:
    """Orthonormal columns and an upper triangle, whose product is the matrix. If ``complete``, the first is square."""
    a = matrices(matrix)
    (rows, columns), width = a.shape[-2:], a.shape[-2] if complete else shorter(a)
    q, r = graph.call(_procedure(complete), [a], [((rows, width), FLOAT), ((width, columns), FLOAT)], ranks=[2])
    return q, r
