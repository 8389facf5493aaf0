"""Lifted statements against the general path, and that against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stan.lowering_cases import CASES, is_lifted, lowered
from stan.random_programs import assert_paths_agree, random_body, wider_body

import sumrule as sr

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


def test_a_ragged_log_sum_exp_finds_each_maximum_once():
    code = """data { array[20] int n; } parameters { real a; }
    model { for (i in 1:20) { vector[n[i]] v; for (j in 1:n[i]) v[j] = a * j; target += log_sum_exp(v); } }"""
    short, long = (sr.from_stan(code=code, data={"n": np.arange(20) + least}).density.cost for least in (50, 500))
    assert long < 15 * short
