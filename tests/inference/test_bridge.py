import numpy as np
import pytest
from pytest import approx

from sumrule.errors import InferenceError
from sumrule.inference.bridge import bridge


def errors_in_standard_errors(dim, runs):
    """Of the logs of Gamma(2) values, mixed by a matrix, whose integral is 1000 on the log scale."""
    rng = np.random.default_rng(dim)
    mixing = np.eye(dim) + 3 * np.eye(dim, k=-1) * (np.arange(dim) % 2)
    inverse = np.linalg.inv(mixing)

    def log_density(points):
        return 1000 + (2 * (points @ inverse) - np.exp(points @ inverse)).sum(axis=1)

    found = [bridge(log_density, np.log(rng.gamma(2, size=(4, 250, dim))) @ mixing, rng) for _ in range(runs)]
    return np.array([(value - 1000) / error for value, error in found])


@pytest.mark.parametrize("dim", [1, 30])
def test_the_stated_error_is_the_real_one(dim):
    scores = errors_in_standard_errors(dim, 40)
    assert scores.mean() == approx(0, abs=4 / np.sqrt(40))
    assert scores.std() == approx(1, abs=4 / np.sqrt(80))


def test_a_proposal_that_misses_the_density_is_refused():
    rng = np.random.default_rng(0)
    draws = rng.choice([-1, 1], (2, 200, 20)) + 1e-3 * rng.normal(size=(2, 200, 20))
    with pytest.raises(InferenceError, match="too far from normal"):
        bridge(lambda x: -np.square((np.abs(x) - 1) / 1e-3).sum(axis=1) / 2, draws, rng)
