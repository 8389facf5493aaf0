"""The incomplete beta and gamma functions and Owen's T, with their partial derivatives, against mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sumrule.compiler import graph
from sumrule.compiler.math.incomplete import log_betainc, log_gammainc, log_gammaincc
from sumrule.compiler.math.owen import owens_t

SHAPES = [1e-9, 0.004, 0.006, 1.0, 3.0, 47.5, 1500.0]


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(80):
        yield


def value_and_partials(function, *point):
    node = function(*map(graph.constant, point))
    with np.errstate(all="ignore"):
        partials = node.attr.partials(node.value, *(arg.value for arg in node.args))
    return [float(part) for part in (node.value, *partials[: len(point)])]


def exact_value_and_partials(truth, *point):
    """The partials are in the logs of the arguments."""
    point, step = [mp.mpf(x) for x in point], mp.mpf(10) ** -25
    value = truth(*point)
    moved = [truth(*(x * (1 + step * (k == axis)) for k, x in enumerate(point))) for axis in range(len(point))]
    return [float(value), *(float((other - value) / step) for other in moved)]


def complement(log_p):
    return mp.log1p(-mp.exp(log_p))


def exact_beta(a, b, odds):
    x, y = odds / (1 + odds), 1 / (1 + odds)
    if x * (b + 1) > y * (a + 1):
        return complement(exact_beta(b, a, 1 / odds))
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return mp.log(x**a * y**b * series / (a * mp.beta(a, b)))


def exact_gamma(a, x, upper):
    if x < a + 1:
        tail = a * mp.log(x) - x - mp.loggamma(a + 1) + mp.log(mp.hyp1f1(1, a + 1, x, maxterms=10**6))
    else:
        tail = mp.log(mp.gammainc(a, x, regularized=True))
    return complement(tail) if upper == (x < a + 1) else tail


@pytest.mark.parametrize("a", [*SHAPES, 20000.5])
@pytest.mark.parametrize("upper", [False, True])
def test_gamma_matches_mpmath(a, upper):
    for x in [1e-300, 0.3, a + 0.99, a + 1.01, a + 3.9 * a**0.5, a + 1 + 4.2 * a**0.5, 5 * a + 40, 1e18]:
        found = value_and_partials(log_gammaincc if upper else log_gammainc, a, x)
        exact = exact_value_and_partials(lambda a, x: exact_gamma(a, x, upper), a, x)
        assert_allclose(np.multiply(found, [1, a, x]), exact, rtol=1e-10, err_msg=str(x))


@pytest.mark.parametrize(("a", "b"), list(itertools.product(SHAPES, SHAPES)))
def test_beta_matches_mpmath(a, b):
    for odds in (a + 1) / (b + 1) * np.array([1e-25, 0.15, 0.99, 1.1, 20, 1e20]):
        x, y = odds / (1 + odds), 1 / (1 + odds)
        value, in_a, in_b, in_x, in_y = value_and_partials(log_betainc, a, b, x, y)
        found = [value, a * in_a, b * in_b, (in_x - in_y) * x * y]
        assert_allclose(found, exact_value_and_partials(exact_beta, a, b, odds), rtol=1e-10, atol=1e-290)


@pytest.mark.parametrize("z", [-30, -4.1, -1, 0.5, 3.9, 30])
def test_a_huge_shape_matches_the_cube_root_approximation(z):
    def wilson_hilferty(a, x):  # Its error falls as 1 / a.
        w = (mp.cbrt(x / a) - 1 + 1 / (9 * a)) * 3 * mp.sqrt(a)
        return mp.log(mp.ncdf(w)) if w < 0 else complement(mp.log(mp.ncdf(-w)))

    a, x = 1e18, 1e18 + z * 1e9
    found = np.multiply(value_and_partials(log_gammainc, a, x), [1, a, x])
    assert_allclose(found, exact_value_and_partials(wilson_hilferty, a, x), rtol=1e-10)


def test_ends_and_invalid_arguments():
    inf, nan = math.inf, math.nan
    assert value_and_partials(log_gammainc, 2.0, inf) == value_and_partials(log_gammaincc, 2.0, 0.0) == [0, 0, 0]
    assert value_and_partials(log_gammainc, 2.0, 0.0) == value_and_partials(log_gammaincc, 2.0, inf) == [-inf, 0, 0]
    assert_allclose(value_and_partials(log_gammaincc, 1.0, 1e300), [-1e300, math.log(1e300) + np.euler_gamma, -1])
    assert_allclose([log_gammainc(1e300, 1.0), log_gammaincc(1e300, 1.0)], [1e300 * (1 - math.log(1e300)), 0])
    assert value_and_partials(log_betainc, 2.0, 3.0, 0.0, 1.0) == [-inf, 0, 0, 0, 0]
    assert value_and_partials(log_betainc, 2.0, 3.0, 1.0, 0.0) == [0, 0, 0, 0, 0]
    assert np.isnan(log_gammainc(np.array([-1, 0, nan, 1, 1]), np.array([1, 1, 1, -1, nan]))).all()
    assert np.isnan(log_betainc(np.array([-1, nan, 1, 1]), 2.0, np.array([0.5, 0.5, -1, nan]), 0.5)).all()


@pytest.mark.parametrize(("h", "a"), [(0.4, 0.7), (-2.0, 30.0), (6.0, -0.2)])
def test_owens_t_matches_its_integral(h, a):
    def exact(h, a):
        return mp.quad(lambda t: mp.exp(-h * h * (1 + t * t) / 2) / (1 + t * t), [0, a]) / (2 * mp.pi)

    found = np.multiply(value_and_partials(owens_t, h, a), [1, h, a])
    assert_allclose(found, exact_value_and_partials(exact, h, a), rtol=1e-10, atol=1e-50)
