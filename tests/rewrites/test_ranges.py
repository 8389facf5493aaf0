"""A wall inside a declared range becomes its limit, and nothing else does."""

import math

import pytest
from pytest import approx
from scipy import stats

import sumrule as sr
from sumrule import rewrites
from sumrule.rewrites.ranges import narrow_range

WHOLE = (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("statement", "limits"),
    [
        ("v ~ uniform(1, 2);", (1, 2)),
        ("v ~ normal(m, 1) T[, 3];", (-math.inf, 3)),
        ("for (i in 1:3) v[i] ~ normal(m, 1) T[1, 4];", (1, 4)),
        ("v ~ gamma(2, 1); v ~ uniform(-1, 5);", (0, 5)),
        ("1 ~ bernoulli(v);", (0, 1)),
        ("v ~ uniform(-1000, 1000);", WHOLE),
        ("v[1] ~ uniform(1, 2);", WHOLE),
        ("v ~ uniform([1, 0, 0], [2, 3, 3]);", WHOLE),
        ("v ~ normal(0, 1) T[m, ];", WHOLE),
        ("if (m > 0) v ~ uniform(1, 2);", WHOLE),
        ("if (m > 0) v ~ normal(0, 1) T[0, ];", WHOLE),
        ("if (m > 0) 1 ~ normal(0, v);", WHOLE),
        ("target += log_mix(0.5, uniform_lpdf(v | 1, 2), 0);", WHOLE),
        ("target += log_mix(0.5, gamma_lpdf(exp(v) | 1, 2), 0);", WHOLE),
    ],
)
def test_the_range_that_a_statement_implies(statement, limits):
    model = sr.from_stan(code=f"parameters {{ vector[3] v; real m; }} model {{ {statement} }}")
    assert rewrites.reduce(model, [narrow_range]).unknowns[0].constraint.limits() == limits


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_posterior_that_leans_on_a_wall(method):
    code = "parameters { real m; } model { m ~ uniform(1, 3); 0 ~ normal(m, 1); }"
    post, truth = sr.infer(sr.from_stan(code=code), method, seed=1, progress=False), stats.truncnorm(1, 3)
    assert post.diagnostics.ok and "zero outside (1, 3)" in post.explain()
    assert post["m"].mean() == approx(truth.mean(), abs=1e-8 if method == "auto" else 4 * truth.std() / 30)
    if method == "auto":
        assert post.log_evidence().value == approx(math.log((stats.norm.cdf(3) - stats.norm.cdf(1)) / 2))
