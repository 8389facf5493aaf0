import datetime
import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from worked_models import LINE, TOSSES, coin, line, unknown_mean

import sumrule as sr
from sumrule.files import archive

SAMPLES = Path(__file__).with_name("saved")
STAN = """
data { int N; vector[N] y; tuple(real, array[2] int) extra; }
transformed data { real shift = normal_rng(0, 1); }
parameters { real m; real<lower=0> s; simplex[3] w; }
model { m ~ normal(1e6, 1); s ~ lognormal(0, 1); w ~ dirichlet([2, 3, 4]'); y ~ student_t(5, m - 1e6, s); }
generated quantities { real shifted = shift + m + extra.2[2]; int count = poisson_rng(s); }
"""


@sr.model
def shops(shop, sales=None):
    shop = sr.factor("shop", shop)
    weather = sr.sample("weather", sr.Categorical([0.7, 0.3], states=["dry", "wet"]))
    scale = sr.sample("scale", sr.HalfNormal(1))
    level = sr.sample("level", sr.Normal(0, scale), over=shop)
    sr.track("size", np.exp(level), over=shop)
    sr.sample("sales", sr.Normal(level[shop] - weather, 1), observed=sales)


SHOPS = {"shop": pd.Series(["b", "a", "b", "c"]), "sales": [0.5, -1.0, None, 2.0]}


def stan_model():
    return sr.from_stan(code=STAN, data={"N": 4, "y": [0.1, -0.4, 0.9, 0.3], "extra": (0.5, [1, 2])}, seed=3)


def assert_same(loaded, post):
    assert loaded.names == post.names
    for name in post:
        assert loaded.draws(name).tobytes() == post.draws(name).tobytes()
        assert loaded[name].levels == post[name].levels
        assert loaded[name].mean() == approx(post[name].mean(), rel=1e-12)
    assert (loaded.method, loaded.explain(), loaded.diagnostics) == (post.method, post.explain(), post.diagnostics)
    assert repr(loaded) == repr(post)
    assert loaded.summary().to_frame().equals(post.summary().to_frame())
    assert {k: x.tobytes() for k, x in loaded.stats.items()} == {k: x.tobytes() for k, x in post.stats.items()}
    assert loaded.log_evidence() == post.log_evidence()


@pytest.mark.parametrize(
    ("function", "data", "method"),
    [(coin, {"tosses": TOSSES}, "exact"), (line, LINE, "quadrature"), (shops, SHOPS, "nuts"), (None, None, "nuts")],
)
def test_a_loaded_fit_is_the_same_with_or_without_its_model(tmp_path, function, data, method):
    post = sr.infer(function(**data) if function else stan_model(), method=method, seed=1)
    post.loo()
    post = post.derive(one=lambda: 1.0)
    post.save(tmp_path / "first")
    sr.load(tmp_path / "first").save(tmp_path / "second")
    assert_same(sr.load(tmp_path / "second"), post)
    loaded = sr.load(tmp_path / "second", model=function)
    assert_same(loaded, post)
    assert loaded.loo().pointwise == approx(post.loo().pointwise)
    assert dict(loaded.sensitivity()) == dict(post.sensitivity())


def test_without_its_model_a_fit_answers_what_draws_can(tmp_path):
    post = sr.infer(coin(TOSSES), seed=1)
    post.save(tmp_path / "fit")
    alone, whole = sr.load(tmp_path / "fit"), sr.load(tmp_path / "fit", model=coin)
    assert whole["theta"].pdf(0.6) == post["theta"].pdf(0.6)
    assert whole.prob(lambda theta: theta > 0.5) == post.prob(lambda theta: theta > 0.5)
    assert alone.prob(lambda theta: theta > 0.5).value == (post.draws("theta") > 0.5).mean()
    assert sr.compare({"alone": alone, "post": post}).probability["alone"] == approx(0.5)
    for call in (alone.kfold, alone.sensitivity):
        with pytest.raises(sr.ModelError, match=r"sr.load\(path, model=coin\)"):
            call()


def test_a_changed_model_is_refused(tmp_path):
    sr.infer(unknown_mean([1.0, 2.0]), seed=1).save(tmp_path / "fit")

    def changed(scale=1, name="m", extra=False):
        def model(y):
            m = sr.sample(name, sr.Normal(0, scale))
            sr.sample("y", sr.Normal(m, 1), observed=y)
            if extra:
                sr.add_log_density("penalty", -(m**2))

        return sr.model(model)

    assert sr.load(tmp_path / "fit", model=changed())["m"].mean() == approx(1)
    for model, message in [
        (changed(scale=1.001), "m has changed"),
        (changed(name="mu"), "the fit has no mu"),
        (changed(extra=True), "only one of them has penalty"),
        (line, "only one of them takes x"),
        ("unknown_mean", "must be the function unknown_mean"),
    ]:
        with pytest.raises(sr.ModelError, match=message):
            sr.load(tmp_path / "fit", model=model)


