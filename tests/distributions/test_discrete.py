"""One suite for every family of counts: from the centre to the far tails, in NumPy and compiled."""

import numpy as np
import pytest
from distributions.discrete_cases import CASES
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import special, stats

from sumrule import distributions as d
from sumrule.compiler import graph, native, ops
from sumrule.compiler.math.elementary import exp, expit, log, softplus
from sumrule.errors import ModelError

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def exact(case, method, k, *parameters):
    if method == "log_density":
        return case.mass(k, *parameters)
    below = mp.fsum(mp.exp(case.mass(j, *parameters)) for j in range(int(case.least(*parameters)), int(k) + 1))
    return mp.log(below) if method == "log_cdf" else mp.log1p(-below)


def reference(case, method, row):
    """The value, then its derivative in each real parameter."""
    with mp.workdps(170):
        point, step = [mp.mpf(x) for x in row], mp.mpf(10) ** -25
        results = [exact(case, method, *point)]
        for axis in range(1 + case.whole, len(row)):
            change = step * (point[axis] or 1)
            moved = exact(case, method, *(x + change * (k == axis) for k, x in enumerate(point)))
            results.append((moved - results[0]) / change)
        return [float(result) for result in results]


def compiled(case, method, rows, counts_are_data=True):
    """The same as ``reference``, for all rows. Each has a weight, whose derivative is the row's value."""
    columns = np.array(rows, float).T
    real = columns[1 + case.whole :]
    position = graph.variable("position", (real.size + len(rows),))
    weights, *unknown = (graph.reshape(position, (-1, len(rows)))[k] for k in range(len(real) + 1))
    counts, *whole = columns[: 1 + case.whole].astype(int)
    counts = counts if counts_are_data else graph.cast(ops.stop_gradient(weights) * counts, ops.INT)
    density = native.compile_density(
        position, graph.total(weights * getattr(case.build(*whole, *unknown), method)(counts))
    )
    return density(np.append(np.ones(len(rows)), real))[1].reshape(-1, len(rows)).T


def test_every_family_is_tested():
    tested = {type(case.build(*case.rows[0][1:])).__name__ for case in CASES}
    categories = {"Categorical", "OrderedLogistic", "OrderedProbit", "Multinomial", "DirichletMultinomial"}
    assert tested | categories == set(d.discrete.__all__)


@each_case
def test_densities_and_gradients_match_mpmath(case):
    rows = [*case.rows, *case.large]
    expected = np.array([reference(case, "log_density", row) for row in rows])
    assert_allclose([case.build(*row[1:]).logpdf(row[0]) for row in rows], expected[:, 0], rtol=1e-10)
    lean, general = compiled(case, "log_density", case.rows), compiled(case, "log_density", rows, counts_are_data=False)
    for found in lean, general:
        assert_allclose(found[:, 0], expected[: len(found), 0], rtol=1e-10)
        assert_allclose(found[: len(lean)], expected[: len(lean)], rtol=1e-8)
    for row, found, wanted in zip(case.large, general[len(lean) :], expected[len(lean) :], strict=True):
        # In a mixture, the derivative in the log of a shape is a difference of terms of size n log n.
        sizes, noise = np.array(row[1 + case.whole :]), 1e-14 * max(row[: 1 + case.whole])
        assert_allclose(found[1:] * sizes, wanted[1:] * sizes, rtol=1e-8, atol=noise if case.mixed else 0)


@each_case
@pytest.mark.parametrize("method", ["log_cdf", "log_sf"])
def test_tails_and_gradients_match_mpmath(case, method):
    rows = [row for row in case.rows if row[0] < case.build(*row[1:]).support.upper.value]
    expected, found = np.array([reference(case, method, row) for row in rows]), compiled(case, method, rows)
    assert_allclose([getattr(case.build(*row[1:]), method)(row[0]).value for row in rows], expected[:, 0], rtol=1e-10)
    assert_allclose(found[:, 0], expected[:, 0], rtol=1e-10)
    # Changes for a relative step, so that a derivative that vanishes is measured against the value.
    sizes = np.array([(1, *(x or 1 for x in row[1 + case.whole :])) for row in rows]) / (abs(expected[:, :1]) + 1e-300)
    assert_allclose(found * sizes, expected * sizes, rtol=1e-8, atol=1e-11)


