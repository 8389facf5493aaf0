"""Large data: how near a gradient comes to the machine's limits, and a regression on a million rows.

    python benchmarks/large.py

The limits are measured through BLAS: a dot product of vectors far larger than the cache, and a matrix product. Of the
gradient's arithmetic only its two products with the matrix are counted, and not the exponential of each row.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import models
import numpy as np
from timing import timed

import sumrule as sr
from sumrule.threads import usable_cores

COLUMNS = 20
rng = np.random.default_rng(0)


def calls_a_second(function, threads):
    """With every thread calling: the best of five turns."""
    calls = 1 + int(0.1 / min(timed(function)[0] for _ in range(3)))
    with ThreadPoolExecutor(threads) as pool:
        turns = [timed(lambda: list(pool.map(lambda _: function(), range(threads * calls))))[0] for _ in range(5)]
    return threads * calls / min(turns)


def limits(rows=100_000):
    x, square = rng.normal(size=(rows, COLUMNS)), rng.normal(size=(768, 768))
    y = (rng.logistic(size=rows) < x @ (beta := rng.normal(0, 0.5, COLUMNS))).astype(int)
    density, (u, v) = models.logistic(x, y).density, np.ones((2, 2**25))
    print(f"The gradient of a logistic regression on {rows:,} rows by {COLUMNS}\n")
    print("| Cores | ms | GB/s | Memory's | Share | GFLOP/s | Peak | Share |\n" + "| ---: " * 8 + "|")
    for threads in sorted({1, usable_cores()}):
        rate = calls_a_second(lambda: density(beta), threads)
        read, bandwidth = rate * (x.nbytes + y.nbytes), calls_a_second(lambda: np.dot(u, v), threads) * 2 * u.nbytes
        done, peak = rate * 4 * x.size, calls_a_second(lambda: square @ square, threads) * 2 * len(square) ** 3
        shares = [f"{a / 1e9:.1f} | {b / 1e9:.1f} | {a / b:.0%}" for a, b in ((read, bandwidth), (done, peak))]
        print(f"| {threads} | {1e3 * threads / rate:.2f} | {' | '.join(shares)} |", flush=True)


@sr.model
def linear(x, y):
    beta = sr.sample("beta", sr.Normal(0, 1), shape=x.shape[1])
    sr.sample("y", sr.Normal(x @ beta, sr.sample("sigma", sr.Exponential(1))), observed=y)


def million(rows=1_000_000):
    x = rng.normal(size=(rows, COLUMNS))
    y = rng.normal(x @ rng.normal(size=COLUMNS))
    jobs = [lambda: sr.infer(linear(x, y), seed=1)["beta"].mean(), lambda: np.linalg.lstsq(x, y)[0]]
    best, answers = [np.inf] * 2, [None] * 2
    for _ in range(3):
        for k, job in enumerate(jobs):
            start, answers[k] = time.process_time(), job()
            best[k] = min(best[k], time.process_time() - start)
    print(
        f"\nA linear regression on {rows:,} rows by {COLUMNS}, from arrays to means: {best[0]:.2f} s of CPU, "
        f"{best[0] / best[1]:.2f} times numpy.linalg.lstsq's. They differ by {np.ptp(answers, axis=0).max():.0e}."
    )


if __name__ == "__main__":
    limits()
    million()
