"""Truncated, Censored, Ordered and Mixture, against SciPy, mpmath and closed forms."""

import math

import numpy as np
import pytest
from distributions.compiled import value_and_gradient
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import special, stats

import sumrule as sr
from sumrule import distributions as d
from sumrule.compiler import graph, native
from sumrule.errors import ModelError

INF = math.inf


def assert_draws_follow(distribution, cdf):
    assert stats.kstest(distribution.draw(3000, seed=3), cdf).pvalue > 1e-3


@pytest.mark.parametrize("limits", [(-1, 2), (0.5, INF), (-INF, -30), (40, 41), (-INF, INF)])
def test_truncated_normal_matches_scipy(limits):
    ours, twin = d.Truncated(d.Normal(0, 1), *limits), stats.truncnorm(*limits)
    p = [0.001, 0.3, 0.999]
    x = twin.ppf(p)
    assert_allclose(ours.quantile(p), x, rtol=1e-10)
    assert_allclose([ours.logpdf(x), ours.logcdf(x), ours.logsf(x)], [twin.logpdf(x), np.log(p), twin.logsf(x)], 1e-8)
    assert_allclose([ours.mean(), ours.sd()], [twin.mean(), twin.std()], rtol=1e-6, atol=1e-14)
    assert_draws_follow(ours, twin.cdf)


def test_draws_from_a_far_tail():
    tail = d.Truncated(d.Normal(1.1, 0.005), -1, 1)
    assert_allclose([tail.mean(), tail.sd()], [0.99975123465736075, 0.00024815628216167345], rtol=1e-10)
    draws = tail.draw(4000, seed=1)
    assert (abs(draws) <= 1).all()
    assert abs(draws.mean() - tail.mean()) < 4 * tail.sd() / 4000**0.5
    beyond = d.Truncated(d.Gamma(1, 2), lower=1000)
    assert stats.kstest(beyond.draw(200, seed=1), stats.expon(1000, 0.5).cdf).pvalue > 1e-3


def test_a_sliver_of_a_wide_distribution_is_uniform():
    sliver = d.Truncated(d.Normal(0, 1e17), 0, 1)
    assert_allclose([sliver.quantile(0.3), sliver.cdf(0.3), sliver.mean()], [0.3, 0.3, 0.5], rtol=1e-10)
    assert_draws_follow(sliver, "uniform")


def test_one_element_outside_spoils_no_other():
    assert_allclose(d.Truncated(d.Normal(1, 0.1), lower=0).logpdf([-1, 1]), [-INF, 1.3836465597893729], rtol=1e-12)


@pytest.mark.parametrize(("loc", "scale"), [(0.3, 0.5), (0.0, 1e3), (2.0, 1e6), (5.0, 1e17), (-50.0, 1.0), (60.0, 1.0)])
def test_truncated_density_and_gradient_at_any_scale(loc, scale):
    def exact(loc, scale):
        side = 1 if loc > 0 else -1
        mass = abs(mp.ncdf(side * (1 - loc) / scale) - mp.ncdf(side * -loc / scale))
        return mp.log(mp.npdf(0.25, loc, scale) / mass)

    value, gradient = value_and_gradient(lambda m, s: d.Truncated(d.Normal(m, s), 0, 1).logpdf(0.25), loc, scale)
    with mp.workdps(80):
        assert_allclose(value, float(exact(mp.mpf(loc), mp.mpf(scale))), rtol=1e-10, atol=1e-11)
        expected = [float(mp.diff(exact, (loc, scale), order)) for order in [(1, 0), (0, 1)]]
    assert_allclose(gradient, expected, rtol=1e-8, atol=1e-11 / scale)


def test_limits_that_are_infinite_in_some_rows_leave_the_gradient_finite():
    def density(loc, scale):
        return d.Truncated(d.Normal(loc, scale), [-INF, 0, -INF, 0], [INF, INF, 0, INF]).logpdf(0.0)

    value, gradient = value_and_gradient(density, 0, 1)
    assert_allclose([value, *gradient], [4 * stats.norm.logpdf(0) + 3 * math.log(2), -((2 / math.pi) ** 0.5), -4])


