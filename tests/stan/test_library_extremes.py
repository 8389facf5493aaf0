"""Stan's functions of numbers against mpmath, where a textbook formula would cancel or overflow."""

import itertools
import os

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose
from stan.builtins_by_name import node, value

from sumrule.compiler import graph, native
from sumrule.compiler.llvm.target import WIDTHS, lane_width


def both_signs(*sizes):
    return [*sizes, *(-size for size in sizes)]


def expit(x):
    return 1 / (1 + mp.exp(-x))


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def normal_root(log_p):
    if log_p > -0.6:
        return -normal_root(mp.log(-mp.expm1(log_p)))
    return mp.findroot(lambda z: mp.log(mp.ncdf(z)) - log_p, -mp.sqrt(-2 * log_p))


def grid(*axes):
    return list(itertools.product(*axes))


MODERATE, WIDE = both_signs(1e-30, 1e-7, 0.6, 25.0), both_signs(1e-30, 1e-7, 0.6, 40.0, 1e9, 1e200)
POSITIVE, INSIDE = [1e-200, 1e-7, 0.6, 1 + 1e-9, 40.0, 1e200], both_signs(1e-30, 1e-7, 0.6, 1 - 1e-12)
CHANCES, SHAPES = [1e-200, 1e-7, 0.3, 0.5 + 1e-12, 1 - 1e-12], [1e-9, 0.7, 30.5, 1e12]
BESIDE = both_signs(1e-14, 1e-9, 2.9e-4, 3.1e-4, 0.0049, 0.0051)
TINY_BASES = [(1e-200, 2.0), (1e-200, 1.7), (1e-120, 3.5), (1e-310, 1.01)]

# Each name's meaning, and the arguments to try.
FUNCTIONS = {
    **{name: (getattr(mp, name), INSIDE) for name in ("acos", "asin", "atanh", "log1p")},
    **{name: (getattr(mp, name), MODERATE) for name in ("cosh", "sinh", "tanh", "expm1", "erf", "erfc")},
    **{name: (getattr(mp, name), WIDE) for name in ("asinh", "atan")},
    **{name: (getattr(mp, name), [*MODERATE, np.pi, np.pi / 2, 1e9]) for name in ("sin", "cos", "tan")},
    **{name: (getattr(mp, name), POSITIVE) for name in ("log", "log10", "sqrt", "cbrt")},
    "acosh": (mp.acosh, [1 + 1e-12, 2.0, 1e200]),
    "atan2": (mp.atan2, grid([1e-200, -2.0, 1e200], [-1e-200, 3.0, 1e200])),
    "hypot": (mp.hypot, grid([1e-200, -2.0, 1e200], [-1e-200, 3.0, 1e200])),
    "pow": (mp.power, [(1 + 1e-12, 1e13), (1e-200, 0.5), (1e100, -2.0), (3.0, 1e-20), (1e-200, 1.0), *TINY_BASES]),
    "inv_square": (lambda x: x**-2, [1e-100, -0.6, 1e100]),
    "inv_sqrt": (lambda x: x**-0.5, POSITIVE),
    "log1m": (lambda x: mp.log1p(-x), INSIDE),
    "logit": (lambda p: mp.log(p / (1 - p)), CHANCES),
    "inv_logit": (expit, [*MODERATE, 100.0, -700.0]),
    "log_inv_logit": (lambda x: -mp.log1p(mp.exp(-x)), [*MODERATE, 700.0, -1e9]),
    "log1m_inv_logit": (lambda x: -mp.log1p(mp.exp(x)), [*MODERATE, -700.0, 1e9]),
    "log1p_exp": (lambda x: mp.log1p(mp.exp(x)), [*MODERATE, -700.0, 1e9]),
    "log1m_exp": (lambda x: mp.log1p(-mp.exp(x)), [-1e-30, -1e-7, -0.6, -0.8, -40.0, -700.0]),
    "inv_cloglog": (lambda x: -mp.expm1(-mp.exp(x)), [-700.0, -25.0, 0.6, 4.0, 800.0]),
    "log_diff_exp": (lambda a, b: a + mp.log1p(-mp.exp(b - a)), [(1e3, 1e3 - 1e-9), (-900.0, -1e3), (0.0, -100.0)]),
    "log_sum_exp": (lambda a, b: a + mp.log1p(mp.exp(b - a)), [(1e3, 1e3), (-900.0, -1e3), (0.0, -100.0)]),
    "log_inv_logit_diff": (
        lambda a, b: mp.log(expit(a) - expit(b)),
        [(50.0, 49.0), (-800.0, -801.0), (1e-9, -1e-9), (50.0, -50.0)],
    ),
    "Phi": (mp.ncdf, [*MODERATE, -37.0]),
    "Phi_approx": (lambda x: expit(mp.mpf(0.07056) * x**3 + mp.mpf(1.5976) * x), both_signs(1e-7, 0.6, 10.0)),
    "inv_Phi": (lambda p: normal_root(mp.log(p)), CHANCES),
    "std_normal_log_qf": (normal_root, [-1e-30, -1e-7, -0.7, -40.0, -1e4, -1e12]),
    "inv_erfc": (lambda x: -normal_root(mp.log(x / 2)) / mp.sqrt(2), [1e-200, 0.3, 1 + 1e-12, 2 - 1e-12]),
    "tgamma": (mp.gamma, [1e-100, 0.6, 170.5, -1e-9, -2 - 1e-9, -100.5]),
    "lgamma": (
        lambda x: mp.loggamma(x).real,
        [*POSITIVE, *np.add.outer([1, 2], BESIDE).flat, -1e-9, -2 - 1e-9, -1000.3],
    ),
    "digamma": (mp.digamma, [1e-100, 0.6, *np.add(1.4616321449683622, BESIDE), 1e200, -1e-9, -2 - 1e-9, -100.3]),
    "trigamma": (lambda x: mp.psi(1, x), [1e-100, 0.6, 1e100, -1e-100, -1e-9, -2 - 1e-9, -100.3]),
    "lbeta": (log_beta, grid(SHAPES, SHAPES) + [(1 + s, 1 + k * s) for s in BESIDE for k in (0, 0.7)]),
    "lchoose": (
        lambda n, k: -log_beta(n - k + 1, k + 1) - mp.log1p(n),
        [(1e15, 2.0), (1e15, 1e15 - 2), (1e12, 3e11), (5.5, 1e-9), (0.5, 0.2), (-0.5, -0.2)]
        + [(n + s, s) for s in BESIDE[2:] for n in (1e-8, 0.01, 1.0)]
        + [(3.0, 3.0 - s) for s in BESIDE],
    ),
    "log_rising_factorial": (lambda x, n: mp.loggamma(x + n) - mp.loggamma(x), grid(SHAPES, SHAPES)),
    "log_falling_factorial": (
        lambda x, n: mp.loggamma(x + 1) - mp.loggamma(x - n + 1),
        [(1e12, 2.0), (1e18, 0.5), (5.5, 1e-9), (30.0, 29.0), (0.5, 1.2), (5.0, -2.0), (1e12, -2.0)],
    ),
    "gamma_p": (lambda a, x: mp.gammainc(a, 0, x, regularized=True), grid(SHAPES[:3], [1e-7, 0.6, 31.0])),
    "gamma_q": (lambda a, x: mp.gammainc(a, x, regularized=True), grid(SHAPES[:3], [1.1, 31.0])),
    "inc_beta": (lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True), grid(SHAPES[:3], SHAPES[:3], [1e-7, 0.4])),
    "lambert_w0": (mp.lambertw, [-0.36, -1e-30, 1e-30, 1e200]),
    "log_modified_bessel_first_kind": (
        lambda v, x: mp.log(mp.besseli(v, x)),
        [(0.0, 1e-7), (0.5, 1e-100), (300.0, 0.1), (2.5, 1e12), (7.0, 100.0), (0.3, 51.0), (-0.5, 3.0), (1e3, 900.0)],
    ),
    "log_mix": (
        lambda w, a, b: mp.log(w * mp.exp(a) + (1 - w) * mp.exp(b)),
        [(1e-30, -1.0, -900.0), (1 - 1e-12, -2e3, -1e3), (0.3, 1e3, 1e3 + 1)],
    ),
}
# Only these are too slow in mpmath for the digits that a derivative of 1e-300 needs.
SLOW = {
    "gamma_q",
    "lgamma",
    "digamma",
    "trigamma",
    "tgamma",
    "lbeta",
    "lchoose",
    "log_rising_factorial",
    "log_falling_factorial",
    "gamma_p",
    "inc_beta",
    "log_modified_bessel_first_kind",
    "inv_Phi",
    "std_normal_log_qf",
    "inv_erfc",
}


