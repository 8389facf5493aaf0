"""Programs that parse but break a rule, each with the words that must explain it."""

import pytest

from sumrule.errors import ModelError
from sumrule.frontend.stan.checker import check

DECLARED = "data { int n; real x; array[2] int ns; array[2] real xs; } parameters { real p; vector[2] v; }"
FUNCTIONS = """functions {
    void say(real a) { print(a); }
    real fixed(data real a) { return a; }
    real tie(int a, real b) { return 1; }
    real tie(real a, int b) { return 2; }
    real own_lpdf(real y) { return -y; }
    vector slope(real t, vector y, data real k) { return y; }
    vector noisy_rng(real t, vector y) { return y; }
    real shift_jacobian(real u) { jacobian += u; return u; }
}"""


def message(code):
    with pytest.raises(ModelError) as caught:
        check(code)
    assert caught.value.span.column
    return f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("real sigma; print(sigm);", "Did you mean 'sigma'"),
        ("{ real a; } print(a);", "'a' is not declared"),
        ("real x;", "already declared"),
        ("for (i in 1:2) for (i in 1:2) ;", "already declared"),
        ("real var;", "reserved word"),
        ("real a__;", "reserved"),
        ("real<lower=0> a;", "cannot be constrained"),
        ("tuple(real, simplex[2]) a;", "cannot be constrained"),
        ("vector[x] a;", "must be int"),
        ("int a = x;", "never turns a real into an int"),
        ("row_vector[2] a = v;", "Transpose"),
        ("vector[2] a = xs;", "to_vector"),
        ("vector[2] a = 0;", "rep_vector"),
        ("int a; a /= x;", "must be int"),
        ("real a; a .*= x;", "Leave out the dot"),
        ("p = 1;", "belongs to the parameters block"),
        ("for (i in ns) i = 1;", "loop's variable"),
        ("exp(x) = 1;", "Only a variable"),
        ("vector[2] a; a[ns][1] = 1;", "one pair of brackets"),
        ("vector[2] a; (a[1], a[n]) = (1, 2);", "twice"),
        ("vector[2] a; int i; (i, a[i]) = (1, 2);", "used as an index"),
        ("print(v * v);", "'.*'"),
        ("print(xs + 1);", "Arrays have no arithmetic"),
        ("print(x %/% 2);", "two ints"),
        ("print(v > 0);", "two scalars"),
        ("print(v[1, 1]);", "one index"),
        ("print(v[x]);", "An index must be"),
        ("print(v[1:x]);", "end of a range"),
        ("print((1, 2).3);", "no item .3"),
        ("print({1, v});", "one type"),
        ("print([v]);", "must be real"),
        ("print(x ? 1 : 2);", "must be int"),
        ("if (v) ;", "must be int"),
        ("for (i in n) ;", "'1:N'"),
        ("break;", "inside a loop"),
        ("return;", "inside a function"),
        ("print(sqr(x));", "Did you mean 'sqrt'"),
        ("print(x(1));", "a variable, not a function"),
        ("print(fixed);", "a function, not a value"),
        ("print(rep_vector(1, x));", "rep_vector(real, int) -> vector"),
        ("print(fixed(v));", "fixed(data real) -> real"),
        ("print(fixed(p));", "must be data"),
        ("print(tie(1, 1));", "ambiguous"),
        ("print(say(1));", "returns nothing"),
        ("exp(1);", "not used"),
        ("print(normal_rng(0, 1));", "generated quantities"),
        ("print(shift_jacobian(p));", "transformed parameters"),
        ("jacobian += p;", "transformed parameters"),
        ("target = 1;", "'target +='"),
        ("target += (1, 2);", "container of reals"),
        ("target += normal_lpdf(p, 0, 1);", "needs a '|'"),
        ("target += hypot(p | 1);", "takes no '|'"),
        ("target += poisson_lpdf(n | 1);", "poisson_lpmf"),
        ("p ~ normol(0, 1);", "Did you mean 'normal'"),
        ("p ~ normal_lpdf(0, 1);", "leave out the suffix"),
        ("p ~ poisson(1);", "poisson_lpmf(int | array[] int, "),
        ("p ~ own() T[0, ];", "no 'own_lccdf'"),
        ("n ~ poisson(1) T[x, ];", "must be int"),
        ("print(ode_rk45(slope, v, 0, xs));", "needs a function (real, vector) -> vector"),
        ("print(ode_rk45(slope, v, 0, xs, p));", "Argument 5 of 'ode_rk45' must be data"),
        ("print(ode_rk45(slope, xs, 0, xs, x));", "ode_rk45(function, vector, real, array[] real, ...)"),
        ("print(ode_rk45(slop, v, 0, xs, x));", "Did you mean 'slope'"),
        ("print(ode_rk45(noisy_rng, v, 0, xs));", "*_rng"),
        ("print(fft(v));", "does not support Fourier transforms"),
        ("ns ~ laplace_marginal_poisson_log(1);", "embedded Laplace"),
    ],
)
def test_mistakes_in_the_model_block(body, words):
    assert words in message(f"{FUNCTIONS} {DECLARED} model {{ {body} }}")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("data { int n = 1; }", "transformed data"),
        ("data { print(1); }", "only declarations"),
        ("data { int<lower=0.5> n; }", "must be int"),
        ("data { vector<lower=[1, 2]>[2] v; }", "must be real or vector"),
        ("parameters { tuple(real, array[2] int) t; }", "must be continuous"),
        ("transformed parameters { int k; }", "must be continuous"),
        ("generated quantities { int k = 2; vector[k] v; }", "only on data"),
        ("transformed data { vector[poisson_rng(2)] v; }", "cannot be drawn"),
        ("model { real a; } generated quantities { real b = a; }", "not declared"),
        ("generated quantities { real y; y ~ normal(0, 1); }", "'_rng'"),
        ("generated quantities { real y = normal_lupdf(0 | 0, 1); }", "model block"),
        ("transformed data { real y = target(); }", "model block"),
        ("transformed parameters { target += 1; }", "model block"),
        ("functions { real f(real x) { if (x > 0) return 1; } }", "without returning"),
        ("functions { real f(real x) { while (1) { if (x > 0) break; return 1; } } }", "without returning"),
        ("functions { real f(real x) { return; } }", "needs a value"),
        ("functions { void f(real x) { return x; } }", "takes no value"),
        ("functions { int f(real x) { return x; } }", "must be int"),
        ("functions { void f(real x) { x = 1; } }", "an argument"),
        ("functions { void f(real x, int x) { } }", "already declared"),
        ("functions { real f() { return normal_rng(0, 1); } }", "*_rng"),
        ("functions { void f() { } real f() { return 1; } }", "already defined"),
        ("functions { void f(); }", "no definition"),
        ("functions { void f(); void f(); void f() { } }", "declared twice"),
        ("functions { real exp(real x) { return x; } }", "already built in"),
        ("functions { void reduce_sum() { } }", "cannot be overloaded"),
        ("functions { real f_lupdf(real y) { return y; } }", "Define 'f_lpdf'"),
        ("functions { real f_lpdf(int y) { return y; } }", "Name it 'f_lpmf'"),
        ("functions { int f_lpmf(int y) { return y; } }", "must return real"),
    ],
)
def test_mistakes_in_blocks_and_functions(code, words):
    assert words in message(code)
