import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats
from worked_models import LINE, MEASUREMENTS, equal_skill, group_means, line, own_skill, unknown_mean

import sumrule as sr
from sumrule.workflow.stacking import stacking_weights


@pytest.mark.parametrize("rewrite", [False, True])
def test_evidence_after_nuts_is_within_its_stated_error(rewrite):
    evidence = sr.infer(line(**LINE), method="nuts", rewrite=rewrite, seed=1).log_evidence()
    assert evidence.error < 0.02
    assert evidence.value == approx(-1.291675, abs=4 * evidence.error + 1e-5)


def test_evidence_of_a_stan_program_keeps_every_constant():
    code = """parameters { real<lower=0> s; real<lower=0, upper=1> p; }
              model { s ~ cauchy(0, 5); p ~ beta(1, 1); 2 ~ binomial(10, p); }"""
    evidence = sr.infer(sr.from_stan(code=code), method="nuts", rewrite=False, seed=1).log_evidence()
    assert evidence.value == approx(-2.3978952727983705, abs=4 * evidence.error)


def test_model_comparison():
    fits = {"equal": sr.infer(equal_skill(MEASUREMENTS), seed=1), "own": sr.infer(own_skill(MEASUREMENTS), seed=1)}
    found = sr.compare(fits)
    assert found.probability["own"] == approx(1 / (1 + np.exp(-8.15317028)), abs=1e-6)
    assert found.best == "own" and found.ok
    gaps = found.elpd["equal"].pointwise - found.elpd["own"].pointwise
    assert (found.difference["equal"].value, found.difference["equal"].error) == approx(
        (gaps.sum(), gaps.std() * 7**0.5)
    )
    assert [row.split()[0] for row in repr(found).splitlines()[1:]] == ["elpd", "own", "equal"]


@sr.model
def flat_mean(y):
    sr.sample("y", sr.Normal(sr.sample("m", sr.Flat()), 1), observed=y)


def test_refusals():
    y = [0.1, 0.5, -0.3, 0.2, 0.9]
    proper = sr.infer(unknown_mean(y), seed=1)
    found = sr.compare({"proper": proper, "flat": sr.infer(flat_mean(y), seed=1)})
    assert "There are no probabilities" in repr(found)
    with pytest.raises(sr.InferenceError, match=r"flat: .*improper"):
        found.probability["flat"]
    for other, message in [(y[:4], "5 units and 4"), ([*y[:4], 1.0], "number 5 is 0.9 in one and 1 in")]:
        with pytest.raises(sr.DataError, match=f"different data.*{message}"):
            sr.compare({"a": proper, "b": sr.infer(unknown_mean(other), seed=1)})
    with pytest.raises(sr.DataError, match="mapping from names to fits"):
        sr.compare([proper])


@sr.model
def waits(y, family=sr.Exponential, censored=None):
    sr.sample("y", family(sr.sample("rate", sr.Gamma(2, 2))), observed=y, censored=censored)


def test_scores_on_different_scales_are_refused(tmp_path):
    y = [1, 2, 1, 3, 2, 1]
    sr.infer(waits(y, censored=[0, 0, 0, 1, 0, 0]), seed=1).save(tmp_path / "cut.fit")
    plain, cut = sr.infer(waits(y), seed=1), sr.load(tmp_path / "cut.fit")
    with pytest.raises(sr.DataError, match=r"number 4, which is 3, has a density in a but is censored \(greater"):
        sr.compare({"a": plain, "b": cut})
    with pytest.raises(sr.DataError, match="has a density in a but has a probability mass in b"):
        sr.compare({"a": plain, "b": sr.infer(waits(y, sr.Poisson), seed=1)})
    limited = sr.infer(waits(y, lambda rate: sr.Censored(sr.Exponential(rate), upper=3)), seed=1)
    assert sr.compare({"a": limited, "b": cut}).weight.keys() == {"a", "b"}


