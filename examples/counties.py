"""A regression in each county, with correlated intercepts and slopes, and a new county. The data are simulated."""

import numpy as np

import sumrule as sr

rng = np.random.default_rng(1)
truth = rng.multivariate_normal([1.5, -0.7], [[0.25, 0.1], [0.1, 0.16]], size=25)
row, floor = rng.integers(25, size=600), rng.integers(2, size=600)
log_radon = rng.normal(truth[row, 0] + truth[row, 1] * floor, 0.4)


@sr.model
def radon(county, floor, y=None):
    county = sr.factor("county", county)
    centre = sr.sample("centre", sr.Normal(0, 5), shape=2)
    spread = sr.sample("spread", sr.HalfNormal(1), shape=2)
    root = sr.sample("root", sr.LKJCholesky(2, 2))
    sr.track("correlation", root[1, 0])
    line = sr.sample("line", sr.MultivariateNormal(centre, cholesky=spread[:, None] * root), over=county)
    sigma = sr.sample("sigma", sr.Exponential(1))
    sr.sample("y", sr.Normal(line[county, 0] + line[county, 1] * floor, sigma), observed=y)


post = sr.infer(radon([f"county {k}" for k in row], floor, log_radon), seed=1)
print(post.summary("centre", "spread", "correlation", "sigma"))
print(post.check(seed=1))

# A basement in a county that was surveyed, and a basement and a ground floor in one that was not.
houses = post.predict(county=["county 3", "unseen", "unseen"], floor=[0, 0, 1], seed=1)
print(houses.summary("y"))
print(houses.explain())
