"""Truncated and censored distributions."""

import numpy as np
import pytest
from edge_cases.fronts import assert_marginal, assert_moments, check, fit, stan
from numpy.testing import assert_allclose
from scipy import stats

import sumrule as sr

SLIVER = sr.Truncated(sr.Normal(1.1, 0.005), -1, 1)
MEAN, SD = 0.99975123465736075, 0.00024815628216167345


def test_draws_from_a_truncated_tail():
    draws = SLIVER.draw(4000, seed=1)
    assert ((draws >= -1) & (draws <= 1)).all()
    assert_moments(draws, MEAN, SD)
    assert_allclose([SLIVER.mean(), SLIVER.sd()], [MEAN, SD], rtol=1e-10)


@pytest.mark.parametrize("route", ["auto", "nuts"])
def test_a_truncated_tail_as_a_prior(route):
    @sr.model
    def python():
        sr.sample("x", sr.Truncated(sr.Normal(1.1, 0.005), -1, 1))

    for model in python(), stan("x ~ normal(1.1, 0.005) T[-1, 1];", "real<lower=-1, upper=1> x;"):
        assert_marginal(fit(model, route), "x", MEAN, SD)
        assert_moments(sr.prior(model, seed=1).draws("x"), MEAN, SD)


@pytest.mark.parametrize(
    ("base", "lower", "upper"),
    [
        (sr.Gamma(3, 1), 900, None),
        (sr.Gamma(300, 1), None, 2),
        (sr.Weibull(2, 1), 40, 41),
        (sr.Cauchy(0, 1), 1e20, None),
        (sr.Beta(2, 500), 0.9, None),
        (sr.LogNormal(0, 0.1), None, 1e-3),
    ],
    ids=repr,
)
def test_other_truncated_tails_follow_their_own_cdf(base, lower, upper):
    tail = sr.Truncated(base, lower=lower, upper=upper)
    assert stats.kstest(tail.draw(300, seed=1), tail.cdf).pvalue > 1e-3


def test_a_count_truncated_far_from_its_mean():
    assert (sr.Truncated(sr.Poisson(1e-20), lower=1).draw(50, seed=1) == 1).all()
    assert (sr.Truncated(sr.Poisson(1e9), upper=3).draw(50, seed=1) == 3).all()


def test_one_element_out_of_range_spoils_no_other():
    assert_allclose(sr.Truncated(sr.Normal(1, 0.1), lower=0).logpdf([-1, 1]), [-np.inf, 1.3836465597893729], 1e-10)
    rows = "vector[2] v; for (n in 1:2) v[n] = uniform_lpdf({-1, 1}[n] + 0 * m | 0, 2);"
    assert_allclose(fit(stan("m ~ std_normal();", "real m;", generated=rows)).draws("v")[0, 0], [-np.inf, -np.log(2)])


@pytest.mark.parametrize("kind", [int, float])
def test_censored_counts(kind):
    records, expected = np.array([3, 5], kind), [-1.4959226032237259, -1.6888234106208755]
    assert_allclose(sr.Censored(sr.Poisson(3), upper=kind(5)).logpdf(records), expected, rtol=1e-10)
    capped = "poisson_lpmf(3 | a) + poisson_lccdf(4 | a)"
    check(lambda a: sr.Censored(sr.Poisson(a), upper=kind(5)).logpdf(records), capped, [3], sum(expected))

    @sr.model
    def flagged():
        sr.sample(
            "k", sr.Poisson(3 * np.exp(sr.sample("m", sr.Flat()))), observed=np.array([3, 4], kind), censored=[0, 1]
        )

    assert_allclose(flagged().log_density([0.0])[0], sum(expected), rtol=1e-10)
