"""QR factors of a batch of small dense matrices, by modified Gram-Schmidt.

Unlike a Cholesky factor of the normal equations, this stays accurate when some rows outweigh the others by many
orders, as a prior's do when its scale nears 0. Arrays are (column, row, front), so that lanes run across fronts; in a
lone front they run along the rows.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node, Procedure
from sumrule.compiler.kernel import Builder, Floats, Value, kernel, lanes
from sumrule.compiler.lowering import Stored

_LEAST_SQUARE = 1e-290  # A shorter column counts as 0: its squares have lost digits to underflow.


@functools.cache
def _kernels(is_lone: bool) -> tuple[Any, Any]:
    each_front, each_row = (range, lanes) if is_lone else (lanes, range)

    def at(major: Any, length: Any, minor: Any, count: Any, front: Any) -> Any:
        return major * length + minor if is_lone else (major * length + minor) * count + front

    @kernel
    def factor(a: Floats, q: Floats, upper: Floats, c: int, r: int, n: int, steps: int) -> None:
        for i in lanes(c * r * n):
            q[i] = a[i]
        for i in lanes(steps * c * n):
            upper[i] = 0.0
        for g in each_front(n):
            for j in range(steps):
                squares = 0.0
                for i in each_row(r):
                    squares += ops.square(q[at(j, r, i, n, g)])
                length = 0.0 if squares < _LEAST_SQUARE else ops.sqrt(squares)
                inverse = 0.0 if squares < _LEAST_SQUARE else 1.0 / length
                upper[at(j, c, j, n, g)] = length
                for i in each_row(r):
                    q[at(j, r, i, n, g)] = q[at(j, r, i, n, g)] * inverse
                for k in range(j + 1, c):
                    along = 0.0
                    for i in each_row(r):
                        along += q[at(j, r, i, n, g)] * q[at(k, r, i, n, g)]
                    upper[at(j, c, k, n, g)] = along
                    for i in each_row(r):
                        q[at(k, r, i, n, g)] = q[at(k, r, i, n, g)] - along * q[at(j, r, i, n, g)]

    @kernel
    def reverse(
        q: Floats,
        upper: Floats,
        of_a: Floats,
        of_q: Floats,
        of_upper: Floats,
        c: int,
        r: int,
        n: int,
        steps: int,
        p: int,
    ) -> None:
        for g in each_front(n):
            for j in range(p, steps):
                for k in range(p, c):
                    slope = of_upper[at(j, c, k, n, g)]
                    for i in each_row(r):
                        of_q[at(k, r, i, n, g)] = of_q[at(k, r, i, n, g)] + slope * q[at(j, r, i, n, g)]
            for step in range(p):
                pivot = p - 1 - step
                own, inverse = of_upper[at(pivot, c, pivot, n, g)], 1.0 / upper[at(pivot, c, pivot, n, g)]
                for i in each_row(r):
                    total = own * q[at(pivot, r, i, n, g)]
                    for k in range(pivot + 1, c):
                        total -= upper[at(pivot, c, k, n, g)] * inverse * of_q[at(k, r, i, n, g)]
                    of_q[at(pivot, r, i, n, g)] = total
        for i in lanes(c * r * n):
            of_a[i] = of_a[i] + of_q[i]

    return factor, reverse


@functools.cache
def _procedure(pivots: int, steps: int, is_lone: bool) -> Procedure:
    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        factor, reverse = _kernels(is_lone)

        def backward(args: list[Value], shadows: list[Any]) -> None:
            builder.call(reverse, [*args[1:3], *shadows[:3], *args[3:], pivots])

        builder.call(factor, [*(x.buffer for x in (*operands, *results)), *operands[0].shape, steps], (1, 2), backward)

    def numpy(a: Array) -> tuple[Array, Array]:
        q, upper = np.array(a), np.zeros((*a.shape[:-3], steps, a.shape[-3], a.shape[-1]))
        for j in range(steps):
            column, later = q[..., j : j + 1, :, :], q[..., j + 1 :, :, :]
            squares = np.einsum("...krg,...krg->...kg", column, column)
            upper[..., j, j : j + 1, :] = length = np.where(squares < _LEAST_SQUARE, 0.0, np.sqrt(squares))
            column *= np.where(squares < _LEAST_SQUARE, 0.0, 1.0 / length)[..., None, :]
            upper[..., j, j + 1 :, :] = along = np.einsum("...rg,...krg->...kg", column[..., 0, :, :], later)
            later -= along[..., None, :] * column
        return q, upper

    return Procedure("gram_schmidt", emit, numpy)


def orthogonalised(fronts: Node, pivots: int, compress: bool) -> tuple[Node, Node]:
    """The first rows of R, as (row, column, front), and the array that holds what is left of the fronts.

    What is left is the later columns with the pivots projected out; if ``compress``, it is their own R. Derivatives
    are right for any function of the product of R's pivots and of the inner products of the columns that are left.
    """
    width, _, count = fronts.shape
    steps: Any = width if compress else pivots
    shapes = [(fronts.shape, ops.FLOAT), ((steps, width, count), ops.FLOAT)]
    rest, upper = graph.call(_procedure(pivots, steps, count == 1), [fronts], shapes, ranks=[3])
    return upper, upper if compress else rest
