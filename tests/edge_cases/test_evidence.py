"""Evidence, cross-validation and degenerate diagnostics."""

import math

import numpy as np
import pytest
from edge_cases.fronts import ROUTES, fit, stan
from numpy.testing import assert_allclose

import sumrule as sr


def assert_estimate(estimate, truth):
    assert abs(estimate.value - truth) <= 5 * estimate.error + 1e-9
    assert estimate.error < 0.05


@sr.model
def coin():
    sr.sample("k", sr.Binomial(10, sr.sample("p", sr.Uniform(0, 1))), observed=2)


@sr.model
def scale():
    sr.sample("s", sr.HalfCauchy(5))


@pytest.mark.parametrize("route", ROUTES)
def test_evidence_keeps_every_constant(route):
    for model in coin(), stan("p ~ uniform(0, 1); 2 ~ binomial(10, p);", "real<lower=0, upper=1> p;"):
        assert_estimate(fit(model, route).log_evidence(), -2.3978952727983705)
    implicit = stan("s ~ cauchy(0, 5);", "real<lower=0> s;")
    assert_allclose(scale().log_density([0.0])[0], -2.1002413308768365, rtol=1e-12)
    assert_allclose(implicit.log_density([0.0])[0], -2.1002413308768365 - math.log(2), rtol=1e-12)
    for model in scale(), implicit:
        assert_estimate(fit(model, route).log_evidence(), 0)


@pytest.mark.parametrize("method", ["auto", "smc", "importance"])
def test_evidence_of_hidden_states(method):
    @sr.model
    def hidden():
        first = sr.sample("first", sr.Beta(2, 2))  # Of mean 1/2, so that particles have something to move.
        chances = np.stack([first, 1 - first])
        for t, seen in enumerate([1, 0, 0]):
            state = sr.sample(f"z{t}", sr.Categorical(chances))
            sr.sample(f"y{t}", sr.Bernoulli(sr.array([0.8, 0.3])[state]), observed=seen)
            chances = sr.array([[0.9, 0.1], [0.2, 0.8]])[state]

    assert_estimate(fit(hidden(), method=method).log_evidence(), -2.4453013951956409)
    forward = "hmm_marginal(log([[0.8, 0.2, 0.2], [0.3, 0.7, 0.7]]), [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5]')"
    assert_allclose(stan(f"target += {forward};").log_density([])[0], -2.4453013951956409, rtol=1e-12)


@sr.model
def level(parts):
    m = sr.sample("m", sr.Normal(0, 1))
    for k, y in enumerate(parts):
        sr.sample(f"y{k}", sr.Normal(m, 1), observed=y)


@pytest.mark.filterwarnings("ignore:Pareto k")
@pytest.mark.parametrize("route", ["auto", "nuts"])
def test_leaving_one_out_in_any_layout(route):
    models = [level(parts) for parts in ([[1, 2, 3]], [1, 2, 3], [[[1, 2, 3]]])]
    models.append(stan("m ~ std_normal(); y ~ normal(m, 1);", "real m;", "vector[3] y;", {"y": [1, 2, 3]}))
    for model in models:
        found = fit(model, route).loo()
        expected = [-1.2294462360972299, -1.2294462360972299, -2.5627795694305632]
        assert_allclose(np.ravel(found.pointwise), expected, atol=0.1)
        assert found.value == pytest.approx(np.sum(found.pointwise))


def test_stacking_far_apart():
    @sr.model
    def shifted(centre, y):
        sr.sample("y", sr.Normal(sr.sample("m", sr.Normal(centre, 1e-4)), 1), observed=y)

    y = np.linspace(-0.5, 0.5, 100)
    fits = {name: fit(shifted(centre, y)) for name, centre in {"near": 77, "far": 79, "farther": 81}.items()}
    first, again = sr.compare(fits), sr.compare(fits)
    assert first.weight == again.weight
    assert min(first.weight.values()) >= 0
    assert_allclose([first.weight["near"], sum(first.weight.values())], 1, atol=1e-9)


def test_a_constant_raises_no_alarm_and_one_chain_is_split():
    model = stan("R ~ lkj_corr(2);", "corr_matrix[3] R;", generated="real one = R[2, 2]; real two = 2;")
    assert fit(model, "nuts").diagnostics.ok
    post = fit(coin(), "nuts", chains=1, draws=4000)
    assert post.diagnostics.ok
    assert 0.99 < post.summary()["p"]["r_hat"] < 1.01


@pytest.mark.parametrize("chains", [1, 4])
def test_a_parameter_that_never_moves_fails(chains):
    model = stan("target += x == 0.5 ? 0 : negative_infinity();", "real x;")
    with pytest.warns(sr.SumruleWarning):
        assert not fit(model, "nuts", init={"x": 0.5}, chains=chains, draws=100, warmup=50).diagnostics.ok
