import numpy as np
import pytest

from sumrule.compiler import graph, native

STACK = np.random.default_rng(0).normal(size=(2, 3, 4)).round()
STACK[1, 1, 2] = np.nan

CASES = {
    "diagonal": (lambda x: graph.diagonal(x, 2), lambda x: np.diagonal(x, 2, -2, -1)),
    "diagonal_matrix": (graph.diagonal_matrix, lambda x: np.apply_along_axis(np.diag, -1, x)),
    "eye": (lambda x: graph.eye(x.shape[1]), lambda x: np.eye(3)),
    "trace": (graph.trace, np.linalg.trace),
    "tril": (lambda x: graph.tril(x, -1), lambda x: np.tril(x, -1)),
    "triu": (graph.triu, np.triu),
    "outer": (lambda x: graph.outer(x, x), lambda x: np.einsum("abi,abj->abij", x, x)),
    "flip": (lambda x: graph.flip(x, 1), lambda x: x[:, ::-1]),
    "argmax": (lambda x: graph.argmax(x, 1), lambda x: np.argmax(x, 1)),
    "argmin": (graph.argmin, lambda x: np.argmin(x, -1)),
    "argsort": (graph.argsort, lambda x: np.argsort(x, kind="stable")),
    "sort": (lambda x: graph.sort(x, 1), lambda x: np.sort(x, 1)),
    "nested lists": (lambda x: graph.as_node([[x[0, 0, 0], 1], [2, 3]]), lambda x: [[x[0, 0, 0], 1], [2, 3]]),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("length", [3, graph.variable("length", (), graph.iota(1).type)], ids=["fixed", "run-time"])
def test_builder_matches_numpy(name, length):
    build, truth = CASES[name]
    x = graph.variable("x", (2, length, 4))
    (result,) = graph.evaluate([build(x)], {x: STACK} | dict.fromkeys(x.free - {x}, 3))
    np.testing.assert_array_equal(result, truth(STACK))


@pytest.mark.parametrize("length", [0, 1, 2, 7, 64, 1001])
def test_compiled_argsort_is_stable_and_puts_nan_last(length):
    values = np.random.default_rng(length).choice([np.nan, -np.inf, *range(20)], (2, length))
    x = graph.variable("x", values.shape)
    (order,) = native.compile_function([x], [graph.argsort(x)])(values)
    np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))
