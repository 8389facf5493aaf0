"""Products of dense matrices, on which the decompositions stand too.

A kernel keeps pace with BLAS while its operands fit in the cache, and spares the import of SciPy.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from sumrule.compiler.foreign import fortran
from sumrule.compiler.kernel import LANE_MULTIPLE, Builder, Floats, Value, kernel, lanes, scratch, whole_lanes
from sumrule.compiler.lowering.views import Stored, View, guess
from sumrule.compiler.ops import is_finite, where

# c += scale * a @ b: (c, a, b, rows, inner, columns, c_down, a_down, a_across, b_down, scale). The last are strides.
Product: TypeAlias = Callable[[Floats, Floats, Floats, int, int, int, int, int, int, int, float], None]

_SHORTEST = 8  # Products with a shorter side are fused loops ...
_LONG_SUM = 32  # ... though half as many columns will do, if each entry has more terms than this.
_LONGEST_IN_KERNEL = 256
_ROWS = 4  # That share each load of the right operand.
_BLAS_ROWS = 24
_PANEL = 2 * LANE_MULTIPLE


@kernel
def _in_lanes(
    c: Floats, a: Floats, b: Floats, rows: int, inner: int, columns: int,
    c_down: int, a_down: int, a_across: int, b_down: int, scale: float,
) -> None:  # fmt: skip
    for i0 in range(0, rows, _ROWS):
        i1, i2, i3 = min(i0 + 1, rows - 1), min(i0 + 2, rows - 1), min(i0 + 3, rows - 1)  # The last may be repeated.
        a0, a1, a2, a3 = a[i0 * a_down :], a[i1 * a_down :], a[i2 * a_down :], a[i3 * a_down :]
        c0, c1, c2, c3 = c[i0 * c_down :], c[i1 * c_down :], c[i2 * c_down :], c[i3 * c_down :]
        for j in lanes(columns):
            s0, s1, s2, s3 = 0.0, 0.0, 0.0, 0.0
            for k in range(inner):
                x = b[k * b_down + j]
                s0 += a0[k * a_across] * x
                s1 += a1[k * a_across] * x
                s2 += a2[k * a_across] * x
                s3 += a3[k * a_across] * x
            c0[j], c1[j], c2[j], c3[j] = c0[j] + scale * s0, c1[j] + scale * s1, c2[j] + scale * s2, c3[j] + scale * s3


@kernel
def _in_blas(
    c: Floats, a: Floats, b: Floats, rows: int, inner: int, columns: int,
    c_down: int, a_down: int, a_across: int, b_down: int, scale: float,
) -> None:  # fmt: skip
    """To Fortran each matrix is its transpose, so the operands change places."""
    if rows > 0 and inner > 0 and columns > 0:
        form = ord("N") if a_across == 1 else ord("T")
        a_step = max(a_down, inner) if a_across == 1 else a_across
        fortran("blas", "dgemm", "N", form, columns, rows, inner, scale, b, b_down, a, a_step, 1.0, c, c_down)


def _kernel_for(*lengths: Any) -> Any:
    return _in_blas if sorted(map(guess, lengths))[len(lengths) // 2] > _LONGEST_IN_KERNEL else _in_lanes


def blocking(builder: Builder, length: Any) -> tuple[Value, int]:
    """The ``Product`` for a decomposition of this many rows, and how many of them to give it at once."""
    product = _kernel_for(length)
    return builder.address(product.function), _ROWS if product is _in_lanes else _BLAS_ROWS


def is_large(a: Any, b: Any) -> bool:
    """Is the product of matrices of these shapes worth a call?"""
    rows, inner, columns = map(guess, (*a[-2:], b[-1]))
    return min(rows, inner) >= _SHORTEST and columns >= (_SHORTEST // 2 if inner > _LONG_SUM else _SHORTEST)


@kernel
def transpose(target: Floats, source: Floats, rows: int, columns: int) -> None:
    for j in range(columns):
        for i in range(rows):
            target[j * rows + i] = source[i * columns + j]


def in_rows_or_columns(x: View) -> Stored:
    """Matrices that are dense or the transposes of dense ones, without a copy if they lie so already."""
    if isinstance(x, Stored) and x.buffer.frozen and list(x.strides[-2:]) == [1, x.shape[-2]]:
        return x
    return x.stored(dense=True)


def multiply(builder: Builder, c: Stored, a: Stored, b: Stored, are_finite: Sequence[bool]) -> None:
    """Add ``a @ b`` to ``c``. Only ``a`` may lie in columns. ``are_finite`` says what is known of the two."""
    lengths = (*a.shape, b.shape[1])
    product, by_rows = _kernel_for(*lengths), a.is_dense

    def reverse(args: list[Value], shadows: list[Any]) -> None:
        (_, left, right, rows, inner, columns, _, down, across, *_), (of_c, of_a, of_b, *_) = args, shadows
        if of_b is not None:
            left = left if are_finite[0] else _finite_part(builder, left, rows * inner)
            builder.call(product, [of_b, left, of_c, inner, rows, columns, columns, across, down, columns, 1.0])
        if of_a is not None:  # It gains of_c @ b.T, or if it lies in columns, the transpose of that.
            right = right if are_finite[1] else _finite_part(builder, right, inner * columns)
            first, second, m, n = (of_c, right, rows, inner) if by_rows else (right, of_c, inner, rows)
            turned = builder.allocate(n * columns)
            builder.call(transpose, [turned, second, n, columns])
            builder.call(product, [of_a, first, turned, m, columns, n, n, columns, 1, n, 1.0])

    strides = (c.strides[0], *a.strides, b.strides[0])
    builder.call(product, [c.buffer, a.buffer, b.buffer, *lengths, *strides, 1.0], (0,), reverse)


@kernel
def _add_panels(result: Floats, panels: Floats, x: Floats, rows: int, inner: int) -> None:
    """``result += matrix @ x`` for a matrix that is ``_packed``. Four sums run side by side, to hide their latency."""
    sums = scratch(_PANEL)
    for first in range(0, rows, _PANEL):
        for i in whole_lanes(LANE_MULTIPLE):
            s0, s1, s2, s3 = 0.0, 0.0, 0.0, 0.0
            for k in range(0, inner, 2):
                pair = panels[first * (inner + inner % 2) + k * _PANEL :]
                even, odd = x[k], x[min(k + 1, inner - 1)] if k + 1 < inner else 0.0
                s0 += pair[i] * even
                s1 += pair[i + LANE_MULTIPLE] * even
                s2 += pair[i + _PANEL] * odd
                s3 += pair[i + (_PANEL + LANE_MULTIPLE)] * odd
            sums[i], sums[i + LANE_MULTIPLE] = s0 + s2, s1 + s3
        for i in lanes(min(rows - first, _PANEL)):
            result[first + i] += sums[i]


def _packed(matrix: Floats) -> Any:
    """The rows in panels, each stored column by column, with zeros up to whole panels and an even number of columns."""
    padded = np.pad(matrix, [(0, -len(matrix) % _PANEL), (0, matrix.shape[1] % 2)])
    return padded.reshape(-1, _PANEL, padded.shape[1]).swapaxes(1, 2)


def multiply_by_data(builder: Builder, result: Stored, matrix: Floats, x: Stored) -> None:
    """Add ``matrix @ x`` to ``result``, for a matrix of finite numbers and vectors that are dense."""

    def reverse(args: list[Value], shadows: list[Any]) -> None:
        builder.call(_add_panels, [shadows[2], builder.data(_packed(matrix.T)), shadows[0], args[4], args[3]])

    builder.call(_add_panels, [result.buffer, builder.data(_packed(matrix)), x.buffer, *matrix.shape], (0,), reverse)


def _finite_part(builder: Builder, source: Value, count: Value) -> Value:
    """A copy with zeros for all else, so that rows and columns of a product that go unused add exactly 0."""
    copy = builder.allocate(count)
    with builder.loop(count, lanes=True) as i:
        x = builder.load(source, i)
        builder.store(copy, i, where(is_finite(x), x, 0.0))
    return copy
