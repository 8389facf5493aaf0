"""Stan's conventions for distributions, kernels and hidden Markov models, against SciPy and enumeration."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from stan.builtins_by_name import check_compiled, draws, node, value

from sumrule.compiler import graph
from sumrule.errors import ModelError

RNG = np.random.default_rng(1)
X, BETA, SLOPES = RNG.normal(size=(5, 3)), RNG.normal(size=3), RNG.normal(size=(3, 4))
ETA, COUNTS, FLIPS = 0.3 + X @ BETA, np.array([1, 3, 2, 4, 1]), np.array([0, 1, 1, 0, 1])
SHARES, CUTS = np.array([0.1, 0.2, 0.3, 0.4]), np.array([-1.0, 0.2, 0.9])


def ordinal_masses(cdf, eta):
    return np.diff(cdf(np.r_[-np.inf, CUTS, np.inf] - np.reshape(eta, (-1, 1))))


DENSITIES = [
    ("normal_lccdf", (ETA, 0.5, 2.0), stats.norm.logsf(ETA, 0.5, 2)),
    ("std_normal_lpdf", (ETA,), stats.norm.logpdf(ETA)),
    ("normal_lpdf", (np.zeros(0), 0.0, 1.0), 0.0),
    ("hypergeometric_lpmf", (2, 4, 5, 6), stats.hypergeom.logpmf(2, 11, 5, 4)),
    ("categorical_lpmf", (COUNTS, SHARES), np.log(SHARES[COUNTS - 1])),
    ("categorical_logit_lpmf", (4, np.log(SHARES) + 2), np.log(0.4)),
    ("ordered_probit_lpmf", (COUNTS, ETA, [CUTS] * 5), np.log(ordinal_masses(special.ndtr, ETA)[range(5), COUNTS - 1])),
    ("multinomial_lpmf", (COUNTS[:4], SHARES), stats.multinomial.logpmf(COUNTS[:4], 10, SHARES)),
    ("dirichlet_multinomial_lpmf", (COUNTS[:4], SHARES), stats.dirichlet_multinomial.logpmf(COUNTS[:4], SHARES, 10)),
    ("normal_id_glm_lpdf", (X[:, 0], X, 0.3, BETA, 2.0), stats.norm.logpdf(X[:, 0], ETA, 2)),
    ("bernoulli_logit_glm_lpmf", (FLIPS, X, 0.3, BETA), stats.bernoulli.logpmf(FLIPS, special.expit(ETA))),
    ("binomial_logit_glm_lpmf", (COUNTS, 7, X, 0.3, BETA), stats.binom.logpmf(COUNTS, 7, special.expit(ETA))),
    ("poisson_log_glm_lpmf", (COUNTS, X[0], 0.3, BETA), stats.poisson.logpmf(COUNTS, np.exp(ETA[0]))),
    ("neg_binomial_2_log_glm_lpmf", (2, X, 0.3, BETA, 3.0), stats.nbinom.logpmf(2, 3, 3 / (3 + np.exp(ETA)))),
    (
        "categorical_logit_glm_lpmf",
        (COUNTS, X, SHARES, SLOPES),
        special.log_softmax(SHARES + X @ SLOPES, 1)[range(5), COUNTS - 1],
    ),
    (
        "ordered_logistic_glm_lpmf",
        (COUNTS, X, BETA, CUTS),
        np.log(ordinal_masses(special.expit, X @ BETA)[range(5), COUNTS - 1]),
    ),
]


@pytest.mark.parametrize(("name", "arguments", "terms"), DENSITIES, ids=[case[0] for case in DENSITIES])
def test_density(name, arguments, terms):
    assert value(name, *arguments) == pytest.approx(np.sum(terms), rel=1e-12)


def test_sizes_must_match_even_if_one_is_1():
    with pytest.raises(ModelError, match="'normal_lpdf' needs equal sizes, but they are 5 and 1"):
        value("normal_lpdf", ETA, [0.0], 1.0)


def assert_frequencies(outcomes, masses):
    found = np.bincount(outcomes, minlength=len(masses)) / len(outcomes)
    assert (abs(found - masses) <= 4.5 * np.sqrt(masses * (1 - masses) / len(outcomes))).all()


def test_drawn_categories_count_from_one():
    assert_frequencies(draws("categorical_rng", SHARES) - 1, SHARES)
    assert_frequencies(draws("ordered_logistic_rng", 0.4, CUTS) - 1, ordinal_masses(special.expit, 0.4)[0])
    assert_frequencies(draws("multinomial_logit_rng", np.log(SHARES), 1).argmax(1), SHARES)


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("gp_exp_quad_cov", lambda r: np.exp(-r * r / 2)),
        ("gp_exponential_cov", lambda r: np.exp(-r)),
        ("gp_matern32_cov", lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)),
        ("gp_matern52_cov", lambda r: (1 + 5**0.5 * r + 5 * r * r / 3) * np.exp(-(5**0.5) * r)),
    ],
)
def test_stationary_kernel(name, profile):
    def truth(q):
        return np.sum(q[0] ** 2 * profile(np.linalg.norm((X[:, None] - X) / q[1:], axis=2)))

    check_compiled(lambda q: graph.total(node(name, X, q[0], q[1:])), truth, [1.3, 0.7, 1.1, 2.0])
    np.testing.assert_allclose(value(name, ETA, BETA, 2.0, 0.7), 4 * profile(abs(ETA[:, None] - BETA) / 0.7))


def test_periodic_and_linear_kernels():
    waves = np.sin(np.pi * (ETA[:, None] - ETA) / 3)
    np.testing.assert_allclose(value("gp_periodic_cov", ETA, 2.0, 0.5, 3.0), 4 * np.exp(-8 * waves**2))
    np.testing.assert_allclose(value("gp_dot_prod_cov", X, X[:2], 2.0), 4 + X @ X[:2].T)


GAMMA, RHO = np.array([[0.7, 0.3, 0.0], [0.1, 0.5, 0.4], [0.3, 0.3, 0.4]]), np.array([0.2, 0.5, 0.3])
PATHS = np.array(list(itertools.product(range(3), repeat=4)))


def path_weights(log_omega):
    return RHO[PATHS[:, 0]] * GAMMA[PATHS[:, :-1], PATHS[:, 1:]].prod(1) * np.exp(log_omega[PATHS, range(4)].sum(1))


def test_hidden_markov_model_against_enumeration():
    check_compiled(
        lambda q: node("hmm_marginal", graph.reshape(q, (3, 4)) - 900.0, GAMMA, RHO) + 3600.0,
        lambda q: np.log(path_weights(q.reshape(3, 4)).sum()),
        SLOPES.ravel(),
    )
    masses = path_weights(SLOPES) / path_weights(SLOPES).sum()
    smoothed = [masses @ (state == PATHS) for state in range(3)]
    np.testing.assert_allclose(value("hmm_hidden_state_prob", SLOPES, GAMMA, RHO), smoothed)
    assert_frequencies((draws("hmm_latent_rng", SLOPES, GAMMA, RHO, count=20000) - 1) @ [27, 9, 3, 1], masses)
