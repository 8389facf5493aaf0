"""Differential equations, roots and integrals, against closed forms and SciPy."""

import math

import numpy as np
import pytest
from scipy import integrate, special
from stan.builtins_by_name import check_compiled

import sumrule as sr
from sumrule.compiler import graph, ops, solvers
from sumrule.compiler.math.elementary import exp, sin
from sumrule.compiler.native import compile_density, compile_function

TIMES = np.array([0.1, 0.1001, 0.7, 0.7, 2.0, 5.0])


@pytest.mark.parametrize("stiff", [False, True])
def test_ode_has_gradients_in_rates_states_and_times(stiff):
    def build(q):
        times = q[3] + q[4] * graph.constant(TIMES)
        path = solvers.solve_ode(lambda t, y: -q[0] * t * y, q[1:3], q[3], times, stiff, 1e-10, 1e-10)
        return graph.total(path * path)

    def truth(q):
        return (q[1:3] @ q[1:3]) * np.exp(-q[0] * ((q[3] + q[4] * TIMES) ** 2 - q[3] ** 2)).sum()

    check_compiled(build, truth, [0.4, 1.0, -2.0, 0.3, 0.8])


def test_gradient_survives_where_stability_limits_the_steps():
    def build(q):
        def slope(t, y):
            return graph.stack([-q[0] * (y[0] - sin(q[1] * t)), y[0]])

        path = solvers.solve_ode(slope, graph.constant([0.0, 0.0]), graph.constant(0.0), graph.constant([5.0]))
        return graph.total(path)

    def truth(q):
        k, w = q
        forced = (k * np.sin(5 * w) - w * np.cos(5 * w)) * k / (k * k + w * w)
        return forced + (1 - np.cos(5 * w)) / w - forced / k

    position = graph.variable("position", (2,))
    density = compile_density(position, build(position))
    for point in np.stack([np.geomspace(10, 1e5, 25), np.ones(25)], axis=1):
        slopes = [truth(point + 1e-20j * direction).imag * 1e20 for direction in np.eye(2)]
        np.testing.assert_allclose(density(point)[1], slopes, atol=1e-4)


def test_ode_of_many_states():
    rates = np.random.default_rng(0).normal(size=(7, 7)) / 3

    def slope(y, q, sine):
        return q[0] * sine(rates @ y) - q[1] * y

    def truth(q):
        start, times = np.arange(7.0) * q[2], np.unique(TIMES)
        return integrate.solve_ivp(lambda t, y: slope(y, q, np.sin), (0, 5), start, "DOP853", times, rtol=1e-12).y.sum()

    def build(q):
        start, t0, times = graph.iota(7) * q[2], graph.constant(0.0), graph.constant(np.unique(TIMES))
        return graph.total(solvers.solve_ode(lambda t, y: slope(y, q, sin), start, t0, times, False, 1e-9, 1e-9))

    check_compiled(build, truth, [1.5, 0.3, 0.2], rtol=1e-4)


def robertson(t, y, rates):
    slow, fast, back = rates[0] * y[0], 3e7 * rates[1] * y[1] ** 2, 1e4 * y[1] * y[2]
    return [back - slow, slow - back - fast, fast]


def test_stiff_chemistry_in_a_python_model():
    times = np.geomspace(1e-2, 1e5, 8)

    @sr.model
    def reactions():
        rates = sr.sample("rates", sr.Flat(), shape=2)
        path = sr.solve_ode(robertson, [1, 0, 0], times, (rates,), stiff=True, rtol=1e-8, atol=1e-14, max_steps=200)
        sr.add_log_density("path", np.log(path))

    def truth(q):
        found = integrate.solve_ivp(robertson, (0, 1e5), [1, 0, 0], "LSODA", times, args=(q,), rtol=1e-11, atol=1e-18)
        return np.log(found.y).sum()

    point = np.array([0.04, 1.0])
    value, gradient = reactions().log_density(point)
    assert value == pytest.approx(truth(point), rel=1e-7)
    slopes = [(truth(point + shift) - truth(point - shift)) / (2 * shift.sum()) for shift in np.diag(1e-4 * point)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-4)


