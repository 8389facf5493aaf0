import functools
import gc
import os
import pickle
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from pytest import approx
from worked_models import TOSSES, coin

import sumrule as sr
from sumrule.compiler.graph import core
from sumrule.compiler.llvm import cache
from sumrule.frontend.stan import checker

REGRESSION = """
data { int N; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> s; }
model { a ~ normal(0, 5); b ~ normal(0, 5); s ~ exponential(1); y ~ normal(a + b * x, s); }
generated quantities { real next = normal_rng(a + b, s); }
"""


def rows(seed, count=20):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return {"x": x, "y": 1 + x + rng.normal(size=count)}


def stan(seed):
    return sr.from_stan(code=REGRESSION, data={"N": 20, **rows(seed)})


def local_model():
    """No other process can import it."""

    @sr.model
    def regression(x, y=None):
        a, b = (sr.sample(name, sr.Normal(0, 5)) for name in "ab")
        sr.sample("y", sr.Normal(a + b * x, sr.sample("s", sr.Exponential(1))), observed=y)

    return regression


def assert_same(found, expected):
    assert (found.method, found.names, found.diagnostics.ok) == (expected.method, expected.names, True)
    for name in expected.names:
        assert np.array_equal(found.draws(name), expected.draws(name))
        assert np.array_equal(found[name].mean(), expected[name].mean())


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("options", [{}, {"method": "nuts", "rewrite": False, "keep_warmup": True}])
def test_fits_come_back_whole_from_another_process(processes, options):
    models = [local_model()(**rows(0)), stan(1)]
    results = sr.infer_many(models, processes, seed=5, **options)
    for k, (model, found) in enumerate(zip(models, results, strict=True)):
        expected = sr.infer(model, seed=5 + k, progress=False, **options)
        assert_same(found, expected)
        assert found.model is model
        assert found["s"].quantile(0.9) == expected["s"].quantile(0.9)
        assert found.prob(lambda b: b > 1) == expected.prob(lambda b: b > 1)
        assert found.log_evidence() == expected.log_evidence()
        assert repr(found) == repr(expected)
        assert found.loo().value == approx(expected.loo().value)
        if options:
            assert np.array_equal(found.warmup.draws("s"), expected.warmup.draws("s"))
    line = results[0]
    assert line.predict(x=[2.0], seed=1)["y"].mean() == approx(line["a"].mean() + 2 * line["b"].mean(), abs=0.05)
    assert line.update(**rows(2), seed=1)["b"].sd() < line["b"].sd()


def test_a_posterior_can_be_pickled(tmp_path):
    post = sr.infer(coin(TOSSES), seed=1).derive(odds=lambda theta: theta / (1 - theta))
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(post))))
    assert_same(again, post)
    assert repr(again) == repr(post)
    again.save(tmp_path / "coin.fit")
    assert sr.load(tmp_path / "coin.fit").summary()["theta"]["q5"] == approx(post["theta"].quantile(0.05))


@pytest.mark.parametrize("is_remote", [False, True])
def test_each_fault_fails_alone(processes, is_remote):
    regression = local_model()
    improper = sr.from_stan(code="parameters { real x; } model { }")
    models = [functools.partial(coin, [0, 2]), coin(TOSSES), improper, lambda: 1 / 0, "text", regression(**rows(0))]
    with pytest.warns(sr.SumruleWarning, match=r"4 of 6 fits ended with an error \(0, 2, 3, 4\)"):
        results = sr.infer_many(models, processes if is_remote else None)
    kinds = [sr.DataError, sr.Posterior, sr.InferenceError, sr.InferenceError, sr.ModelError, sr.Posterior]
    assert all(map(isinstance, results, kinds))
    assert "tosses[1] is 2" in str(results[0])
    assert results[1]["theta"].mean() == approx(8 / 12)


def test_a_model_that_cannot_travel_fails_alone(processes):
    with pytest.warns(sr.SumruleWarning, match="cannot be sent"):
        _, post = sr.infer_many([functools.partial(coin, threading.Lock()), coin(TOSSES)], processes)
    assert post.method == "exact"


def test_what_a_worker_would_keep_to_itself_comes_back(processes):
    code = "parameters { real m; } model { m ~ normal(0, 1); } generated quantities { real<lower=0> z = m; }"
    with pytest.warns(sr.SumruleWarning, match=r"(?s)SystemExit: 3.*\(1\). The first: z could not be computed"):
        _, post = sr.infer_many([functools.partial(sys.exit, 3), sr.from_stan(code=code)], processes, draws=10)
    assert np.isnan(post.draws("z")).any()


def test_a_warning_about_a_program_comes_back_from_a_worker(processes):
    code = "data { int n; } parameters { real m; } model { m ~ normal(n / 2, 1); }"
    with pytest.warns(sr.SumruleWarning, match="another process.*division of two integers"):
        sr.infer_many([functools.partial(_ignoring_warnings, sr.from_stan, code=code, data={"n": 3})], processes)


def _ignoring_warnings(function, **arguments):
    """A forked worker has this process's filters, under which a warning is an error."""
    with warnings.catch_warnings(action="ignore"):
        return function(**arguments)


