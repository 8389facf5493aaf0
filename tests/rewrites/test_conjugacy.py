import mpmath
import numpy as np
import pytest
import worked_models as worked
from pytest import approx
from rewrites.oracles import as_reduced, as_written, some_values, total
from scipy import special, stats

import sumrule as sr
from sumrule.compiler import graph
from sumrule.rewrites import reduce
from sumrule.rewrites.conjugacy import conjugate_pair

COUNTS, GROUP = np.array([3, 0, 7, 2, 1, 4]), np.array([0, 2, 2, 1, 0, 2])
TIMES, FLIPS = np.array([0.3, 1.2, 2.5, 0.1, 0.9, 4.0]), np.array([1, 0, 1, 1, 0, 1])
POINTS = np.random.default_rng(0).normal(size=(6, 3))
SCALE = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 1.5]])


def pair(prior, likelihood, y, shape=None):
    """``h`` is a positive unknown that stays, for priors and likelihoods that take it."""

    @sr.model
    def model():
        h = sr.sample("h", sr.LogNormal(0, 1))
        sr.sample("anchor", sr.Cauchy(h, 1), observed=1.0)
        x = sr.sample("x", prior(h) if callable(prior) else prior, shape=shape)
        sr.sample("y", likelihood(x, h), observed=y)

    return model()


PAIRS = {
    "bernoulli": (sr.Beta(2, 3), lambda x, h: sr.Bernoulli(x), FLIPS),
    "complement": (sr.Uniform(0, 1), lambda x, h: sr.Bernoulli(np.where(GROUP, 1 - x, x)), FLIPS),
    "binomial": (lambda h: sr.Beta(h, 2 * h), lambda x, h: sr.Binomial(COUNTS + GROUP, x), COUNTS, 6),
    "binomial by group": (sr.BetaProportion(0.3, 4), lambda x, h: sr.Binomial(9, x[GROUP]), COUNTS, 4),
    "large binomial": (sr.Beta(2e3, 3e3), lambda x, h: sr.Binomial(10**6, x), 400_000),
    "geometric": (sr.Beta(2, 3), lambda x, h: sr.Geometric(x), COUNTS),
    "negative binomial": (sr.Beta(2, 3), lambda x, h: sr.NegativeBinomial(h * (1 - x) / x, h), COUNTS),
    "negative binomial by odds": (sr.Beta(2, 3), lambda x, h: sr.GammaPoisson(3, x / (1 - x)), COUNTS),
    "categorical": (sr.Dirichlet([1, 2, 3]), lambda x, h: sr.Categorical(x), GROUP),
    "transitions": (lambda h: sr.Dirichlet(h * np.ones(3)), lambda x, h: sr.Categorical(x[FLIPS]), GROUP, (2, 3)),
    "multinomial": (sr.Dirichlet([1, 2, 3]), lambda x, h: sr.Multinomial(x), COUNTS.reshape(2, 3)),
    "poisson": (sr.Gamma(2, 1), lambda x, h: sr.Poisson(x), COUNTS),
    "exposure": (lambda h: sr.Gamma(h, 2), lambda x, h: sr.Poisson(h * COUNTS * x[GROUP]), COUNTS, 3),
    "log rate": (sr.Exponential(2), lambda x, h: sr.Poisson(log_rate=np.log(x) + h * TIMES), COUNTS),
    "flat rate": (sr.Flat(0), lambda x, h: sr.Poisson(x + x * TIMES), COUNTS),
    "exponential": (sr.ChiSquare(3), lambda x, h: sr.Exponential(x), TIMES),
    "mean wait": (sr.InverseGamma(2, 1), lambda x, h: sr.Exponential(1 / x), TIMES),
    "censored": (sr.Gamma(2, 1), lambda x, h: sr.Censored(sr.Exponential(x), upper=4.0), TIMES),
    "no event yet": (sr.Gamma(2, 1), lambda x, h: sr.Bernoulli(np.exp(-x * TIMES)), FLIPS * 0 + 1),
    "gamma rate": (sr.Gamma(2, 1), lambda x, h: sr.Gamma(h, x), TIMES),
    "weibull": (sr.Gamma(2, 1), lambda x, h: sr.Weibull(3, x ** (-1 / 3)), TIMES),
    "pareto": (sr.Gamma(2, 1), lambda x, h: sr.Pareto(0.05, x), TIMES),
    "precision": (sr.Gamma(2, 1), lambda x, h: sr.Normal(h, 1 / np.sqrt(x)), TIMES),
    "precision as a power": (sr.Gamma(2, 1), lambda x, h: sr.Normal(h, x**-0.5), TIMES, 6),
    "precision inside a root": (sr.Gamma(2, 1), lambda x, h: sr.LogNormal(0, np.sqrt(h / x)), TIMES),
    "precision by logs": (sr.Gamma(2, 1), lambda x, h: sr.Normal(0, np.exp(-0.5 * np.log(x))), TIMES),
    "variance": (sr.InverseGamma(2, 1), lambda x, h: sr.Normal(h, np.sqrt(x)[GROUP] * TIMES), TIMES, 3),
    "standard deviation": (sr.Flat(0), lambda x, h: sr.Normal(h, x), TIMES),
    "missing rows": (sr.Gamma(2, 1), lambda x, h: sr.Poisson(x), [1, None, 4]),
    "wishart": (sr.Wishart(4, SCALE), lambda x, h: sr.MultivariateNormal(h, precision=x), POINTS),
    "inverted": (sr.Wishart(4, SCALE), lambda x, h: sr.MultivariateNormal(h, np.linalg.inv(x)), POINTS),
    "inverse wishart": (sr.InverseWishart(4, SCALE), lambda x, h: sr.MultivariateNormal(0, x / h), POINTS),
    "wisharts": (sr.InverseWishart(4, SCALE), lambda x, h: sr.MultivariateNormal(h, x[FLIPS]), POINTS, (2, 3, 3)),
}


