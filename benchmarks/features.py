"""Every public feature, through Python, Stan and the command line, beside the fastest of its peers or baselines.

    python benchmarks/features.py [--only 'save|load'] [--sizes small] [--json FILE] [--cpu]

A ratio is the peer's time over ours, so above 1 is a win. Each job runs once, in a process of its own, and fits give
4 chains of 1,000 draws. As in the race, imports and throwaway models come before the clock, and the model's own
compiling is on it. A command is timed whole, so for that ratio the peer is charged for starting Python and its library.
"""

import argparse
import functools
import gc
import importlib
import inspect
import json
import os
import pkgutil
import re
import resource
import shutil
import string
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import baselines
import many
import numpy as np
import pandas
import polars
from corpus import THROWAWAY
from isolate import isolated
from subjects import COIN, GROUPS, LOGISTIC, SERIES, TABLE, Case, Subject

import sumrule as sr
from sumrule.files import read_data

Job = Callable | str  # A function of attributes of a Case, by name; or Python's arguments, with them in braces.


class Feature(NamedTuple):
    name: str
    subject: Subject
    peers: dict[str, Job]  # Each name starts with that of the library.
    python: Job | None = None
    stan: Job | None = None
    command: str | None = None


def both(job):
    return job, job


def fitting(method, subject, peers):
    def job(bind):
        post = sr.infer(bind(), method, seed=1, progress=False)
        return [post.draws(name) for name in post]

    return Feature(method, subject, peers, job, job, f"fit {{stan_file}} --data {{json_file}} --method {method}")


def script(*lines):
    """A fresh process. The arguments are a Stan program, its data and the same model in Python."""
    return "-c\n" + "; ".join(["import json, sys", *lines]) + "\n{stan_file}\n{json_file}\n{python_file}"


def data_sets(rows):
    return [many.data_set(seed) for seed in range(4 if rows == GROUPS.small else 100)]


