import numpy as np
import pytest
from pytest import approx
from scipy import stats
from worked_models import LINE, TOSSES, coin, line, two_waits, unknown_mean

import sumrule as sr
from sumrule.symbolic import limits

sp = pytest.importorskip("sympy")
a, b = sp.symbols("a b", positive=True)


def values(density, name, points, **settings):
    (x,) = (symbol for symbol in density.free_symbols if symbol.name == name)
    density = density.subs({symbol: settings[symbol.name] for symbol in density.free_symbols - {x}})
    return [float(density.subs(x, point)) for point in points]


@sr.model
def pair(prior, likelihood, y):
    sr.sample("y", likelihood(sr.sample("x", prior())), observed=y)


@sr.model
def combined(first, second, function):
    sr.track("total", function(sr.sample("first", first()), sr.sample("second", second())))


def test_closed_form_of_a_sum_of_waiting_times():
    density = sr.closed_form(two_waits(), "total")
    (total,) = density.free_symbols
    assert total == sp.Symbol("total", positive=True)
    assert float(density.subs(total, 0.8)) == approx(1.5 * (np.exp(-0.8) - np.exp(-2.4)), rel=1e-12)


def test_results_are_exact():
    theta, m = sp.Symbol("theta", positive=True), sp.Symbol("m", real=True)
    assert sp.expand(sr.closed_form(coin(TOSSES), "theta") - 1320 * theta**7 * (1 - theta) ** 3) == 0
    expected = sp.sqrt(2 / sp.pi) * sp.exp(-2 * (m - sp.Rational(3, 2)) ** 2)
    assert sp.simplify(sr.closed_form(unknown_mean([1.0, 2.0, 3.0]), "m") / expected) == 1


