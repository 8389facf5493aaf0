"""More inputs of the same kinds as the others in this folder."""

import math

import numpy as np
import pandas as pd
import pytest
from mpmath import mp
from pytest import approx

import sumrule as sr


@pytest.mark.parametrize(
    ("found", "right"),
    [
        (lambda: sr.Poisson(log_rate=-800).logsf(0), -800),
        (lambda: sr.Binomial(3, logit=-800).logsf(0), math.log(3) - 800),
        (lambda: sr.Binomial(3, logit=800).logcdf(2), math.log(3) - 800),
        (lambda: sr.Binomial(3, 1.0).logcdf(2), -math.inf),
        (lambda: sr.Poisson(0).logsf(0), -math.inf),
        (lambda: sr.Logistic(0, 1).logpdf(1e308), -1e308),
        (lambda: sr.LogLogistic(1, 1e8).sd(), math.pi / math.sqrt(3) / 1e8),
        (lambda: sr.Weibull(1e12, 1).sd(), math.pi / math.sqrt(6) / 1e12),
    ],
)
def test_extreme_parameters(found, right):
    assert found() == approx(right, rel=1e-10, abs=0)


@pytest.mark.parametrize("width", [2.0**-40, 2.0**-12, 2.0**-10])
def test_cutpoints_that_nearly_meet(width):
    with mp.workdps(40):
        right = float(mp.log(mp.ncdf(1 + width) - mp.ncdf(1)))
    assert sr.OrderedProbit(0, [1, 1 + width]).logpdf(1) == approx(right, rel=1e-10)


@sr.model
def slope(x, y, shaped=lambda x: x):
    sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(0, 1)) * shaped(x), 1), observed=y)


@pytest.mark.parametrize("shaped", [lambda x: x**3 / 1e27, lambda x: x * x * x / 1e27, lambda x: (x * x).sum() / 1e19])
def test_products_of_whole_numbers_do_not_wrap_round(shaped):
    assert slope([10**9] * 10, np.ones(10), shaped).log_density(np.zeros(1))[1] == approx([10])


@pytest.mark.parametrize(
    "shaped",
    [
        *(np.sum, sum, np.prod, np.mean, np.std, np.linalg.norm, np.add.reduce, np.multiply.reduce),
        lambda x: x.dot(x),
        lambda x: x.cumsum()[-1],
        lambda x: np.cumprod(x, 0)[-1],
        lambda x: np.einsum("i,i", x, x),
        lambda x: np.outer(x, x)[0, 1],
        lambda x: np.average(x, weights=x),
        lambda x: np.polyval([1, 2, 3], x)[0],
        lambda x: np.linalg.multi_dot([x, x]),
    ],
)
def test_nanoseconds_since_1970_do_not_wrap_round(shaped):
    times = 17 * 10**17 + 10**15 * np.arange(10)
    right = shaped(times.astype(float))
    assert slope(times, np.ones(10), lambda x: shaped(x) / right).log_density(np.zeros(1))[1] == approx([10])


def test_columns_with_their_rows_in_different_orders():
    x = pd.Series([1.0, 2.0, 3.0])
    with pytest.raises(sr.DataError, match=r"y\.reindex\(x\.index\)"):
        slope(x, x[::-1])
    with pytest.raises(sr.DataError, match="different orders"):
        slope(x, x).rebound(x=x, y=x[::-1])
    assert slope(x[::-1], x[::-1]).dim == slope(x, x.set_axis([7, 8, 9])).dim == 1
