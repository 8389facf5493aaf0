import numpy as np
import pytest
from pytest import approx
from scipy import stats
from worked_models import TOSSES, coin, unknown_mean

import sumrule as sr
from sumrule.compiler import graph, native
from sumrule.workflow import batches
from sumrule.workflow.plans import Outcome
from sumrule.workflow.statistics import defaults

FOUR_ERRORS = 4 / np.sqrt(4000)  # In standard deviations.
COUNTS = """data { int N; array[N] int y; } parameters { real<lower=0> rate; }
model { rate ~ gamma(2, 1); %s } generated quantities { array[N] int y_rep = poisson_rng(rep_vector(rate, N)); }"""


@pytest.mark.parametrize(("a", "before", "after"), [(1, 0.727273, 0.632685), (50, 0.003507, 0.034271)])
def test_the_heads_of_the_coin(a, before, after):
    model = coin(TOSSES, a=a)
    for source, expected in ((sr.prior(model, seed=1), before), (sr.infer(model, seed=1), after)):
        heads = source.check({"heads": np.sum}, seed=1)["tosses", "heads"]
        assert heads.observed == 7
        assert heads.p_lower == approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / 4000))


def test_the_defaults_catch_a_prior_at_odds_with_the_data():
    assert sr.prior(coin(TOSSES), seed=1).check(seed=1).ok
    report = sr.prior(coin(TOSSES, a=500), seed=1).check(seed=1)
    assert not report.ok
    assert "The sum of tosses is 7" in str(report)


@sr.model
def poisson(y):
    sr.sample("y", sr.Poisson(sr.sample("rate", sr.Gamma(2, 1))), observed=y)


def test_the_defaults_catch_too_many_zeros_and_a_heavy_tail(monkeypatch):
    monkeypatch.setattr(batches, "VALUES_AT_ONCE", 2**17)
    rng = np.random.default_rng(0)
    y = rng.poisson(3, 200)
    assert sr.infer(poisson(y), seed=1).check(seed=1).ok
    report = sr.infer(poisson(y * (rng.random(200) < 0.7)), seed=1).check(seed=1)
    assert (report.ok, report["y", "zeros"].p_upper) == (False, 0)
    report = sr.infer(unknown_mean(np.append(rng.normal(size=99), 9)), seed=1).check(seed=1)
    assert (report.ok, report["y", "max"].p_upper) == (False, 0)
    assert report["y", "sum"].observed == approx(100 * report["y", "mean"].observed)


def test_true_models_seldom_fail():
    rng = np.random.default_rng(0)
    data = [rng.normal(rng.normal(), 1, 20) for _ in range(40)]
    assert sum(not sr.prior(unknown_mean(y), draws=250, seed=k).check(seed=k).ok for k, y in enumerate(data)) <= 6


def test_gaps_are_left_out_of_both_sides():
    report = sr.infer(unknown_mean([1.0, None, 3.0]), seed=1).check({"sum": np.sum, "rows": len}, seed=1)
    assert (report["y", "sum"].observed, set(report["y", "rows"].replicated)) == (4, {2})


def test_censored_values_are_completed():
    @sr.model
    def waits(y, censored):
        sr.sample("y", sr.Exponential(sr.sample("rate", sr.Gamma(2, 1))), observed=y, censored=censored)

    y = np.random.default_rng(0).exponential(1, 200)
    report = sr.infer(waits(np.minimum(y, 0.7), y > 0.7), seed=1, draws=100).check(seed=1)
    assert report.ok
    assert report["y", "mean"].observed == approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("likelihood", "replicates"),
    [
        ("y ~ poisson(rate);", None),
        ("y[1] ~ poisson(rate); for (n in 2:N) target += poisson_lpmf(y[n] | rate);", None),
        ("target += sum(y) * log(rate) - N * rate;", {"y": "y_rep"}),
    ],
)
def test_a_stan_program(likelihood, replicates):
    model = sr.from_stan(code=COUNTS % likelihood, data={"N": 3, "y": [1, 4, 2]})
    total = sr.infer(model, seed=1).check(seed=1, replicates=replicates)["y", "sum"]
    assert (total.observed, total.p_lower) == (7, approx(stats.nbinom(9, 4 / 7).cdf(7), abs=FOUR_ERRORS / 2))
    if replicates:
        with pytest.raises(sr.ModelError, match=r"(?s)could be either.*line 2"):
            sr.prior(model)
    else:
        before = sr.prior(model, seed=1).check(seed=1)["y", "sum"]
        assert before.p_lower == approx(stats.nbinom(2, 1 / 4).cdf(7), abs=FOUR_ERRORS / 2)