@pytest.mark.parametrize("progress", [True, False])
def test_the_progress_bar_counts_fits(progress, monkeypatch, capsys):
    monkeypatch.setattr("sumrule.inference.scheduling._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    sr.infer_many([coin(TOSSES)] * 3, progress=progress)
    assert ("2 of 3 fits" in capsys.readouterr().err) == progress


def test_the_garbage_collector_is_left_as_it_was(monkeypatch):
    monkeypatch.setattr("sumrule.workflow.many._WORTH_SETTING_ASIDE", 1)
    before = gc.get_freeze_count()
    with pytest.raises(SystemExit):
        sr.infer_many([coin(TOSSES), sys.exit])
    assert gc.get_freeze_count() == before


def test_an_executor_that_is_shut_down_is_refused():
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(sr.InferenceError, match="shut down"):
        sr.infer_many([coin(TOSSES)], pool)


@sr.model
def plane(x, y):
    b, s = sr.sample("b", sr.Normal(1, 2), shape=x.shape[1]), sr.sample("s", sr.Exponential(1))
    sr.sample("y", sr.Normal(x @ b, s), observed=y)


def test_data_sets_that_differ_in_values_lengths_gaps_and_rank_each_get_their_own_answer():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    gappy, mostly_zero = np.where(np.arange(30) % 7, y, np.nan), x * [1, 0, 1e-4]
    cases = [(x, y), (x, 9 * y[::-1]), (x[:2], y[:2]), (x, gappy), (x[:, [0, 0, 1]], y), (mostly_zero, y), (x, y)]
    scales = np.exp(np.linspace(-22, 5, 1500))
    for k, post in enumerate(sr.infer_many([plane(*case) for case in cases], seed=2)):
        x, y = cases[k]
        assert_same(post, sr.infer(plane(x, y), seed=2 + k))
        x, y = x[~np.isnan(y)], y[~np.isnan(y)]
        values, vectors = np.linalg.eigh(4 * x @ x.T)
        variances, residual = np.where(values > 1e-12, values, 0) + scales[:, None] ** 2, (y - x.sum(1)) @ vectors
        weights = np.exp(-(residual**2 / variances + np.log(variances)).sum(1) / 2 - scales) * scales
        weights /= weights.sum()
        assert post["s"].mean() == approx(weights @ scales, rel=1e-6)
        assert post["b"].mean() == approx(1 + 4 * weights @ (residual / variances) @ vectors.T @ x, rel=1e-5)


@sr.model
def logistic(x, y, group):
    b = sr.sample("b", sr.Normal(0, 2), shape=4)
    sr.sample("y", sr.Bernoulli(logit=x @ b), observed=y)


@sr.model
def hierarchical(x, y, group):
    group, b = sr.factor("group", group), sr.sample("b", sr.Normal(0, 2), shape=4)
    a = sr.sample("a", sr.Normal(0, sr.sample("tau", sr.HalfNormal(1))), over=group)
    sr.sample("y", sr.Bernoulli(logit=a[group] + x @ b), observed=y)


@pytest.mark.parametrize("model", [logistic, hierarchical])
def test_sampled_models_that_differ_in_their_data_compile_once(model, monkeypatch):
    def bound(count):
        rng = np.random.default_rng(count)
        return model(rng.normal(size=(count, 4)), rng.integers(2, size=count), rng.integers(6, size=count))

    sr.infer_many([bound(100)], method="nuts", seed=1)
    monkeypatch.setattr(cache, "fetch", None)
    assert all(post.diagnostics.ok for post in sr.infer_many([bound(101), bound(130)], method="nuts", seed=1))


def test_bad_calls_are_refused_before_any_fit():
    for arguments, words in [({"executor": 2}, "Executor"), ({"draw": 5}, "draws"), ({"method": "nut"}, "nuts")]:
        with pytest.raises(sr.InferenceError, match=words):
            sr.infer_many([coin(TOSSES)], **arguments)
    with pytest.raises(sr.ModelError, match="list of models"):
        sr.infer_many(coin(TOSSES))
    assert sr.infer_many([]) == []


def test_threads_give_the_same_draws():
    makers = [functools.partial(stan, k) if k % 2 else functools.partial(local_model(), **rows(k)) for k in range(6)]
    interval, limit = sys.getswitchinterval(), sys.getrecursionlimit()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            for options in ({}, {"method": "nuts", "rewrite": False}):
                together = sr.infer_many(makers, pool, seed=1, **options)
                for found, expected in zip(together, sr.infer_many(makers, seed=1, **options), strict=True):
                    assert_same(found, expected)
    finally:
        sys.setswitchinterval(interval)
    assert sys.getrecursionlimit() == limit


def test_other_data_are_not_compiled_or_parsed_again_and_leave_nothing_behind(monkeypatch):
    def fit(seeds):
        for options in ({}, {"method": "nuts", "rewrite": False}):
            for post in sr.infer_many([functools.partial(stan, k) for k in seeds], seed=1, **options):
                post.draws("next")
        del post
        gc.collect()
        gc.collect()
        return len(core._interned)

    before = fit([0])
    monkeypatch.setattr(cache, "fetch", None)
    monkeypatch.setattr(checker, "parse", None)
    assert fit([1, 2, 3]) <= before + 5


def test_kfold_runs_a_local_model_in_another_process(processes):
    post = sr.infer(local_model()(**rows(0)), seed=1)
    assert np.array_equal(post.kfold(2, executor=processes).pointwise, post.kfold(2).pointwise)


def test_dask_survives_the_death_of_a_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    regression, mark = local_model(), tmp_path / "died"

    def fatal():
        if not mark.exists():
            mark.touch()
            time.sleep(0.05)
            os._exit(1)
        return regression(**rows(9))

    models = [stan(0), regression(**rows(1)), stan(2), fatal, regression(**rows(4)), stan(5)]
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path), "silence_logs": 50}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        cluster.get_client() as client,
    ):
        results = sr.infer_many(models, client.get_executor(), seed=3)
    assert mark.exists()
    for found, expected in zip(results, sr.infer_many(models, seed=3), strict=True):
        assert_same(found, expected)
