import numpy as np
import pandas as pd
import pytest
from pytest import approx
from worked_models import LINE, LINE_STAN, MEASUREMENTS, TOSSES, coin, group_means, line, own_skill, screening

import sumrule as sr
from sumrule.posterior import routes


def test_toss_by_toss_equals_one_fit():
    post = sr.infer(coin([]))
    for toss in TOSSES:
        post = post.update(tosses=[toss])
    assert post["theta"].mean() == approx(2 / 3, rel=1e-12)
    assert post.log_evidence().value == approx(-np.log(1320), rel=1e-12)


def test_an_exact_update_does_not_visit_the_old_rows(monkeypatch):
    post, fits, run = sr.infer(coin([1])), [], routes.run
    monkeypatch.setattr(routes, "run", lambda *args, **options: fits.append(1) or run(*args, **options))
    for _ in range(50):
        post = post.update(tosses=0)
    assert not fits
    assert (post["theta"].mean(), len(fits)) == (approx(2 / 53), 1)


def test_updates_of_one_fit_do_not_disturb_each_other():
    stem = sr.infer(coin([])).update(tosses=[1])
    heads, tails = stem.update(tosses=[1]), stem.update(tosses=[0, 0])
    assert [post["theta"].mean() for post in (tails, stem, heads)] == approx([2 / 5, 2 / 3, 3 / 4])


def test_without_conjugacy_it_equals_one_fit():
    post = sr.infer(own_skill(MEASUREMENTS[:2]), seed=1).update(d=MEASUREMENTS[2:], seed=1)
    assert post["mu"].mean() == approx(9.598535, abs=1e-4)


@pytest.mark.parametrize("container", [list, pd.Series, lambda x: pd.Series(x, dtype="category")])
def test_new_levels_are_appended(container):
    post = sr.infer(group_means(container(["b"]), [3.0])).update(group=["a", "b"], y=[-1.0, 5.0])
    assert post["a"].levels == (("b", "a"),)
    assert post["a"].mean() == approx([8 / 2.25, -0.8])


def test_single_values_become_rows():
    @sr.model
    def trials(n, k):
        sr.sample("k", sr.Binomial(n, sr.sample("p", sr.Beta(1, 1))), observed=k)

    assert sr.infer(trials(10, 7)).update(n=10, k=3).update(n=5, k=5)["p"].mean() == approx(16 / 27)
    assert sr.infer(screening(1)).update(positive=1)["ill"].mean() == approx(0.0081 / (0.0081 + 0.99 * 0.0025))


def test_a_reduction_is_taken_over_all_the_rows():
    @sr.model
    def centred(data):
        sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(0, 1)) * (data.x - data.x.mean()), 1), observed=data.y)

    data = pd.DataFrame(LINE)
    post = sr.infer(centred(data[:1])).update(data=data[2:]).update(data=data[1:2][["y", "x"]])
    assert post["b"].mean() == approx(sr.infer(centred(data))["b"].mean())


def test_a_sampler_keeps_its_options_and_starts_where_it_ended(monkeypatch):
    post, starts, run = sr.infer(line(**LINE), method="nuts", draws=600, seed=1), [], routes.run
    monkeypatch.setattr(routes, "run", lambda *args, **options: starts.append(options["init"]) or run(*args, **options))
    updated = post.update(x=[0.9], y=[1.5], seed=1)
    assert (updated.method, updated.draws("a1").shape) == ("nuts", (4, 600))
    assert [start["a1"] for start in starts[0]] == post.draws("a1")[:, -1].tolist()
    monkeypatch.undo()
    found, whole = updated.expect(lambda a1: a1), sr.infer(line([*LINE["x"], 0.9], [*LINE["y"], 1.5]))
    assert found.value == approx(whole["a1"].mean(), abs=4 * found.error)


def test_refit_replaces_arguments():
    assert sr.infer(coin(TOSSES)).refit(a=3.0)["theta"].mean() == approx(10 / 14)
    post = sr.infer(sr.from_stan(code=LINE_STAN, data=LINE | {"sigma_e": 0.25, "new_x": 0.0}))
    assert post.refit(sigma_e=0.5)["alpha"].sd() == approx(2 * post["alpha"].sd())
    with pytest.raises(sr.ModelError, match="refit"):
        post.update(y=[1.0])


