"""Truncated and mixed outcomes of Stan programs, as the distributions that they stand for."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import sumrule as sr
from sumrule.compiler import graph
from sumrule.workflow.likelihood import likelihood_of
from sumrule.workflow.roles import sort_terms

N = 12
Y, LOW = np.linspace(0.6, 2.8, N), np.linspace(-1, 0.5, N)
Z = np.arange(N) % 3
DATA = {"N": N, "y": Y, "low": LOW, "counts": 1 + np.arange(N) % 4, "z": Z}
PROGRAM = """
data { int N; vector[N] y; vector[N] low; array[N] int counts; array[N] int z; }
parameters { real<lower=0, upper=1> p; simplex[3] w; vector[3] m; }
model { m ~ normal([0, 1, 2]', 1); %s }"""
P, W, M = 0.3, np.array([0.2, 0.5, 0.3]), np.array([-0.5, 1.0, 2.5])
EACH = stats.norm.pdf(Y[:, None], M)
POISSON = stats.poisson(P)
ONE, TWO = "normal_lpdf(y[n] | m[1], 1)", "normal_lpdf(y[n] | m[2], 1)"
IF_ZERO, COUNT = "for (n in 1:N) if (z[n] == 0)", "poisson_lpmf(z[n] | w[2] * y[n])"
COUNTS = stats.poisson(W[1] * Y)
INFLATED, HURDLE = P * (Z == 0) + (1 - P) * COUNTS.pmf(Z), np.where(Z, (1 - P) * COUNTS.pmf(Z) / COUNTS.sf(0), P)

CLEAR = {
    f"for (n in 1:N) target += log_mix(p, {ONE}, std_normal_lpdf(y[n]));": P * EACH[:, 0] + (1 - P) * stats.norm.pdf(Y),
    "for (n in 1:N) target += log_mix(p, normal_lpdf(y[n] | 1, 1), normal_lpdf(y[n] | 2.5, 1));": EACH[:, 1:]
    @ [P, 1 - P],
    f"""{IF_ZERO} target += log_sum_exp(bernoulli_lpmf(1 | p), bernoulli_lpmf(0 | p) + {COUNT});
       else target += bernoulli_lpmf(0 | p) + {COUNT};""": INFLATED,
    """for (n in 1:N) if (z[n] > 0) { target += log1m(p); z[n] ~ poisson(p); }
       else target += log_sum_exp(log(p), log1m(p) + poisson_lpmf(0 | p));""": P * (Z == 0) + (1 - P) * POISSON.pmf(Z),
    f"{IF_ZERO} 1 ~ bernoulli(p); else {{ 0 ~ bernoulli(p); z[n] ~ poisson(w[2] * y[n]) T[1, ]; }}": HURDLE,
    f"{IF_ZERO} target += log(p); else target += log1m(p) + {COUNT} - log1m_exp(-w[2] * y[n]);": HURDLE,
    "y ~ normal(m[2], 1) T[0, 3];": stats.truncnorm.pdf(Y, -1, 2, loc=1),
    "y ~ normal(m[2] + low, 1) T[, 3];": stats.truncnorm.pdf(Y, -np.inf, 2 - LOW, loc=1 + LOW),
    "for (n in 1:N) y[n] ~ normal(m[2], 1) T[low[n], ];": stats.truncnorm.pdf(Y, LOW - 1, np.inf, loc=1),
    "for (n in 1:N) if (low[n] < 0) y[n] ~ normal(m[2], 1) T[p, ];": EACH[LOW < 0, 1] / stats.norm.sf(P, 1),
    "for (n in 1:N) segment(y, n, 1) ~ normal(m[2], 1) T[low[n], ];": EACH[:, 1] / stats.norm.sf(LOW, 1),
    "for (n in 1:N) counts[n] ~ poisson(p) T[1, 4];": POISSON.pmf(DATA["counts"]) / POISSON.pmf([1, 2, 3, 4]).sum(),
    f"for (n in 1:N) target += log_mix(p, {ONE}, {TWO});": EACH[:, :2] @ [P, 1 - P],
    f"for (n in 1:N) target += log_sum_exp(log(p) + {ONE}, log1m(p) + {TWO});": EACH[:, :2] @ [P, 1 - P],
    f"for (n in 1:N) target += log_sum_exp({ONE}, {TWO});": EACH[:, :2].mean(axis=1),
    f"for (n in 1:N) target += log_mix(inv_logit(low[n]), {ONE}, cauchy_lpdf(y[n] | p, 2));": (
        stats.logistic.cdf(LOW) * EACH[:, 0] + stats.logistic.sf(LOW) * stats.cauchy.pdf(Y, P, 2)
    ),
    """for (n in 1:N) { vector[3] lp = log(w); for (k in 1:3) lp[k] += normal_lpdf(y[n] | m[k], 1);
       target += log_sum_exp(lp); }""": EACH @ W,
    """for (n in 1:N) { array[2] real lp; for (k in 1:2) lp[k] = log(0.5) + normal_lpdf(y[n] | m[k], 1);
       target += log_sum_exp(lp); }""": EACH[:, :2].mean(axis=1),
    """array[N] vector[3] lp; for (k in 1:3) for (n in 1:N) lp[n, k] = normal_lpdf(y[n] | m[k], 1);
       target += log_mix(w, lp);""": EACH @ W,
}
UNCLEAR = [
    "target += log_mix(p, normal_lpdf(y | m[1], 1), normal_lpdf(y | m[2], 1));",
    f"for (n in 1:N) target += log_sum_exp(log(p) + {ONE}, {TWO});",
    f"for (n in 1:N) target += log_mix(p, {ONE}, normal_lpdf(low[n] | m[2], 1));",
    f"for (n in 1:N) target += log_mix(p, 2 * {ONE}, {TWO});",
    f"for (n in 1:N) target += fmax({ONE}, {TWO});",
    "for (n in 1:N) target += log_mix(p, 0, poisson_lpmf(counts[n] | 2 * p));",
    "y ~ normal(0, 1) T[p, ];",
    f"{IF_ZERO} target += log_mix(w[1], 0, {COUNT}); else target += log1m(p) + {COUNT};",
]


def program(statements):
    return sr.from_stan(code=PROGRAM % statements, data=DATA)


@pytest.mark.parametrize("statements", CLEAR, ids=range(len(CLEAR)))
def test_the_distribution_of_an_outcome_is_found(statements):
    model = program(statements)
    (seen,) = sort_terms(model).require_clear("test").observations
    point = dict(zip((site.variable for site in model.unknowns), (P, W, M), strict=True))
    for values in graph.evaluate([seen.log_density, seen.distribution.log_density(seen.value)], point):
        assert np.exp(values[seen.weights != 0]) == approx(CLEAR[statements])
    assert seen.name in ("y", "counts", "z")


@pytest.mark.parametrize("statements", UNCLEAR, ids=range(len(UNCLEAR)))
def test_what_is_no_distribution_of_a_row_is_refused(statements):
    with pytest.raises(sr.ModelError, match="could be either"):
        sr.prior(program(statements))


def test_the_prior_of_a_mixture_and_of_a_truncated_unknown():
    code = """data { int N; vector[N] y; real least; } parameters { real<lower=0, upper=1> p; real<lower=least> c; }
    model { p ~ beta(1, 3); c ~ normal(20 + p, 1) T[least, ];
             for (n in 1:N) target += log_mix(p, normal_lpdf(y[n] | c, 1), normal_lpdf(y[n] | p, 1)); }"""
    prior = sr.prior(sr.from_stan(code=code, data={"N": N, "y": Y, "least": 21.0}), seed=1)
    assert prior["p"].mean() == approx(0.25, abs=0.02)
    assert (prior.draws("y") > 10).mean() == approx(0.25, abs=0.02)


def test_a_truncated_fit_is_checked_and_cross_validated():
    y = stats.truncnorm.rvs(0, np.inf, size=200, random_state=1)
    code = "data { vector[200] y; } parameters { real m; } model { m ~ normal(0, 1); y ~ normal(m, 1) T[0, ]; }"
    post = sr.infer(sr.from_stan(code=code, data={"y": y}), seed=1)
    report, m = post.check(seed=1), post["m"].mean()
    assert report.ok and report["y", "min"].replicated.min() >= 0
    assert post.loo().value == approx(stats.truncnorm.logpdf(y, -m, np.inf, m).sum() - 1, abs=0.7)


def test_zero_inflation_is_simulated_checked_and_cross_validated():
    rng = np.random.default_rng(1)
    y = rng.poisson(4, 80) * (rng.random(80) < 0.7)
    code = """data { array[80] int y; } parameters { real<lower=0, upper=1> p; real<lower=0> rate; }
    model { p ~ beta(1, 3); rate ~ gamma(40, 10); for (n in 1:80) {
      if (y[n] == 0) target += log_sum_exp(log(p), log1m(p) + poisson_lpmf(y[n] | rate));
      else target += log1m(p) + poisson_lpmf(y[n] | rate); } }"""
    model = sr.from_stan(code=code, data={"y": y})
    assert (sr.prior(model, seed=1).draws("y") == 0).mean() == approx(0.25 + 0.75 / 1.1**40, abs=0.02)
    post = sr.infer(model, seed=1)
    p, rate = post["p"].mean(), post["rate"].mean()
    assert post.check(seed=1).ok
    assert post.loo().value == approx(np.log(p * (y == 0) + (1 - p) * stats.poisson.pmf(y, rate)).sum() - 2, abs=0.7)


def test_a_mixture_is_checked_and_keeps_its_gradient_for_refits():
    y = np.random.default_rng(1).normal(np.tile([0, 0, 0, 6], 15))
    code = """data { vector[60] y; } parameters { real<lower=0, upper=1> p; real<lower=0, upper=3> s; }
    model { for (n in 1:60) target += log_mix(p, normal_lpdf(y[n] | 6, s), normal_lpdf(y[n] | 0, s)); }"""
    model = sr.from_stan(code=code, data={"y": y})
    assert sr.infer(model, method="nuts", draws=300, seed=1).check(seed=1).ok
    again = likelihood_of(model, "test").without(lambda units: units < 0)
    assert np.hstack(again.log_density([0.3, -0.2])) == approx(np.hstack(model.log_density([0.3, -0.2])))