def test_truncation_intersects_with_the_support_and_nests():
    nested = d.Truncated(d.Truncated(d.Exponential(1), -5, 3), lower=1, upper=8)
    assert nested.support.limits() == (1, 3)
    twin = stats.truncexpon(2, 1)
    assert_allclose([nested.logpdf(2), nested.cdf(2), nested.mean()], [twin.logpdf(2), twin.cdf(2), twin.mean()])
    assert_draws_follow(nested, twin.cdf)


def test_truncated_moments_diverge_only_on_an_open_side():
    assert d.Truncated(d.Cauchy(0, 1), lower=0).mean() == d.Truncated(d.StudentT(2, 0, 1), upper=0).sd() == INF
    assert d.Truncated(d.Cauchy(0, 1), 0, 1).mean() == pytest.approx(2 * math.log(2) / math.pi)


def test_limits_are_checked():
    with pytest.raises(ModelError, match=r"upper to be above lower, but upper\[1\] is 1 where lower is 2"):
        d.Truncated(d.Normal(0, 1), [0, 2], 1)
    with pytest.raises(ModelError, match="limits between which Beta has some probability"):
        d.Truncated(d.Beta(2, 2), lower=3)
    with pytest.raises(ModelError, match="needs a distribution"):
        d.Censored(3.0, upper=1)
    assert value_and_gradient(lambda a: d.Truncated(d.Beta(1, 1), lower=a).logpdf(1.0), 1.0)[0] == -INF


def test_censored_limits_hold_their_tails():
    censored = d.Censored(d.Normal(0, 1), -1, 40)
    expected = [-INF, stats.norm.logcdf(-1), stats.norm.logpdf(0), -804.60844201375379, -INF]
    assert_allclose(censored.logpdf([-2, -1, 0, 40, 41]), expected, rtol=1e-12)
    assert_allclose(censored.cdf([-1.01, -1, 40]), [0, stats.norm.cdf(-1), 1])
    assert_allclose(censored.quantile([0.1, 0.9]), [-1, stats.norm.ppf(0.9)])
    _, gradient = value_and_gradient(lambda loc: d.Censored(d.Normal(loc, 1), upper=40).logpdf(40), 0)
    assert_allclose(gradient, 40.024968847207264, rtol=1e-10)


def test_censored_moments_and_draws():
    rectified = d.Censored(d.Normal(0, 1), lower=0)
    assert_allclose([rectified.mean(), rectified.sd()], [(2 * math.pi) ** -0.5, (0.5 - 0.5 / math.pi) ** 0.5])
    assert (rectified.draw(4000, seed=2) == 0).mean() == pytest.approx(0.5, abs=0.03)


def test_truncating_keeps_an_atom_at_its_limit():
    nested = d.Truncated(d.Censored(d.Normal(0, 1), lower=0), 0, 1)
    assert_allclose([nested.pdf(0), nested.cdf(0)], 0.5 / stats.norm.cdf(1))
    assert nested.quantile(0.5) == 0


MIXTURES = {
    "listed": lambda w, a, b: d.Mixture([w, 1 - w], [d.Normal(a, 1), d.Normal(b, 2)]),
    "batched": lambda w, a, b: d.Mixture([w, 1 - w], d.Normal([a, b], [1, 2])),
    "nested": lambda w, a, b: d.Mixture([w, 1 - w], [d.Normal(a, 1), d.Mixture([0.2, 0.3, 0.5], d.Normal([b] * 3, 2))]),
}


