"""The symmetric QR algorithm (Golub and Van Loan, section 8.3), whose eigenvectors have the signs that Stan gives."""

import math
import sys

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph import Array
from sumrule.compiler.kernel import Floats, kernel, lanes, scratch
from sumrule.compiler.linalg.orthogonal import reflection
from sumrule.compiler.linalg.procedures import calling
from sumrule.compiler.program import compiled

_EPSILON_SQUARED, _TINY = sys.float_info.epsilon**2, sys.float_info.min
_MOST_SWEEPS = 30  # For each eigenvalue. Two or three are usual.


@kernel
def _reflect_rows(x: Floats, v: Floats, weight: float, rows: int, columns: int, down: int) -> None:
    for j in lanes(columns):
        along = 0.0
        for i in range(rows):
            along += v[i] * x[i * down + j]
        for i in range(rows):
            x[i * down + j] = x[i * down + j] - v[i] * (weight * along)


@kernel
def _reduce(a: Floats, diagonal: Floats, beside: Floats, vectors: Floats, n: int) -> None:
    """Reflect ``a`` from both sides until it is tridiagonal, and the rows of ``vectors`` with it."""
    for j in range(n - 1):
        v, rest, count = a[j * n + j + 1 :], a[(j + 1) * (n + 1) :], n - j - 1
        tail = 0.0
        for i in lanes(count - 1):
            tail += v[i + 1] * v[i + 1]
        beside[j], scale, weight = reflection(v[0], tail if tail > _TINY else 0.0)
        for i in lanes(count):
            v[i] = v[i] * scale if i > 0 else 1.0
        _reflect_rows(vectors[(j + 1) * n :], v, weight, count, n, n)
        image, along = scratch(count), 0.0
        for i in lanes(count):
            entry = 0.0
            for k in range(count):
                entry += v[k] * rest[k * n + i]
            image[i] = weight * entry
            along += weight * entry * v[i]
        for i in lanes(count):
            image[i] -= 0.5 * weight * along * v[i]
        for k in range(count):
            for i in lanes(count):
                rest[k * n + i] -= v[k] * image[i] + image[k] * v[i]
    for j in range(n):
        diagonal[j] = a[j * n + j]


@kernel
def _sweep(d: Floats, e: Floats, vectors: Floats, last: int, n: int) -> None:
    """One step with Wilkinson's shift: rotations chase a bulge down the diagonal ``d`` and its neighbour ``e``."""
    half_gap, edge = 0.5 * (d[last - 1] - d[last]), e[last - 1]
    root = ops.sqrt(half_gap * half_gap + edge * edge)
    x, bulge = d[0] - (d[last] - edge * edge / (half_gap + (-root if half_gap < 0.0 else root))), e[0]
    for k in range(last):
        length = ops.sqrt(x * x + bulge * bulge)
        c, s = (x / length if length > 0.0 else 1.0), (bulge / length if length > 0.0 else 0.0)
        if k > 0:
            e[k - 1] = length
        top, across, bottom = d[k], e[k], d[k + 1]
        d[k] = c * (c * top + s * across) + s * (c * across + s * bottom)
        d[k + 1] = c * (c * bottom - s * across) - s * (c * across - s * top)
        e[k] = c * (c * across - s * top) + s * (c * bottom - s * across)
        if k + 1 < last:
            x, bulge, e[k + 1] = e[k], s * e[k + 1], c * e[k + 1]
        one, other = vectors[k * n :], vectors[(k + 1) * n :]
        for i in lanes(n):
            one[i], other[i] = c * one[i] + s * other[i], c * other[i] - s * one[i]


@kernel
def _eigh(a: Floats, values: Floats, vectors: Floats, n: int, columns: int) -> None:
    size, scaled, beside = _TINY, scratch(n * n), scratch(n)
    for i in range(n * n):
        size = max(size, abs(a[i]))
    for j in range(n):
        for i in lanes(n):
            scaled[j * n + i], vectors[j * n + i] = a[j * n + i] / size, 1.0 if i == j else 0.0
    _reduce(scaled, values, beside, vectors, n)

    first, last = 0, n - 1
    for _ in range(_MOST_SWEEPS * n):
        for i in range(first, last):
            is_lost = beside[i] * beside[i] <= _EPSILON_SQUARED * (abs(values[i]) + abs(values[i + 1]))
            beside[i] = 0.0 if is_lost else beside[i]
        while last > 0 and beside[last - 1] == 0.0:
            last -= 1
        if last <= 0:
            break
        first = last - 1
        while first > 0 and beside[first - 1] != 0.0:
            first -= 1
        _sweep(values[first:], beside[first:], vectors[first * n :], last - first, n)

    for j in range(n):
        least = j
        for i in range(j + 1, n):
            least = i if values[i] < values[least] else least
        values[least], values[j] = values[j], values[least] * size if last <= 0 else math.nan
        one, other = vectors[j * n :], vectors[least * n :]
        for i in lanes(n):
            one[i], other[i] = other[i], one[i]


def _numpy(a: Array) -> tuple[Array, Array]:
    values, vectors, dense = np.empty(a.shape[:-1]), np.empty(a.shape), np.ascontiguousarray(a)
    for member in np.ndindex(a.shape[:-2]):
        compiled(_eigh)(dense[member], values[member], vectors[member], *a.shape[-2:])
    return values, vectors


EIGH = calling("eigh_by_rotations", _eigh, _numpy)
