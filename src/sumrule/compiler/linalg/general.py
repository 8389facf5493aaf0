"""Solutions, inverses and determinants of any square matrix, by elimination with row exchanges."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node, Procedure
from sumrule.compiler.kernel import Builder, Floats, Ints, kernel, lanes
from sumrule.compiler.linalg.operands import entries, is_inlined, joined, rows, shaped_like, square, system
from sumrule.compiler.linalg.procedures import Pullback, held
from sumrule.compiler.linalg.triangular import solve_triangular
from sumrule.compiler.lowering import Stored
from sumrule.compiler.lowering.products import Product, blocking
from sumrule.compiler.math.elementary import log
from sumrule.compiler.ops import FLOAT, INT, where
from sumrule.compiler.rules import Rule
from sumrule.errors import ModelError, element


@kernel
def _eliminate(a: Floats, lu: Floats, order: Ints, parity: Floats, n: int, multiply: Product, panel: int) -> None:
    """``a[order]`` is L U, which share ``lu`` without the ones on the diagonal of L."""
    parity[0] = 1.0
    for i in lanes(n * n):
        lu[i] = a[i]
    for i in lanes(n):
        order[i] = i
    for start in range(0, n, panel):
        stop = min(start + panel, n)
        for j in range(start, stop):
            best = j
            for i in range(j + 1, n):
                best = i if abs(lu[i * n + j]) > abs(lu[best * n + j]) else best
            if best != j:
                order[j], order[best], parity[0] = order[best], order[j], -parity[0]
                one, other = lu[j * n :], lu[best * n :]
                for i in lanes(n):
                    one[i], other[i] = other[i], one[i]
            row = lu[j * n :]
            for i in range(j + 1, n):
                share = 0.0 if row[j] == 0.0 else lu[i * n + j] / row[j]
                lu[i * n + j] = share
                for k in range(j + 1, stop):
                    lu[i * n + k] -= share * row[k]
            for i in lanes(n - stop):
                rest = row[stop + i]
                for k in range(start, j):
                    rest -= row[k] * lu[k * n + stop + i]
                row[stop + i] = rest
        below, beside = lu[stop * n + start :], lu[start * n + stop :]
        multiply(lu[stop * (n + 1) :], below, beside, n - stop, stop - start, n - stop, n, n, 1, n, -1.0)


def _emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
    length = operands[0].shape[0]
    builder.call(_eliminate, [*(x.buffer for x in (*operands, *results)), length, *blocking(builder, length)])


def _numpy(a: Array) -> tuple[Array, Array, Array]:
    """Crout's order, whose steps are products. It spares small models the import of SciPy."""
    n, stack = a.shape[-1], tuple(np.indices(a.shape[:-2]))
    lu, order, parity = a.copy(), np.zeros(a.shape[:-1], int) + np.arange(n), np.ones(a.shape[:-2])
    for j in range(n):
        lu[..., j:, j] -= (lu[..., j:, :j] @ lu[..., :j, j, None])[..., 0]
        best = j + abs(lu[..., j:, j]).argmax(-1)
        for x in (lu, order):
            x[*stack, j], x[*stack, best] = x[*stack, best].copy(), x[*stack, j].copy()
        parity = np.where(best == j, parity, -parity)
        lu[..., j, j + 1 :] -= (lu[..., None, j, :j] @ lu[..., :j, j + 1 :])[..., 0, :]
        lu[..., j + 1 :, j] /= np.where(lu[..., j, j, None] == 0.0, 1.0, lu[..., j, j, None])
    return lu, order, parity


_ELIMINATION = Procedure("eliminate", _emit, _numpy)


def _factors(matrix: Node) -> Sequence[Node]:
    results = [(matrix.shape[-2:], FLOAT), (matrix.shape[-1:], INT), ((), FLOAT)]
    return graph.call(_ELIMINATION, [held(matrix)], results, ranks=[2])


def _inlined(matrix: Node, right: Sequence[Any] = ()) -> tuple[list[list[Any]], Any]:
    """The rows of U, each followed by its row of the right side, and the parity. Entries end in an axis of length 1."""
    table = [[graph.expand_dims(x, -1) for x in row] + [*right[i : i + 1]] for i, row in enumerate(entries(matrix))]
    parity: Any = graph.constant([1.0])
    for j in range(len(table)):
        for i in range(j + 1, len(table)):
            is_larger, pairs = abs(table[i][j]) > abs(table[j][j]), list(zip(table[i], table[j], strict=True))
            table[j], table[i] = ([where(is_larger, *pair[::step]) for pair in pairs] for step in (1, -1))
            parity = where(is_larger, -parity, parity)
        for i in range(j + 1, len(table)):
            share = where(ops.equal(table[j][j], 0.0), 0.0, table[i][j] / table[j][j])
            table[i] = [x - share * above for x, above in zip(table[i], table[j], strict=True)]
    return table, parity


