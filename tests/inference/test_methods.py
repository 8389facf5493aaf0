import _thread
import math
import threading

import numpy as np
import pytest
from pytest import approx
from worked_models import LINE, TOSSES, change_point, coin, line, screening, unknown_mean

import sumrule as sr
from sumrule.inference import turns

INTEGRATORS = ["importance", "smc", "metropolis"]
APPROXIMATIONS = ["laplace", "advi", "pathfinder"]
FORECAST, EVIDENCE = 1.284297, -1.291675  # Of the line, by a dense grid.
MEAN = np.array([100.0, -3.0, 0.01])
SCALE = np.array([20.0, 1.0, 0.003])
COVARIANCE = np.array([[1, 0.9, -0.3], [0.9, 1, -0.2], [-0.3, -0.2, 1]]) * np.outer(SCALE, SCALE)

FLAT = "parameters { real b; } model { 1 ~ normal(b, 1); }"

quietly = pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")


@sr.model
def correlated():
    sr.sample("x", sr.MultivariateNormal(MEAN, COVARIANCE))


@sr.model
def funnel():
    v = sr.sample("v", sr.Normal(0, 3))
    sr.sample("x", sr.Normal(0, np.exp(v / 2)), shape=9)


@sr.model
def groups(y):
    tau = sr.sample("tau", sr.HalfNormal(1))
    a = sr.sample("a", sr.Normal(0, tau), shape=len(y))
    sr.sample("y", sr.Normal(a, 0.5), observed=y)


LINE_MODEL, CORRELATED, FUNNEL = line(**LINE), correlated(), funnel()
GROUPS = groups(np.linspace(-2.5, 2.5, 30))


@pytest.mark.parametrize(
    ("method", "options"), [*((method, {}) for method in INTEGRATORS), ("importance", {"proposal": "prior"})]
)
def test_every_integrator_gives_the_same_forecast_and_evidence(method, options):
    post = sr.infer(LINE_MODEL, method=method, rewrite=False, seed=1, **options)
    forecast, evidence = post.expect(lambda a0, a1: a0 + 0.75 * a1), post.log_evidence()
    assert post.method == method and post.diagnostics.ok
    assert forecast.error < 0.01 and forecast.value == approx(FORECAST, abs=4 * forecast.error)
    assert evidence.error < 0.1 and evidence.value == approx(EVIDENCE, abs=4 * evidence.error)


@pytest.mark.parametrize("method", APPROXIMATIONS)
def test_approximations_recover_a_gaussian(method):
    post = sr.infer(unknown_mean([1.0, 2.0, 3.0]), method=method, rewrite=False, seed=1)
    assert (post["m"].mean(), post["m"].sd()) == approx((1.5, 0.5), abs=0.03)
    assert post.diagnostics.pareto_k < 0.5 and "Pareto k" in post.explain()


@pytest.mark.parametrize(
    ("method", "options"),
    [*((method, {}) for method in INTEGRATORS + APPROXIMATIONS), ("advi", {"full_rank": True, "correct": False})],
)
def test_correlated_and_badly_scaled(method, options):
    post = sr.infer(CORRELATED, method=method, rewrite=False, seed=2, **options)
    scores = (post.draws("x").reshape(-1, 3) - MEAN) @ np.linalg.inv(np.linalg.cholesky(COVARIANCE)).T
    assert scores.mean(axis=0) == approx(0, abs=0.1)
    assert np.cov(scores.T) == approx(np.eye(3), abs=0.15)
    assert post.log_evidence().value == approx(0, abs=4 * post.log_evidence().error + 1e-6)


@quietly
def test_uncorrected_mean_field_has_the_conditional_scales():
    post = sr.infer(CORRELATED, method="advi", rewrite=False, seed=1, correct=False)
    assert post["x"].sd() == approx(np.diag(np.linalg.inv(COVARIANCE)) ** -0.5, rel=0.05)


