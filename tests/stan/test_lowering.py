"""The meaning of Stan's statements and blocks, against values worked out by hand or by SciPy."""

import json
import os
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from stan.lowering_cases import DATA, computed, kinds, lowered

import sumrule as sr
from sumrule.compiler import graph
from sumrule.models import Factor
from sumrule.models.terms import Term, split

Y = np.array(DATA["y"])
Q = np.linspace(0.6, -0.7, 14)
A, B, X = Q[0], Q[1:4], Q[4:]


def density(body, functions="", q=Q):
    return lowered(body, functions).log_density(q)[0]


def test_integer_arithmetic_rounds_towards_zero_with_a_warning():
    with pytest.warns(sr.SumruleWarning, match=r"(?s)rounds towards zero.*2 more.*%/%"):
        values = computed("array[4] real v = {1 / 2, -1 / 2, -7 / 2, -7 % 2};")
    assert_array_equal(values["v"], [0, 0, -3, -1])
    loop = "vector[2] u; vector[2] v; for (i in 1:2) { u[i] = -i; v[i] = i - 41 < 1 ? 1 : i - 41; }"
    assert_array_equal([computed(loop)[name] for name in "uv"], [[-1, -2], [1, 1]])


def test_variables_start_unset_on_every_trip():
    block = "vector[3] v; int k; for (n in 1:3) { real t; if (n == 1) t = a; v[n] = t; }"
    values = computed(block, block="generated quantities")
    assert_array_equal(values["v"], [0.5, np.nan, np.nan])
    assert values["k"] == -(2**31)


@pytest.mark.parametrize("around", ["{}", "while (1) {{ {} break; }}"])
def test_an_assignment_reads_before_it_writes(around):
    moves = around.format("v[2:6] = v[1:5]; w = w[{6, 5, 4, 3, 2, 1}]; (p, r) = (r, p); m = m';")
    start = "vector[6] v = [1, 2, 3, 4, 5, 6]' * a; vector[6] w = v; real p = a; real r = 2;"
    values = computed(f"{start} matrix[3, 3] m = w[:3] * w[4:]'; {moves}")
    assert_array_equal([values["v"] * 2, values["w"] * 2], [[1, 1, 2, 3, 4, 5], [6, 5, 4, 3, 2, 1]])
    assert_array_equal(values["m"] * 4, np.outer([4, 5, 6], [1, 2, 3]))
    assert (values["p"], values["r"]) == (2, 0.5)


def test_multiple_indices_form_an_outer_product():
    values = computed(
        "matrix[2, 3] m = [[1, 2, 3], [4, 5, 6]]; matrix[3, 2] p = m[{2, 1, 2}, {3, 1}]; vector[2] c = m[ : , 2];"
        "vector[0] none = c[5:4]; real order = 0; for (v in m) order = 10 * order + v;"
    )
    assert_array_equal(values["p"], [[6, 4], [3, 1], [6, 4]])
    assert_array_equal(values["c"], [2, 5])
    assert values["none"].shape == (0,)
    assert values["order"] == 142536


def test_the_bound_of_a_loop_is_computed_once():
    assert density("for (n in from_lp(a):3) target += 1;", "int from_lp(real x) { target += x; return 1; }") == A + 3


def test_target_and_jacobian():
    assert density("target += a; target += b; target += target();") == pytest.approx(2 * (A + B.sum()))
    code = """functions { real up_jacobian(real u) { jacobian += u; return exp(u); } }
        parameters { real u; } transformed parameters { real s = up_jacobian(u); } model { s ~ exponential(1); }"""
    assert sr.from_stan(code=code).log_density([0.3])[0] == pytest.approx(0.3 - np.exp(0.3))


def test_truncation_divides_each_element_by_its_own_mass():
    assert density("y ~ normal(a, 2) T[-3, ];") == pytest.approx(
        stats.truncnorm.logpdf(Y, (-3 - A) / 2, np.inf, A, 2).sum()
    )
    assert density("y ~ normal(x, 1) T[-3, 2];") == pytest.approx(stats.truncnorm.logpdf(Y, -3 - X, 2 - X, X).sum())
    assert density("y ~ normal(x, 1) T[, 1];") == -np.inf
    counts = stats.poisson(np.exp(A))
    kept = counts.pmf([2, 3, 4]).sum()
    assert density("g[2] ~ poisson(exp(a)) T[2, 4];") == pytest.approx(np.log(counts.pmf(3) / kept))