@pytest.mark.parametrize("case", PAIRS)
def test_the_joint_density_is_what_is_left_times_the_conditional(case):
    model = pair(*PAIRS[case])
    problem, rng = reduce(model, [conjugate_pair]), np.random.default_rng(1)
    assert [site.name for site in problem.unknowns] == ["h"]
    ((x, conditional),) = problem.removals[0].marginals.items()
    for _ in range(3):
        point = some_values(model.unknowns, rng)
        given = graph.evaluate([conditional.log_density(x)], point)[0].sum()
        assert as_reduced(problem, point) + given == approx(as_written(model, point), rel=1e-10)


DECLINED = {
    "another prior": (sr.LogNormal(0, 1), lambda x, h: sr.Poisson(x), COUNTS),
    "an extra bound": (sr.Truncated(sr.Gamma(2, 1), upper=5), lambda x, h: sr.Poisson(x), COUNTS),
    "a narrower range": (sr.Uniform(0, 0.5), lambda x, h: sr.Bernoulli(x), FLIPS),
    "a bound by a check": (sr.Gamma(2, 1), lambda x, h: sr.Binomial(COUNTS, x / 2), COUNTS),
    "a bound by a support": (sr.Gamma(2, 1), lambda x, h: sr.Uniform(0, x), TIMES),
    "a background": (sr.Gamma(2, 1), lambda x, h: sr.Poisson(x + 1), COUNTS),
    "a sum of elements": (sr.Gamma(2, 1), lambda x, h: sr.Poisson(x[0] + x[1]), COUNTS, 2),
    "a product of elements": (sr.Gamma(2, 1), lambda x, h: sr.Poisson(x[0] * x[1]), COUNTS, 2),
    "a shape": (sr.Gamma(2, 1), lambda x, h: sr.Gamma(x, 1), TIMES),
    "two powers": (sr.Gamma(2, 1), lambda x, h: sr.Normal(0, x), TIMES),
    "a mean as well": (sr.Gamma(2, 1), lambda x, h: sr.Normal(x, x**-0.5), TIMES),
    "a chance of an event by now": (sr.Gamma(2, 1), lambda x, h: sr.Bernoulli(1 - np.exp(-x)), FLIPS),
    "a part of a chance": (sr.Beta(2, 3), lambda x, h: sr.Bernoulli(0.9 * x), FLIPS),
    "a truncated likelihood": (sr.Gamma(2, 1), lambda x, h: sr.Truncated(sr.Poisson(x), lower=1), COUNTS + 1),
    "a mixture": (sr.Dirichlet([1, 1]), lambda x, h: sr.Mixture(x, [sr.Poisson(1), sr.Poisson(5)]), COUNTS),
    "a nugget": (sr.InverseWishart(4, SCALE), lambda x, h: sr.MultivariateNormal(0, x + np.eye(3)), POINTS),
    "the wrong wishart": (sr.Wishart(4, SCALE), lambda x, h: sr.MultivariateNormal(0, x), POINTS),
}


@pytest.mark.parametrize("case", DECLINED)
def test_guards_decline(case):
    assert not reduce(pair(*DECLINED[case]), [conjugate_pair]).removals


def test_the_coin_reads_like_a_textbook():
    problem = reduce(worked.coin(worked.TOSSES))
    assert problem.notes == ("theta: Beta(1, 1) and 7 successes in 10 give Beta(8, 4).",)
    assert as_reduced(problem, {}) == approx(-np.log(1320), rel=1e-13)


