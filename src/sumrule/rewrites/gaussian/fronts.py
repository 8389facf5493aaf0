"""QR factors of a batch of small dense matrices, by modified Gram-Schmidt.

Unlike a Cholesky factor of the normal equations, this stays accurate when some rows outweigh the others by many
orders, as a prior's do when its scale nears 0. Arrays are (column, row, front), so that lanes run across fronts; in a
lone front they run along the rows.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node, Procedure
from sumrule.compiler.kernel import Buffer, Builder, Floats, Function, Value, kernel, lanes
from sumrule.compiler.lowering import Stored

_LEAST_SQUARE = 1e-290  # A shorter column counts as 0: its squares have lost digits to underflow.
_MOST_UNROLLED, _FEWEST_UNROLLED = 130, 64  # Products in a front, and fronts.


def _length(squares: Any) -> Any:
    return ops.where(squares < _LEAST_SQUARE, 0.0, ops.sqrt(squares))


def _inverse(length: Any) -> Any:
    return ops.where(ops.equal(length, 0.0), 0.0, 1.0 / length)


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
                length = _length(squares)
                inverse = _inverse(length)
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


def _slots(builder: Builder, *shapes: tuple[int, int]) -> list[Stored]:
    buffers = [builder.parameter(Buffer(ops.FLOAT)) for _ in shapes]
    count = builder.parameter(ops.INT)
    return [Stored(buffer, (*shape, count), ops.FLOAT) for buffer, shape in zip(buffers, shapes, strict=True)]


def _loaded(array: Stored, front: Value) -> Array:
    return np.array([[array.at(k, i, front) for i in range(array.shape[1])] for k in range(array.shape[0])], object)


def _times(number: Value, column: Array) -> Array:
    return np.array([number * x for x in column], object)


@functools.cache
def _unrolled(c: int, r: int, steps: int, pivots: int) -> tuple[Function, Function]:
    """The same kernels for small fronts, which stay in registers."""
    factor, reverse = Builder("fronts.factor", library=True), Builder("fronts.reverse", library=True)
    a, result, upper = _slots(factor, (c, r), (c, r), (steps, c))
    with factor.loop(a.shape[2], lanes=True) as g:
        q, rows = _loaded(a, g), np.zeros((steps, c), object)
        for j in range(steps):
            rows[j, j] = _length(q[j] @ q[j])
            q[j] = _times(_inverse(rows[j, j]), q[j])
            for k in range(j + 1, c):
                rows[j, k] = q[j] @ q[k]
                q[k] -= _times(rows[j, k], q[j])
        for array, values in ((result, q), (upper, rows)):
            for at, value in np.ndenumerate(values):
                array.store((*at, g), factor.value(value, ops.FLOAT))
    result, upper, of_a, of_result, of_upper = _slots(reverse, (c, r), (steps, c), (c, r), (c, r), (steps, c))
    with reverse.loop(result.shape[2], lanes=True) as g:
        q, of_q = _loaded(result, g), _loaded(of_result, g)
        for j, k in itertools.product(range(pivots, steps), range(pivots, c)):
            of_q[k] += _times(of_upper.at(j, k, g), q[j])
        for j in reversed(range(pivots)):
            later: Any = sum(_times(upper.at(j, k, g), of_q[k]) for k in range(j + 1, c))
            of_q[j] = _times(of_upper.at(j, j, g), q[j]) - _times(1.0 / upper.at(j, j, g), later)
        for at, value in np.ndenumerate(of_q):
            of_a.accumulate((*at, g), value)
    return factor.function, reverse.function


@functools.cache
def _procedure(pivots: int, steps: int, is_lone: bool) -> Procedure:
    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        c, r, n = operands[0].shape
        is_small = c * r * steps <= _MOST_UNROLLED and n >= _FEWEST_UNROLLED
        factor, reverse = _unrolled(c, r, steps, pivots) if is_small else _kernels(is_lone)

        def backward(args: list[Value], shadows: list[Any]) -> None:
            builder.call(reverse, [*args[1:3], *shadows[:3], *args[3:], *([] if is_small else [pivots])])

        lengths = [n] if is_small else [c, r, n, steps]
        builder.call(factor, [*(x.buffer for x in (*operands, *results)), *lengths], (1, 2), backward)

    def numpy(a: Array) -> tuple[Array, Array]:
        q, upper = np.array(a), np.zeros((*a.shape[:-3], steps, a.shape[-3], a.shape[-1]))
        for j in range(steps):
            column, later = q[..., j : j + 1, :, :], q[..., j + 1 :, :, :]
            squares = np.einsum("...krg,...krg->...kg", column, column)
            upper[..., j, j : j + 1, :] = length = _length(squares)
            column *= _inverse(length)[..., None, :]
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
