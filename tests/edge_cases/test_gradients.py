"""Branches not taken, infinite bounds, and asymptotic formulas."""

import math

import numpy as np
import pytest
from edge_cases.fronts import check, python_density, stan
from numpy.testing import assert_allclose

import sumrule as sr
from sumrule.distributions.base import STAN_FAMILIES

INF, Y = math.inf, np.array([0.0, 2.0])
HURDLE = [0.7, 3, 1], -2.8675005677047231, [-1.9047619047619048, -0.22963715453852183, 1]


def hurdle(a, b, c):
    return np.where(Y > 0, np.log(a) + sr.Gamma(b, c).logpdf(Y), np.log1p(-a))


def test_a_hurdle():
    check(hurdle, None, *HURDLE)
    for row in (
        "if (y[n] > 0) target += log(a) + gamma_lpdf(y[n] | b, c); else target += log1m(a);",
        "target += y[n] > 0 ? log(a) + gamma_lpdf(y[n] | b, c) : log1m(a);",
    ):
        model = stan(f"for (n in 1:2) {row}", "real a, b, c;", "vector[2] y;", {"y": Y})
        assert_allclose(np.hstack(model.log_density(HURDLE[0])), np.hstack(HURDLE[1:]), rtol=1e-10)


@pytest.mark.parametrize("function", ["sqrt", "log"])
def test_a_branch_not_taken(function):
    python = python_density(lambda a: np.where(a > 0, getattr(np, function)(a), 1.0), 1)
    for model in python, stan(f"target += a > 0 ? {function}(a) : 1;", "real a;"):
        assert [np.hstack(model.log_density([x])).tolist() for x in (0.0, -1.0)] == [[1, 0], [1, 0]]


# fmt: off
CASES = {
    "infinite bound": (lambda a, b: sr.Normal(a, b).logcdf(INF), "normal_lcdf(positive_infinity() | a, b)", [0, 1], 0,
                       [0, 0]),
    "some rows unbounded": (lambda a, b: sr.Normal(a, b).logcdf([INF, 0]),
                            "normal_lcdf({positive_infinity(), 0} | a, b)", [0, 1], -math.log(2),
                            [-math.sqrt(2 / math.pi), 0]),
    "an interval with an open end": (None, "log_diff_exp(normal_lcdf(0 | a, b), normal_lcdf(log(0) | a, b))", [0, 1],
                                     -math.log(2), [-math.sqrt(2 / math.pi), 0]),
    "near certainty": (lambda a: sr.Bernoulli(logit=a).logpdf(1), "bernoulli_logit_lpmf(1 | a)", [25],
                       -1.3887943864867583e-11, [1.3887943864771146e-11]),
    "near certainty in a regression": (lambda a: sr.Bernoulli(logit=a * np.ones(40)).logpdf(np.ones(40)),
                                       "bernoulli_logit_glm_lpmf(1 | rep_matrix(1, 40, 1), 0, [a]')", [25],
                                       -40 * 1.3887943864867583e-11, [40 * 1.3887943864771146e-11]),
    "huge shape": (lambda a, b: sr.GammaPoisson(a, b).logpdf(0), "neg_binomial_lpmf(0 | a, b)", [1e10 + 1, 0.8],
                   -0.81093021621632876 * (1e10 + 1), [-0.81093021621632876, 6944444445.1388889]),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    check(*CASES[name])


def test_no_infinite_bound_poisons_a_gradient():
    families = [getattr(sr, name) for name in sr.distributions.continuous.__all__ if name != "Flat"]
    families += [STAN_FAMILIES[name].family for name in ("poisson", "neg_binomial_2", "neg_binomial")]
    for family in families:
        point = [0.5, 0.6, 0.7][: sum(not parameter.instead_of for parameter in family.declared.values())]
        model = python_density(lambda *p, f=family: f(*p).logcdf(INF) + f(*p).logsf(-INF), len(point))
        assert not np.hstack(model.log_density(point)).any(), family
