"""Whole models against densities written out with SciPy."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import special, stats

import sumrule as sr
from sumrule.compiler import graph

norm = stats.norm.logpdf


def draws(model, name, q, count=4000):
    return model.values([name], np.tile(q, (count, 1)), seed=1)[name]


@sr.model
def line(x, y=None):
    """A straight line."""
    a = sr.sample("a", sr.Normal(0, 1))
    b = sr.sample("b", sr.Gamma(2, 1))
    sr.track("total", sr.sample("y", sr.Normal(a + b * x, 0.5), observed=y).sum())


def line_density(q, x, y):
    a, b = q[0], np.exp(q[1])
    return norm(a) + stats.gamma(2).logpdf(b) + q[1] + norm(y, a + b * np.array(x), 0.5).sum()


Q = np.array([0.3, -0.4])


def test_the_function_keeps_its_face():
    assert (line.__name__, line.__doc__, str(inspect.signature(line))) == ("line", "A straight line.", "(x, y=None)")
    assert repr(line([1, 2], [3, 4])) == "<Model line; unknown: a, b; observed: y[2]>"


@pytest.mark.parametrize("container", [list, tuple, np.array, np.ma.array, pd.Series, pl.Series])
def test_containers_are_named_inputs(container):
    model = line(container([0.0, 1.0, 3.0]), container([1.0, 2.0, 2.5]))
    assert model.log_density(Q)[0] == approx(line_density(Q, [0, 1, 3], [1, 2, 2.5]))
    assert {node.attr for node in graph.walk([model.total]) if node.kind is graph.Kind.INPUT} == {"x", "y"}


@pytest.mark.parametrize(
    "y",
    [
        [1, None, 3],
        [1, np.nan, 3],
        [1, pd.NA, 3],
        np.array([1, None, 3]),
        np.ma.array([1, 99, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 3]),
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype=object),
        pl.Series([1, None, 3]),
        pl.Series([1.0, np.nan, 3.0]),
    ],
)
def test_a_missing_outcome_is_left_out_and_drawn(y):
    model = line([0, 1, 3], y)
    assert model.log_density(Q)[0] == approx(line_density(Q, [0, 3], [1, 3]))
    assert list(model.constrain(Q)) == ["a", "b"]
    gap = draws(model, "y_missing", Q)
    assert gap.shape == (4000, 1)
    assert (gap.mean(), gap.std()) == approx((0.3 + np.exp(-0.4), 0.5), abs=0.03)
    assert_allclose(draws(model, "total", Q), 4 + gap[:, 0])


def test_no_rows_and_one_missing_number():
    assert line([], []).log_density(Q)[0] == approx(line_density(Q, [], []))
    assert line(1.0, np.nan).log_density(Q)[0] == approx(line_density(Q, [], []))
    assert draws(line(1.0, np.nan), "y_missing", Q).shape == (4000, 1)


def test_an_outcome_left_at_none_is_drawn_forward():
    model = line([0.0, 1.0])
    assert model.dim == 2
    assert draws(model, "y", Q).mean(axis=0) == approx([0.3, 0.3 + np.exp(-0.4)], abs=0.03)


def test_a_missing_count_stays_whole():
    @sr.model
    def counts(y, exposure):
        sr.sample("y", sr.Poisson(sr.sample("rate", sr.Exponential(1)) * exposure), observed=y)

    model = counts([[2, None], [None, 0]], [1.0, 50.0])
    assert model.log_density([0.0])[0] == approx(-1 + stats.poisson.logpmf([2, 0], [1, 50]).sum())
    gaps = draws(model, "y_missing", [0.0])
    assert gaps.dtype == np.int64
    assert gaps.mean(axis=0) == approx([50, 1], rel=0.06)


def test_a_missing_predictor_with_its_own_model_is_inferred():
    @sr.model
    def imputed(x, y):
        x = sr.sample("x", sr.Exponential(2), observed=x)
        sr.sample("y", sr.Normal(x, 1), observed=y)

    model = imputed([1.0, None], [0.0, 2.0])
    assert model.constrain([np.log(3)])["x_missing"] == approx([3])
    expected = stats.expon(scale=0.5).logpdf([1, 3]).sum() + np.log(3) + norm([0, 2], [1, 3]).sum()
    assert model.log_density([np.log(3)])[0] == approx(expected)


def test_a_gap_that_is_masked_does_no_harm():
    @sr.model
    def masked(x, y):
        b = sr.sample("b", sr.Normal(0, 1))
        sr.sample("y", sr.Normal(np.where(np.isnan(x), b, b * x), 1), observed=np.log(y))

    model = masked([2.0, None, 1.0], [1.0, 1.0, None])
    assert model.log_density([0.5]) == (approx(norm([0.5, 1, 0.5]).sum()), approx([-3]))


def test_rows_missing_in_whole_or_in_part():
    covariance = np.array([[1, 0.5], [0.5, 2]])

    @sr.model
    def pairs(y):
        sr.sample("y", sr.MultivariateNormal(sr.sample("m", sr.Flat(), shape=2), covariance), observed=y)

    density = stats.multivariate_normal(Q, covariance).logpdf
    whole = pairs([[1, 2], [None, None]])
    assert whole.log_density(Q)[0] == approx(density([1, 2]))
    assert_allclose(np.cov(draws(whole, "y_missing", Q).T), covariance, atol=0.12)
    assert pairs([[1, 2], [None, 3]]).log_density(Q)[0] == approx(density([1, 2]) + norm(3, Q[1], np.sqrt(2)))


def test_discrete_variables_that_nothing_observed_depends_on_are_drawn_forward():
    @sr.model
    def weather(wet=None):
        sky = sr.sample("sky", sr.Categorical([0.7, 0.3], states=["sun", "rain"]))
        chances = sr.array([[0.9, 0.1], [0.2, 0.8]])[sky]
        sr.sample("wet", sr.Categorical(chances, states=["no", "yes"]), observed=wet)
        sr.track("raining", sky == "rain")

    model = weather()
    values = model.values(["wet", "raining"], np.zeros((8000, 0)), seed=1)
    assert values["wet"][values["raining"]].mean() == approx(0.8, abs=0.03)
    assert list(model.variable("sky").states) == ["sun", "rain"]
    assert weather("yes").observed[0].value.value == 1
    assert weather(["yes", "no"]).log_density([])[0] == approx(np.log(0.7 * 0.09 + 0.3 * 0.16))


def test_states_that_are_numbers_are_observed_by_name():
    model = sr.model(lambda y: sr.sample("y", sr.Categorical([0.1, 0.2, 0.7], states=[1, 2, 3]), observed=y))
    assert model([1, 2, None, 2]).log_density([])[0] == approx(np.log(0.1 * 0.2 * 0.2))


def test_an_outcome_that_is_read_or_improper_stays_unknown():
    @sr.model
    def chain(x=None, flat=None):
        sr.sample("flat", sr.Flat(), observed=flat)
        sr.sample("y", sr.Normal(sr.sample("x", sr.Normal(0, 1), observed=x), 1), observed=2.0)

    assert list(chain().coordinates) == ["flat", "x"]


def test_censoring():
    @sr.model
    def waits(t, censored):
        sr.sample("t", sr.Exponential(sr.sample("rate", sr.Flat(0))), observed=t, censored=censored)

    wait = stats.expon(scale=0.5)
    expected = np.log(2) + wait.logpdf(1) + wait.logsf(2) + wait.logcdf(3)
    assert waits([1, 2, 3, None], [0, 1, -1, None]).log_density([np.log(2)])[0] == approx(expected)
    assert waits([1, 2], [False, True]).log_density([np.log(2)])[0] == approx(expected - wait.logcdf(3))


TABLE = {"county": ["b", "a", "b"], "uranium": [2.0, 1.0, 2.0], "y": [3.0, -1.0, 5.0]}


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_factors_and_tables(container):
    @sr.model
    def groups(table):
        county = sr.factor("county", table["county"])
        a = sr.sample("a", sr.Normal(county.per_level(table["uranium"]), 2), over=county)
        sr.track("odds", np.exp(a), over=county)
        sr.sample("y", sr.Normal(a[county], 1), observed=table["y"])
        sr.add_log_density("penalty", -(a**2))

    model = groups(container(TABLE))
    expected = norm(Q, [1, 2], 2).sum() + norm(TABLE["y"], Q[[1, 0, 1]]).sum() - Q @ Q
    assert model.log_density(Q)[0] == approx(expected)
    assert model.element_names("odds") == ["odds[a]", "odds[b]"]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_a_table_is_also_a_matrix(container):
    @sr.model
    def regression(table, whole):
        b = sr.sample("b", sr.Normal(0, 1), shape=table.shape[1])
        sr.track("all", table @ b + whole[["y", "uranium"]].to_numpy() @ b + b[0] * whole.y.values + len(whole))

    values = regression(container({"u": [1, 2, 3], "v": [0.5, 0, 1]}), container(TABLE)).constrain([1, 0])
    assert_allclose(values["all"], [10, 3, 16])


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        ([3, -3, 10, -1], (-3, -1, 3, 10)),
        (np.array([2.0, 1.0]), (1, 2)),
        (pd.Series(pd.Categorical(["low", "high"], ["low", "mid", "high"])), ("low", "mid", "high")),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), ("low", "mid", "high")),
        (pl.Series(["low", "high"], dtype=pl.Enum(["low", "mid", "high"])), ("low", "mid", "high")),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ("a", "b")),
        (pd.Series(pd.Categorical([1, 5], [5, 1])), (5, 1)),
        ([True, False], (False, True)),
    ],
)
def test_the_order_of_levels(labels, levels):
    found = []
    sr.model(lambda g: found.append(sr.factor("g", g)))(labels)
    assert found[0].levels == levels
    assert [levels[code] for code in found[0]] == list(labels)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_text_compares_row_by_row(container):
    model = sr.model(lambda sex: sr.track("shift", (sex == "f") * sr.sample("b", sr.Normal(0, 1))))
    assert_array_equal(model(container(["f", "m"])).constrain([2])["shift"], [2, 0])


def test_a_traced_mask_picks_rows_of_a_frame():
    def function(table):
        sr.track("y", table.loc[table.uranium > 1, "y"] + table[table.uranium > 1].y)

    assert_array_equal(sr.model(function)(pd.DataFrame(TABLE)).constrain([])["y"], [6, 10])


def test_other_arguments_pass_through():
    given = {
        "n": 3,
        "flag": True,
        "text": "a",
        "names": ("a",),
        "link": np.exp,
        "shape": (2, 3),
        "ragged": [[1], [2, 3]],
    }
    seen = {}
    sr.model(lambda **options: seen.update(options))(**given)
    assert all(seen[name] is value for name, value in given.items())


def test_a_scan_with_observations_in_its_step():
    @sr.model
    def garch(y):
        mu = sr.sample("mu", sr.Normal(0, 1))
        beta = sr.sample("beta", sr.Beta(1, 1))

        def step(state, y):
            sigma = sr.track("sigma", np.sqrt(1 + 0.2 * state["error"] ** 2 + beta * state["sigma"] ** 2))
            y = sr.sample("y", sr.Normal(mu, sigma), observed=y)
            return {"sigma": sigma, "error": y - mu}, (y, None)

        last, (ys, _) = sr.scan(step, {"error": 0, "sigma": 1}, y)
        sr.track("ends", [last["sigma"], ys[-1]])

    def expected(q, y):
        beta, error, sigma = special.expit(q[1]), 0, 1
        total = norm(q[0]) + np.log(beta * (1 - beta))
        for value in y:
            sigma, error = np.sqrt(1 + 0.2 * error**2 + beta * sigma**2), value - q[0]
            total += norm(error, 0, sigma)
        return total, sigma

    y = np.random.default_rng(0).normal(size=30)
    model = garch(y)
    value, gradient = model.log_density(Q)
    assert value == approx(expected(Q, y)[0])
    assert_allclose(gradient, [(expected(Q + h, y)[0] - expected(Q - h, y)[0]) / 2e-6 for h in 1e-6 * np.eye(2)], 1e-6)
    assert_allclose(model.constrain(Q)["ends"], [expected(Q, y)[1], y[-1]])
    assert garch([1, None, 2]).log_density([*Q, 0.7])[0] == approx(expected(Q, [1, 0.7, 2])[0])
    assert len(graph.walk([garch(np.tile(y, 100)).total])) == len(graph.walk([model.total]))


def test_unknowns_in_nested_scans():
    @sr.model
    def walks(drift):
        def row(start, drift):
            def step(level, drift):
                level = sr.sample("z", sr.Normal(level + drift, 1), shape=2)
                sr.add_log_density("pull", -level[0])
                return level, None

            return sr.scan(step, start, drift)[0] / 2, None

        sr.scan(row, 0.0, drift)

    drift, z = np.arange(6.0).reshape(2, 3), np.random.default_rng(0).normal(size=(2, 3, 2))
    before = np.stack([[[0, 0], *z[0, :2]], [z[0, 2] / 2, *z[1, :2]]])
    model = walks(drift)
    assert_array_equal(model.constrain(z.ravel())["z"], z)
    assert model.log_density(z.ravel())[0] == approx(norm(z, before + drift[..., None]).sum() - z[..., 0].sum())


def test_a_scan_with_no_outcomes_or_no_steps():
    @sr.model
    def level(x, y=None):
        def step(total, row):
            sr.sample("y", sr.Normal(total + row[0], 0.01), observed=row[1])
            return total + row[0], None

        sr.track("end", sr.scan(step, sr.sample("start", sr.Normal(0, 1)), (x, y))[0])

    assert draws(level([1, 2]), "y", [0.5]).mean(axis=0) == approx([1.5, 3.5], abs=0.01)
    assert level([], []).constrain([0.5])["end"] == 0.5


def test_heavy_libraries_are_not_imported():
    script = (
        "import sys, sumrule as sr\n"
        "f = sr.model(lambda y: sr.sample('y', sr.Normal(sr.sample('m', sr.Normal(0, 1)), 1), observed=y))\n"
        "f([1, None]).log_density([0])\n"
        "print(sorted({'scipy', 'pandas', 'narwhals', 'rich', 'lark', 'duckdb'} & set(sys.modules)))"
    )
    folder = Path(sr.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True).stdout == "[]\n"


def test_llvm_is_loaded_only_to_compile():
    script = "import sys, sumrule.cli.main; print('llvmlite' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(sr.__file__).parents[1], capture_output=True)
    assert done.stdout.strip() == b"False"
