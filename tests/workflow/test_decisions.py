import numpy as np
import pytest
from pytest import approx
from scipy import stats
from worked_models import LINE, TOSSES, coin, group_means, line

import sumrule as sr


@sr.model
def lawn(wet=None):
    season = sr.sample("season", sr.Categorical([0.5, 0.5], states=["dry", "rainy"]))
    rain = sr.sample("rain", sr.Bernoulli(np.where(season == "rainy", 0.8, 0.2)))
    sprinkler = sr.sample("sprinkler", sr.Bernoulli(np.where(season == "rainy", 0.1, 0.5)))
    sr.sample("wet", sr.Bernoulli(1 - 0.99 * (1 - 0.9 * rain) * (1 - 0.9 * sprinkler)), observed=wet)


def lawn_table():
    """The joint probability of (season, rain, sprinkler, wet)."""
    season, rain, sprinkler, wet = np.indices((2,) * 4)
    chances = [0.5, np.where(season, 0.8, 0.2), np.where(season, 0.1, 0.5)]
    chances.append(1 - 0.99 * (1 - 0.9 * rain) * (1 - 0.9 * sprinkler))
    return np.prod([np.where(x, p, 1 - p) for x, p in zip((season, rain, sprinkler, wet), chances, strict=True)], 0)


def test_a_fixed_slope_leaves_the_intercept_as_fitted():
    post = sr.infer(line(**LINE), seed=1)
    flat = post.do(a1=0.0)
    assert flat.predict(x=5.0, seed=1)["y"].mean() == approx(0.201795, abs=1e-5)
    assert (flat["a1"].sd(), flat["y"].mean()) == (0, approx([0.201795] * 3, abs=1e-5))
    assert np.array_equal(flat.draws("a0"), post.draws("a0"))


def test_doing_is_not_seeing():
    given = lawn_table()[..., 1] / lawn_table()[..., 1].sum()
    rain = given[:, 1].sum()
    done = sr.infer(lawn(1), seed=1).do(sprinkler=0)
    assert (done["rain"].mean(), done["wet"].mean()) == approx((rain, 1 - 0.99 * (1 - 0.9 * rain)))
    assert sr.infer(lawn(1), seed=1).do(season="dry").prob(lambda rain: rain == 1).value == approx(0.2)


def test_a_fixed_value_holds_for_new_levels():
    post = sr.infer(group_means(["a", "b"], [1.0, 2.0]), seed=1)
    assert post.do(a=7.0).predict(group=["new", "a"])["y"].mean() == approx([7, 7])


def test_fixing_an_observed_cause_keeps_the_fitted_centre():
    @sr.model
    def dosed(dose, y):
        dose = sr.sample("dose", sr.Normal(0, 5), observed=dose)
        sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(2, 1e-6)) * (dose - dose.mean()), 1), observed=y)

    assert sr.infer(dosed([1, 3], [0.0, 0.0]), seed=1).do(dose=2.5)["y"].mean() == approx([1, 1], abs=1e-4)


def test_what_if_in_a_stan_program():
    code = """data { real y; } parameters { real mu; real a; real<lower=0> b; }
    transformed parameters { real c = a + b; }
    model { mu ~ normal(0, 1); a ~ normal(mu, 1); b ~ normal(mu - 5, 1); y ~ normal(c, 1); }"""
    post = sr.infer(sr.from_stan(code=code, data={"y": 1.0}), seed=1, draws=500)
    done = post.do(mu=5.0, seed=1)
    assert [done[name].mean() for name in "abcy"] == approx([5, 0.798, 5.798, 5.798], abs=0.11)
    assert np.array_equal(post.do(a=0.0).draws("mu"), post.draws("mu"))
    assert post.do(c=3.0).predict()["y"].mean() == approx(3)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [({"a11": 0}, "Did you mean 'a1'"), ({"x": 0}, "post.predict"), ({"a1": -1}, "must be"), ({"a0": [1, 2]}, "shape")],
)
def test_bad_interventions_are_refused(values, complaint):
    with pytest.raises(sr.SumruleError, match=complaint):
        sr.infer(line(**LINE), seed=1, draws=10).do(**values)


def test_a_decision_on_one_event():
    @sr.model
    def customer():
        sr.sample("leaves", sr.Bernoulli(0.2))

    decision = sr.infer(customer()).decide(
        ["wait", "discount"], lambda action, leaves: 90.0 if action == "discount" else 100.0 * (1 - leaves)
    )
    assert (decision.best, decision.expected_utility["wait"].value) == ("discount", approx(80))
    assert decision.value_of_information == approx(8)


@pytest.mark.parametrize("wet", [1, None])
def test_sums_over_joint_states_are_exact(wet):
    def utility(action, season, rain, sprinkler):
        if season == "rainy" and sprinkler:  # Plain Python serves too.
            return 3.0 * action
        return 1.0 - action * rain

    table = lawn_table()[..., 1] if wet else lawn_table().sum(-1)
    season, rain, sprinkler = np.indices((2,) * 3)
    values = np.array([np.where(season & sprinkler, 3.0 * action, 1.0 - action * rain) for action in (0, 1)])
    means = (values * table).sum((1, 2, 3)) / table.sum()
    decision = sr.infer(lawn(wet), draws=5).decide([0, 1], utility)
    assert [x.value for x in decision.expected_utility.values()] == approx(means, rel=1e-12)
    assert decision.value_of_information == approx((values.max(0) * table).sum() / table.sum() - means.max())


def test_an_outcome_that_is_yet_to_be_seen_is_summed_too():
    decision = sr.infer(lawn(), draws=5).decide([1], lambda action, rain, wet: rain * wet)
    assert decision.expected_utility[1].value == approx(lawn_table()[:, 1, :, 1].sum(), rel=1e-12)


def test_a_decision_on_a_continuous_unknown():
    decision = sr.infer(coin(TOSSES), seed=1).decide(
        ["bet", "pass"], lambda action, theta: (action == "bet") * (2 * theta - 1)
    )
    assert (decision.best, decision.expected_utility["bet"].value) == ("bet", approx(1 / 3))
    assert decision.value_of_information == approx(stats.beta(8, 4).expect(lambda x: 1 - 2 * x, ub=0.5), abs=0.003)


def test_bad_decisions_are_refused():
    post = sr.infer(coin(TOSSES), draws=10)
    with pytest.raises(sr.DataError, match="at least one action"):
        post.decide([], lambda action: 0)
    with pytest.raises(sr.ModelError, match="Did you mean 'theta'"):
        post.decide([1], lambda action, thet: thet)
    with pytest.raises(sr.ModelError, match="must be a number"):
        post.decide([1], lambda action, theta: [theta, theta])
