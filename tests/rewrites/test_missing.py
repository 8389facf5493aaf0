import numpy as np
import pytest
import worked_models as worked
from pytest import approx
from scipy import stats

import sumrule as sr
from sumrule.rewrites import reduce

COVARIANCE = np.array([[2.0, 0.9, 0.1], [0.9, 1.0, -0.4], [0.1, -0.4, 1.5]])
ROWS = np.array([[1, np.nan, 2], [0, 1, -1], [np.nan, np.nan, 3], [np.nan] * 3, [2, np.nan, 0]])


def test_a_missing_outcome_has_its_exact_law():
    post = sr.infer(worked.unknown_mean([1.0, None, 3.0]), seed=1)
    assert post["y_missing"].sd() == approx([np.sqrt(4 / 3)], rel=1e-8)


def test_a_missing_count_is_negative_binomial():
    @sr.model
    def model():
        sr.sample("y", sr.Poisson(sr.sample("rate", sr.Gamma(2, 1))), observed=[3, None, 4])

    post = sr.infer(model(), seed=1)
    assert post.method == "exact" and post.draws("y_missing").dtype.kind == "i"
    assert post["y_missing"][0].pdf(2) == approx(stats.nbinom(9, 0.75).pmf(2), rel=1e-7)


def test_an_unobserved_outcome_of_a_network_is_exact():
    @sr.model
    def network(wet=None, slippery=None):
        rain, hose = sr.sample("rain", sr.Bernoulli(0.2)), sr.sample("hose", sr.Bernoulli(0.5))
        sr.sample("wet", sr.Bernoulli(0.1 + 0.8 * np.maximum(rain, hose)), observed=wet)
        sr.sample("slippery", sr.Bernoulli(0.5 * rain + 0.3 * hose), observed=slippery)

    weights = np.array([0.4 * 0.1, 0.4 * 0.9, 0.1 * 0.9, 0.1 * 0.9])
    expected = weights @ [0, 0.3, 0.5, 0.8] / weights.sum()
    assert sr.infer(network(wet=1), seed=1)["slippery"].pdf(1) == approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "matrix",
    [
        {"covariance": COVARIANCE},
        {"cholesky": np.linalg.cholesky(COVARIANCE)},
        {"precision": np.tile(np.linalg.inv(COVARIANCE), (5, 1, 1))},
    ],
)
def test_partly_observed_rows(matrix):
    @sr.model
    def model():
        sr.sample("y", sr.MultivariateNormal(sr.sample("m", sr.Normal(0, 1), shape=3), **matrix), observed=ROWS)

    joint, seen = np.kron(np.eye(5), COVARIANCE) + np.kron(np.ones((5, 5)), np.eye(3)), ~np.isnan(ROWS.ravel())
    values, slopes = ROWS.ravel()[seen], np.linalg.solve(joint[seen][:, seen], joint[seen][:, ~seen]).T
    spread = joint[~seen][:, ~seen] - slopes @ joint[seen][:, ~seen]
    post = sr.infer(model(), seed=1)
    assert model().dim == 3 and post.method == "exact"
    assert post.log_evidence().value == approx(stats.multivariate_normal(cov=joint[seen][:, seen]).logpdf(values))
    white = np.linalg.solve(np.linalg.cholesky(spread), (post.draws("y_missing").reshape(4000, -1) - slopes @ values).T)
    assert white.mean(1) == approx(0, abs=4 / np.sqrt(4000))
    assert np.cov(white) == approx(np.eye(7), abs=4 * np.sqrt(2 / 4000))


def test_one_partial_row_under_an_unknown_covariance():
    @sr.model
    def model():
        scale = sr.sample("scale", sr.Flat(0))
        sr.sample("y", sr.MultivariateNormal(0, scale * COVARIANCE), observed=ROWS[0])

    expected = stats.multivariate_normal(cov=np.e * COVARIANCE[::2, ::2]).logpdf([1, 2]) + 1
    assert model().log_density([1.0])[0] == approx(expected, rel=1e-12)


def test_gaps_among_counts_with_a_known_total():
    @sr.model
    def model():
        sr.sample("y", sr.Multinomial([0.5, 0.3, 0.2], n=10), observed=[4, None, None])

    post = sr.infer(model(), seed=1)
    assert post["y_missing"].mean() == approx([3.6, 2.4], rel=1e-12)
    assert (post.draws("y_missing").sum(-1) == 6).all()


def test_a_continuous_predictor_with_gaps():
    x, y = np.array([0.5, np.nan, -1.0, np.nan]), np.array([1.2, 2.0, -1.7, -0.3])

    @sr.model
    def model():
        slope = sr.sample("slope", sr.Gamma(2, 1))
        sr.sample("y", sr.Normal(slope * sr.sample("x", sr.Normal(0, 1), observed=x), 1), observed=y)

    slope = np.linspace(1e-6, 15, 30001)[:, None]
    scales = np.where(np.isnan(x), np.hypot(slope, 1), 1)
    weights = stats.gamma(2).pdf(slope[:, 0]) * stats.norm(slope * np.nan_to_num(x), scales).pdf(y).prod(1)
    assert reduce(model()).model.dim == 1
    expected = weights @ (slope * y[1::2] / (1 + slope**2)) / weights.sum()
    assert sr.infer(model(), seed=1)["x_missing"].mean() == approx(expected, abs=1e-6)
