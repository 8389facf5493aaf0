"""Zero times log zero, and values that must be refused."""

import math

import numpy as np
import pytest
from edge_cases.fronts import ROUTES, assert_marginal, check, fit, stan

import sumrule as sr

INF = math.inf
# fmt: off
CASES = {
    "none of five": (lambda a: sr.Binomial(5, a).logpdf(0), "binomial_lpmf(0 | 5, a)", [0], 0, [-5]),
    "one of one": (lambda a: sr.Binomial(1, a).logpdf(1), "binomial_lpmf(1 | 1, a)", [1], 0, [1]),
    "no trials": (lambda a: sr.Binomial(0, a).logpdf(0), "binomial_lpmf(0 | 0, a)", [0.5], 0, [0]),
    "one of five": (lambda a: sr.Binomial(5, a).logpdf(1), "binomial_lpmf(1 | 5, a)", [0], -INF),
    "Poisson 0": (lambda a: sr.Poisson(a).logpdf(0), "poisson_lpmf(0 | a)", [0], 0, [-1]),
    "Poisson 1": (lambda a: sr.Poisson(a).logpdf(1), "poisson_lpmf(1 | a)", [0], -INF),
    "log rate 0": (lambda a: sr.Poisson(log_rate=a - INF).logpdf(0), "poisson_log_lpmf(0 | a + log(0))", [0], 0, [0]),
    "log rate 1": (lambda a: sr.Poisson(log_rate=a - INF).logpdf(1), "poisson_log_lpmf(1 | a + log(0))", [0], -INF),
    "mean 0": (lambda a, b: sr.NegativeBinomial(a, b).logpdf(0), "neg_binomial_2_lpmf(0 | a, b)", [0, 2], 0, [-1, 0]),
    "mean 1": (lambda a, b: sr.NegativeBinomial(a, b).logpdf(1), "neg_binomial_2_lpmf(1 | a, b)", [0, 2], -INF),
    "beta 1 8": (lambda a: sr.Beta(1, a).logpdf(0), "beta_lpdf(0 | 1, a)", [8], 2.0794415416798359, [1 / 8]),
    "beta 1 1": (lambda a: sr.Beta(1, a).logpdf(0), "beta_lpdf(0 | 1, a)", [1], 0, [1]),
    "beta 5 5": (lambda a: sr.Beta(5, a).logpdf(0), "beta_lpdf(0 | 5, a)", [5], -INF),
    "beta's slope": (lambda a: sr.Beta(1, 8).logpdf(a), "beta_lpdf(a | 1, 8)", [0], math.log(8), [-7]),
    "gamma": (lambda a: sr.Gamma(1, a).logpdf(0), "gamma_lpdf(0 | 1, a)", [2], math.log(2), [0.5]),
    "Weibull": (lambda a: sr.Weibull(1, a).logpdf(0), "weibull_lpdf(0 | 1, a)", [2], -math.log(2), [-0.5]),
    "multinomial": (None, "multinomial_lpmf({0, 3} | [a, 1 - a]')", [0], 0, [-3]),
    "categorical": (None, "categorical_lpmf({2, 2} | [a, 1 - a]')", [0], 0, [-2]),
    "Dirichlet": (None, "dirichlet_lpdf([0, 1]' | [1, a]')", [8], math.log(8), [1 / 8]),
    "no weight": (lambda a: sr.Mixture([0 * a, 1 - 0 * a], sr.Exponential([1, 1])).logpdf(a), "log_mix(0 * a, -1, -a)",
                  [2], -2, [-1]),
    "all the weight": (None, "log_mix(1 - exp(-400 * a), -a, -1) + log_mix([1, 0 * a]', [0, 1]')", [2], -2, [-1]),
    "impossible component": (None, "log_sum_exp({a, a + log(0)})", [1], 1, [1]),
    "uniform": (lambda a: sr.Uniform(0, 5).logpdf(a), None, [7], -INF),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    check(*CASES[name])


@sr.model
def trials(n, k):
    sr.sample("k", sr.Binomial(n, sr.sample("p", sr.Beta(1, 1))), observed=k)


@sr.model
def events(exposure, k):
    sr.sample("k", sr.Poisson(exposure * sr.sample("rate", sr.Gamma(2, 1))), observed=k)


@pytest.mark.parametrize("route", ROUTES)
def test_no_trials_and_no_exposure_change_nothing(route):
    for model in trials([0, 10], [0, 2]), stan("{0, 2} ~ binomial({0, 10}, p);", "real<lower=0, upper=1> p;"):
        assert_marginal(fit(model, route), "p", 0.25, math.sqrt(3 / 208))
    counts = stan("rate ~ gamma(2, 1); {0, 7} ~ poisson([0, 2]' * rate);", "real<lower=0> rate;")
    for model in events([0, 2.0], [0, 7]), counts:
        assert_marginal(fit(model, route), "rate", 3, 1)


@pytest.mark.parametrize("route", ROUTES)
def test_an_event_with_no_exposure_is_refused(route):
    counts = "rate ~ gamma(2, 1); {1, 7} ~ poisson([0, 2]' * rate);"
    for build in lambda: events([0, 2.0], [1, 7]), lambda: stan(counts, "real<lower=0> rate;"):
        with pytest.raises(sr.SumruleError):
            fit(build(), route)


def test_invalid_values_are_named():
    @sr.model
    def outside(y):
        sr.sample("m", sr.Normal(0, 1))
        sr.sample("y", sr.Uniform(0, 5), observed=y)

    with pytest.raises(sr.DataError, match=r"y\[1\] is 7"):
        outside([1, 7])
    with pytest.raises(sr.SumruleError, match=r"y\[2\]"):
        fit(stan("m ~ std_normal(); y ~ uniform(0, 5);", "real m;", "vector[2] y;", {"y": [1, 7]}))
    with pytest.raises(sr.ModelError, match="-2"):
        sr.Multinomial(3, np.full(3, -2.0))
    with pytest.raises(sr.SumruleError, match="-2"):
        fit(stan("m ~ std_normal(); {1, 1, 1} ~ multinomial(rep_vector(-2, 3));", "real m;"))
