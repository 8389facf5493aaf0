"""Ends of supports, huge shapes, mistaken calls, and the cost of the common densities."""

import math

import pytest
from distributions.compiled import value_and_gradient
from distributions.continuous_cases import beta_density, gamma_density, inverse_gamma_density, t_density
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import stats

from sumrule import distributions as d
from sumrule.compiler import graph, ops
from sumrule.distributions import constraints
from sumrule.errors import DataError, ModelError

INF = math.inf


@pytest.mark.parametrize(
    ("distribution", "x", "expected"),
    [
        (d.Beta([1, 1, 5, 0.5], [8, 1, 5, 1]), 0, [math.log(8), 0, -INF, INF]),
        (d.Beta([8, 1e9], 1), 1, [math.log(8), math.log(1e9)]),
        (d.Gamma([1, 2, 0.5, 1e9], 3), 0, [math.log(3), -INF, INF, -INF]),
        (d.Weibull([1, 2, 0.5], 2), 0, [-math.log(2), -INF, INF]),
        (d.LogLogistic(2, [1, 2]), 0, [-math.log(2), -INF]),
        (d.ChiSquare(2), 0, -math.log(2)),
        (d.LogNormal(0, 1), 0, -INF),
        (d.InverseGamma(1, 1), 0, -INF),
        (d.Frechet(1, 1), 0, -INF),
        (d.Uniform(0, 5), [0, 5, 7], [-math.log(5), -math.log(5), -INF]),
        (d.Flat(lower=0), [-1, 0, 1e300], [-INF, 0, 0]),
        (d.HalfCauchy(5), 1, -2.1002413308768365),
        (d.Cauchy(0, 1), 1e200, -400 * math.log(10) - math.log(math.pi)),
        (d.VonMises(0, [0, 1000]), 0.1 + 4 * math.pi, [-math.log(2 * math.pi), -2.4610206782530441]),
    ],
)
def test_density_at_an_edge(distribution, x, expected):
    assert_allclose(distribution.logpdf(x), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("formula", "point", "value", "gradient"),
    [
        (lambda x: d.Beta(1, 19).logsf(x), [0.865169], -38.070929595716217, [-140.91714813358946]),
        (lambda k: d.VonMises(0, k).logpdf(0.1), [1000], -2.4610206782530441, [-0.0044957095967785141]),
        (lambda m, s: d.Normal(m, s).logcdf(INF) + d.Normal(m, s).logsf(-INF), [0, 1], 0, [0, 0]),
        (lambda a, r: d.Gamma(a, r).logsf([0, 0]) + d.Weibull(a, r).logsf(0), [2, 1], 0, [0, 0]),
        (lambda b: d.Beta(1, b).logpdf(0), [8], math.log(8), [1 / 8]),
        (lambda r: d.Gamma(1, r).logpdf(0), [2], math.log(2), [0.5]),
        (lambda m, df: d.StudentT(df, m, 1).logsf(0), [0, 1], -math.log(2), [2 / math.pi, 0]),
        (lambda m: d.Cauchy(m, 1).logsf(0), [0], -math.log(2), [2 / math.pi]),
        (lambda m: d.DoubleExponential(m, 1).logsf(0), [0], -math.log(2), [1]),
        (lambda m, a: d.SkewNormal(m, 1, a).logsf(0), [0, 0], -math.log(2), [(2 / math.pi) ** 0.5, 2 / math.pi]),
        (lambda r: d.Gamma(1, r).quantile([0.25, 0.75]), [2], math.log(16 / 3) / 2, [-math.log(16 / 3) / 4]),
        (
            lambda a, r: ops.where([False, True], d.Gamma(a, r).logpdf([0, 2]), 0.0),
            [3, 1],
            math.log(2) - 2,
            [-0.22963715453852183, 1],
        ),
    ],
)
def test_gradient_at_an_edge(formula, point, value, gradient):
    got = value_and_gradient(formula, *point)
    assert_allclose([got[0], *got[1]], [value, *gradient], rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize(
    ("family", "density", "x", "parameters"),
    [
        (d.Gamma, gamma_density, 1.000003, (1e11, 1e11)),
        (d.InverseGamma, inverse_gamma_density, 2.000003, (1e11, 2e11)),
        (d.Beta, beta_density, 0.250001, (1e11, 3e11)),
        (d.Beta, beta_density, 3e-16, (2.0, 1e16)),
        (lambda df: d.StudentT(df, 0, 1), t_density, 2.0, (1e18,)),
    ],
)
def test_huge_shapes_do_not_cancel(family, density, x, parameters):
    with mp.workdps(60):
        expected = float(mp.log(density(*map(mp.mpf, (x, *parameters)))))
    compiled, _ = value_and_gradient(lambda x, *rest: family(*rest).logpdf(x), x, *parameters)
    assert_allclose([family(*parameters).logpdf(x), compiled], expected, rtol=1e-10)


def test_tiny_shapes_still_give_draws():
    draws = d.Beta(1e-4, 3e-4).draw(4000, seed=0)
    assert draws.mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    "family", [d.Normal, d.Cauchy, d.LogNormal, d.Gamma, d.Exponential, d.HalfNormal, d.StudentT, d.Weibull]
)
@pytest.mark.parametrize("observed", [True, False])
def test_common_densities_neither_test_nor_select_in_each_row(family, observed):
    x = graph.data("y", [0.5, 2.0]) if observed else constraints.positive.variable("x", (2,))
    parameters = [constraints.positive.variable(name, ()) if observed else 1.5 for name in family.declared]
    nodes = [node for node in graph.walk([family(*parameters).log_density(x)]) if node.free]
    assert not [node for node in nodes if node.kind is graph.Kind.REQUIRE or (node.shape and node.type is ops.BOOL)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: d.Normal(0), "Normal needs a value for scale"),
        (lambda: d.Normal(0, 1, 2), "takes 2 parameters, but got 3"),
        (lambda: d.Gamma(2, scale=1), r"(?s)no parameter 'scale'.*Gamma\(shape, rate\)"),
        (lambda: d.Normal(0, loc=1), "two values for loc"),
        (lambda: d.Normal([0, 1], [1, 2, 3]), r"loc has shape \(2,\) and scale has shape \(3,\)"),
        (lambda: d.Uniform(2, 2), "upper to be above lower"),
        (lambda: d.Normal(0, 1).quantile(1.5), r"p is 1\.5"),
        (lambda: d.Flat().draw(), "not normalised"),
        (lambda: d.Normal(graph.variable("m"), 1).draw(), "parameters are unknown"),
    ],
)
def test_mistaken_call(call, message):
    with pytest.raises(ModelError, match=message) as caught:
        call()
    assert caught.value.span.file == __file__


