"""Stan's decompositions and multivariate densities, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import linalg, stats
from stan.builtins_by_name import check_compiled, draws, node, value

import sumrule as sr
from sumrule.compiler import graph

rng = np.random.default_rng(0)
A, TALL, ROWS, V = rng.normal(size=(4, 4)), rng.normal(size=(4, 2)), rng.normal(size=(3, 4)), rng.normal(size=4)
S = A @ A.T + np.eye(4)
L = np.linalg.cholesky(S)
SDS = np.sqrt(np.diag(S))
CORRELATIONS = S / np.outer(SDS, SDS)
SIMPLEXES = rng.dirichlet(SDS, 3)
GP = sum(stats.multivariate_normal(None, S / w).logpdf(y) for y, w in zip(ROWS, SDS, strict=False))

CASES = [
    ("cholesky_decompose", (S,), L),
    ("mdivide_left", (A, V), inv(A) @ V),
    ("mdivide_left_spd", (S, TALL), inv(S) @ TALL),
    ("mdivide_left_tri_low", (A, TALL), inv(np.tril(A)) @ TALL),
    ("mdivide_right", (ROWS, A), ROWS @ inv(A)),
    ("mdivide_right_spd", (V, S), V @ inv(S)),
    ("mdivide_right_tri_low", (ROWS, A), ROWS @ inv(np.tril(A))),
    ("inverse", (A,), inv(A)),
    ("inverse_spd", (S,), inv(S)),
    ("chol2inv", (L,), inv(S)),
    ("generalized_inverse", (TALL,), inv(TALL.T @ TALL) @ TALL.T),
    ("determinant", (A,), linalg.det(A)),
    ("log_determinant", (S[[1, 0, 2, 3]],), np.log(linalg.det(S))),
    ("log_determinant_spd", (S,), np.log(linalg.det(S))),
    ("matrix_power", (A, 3), A @ A @ A),
    ("scale_matrix_exp_multiply", (0.5, A, TALL), linalg.expm(A / 2) @ TALL),
    ("eigenvalues_sym", (S,), linalg.eigvalsh(S)),
    ("singular_values", (ROWS,), linalg.svdvals(ROWS)),
    ("qr_thin_R", (TALL,), linalg.cholesky(TALL.T @ TALL)),
    ("dirichlet_lpdf", (SIMPLEXES, SDS), stats.dirichlet(SDS).logpdf(SIMPLEXES.T).sum()),
    ("multi_normal_lpdf", (ROWS, V, S), stats.multivariate_normal(V, S).logpdf(ROWS).sum()),
    ("multi_normal_lpdf", (ROWS[:0], V, S), 0.0),
    ("multi_normal_prec_lpdf", (V, ROWS, inv(S)), stats.multivariate_normal(V, S).logpdf(ROWS).sum()),
    ("multi_student_t_cholesky_lpdf", (ROWS, 3.0, 2 * ROWS, L), stats.multivariate_t(None, S, 3).logpdf(ROWS).sum()),
    ("multi_gp_lpdf", (ROWS, S, SDS[:3]), GP),
    ("multi_gp_cholesky_lpdf", (ROWS, L, SDS[:3]), GP),
    ("inv_wishart_lpdf", (CORRELATIONS, 5.0, S), stats.invwishart(5, S).logpdf(CORRELATIONS)),
    ("lkj_corr_lpdf", (np.array([[1, 0.4], [0.4, 1]]), 3.0), stats.beta(3, 3, -1, 2).logpdf(0.4)),
    ("lkj_corr_cholesky_lpdf", (np.eye(0), 3.0), 0.0),
    (
        "lkj_cov_lpdf",
        (S, V, SDS, 2.0),
        sr.LKJ(4, 2).logpdf(CORRELATIONS) + stats.lognorm(SDS, 0, np.exp(V)).logpdf(SDS).sum(),
    ),
]


@pytest.mark.parametrize(("name", "args", "expected"), CASES, ids=[case[0] for case in CASES])
def test_value(name, args, expected):
    assert_allclose(value(name, *args), expected, rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.parametrize("x", [TALL, ROWS], ids=["tall", "wide"])
def test_parts_multiply_back(x):
    for name, width in (("qr", len(x)), ("qr_thin", min(x.shape))):
        q, r = (part.value for part in node(name, x))
        assert_allclose(q.T @ q, np.eye(width), atol=1e-14)
        assert_allclose(q @ np.triu(r), x)
        assert (np.diag(r) > 0).all()
    u, s, v = (part.value for part in node("svd", x))
    assert_allclose(u * s @ v.T, x)
    vectors, values = (part.value for part in node("eigendecompose_sym", x.T @ x))
    assert_allclose(vectors * values @ vectors.T, x.T @ x)


@pytest.mark.parametrize("noise", [np.array([1.0, 0.5, 2.0]), S[:3, :3]], ids=["vector", "matrix"])
def test_the_kalman_filter_gives_the_joint_density(noise):
    f, w, m0, c0 = ROWS[:, :2].T, np.diag([0.3, 0.0]), V[:2], S[:2, :2]

    def joint(g):
        powers = [np.linalg.matrix_power(g.reshape(2, 2), t) for t in range(5)]
        loads = np.block([[f.T @ powers[t - s] * (s <= t) for s in range(5)] for t in range(1, 5)])
        errors = np.kron(np.eye(4), noise if noise.ndim == 2 else np.diag(noise))
        spread = loads @ linalg.block_diag(c0, w, w, w, w) @ loads.T + errors
        return stats.multivariate_normal(loads[:, :2] @ m0, spread).logpdf(ROWS.T.ravel())

    check_compiled(
        lambda g: node("gaussian_dlm_obs_lpdf", ROWS, f, graph.reshape(g, (2, 2)), noise, w, m0, c0), joint, V
    )


@pytest.mark.parametrize(
    ("name", "args", "mean"),
    [
        ("dirichlet_rng", (SDS,), SDS / SDS.sum()),
        ("multi_normal_rng", (ROWS, S), ROWS),
        ("multi_student_t_cholesky_rng", (5.0, V, L), V),
        ("wishart_rng", (5.0, S), 5 * S),
        ("lkj_corr_rng", (3, 2.0), np.eye(3)),
    ],
)
def test_draws(name, args, mean):
    x = draws(name, *args)
    assert x.shape[1:] == mean.shape
    assert (abs(x.mean(0) - mean) <= 4.5 * x.std(0) / np.sqrt(len(x))).all()


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("cholesky_decompose", (A,), r"'cholesky_decompose' to be symmetric.*entry \[1, 2\]"),
        ("inverse_spd", (-S,), r"'inverse_spd' to be symmetric and positive definite, but entry \[1, 1\]"),
        ("inverse", (TALL,), "'inverse' needs equal numbers of rows and columns, but they are 4 and 2"),
        ("mdivide_left", (A, ROWS), "inner sizes, but they are 4 and 3"),
        ("chol2inv", (L.T,), r"lower triangular, but L\[1, 2\]"),
        ("matrix_power", (A, -1), "at least 0, but it is -1"),
        ("eigenvalues_sym", (A,), r"symmetric matrix A, but A\[1, 2\]"),
        ("multi_normal_lpdf", (ROWS, ROWS[:1], S), "array sizes, but they are 3 and 1"),
        ("multi_normal_lpdf", (V, V, S[:3, :3]), "multi_normal has 3 dimensions, but an axis of loc has 4"),
        ("multi_gp_lpdf", (ROWS, -S, SDS[:3]), "multi_gp needs covariance to be symmetric and positive definite"),
        ("gaussian_dlm_obs_lpdf", (A, A, A, S, -S, V, S), "W to be positive semidefinite"),
    ],
)
def test_bad_arguments_are_named(name, args, words):
    with pytest.raises(sr.ModelError, match=words):
        node(name, *args)
