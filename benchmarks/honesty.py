"""Are stated errors honest? For each Monte Carlo route, how often the truth lies within two of them.

Usage: python benchmarks/honesty.py [--seeds 200] [--routes smc nuts ...] [--cases skewed ...]
Exits with 1 if a share is outside 90% to 99%. Runs whose diagnostics fail claim nothing, and are counted apart.
"""

import argparse
import math
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import sumrule as sr

ROUTES = ("nuts", "metropolis", "importance", "smc")
APPROXIMATIONS = ("laplace", "advi", "pathfinder")
COUNTS = np.array([3, 9, 14, 30])
SCORES = np.linspace(-2.5, 2.5, 15)


class Case(NamedTuple):
    model: sr.Model
    function: Callable
    mean: float
    log_evidence: float
    routes: tuple[str, ...]


@sr.model
def rates(counts):
    rate = sr.sample("rate", sr.Gamma(2, 1), shape=len(counts))
    sr.sample("counts", sr.Poisson(rate), observed=counts)


@sr.model
def groups(y):
    tau = sr.sample("tau", sr.Gamma(4, 4))
    a = sr.sample("a", sr.Normal(0, tau), shape=len(y))
    sr.sample("y", sr.Normal(a, 0.5), observed=y)


TWO_MODES = """parameters { vector[10] x; }
model { target += log_mix(0.25, student_t_lpdf(x | 5, 12, 0.5), student_t_lpdf(x | 5, -4, 1)); }"""


def skewed():
    """Each count is negative binomial, and its rate is then Gamma(2 + count, 2)."""
    evidence = sum(math.log(count + 1) - (count + 2) * math.log(2) for count in COUNTS)
    return Case(rates(COUNTS), lambda rate: rate[0], 2.5, evidence, ROUTES + APPROXIMATIONS)


def hierarchical():
    """Given tau the scores are normal, which leaves one integral for a grid."""
    tau, step = np.linspace(1e-6, 12, 20001, retstep=True)
    variance = tau**2 + 0.25
    prior = 4**4 / 6 * tau**3 * np.exp(-4 * tau)
    joint = prior * np.exp(-SCORES @ SCORES / variance / 2) / (2 * np.pi * variance) ** (len(SCORES) / 2)
    return Case(groups(SCORES), lambda tau: tau, tau @ joint / joint.sum(), math.log(joint.sum() * step), ROUTES)


def two_modes():
    """It has no prior, and so no evidence."""
    return Case(sr.from_stan(code=TWO_MODES), lambda x: x[0], 0.0, math.nan, ("auto", "smc", "importance"))


CASES = {case.__name__: case for case in (skewed, hierarchical, two_modes)}


def scores(case, route, seeds, **options):
    """For each run that is ok, by how many stated errors its mean and its evidence miss the truth."""
    rows = []
    for seed in range(seeds):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sr.SumruleWarning)
            post = sr.infer(case.model, route, seed=seed, rewrite=False, progress=False, **options)
        if post.diagnostics.ok:
            mean = post.expect(case.function)
            evidence = sr.Estimate(0.0, 1.0) if math.isnan(case.log_evidence) else post.log_evidence()
            rows.append([(mean.value - case.mean) / mean.error, (evidence.value - case.log_evidence) / evidence.error])
    return np.reshape(rows, (-1, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--routes", nargs="+")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args, honest = parser.parse_args(), True
    print("| case | route | runs ok | mean | evidence |\n| --- | --- | --- | --- | --- |")
    for name in args.cases:
        case = CASES[name]()
        for route in [route for route in case.routes if route in (args.routes or case.routes)]:
            found = scores(case, route, args.seeds)
            shares = [np.mean(abs(z) < 2) if len(z) and np.isfinite(z).all() else None for z in found.T]
            honest &= all(share is None or 0.9 <= share <= 0.99 for share in shares)
            cells = " | ".join("" if share is None else f"{share:.1%}" for share in shares)
            print(f"| {name} | {route} | {len(found)} | {cells} |", flush=True)
    return 0 if honest else 1


if __name__ == "__main__":
    sys.exit(main())
