"""Poisson and binomial probabilities of real counts, in the saddle-point form of Loader (2000).

The textbook formulas subtract terms of size n log n to leave one of size log n. These do not, at about three times
the cost. They are also the kernels of the gamma and beta densities.
"""

from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.math.beta import log1pmx
from sumrule.compiler.math.elementary import log, log1p
from sumrule.compiler.math.gamma import (
    HALF_LOG_TWO_PI,
    SHIFT,
    lgamma,
    shift_slope,
    shifted,
    stirling_remainder,
    stirling_slope,
)
from sumrule.compiler.ops import special, where


def digamma_excess(x: Any) -> Any:
    """digamma(x) - log x."""
    z = shifted(x)
    return stirling_slope(z) - 0.5 * (1.0 / z) + (log(z / x) - shift_slope(x))


@special(lambda out, n: (digamma_excess(n + 1.0) + log1p(1.0 / n),))
def factorial_excess(n: Any) -> Any:
    """log n! - (n log n - n), for positive n."""
    return where(
        n < SHIFT, lgamma(n + 1.0) - n * (log(n) - 1.0), 0.5 * log(n) + HALF_LOG_TWO_PI + stirling_remainder(n)
    )


def log_quotient(count: Any, mean: Any, gap: Any) -> Any:
    """log(mean / count), given also gap = mean - count."""
    return where(abs(gap) < 0.5 * count, log1p(gap / count), log(mean) - log(count))


def deviance(count: Any, mean: Any, gap: Any) -> Any:
    """count log(count / mean) + gap, where gap = mean - count is given apart so that it can be exact."""
    return where(abs(gap) < 0.5 * count, -count * log1pmx(gap / count), gap - count * (log(mean) - log(count)))


def log_poisson_term(count: Any, mean: Any) -> Any:
    """log(mean^count exp(-mean) / count!), for positive arguments."""
    return -deviance(count, mean, mean - count) - factorial_excess(count)


def _binomial_partials(out: Any, successes: Any, failures: Any, p: Any, q: Any) -> tuple[Any, ...]:
    n, gap = successes + failures, failures * p - successes * q

    def in_count(count: Any, chance: Any, gap: Any) -> Any:
        excesses = digamma_excess(n + 1.0) - digamma_excess(count + 1.0)
        return log_quotient(count + 1.0, (n + 1.0) * chance, gap) + excesses

    in_chance = ops.divide(gap, p * q)
    return (
        in_count(successes, p, gap - q),
        in_count(failures, q, -gap - p),
        where(p < q, -in_chance, 0.0),
        where(p < q, 0.0, in_chance),
    )


@special(_binomial_partials)
def log_binomial_term(successes: Any, failures: Any, p: Any, q: Any) -> Any:
    """log(choose(successes + failures, successes) p^successes q^failures), for positive arguments with p + q = 1.

    The whole derivative in p and q goes to the smaller, whose own derivative is the more accurate.
    """
    n, gap = successes + failures, failures * p - successes * q
    excesses = factorial_excess(n) - factorial_excess(successes) - factorial_excess(failures)
    return excesses - deviance(successes, n * p, gap) - deviance(failures, n * q, -gap)


def log_beta_term(a: Any, b: Any, p: Any, q: Any) -> Any:
    """log(p^a q^b / B(a, b)), for positive arguments with p + q = 1."""
    return log_binomial_term(a, b, p, q) + log(where(a < b, a * (b / (a + b)), b * (a / (a + b))))
