"""Special functions and their partial derivatives, against mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sumrule.compiler.math import bessel, beta, normal, reflection, saddle

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # From branches that are not taken.


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(100):
        yield


def both_signs(*values):
    return [sign * value for value in values for sign in (-1, 1)]


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def log_rising(x, n):
    return mp.loggamma(x + n) - mp.loggamma(x)


def slope(truth, point, axis):
    step = (abs(point[axis]) or 1) * mp.mpf(10) ** -30
    up, down = ([x + sign * step * (k == axis) for k, x in enumerate(point)] for sign in (1, -1))
    return (truth(*up) - truth(*down)) / (2 * step)


CENTRE = both_signs(1e-12, 0.01, 0.34, 0.36, 0.7, 1.5, 3.3, 6.0, 9.0)
SHAPES = [1e-10, 0.003, 0.7, 2.5, 7.9, 8.0, 31.4, 1e4, 1e10, 1e18]
NEGATIVE = [-1e-9, -0.3, -0.5, -1.0001, -1.999999, -7.6, -33.25, -160.5]
FUNCTIONS = {
    normal.erf: (mp.erf, CENTRE),
    normal.erfc: (mp.erfc, [*CENTRE, 26.0]),
    normal.ndtr: (mp.ncdf, [*CENTRE, 0.0, -37.0]),
    normal.log_ndtr: (log_ndtr, [*CENTRE, 0.0, 37.0, -40.0, -1e3, -9e8, -2e9, -1e40]),
    bessel.log_i0e: (lambda x: mp.log(mp.besseli(0, x)) - abs(x), [*CENTRE, 15.0, 19.99, 20.0, -45.0, 1e3, 1e15]),
    reflection.gammaln: (lambda x: mp.log(abs(mp.gamma(x))), SHAPES + NEGATIVE),
    reflection.digamma: (mp.digamma, SHAPES + NEGATIVE),
    reflection.tgamma: (mp.gamma, SHAPES[:7] + NEGATIVE),
    reflection.trigamma: (lambda x: mp.psi(1, x), SHAPES + NEGATIVE),
    beta.log_rising: (log_rising, itertools.product(SHAPES, [0.3, 1.0, 3.0, 100.0, 1e9, 1e18, 1e200])),
    beta.log_rising_excess: (
        lambda x, n: log_rising(x, n) - n * mp.log(x),
        itertools.product(SHAPES[:7], [0.3, 3.0, 100.0, 1e9]),
    ),
    beta.lbeta: (lambda a, b: mp.loggamma(a) - log_rising(b, a), itertools.product(SHAPES, SHAPES)),
    beta.lchoose: (
        lambda n, k: mp.log(mp.binomial(n, k)),
        [(5.0, 2.0), (4.5, -0.5), (0.2, 0.9), (60.0, 59.0), (1e18, 3.0), (1e18, 4e17), (1e15, 1e15 - 2)],
    ),
    beta.log1pmx: (lambda x: mp.log1p(x) - x, both_signs(1e-20, 0.0039, 0.0041, 0.9)),
    saddle.factorial_excess: (lambda n: mp.loggamma(n + 1) - n * mp.log(n) + n, SHAPES[1:]),
    saddle.log_poisson_term: (
        lambda n, mean: n * mp.log(mean) - mean - mp.loggamma(n + 1),
        [*itertools.product(SHAPES[1:], SHAPES), (1e14, 1e14 + 3e7)],
    ),
}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: getattr(function, "__name__", None))
def test_values_and_partials_match_mpmath(function):
    truth, points = FUNCTIONS[function]
    for point in map(np.atleast_1d, points):
        exact, value = [mp.mpf(x) for x in point], function(*point)
        with mp.workdps(100 + int(np.log10(1 + abs(point).max()))):
            assert_allclose(value, float(truth(*exact)), rtol=2e-12, err_msg=str(point))
            for axis, partial in enumerate(function.partials(value, *point) if hasattr(function, "partials") else ()):
                assert_allclose(partial, float(slope(truth, exact, axis)), rtol=1e-11, err_msg=f"{point} {axis}")


@pytest.mark.parametrize("x", [1e3, 1e8, 1e18])
def test_slope_of_rising_excess_survives_huge_arguments(x):
    exact = sum(1 / (mp.mpf(x) + k) - 1 / mp.mpf(x) for k in range(5))
    assert_allclose(beta.log_rising_excess.partials(None, x, 5.0)[0], float(exact), rtol=1e-11)


def test_quantiles_invert_the_cdf():
    for p in [5e-324, 1e-300, 1e-20, 1e-3, 0.2, 0.489, 0.491, 0.5 + 1e-13, 0.52, 0.9, 1 - 1e-15]:
        x = normal.ndtri(p)
        assert_allclose(x, float(mp.findroot(lambda x, p=p: log_ndtr(x) - mp.log(p), x)), rtol=1e-13)
    for log_p in [-1e30, -1e17, -1e10, -1e5, -800.0, -3.0, -0.68, -0.1, -1e-200]:
        x = normal.ndtri_exp(log_p)
        exact = mp.findroot(lambda x, log_p=log_p: mp.log(log_ndtr(x) / log_p), (x, x * (1 + 1e-15)), verify=False)
        assert_allclose(x, float(exact), rtol=1e-13)
        assert_allclose(normal.ndtri_exp.partials(x, log_p)[0], float(mp.ncdf(exact) / mp.npdf(exact)), rtol=1e-11)
    assert_allclose(normal.ndtri.partials(normal.ndtri(0.2), 0.2)[0], 1 / 0.2799619204078083, rtol=1e-13)


def test_limits_and_exact_values():
    ends, inf, nan = np.array([-np.inf, np.inf, np.nan]), math.inf, math.nan
    np.testing.assert_equal(normal.ndtr(ends), [0, 1, nan])
    np.testing.assert_equal(normal.log_ndtr(ends), [-inf, 0, nan])
    np.testing.assert_equal(normal.erf(ends), [-1, 1, nan])
    np.testing.assert_equal(normal.erfc(ends), [2, 0, nan])
    np.testing.assert_equal(normal.ndtri(np.array([0, 0.5, 1, -0.1, 1.1])), [-inf, 0, inf, nan, nan])
    np.testing.assert_equal(normal.ndtri_exp(np.array([-inf, 0, 0.1])), [-inf, inf, nan])
    np.testing.assert_equal(reflection.gammaln(np.array([0.0, -1, -4])), [inf] * 3)
    np.testing.assert_equal(reflection.digamma(np.array([0.0, -1, -4])), [nan] * 3)
    assert normal.log_ndtr.partials(0.0, inf) == (0,)
    assert bessel.log_i0e(0.0) == beta.lbeta(1.0, 1.0) == beta.lchoose(0.0, 0.0) == beta.lchoose(9.0, 9.0) == 0
    assert beta.lchoose(3.0, 4.0) == beta.lchoose(3.0, -1.0) == -inf