def test_bad_rows_are_refused_at_once():
    post = sr.infer(coin([1])).update(tosses=[0])
    with pytest.raises(sr.DataError, match=r"tosses\[2\]"):
        post.update(tosses=[2])
    with pytest.raises(sr.DataError, match="Did you mean 'tosses'"):
        post.update(toses=[1])
    with pytest.raises(sr.DataError, match="lack y"):
        sr.infer(group_means(["a", "b"], [1.0, 2.0])).update(group=["a"])


def test_a_prior_cannot_change_from_row_to_row():
    @sr.model
    def tossed(y, a=1.0):
        sr.sample("y", sr.Bernoulli(sr.sample("theta", sr.Beta(a, 1))), observed=y)

    post = sr.infer(tossed([1, 0, 1]))
    assert post.update(y=[1], a=1.0)["theta"].mean() == approx(4 / 6)
    with pytest.raises(sr.DataError, match="A new a would give each row its own theta"):
        post.update(y=[1], a=2.0)


def test_one_observation_counts_once():
    @sr.model
    def arms(a, b):
        sr.sample("a", sr.Bernoulli(sr.sample("p", sr.Beta(1, 1))), observed=a)
        sr.sample("b", sr.Bernoulli(sr.sample("q", sr.Beta(1, 1))), observed=b)

    post = sr.infer(arms([1, 0], [1, 1])).update(a=[1, 1], b=0)
    assert (post["p"].mean(), post["q"].mean()) == approx((4 / 6, 3 / 5))


def test_rows_that_do_not_match_are_not_broadcast():
    post = sr.infer(group_means(["b"], [3.0]))
    with pytest.raises(sr.DataError, match="The new rows lack group"):
        post.update(y=[1.0])
    with pytest.raises(sr.DataError, match="group has 2 new rows, but y has 3"):
        post.update(group=["a", "b"], y=[1.0, 2.0, 3.0])


def test_a_fit_without_data_gains_no_missing_row():
    post = sr.infer(coin(None)).update(tosses=[0, 1, 1])
    assert post.names == ["theta"] and post["theta"].mean() == approx(3 / 5)


@pytest.mark.parametrize(
    "fitted, again",
    [(["7", "X"], 7), ([7, 8], "7"), (pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02"])), "2024-01-01")],
)
def test_a_label_is_the_same_level_as_text_and_as_a_value(fitted, again):
    post = sr.infer(group_means(fitted, [3.0, -1.0]))
    assert post.predict(group=[again], seed=1)["y"].mean() == approx([3 / 1.25], abs=0.06)
    later = post.update(group=[again], y=[5.0])
    assert later["a"].mean() == approx([8 / 2.25, -0.8])
    assert later.refit(y=[3.0, -1.0, 5.0])["a"].shape == (2,)


def test_do_matches_values_to_levels_by_label():
    post = sr.infer(group_means(["a", "b"], [3.0, -1.0]))
    for values in ({"b": 2, "a": 1}, pd.Series([2, 1], index=["b", "a"]), pd.Series([1, 2])):
        assert post.do(a=values)["a"].mean() == approx([1, 2])
    for values, message in ({"a": 1}, "no value for b"), ({"a": 1, "c": 2}, "no level 'c'"):
        with pytest.raises(sr.DataError, match=message):
            post.do(a=values)


def test_a_gap_needs_no_censoring():
    @sr.model
    def survival(t, alive):
        sr.sample("t", sr.Exponential(sr.sample("rate", sr.Gamma(2, 1))), observed=t, censored=alive)

    post = sr.infer(survival([1.0, 2.0], [0, 1]), seed=1)  # The rate is Gamma(3, 4).
    assert post.predict(t=[None], seed=1)["t"].cdf(1.0) == approx([1 - 0.8**3], abs=0.02)


def test_a_forecast_of_one_known_step():
    @sr.model
    def level(y):
        sr.sample("y", sr.Normal(np.cumsum(sr.sample("step", sr.Normal(0, 1), shape=len(y))), 1), observed=y)

    assert sr.infer(level([2.0]), seed=1).forecast(y=[5.0], seed=1)["step"].mean() == approx([2.0], abs=0.06)


@pytest.mark.parametrize("flipped", [False, True])
def test_censoring_may_begin_with_an_update(flipped):
    @sr.model
    def waits(y, flags=None):
        censored = 1 - flags if flipped and flags is not None else flags
        sr.sample("y", sr.Exponential(sr.sample("rate", sr.Gamma(2, 1))), observed=y, censored=censored)

    post = sr.infer(waits([1.0, 2.0])).update(y=[3.0, 4.0], flags=[not flipped, flipped])
    assert post["rate"].mean() == approx(5 / 11, rel=1e-5)