@pytest.mark.parametrize("name", MIXTURES)
def test_mixture(name):
    mixture = MIXTURES[name](0.3, -4.0, 3.0)

    def log_average(function, x):
        return special.logsumexp([function(x, -4, 1), function(x, 3, 2)], axis=0, b=[[0.3], [0.7]])

    x = np.array([-100.0, -1.0, 2.0, 100.0])
    assert_allclose(mixture.logpdf(x), log_average(stats.norm.logpdf, x), rtol=1e-12)
    assert_allclose(mixture.logcdf(x), log_average(stats.norm.logcdf, x), rtol=1e-12, atol=1e-15)
    assert_allclose(mixture.logsf(x), log_average(stats.norm.logsf, x), rtol=1e-12, atol=1e-15)
    assert_allclose(mixture.quantile(mixture.cdf(x[1:3])), x[1:3], rtol=1e-12)
    assert_allclose([mixture.mean(), mixture.sd() ** 2], [0.9, 0.3 * 17 + 0.7 * 13 - 0.81])
    assert_draws_follow(mixture, lambda x: np.exp(log_average(stats.norm.logcdf, x)))

    first, second = stats.norm.pdf(-1, -4, 1), stats.norm.pdf(-1, 3, 2)
    _, gradient = value_and_gradient(lambda *point: MIXTURES[name](*point).logpdf(-1.0), 0.3, -4, 3)
    assert_allclose(gradient, np.array([first - second, 0.9 * first, -0.7 * second]) / (0.3 * first + 0.7 * second))


def test_mixture_of_different_supports_and_with_a_weight_of_zero():
    mixture = d.Mixture([[0.5, 0.5], [0, 1]], [d.Uniform(-2, -1), d.Exponential(1)])
    assert mixture.support.limits() == (-2, INF)
    assert_allclose(mixture.pdf([[-1.5], [-0.5], [1]]), [[0.5, 0], [0, 0], [0.5 / math.e, 1 / math.e]])
    assert (mixture.draw(100, seed=0)[:, 1] > 0).all()
    value, gradient = value_and_gradient(
        lambda r: d.Mixture([0.5, 0.5], [d.Uniform(-2, 0), d.Exponential(r)]).logpdf([-1, 1]), 2
    )
    assert_allclose([value, *gradient], [math.log(0.25) - 2, -0.5])


def test_an_atom_outweighs_a_density():
    mixture = d.Mixture([0.4, 0.6], [d.Censored(d.Normal(0, 1), lower=0), d.Normal(0, 1)])
    assert_allclose(mixture.pdf([0, 1]), [0.2, stats.norm.pdf(1)])


def test_mixture_counts_its_components():
    with pytest.raises(ModelError, match="2 weights, but 3 components"):
        d.Mixture([0.5, 0.5], d.Normal([0, 1, 2], 1))
    with pytest.raises(ModelError, match=r"weights sums to 0\.9"):
        d.Mixture([0.5, 0.4], d.Normal([0, 1], 1))


def test_ordered_alike_values():
    for base, size in [(d.Normal(0, 1), (4000, 2)), (d.Normal(np.zeros(2), 1), 4000)]:
        ordered = d.Ordered(base)
        assert_allclose(ordered.logpdf([[0, 1], [1, 0]]), [math.log(2) + stats.norm.logpdf([0, 1]).sum(), -INF])
        draws = ordered.draw(size, seed=1)
        assert (np.diff(draws) > 0).all()
        assert_allclose(draws.mean(0), [-0.56418958354775629, 0.56418958354775629], atol=0.05)


@pytest.mark.parametrize(
    ("base", "chance"),
    [
        (d.Normal([-1, 1], [1, 2]), stats.norm.cdf(2 / 5**0.5)),
        (d.Normal([6, -6], 1), stats.norm.cdf(-12 / 2**0.5)),
        (d.Normal([-100, -99, 100], 1), stats.norm.cdf(0.5**0.5)),
        (d.Cauchy([1, 0], [1, 2]), stats.cauchy.cdf(-1 / 3)),
        (d.Exponential([1, 2, 3, 4]), 1 / 10 * 2 / 9 * 3 / 7),
    ],
)
def test_ordered_unlike_values_are_normalised(base, chance):
    x = np.arange(1.0, base.batch_shape[0] + 1)
    assert base.logpdf(x).sum() - d.Ordered(base).logpdf(x) == pytest.approx(math.log(chance), abs=1e-7)