def _unit_lower(lu: Node) -> Any:
    return where(ops.equal(*graph.grid(lu.shape[-2:])), 1.0, lu)


def _solve_transposed(lu: Node, order: Node, right: Node) -> Node:
    half = solve_triangular(lu, right, lower=False, transposed=True)
    permuted = solve_triangular(_unit_lower(lu), half, transposed=True)
    return graph.scatter(graph.broadcast_to(0.0, permuted.shape), [order], permuted)


def _solution(x: Node, lu: Node, order: Node, adjoint: Node) -> list[Any]:
    of_right = _solve_transposed(lu, order, adjoint)
    return [-(of_right @ graph.matrix_transpose(x)), of_right]


def _log_determinant(value: Node, lu: Node, order: Node, adjoint: Node) -> list[Any]:
    return [adjoint * _solve_transposed(lu, order, graph.eye(lu.shape[-1]))]


def _determinant(value: Node, lu: Node, order: Node, adjoint: Node) -> list[Any]:
    return _log_determinant(value, lu, order, adjoint * value)


_SOLUTION = Pullback(_solution, inputs=(2, 2), results=(2,), notes=(2, 1))
_LOG_DETERMINANT = Pullback(_log_determinant, inputs=(2,), results=(0,), notes=(2, 1))
_DETERMINANT = Pullback(_determinant, inputs=(2,), results=(0,), notes=(2, 1))


def _regular(x: Node, is_regular: Any, origin: int) -> Node:
    span, holds = graph.current_span(), graph.expand_dims(is_regular, -1, 2)

    def describe(at: tuple[int, ...], details: Sequence[float]) -> ModelError:
        name = element("matrix ", at[len(at) - holds.ndim : -2], origin).strip()
        hint = "Look for a row or a column that is a combination of others."
        return ModelError(f"The {name} is singular, so it has no inverse.", span, hint)

    return graph.require(x, holds, Rule(describe))


def solve(matrix: Any, right: Any, origin: int = 0) -> Node:
    """The x for which ``matrix @ x`` is ``right``: a vector, or a stack of matrices. A singular matrix rejects."""
    a, b = system(matrix, right)
    if is_inlined(a, b):
        table, _ = _inlined(a, rows(b))
        x: dict[int, Any] = {}
        is_regular: Any = True
        for i in reversed(range(len(table))):
            x[i] = (table[i][-1] - sum(table[i][k] * x[k] for k in x)) * (1.0 / table[i][i])
            is_regular &= ops.not_equal(table[i][i], 0.0)
        return shaped_like(right, _regular(joined([*x.values()][::-1], -2), is_regular[..., 0], origin))
    lu, order, _ = _factors(a)
    lu = _regular(lu, graph.all_of(ops.not_equal(graph.diagonal(lu), 0.0), -1), origin)
    permuted = graph.gather(held(b), [*graph.grid(b.shape[:-2], trailing=1), order])
    solution = solve_triangular(lu, solve_triangular(_unit_lower(lu), permuted), lower=False)
    return shaped_like(right, _SOLUTION(a, b, solution, lu, order)[0])


def inverse(matrix: Any, origin: int = 0) -> Node:
    a = square(matrix)
    return solve(a, graph.eye(a.shape[-1]), origin)


def _pivots(matrix: Node) -> tuple[Node, Node]:
    """The diagonal of U, and the parity of the exchanges. Only inlined pivots have derivatives."""
    if is_inlined(matrix):
        table, parity = _inlined(matrix)
        return joined([row[i][..., 0] for i, row in enumerate(table)], -1), parity[..., 0]
    lu, _, parity = _factors(matrix)
    return graph.diagonal(lu), parity


def _differentiable(pullback: Pullback, matrix: Node, value: Any) -> Node:
    return graph.as_node(value) if is_inlined(matrix) else pullback(matrix, value, *_factors(matrix)[:2])[0]


def determinant(matrix: Any) -> Node:
    a = square(matrix)
    pivots, parity = _pivots(a)
    return _differentiable(_DETERMINANT, a, parity * graph.product(pivots, -1))


def log_determinant(matrix: Any) -> tuple[Node, Node]:
    """The sign of the determinant, and the log of its size."""
    a = square(matrix)
    pivots, parity = _pivots(a)
    sign = parity * graph.product(ops.sign(held(pivots)), -1)
    return sign, _differentiable(_LOG_DETERMINANT, a, graph.total(log(abs(pivots)), -1))
