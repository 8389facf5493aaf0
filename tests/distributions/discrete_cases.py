"""Each family of counts as a textbook gives it, in mpmath, with SciPy's twin and points to try."""

from collections.abc import Callable
from typing import NamedTuple

from mpmath import mp
from scipy import stats

from sumrule import distributions as d
from sumrule.compiler.math.normal import ndtr


class Case(NamedTuple):
    name: str
    build: Callable
    mass: Callable  # The log probability.
    twin: Callable
    rows: list[tuple]  # A count, then the parameters. The first is ordinary, and SciPy is trusted on it.
    large: tuple[tuple, ...] = ()  # Rows whose tails are too long to sum.
    whole: int = 0  # How many of the parameters are whole numbers.
    least: Callable = lambda *parameters: 0
    mixed: bool = False  # Is the chance of success itself random?


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def expit(x):
    return 1 / (1 + mp.exp(-x))


def binomial(k, n, p):
    return log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p)


def poisson(k, rate):
    return k * mp.log(rate) - rate - mp.loggamma(k + 1)


def waiting(k, r, p):
    return log_choose(k + r - 1, k) + r * mp.log(p) + k * mp.log1p(-p)


# fmt: off
CASES = [
    Case("Bernoulli", d.Bernoulli, lambda k, p: binomial(k, 1, p), stats.bernoulli,
         [(0, 0.3), (1, 0.3), (0, 1e-20), (1, 1e-20), (0, 3e-9), (0, 1 - 1e-12), (1, 1 - 1e-12)]),
    Case("Bernoulli logit", lambda x: d.Bernoulli(logit=x), lambda k, x: binomial(k, 1, expit(x)),
         lambda x: stats.bernoulli(float(expit(x))), [(0, 0.4), (1, 0.0), (1, 25), (0, 25), (0, -90), (1, -90)]),
    Case("Bernoulli probit", lambda x: d.Bernoulli(ndtr(x)), lambda k, x: binomial(k, 1, mp.ncdf(x)),
         lambda x: stats.bernoulli(stats.norm.cdf(x)), [(0, 0.4), (1, 0.0), (1, -12), (0, -12)]),
    Case("Binomial", d.Binomial, binomial, stats.binom,
         [(3, 12, 0.3), (0, 5, 1e-15), (4, 5, 1e-15), (4, 5, 1 - 1e-9), (250, 400, 0.6), (30, 400, 0.6),
          (2, 10**12, 1e-12), (1, 1, 0.2)],
         ((3 * 10**9 + 70000, 10**10, 0.3), (10**6, 10**7, 0.5)), whole=1),
    Case("Binomial logit", lambda n, x: d.Binomial(n, logit=x), lambda k, n, x: binomial(k, n, expit(x)),
         lambda n, x: stats.binom(n, float(expit(x))),
         [(3, 12, 0.8), (1, 4, 0.0), (5, 5, 40), (4, 5, 40), (0, 5, -40), (2, 10**12, -27)],
         ((10**9, 10**10, -2.1972),), whole=1),
    Case("Poisson", d.Poisson, poisson, stats.poisson,
         [(3, 4.5), (0, 1e-20), (2, 1e-20), (0, 1e9), (90, 3), (1450, 1500), (1550, 1500)],
         ((10**12, 1e12 + 2e6), (99999, 1e5), (10**6, 0.1))),
    Case("Poisson log", lambda x: d.Poisson(log_rate=x), lambda k, x: poisson(k, mp.exp(x)),
         lambda x: stats.poisson(float(mp.exp(x))), [(3, 1.5), (0, -50), (2, -50), (1, 40)], ((10**8, 18.42),)),
    Case("NegativeBinomial", d.NegativeBinomial, lambda k, mean, r: waiting(k, r, r / (r + mean)),
         lambda mean, r: stats.nbinom(r, r / (r + mean)),
         [(3, 4.5, 2.2), (100, 8, 1e18), (2, 8, 1e7), (12, 8, 9000), (0, 1e-15, 3), (0, 5, 1e-9), (40, 5, 1e-6),
          (7, 1e12, 1), (200, 2, 5)],
         ((10**12, 2e12, 2.5), (10**9, 1.0001e9, 1e9), (10**6, 1.002e6, 1e9))),
    Case("NegativeBinomial log", lambda x, r: d.NegativeBinomial(log_mean=x, dispersion=r),
         lambda k, x, r: waiting(k, r, expit(mp.log(r) - x)),
         lambda x, r: stats.nbinom(r, float(expit(mp.log(r) - x))),
         [(3, 1.5, 2.2), (39, 4, 6e16), (0, -40, 3), (2, -40, 0.01), (5, 200, 0.5)], ((10**10, 23, 4),)),
    Case("GammaPoisson", d.GammaPoisson, lambda k, a, b: waiting(k, a, b / (1 + b)),
         lambda a, b: stats.nbinom(a, b / (1 + b)),
         [(3, 2.5, 0.6), (0, 1, 1e18), (0, 1e10 + 1, 0.8), (4, 1e-8, 1e-8), (9, 1e15, 2e14)], ((10**10, 3, 1e-10),)),
    Case("Geometric", d.Geometric, lambda k, p: waiting(k, 1, p), lambda p: stats.geom(p, loc=-1),
         [(3, 0.2), (0, 1e-18), (5, 1 - 1e-12)], ((10**15, 3e-15),)),
    Case("BetaBinomial", d.BetaBinomial,
         lambda k, n, a, b: log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b), stats.betabinom,
         [(3, 12, 2.5, 1.5), (3, 10, 1e16, 3e16), (0, 9, 1e-9, 2e-9), (5, 9, 1e-40, 3e-40), (8, 9, 3, 1e-3),
          (90, 100, 2, 300), (3, 100, 300, 2), (40, 100, 1, 1)],
         ((3, 10**9, 1e9, 1e18), (10**9, 3 * 10**9, 2, 3), (10**9 + 9000, 4 * 10**9, 1e12, 3e12), (0, 10**9, 2, 3)),
         whole=1, mixed=True),
    Case("BetaNegativeBinomial", d.BetaNegativeBinomial,
         lambda k, r, a, b: log_choose(k + r - 1, k) + log_beta(a + r, b + k) - log_beta(a, b), stats.betanbinom,
         [(3, 4, 7.5, 5.5), (0, 0.3, 0.5, 0.2), (900, 2, 6, 3), (60, 2, 90, 3), (2, 80, 3, 60), (4, 1e-3, 1.5, 2),
          (5, 3, 1e14, 2e14), (5, 1e6, 2e6, 4)],
         ((10**12, 2, 1.5, 3), (10**9, 1e9, 1e10, 1e10)), mixed=True),
    Case("YuleSimon", d.YuleSimon, lambda k, a: mp.log(a) + log_beta(k, a + 1), stats.yulesimon,
         [(3, 4.5), (1, 1e-9), (40, 1e-9), (2, 1e9), (500, 9)], ((10**15, 0.5),), least=lambda a: 1),
    Case("Hypergeometric", d.Hypergeometric,
         lambda k, n, a, b: log_choose(a, k) + log_choose(b, n - k) - log_choose(a + b, n),
         lambda n, a, b: stats.hypergeom(a + b, a, n),
         [(4, 9, 8, 6), (3, 9, 8, 6), (7, 9, 8, 6), (90, 100, 120, 500), (1, 100, 500, 120), (2, 7, 10**15, 10**15)],
         ((10**9 + 9000, 2 * 10**9, 10**10, 10**10),), whole=3, least=lambda n, a, b: max(n - b, 0)),
    Case("DiscreteUniform", d.DiscreteUniform, lambda k, low, high: -mp.log(high - low + 1),
         lambda low, high: stats.randint(low, high + 1), [(0, -3, 5), (1, 0, 10**15)], whole=2,
         least=lambda low, high: low),
]
# fmt: on
