"""Prediction, predictive checks, leave-one-out and updates, in sumrule and in PyMC with ArviZ.

    python benchmarks/workflow.py [--jobs predict check loo] [--rows 1000 100000] [--peer PYTHON] [--peer-values 4e7]

"predict" draws the outcome of a linear regression at as many new rows, and summarises each. "check" compares five
statistics of the fitted rows with their replicates. "loo" takes the pointwise log likelihood of a logistic regression
with varying intercepts, and smooths it. Each job runs in a process of its own, from the same draws to the answer, after
one run at the first number of rows has filled each tool's cache of code. ``--peer`` is an interpreter that has PyMC. It
holds every value at once, so it gets fewer draws where rows times draws would pass ``--peer-values``.
"""

import argparse
import compileall
import importlib.util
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


def linear_data(rows):
    """Data, and draws from the normal approximation to the posterior: close at these sizes, and cheap."""
    rng = np.random.default_rng(rows)
    x, new = rng.normal(size=(2, rows, COLUMNS))
    y = rng.normal(x @ np.linspace(-1, 1, COLUMNS))
    b, (squares,), *_ = np.linalg.lstsq(x, y)
    centre, spread = np.append(b, np.log(squares / rows) / 2), np.append(np.ones(COLUMNS), 0.5**0.5) / rows**0.5
    return {"x": x, "y": y, "new": new, "draws": rng.normal(centre, spread, (CHAINS, DRAWS, len(centre)))}


def logistic_data(rows):
    rng = np.random.default_rng(rows)
    x, group = rng.normal(size=(rows, COLUMNS)), rng.integers(GROUPS, size=rows)
    y = (rng.logistic(size=rows) < x @ np.linspace(-1, 1, COLUMNS) + np.linspace(-1, 1, GROUPS)[group]).astype(int)
    design, mode = np.hstack([x, np.eye(GROUPS)[group]]), np.zeros(COLUMNS + GROUPS)
    for _ in range(8):
        p = 1 / (1 + np.exp(-design @ mode))
        precision = (design.T * (p * (1 - p))) @ design + np.eye(len(mode))
        mode += np.linalg.solve(precision, design.T @ (y - p) - mode)
    draws = rng.multivariate_normal(mode, np.linalg.inv(precision), (CHAINS, DRAWS))
    return {"x": x, "y": y, "group": group, "draws": draws}


DATA = {"predict": linear_data, "check": linear_data, "loo": logistic_data}


def with_sumrule(draws, x, y, new=None, group=None):
    import sumrule as sr
    from sumrule.diagnostics import Diagnostics
    from sumrule.posterior.points import PointSource
    from sumrule.rewrites import Problem

    @sr.model
    def linear(x, y=None):
        b = sr.sample("b", sr.Normal(0, 1), shape=COLUMNS)
        sr.sample("y", sr.Normal(x @ b, sr.sample("sigma", sr.Exponential(1))), observed=y)

    @sr.model
    def logistic(x, group, y):
        b = sr.sample("b", sr.Normal(0, 1), shape=COLUMNS)
        a = sr.sample("a", sr.Normal(0, 1), shape=GROUPS)
        sr.sample("y", sr.Bernoulli(logit=x @ b + a[group]), observed=y)

    class Given(PointSource):
        method, diagnostics = "given", Diagnostics()

        def account(self):
            return ["Given."]

    post = sr.Posterior(Given(Problem.of(linear(x, y) if group is None else logistic(x, group, y)), draws, 0))
    return {
        "predict": lambda: post.predict(x=new, seed=1).summary("y")[f"y[{len(new) - 1}]"]["mean"],
        "check": lambda: post.check(seed=1)["y", "max"].p_lower,
        "loo": lambda: post.loo().value,
    }


