import numpy as np
import pytest
import worked_models as worked
from pytest import approx
from rewrites.oracles import as_reduced, enumerated, some_values
from scipy import special, stats

import sumrule as sr
from sumrule.compiler import graph, native
from sumrule.rewrites import reduce
from sumrule.rewrites.discrete import sum_discrete

Y = np.array([-1.2, 0.3, 2.2, 1.9, -0.4, 0.1, 2.8, -2.0, 0.7])
MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])


@sr.model
def mixture(y):
    weights, mu = sr.sample("weights", sr.Dirichlet([1, 2, 3])), sr.sample("mu", sr.Normal(0, 2), shape=3)
    z = sr.sample("z", sr.Categorical(weights), shape=len(y))
    sr.sample("y", sr.Normal(mu[z], 1), observed=y)


@sr.model
def scanned_chain(y):
    moves, mu = sr.sample("moves", sr.Dirichlet([2, 2]), shape=(2, 2)), sr.sample("mu", sr.Normal(0, 2), shape=2)

    def step(last, y):
        z = sr.sample("z", sr.Categorical(moves[last]))
        sr.sample("y", sr.Normal(mu[z], 1), observed=y)
        return z, None

    sr.scan(step, 0, y)


@sr.model
def shifted_chain(y):
    mu, z = sr.sample("mu", sr.Normal(0, 2)), sr.sample("z", sr.Bernoulli(0.5), shape=len(y))
    sr.add_log_density("moves", np.sum(np.log(sr.array(MOVES)[z[:-2], z[2:]])) + 0.3 * np.sum(z[1:] == z[:-1]))
    sr.sample("y", sr.Normal(mu * z, 1), observed=y)


@sr.model
def sprinkler():
    sky = sr.sample("sky", sr.Categorical([0.5, 0.3, 0.2], states=["clear", "cloudy", "dark"]))
    hose = sr.sample("hose", sr.Bernoulli(np.where(sky == "clear", 0.5, 0.1)))
    rain = sr.sample("rain", sr.Categorical(sr.array([[1.0, 0.0], [0.4, 0.6], [0.1, 0.9]])[sky]))
    sr.sample("wet", sr.Bernoulli(sr.array([[0.0, 0.9], [0.8, 0.99]])[hose, rain]), observed=1)
    sr.sample("umbrella", sr.Bernoulli(0.1 + 0.7 * rain))


@sr.model
def occupancy():
    psi, p = sr.sample("psi", sr.Beta(1, 1)), sr.sample("p", sr.Beta(1, 1))
    z = sr.sample("z", sr.Bernoulli(psi), shape=4)
    sr.sample("y", sr.Bernoulli(z[:, None] * p), observed=[[0, 0, 0], [1, 0, 1], [0, None, 0], [0, 1, 0]])


@sr.model
def nested_counts():
    p, n = sr.sample("p", sr.Beta(2, 2)), sr.sample("n", sr.DiscreteUniform(3, 8))
    k = sr.sample("k", sr.Binomial(n, p))
    sr.sample("y", sr.Binomial(n - k, 0.5), observed=[1, 2])


@sr.model
def switch_over_rows():
    mu, kind = sr.sample("mu", sr.Normal(0, 1)), sr.sample("kind", sr.Categorical([0.2, 0.3, 0.5]), shape=2)
    z = sr.sample("z", sr.Bernoulli(logit=kind[np.array([0, 0, 1, 1, 1])] - 1), shape=5)
    sr.sample("y", sr.Normal(z * mu, 1), observed=Y[:5])


@sr.model
def selection():
    chosen, b = sr.sample("chosen", sr.Bernoulli(0.4), shape=3), sr.sample("b", sr.Normal(0, 1), shape=3)
    sr.sample("y", sr.Normal(np.cos(np.arange(27)).reshape(9, 3) @ (chosen * b), 1), observed=Y)


@sr.model
def missing_predictor():
    p, b = sr.sample("p", sr.Beta(2, 2)), sr.sample("b", sr.Normal(0, 1))
    x = sr.sample("x", sr.Bernoulli(p), observed=[1, None, 0, 1, None, None, 0, 1, 1])
    sr.sample("y", sr.Normal(b * x, 1), observed=Y)


@sr.model
def limited_chance():
    p, z = sr.sample("p", sr.Uniform(0.4, 0.9)), sr.sample("z", sr.DiscreteUniform(1, 3), shape=2)
    sr.sample("y", sr.Bernoulli(z * p), observed=[1, 0])


MODELS = {
    "mixture": lambda: mixture(Y[:4]),
    "scanned chain": lambda: scanned_chain(Y),
    "shifted chain": lambda: shifted_chain(Y),
    "change point": lambda: worked.change_point([4, 6, 3, 1, 0, 2]),
    **{f.__name__: f for f in (sprinkler, occupancy, nested_counts, switch_over_rows, selection)},
    **{f.__name__: f for f in (missing_predictor, limited_chance)},
}


