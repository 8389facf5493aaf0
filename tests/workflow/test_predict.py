import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from worked_models import LINE, LINE_STAN, TOSSES, coin, group_means, line, own_skill, unknown_mean

import sumrule as sr
from sumrule.workflow import batches
from sumrule.workflow.predictive import _quantiles

FOUR_ERRORS = 4 / np.sqrt(4000)  # In standard deviations.
X, Y = np.array([1.0, 2.0, 4.0, 7.0]), np.array([1.0, 3.0, 4.0, 8.0])


def flat(post, name):
    draws = post.draws(name)
    return draws.reshape(-1, *draws.shape[2:])


def slope_model(predictor):
    @sr.model
    def slope(x, y=None):
        sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(0, 10)) * predictor(x), 1), observed=y)

    return slope


@pytest.fixture(scope="module")
def fitted_line():
    return sr.infer(line(**LINE), seed=1)


def test_a_forecast_averages_over_the_unknowns(fitted_line):
    y = fitted_line.predict(x=0.75, seed=1)["y"]
    assert (y.shape, y.mean(), y.sd()) == ((), approx(1.284297, abs=1e-5), approx(0.350091, abs=1e-5))
    assert y.pdf([0.8, 1.25, 1.8]) == approx([0.444483, 1.134156, 0.382830], abs=1e-3)


def test_the_density_is_the_average_of_the_conditional_ones():
    post = sr.infer(line(**LINE), method="nuts", seed=1)
    centres = flat(post, "a0")[:, None] + flat(post, "a1")[:, None] * [2.0, 3.0]
    prediction = post.predict(x=[2.0, 3.0], seed=1)
    assert prediction["y"].pdf(3.0) == approx(stats.norm(centres, 0.25).pdf(3.0).mean(axis=0))
    assert prediction["y"][1].cdf(3.0) == approx(stats.norm(centres[:, 1], 0.25).cdf(3.0).mean())
    assert prediction["y"].sd() == approx(np.sqrt(centres.var(axis=0) + 0.25**2))
    assert np.array_equal(prediction.draws("a1"), post.draws("a1"))
    assert np.std(flat(prediction, "y") - centres) == approx(0.25, rel=FOUR_ERRORS)


def test_without_inputs_the_fitted_outcomes_are_drawn_again():
    tosses = sr.infer(coin(TOSSES), seed=1).predict(seed=1)["tosses"]
    assert tosses.mean() == approx([2 / 3] * 10)
    assert tosses[0].probabilities() == approx({0: 1 / 3, 1: 2 / 3})


def test_a_new_level_gets_one_draw_for_all_its_rows():
    prediction = sr.infer(group_means(["b", "a", "b"], [3.0, -1.0, 5.0]), seed=1).predict(
        group=["new", "a", "new"], seed=1
    )
    y = flat(prediction, "y")
    assert y.mean(axis=0) == approx([0, -0.8, 0], abs=0.15)
    assert np.corrcoef(y[:, 0], y[:, 2])[0, 1] == approx(0.8, abs=0.04)
    assert prediction["a"].sel("new").sd() == approx(2, rel=FOUR_ERRORS)
    assert "New levels of group, each with one draw from the population for all its rows: new" in prediction.explain()


@sr.model
def noisy(x, y=None, family=sr.Normal):
    b = sr.sample("b", sr.Normal(0, 10))
    own = sr.sample("own", family(b * x, 1))
    sr.sample("y", sr.Normal(own, 1), observed=y)


def test_a_row_s_own_unknown_is_drawn_afresh_even_at_the_fitted_length():
    prediction = sr.infer(noisy(X, Y), seed=1).predict(x=X, seed=1)
    assert np.std(flat(prediction, "own") - flat(prediction, "b")[:, None] * X) == approx(1, rel=FOUR_ERRORS)


def test_supplied_outcomes_are_kept_and_inform_only_their_own_row():
    post = sr.infer(noisy(X, Y), seed=1)
    prediction = post.predict(x=[1.0, 1.0], y=[9.0, None], seed=1)
    b = flat(post, "b")
    assert np.array_equal(flat(prediction, "b"), b)
    assert (flat(prediction, "y")[:, 0] == 9).all()
    assert prediction["y"].mean() == approx([9, b.mean()], abs=2 * FOUR_ERRORS)
    errors = flat(prediction, "own") - np.column_stack([(b + 9) / 2, b])
    assert (errors.mean(axis=0), errors.std(axis=0)) == (
        approx([0, 0], abs=FOUR_ERRORS),
        approx([0.5**0.5, 1], rel=0.05),
    )