def with_pymc(draws, x, y, new=None, group=None):
    import arviz
    import pymc

    with pymc.Model() as model:
        b, posterior = pymc.Normal("b", shape=COLUMNS), {"b": draws[..., :COLUMNS]}
        if group is None:
            pymc.Normal("y", pymc.Data("x", x) @ b, pymc.Exponential("sigma", 1), observed=y)
            posterior["sigma"] = np.exp(draws[..., COLUMNS])
        else:
            pymc.Bernoulli("y", logit_p=x @ b + pymc.Normal("a", shape=GROUPS)[group], observed=y)
            posterior["a"] = draws[..., COLUMNS:]
    is_old = arviz.__version__ < "1"
    fit = arviz.from_dict(posterior if is_old else {"posterior": posterior})

    def replicates():
        return pymc.sample_posterior_predictive(fit, model, random_seed=1, progressbar=False).posterior_predictive

    def predict():
        pymc.set_data({"x": new}, model)
        return arviz.summary(replicates(), kind="stats")["mean"].iloc[-1]

    def statistics(values):
        gaps, sd = values - values.mean(-1, keepdims=True), values.std(-1)
        return np.array([values.mean(-1), sd, values.min(-1), values.max(-1), (gaps * gaps * gaps).mean(-1) / sd**3])

    def check():
        return (statistics(y) >= statistics(replicates()["y"].values).T).mean(axis=(0, 1))[3]

    def loo():
        pymc.compute_log_likelihood(fit, model=model, progressbar=False)
        return arviz.loo(fit)["elpd_loo" if is_old else "elpd"]

    return {"predict": predict, "check": check, "loo": loo}


def measure(tool, job, length, path):
    data = dict(np.load(path))
    run = {"sumrule": with_sumrule, "pymc": with_pymc}[tool](data.pop("draws")[:, : int(length)], **data)[job]
    wall, cpu = time.perf_counter(), time.process_time()
    answer = float(run())
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([wall, cpu, peak, answer]))


def race(job, rows, options, path):
    def run(tool, length):
        python = sys.executable if tool == "sumrule" else options.peer
        command = [python, __file__, "--measure", tool, job, str(length), path]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\n")[-2])

    np.savez(path, **DATA[job](rows))
    fewer, seconds = min(int(options.peer_values) // (rows * CHAINS), DRAWS), {}
    for tool, length in dict.fromkeys(
        [("sumrule", DRAWS), ("sumrule", fewer)] + [("pymc", fewer)] * bool(options.peer)
    ):
        if rows == options.rows[0]:
            run(tool, 10 if tool == "pymc" else length)
        wall, cpu, peak, answer = run(tool, length)
        seconds[tool] = np.array([wall, cpu])
        ratios = "{:8.1f}{:7.1f}".format(*seconds["pymc"] / seconds["sumrule"]) if tool == "pymc" else ""
        figures = f"{wall:9.2f}{cpu:9.2f}{peak:9.0f}{answer:12.3f}{os.getloadavg()[0]:6.1f}{ratios}"
        print(f"{job:8}{tool:8}{rows:8}{CHAINS * length:7}{figures}", flush=True)


def update_seconds(count, asks_each_time):
    """CPU seconds for so many updates of a coin by one toss, and the answer."""
    import sumrule as sr

    @sr.model
    def coin(tosses):
        sr.sample("tosses", sr.Bernoulli(sr.sample("theta", sr.Beta(1, 1))), observed=tosses)

    post, start = sr.infer(coin([])), time.process_time()
    for toss in range(count):
        post = post.update(tosses=[toss % 2])
        if asks_each_time or toss == count - 1:
            post["theta"].mean()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="*", choices=list(DATA), default=list(DATA))
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 100_000])
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--peer")
    parser.add_argument("--peer-values", type=float, default=4e7)
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    compileall.compile_dir(Path(importlib.util.find_spec("sumrule").origin).parent, quiet=2)  # As installing does.
    print("job     tool        rows  draws   wall s    CPU s  peak MB      answer  load  wall x  CPU x")
    with tempfile.TemporaryDirectory() as folder:
        for job, rows in ((job, rows) for job in options.jobs for rows in options.rows):
            race(job, rows, options, Path(folder, "data.npz"))
    for asks_each_time in (False, True) if options.updates else ():
        update_seconds(10, asks_each_time)  # Imports.
        few, many = (update_seconds(count, asks_each_time) for count in (options.updates // 10, options.updates))
        when = "after each" if asks_each_time else "at the end"
        print(f"{options.updates:,} updates, asked {when}: {many:.2f} CPU s, {many / few:.1f} times a tenth as many")
    return None


if __name__ == "__main__":
    main()
