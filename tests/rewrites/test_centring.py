import numpy as np
import pytest
from monte_carlo import within_error
from numpy.testing import assert_allclose
from scipy import stats

import sumrule as sr
from sumrule.inference.nuts import sample
from sumrule.rewrites.centring import recentred

RNG = np.random.default_rng(0)
GROUP = np.repeat(np.arange(8), [1, 1, 1, 1, 200, 200, 200, 200])
COUNTS = RNG.poisson(np.exp(1 + RNG.normal(size=8)[GROUP]))


@sr.model
def counts(centred):
    mu, tau = sr.sample("mu", sr.Normal(0, 3)), sr.sample("tau", sr.HalfNormal(2))
    a = sr.sample("a", sr.Normal(mu, tau) if centred else sr.Normal(0, 1), shape=8)
    sr.sample("y", sr.Poisson(log_rate=a[GROUP] if centred else mu + tau * a[GROUP]), observed=COUNTS)


@sr.model
def nested():
    scales = sr.sample("scales", sr.HalfNormal(1), shape=3)
    top = sr.sample("top", sr.StudentT(5, 1, scales[0]), shape=(2, 1))
    low = sr.sample("low", sr.Normal(top, scales[1]), shape=(2, 3))
    size = sr.sample("size", sr.LogNormal(0, scales[2]), shape=3)
    noise = sr.sample("noise", sr.Normal(0, 1), shape=(2, 3))
    sr.sample("y", sr.Logistic((low - noise / scales[0]) * 2, size), observed=np.arange(6.0).reshape(2, 3))


TIMES = np.linspace(0, 1, 60)
BASIS = np.exp(-np.square((TIMES[:, None] - np.linspace(0, 1, 7)) / 0.3))
EVENTS = RNG.poisson(np.exp(3 + np.sin(6 * TIMES)))


@sr.model
def curve(centred, decays):
    mu, tau = sr.sample("mu", sr.Normal(0, 3)), sr.sample("tau", sr.HalfNormal(2))
    spread = tau * np.exp(-np.arange(7) * sr.sample("scales", sr.HalfNormal(0.2))) if decays else tau
    w = sr.sample("w", sr.Normal(0.1 * tau, spread) if centred else sr.Normal(0, 1), shape=7)
    sr.sample("y", sr.Poisson(log_rate=mu + (w @ BASIS.T if centred else BASIS @ (spread * w))), observed=EVENTS)


CURVES = [curve(centred, decays) for centred in (True, False) for decays in (True, False)]


@pytest.mark.parametrize("model", [counts(True), counts(False), nested(), *CURVES])
def test_it_is_a_change_of_variables_whatever_the_settings(model):
    coordinates, rng = recentred(model), np.random.default_rng(1)
    assert set(coordinates.names) == set(model.variables) - {"mu", "tau", "scales"}
    for block in coordinates.apart:
        for setting in block.settings.values():
            setting[...] = rng.uniform(0, 3, setting.shape)
    for block in coordinates.together:
        root = rng.normal(size=(7, 5))
        block.observe([rng.normal(size=(3, 7)), np.ones((3, 2))], rng.normal(size=(3, 7)), root @ root.T, root[:, :1])
    assert len(coordinates.together) == (model in CURVES)
    point = rng.uniform(-0.5, 0.5, model.dim)
    own, steps = coordinates.to_model(point), 1e-6 * np.eye(model.dim)
    jacobian = (coordinates.to_model(point + steps) - coordinates.to_model(point - steps)) / 2e-6
    value, expected = coordinates.density(point)[0], model.log_density(own)[0]
    assert value == pytest.approx(expected + np.linalg.slogdet(jacobian)[1], abs=1e-6)
    assert_allclose(coordinates.from_model(own), point, atol=1e-12)
    assert coordinates.reported(point, np.array([value]))[1] == pytest.approx(expected)


def test_either_spelling_mixes_well_and_they_agree():
    centred, other = (sr.infer(counts(flag), method="nuts", seed=1, draws=2500) for flag in (True, False))
    for post in (centred, other):
        assert post.diagnostics.ok and post.stats["steps"].mean() < 10
    assert all(within_error(centred.draws(name) - other.draws(name), 0) for name in ("mu", "tau"))


