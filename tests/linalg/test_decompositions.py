import mpmath
import numpy as np
import pytest
import scipy.linalg
from linalg.checks import assert_matches, symmetrised, transposed, well_conditioned
from numpy.testing import assert_allclose

from sumrule.compiler import graph, linalg, native, ops
from sumrule.errors import ModelError

SQUARES = [((0, 0), False), ((1, 1), False), ((9, 3, 3), False), ((2, 5, 5), False), ((11, 11), True)]
OBLONGS = [((2, 7, 5), False), ((5, 6), True)]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    ("left", "right", "run_time"),
    [
        ((9, 10), (10, 13), False),
        ((2, 1, 9, 8), (3, 8, 11), False),
        ((3, 1), (1, 2), True),
        ((9, 270), (270, 260), False),
    ],
)
def test_products(left, right, run_time):
    a, b = noise(*left), noise(*right, seed=1)
    assert_matches(lambda a, b: graph.matmul(a, b), np.matmul, a, b, run_time=run_time)
    assert_matches(
        lambda a, b: graph.matmul(transposed(graph.as_node(a * a)), b),
        lambda a, b: transposed(a * a) @ b,
        transposed(a),
        b,
        run_time=run_time,
    )


def test_unused_rows_of_a_product_add_nothing_to_its_gradient():
    x, position = np.vstack([noise(8, 8), np.full(8, np.nan)]), graph.variable("position", (64,))
    used = ops.where(np.isfinite(x), x @ graph.reshape(position, (8, 8)), 0.0)
    assert_allclose(native.compile_density(position, graph.total(used))(np.ones(64))[1], x[:8].sum(0).repeat(8))


@pytest.mark.parametrize(("shape", "run_time"), SQUARES, ids=str)
def test_elimination(shape, run_time):
    def build(a, b):
        return linalg.solve(a, b), linalg.inverse(a), linalg.determinant(a), *linalg.log_determinant(a)

    def truth(a, b):
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a)

    shuffled = well_conditioned(*shape)[..., np.random.default_rng(3).permutation(shape[-1]), :] / 8
    assert_matches(build, truth, shuffled, noise(shape[-1]), run_time=run_time)


def test_large_systems():
    assert_matches(linalg.solve, np.linalg.solve, well_conditioned(270, 270)[::-1], noise(270, 9))


@pytest.mark.parametrize("n", [2, 5])
def test_one_matrix_serves_a_stack_of_right_sides(n):
    a, b = well_conditioned(n, n)[::-1], noise(3, n, 2)
    assert_matches(linalg.solve, np.linalg.solve, a, b)
    assert_matches(lambda b: linalg.solve(a, b), lambda b: np.linalg.solve(a, b), b)


def test_solutions_from_a_factor():
    def truth(t, b):
        matrix = np.tril(t) @ transposed(np.tril(t))
        return np.linalg.inv(matrix) @ b, np.linalg.inv(matrix)

    build = lambda t, b: (linalg.solve_factored(t, b), linalg.inverse_factored(t))  # noqa: E731
    assert_matches(build, truth, well_conditioned(2, 9, 9), noise(9))


@pytest.mark.parametrize("n", [3, 5])
def test_a_singular_matrix(n):
    singular = np.stack([np.eye(n), np.ones((n, n))])
    with pytest.raises(ModelError, match=r"matrix \[1\] is singular"):
        linalg.inverse(singular)
    position = graph.variable("position", (singular.size,))
    matrices = graph.reshape(position, singular.shape)
    density = native.compile_density(position, graph.total(linalg.inverse(matrices)))
    assert "matrix [1] is singular" in density.broken_rule(singular.ravel()).message
    sign, size = linalg.log_determinant(matrices)
    value, gradient = native.compile_density(position, graph.total(ops.where(sign > 0, size, 1.0)))(singular.ravel())
    assert value == 1
    assert_allclose(gradient.reshape(2, n, n), [np.eye(n), np.zeros((n, n))])


