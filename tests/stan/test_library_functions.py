"""Special functions, transforms and higher-order built-ins, against mpmath and closed forms."""

import math

import mpmath
import numpy as np
import pytest
from scipy import integrate, special
from stan.builtins_by_name import check_compiled, node, value

from sumrule.compiler import graph, native
from sumrule.errors import ModelError
from sumrule.frontend.stan.library import Context

SPECIAL = {
    "bessel_first_kind": (lambda q: (3, q[0]), lambda x: mpmath.besselj(3, x), [-2.5]),
    "bessel_second_kind": (lambda q: (0, q[0]), lambda x: mpmath.bessely(0, x), [2.5]),
    "modified_bessel_first_kind": (lambda q: (2, q[0]), lambda x: mpmath.besseli(2, x), [-1.5]),
    "modified_bessel_second_kind": (lambda q: (1, q[0]), lambda x: mpmath.besselk(1, x), [0.7]),
    "log_modified_bessel_first_kind": (None, lambda v, x: mpmath.log(mpmath.besseli(v, x)), [2.3, 900.0]),
    "lambert_w0": (None, mpmath.lambertw, [-0.2]),
    "lambert_wm1": (None, lambda x: mpmath.lambertw(x, -1).real, [-0.05]),
    "inv_inc_beta": (None, special.betaincinv, [2.0, 0.7, 0.3]),
    "falling_factorial": (lambda q: (q[0], 4), lambda x: mpmath.ff(x, 4), [1.5]),
    "rising_factorial": (lambda q: (q[0], 3), lambda x: mpmath.rf(x, 3), [-1.2]),
    "hypergeometric_1F0": (None, lambda a, z: mpmath.hyper([a], [], z), [1.5, 0.3]),
    "hypergeometric_2F1": (None, mpmath.hyp2f1, [1.5, -0.3, 2.2, -4.0]),
    "hypergeometric_3F2": (lambda q: (q[:3], q[3:], 0.9), lambda *q: mpmath.hyp3f2(*q, 0.9), [1, 0.5, 0.3, 2, 1.3]),
    "hypergeometric_pFq": (lambda q: (q[:1], q[1:3], q[3]), mpmath.hyp1f2, [0.5, 1.5, -2.5, 7.0]),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_function(name):
    arguments, truth, point = SPECIAL[name]
    arguments = arguments or (lambda q: [q[k] for k in range(len(point))])
    check_compiled(lambda q: node(name, *arguments(q)), lambda q: float(truth(*q)), point)


def test_series_that_converge_slowly_or_never():
    assert value("hypergeometric_3F2", [1.0] * 3, [2.0] * 2, 1.0) == pytest.approx(math.pi**2 / 6, rel=1e-9)
    assert value("hypergeometric_3F2", [1.0] * 3, [2.0] * 2, -1.0) == pytest.approx(math.pi**2 / 12, rel=1e-9)
    with pytest.raises(ModelError, match="a series that converges"):
        value("hypergeometric_3F2", [1.0] * 3, [2.0] * 2, 1.5)


def test_lambert_over_its_whole_range():
    negative = np.r_[-np.geomspace(1e-300, 0.36, 30), np.geomspace(1e-6, 0.3, 30) - 1 / math.e]
    for name, branch, x in (("lambert_wm1", -1, negative), ("lambert_w0", 0, np.r_[negative, 10.0 ** np.r_[-9:300]])):
        np.testing.assert_allclose(value(name, x), [float(mpmath.lambertw(x, branch).real) for x in x], rtol=1e-12)


def test_counting_functions_are_exact():
    assert value("choose", 33, np.arange(36)).tolist() == [math.comb(33, k) for k in range(36)]
    assert value("falling_factorial", [5, 12, 3], [0, 9, 4]).tolist() == [1, math.perm(12, 9), 0]
    with pytest.raises(ModelError, match="range of an int"):
        value("choose", 40, 20)


def passage(t, alpha, beta, delta):
    """The sine series, summed far."""
    k = np.arange(1, 400)
    waves = k * np.exp(-((k * np.pi / alpha) ** 2) * t / 2) * np.sin(k * np.pi * (1 - beta))
    return np.pi / alpha**2 * np.exp(delta * alpha * (1 - beta) - delta**2 * t / 2) * waves.sum()


def test_wiener_density_early_and_late():
    times = np.array([0.35, 1.3, 1.4, 6.0])
    check_compiled(
        lambda q: node("wiener_lpdf", times, q[0], q[1], q[2], q[3]),
        lambda q: sum(np.log(passage(t - q[1], q[0], q[2], q[3])) for t in times),
        [1.5, 0.2, 0.4, 0.8],
    )


def test_wiener_averages_over_drifts_starts_and_delays():
    (z, normal), (u, flat) = np.polynomial.hermite_e.hermegauss(12), np.polynomial.legendre.leggauss(8)
    table = [[[passage(0.7 - 0.15 * a, 1.5, 0.4 + 0.1 * b, 0.8 + 0.5 * c) for c in z] for b in u] for a in u]
    truth = np.array(table) @ normal @ flat @ flat / (4 * math.sqrt(2 * math.pi))
    assert value("wiener_lpdf", 1.05, 1.5, 0.2, 0.4, 0.8, 0.5, 0.2, 0.3) == pytest.approx(np.log(truth), rel=1e-7)


def test_wiener_gradient_in_all_eight_arguments_matches_differences():
    position = graph.variable("position", (7,))
    arguments = [graph.broadcast_to(position[k], [3]) for k in range(7)]
    density = native.compile_density(position, node("wiener_lpdf", np.array([0.35, 1.05, 400.0]), *arguments))
    for lag in 0.3, 1e-12, 0.0:
        point = np.array([1.5, 0.2, 0.4, 0.8, 0.5, 0.2, lag])
        here, gradient = density(point)
        slopes = [(4 * density(point + h)[0] - density(point + 2 * h)[0] - 3 * here) / 2e-4 for h in 1e-4 * np.eye(7)]
        np.testing.assert_allclose(gradient, slopes, rtol=2e-5)


def test_wiener_tails_share_the_chance_of_the_upper_boundary():
    chance, later = np.expm1(-2 * 0.8 * 0.6) / np.expm1(-2 * 0.8 * 1.5), integrate.quad(passage, 1, 50, (1.5, 0.4, 0.8))
    assert np.exp(value("wiener_lccdf_unnorm", 1.2, 1.5, 0.2, 0.4, 0.8)) == pytest.approx(later[0])
    tails = [value(f"wiener_{tail}_unnorm", [1.2], 1.5, 0.2, 0.4, 0.8, 0.0, 0.0, 0.3) for tail in ("lcdf", "lccdf")]
    assert np.exp(tails).sum() == pytest.approx(chance)


@pytest.mark.parametrize(
    ("name", "shape", "rest"),
    [
        ("lower_bound", (3,), (1.0,)),
        ("upper_bound", (), (1.0,)),
        ("lower_upper_bound", (2,), (-1.0, [2.0, 3.0])),
        ("offset_multiplier", (2, 2), (1.0, 2.0)),
        ("ordered", (3,), ()),
        ("positive_ordered", (2, 3), ()),
        ("simplex", (3,), ()),
        ("sum_to_zero", (3,), ()),
        ("sum_to_zero", (2, 3), ()),
        ("stochastic_column", (2, 3), ()),
        ("stochastic_row", (2, 3), ()),
        ("cholesky_factor_corr", (3,), (3,)),
        ("cholesky_factor_cov", (5,), (3, 2)),
        ("corr_matrix", (6,), (4,)),
        ("cov_matrix", (2, 3), (2,)),
    ],
)
def test_transforms_go_there_and_back(name, shape, rest):
    free = np.random.default_rng(0).normal(size=shape)
    there = node(f"{name}_constrain", free, *rest)
    bounds = rest if "bound" in name or "offset" in name else ()
    np.testing.assert_allclose(value(f"{name}_unconstrain", there, *bounds), free)


def test_jacobian_functions_add_their_term():
    added = []
    result = node("lower_bound_jacobian", [0.5, 1.0], 2.0, context=Context(add_jacobian=added.append))
    np.testing.assert_allclose(result.value, 2 + np.exp([0.5, 1.0]))
    assert [term.value for term in added] == [1.5]


def test_reduce_sum_and_map_rect():
    def part(terms, start, end, weights):
        return graph.total(terms * graph.section(weights, start - 1, end - start + 1))

    def job(shared, own, reals, integers):
        return shared[0] * own[0] * graph.section(reals, 0, integers[0])

    assert value("reduce_sum", part, [1.0, 2.0], 1, [3.0, 4.0]) == 11.0
    reals = [[1.0, 2.0], [3.0, 4.0]]
    assert value("map_rect", job, [2.0], [[1.0], [10.0]], reals, [[2], [1]]).tolist() == [2, 4, 60]
    assert value("map_rect", lambda a, b, x, n: a * b * x, [2.0], [[1.0], [10.0]], reals, [[2], [1]]).sum() == 146


@pytest.mark.parametrize("name", ["ode_ckrk", "ode_adams_tol", "integrate_ode_rk45", "ode_adjoint_tol_ctl"])
def test_each_form_of_ode_finds_its_arguments(name):
    rest = {
        "ode_ckrk": ([0.5],),
        "ode_adams_tol": (1e-8, 1e-8, 1000, [0.5]),
        "integrate_ode_rk45": ([0.5], [0.0], [0], 1e-8, 1e-8, 1e3),
        "ode_adjoint_tol_ctl": (1e-8, [1e-8], 1e-8, [1e-8], 1e-8, 1e-8, 1000, 100, 1, 1, 1, [0.5]),
    }[name]
    path = value(name, lambda t, y, rate, *_: -rate * y, [2.0], 1.0, [2.0, 3.0], *rest)
    np.testing.assert_allclose(path, 2 * np.exp([[-0.5], [-1.0]]), rtol=1e-5)
