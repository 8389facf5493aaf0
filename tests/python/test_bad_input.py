"""Each mistake is reported at the user's line, with its name, element and value."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import sumrule as sr
from sumrule import Normal, sample


def normal(shape=None):
    return sample("u", Normal(0, 1), shape=shape)


def store(array, value):
    array[0] = value


def escape():
    leaked = []
    sr.scan(lambda carry, x: (carry, leaked.append(carry)), 0.0, [1, 2])
    sr.track("t", leaked[0])


def wander(level, _):
    return sample("z", sr.Uniform(level - 1, level + 1)), None


DATA_ERRORS = [
    (lambda x: sample("y", Normal(normal() * np.ones(3), 1), observed=x), np.ones((3, 1)), r"\(3, 1\).*\(3,\)"),
    (lambda x: sample("y", Normal(normal() * x, 1), observed=[1, 2, 3]), np.ones((3, 1)), r"(?s)\(3, 1\).*ravel"),
    (lambda x: sample("y", Normal(np.zeros(2), 1), observed=x), 1.0, r"shape \(\), but its Normal has shape \(2,\)"),
    (lambda x: sample("y", Normal(0, 1), shape=3, observed=x), [1, 2, 3, 4], r"\(3,\).*\(4,\)"),
    (lambda x: sample("y", sr.Bernoulli(0.5), observed=x), [1, None, 2], r"x\[2\] is 2"),
    (lambda x: sample("y", sr.Binomial([5, 3], 0.5), observed=x), [4, 4], r"x\[1\] is 4 where the limit is 3"),
    (lambda x: sample("y", sr.Uniform(0, 5), observed=x), 7.0, r"x is 7.*at most 5"),
    (lambda x: sample("y", sr.Poisson(1), observed=x), [3.0, 0.4, 1.9], r"x\[1\] is 0.4.*whole"),
    (lambda x: sample("y", Normal(0, 1), observed=x), [1, np.inf], r"x\[1\] is inf"),
    (lambda x: sample("y", sr.Dirichlet([1, 1]), observed=x), [[0.5, 0.5], [0.5, 0.6]], r"x\[1\] sums to 1.1"),
    (lambda x: sample("y", sr.Dirichlet([1, 1]), observed=x), [[0.5, 0.5], [0.5, None]], r"x\[1, 1\] is missing"),
    (lambda x: sample("y", Normal(0, 1), observed=x), [1, "n/a"], r"y\[1\] is 'n/a'"),
    (lambda x: sample("y", Normal(0, 1), observed=x), [[1], [2, 3]], r"rows of one length"),
    (
        lambda x: sample("y", sr.Categorical([1, 0], states=["no", "yes"]), observed=x),
        ["no", "yess"],
        r"y\[1\].*'yess'",
    ),
    (lambda x: sample("y", Normal(0, 1), observed=np.log(x)), [1, None, -1], r"y\[2\] is NaN because"),
    (lambda x: sample("y", Normal(0, 1), observed=x - x.mean()), [1, None], r"(?s)x\[1\] is missing.*nanmean"),
    (lambda x: sample("y", Normal(0, 1), observed=[1, 2], censored=x), [0, 2], r"x\[1\] is 2"),
    (lambda x: sample("y", Normal(normal() * x, 1), observed=[1, 2, 3]), [1, None, None], r"x\[1\] is missing"),
    (lambda x: sample("y", Normal(normal() * (x[1:] > 0), 1)), [None, 1, None], r"x\[2\] is missing"),
    (lambda x: sample("y", Normal(x @ normal(2), 1), observed=[None]), [[1, None]], r"x\[0, 1\] is missing"),
    (lambda x: sample("y", Normal(x, 1)), [1, None], r"x\[1\] is nan"),
    (lambda x: sr.add_log_density("f", sr.scan(lambda c, x: (c * x, c), normal(), x)[0]), [1, None], r"x\[1\] is miss"),
    (lambda x: sr.scan(lambda c, y: (c, sample("y", sr.Poisson(1), observed=y)), 0, x), [1, -1], r"x\[1\] is -1"),
    (lambda x: sr.scan(lambda c, y: (c, c), 0, (x, x[1:])), [1, 2], r"\(2,\), \(1,\)"),
    (lambda x: normal(2)[x], [0, 2], r"x\[1\] is 2"),
    (lambda x: sr.factor("g", x), ["a", None], r"g\[1\] is missing"),
    (lambda x: sr.factor("g", x, levels=["a"]), ["a", "b"], r"g\[1\] is 'b'"),
    (lambda x: sr.factor("g", ["a", "b", "b"]).per_level(x), [1, 2, 3], r"'b' of g: x\[2\] is 3, but x\[1\] is 2"),
    (lambda x: x["hieght"], pd.DataFrame({"height": [1]}), r"Did you mean 'height'"),
    (lambda x: x @ normal(1), pd.DataFrame({"name": ["a"]}), r"column 'name' does not hold numbers"),
]

MODEL_ERRORS = [
    (lambda: [normal(), normal()], "'u' is already used at line"),
    (lambda: [sample("y", Normal(0, 1), observed=[None]), sr.track("y_missing", 1)], "needed for the gaps"),
    (lambda: sample(Normal(0, 1), "a"), "must be a name"),
    (lambda: sample("a", Normal), "needs one of sumrule's distributions"),
    (lambda: sample("a", Normal(np.zeros(2), 1), shape=3), r"shape \(3,\), but its Normal has shape \(2,\)"),
    (lambda: sample("a", Normal(0, 1), shape=2.5), "whole numbers"),
    (lambda: sample("a", Normal(0, 1), over=["x", "y"]), "must be a factor"),
    (lambda: sr.track("a", normal(3), over=sr.factor("g", ["x", "y"])), r"begin with \(2,\)"),
    (lambda: normal(2) + np.ones(3), r"\(2,\) and \(3,\)"),
    (lambda: normal() * None, "is None"),
    (lambda: 1 if normal() > 0 else 2, r"(?s)unknowns \(u\).*np.where"),
    (lambda: max(normal(), 0), "np.maximum"),
    (lambda: math.exp(normal()), "np.exp for math.exp"),
    (lambda: np.array([normal(), 1]), r"sr.array\(\[a, b\]\)"),
    (lambda: store(np.zeros(2), normal()), r"sr.array\(np.zeros"),
    (lambda: np.arange(3)[sample("k", sr.Bernoulli(0.5))], r"sr.array\(table\)"),
    (lambda: [1, 2][sample("k", sr.Bernoulli(0.5))], r"sr.array\(table\)"),
    (lambda: special.logsumexp(normal(2)), "sr.logsumexp"),
    (lambda: np.unique(normal(2)), "numpy.unique cannot be applied to unknowns"),
    (lambda: special.jv(1, normal()), "jv cannot be applied"),
    (lambda: np.sum(normal(2), where=True), "with where="),
    (lambda: np.exp(normal(2), out=np.zeros(2)), "cannot be stored"),
    (lambda: sample("k", sr.Categorical([1, 0], states=["a", "b"])) == "c", "not one of the states"),
    (lambda: sr.factor("g", [1, 2]) == 1, "1 is a label here"),
    (lambda: sr.scan(lambda c, x: c, 0, [1]), "must return a pair"),
    (lambda: sr.scan(lambda c, x: ((c, c), c), 0, [1]), "carry like"),
    (lambda: sr.scan(lambda c, x: (c[1:], c), np.zeros(3), [1]), r"shape \(3,\), but returned shape \(2,\)"),
    (escape, "from inside a scan"),
    (lambda: sr.scan(wander, 0.0, length=3), "limits of z depend on z"),
    (lambda: sample("y", sr.Bernoulli(sample("p", Normal(0, 1)))), "(?s)it is p.*Beta"),
    (lambda: sample("y", Normal(0, normal(2)[[0, 1, 1]])), "(?s)allows values below 0.*HalfNormal"),
    (lambda: sample("y", sr.Binomial(3, sample("p", sr.Gamma(1, 1)))), "allows values above 1"),
    (lambda: sample("y", sr.Truncated(Normal(0, normal()), lower=0)), "HalfNormal"),
    (lambda: sample("y", sr.Categorical(sample("p", sr.Uniform(0, 1), shape=3))), "Dirichlet"),
    (lambda: sample("y", sr.OrderedLogistic(0, normal(3))), r"Ordered\(Normal"),
    (lambda: sample("y", sr.Binomial(sample("n", sr.Gamma(1, 1)), 0.5)), "allows fractions"),
]


@pytest.mark.parametrize(
    ("function", "x", "message"), DATA_ERRORS, ids=lambda part: str(part)[:40] * (type(part) is str)
)
def test_bad_data(function, x, message):
    with pytest.raises(sr.DataError, match=message) as caught:
        sr.model(function)(x)
    assert caught.value.span[:2] == (__file__, function.__code__.co_firstlineno)


@pytest.mark.parametrize(("function", "message"), MODEL_ERRORS, ids=[message for _, message in MODEL_ERRORS])
def test_bad_model(function, message):
    with pytest.raises(sr.ModelError, match=message) as caught:
        _ = sr.model(function)().total
    assert caught.value.span.file == __file__


@pytest.mark.parametrize(
    "use",
    [
        lambda: Normal(0, normal() + sample("b", Normal(0, 1)) * np.arange(3)),
        lambda: Normal(0, abs(normal())),
        lambda: sr.Bernoulli(sample("p", sr.Uniform(0, 1))),
        lambda: sr.Bernoulli(logit=normal()),
        lambda: sr.Bernoulli(sample("p", sr.Dirichlet([1, 1]))[0]),
        lambda: sr.Bernoulli(sample("p", sr.Flat(0, 1 - sample("a", sr.Beta(1, 1))))),
        lambda: Normal(0, sample("s", sr.Uniform([0, -1], 1))[0]),
        lambda: Normal(0, sample("s", sr.Truncated(Normal(0, 1), lower=0))),
        lambda: sr.Poisson(sample("n", sr.Poisson(3))),
        lambda: sr.OrderedLogistic(0, normal(1)),
        lambda: sr.OrderedLogistic(0, sample("c", sr.Ordered(Normal(0, 1)), shape=3)),
    ],
)
def test_priors_that_suit_are_accepted(use):
    assert "y" in sr.model(lambda: sample("y", use()))().variables


def test_sample_outside_a_model():
    with pytest.raises(sr.ModelError, match="outside a model"):
        normal()


def test_wrong_arguments():
    model = sr.model(lambda height, y=None: None)
    with pytest.raises(sr.DataError, match="Did you mean 'height'"):
        model(hieght=[1])
    with pytest.raises(sr.DataError, match="missing a required argument: 'height'"):
        model()


def test_no_finite_density_names_the_observation():
    model = sr.model(lambda y: sample("y", sr.Uniform(0, sample("top", sr.Beta(1, 1))), observed=y))([0.1, 3.0])
    with pytest.raises(sr.ModelError, match=r"y\[1\] is -inf. Its value is 3, under Uniform\(lower=0, upper=0.5\)"):
        raise model.explain_failure([0.0])


def test_a_loop_of_endless_statements_is_refused(monkeypatch):
    monkeypatch.setattr("sumrule.frontend.python.recording.MOST_SITES", 30)

    @sr.model
    def endless():
        for k in range(10**9):
            sr.sample(f"x{k}", sr.Normal(0, 1))

    with pytest.raises(sr.ModelError, match="With 'x30', the model has over 30 statements"):
        endless()
