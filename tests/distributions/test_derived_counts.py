"""Truncated, Censored and Mixture of counts, against sums over SciPy's probabilities."""

import math

import numpy as np
import pytest
from distributions.compiled import value_and_gradient
from numpy.testing import assert_allclose
from scipy import stats

from sumrule import distributions as d
from sumrule.errors import ModelError

K = np.arange(-1, 400)
POISSON = stats.poisson.pmf(K, 3)
INFLATED = 0.25 * (K == 0) + 0.75 * POISSON


def truncated(masses, lower, upper=math.inf):
    kept = masses * ((lower <= K) & (upper >= K))
    return kept / kept.sum()


def censored(masses, lower, upper):
    return np.bincount(np.clip(K, lower, upper) + 1, masses, len(K))


def inflated():
    return d.Mixture([0.25, 0.75], [d.DiscreteUniform(0, 0), d.Poisson(3)])


CASES = {
    "no zeros": (lambda: d.Truncated(d.Poisson(3), lower=1), truncated(POISSON, 1)),
    "both limits": (lambda: d.Truncated(d.Poisson(3), 2, 5), truncated(POISSON, 2, 5)),
    "fractional limits": (lambda: d.Truncated(d.Poisson(3), 1.5, 5.5), truncated(POISSON, 2, 5)),
    "one value": (lambda: d.Truncated(d.Poisson(3), 4, 4), truncated(POISSON, 4, 4)),
    "far tail": (lambda: d.Truncated(d.Poisson(3), lower=100), truncated(POISSON, 100)),
    "censored": (lambda: d.Censored(d.Poisson(3), 1, 5), censored(POISSON, 1, 5)),
    "limit beyond the support": (lambda: d.Censored(d.Binomial(4, 0.3), -1, 9), stats.binom.pmf(K, 4, 0.3)),
    "inflated": (inflated, INFLATED),
    "batched": (lambda: d.Mixture([0.25, 0.75], d.Poisson([0, 3])), INFLATED),
    "nested": (
        lambda: d.Censored(d.Truncated(inflated(), upper=7), upper=4),
        censored(truncated(INFLATED, 0, 7), 0, 4),
    ),
    "truncated at an atom": (
        lambda: d.Truncated(d.Censored(d.Poisson(3), 1, 5), 2, 5),
        truncated(censored(POISSON, 1, 5), 2, 5),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_the_table_of_probabilities(name):
    build, masses = CASES[name]
    ours, shown = build(), K < 110
    below, mean = masses.cumsum(), masses @ K
    assert_allclose(ours.pdf(K[shown]), masses[shown], rtol=1e-10)
    assert_allclose(ours.cdf(K[shown]), below[shown], rtol=1e-10)
    assert_allclose(ours.cdf(K[:8] + 0.5), below[:8], rtol=1e-10)
    assert_allclose(np.exp(ours.logsf(K[shown])), masses[::-1].cumsum()[::-1][1:][shown[:-1]], rtol=1e-10)
    assert ours.logpdf(2.5) == -math.inf
    p = [0.01, 0.4, 0.99]
    assert_allclose(ours.quantile(p), K[np.searchsorted(below, p)])
    assert_allclose([ours.mean(), ours.sd()], [mean, math.sqrt(masses @ (K - mean) ** 2)], rtol=1e-9, atol=1e-12)
    draws = ours.draw(2000, seed=4)
    assert draws.dtype == np.int64
    assert abs(np.bincount(draws + 1, minlength=len(K)).cumsum() / 2000 - below).max() < 0.04


@pytest.mark.parametrize("records", [[3, 5], [3.0, 5.0]])
def test_a_cap_counts_as_at_least(records):
    expected = [-1.4959226032237259, -1.6888234106208755]
    assert_allclose(d.Censored(d.Poisson(3), upper=5).logpdf(records), expected, rtol=1e-12)
    with pytest.raises(ModelError, match=r"upper is 4\.5"):
        d.Censored(d.Poisson(3), upper=4.5)


def test_a_mixture_of_zero_and_a_density_is_a_hurdle():
    def hurdle(chance, shape, rate):
        return d.Mixture([1 - chance, chance], [d.DiscreteUniform(0, 0), d.Gamma(shape, rate)]).logpdf([0, 2])

    value, gradient = value_and_gradient(hurdle, 0.7, 3, 1)
    assert_allclose([value, *gradient], [-2.8675005677047231, -1.9047619047619048, -0.22963715453852183, 1], rtol=1e-10)
    assert hurdle(0.7, 0.5, 1)[0] == pytest.approx(math.log(0.3))
