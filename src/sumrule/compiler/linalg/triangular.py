"""Solves triangular systems by substitution."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node, Procedure
from sumrule.compiler.kernel import Builder, Floats, Value, kernel, lanes, scratch
from sumrule.compiler.linalg.operands import entries, is_inlined, joined, rows, shaped_like, system
from sumrule.compiler.lowering import Stored
from sumrule.compiler.lowering.products import Product, blocking, is_large, transpose
from sumrule.compiler.ops import FLOAT


@kernel
def _solve_vector(t: Floats, b: Floats, x: Floats, n: int, m: int, lower: bool, transposed: bool) -> None:
    """Either way the lanes run along a row of ``t``: to sum it, or to take it from the unknowns that remain."""
    for k in lanes(n):
        x[k] = b[k]
    for step in range(n):
        i = step if lower != transposed else n - 1 - step
        start, count = (0 if lower else i + 1), (i if lower else n - 1 - i)
        row, others, scale = t[i * n + start :], x[start:], 1.0 / t[i * n + i]
        if transposed:
            solved = x[i] * scale
            for k in lanes(count):
                others[k] -= row[k] * solved
            x[i] = solved
        else:
            known = 0.0
            for k in lanes(count):
                known += row[k] * others[k]
            x[i] = (x[i] - known) * scale


@kernel
def _solve_columns(
    t: Floats, b: Floats, x: Floats, n: int, m: int, lower: bool, transposed: bool, multiply: Product, panel: int
) -> None:
    """A panel of rows loses its share of all that are solved in one product, and is then finished row by row."""
    down, across, forward = (1 if transposed else n), (n if transposed else 1), lower != transposed
    for k in lanes(n * m):
        x[k] = b[k]
    for done in range(0, n, panel):
        height = min(panel, n - done)
        top, first = (done if forward else n - done - height), (0 if forward else n - done)
        if done > 0:
            beside = t[top * down + first * across :]
            multiply(x[top * m :], beside, x[first * m :], height, done, m, m, down, across, m, -1.0)
        for step in range(height):
            i = top + (step if forward else height - 1 - step)
            start = top if forward else i + 1
            row, solved, scale = t[i * down + start * across :], x[start * m :], 1.0 / t[i * n + i]
            for column in lanes(m):
                rest = x[i * m + column]
                for k in range(step):
                    rest -= row[k * across] * solved[k * m + column]
                x[i * m + column] = rest * scale


@kernel
def _subtract_outer(total: Floats, left: Floats, right: Floats, n: int, m: int, lower: bool) -> None:
    """Take a triangle of ``left @ right.T`` from ``total``."""
    for i in range(n):
        start, count = (0 if lower else i), (i + 1 if lower else n - i)
        row = total[i * n + start :]
        if m == 1:
            for k in lanes(count):
                row[k] -= left[i] * right[start + k]
        else:
            for k in range(count):
                for column in lanes(m):
                    row[k] -= left[i * m + column] * right[(start + k) * m + column]


@kernel
def _subtract_product(
    total: Floats, left: Floats, right: Floats, n: int, m: int, lower: bool, multiply: Product, panel: int
) -> None:
    """The same for long sides, by panels of rows."""
    turned = scratch(m * n)
    transpose(turned, right, n, m)
    for top in range(0, n, panel):
        height, part = min(panel, n - top), scratch(panel * n)
        first, width = (0 if lower else top), (top + height if lower else n - top)
        multiply(part[first:], left[top * m :], turned[first:], height, m, width, n, m, 1, n, -1.0)
        for i in range(top, top + height):
            start, count = (0 if lower else i), (i + 1 if lower else n - i)
            for k in lanes(count):
                total[i * n + start + k] += part[(i - top) * n + start + k]


@functools.cache
def _procedure(lower: bool, transposed: bool) -> Procedure:
    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        shape = results[0].shape
        solve, blocks = (_solve_vector, ()) if shape[1] == 1 else (_solve_columns, blocking(builder, shape[0]))
        subtract, outer_blocks = (_subtract_product, blocks) if is_large(shape, shape[::-1]) else (_subtract_outer, ())

        def reverse(args: list[Value], shadows: list[Any]) -> None:
            (t, _, x, n, m, *_), (of_t, of_b, of_x, *_) = args, shadows
            builder.call(solve, [t, of_x, of_x, n, m, lower, not transposed, *blocks])
            if of_t is not None:
                builder.call(subtract, [of_t, *((x, of_x) if transposed else (of_x, x)), n, m, lower, *outer_blocks])
            if of_b is not None:
                with builder.loop(n * m, lanes=True) as k:
                    builder.accumulate(of_b, k, builder.load(of_x, k))

        buffers = [x.buffer for x in (*operands, *results)]
        builder.call(solve, [*buffers, *shape, lower, transposed, *blocks], (2,), reverse)

    def numpy(t: Array, b: Array) -> tuple[Array]:
        t, x, n = np.swapaxes(t, -1, -2) if transposed else t, np.zeros(b.shape), t.shape[-1]
        for i in range(n) if lower != transposed else reversed(range(n)):
            known = slice(i) if lower != transposed else slice(i + 1, n)
            x[..., i, :] = (b[..., i, :] - (t[..., None, i, known] @ x[..., known, :])[..., 0, :]) / t[..., i, i, None]
        return (x,)

    return Procedure(f"solve_{'lower' if lower else 'upper'}{'_transposed' * transposed}", emit, numpy)


def _inlined(matrix: Node, right: Node, lower: bool) -> Node:
    t = [[graph.expand_dims(entry, -1) for entry in row] for row in entries(matrix)]
    b, order = rows(right), range(len(t))
    x: dict[int, Any] = {}
    for i in order if lower else reversed(order):
        x[i] = (b[i] - sum(t[i][k] * x[k] for k in x)) * (1.0 / t[i][i])
    return joined([x[i] for i in order], -2)


def solve_triangular(matrix: Any, right: Any, lower: bool = True, transposed: bool = False) -> Node:
    """The x for which ``matrix @ x``, or its transpose's product, is ``right``: a vector, or a stack of matrices.

    Only the triangle that ``lower`` names is read.
    """
    t, b = system(matrix, right)
    if is_inlined(t, b):
        return shaped_like(right, _inlined(graph.matrix_transpose(t) if transposed else t, b, lower != transposed))
    if t.kind is Kind.TRANSPOSE and t.attr[-1] == t.ndim - 2:  # Read it where it lies.
        t, lower, transposed = graph.matrix_transpose(t), not lower, not transposed
    (x,) = graph.call(_procedure(lower, transposed), [t, b], [(b.shape[-2:], FLOAT)], ranks=[2, 2])
    return shaped_like(right, x)
