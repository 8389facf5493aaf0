"""Stan's integers, and programs that an optimiser may get wrong."""

import numpy as np
import pytest
from edge_cases.fronts import ROUTES, assert_moments, fit, stan
from numpy.testing import assert_allclose

import sumrule as sr

INTEGERS = {
    "-i": -1,
    "i - 41 < 1 ? 1 : i - 41": 1,
    "i / 2": 0,
    "-i / 2": 0,
    "-7 * i / 2": -3,
    "(-7 * i) % 2": -1,
    "(7 * i) % -2": 1,
    "(7 * i) %/% -2": -3,
    "abs(i - 3)": 2,
    "to_int(-1.7) * i": -1,
    "2 ^ -i": 0.5,
}


@pytest.mark.parametrize(
    "around",
    [
        "for (i in 1:1) {{ {} }}",
        "int i = a[1] > 0; {}",
        "int i = 0; while (i < a[1]) {{ i += 1; {} }}",
    ],
)
def test_integers_whenever_they_are_known(around):
    terms = " ".join(f"target += a[{k}] * ({expression});" for k, expression in enumerate(INTEGERS, 1))
    with pytest.warns(sr.SumruleWarning, match="rounds towards zero"):
        model = stan(around.format(terms), f"vector[{len(INTEGERS)}] a;")
    assert model.log_density(np.ones(len(INTEGERS)))[1].tolist() == list(INTEGERS.values())


def test_a_product_plus_a_matrix():
    model = stan(
        "matrix[2, 2] D = rep_matrix(a, 2, 3) * rep_matrix(a, 3, 2) + rep_matrix(a, 2, 2); target += D .* w;",
        "real a; matrix[2, 2] w;",
    )
    assert model.log_density(np.ones(5))[1][1:].tolist() == [4] * 4


def test_a_bound_with_an_effect_runs_once():
    function = "int first_lp(real x) { target += x; return 1; }"
    model = stan("for (n in first_lp(a):3) target += 0 * n;", "real a;", functions=function)
    assert np.hstack(model.log_density([0.7])).tolist() == [0.7, 1]


@sr.model
def regression(X):
    b = sr.sample("b", sr.Normal(0, 1), shape=2)
    sr.sample("t", sr.Normal(X @ b, 1))


def regressions(X):
    rows = f"vector[2] b; vector[{len(X)}] t;", f"matrix[{len(X)}, 2] X;", {"X": X}
    forms = (
        "t ~ normal(X * b, 1);",
        "t ~ normal_id_glm(X, 0, b, 1);",
        "for (n in 1:rows(X)) t[n] ~ normal(X[n] * b, 1);",
    )
    return [regression(X), *(stan(f"b ~ std_normal(); {form}", *rows) for form in forms)]


def test_an_outcome_that_is_unknown():
    X, q = np.arange(6.0).reshape(3, 2), np.linspace(-1, 1, 5)
    for model in regressions(X):
        assert_allclose(model.log_density(q)[1][2:], X @ q[:2] - q[2:], rtol=1e-12)


@pytest.mark.parametrize("route", ROUTES)
def test_its_posterior(route):
    for model in regressions(np.array([[2.0, 2.0]]))[:2]:
        assert_moments(fit(model, route).draws("t"), 0, 3)
