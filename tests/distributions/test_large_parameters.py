"""Families of vectors and matrices, and generators, at parameters that defeat their textbook forms."""

import numpy as np
import pytest
from distributions.compiled import value_and_gradient
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import stats

import sumrule as sr

SCALE = np.array([[2.0, 0.6], [0.6, 1.0]])


def assert_matches_mpmath(formula, truth, *point):
    found, gradient = value_and_gradient(formula, *point)
    with mp.workdps(60):
        exact = np.array([mp.mpf(x) for x in point])
        slopes = [(truth(*(exact + step)) - truth(*exact)) / step.sum() for step in np.diag(exact) * 1e-25]
        assert_allclose([found, formula(*point).value], float(truth(*exact)), rtol=1e-10)
    assert_allclose(gradient, np.array(slopes, float), rtol=1e-8)


@pytest.mark.parametrize("df", [2.5, 1e5, 1e10])
@pytest.mark.parametrize(("family", "sign"), [(sr.Wishart, 1), (sr.InverseWishart, -1)])
def test_wishart(family, sign, df):
    x = family(df, SCALE).draw(seed=1)

    def truth(df, size):
        value, scale = mp.matrix(x.tolist()), size * mp.matrix(SCALE.tolist())
        ratio = scale**-sign * value**sign
        constant = df * mp.log(2) + mp.log(mp.pi) / 2 + mp.loggamma(df / 2) + mp.loggamma((df - 1) / 2)
        return (df * mp.log(mp.det(ratio)) - 3 * mp.log(mp.det(value)) - ratio[0, 0] - ratio[1, 1]) / 2 - constant

    assert_matches_mpmath(lambda df, size: family(df, size * SCALE).log_density(x), truth, df, 1.0)


def test_lkj_that_is_nearly_certain_of_no_correlation():
    def truth(eta, r):
        return (eta - 1) * mp.log1p(-r * r) - mp.log(mp.beta(eta, 0.5))

    assert_matches_mpmath(
        lambda eta, r: sr.LKJ(2, eta).log_density(np.eye(2) + r * (1 - np.eye(2))), truth, 1e10, 1.3e-5
    )


@pytest.mark.parametrize("size", [3.0, 1e151, 1e200])
def test_multivariate_t_far_out(size):
    def truth(df, x):
        return -(df / 2 + 1) * mp.log1p(5 * x * x / df) - mp.log(2 * mp.pi)

    assert_matches_mpmath(
        lambda df, x: sr.MultivariateStudentT(df, 0, np.eye(2)).log_density(x * np.array([1, 2])), truth, 4.0, size
    )


@pytest.mark.parametrize("sizes", [(150, 100, 51), (101, 3, 400), (500, 700, 900), (200, 200, 0), (10**9, 4, 10**10)])
def test_hypergeometric_draws_follow_its_cdf(sizes):
    family = sr.Hypergeometric(*sizes)
    values, counts = np.unique(family.draw(1000, seed=1), return_counts=True)
    assert_allclose(counts.cumsum() / 1000, family.cdf(values), atol=1.95 / np.sqrt(1000))


def test_huge_hypergeometric_draws_are_normal():
    family = sr.Hypergeometric(4 * 10**14, 10**15, 3 * 10**14)
    assert stats.kstest((family.draw(1000, seed=1) - family.mean()) / family.sd(), "norm").pvalue > 1e-3
