import numpy as np
import pytest
from pytest import approx

import sumrule as sr
from sumrule.inference.landmarks import landmarks
from sumrule.posterior import particles

TWO_MODES = sr.from_stan(
    code="""data { real far; real width; } parameters { vector[10] x; }
    model { target += log_mix(0.25, student_t_lpdf(x | 5, far, width), student_t_lpdf(x | 5, -4, 1)); }""",
    data={"far": 12.0, "width": 0.3},
)


@sr.model
def mixture():
    sr.sample("x", sr.Mixture([0.3, 0.7], [sr.Normal(-20, 1), sr.Normal(20, 0.5)]))


def assert_weighted(post):
    share = post.prob(lambda x: np.mean(x) > 4)
    assert post.method == "smc" and share.error < 0.02
    assert share.value == approx(0.25, abs=4 * share.error)


def test_a_small_mixture_gets_its_weights():
    assert sr.infer(mixture(), seed=1).prob(lambda x: x > 0).value == approx(0.7, abs=0.03)


def test_smc_finds_both_modes_by_itself():
    assert_weighted(sr.infer(TWO_MODES, method="smc", seed=1))


def test_chains_in_different_modes_hand_over_to_smc():
    post = sr.infer(TWO_MODES, seed=1, init=[{"x": 12.0}, {"x": 12.0}, {"x": 12.0}, {"x": -4.0}])
    assert_weighted(post)
    assert "Tempered SMC took over, because the chains of NUTS stayed in different modes of x[" in post.explain()


def test_a_mode_that_every_chain_missed_is_found():
    post = sr.infer(TWO_MODES, seed=1)
    assert_weighted(post)
    assert "no chain of NUTS had visited" in post.explain()


def test_what_cannot_be_afforded_is_reported_as_failed(monkeypatch):
    monkeypatch.setattr(particles, "_AFFORDABLE", 1)
    with pytest.warns(sr.SumruleWarning, match="wrong weights"):
        post = sr.infer(TWO_MODES, seed=1)
    assert post.method == "nuts" and "would cost too much" in post.explain()


HERE, THERE = np.random.default_rng(0).normal(0, 3, (2, 6))
NEEDLE = sr.from_stan(
    code="""data { vector[6] here; vector[6] there; } parameters { vector[6] x; }
    model { target += log_mix(0.3, normal_lpdf(x | there, 0.05), normal_lpdf(x | here, 1)); }""",
    data={"here": HERE, "there": THERE},
)


@pytest.mark.parametrize("method", ["auto", "importance"])
def test_a_narrow_mode_is_found_where_the_model_puts_it(method):
    share = sr.infer(NEEDLE, method, seed=1).prob(lambda x: np.sum((x - THERE) ** 2) < 1)
    assert share.error < 0.02 and share.value == approx(0.3, abs=4 * share.error)


@pytest.mark.parametrize("method", ["metropolis", "laplace", "advi", "pathfinder"])
def test_a_method_that_stays_in_one_mode_says_so(method):
    with pytest.warns(sr.SumruleWarning, match=r'leave out a mode, at another value of x\[.*method="smc"'):
        sr.infer(NEEDLE, method, seed=1)


def test_landmarks_move_unknowns_together_and_respect_their_limits():
    code = """parameters { real a; real<lower=0> b; real c; } model { c ~ normal(7, 1);
    target += log_sum_exp(-square(a - 3) - square(b - 9), -square(a + 5) - square(b - 2)); }"""
    found = landmarks(sr.from_stan(code=code), np.zeros(3))
    for a, b in [(3, 9), (-5, 2), (3, 1), (0, 2)]:
        assert np.isclose(found, [a, np.log(b), 0]).all(axis=1).any()
    assert not found[:, 2].any()


def test_a_funnel_written_by_hand_is_straightened():
    model = sr.from_stan(
        code="""parameters { real v; real m; vector[8] x; }
        model { v ~ normal(0, 3); m ~ normal(2, 1); target += -3 * sum(log1p(square(x - m) * exp(-v) / 5)) - 4 * v; }"""
    )
    post = sr.infer(model, seed=1)
    tail = post.prob(lambda v: v < -5)
    assert "the spread of x follows v. It was run again with the funnel straightened" in post.explain()
    assert tail.error < 0.01 and tail.value == approx(0.0478, abs=4 * tail.error)
    point = model.unconstrain({name: post.draws(name)[0, 0] for name in ("v", "m", "x")})
    assert post.stats["log_density"][0, 0] == approx(model.log_density(point)[0])
