"""The elementary functions in machine code, at every lane width, against mpmath."""

import functools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sumrule.compiler import graph
from sumrule.compiler.llvm.target import WIDTHS, lane_width
from sumrule.compiler.math.elementary import exp, expm1, log, log1p
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.native import compile_function

RNG = np.random.default_rng(0)
SMALL = 10.0 ** RNG.uniform(-20, 0, 60)
POSITIVE = np.concatenate([10.0 ** RNG.uniform(-300, 300, 100), RNG.uniform(0, 12, 150), 1 + SMALL, 1 - SMALL / 2])
SIGNED = np.concatenate([RNG.uniform(-745, 709.7, 150), RNG.normal(size=150), SMALL, -SMALL, [709.78, -745.1]])
INF, NAN, EPSILON = np.inf, np.nan, np.finfo(float).eps

# The truth, ordinary points, and exact values at the edges.
CASES = {
    "exp": (exp, mp.exp, SIGNED, {0: 1, 710: INF, -746: 0, INF: INF, -INF: 0, 1e300: INF, NAN: NAN}),
    "expm1": (expm1, mp.expm1, SIGNED, {0: 0, 710: INF, INF: INF, -INF: -1, NAN: NAN}),
    "log": (log, mp.log, [*POSITIVE, 5e-324, 1e-310, 1.7e308], {1: 0, 0: -INF, -1: NAN, INF: INF, NAN: NAN}),
    "log1p": (log1p, mp.log1p, [*POSITIVE, *-SMALL, -1 + 1e-16], {0: 0, -1: -INF, -2: NAN, INF: INF, NAN: NAN}),
    "lgamma": (lgamma, mp.loggamma, [*POSITIVE, 1, 2, 8], {0: INF, INF: INF, NAN: NAN}),
}


@functools.cache
def exact(name):
    _, truth, points, _ = CASES[name]
    with mp.workdps(40):
        return [float(truth(mp.mpf(float(x)))) for x in points]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", CASES)
def test_against_mpmath(name, width):
    function, _, points, edges = CASES[name]
    x = graph.variable("x", (len(points) + len(edges),))
    with lane_width(width):
        (values,) = compile_function([x], [function(x)])([*points, *edges])
    # Near its zeros at 1 and 2, lgamma is a difference of two numbers of about 10.
    floor = 50 * EPSILON if name == "lgamma" else 5e-324
    assert_allclose(values[: len(points)], exact(name), rtol=4 * EPSILON, atol=floor)
    assert_array_equal(values[len(points) :], list(edges.values()))
