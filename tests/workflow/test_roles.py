import pickle

import numpy as np
import pandas as pd
import pytest

import sumrule as sr
from sumrule.compiler import graph
from sumrule.workflow.roles import sort_terms


@sr.model
def grouped(group, y=None, scale=1.0):
    group = sr.factor("group", group)
    a = sr.sample("a", sr.Normal(0, 2), over=group)
    sr.add_log_density("tilt", -scale * a**2)
    sr.sample("y", sr.Normal(a[group], 1), observed=y)


def stan(statements):
    code = "data { int N; vector[N] y; real m; } parameters { real mu; } model { mu ~ normal(m, 1); %s }"
    return sr.from_stan(code=code % statements, data={"N": 3, "y": [1, 2, 4], "m": 0.5})


def test_a_python_model_keeps_a_copy_of_its_arguments():
    group, y = pd.Series(pd.Categorical(["b", "a"], ["b", "a"])), np.array([1.0, 2.0])
    model = grouped(group, y)
    y[0] = 9
    assert model.arguments["y"].tolist() == [1, 2]
    assert model.rebound(scale=2.0).levels == {"group": ("b", "a")}
    assert model.rebound(y=[0.0, 0.0]).log_density([0, 0])[1].tolist() == [0, 0]
    with pytest.raises(sr.DataError, match="Did you mean 'group'"):
        model.rebound(grop=[])


def test_a_stan_model_keeps_its_source_with_the_includes(tmp_path):
    (tmp_path / "prior.stan").write_text("mu ~ normal(m, 1); // No newline follows.")
    model = sr.from_stan(
        code="data { real m; } parameters { real mu; } model { #include prior.stan }",
        data={"m": 1},
        include_paths=tmp_path,
    )
    (tmp_path / "prior.stan").unlink()
    assert pickle.loads(pickle.dumps(model)).rebound(m=3).log_density([0])[1] == [3]


def test_python_sites_are_sorted():
    priors, (y,), obstacles = sort_terms(grouped(["a", "b", "a"], [1.0, np.nan, 2.0]))
    assert ([term.name for term in priors], y.name, y.weights.tolist(), obstacles) == (
        ["a", "tilt"],
        "y",
        [1, 0, 1],
        [],
    )


@pytest.mark.parametrize(
    "likelihood", ["y ~ normal(mu, 2);", "for (n in 1:N) y[n] ~ normal(mu, 2);", "target += normal_lpdf(y | mu, 2);"]
)
def test_stan_statements_are_sorted(likelihood):
    model = stan(likelihood + " target += -mu^4;")
    priors, (y,), _ = sort_terms(model).require_clear("loo")
    assert (len(priors), y.name) == (2, "y")
    (pointwise,) = graph.evaluate([y.log_density], {model.unknowns[0].variable: 1.0})
    assert pointwise == pytest.approx(sr.Normal(1, 2).logpdf([1, 2, 4]))


@pytest.mark.parametrize(
    "statement",
    [
        "target += -dot_self(y - mu);",
        "y - mu ~ normal(0, 1);",
        "mu ~ normal(y, 1);",
        "target += -N * normal_lccdf(0 | mu, 1);",
        "for (n in 1:N) target += -normal_lccdf(0 | mu, 1);",
    ],
)
def test_the_statement_in_the_way_is_named(statement):
    with pytest.raises(sr.ModelError, match=r"(?s)loo must tell.*line 1"):
        sort_terms(stan(statement)).require_clear("loo")
