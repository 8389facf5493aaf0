"""Eigenvalues of symmetric matrices and singular values of any, with their vectors.

A vector's sign is an accident of the algorithm, but shows in a model's results. So LAPACK gives NumPy's signs, at
every size, and the kernel in ``tridiagonal`` gives Stan's.
"""

import math
import sys
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.foreign import fortran
from sumrule.compiler.graph import Array, Node, Procedure
from sumrule.compiler.graph import matrix_transpose as turned
from sumrule.compiler.kernel import Floats, kernel, lanes, scratch
from sumrule.compiler.linalg import tridiagonal
from sumrule.compiler.linalg.operands import finite, matrices, shorter, square
from sumrule.compiler.linalg.procedures import Pullback, calling, held
from sumrule.compiler.ops import FLOAT, where

_EPSILON = sys.float_info.epsilon
_BLOCK = 64  # Spare columns of work space, with which LAPACK works in blocks.


@kernel
def _dsyevd(a: Floats, values: Floats, vectors: Floats, n: int, columns: int) -> None:
    for i in lanes(n * n):
        vectors[i] = a[i]
    room, info = 2 * n * n + (6 + _BLOCK) * n + 1, scratch(1)
    work, counts = scratch(room), scratch(5 * n + 3)
    fortran("lapack", "dsyevd", "V", "L", n, vectors, max(n, 1), values, work, room, counts, 5 * n + 3, info)
    for i in lanes(n):
        values[i] = values[i] if ops.to_bits(info[0]) == 0 else math.nan


@kernel
def _dgesdd(a: Floats, left: Floats, values: Floats, right: Floats, n: int, m: int) -> None:
    """All three matrices are transposed, which is how Fortran lays them out."""
    k, copy = min(m, n), scratch(m * n)
    for i in lanes(m * n):
        copy[i] = a[i]
    room, info, down, across = 4 * k * k + 7 * k + _BLOCK * (m + n) + 1, scratch(1), max(m, 1), max(k, 1)
    work, counts = scratch(room), scratch(8 * k)
    fortran("lapack", "dgesdd", "S", m, n, copy, down, values, left, down, right, across, work, room, counts, info)
    for i in lanes(k):
        values[i] = values[i] if ops.to_bits(info[0]) == 0 else math.nan


def _numpy_eigh(a: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(a)
    return values, vectors.mT


def _numpy_svd(a: Array) -> tuple[Array, Array, Array]:
    left, values, right = np.linalg.svd(a.mT, full_matrices=False)
    return left.mT, values, right.mT


_EIGH = calling("eigh", _dsyevd, _numpy_eigh)
_SVD = calling("svd", _dgesdd, _numpy_svd)


def _reciprocal(x: Any, values: Node) -> Any:
    """1 / x, or 0 where x is lost in the rounding of ``values``: vectors of equal values have no derivative."""
    return where(abs(x) > _EPSILON * graph.largest(abs(values)), 1.0 / x, 0.0)


def _eigenpairs(values: Node, vectors: Node, of_values: Node, of_vectors: Node) -> list[Node]:
    turning = _reciprocal(graph.expand_dims(values, 1) - values, values) * (of_vectors @ turned(vectors))
    return [turned(vectors) @ ((turning + graph.diagonal_matrix(of_values)) @ vectors)]


def _singular_triples(u: Node, s: Node, vt: Node, of_u: Node, of_s: Node, of_vt: Node) -> list[Any]:
    """From Townsend, "Differentiating the singular value decomposition" (2016)."""
    left, right, above = turned(u) @ of_u, vt @ turned(of_vt), graph.expand_dims(s, 1)
    together, apart = left - turned(left) + (right - turned(right)), left - turned(left) - (right - turned(right))
    core = 0.5 * (together * _reciprocal(s - above, s) + apart * _reciprocal(s + above, s))
    outward = (of_u - u @ left) * _reciprocal(s, s), _reciprocal(above, s) * (of_vt - turned(right) @ vt)
    return [(u @ (core + graph.diagonal_matrix(of_s)) + outward[0]) @ vt + u @ outward[1]]


def _pseudoinverse(p: Node, a: Node, adjoint: Node) -> list[Any]:
    """From Golub and Pereyra (1973). Unlike the singular vectors, it is smooth where two values meet."""
    left, right = (turned(adjoint) @ p) @ turned(p), turned(p) @ (p @ turned(adjoint))
    return [left - a @ (p @ left) + right - (right @ p) @ a - turned(p @ (turned(adjoint) @ p))]


_EIGENPAIRS = Pullback(_eigenpairs, inputs=(2,), results=(1, 2))
_SINGULAR_TRIPLES = Pullback(_singular_triples, inputs=(2,), results=(2, 1, 2))
_PSEUDOINVERSE = Pullback(_pseudoinverse, inputs=(2,), results=(2,), notes=(2,))


def eigh(matrix: Any, signs_of_stan: bool = False, origin: int = 0) -> tuple[Node, Node]:
    """Increasing eigenvalues, and eigenvectors as columns. Only the lower triangle is read."""
    a = square(matrix)
    row, column = graph.grid(a.shape[-2:])
    a = finite(where(row >= column, a, turned(a)), "An eigendecomposition", origin)
    procedure: Procedure = tridiagonal.EIGH if signs_of_stan else _EIGH
    parts = graph.call(procedure, [held(a)], [(a.shape[-1:], FLOAT), (a.shape[-2:], FLOAT)], ranks=[2])
    values, vectors = _EIGENPAIRS(a, *parts)
    return values, turned(vectors)


def svd(matrix: Any, origin: int = 0) -> tuple[Node, Node, Node]:
    """The thin U, the decreasing singular values, and the transpose of the thin V."""
    a = finite(matrices(matrix), "A singular value decomposition", origin)
    (m, n), k = a.shape[-2:], shorter(a)
    u, s, vt = graph.call(_SVD, [held(turned(a))], [((k, m), FLOAT), ((k,), FLOAT), ((n, k), FLOAT)], ranks=[2])
    u, s, vt = _SINGULAR_TRIPLES(a, turned(u), s, turned(vt))
    return u, s, vt


def pseudoinverse(matrix: Any, cutoff: float | None = None, origin: int = 0) -> Node:
    """Moore and Penrose's inverse. Singular values up to ``cutoff`` times the largest count as 0."""
    a = matrices(matrix)
    u, s, vt = svd(held(a), origin)
    share = _EPSILON * ops.maximum(*a.shape[-2:]) if cutoff is None else cutoff
    inverted = where(s > share * graph.largest(s, -1, keepdims=True), 1.0 / s, 0.0)
    return _PSEUDOINVERSE(a, turned((u * graph.expand_dims(inverted, -2)) @ vt), held(a))[0]
