import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from arviz_stats.base import array_stats
from pytest import approx
from scipy import special, stats
from worked_models import unknown_mean

import sumrule as sr
from sumrule.workflow import elements

EXACT = [-1.2294462360972299, -1.2294462360972299, -2.5627795694305632]


def gaussian_held_out(covariance, y, groups=None):
    """log p(y[group] | the rest), for zero-mean normal data."""

    def log_density(kept):
        return stats.multivariate_normal.logpdf(y[kept], cov=covariance[np.ix_(kept, kept)])

    groups = np.arange(len(y)) if groups is None else groups
    return np.array([log_density(y == y) - log_density(groups != group) for group in np.unique(groups)])


@sr.model
def three_variables(y):
    m = sr.sample("m", sr.Normal(0, 1))
    for k in range(3):
        sr.sample(f"y{k}", sr.Normal(m, 1), observed=y[k])


@sr.model
def hierarchy(group, y, noise=1.0):
    group = sr.factor("group", group)
    mu = sr.sample("mu", sr.Normal(0, 1))
    a = sr.sample("a", sr.Normal(mu, 2), over=group)
    sr.sample("y", sr.Normal(a[group], noise), observed=y)


def hierarchy_covariance(group, noise):
    return 1 + 4 * np.equal.outer(group, group) + noise**2 * np.eye(len(group))


@pytest.mark.parametrize(
    "model",
    [
        unknown_mean([1.0, 2, 3]),
        unknown_mean([[1.0, 2, 3]]),
        unknown_mean([1, None, 2, 3]),
        three_variables([1.0, 2, 3]),
    ],
)
def test_the_unit_is_one_observation_however_it_is_given(model):
    found = sr.infer(model, seed=1).loo()
    assert found.pointwise == approx(EXACT, abs=0.08)
    assert found.value == approx(-5.021672, abs=0.15)
    assert "3 units, each one element of y" in repr(found)


@sr.model
def many_shapes(x, group, y, counts):
    b = sr.sample("b", sr.Normal(0, 1), shape=(x.shape[1], 2))
    a = sr.sample("a", sr.Normal(0, 1), shape=5)
    scale = sr.sample("scale", sr.Gamma(4, 4))
    mean = x @ b + a[group][:, None]
    sr.sample("y", sr.StudentT(4, mean, scale), observed=y)
    rate = np.concatenate([np.sum(mean[:40] ** 2, axis=1), np.cumsum(x[40:, 0] * a[0]) ** 2]) + 1
    sr.sample("counts", sr.Poisson(rate), observed=counts)


@pytest.fixture(scope="module")
def shapes_and_truth():
    rng = np.random.default_rng(0)
    x, group, y, counts = (
        rng.normal(size=(90, 3)),
        rng.integers(5, size=90),
        rng.normal(size=(90, 2)),
        rng.poisson(1, 90),
    )
    post = sr.infer(many_shapes(x, group, y, counts), chains=2, draws=600, seed=1)
    b, a, scale = (post.draws(name).reshape(1200, *post[name].shape) for name in ("b", "a", "scale"))
    mean = x @ b + a[:, group, None]
    rate = np.hstack([(mean[:, :40] ** 2).sum(axis=2), np.cumsum(x[40:, 0] * a[:, :1], axis=1) ** 2]) + 1
    return post, group, stats.t.logpdf(y, 4, mean, scale[:, None, None]), stats.poisson.logpmf(counts, rate)


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")
@pytest.mark.parametrize(("small", "most_held"), [(2**30, 2**30), (10_000, 2**30), (10_000, 50_000)])
def test_loo_matches_arviz_on_the_same_draws(shapes_and_truth, monkeypatch, small, most_held):
    monkeypatch.setattr(elements, "_SMALL", small)
    monkeypatch.setattr(elements, "_MOST_HELD", most_held)
    post, group, of_y, of_counts = shapes_and_truth
    by_group = np.array([of_y[:, group == k].sum(axis=(1, 2)) + of_counts[:, group == k].sum(axis=1) for k in range(5)])
    cases = [({}, np.hstack([of_y.reshape(1200, -1), of_counts]).T), ({"by": "group"}, by_group)]
    for options, values in [*cases, ({"sites": "counts"}, of_counts.T)]:
        found, (elpd, k, flexibility) = post.loo(**options, refits=0, integrate=False), array_stats.loo(values[:, None])
        assert found.pointwise == approx(elpd, abs=1e-7)
        assert found.pareto_k == approx(k, abs=1e-6)
        assert (found.error, found.effective_parameters) == approx((elpd.std() * np.sqrt(len(k)), flexibility.sum()))


def test_each_rows_own_unknown_is_integrated_out():
    group, y = np.arange(30), np.random.default_rng(1).normal(0, 2, 30)
    post, exact = sr.infer(hierarchy(group, y, 0.5), seed=1), gaussian_held_out(hierarchy_covariance(group, 0.5), y)
    with pytest.warns(sr.SumruleWarning, match=r"Pareto k is over 0.7 for y\["):
        assert post.loo(refits=0, integrate=False).value > exact.sum() + 5
    found = post.loo(refits=2)
    assert found.ok and found.notes[0] == "Integrated out of the importance ratios: a."
    assert found.pointwise == approx(exact, abs=0.15)
    assert found.value == approx(exact.sum(), abs=0.3)