def agrees_with_enumeration(model, draws=0):
    problem, rng = reduce(model, [sum_discrete]), np.random.default_rng(2)
    point = some_values(model.unknowns, rng)
    log_sum, values, chances = enumerated(model, point)
    assert as_reduced(problem, point) == approx(log_sum, rel=1e-11)
    for variable, law in problem.removals[0].marginals.items():
        for value in np.unique(values[variable]):
            found = np.exp(graph.evaluate([law.log_density(value)], point)[0])
            assert found == approx(np.tensordot(chances, values[variable] == value, 1), abs=1e-12)
    if draws:
        rows = {x: np.broadcast_to(v, (draws, *v.shape)) for x, v in point.items()} or {problem.stream: np.zeros(draws)}
        drawn = np.hstack(
            [x.reshape(draws, -1) for x in native.evaluate_rows([*map(problem.redraws.get, values)], rows, rng)]
        )
        every = np.hstack([x.reshape(len(chances), -1) for x in values.values()])
        products, expected = (np.einsum("ni,nj->nij", x + 1, x + 1) for x in (drawn, every))
        mean = np.tensordot(chances, expected, 1)
        error = np.sqrt(np.tensordot(chances, (expected - mean) ** 2, 1) / draws)
        assert (abs(products.mean(0) - mean) <= 5 * error + 1e-9).all()


@pytest.mark.parametrize("name", MODELS)
def test_sum_marginals_and_joint_draws_agree_with_enumeration(name):
    agrees_with_enumeration(MODELS[name](), draws=4000)


@pytest.mark.parametrize("seed", range(8))
def test_random_factor_graphs(seed):
    rng = np.random.default_rng(seed)

    @sr.model
    def model():
        parts = [sr.sample("a", sr.Bernoulli(0.3), shape=4), sr.sample("b", sr.DiscreteUniform(-1, [1, 0]))]
        z = np.concatenate(parts)
        for k in range(3):
            rows, width = rng.integers(1, 4, 2)
            picks = z[rng.integers(0, 6, (rows, width))]
            sr.add_log_density(f"f{k}", np.sin(picks @ rng.normal(size=width) + rng.normal(size=rows)))

    agrees_with_enumeration(model())


@pytest.mark.parametrize("name", ["occupancy", "scanned chain", "limited_chance"])
def test_the_model_itself_sums_them_out(name):
    model = MODELS[name]()
    q, steps = np.linspace(-0.8, 0.5, model.dim), 1e-6 * np.eye(model.dim)
    value, gradient = model.log_density(q)
    reduced = reduce(model, [sum_discrete]).model
    assert value == approx(graph.evaluate([reduced.total], {reduced.q: q})[0], rel=1e-12)
    assert gradient == approx(
        [(model.log_density(q + h)[0] - model.log_density(q - h)[0]) / 2e-6 for h in steps], abs=1e-6
    )
    assert "z" not in model.constrain(q)
    assert model.values(["z"], [q, q], seed=1)["z"].shape == (2, *model.variables["z"].value.shape)


def test_a_long_chain_takes_the_forward_algorithm():
    y = np.tile(Y, 40)
    model = scanned_chain(y)
    problem = reduce(model)
    assert problem.model.dim == 4
    assert "forward algorithm" in problem.notes[0]
    point = some_values(model.unknowns, np.random.default_rng(0))
    moves, mu = point.values()
    logs = np.array([0.0, -np.inf])
    for value in y:
        logs = special.logsumexp(logs[:, None] + np.log(moves), 0) + stats.norm.logpdf(value, mu)
    priors = stats.norm(0, 2).logpdf(mu).sum() + stats.beta(2, 2).logpdf(moves[:, 0]).sum()
    assert as_reduced(problem, point) == approx(special.logsumexp(logs) + priors, rel=1e-12)


def test_the_weights_of_a_mixture_stay_because_they_would_tie_its_rows():
    assert [site.name for site in reduce(mixture(np.tile(Y, 5))).unknowns] == ["weights", "mu"]


def test_a_change_point_is_exact():
    counts = np.array([4, 6, 3, 5, 7, 4, 1, 0, 2, 1, 0, 1])
    problem = reduce(worked.change_point(counts))
    logs = [
        sum(special.gammaln(2 + c.sum()) - (2 + c.sum()) * np.log(1 + len(c)) for c in np.split(counts, [k]))
        for k in range(12)
    ]
    assert not problem.unknowns
    (law,) = problem.removals[-1].marginals.values()
    assert law.pdf(np.arange(12)) == approx(special.softmax(logs), rel=1e-10)