@each_case
def test_ordinary_use_matches_scipy(case):
    distribution, twin = case.build(*case.rows[0][1:]), case.twin(*case.rows[0][1:])
    x = np.array([-np.inf, -7, -1, -0.5, 0, 1, 2.5, 3, 5, 8, 12, 13, 20])
    assert_allclose(distribution.pdf(x[1:]), twin.pmf(x[1:]), rtol=1e-10)
    assert_allclose(distribution.cdf(x), twin.cdf(np.floor(x)), rtol=1e-10)
    assert_allclose(np.exp(distribution.logsf(x)), twin.sf(np.floor(x)), rtol=1e-9)
    assert (distribution.logpdf(np.inf), distribution.cdf(np.inf), distribution.cdf(1e300)) == (-np.inf, 1, 1)
    assert distribution.quantile([0.07, 0.52, 0.93]).tolist() == twin.ppf([0.07, 0.52, 0.93]).tolist()
    assert_allclose([distribution.mean(), distribution.sd()], [twin.mean(), twin.std()], rtol=1e-10)


@each_case
def test_draws_follow_the_distribution(case):
    distribution, twin = case.build(*case.rows[0][1:]), case.twin(*case.rows[0][1:])
    draws, edges = distribution.draw(4000, seed=1), np.unique(twin.ppf(np.linspace(0.02, 0.98, 20)))
    assert draws.dtype == np.int64
    assert (twin.pmf(draws) > 0).all()
    assert_allclose((draws[:, None] <= edges).mean(0), twin.cdf(edges), atol=0.025)


@each_case
def test_each_parameter_is_checked(case):
    for k in range(len(case.rows[0]) - 1):
        setting = list(case.rows[0][1:])
        setting[k] = np.array([setting[k], np.nan])
        with pytest.raises(ModelError, match=r"needs \w+ to be .*, but \w+\[1\] is nan"):
            case.build(*setting)


def at(formula, *point):
    position = graph.variable("position", (len(point),))
    total = graph.grand_total([formula(*(position[k] for k in range(len(point))))])
    value, gradient = native.compile_density(position, total)(point)
    return [value, *gradient]


def test_certain_outcomes_and_no_trials():
    assert d.Binomial([5, 1, 0, 5], [0, 1, 0.5, 0]).logpdf([0, 1, 0, 1]).tolist() == [0, 0, 0, -np.inf]
    assert d.Binomial(5, logit=[np.inf, -np.inf] * 2).logpdf([5, 0, 2, 2]).tolist() == [0, 0, -np.inf, -np.inf]
    assert d.Bernoulli([0, 1, 0, 1]).logpdf([0, 1, 1, 0]).tolist() == [0, 0, -np.inf, -np.inf]
    assert d.Binomial(5, [0, 1]).cdf(2).tolist() == [1, 0]
    assert d.Geometric(1).logpdf([0, 1]).tolist() == [0, -np.inf]
    assert d.BetaBinomial(0, 2, 3).logpdf(0) == d.Hypergeometric(0, 0, 0).logpdf(0) == 0
    assert at(lambda p: d.Binomial([5, 0], p).log_density([0, 0]), 0.0) == [0, -5]
    assert at(lambda x: d.Binomial(0, logit=x).log_density(0), 0.3) == [0, 0]