def test_ode_on_numbers_and_its_errors():
    np.testing.assert_allclose(sr.solve_ode(lambda t, y: y * y, 1.0, [0.0, 0.5]), [1.0, 2.0], rtol=1e-5)
    with pytest.raises(sr.ModelError, match=r"stalled at time 1, on its way to 2"):
        sr.solve_ode(lambda t, y: y * y, 1.0, [0.0, 2.0])
    with pytest.raises(sr.ModelError, match="in order, but 1 follows 2"):
        sr.solve_ode(lambda t, y: y, 1.0, [2.0, 1.0])
    with pytest.raises(sr.ModelError, match=r"shape \(2,\), but its function returned shape \(\)"):
        sr.solve_ode(lambda t, y: y[0], [1.0, 2.0], [1.0])


def test_root_has_the_implicit_gradient():
    def build(q):
        def system(x):
            return graph.stack([x[0] * exp(x[0]) - q[0], x[1] * x[1] * x[1] - x[0] * q[1]])

        return solvers.find_root(system, graph.constant([4.0, 3.0]))[1]

    check_compiled(build, lambda q: np.cbrt(special.lambertw(q[0]).real * q[1]), [2.0, 5.0])


def test_root_from_a_singular_guess():
    def system(x):
        return graph.stack([x[0] - 2.0, x[0] * x[1] - 6.0])

    np.testing.assert_allclose(solvers.find_root(system, graph.constant([0.0, 0.0])).value, [2.0, 3.0])


def test_root_where_newton_overshoots_and_where_there_is_none():
    position = graph.variable("position", (1,))
    root = solvers.find_root(lambda x: x / ops.sqrt(1.0 + x * x) - position, graph.constant([30.0]))
    density = compile_density(position, root[0])
    assert density([0.6])[0] == pytest.approx(0.75)
    assert "found no root" in str(density.broken_rule([2.0]))


def test_integral_has_gradients_in_limits_and_parameters():
    check_compiled(
        lambda q: solvers.integrate(lambda x, gap: exp(-q[0] * x * x), q[1], q[2]),
        lambda q: np.diff(special.erf(q[1:] * q[0] ** 0.5))[0] * (math.pi / q[0]) ** 0.5 / 2,
        [1.3, -0.4, 2.0],
    )
    check_compiled(
        lambda q: solvers.integrate(lambda x, gap: exp(-(x ** q[0])) * x ** (q[0] - 1), q[1], graph.constant(math.inf)),
        lambda q: np.exp(-(q[1] ** q[0])) / q[0],
        [5.5, 0.6],
    )


def test_integral_over_any_limits_of_a_narrow_peak():
    lower, upper, scale = inputs = [graph.variable(name) for name in ("lower", "upper", "scale")]
    area = solvers.integrate(lambda x, gap: exp(-ops.square((x - 3.0) / scale)) / scale, lower, upper)
    run = compile_function(inputs, [area / math.sqrt(math.pi)])
    for *values, share in [(-np.inf, np.inf, 1, 1), (-np.inf, 3, 9, 0.5), (0, np.inf, 1e-3, 1), (2, 2, 1, 0)]:
        assert run(*values)[0] == pytest.approx(share, rel=1e-9)
    with pytest.raises(sr.ModelError, match="limits in order, but they are 2 and 1"):
        run(2, 1, 1)


def test_integral_with_poles_at_its_limits():
    zero, one = graph.constant(0.0), graph.constant(1.0)
    area = solvers.integrate(lambda x, gap: x**-0.7 * ops.where(x > 0.5, gap, 1.0 - x) ** -0.8, zero, one)
    assert area.value == pytest.approx(special.beta(0.3, 0.2), rel=1e-9)
    with pytest.raises(sr.ModelError, match="did not settle"):
        solvers.integrate(lambda x, gap: 1.0 / x, zero, one)
