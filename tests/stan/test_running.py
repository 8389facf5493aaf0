"""What Stan does beyond the density: failures in generated quantities, `target()`, and runs that are stopped."""

import warnings

import numpy as np
import pytest
from pytest import approx

import sumrule as sr
from sumrule.compiler import native
from sumrule.compiler.kernel.records import STOPPED

FAILING = """parameters { real a; } model { a ~ student_t(30, 0, 1); }
    generated quantities { real<lower=-1> bounded = a; real twice = 2 * a; int count = poisson_rng(a + 2); }"""


@pytest.mark.parametrize("method", ["nuts", "quadrature"])
def test_a_generated_quantity_that_fails_is_nan_with_one_warning(method):
    post = sr.infer(sr.from_stan(code=FAILING), method, seed=1, progress=False)
    with pytest.warns(sr.SumruleWarning, match=r"(?s)bounded could not be computed at \d+ of 4,000.*-1") as caught:
        text = str(post)
    a = post.draws("a")
    assert len(caught) == 1 and "count" in text
    assert np.array_equal(post.draws("bounded"), np.where(a < -1, np.nan, a), equal_nan=True)
    assert np.array_equal(np.isnan(post.draws("count")), a < -2) and (a < -2).any()
    assert np.array_equal(post.draws("twice"), 2 * a)
    assert np.isnan(post["count"].mean())


def test_a_fatal_error_in_generated_quantities_still_raises():
    code = FAILING.replace("real twice", 'if (a > 1) fatal_error("high"); real twice')
    with pytest.raises(sr.ModelError, match="high"):
        sr.infer(sr.from_stan(code=code), seed=1, progress=False).draws("twice")


def test_a_failure_at_a_far_node_of_the_quadrature_is_no_failure():
    code = "parameters { real a; } model { a ~ student_t(99, 0, 1); } generated quantities { real<upper=7> g = a; }"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        post = sr.infer(sr.from_stan(code=code), seed=1, progress=False)
        assert post.summary()["g"]["sd"] == approx(1, abs=0.06)
        assert post.expect(lambda g: g).value == approx(0, abs=0.07)


def test_target_holds_the_jacobians():
    code = "parameters { real<lower=0> s; simplex[3] p; } model { target += -s; %s }"
    once, twice = (sr.from_stan(code=code % more).log_density([0.3, 0.5, -1]) for more in ("", "target += target();"))
    assert twice[0] == approx(2 * once[0]) and twice[1] == approx(2 * once[1])


@pytest.mark.parametrize("size", [3, 60])
def test_a_function_recurses_through_reduce_sum(size):
    code = """functions { real part(array[] real y, int first, int last, real m) {
            if (size(y) == 1) return -square(y[1] - m);
            return -square(y[1] - m) + reduce_sum(part, y[2:], 1, m); } }
        data { int N; array[N] real y; } parameters { real m; } model { target += reduce_sum(part, y, 1, m); }"""
    y = np.linspace(0, 1, size)
    value, gradient = sr.from_stan(code=code, data={"N": size, "y": y}).log_density([0.2])
    assert (value, *gradient) == approx((-np.square(y - 0.2).sum(), 2 * (y - 0.2).sum()))


def test_a_solver_stops_when_its_chain_is_asked_to():
    code = """functions { vector f(real t, vector y, real k) { return -k * y; } }
        parameters { real k; } model { target += ode_rk45(f, [1]', 0, {1.0}, k)[1, 1]; }"""
    program = sr.from_stan(code=code).density.program
    program.workspace.context.stop = True
    program.run(np.ones(1), np.empty(1))
    assert program.workspace.context.status == STOPPED


def test_a_density_without_its_gradient_does_less():
    model = sr.from_stan(code="parameters { vector[50] x; } model { x ~ student_t(4, 0, 1); }")
    assert native.Density(model.q, model.total, with_gradient=False).cost < model.density.cost


def test_a_quantity_that_is_never_assigned_has_no_spread():
    code = "parameters { real a; } model { a ~ normal(0, 1); } generated quantities { real u; }"
    assert np.isnan(sr.infer(sr.from_stan(code=code), seed=1)["u"].sd())


def test_calls_that_double_at_each_level_are_refused():
    functions = "".join(f"real f{k + 1}(real x) {{ return f{k}(x) + f{k}(x / 3); }}" for k in range(40))
    code = f"functions {{ real f0(real x) {{ return x; }} {functions} }} parameters {{ real a; }}"
    with pytest.raises(sr.ModelError, match="written out over 100,000 times"):
        sr.from_stan(code=code + "model { target += f40(a); }")
