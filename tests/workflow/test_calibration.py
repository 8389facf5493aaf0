import itertools

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from worked_models import TOSSES, coin

import sumrule as sr
from sumrule.diagnostics.uniformity import uniformity

HALF_NORMAL = """
data { vector[4] y; } parameters { real m; real<lower=0> s; }
model { m ~ normal(0, 2); s ~ normal(0, 1); y ~ normal(m, s); }
"""


@sr.model
def mean(y, noise=1.0, centre=0.0):
    sr.sample("y", sr.Normal(sr.sample("m", sr.Normal(centre, 1)), noise), observed=y)


@sr.model
def switch(y):
    sr.sample("y", sr.Poisson(1 + sr.sample("on", sr.Bernoulli(0.3))), observed=y)


def test_the_p_value_is_exact():
    samples = np.array(list(itertools.product(range(4), repeat=5)))
    below, chance = (samples[..., None] < [1, 2, 3]).sum(axis=1), np.arange(1, 4) / 4
    least = np.minimum(stats.binom.cdf(below, 5, chance), stats.binom.sf(below - 1, 5, chance)).min(axis=1)
    for k in range(0, len(samples), 37):
        assert uniformity(samples[k], 4) == approx((least <= least[k] + 1e-12).mean())


@pytest.mark.parametrize(
    ("model", "route", "options"),
    [
        (lambda: coin([*TOSSES, np.nan]), "exact", {}),
        (lambda: switch([0, 1]), "exact", {}),
        (lambda: sr.from_stan(code=HALF_NORMAL, data={"y": np.zeros(4)}), "quadrature", {}),
        (lambda: mean(np.zeros(3)), "nuts", {"method": "nuts", "rewrite": False, "chains": 1}),
    ],
)
def test_sound_routes_pass(model, route, options):
    result = sr.calibrate(model(), simulations=30, seed=1, **options)
    assert result.ok and result.methods == {route: 30}
    assert result.ranks["log likelihood"].shape == (30,) and "uniform" in repr(result)


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"noise": 0.3}, "of m .* too narrow"), ({"centre": 5.0}, "of m .* too high")],
)
def test_a_fault_is_found_and_described(fault, words):
    with pytest.warns(sr.SumruleWarning, match=words):
        result = sr.calibrate(mean(np.zeros(3), **fault), simulator=mean(np.zeros(3)), simulations=50, seed=1)
    assert not result.ok


def test_what_cannot_be_simulated_is_refused():
    @sr.model
    def censored(y):
        sr.sample("y", sr.Exponential(sr.sample("rate", sr.Gamma(2, 2))), observed=y, censored=[0, 1])

    flat = sr.from_stan(code="data { real y; } parameters { real m; } model { y ~ normal(m, 1); }", data={"y": 0.0})
    for model, options, words in [
        (censored([1.0, 2.0]), {}, "cannot simulate y"),
        (flat, {}, "prior of m is improper"),
        (mean(None), {}, "observations"),
        (mean([0.0]), {"simulator": mean([0.0, 1.0])}, "shapes"),
        (mean([0.0]), {"simulations": 0}, "simulations must be"),
        (mean([0.0]), {"draws": 10}, "at least 99 draws"),
    ]:
        with pytest.raises(sr.SumruleError, match=words):
            sr.calibrate(model, **options)


def test_the_ranks_are_plotted():
    figure = sr.calibrate(coin(TOSSES), simulations=20, seed=1).plot()
    assert {ax.get_title() or ax.get_title("left") for ax in figure.axes} == {"theta", "log likelihood"}
