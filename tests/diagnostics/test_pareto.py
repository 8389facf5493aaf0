import numpy as np
import pytest
from arviz_stats.base import array_stats
from pytest import approx
from scipy import stats

from sumrule.diagnostics.pareto import k_limit, leave_one_out, smooth


def log_likelihoods(draws):
    means = np.random.default_rng(draws).normal(size=draws)
    return stats.norm.logpdf(np.linspace(0, 5, 20)[:, None], means * np.linspace(0.01, 2, 20)[:, None])


@pytest.mark.parametrize("draws", [100, 1000, 4000])
def test_weights_and_leave_one_out_match_arviz(draws):
    values = log_likelihoods(draws)
    weights, k = array_stats.psislw(values)
    smoothed = smooth(-values)
    assert smoothed.log_weights == approx(weights, abs=1e-8)
    assert smoothed.pareto_k == approx(k, abs=1e-8)
    elpd, _, flexibility = array_stats.loo(values[:, None, :])
    held = leave_one_out(values.copy())
    assert 1 / held.efficiency == pytest.approx(draws * np.exp(2 * smooth(-values).log_weights).sum(axis=1))
    assert np.array(held[:3]) == approx(np.array([elpd, elpd + flexibility, k]), abs=1e-8)


@pytest.mark.parametrize("shape", [0.2, 0.5, 0.9])
def test_k_estimates_the_shape_of_a_pareto_tail(shape):
    k = smooth(shape * np.random.default_rng(1).exponential(size=(40, 10_000))).pareto_k
    assert k.mean() == approx(shape, abs=4 * k.std() / np.sqrt(40) + 0.015)  # The prior pulls it towards 0.5.


def test_ratios_without_a_tail():
    constant, two_values, one_huge = np.zeros((3, 1000))
    two_values[::3], one_huge[5] = -1.0, -2000.0
    held = leave_one_out(np.array([constant, two_values, one_huge]))
    assert held.elpd == approx([0, -np.log(np.exp(-two_values).mean()), np.log(1000) - 2000])
    assert held.fitted == approx([0, np.log(np.exp(two_values).mean()), np.log(0.999)])
    assert list(held.pareto_k > k_limit(1000)) == [False, False, True]
    assert smooth(np.arange(8.0)).pareto_k == np.inf
