"""Lifted statements against the general path, and that against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stan.lowering_cases import CASES, is_lifted, lowered
from stan.random_programs import assert_paths_agree, random_body, wider_body

POINTS = np.random.default_rng(1).uniform(-1, 1, (2, 14))
POINTS[:, 0] = 0.7, -0.4


@pytest.mark.parametrize("name", CASES)
def test_lifting_keeps_the_density(name):
    case = CASES[name]
    lifted, general = (lowered(case.body, case.functions, lifts) for lifts in (True, False))
    assert is_lifted(lifted) == case.lifts
    for q in POINTS:
        value, gradient = general.log_density(q)
        assert np.isfinite(value)
        steps = 1e-6 * np.eye(len(q))
        slopes = [(general.log_density(q + step)[0] - general.log_density(q - step)[0]) / 2e-6 for step in steps]
        assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-6)
        assert_allclose(np.hstack(lifted.log_density(q)), [value, *gradient], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("seed", [seed for seed in range(40) if len(random_body(seed)) < 450])
def test_random_nests(seed):
    assert_paths_agree(random_body(seed))


@pytest.mark.parametrize("seed", [seed for seed in range(60) if len(wider_body(seed)) < 520])
def test_random_programs(seed):
    assert_paths_agree(wider_body(seed))