def test_supplied_outcomes_inform_an_unknown_that_algebra_cannot_remove():
    @sr.model
    def counts(y):
        sr.sample("y", sr.Poisson(log_rate=sr.sample("own", sr.Normal(0, 1), shape=len(y))), observed=y)

    own = flat(sr.infer(counts([1]), seed=1, draws=250).predict(y=[6], seed=1), "own")
    grid = np.linspace(-5, 5, 1001)
    weights = stats.norm.pdf(grid) * stats.poisson.pmf(6, np.exp(grid))
    mean = np.average(grid, weights=weights)
    assert own.mean() == approx(mean, abs=0.06)
    assert own.std() == approx(np.sqrt(np.average((grid - mean) ** 2, weights=weights)), rel=0.1)


def test_a_supplied_outcome_tells_which_component_its_row_is_from():
    @sr.model
    def mixture(y):
        z = sr.sample("z", sr.Bernoulli(0.5), shape=len(y))
        sr.sample("y", sr.Normal(2.0 * z, 1), observed=y)

    z = sr.infer(mixture([0.0]), seed=1).predict(y=[1.0, 2.0], seed=1)["z"]
    assert z.mean() == approx([0.5, 1 / (1 + np.exp(-2))], abs=FOUR_ERRORS / 2)


@pytest.mark.parametrize("container", [np.array, pd.Series, pl.Series])
@pytest.mark.parametrize(
    "centre", [lambda x: x.mean(), np.median, np.nanmax, lambda x: float(np.min(x)), lambda x: x[0]]
)
def test_a_reduction_over_rows_keeps_its_fitted_value(container, centre):
    post = sr.infer(slope_model(lambda x: x - centre(x))(container(X), Y), seed=1)
    expected = post["b"].mean() * (np.array([-10.0, 20.0]) - centre(X))
    assert post.predict(x=container([-10.0, 20.0]), seed=1)["y"].mean() == approx(expected)


@pytest.mark.parametrize(
    "predictor",
    [
        lambda x: x - x.sum() / len(x),
        lambda x: x.rank(),
        lambda x: x.sub(x.to_list()[-1]),
        lambda x: stats.zscore(np.array(x)),
    ],
)
def test_any_other_use_of_all_the_rows_is_refused(predictor):
    post = sr.infer(slope_model(predictor)(pd.Series(X), Y), seed=1)
    with pytest.raises(sr.ModelError, match="change what the model says of the fitted rows of y"):
        post.predict(x=[0.0, 20.0])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, dict])
def test_columns_are_matched_by_label(table):
    @sr.model
    def sales(data):
        b = sr.sample("b", sr.Normal([2, 5], 1e-6))
        sr.sample("y", sr.Normal(b[0] * data["tv"] + b[1] * data["radio"], 1), observed=data["y"])

    post = sr.infer(sales(table({"tv": X, "radio": X, "y": Y})), seed=1)
    assert post.predict(data=table({"radio": [1.0], "tv": [10.0]}), seed=1)["y"].mean() == approx([25], abs=1e-4)
    with pytest.raises(sr.DataError, match="radio"):
        post.predict(data=table({"raido": [1.0], "tv": [10.0]}))


def test_a_table_that_is_used_as_a_matrix_is_matched_by_label():
    @sr.model
    def sales(inputs, y=None):
        sr.sample("y", sr.Normal(inputs @ sr.sample("b", sr.Normal([2, 5], 1e-6)), 1), observed=y)

    post = sr.infer(sales(pd.DataFrame({"tv": X, "radio": Y}), Y), seed=1)
    assert post.predict(inputs=pd.DataFrame({"radio": [1.0], "tv": [10.0]}))["y"].mean() == approx([25], abs=1e-4)


@sr.model
def local_level(y):
    def step(level, y_t):
        level = sr.sample("level", sr.Normal(level, 1))
        sr.sample("y", sr.Normal(level, 0.5), observed=y_t)
        return level, None

    sr.scan(step, 0.0, y)


@sr.model
def summed_steps(y):
    level = sr.track("level", np.cumsum(sr.sample("step", sr.Normal(0, 1), shape=len(y))))
    sr.sample("y", sr.Normal(level, 0.5), observed=y)


