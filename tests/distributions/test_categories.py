"""Categorical, ordinal and multinomial families, against mpmath and SciPy."""

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose
from scipy import special, stats

from sumrule import distributions as d
from sumrule.compiler import graph, native
from sumrule.compiler.math.elementary import exp
from sumrule.errors import ModelError


def check(formula, truth, points):
    """Compare a formula of a vector, and its compiled gradient, with a function of mpmath numbers."""
    position = graph.variable("position", (len(points[0]),))
    density = native.compile_density(position, graph.grand_total([formula(position)]))
    for point in points:
        with mp.workdps(400):
            exact, step = np.array([mp.mpf(x) for x in point]), mp.mpf(10) ** -40
            value = truth(exact)
            slopes = [float((truth(exact + step * unit) - value) / step) for unit in np.eye(len(point))]
        found, gradient = density(point)
        assert_allclose([found, formula(graph.constant(point)).value.sum()], float(value), rtol=1e-10)
        assert_allclose(gradient, slopes, rtol=1e-8, atol=1e-30)


def softmax(logits):
    weights = np.array([mp.exp(x) for x in logits])
    return weights / weights.sum()


LOGITS = [[0.3, -1.2, 0.8], [0.0, 0.0, 0.0], [1.0, 45.0, -2.0], [500.0, -300.0, 499.0]]


@pytest.mark.parametrize("shape", [(), (1,)], ids=["one value", "a table"])
@pytest.mark.parametrize("k", range(3))
def test_categorical_logits(k, shape):
    check(lambda x: d.Categorical(logit=x).log_density(np.full(shape, k)), lambda x: mp.log(softmax(x)[k]), LOGITS)


def test_a_spelled_softmax_is_seen_through():
    for link in graph.softmax, lambda x: exp(x) / graph.total(exp(x)):
        position = graph.variable("position", (3,))
        value, gradient = native.compile_density(position, d.Categorical(link(position)).log_density(1))([900, 0, 0])
        assert [value, *gradient] == [-900, -1, 1, 0]


def test_categorical_tails():
    check(lambda x: d.Categorical(logit=x).log_cdf(1), lambda x: mp.log(softmax(x)[:2].sum()), LOGITS)
    check(lambda x: d.Categorical(logit=x).log_sf(0), lambda x: mp.log(softmax(x)[1:].sum()), LOGITS)


def test_an_impossible_category_spoils_no_gradient():
    p = graph.variable("p", (3,))
    value, gradient = native.compile_density(p, graph.total(d.Categorical(p).log_density([0, 2, 2])))([0.2, 0, 0.8])
    assert_allclose([value, *gradient], [np.log(0.128), 5, 0, 2.5])
    value, gradient = native.compile_density(p, d.Multinomial(p).log_density([1, 0, 2]))([0.2, 0, 0.8])
    assert_allclose([value, *gradient], [np.log(3 * 0.128), 5, 0, 2.5])
    assert d.Categorical(logit=[0, -np.inf]).logpdf([0, 1]).tolist() == [0, -np.inf]


@pytest.mark.parametrize("k", range(4))
@pytest.mark.parametrize(
    ("family", "cdf"), [(d.OrderedLogistic, lambda x: 1 / (1 + mp.exp(-x))), (d.OrderedProbit, mp.ncdf)]
)
def test_ordinal(family, cdf, k):
    def below(x, k):
        return 0 if k < 0 else 1 if k == 3 else cdf(x[k + 1] - x[0])

    points = [[0.3, -1.0, 0.5, 2.0], [30.0, -1.0, 0.5, 2.0], [-30.0, -1.0, 0.5, 0.501], [0.3, -9.0, 9.0, 11.0]]
    check(lambda x: family(x[0], x[1:]).log_density(k), lambda x: mp.log(below(x, k) - below(x, k - 1)), points)
    if k == 1:
        check(lambda x: family(x[0], x[1:]).log_cdf(k), lambda x: mp.log(below(x, k)), points)
        check(lambda x: family(x[0], x[1:]).log_sf(k), lambda x: mp.log(1 - below(x, k)), points)


P = np.array([[0.2, 0.0, 0.5, 0.3], [0.1, 0.6, 0.3, 0.0]])
ETA, CUTS = np.array([0.4, -1.0]), np.array([[-1.0, 0.5, 2.0], [-2.0, 0.0, 0.3]])


def between(cdf, cutpoints):
    return np.diff(cdf(cutpoints - ETA[:, None]), prepend=0, append=1)


