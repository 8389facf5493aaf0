"""What must not be integrated out, what must be an error, and what must stay accurate."""

import mpmath
import numpy as np
import pytest
from rewrites.gaussian_cases import CASES, GROUP, OTHER, N, X, Y, normal, observe, reduced, scale, some_point, total

import sumrule as sr
from sumrule.compiler import graph
from sumrule.rewrites import Problem, reduce
from sumrule.rewrites.gaussian import fold_affine


def left(function):
    return [site.name for site in reduced(sr.model(function)()).unknowns]


def flat(name, shape=None):
    return sr.sample(name, sr.Flat(), shape=shape)


DECLINED = {
    "a bound": lambda: observe(sr.sample("b", sr.Truncated(sr.Normal(0, 1), lower=0)) * X[:, 0], 1),
    "a flat prior with a bound": lambda: observe(sr.sample("b", sr.Flat(upper=1)), 1),
    "a curve": lambda: observe(np.exp(normal("b")), 1),
    "a square": lambda: observe(normal("b") ** 2, 1),
    "a branch": lambda: observe(np.where((b := normal("b")) > 0, b, 0), 1),
    "a scale that reads it": lambda: observe(b := normal("b"), np.exp(b)),
    "another likelihood": lambda: sr.sample("y", sr.Cauchy(normal("b"), 1), observed=Y),
    "censoring": lambda: sr.sample("y", sr.Normal(normal("b"), 1), observed=Y, censored=Y > 2),
    "a truncated likelihood": lambda: sr.sample("y", sr.Truncated(sr.Normal(normal("b"), 1), lower=-9), observed=Y),
    "a square of the wrong sign": lambda: sr.add_log_density("f", 0.1 * normal("b") ** 2),
    "a density of the wrong sign": lambda: sr.add_log_density("f", -sr.Normal(0, 3).logpdf(normal("b"))),
}


@pytest.mark.parametrize("name", DECLINED)
def test_it_declines(name):
    assert left(DECLINED[name]) == ["b"]


def test_it_declines_a_variable_that_is_checked_or_that_limits_another():
    assert left(lambda: observe(sr.sample("c", sr.Flat(lower=normal("b"))), 1)) == ["b", "c"]
    checked = "parameters { real b; } transformed parameters { real<lower=0> c = b; } model { c ~ normal(1, 1); }"
    assert reduced(sr.from_stan(code=checked)).model.dim == 1


def test_of_a_product_the_larger_factor_goes():
    assert left(lambda: observe(normal("a") * (X @ normal("b", shape=3)), 1)) == ["a"]


def test_a_factor_that_must_stay_anyway_spares_the_other():
    def model():
        a, b = normal("a"), normal("b", shape=3)
        observe(a * (X @ b), 1)
        sr.add_log_density("lasso", -np.abs(b))

    assert left(model) == ["b"]


def test_the_mean_of_a_population_that_stays_is_left_alone():
    def model():
        sr.sample("y", sr.Poisson(log_rate=normal("a", normal("mu"), scale("tau"), 20)[GROUP]), observed=OTHER)

    assert left(model) == ["mu", "tau", "a"]


@pytest.mark.parametrize(("levels", "stay"), [((4000, 400), ["b"]), ((500, 400), ["a", "b"])])
def test_of_two_large_crossed_factors_only_a_far_larger_one_goes(levels, stay):
    rng = np.random.default_rng(0)
    (i, j), y = (rng.integers(0, count, 3 * levels[0]) for count in levels), rng.normal(size=3 * levels[0])

    def model():
        observe(normal("a", 0, scale("tau"), levels[0])[i] + normal("b", 0, scale("omega"), levels[1])[j], 1, y)

    assert sorted(left(model)) == sorted(["tau", "omega", *stay])


