"""CPU seconds for the report of a 100-parameter model, and for ArviZ's summary and trace plot of the same draws.

Usage: python benchmarks/report.py PYTHON_WITH_ARVIZ
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sumrule as sr

# Its imports are timed apart. The report's time includes its own, and the compiling of its predictive check.
ARVIZ = """
import sys, time
start = time.process_time()
import arviz, matplotlib.pyplot, numpy
imported = time.process_time()
draws = arviz.from_dict(posterior=dict(numpy.load(sys.argv[1])))
arviz.summary(draws)
arviz.plot_trace(draws).flat[0].figure.savefig(sys.argv[1] + ".png")
print(f"ArviZ {arviz.__version__}: {time.process_time() - imported:.2f} s, after {imported - start:.2f} s of imports")
"""


@sr.model
def groups(group, x, y):
    group = sr.factor("group", group)
    mu, slope = sr.sample("mu", sr.Normal(0, 5)), sr.sample("slope", sr.Normal(0, 5))
    tau, sigma = sr.sample("tau", sr.HalfNormal(2)), sr.sample("sigma", sr.HalfNormal(2))
    a = sr.sample("a", sr.Normal(mu, tau), over=group)
    sr.sample("y", sr.Normal(a[group] + slope * x, sigma), observed=y)


def main(python):
    rng, group = np.random.default_rng(1), np.arange(960) % 96
    x = rng.normal(size=len(group))
    model = groups(group, x, rng.normal(rng.normal(size=96)[group] + x))
    with tempfile.TemporaryDirectory() as folder:
        for options in ({"method": "nuts", "rewrite": False}, {"method": "auto"}):
            post = sr.infer(model, seed=1, progress=False, **options)
            start = time.process_time()
            post.report(page := Path(folder, "report.html"))
            print(f"sumrule, {post.method}: {time.process_time() - start:.2f} s, {page.stat().st_size / 1e3:.0f} kB")
        np.savez(draws := Path(folder, "draws.npz"), **{name: post.draws(name) for name in post})
        subprocess.run([python, "-c", ARVIZ, draws], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
