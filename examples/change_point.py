"""In which year did accidents become rarer? The counts are simulated, with a change in 1990."""

import numpy as np

import sumrule as sr

years = np.arange(1950, 2020)
accidents = np.random.default_rng(1).poisson(np.where(years < 1990, 3.2, 0.9))


@sr.model
def change_point(year, accidents=None):
    change = sr.sample("change", sr.DiscreteUniform(1951, 2019))
    before = sr.sample("before", sr.Gamma(2, 1))
    after = sr.sample("after", sr.Gamma(2, 1))
    sr.sample("accidents", sr.Poisson(np.where(year < change, before, after)), observed=accidents)


post = sr.infer(change_point(years, accidents), seed=1)
print(post)
print(post.explain())
likeliest = sorted(post["change"].probabilities().items(), key=lambda pair: -pair[1])[:3]
print("The likeliest years:", ", ".join(f"{year} ({chance:.0%})" for year, chance in likeliest))

print("The chance of no accident in 2020:", post.predict(year=2020, seed=1)["accidents"].pdf(0))
unchanged = post.do(change=2019, seed=1)
print("Accidents expected had the change come only in 2019:", unchanged.expect(lambda accidents: accidents.sum()))
print("Accidents seen:", accidents.sum())
