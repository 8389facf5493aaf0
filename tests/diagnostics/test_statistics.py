"""R-hat, effective sample sizes and Monte Carlo errors, against arviz-stats and closed forms."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from diagnostics.chains import autoregressive, by_chain
from numpy.testing import assert_allclose

from sumrule.diagnostics import convergence, energy_fraction, mean_and_error, moments

CASES = {
    "independent": autoregressive(0),
    "slow": autoregressive(0.9),
    "very slow": autoregressive(0.999),
    "antithetic": autoregressive(-0.7),
    "odd length": autoregressive(0.5, (3, 301, 3)),
    "short": autoregressive(0.2, (4, 9, 8)),
    "shortest": autoregressive(0.2, (2, 4, 8)),
    "shifted": autoregressive(0.3) + by_chain(0, 0, 0, 1),
    "scaled": autoregressive(0.3) * by_chain(1, 1, 1, 3),
    "heavy tails": autoregressive(0.5) / autoregressive(0.5, seed=1),
    "counts": np.rint(2 * autoregressive(0.6)).astype(int),
    "repeats": np.repeat(autoregressive(0.2, (4, 300, 3)), 3, axis=1),
    "close together": 1 + 1e-9 * autoregressive(0.4),
}


def oracle(function, draws, **options):
    return function(draws.astype(float), chain_axis=0, draw_axis=1, **options)


@pytest.mark.parametrize("case", CASES)
def test_convergence_agrees_with_arviz(case):
    draws = CASES[case]
    (found,) = convergence([draws])
    assert_allclose(found.r_hat, oracle(array_stats.rhat, draws), rtol=1e-9)
    assert_allclose(found.ess_bulk, oracle(array_stats.ess, draws, method="bulk"), rtol=1e-9)
    assert_allclose(found.ess_tail, oracle(array_stats.ess, draws, method="tail", prob=(0.05, 0.95)), rtol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_moments_agree_with_arviz_and_numpy(case):
    draws = CASES[case]
    (found,) = moments([draws])
    assert_allclose(found.mean, draws.mean(axis=(0, 1)))
    assert_allclose(found.sd, draws.std(axis=(0, 1), ddof=1), rtol=1e-6)
    assert_allclose([found.q5, found.median, found.q95], np.quantile(draws, [0.05, 0.5, 0.95], axis=(0, 1)))
    unit = draws.std()  # ArviZ takes a tiny range for a constant.
    standard = (draws - draws.mean()) / unit
    assert_allclose(found.mcse_mean, unit * oracle(array_stats.mcse, standard, method="mean"), rtol=1e-5)
    # Some releases of arviz-stats take the effective size of the draws here, where that of their squares belongs.
    squares = (standard - standard.mean(axis=(0, 1))) ** 2
    error_of_variance = squares.std(axis=(0, 1)) / np.sqrt(oracle(array_stats.ess, squares, method="mean"))
    assert_allclose(found.mcse_sd, unit * error_of_variance / (2 * standard.std(axis=(0, 1))), rtol=1e-5)


@pytest.mark.parametrize("correlation", [-0.4, 0.7])
def test_errors_are_the_spread_over_repeated_runs(correlation):
    (found,) = moments([autoregressive(correlation, (4, 500, 400))])
    assert found.mcse_mean.mean() == pytest.approx(found.mean.std(), rel=4 / np.sqrt(2 * 400))
    assert found.mcse_sd.mean() == pytest.approx(found.sd.std(), rel=4 / np.sqrt(2 * 400))


def test_effective_size_is_the_count_over_the_autocorrelation_time():
    sizes = convergence([autoregressive(0.6, (4, 2000, 40))])[0].ess_bulk
    assert sizes.mean() == pytest.approx(8000 / 4, abs=4 * sizes.std() / np.sqrt(40))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(scale):
    draws = CASES["slow"]
    assert_allclose(convergence([scale * draws]), convergence([draws]), rtol=1e-4)
    assert_allclose(moments([scale * draws]), scale * np.array(moments([draws])))


def test_variables_keep_their_shapes_and_places_across_blocks():
    draws = autoregressive(0.3, (4, 1000, 81))
    parts = [draws[..., 0], draws[..., :0], draws[..., 1:].reshape(4, 1000, 8, 10)]
    scalar, empty, matrix = (found.ess_bulk for found in convergence(parts))
    assert (scalar.shape, empty.shape, matrix.shape) == ((), (0,), (8, 10))
    assert_allclose([scalar, *matrix.ravel()], oracle(array_stats.ess, draws, method="bulk"))


def test_what_is_undefined_is_nan_and_spares_its_neighbours():
    draws = autoregressive(0, (4, 100, 5))
    draws[..., 0], draws[1, 7, 1], draws[2, 9, 2] = 3, np.nan, np.inf
    draws[..., 3] = 1 + np.finfo(float).eps * (draws[..., 3] > 0)
    found = np.array(convergence([draws])[0])
    assert np.isnan(found[:, :4]).all()
    assert_allclose(found[:, 4], convergence([draws[..., 4]])[0])
    assert np.isnan(convergence([draws[:, :3]])).all()


def test_energy_fraction_of_an_autoregression():
    fractions = energy_fraction(autoregressive(0.8, (50, 4000)))
    assert fractions.mean() == pytest.approx(2 * (1 - 0.8), abs=4 * fractions.std() / np.sqrt(50))


@pytest.mark.parametrize("length", [2, 101])
def test_the_mean_and_its_error_alone_are_those_of_the_moments(length):
    draws = np.random.default_rng(1).normal(size=(4, length, 5)).cumsum(axis=1)
    draws[..., 0], draws[0, 0, 1], draws[0, 0, 2] = 3.0, np.nan, np.inf
    (whole,) = moments([draws])
    assert_allclose(mean_and_error(draws), [whole.mean, whole.mcse_mean], rtol=1e-12)
