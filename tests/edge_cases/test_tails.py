"""Far tails and extreme parameters. The values are closed forms, or mpmath's at 50 digits."""

import math

import pytest
from edge_cases.fronts import assert_marginal, check, fit, stan
from numpy.testing import assert_allclose

import sumrule as sr

FAR, HAZARD = -804.60844201375379, 40.024968847207264
# fmt: off
CASES = {
    "normal below": (lambda a: sr.Normal(a, 1).logcdf(-40), "normal_lcdf(-40 | a, 1)", [0], FAR, [-HAZARD]),
    "normal above": (lambda a: sr.Normal(a, 1).logsf(40), "normal_lccdf(40 | a, 1)", [0], FAR, [HAZARD]),
    "normal at 9": (lambda a: sr.Normal(0, 1).logsf(a), "std_normal_lccdf(a)", [9], -43.628149113332115),
    "lognormal": (lambda a: sr.LogNormal(a, 1).logsf(1), "lognormal_lccdf(1 | a, 1)", [-40], FAR, [HAZARD]),
    "censored": (lambda a: sr.Censored(sr.Normal(a, 1), upper=40).logpdf(40), None, [0], FAR, [HAZARD]),
    "probit": (None, "bernoulli_lpmf(0 | Phi(a))", [40], FAR, [-HAZARD]),
    "beta": (lambda a: sr.Beta(1, 19).logsf(a), "beta_lccdf(a | 1, 19)", [0.865169], -38.070929595716217,
             [-140.91714813358946]),
    "count above 0": (lambda a: sr.GammaPoisson(1, a).logsf(0), "neg_binomial_lccdf(0 | 1, a)", [1e18],
                      -41.446531673892822, [-1e-18]),
    "nearly Poisson": (lambda a, b: sr.NegativeBinomial(a, b).logpdf(100), "neg_binomial_2_lpmf(100 | a, b)",
                       [8, 1e18], -163.79522138757989, [11.5, -4182e-36]),
    "nearly Poisson, by its log": (lambda a, b: sr.NegativeBinomial(log_mean=a, dispersion=b).logpdf(39),
                                   "neg_binomial_2_log_lpmf(39 | a, b)", [4, 6e16], -5.2299102937876965),
    "nearly Poisson, as a regression": (None, "neg_binomial_2_log_glm_lpmf({39} | [[1]], 0, [a]', b)", [4, 6e16],
                                        -5.2299102937876965),
    "nearly binomial": (lambda a, b: sr.BetaBinomial(10, a, b).logpdf(3), "beta_binomial_lpmf(3 | 10, a, b)",
                        [1e16, 3e16], -1.3851658477400925, [5e-17, -5e-17 / 3]),
    "nearly multinomial": (None, "dirichlet_multinomial_lpmf({3, 7} | [a, b]')", [1e16, 3e16], -1.3851658477400925),
    "nearly normal": (None, "multi_student_t_lpdf([1, 2]' | a, [0, 0]', identity_matrix(2))", [1e18],
                      -2.5 - math.log(2 * math.pi)),
    "concentrated Dirichlet": (None, "dirichlet_lpdf([0.25, 0.75]' | [a, 3 * a]')", [1e12],
                               0.5 * math.log(4e12 / (2 * math.pi * 0.1875))),
    "concentrated LKJ": (None, "lkj_corr_lpdf(identity_matrix(2) | a)", [1e12], 0.5 * math.log(1e12 / math.pi)),
    "von Mises": (lambda a: sr.VonMises(0, a).logpdf(0.1), "von_mises_lpdf(0.1 | 0, a)", [1000], -2.4610206782530441,
                  [-0.0044957095967785141]),
    "ordered logistic": (None, "ordered_logistic_lpmf(2 | a, [0, 1]')", [-800], -800 + math.log1p(-1 / math.e), [1]),
    "ordered probit": (None, "ordered_probit_lpmf(2 | a, [0, 5]')", [-40], FAR, [HAZARD]),
    "categorical": (None, "categorical_logit_lpmf(1 | [a, 0]')", [40], -math.exp(-40), [math.exp(-40)]),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    check(*CASES[name])


@sr.model
def survivor():
    m = sr.sample("m", sr.Normal(0, 1))
    sr.sample("y", sr.Normal(m, 1), observed=[40.0], censored=[1])


def test_an_observation_censored_far_out():
    assert_allclose(survivor().log_density([0.0])[0], FAR - 0.5 * math.log(2 * math.pi), rtol=1e-12)
    assert_allclose(survivor().log_density([0.0])[1], [HAZARD], rtol=1e-10)


@pytest.mark.parametrize("route", ["auto", "nuts"])
def test_its_posterior(route):
    # y is N(0, sqrt(2)) above 40, and m is N(y / 2, sqrt(1/2)) given y.
    y = sr.Truncated(sr.Normal(0, math.sqrt(2)), lower=40)
    for model in survivor(), stan("m ~ std_normal(); target += normal_lccdf(40 | m, 1);", "real m;"):
        assert_marginal(fit(model, route), "m", y.mean() / 2, math.sqrt(0.5 + y.sd() ** 2 / 4))