def reference(truth, row, digits):
    """The value, then each derivative."""
    with mp.workdps(digits):
        point = [mp.mpf(x) for x in row]
        results = [truth(*point)]
        for axis, x in enumerate(point):
            step = (x or 1) * mp.mpf(10) ** -30
            results.append((truth(*(y + step * (k == axis) for k, y in enumerate(point))) - results[0]) / step)
        return [float(result) for result in results]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_match_mpmath(name):
    truth, rows = FUNCTIONS[name]
    rows, floor = np.array(rows).reshape(len(rows), -1), 1e-300
    expected = np.array([reference(truth, row, 90 if name in SLOW else 480) for row in rows])
    # Each row has a weight, whose derivative is the row's value.
    position = graph.variable("position", (expected.size,))
    weights, *arguments = (graph.reshape(position, (-1, len(rows)))[k] for k in range(expected.shape[1]))
    if name == "log_mix":
        results = graph.stack([node(name, *(x[k] for x in arguments)) for k in range(len(rows))])
    else:
        results = node(name, *arguments)
    assert_allclose([value(name, *map(float, row)) for row in rows], expected[:, 0], rtol=1e-10, atol=floor)
    with lane_width(int(os.environ.get("SUMRULE_LANES") or WIDTHS[list(FUNCTIONS).index(name) % len(WIDTHS)])):
        density = native.compile_density(position, graph.total(weights * results))
    found = density(np.append(np.ones(len(rows)), rows.T))[1].reshape(-1, len(rows)).T
    assert_allclose(found[:, 0], expected[:, 0], rtol=1e-10, atol=floor)
    assert_allclose(found[:, 1:], expected[:, 1:], rtol=1e-8, atol=floor)
