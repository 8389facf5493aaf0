"""Quadrature on densities whose integrals are known, most of them chosen to be hard."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats
from worked_models import LINE, MEASUREMENTS, TOSSES, coin_with_truncated_prior, equal_skill, line

import sumrule as sr
from sumrule.inference import batches, nuts, planner


def normal(x, loc, scale):
    return sr.Normal(loc, scale).logpdf(x)


def fit(log_density, method="quadrature", **limits):
    @sr.model
    def bare():
        names = log_density.__code__.co_varnames[: log_density.__code__.co_argcount]
        sr.add_log_density("f", log_density(*(sr.sample(name, sr.Flat(**limits)) for name in names)))

    return sr.infer(bare(), method, seed=1, rewrite=False, progress=False)


def halves(a, b):
    return lambda x: (a.cdf(x) + b.cdf(x)) / 2


# Each is normalised. With it come the distribution function of x, and the accuracy to expect.
CASES = {
    "separated modes": (
        lambda x: np.logaddexp(normal(x, -50, 0.1), normal(x, 300, 2)) - np.log(2),
        halves(stats.norm(-50, 0.1), stats.norm(300, 2)),
        1e-9,
    ),
    "separated modes in a plane": (
        lambda y, x: (
            np.logaddexp(normal(x, -50, 0.1) + normal(y, 3, 1), normal(x, 300, 2) + normal(y, -40, 0.01)) - np.log(2)
        ),
        halves(stats.norm(-50, 0.1), stats.norm(300, 2)),
        1e-6,
    ),
    "a spike on a slab": (
        lambda x: np.logaddexp(normal(x, 0, 1), normal(x, 1.2345, 1e-5)) - np.log(2),
        halves(stats.norm(), stats.norm(1.2345, 1e-5)),
        1e-9,
    ),
    "a narrow peak far away": (lambda x: normal(3 * x, 3e6, 3e-3) + np.log(3), stats.norm(1e6, 1e-3).cdf, 1e-6),
    "heavy tails": (lambda x: sr.Cauchy(2, 3).logpdf(x), stats.cauchy(2, 3).cdf, 1e-9),
    "a kink": (lambda x: -abs(x - 0.3) - np.log(2), stats.laplace(0.3).cdf, 1e-7),
    "a cliff": (lambda x: np.where(x > 0.3, 0.3 - x, -np.inf), stats.expon(0.3).cdf, 1e-4),
    "a box": (lambda x: np.where(abs(x - 0.3) < 0.5, 0.0, -np.inf), stats.uniform(-0.2, 1).cdf, 1e-4),
    "a check that rejects": (lambda x: normal(0.0, 0, x) + np.log(x * np.sqrt(2 * np.pi)) - x, stats.expon.cdf, 1e-4),
    "a banana": (lambda y, x: normal(x, 0, 1) + normal(y, x * x, 0.3), stats.norm.cdf, 1e-4),
    "a funnel": (lambda x, y: normal(x, 0, 3) + normal(y, 0, np.exp(x / 2)), stats.norm(0, 3).cdf, 1e-3),
    "a thin ridge in space": (
        lambda z, y, x: normal(x, 5, 2) + normal(y, 2000 * x, 0.01) + normal(z, x - 1e-3 * y, 1),
        stats.norm(5, 2).cdf,
        1e-4,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_hard_densities(case):
    log_density, cdf, accuracy = CASES[case]
    post = fit(log_density)
    found, p = post._source.log_integral(), np.array([0.01, 0.2, 0.45, 0.7, 0.99])
    assert abs(found.value) <= min(found.error + 1e-13, accuracy)
    quantiles = post["x"].quantile(p)
    assert cdf(quantiles) == approx(p, abs=accuracy)
    assert post["x"].cdf(quantiles) == approx(cdf(quantiles), abs=accuracy)
    assert stats.kstest(post.draws("x").ravel(), cdf).pvalue > 1e-3


def test_draws_follow_the_density_between_the_nodes():
    @sr.model
    def three():
        sr.sample("x", sr.Normal(0, 1), shape=3)

    draws = sr.infer(three(), "quadrature", draws=50_000, seed=1, rewrite=False).draws("x").reshape(-1, 3)
    # Drawing evenly within cells would add over 1% to the variance.
    assert np.square(draws).mean() == approx(1, abs=4 * np.sqrt(2 / draws.size))
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 4 / np.sqrt(len(draws))


@pytest.mark.parametrize(
    ("log_density", "limits", "message"),
    [
        (lambda x, y: normal(x, 0, 1) + 0 * y, {}, "fall off as y"),
        (lambda x: -np.logaddexp(0, -x), {}, "fall off as x rises"),
        (lambda x: -0.5 * np.log1p(x * x), {}, "fall off as x"),
        (lambda scale: -np.log(scale) - scale, {"lower": 0}, "fall off as scale falls"),
        (lambda p: -np.log1p(-p), {"lower": 0, "upper": 1}, "fall off as p rises"),
        (lambda a, b: -np.logaddexp(0, a - b) - np.logaddexp(0, -a - b), {}, "fall off as.* b rises"),
        (lambda a, b, c: normal(a + 2 * c, 0, 1) + normal(b, 0, 1), {}, "(combination of|Give) a and c"),
    ],
)
def test_an_improper_posterior_is_refused_by_name(log_density, limits, message):
    with pytest.raises(sr.InferenceError, match=message):
        fit(log_density, "auto", **limits)


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")
def test_what_cannot_be_resolved_goes_to_nuts():
    post = fit(lambda x, y: normal(x, 0, 3) + normal(y, x * x, 0.1), "auto")
    assert "modes" not in post.explain()  # A ridge is one mode.
    assert post.method == "nuts" and "Quadrature was not used" in post.explain()
    with pytest.raises(sr.InferenceError, match="5 dimensions"):
        fit(lambda a, b, c, d, e: normal(a, b, 1) + normal(b, c, 1) + normal(c, d, 1) + normal(d, e, 1) - e * e)


def test_a_fatal_error_far_from_the_mass_does_not_end_the_fit():
    code = 'parameters { real m; } model { m ~ student_t(30, 1, 1); if (m > 1e3) fatal_error("far"); }'
    post = sr.infer(sr.from_stan(code=code), seed=1, progress=False)
    assert post["m"].mean() == approx(1, abs=0.1) and "'far'" in post.explain()


def test_a_loop_that_might_not_end_far_from_the_mass_is_left_to_nuts():
    code = "parameters { real m; } model { real x = m; while (x > 9) x -= 1; target += -x * x - m * m; }"
    assert "could be very slow" in sr.infer(sr.from_stan(code=code), seed=1, progress=False).explain()


def test_a_frequency_is_found_among_hundreds_of_lesser_peaks():
    times = np.random.default_rng(2).uniform(0, 60, 60)
    post = fit(lambda w: normal(np.sin(17.3 * times), np.sin(w * times), 0.5), "auto", lower=0, upper=30)
    assert post.method == "quadrature" and post["w"].mode() == approx(17.3, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_frequency_is_found_when_the_noise_is_unknown_too(seed):
    @sr.model
    def wave(times, y):
        w, noise = sr.sample("w", sr.Uniform(0, 30)), sr.sample("noise", sr.HalfCauchy(1))
        sr.sample("y", sr.StudentT(9, np.sin(w * times), noise), observed=y)

    rng = np.random.default_rng(seed)
    times, frequency = rng.uniform(0, 60, 60), rng.uniform(1, 29)
    post = sr.infer(wave(times, rng.normal(np.sin(frequency * times), 0.4)), seed=1, progress=False)
    assert post["w"].mean() == approx(frequency, abs=0.01)


def test_independent_parts_are_integrated_apart():
    def log_density(a, b, c, d, e):
        return normal(a, 1, 1) + normal(b, a, 1) + normal(c, 2, 1) + normal(d, c, 2) + normal(e, 3, 1) + 0.5

    post = fit(log_density, "auto")
    assert post.method == "quadrature" and post._source.log_integral().value == approx(0.5, abs=1e-7)
    assert (post["d"].sd(), post.expect(lambda b, e: b * e).value) == approx((np.sqrt(5), 3), abs=1e-6)
    assert np.corrcoef([post.draws(name).ravel() for name in "abd"])[0] == approx([1, np.sqrt(0.5), 0], abs=0.06)


def test_far_tails_of_a_marginal():
    x, truth = fit(lambda y, x: normal(y, 0, 1) + normal(x, y, 1))["x"], stats.norm(0, np.sqrt(2))
    assert np.log(x.pdf([-30, -9, 0.3, 5])) == approx(truth.logpdf([-30, -9, 0.3, 5]), abs=1e-6)
    assert np.log(x.cdf([-30, -6])) == approx(truth.logcdf([-30, -6]), abs=1e-5)
    assert x.quantile([0, 1e-30, 1]) == approx(truth.ppf([0, 1e-30, 1]), abs=1e-5)


@pytest.mark.parametrize(("df", "mean", "sd"), [(1, np.nan, np.inf), (2, 1, np.inf), (3, 1, np.sqrt(3))])
def test_moments_that_do_not_exist_are_not_given(df, mean, sd):
    x = fit(lambda x: sr.StudentT(df, 1, 1).logpdf(x))["x"]
    assert (x.mean(), x.sd()) == approx((mean, sd), rel=1e-5, nan_ok=True)


def test_limits():
    x = fit(lambda x: 2 * x, upper=1)["x"]
    assert (x.mean(), x.mode(), x.pdf(1), x.pdf(2), x.cdf(0), x.cdf(3)) == approx((0.5, 1, 2, 0, np.exp(-2), 1))
    assert x.quantile([0.1, 1]) == approx([1 + np.log(0.1) / 2, 1])
    p = fit(lambda p: sr.Beta(0.5, 0.5).logpdf(p), lower=0, upper=1)["p"]
    assert (p.sd(), p.cdf(0.1)) == approx((np.sqrt(1 / 8), stats.beta(0.5, 0.5).cdf(0.1)), abs=1e-7)


def test_the_worked_examples_as_written():
    post = sr.infer(coin_with_truncated_prior(TOSSES))
    assert post.method == "quadrature"
    assert (post["theta"].mean(), post.log_evidence().value) == approx((0.6037159766, -7.5259632754), abs=1e-9)
    post = sr.infer(equal_skill(MEASUREMENTS), rewrite=False)
    mu = post["mu"]
    assert (mu.mean(), mu.sd(), mu.mode()) == approx((3.45230044, 5.63198988, 3.45639039), abs=1e-5)
    assert post.log_evidence().value == approx(-33.86977723, abs=1e-7)
    assert "r_hat" not in str(post) and np.isnan(post.summary()["mu"]["r_hat"])


def test_expectations_and_events_have_honest_errors():
    post = sr.infer(line(**LINE), seed=1, rewrite=False)
    forecast = post.expect(lambda a0, a1: a0 + 0.75 * a1)
    assert forecast.value == approx(1.284297, abs=1e-6) and forecast.error < 1e-6
    rare = post.prob(lambda a1: a1 > 6)
    assert rare.value == approx(integrate.fixed_quad(post["a1"].pdf, 6, 8, n=14)[0], rel=1e-4, abs=0)
    post = fit(lambda x, y: normal(x, 0, 1) + normal(y, x, 1))
    joint, narrow = post.prob(lambda x, y: x + y > 1), post.prob(lambda x, y: abs(x + y - 0.123) < 1e-7)
    assert joint.value == approx(stats.norm(0, np.sqrt(5)).sf(1), abs=4 * joint.error)
    assert narrow.error > 1e-7
    assert post.prob(lambda x: (x > 1) & (x < 2)).value == approx(stats.norm.cdf(2) - stats.norm.cdf(1), abs=1e-8)


def test_numpy_and_machine_code_agree(monkeypatch):
    @sr.model
    def checked():
        x = sr.sample("x", sr.Normal(0, 1), shape=2)
        sr.sample("y", sr.Normal(x[0], x[1] + 0.1 * x[0]), observed=[1.0, 2.0])

    points = np.random.default_rng(0).normal(size=(50, 2))
    model = checked()
    expected = [model.log_density(point)[0] for point in points[:8]]
    in_numpy = batches.BatchDensity(checked())(points)
    monkeypatch.setattr(batches, "_WORTH_COMPILING", 0)
    monkeypatch.setattr(batches, "_WORTH_THREADS", 0)
    assert in_numpy == approx(batches.BatchDensity(model, threads=3)(points)) and in_numpy[:8] == approx(expected)
    assert np.isinf(in_numpy).sum() == (points @ [0.1, 1] < 0).sum()


def test_a_narrow_mode_beyond_a_valley_is_found():
    post = fit(lambda m: np.logaddexp(normal(m, 0, 1), normal(m**3, 37.0**3, 100) + np.log(3 * m * m)))
    assert post.prob(lambda m: m > 20).value == approx(0.5, abs=1e-6)


def test_a_mode_that_no_search_finds_can_be_given_as_init():
    code = """parameters { real a; real b; } model { target += log_sum_exp(normal_lpdf([a, b] | 0, 1),
        (a - 31) ^ 2 + (b + 47) ^ 2 < 1e-4 ? normal_lpdf([a - 31, b + 47] | 0, 1e-3) : negative_infinity()); }"""
    post = sr.infer(sr.from_stan(code=code), "quadrature", seed=1, init={"a": 31.001, "b": -47.0})
    assert post["a"].mean() == approx(15.5, abs=1e-3)


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")
def test_chains_start_at_the_modes_when_quadrature_hands_over(monkeypatch):
    monkeypatch.setattr(planner, "_AS_NUTS", 10)
    starts, sample = [], nuts.sample
    monkeypatch.setattr(nuts, "sample", lambda model, **given: starts.extend(given["init"]) or sample(model, **given))
    fit(lambda x: np.logaddexp(normal(x, -40, 1), normal(x, 60, 1)), "auto")
    assert sorted(float(start["x"]) for start in starts[:4]) == approx([-40, -40, 60, 60], abs=0.1)
