import _thread
import threading
import time

import numpy as np
import pytest
from monte_carlo import within_error
from scipy import stats

import sumrule as sr
from sumrule.compiler.llvm.target import WIDTHS, lane_width
from sumrule.inference import scheduling
from sumrule.inference.nuts import sample
from sumrule.inference.nuts.chain import STATS, advance
from sumrule.inference.nuts.runner import Runner


@sr.model
def scaled(scales):
    sr.sample("x", sr.Normal(0, scales))


@sr.model
def skewed():
    sr.sample("g", sr.Gamma(2, 3))
    sr.sample("b", sr.Beta(0.7, 4))


@sr.model
def correlated(precision):
    x = sr.sample("x", sr.Flat(), shape=len(precision))
    sr.add_log_density("normal", -0.5 * x @ precision @ x)


@pytest.mark.parametrize("width", WIDTHS)
def test_scales_over_twelve_orders_of_magnitude(width):
    scales = np.geomspace(1e-6, 1e6, 11)
    with lane_width(width):
        run = sample(scaled(scales), draws=5000, seed=1)
    whitened = run.positions / scales
    assert all(within_error(whitened[..., k], 0) and within_error(whitened[..., k] ** 2, 1) for k in range(11))
    assert run.stats["steps"].mean() < 8
    assert not run.stats["divergent"].any()


def test_quantiles_of_skewed_marginals():
    model = skewed()
    values = model.values(["g", "b"], sample(model, draws=50_000, seed=2).positions)
    for name, truth in (("g", stats.gamma(2, scale=1 / 3)), ("b", stats.beta(0.7, 4))):
        assert all(within_error(values[name] < truth.ppf(p), p) for p in (0.01, 0.2, 0.5, 0.8, 0.99))


def test_covariance_of_a_correlated_normal():
    covariance = 0.95 ** abs(np.subtract.outer(range(6), range(6)))
    x = sample(correlated(np.linalg.inv(covariance)), draws=10_000, seed=3).positions
    assert all(within_error(x[..., i] * x[..., j], covariance[i, j]) for i in range(6) for j in range(i + 1))


@pytest.mark.parametrize("target", [0.75, 0.95])
def test_the_step_size_meets_its_target(target):
    run = sample(scaled(np.ones(30)), seed=4, target_accept=target)
    assert run.stats["acceptance"].mean() == pytest.approx(target, abs=0.06)


def test_a_low_target_stops_short_of_steps_that_break_trajectories():
    low, usual = (sample(scaled(np.ones(30)), seed=4, target_accept=target).stats for target in (0.5, 0.8))
    assert 0.5 < low["acceptance"].mean() < usual["acceptance"].mean() and not low["divergent"].any()


def test_draws_do_not_depend_on_the_thread_count():
    first, *others = (sample(skewed(), seed=5, threads=threads).positions for threads in (1, 2, 4))
    assert all(np.array_equal(first, other) for other in others)


def test_machine_code_agrees_with_the_kernels_run_as_python():
    density, results = skewed().density, []
    for native in (True, False):
        runner = Runner(density, np.array([0.3, -0.4]), np.random.default_rng(6), True, 0.8, 10)
        positions = np.zeros(24)
        runner.write_to(positions, np.zeros(12 * len(STATS)), np.zeros(24))
        runner.until = 12
        while native and runner.take_turn():
            pass
        advance(runner.chain, 12, 10**6)
        results.append(positions)
    assert results[0] == pytest.approx(results[1], rel=1e-6)
    assert len(set(results[0])) > 10


def test_warmup_is_kept_on_request():
    run = sample(skewed(), draws=20, warmup=150, seed=7, keep_warmup=True)
    assert run.warmup.positions.shape == (4, 150, 2)
    assert np.array_equal(run.positions, sample(skewed(), draws=20, warmup=150, seed=7).positions)


def test_the_depth_is_capped():
    run = sample(scaled([1.0, 1000.0]), warmup=0, max_depth=3, seed=8)
    assert run.stats["depth"].max() == 3
    assert run.stats["steps"].max() == 7


def test_a_given_start_is_used():
    run = sample(scaled([1.0]), init={"x": [500.0]}, warmup=0, max_depth=1, draws=1, seed=9)
    assert (abs(run.positions) > 100).all()


def test_ctrl_c_keeps_the_draws_so_far(monkeypatch):
    take_turn, once = Runner.take_turn, threading.Lock()

    def interrupted(runner):
        if runner.chain.draw > 50_000 and once.acquire(blocking=False):
            _thread.interrupt_main()
        return take_turn(runner)

    monkeypatch.setattr(Runner, "take_turn", interrupted)
    run = sample(skewed(), draws=5_000_000, seed=10, threads=1)
    monkeypatch.undo()
    kept = run.positions.shape[1]
    assert run.partial and 1000 < kept < 5_000_000
    assert np.array_equal(run.positions[:, :1000], sample(skewed(), seed=10).positions)


def test_a_bar_is_drawn_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(scheduling, "_QUIET_SECONDS", 0)
    with scheduling.progress_bar(True, 10, lambda: (5, "Sampling")) as tick:
        time.sleep(0.01)
        tick()
    assert "50%" in capsys.readouterr().err


def test_no_finite_start_names_the_site():
    @sr.model
    def impossible():
        x = sr.sample("x", sr.Normal(0, 1))
        sr.add_log_density("wall", np.log(-1 - x**2))

    with pytest.raises(sr.SumruleError, match=r"(?s)No starting point.*wall.*np\.log"):
        sample(impossible(), seed=1)


def test_an_index_that_goes_out_of_range_ends_the_run():
    @sr.model
    def wanders():
        x = sr.sample("x", sr.Normal(0, 30))
        sr.add_log_density("table", sr.array(np.zeros(9) + np.arange(9) * 1e-9)[np.floor(abs(x))])

    with pytest.raises(sr.ModelError, match="length 9"):
        sample(wanders(), seed=1)


@pytest.mark.parametrize("option", [{"warmup": -1}, {"target_accept": 1.5}, {"max_depth": 0}, {"init": [{}]}])
def test_bad_options_are_named(option):
    with pytest.raises(sr.InferenceError, match=next(iter(option))):
        sample(skewed(), **option)
