"""Python models beside stanli, nutpie and NumPyro. Every figure is a ratio to a peer in the same run.

python benchmarks/python_models.py POSTERIORDB [agreement gradients efficiency leapfrog large startup]
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import models
import numpy as np
from corpus import cases
from timing import gradient_seconds, timed

import sumrule as sr
from sumrule.inference.nuts import sample

SEEDS = range(1, 4)


def five(corpus):
    for name, model in models.FIVE.items():
        (case,) = cases(corpus, f"^{name}$")
        yield case, models.bind(model, case.data)


def smallest_ess(draws):
    from arviz_stats.base import array_stats

    columns = np.concatenate([np.moveaxis(x.reshape(*x.shape[:2], -1), 2, 0) for x in draws.values()])
    return min(
        array_stats.ess(columns, method="bulk").min(), array_stats.ess(columns, method="tail", prob=(0.05, 0.95)).min()
    )


def stanli_fit(code, data, fast_math=False, chains=4, cores=2, **options):
    import stanli

    model = stanli.Model(stan_code=code, data=data, fast_math=fast_math)
    return model.sample(chains=chains, parallel_chains=cores, seed=1, refresh=0, **options)


def agreement(corpus):
    """The largest gap between means, in standard errors, and the range of the ratios of standard deviations."""
    from arviz_stats.base import array_stats

    for case, model in five(corpus):
        post = sr.infer(model, method="nuts", rewrite=False, draws=5000, seed=1, progress=False)
        if case.reference:
            theirs = {key: values.reshape(10, -1) for key, values in case.reference.items()}
        else:
            fit = stanli_fit(case.code, case.data, fast_math=True, samples=2500)
            names = [site.name for site in model.unknowns]
            theirs = {
                name + (f"[{index[0] + 1}]" if index else ""): fit.draws(name)[:, :, *index]
                for name in names
                for index in np.ndindex(post.draws(name).shape[2:])
            }
        gaps, ratios = [], []
        for key, reference in theirs.items():
            name, _, index = key.rstrip("]").partition("[")
            ours = post.draws(name)[:, :, *([int(index) - 1] if index else [])]
            error = np.hypot(array_stats.mcse(ours), array_stats.mcse(reference))
            gaps.append(abs(ours.mean() - reference.mean()) / error)
            ratios.append(ours.std() / reference.std())
        source = "reference draws" if case.reference else "stanli"
        print(
            f"{case.name}: {len(gaps)} means within {max(gaps):.1f} errors of {source}; "
            f"sd {min(ratios):.2f} to {max(ratios):.2f}"
        )


def gradients(corpus):
    """Each side is called from Python, less its own time on a model with one parameter."""
    ratios = []
    for case, model in five(corpus):
        ours, theirs = gradient_seconds(model, case)
        ratios.append(theirs / ours)
        print(f"{case.name}: {1e6 * ours:.2f} us, stanli {1e6 * theirs:.2f} us, {ratios[-1]:.1f}x")
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")


def efficiency(corpus):
    """The smallest bulk or tail ESS a gradient, warm-up counted: the median of three seeds."""
    import nutpie
    import stanli
    from nutpie.compile_stan import CompiledStanModel

    ratios = []
    for case, model in five(corpus):
        names, ours, theirs = [site.name for site in model.unknowns], [], []
        program = {"build_id": stanli.build_id(), "mir": stanli.stan_to_mir(case.code, fast_math=True), "name": "m"}
        library = nutpie._lib.StanLibrary(str(stanli._runtime_lib_path()))
        peer = CompiledStanModel(code=case.code, library=library, dims=None, _coords=None, model=None, data=None)
        peer = peer.with_data(**case.data, __stanli=program)
        for seed in SEEDS:
            run = sample(model, seed=seed, progress=False)
            ours.append(smallest_ess(model.values(names, run.positions)) / run.gradients)
            trace = nutpie.sample(peer, chains=4, cores=2, draws=1000, seed=seed, progress_bar=False, save_warmup=True)
            steps = int(trace.sample_stats["n_steps"].sum() + trace.warmup_sample_stats["n_steps"].sum())
            theirs.append(smallest_ess({name: trace.posterior[name].values for name in names}) / steps)
        ratios.append(np.median(ours) / np.median(theirs))
        print(f"{case.name}: {np.median(ours):.5f}, nutpie {np.median(theirs):.5f}, {ratios[-1]:.2f}x")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x")


def leapfrog(corpus):
    """Steps a second on a standard normal in ten dimensions: one chain, 100,000 draws."""
    code, model = "parameters { vector[10] x; } model { x ~ normal(0, 1); }", models.standard_normal(10)
    sample(model, draws=10), stanli_fit(code, {}, samples=10)
    ours, theirs = [], []
    for _ in range(3):
        seconds, run = timed(lambda: sample(model, chains=1, draws=100_000, seed=1, progress=False))
        ours.append(run.stats["steps"].sum() / seconds)
        seconds, fit = timed(lambda: stanli_fit(code, {}, chains=1, cores=1, samples=100_000))
        theirs.append(fit["n_leapfrog__"].sum() / seconds)
    print(f"{max(ours):,.0f} steps a second, stanli {max(theirs):,.0f}, {max(ours) / max(theirs):.1f}x")


LOGISTIC_STAN = """
data { int N; int K; matrix[N, K] x; array[N] int y; }
parameters { vector[K] beta; }
model { beta ~ normal(0, 1); y ~ bernoulli_logit_glm(x, 0, beta); }
"""


def large(corpus):
    """A logistic regression on 100,000 rows and 20 columns, with an empty cache. Run it alone for its memory."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 20))
    y = (rng.logistic(size=len(x)) < x @ rng.normal(0, 0.5, 20)).astype(int)
    with tempfile.TemporaryDirectory() as os.environ["SUMRULE_CACHE"]:
        ours, post = timed(lambda: sr.infer(models.logistic(x, y), seed=1, progress=False))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{ours:.2f} s, peak {peak:.0f} MB, verdict ok: {post.diagnostics.ok}", flush=True)
    data = {"N": len(x), "K": 20, "x": x, "y": y}
    theirs, _ = timed(lambda: stanli_fit(LOGISTIC_STAN, data, fast_math=True, samples=1000))
    print(f"stanli {theirs:.2f} s, {theirs / ours:.1f}x")


