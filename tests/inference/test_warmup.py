"""The pooled metric, refined steps and the remedies."""

import numpy as np
import pytest
from monte_carlo import within_error
from scipy import stats

import sumrule as sr
from sumrule.inference.nuts import metric, sample


def fitted(covariance, rows, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, len(covariance))) @ np.linalg.cholesky(covariance).T
    fit = metric.fit(x, -np.linalg.solve(covariance, x.T).T, np.ones(len(covariance)), 1e5)
    root = fit.scale[:, None] * (np.eye(len(covariance)) + fit.directions.T * (fit.variances**0.5 - 1) @ fit.directions)
    whitened = np.linalg.solve(root, np.linalg.solve(root, covariance).T)
    return len(fit.variances), np.linalg.cond(whitened)


def test_a_dense_metric_whitens_a_normal():
    root = np.random.default_rng(1).normal(size=(12, 12)) * np.geomspace(1e-3, 1, 12)
    assert fitted(root @ root.T, 60)[1] < 1.5


def test_a_few_directions_are_found_among_many():
    spikes = np.linalg.qr(np.random.default_rng(2).normal(size=(500, 2)))[0]
    rank, condition = fitted(np.eye(500) + spikes * [300, -0.997] @ spikes.T, 300)
    assert 2 <= rank <= 8 and condition < 100  # It was 100,000.


def test_noise_is_not_taken_for_correlation():
    x = np.random.default_rng(3).standard_t(4, (200, 30))
    assert not len(metric.fit(x, -5 * x / (4 + x * x), np.ones(30), 1e5).variances)


def test_a_narrow_ridge_takes_few_steps():
    @sr.model
    def ridge():
        a = sr.sample("a", sr.Normal(0, 100))
        sr.sample("b", sr.Normal(a, 0.01))

    run = sample(ridge(), seed=1)
    assert run.stats["steps"].mean() < 6
    assert within_error(np.diff(run.positions) ** 2, 1e-4) and within_error(run.positions[..., 0] ** 2, 1e4)


def test_refined_steps_reach_into_a_funnel():
    @sr.model
    def funnel():
        v = sr.sample("v", sr.Normal(0, 2))
        sr.sample("x", sr.Normal(0, np.exp(v / 2)))

    v = sample(funnel(), seed=2, draws=100_000).positions[..., 0]
    assert all(within_error(v < stats.norm(0, 2).ppf(p), p) for p in (0.002, 0.05, 0.5, 0.99))


def test_a_jump_in_the_density_is_crossed():
    @sr.model
    def shelf():
        x = sr.sample("x", sr.Normal(0, 1))
        sr.add_log_density("drop", np.where(x > -1, -4.0, 0.0))

    low, high = stats.norm.cdf(-1), np.exp(-4) * stats.norm.sf(-1)
    assert within_error(sample(shelf(), seed=3, draws=20_000).positions > -1, high / (low + high))


@sr.model
def two_modes(gap):
    x = sr.sample("x", sr.Flat())
    sr.add_log_density("modes", np.logaddexp(-0.5 * (x - 30) ** 2, -gap - 0.5 * (x + 30) ** 2))


@pytest.mark.parametrize(("gap", "stays"), [(3.0, True), (200.0, False)])
def test_a_chain_leaves_only_a_mode_of_no_account(gap, stays):
    run = sample(two_modes(gap), seed=4, init=[{"x": 30}, {"x": 30}, {"x": 30}, {"x": -30}])
    assert (run.positions[3] < 0).all() == stays == (not any("stuck" in note for note in run.notes))


def test_auto_runs_longer_where_chains_mix_slowly():
    @sr.model
    def banana():
        x = sr.sample("x", sr.Normal(0, 1), shape=2)
        sr.sample("y", sr.StudentT(9, x**2, 0.1))

    plain, cured = (sample(banana(), seed=5, remedies=remedies) for remedies in (False, True))
    assert any("times as long" in note for note in cured.notes) and cured.positions.shape == plain.positions.shape
    moves = [np.diff(run.positions[..., 0]).var() for run in (plain, cured)]
    assert moves[1] > 2 * moves[0] and within_error(cured.positions[..., 2], 1)


def test_steps_shrink_where_first_draws_stick():
    @sr.model
    def narrowing():
        v = sr.sample("v", sr.Normal(0, 1.5))
        sr.sample("x", sr.Normal(0, np.exp(v)), shape=4)

    plain, cured = (sample(narrowing(), seed=1, remedies=remedies) for remedies in (False, True))
    assert "began again" in " ".join(cured.notes) and within_error(cured.positions[..., 0] < -1.5, stats.norm.cdf(-1))
    assert cured.stats["step_size"].mean() < 0.65 * plain.stats["step_size"].mean()
    assert "began again" not in " ".join(sample(two_modes(0.0), seed=1, remedies=True).notes)


def test_a_wall_does_not_shrink_the_steps():
    @sr.model
    def half():
        x = sr.sample("x", sr.Normal(0, 1), shape=5)
        sr.add_log_density("wall", np.where(x.sum() > 0, 0, -np.inf))

    run = sample(half(), seed=6, draws=4000)
    assert run.stats["steps"].mean() < 30 and within_error(run.positions.sum(axis=2), np.sqrt(10 / np.pi))


def test_a_model_with_nothing_to_sample():
    post = sr.infer(sr.from_stan(code="generated quantities { real y = normal_rng(2, 1); }"), method="nuts", seed=7)
    assert within_error(post.draws("y"), 2)


def test_ctrl_c_in_a_second_run_keeps_the_draws_of_the_first(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    def again(runners, positions, stats, draw):
        draw(0)
        monkeypatch.setattr("sumrule.inference.nuts.sampler.run_all", interrupt)
        draw(0)

    first = sample(two_modes(0.0), seed=8).positions
    monkeypatch.setattr("sumrule.inference.nuts.sampler.remedied", again)
    run = sample(two_modes(0.0), seed=8, remedies=True)
    assert run.partial and np.array_equal(run.positions, first)