@pytest.mark.parametrize("model", [local_level, summed_steps])
def test_a_forecast_continues_a_series_and_a_prediction_begins_one(model):
    post = sr.infer(model(Y), seed=1)
    forecast, steps = post.forecast(y=[None] * 3, seed=1), np.arange(1, 4)
    moves = flat(forecast, "level") - flat(post, "level")[:, -1:]
    assert (moves.mean(axis=0), moves.var(axis=0)) == (approx([0] * 3, abs=0.12), approx(steps, rel=0.1))
    assert np.std(flat(forecast, "y") - flat(forecast, "level")) == approx(0.5, rel=FOUR_ERRORS)
    anew = post.predict(y=[None] * 3, seed=1)["y"]
    assert (anew.mean(), anew.sd()) == (approx([0] * 3, abs=0.12), approx(np.sqrt(steps + 0.25), rel=0.05))


def test_a_forecast_feeds_its_own_draws_back():
    @sr.model
    def branching(y):
        rate = sr.sample("rate", sr.Gamma(1e6, 2e6))
        sr.scan(lambda last, y_t: (sr.sample("y", sr.Poisson(1 + rate * last), observed=y_t), None), 0, y)

    y = flat(sr.infer(branching([1, 3, 10]), seed=1).forecast(y=[None] * 2, seed=1), "y")
    assert y.mean(axis=0) == approx([6, 4], abs=0.16)
    assert np.cov(y.T)[0, 1] == approx(3, abs=0.45)


@pytest.mark.parametrize("centred", [True, False])
def test_a_gaussian_process_is_conditioned_on_its_fitted_values(centred):
    def kernel(x):
        return np.exp(-0.5 * (x[:, None] - x[None, :]) ** 2 / 4) + 1e-6 * np.eye(len(x))

    @sr.model
    def process(x, y=None):
        if centred:
            f = sr.sample("f", sr.MultivariateNormal(0, kernel(x)))
        else:
            f = np.linalg.cholesky(kernel(x)) @ sr.sample("z", sr.Normal(0, 1), shape=len(x))
        sr.sample("y", sr.Normal(f, 0.5), observed=y)

    both = kernel(np.append(X, 3.0)) + 0.25 * np.eye(5)
    weights = np.linalg.solve(both[:4, :4], both[:4, 4])
    y = sr.infer(process(X, Y), seed=1).predict(x=3.0, seed=1)["y"]
    assert (y.mean(), y.sd()) == approx((weights @ Y, np.sqrt(both[4, 4] - weights @ both[:4, 4])), abs=0.04)


def test_a_count_of_rows_follows_them():
    @sr.model
    def counted(n, x, y=None):
        sr.sample("y", sr.Normal(sr.sample("own", sr.Normal(0, 1), shape=n) + x, 1), observed=y)

    post = sr.infer(counted(4, X, Y), seed=1)
    assert post.predict(x=[5.0], seed=1)["y"].mean() == approx([5], abs=FOUR_ERRORS)
    assert post.predict(n=2, x=[5.0, 6.0]).draws("y").shape == (4, 1000, 2)


def test_named_outcomes_are_predicted_by_name():
    @sr.model
    def weather(x, sky):
        p = sr.sample("p", sr.Dirichlet([1, 1]))
        sr.sample("sky", sr.Categorical(p, states=["sun", "rain"]), observed=sky)

    sky = sr.infer(weather([0.0] * 3, ["sun", "sun", "rain"]), seed=1).predict(x=0.0, seed=1)["sky"]
    assert sky.probabilities() == approx({"sun": 0.6, "rain": 0.4}, abs=0.02)


def test_blocks_of_rows_agree_with_the_whole(monkeypatch):
    monkeypatch.setattr(batches, "VALUES_AT_ONCE", 4000)
    x = np.arange(11.0)
    prediction = sr.infer(noisy(X, Y), seed=1, draws=100).predict(x=x, seed=1)
    summary, part = prediction.summary("y"), prediction["y"][[10, 0]]
    y, own = flat(prediction, "y"), flat(prediction, "own")
    assert [row["q95"] for row in summary.values()] == approx(np.quantile(y, 0.95, axis=0))
    assert part.mean() == approx(own[:, [10, 0]].mean(axis=0))
    assert part.pdf(2.0) == approx(stats.norm(own[:, [10, 0]], 1).pdf(2).mean(axis=0))
    noise = np.column_stack([y - own, own - flat(prediction, "b")[:, None] * x])
    assert np.abs(np.cov(noise.T) - np.eye(22)).max() < 0.3


def test_a_seed_repeats_and_another_does_not(fitted_line):
    first, second, third = (fitted_line.predict(x=[1.0], seed=seed).draws("y") for seed in (1, 1, 2))
    assert np.array_equal(first, second)
    assert not np.array_equal(first, third)