def test_a_bad_parameter_from_data_names_the_data():
    with pytest.raises(DataError, match=r"(?s)scale to be positive, but scale\[1\] is 0.*check sigma"):
        d.Normal(0, 2 * graph.data("sigma", [1.0, 0.0]))


def test_a_bad_unknown_parameter_rejects_the_point():
    assert value_and_gradient(lambda scale: d.DoubleExponential(0, scale).logpdf(1), -1)[0] == -INF


def test_draws_have_the_size_then_the_batch_and_are_independent():
    draws = d.Normal([0, 100], 1).draw((3, 4), seed=5)
    assert draws.shape == (3, 4, 2)
    assert len(set((draws - [0, 100]).ravel())) == 24
    assert (draws == d.Normal([0, 100], 1).draw((3, 4), seed=5)).all()


def test_stan_names_take_stans_order():
    assert d.base.STAN_FAMILIES["std_normal"]().logpdf(1) == pytest.approx(stats.norm.logpdf(1))
    assert d.base.STAN_FAMILIES["student_t"](3, 1, 2).logpdf(0) == pytest.approx(stats.t.logpdf(0, 3, 1, 2))


@pytest.mark.parametrize(("x", "loc"), [(0.6, 0.3), (-3, 0.3), (-2, 2), (3, -2), (1, 0), (0, 9)])
def test_stans_von_mises_tails_start_at_minus_pi(x, loc):
    ours, unrolled = d.base.STAN_FAMILIES["von_mises"](loc, 1.7), stats.vonmises(1.7, loc).cdf
    expected = unrolled(x) - unrolled(-math.pi)
    assert_allclose([ours.cdf(x), ours.logsf(x)], [expected, math.log1p(-expected)], rtol=1e-9)
