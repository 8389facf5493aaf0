"""Quadrature per group, against integrals on a dense grid."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import sumrule as sr
from sumrule import rewrites
from sumrule.inference import planner
from sumrule.rewrites.groups import integrate_groups, rule

GRID = np.linspace(-14, 14, 5601)
SUCCESSES = np.repeat([0, 1, 2, 3, 4], [70, 60, 40, 20, 10])

SEEN_STAN = """
data { int N; array[N] int y; }
parameters { real<lower=0, upper=1> present; real<lower=0, upper=3> spread; vector[N] z; }
model {
  z ~ std_normal();
  for (n in 1:N) {
    real seen = log(present) + binomial_logit_lpmf(y[n] | 4, spread * z[n] - 0.5);
    target += y[n] > 0 ? seen : log_sum_exp(seen, log1m(present));
  }
}
"""


@sr.model
def effects(y, trials=4):
    mu = sr.sample("mu", sr.Normal(0, 2))
    a = sr.sample("a", sr.Normal(mu, 1), shape=len(y))
    sr.sample("y", sr.Binomial(trials, logit=a), observed=y)


def reduced(model):
    return rewrites.reduce(model, [integrate_groups])


def likelihoods(logit):
    """(count, grid point)"""
    return stats.binom.pmf(np.arange(5)[:, None], 4, special.expit(logit))


def test_equal_groups_are_merged_and_come_back():
    post = sr.infer(effects(SUCCESSES), seed=1)
    assert post.method == "quadrature" and "5 kinds" in post.explain() and "1 dimension: mu" in post.explain()
    mus = np.linspace(-2, 0, 201)
    priors = stats.norm.pdf(GRID, mus[:, None]) * (GRID[1] - GRID[0])
    marginals = priors @ likelihoods(GRID).T
    logs = np.log(marginals) @ np.bincount(SUCCESSES) + stats.norm.logpdf(mus, 0, 2)
    evidence, weights = post.log_evidence(), special.softmax(logs)
    assert (
        evidence.value == approx(special.logsumexp(logs) + np.log(0.01), abs=evidence.error) and evidence.error < 0.01
    )
    assert post["mu"].mean() == approx(weights @ mus, abs=1e-4)
    a, mu = post.draws("a").reshape(-1, len(SUCCESSES)), post.draws("mu").ravel()
    cdf = np.cumsum(weights @ (priors * likelihoods(GRID)[0] / marginals[:, :1]))
    assert stats.kstest(a[:, 0], lambda x: np.interp(x, GRID + 0.0025, cdf)).pvalue > 1e-3
    assert np.corrcoef(a.mean(axis=1), mu)[0, 1] > 0.6 and abs(np.corrcoef(a[:, 0], a[:, 1])[0, 1]) < 0.08


def test_a_stan_loop_with_a_branch_and_its_gradient():
    problem = reduced(sr.from_stan(code=SEEN_STAN, data={"N": len(SUCCESSES), "y": SUCCESSES}))

    def expected(q):
        present, share = special.expit(q)
        masses = present * likelihoods(3 * share * GRID - 0.5) @ stats.norm.pdf(GRID) * (GRID[1] - GRID[0])
        masses[0] += 1 - present
        return np.log(masses) @ np.bincount(SUCCESSES) + np.log(3 * present * (1 - present) * share * (1 - share))

    q = np.array([0.4, -0.3])
    value, gradient = problem.model.log_density(q)
    assert value == approx(expected(q), abs=2e-3)
    assert gradient == approx([(expected(q + h) - expected(q - h)) / 2e-5 for h in 1e-5 * np.eye(2)], abs=0.01)


def test_nodes_find_groups_that_are_far_narrower_than_their_prior():
    y = np.repeat([300, 500, 950], 100)
    problem = reduced(effects(y, trials=1000))
    masses = stats.binom.pmf([[300], [500], [950]], 1000, special.expit(GRID)) @ stats.norm.pdf(GRID, 0.5) * 0.005
    value, gradient = problem.model.log_density([0.5])
    assert value == approx(100 * np.log(masses).sum() + stats.norm.logpdf(0.5, 0, 2), abs=2e-3)
    assert gradient[0] == approx(
        (problem.model.log_density([0.51])[0] - problem.model.log_density([0.49])[0]) / 0.02, abs=0.01
    )


def test_independent_elements_that_no_algebra_removes():
    @sr.model
    def rates(counts):
        log_rate = sr.sample("log_rate", sr.Flat(), shape=len(counts))
        sr.add_log_density("counts", counts * log_rate - 3 * np.exp(log_rate))

    counts = np.array([3, 7, 43, 403, 7, 4])
    post, truth = sr.infer(rates(counts), seed=1), stats.loggamma(counts, loc=-np.log(3))
    found = post["log_rate"]
    assert post.method == "quadrature" and "0 dimensions" in post.explain()
    assert np.array([found.mean(), found.sd()]) == approx(np.array([truth.mean(), truth.std()]), abs=1e-7)
    assert truth.cdf(found.quantile(0.1)) == approx(0.1, abs=1e-5)
    assert found.pdf(truth.mean()) == approx(truth.pdf(truth.mean()), rel=1e-3)
    assert stats.kstest(truth.cdf(post.draws("log_rate")).ravel(), "uniform").pvalue > 1e-3
    with pytest.raises(sr.InferenceError, match="log_rate"):
        sr.infer(rates(counts), "exact")


@pytest.mark.parametrize(
    "tie",
    [
        lambda a: -np.square(a[1:] - a[:-1]),
        lambda a: -np.square(a.sum()),
        lambda a: -np.square(np.ones((2, len(a))) @ a),
        lambda a: sr.Normal(0, a + 9).logpdf(1.0),
        lambda a: np.where(a > 0.3, 0.0, -1.0),
    ],
    ids=["neighbours", "a sum", "a product", "a check", "a jump"],
)
def test_it_declines(tie):
    @sr.model
    def tied():
        a = sr.sample("a", sr.Normal(sr.sample("mu", sr.Normal(0, 1)), 1), shape=200)
        sr.add_log_density("tie", tie(a))

    assert not reduced(tied()).removals


def test_it_declines_when_sampling_everything_costs_less():
    assert not reduced(effects(np.arange(40), trials=50)).removals


def test_groups_that_differ_only_in_another_unknown_are_not_merged():
    @sr.model
    def arms(arm):
        shift = sr.sample("shift", sr.Normal(0, 1), shape=2)
        a = sr.sample("a", sr.Normal(0, 1), shape=len(arm))
        sr.sample("y", sr.Binomial(4, logit=a + shift[arm]), observed=np.ones(len(arm), int))

    q, copies = np.array([0.5, -1.0]), [150, 50]
    masses = [likelihoods(GRID + shift)[1] @ stats.norm.pdf(GRID) * 0.005 for shift in q]
    value, _ = reduced(arms(np.repeat([0, 1], copies))).model.log_density(q)
    assert value == approx(np.log(masses) @ copies + stats.norm.logpdf(q).sum(), abs=2e-3)


def test_nodes_that_prove_too_few_at_the_posterior_are_replaced(monkeypatch):
    @sr.model
    def spread_out(y):
        spread = sr.sample("spread", sr.LogNormal(1, 1))
        z = sr.sample("z", sr.Normal(0, 1), shape=len(y))
        sr.sample("y", sr.Binomial(4, logit=spread * z), observed=y)

    y = np.repeat(np.arange(5), [140, 45, 30, 45, 140])
    spreads = np.linspace(1.5, 7, 276)
    logs = [np.log(likelihoods(s * GRID) @ stats.norm.pdf(GRID)) @ np.bincount(y) for s in spreads]
    weights = special.softmax(logs + stats.lognorm.logpdf(spreads, 1, scale=np.e))
    monkeypatch.setattr(rule, "_guess", lambda problem: {problem.unknowns[0].variable: np.array([0.2])})
    post = sr.infer(spread_out(y), seed=1, progress=False)
    assert "fitted again" in post.explain() and post.method == "quadrature"
    assert post["spread"].mean() == approx(weights @ spreads, abs=1e-3)


def test_a_rule_that_fails_twice_is_left_out(monkeypatch):
    code = """data { array[100] int y; } parameters { real m; vector[100] z; }
        model { m ~ normal(0, 1); z ~ normal(m, 1); y ~ binomial_logit(4, z); }"""
    model, check = sr.from_stan(code=code, data={"y": np.arange(100) % 5}), planner.too_coarse
    monkeypatch.setattr(
        planner,
        "too_coarse",
        lambda problem, values: rule._guess(problem) if problem.removals else check(problem, values),
    )
    post = sr.infer(model, seed=1, progress=False)
    assert post.method == "nuts" and "fitted again" in post.explain() and "101 dimensions" in post.explain()
    assert post["m"].mean() == approx(0, abs=4 * post.summary()["m"]["mcse_mean"])
