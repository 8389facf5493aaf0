"""Forecast a level that wanders, from noisy readings with a gap in them. The data are simulated."""

import numpy as np

import sumrule as sr

rng = np.random.default_rng(1)
readings = 20 + np.cumsum(rng.normal(0, 0.5, 120)) + rng.normal(0, 1, 120)
readings[50:56] = np.nan


@sr.model
def local_level(y):
    drift = sr.sample("drift", sr.HalfNormal(1))
    noise = sr.sample("noise", sr.HalfNormal(2))

    def step(level, reading):
        level = sr.sample("level", sr.Normal(level, drift))
        sr.sample("y", sr.Normal(level, noise), observed=reading)
        return level, None

    sr.scan(step, sr.sample("start", sr.Normal(20, 10)), y)


post = sr.infer(local_level(readings), seed=1)
print(post.summary("drift", "noise", "y_missing"))

future = post.forecast(y=[None] * 12, seed=1)
print(future.summary("y"))
print("The chance of a reading under 12 in the next 12 steps is", future.prob(lambda y: y.min() < 12))
