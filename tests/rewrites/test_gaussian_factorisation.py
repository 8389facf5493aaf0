"""The sparse factorisation on arbitrary patterns, against dense linear algebra."""

import numpy as np
import pytest

from sumrule.rewrites.affine import Entries
from sumrule.rewrites.gaussian.ordering import plan
from sumrule.rewrites.gaussian.pooling import pooled
from sumrule.rewrites.gaussian.sparse import Factorisation


def design(rng):
    """Chains, groups and shared columns, over a diagonal that gives full rank. The last column is the offset."""
    size = int(rng.integers(40, 320))
    rows = np.arange(count := int(size * rng.uniform(0.3, 2)))
    first = rng.integers(0, size, count)
    reach = [(first + rng.integers(0, 4, count)) % size, first // 2 * 2, first // 10, 0 * first, first[::-1]]
    matrix = np.zeros((count, size + 1))
    for columns in [first, *(columns for columns in reach if rng.random() < 0.3), size]:
        matrix[rows, columns] += rng.normal(size=count) if columns is size or size % 2 else 1.0
    return np.vstack([np.eye(size, size + 1), matrix]), size


def log_integral(factorisation, weights):
    volume = sum(weights[elements] @ np.log(pivots.value) for elements, pivots in factorisation.pivots())
    return -volume - np.sum(factorisation.residual().value ** 2) / 2


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_dense_algebra(seed):
    matrix, size = design(np.random.default_rng(seed))
    a, b, at = matrix[:, :-1], matrix[:, -1], np.nonzero(matrix)
    covariance = np.linalg.inv(a.T @ a)
    mean = -covariance @ a.T @ b
    expected = np.linalg.slogdet(covariance)[1] / 2 - np.sum((a @ mean + b) ** 2) / 2

    pieces = [Entries(*at, matrix[at], None, 0 * at[0])]
    whole = Factorisation(pieces, size, plan(pieces, size))
    assert log_integral(whole, np.ones(size + 2)) == pytest.approx(expected, rel=1e-11)
    np.testing.assert_allclose(whole.solved().value, mean, atol=1e-10)
    np.testing.assert_allclose(whole.variances().value, np.diag(covariance), rtol=1e-10)
    if fewer := pooled(pieces, size, whole.plan):
        assert log_integral(Factorisation(fewer[0], size, plan(fewer[0], size)), fewer[1]) == pytest.approx(expected)