def test_ordered_unlike_values_draws_and_gradient():
    draws = d.Ordered(d.Exponential([1, 2])).draw(3000, seed=1)
    assert stats.kstest(draws[:, 0], stats.expon(scale=1 / 3).cdf).pvalue > 1e-3
    assert stats.kstest(np.diff(draws)[:, 0], stats.expon(scale=1 / 2).cdf).pvalue > 1e-3
    with pytest.raises(ModelError, match="increasing values in one of"):
        d.Ordered(d.Normal([6, -6], 1)).draw(seed=0)
    _, gradient = value_and_gradient(lambda a, b: d.Ordered(d.Exponential([a, b])).logpdf([1, 2]), 1, 2)
    assert_allclose(gradient, [1 / 3 - 1, 1 / 2 - 2 + 1 / 3], rtol=1e-6)


STRUCTURES = {
    "plain": lambda loc: d.Normal(loc, [1.0, 2.0]),
    "truncated": lambda loc: d.Truncated(d.StudentT(3, loc, 1), [-5.0, -4.0], loc + 3),
    "censored": lambda loc: d.Censored(d.Normal(loc, 1), upper=[1.5, 9.0]),
    "listed": lambda loc: d.Mixture([0.2, 0.8], [d.Normal(loc, [1.0, 2.0]), d.Normal(0, 1)]),
    "batched": lambda loc: d.Mixture([[0.2, 0.8], [0.5, 0.5]], d.Normal(loc, [1.0, 2.0])),
    "ordered": lambda loc: d.Ordered(d.Normal(loc, [[1.0], [2.0]])),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_stacking_rows_and_taking_them_back(name):
    build, locs, loc = STRUCTURES[name], np.array([-1.0, 0.0, 2.0]), graph.variable("loc")
    x = [0.0, 1.5] if name == "ordered" else 1.5
    one = build(loc)
    stacked = one.stacked(graph.vectorize_some(one.nodes(), {loc: locs}, 3), 1)
    expected = np.array([build(value).logpdf(x) for value in locs])
    assert stacked.batch_shape == (3, 2)
    assert_allclose(stacked.logpdf(x), expected)
    assert_allclose(stacked.take((3, 2), [[2, 0]]).logpdf(x), expected[[2, 0]])
    assert_allclose(stacked.take((3, 2), [[2, 0], [1, 0]]).logpdf(x), expected[[2, 0], [1, 0]])


@pytest.mark.parametrize("name", ["truncated", "listed", "batched"])
def test_compiled_draws_follow_the_distribution(name):
    loc, stream = graph.variable("loc"), graph.variable("stream")
    function = native.compile_function([loc, stream], [STRUCTURES[name](loc).random(stream)])
    (draws,) = function.rows(1000, [0.5, 0.0], np.random.default_rng(0))
    assert stats.kstest(STRUCTURES[name](0.5).cdf(draws).ravel(), "uniform").pvalue > 1e-3


def test_a_site_gives_ordered_its_length():
    @sr.model
    def by_shape():
        sr.sample("c", d.Ordered(d.Normal(0, 1)), shape=3)

    @sr.model
    def by_level(dose):
        sr.sample("c", d.Ordered(d.Normal(0, 1)), over=sr.factor("dose", dose))

    for model in by_shape(), by_level(["a", "b", "c"]):
        assert model.log_density(np.zeros(3))[0] == pytest.approx(math.log(6) + stats.norm.logpdf([0, 1, 2]).sum())
    with pytest.raises(ModelError, match="c needs a length"):
        sr.model(lambda: sr.sample("c", d.Ordered(d.Normal(0, 1))))().log_density([0.0])


def test_atoms_are_refused_in_a_continuous_unknown():
    with pytest.raises(ModelError, match="x cannot be inferred"):
        sr.model(lambda: sr.sample("x", d.Censored(d.Normal(0, 1), lower=0)))().log_density([0.0])
