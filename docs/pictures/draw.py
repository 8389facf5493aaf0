"""Draws the pictures of plots.md, into this folder."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import sumrule as sr


@sr.model
def coin(tosses):
    theta = sr.sample("theta", sr.Beta(2, 2))
    sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)


@sr.model
def scientists(measured):
    mu = sr.sample("mu", sr.Normal(0, 100))
    precision = sr.sample("precision", sr.Gamma(0.1, 0.001), shape=len(measured))
    sr.sample("measured", sr.Normal(mu, precision**-0.5), observed=measured)


@sr.model
def schools(school, effect, error):
    school = sr.factor("school", school)
    mu = sr.sample("mu", sr.Normal(0, 5))
    tau = sr.sample("tau", sr.HalfCauchy(5))
    theta = sr.sample("theta", sr.Normal(mu, tau), over=school)
    sr.track("log_tau", np.log(tau))
    sr.sample("effect", sr.Normal(theta[school], error), observed=effect)


@sr.model
def line(x, y=None):
    intercept, slope = sr.sample("intercept", sr.Normal(0, 1)), sr.sample("slope", sr.Gamma(2, 1))
    sr.sample("y", sr.Normal(sr.track("line", intercept + slope * x), 0.25), observed=y)


def densities(left, right):
    sr.plot.prior_posterior(sr.infer(coin([1, 1, 1, 0, 1, 0, 1, 1, 0, 1]), seed=1), ax=left)
    measured = [-27.020, 3.570, 8.191, 9.898, 9.603, 9.945, 10.056]  # MacKay (2003)
    sr.infer(scientists(measured), seed=1)["mu"].plot(log_y=True, between=(-35, 20), ax=right)


def groups(left, right):
    effects, errors = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])  # Rubin (1981)
    model = schools(list("ABCDEFGH"), effects, errors)
    sr.infer(model, seed=1)["theta"].plot(sort=True, ax=left)
    with warnings.catch_warnings(action="ignore", category=sr.SumruleWarning):  # Divergences are the point.
        sr.plot.pairs(sr.infer(model, "nuts", rewrite=False, seed=1), "theta[A]", "log_tau", ax=right)


def curves(left, right):
    data, x = ([0.1, 0.5, 0.6], [0.35, 0.9, 1.1]), np.linspace(0, 1, 21)
    predicted = sr.infer(line(*data), seed=1).predict(x=x, seed=1)
    sr.plot.curves(predicted, "line", x, data=data, ax=left)
    sr.plot.bands(predicted, "y", x, data=data, ax=right)


if __name__ == "__main__":
    for draw in (densities, groups, curves):
        figure, axes = plt.subplots(1, 2, figsize=(8, 2.7), layout="constrained")
        draw(*axes)
        figure.savefig(path := Path(__file__).with_name(f"{draw.__name__}.png"), dpi=100)
        Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)
