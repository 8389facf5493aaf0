"""A network of causes and symptoms for a car that will not start. The probabilities are made up."""

import numpy as np

import sumrule as sr


@sr.model
def car(lights=None, starts=None):
    age = sr.sample("age", sr.Categorical([0.7, 0.3], states=["new", "old"]))
    charge = sr.array([[0.95, 0.04, 0.01], [0.70, 0.20, 0.10]])[age]
    battery = sr.sample("battery", sr.Categorical(charge, states=["good", "weak", "flat"]))
    starter = sr.sample("starter", sr.Categorical(sr.array([[0.99, 0.01], [0.9, 0.1]])[age], states=["sound", "worn"]))
    glow = sr.array([[0.95, 0.04, 0.01], [0.25, 0.70, 0.05], [0.0, 0.05, 0.95]])[battery]
    sr.sample("lights", sr.Categorical(glow, states=["bright", "dim", "off"]), observed=lights)
    chance = sr.array([0.99, 0.5, 0.0])[battery] * np.where(starter == "worn", 0.2, 1.0)
    sr.sample("starts", sr.Bernoulli(chance), observed=starts)


def saving(action, battery, starter):
    is_mended = (battery == "good" or action != "starter") and (starter == "sound" or action != "battery")
    return 400 * is_mended - {"battery": 120, "starter": 250, "both": 370}[action]


post = sr.infer(car(lights="dim", starts=False))
print("The battery:", post["battery"].probabilities())
print("The starter:", post["starter"].probabilities())
print("With a good battery put in, it starts with probability", post.do(battery="good")["starts"].mean())
decision = post.decide(["battery", "starter", "both"], saving)
print(decision)
