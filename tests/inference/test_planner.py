"""What a rule removes comes back, on every route. The rule here is written by hand, for one model."""

import numpy as np
import pytest
from pytest import approx

import sumrule as sr
from sumrule import rewrites
from sumrule.compiler import ops
from sumrule.rewrites import Removal, Term


def remove_b(problem):
    if len(problem.unknowns) < 2:
        return None
    a, b = (site.variable for site in problem.unknowns)
    given = sr.Normal((a + 3.0) / 2, ops.sqrt(0.5))
    term = Term.of(sr.Normal(a, ops.sqrt(2.0)).log_density(3.0), "y")
    return problem.rewritten(problem.reading([b]), [term], "b: gone.", Removal({b: given.random(problem.stream)}))


def remove_a(problem):
    if not problem.unknowns:
        return None
    a, given = problem.unknowns[0].variable, sr.Normal(1.0, np.sqrt(2 / 3))
    term = Term.of(sr.Normal(0, np.sqrt(3.0)).log_density(3.0), "y")
    return problem.rewritten(problem.terms, [term], "a: gone.", Removal({a: given.random(problem.stream)}))


@sr.model
def pair(y):
    a = sr.sample("a", sr.Normal(0, 1))
    b = sr.sample("b", sr.Normal(a, 1))
    sr.track("gap", b - a)
    sr.sample("y", sr.Normal(b, 1), observed=y)
    sr.sample("sign", sr.Bernoulli(np.where(b > 2, 1.0, 0.0)), observed=None)


@pytest.mark.parametrize(("rules", "method"), [((remove_b,), "nuts"), ((remove_b, remove_a), "exact")])
def test_removed_variables_come_back_jointly(monkeypatch, rules, method):
    monkeypatch.setattr(rewrites, "RULES", rules)
    post = sr.infer(pair(3.0), method=method, seed=1, progress=False)
    sign, gap, b, a = (post.draws(name).ravel() for name in ("sign", "gap", "b", "a"))
    assert post.method == method and "b: gone." in post.explain()
    assert np.array_equal(gap, b - a) and np.array_equal(sign, b > 2)
    assert (a.mean(), b.mean()) == approx((1, 2), abs=0.08)
    assert np.cov(a, b) == approx(np.array([[2, 1], [1, 2]]) / 3, abs=0.08)
    again = sr.infer(pair(3.0), method=method, seed=1, progress=False)
    assert np.array_equal(again.draws("b").ravel(), b)


def test_init_may_name_what_was_removed(monkeypatch):
    monkeypatch.setattr(rewrites, "RULES", (remove_b,))
    post = sr.infer(pair(3.0), method="nuts", init={"a": 0.0, "b": 1.0}, seed=1, progress=False)
    assert "1 dimension: a" in post.explain()
    with pytest.raises(sr.ModelError, match="no variable 'c'"):
        sr.infer(pair(3.0), method="nuts", init={"c": 0.0})


def test_exact_says_what_is_in_the_way(monkeypatch):
    monkeypatch.setattr(rewrites, "RULES", (remove_b, remove_a))
    with pytest.raises(sr.InferenceError, match="cannot integrate out a, b"):
        sr.infer(pair(3.0), method="exact", rewrite=False)
    assert sr.infer(pair(3.0), method="nuts", seed=1, progress=False).method == "nuts"
