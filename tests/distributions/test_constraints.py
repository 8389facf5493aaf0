"""Transforms against round trips and numerical Jacobians, and what the constraints say of bad values."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.linalg import helmert

from sumrule.compiler import graph
from sumrule.distributions import constraints as c
from sumrule.errors import DataError, ModelError

INF = math.inf

# The constraint, a shape, and the elements that fix the rest.
TRANSFORMS = {
    "real": (c.real, (2,), np.s_[:]),
    "lower": (c.Interval(1.5), (2, 2), np.s_[:]),
    "upper": (c.Interval(upper=-1.0), (3,), np.s_[:]),
    "both": (c.Interval(-1.0, [2.0, 5.0]), (2,), np.s_[:]),
    "some infinite": (c.Interval([-INF, 1, -INF, 2], [INF, INF, 3, 4]), (4,), np.s_[:]),
    "affine": (c.Affine(3.0, 0.2), (3,), np.s_[:]),
    "ordered": (c.ordered, (2, 4), np.s_[:]),
    "positive ordered": (c.positive_ordered, (2, 3), np.s_[:]),
    "ordered below": (c.OrderedVector(c.Interval(upper=2.0)), (3,), np.s_[:]),
    "ordered between": (c.OrderedVector(c.unit_interval), (2, 3), np.s_[:]),
    "simplex": (c.simplex, (2, 4), np.s_[:, :-1]),
    "rows": (c.row_stochastic, (2, 3, 4), np.s_[..., :-1]),
    "columns": (c.column_stochastic, (2, 3, 4), np.s_[:, :-1]),
    "zero sum": (c.sum_to_zero_vector, (2, 4), None),
    "zero sums": (c.sum_to_zero_matrix, (2, 3, 4), None),
    "covariance": (c.cov_matrix, (2, 4, 4), np.s_[:, np.tri(4, dtype=bool)]),
    "correlation": (c.corr_matrix, (2, 4, 4), np.s_[:, np.tri(4, k=-1, dtype=bool)]),
    "covariance factor": (c.cholesky_factor_cov, (2, 5, 3), np.s_[:, np.tri(5, 3, dtype=bool)]),
    "correlation factor": (c.cholesky_factor_corr, (2, 4, 4), np.s_[:, np.tri(4, k=-1, dtype=bool)]),
}


def constrained(constraint, u, shape):
    x, terms = constraint.constrain(graph.constant(u), shape)
    return x.value, float(graph.grand_total(terms).value)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform_inverts_and_has_its_jacobian(name):
    constraint, shape, independent = TRANSFORMS[name]
    u = np.random.default_rng(1).normal(size=constraint.free_shape(shape))
    x, log_jacobian = constrained(constraint, u, shape)
    assert x.shape == shape
    assert constraint.holds(x).value.all()
    assert_allclose(constraint.unconstrain(graph.constant(x)).value, u, atol=1e-12)
    steps = 1e-6 * np.eye(u.size).reshape(-1, *u.shape)
    changes = [constrained(constraint, u + h, shape)[0] - constrained(constraint, u - h, shape)[0] for h in steps]
    jacobian = np.array([change[independent].ravel() for change in changes]) / 2e-6
    assert_allclose(log_jacobian, 0.5 * np.linalg.slogdet(jacobian @ jacobian.T)[1], atol=1e-6)


@pytest.mark.parametrize("name", ["ordered", "simplex", "columns", "zero sums"])
def test_transform_takes_a_length_known_only_at_run_time(name):
    constraint, shape, _ = TRANSFORMS[name]
    length = graph.variable("length", (), graph.constant(0).type)
    values = np.random.default_rng(2).normal(size=constraint.free_shape(shape))
    u = graph.variable("u", constraint.free_shape((*shape[:-1], length)))
    x, terms = constraint.constrain(u, (*shape[:-1], length))
    got = graph.evaluate([x, graph.grand_total(terms)], {u: values, length: shape[-1]})
    for value, expected in zip(got, constrained(constraint, values, shape), strict=True):
        assert_allclose(value, expected, atol=1e-13)


def test_simplex_is_the_softmax_of_helmert_coordinates():
    u = np.array([0.3, -1.0, 2.0])
    weights = np.exp(u @ helmert(4))
    assert_allclose(constrained(c.sum_to_zero_vector, u, (4,))[0], u @ helmert(4), atol=1e-15)
    assert_allclose(constrained(c.simplex, u, (4,))[0], weights / weights.sum())


def test_sum_to_zero_matrix_has_the_basis_of_stans_code():
    expected = [[0.5, 0, 0, -0.5], [0, 0, 0, 0], [-0.5, 0, 0, 0.5]]
    assert_allclose(constrained(c.sum_to_zero_matrix, np.eye(1, 6).reshape(2, 3), (3, 4))[0], expected, atol=1e-15)


def test_one_element_leaves_no_free_numbers():
    assert constrained(c.simplex, np.zeros(0), (1,)) == ([1.0], 0.0)


def test_unit_vector_term_integrates_to_one_along_a_ray():
    def density(radius):
        return radius**2 * math.exp(constrained(c.unit_vector, np.array([radius, 0, 0]), (3,))[1])

    assert integrate.quad(density, 0, 12)[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("constraint", "value", "message"),
    [
        (c.positive, [1.0, 0.0], r"x to be positive, but x\[1\] is 0\."),
        (c.real, INF, r"finite, but x is inf\."),
        (c.unit_interval, [[0.5, 1.5]], r"at least 0 and at most 1, but x\[0, 1\] is 1\.5"),
        (c.Interval([0.0, 2.0]), 1.0, r"x\[1\] is 1 where the limit is 2"),
        (c.counts, [0.4, 1.9], r"whole number, at least 0, but x\[0\] is 0\.4"),
        (c.simplex, [[0.5, 0.5], [0.5, 0.6]], r"x\[1\] sums to 1\.1"),
        (c.simplex, [-2.0, 3.0], r"x\[0\] is -2"),
        (c.ordered, [1.0, 3.0, 3.0], r"x\[2\] is 3, after 3"),
        (c.column_stochastic, [[0.5, 0.5], [0.5, 0.6]], r"x has a column whose sum is off by 0\.1"),
        (c.unit_vector, [3.0, 4.0], r"x has length 5"),
        (c.cov_matrix, [[1.0, 2.0], [2.0, 1.0]], r"positive definite, but x is (not|singular or indefinite)"),
        (c.corr_matrix, [[1.0, 0.0], [0.0, 2.0]], r"x\[1, 1\] is 2"),
        (c.cholesky_factor_cov, [[1.0, 0.5], [0.0, 2.0]], r"lower triangular.*x\[0, 1\] is 0\.5"),
        (c.cholesky_factor_corr, [[1.0, 0.0], [3.0, 4.0]], r"x\[1\] has length 5"),
    ],
)
def test_failure_names_the_element_and_its_value(constraint, value, message):
    assert not constraint.holds(value).value.all()
    with pytest.raises(ModelError, match=message):
        constraint.require(graph.constant(value), "F", "x")
    with pytest.raises(DataError, match=message):
        constraint.require(graph.data("x", value), "F", "x")
    unknown = graph.variable("x", np.shape(value))
    if constraint is not c.real:
        with pytest.raises(ModelError, match=message):
            graph.evaluate([constraint.require(unknown, "F", "x")], {unknown: value})


@pytest.mark.parametrize("constraint", [c.positive, c.unit_interval, c.simplex, c.ordered])
def test_a_constrained_value_is_not_tested_again(constraint):
    x, _ = constraint.constrain(graph.variable("u", constraint.free_shape((3,))), (3,))
    assert constraint.require(x, "F", "x") is x
