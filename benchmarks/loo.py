"""Leave-one-out of a logistic regression with varying intercepts, in sumrule and in PyMC with ArviZ.

    python benchmarks/loo.py [--rows 1000 100000] [--peer PYTHON] [--peer-values 4e7]

Each tool runs in a process of its own, on the same draws, from the draws to the estimate: the pointwise log likelihood,
its compilation and the smoothing. ``--peer`` is an interpreter that has PyMC. It holds every value at once, so it gets
fewer draws where rows times draws would pass ``--peer-values``.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CHAINS, DRAWS, COLUMNS, GROUPS = 4, 1000, 5, 20


def simulated(rows):
    rng = np.random.default_rng(rows)
    x, group = rng.normal(size=(rows, COLUMNS)), rng.integers(GROUPS, size=rows)
    logit = x @ np.linspace(-1, 1, COLUMNS) + np.linspace(-1, 1, GROUPS)[group]
    return x, group, (rng.logistic(size=rows) < logit).astype(int)


def regression(x, group, y):
    import sumrule as sr

    b = sr.sample("b", sr.Normal(0, 1), shape=COLUMNS)
    a = sr.sample("a", sr.Normal(0, 1), shape=GROUPS)
    sr.sample("y", sr.Bernoulli(logit=x @ b + a[group]), observed=y)


def write_draws(rows, path):
    """From the normal approximation at the mode, which is close at these sizes, and far cheaper than sampling."""
    x, group, y = simulated(rows)
    design, mode = np.hstack([x, np.eye(GROUPS)[group]]), np.zeros(COLUMNS + GROUPS)
    for _ in range(8):
        p = 1 / (1 + np.exp(-design @ mode))
        precision = (design.T * (p * (1 - p))) @ design + np.eye(len(mode))
        mode += np.linalg.solve(precision, design.T @ (y - p) - mode)
    np.save(path, np.random.default_rng(0).multivariate_normal(mode, np.linalg.inv(precision), (CHAINS, DRAWS)))


def with_sumrule(rows, draws):
    import sumrule as sr
    from sumrule.diagnostics import Diagnostics
    from sumrule.posterior.points import PointSource
    from sumrule.rewrites import Problem

    class Given(PointSource):
        method, diagnostics = "given", Diagnostics()

    post = sr.Posterior(Given(Problem.of(sr.model(regression)(*simulated(rows))), draws, 0))
    return lambda: post.loo().value


def with_pymc(rows, draws):
    import arviz
    import pymc

    x, group, y = simulated(rows)
    with pymc.Model() as model:
        b, a = pymc.Normal("b", shape=COLUMNS), pymc.Normal("a", shape=GROUPS)
        pymc.Bernoulli("y", logit_p=x @ b + a[group], observed=y)
    posterior, is_old = {"b": draws[..., :COLUMNS], "a": draws[..., COLUMNS:]}, arviz.__version__ < "1"
    fit = arviz.from_dict(posterior if is_old else {"posterior": posterior})

    def run():
        pymc.compute_log_likelihood(fit, model=model, progressbar=False)
        return float(arviz.loo(fit)["elpd_loo" if is_old else "elpd"])

    return run


def measure(tool, rows, length, path):
    run = {"sumrule": with_sumrule, "pymc": with_pymc}[tool](int(rows), np.load(path)[:, : int(length)])
    wall, cpu = time.perf_counter(), time.process_time()
    elpd = run()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([wall, cpu, peak, elpd]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--peer")
    parser.add_argument("--peer-values", type=float, default=4e7)
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    print("tool        rows  draws   wall s    CPU s  peak MB        elpd  load")
    for rows in options.rows:
        fewer = min(int(options.peer_values) // (rows * CHAINS), DRAWS)
        runs = [("sumrule", sys.executable, length) for length in dict.fromkeys([DRAWS, fewer])]
        with tempfile.TemporaryDirectory() as folder:
            write_draws(rows, path := Path(folder, "draws.npy"))
            for tool, python, length in runs + [("pymc", options.peer, fewer)] * bool(options.peer):
                command = [python, __file__, "--measure", tool, str(rows), str(length), path]
                output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
                wall, cpu, peak, elpd = json.loads(output.splitlines()[-1])
                figures = f"{wall:9.2f}{cpu:9.2f}{peak:9.0f}{elpd:12.2f}{os.getloadavg()[0]:6.1f}"
                print(f"{tool:8}{rows:8}{CHAINS * length:7}{figures}", flush=True)
    return None


if __name__ == "__main__":
    main()
