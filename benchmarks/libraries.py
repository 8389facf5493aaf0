"""Five Python models beside their Stan twins in sumrule, and beside PyMC and NumPyro with their defaults.

    python benchmarks/libraries.py POSTERIORDB [--pymc PYTHON] [--only garch] [--repeats 3]

The score is the race's: the smallest bulk or tail ESS of the unknowns, over the time from the model's definition to
4 chains of 1,000 draws. Imports come before the clock. sumrule starts with none of the model's code in its cache, while
PyMC keeps its own, so its second run is its better one. A run that passes the limit is given the score that 4,000
independent draws would have had by then. "Gap" is the furthest that any mean lies from the Python model's, in sds.
"""

import argparse
import contextlib
import importlib
import inspect
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ENGINES = {"python": "Python model", "stan": "Stan twin", "numpyro": "NumPyro", "pymc": "PyMC"}


def fitter(engine, job):
    """A function that fits, with its library loaded. Each runs in a process of its own, perhaps of another Python."""
    library = importlib.import_module("models" if engine in ("python", "stan") else f"{engine}_models")
    model = getattr(library, job["model"])
    data = {name: np.array(job["data"][name])[()] for name in inspect.signature(model).parameters}
    if hasattr(library, "fit"):
        return lambda: library.fit(model, data, job["draws"], job["seed"])
    from corpus import THROWAWAY

    import sumrule as sr

    def fit():
        bound = model(**data) if engine == "python" else sr.from_stan(code=job["code"], data=job["data"])
        post = sr.infer(bound, draws=job["draws"], seed=job["seed"], progress=False)
        return {site.name: post.draws(site.name) for site in bound.unknowns}

    sr.infer(sr.from_stan(code=THROWAWAY), progress=False)
    return fit


def work(engine, folder):
    fit = fitter(engine, json.loads(Path(folder, "job.json").read_text()))
    print("ready", flush=True)
    start = time.perf_counter()
    draws = fit()
    np.savez(Path(folder, "draws.npz"), seconds=time.perf_counter() - start, **draws)


def run(engine, job, options):
    """Seconds and draws; no draws if it passed the limit."""
    python = options.pymc if engine == "pymc" else sys.executable
    with tempfile.TemporaryDirectory() as folder, open(log := Path(folder, "log"), "w") as errors:
        Path(folder, "job.json").write_text(json.dumps(job))
        environment = {**os.environ, "SUMRULE_CACHE": folder}
        pipes = {"stdout": subprocess.PIPE, "stderr": errors, "env": environment, "start_new_session": True}
        with subprocess.Popen([python, __file__, "--work", engine, folder], **pipes) as child:
            try:
                child.stdout.readline()
                if child.wait(options.limit):
                    raise RuntimeError(f"{engine} failed on {job['model']}:\n{log.read_text()[-2000:]}")
            except subprocess.TimeoutExpired:
                return options.limit, None
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # With PyMC's workers.
        draws = dict(np.load(Path(folder, "draws.npz")))
    return float(draws.pop("seconds")), draws


def scored(engine, job, options):
    """The median seed counts."""
    from python_models import smallest_ess

    runs = []
    for seed in range(1, 1 + options.repeats):
        seconds, draws = run(engine, job | {"seed": seed}, options)
        ess = float(smallest_ess(draws)) if draws else 4 * job["draws"]
        runs.append(({"seconds": seconds, "ess": ess, "rate": ess / seconds, "finished": bool(draws)}, draws))
    return sorted(runs, key=lambda pair: pair[0]["rate"])[len(runs) // 2]


def gap(ours, theirs):
    return max(np.max(abs(x.mean((0, 1)) - theirs[name].mean((0, 1))) / x.std((0, 1))) for name, x in ours.items())


def main():
    import models
    from corpus import cases

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("posteriordb", type=Path)
    parser.add_argument("--pymc", default=sys.executable, help="a Python that has PyMC")
    parser.add_argument("--only", default="", help="regular expression on the models' names")
    parser.add_argument("--engines", nargs="+", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument("--repeats", type=int, default=1, help="seeds")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--limit", type=float, default=35, help="seconds for one run")
    parser.add_argument("--json", type=Path, help="also write the rows here")
    options, rows = parser.parse_args(), []
    print("| Model | Engine | Seconds | ESS | ESS a second | Python model / this | Gap |")
    print("| --- | --- |" + " ---: |" * 5)
    for name, model in models.FIVE.items():
        for case in cases(options.posteriordb, f"^{name}$") if re.search(options.only, model.__name__) else ():
            job, results = {"model": model.__name__, "code": case.code, "data": case.data, "draws": options.draws}, {}
            for engine in ("python", *options.engines):
                try:
                    row, draws = results[engine] = scored(engine, job, options)
                except RuntimeError as error:
                    print(error, file=sys.stderr)
                    break
                ours, our_draws = results["python"]
                rate, ratio = f"{row['rate']:,.0f}", f"{ours['rate'] / row['rate']:,.1f}"
                cells = [f"over {row['seconds']:.0f}", "", f"under {rate}", f"over {ratio}", ""]
                if draws and our_draws:
                    cells = [f"{row['seconds']:.2f}", f"{row['ess']:,.0f}", rate, ratio, f"{gap(our_draws, draws):.2f}"]
                print(f"| {job['model']} | {ENGINES[engine]} | {' | '.join(cells)} |", flush=True)
                rows.append({"model": job["model"], "engine": engine, **row})
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--work"] else main()
