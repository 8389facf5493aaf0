"""All the rules together: on Stan programs, and on against off for models composed at random."""

import numpy as np
import pytest
from pytest import approx
from rewrites.oracles import as_reduced, as_written, some_values
from scipy import special, stats

import sumrule as sr
from sumrule.compiler import graph
from sumrule.rewrites import reduce

K, T, G = np.array([3, 0, 7, 2, 1, 4]), np.array([0.3, 1.2, 2.5, 0.1, 0.9, 4.0]), np.array([1, 3, 3, 2, 1, 3])
POINTS = np.column_stack([K, T])
DATA = "data { array[6] int k; vector[6] t; array[6] int g; array[6] vector[2] points; }"
SQUARES = np.sum((T - T.mean()) ** 2)

# The parameter x, the model block, and x's posterior mean.
PROGRAMS = {
    "binomial": ("real<lower=0, upper=1> x;", "x ~ beta(2, 3); for (n in 1:6) k[n] ~ binomial(9, x);", 19 / 59),
    "negative binomial": ("real<lower=0, upper=1> x;", "k ~ neg_binomial(2, x / (1 - x));", 13 / 31),
    "categorical": ("simplex[3] x;", "x ~ dirichlet([1, 2, 3]'); g ~ categorical(x);", np.array([3, 3, 6]) / 12),
    "multinomial": ("simplex[6] x;", "k ~ multinomial(x);", (K + 1) / 23),
    "poisson": (
        "vector<lower=0>[3] x;",
        "x ~ gamma(2, 1); for (n in 1:6) k[n] ~ poisson(t[n] * x[g[n]]);",
        (2 + np.bincount(G - 1, K)) / (1 + np.bincount(G - 1, T)),
    ),
    "exponential": ("real<lower=0> x;", "target += exponential_lpdf(t | x) - log(x);", 6 / T.sum()),
    "gamma rate": ("real<lower=0> x;", "x ~ exponential(1); t ~ gamma(2, x);", 13 / (1 + T.sum())),
    "precision": ("real<lower=0> x;", "x ~ gamma(2, 1); t ~ normal(0, inv_sqrt(x));", 5 / (1 + T @ T / 2)),
    "variance": ("real<lower=0> x;", "x ~ inv_gamma(2, 1); t ~ normal(0, sqrt(x));", (1 + T @ T / 2) / 4),
    "standard deviation": (
        "real<lower=0> x;",
        "square(x) ~ inv_gamma(2, 1); target += log(2 * x); t ~ normal(0, x);",
        np.sqrt(1 + T @ T / 2) * special.gamma(4.5) / special.gamma(5),
    ),
    "normal-gamma": (
        "real mu; real<lower=0> x;",
        "x ~ gamma(2, 1); t ~ normal(mu, x ^ -0.5);",
        4.5 / (1 + SQUARES / 2),
    ),
    "wishart": (
        "cov_matrix[2] x;",
        "x ~ wishart(3, identity_matrix(2)); points ~ multi_normal_prec([0, 0]', x);",
        9 * np.linalg.inv(np.eye(2) + POINTS.T @ POINTS),
    ),
    **{
        function: (
            "cov_matrix[2] x;",
            f"x ~ wishart(3, identity_matrix(2)); points ~ multi_normal([0, 0]', {function}(x));",
            9 * np.linalg.inv(np.eye(2) + POINTS.T @ POINTS),
        )
        for function in ("inverse", "inverse_spd")
    },
    "inverse wishart": (
        "cov_matrix[2] x;",
        "x ~ inv_wishart(3, identity_matrix(2)); points ~ multi_normal([0, 0]', x);",
        (np.eye(2) + POINTS.T @ POINTS) / 6,
    ),
}


def program(parameters, model):
    code = f"{DATA} parameters {{ {parameters} }} model {{ {model} }}"
    return sr.from_stan(code=code, data={"k": K, "t": T, "g": G, "points": POINTS})


@pytest.mark.parametrize("case", PROGRAMS)
def test_stan_programs_are_exact(case):
    parameters, model, mean = PROGRAMS[case]
    post = sr.infer(program(parameters, model), seed=1)
    assert post.method == "exact"
    assert post["x"].mean() == approx(mean, rel=1e-10)
    assert (abs(post.draws("x").mean((0, 1)) - mean) <= 4.5 * post["x"].sd() / np.sqrt(4000)).all()


def test_a_stan_bound_that_halves_a_prior_is_respected():
    problem = reduce(program("real<lower=1> x; real<lower=0> y;", "x ~ gamma(2, 1); y ~ cauchy(0, 1);"))
    assert not problem.removals


def composed(rng):
    """Up to three parts, whose priors may share an unknown, and whose rows may turn on a discrete one."""
    group, rows = rng.integers(0, 2, 40), np.arange(40)

    @sr.model
    def model():
        shared, switch = sr.sample("shared", sr.LogNormal(0, 0.5)), sr.sample("switch", sr.DiscreteUniform(18, 20))
        sr.sample("anchor", sr.Cauchy(shared, 1), observed=1.0)
        for k in range(rng.integers(1, 4)):
            a, index = (2.0, shared)[rng.integers(2)], (group, 0, np.where(rows < switch, 0, 1))[rng.integers(3)]
            prior, likelihood, y = [
                (sr.Beta(a, 2), sr.Bernoulli, rng.integers(0, 2, 40)),
                (sr.Gamma(a, 1), lambda x: sr.Poisson(x * (1 + group)), rng.poisson(2, 40)),
                (sr.Gamma(2, a), lambda x, a=a: sr.Normal(a, x**-0.5), rng.normal(size=40)),
                (sr.Normal(0, a), lambda x: sr.Normal(x, 1), rng.normal(size=40)),
                (sr.Cauchy(0, a), lambda x: sr.Bernoulli(logit=x), rng.integers(0, 2, 40)),
            ][rng.integers(5)]
            x = [sr.sample(f"x{k}{j}", prior) for j in range(2)]
            sr.sample(f"y{k}", likelihood(np.stack(x)[index] if rng.integers(2) else np.where(index, *x)), observed=y)

    return model()


@pytest.mark.parametrize("seed", range(20))
def test_on_against_off(seed):
    """Every removal here is of one value, or of independent ones, so the marginals make up the whole conditional."""
    rng = np.random.default_rng(seed)
    model = composed(rng)
    problem = reduce(model)
    point = some_values(model.unknowns, rng) | {model.variables["switch"].variable: 19}
    laws = [law.log_density(x) for step in problem.removals for x, law in step.marginals.items()]
    assert problem.removals
    assert as_reduced(problem, point) + sum(graph.evaluate(laws, point)) == approx(as_written(model, point), rel=1e-10)


def test_a_change_in_a_normal_mean_is_exact():
    y = np.array([0.1, -0.4, 0.3, 2.2, 1.7, 2.5, 1.9])

    @sr.model
    def model():
        switch, mu = sr.sample("switch", sr.DiscreteUniform(1, 6)), sr.sample("mu", sr.Normal(0, 2), shape=2)
        sr.sample("y", sr.Normal(np.where(np.arange(7) < switch, mu[0], mu[1]), 1), observed=y)

    logs = [
        sum(stats.multivariate_normal(cov=np.eye(len(part)) + 4).logpdf(part) for part in np.split(y, [k]))
        for k in range(1, 7)
    ]
    assert sr.infer(model(), seed=1)["switch"].pdf(np.arange(1, 7)) == approx(special.softmax(logs), abs=1e-7)