def test_an_unobserved_leaf_gets_its_exact_probabilities():
    model = sprinkler()
    laws = {x.attr.name: law for step in reduce(model).removals for x, law in step.marginals.items()}
    assert laws["umbrella"].mean() == approx(0.1 + 0.7 * laws["rain"].mean(), rel=1e-12)


def test_a_model_with_no_data_is_drawn_forward():
    @sr.model
    def model():
        count = sr.sample("count", sr.Poisson(sr.sample("rate", sr.LogNormal(0, 0.5))))
        sr.sample("kept", sr.Binomial(count, 0.5))

    post = sr.infer(model(), seed=1)
    assert post.method == "exact"
    kept = post.draws("kept")
    assert (kept <= post.draws("count")).all()
    assert kept.mean() == approx(0.5 * np.exp(0.125), abs=4 * kept.std() / np.sqrt(kept.size))
    assert model().log_density([0.0])[0] == approx(stats.norm(0, 0.5).logpdf(0))


def test_a_parent_that_a_check_bounds_is_not_drawn_forward():
    @sr.model
    def model():
        sr.sample("x", sr.Normal(0, 1 + sr.sample("scale", sr.Cauchy(1, 1))))

    assert [site.name for site in reduce(model()).unknowns] == ["scale"]


@pytest.mark.parametrize(
    ("prior", "shape", "message"),
    [
        (sr.Poisson(3), None, "z is a discrete unknown with infinitely many values"),
        (sr.Bernoulli(0.5), 100, r"Summing out z takes at least 1\.3e30 terms, because the model ties 100 values"),
        (sr.DiscreteUniform(0, 10**9), None, r"Summing out z takes at least 1\.0e9 terms"),
    ],
)
def test_a_hopeless_sum_is_refused_with_its_cost(prior, shape, message):
    @sr.model
    def model():
        sr.sample("y", sr.Cauchy(np.sum(sr.sample("z", prior, shape=shape)), 1), observed=2.0)

    with pytest.raises(sr.InferenceError, match=message):
        sr.infer(model())


def test_a_wide_lattice_is_refused():
    @sr.model
    def model():
        z = sr.sample("z", sr.Bernoulli(0.5), shape=(40, 40))
        sr.add_log_density("bonds", np.sum(z[1:] == z[:-1]) * 0.2 + np.sum(z[:, 1:] == z[:, :-1]) * 0.2)

    with pytest.raises(sr.InferenceError, match="Summing out z takes at least"):
        sr.infer(model())


def test_a_mistake_in_a_table_is_an_error_and_not_an_impossible_state():
    @sr.model
    def model():
        z = sr.sample("z", sr.Bernoulli(0.5))
        sr.sample("y", sr.Categorical(sr.array([[0.5, 0.5], [0.3, 0.8]])[z]), observed=1)

    with pytest.raises(sr.SumruleError, match=r"sums to 1\.1"):
        sr.infer(model())


def test_impossible_evidence_is_an_error():
    @sr.model
    def model():
        sr.sample("y", sr.Bernoulli(sr.sample("z", sr.Bernoulli(0.5))), observed=[0, 1])

    with pytest.raises(sr.DataError, match="impossible for every value of z"):
        sr.infer(model())


@pytest.mark.parametrize("seed", range(6))
def test_chains_with_branches_and_uneven_ranges(seed):
    rng, count = np.random.default_rng(seed), 14
    largest, names = np.where(rng.random(count) < 0.15, 2, 1), rng.permutation(count)
    links = np.array([*((k, k - 1) for k in range(1, count)), rng.choice(count, 2, replace=False)])
    links[-4:-1, 1] = rng.integers(0, count - 4, 3)
    (left, right), weights = names[links].T, rng.normal(size=(count, 3, 3))

    @sr.model
    def model():
        z = sr.sample("z", sr.DiscreteUniform(0, largest))
        sr.add_log_density("links", sr.array(weights)[np.arange(count), z[left], z[right]])

    every = np.indices(largest + 1).reshape(count, -1)
    logs = weights[np.arange(count)[:, None], every[left], every[right]].sum(0) - np.log(largest + 1).sum()
    post, chances = sr.infer(model(), seed=1), special.softmax(logs)
    assert post.log_evidence().value == approx(special.logsumexp(logs), abs=1e-12)
    assert post["z"].cdf(0) == approx((every == 0) @ chances, abs=1e-12)
    drawn = post.draws("z").reshape(4000, count).T
    agree = (every[left] == every[right]) @ chances
    assert (drawn[left] == drawn[right]).mean(1) == approx(agree, abs=4.5 * 0.5 / np.sqrt(4000))


def test_named_states_come_back():
    dark = 0.2 * (0.1 * (0.1 * 0.8 + 0.9 * 0.99) + 0.9 * 0.9 * 0.9)
    post = sr.infer(sprinkler(), seed=1)
    assert post["sky"].probabilities()["dark"] == approx(dark / np.exp(post.log_evidence().value), rel=1e-12)
