import numpy as np
import pytest
from pytest import approx
from rewrites.oracles import as_reduced, as_written, some_values

import sumrule as sr
from sumrule.compiler import graph
from sumrule.compiler.graph import Kind
from sumrule.rewrites import reduce
from sumrule.rewrites.discrete import sum_discrete
from sumrule.rewrites.folding import fold_rows

rng = np.random.default_rng(0)
N = 400
GROUP, X, FLIPS, COUNTS = rng.integers(0, 5, N), rng.integers(0, 2, N), rng.integers(0, 2, N), rng.integers(0, 3, N)
TIMES, SHARES = rng.gamma(2, size=N), rng.beta(2, 3, N)


def regression(likelihood, y):
    @sr.model
    def model():
        a, b = sr.sample("a", sr.Cauchy(0, 1), shape=5), sr.sample("b", sr.Cauchy(0, 1), shape=2)
        eta = a[GROUP] + np.column_stack([X, 1 + X]) @ b
        sr.sample("y", likelihood(eta, sr.sample("s", sr.LogNormal(0, 1))), observed=y)

    return model()


CASES = {
    "bernoulli": (10, lambda eta, s: sr.Bernoulli(logit=eta), FLIPS),
    "binomial": (10, lambda eta, s: sr.Binomial(COUNTS + X, 1 / (1 + np.exp(-eta))), COUNTS),
    "poisson": (10, lambda eta, s: sr.Poisson(np.exp(eta)), COUNTS),
    "exposure": (10, lambda eta, s: sr.Poisson(TIMES * np.exp(eta)), COUNTS),
    "no exposure": (20, lambda eta, s: sr.Poisson(FLIPS * np.exp(eta)), COUNTS * FLIPS),
    "offset": (10, lambda eta, s: sr.Poisson(log_rate=np.log(TIMES) + eta + s), COUNTS),
    "exponential": (10, lambda eta, s: sr.Exponential(np.exp(eta)), TIMES),
    "gamma": (10, lambda eta, s: sr.Gamma(s, np.exp(eta)), TIMES),
    "inverse gamma": (10, lambda eta, s: sr.InverseGamma(np.exp(eta), s), TIMES),
    "beta": (10, lambda eta, s: sr.Beta(np.exp(eta), s), SHARES),
    "normal": (10, lambda eta, s: sr.Normal(np.tanh(eta), s), TIMES),
    "normal far from zero": (10, lambda eta, s: sr.Normal(1e6, np.exp(eta)), 1e6 + TIMES),
    "lognormal": (10, lambda eta, s: sr.LogNormal(np.tanh(eta), s), TIMES),
    "one row": (1, lambda eta, s: sr.Gamma(s, s), TIMES),
    "gaps": (10, lambda eta, s: sr.Poisson(np.exp(eta)), np.where((GROUP == 2) | (TIMES < 1), np.nan, COUNTS)),
    "table": (10, lambda eta, s: sr.Bernoulli(logit=eta[:, None] * [1, -2]), np.column_stack([FLIPS, X])),
    "negative binomial": (30, lambda eta, s: sr.NegativeBinomial(np.exp(eta), s), COUNTS),
    "categorical": (30, lambda eta, s: sr.Categorical(logit=np.stack([eta, s * eta, 0 * eta], -1)), COUNTS),
    "mixture": (30, lambda eta, s: sr.Mixture([0.3, 0.7], [sr.Poisson(s), sr.Poisson(log_rate=eta)]), COUNTS),
    "distinct rows": (N, lambda eta, s: sr.Bernoulli(logit=eta + s * TIMES), FLIPS),
    "rows that read each other": (N, lambda eta, s: sr.Poisson(np.exp(np.cumsum(eta) / N)), COUNTS),
    "no statistics": (N, lambda eta, s: sr.Cauchy(eta, s), TIMES),
}


def rows_left(problem):
    return max(max(term.density.shape, default=1) for term in problem.terms if term.name == "y")


@pytest.mark.parametrize("case", CASES)
def test_folding_keeps_the_density(case):
    rows, likelihood, y = CASES[case]
    model = regression(likelihood, y)
    problem = reduce(model, [fold_rows])
    assert rows_left(problem) == rows
    for _ in range(2):
        point = some_values(model.unknowns, rng)
        assert as_reduced(problem, point) == approx(as_written(model, point), rel=1e-10)


def test_a_factor_folds_and_its_rows_follow_the_largest_gather():
    @sr.model
    def model():
        a, b = sr.sample("a", sr.Cauchy(0, 1), shape=5), sr.sample("b", sr.Cauchy(0, 1), shape=2)
        sr.add_log_density("y", -np.abs(b[X] * a[GROUP] - a.mean()))

    model = model()
    problem, point = reduce(model, [fold_rows]), some_values(model.unknowns, rng)
    assert as_reduced(problem, point) == approx(as_written(model, point), rel=1e-12)
    nodes = graph.walk([problem.terms[-1].density])
    (index,) = (x.args[1].value for x in nodes if x.kind is Kind.GATHER and x.args[0] is model.unknowns[0].variable)
    assert index.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_a_check_survives_and_names_the_row_as_written():
    model = regression(lambda eta, s: sr.Poisson(eta), np.where(GROUP == 3, np.nan, COUNTS))
    problem = reduce(model, [fold_rows])
    assert rows_left(problem) == 10
    reduced = problem.model
    assert np.isfinite(reduced.log_density([1, 1, 1, 1, 1, 0, 0, 0])[0])
    assert reduced.log_density([1, 1, 1, -1, 1, 0, 0, 0])[0] == -np.inf
    assert f"rate[{np.argmax(GROUP == 3)}] is -1" in str(reduced.explain_failure([1, 1, 1, -1, 1, 0, 0, 0]))


def test_equal_rows_fold_after_their_classes_are_summed_out():
    @sr.model
    def model():
        z, p = sr.sample("z", sr.Bernoulli(0.4), shape=N), sr.sample("p", sr.Beta(2, 2), shape=(2, 2))
        sr.sample("y", sr.Bernoulli(p[z]), observed=np.column_stack([FLIPS, X]))

    model = model()
    problem, point = reduce(model, [sum_discrete, fold_rows]), some_values(model.unknowns, rng)
    assert max(term.density.size for term in problem.terms) == 4
    assert as_reduced(problem, point) == approx(as_reduced(reduce(model, [sum_discrete]), point), rel=1e-12)
