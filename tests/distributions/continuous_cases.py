"""Each continuous family as a textbook gives it, in mpmath, with SciPy's twin and parameters to try."""

from collections.abc import Callable
from typing import NamedTuple

from mpmath import mp
from scipy import stats

from sumrule import distributions as d


class Case(NamedTuple):
    family: type
    settings: list[tuple]  # The first is ordinary, and SciPy is trusted on it.
    twin: Callable
    density: Callable
    tail: Callable  # (x, *parameters) -> (whether it is the lower one, the probability of a tail)
    depth: float = 1e-100  # The smallest tail tried. Next to a limit that is not 0, floats run out sooner.
    digits: int = 50

    def __str__(self):
        return self.family.__name__


def placed(density, tail):
    """The formulas of a standard form, for parameters (loc, scale, ...)."""
    return (
        lambda x, loc, scale, *rest: density((x - loc) / scale, *rest) / scale,
        lambda x, loc, scale, *rest: tail((x - loc) / scale, *rest),
    )


def symmetric(beyond):
    return lambda z, *rest: (z < 0, beyond(-z if z < 0 else z, *rest))


def hazard(cumulative):
    """The tail of a lifetime that exceeds x with probability exp(-cumulative)."""
    return (True, -mp.expm1(-cumulative)) if cumulative < 1 else (False, mp.exp(-cumulative))


def mirrored(tail):
    return not tail[0], tail[1]


def gamma_density(x, a, rate):
    return mp.exp(a * mp.log(rate * x) - rate * x - mp.loggamma(a)) / x


def gamma_tail(x, a, rate):
    is_low = rate * x < a
    return is_low, mp.gammainc(a, *((0, rate * x) if is_low else (rate * x, mp.inf)), regularized=True)


def inverse_gamma_density(x, a, scale):
    return gamma_density(1 / x, a, scale) / x**2


def inverse_gamma_tail(x, a, scale):
    return mirrored(gamma_tail(1 / x, a, scale))


def beta_density(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)


def beta_tail(x, a, b):
    is_low = x < a / (a + b)
    return is_low, mp.betainc(*((a, b, 0, x) if is_low else (b, a, 0, 1 - x)), regularized=True)


def t_density(z, df):
    return (1 + z * z / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


def t_inside(z, df):
    """Whether |T| <= z is the rarer event, and the probability of the rarer."""
    if z * z < 1:
        return True, mp.betainc(0.5, df / 2, 0, z * z / (df + z * z), regularized=True)
    return False, mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True)


def t_beyond(z, df):
    is_inside, chance = t_inside(z, df)
    return (1 - chance if is_inside else chance) / 2


def skew_density(z, shape):
    return 2 * mp.npdf(z) * mp.ncdf(shape * z)


def skew_tail(z, shape):
    """Owen's integral, over the angle."""
    start = mp.atan(shape if z < 0 else -shape)
    peak = max(start, 0)
    height = z * z / 2 / mp.cos(peak) ** 2
    cuts = sorted({start, peak, mp.pi / 2})
    scaled = mp.quad(lambda angle: mp.exp(height - z * z / 2 / mp.cos(angle) ** 2), cuts)
    return z < 0, scaled * mp.exp(-height) / mp.pi


def delayed(x, loc, scale, rate):
    z, k = (x - loc) / scale, rate * scale
    return mp.exp(k * k / 2 - k * z) * mp.ncdf(z - k)


def exp_mod_tail(x, loc, scale, rate):
    z, extra = (x - loc) / scale, delayed(x, loc, scale, rate)
    return (True, mp.ncdf(z) - extra) if z < 0 else (False, mp.ncdf(-z) + extra)


def skew_laplace_tail(z, tau):
    return (True, tau * mp.exp(2 * (1 - tau) * z)) if z < 0 else (False, (1 - tau) * mp.exp(-2 * tau * z))


def von_mises_density(x, loc, kappa):
    return mp.exp(kappa * mp.cos(x - loc)) / (2 * mp.pi * mp.besseli(0, kappa))


def von_mises_tail(x, loc, kappa):
    start = abs(x - loc)
    scaled = mp.quad(lambda t: mp.exp(kappa * (mp.cos(t) - mp.cos(start))), [start, mp.pi])
    return x < loc, scaled * von_mises_density(x, loc, kappa)


def odds_tail(log_odds):
    return log_odds < 0, 1 / (1 + mp.exp(abs(log_odds)))


