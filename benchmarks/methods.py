"""optimize, ADVI and Pathfinder beside CmdStan's on five posteriordb models, and SMC beside PyMC's.

Usage: python benchmarks/methods.py POSTERIORDB --cmdstan DIR --build DIR [--pymc PYTHON]

Times are CPU milliseconds, the median over seeds, and every method gives 4,000 draws. CmdStan's are of its whole
process, without compiling. So is the first of ours: the model has run before. The other two include compiling, from the
program's text in a new process that has imported sumrule, with the code cache warm and with it empty.
An error is the largest over the parameters, in reference sds: of the mean, and of the sd. For optimize it is the
largest distance between the two modes.
"""

import argparse
import json
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from corpus import cases

import sumrule as sr

MODELS = "^(arK-arK|garch-garch11|hmm_example-.*|kidiq-kidscore_interaction|low_dim_gauss_mix-.*)$"
COMMANDS = {
    "optimize": ["optimize"],
    "advi": ["variational", "output_samples=4000"],
    "pathfinder": ["pathfinder", "num_psis_draws=4000"],
}
FROM_TEXT = """
import pickle, sys, time, methods, sumrule as sr
case, method = pickle.load(sys.stdin.buffer)
began = time.process_time()
methods.ours(sr.from_stan(code=case.code, data=case.data), case, method, 1)
print(time.process_time() - began)
"""
MEASUREMENTS = [-27.020, 3.570, 8.191, 9.898, 9.603, 9.945, 10.056]  # MacKay (2003)
PYMC = f"""
import time, pymc as pm
with pm.Model():
    mu, phi = pm.Normal("mu", 0, 100), pm.Gamma("phi", 0.5, 0.5, shape=7)
    pm.Normal("d", mu, phi**-0.5, observed={MEASUREMENTS})
    for seed in range(2):  # The first compiles.
        began = time.process_time()
        found = pm.sample_smc(1000, chains=4, cores=1, random_seed=seed, progressbar=False,
                              compute_convergence_checks=False)
        seconds = time.process_time() - began
print(seconds, float(found.posterior["mu"].mean()))
"""


@sr.model
def scientists(d):
    mu = sr.sample("mu", sr.Normal(0, 100))
    phi = sr.sample("phi", sr.Gamma(0.5, 0.5), shape=len(d))
    sr.sample("d", sr.Normal(mu, phi**-0.5), observed=d)


def clocked(function, *args, **options):
    began = time.process_time()
    result = function(*args, **options)
    return time.process_time() - began, result


def executable(case, cmdstan, build):
    program = build / f"{case.name.split('-')[1]}.stan"
    if not program.with_suffix("").exists():
        build.mkdir(parents=True, exist_ok=True)
        program.write_text(case.code)
        subprocess.run(["make", "-C", cmdstan, program.with_suffix("")], check=True, capture_output=True)
    return program.with_suffix("")