def test_an_argument_that_is_not_data_is_given_again(tmp_path):
    @sr.model
    def with_prior(prior, y):
        sr.sample("y", sr.Normal(sr.sample("m", prior), 1), observed=y)

    model = with_prior(sr.Normal(0, 1), [3.0])
    with pytest.warns(sr.SumruleWarning, match="which prior is not"):
        sr.infer(model, seed=1).save(tmp_path / "fit")
    with pytest.raises(sr.DataError, match="does not hold prior"):
        sr.load(tmp_path / "fit", model=with_prior)
    assert sr.load(tmp_path / "fit", model=model)["m"].mean() == approx(1.5)


DAY = datetime.date(2020, 2, 29)
KINDS = pd.Categorical(["low", "high", None], ["low", "high"], ordered=True)


@pytest.mark.parametrize(
    "value",
    [
        [1, 2.5, None, float("inf"), "é\n", (True, 2**70), {3: [DAY]}],
        np.array([["a", None]], object),
        np.array(["2020-01-01"], "datetime64[D]"),
        np.ma.masked_array([1, 2], [False, True]),
        pd.Series(KINDS, [7, 8, 9], name="kind"),
        pd.DataFrame({"x": [1.0, np.nan, 3], "kind": KINDS, 4: list("abc"), "on": pd.to_datetime([DAY] * 3)}),
        pl.Series("n", [1, None]),
        pl.DataFrame({"x": [1.5], "on": [DAY], "kind": pl.Series(["b"], dtype=pl.Enum(["b", "a"]))}),
    ],
)
def test_data_comes_back_in_its_container(tmp_path, value):
    archive.write(tmp_path / "file", lambda writer: {"value": writer.encode(value)})
    reader = archive.Reader(tmp_path / "file")
    found = reader.decode(reader.index["value"])
    assert (type(found), repr(found)) == (type(value), repr(value))


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))