@pytest.mark.parametrize("method", INTEGRATORS + APPROXIMATIONS)
def test_what_was_integrated_out_comes_back(method):
    post, exact = sr.infer(GROUPS, method=method, seed=3), sr.infer(GROUPS)
    found = post.expect(lambda a: a[0])
    assert "leaves 1 dimension" in post.explain()
    assert found.value == approx(exact["a"].mean()[0], abs=4 * found.error)
    assert post.log_evidence().value == approx(exact.log_evidence().value, abs=4 * post.log_evidence().error)


def test_smc_moves_in_tens_of_dimensions():
    post, exact = sr.infer(GROUPS, method="smc", rewrite=False, seed=1), sr.infer(GROUPS)
    tau, evidence = post.expect(lambda tau: tau), post.log_evidence()
    assert tau.value == approx(exact["tau"].mean(), abs=4 * tau.error)
    assert evidence.error < 0.2 and evidence.value == approx(exact.log_evidence().value, abs=4 * evidence.error)


@pytest.mark.parametrize("method", APPROXIMATIONS)
def test_a_poor_approximation_says_so(method):
    with pytest.warns(sr.SumruleWarning, match=r'v, x: its Pareto k is .*method="nuts"'):
        post = sr.infer(FUNNEL, method=method, rewrite=False, seed=1)
    assert post.diagnostics.pareto_k > 0.7
    with pytest.raises(sr.InferenceError, match="cannot be trusted"):
        post.log_evidence()


@quietly
@pytest.mark.parametrize("method", INTEGRATORS + APPROXIMATIONS)
def test_one_seed_gives_one_result_at_any_thread_count(method):
    one, three, other = (
        sr.infer(LINE_MODEL, method=method, rewrite=False, seed=seed, draws=100, threads=threads).draws("a1")
        for seed, threads in [(5, 1), (5, 3), (6, 1)]
    )
    assert np.array_equal(one, three) and not np.array_equal(one, other)


@pytest.mark.parametrize("method", INTEGRATORS + APPROXIMATIONS)
def test_ctrl_c_stops_it(method, monkeypatch):
    stopped = threading.Event()

    def endless_turn(task):
        if not interrupts:
            interrupts.append(threading.current_thread())
            _thread.interrupt_main()
        return not stopped.wait(0.01)

    interrupts = []
    monkeypatch.setattr(turns.Task, "take_turn", endless_turn)
    monkeypatch.setattr(turns.Task, "stop", lambda task: stopped.set())
    if method == "metropolis":
        with pytest.warns(sr.SumruleWarning, match="interrupted"):
            assert sr.infer(LINE_MODEL, method=method, rewrite=False, threads=1).partial
    else:
        with pytest.raises(KeyboardInterrupt):
            sr.infer(LINE_MODEL, method=method, rewrite=False, threads=1)
    assert stopped.is_set() or interrupts == [threading.main_thread()]  # Then no other thread was at work.


@quietly
@pytest.mark.parametrize("method", [*INTEGRATORS, "nuts"])
def test_stated_errors_match_the_scatter_between_seeds(method):
    misses = []
    for seed in range(24):
        post = sr.infer(LINE_MODEL, method=method, rewrite=False, seed=seed)
        found = post.expect(lambda a0, a1: a0 + 0.75 * a1), post.log_evidence()
        misses.append([(x.value - truth) / x.error for x, truth in zip(found, (FORECAST, EVIDENCE), strict=True)])
    assert np.sqrt(np.square(misses).mean(axis=0)) == approx(1, abs=3.5 / math.sqrt(2 * len(misses)))


@pytest.mark.parametrize("method", APPROXIMATIONS)
def test_approximations_cover_a_tail_that_is_heavier_than_a_normal(method):
    model = sr.from_stan(code="parameters { vector<lower=0>[2] x; } model { x ~ gamma(3, 1); }")
    for seed in range(8):
        post = sr.infer(model, method=method, rewrite=False, seed=seed)
        assert post.diagnostics.pareto_k < 0.6
        assert post.log_evidence().value == approx(0, abs=4 * post.log_evidence().error)