def theirs(program, case, method, seed):
    """Seconds, and the draws by name. A run that fails has none."""
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder, "data.json"), Path(folder, "output.csv")
        data.write_text(json.dumps(case.data))
        command = [program, *COMMANDS[method], "data", f"file={data}", "output", f"file={output}", "random"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        failed = subprocess.run([*command, f"seed={seed}"], capture_output=True, check=False).returncode
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if failed:
            return seconds, None
        header, *rows = [line.split(",") for line in output.read_text().splitlines() if line[:1] not in ("", "#")]
    columns = dict(zip(header, np.array(rows, float).T, strict=True))
    return seconds, {name: columns[name.replace("[", ".").replace(",", ".").rstrip("]")] for name in case.reference}


def ours(model, case, method, seed):
    names = {name.partition("[")[0] for name in case.reference}
    if method == "optimize":
        return {name: x.reshape(1, -1) for name, x in sr.optimize(model, seed=seed).items() if name in names}
    post = sr.infer(model, method, seed=seed, progress=False)
    return {name: post.draws(name).reshape(4000, -1) for name in names}


def by_element(model, found):
    return {key: x for name in found for key, x in zip(model.element_names(name), found[name].T, strict=True)}


def from_text(case, method):
    """Seconds in a new process with an empty code cache, and then in another with the cache that it left."""
    with tempfile.TemporaryDirectory() as folder:
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        options = {"env": os.environ | {"SUMRULE_CACHE": folder, "PYTHONPATH": paths}, "capture_output": True}
        command, task = [sys.executable, "-c", FROM_TEXT], pickle.dumps((case, method))
        return [float(subprocess.run(command, input=task, check=True, **options).stdout) for _ in range(2)]


def errors(runs, reference):
    """The medians over the runs."""
    sds = {name: x.std() for name, x in reference.items()}

    def worst(run, statistic):
        return max(abs(statistic(run[name]) - statistic(x)) / sds[name] for name, x in reference.items())

    found = [[worst(run, np.mean), worst(run, np.std)] if run else [np.inf] * 2 for run in runs]
    return "{:.2f}, {:.2f}".format(*np.median(found, axis=0))


def race(case, program, method, seeds):
    model, (empty, warm) = sr.from_stan(code=case.code, data=case.data), from_text(case, method)
    ours(model, case, method, 0)
    our_times, our_runs = zip(*(clocked(ours, model, case, method, seed) for seed in seeds), strict=True)
    our_runs = [by_element(model, run) for run in our_runs]
    their_times, their_runs = zip(*(theirs(program, case, method, seed) for seed in seeds), strict=True)
    if method == "optimize":
        pairs = [(a, b) for a, b in zip(our_runs, their_runs, strict=True) if b]
        gaps = [max(abs(a[name] - b[name])[0] / x.std() for name, x in case.reference.items()) for a, b in pairs]
        accuracy = f"{np.median(gaps):.3f} |"
    else:
        accuracy = f"{errors(our_runs, case.reference)} | {errors(their_runs, case.reference)}"
    us, them = np.median(our_times), np.median(their_times)
    times = f"{1e3 * them:.1f} | " + " | ".join(f"{1e3 * x:.1f} ({them / x:.2g}x)" for x in (us, warm, empty))
    print(f"| {program.name} | {method} | {times} | {accuracy} |", flush=True)


def race_smc(python):
    output = subprocess.run([python, "-c", PYMC], check=True, capture_output=True, text=True).stdout
    them, their_mean = map(float, output.split()[-2:])
    print(f"Seven scientists: the mean of mu is {sr.infer(scientists(MEASUREMENTS))['mu'].mean():.3f}.")
    print(f"PyMC's SMC: {them:.2f} s, mean {their_mean:.3f}.")
    for rewrite in (True, False):
        for seed in range(2):
            us, post = clocked(sr.infer, scientists(MEASUREMENTS), "smc", seed=seed, rewrite=rewrite)
        print(f"Ours, rewrite={rewrite}: {us:.3f} s, {them / us:.0f} times as fast, mean {post.expect(lambda mu: mu)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posteriordb", type=Path)
    parser.add_argument("--cmdstan", type=Path, required=True)
    parser.add_argument("--build", type=Path, required=True, help="Where CmdStan's programs are kept.")
    parser.add_argument("--pymc", help="A Python that has PyMC.")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore", sr.SumruleWarning)
    print(f"Load: {os.getloadavg()[0]:.1f}")
    print("| model | method | CmdStan | compiled | warm cache | empty cache | our error | CmdStan's |")
    print("| --- " * 8 + "|")
    for case in cases(args.posteriordb, MODELS):
        program = executable(case, args.cmdstan, args.build.resolve())
        for method in COMMANDS:
            race(case, program, method, range(1, args.seeds + 1))
    if args.pymc:
        race_smc(args.pymc)
    print(f"Load: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
