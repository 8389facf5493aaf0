"""The Cholesky factor of a symmetric positive definite matrix.

The procedure gives the upper factor, whose rows suit the lanes, and differentiates through the upper triangle.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node, Procedure
from sumrule.compiler.kernel import Builder, Floats, Ints, Value, kernel, lanes
from sumrule.compiler.linalg.operands import entries, from_entries, is_inlined, shaped_like, square, system
from sumrule.compiler.linalg.triangular import solve_triangular
from sumrule.compiler.lowering import Stored
from sumrule.compiler.lowering.products import Product, blocking
from sumrule.compiler.ops import INT
from sumrule.compiler.rules import Rule
from sumrule.errors import ModelError, element

_SYMMETRY = 1e-8  # Stan's, which any matrix of tiny entries would pass.
_SYMMETRY_OF_CORRELATIONS = 1e-3  # Loose, since a tiny matrix may be a difference of large ones.
_SOUND = -1  # Any other flaw is a flat position: off the diagonal an asymmetry, and on it a pivot.

CHECKED_FACTORS: "weakref.WeakSet[Node]" = weakref.WeakSet()  # What ``cholesky`` has returned.


def _mirrors(a: Any, b: Any, variances: Any) -> Any:
    """Are two entries equal, but for rounding? ``variances`` is the product of their row's and their column's."""
    gap = abs(a - b)
    is_plain = gap * gap > _SYMMETRY_OF_CORRELATIONS**2 * abs(variances)
    return gap <= ops.where(is_plain, 0.0, _SYMMETRY + _SYMMETRY * abs(a + b))


def is_mirrored(x: Any) -> Any:
    """Does each entry of these square matrices equal its mirror image?"""
    is_node = isinstance(x, Node)
    diagonal = graph.diagonal(x) if is_node else np.diagonal(x, 0, -2, -1)
    mirrored = graph.matrix_transpose(x) if is_node else np.swapaxes(x, -1, -2)
    return _mirrors(x, mirrored, diagonal[..., None] * diagonal[..., None, :])


def _is_pivot(x: Any) -> Any:
    return (x > 0.0) & (x < math.inf)


@kernel
def _asymmetry(a: Floats, n: int) -> int:
    for j in range(n):
        for i in range(j + 1, n):
            if a[j * n + i] != a[i * n + j]:  # noqa: SIM102  # Nested, it is the only branch for most entries.
                if not _mirrors(a[j * n + i], a[i * n + j], a[i * n + i] * a[j * n + j]):
                    return j * n + i
    return _SOUND


@kernel
def _factor(a: Floats, upper: Floats, flaw: Ints, n: int, multiply: Product, panel: int) -> None:
    """A panel of rows loses its share of all earlier panels in one product, and is then finished row by row."""
    flaw[0] = _asymmetry(a, n)
    for i in lanes(n * n):
        upper[i] = a[i]
    for start in range(0, n, panel):
        height, above = min(panel, n - start), upper[start:]
        rows = above[start * n :]
        if start > 0:
            multiply(rows, above, above, height, start, n - start, n, 1, n, n, -1.0)
        for j in range(height):
            pivot = rows[j * n + j]
            for k in range(j):
                pivot -= rows[k * n + j] * rows[k * n + j]
            if not _is_pivot(pivot) and flaw[0] == _SOUND:
                flaw[0] = (start + j) * (n + 1)
            root = ops.sqrt(pivot)
            scale = root * (1.0 / pivot)  # The root and the quotient run side by side.
            for i in lanes(n - start):  # From the panel's edge, so that each load meets one whole earlier store.
                rest = rows[j * n + i]
                for k in range(j):
                    rest -= rows[k * n + j] * rows[k * n + i]
                rows[j * n + i] = rest * scale if i > j else root if i == j else 0.0
            for i in lanes(start):
                upper[(start + j) * n + i] = 0.0


@kernel
def _reverse(upper: Floats, adjoint: Floats, total: Floats, n: int, multiply: Product, panel: int) -> None:
    """From the last panel up, ``adjoint`` becomes the symmetric S for which the upper triangle of U S is as it was."""
    for done in range(0, n, panel):
        height = min(panel, n - done)
        corner = (n - done - height) * (n + 1)
        u, s, sums = upper[corner:], adjoint[corner:], total[corner:]
        if done > 0:
            multiply(s[height:], u[height:], s[height * (n + 1) :], height, done, done, n, n, 1, n, -1.0)
            for k in range(height - 1, -1, -1):
                reciprocal = 1.0 / u[k * n + k]
                for i in lanes(done):
                    beside = s[k * n + height + i]
                    for j in range(k + 1, height):
                        beside -= u[k * n + j] * s[j * n + height + i]
                    s[k * n + height + i] = beside * reciprocal
                    sums[k * n + height + i] += beside * reciprocal
                for i in range(height, height + done):
                    s[i * n + k] = s[k * n + i]
            multiply(s, u[height:], s[height * n :], height, done, height, n, n, 1, n, -1.0)
        for k in range(height - 1, -1, -1):
            scale, diagonal = 1.0 / u[k * n + k], s[k * n + k]
            for i in range(k + 1, height):
                rest = s[k * n + i]
                for j in range(k + 1, height):
                    rest -= u[k * n + j] * s[j * n + i]
                s[k * n + i], s[i * n + k] = rest * scale, rest * scale
                sums[k * n + i] += rest * scale
                diagonal -= rest * scale * u[k * n + i]
            s[k * n + k] = diagonal * scale
            sums[k * n + k] += 0.5 * diagonal * scale


def _emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
    def reverse(args: list[Value], shadows: list[Any]) -> None:
        builder.call(_reverse, [args[1], shadows[1], shadows[0], *args[3:]])

    length = operands[0].shape[0]
    builder.call(
        _factor, [*(x.buffer for x in (*operands, *results)), length, *blocking(builder, length)], (1, 2), reverse
    )


def _numpy(a: Array) -> tuple[Array, Array]:
    mirrored = is_mirrored(a)
    if np.all(mirrored):
        try:
            return np.linalg.cholesky(a, upper=True), np.full(a.shape[:-2], _SOUND)
        except np.linalg.LinAlgError:
            pass
    n, upper, flawed = a.shape[-1], np.zeros(a.shape), np.triu(~mirrored, 1)
    for j in range(n):  # NumPy does not say which matrix failed, or where.
        rest = a[..., j, j:] - (upper[..., None, :j, j] @ upper[..., :j, j:])[..., 0, :]
        upper[..., j, j:] = rest / np.sqrt(rest[..., :1])
        flawed[..., j, j] = ~_is_pivot(rest[..., 0]) & ~flawed.any((-1, -2))
    return upper, np.where(flawed.any((-1, -2)), flawed.reshape(*a.shape[:-2], -1).argmax(-1), _SOUND)


_CHOLESKY = Procedure("cholesky", _emit, _numpy)


def _inlined(matrix: Node) -> tuple[Node, Node]:
    a = entries(matrix)
    n = len(a)
    upper: list[list[Any]] = [[0.0] * n for _ in a]
    asymmetries, pivots = [], []
    for j in range(n):
        rest = {i: a[j][i] - sum(upper[k][j] * upper[k][i] for k in range(j)) for i in range(j, n)}
        upper[j][j] = ops.sqrt(rest[j])
        pivots.append((_is_pivot(rest[j]), j * n + j))
        for i in range(j + 1, n):
            upper[j][i] = rest[i] / upper[j][j]
            asymmetries.append((_mirrors(a[j][i], a[i][j], a[i][i] * a[j][j]), j * n + i))
    flaw: Any = _SOUND
    for holds, position in reversed(asymmetries + pivots):
        flaw = ops.where(holds, flaw, position)
    return from_entries(upper), flaw


def _factored(matrix: Node) -> Sequence[Node]:
    if matrix.kind is Kind.REQUIRE and matrix.args[0].shape == matrix.shape:
        # Checks move to the factor, so that one which itself asks for the factor shares the work.
        upper, flaw = _factored(matrix.args[0])
        return graph.require(upper, matrix.args[1], matrix.attr, *matrix.args[2:]), flaw
    if is_inlined(matrix):
        return _inlined(matrix)
    return graph.call(_CHOLESKY, [matrix], [(matrix.shape[-2:], ops.FLOAT), ((), INT)], ranks=[2])


def try_cholesky(x: Any) -> tuple[Node, Node]:
    """The lower factors, and whether each matrix is symmetric and positive definite, so that its factor holds."""
    upper, flaw = _factored(square(x))
    return graph.matrix_transpose(upper), graph.as_node(ops.equal(flaw, _SOUND))


def cholesky(x: Any, name: str = "the matrix", origin: int = 0) -> Node:
    """The lower factor. A matrix that is not symmetric and positive definite rejects the point.

    The error calls the matrix ``name``, and counts its rows from ``origin``.
    """
    matrix, span = square(x), graph.current_span()
    upper, flaw = _factored(matrix)
    length = matrix.shape[-1]

    def describe(at: tuple[int, ...], details: Sequence[float]) -> ModelError:
        row, column, entry, mirrored = int(details[0]), int(details[1]), *details[2:]
        here, there = (element("entry ", (*at[:-2], *pair), origin) for pair in ((row, column), (column, row)))
        needs = f"A Cholesky factor needs {name} to be symmetric and positive definite"
        if not math.isfinite(entry) or (row == column and entry <= 0):
            return ModelError(f"{needs}, but {here} is {entry:g}.", span)
        if row != column:
            return ModelError(f"{needs}, but {here} is {entry:.10g} and {there} is {mirrored:.10g}.", span)
        hint = "If only rounding is at fault, as with close points of a Gaussian process, add a little to the diagonal."
        return ModelError(f"{needs}, but the block that ends at {here} is singular or indefinite.", span, hint)

    if length == 0:
        return upper
    position = ops.maximum(flaw, 0)
    row, column = ops.quotient(position, length), ops.remainder(position, length)
    stack = graph.grid(matrix.shape[:-2])
    shown = [graph.gather(matrix, [*stack, *at]) for at in ((row, column), (column, row))]
    facts = [graph.expand_dims(fact, -1, 2) for fact in (ops.equal(flaw, _SOUND), row, column, *shown)]
    factor = graph.matrix_transpose(graph.require(upper, facts[0], Rule(describe), *facts[1:]))
    CHECKED_FACTORS.add(factor)
    return factor


def solve_factored(factor: Any, right: Any) -> Node:
    """The x for which ``gram(factor) @ x`` is ``right``, for a lower triangular factor."""
    half = solve_triangular(*system(factor, right))
    return shaped_like(right, solve_triangular(factor, half, transposed=True))


def inverse_factored(factor: Any) -> Node:
    """The inverse of ``gram(factor)``, which is symmetric to the last bit."""
    lower = square(factor)
    return gram(graph.matrix_transpose(solve_triangular(lower, graph.eye(lower.shape[-1]))))


def gram(factor: Any) -> Node:
    """The product of a matrix and its transpose."""
    return graph.as_node(factor) @ graph.matrix_transpose(factor)
