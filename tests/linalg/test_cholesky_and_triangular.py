import numpy as np
import pytest
from linalg.checks import assert_matches, symmetrised, transposed, well_conditioned

from sumrule.compiler import graph, linalg, native
from sumrule.compiler.llvm.target import WIDTHS, lane_width
from sumrule.errors import ModelError


def check_cholesky(*shape, **how):
    assert_matches(
        lambda x: linalg.cholesky(symmetrised(x)),
        lambda x: np.linalg.cholesky(symmetrised(x)),
        well_conditioned(*shape),
        **how,
    )


def check_solve(left, right, lower=True, flip=False, **how):
    def truth(t, b):
        triangle = np.tril(t) if lower else np.triu(t)
        return np.linalg.solve(transposed(triangle) if flip else triangle, b)

    b = np.random.default_rng(1).normal(size=right)
    assert_matches(lambda t, b: linalg.solve_triangular(t, b, lower, flip), truth, well_conditioned(*left), b, **how)


@pytest.mark.parametrize(
    "shape", [(0, 0), (1, 1), (2, 2), (3, 3), (4, 4), (20, 3, 3), (2, 3, 5, 5), (30, 30), (270, 270)], ids=str
)
def test_cholesky(shape):
    check_cholesky(*shape)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("flip", [True, False])
@pytest.mark.parametrize(
    ("n", "columns"), [(3, ()), (2, (20,)), (11, ()), (6, (13,)), (19, (10,)), (270, (9,))], ids=str
)
def test_solve_reads_one_triangle(n, columns, lower, flip):
    check_solve((n, n), (n, *columns), lower, flip)


@pytest.mark.parametrize("n", [2, 5])
def test_solve_broadcasts_stacks(n):
    check_solve((3, n, n), (2, 1, n, 4))
    check_solve((3, n, n), (n,))


@pytest.mark.parametrize("width", WIDTHS)
def test_kernels_at_every_width_and_run_time_lengths(width):
    with lane_width(width):
        check_cholesky(2, 11, 11, run_time=True)
        for flip in (False, True):
            check_solve((11, 11), (11,), flip=flip, run_time=True)
        check_solve((11, 11), (11, 9), run_time=True)
        assert_matches(linalg.inverse, np.linalg.inv, well_conditioned(11, 11)[::-1])


def test_solve_against_a_factor():
    assert_matches(
        lambda x, b: linalg.solve_triangular(linalg.cholesky(symmetrised(x)), b),
        lambda x, b: np.linalg.solve(np.linalg.cholesky(symmetrised(x)), b),
        well_conditioned(7, 7),
        np.arange(7.0),
    )


@pytest.mark.parametrize("n", [3, 6, 200])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({(1, 2): 0.5}, r"entry \[1, 1, 2\] is 0.5 and entry \[1, 2, 1\] is 0\."),
        ({(1, 2): 2.0, (2, 1): 2.0}, r"ends at entry \[1, 2, 2\] is singular"),
        ({(1, 1): -1.0}, r"entry \[1, 1, 1\] is -1"),
        ({(0, 0): np.nan}, r"entry \[1, 0, 0\] is nan"),
        ({(0, 0): np.inf}, r"entry \[1, 0, 0\] is inf"),
    ],
)
def test_a_bad_matrix_is_an_error_if_constant_and_else_rejects(n, changes, words):
    bad = np.stack([np.eye(n)] * 2)
    for at, value in changes.items():
        bad[1][at] = value
    with pytest.raises(ModelError, match=words) as raised:
        linalg.cholesky(bad)
    assert raised.value.span.file == __file__
    position = graph.variable("position", (bad.size,))
    density = native.compile_density(position, graph.total(linalg.cholesky(graph.reshape(position, bad.shape))))
    assert density(bad.ravel())[0] == -np.inf
    assert density.broken_rule(bad.ravel()).message == raised.value.message


def test_wrong_shapes_are_named():
    with pytest.raises(ModelError, match="2 rows and 3 columns"):
        linalg.cholesky(graph.variable("x", (2, 3)))
    with pytest.raises(ModelError, match="has 2 rows, but the right side has 3"):
        linalg.solve_triangular(np.eye(2), np.ones(3))
