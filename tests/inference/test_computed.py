"""Answers on the exact and quadrature routes, against closed forms, mpmath and dense grids."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats
from worked_models import (
    LINE,
    LINE_STAN,
    MEASUREMENTS,
    TOSSES,
    change_point,
    coin,
    coin_with_truncated_prior,
    equal_skill,
    own_skill,
    precision,
    screening,
)

import sumrule as sr

pytestmark = pytest.mark.filterwarnings("error")


def assert_same_law(found, truth, rel):
    p = np.array([1e-6, 0.05, 0.5, 0.9])
    x = truth.ppf(p)
    assert (found.mean(), found.sd()) == approx((truth.mean(), truth.std()), rel=rel)
    assert np.array([found.quantile(p), found.pdf(x), found.cdf(x)]) == approx(np.array([x, truth.pdf(x), p]), rel=rel)


def test_the_coin():
    post = sr.infer(coin(TOSSES), seed=1)
    assert post.method == "exact"
    assert_same_law(post["theta"], stats.beta(8, 4), 1e-10)
    assert (post["theta"].mode(), post.log_evidence().value) == approx((0.7, -np.log(1320)), rel=1e-9)
    assert sr.infer(coin([1, 1]))["theta"].mode() == 1
    assert post.prob(lambda theta: theta > 0.5).value == approx(0.88671875, rel=1e-12)
    odds = post.expect(lambda theta: theta / (1 - theta))
    assert odds.value == approx(8 / 3, abs=odds.error) and odds.error < 1e-6
    assert post.summary()["theta"]["median"] == approx(stats.beta(8, 4).median()) and "r_hat" not in str(post)
    with pytest.raises(sr.InferenceError, match="theta"):
        sr.infer(coin_with_truncated_prior(TOSSES), method="exact")


def test_a_precision():
    d = np.random.default_rng(0).normal(0, np.sqrt(0.5), 100)
    assert_same_law(sr.infer(precision(d))["phi"], stats.gamma(50.5, scale=1 / (0.5 + d @ d / 2)), 1e-9)


def test_a_mean_is_mixed_over_a_precision_that_was_removed_after_it():
    @sr.model
    def normal_gamma(y):
        phi = sr.sample("phi", sr.Gamma(2, 1))
        mu = sr.sample("mu", sr.Normal(0, phi**-0.5))
        sr.track("sigma", phi**-0.5)
        sr.sample("y", sr.Normal(mu, phi**-0.5), observed=y)

    post = sr.infer(normal_gamma([1.0, 2.0, 5.0]), seed=1)
    assert post.method == "exact"
    assert_same_law(post["mu"], stats.t(7, 2, np.sqrt(8 / 3.5 / 4)), 1e-6)
    assert post["sigma"].mean() == approx(np.sqrt(8) * special.gamma(3) / special.gamma(3.5), rel=1e-8)


@pytest.mark.parametrize(
    ("model", "mean", "sd", "mode", "evidence"),
    [
        (equal_skill, 3.45230044, 5.63198988, 3.45639039, -33.86977723),
        (own_skill, 9.59853479, 0.50335742, 9.69828553, -25.71660695),
    ],
)
def test_seven_scientists(model, mean, sd, mode, evidence):
    post = sr.infer(model(MEASUREMENTS), seed=1)
    assert post.method == "quadrature" and "1 dimension" in post.explain()
    assert (post["mu"].mean(), post["mu"].sd(), post["mu"].mode()) == approx((mean, sd, mode), abs=1e-6)
    assert post.log_evidence().value == approx(evidence, abs=1e-7)


def test_what_was_integrated_out_comes_back():
    post = sr.infer(own_skill(MEASUREMENTS), seed=1)
    skills = [0.00149126, 0.0547478, 0.746809, 1.64216, 1.70295, 1.6184, 1.54948]
    assert np.log(post["mu"].pdf(-27.02)) == approx(-30.6906244, abs=1e-6)
    assert post["phi"].mean() == approx(skills, rel=1e-5)
    assert post.draws("phi").mean(axis=(0, 1)) == approx(skills, rel=0.1)
    assert (post.draws("phi") < post["phi"].quantile(0.3)).mean(axis=(0, 1)) == approx(0.3, abs=0.03)
    assert post.prob(lambda phi: phi[2] < 1).value == approx(post["phi"][2].cdf(1), rel=1e-12)


def test_a_stan_line_with_flat_priors():
    post = sr.infer(sr.from_stan(code=LINE_STAN, data={**LINE, "sigma_e": 0.25, "new_x": 0.75}), seed=1)
    assert post.method == "exact"
    assert post["alpha"].mean() == approx([0.19761905, 1.46428571], abs=1e-7)
    noise = post.draws("y_pred") - post.draws("alpha") @ [1, 0.75]
    assert (noise.mean(), noise.std()) == approx((0, 0.25), abs=0.016)


def test_discrete_unknowns():
    ill, chance = sr.infer(screening([1, 1]))["ill"], 0.0081 / (0.0081 + 0.99 * 0.0025)
    assert ill.probabilities() == approx({0: 1 - chance, 1: chance}, rel=1e-12)
    assert (ill.mode(), list(ill.quantile([0.1, 0.5]))) == (1, [0, 1])

    def stretch(c):
        return special.gammaln(2 + c.sum()) - (2 + c.sum()) * np.log(1 + len(c))

    counts = np.array([4, 6, 3, 5, 7, 4, 1, 0, 2, 1, 0, 1])
    expected = special.softmax([stretch(counts[:k]) + stretch(counts[k:]) for k in range(12)])
    post = sr.infer(change_point(counts), seed=1)
    assert post["switch"].pdf(np.arange(12)) == approx(expected, abs=1e-6)
    assert post["rate"].mean()[0] == approx(expected @ [(2 + counts[:k].sum()) / (1 + k) for k in range(12)], rel=1e-6)
    assert post.prob(lambda switch: switch % 2 == 0).value == approx(expected[::2].sum(), abs=1e-6)


def stan_evidence(parameters, statements):
    code = f"data {{ int k; }} parameters {{ {parameters} }} model {{ {statements} }}"
    return sr.infer(sr.from_stan(code=code, data={"k": 2}), seed=1, progress=False).log_evidence()


@pytest.mark.parametrize(
    ("parameters", "statements", "expected"),
    [
        ("real<lower=0, upper=1> p;", "p ~ uniform(0, 1); k ~ binomial(10, p);", -np.log(11)),
        ("real<lower=0, upper=1> p;", "k ~ binomial(10, p);", -np.log(11)),
        ("real<lower=0> s;", "s ~ cauchy(0, 5);", 0),
        ("real<lower=0> s;", "s ~ cauchy(0, 5) T[0, ];", 0),
        ("real<lower=0> s;", "target += normal_lpdf(s | 1, 2) - normal_lccdf(0 | 1, 2);", 0),
        ("real<lower=0> s;", "s ~ exponential(1); k ~ poisson(s);", -3 * np.log(2)),
        ("vector<lower=1, upper=3>[2] x;", "x[1] ~ normal(0, 1); x[2] ~ gamma(2, 1);", 0),
        ("real<lower=0> s; real<lower=1> t;", "s ~ normal(0, 5) T[0, ]; t ~ normal(0, 1);", 0),
        ("ordered[2] x;", "x ~ normal(0, 2);", 0),
        ("positive_ordered[2] x;", "for (i in 1:2) x[i] ~ normal(0, 2);", 0),
        ("simplex[3] x;", "x ~ dirichlet([2, 3, 4]'); k ~ categorical(x);", -np.log(3)),
        ("real m; real x;", "x ~ normal(m, 1); m ~ normal(0, 1); k ~ normal(x, 1);", stats.norm.logpdf(2, 0, 3**0.5)),
    ],
)
def test_the_evidence_of_a_stan_program_keeps_every_constant(parameters, statements, expected):
    found = stan_evidence(parameters, statements)
    assert found.value == approx(expected, abs=min(found.error + 1e-12, 1e-5))


@pytest.mark.parametrize(
    ("parameters", "statements", "reason"),
    [
        ("real m;", "k ~ normal(m, 1);", "m has no prior"),
        ("vector[2] m;", "m[1] ~ normal(0, 1); k ~ normal(m, 1);", "m has no prior"),
        ("real m;", "m ~ normal(0, 1); m ~ normal(1, 1);", "more than one prior"),
        ("real m;", "m ~ normal(0, 1); target += -square(m);", "changes the prior"),
        ("real<lower=0> s;", "log(s) ~ normal(0, 1);", "function of s"),
        ("real m; real<lower=0> s;", "m ~ normal(0, 1); s ~ normal(m, 1);", "bounds of s"),
        ("real a; real b;", "a ~ normal(b / 2, 1); b ~ normal(a / 2, 1);", "itself"),
        ("ordered[2] x;", "x ~ normal([0, 1], 2);", "ordered"),
    ],
)
def test_the_evidence_needs_one_normalised_prior_a_parameter(parameters, statements, reason):
    with pytest.raises(sr.InferenceError, match=reason):
        stan_evidence(parameters, statements)


def test_the_evidence_is_refused_for_an_improper_prior():
    @sr.model
    def vague(y):
        sr.sample("y", sr.Normal(sr.sample("m", sr.Flat()), 1), observed=y)

    with pytest.raises(sr.InferenceError, match="prior of m is improper"):
        sr.infer(vague([1.0, 2.0])).log_evidence()
