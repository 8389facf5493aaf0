"""Does 6-mercaptopurine prolong remission from leukaemia? Some patients were still in remission when the trial ended.

The weeks are from Freireich and others (1963), Blood 21, 699-716, as tabulated by Gehan (1965), Biometrika 52, 203-223.
"""

import numpy as np

import sumrule as sr

RELAPSED, STILL_WELL = [6, 6, 6, 7, 10, 13, 16, 22, 23], [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
PLACEBO = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]


@sr.model
def remission(treated, weeks=None, censored=None):
    shape = sr.sample("shape", sr.LogNormal(0, 0.5))
    base = sr.sample("base", sr.Normal(2.5, 1))
    effect = sr.sample("effect", sr.Normal(0, 2))
    sr.track("time_ratio", np.exp(effect))
    sr.sample("weeks", sr.Weibull(shape, np.exp(base + effect * treated)), observed=weeks, censored=censored)


censored = [False] * 9 + [True] * 12 + [False] * 21
post = sr.infer(remission([1] * 21 + [0] * 21, RELAPSED + STILL_WELL + PLACEBO, censored), seed=1)
print(post)
print(post.check(seed=1))

weeks = post.predict(treated=[0, 1], seed=1)["weeks"]
print("The median remission of a new patient, without and with the drug:", weeks.quantile(0.5).round(1))
print("The chance of half a year:", (1 - weeks.cdf(26)).round(3))