STANLI = {
    "stanli": lambda code, data: baselines.stanli_nuts(code, data),
    "stanli dense": lambda code, data: baselines.stanli_nuts(code, data, metric="dense_e"),
}
DIAGONAL = {"stanli": STANLI["stanli"]}
FEATURES = [
    Feature("import", COIN._replace(large=0), {"stanli": "-c\nimport stanli"}, "-c\nimport sumrule"),
    Feature(
        "start-up",
        GROUPS._replace(large=2000),
        {
            "stanli": script(
                "import stanli",
                "model = stanli.Model(sys.argv[1], data=sys.argv[2], fast_math=True)",
                "print(model.sample(parallel_chains=2, refresh=0).summary())",
            )
        },
        script(
            "exec(open(sys.argv[3]).read())",
            "data = json.load(open(sys.argv[2]))",
            "print(sr.infer(groups(data['group'], data['x'], data['y'])))",
        ),
        script("import sumrule as sr", "print(sr.infer(sr.from_stan(sys.argv[1], data=sys.argv[2])))"),
        "fit {python_file} --data {csv_file}",
    ),
    Feature(
        "check a program",
        GROUPS._replace(large=0),
        {"stanli": lambda code: baselines.stanli.stan_to_mir(code)},
        command="check {stan_file}",
    ),
    fitting("auto", GROUPS, DIAGONAL),
    fitting("exact", COIN, DIAGONAL),
    fitting("quadrature", SERIES, STANLI),
    fitting("nuts", LOGISTIC, STANLI),
    fitting("importance", LOGISTIC, {"numpy": baselines.laplace}),
    fitting("smc", LOGISTIC._replace(large=1000), {"numpy": baselines.smc}),
    fitting("metropolis", LOGISTIC._replace(large=800), {"numpy": baselines.metropolis}),
    fitting("laplace", LOGISTIC, {"numpy": baselines.laplace}),
    fitting("advi", LOGISTIC, {"numpy": baselines.advi}),
    fitting("pathfinder", LOGISTIC, {"stanli": baselines.stanli_pathfinder}),
    Feature("optimize", LOGISTIC, {"stanli": baselines.stanli_mode}, *both(lambda bind: sr.optimize(bind(), True))),
    Feature(
        "infer_many",
        GROUPS,
        {"stanli": lambda rows: many.with_stanli(data_sets(rows), None)},
        stan=lambda rows: many.with_sumrule(data_sets(rows), None),
    ),
    Feature(
        "summary",
        GROUPS,
        {"stanli": baselines.stanli_summary},
        *both(lambda fit: dict(fit.summary())),
        "summary {saved} --json",
    ),
    Feature(
        "predict",
        GROUPS,
        {"numpy": baselines.predict},
        lambda fit, new: dict(fit.predict(group=new["group"], x=new["x"]).summary("y")),
        lambda fit, new: dict(fit.predict(M=new["N"], group_new=new["group"], x_new=new["x"]).summary("y_new")),
        "predict {saved} --model {python_file} --data {inputs_csv} --json",
    ),
    Feature(
        "forecast",
        SERIES,
        {"numpy": baselines.forecast},
        lambda fit, rows: dict(fit.forecast(y=[None] * (rows // 10)).summary("y")),
        lambda fit, rows: dict(fit.predict(M=rows // 10).summary("y_new")),
    ),
    Feature(
        "update",
        GROUPS,
        {"stanli": lambda code, joined: baselines.stanli_nuts(code, joined)},
        lambda fit, new: fit.update(group=new["group"], x=new["x"], y=new["y"]).draws("a"),
        lambda fit, joined: fit.refit(**joined).draws("a"),
        "update {saved} --model {python_file} --data {new_csv} --output {output}",
    ),
    Feature("check", GROUPS, {"numpy": baselines.check}, *both(lambda fit: fit.check().ok)),
    Feature("loo", GROUPS._replace(large=2000), {"arviz": baselines.loo}, *both(lambda fit: fit.loo())),
    Feature(
        "compare",
        GROUPS._replace(large=2000),
        {"arviz": baselines.compare},
        *both(lambda fit, rival: sr.compare({"first": fit, "second": rival})),
        "compare {saved} {rival_saved}",
    ),
    Feature(
        "decide",
        GROUPS,
        {"numpy": baselines.decide},
        *both(lambda fit, rows: fit.decide(baselines.actions(rows), baselines.utility)),
    ),
    Feature(
        "save",
        GROUPS,
        {"numpy savez": lambda draws, data, output: np.savez(output, **draws, **data)},
        *both(lambda fit, output: fit.save(output)),
    ),
    Feature(
        "load",
        GROUPS,
        {"numpy load": lambda npz_file: dict(np.load(npz_file))},
        *both(lambda saved: sr.load(saved).draws("a")),
    ),
    Feature(
        "report",
        GROUPS,
        {"arviz": baselines.report},
        *both(lambda fit, output: fit.report(output)),
        "summary {saved} --report {output}",
    ),
    Feature(
        "read CSV",
        TABLE,
        {"pandas": lambda csv_file: pandas.read_csv(csv_file), "polars": lambda csv_file: polars.read_csv(csv_file)},
        lambda csv_file: read_data(csv_file),
    ),
    Feature(
        "read Parquet",
        TABLE,
        {"polars": lambda parquet_file: polars.read_parquet(parquet_file)},
        lambda parquet_file: read_data(parquet_file),
    ),
    Feature("read JSON", TABLE, {"numpy and json": baselines.read_json}, lambda json_file: read_data(json_file)),
]
INTERFACES = ("python", "stan", "command")


def ready(job, case):
    """A function of nothing that does the job."""
    if callable(job):
        return functools.partial(job, *(getattr(case, name) for name in inspect.signature(job).parameters))
    fields = {name: getattr(case, name) for _, name, _, _ in string.Formatter().parse(job) if name}
    return functools.partial(run_python, job.format(**fields).split("\n"))


def run_python(arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):  # With 3 a command has finished, and doubts its result.
        raise RuntimeError(done.stderr[-150:])


def cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(job, case, options):
    """Or in words, why there is no time."""

    def measure():
        cache = Path(
            shutil.copytree(os.environ["SUMRULE_CACHE"], tempfile.mkdtemp(dir=case.folder), dirs_exist_ok=True)
        )
        os.environ["SUMRULE_CACHE"] = str(cache)
        run, clock = ready(job, case), cpu_seconds if options.cpu else time.perf_counter
        start = clock()
        run()
        return {"seconds": clock() - start}

    found = isolated(measure, options.limit)
    return found.get("seconds", found.get("error"))


def warm_up(folder):
    """Load what every model shares, and let Python keep its bytecode, as an installed library has it."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(Path(__file__).with_name("__pycache__")))
    os.environ["SUMRULE_CACHE"] = str(folder / "cache")
    skipped = ("sumrule.__main__", "sumrule.symbolic", "sumrule.files.workbook")
    modules = [m.name for m in pkgutil.walk_packages(sr.__path__, "sumrule.") if not m.name.startswith(skipped)]
    run_python(["-c", f"import stanli, {', '.join(modules)}"])
    for name in (*modules, "matplotlib.pyplot", "scipy.stats", "arviz_plots.backend.matplotlib"):
        importlib.import_module(name)
    baselines.stanli_nuts(THROWAWAY, {}).summary()
    for method in ("nuts", "smc", "metropolis", "advi", "pathfinder"):
        str(sr.infer(sr.from_stan(code=THROWAWAY), method, seed=1, progress=False))
    baselines.loo(*(getattr(Case(GROUPS, 20, False, folder), name) for name in ("draws", "data")))
    gc.freeze()  # Or a collection would walk, and so copy, all the libraries in each forked job.


def measured(feature, rows, folder, options, starts):
    case = functools.partial(Case, feature.subject, rows, folder=folder)
    peers = {name: seconds(job, case(False), options) for name, job in feature.peers.items()}
    peer = min(peers, key=lambda name: np.inf if isinstance(peers[name], str) else peers[name])
    row = {"feature": feature.name, "rows": rows, "peer": peer, "peers": peers, "seconds": {}, "ratios": {}}
    command = feature.command and "\n".join(["-m", "sumrule", *feature.command.split()])
    for interface, job in zip(INTERFACES, (feature.python, feature.stan, command), strict=True):
        if job:
            ours = row["seconds"][interface] = seconds(job, case(interface == "stan"), options)
            if not isinstance(ours, str) and not isinstance(theirs := peers[peer], str):
                start = starts(peer.split()[0]) if isinstance(job, str) and callable(feature.peers[peer]) else 0
                row["ratios"][interface] = (theirs + start) / ours
    return row


def line(row):
    def shown(value):
        return value if isinstance(value, str) else f"{1e3 * value:,.{value < 0.01:d}f}"

    ours = {name: shown(value) for name, value in row["seconds"].items()}
    ours |= {name: f"**{ratio:.{1 + (ratio < 0.1)}f}** ({ours[name]})" for name, ratio in row["ratios"].items()}
    cells = [row["feature"], f"{row['rows']:,}", f"{row['peer']} ({shown(row['peers'][row['peer']])})"]
    return f"| {' | '.join([*cells, *(ours.get(name, '') for name in INTERFACES)])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="regular expression on the features' names")
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--json", type=Path, help="also write the rows here")
    parser.add_argument("--limit", type=float, default=40, help="seconds for one job")
    parser.add_argument("--cpu", action="store_true", help="count processor time, for a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        warm_up(folder := Path(name))
        nothing, results = Case(COIN, 0, False, folder), []

        @functools.cache
        def starts(library):
            return [seconds(f"-c\nimport {library}", nothing, options) for _ in range(2)][-1]  # The first compiles.

        print(
            "| Feature | Rows | Peer (ms) | Python (ms) | Stan (ms) | Command (ms) |\n| --- | ---: | --- |"
            + " ---: |" * 3
        )
        for feature in (feature for feature in FEATURES if re.search(options.only, feature.name)):
            for rows in filter(None, (getattr(feature.subject, size) for size in options.sizes)):
                results.append(measured(feature, rows, folder, options, starts))
                print(line(results[-1]), flush=True)
                if options.json:
                    options.json.write_text(json.dumps(results, indent=1))
    ratios = [ratio for row in results for ratio in row["ratios"].values()]
    print(
        f"\n{sum(ratio < 1 for ratio in ratios)} of {len(ratios)} ratios are under 1. Load: {os.getloadavg()[0]:.1f}."
    )


if __name__ == "__main__":
    main()