def test_bad_files(tmp_path):
    good, bad = SAMPLES / "stan-1.fit", tmp_path / "bad"
    whole = good.read_bytes()
    flipped = whole[:400] + bytes([whole[400] ^ 1]) + whole[401:]
    for content in [b"", whole[:3], whole[: len(whole) // 2], whole[:-1], flipped]:
        bad.write_bytes(content)
        with pytest.raises(sr.DataError, match="truncated or damaged"):
            sr.load(bad)
    np.savez(tmp_path / "other.npz", x=[1])
    for path, message in [
        (__file__, "not a saved fit"),
        (tmp_path / "other.npz", "not a saved fit"),
        (tmp_path / "none", "Cannot read"),
    ]:
        with pytest.raises(sr.DataError, match=message):
            sr.load(path)
    for changes, message in [({"version": 2}, "format version 2.*\n.*upgrade"), ({"shape": [9, 9]}, "damaged")]:
        rewritten(good, bad, lambda name, x, c=changes: json.dumps(json.loads(x) | c) if name == "fit.json" else x)
        with pytest.raises(sr.DataError, match=message):
            sr.load(bad)
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    rewritten(good, bad, lambda name, x: x if name == "fit.json" else (tmp_path / "pickled.npy").read_bytes())
    with pytest.raises(sr.DataError, match="Object arrays cannot be loaded"):
        sr.load(bad)


@pytest.mark.parametrize("key", ["name", "code", "seed"])
def test_a_stan_fit_that_lacks_part_of_its_model_is_refused(tmp_path, key):
    with zipfile.ZipFile(SAMPLES / "stan-1.fit") as whole, zipfile.ZipFile(tmp_path / "a.fit", "w") as damaged:
        index = json.loads(whole.read("fit.json"))
        del index["model"][key]
        for name in whole.namelist():
            damaged.writestr(name, json.dumps(index) if name == "fit.json" else whole.read(name))
    with pytest.raises(sr.DataError, match="damaged"):
        sr.load(tmp_path / "a.fit")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    post, path = sr.infer(coin(TOSSES), seed=1), tmp_path / "fit"
    path.write_text("old")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(sr.DataError, match="No space left"):
        post.save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with pytest.raises(sr.DataError, match="Cannot write"):
        post.save(tmp_path / "no" / "fit")


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_files_of_format_1_still_open():
    """Never write these files again: they stand for those that users have. Add new ones for a new format."""
    alone, whole = sr.load(SAMPLES / "python-1.fit"), sr.load(SAMPLES / "python-1.fit", model=shops)
    assert alone.names == ["weather", "scale", "level", "size", "sales_missing"]
    assert alone["level"].levels == (("a", "b", "c"),) and list(alone["weather"].probabilities()) == ["dry", "wet"]
    assert alone.draws("size") == approx(np.exp(alone.draws("level")))
    assert "level[c]" in repr(alone) and len(alone.loo().pointwise) == 3
    assert whole.model.arguments["sales"] == SHOPS["sales"]
    stan = sr.load(SAMPLES / "stan-1.fit")
    assert (stan.method, stan.draws("w").shape, stan.diagnostics.ok) == ("nuts", (2, 50, 3), False)
    assert stan.draws("w").sum(axis=2) == approx(1, abs=1e-15)
    assert stan.model.source == STAN and stan.model.dim == 4


def test_datatree_works_in_arviz():
    from arviz_stats.base import array_stats

    post = sr.infer(shops(**SHOPS), method="nuts", seed=1)
    tree = post.to_datatree()
    assert tree.posterior["level"].dims == ("chain", "draw", "shop")
    assert np.array_equal(tree.posterior["level"].sel(shop="c"), post.draws("level")[..., 2])
    assert tree.observed_data["sales"].values == approx([0.5, -1, np.nan, 2], nan_ok=True)
    assert tree.sample_stats["diverging"].dtype == bool and {"lp", "energy", "tree_depth"} < set(tree.sample_stats)
    elpd, _, _ = array_stats.loo(tree.log_likelihood["sales"].values, chain_axis=0, draw_axis=1)
    with pytest.warns(sr.SumruleWarning, match="Pareto k"):
        assert post.loo(refits=0, integrate=False).pointwise == approx(elpd)
    stan = sr.load(SAMPLES / "stan-1.fit").to_datatree()
    assert stan.log_likelihood["y"].shape == (2, 50, 4) and list(stan.observed_data["y"]["y_dim_0"]) == [1, 2, 3, 4]
    assert set(sr.load(SAMPLES / "python-1.fit").to_datatree().children) <= {"posterior", "sample_stats"}


def test_datatree_keeps_outcomes_apart_from_unknowns():
    for stage, result in (
        ("posterior", sr.infer(line(**LINE), seed=1).predict(seed=1)),
        ("prior", sr.prior(line(**LINE))),
    ):
        tree = result.to_datatree()
        assert list(tree[stage].data_vars) == ["a0", "a1"]
        assert np.array_equal(tree[f"{stage}_predictive"]["y"], result.draws("y"))
        assert tree["observed_data"]["y"].values == approx(LINE["y"])


def test_datatree_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(sr.SumruleError, match=r"sumrule\[arviz\]"):
        sr.infer(coin(TOSSES)).to_datatree()


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_a_saved_fit_is_whole(tmp_path, method):
    post = sr.infer(line(**LINE), method=method, seed=1)
    post.save(tmp_path / "line.fit")
    loaded = sr.load(tmp_path / "line.fit", model=line)
    assert np.array_equal(loaded.draws("a1"), post.draws("a1"))
    for ask in (lambda fit: fit.predict(x=[2.0], seed=3), lambda fit: fit.update(x=[2.0], y=[3.0], seed=3)):
        again, first = ask(loaded), ask(post)
        assert again.method == first.method and all(np.array_equal(again.draws(x), first.draws(x)) for x in first)
    assert loaded.predict(x=2.0, seed=3)["y"].pdf(3.0) == post.predict(x=2.0, seed=3)["y"].pdf(3.0)
    assert repr(loaded.check(seed=1)) == repr(post.check(seed=1))


def test_predictions_and_priors_are_saved_as_draws(tmp_path):
    for result in (sr.infer(shops(**SHOPS), seed=1).predict(shop=["a", "new"], seed=1), sr.prior(line(**LINE), seed=1)):
        result.save(tmp_path / "draws")
        loaded = sr.load(tmp_path / "draws")
        assert repr(loaded) == repr(result) and all(np.array_equal(loaded.draws(x), result.draws(x)) for x in result)
        assert "posterior" in loaded.to_datatree().children
        with pytest.raises(sr.ModelError, match="holds draws"):
            loaded.predict()
        with pytest.raises(sr.InferenceError, match="loo needs a fit"):
            result.loo()


def test_a_loaded_fit_predicts_new_levels(tmp_path):
    loaded = sr.load(SAMPLES / "python-1.fit", model=shops)
    assert loaded.predict(shop=["c", "new"], seed=1).draws("sales").shape == (2, 50, 2)
    later = loaded.update(shop=["aa"], sales=[1.0], seed=1)
    later.save(tmp_path / "fit")
    assert sr.load(tmp_path / "fit", model=shops).model.levels == {"shop": ("a", "b", "c", "aa")}


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")
@pytest.mark.parametrize("method", ["importance", "smc", "metropolis", "laplace", "advi", "pathfinder"])
def test_every_method_is_cross_validated_and_saved(tmp_path, method):
    post = sr.infer(unknown_mean([1.0, 2.0, 3.0]), method=method, rewrite=False, seed=1)
    assert post.loo().value == approx(-5.021672, abs=0.25)
    post.save(tmp_path / "fit")
    loaded = sr.load(tmp_path / "fit")
    assert (repr(loaded), loaded.explain(), loaded.loo().value) == (repr(post), post.explain(), post.loo().value)