def test_the_check_on_a_scale_survives():
    problem = reduced(sr.from_stan(code="parameters { real b, s; } model { b ~ normal(0, 1); 2 ~ normal(b, s); }"))
    assert problem.model.dim == 1
    assert np.isfinite(problem.model.log_density([1.0])[0])
    assert problem.model.log_density([-1.0])[0] == -np.inf


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: observe(flat("a") + flat("b") * np.full(N, 2.0), scale("s")), "adding c to a and -0.5 c to b leaves"),
        (lambda: observe(np.c_[X, X[:, 0] - X[:, 2]] @ flat("b", 4), 1), r"-c to b\[2\] and -c to b\[3\]"),
        (lambda: observe(flat("mu") + flat("a", 20)[GROUP], scale("s")), r"c to mu, -c to a\[0\].* 15 more"),
        (lambda: observe(flat("a", 7)[OTHER], 1), r"adding c to a\[6\] leaves"),
        (lambda: normal("a", flat("mu"), scale("tau"), 5), "mu and a cannot be identified"),
        (lambda: flat("a"), "adding c to a leaves"),
    ],
)
def test_a_flat_direction_is_an_error_that_names_it(model, words):
    with pytest.raises(sr.InferenceError, match=words):
        reduced(sr.model(model)())


def precisely(design, offset, scales):
    """The log integral of Normal rows, by the normal equations in many digits."""
    with mpmath.workdps(120):
        weights = mpmath.diag([1 / mpmath.mpf(s) for s in scales])
        a, b = weights * mpmath.matrix(design.tolist()), weights * mpmath.matrix(offset.tolist())
        residual = b - a * mpmath.lu_solve(a.T * a, a.T * b)
        volume = mpmath.log(mpmath.det(a.T * a)) + (a.rows - a.cols) * mpmath.log(2 * mpmath.pi)
        return float(-((residual.T * residual)[0] + volume) / 2 - sum(map(mpmath.log, scales)))


def positive(name):
    return sr.sample(name, sr.Flat(lower=0))


@pytest.mark.parametrize("is_centred", [True, False])
@pytest.mark.parametrize("is_noise_known", [True, False])
def test_it_is_accurate_at_extreme_scales(is_centred, is_noise_known):
    group, y = OTHER[:30], Y[:30]

    @sr.model
    def model():
        mu, tau = normal("mu", 0, 5), positive("tau")
        a = normal("a", mu, tau, 6) if is_centred else mu + tau * normal("z", shape=6)
        observe(a[group], 2.0 if is_noise_known else positive("sigma"), y)

    problem = reduced(model())
    design = np.block([[np.zeros((30, 1)), np.eye(6)[group]], [-np.ones((6, 1)), np.eye(6)], [1, np.zeros(6)]])
    for tau in (1e-11, 1e-7, 1.0, 1e9):
        point = dict(zip((site.variable for site in problem.unknowns), (tau, 2.0), strict=False))
        expected = precisely(design, np.r_[y, np.zeros(7)], [2.0] * 30 + [tau] * 6 + [5.0])
        assert graph.evaluate([total(problem)], point)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("origin", "unit", "prior"), [(4e3, 1, 0.03), (1e8, 1, 1e10), (0, 1e12, 1), (0, 1e-9, 1e12)])
def test_it_is_accurate_on_a_huge_uncentred_column(origin, unit, prior):
    x, y = origin + unit * np.arange(40.0), 1e6 + Y[:40]
    model = sr.model(lambda: observe(normal("a", 0, 1e7) + normal("b", 0, prior) * x, positive("sigma"), y))
    problem = reduced(model())
    expected = precisely(np.r_[np.c_[np.ones(40), x], np.eye(2)], np.r_[y, 0, 0], [2.0] * 40 + [1e7, prior])
    assert graph.evaluate([total(problem)], {problem.unknowns[0].variable: 2.0})[0] == pytest.approx(expected, abs=1e-6)


def rows_in(problem):
    return sum(term.density.size for term in problem.terms if term.name == "y" and term.density.free)


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("regression", 5),
        ("collinear_regression", 5),
        ("lognormal", 3),
        ("random_intercepts", 24),
        ("non_centred_slopes", 42),
        ("a_scale_for_each_group", 12),
    ],
)
def test_folding_keeps_the_density_in_fewer_rows(name, most):
    model = CASES[name][0]()
    whole, folded = Problem.of(model), reduce(model, [fold_affine])
    assert rows_in(folded) <= most
    point = some_point(whole, np.random.default_rng(0))
    before, after = graph.evaluate([total(whole), total(folded)], point)
    assert after == pytest.approx(before, rel=1e-12)


@pytest.mark.parametrize("name", ["modelled_scale", "random_walk", "centred_schools"])
def test_folding_declines_unless_the_rows_halve(name):
    assert not reduce(CASES[name][0](), [fold_affine]).notes
