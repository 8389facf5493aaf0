"""Compares a graph function with an independent one: in NumPy, in machine code, and in its gradient."""

import numpy as np
from numpy.testing import assert_allclose

from sumrule.compiler import graph, native, ops


def _parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def assert_matches(build, truth, *arrays, run_time=False, tolerance=1e-10):
    """With ``run_time``, the lengths of the last two axes are hidden from the compiler."""
    flat = np.concatenate([array.ravel() for array in arrays] + [[0.0]])
    starts = np.cumsum([0, *(array.size for array in arrays)])
    position = graph.variable("position", flat.shape)
    zero = graph.cast(position[-1], ops.INT)

    def operand(start, array):
        shape = [n + zero if run_time and axis >= array.ndim - 2 else n for axis, n in enumerate(array.shape)]
        return graph.reshape(graph.section(position, int(start), np.prod(shape, dtype=object)), shape)

    def expected(point):
        pieces = np.split(point, starts[1:])
        return _parts(truth(*(piece.reshape(array.shape) for piece, array in zip(pieces, arrays, strict=False))))

    outputs, wanted = _parts(build(*map(operand, starts, arrays))), expected(flat)
    folded = [node.value for node in _parts(build(*arrays))]
    for results in (graph.evaluate(outputs, {position: flat}), folded):
        for result, true in zip(results, wanted, strict=True):
            assert result.shape == np.shape(true)
            assert_allclose(result, true, rtol=tolerance, atol=tolerance)

    rng = np.random.default_rng(0)
    weights = [rng.normal(size=np.shape(true)) for true in wanted]

    def weighted(point):
        return sum((weight * true).sum() for weight, true in zip(weights, expected(point), strict=True))

    terms = [node * weight for node, weight in zip(outputs, weights, strict=True)]
    value, gradient = native.compile_density(position, graph.grand_total(terms))(flat)
    assert_allclose(value, weighted(flat), rtol=10 * tolerance, atol=10 * tolerance)
    for direction in rng.normal(size=(3, flat.size)):
        near, far = (weighted(flat + step * direction) - weighted(flat - step * direction) for step in (1e-5, 2e-5))
        assert_allclose(gradient @ direction, (8 * near - far) / 12e-5, rtol=1e-6, atol=1e-7)


def transposed(x):
    return graph.matrix_transpose(x) if isinstance(x, graph.Node) else np.swapaxes(x, -1, -2)


def symmetrised(x):
    return x + transposed(x)


def well_conditioned(*shape, seed=0):
    """Random matrices with a heavy diagonal."""
    noise = np.random.default_rng(seed).normal(size=shape)
    return noise + (2 + 2 * np.sqrt(shape[-1])) * np.eye(*shape[-2:])