@pytest.mark.parametrize("kfold", [None, 2])
def test_levels_are_matched_by_name(kfold):
    group, y = list("bccab"), [1.0, 5.0, 6.0, -2.0, 1.5]
    updated = sr.infer(group_means(group[:3], y[:3]), seed=1).update(group=group[3:], y=y[3:], seed=1)
    found = sr.compare({"whole": sr.infer(group_means(group, y), seed=1), "updated": updated}, by="group", kfold=kfold)
    assert found.elpd["updated"].levels == ["a", "b", "c"]
    assert found.elpd["updated"].pointwise == approx(found.elpd["whole"].pointwise, abs=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_stacking_reaches_the_optimum(seed):
    rng = np.random.default_rng(seed)
    pointwise = stats.norm.logpdf(rng.standard_t(3, (60, 1)), rng.normal(size=2 + seed), rng.uniform(0.5, 3, 2 + seed))
    weights = stacking_weights(pointwise)
    slopes = (np.exp(pointwise) / (np.exp(pointwise) @ weights)[:, None]).mean(axis=0)
    assert weights.sum() == approx(1) and (weights >= 0).all()
    assert slopes[weights > 0] == approx(1, abs=1e-6) and (slopes < 1 + 1e-6).all()  # Which only the optimum has.
    search = optimize.minimize(lambda x: -np.log(np.exp(pointwise) @ special.softmax(x)).sum(), np.zeros(2 + seed))
    assert weights == approx(special.softmax(search.x), abs=2e-3)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_comparison_matches_arviz_on_the_same_draws():
    arviz_stats = pytest.importorskip("arviz_stats.loo.compare")
    y = np.random.default_rng(0).normal(0, np.tile([1, 1, 1, 4], 10))

    @sr.model
    def centred(y, scale):
        sr.sample("y", sr.Normal(sr.sample("m", sr.Normal(0, 3)), scale), observed=y)

    fits = {f"sd {scale}": sr.infer(centred(y, scale), draws=250, seed=1) for scale in (1.5, 4, 30)}
    ours = sr.compare(fits)
    unrounded = {"round_to": "none"} if "round_to" in inspect.signature(arviz_stats.compare).parameters else {}
    theirs = arviz_stats.compare({name: fit.to_datatree() for name, fit in fits.items()}, **unrounded)
    assert sum(weight > 0.03 for weight in ours.weight.values()) > 1
    for name in fits:
        assert ours.weight[name] == approx(theirs["weight"][name], abs=2e-3)
        assert ours.elpd[name].value == approx(theirs["elpd"][name], abs=0.02)
        assert ours.difference[name].error == approx(theirs["dse"][name], abs=0.02)


def test_stacking_at_the_extremes():
    scores = np.random.default_rng(0).normal(-300, 1, (1000, 1))
    assert list(stacking_weights(scores - [20, 0, 1000])) == [0, 1, 0]
    assert stacking_weights(scores - [0, 0, np.inf]) == approx([0.5, 0.5, 0], abs=1e-3)


@sr.model
def level(y=None):
    sr.sample("y", sr.Normal(sr.sample("a0", sr.Normal(0, 1)), 0.25), observed=y)


@sr.model
def steeper(x, y=None):
    sr.sample("y", sr.Normal(sr.sample("a1", sr.Normal(1.8, 0.3)) * x, 0.3), observed=y)


@pytest.mark.parametrize("weighting", ["stacking", "probability"])
def test_predictions_average_over_the_models(weighting):
    fits = {"line": sr.infer(line(**LINE), seed=1), "steeper": sr.infer(steeper(**LINE), seed=1)}
    found = sr.compare(fits)
    weights = found.weight if weighting == "stacking" else found.probability
    mixed, own = (
        found.predict(x=[2.0], weighting=weighting, seed=1),
        {k: fits[k].predict(x=[2.0], seed=2) for k in fits},
    )
    assert mixed.names == ["y"] and "An average over models" in repr(mixed)
    mean = sum(weights[k] * own[k]["y"].mean() for k in fits)
    assert mixed["y"].mean() == approx(mean, abs=0.05)
    assert mixed.draws("y").mean() == approx(mean[0], abs=4 * mixed["y"].sd()[0] / np.sqrt(4000))
    assert mixed["y"].pdf(3.0) == approx(sum(weights[k] * own[k]["y"].pdf(3.0) for k in fits), abs=0.02)
    with pytest.raises(sr.DataError, match="Did you mean 'x'"):
        found.predict(xx=[1.0])


def test_a_model_without_the_inputs_joins_the_average():
    found = sr.compare({"line": sr.infer(line(**LINE), seed=1), "level": sr.infer(level(LINE["y"]), seed=1)})
    assert found.predict(x=[0.3, 0.4], weighting="probability", seed=1).draws("y").shape == (4, 1000, 2)


def test_the_stan_example():
    example = Path(__file__).parents[2] / "examples" / "stan_workflow.py"
    environment = os.environ | {"PYTHONPATH": str(Path(sr.__file__).parents[1])}
    printed = subprocess.run([sys.executable, example], env=environment, check=True, capture_output=True, text=True)
    rows = [line.split() for line in printed.stdout.splitlines() if line]
    assert rows[2][0] == "heavy" and "predictive check" in printed.stdout
    assert float([row for row in rows if row[0] == "y_new"][-1][1]) == approx(5, abs=0.6)
