"""Compares the generated quantities of every program in a corpus with stanli's, at fixed parameters.

python benchmarks/stan_generated.py POSTERIORDB [PATTERN]

A column that never varies must be equal. Any other must pass a two-sample Kolmogorov-Smirnov test, at a level that is
shared out so that a correct program fails once in a thousand.
"""

import re
import sys
from pathlib import Path

import numpy as np
import stanli
from corpus import cases

import sumrule as sr

DRAWS, MOST_NUMBERS, LEVEL = 1000, 10**7, 1e-3
TOLERANCE = 1e-7
SOLVER_TOLERANCE = 2e-2  # Two ODE solvers agree only to the tolerance that the program asks for.


def expected(case):
    """A point, the names of the generated columns, and stanli's draws of them."""
    oracle = stanli.bridgestan_model(stan_code=case.code, data=case.data)
    skipped = oracle.param_num(include_tp=True)
    columns = oracle.param_names(include_tp=True, include_gq=True)[skipped:]
    count = int(np.clip(MOST_NUMBERS // (skipped + len(columns)), 100, DRAWS))
    rng, stream = np.random.default_rng(0), oracle.new_rng(1)
    for radius in np.geomspace(1, 0.01, 30):
        q = rng.uniform(-radius, radius, oracle.param_unc_num())
        try:
            if np.isfinite(oracle.log_density(q)):
                rows = [oracle.param_constrain(q, include_tp=True, include_gq=True, rng=stream) for _ in range(count)]
                return q, columns, np.array(rows)[:, skipped:]
        except RuntimeError:
            continue
    raise RuntimeError("no point at which stanli runs")


def found(case, q, columns, count):
    places = [column.split(".") for column in columns]
    names = dict.fromkeys(name for name, *_ in places)
    values = sr.from_stan(code=case.code, data=case.data).values(names, np.tile(q, (count, 1)), seed=1)
    return np.stack([values[name][(slice(None), *(int(i) - 1 for i in index))] for name, *index in places], axis=1)


def largest_gap(ours, theirs):
    """Between two empirical distribution functions."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    both = np.concatenate([ours, theirs])
    return np.abs(ours.searchsorted(both, "right") - theirs.searchsorted(both, "right")).max() / len(ours)


def differences(ours, theirs, tolerance):
    """The columns that disagree."""
    critical = np.sqrt(np.log(2 * theirs.shape[1] / LEVEL) / len(theirs))
    for column in np.flatnonzero(~np.isclose(ours, theirs, tolerance, tolerance, equal_nan=True).all(axis=0)):
        # Values that are equal but for rounding, such as the few that a function of a count takes, are made ties.
        levels = np.sort(theirs[:, column])
        nearest = levels[np.searchsorted(0.5 * (levels[1:] + levels[:-1]), ours[:, column])]
        tied = np.where(np.isclose(ours[:, column], nearest, tolerance, 0), nearest, ours[:, column])
        if largest_gap(tied, theirs[:, column]) > critical:
            yield column


def main(corpus, pattern=""):
    agreeing, failing = 0, 0
    for case in cases(Path(corpus), pattern):
        if not re.search(r"generated\s+quantities", case.code):
            continue
        try:
            q, columns, theirs = expected(case)
        except RuntimeError as error:
            print(f"{case.name}: left out ({' '.join(str(error).split())[:120]})", flush=True)
            continue
        if not columns:
            continue
        try:
            ours = found(case, q, columns, len(theirs))
            tolerance = SOLVER_TOLERANCE if "ode_" in case.code else TOLERANCE
            faults = [columns[column] for column in differences(ours, theirs, tolerance)]
        except sr.SumruleError as error:
            faults = [error.message]
        if faults:
            print(f"{case.name}: FAILS: {', '.join(faults[:5])}", flush=True)
        agreeing, failing = agreeing + (not faults), failing + bool(faults)
    print(f"Generated quantities agree with Stan's in {agreeing} of {agreeing + failing} posteriors.")
    raise SystemExit(failing > 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