def test_seven_scientists_are_one_dimension():
    problem = reduce(worked.own_skill(worked.MEASUREMENTS))
    value, _ = problem.model.log_density([9.0])
    assert value == approx(stats.norm(0, 100).logpdf(9) + stats.cauchy(9).logpdf(worked.MEASUREMENTS).sum(), rel=1e-12)


def test_huge_prior_shapes_keep_their_digits():
    model = pair(lambda h: sr.Beta(h, 3 * h), lambda x, h: sr.Binomial(10, x), 3)
    problem, h = reduce(model, [conjugate_pair]), model.unknowns[0].variable
    others = stats.lognorm(1).logpdf(1e18) + stats.cauchy(1e18).logpdf(1)
    assert as_reduced(problem, {h: 1e18}) - others == approx(stats.binom(10, 0.25).logpmf(3), abs=1e-10)


def test_a_standard_deviation_has_the_law_of_its_variance():
    problem = reduce(pair(sr.Flat(0), lambda x, h: sr.Normal(0, x), TIMES), [conjugate_pair])
    (law,), variance = problem.removals[0].marginals.values(), stats.invgamma(2.5, scale=TIMES @ TIMES / 2)
    mean = np.sqrt(TIMES @ TIMES / 2) * special.gamma(2) / special.gamma(2.5)
    assert (law.mean(), law.sd(), law.cdf(2.0)) == approx((mean, np.sqrt(variance.mean() - mean**2), variance.cdf(4)))
    assert stats.kstest(law.draw(2000, seed=1) ** 2, variance.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("likelihood", "y", "shape", "message"),
    [
        (lambda x, h: sr.Poisson(x[GROUP]), COUNTS, 4, r"x\[3\] is improper.*towards infinity"),
        (lambda x, h: sr.Normal(0, x), 1.0, None, "x is improper.*towards infinity"),
        (lambda x, h: sr.Normal(0, x), [0.0, 0.0], None, "x is improper.*near 0"),
    ],
)
def test_an_improper_posterior_is_an_error(likelihood, y, shape, message):
    with pytest.raises(sr.InferenceError, match=message):
        reduce(pair(sr.Flat(0), likelihood, y, shape))


def test_a_check_on_another_unknown_survives():
    model = pair(lambda h: sr.Gamma(h - 1, 1), lambda x, h: sr.Poisson(x), COUNTS)
    problem, h = reduce(model, [conjugate_pair]), model.unknowns[0].variable
    assert problem.model.dim == 1
    assert as_reduced(problem, {h: 0.5}) == -np.inf < as_reduced(problem, {h: 1.5})


def test_a_variable_that_limits_another_stays():
    @sr.model
    def model():
        rate = sr.sample("rate", sr.Gamma(2, 1))
        sr.sample("y", sr.Cauchy(sr.sample("above", sr.Flat(lower=rate)), 1), observed=3.0)

    assert not reduce(model()).removals


def test_one_scale_of_many_effects_is_not_worth_removing():
    @sr.model
    def model():
        effects = sr.sample("effects", sr.Normal(0, sr.sample("phi", sr.Gamma(2, 1)) ** -0.5), shape=6)
        sr.sample("y", sr.Bernoulli(logit=effects), observed=FLIPS)

    assert not reduce(model(), [conjugate_pair]).removals


def normal_gamma_answer(design, y, prior_precision):
    """With phi ~ Gamma(2, 3): the coefficients' Student t, phi's Gamma, and the evidence."""
    covariance = np.linalg.inv(prior_precision * np.eye(design.shape[1]) + design.T @ design)
    mean = covariance @ design.T @ y
    shape, rate = 2 + len(y) / 2, 3 + y @ (y - design @ mean) / 2
    evidence = stats.multivariate_t(shape=1.5 * (np.eye(len(y)) + design @ design.T / prior_precision), df=4).logpdf(y)
    return (
        stats.t(2 * shape, mean, np.sqrt(np.diag(covariance) * rate / shape)),
        stats.gamma(shape, 0, 1 / rate),
        evidence,
    )


