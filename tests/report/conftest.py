"""Fits that the tests of pictures share."""

import warnings

import matplotlib
import numpy as np
import pytest
from worked_models import TOSSES, coin

import sumrule as sr

matplotlib.use("agg")

SCHOOLS = ["<script>alert(1)</script>", r"$\nonsense$", "Zürich", "_low", "E", "F", "G", "H"]


@sr.model
def schools(school, y, error):
    school = sr.factor("school", school, levels=SCHOOLS)
    mu = sr.sample("mu", sr.Normal(0, 5))
    tau = sr.sample("tau", sr.HalfCauchy(5))
    theta = sr.sample("theta", sr.Normal(mu, tau), over=school)
    sr.sample("y", sr.Normal(theta[school], error), observed=y)


@pytest.fixture(scope="session")
def funnel():
    """Sampled as written and with long steps, so that it diverges."""
    model = schools(SCHOOLS, [28, 8, -3, 7, -1, 1, 18, 12.0], np.array([15, 10, 16, 11, 9, 11, 10, 18.0]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sr.SumruleWarning)
        return sr.infer(model, "nuts", draws=500, seed=1, rewrite=False, keep_warmup=True, target_accept=0.6)


@pytest.fixture(scope="session")
def tossed():
    """Beta(8, 4)."""
    return sr.infer(coin(TOSSES), seed=1)
