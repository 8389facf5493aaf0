"""Whole programs that give a function of the user's to a built-in, or that once broke the lowering."""

import math

import numpy as np
import pytest
from scipy import special

import sumrule as sr

# Each is a function, and an expression that equals exp(-x) for positive x.
WAYS = {
    "ode": (
        """vector f(real t, vector y, real rate, array[] int n) {
             vector[n[1]] slope;
             for (i in 1:n[1]) { if (t > 100) reject("late"); slope[i] = -rate * y[i]; }
             return slope;
           }""",
        "ode_rk45(f, rep_vector(1, 2), 0, {0.5, 1}, x, {2})[2, 2]",
    ),
    "stiff ode": (
        """array[] real f(real t, array[] real y, array[] real theta, array[] real r, array[] int n) {
             real rate = 0;
             while (rate < theta[1] - 1e-9) rate += theta[1] / 4;
             return {-rate * y[1]};
           }""",
        "integrate_ode_bdf(f, {1.0}, 0, {1.0}, {x}, {0.0}, {0})[1, 1]",
    ),
    "root": (
        "vector f(vector y, tuple(real, int) given) { return log(y) + given.1 * given.2; }",
        "solve_newton(f, [1]', (x, 1))[1]",
    ),
    "integral": (
        "real f(real u, real gap, array[] real theta, array[] real r, array[] int n) { return exp(-u); }",
        "integrate_1d(f, x, positive_infinity(), {x}, {0.0}, {0})",
    ),
    "sum": (
        "real f(array[] real part, int start, int end, real x) { return sum(part) * x * (end - start + 1); }",
        "exp(-reduce_sum(f, {0.2, 0.3}, 1, x))",
    ),
    "ragged map": (
        "vector f(vector x, vector own, data array[] real r, data array[] int n) { return rep_vector(x[1], n[1]); }",
        "exp(-mean(map_rect(f, [x]', {[x]', [x]'}, {{0.0}, {0.0}}, {{1}, {3}})))",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_functions_reach_the_higher_order_built_ins(way):
    function, expression = WAYS[way]
    model = sr.from_stan(
        code=f"""functions {{ {function} }} parameters {{ real x; }}
        transformed parameters {{ real z = {expression}; }} model {{ target += z; }}"""
    )
    value, gradient = model.log_density([0.7])
    np.testing.assert_allclose([value, -gradient[0], model.constrain([0.7])["z"]], math.exp(-0.7), rtol=1e-6)


def test_the_logit_of_a_probability_is_a_parameter():
    model = sr.from_stan(code="parameters { real<lower=0, upper=1> p; } model { 1 ~ bernoulli(inv_logit(logit(p))); }")
    p = special.expit(0.3)
    assert model.log_density([0.3])[0] == pytest.approx(math.log(p * p * (1 - p)))


def test_a_variable_is_undefined_in_its_own_first_value():
    assert np.isnan(sr.from_stan(code="transformed parameters { real x = x + 1; }").constrain([])["x"])


def test_a_function_that_gives_itself_to_reduce_sum_is_refused():
    function = "real f(array[] real part, int start, int end) { return reduce_sum(f, part, 1); }"
    with pytest.raises(sr.ModelError, match=r"f has called itself \d+ deep"):
        sr.from_stan(code=f"functions {{ {function} }} model {{ target += f({{1.0}}, 1, 1); }}")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("for (n in 1:3) y[n] ~ categorical(p);", r"y\[2\] is 0, but Categorical needs it to be from 1 to 2"),
        (
            "y ~ binomial(1, p[1]);",
            r"y\[3\] is 2, but Binomial needs it to be a whole number, at least 0 and at most 1",
        ),
    ],
)
def test_data_outside_the_support_is_named(statement, message):
    code = f"data {{ array[3] int y; }} parameters {{ simplex[2] p; }} model {{ {statement} }}"
    with pytest.raises(sr.DataError, match=message):
        raise sr.from_stan(code=code, data={"y": [1, 0, 2]}).explain_failure([0.0])


@pytest.mark.parametrize(
    ("declared", "function", "free"),
    [
        ("vector<lower=-1, upper=2>[3]", "lower_upper_bound_jacobian(u, -1, 2)", 3),
        ("simplex[3]", "simplex_jacobian(u)", 2),
        ("cov_matrix[2]", "cov_matrix_jacobian(u, 2)", 3),
    ],
)
def test_a_jacobian_function_is_its_declared_type(declared, function, free):
    model, point = "model { target += sum(sin(x)); }", np.linspace(-0.4, 0.9, free)
    called = f"parameters {{ vector[{free}] u; }} transformed parameters {{ {declared} x = {function}; }}"
    found, expected = (sr.from_stan(code=f"{head} {model}") for head in (called, f"parameters {{ {declared} x; }}"))
    np.testing.assert_allclose(np.r_[found.log_density(point)], np.r_[expected.log_density(point)])


@pytest.mark.parametrize("solver", ["ode_rk45", "ode_bdf"])
def test_subjects_with_their_own_numbers_of_times_and_states(solver):
    code = f"""functions {{ vector f(real t, vector y, vector rates) {{ return -rates .* y; }} }}
    data {{ array[4] int first; array[3] int states; array[6] real times; }} parameters {{ vector[3] k; }}
    model {{ for (j in 1:3) {{
      array[first[j + 1] - first[j]] vector[states[j]] y = {solver}(
        f, rep_vector(1, states[j]), 0, times[first[j]:first[j + 1] - 1], rep_vector(k[j], states[j]));
      for (row in y) target += sum(log(row));
    }} }}"""
    data = {"first": [1, 3, 4, 7], "states": [1, 5, 2], "times": [1, 2, 1.5, 0.5, 1, 2.5]}
    value, gradient = sr.from_stan(code=code, data=data).log_density([0.1, 0.2, 0.3])
    np.testing.assert_allclose([value, *gradient], [-4.2, -3, -7.5, -8], rtol=1e-6)
