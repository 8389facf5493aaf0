"""NumPy's decompositions, and what stands on them."""

from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, linalg
from sumrule.compiler.graph import Node
from sumrule.frontend.python.numpy_api.table import FUNCTIONS, NotTracedError, traces


class EighResult(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


class QRResult(NamedTuple):
    Q: Node
    R: Node


class SlogdetResult(NamedTuple):
    sign: Node
    logabsdet: Node


class SVDResult(NamedTuple):
    U: Node
    S: Node
    Vh: Node


@traces(np.linalg.cholesky)
def _cholesky(a: Node, upper: bool = False) -> Node:
    factor = linalg.cholesky(a)
    return graph.matrix_transpose(factor) if upper else factor


@traces(np.linalg.solve)
def _solve(a: Node, b: Node) -> Node:
    return linalg.solve(a, b)


@traces(np.linalg.slogdet)
def _slogdet(a: Node) -> SlogdetResult:
    return SlogdetResult(*linalg.log_determinant(a))


@traces(np.linalg.matrix_power)
def _matrix_power(a: Node, n: int) -> Node:
    if not isinstance(n, int):
        raise NotTracedError("an exponent that is not an integer")
    return linalg.power(linalg.inverse(a) if n < 0 else a, abs(n))


@traces(np.linalg.eigh)
def _eigh(a: Node, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise NotTracedError(f"UPLO={UPLO!r}")
    return EighResult(*linalg.eigh(a if UPLO.upper() == "L" else graph.matrix_transpose(a)))


@traces(np.linalg.eigvalsh)
def _eigvalsh(a: Node, UPLO: str = "L") -> Node:
    return _eigh(a, UPLO).eigenvalues


@traces(np.linalg.qr)
def _qr(a: Node, mode: str = "reduced") -> QRResult | Node:
    if mode not in ("reduced", "complete", "r"):
        raise NotTracedError(f"mode={mode!r}")
    result = QRResult(*linalg.qr(a, mode == "complete"))
    return result.R if mode == "r" else result


@traces(np.linalg.svd)
def _svd(a: Node, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    result = SVDResult(*linalg.svd(a))
    if compute_uv and full_matrices and a.shape[-1] != a.shape[-2]:
        raise NotTracedError("full_matrices=True")
    return result if compute_uv else result.S


@traces(np.linalg.svdvals)
def _svdvals(x: Node) -> Node:
    return linalg.svd(x)[1]


@traces(np.linalg.pinv)
def _pinv(a: Node, rcond: float = 1e-15) -> Node:
    return linalg.pseudoinverse(a, rcond)


FUNCTIONS |= {np.linalg.inv: linalg.inverse, np.linalg.det: linalg.determinant}
