"""The families of vectors and matrices against SciPy, finite differences and their own draws."""

import numpy as np
import pytest
from linalg.checks import assert_matches, transposed, well_conditioned
from numpy.testing import assert_allclose
from scipy import stats

import sumrule as sr
from sumrule.compiler import graph
from sumrule.distributions import constraints

SCALE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
FACTOR = np.linalg.cholesky(SCALE)
LOC = np.array([1.0, -2.0, 0.5])


def gram(x):
    return x @ transposed(x)


def of_factor(law):
    """The density of the Cholesky factor of a matrix of three rows."""
    return lambda x: law.logpdf(gram(x)) + np.log(8 * np.prod(np.diag(x) ** [3, 2, 1]))


def lkj(eta, x):
    """The correlations of a Wishart matrix are LKJ, and independent of its chi-square diagonal."""
    df = 2 * eta + len(x) - 1
    return stats.wishart(df, np.eye(len(x))).logpdf(x) - len(x) * stats.chi2(df).logpdf(1)


CASES = {
    "dirichlet": (sr.Dirichlet([0.7, 2, 5]), stats.dirichlet([0.7, 2, 5]).logpdf),
    "normal": (sr.MultivariateNormal(LOC, SCALE), stats.multivariate_normal(LOC, SCALE).logpdf),
    "factor": (sr.MultivariateNormal(1, cholesky=FACTOR), stats.multivariate_normal([1] * 3, SCALE).logpdf),
    "precision": (
        sr.MultivariateNormal(LOC, precision=np.linalg.inv(SCALE)),
        stats.multivariate_normal(LOC, SCALE).logpdf,
    ),
    "t": (sr.MultivariateStudentT(9, LOC, SCALE), stats.multivariate_t(LOC, SCALE, 9).logpdf),
    "lkj": (sr.LKJ(4, 1.7), lambda x: lkj(1.7, x)),
    "lkj factor": (sr.LKJCholesky(4, 0.8), lambda x: lkj(0.8, gram(x)) + np.log(np.diag(x)) @ [3, 2, 1, 0]),
    "wishart": (sr.Wishart(4.5, SCALE), stats.wishart(4.5, SCALE).logpdf),
    "wishart factor": (sr.WishartCholesky(4.5, FACTOR), of_factor(stats.wishart(4.5, SCALE))),
    "inverse": (sr.InverseWishart(14, SCALE), stats.invwishart(14, SCALE).logpdf),
    "inverse factor": (sr.InverseWishartCholesky(11, FACTOR), of_factor(stats.invwishart(11, SCALE))),
}


@pytest.mark.parametrize("name", CASES)
def test_density_and_draws(name):
    family, truth = CASES[name]
    draws = family.draw(20_000, seed=1)
    assert_allclose(family.logpdf(draws[:4]), [truth(x) for x in draws[:4]], rtol=1e-9)
    squares = (draws - family.mean()) ** 2
    for values, expected in ((draws, family.mean()), (squares, family.sd() ** 2)):
        assert (abs(values.mean(0) - expected) <= 4.5 * values.std(0) / np.sqrt(len(draws)) + 1e-12).all()


@pytest.mark.parametrize("name", ["normal", "factor", "precision", "t"])
def test_draws_have_the_correlations(name):
    correlations = SCALE / np.sqrt(np.outer(np.diag(SCALE), np.diag(SCALE)))
    assert_allclose(np.corrcoef(CASES[name][0].draw(20_000, seed=2).T), correlations, atol=5 / np.sqrt(20_000))


@pytest.mark.parametrize(("n", "run_time"), [(2, False), (5, False), (5, True)])
def test_gradient_of_rows_that_share_a_matrix(n, run_time):
    rng = np.random.default_rng(0)
    assert_matches(
        lambda x, loc, a: sr.MultivariateNormal(loc, gram(a)).log_density(x),
        lambda x, loc, a: stats.multivariate_normal(loc, gram(a)).logpdf(x),
        *(rng.normal(size=(7, n)), rng.normal(size=n), well_conditioned(n, n)),
        run_time=run_time,
    )


