import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats
from worked_models import LINE, MEASUREMENTS, equal_skill, line, own_skill, unknown_mean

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


def test_stacking_at_the_extremes():
    scores = np.random.default_rng(0).normal(-300, 1, (1000, 1))
    assert list(stacking_weights(scores - [20, 0, 1000])) == [0, 1, 0]
    assert stacking_weights(scores - [0, 0, np.inf]) == approx([0.5, 0.5, 0], abs=1e-3)