SCIENTISTS = "d = [-27.020, 3.570, 8.191, 9.898, 9.603, 9.945, 10.056]  # MacKay (2003)"
OURS = f"""
import sumrule as sr
{SCIENTISTS}
@sr.model
def own_skill(d):
    mu = sr.sample("mu", sr.Normal(0, 100))
    phi = sr.sample("phi", sr.Gamma(0.5, 0.5), shape=len(d))
    sr.sample("d", sr.Normal(mu, phi**-0.5), observed=d)
print(sr.infer(own_skill(d), method="nuts", rewrite=False, seed=1))
"""
NUMPYRO = f"""
import jax, numpy as np, numpyro, numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
numpyro.set_host_device_count(4)
{SCIENTISTS}
def own_skill(d):
    mu = numpyro.sample("mu", dist.Normal(0, 100))
    phi = numpyro.sample("phi", dist.Gamma(0.5, 0.5).expand([len(d)]))
    numpyro.sample("d", dist.Normal(mu, phi**-0.5), obs=d)
mcmc = MCMC(NUTS(own_skill), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
mcmc.run(jax.random.PRNGKey(1), np.array(d))
mcmc.print_summary()
"""


def startup(corpus):
    """A fresh process, from import to the printed summary of the seven scientists: the median of five."""

    def process(code, cache):
        environment = {**os.environ, "SUMRULE_CACHE": cache}
        return timed(
            lambda: subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True)
        )[0]

    rounds = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([process(code, cache) for code in (OURS, OURS, NUMPYRO)])
    cold, warm, theirs = np.median(rounds, axis=0)
    print(
        f"NumPyro {theirs:.2f} s; empty cache {cold:.2f} s, {theirs / cold:.1f}x; "
        f"warm {warm:.2f} s, {theirs / warm:.1f}x"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, agreement, gradients, efficiency, leapfrog, startup)}
    for chosen in sys.argv[2:] or parts:
        print(f"\n{chosen}: {parts[chosen].__doc__}", flush=True)
        parts[chosen](Path(sys.argv[1]))
