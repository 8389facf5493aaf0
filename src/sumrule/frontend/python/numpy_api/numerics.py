"""NumPy's functions that compute: reductions, running sums, order statistics, interpolation."""

from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math import elementary as fn
from sumrule.compiler.ops import BOOL, FLOAT
from sumrule.frontend.python.numpy_api.arrangement import along, ravel
from sumrule.frontend.python.numpy_api.table import FUNCTIONS, Builder, NotTracedError, traces
from sumrule.frontend.python.numpy_api.ufuncs import accumulate


def _reducing(reduction: Builder) -> Builder:
    return lambda a, axis=None, *, keepdims=False: reduction(a, axis, keepdims)


def _mean(a: Node, axis: Any = None, keepdims: bool = False) -> Any:
    return graph.total(graph.cast(a, FLOAT), axis, keepdims) / graph.count(a, axis)


@traces(np.var)
def _var(a: Node, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = ops.square(a - _mean(a, axis, keepdims=True))
    return graph.total(squares, axis, keepdims) / (graph.count(a, axis) - ddof)


@traces(np.std)
def _std(a: Node, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return ops.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


@traces(np.average)
def _average(a: Node, axis: int | None = None, weights: Node | None = None) -> Any:
    if weights is None:
        return _mean(a, axis)
    weights = graph.cast(weights, FLOAT)
    if weights.shape != a.shape and axis is not None:
        weights = graph.expand_dims(weights, 1, a.ndim - 1 - axis % a.ndim)
    return graph.total(a * weights, axis) / graph.total(graph.broadcast_to(weights, a.shape), axis)


@traces(np.diff)
def _diff(a: Node, n: int = 1, axis: int = -1, prepend: Node | None = None, append: Node | None = None) -> Node:
    rows = graph.moveaxis(a, axis, 0)

    def end(part: Node | None) -> list[Node]:
        if part is None:
            return []
        return [graph.moveaxis(part, axis, 0) if part.shape else graph.broadcast_to(part, (1, *rows.shape[1:]))]

    rows = graph.concatenate([*end(prepend), rows, *end(append)])
    for _ in range(n):
        rows = ops.not_equal(rows[1:], rows[:-1]) if rows.type is BOOL else rows[1:] - rows[:-1]
    return graph.moveaxis(rows, 0, axis)


@traces(np.trapezoid)
def _trapezoid(y: Node, x: Node | None = None, dx: Node | None = None, axis: int = -1) -> Node:
    heights = graph.moveaxis(y, axis, -1)
    widths: Any = 1.0 if dx is None else dx
    if x is not None:
        widths = _diff(graph.moveaxis(x, axis, -1) if x.ndim > 1 else x)
    return graph.total(0.5 * widths * (heights[..., 1:] + heights[..., :-1]), -1)


@traces(np.clip)
def _clip(
    a: Node, a_min: Node | None = None, a_max: Node | None = None, *, min: Node | None = None, max: Node | None = None
) -> Node:
    for limit, keep in ((a_min, ops.maximum), (min, ops.maximum), (a_max, ops.minimum), (max, ops.minimum)):
        a = a if limit is None else keep(a, limit)
    return a


@traces(np.round, np.around)
def _round(a: Node, decimals: int = 0) -> Any:
    return a if a.type is not FLOAT and decimals >= 0 else ops.rint(a * 10.0**decimals) / 10.0**decimals


@traces(np.quantile)
def _quantile(a: Node, q: Node, axis: int | None = None) -> Any:
    if not isinstance(axis, int | None) or not 0 <= min(graph.bounds(q)) <= max(graph.bounds(q)) <= 1:
        raise NotTracedError("these arguments")
    a, axis = along(a, axis)
    rows = graph.moveaxis(graph.sort(a, axis), axis, 0)
    position = q * (a.shape[axis] - 1)
    below, above = (graph.take(rows, rounded(position)) for rounded in (ops.floor, ops.ceil))
    between = below + graph.expand_dims(position - ops.floor(position), -1, a.ndim - 1) * (above - below)
    return ops.where(ops.is_nan(rows[-1]), np.nan, between)


@traces(np.percentile)
def _percentile(a: Node, q: Node, axis: int | None = None) -> Any:
    return _quantile(a, q / 100, axis)


@traces(np.cumulative_sum)
def _cumulative_sum(x: Node, *, axis: int = -1, include_initial: bool = False) -> Node:
    rows = graph.moveaxis(x, axis, 0)
    start = graph.broadcast_to(0, (int(include_initial), *rows.shape[1:]))
    return graph.moveaxis(graph.concatenate([start, graph.cumsum(rows, 0)]), 0, axis)


@traces(np.isin)
def _isin(element: Node, test_elements: Node) -> Node:
    if not element.free and not test_elements.free:
        raise NotTracedError  # NumPy sorts, where the graph compares every pair.
    return graph.any_of(ops.equal(graph.expand_dims(element, -1), ravel(test_elements)), -1)


@traces(np.searchsorted)
def _searchsorted(a: Node, v: Node, side: str = "left") -> Node:
    if not a.free and not v.free:
        raise NotTracedError  # NumPy bisects, where the graph compares every pair.
    column = graph.expand_dims(v, -1)
    return graph.total(a < column if side == "left" else a <= column, -1)


@traces(np.interp)
def _interp(x: Node, xp: Node, fp: Node) -> Any:
    if fp.size == 1:
        return graph.broadcast_to(fp[0], x.shape)
    x = _clip(x, xp[0], xp[-1])
    after = _searchsorted(xp, x, "right") if x.free or xp.free else np.searchsorted(xp.value, x.value, "right")
    right = _clip(graph.as_node(after), graph.constant(1), graph.constant(xp.size - 1))
    x0, x1, y0, y1 = (graph.gather(table, [index]) for table in (xp, fp) for index in (right - 1, right))
    return y0 + (x - x0) / (x1 - x0) * (y1 - y0)


@traces(np.polyval)
def _polyval(p: Node, x: Node) -> Node:
    result = graph.broadcast_to(p[0], graph.broadcast_shapes(p.shape[1:], x.shape))
    for k in range(1, graph.count(p, 0)):
        result = result * x + p[k]
    return result


@traces(np.convolve)
def _convolve(a: Node, v: Node, mode: str = "full") -> Node:
    long, short = sorted((ravel(a), ravel(v)), key=lambda part: -part.size)
    n, m = long.size, short.size
    start, length = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}[mode]
    zeros = graph.broadcast_to(0, [m - 1])
    output, lag = graph.grid((length, m))
    return graph.gather(graph.concatenate([zeros, long, zeros]), [output + (start + m - 1) - lag]) @ short


@traces(np.bincount)
def _bincount(x: Node, weights: Node | None = None, minlength: int = 0) -> Node:
    lower, upper = graph.bounds(x)
    if not x.size or lower < 0 or (x.free and upper >= minlength):
        raise NotTracedError("values that may lie outside range(minlength)")
    length = max(minlength, int(upper) + 1)
    counts = graph.broadcast_to(0, [length])
    return graph.scatter(counts, [graph.checked(x, length)], 1 if weights is None else weights, add=True)


@traces(np.linspace)
def _linspace(start: Node, stop: Node, num: int = 50, endpoint: bool = True) -> Any:
    if not start.free and not stop.free:
        raise NotTracedError  # NumPy's own rounding, since grids are compared with data.
    fractions = np.linspace(0.0, 1.0, num, endpoint)
    return start + graph.expand_dims(fractions, 1, max(start.ndim, stop.ndim)) * (stop - start)


traces(np.max, np.amax)(_reducing(graph.largest))
traces(np.min, np.amin)(_reducing(graph.smallest))
_ONE_LINERS: dict[Any, Builder] = {
    np.sum: _reducing(graph.total),
    np.prod: _reducing(graph.product),
    np.any: _reducing(graph.any_of),
    np.all: _reducing(graph.all_of),
    np.mean: _reducing(_mean),
    np.ptp: _reducing(lambda *args: graph.largest(*args) - graph.smallest(*args)),
    np.count_nonzero: _reducing(lambda a, *args: graph.total(graph.cast(a, BOOL), *args)),
    np.cumsum: lambda a, axis=None: graph.cumsum(*along(a, axis)),
    np.cumprod: lambda a, axis=None: accumulate("multiply", *along(a, axis)),
    np.argmax: lambda a, axis=None: graph.argmax(*along(a, axis)),
    np.argmin: lambda a, axis=None: graph.argmin(*along(a, axis)),
    np.sort: lambda a, axis=-1, kind=None: graph.sort(*along(a, axis)),
    np.argsort: lambda a, axis=-1, kind=None: graph.argsort(*along(a, axis)),
    np.median: lambda a, axis=None: _quantile(a, graph.constant(0.5), axis),
    np.sinc: lambda x: ops.where(ops.equal(x, 0), 1.0, fn.sin(np.pi * x) / (np.pi * x)),
}
FUNCTIONS.update(_ONE_LINERS)