@pytest.mark.parametrize(
    "family",
    [
        d.Poisson,
        lambda mean: d.Poisson(log_rate=log(graph.as_node(mean))),
        lambda mean: d.NegativeBinomial(mean, 2.5),
        lambda mean: d.NegativeBinomial(log_mean=log(graph.as_node(mean)), dispersion=2.5),
    ],
)
def test_a_row_with_no_exposure_adds_nothing(family):
    assert family(0).logpdf([0, 1, 10**7]).tolist() == [0, -np.inf, -np.inf]
    assert (family(0).cdf(0), family(0).draw(seed=1)) == (1, 0)
    alone = at(lambda x: family(2.0 * exp(x)).log_density(3), 0.4)
    assert_allclose(at(lambda x: family(np.array([0, 2.0]) * exp(x)).log_density([0, 3]), 0.4), alone, rtol=1e-13)


def test_an_offset_of_minus_infinity_adds_nothing():
    found = at(lambda x: d.Poisson(log_rate=np.array([-np.inf, 0]) + x).log_density([0, 1]), 0.4)
    assert_allclose(found, [0.4 - np.exp(0.4), 1 - np.exp(0.4)])


def test_far_tails():
    assert_allclose(d.GammaPoisson(1, 1e18).logsf(0), -41.446531673892822, rtol=1e-13)
    assert_allclose(d.Poisson(3).log_at_least(5.0).value, -1.6888234106208755, rtol=1e-13)
    assert_allclose(d.Poisson(1e9).logcdf(10**9 - 40000), np.log(special.pdtr(10**9 - 40000, 1e9)), rtol=1e-10)
    far = d.BetaNegativeBinomial(1, 2.5, 1).logsf(10**12)  # Less 1, it is a Yule-Simon variable.
    assert_allclose(far, d.YuleSimon(2.5).logsf(10**12 + 1), rtol=1e-12)


def test_link_functions_are_seen_through():
    x, y = graph.variable("x", (3,)), graph.constant([0, 1, 1])

    def operations(distribution):
        nodes = graph.walk(graph.expand([distribution.log_density(y)]), lambda node: bool(node.free))
        return [node.attr for node in nodes if node.free and node is not x]

    assert operations(d.Bernoulli(expit(x))) == [ops.multiply, softplus, ops.negative]
    assert log not in operations(d.Poisson(np.array([1.0, 2, 3]) * exp(x)))
    for spelling in (expit, lambda x: 1 / (1 + exp(-x)), lambda x: exp(x) / (exp(x) + 1)):
        assert at(lambda x, link=spelling: d.Binomial(3, link(x)).log_density(1), 800.0) == [np.log(3) - 1600, -2]


def test_heavy_tails_draw_valid_counts():
    for distribution in d.YuleSimon(0.01), d.BetaNegativeBinomial(2, 0.01, 3), d.GammaPoisson(1e-3, 1e-30):
        assert distribution.draw(500, seed=1).min() >= 0
    assert stats.binomtest(int(d.BetaBinomial(1, 1e-5, 3e-5).draw(2000, seed=1).sum()), 2000, 0.25).pvalue > 1e-3


def test_related_parameters_are_checked():
    with pytest.raises(ModelError, match="n to be at most a \\+ b, but n is 9, of 7"):
        d.Hypergeometric(9, 3, 4)
    with pytest.raises(ModelError, match="upper is 1 where lower is 2"):
        d.DiscreteUniform(2, 1)
    with pytest.raises(ModelError, match=r"n to be a whole number, at least 0, but n is 2\.5"):
        d.Binomial(2.5, 0.5)


@each_case
def test_draws_follow_their_own_cdf_at_extreme_parameters(case):
    # A hypergeometric draw inverts a sum, which is too long here for billions of items.
    for row in (case.rows[-1], *case.large[: 0 if case.name == "Hypergeometric" else 2]):
        distribution = case.build(*row[1:])
        draws = distribution.draw(1000, seed=1)
        cuts = np.unique(np.sort(draws)[[100, 500, 900]])
        cuts = cuts[cuts < 2**53]  # Heavy tails go past the last integer.
        if case.mixed and cuts.max(initial=0) > 10**4:  # These tails are sums.
            continue
        assert_allclose((draws[:, None] <= cuts).mean(0), distribution.cdf(cuts), atol=0.064, err_msg=str(row))
