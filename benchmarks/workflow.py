"""Prediction, predictive checks and updates, in sumrule and in PyMC with ArviZ.

    python benchmarks/workflow.py [--rows 1000 100000] [--peer PYTHON] [--peer-values 4e7]

"predict" draws the outcome of a linear regression at as many new rows, and summarises each. "check" compares five
statistics of the fitted rows with their replicates. Each job runs in a process of its own, from the same draws to the
answer, compilation included. ``--peer`` is an interpreter that has PyMC. It holds every value at once, so it gets fewer
draws where rows times draws would pass ``--peer-values``.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time

import numpy as np

CHAINS, DRAWS, COLUMNS = 4, 1000, 5


def simulated(rows, length):
    """Fitted inputs, outcomes, new inputs, and draws from the normal approximation to the posterior."""
    rng = np.random.default_rng(rows)
    x, new = rng.normal(size=(2, rows, COLUMNS))
    y = rng.normal(x @ np.linspace(-1, 1, COLUMNS))
    b, (squares,), *_ = np.linalg.lstsq(x, y)
    centre = np.append(b, np.log(squares / rows) / 2)
    return (
        x,
        y,
        new,
        rng.normal(centre, np.append(np.ones(COLUMNS), 0.5**0.5) / rows**0.5, (CHAINS, length, len(centre))),
    )


def regression(x, y=None):
    import sumrule as sr

    b = sr.sample("b", sr.Normal(0, 1), shape=COLUMNS)
    sr.sample("y", sr.Normal(x @ b, sr.sample("sigma", sr.Exponential(1))), observed=y)


def with_sumrule(x, y, new, draws):
    import sumrule as sr
    from sumrule.diagnostics import Diagnostics
    from sumrule.posterior.points import PointSource
    from sumrule.rewrites import Problem

    class Given(PointSource):
        method, diagnostics = "given", Diagnostics()

        def account(self):
            return ["Given."]

    post = sr.Posterior(Given(Problem.of(sr.model(regression)(x, y)), draws, 0))
    return {
        "predict": lambda: post.predict(x=new, seed=1).summary("y")[f"y[{len(new) - 1}]"]["mean"],
        "check": lambda: post.check(seed=1)["y", "max"].p_lower,
    }


def with_pymc(x, y, new, draws):
    import arviz
    import pymc

    with pymc.Model() as model:
        b = pymc.Normal("b", shape=COLUMNS)
        pymc.Normal("y", pymc.Data("x", x) @ b, pymc.Exponential("sigma", 1), observed=y)
    posterior = {"b": draws[..., :COLUMNS], "sigma": np.exp(draws[..., COLUMNS])}
    fit = arviz.from_dict(posterior if arviz.__version__ < "1" else {"posterior": posterior})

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

    return {"predict": predict, "check": check}


def measure(tool, job, rows, length):
    run = {"sumrule": with_sumrule, "pymc": with_pymc}[tool](*simulated(int(rows), int(length)))[job]
    wall, cpu = time.perf_counter(), time.process_time()
    answer = float(run())
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([wall, cpu, peak, answer]))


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
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 100_000])
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--peer")
    parser.add_argument("--peer-values", type=float, default=4e7)
    parser.add_argument("--measure", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    print("job     tool        rows  draws   wall s    CPU s  peak MB   answer  load")
    for job, rows in ((job, rows) for job in ("predict", "check") for rows in options.rows):
        fewer = min(int(options.peer_values) // (rows * CHAINS), DRAWS)
        runs = [("sumrule", sys.executable, length) for length in dict.fromkeys([DRAWS, fewer])]
        for tool, python, length in runs + [("pymc", options.peer, fewer)] * bool(options.peer):
            command = [python, __file__, "--measure", tool, job, str(rows), str(length)]
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            wall, cpu, peak, answer = json.loads(output.splitlines()[-1])
            figures = f"{wall:9.2f}{cpu:9.2f}{peak:9.0f}{answer:9.3f}{os.getloadavg()[0]:6.1f}"
            print(f"{job:8}{tool:8}{rows:8}{CHAINS * length:7}{figures}", flush=True)
    for asks_each_time in (False, True) if options.updates else ():
        update_seconds(10, asks_each_time)  # Imports.
        few, many = (update_seconds(count, asks_each_time) for count in (options.updates // 10, options.updates))
        when = "after each" if asks_each_time else "at the end"
        print(f"{options.updates:,} updates, asked {when}: {many:.2f} CPU s, {many / few:.1f} times a tenth as many")
    return None


if __name__ == "__main__":
    main()
