"""Two kinds of eruption of a geyser, and the kind of a new one. The durations, in minutes, are simulated."""

import numpy as np

import sumrule as sr

rng = np.random.default_rng(1)
durations = np.where(rng.random(250) < 0.35, rng.normal(2.0, 0.3, 250), rng.normal(4.3, 0.4, 250))


@sr.model
def eruptions(minutes):
    share = sr.sample("share", sr.Dirichlet([2, 2]))
    centre = sr.sample("centre", sr.Ordered(sr.Normal(3, 2)), shape=2)
    spread = sr.sample("spread", sr.LogNormal(-1, 0.5), shape=2)
    kind = sr.sample("kind", sr.Categorical(share, states=["short", "long"]), shape=len(minutes))
    sr.sample("minutes", sr.Normal(centre[kind], spread[kind]), observed=minutes)


post = sr.infer(eruptions(durations), seed=1)
print(post.summary("share", "centre", "spread"))
print(post.check({"in between": lambda minutes: np.mean(np.abs(minutes - 3) < 0.4)}, seed=1))

# An outcome that is supplied is kept, and tells which kind its own row is.
seen = post.predict(minutes=[2.2, 3.0, 3.9], seed=1)
print("The chance that each was of the long kind:", seen["kind"].pdf("long"))

# One that is left as a gap is drawn, with a kind of its own.
unseen = post.predict(minutes=[None], seed=1)["minutes"][0]
print("The density of the next duration at 2, 3 and 4 minutes:", unseen.pdf([2, 3, 4]).round(3))