@pytest.mark.parametrize(
    ("distribution", "p"),
    [
        (d.Categorical(P), P),
        (d.Categorical(logit=3 * P), special.softmax(3 * P, -1)),
        (d.OrderedLogistic(ETA, CUTS), between(special.expit, CUTS)),
        (d.OrderedProbit(ETA, CUTS[0]), between(special.ndtr, CUTS[0])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_batch_of_categories(distribution, p):
    k = np.arange(4)
    assert_allclose(distribution.pdf(k[:, None]), p.T)
    assert_allclose(distribution.pdf([2.0, 1.0]), [p[0, 2], p[1, 1]])
    assert not distribution.pdf([[-1], [4], [0.5], [np.inf]]).any()
    assert_allclose(distribution.cdf(np.arange(-1, 5)[:, None]).T, np.pad(p, [(0, 0), (1, 1)]).cumsum(-1))
    assert distribution.quantile(0.65).tolist() == (p.cumsum(-1) < 0.65).sum(-1).tolist()
    assert_allclose([distribution.mean(), distribution.sd()], [p @ k, np.sqrt(p @ k**2 - (p @ k) ** 2)])
    shares = (distribution.draw(5000, seed=1)[..., None] == k).mean(0)
    assert_allclose(shares, p, atol=0.025)
    assert not shares[p == 0].any()


def log_coefficient(counts):
    return mp.loggamma(sum(counts) + 1) - sum(mp.loggamma(count + 1) for count in counts)


@pytest.mark.parametrize(
    "counts", [[2, 0, 5], [0, 9, 0], [0, 0, 0], [35 * 10**8, 8 * 10**8, 57 * 10**8], [10**12, 1, 0]]
)
def test_multinomials(counts):
    def multinomial(x):
        return log_coefficient(counts) + sum(count * mp.log(p) for count, p in zip(counts, softmax(x), strict=True))

    def dirichlet(alpha):
        rising = sum(mp.loggamma(a + count) - mp.loggamma(a) for a, count in zip(alpha, counts, strict=True))
        return log_coefficient(counts) + rising - mp.loggamma(sum(alpha) + sum(counts)) + mp.loggamma(sum(alpha))

    check(lambda x: d.Multinomial(logit=x).log_density(counts), multinomial, LOGITS)
    if any(counts):
        alphas = [[0.5, 2.0, 3.0], [1e-9, 2e-9, 1e-3], [3e16, 1e16, 5e16]]
        check(lambda alpha: d.DirichletMultinomial(alpha).log_density(counts), dirichlet, alphas)


@pytest.mark.parametrize(
    ("distribution", "twin"),
    [
        (d.Multinomial(P, [7, 20]), lambda row: stats.multinomial([7, 20][row], P[row])),
        (d.DirichletMultinomial(P[0] + 1, [7, 20]), lambda row: stats.dirichlet_multinomial(P[0] + 1, [7, 20][row])),
    ],
    ids=["Multinomial", "DirichletMultinomial"],
)
def test_a_batch_of_count_vectors(distribution, twin):
    stream = graph.variable("stream")
    (natively,) = native.compile_function([stream], [distribution.random(stream, (5000, 2, 4))])(
        0.0, rng=np.random.default_rng(1)
    )
    for draws in distribution.draw(5000, seed=1), natively:
        for row in range(2):
            mean, sd = twin(row).mean(), np.sqrt(np.diag(twin(row).cov()))
            assert_allclose([distribution.mean()[row], distribution.sd()[row]], [mean, sd], atol=1e-7)
            assert_allclose([draws[:, row].mean(0), draws[:, row].std(0)], [mean, sd], rtol=0.05, atol=1e-7)
            assert_allclose(distribution.logpdf(draws[:9])[:, row], twin(row).logpmf(draws[:9, row]))
    assert distribution.logpdf([[1, 0, 1, 0], [21, 0, -1, 0]]).tolist() == [-np.inf, -np.inf]


def test_states():
    assert d.Categorical([0.2, 0.8], ["well", "ill"]).states == ("well", "ill")
    assert d.OrderedLogistic(0, [1], states="ab").states == ("a", "b")
    assert d.Categorical([0.2, 0.8]).states is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.Multinomial([-2, -2, -2], 3), r"p\[0\] is -2"),
        (lambda: d.Categorical([0.5, 0.6]), r"p sums to 1\.1"),
        (lambda: d.Categorical(0.5), "p to be a vector"),
        (lambda: d.Categorical(logit=[-np.inf, -np.inf]), "needs a finite logit"),
        (lambda: d.Categorical([0.5, 0.5], states=["a", "a"]), "needs 2 different states"),
        (lambda: d.OrderedProbit(0, [1, 1]), r"cutpoints\[1\] is 1, after 1"),
        (lambda: d.Multinomial([0.5, 0.5]).draw(), "without its number of trials"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ModelError, match=message):
        build()