def test_gradient_of_a_batch_of_matrices():
    def truth(x, a):
        laws = [stats.multivariate_t(None, gram(one), 4) for one in a]
        return np.stack([law.logpdf(x[:, k]) for k, law in enumerate(laws)], 1)

    x = np.random.default_rng(0).normal(size=(3, 2, 4))
    assert_matches(
        lambda x, a: sr.MultivariateStudentT(4, 0, gram(a)).log_density(x), truth, x, well_conditioned(2, 4, 4)
    )


@pytest.mark.parametrize(("ours", "theirs"), [(sr.Wishart, stats.wishart), (sr.InverseWishart, stats.invwishart)])
def test_gradient_through_a_transform(ours, theirs):
    def matrix(u):
        return constraints.cov_matrix.constrain(graph.as_node(u), (4, 4))[0]

    assert_matches(
        lambda u, a, df: ours(df[0], gram(a)).log_density(matrix(u)),
        lambda u, a, df: theirs(df[0], gram(a)).logpdf(matrix(u).value),
        *(np.linspace(-0.5, 0.8, 10), well_conditioned(4, 4) / 4, np.array([5.5])),
    )


@pytest.mark.parametrize("size", [2, 12])
def test_symmetry_is_judged_at_the_scale_of_the_matrix(size):
    @sr.model
    def tiny(skew):
        added = sr.sample("a", sr.Normal(0, 1)) * np.eye(size, k=1) * skew
        sr.sample("y", sr.MultivariateNormal(0, 1e-10 * np.eye(size) + added), observed=np.zeros(size))

    assert np.isfinite(tiny(1e-16).log_density([1.0])[0]) and tiny(5e-11).log_density([1.0])[0] == -np.inf
    with pytest.raises(sr.ModelError, match="is 5e-11 and its mirror image is 0"):
        sr.MultivariateNormal(0, 1e-10 * np.eye(size) + 5e-11 * np.eye(size, k=1))


def test_values_outside_the_support_are_impossible():
    assert sr.Dirichlet([1, 1]).logpdf([0.5, 0.6]) == -np.inf
    assert sr.LKJ(3).logpdf(SCALE) == sr.LKJCholesky(3).logpdf(FACTOR) == -np.inf
    assert sr.Wishart(4, SCALE).logpdf(-SCALE) == sr.WishartCholesky(4, FACTOR).logpdf(FACTOR.T) == -np.inf


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (
            lambda: sr.MultivariateNormal(LOC, FACTOR),
            r"covariance\[0, 1\] is 0 and its mirror image is 0.42",
        ),
        (lambda: sr.MultivariateNormal(0, [[1, 2], [2, 1]]), "covariance is singular or indefinite"),
        (lambda: sr.MultivariateNormal(LOC, cholesky=FACTOR.T), r"lower triangular.*cholesky\[0, 1\] is 0.42"),
        (lambda: sr.MultivariateNormal([0, 0], SCALE), "has 3 dimensions, but an axis of loc has 2"),
        (lambda: sr.MultivariateNormal(LOC, [1, 1, 1]), r"covariance to be a matrix, but it has shape \(3,\)"),
        (lambda: sr.MultivariateNormal(LOC, SCALE[:2]), "2 rows and 3 columns"),
        (lambda: sr.MultivariateNormal(LOC, SCALE).logpdf([1, 2]), r"values of shape \(3,\), but got shape \(2,\)"),
        (lambda: sr.MultivariateNormal(LOC, SCALE, cholesky=FACTOR), "only one of covariance and cholesky"),
        (lambda: sr.Wishart(2, SCALE), "df is 2 with 3 dimensions"),
        (lambda: sr.LKJ(2.5), "whole number"),
        (lambda: sr.Dirichlet([1, 0]), r"alpha\[1\] is 0"),
    ],
)
def test_bad_parameters_are_named(make, words):
    with pytest.raises(sr.ModelError, match=words):
        make()
