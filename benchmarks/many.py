"""Many small regressions, from data to draws, through sr.infer_many and through stanli.

python benchmarks/many.py [--count 1000] [--workers 2] [--no-stanli]

With several workers sumrule also sends back each whole posterior, and stanli only three means.
"""

import argparse
import functools
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import sumrule as sr

CODE = """
data { int N; int K; matrix[N, K] x; vector[N] y; }
parameters { real alpha; vector[K] beta; real<lower=0> sigma; }
model { alpha ~ normal(0, 5); beta ~ normal(0, 2); sigma ~ exponential(1); y ~ normal(alpha + x * beta, sigma); }
"""
NAMES = ("alpha", "beta", "sigma")


def data_set(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(50, 3))
    return {"N": 50, "K": 3, "x": x, "y": 1 + x @ rng.normal(size=3) + 0.7 * rng.normal(size=50)}


def with_sumrule(data_sets, executor):
    models = [functools.partial(sr.from_stan, code=CODE, data=data) for data in data_sets]
    return [[post.draws(name).mean() for name in NAMES] for post in sr.infer_many(models, executor, seed=1)]


def _stanli_fit(data):
    import stanli

    model = stanli.Model(stan_code=CODE, data=data, fast_math=True)
    fit = model.sample(chains=4, parallel_chains=1, samples=1000, seed=1, refresh=0)
    return [fit.draws("alpha").mean(), np.mean([fit.draws(f"beta[{k}]") for k in (1, 2, 3)]), fit.draws("sigma").mean()]


def with_stanli(data_sets, executor):
    return list((executor.map if executor else map)(_stanli_fit, data_sets))


def measure(engine, data_sets, workers):
    """Each engine has the same cores, and a first fit that is not timed."""
    engine(data_sets[:1], None)
    clock = time.perf_counter if workers > 1 else time.process_time
    with ProcessPoolExecutor(workers) as pool:
        start = clock()
        means = engine(data_sets, pool if workers > 1 else None)
        seconds = clock() - start
    print(f"{engine.__name__[5:]}: {seconds:.2f} s, {1e3 * seconds / len(data_sets):.1f} ms a fit")
    return seconds, np.array(means)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2, help="with 1, fits run here and processor time is measured")
    parser.add_argument("--no-stanli", action="store_true")
    arguments = parser.parse_args()
    data_sets = [data_set(seed) for seed in range(arguments.count)]
    ours, means = measure(with_sumrule, data_sets, arguments.workers)
    if not arguments.no_stanli:
        theirs, expected = measure(with_stanli, data_sets, arguments.workers)
        print(f"ratio {ours / theirs:.2f}; the means differ by at most {np.abs(means - expected).max():.3f}")


if __name__ == "__main__":
    main()
