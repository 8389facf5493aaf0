import numpy as np
import pytest
from arviz_stats.base import array_stats
from pytest import approx
from scipy import stats
from worked_models import unknown_mean

import sumrule as sr


@pytest.mark.parametrize(
    ("family", "lower", "upper", "fixed"),
    [
        (sr.Gamma, 2, 10, {}),
        (sr.Gamma, 1e-6, 1e-2, {}),
        (sr.Gamma, 999, 1001, {}),
        (sr.Normal, 1e6, 1e6 + 0.01, {}),
        (sr.LogNormal, 1e3, 1e9, {}),
        (sr.Beta, 0.001, 0.002, {}),
        (sr.Beta, 0.01, 0.999, {}),
        (sr.InverseGamma, 0.5, 20, {}),
        (sr.Weibull, 100, 3000, {}),
        (sr.Uniform, -3, 5, {}),
        (sr.StudentT, -1, 7, {"df": 3}),
    ],
)
def test_find_prior_gives_the_central_interval(family, lower, upper, fixed):
    found = sr.find_prior(family, lower=lower, upper=upper, mass=0.9, **fixed)
    assert isinstance(found, family)
    assert found.cdf([lower, upper]) == approx([0.05, 0.95], abs=1e-7)


def test_one_end_settles_one_parameter():
    assert sr.find_prior(sr.Exponential, upper=10, mass=0.99).mean() == approx(10 / np.log(100))
    assert sr.find_prior(sr.HalfNormal, lower=0, upper=3).quantile(0.9) == approx(3)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        (sr.Gamma, {"lower": -1, "upper": 2}, "No Gamma was found"),
        (sr.Gamma, {"lower": 3, "upper": 2}, "lower must be below upper"),
        (sr.Gamma, {"lower": 1, "upper": 2, "mass": 90}, "Write 90% as 0.9"),
        (sr.StudentT, {"lower": 1, "upper": 2}, "Fix 1 of them"),
        (sr.StudentT, {"lower": 1, "upper": 2, "dof": 3}, "Did you mean 'df'"),
        (sr.Exponential, {"lower": 1, "upper": 2}, "Give only upper="),
        (sr.Poisson, {"upper": 2}, "continuous family"),
        (sr.Normal(0, 1), {"lower": 1, "upper": 2}, "needs a family"),
    ],
)
def test_find_prior_refuses(family, options, message):
    with pytest.raises(sr.SumruleError, match=message):
        sr.find_prior(family, **options)


@pytest.mark.parametrize(("y", "diagnosis"), [([0.1, -0.1] * 50, "fine"), ([5.0] * 3, "conflict")])
def test_sensitivity_matches_arviz(y, diagnosis):
    post = sr.infer(unknown_mean(y), seed=1)
    m, report = post.draws("m"), post.sensitivity()
    for found, log in zip(report["m"], [stats.norm.logpdf(m), stats.norm.logpdf(y, m[..., None]).sum(-1)], strict=True):
        weights = [np.exp(array_stats.power_scale_lw(log, alpha, axis=(0, 1))) for alpha in (0.99, 1.01)]
        assert found == approx(array_stats.power_scale_sense(m, *weights, 0.99, 1.01, 0, 1), rel=0.01)
    assert (report["m"].diagnosis, report.ok) == (diagnosis, diagnosis == "fine")


def test_what_the_data_do_not_inform_rests_on_its_prior():
    code = """data { vector[50] y; } parameters { real m; real unseen; }
              model { m ~ normal(0, 10); unseen ~ normal(0, 1); y ~ normal(m, 1); }"""
    post = sr.infer(sr.from_stan(code=code, data={"y": np.zeros(50)}), seed=1)
    assert {name: row.diagnosis for name, row in post.sensitivity().items()} == {"m": "fine", "unseen": "prior"}
    assert "rests on the prior" in repr(post.sensitivity())
    assert post.sensitivity(priors=["m"]).ok
