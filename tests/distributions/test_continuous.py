"""One suite for every continuous family: from the centre to the far tails, in NumPy and compiled."""

import functools

import numpy as np
import pytest
from distributions.continuous_cases import CASES
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import stats

from sumrule.compiler import graph, native
from sumrule.distributions import Flat, continuous
from sumrule.distributions.base import STAN_FAMILIES
from sumrule.errors import ModelError

each_case = pytest.mark.parametrize("case", CASES, ids=str)


def log_tails(case):
    """Logs of the lower and of the upper probability of the points that are tried."""
    small = np.array([case.depth, 1e-4, 0.3, 0.45, 1e-3, case.depth])
    is_low = np.arange(6) < 3
    return np.where(is_low, np.log(small), np.log1p(-small)), np.where(is_low, np.log1p(-small), np.log(small))


@functools.cache
def table(index):
    """One row for each setting and point: the point, then the parameters."""
    case = CASES[index]
    points = [case.family(*setting).inverse(*log_tails(case)).value for setting in case.settings]
    return np.array([(x, *setting) for xs, setting in zip(points, case.settings, strict=True) for x in xs])


def exact(case, row):
    """The log density, log CDF and log survival."""
    is_low, tail = case.tail(*row)
    logs = [mp.log(tail), mp.log1p(-tail)]
    return np.array([mp.log(case.density(*row)), *(logs if is_low else logs[::-1])])


def reference(case, row):
    """``exact`` and its derivatives, by differences at many digits."""
    with mp.workdps(case.digits):
        point = np.array([mp.mpf(value) for value in row])
        values = exact(case, point)
        sizes = [abs(value) or abs(point[0]) or 1 for value in point]
        steps = np.diag(sizes) * mp.mpf(10) ** (-case.digits // 2)
        slopes = [(exact(case, point + step) - values) / step.sum() for step in steps]
    return values.astype(float), np.array(slopes, float)


def test_every_family_has_a_case():
    assert {case.family for case in CASES} | {Flat} == {getattr(continuous, name) for name in continuous.__all__}


@each_case
def test_values_and_compiled_gradients_match_mpmath(case):
    rows = table(CASES.index(case))
    values, slopes = (np.stack(part, -1) for part in zip(*(reference(case, row) for row in rows), strict=True))
    for row, expected in zip(rows, values.T, strict=True):
        plain = case.family(*row[1:])
        assert_allclose([plain.logpdf(row[0]), plain.logcdf(row[0]), plain.logsf(row[0])], expected, rtol=1e-10)

    # Each result has a weight of its own, whose derivative is that result.
    position = graph.variable("position", (rows.size + values.size,))
    columns = graph.reshape(position, (-1, len(rows)))
    x, *parameters = (columns[k] for k in range(rows.shape[1]))
    unknown = case.family(*parameters)
    results = graph.stack([unknown.log_density(x), unknown.log_cdf(x), unknown.log_sf(x)])
    density = native.compile_density(position, graph.total(columns[-3:] * results))
    for k, weights in enumerate(np.eye(3)):
        gradient = density(np.append(rows.T, np.repeat(weights, len(rows))))[1].reshape(-1, len(rows))
        assert_allclose(gradient[-3:], values, rtol=1e-10)
        # Changes for a relative step, so that a derivative that vanishes is measured against the others.
        sizes = np.where(rows.T == 0, abs(rows[:, 0]), abs(rows.T))
        got, expected = gradient[:-3] * sizes, slopes[:, k] * sizes
        assert_allclose(*(part / abs(expected).max(0) for part in (got, expected)), rtol=1e-8, atol=1e-12)


@each_case
def test_quantiles_invert_the_tails(case):
    log_p, log_q = log_tails(case)
    for setting, x in zip(case.settings, table(CASES.index(case))[:, 0].reshape(-1, 6), strict=True):
        distribution, slack = case.family(*setting), 1e-11 * abs(x)
        assert (distribution.logcdf(x - slack) <= log_p * (1 - 1e-10)).all()
        assert (distribution.logcdf(x + slack) >= log_p * (1 + 1e-10)).all()
        assert (distribution.logsf(x + slack) <= log_q * (1 - 1e-10)).all()
        assert (distribution.logsf(x - slack) >= log_q * (1 + 1e-10)).all()


@each_case
def test_parameters_moments_and_draws_match_scipy(case):
    distribution, twin = case.family(*case.settings[0]), case.twin(*case.settings[0])
    assert_allclose(twin.cdf(distribution.quantile([0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], rtol=1e-9)
    assert_allclose([distribution.mean(), distribution.sd()], [twin.mean(), twin.std()], rtol=1e-7)
    assert stats.kstest(distribution.draw(4000, seed=1), twin.cdf).pvalue > 1e-3


@each_case
def test_ends_of_the_support(case):
    distribution, twin = case.family(*case.settings[0]), case.twin(*case.settings[0])
    lower, upper = twin.support()
    assert_allclose(distribution.quantile([0, 1]), [lower, upper])
    assert distribution.cdf([-np.inf, lower - 1, lower, upper, upper + 1, np.inf]).tolist() == [0, 0, 0, 1, 1, 1]
    assert distribution.logsf([-np.inf, lower, upper, np.inf]).tolist() == [0, 0, -np.inf, -np.inf]
    assert distribution.logpdf([-np.inf, np.inf]).tolist() == [-np.inf, -np.inf]
    assert np.isnan([distribution.logpdf(np.nan), distribution.logcdf(np.nan), distribution.logsf(np.nan)]).all()
    sweep = np.sinh(np.linspace(-700, 700, 57))
    assert not np.isnan(distribution.logpdf(sweep)).any()
    assert (np.diff(distribution.cdf(sweep)) >= 0).all()


@each_case
def test_each_parameter_is_checked(case):
    for k, name in enumerate(case.family.declared):
        setting = list(case.settings[0])
        setting[k] = [setting[k], np.nan]
        with pytest.raises(ModelError, match=rf"{case} needs {name} to be .*, but {name}\[1\] is nan"):
            case.family(*setting)
        if case.family.stan:
            with pytest.raises(ModelError, match=rf"{case.family.stan} needs .* {name}\[2\] is nan"):
                STAN_FAMILIES[case.family.stan](*setting)