def test_stan_s_categories_keep_their_numbers():
    code = "data { array[3] int y; } parameters { simplex[3] p; } model { y ~ categorical(p); }"
    prior = sr.prior(sr.from_stan(code=code, data={"y": [3, 3, 1]}), seed=1)
    assert set(prior.draws("y").flat) == {1, 2, 3}
    assert prior.check(seed=1)["y", "count[3]"].observed == 2


def test_the_prior_ignores_the_observations():
    prior = sr.prior(unknown_mean([50.0, None]), seed=1)
    assert (prior["m"].mean(), prior["m"].sd()) == approx((0, 1), abs=1e-9)
    assert prior["y"].sd() == approx([2**0.5] * 2)
    assert np.array_equal(prior.draws("y_missing"), prior.draws("y")[..., 1:])


def test_the_prior_obeys_a_factor():
    @sr.model
    def walled(y):
        x = sr.sample("x", sr.Normal(0, 1))
        sr.add_log_density("wall", np.where(x < 0, -np.inf, 0))
        sr.sample("y", sr.Normal(x, 1), observed=y)

    x = sr.prior(walled(5.0), seed=1).draws("x")
    assert (x.min() >= 0, x.mean()) == (True, approx(0.7978845608, abs=FOUR_ERRORS))


def test_the_prior_obeys_bounds_and_order():
    code = """parameters { ordered[2] x; real<lower=0> s; real z; }
    model { x ~ std_normal(); s ~ std_normal(); z ~ normal(0, s); }"""
    prior = sr.prior(sr.from_stan(code=code), seed=1)
    assert prior["x"].mean() == approx([-0.5641895835, 0.5641895835], abs=FOUR_ERRORS)
    assert (prior["s"].mean(), prior["z"].sd()) == approx((0.7978845608, 1), abs=FOUR_ERRORS)


def test_the_prior_keeps_to_where_the_outcomes_are_defined():
    code = "data { real y; } parameters { real s; } model { s ~ normal(2, 1); y ~ normal(0, s); }"
    s = sr.prior(sr.from_stan(code=code, data={"y": 1}), seed=1).draws("s")
    assert (s.min() > 0, s.mean()) == (True, approx(stats.truncnorm(-2, np.inf, 2).mean(), abs=2 * FOUR_ERRORS))


def test_prior_draws_share_what_they_should():
    @sr.model
    def chain(b):
        a = sr.sample("a", sr.Normal(0, 100))
        sr.sample("c", sr.Normal(sr.sample("b", sr.Normal(a, 1e-4), observed=b), 1e-4))

    prior = sr.prior(chain(3.0), seed=1)
    assert np.std(prior.draws("c") - prior.draws("a")) == approx(1e-4 * 2**0.5, rel=FOUR_ERRORS)


@pytest.mark.parametrize("statement", ["", "target += -log(s);"])
def test_an_improper_prior_is_refused(statement):
    code = "data { real y; } parameters { real<lower=0> s; } model { %s y ~ normal(0, s); }"
    with pytest.raises(sr.InferenceError, match="improper"):
        sr.prior(sr.from_stan(code=code % statement, data={"y": 1}), seed=1, draws=200)


def test_bad_statistics_are_refused():
    post = sr.infer(coin(TOSSES))
    with pytest.raises(sr.DataError, match="must map names to functions"):
        post.check(np.sum)
    with pytest.raises(sr.ModelError, match="'all' must give one number"):
        post.check({"all": np.sort})
    with pytest.raises(KeyError, match="Did you mean 'tosses, sum'"):
        post.check()["toses", "sum"]


@pytest.mark.parametrize("length", [32, 33, 64, 95])
def test_the_extremes_may_lie_anywhere(length):
    x, rows = graph.variable("x", [length]), np.vstack([np.eye(length), -np.eye(length), np.diag([np.nan] * length)])
    found = dict(defaults(Outcome("y", x, x, np.ones(length, bool)), x, 0))
    nodes = [found["min"], found["max"]]
    for values in native.compile_function([x], nodes).rows(len(rows), [rows]), native.evaluate_rows(nodes, {x: rows}):
        np.testing.assert_array_equal(values, [rows.min(axis=1), rows.max(axis=1)])
