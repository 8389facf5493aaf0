"""One small density through every way of reaching it."""

import numpy as np
from monte_carlo import within_error
from numpy.testing import assert_allclose

import sumrule as sr


def stan(body, parameters="", data="", values=None, functions="", generated=""):
    code = f"""functions {{ {functions} }} data {{ {data} }} parameters {{ {parameters} }}
        model {{ {body} }} generated quantities {{ {generated} }}"""
    return sr.from_stan(code=code, data=values)


def python_density(formula, count):
    @sr.model
    def model():
        sr.add_log_density("term", formula(*(sr.sample(f"p{k}", sr.Flat()) for k in range(count))))

    return model()


def check(formula, expression, point, value, gradient=None):
    """``formula`` in Python, and ``expression`` in Stan over a, b and c: on numbers, then on unknowns."""
    names = "abc"[: len(point)]
    declared = " ".join(f"real {name};" for name in names)
    models = [python_density(formula, len(point))] if formula else []
    if formula:
        assert_allclose(np.sum(formula(*point)), value, rtol=1e-10)
    if expression:
        known = stan(f"target += {expression};", data=declared, values=dict(zip(names, point, strict=True)))
        assert_allclose(known.log_density([])[0], value, rtol=1e-10)
        models.append(stan(f"target += {expression};", declared))
    for model in models:
        found, slopes = model.log_density(point)
        assert_allclose(found, value, rtol=1e-10)
        if gradient is not None:
            assert_allclose(slopes, gradient, rtol=1e-8)


ROUTES = {
    "auto": {},
    "quadrature": {"method": "quadrature", "rewrite": False},
    "nuts": {"method": "nuts", "rewrite": False},
}


def fit(model, route="auto", **options):
    return sr.infer(model, **{"seed": 1, "progress": False, **ROUTES[route], **options})


def assert_moments(draws, mean, sd):
    assert within_error(draws, mean)
    assert within_error((draws - mean) ** 2, sd**2)


def assert_marginal(post, name, mean, sd):
    assert_moments(post.draws(name), mean, sd)
    if post.method != "nuts":
        assert_allclose([np.ravel(post[name].mean())[0], np.ravel(post[name].sd())[0]], [mean, sd], 1e-6, 1e-8)
