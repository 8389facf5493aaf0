"""The verdict on made-up chains, and the screen that spares it most of the ranking."""

import numpy as np
import pytest
from diagnostics.chains import autoregressive, by_chain

from sumrule.diagnostics import Monitored, Trajectories, columns, convergence, judge, screen

HEALTHY = autoregressive(0.3)


def problems(draws, measure=convergence, fixed_elements=False, trajectories=None):
    return judge([Monitored("x", draws, measure([draws])[0], "x[{}]".format, fixed_elements)], trajectories).problems


def with_column(values):
    draws = HEALTHY.copy()
    draws[..., 1:2] = values
    return draws


@pytest.mark.parametrize("shape", [(4, 1000, 3), (1, 1000, 3), (4, 1000, 600)])
def test_healthy_chains_pass_however_many_columns(shape):
    assert problems(autoregressive(0.5, shape), screen) == []


@pytest.mark.parametrize("measure", [convergence, screen])
@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (HEALTHY[..., :1] + by_chain(0, 0, 0, 0.6), "chains disagree on x[1]"),
        (HEALTHY[..., :1] * by_chain(1, 1, 1, 2), "chains disagree on x[1]"),
        (HEALTHY[..., :1] / HEALTHY[..., 2:] + by_chain(0, 0, 0, 2), "chains disagree on x[1]"),
        (HEALTHY[..., :1] * by_chain(1, 1, 1, 0), "chains disagree on x[1]"),
        (by_chain(1, 2, 3, 4), "chains disagree on x[1]"),
        (autoregressive(0.95, (4, 1000, 1)), "Too few draws of x[1]"),
        (2.5, "never moved x[1]"),
        (np.where(HEALTHY[..., :1] > 3, np.inf, HEALTHY[..., :1]), "x[1] are not finite"),
    ],
)
def test_a_fault_is_named(values, complaint, measure):
    assert any(complaint in problem for problem in problems(with_column(values), measure))


def test_a_constant_that_the_constraint_fixes_is_no_fault():
    assert problems(with_column(1.0), fixed_elements=True) == []


def test_one_drifting_chain_fails():
    assert "halves of the chain disagree" in problems(HEALTHY[:1] + np.linspace(0, 2, 1000)[:, None])[0]


def test_too_few_draws_to_check_fail():
    assert "nothing can be checked of x" in problems(HEALTHY[:, :3], screen)[0]


@pytest.mark.parametrize("shape", [(4, 1000), (1, 1001), (4, 250)])
@pytest.mark.parametrize("warp", [np.positive, np.exp, np.rint, lambda x: np.sinh(3 * x), lambda x: 1e9 + x])
def test_the_screen_gives_the_same_verdict_on_columns_near_the_limits(shape, warp):
    rng = np.random.default_rng(1)
    draws = np.concatenate([autoregressive(r, (*shape, 12), k) for k, r in enumerate([0, 0.4, 0.6, 0.75, 0.85])], 2)
    offsets, log_scales = rng.normal(0, 0.1, (2, shape[0], 1, 60)) * rng.integers(0, 2, (2, 1, 1, 60))
    draws = warp(draws * np.exp(log_scales) + offsets)
    assert problems(draws, screen) == problems(draws) != []


def test_the_screen_ranks_only_doubtful_columns(monkeypatch):
    ranked, exact = [], columns._convergence
    monkeypatch.setattr(columns, "_convergence", lambda block: ranked.append(len(block)) or exact(block))
    draws = autoregressive(0.3, (4, 1000, 100))
    draws[0, :, 17] += 1
    screen([draws])
    assert ranked == [1]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({}, None),
        ({"divergent": HEALTHY[..., 2] < -2.5}, "diverged, chiefly where x[2] is low"),
        ({"depth": np.full((4, 1000), 10)}, "max_depth=12"),
        ({"energy": autoregressive(0.95, (4, 1000), seed=3)}, "E-BFMI"),
    ],
)
def test_the_samplers_own_trouble(fault, complaint):
    stats = {"divergent": np.zeros((4, 1000), bool), "depth": np.full((4, 1000), 3), "energy": HEALTHY[..., 0]} | fault
    found = problems(
        HEALTHY, trajectories=Trajectories(HEALTHY, "x[{}]".format, **stats, max_depth=10, target_accept=0.8)
    )
    assert [complaint in problem for problem in found] == [True] * len(fault)