@pytest.mark.parametrize(("rows", "unit"), [(6, 1.0), (60, 1e7)])
def test_normal_gamma_is_exact(rows, unit):
    design, y = np.random.default_rng(3).normal(size=(rows, 3)), np.resize(TIMES, rows)

    @sr.model
    def model():
        scale = sr.sample("phi", sr.Gamma(2, 3 * unit**2)) ** -0.5
        sr.sample("y", sr.Normal(design @ sr.sample("b", sr.Normal(0, 2 * scale), shape=3), scale), observed=y * unit)

    post, (b, phi, evidence) = sr.infer(model(), seed=1), normal_gamma_answer(design, y, 0.25)
    assert post.method == "exact"
    assert post["b"].quantile(0.9) == approx(unit * b.ppf(0.9), rel=1e-8)
    assert post["phi"].sd() * unit**2 == approx(phi.std(), rel=1e-9)
    assert post.log_evidence().value == approx(evidence - rows * np.log(unit), rel=1e-10)
    whitened = (post.draws("b")[..., 0] - unit * b.mean()[0]) * np.sqrt(post.draws("phi"))
    assert stats.kstest(whitened.ravel() / (b.args[2][0] * np.sqrt(phi.mean())), "norm").pvalue > 1e-3


@pytest.mark.parametrize("shares_mean", [False, True])
def test_normal_gamma_per_element(shares_mean):
    @sr.model
    def model():
        scale = sr.sample("phi", sr.Gamma(2, 3), shape=3) ** -0.5
        mu = sr.sample("mu", sr.Normal(0, 2 * scale))
        sr.sample("y", sr.Normal(mu[GROUP * 0 if shares_mean else GROUP], scale[GROUP]), observed=TIMES)

    problem = reduce(model())
    assert bool(problem.unknowns) == shares_mean
    if not shares_mean:
        answers = [normal_gamma_answer(np.ones((sum(k == GROUP), 1)), TIMES[k == GROUP], 0.25) for k in range(3)]
        phi, mu = problem.removals[0].marginals.values()
        assert mu.sd() == approx([answer[0].std()[0] for answer in answers])
        assert phi.mean() == approx([answer[1].mean() for answer in answers])
        assert as_reduced(problem, {}) == approx(sum(answer[2] for answer in answers))


def test_an_independent_prior_is_not_normal_gamma():
    assert reduce(worked.equal_skill(worked.MEASUREMENTS)).model.dim == 1


def some_function(rng, x, h, depth):
    if not depth:
        return x
    e, k = some_function(rng, x, h, depth - 1), [2.0, 1.0, -1.0, h, TIMES, FLIPS][rng.integers(6)]
    choices = [
        *(lambda: e * k, lambda: k / e, lambda: 1 - e, lambda: 1 + e, lambda: e ** rng.choice([2, -1, -0.5, 0.5, 0.3])),
        *(lambda: np.exp(-e), lambda: np.log(e), lambda: np.sum(e), lambda: np.broadcast_to(e, (6,))[GROUP]),
        *(lambda: np.where(FLIPS, e, k), lambda: np.where(h > 1, e, x), lambda: e * x, lambda: e / x, lambda: e - x),
    ]
    return choices[rng.integers(len(choices))]()


def test_whatever_is_removed_from_random_formulas_is_removed_rightly():
    families = [sr.Poisson, sr.Bernoulli, sr.Exponential, lambda e: sr.Normal(0.5, e), lambda e: sr.GammaPoisson(2, e)]
    removed = 0
    for rng in map(np.random.default_rng, range(300)):
        prior = [sr.Gamma(3, 2), sr.InverseGamma(3, 2), sr.Beta(2, 3)][rng.integers(3)]
        try:
            model = pair(prior, lambda x, h, r=rng: r.choice(families)(some_function(r, x, h, r.integers(1, 3))), FLIPS)
            problem = reduce(model, [conjugate_pair])
        except sr.SumruleError:
            continue
        for x, law in problem.removals[0].marginals.items() if problem.removals else ():
            point, removed = some_values(model.unknowns, rng), removed + 1
            found, expected = as_reduced(problem, point) + total([law.log_density(x)], point), as_written(model, point)
            assert found == approx(expected, rel=1e-9) or not (np.isfinite(found) or np.isfinite(expected))
    assert removed >= 15


@pytest.mark.parametrize("log_shape", [0.0, 20.0, 50.0, 300.0])
def test_a_likelihood_that_dwarfs_its_beta_prior_keeps_its_digits(log_shape):
    code = """data { array[6] int y; } parameters { real<lower=0> shape; real<lower=0, upper=1> p; }
              model { target += neg_binomial_lpmf(y | shape, p / (1 - p)); }"""
    model = reduce(sr.from_stan(code=code, data={"y": COUNTS}), [conjugate_pair]).model
    with mpmath.workdps(200):
        shape = mpmath.exp(log_shape)
        ways = mpmath.fprod(mpmath.binomial(shape + y - 1, y) for y in COUNTS.tolist())
        expected = mpmath.log(ways * mpmath.beta(6 * shape + 1, int(COUNTS.sum()) + 1)) + log_shape
    assert model.log_density(np.array([log_shape]))[0] == approx(float(expected), abs=1e-9)
