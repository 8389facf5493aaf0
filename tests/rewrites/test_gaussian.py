import numpy as np
import pytest
from rewrites.gaussian_cases import (
    CASES,
    LARGE,
    X,
    Y,
    closed_form,
    composed,
    normal,
    observe,
    reduced,
    scale,
    some_elements,
    some_point,
    total,
)
from rewrites.gaussian_programs import PROGRAMS, stan_model

import sumrule as sr
from sumrule.compiler import graph, native
from sumrule.compiler.graph.cost import operations


def check_against_closed_form(model, problem, seed=0):
    rng = np.random.default_rng(seed)
    point = some_point(problem, rng)
    removed, value, mean, covariance = closed_form(model, problem, point)
    assert graph.evaluate([total(problem)], point)[0] == pytest.approx(value, rel=1e-8)

    ends = np.cumsum([x.size for x in removed])
    for x, *expected in zip(removed, np.split(mean, ends), np.split(np.sqrt(np.diag(covariance)), ends), strict=False):
        if marginal := problem.removals[-1].marginals.get(x):  # Innovations have none: their states do.
            moments = np.reshape(graph.evaluate(marginal.nodes(), point), (2, -1))
            np.testing.assert_allclose(moments, expected, rtol=1e-6, atol=1e-6)

    count, draws = 2000, graph.substitute([problem.redraws[x] for x in removed], point)
    draws = native.evaluate_rows(draws, {problem.stream: np.zeros(count)}, rng)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (np.hstack([x.reshape(count, -1) for x in draws]) - mean).T)
    assert abs(white.mean(1)).max() < 5 / np.sqrt(count)
    assert abs(white @ white.T / count - np.eye(len(mean))).max() < 5 * np.sqrt(2 / count)


@pytest.mark.parametrize("name", CASES)
def test_a_block_agrees_with_the_dense_closed_form(name):
    build, dimension = CASES[name]
    problem = reduced(model := build())
    assert problem.model.dim == dimension
    check_against_closed_form(model, problem)


@pytest.mark.parametrize("name", ["heavy_tailed_intercept", "correlated_slopes", "local_trend", *LARGE])
def test_machine_code_has_the_same_value_and_its_gradient(name):
    model = reduced(LARGE[name]() if name in LARGE else CASES[name][0]()).model
    q = np.random.default_rng(1).normal(0, 0.5, model.dim)
    value, gradient = model.log_density(q)
    (position,) = model.total.free
    assert value == pytest.approx(graph.evaluate([model.total], {position: q})[0], rel=1e-12)
    slopes = [(model.log_density(q + h)[0] - model.log_density(q - h)[0]) / 2e-5 for h in 1e-5 * np.eye(model.dim)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_stan_program_agrees_with_the_dense_closed_form(name):
    model, dimension = stan_model(name)
    problem = reduced(model)
    assert problem.model.dim == dimension
    check_against_closed_form(model, problem)


@pytest.mark.parametrize("seed", range(25))
def test_a_randomly_composed_model_agrees_with_the_dense_closed_form(seed):
    problem = reduced(model := composed(seed))
    assert all(site.constraint.limits()[0] == 0 for site in problem.unknowns)
    check_against_closed_form(model, problem, seed)


def test_on_against_off():
    model = CASES["non_centred_slopes"][0]()
    on, off = (sr.infer(model, seed=1, progress=False, rewrite=rewrite) for rewrite in (True, False))
    assert "given tau_a, tau_b and sigma, the log density is quadratic in these 42 values" in on.explain()
    for name in ("mu_b", "a", "tau_a", "sigma"):
        a, b = on.draws(name), off.draws(name)
        error = np.hypot(*(x.reshape(40, 100, -1).mean(1).std(0) / np.sqrt(40) for x in (a, b)))
        assert (abs(a.mean((0, 1)) - b.mean((0, 1))) < 5 * error).all()


def test_with_nothing_else_unknown_the_answer_is_exact():
    post = sr.infer(sr.model(lambda: observe(normal("m"), 1, [1, np.nan, 3]))())
    assert post.method == "exact"
    assert (post["m"].mean(), post["m"].sd()) == pytest.approx((4 / 3, 3**-0.5), rel=1e-12)
    assert "Normal(1.33333, 0.57735)" in post.explain()


def test_random_intercepts_cost_the_sizes_of_their_groups_and_not_their_number():
    def work(groups):
        rng = np.random.default_rng(0)
        group, y = rng.integers(0, groups, 10 * groups), rng.normal(size=10 * groups)
        model = sr.model(lambda: observe(normal("a", normal("mu"), scale("tau"), groups)[group], scale("sigma"), y))
        remaining = reduced(model()).model
        assert remaining.dim == 2
        return operations([remaining.total])

    assert work(5000) < 2 * work(500)


def test_the_elements_that_qualify_are_integrated_out():
    problem = reduced(model := some_elements())
    assert [site.name for site in problem.unknowns] == ["sigma", "b[1]"]
    sigma, b = 1.3, 0.4
    design, point = (
        np.c_[np.ones(len(Y)), X[:, 1:]],
        dict(zip((s.variable for s in problem.unknowns), (sigma, [b]), strict=True)),
    )
    covariance = np.linalg.inv(design.T @ design / sigma**2 + np.diag([0, 1, 1]))
    mean = covariance @ design.T @ (Y - b * X[:, 0]) / sigma**2
    joint = model.log_density([mean[0], b, *mean[1:], np.log(sigma)])[0] - np.log(sigma)
    expected = joint + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    assert graph.evaluate([total(problem)], point)[0] == pytest.approx(expected, rel=1e-12)
    draw = problem.redraws[model.unknowns[0].variable]
    (draw,) = graph.evaluate([draw], point | {problem.stream: 0}, np.random.default_rng(0))
    assert draw[1] == b
    assert (abs(draw[[0, 2, 3]] - mean) < 5 * np.sqrt(np.diag(covariance))).all()