def test_parameters_lie_in_stans_order():
    code = """parameters { array[2] matrix[2, 3] m; real<offset=1, multiplier=2> o; real<lower=o> l;
        array[2] tuple(real, vector[2]) t; } transformed parameters { vector[2] second = t[2].2; }"""
    values = sr.from_stan(code=code).constrain(np.arange(20.0))
    assert_array_equal(values["m"], np.arange(12).reshape(2, 3, 2).transpose(0, 2, 1))
    assert_allclose([values["o"], values["l"]], [25, 25 + np.exp(13)])
    assert_array_equal(values["second"], [18, 19])


def test_a_transformed_parameter_rejects_even_if_unused():
    code = "parameters { real a; } transformed parameters { real<lower=0> t = 1 - a; } model { a ~ std_normal(); }"
    model = sr.from_stan(code=code)
    assert np.isfinite(model.log_density([0.0])[0])
    assert model.log_density([2.0])[0] == -np.inf
    assert "t is -1" in str(model.explain_failure([2.0]))


@pytest.mark.parametrize("around", ["{}", "while (1) {{ {} break; }}"])
def test_reject_and_fatal_error(around):
    model = lowered(around.format('for (n in 1:N) if (x[n] > 1) reject("x[", n, "] is {", x[n], "} ", b);'))
    assert model.log_density(Q)[0] == 0
    q = np.arange(14) / 8
    assert model.log_density(q)[0] == -np.inf
    assert model.density.broken_rule(q).message == "x[6] is {1.125} [0.125,0.25,0.375]"
    with pytest.raises(sr.ModelError, match="too big"):
        lowered(around.format('if (a > 0) fatal_error("too big");')).log_density(Q)


def test_print(capsys):
    model = lowered('for (k in 1:2) print("k=", k, " ", (a, s), " ", b[:k]);')
    model.log_density(Q)
    assert capsys.readouterr().out == "k=1 (0.6,[2,5,3]) [0.5]\nk=2 (0.6,[2,5,3]) [0.5,0.4]\n"


def test_an_arm_that_is_not_taken_cannot_fail():
    model = lowered("if (a > 1) target += y[N + 1] + b[0]; else target += a;")
    assert model.log_density(Q)[0] == A
    with pytest.raises(sr.ModelError, match="index 11 is out of range for y"):
        model.log_density(Q + 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for (n in 1:N)\n target += x[n + 1];", "index 11 is out of range for x.*1 to 10.*line 6"),
        ("for (n in 1:N)\n target += b[g[n] - 1];", "index 0 is out of range for b.*line 6"),
        ("vector[3] v; for (n in 1:N)\n v[n] = a;", "index 4 is out of range for v.*line 6"),
        ("int n = 1; while (a > 0) {\n target += x[n]; n += 1; }", "index 11 is out of range for x.*line 6"),
        ("target += x[8:11];", "8:11 are out of range for x"),
        ("int p = 2; for (k in 1:3) { target += segment(x, p, s[k]); p += s[k]; }", "segment"),
        ("vector[2] v = b;", "v has size 2 where the value has size 3"),
        ("vector[2 - N] v;", "v is declared with the size -8"),
        ("matrix[1000000, 1000000] m;", "m is declared with 1e\\+12 elements"),
        ("int k = 1; while (k < a * 1e7) k *= 2; matrix[k, k] m; m[1, 1] = a; target += sum(m);", "m is declared"),
        ("target += forever(a);", "forever has called itself"),
    ],
)
def test_mistakes_are_named_with_their_line(body, words):
    with pytest.raises(sr.ModelError, match=f"(?s){words}"):
        density(body, "real forever(real x) { return forever(x) + 1; }")


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send a signal to its own process.")
def test_ctrl_c_ends_an_endless_loop():
    model = lowered("int n = 0; while (a > 0) n += 1; target += n;")
    assert model.log_density(-Q)[0] == 0
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.log_density(Q)
    assert model.log_density(-Q)[0] == 0