@pytest.mark.parametrize(
    ("inputs", "complaint"),
    [
        ({"xx": [1.0]}, "Did you mean 'x'"),
        ({"x": np.ones((3, 1))}, r"fitted with shape \(3,\)"),
        ({"x": [1.0, 2.0], "y": [1.0, 2.0, 3.0]}, "y has 3 new rows, but x has 2"),
        ({"y": [1.0, 2.0]}, "lack x"),
        ({"x": [1.0, np.nan]}, r"(?s)x\[4\] is missing.*counted after the fitted ones, from 3"),
        ({"x": ["one"]}, "'one'"),
        ({"x": [1.0], "seed": -1}, "seed must be"),
    ],
)
def test_bad_inputs_are_refused(fitted_line, inputs, complaint):
    with pytest.raises(sr.DataError, match=complaint):
        fitted_line.predict(**inputs)


def test_a_forecast_needs_rows():
    with pytest.raises(sr.DataError, match=r"forecast\(y=\[None\]"):
        sr.infer(unknown_mean([1.0])).forecast()


def test_rows_may_be_given_by_their_gaps_alone():
    assert sr.infer(own_skill([1.0, 2.0]), seed=1).predict(d=[None] * 3).draws("phi").shape == (4, 1000, 3)


def test_a_stan_program_reruns_its_generated_quantities():
    post = sr.infer(sr.from_stan(code=LINE_STAN, data=LINE | {"sigma_e": 0.25, "new_x": 0.0}), seed=1)
    prediction = post.predict(new_x=2.0, seed=1)
    errors = flat(prediction, "y_pred") - flat(post, "alpha") @ [1, 2]
    assert (errors.mean(), errors.std()) == approx((0, 0.25), abs=FOUR_ERRORS / 4)
    assert prediction["y"].mean() == approx(np.polyval(post["alpha"].mean()[::-1], LINE["x"]), abs=0.02)
    with pytest.raises(sr.DataError, match="Did you mean 'new_x'"):
        post.predict(newx=1)


def test_a_stan_program_refuses_new_sizes_and_new_scales():
    code = """data { int N; vector[N] x; vector[N] y; } transformed data { vector[N] z = x - mean(x); }
    parameters { vector[N] b; } model { b ~ normal(0, 1); y ~ normal(b .* z, 1); }"""
    post = sr.infer(sr.from_stan(code=code, data={"N": 4, "x": X, "y": Y}), seed=1)
    with pytest.raises(sr.DataError, match=r"b was fitted with size \[4\]"):
        post.predict(N=1, x=[1], y=[1])
    with pytest.raises(sr.ModelError, match="The new x would change this mean"):
        post.predict(x=X + 1)


def test_no_rows_give_an_empty_prediction(fitted_line):
    prediction = fitted_line.predict(x=[])
    assert (prediction.draws("y").shape, prediction["y"].mean().shape) == ((4, 1000, 0), (0,))
    assert "a1" in str(prediction)


def test_a_number_of_trials_may_change():
    @sr.model
    def trials(n, k=None):
        sr.sample("k", sr.Binomial(n, sr.sample("p", sr.Beta(1, 1))), observed=k)

    post = sr.infer(trials(10, 7))
    assert post.predict(n=2)["k"].pdf([0, 1, 2]) == approx(stats.betabinom(2, 8, 4).pmf([0, 1, 2]))
    assert post.predict(n=[3, 30])["k"].mean() == approx([2, 20])


def test_reductions_over_levels_keep_their_fitted_values():
    @sr.model
    def regions(region, size, y=None):
        region = sr.factor("region", region)
        size, z = region.per_level(size), sr.sample("z", sr.Normal(0, 1), over=region)
        a = sr.track("a", size - size.mean() + z - z.mean(), over=region)
        sr.sample("y", sr.Normal(a[region], 1), observed=y)

    post = sr.infer(regions(list("abab"), [1, 3, 1, 3], Y), seed=1)
    prediction = post.predict(region=["c", "a"], size=[10, 1], seed=1)
    assert flat(prediction, "a")[:, :2] == approx(flat(post, "a"))
    assert prediction["y"][0].mean() == approx(8 - flat(post, "z").mean(), abs=FOUR_ERRORS)


def test_new_levels_of_two_factors():
    @sr.model
    def crossed(g, h, y=None):
        g, h = sr.factor("g", g), sr.factor("h", h)
        sr.sample("y", sr.Normal(sr.sample("a", sr.Normal(0, 3), over=(g, h))[g, h], 1), observed=y)

    prediction = sr.infer(crossed(list("aabb"), list("xyxy"), Y), seed=1).predict(g=["c", "b"], h=["z", "y"], seed=1)
    assert prediction["y"].mean() == approx([0, 7.2], abs=3 * FOUR_ERRORS)
    assert (prediction["a"].shape, "afresh" in prediction.explain()) == ((3, 3), False)