def test_resampled_draws_claim_no_more_than_their_weights_are_worth():
    model = unknown_mean(np.full(400, 2.5))  # The prior puts about 1 point in 300 where the posterior is.
    with pytest.warns(sr.SumruleWarning, match="Too few draws of m are effective|Pareto k"):
        post = sr.infer(model, method="importance", proposal="prior", seed=1, draws=250)
    row = post.summary()["m"]
    assert row["ess_bulk"] < 300 and row["mean"] == approx(1000 / 401, abs=4 * row["mcse_mean"])


def test_simple_monte_carlo_sums_out_discrete_unknowns():
    model = change_point([4, 5, 4, 1, 0, 1])
    found, exact = sr.infer(model, method="importance", proposal="prior", seed=1).log_evidence(), sr.infer(model)
    assert found.value == approx(exact.log_evidence().value, abs=4 * found.error)


def test_a_fixed_random_walk_for_teaching():
    options = {"init": {"m": 30.0}, "proposal_scale": 1.0, "warmup": 300, "keep_warmup": True, "draws": 5000}
    post = sr.infer(unknown_mean([1.0, 2.0, 3.0]), method="metropolis", seed=1, **options)
    assert post.warmup.draws("m").shape == (4, 300) and post.warmup.draws("m")[:, 0].min() > 25
    assert post.stats["acceptance"].mean() == approx(2 / math.pi * math.atan(2 * 0.5 / 1.0), abs=0.015)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (screening(1), {"method": "smc"}, r'(?s)no continuous unknown.*method="auto"'),
        (LINE_MODEL, {"method": "metropolis", "proposal_scale": -1}, "proposal_scale must be a positive number"),
        (sr.from_stan(code=FLAT), {"method": "importance", "proposal": "prior"}, "prior of b is improper"),
        (LINE_MODEL, {"method": "laplace", "init": []}, "init is an empty list"),
        (LINE_MODEL, {"method": "laplace", "correct": np.ones(2)}, "correct must be True or False"),
        (LINE_MODEL, {"method": "pathfinder", "paths": 0}, "paths must be an integer"),
        (LINE_MODEL, {"method": "advi", "full_rank": "yes"}, "full_rank must be True or False"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(sr.InferenceError, match=message):
        sr.infer(model, **options)


def test_laplace_names_what_the_data_do_not_fix():
    model = sr.from_stan(code="parameters { real a; real b; } model { a + b ~ student_t(3, 0, 1); }")
    with pytest.raises(sr.InferenceError, match=r"(?s)does not curve down along [ab].*nuts"):
        sr.infer(model, method="laplace", rewrite=False, seed=1)


def test_optimize():
    assert sr.optimize(coin(TOSSES))["theta"] == approx(0.7, abs=1e-7)
    assert sr.optimize(coin(TOSSES), jacobian=True)["theta"] == approx(8 / 12, abs=1e-7)
    assert sr.optimize(coin([1, 1, 1]))["theta"] == approx(1, abs=1e-7)
    assert (sr.optimize(CORRELATED, jacobian=True)["x"] - MEAN) / SCALE == approx(0, abs=1e-6)


def test_optimize_follows_a_curved_valley_and_stops_at_a_kink():
    code = """parameters { real x; real y; real z; } transformed parameters { real total = x + y; }
    model { target += -100 * square(y - square(x)) - square(1 - x) - abs(z - 3); }"""
    found = sr.optimize(sr.from_stan(code=code), init={"x": -1.2, "y": 1})
    assert found == approx({"x": 1, "y": 1, "z": 3, "total": 2}, abs=1e-3)


def test_optimize_refuses_a_density_without_a_peak():
    with pytest.raises(sr.InferenceError, match="keeps rising as tau"):
        sr.optimize(groups(np.array([0.1, -0.2, 0.1, 0.0])))