@pytest.mark.filterwarnings("ignore:Do not trust")  # Plain sampling mixes slowly, which its errors allow for.
@pytest.mark.parametrize("decays", [True, False])
def test_the_weights_of_alike_columns_mix_well_and_agree_with_plain_sampling(decays):
    fast = sr.infer(curve(False, decays), method="nuts", seed=1, draws=2000)
    plain = sr.infer(curve(False, decays), method="nuts", seed=2, rewrite=False, draws=2000)
    assert fast.diagnostics.ok and fast.stats["steps"].mean() < plain.stats["steps"].mean() / 3
    assert all(within_error(fast.draws(name) - plain.draws(name), 0) for name in ("mu", "tau", "w"))


def test_weights_under_a_likelihood_with_kinks():
    y = np.sin(6 * TIMES) + np.random.default_rng(2).laplace(0, 0.1, len(TIMES))

    @sr.model
    def median_curve():
        w = sr.sample("w", sr.Normal(0, sr.sample("tau", sr.HalfNormal(2))), shape=7)
        sr.sample("y", sr.DoubleExponential(BASIS @ w, 0.1), observed=y)

    fast, plain = (sr.infer(median_curve(), method="nuts", seed=1, rewrite=rewrite) for rewrite in (True, False))
    assert fast.diagnostics.ok and all(within_error(fast.draws(x) - plain.draws(x), 0) for x in ("tau", "w"))


def test_neals_funnel_gets_its_tail():
    @sr.model
    def funnel():
        v = sr.sample("v", sr.Normal(0, 3))
        sr.sample("x", sr.StudentT(5, 0, np.exp(v / 2)), shape=9)

    run = sample(funnel(), seed=2, draws=5000, recentre=True)
    assert within_error(run.positions[..., 0] < -5, stats.norm.cdf(-5 / 3)) and not run.stats["divergent"].any()


def test_a_start_is_given_in_the_models_own_terms():
    init = {"mu": 0.0, "tau": 0.1, "a": np.full(8, 0.3)}
    run = sample(counts(True), seed=3, init=init, recentre=True, warmup=1, max_depth=1, draws=1, keep_warmup=True)
    assert_allclose(run.warmup.positions[:, 0, 2:], 0.3, atol=0.25)


def test_it_leaves_alone_what_has_a_fixed_scale_or_limits_another():
    @sr.model
    def plain():
        sr.sample("fixed", sr.Normal(sr.sample("mu", sr.Normal(0, 1)), 2), shape=3)
        edge = sr.sample("edge", sr.Normal(0, sr.sample("tau", sr.HalfNormal(1))))
        sr.sample("above", sr.Uniform(edge, edge + 1))

    assert recentred(plain()).names == ()


def test_an_infinite_shift_and_a_masked_factor_cut_nothing_from_the_posterior():
    @sr.model
    def masked():
        a, tau = sr.sample("a", sr.Normal(0, 1)), sr.sample("tau", sr.HalfNormal(1))
        u, v = sr.sample("u", sr.Normal(0, tau), shape=2), sr.sample("v", sr.Normal(0, tau))
        sr.sample("counts", sr.Poisson(log_rate=u + np.array([0.0, -np.inf])), observed=[1, 0])
        sr.add_log_density("flat", 1e-9 * np.tanh(np.where(a > 0, v * np.sqrt(a), 0)))

    assert set(recentred(masked()).names) == {"u", "v"}
    assert within_error(sample(masked(), seed=4, recentre=True).positions[..., 0] < 0, 0.5)


def test_a_start_may_be_given_where_random_points_are_invalid():
    @sr.model
    def fragile():
        sr.sample("u", sr.Normal(0, sr.sample("s", sr.Normal(3, 0.1)) - 2.5), shape=2)

    assert within_error(sample(fragile(), seed=5, recentre=True, init={"s": 3.0}).positions[..., 0], 3)