def test_an_observed_factor_names_its_predictions():
    @sr.model
    def graded(x, grade):
        grade = sr.factor("grade", grade, levels=["low", "middle", "high"])
        sr.sample("grade", sr.OrderedLogistic(sr.sample("b", sr.Normal(0, 1)) * x, [-1, 1]), observed=grade)

    grade = sr.infer(graded(X, ["low", "middle", "high", "high"]), seed=1).predict(x=0, seed=1)["grade"]
    assert grade.probabilities() == approx({"low": 0.268941, "middle": 0.462117, "high": 0.268941}, abs=1e-6)


def test_a_part_of_a_normal_row_informs_the_rest():
    @sr.model
    def pairs(y):
        centre = sr.sample("centre", sr.Normal(0, 1e-3), shape=2)
        sr.sample("y", sr.MultivariateNormal(centre, [[1, 0.8], [0.8, 1]]), observed=y)

    y = sr.infer(pairs([[1, 2]]), seed=1).predict(y=[[1, None], [None, None]], seed=1)["y"]
    assert y.mean().ravel() == approx([1, 0.8, 0, 0], abs=FOUR_ERRORS)


def test_hidden_states_continue_and_heed_later_readings():
    @sr.model
    def hidden(y):
        def step(z, reading):
            z = sr.sample("z", sr.Categorical(sr.array([[0.9, 0.1], [0.2, 0.8]])[z]))
            sr.sample("y", sr.Normal(20.0 * z, 1), observed=reading)
            return z, None

        sr.scan(step, 0, y)

    post = sr.infer(hidden([0, 20, 20]), seed=1)
    assert post.forecast(y=[None] * 2, seed=1)["z"].mean() == approx([0.8, 0.66], abs=FOUR_ERRORS / 2)
    assert post.forecast(y=[None, 0], seed=1)["z"].mean() == approx([16 / 34, 0], abs=FOUR_ERRORS / 2)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 21, 400])
def test_a_table_s_quantiles_are_numpy_s(count):
    rows, levels = np.random.default_rng(count).normal(size=(30, count)).round(1), np.array([0.05, 0.5, 0.95])
    assert np.allclose(_quantiles(rows.copy(), levels * (count - 1)), np.quantile(rows, levels, axis=1))


def test_a_forecast_continues_a_state_that_depends_on_the_unknowns():
    @sr.model
    def smoothed(x, y):
        share = sr.sample("share", sr.Beta(2, 2))

        def step(level, row):
            seen = sr.sample("y", sr.Normal(level + row[0], 1), observed=row[1])
            return level + share * (seen - level), None

        sr.scan(step, 0.0, (x, y))

    x, y = [0.5, -1.0, 2.0], [3.0, 1.0, 6.0]
    post = sr.infer(smoothed(x, y), seed=1)
    future = post.forecast(x=[10.0, -20.0], y=[None] * 2, seed=1).draws("y")
    share, level = post.draws("share"), 0.0
    for seen in y:
        level = level + share * (seen - level)
    noise = np.array([future[..., 0] - level - 10, future[..., 1] - level - share * (future[..., 0] - level) + 20])
    assert np.abs(noise.mean(axis=(1, 2))).max() < 4 / share.size**0.5
    assert np.abs(noise.std(axis=(1, 2)) - 1).max() < 4 / (2 * share.size) ** 0.5


def test_outcomes_of_equal_length_may_part_ways():
    @sr.model
    def two_studies(x, y, u, v):
        b = sr.sample("b", sr.Normal(0, 1))
        sr.sample("y", sr.Normal(b * x, 1), observed=y)
        sr.sample("v", sr.Normal(-b * u, 1), observed=v)

    post = sr.infer(two_studies(X, Y, -X, Y), seed=1)
    b, found = post["b"].mean(), post.predict(x=[1.0, 2.0], u=[1.0, 2.0, 3.0], seed=1)
    assert found["y"].mean() == approx(b * np.array([1, 2]), abs=0.03)
    assert found["v"].mean() == approx(-b * np.array([1, 2, 3]), abs=0.03)
    assert post.predict(x=[1.0, 2.0], seed=1)["y"].shape == (2,)
    with pytest.raises(sr.DataError, match="y has 3 new rows, but x has 2"):
        post.predict(x=[1.0, 2.0], y=[1.0, 2.0, 3.0], u=[1.0])
