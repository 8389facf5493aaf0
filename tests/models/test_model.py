"""Models put together from sites by hand, as a front end would."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from sumrule.compiler import graph
from sumrule.compiler.math.elementary import cbrt, log
from sumrule.distributions import Gamma, Normal
from sumrule.distributions.constraints import Interval, integers, positive, real, simplex
from sumrule.errors import DataError, InferenceError, ModelError, Span
from sumrule.models import Factor, Model, Observed, Tracked, Unknown


def unknown(name, constraint=real, shape=(), distribution=None, **options):
    return Unknown(name, constraint.variable(name, shape), constraint, distribution, **options)


@pytest.fixture(scope="module")
def nested():
    """0 < top, 0 < inner < top, and a matrix stored by columns."""
    top = unknown("top", positive, distribution=Gamma(2, 1))
    inner = unknown("inner", Interval(0, top.variable))
    grid = unknown("grid", shape=(2, 3), distribution=Normal(np.arange(3), 1), order=(1, 0), labels=(("a", "b"),))
    family, y = Normal(inner.variable, 2), graph.data("y", [1.0, 3.0])
    stream = graph.variable("stream")
    noise = family.random(stream, ())
    return Model(
        [
            *(top, inner, grid, Observed("y", y, family, family.log_density(y))),
            Tracked("gap", top.variable - inner.variable),
            Tracked("other", lambda: family.random(stream, (2,)), reported=False),
            Tracked("noise", noise, reported=False),
            Tracked("twice", 2 * noise, reported=False),
        ],
        origin=1,
        stream=stream,
    )


Q = np.linspace(-1, 1, 8)


def nested_density(q):
    top, fraction = np.exp(q[0]), special.expit(q[1])
    jacobian = q[0] + np.log(top * fraction * (1 - fraction))
    grid = stats.norm(np.arange(3)).logpdf(q[2:].reshape(3, 2).T).sum()
    return stats.gamma(2).logpdf(top) + jacobian + grid + stats.norm(top * fraction, 2).logpdf([1, 3]).sum()


def test_density_and_gradient(nested):
    value, gradient = nested.log_density(Q)
    assert value == pytest.approx(nested_density(Q), rel=1e-12)
    assert_allclose(gradient, [(nested_density(Q + h) - nested_density(Q - h)) / 2e-6 for h in 1e-6 * np.eye(8)], 1e-6)


def test_constrain_and_back(nested):
    values = nested.constrain(Q)
    assert list(values) == ["top", "inner", "grid", "gap"]
    assert_array_equal(values["grid"], Q[2:].reshape(3, 2).T)
    assert values["gap"] == pytest.approx(np.exp(Q[0]) * special.expit(-Q[1]))
    assert_allclose(nested.unconstrain(values), Q)


def test_unknowns_that_are_not_named_keep_their_place(nested):
    others = np.full(8, np.log(4))
    assert_allclose(nested.unconstrain({"inner": 1}, others), [np.log(4), special.logit(0.25), *others[2:]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"top": -1}, "top is -1"),
        ({"inner": 2}, "inner is 2 where the limit is 1"),
        ({"inner": 0}, "edge"),
        ({"grid": [1, 2]}, r"shape \(2,\)"),
        ({"gird": 1}, "Did you mean 'grid'"),
    ],
)
def test_bad_values(nested, values, message):
    with pytest.raises((DataError, ModelError), match=message):
        nested.unconstrain(values)


def test_names(nested):
    assert nested.coordinates == {"top": slice(0, 1), "inner": slice(1, 2), "grid": slice(2, 8)}
    assert [nested.coordinate_name(k) for k in (0, 2, 3, 4)] == ["top", "grid[a, 1]", "grid[b, 1]", "grid[a, 2]"]
    assert nested.element_names("grid")[:2] == ["grid[a, 1]", "grid[a, 2]"]


def test_random_values_are_joint_and_repeatable(nested):
    positions = np.broadcast_to(Q, (2, 2000, 8))
    first = nested.values(["grid", "noise"], positions, seed=1)
    assert first["grid"].shape == (2, 2000, 2, 3)
    assert first["noise"].std() == pytest.approx(2, abs=0.1)
    assert_array_equal(nested.values(["other", "twice"], positions, seed=1)["twice"], 2 * first["noise"])


def test_a_lazy_value_is_not_built_for_the_density():
    model = Model([unknown("p", simplex, (3,)), Tracked("late", lambda: 1 / 0, reported=False)])
    assert model.dim == 2
    assert_allclose(model.values(["p"], np.zeros((1, 2)))["p"], [[1 / 3] * 3])
    assert list(model.constrain([0, 0])) == ["p"]


@pytest.mark.parametrize(("stage", "text"), [("graph", "variable q"), ("kernel", "log_density"), ("llvm", "define")])
def test_each_stage_prints(nested, stage, text):
    assert text in nested.show(stage)


def test_a_discrete_unknown_of_infinite_range_is_refused():
    with pytest.raises(InferenceError, match="z is a discrete unknown with infinitely many values"):
        Model([unknown("z", integers)]).log_density([])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda x: log(x + 0.5), r"f\[3\] is nan. It comes from log\(-0.5\)"),
        (lambda x: log(abs(x)), r"f\[2\] is -inf"),
        (lambda x: cbrt(abs(x)), r"in x\[2\] is nan. cbrt\(0\) has no finite derivative"),
        (lambda x: Normal(0, x + 0.5).log_density(0.0), "scale.* is -0.5"),
    ],
)
def test_failures_are_explained(term, message):
    x = unknown("x", shape=(3,))
    with graph.at(span := Span("model.stan", 7, text="")):
        model = Model([x, Factor("f", term(x.variable), span)], origin=1)
    with pytest.raises(ModelError, match=message) as caught:
        raise model.explain_failure([1.0, 0.0, -1.0])
    assert caught.value.span == span