# Each is checked at a = 2.5 and b = 1.5: the posterior, and the predictive distribution.
CONJUGATE = {
    "bernoulli": (lambda: sr.Beta(a, b), sr.Bernoulli, [1, 0, 1], stats.beta(4.5, 2.5), stats.bernoulli(4.5 / 7)),
    "binomial": (
        lambda: sr.Beta(a, b), lambda p: sr.Binomial(5, p), [4], stats.beta(6.5, 2.5), stats.betabinom(5, 6.5, 2.5)
    ),
    "poisson": (lambda: sr.Gamma(a, b), sr.Poisson, [3, 0], stats.gamma(5.5, 0, 1 / 3.5), stats.nbinom(5.5, 3.5 / 4.5)),
    "waits": (lambda: sr.Gamma(a, b), sr.Exponential, [0.5, 2], stats.gamma(4.5, 0, 0.25), stats.lomax(4.5, 0, 4)),
    "mean": (
        lambda: sr.Normal(a, b), lambda m: sr.Normal(m, 2), [0.0], stats.norm(1.6, 1.2), stats.norm(1.6, 5.44**0.5)
    ),
    "variance": (
        lambda: sr.InverseGamma(a, b), lambda v: sr.Normal(0, np.sqrt(v)), [1.0, -2.0],
        stats.invgamma(3.5, 0, 4), stats.t(7, 0, (4 / 3.5) ** 0.5),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CONJUGATE)
def test_posterior_and_predictive_with_symbols(case):
    *parts, posterior, predictive = CONJUGATE[case]
    model = pair(*parts)
    assert values(sr.closed_form(model, "x"), "x", [0.3, 0.8], a=2.5, b=1.5) == approx(posterior.pdf([0.3, 0.8]))
    expected = (predictive.pmf if hasattr(predictive, "pmf") else predictive.pdf)([0, 1])
    assert values(sr.closed_form(model, "y"), "y", [0, 1], a=2.5, b=1.5) == approx(expected)


SUMS = {
    "uniforms": (lambda: sr.Uniform(0, 1), lambda: sr.Uniform(0, 1), np.add, stats.triang(0.5, 0, 2)),
    "normals": (lambda: sr.Normal(1, a), lambda: sr.Normal(0, 2), lambda x, y: x - b * y, stats.norm(1, 15.25**0.5)),
    "gammas": (lambda: sr.Gamma(a, 2), lambda: sr.Gamma(b, 2), np.add, stats.gamma(4, 0, 0.5)),
    "difference": (lambda: sr.Exponential(1), lambda: sr.Exponential(1), np.subtract, stats.laplace()),
    "ratio": (lambda: sr.Gamma(a, 1), lambda: sr.Gamma(b, 1), np.divide, stats.betaprime(2.5, 1.5)),
    "exponential": (lambda: sr.Normal(0, 1), lambda: sr.Normal(0, 1), lambda x, _: np.exp(x), stats.lognorm(1)),
    "square": (lambda: sr.Normal(0, 1), lambda: sr.Normal(0, 1), lambda x, _: x * x, stats.chi2(1)),
}


@pytest.mark.parametrize("case", SUMS)
def test_functions_of_variables(case):
    *parts, expected = SUMS[case]
    density = sr.closed_form(combined(*parts), "total")
    points = [0.4, 1, 1.7, 2.5] + [-0.6] * int(expected.support()[0] < 0)
    assert values(density, "total", points, a=2.5, b=1.5) == approx(expected.pdf(points))


def test_sums_of_counts():
    dice = sr.closed_form(combined(*[lambda: sr.DiscreteUniform(1, 6)] * 2, np.add), "total")
    assert values(dice, "total", range(2, 13)) == approx([(6 - abs(k - 7)) / 36 for k in range(2, 13)])
    counts = sr.closed_form(combined(lambda: sr.Poisson(1), lambda: sr.Poisson(2), np.add), "total")
    assert values(counts, "total", [0, 1, 4]) == approx(stats.poisson(3).pmf([0, 1, 4]))


def test_data_can_bound_the_posterior():
    density = sr.closed_form(pair(lambda: sr.Pareto(1, a), lambda x: sr.Uniform(0, x), [0.5, 3.0]), "x")
    assert values(density, "x", [2, 4], a=2.5) == approx(stats.pareto(4.5, 0, 3).pdf([2, 4]))


def test_marginals_agree_with_inference():
    @sr.model
    def normal_gamma(y):
        tau = sr.sample("tau", sr.Gamma(2, 1))
        sr.sample("y", sr.Normal(sr.sample("mu", sr.Normal(0, 1 / np.sqrt(tau))), tau**-0.5), observed=y)

    for model, name in [(line(**LINE), "a1"), (normal_gamma([0.3, 1.1]), "mu")]:
        expected = sr.infer(model, seed=1)[name].pdf([0.4, 0.7])
        assert values(sr.closed_form(model, name), name, [0.4, 0.7]) == approx(expected, rel=1e-6)


def test_an_element_of_a_simplex_in_stan():
    code = "data { array[3] int y; } parameters { simplex[3] p; } model { y ~ multinomial(p); }"
    density = sr.closed_form(sr.from_stan(code=code, data={"y": [1, 2, 4]}), "p[3]")
    assert values(density, "p[3]", [0.4, 0.7]) == approx(stats.beta(5, 5).pdf([0.4, 0.7]))


@pytest.mark.parametrize("forks", {False, limits._CAN_FORK})
def test_an_endless_search_is_ended(monkeypatch, forks):
    monkeypatch.setattr(limits, "_CAN_FORK", forks)
    assert limits.within(5, lambda: sp.Rational(1, 3)) == sp.Rational(1, 3)
    with pytest.raises(limits.NoClosedFormError, match=r"ended after 0\.05 s"):
        limits.within(0.05, lambda: 7**10**9 if forks else [sp.Integer(k) for k in range(10**9)])


def test_refusals():
    hard = pair(lambda: sr.Normal(0, 1), lambda x: sr.StudentT(3, np.sin(x), 1), [0.1, 2.0])
    with pytest.raises(sr.InferenceError, match="No closed form was found for x"):
        sr.closed_form(hard, "x", seconds=0.3)
    with pytest.raises(sr.InferenceError, match="improper"):
        sr.closed_form(pair(lambda: sr.Flat(0), sr.Exponential, [0.0]), "x")
    with pytest.raises(sr.ModelError, match="Did you mean 'theta'"):
        sr.closed_form(coin(TOSSES), "thta")
    with pytest.raises(sr.ModelError, match="theta depends on the SymPy symbol a"):
        sr.infer(coin(TOSSES, a, b))
