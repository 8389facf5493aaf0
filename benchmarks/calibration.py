"""Simulation-based calibration of each route that claims to be right, and of a model with a deliberate fault.

python benchmarks/calibration.py [--count 500] [--workers 1] [CASE ...]
"""

import argparse
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import sumrule as sr

X, GROUP = np.linspace(-1, 1, 8), np.arange(8) % 4


@sr.model
def rates(y):
    sr.sample("y", sr.Poisson(sr.sample("rate", sr.Gamma(3, 1), shape=4)[GROUP]), observed=y)


@sr.model
def regression(y, variance_as_scale=False):
    a, b = (sr.sample(name, sr.Normal(0, 1)) for name in "ab")
    sigma = sr.sample("sigma", sr.LogNormal(0, 0.5))
    sr.sample("y", sr.Normal(a + b * X, sigma**2 if variance_as_scale else sigma), observed=y)


@sr.model
def groups(y):
    tau = sr.sample("tau", sr.LogNormal(0, 0.3))
    level = sr.sample("level", sr.Normal(sr.sample("mu", sr.Normal(0, 1)), tau), shape=4)
    sr.sample("y", sr.Normal(level[GROUP], sr.sample("sigma", sr.LogNormal(0, 0.3))), observed=y)


# The model, the options, and whether it should pass.
CASES = {
    "exact": (rates, {"method": "exact"}, True),
    "quadrature": (regression, {"method": "quadrature"}, True),
    "nuts": (groups, {"method": "nuts"}, True),
    "nuts-as-written": (regression, {"method": "nuts", "rewrite": False}, True),
    "smc": (regression, {"method": "smc", "rewrite": False}, True),
    "fault": (lambda y: regression(y, variance_as_scale=True), {"simulator": regression(np.zeros(8))}, False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--workers", type=int, default=1)
    arguments, surprises = parser.parse_args(), 0
    warnings.simplefilter("ignore", sr.SumruleWarning)
    with ProcessPoolExecutor(arguments.workers) as pool:
        for name in arguments.cases:
            model, options, should_pass = CASES[name]
            executor, start = pool if arguments.workers > 1 else None, time.perf_counter()
            result = sr.calibrate(model(np.zeros(8)), executor, arguments.count, seed=1, **options)
            print(f"== {name}, {time.perf_counter() - start:.0f} s\n{result}", flush=True)
            surprises += result.ok != should_pass
    return int(surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
