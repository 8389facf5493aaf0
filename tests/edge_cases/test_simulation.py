"""Simulation agrees with the density, and draws share only what they should."""

import math

import numpy as np
import pytest
from edge_cases.fronts import ROUTES, assert_moments, fit, stan
from numpy.testing import assert_array_equal

import sumrule as sr


def test_the_prior_honours_a_factor():
    @sr.model
    def python():
        x = sr.sample("x", sr.Normal(0, 1))
        sr.add_log_density("positive", np.where(x < 0, -np.inf, 0))

    for model in python(), stan("x ~ std_normal();", "real<lower=0> x;"):
        assert_moments(sr.prior(model, seed=1).draws("x"), 0.79788456080286536, math.sqrt(1 - 2 / math.pi))


def test_the_prior_honours_an_order():
    @sr.model
    def python():
        sr.sample("x", sr.Ordered(sr.Normal(0, 1)), shape=2)

    for model in python(), stan("x ~ std_normal();", "ordered[2] x;"):
        draws = sr.prior(model, seed=1).draws("x")
        assert (draws[..., 0] < draws[..., 1]).all()
        for x in -draws[..., 0], draws[..., 1]:
            assert_moments(x, 0.56418958354775629, math.sqrt(1 - 1 / math.pi))


def test_children_share_one_draw_of_their_parent():
    @sr.model
    def python():
        a = sr.sample("a", sr.Normal(0, 100))
        for name in "bc":
            sr.sample(name, sr.Normal(a, 1e-4))

    for model in python(), stan("a ~ normal(0, 100); b ~ normal(a, 1e-4); c ~ normal(a, 1e-4);", "real a, b, c;"):
        for post in sr.prior(model, seed=1), fit(model):
            assert_moments(post.draws("b") - post.draws("c"), 0, 1e-4 * math.sqrt(2))
            assert_moments(post.draws("a"), 0, 100)


def test_values_of_a_mixture_are_independent():
    def mixture():
        return sr.Mixture([0.5, 0.5], [sr.Normal(-9, 1), sr.Normal(9, 1)])

    @sr.model
    def python():
        sr.sample("x", mixture(), shape=10)

    for draws in mixture().draw((4000, 10), seed=1), sr.prior(python(), seed=1).draws("x").reshape(-1, 10):
        assert len(np.unique(draws)) == draws.size
        assert_moments((draws > 0).sum(1), 5, math.sqrt(2.5))


def test_equal_calls_of_a_generator_differ():
    calls = """vector[6] v; v[1] = normal_rng(0, 1); v[2] = normal_rng(0, 1); v[3] = own_rng(); v[4] = own_rng();
        for (n in 5:6) v[n] = normal_rng(0, 1);"""
    model = stan(
        "m ~ std_normal();", "real m;", functions="real own_rng() { return std_normal_rng(); }", generated=calls
    )
    draws = fit(model).draws("v")
    assert len(np.unique(draws)) == draws.size


@pytest.mark.parametrize("route", ROUTES)
def test_streams_across_chains(route):
    code = """transformed data { real t = normal_rng(0, 1); } parameters { real m; } model { m ~ normal(t, 1); }
        generated quantities { real kept = t; real noise = normal_rng(0, 1); }"""
    first, again = (fit(sr.from_stan(code=code), route) for _ in range(2))
    for post, twin in (first, again), (first.predict(seed=2), again.predict(seed=2)):
        assert len(np.unique(post.draws("kept"))) == 1
        assert len(np.unique(post.draws("noise"))) == 4000
        assert len(np.unique(post.draws("m")[:, -1])) == 4
        assert_moments(post.draws("noise") * (post.draws("m") - post.draws("kept")), 0, 1)
        for name in post.names:
            assert_array_equal(post.draws(name), twin.draws(name))