class HalfT(stats.rv_continuous):
    def _pdf(self, x, df):
        return 2 * stats.t.pdf(x, df)

    def _cdf(self, x, df):
        return 2 * stats.t.cdf(x, df) - 1

    def _munp(self, order, df):
        return 2 * stats.t(df.item()).expect(lambda x: x**order, lb=0)


PLACES = [(0.5, 2.0), (-300.0, 0.25)]

CASES = [
    Case(d.Normal, PLACES, stats.norm, *placed(mp.npdf, symmetric(lambda z: mp.ncdf(-z))), depth=1e-300),
    Case(
        d.HalfNormal,
        [(2.0,), (1e-5,)],
        lambda s: stats.halfnorm(0, s),
        lambda x, s: 2 * mp.npdf(x, 0, s),
        lambda x, s: (True, mp.erf(x / s / mp.sqrt(2))) if x < s else (False, 2 * mp.ncdf(-x / s)),
    ),
    Case(
        d.LogNormal,
        [(0.5, 0.6), (-20.0, 8.0)],
        lambda m, s: stats.lognorm(s, scale=float(mp.exp(m))),
        lambda x, m, s: mp.npdf(mp.log(x), m, s) / x,
        lambda x, m, s: (mp.log(x) < m, mp.ncdf(-abs(mp.log(x) - m) / s)),
    ),
    Case(
        d.ExpModNormal,
        [(0.5, 2.0, 0.7), (0.0, 1.0, 1000.0), (1.0, 0.1, 0.05), (0.0, 1.0, 1e-9)],
        lambda m, s, r: stats.exponnorm(1 / (r * s), m, s),
        lambda x, m, s, r: r * delayed(x, m, s, r),
        exp_mod_tail,
    ),
    Case(
        d.SkewNormal,
        [(0.5, 2.0, 3.0), (0.0, 1.0, -40.0)],
        lambda m, s, a: stats.skewnorm(a, m, s),
        *placed(skew_density, skew_tail),
        digits=30,
    ),
    Case(
        d.StudentT,
        [(5.5, 0.5, 2.0), (0.5, 0.0, 1.0), (3000.0, -1.0, 0.1)],
        stats.t,
        lambda x, df, m, s: t_density((x - m) / s, df) / s,
        lambda x, df, m, s: (x < m, t_beyond(abs(x - m) / s, df)),
    ),
    Case(
        d.HalfStudentT,
        [(5.5, 2.0), (1.5, 0.01)],
        lambda df, s: HalfT(a=0)(df, scale=s),
        lambda x, df, s: 2 * t_density(x / s, df) / s,
        lambda x, df, s: t_inside(x / s, df),
    ),
    Case(
        d.Cauchy,
        PLACES,
        stats.cauchy,
        *placed(lambda z: 1 / (mp.pi * (1 + z * z)), symmetric(lambda z: mp.atan2(1, z) / mp.pi)),
        depth=1e-250,
    ),
    Case(
        d.HalfCauchy,
        [(5.0,)],
        lambda s: stats.halfcauchy(0, s),
        lambda x, s: 2 * s / (mp.pi * (s * s + x * x)),
        lambda x, s: (x < s, 2 / mp.pi * mp.atan(min(x / s, s / x))),
    ),
    Case(
        d.DoubleExponential,
        PLACES,
        stats.laplace,
        *placed(lambda z: mp.exp(-abs(z)) / 2, symmetric(lambda z: mp.exp(-z) / 2)),
    ),
    Case(
        d.SkewDoubleExponential,
        [(0.5, 2.0, 0.35), (0.0, 1.0, 0.99)],
        lambda m, s, t: stats.laplace_asymmetric((t / (1 - t)) ** 0.5, m, s / (2 * (t * (1 - t)) ** 0.5)),
        *placed(lambda z, t: 2 * t * (1 - t) * mp.exp(-2 * z * (t - (z < 0))), skew_laplace_tail),
    ),
    Case(
        d.Logistic,
        [*PLACES, (1e200, 1e200), (1e-200, 1e-200)],
        stats.logistic,
        *placed(lambda z: mp.sech(z / 2) ** 2 / 4, odds_tail),
    ),
    Case(
        d.LogLogistic,
        [(2.0, 6.0), (100.0, 0.5), (1e30, 1e9)],
        lambda s, k: stats.fisk(k, scale=s),
        lambda x, s, k: k / x * (x / s) ** k / (1 + (x / s) ** k) ** 2,
        lambda x, s, k: odds_tail(k * mp.log(x / s)),
    ),
    Case(
        d.Gumbel,
        PLACES,
        stats.gumbel_r,
        *placed(lambda z: mp.exp(-z - mp.exp(-z)), lambda z: mirrored(hazard(mp.exp(-z)))),
    ),
    Case(
        d.Exponential,
        [(0.7,), (1e8,)],
        lambda r: stats.expon(0, 1 / r),
        lambda x, r: r * mp.exp(-r * x),
        lambda x, r: hazard(r * x),
    ),
    Case(
        d.Weibull,
        [(1.7, 2.0), (0.5, 1e-3), (200.0, 30.0), (1e4, 30.0), (1e9, 1e30)],
        lambda k, s: stats.weibull_min(k, scale=s),
        lambda x, k, s: k / x * (x / s) ** k * mp.exp(-((x / s) ** k)),
        lambda x, k, s: hazard((x / s) ** k),
    ),
    Case(
        d.Frechet,
        [(6.0, 2.0), (0.8, 1e-3), (1e4, 30.0)],
        lambda k, s: stats.invweibull(k, scale=s),
        lambda x, k, s: k / x * (s / x) ** k * mp.exp(-((s / x) ** k)),
        lambda x, k, s: mirrored(hazard((s / x) ** k)),
    ),
    Case(
        d.Rayleigh,
        [(2.0,)],
        lambda s: stats.rayleigh(0, s),
        lambda x, s: x / s**2 * mp.exp(-((x / s) ** 2) / 2),
        lambda x, s: hazard((x / s) ** 2 / 2),
    ),
    Case(
        d.Gamma,
        [(2.5, 0.7), (0.6, 100.0), (5000.5, 3.0)],
        lambda a, r: stats.gamma(a, scale=1 / r),
        gamma_density,
        gamma_tail,
    ),
    Case(
        d.InverseGamma,
        [(6.5, 0.7), (0.8, 100.0), (5000.5, 3.0)],
        lambda a, s: stats.invgamma(a, scale=s),
        inverse_gamma_density,
        inverse_gamma_tail,
    ),
    Case(
        d.ChiSquare,
        [(3.0,)],
        stats.chi2,
        lambda x, df: gamma_density(x, df / 2, 0.5),
        lambda x, df: gamma_tail(x, df / 2, 0.5),
    ),
    Case(
        d.InverseChiSquare,
        [(11.0,)],
        lambda df: stats.invgamma(df / 2, scale=0.5),
        lambda x, df: inverse_gamma_density(x, df / 2, 0.5),
        lambda x, df: inverse_gamma_tail(x, df / 2, 0.5),
    ),
    Case(
        d.ScaledInverseChiSquare,
        [(11.0, 3.0)],
        lambda df, s: stats.invgamma(df / 2, scale=df * s * s / 2),
        lambda x, df, s: inverse_gamma_density(x, df / 2, df * s * s / 2),
        lambda x, df, s: inverse_gamma_tail(x, df / 2, df * s * s / 2),
    ),
    Case(d.Beta, [(2.5, 4.5), (0.5, 30.0), (1500.0, 40.0)], stats.beta, beta_density, beta_tail, depth=1e-20),
    Case(
        d.BetaProportion,
        [(0.3, 12.0)],
        lambda m, k: stats.beta(m * k, (1 - m) * k),
        lambda x, m, k: beta_density(x, m * k, (1 - m) * k),
        lambda x, m, k: beta_tail(x, m * k, (1 - m) * k),
        depth=1e-30,
    ),
    Case(
        d.Pareto,
        [(2.0, 6.0), (1e-3, 0.5)],
        lambda s, k: stats.pareto(k, scale=s),
        lambda x, s, k: k / x * (s / x) ** k,
        lambda x, s, k: hazard(k * mp.log(x / s)),
        depth=1e-8,
    ),
    Case(
        d.ParetoType2,
        [(-1.0, 2.0, 6.0)],
        lambda m, s, k: stats.lomax(k, m, s),
        *placed(lambda z, k: k * (1 + z) ** (-k - 1), lambda z, k: hazard(k * mp.log1p(z))),
        depth=1e-8,
    ),
    Case(
        d.Uniform,
        [(-1.0, 5.0)],
        lambda a, b: stats.uniform(a, b - a),
        lambda x, a, b: 1 / (b - a),
        lambda x, a, b: (True, (x - a) / (b - a)),
        depth=1e-8,
    ),
    Case(
        d.VonMises,
        [(0.5, 2.0), (-3.0, 1000.0)],
        lambda m, k: stats.vonmises_line(k, m),
        von_mises_density,
        von_mises_tail,
        depth=1e-6,
        digits=30,
    ),
]