@pytest.mark.parametrize(("shape", "run_time"), SQUARES, ids=str)
def test_eigenvectors_have_numpys_signs(shape, run_time):
    assert_matches(linalg.eigh, np.linalg.eigh, noise(*shape), run_time=run_time)


@pytest.mark.parametrize("a", [noise(2, 2), noise(2, 13, 13), np.diag([3.0, 1, 2, -1])], ids=["2", "13", "diagonal"])
def test_eigenvectors_by_rotations(a):
    def unsigned(values, vectors):
        return values, vectors * vectors[..., :1, :]

    assert_matches(lambda a: unsigned(*linalg.eigh(a, True)), lambda a: unsigned(*np.linalg.eigh(a)), a)


@pytest.mark.parametrize("scale", [0.0, 1e-200, 1e200])
def test_rotations_survive_equal_eigenvalues_at_any_scale(scale):
    x = np.linspace(0, 1, 30)
    a = scale * (np.exp(-((x[:, None] - x) ** 2)) + 1e-5 * np.eye(30))
    values, vectors = (part.value for part in linalg.eigh(a, True))
    assert_allclose(vectors.T @ vectors, np.eye(30), atol=1e-13)
    assert_allclose((vectors * values) @ vectors.T, a, atol=1e-13 * scale)


@pytest.mark.parametrize(("shape", "run_time"), OBLONGS, ids=str)
def test_singular_values(shape, run_time):
    assert_matches(
        lambda a: (*linalg.svd(a), linalg.pseudoinverse(a)),
        lambda a: (*np.linalg.svd(a, full_matrices=False), np.linalg.pinv(a)),
        noise(*shape),
        run_time=run_time,
    )


def test_equal_singular_values_leave_the_pseudoinverse_smooth():
    assert_matches(linalg.pseudoinverse, np.linalg.pinv, np.eye(6, 5))
    assert_allclose(linalg.pseudoinverse(np.ones((3, 2))).value, np.full((2, 3), 1 / 6))


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize(("shape", "run_time"), OBLONGS, ids=str)
def test_qr(shape, run_time, mode):
    build = lambda a: linalg.qr(a, mode == "complete")  # noqa: E731
    assert_matches(build, lambda a: np.linalg.qr(a, mode), noise(*shape), run_time=run_time)


@pytest.mark.parametrize(("shape", "run_time"), [((4, 2, 2), False), ((9, 9), True)], ids=str)
def test_exponential(shape, run_time):
    a = noise(*shape)
    assert_matches(linalg.exponential, scipy.linalg.expm, 4 * (a - transposed(a)) + 0.3 * a, run_time=run_time)


@pytest.mark.parametrize("scale", [0.0, 1e-9, 1.0, 1e4])
def test_exponential_of_stiff_rates(scale):
    rates = scale * np.array([[-1.0, 1, 0], [1e-3, -2e-3, 1e-3], [0, 0, 0]])
    x = graph.variable("x", (3, 3))
    with mpmath.workdps(40):
        truth = np.array(mpmath.expm(mpmath.matrix(rates)).tolist(), float)
    assert_allclose(native.compile_function([x], [linalg.exponential(x)])(rates)[0], truth, rtol=1e-10)


def test_powers_known_only_at_run_time():
    a, count = noise(3, 3) / 2, graph.variable("count", (), ops.INT)
    x = graph.variable("x", a.shape)
    power = native.compile_function([x, count], [linalg.power(x, count)])
    for n in (0, 1, 2, 7, 8, 37):
        assert_allclose(power(a, n)[0], np.linalg.matrix_power(a, n), rtol=1e-10)
        assert_allclose(linalg.power(a, n).value, np.linalg.matrix_power(a, n), rtol=1e-10)


@pytest.mark.parametrize("function", [linalg.eigh, linalg.svd, linalg.exponential])
def test_iterations_refuse_what_is_not_finite(function):
    with pytest.raises(ModelError, match=r"finite matrix, but entry \[1, 1\] is nan"):
        function(symmetrised(np.diag([1.0, np.nan])))
