import numpy as np
import pytest
from pytest import approx

import sumrule as sr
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
