"""Shapes, labels, gaps and storage."""

import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from edge_cases.fronts import ROUTES, assert_marginal, assert_moments, fit, stan
from numpy.testing import assert_allclose, assert_array_equal

import sumrule as sr


@sr.model
def line(x, y):
    sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(0, 1)) * x, 1), observed=y)


@sr.model
def level(y, shape=None):
    sr.sample("y", sr.Normal(sr.sample("m", sr.Normal(0, 1)), 1), shape=shape, observed=y)


def test_a_column_never_meets_a_flat_vector():
    flat, column = np.array([1.0, 2, 3]), np.array([[1.0], [2], [3]])
    for x, y in (flat, column), (column, flat):
        with pytest.raises(sr.SumruleError, match=r"(?s)(?=.*\(3, 1\))(?=.*\(3,( 3)?\))"):
            line(x, y)
    with pytest.raises(sr.SumruleError, match=r"(?s)(?=.*\(4,\))(?=.*\(3,\))"):
        level([1, 2, 3, 4], shape=3)
    for y in column, [1, 2, 3, 4]:
        with pytest.raises(sr.DataError, match="y"):
            stan("y ~ normal(m, 1);", "real m;", "vector[3] y;", {"y": y})
    assert_marginal(fit(line(flat, flat)), "b", 14 / 15, 0.25819888974716113)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order(frame):
    @sr.model
    def sales(spend, y=None):
        b = sr.sample("b", sr.Normal([2, 5], 1e-6))
        sr.sample("y", sr.Normal(spend @ b, 1e-3), observed=y)

    post = fit(sales(frame({"tv": [1.0, 0], "radio": [0.0, 1]}), [2, 5]))
    assert_allclose(post.predict(spend=frame({"radio": [1.0], "tv": [10.0]}), seed=1)["y"].mean(), [25], atol=0.01)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_numeric_levels_stay_in_numeric_order(container):
    @sr.model
    def grouped(group):
        sr.sample("a", sr.Normal(0, 1), over=sr.factor("group", group))

    names = grouped(container([3, -1, 10, -3, 0, -2, 2])).element_names("a")
    assert names == [f"a[{k}]" for k in (-3, -2, -1, 0, 2, 3, 10)]


@sr.model
def counts(k):
    sr.sample("k", sr.Poisson(sr.sample("rate", sr.Gamma(2, 1))), observed=k)


def stan_counts(k):
    return stan("rate ~ gamma(2, 1); k ~ poisson(rate);", "real<lower=0> rate;", "array[3] int k;", {"k": k})


@pytest.mark.parametrize(("build", "first"), [(counts, 0), (stan_counts, 1)])
def test_fractional_counts(build, first):
    with pytest.raises(sr.DataError, match=rf"k\[{first}\] is 0\.4"):
        build([0.4, 1.9, 3.0])
    assert_marginal(fit(build([1.0, 3.0, 3.0])), "rate", 2.25, 0.75)


def test_fractional_counts_that_arrive_later():
    post = fit(counts([1, 3, 3]))
    for method in post.update, post.refit, post.predict:
        with pytest.raises(sr.DataError, match=r"0\.4"):
            method(k=[0.4])


GAPS = {
    "None": [1, None, 3],
    "NaN": np.array([1, np.nan, 3]),
    "masked": np.ma.array([1, 99, 3], mask=[0, 1, 0]),
    "objects": np.array([1, None, 3], object),
    "pandas": pd.Series([1, None, 3]),
    "nullable": pd.Series([1, None, 3], dtype="Int64"),
    "Polars": pl.Series([1, None, 3]),
}


def assert_gap_filled(post):
    assert_marginal(post, "m", 4 / 3, 0.57735026918962576)
    assert_moments(post.draws("y_missing"), 4 / 3, 1.1547005383792515)


@pytest.mark.parametrize("name", GAPS)
def test_a_missing_outcome_in_each_container(name):
    assert_gap_filled(fit(level(GAPS[name])))
    assert_gap_filled(fit(level([1.0])).refit(y=GAPS[name], seed=1))
    assert_gap_filled(fit(level([1.0])).update(y=GAPS[name][1:], seed=1))
    assert fit(counts(GAPS[name])).draws("k_missing").dtype.kind == "i"


@pytest.mark.parametrize("route", ROUTES)
def test_a_missing_outcome_on_each_route(route):
    assert_gap_filled(fit(level(GAPS["None"]), route))


@pytest.mark.parametrize("route", ROUTES)
def test_empty_and_single_stan_data(tmp_path, route):
    (path := tmp_path / "data.json").write_text(json.dumps({"X": [], "k": [], "one": [2]}))
    declared = "matrix[0, 1] X; array[0] int k; array[1] int one;"
    shapes = "array[4] int n = {rows(X), cols(X), size(k), one[1]};"
    for data in path, {"X": np.zeros((0, 1)), "k": np.array([]), "one": np.array([2])}:
        model = stan("b ~ normal(1, 2); k ~ bernoulli_logit(X * b);", "vector[1] b;", declared, data, generated=shapes)
        assert_marginal(post := fit(model, route), "b", 1, 2)
        assert post.draws("n")[0, 0].tolist() == [0, 1, 0, 2]
    assert_marginal(fit(level([]), route), "m", 0, 1)


def test_stored_draws_keep_every_bit(tmp_path):
    post = fit(stan("x ~ normal(1e6, 1); w ~ dirichlet([1, 2, 3]');", "real x; simplex[3] w;"))
    post.save(tmp_path / "fit")
    loaded = sr.load(tmp_path / "fit")
    for name in "xw":
        assert_array_equal(loaded.draws(name), post.draws(name))
    assert_allclose(loaded.derive(total=lambda w: w.sum()).draws("total"), 1, rtol=1e-14)
    assert math.isclose(loaded["x"].sd(), 1, rel_tol=0.1)
