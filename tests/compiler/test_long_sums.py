"""Long loops run two vectors at a time, and sum logarithms as products."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sumrule.compiler import graph, native
from sumrule.compiler.llvm.target import WIDTHS, lane_width
from sumrule.compiler.math.elementary import log, logaddexp, softplus

ROWS = 5003
RNG = np.random.default_rng(0)


@pytest.fixture(params=WIDTHS, autouse=True)
def width(request):
    with lane_width(request.param):
        yield


def density(formula, x):
    q = graph.variable("q", (2,))
    return native.compile_density(q, graph.total(formula(q[0], q[1], graph.data("x", x))))


@pytest.mark.parametrize("centre", [0.0, -40.0, -600.0, 30.0])
def test_softplus_keeps_its_relative_accuracy(centre):
    x = centre + 0.1 * RNG.normal(size=ROWS)
    value, gradient = density(lambda a, b, x: -b * softplus(a + x), x)([0.1, 2.0])
    total = math.fsum(np.logaddexp(0, 0.1 + x))
    assert_allclose([value, *gradient], [-2 * total, -2 * special.expit(0.1 + x).sum(), -total], rtol=1e-12)


@pytest.mark.parametrize("spread", [0.1, 30.0, 700.0])
def test_logs_of_any_size(spread):
    x = np.exp(RNG.uniform(-spread, spread, ROWS))
    value, gradient = density(lambda a, b, x: b * (1.0 - log(a * x)) + logaddexp(a, log(x)), x)([0.5, 3.0])
    first = math.fsum(1 - np.log(0.5 * x))
    assert value == pytest.approx(3 * first + math.fsum(np.logaddexp(0.5, np.log(x))), rel=1e-12)
    assert_allclose(gradient, [special.expit(0.5 - np.log(x)).sum() - 6 * ROWS, first], rtol=1e-11)


@pytest.mark.parametrize(
    ("strange", "expected"),
    [([0.0], -math.inf), ([math.inf], math.inf), ([math.nan], math.nan), ([-1.0] * 64, math.nan)],
)
def test_a_product_hides_no_strange_factor(strange, expected):
    x = np.ones(ROWS)
    x[100 : 100 + len(strange)] = strange
    assert_allclose(density(lambda a, b, x: log(a * x), x)([1.0, 0.0])[0], expected)