def test_levels_are_held_out_whole():
    group = np.tile(list("dcbae"), 6)
    y = np.random.default_rng(2).normal(np.tile([2, -1, 0, 3, 1], 6))
    post, exact = sr.infer(hierarchy(group, y), seed=1), gaussian_held_out(hierarchy_covariance(group, 1), y, group)
    found = post.loo(by="group")
    assert (found.unit, found.ok) == ("level of group", True)
    assert found.pointwise == approx(exact, abs=0.1)
    assert post.kfold(by="group").pointwise == approx(exact, abs=0.2)


def test_an_outlier_is_refitted():
    y = np.array([0.0, 0.5, 30.0])
    found = sr.infer(unknown_mean(y), seed=1).loo()
    assert found.ok and "refitted" in found.notes[0]
    assert found.pointwise == approx(gaussian_held_out(1 + np.eye(3), y), abs=1e-9)


def test_uneven_weights_are_mended_where_k_is_low_by_chance():
    @sr.model
    def slope(x, y):
        sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(0, 1)) * x, 1), observed=y)

    x, y, missed = np.array([1.0, -1.0, 1.0, 4.5]), np.array([0.5, 0.3, -0.4, 1.5]), 0
    exact = gaussian_held_out(np.outer(x, x) + np.eye(4), y)
    for seed in range(6):
        found = sr.infer(slope(x, y), seed=seed).loo()
        assert found.ok and "for y[3], so" in found.notes[0]
        assert found.pointwise == approx(exact, abs=0.03)
        missed += found.pareto_k[3] < 0.7
    assert missed


@sr.model
def two_kinds(y, linked):
    stay = np.array([[0.9, 0.1], [0.1, 0.9]])
    if linked:
        z = [sr.sample("z0", sr.Bernoulli(0.5))]
        for t in range(1, len(y)):
            z.append(sr.sample(f"z{t}", sr.Categorical(sr.array(stay)[z[-1]])))
        z = np.stack(z)
    else:
        z = sr.sample("z", sr.Bernoulli(0.5), shape=len(y))
    sr.sample("y", sr.Normal(20 * z, 1), observed=y)


@pytest.mark.parametrize("linked", [False, True])
def test_discrete_unknowns_that_never_vary_are_summed_out(linked):
    y, paths = np.array([0.3, 0.0, 20.5, -1.0]), np.array(list(itertools.product([0, 1], repeat=4)))
    prior = np.log(np.where(np.diff(paths), 0.1, 0.9)).sum(axis=1) * linked
    each = stats.norm.logpdf(y, 20 * paths)
    joint = prior + each.sum(axis=1)
    exact = special.logsumexp(joint) - special.logsumexp(joint[:, None] - each, axis=0)
    assert sr.infer(two_kinds(y, linked), seed=1).loo().pointwise == approx(exact, abs=0.02)


STAN = "data { int N; vector[N] y; } parameters { real m; } model { m ~ normal(0, 1); %s } generated quantities { %s }"
LOG_LIK = "vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | m, 1);"


@pytest.mark.parametrize(
    ("statement", "generated"),
    [
        ("y ~ normal(m, 1);", ""),
        ("y[3:] ~ normal(m, 1); y[:2] ~ normal(m, 1);", ""),
        ("y ~ normal(m, 1);", LOG_LIK),
        ("target += -dot_self(y - m) / 2;", LOG_LIK),
    ],
)
def test_stan_programs(statement, generated):
    y = np.array([1.0, 2.0, 0.0, 25.0])
    found = sr.infer(sr.from_stan(code=STAN % (statement, generated), data={"N": 4, "y": y}), seed=1).loo()
    assert found.pointwise == approx(gaussian_held_out(1 + np.eye(4), y), abs=0.3)
    assert found.pointwise[3] == approx(gaussian_held_out(1 + np.eye(4), y)[3], abs=1e-5)
    assert list(found.outcomes) == list(y)


def test_kfold_gives_one_answer_on_any_executor():
    post = sr.infer(unknown_mean([1.0, 2.0, 3.0]), seed=1)
    found = post.kfold()
    assert found.pointwise == approx(EXACT, abs=0.06)
    with ThreadPoolExecutor(2) as threads, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        for executor in (threads, processes):
            assert list(post.kfold(executor=executor).pointwise) == list(found.pointwise)


def test_bad_requests():
    post = sr.infer(hierarchy(["a", "b"], [1.0, 2.0]), seed=1)
    for call, message in [
        (lambda: post.loo(by="groop"), "Did you mean 'group'"),
        (lambda: post.loo(sites=["yy"]), "Did you mean 'y'"),
        (lambda: post.loo(refits=-1), "refits must be an integer"),
        (lambda: post.kfold(1), "k must be an integer of at least 2"),
        (lambda: post.kfold(executor=4), "must be a concurrent.futures.Executor"),
        (lambda: sr.infer(unknown_mean([])).loo(), "needs observations"),
    ]:
        with pytest.raises(sr.SumruleError, match=message):
            call()
    unclear = sr.from_stan(code=STAN % ("target += -dot_self(y - m) / 2;", ""), data={"N": 2, "y": [1, 2]})
    with pytest.raises(sr.ModelError, match=r"(?s)could be either.*dot_self"):
        sr.infer(unclear).loo()
