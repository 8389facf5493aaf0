"""Clocks that the benchmarks share."""

import functools
import time
import timeit

import numpy as np

import sumrule as sr

_TRIVIAL = "parameters { real x; } model { x ~ normal(0, 1); }"
_SMALLEST = 1e-7  # A difference of two timings cannot resolve less.


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def fastest(*functions):
    """Seconds a call of each, in short turns, so that whatever else the machine does falls on all alike."""
    calls = [max(1, int(5e-4 / min(timeit.repeat(function, number=1, repeat=3)))) for function in functions]
    turns = [[timeit.timeit(f, number=n) / n for f, n in zip(functions, calls, strict=True)] for _ in range(100)]
    return np.min(turns, axis=0)


def _gradient_calls(model, code, data):
    import stanli

    theirs, rng = stanli.bridgestan_model(stan_code=code, data=data), np.random.default_rng(0)
    points = (rng.uniform(-0.5, 0.5, model.dim) for _ in range(1000))
    q = next(q for q in points if np.isfinite(model.log_density(q)[0]))
    return functools.partial(model.log_density, q), functools.partial(theirs.log_density_gradient, q)


@functools.cache
def _empty_calls():
    return _gradient_calls(sr.from_stan(code=_TRIVIAL), _TRIVIAL, {})


def gradient_seconds(model, case):
    """Of the model, and of stanli on the case's program, each less the cost of a call from Python."""
    whole, empty = fastest(*_gradient_calls(model, case.code, case.data), *_empty_calls()).reshape(2, 2)
    return np.maximum(whole - empty, _SMALLEST)