def test_transformed_data_are_drawn_once_and_repeatably():
    code = """transformed data { int n = 2 + poisson_rng(3); vector[n] z; for (i in 1:n) z[i] = normal_rng(0, 1); }
        parameters { real a; } transformed parameters { vector[n] t = z; }"""
    first, again, other = (sr.from_stan(code=code, seed=seed).constrain([0.0])["t"] for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert len(set(first)) == len(first)
    assert first[0] != other[0]


def test_long_recurrences_on_data():
    code = """transformed data { vector[500] v; v[1] = 0.3; for (t in 2:500) v[t] = cos(v[t - 1]); }
        parameters { real a; } model { target += v[500]; }"""
    assert sr.from_stan(code=code).log_density([0.0])[0] == pytest.approx(0.7390851332151607)


def test_generated_quantities_draw_once_for_each_trip():
    code = """parameters { real a; } generated quantities { matrix[3, 3] m = rep_matrix(0, 3, 3); vector[3] walk;
        int tries = 1; for (i in 1:3) { real z = normal_rng(a, 1); for (j in 1:i) m[i, j] = z; }
        walk[1] = a; for (t in 2:3) walk[t] = normal_rng(0.5 * walk[t - 1], 1);
        while (bernoulli_rng(0.75)) tries += 1; }"""
    draws = sr.from_stan(code=code).values(["m", "walk", "tries"], np.full((4000, 1), 4.0), seed=1)
    m, error = draws["m"], 4 / np.sqrt(4000)
    assert_array_equal(m[:, 2, 0], m[:, 2, 2])
    assert_allclose(np.cov(m[:, :, 0].T), np.eye(3), atol=error * np.sqrt(2))
    assert_allclose(draws["walk"].mean(0), [4, 2, 1], atol=error * np.sqrt(1.25))
    assert draws["tries"].mean() == pytest.approx(4, abs=error * np.sqrt(12))


def test_generated_quantities_wait_until_asked_for():
    model = sr.from_stan(code="parameters { real a; } generated quantities { real g = [1, 2][3]; }")
    assert list(model.constrain([0.0])) == ["a"]
    with pytest.raises(sr.ModelError, match="index 3"):
        model.values(["g"], [[0.0]])


def test_files_includes_and_other_data(tmp_path):
    (tmp_path / "prior.stan").write_text("mu ~ normal(0, 1);")
    (tmp_path / "mean.stan").write_text(
        "data { int N; vector[N] y; array[1] tuple(int, real) t; } parameters { real mu; }\n"
        "model {\n#include prior.stan\ny ~ normal(mu, t[1].2); }"
    )
    (tmp_path / "data.json").write_text(json.dumps({"N": 1, "y": [0.5], "t": [{"1": 1, "2": 2.0}]}))
    model = sr.from_stan(tmp_path / "mean.stan", data=tmp_path / "data.json")
    assert model.log_density([0.0])[0] == pytest.approx(stats.norm.logpdf([0, 0.5], 0, [1, 2]).sum())
    assert model.rebound(N=0, y=[]).log_density([0.0])[0] == pytest.approx(stats.norm.logpdf(0))
    with pytest.raises(sr.ModelError, match="code="):
        sr.from_stan("model { }")
    with pytest.raises(sr.ModelError, match="Cannot read"):
        sr.from_stan(tmp_path / "absent.stan")


@pytest.mark.parametrize(
    ("body", "functions"),
    [
        ("for (n in 1:N) y[n] ~ normal(x[n], 1);", ""),
        ("for (n in 1:N) if (y[n] > 0) y[n] ~ normal(x[n], 1); else target += normal_lpdf(y[n] | a, 2);", ""),
        ("int p = 1; for (k in 1:3) { segment(y, p, s[k]) ~ normal(b[k], 1); p += s[k]; }", ""),
        (
            "y ~ own(x);",
            "real own_lpdf(vector y, vector m) { real t = 0; for (n in 1:rows(y)) t += normal_lpdf(y[n] | m[n], 1);"
            "return t; }",
        ),
    ],
)
def test_rewrites_see_every_density(body, functions):
    factors = [site for site in lowered(body, functions).sites if isinstance(site, Factor)]
    assert {factor.name for factor in factors} == {"y"}
    terms = [term for factor in factors for term in split(Term.of(factor.log_density, factor.name))]
    variates = [term.statement.value.value.ravel() for term in terms if term.density.free]
    assert sorted(np.concatenate(variates)) == sorted(Y)


def test_a_looped_regression_is_its_vectorised_twin():
    looped = lowered("vector[N] m; for (n in 1:N) { m[n] = a + X[n] * b + b[g[n]]; y[n] ~ normal(m[n], exp(x[n])); }")
    twin = lowered("y ~ normal(a + X * b + b[g], exp(x));")
    for kind in (graph.Kind.ELEMENTWISE, graph.Kind.GATHER, graph.Kind.SCATTER, graph.Kind.CONCATENATE):
        assert len(kinds(looped, kind)) <= len(kinds(twin, kind)) + 1


def test_a_recurrence_carries_only_what_it_reads():
    model = lowered("vector[N] v; v[1] = a; for (t in 2:N) v[t] = sin(v[t - 1]) + exp(x[t]); y ~ normal(v, 1);")
    (scan,) = kinds(model, graph.Kind.SCAN)
    assert [carry.shape for carry in scan.attr.carries] == [()]
    steps = [node for node in graph.walk(scan.attr.nexts) if scan.attr.carries[0] in node.free]
    assert [node.attr.name for node in steps[1:]] == ["sin", "add"]
