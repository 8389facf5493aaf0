"""A sampled posterior whose every marginal has a closed form."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sumrule as sr
from sumrule.posterior.estimate import rounded

DRAWS = 4000
EFFECTIVE = DRAWS  # Of four chains: a cautious count, from which the tolerances follow.
TOWNS = ["Ayr", "<b>Bath</b>", "Cork\x1b[2J"]
TRUTH = {"theta": stats.beta(8, 4), "wait": stats.expon(scale=0.5), "a[Ayr]": stats.norm(1, 0.5**0.5)}


@sr.model
def known(town, y):
    theta = sr.sample("theta", sr.Beta(8, 4))
    sr.sample("wait", sr.Exponential(2))
    town = sr.factor("town", town, levels=TOWNS)
    a = sr.sample("a", sr.Normal(0, 1), over=town)
    sr.sample("y", sr.Normal(a[town], 1), observed=y)
    sr.track("grid", a[:, None] + np.array([0.0, 10.0]), over=town)
    sr.track("one", theta + (1 - theta))
    sr.track("long", theta * np.arange(1, 1002))


@pytest.fixture(scope="module")
def post():
    return sr.infer(known(TOWNS, [2.0, 0.0, -4.0]), "nuts", draws=DRAWS, seed=1, rewrite=False, target_accept=0.9)


def assert_covers(estimate, truth):
    assert np.all(np.abs(estimate.value - truth) < 4 * estimate.error)


@pytest.mark.parametrize("name", TRUTH)
def test_a_marginal_matches_its_closed_form(post, name):
    marginal, truth, p = post[name], TRUTH[name], np.array([0.05, 0.3, 0.5, 0.95])
    error = 4 / math.sqrt(EFFECTIVE)
    assert marginal.mean() == pytest.approx(truth.mean(), abs=error * truth.std())
    assert marginal.sd() == pytest.approx(truth.std(), rel=error * math.sqrt(truth.stats("k") + 2) / 2)
    assert np.all(np.abs(truth.cdf(marginal.quantile(p)) - p) < error * np.sqrt(p * (1 - p)))
    assert np.all(np.abs(marginal.cdf(truth.ppf(p)) - p) < error * np.sqrt(p * (1 - p)))
    assert marginal.interval(0.9) == pytest.approx(marginal.quantile([0.05, 0.95]))
    assert_allclose(marginal.pdf(truth.ppf(p)), truth.pdf(truth.ppf(p)), atol=0.1 * truth.pdf(truth.ppf(p)).max())
    mode = {"theta": 0.7, "wait": 0, "a[Ayr]": 1}[name]
    assert marginal.mode() == pytest.approx(mode, abs=0.25 * truth.std())


def test_a_density_respects_its_limits(post):
    assert post["wait"].pdf(-0.01) == post["theta"].pdf(1.01) == 0
    assert post["wait"].pdf(0) == pytest.approx(2, rel=0.15)
    grid = np.linspace(0, 1, 101)
    assert np.trapezoid(post["theta"].pdf(grid), grid) == pytest.approx(1, abs=0.005)


def test_parts_by_label_and_position(post):
    means = post.draws("grid").mean(axis=(0, 1))
    assert_allclose(post["grid"].mean(), means)
    assert_allclose(post["grid"].sel("Ayr").mean(), means[0])
    for part in (post["grid"][0, 1], post["grid"][:, 1].sel("Ayr"), post["grid[Ayr, 1]"], post["grid"]["Ayr"][-1]):
        assert (part.name, part.mean()) == ("grid[Ayr, 1]", pytest.approx(means[0, 1]))
    assert post["grid"].quantile([0.1, 0.5, 0.7, 0.9]).shape == (4, 3, 2)
    points = np.array([-1.0, 0.5])
    assert_allclose(post["a"].cdf(points[:, None]), np.transpose([part.cdf(points) for part in post["a"]]))


def test_a_count_has_masses(post):
    count = post.derive(count=lambda wait: np.floor(2 * wait))["count"]
    truth = stats.geom(1 - math.exp(-1), loc=-1)
    masses = count.probabilities()
    assert sum(masses.values()) == pytest.approx(1)
    assert_allclose([masses[k] for k in range(3)], truth.pmf(range(3)), atol=2 / math.sqrt(EFFECTIVE))
    assert (count.mode(), count.quantile(0.75), count.pdf(0.5), count.pdf(1)) == (0, 1, 0, masses[1])


def test_expect_and_prob(post):
    assert_covers(post.expect(lambda theta, wait: theta * wait), 1 / 3)
    assert_covers(post.expect(lambda a, power=2: a**power), np.array([1.5, 0.5, 4.5]))
    assert_covers(post.prob(lambda a: a[0] > a[1]), stats.norm.cdf(1))
    assert_covers(post.prob(lambda wait: 0.5 < wait < 1), math.exp(-1) - math.exp(-2))


def test_an_event_that_was_not_drawn_has_an_error(post):
    never = post.prob(lambda wait: wait > 20)
    assert never.value == 0 and 1 / (4 * DRAWS + 2) <= never.error < 2 / EFFECTIVE


@pytest.mark.parametrize(
    ("function", "twin"),
    [
        (lambda a: a - a.mean(), lambda a: a - a.mean(axis=-1, keepdims=True)),
        (lambda a: max(a), lambda a: a.max(axis=-1)),
        (lambda a: math.exp(a[0]) if a[1] > 0 else 0, lambda a: np.exp(a[..., 0]) * (a[..., 1] > 0)),
    ],
)
def test_a_function_sees_one_draw(post, function, twin):
    assert_allclose(post.derive(new=function).draws("new"), twin(post.draws("a")), atol=1e-12)


def test_a_function_may_draw_its_own_noise(post):
    rng = np.random.default_rng(0)
    assert post.derive(noisy=lambda one: one + rng.normal())["noisy"].sd() == pytest.approx(1, abs=0.03)


def test_derive_builds_on_itself_and_leaves_the_original(post):
    more = post.derive(odds=lambda theta: theta / (1 - theta), log_odds=lambda odds: np.log(odds))
    assert_covers(more.expect(lambda log_odds: log_odds), sum(1 / k for k in range(4, 8)))
    assert more.names[-2:] == ["odds", "log_odds"] and "odds" not in post


def test_draws_are_the_callers_own(post):
    post.draws("theta")[:] = 0
    assert post.draws("theta").min() > 0


def test_to_frame(post):
    frame = post.to_frame("theta", "grid")
    assert frame.shape == (4 * DRAWS, 7)
    assert frame.loc[(2, 17), "grid[Ayr, 1]"] == post.draws("grid")[2, 17, 0, 1]


def test_the_summary_as_numbers(post):
    summary = post.summary()
    assert summary["a[Ayr]"]["mean"] == pytest.approx(post["a"].mean()[0])
    assert summary.to_frame().loc["theta", "q95"] == pytest.approx(post["theta"].quantile(0.95))
    assert len(summary) == 12 and "long[0]" not in summary


def test_a_derived_constant_is_marked_and_raises_no_alarm(post):
    assert post.summary("one").to_text().splitlines()[2].endswith("constant")
    assert post.diagnostics.ok


@pytest.mark.parametrize("width", [60, 100])
def test_the_text_fits_and_labels_stay_text(post, width):
    text = post.summary().to_text(width)
    assert max(map(len, text.splitlines())) <= width
    assert "\x1b" not in text and "long has 1,001 elements" in text
    assert "a[&lt;b&gt;Bath&lt;/b&gt;]" in post._repr_html_()


def test_a_cut_table_shows_the_rows_of_the_whole_one(post):
    summary = post.summary("grid", "theta")
    cut, whole = ([row.split() for row in summary.to_text(120, rows).splitlines()] for rows in (5, None))
    assert cut == [*whole[:5], ["...", "3", "more", "of", "grid"], *whole[8:]]


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(3.14159, 0.02, "3.14"), (31415.9, 200, "31400"), (3.14159e-9, 2e-11, "3.14e-09"), (-1e-4, 0.02, "0.00")],
)
def test_only_the_digits_that_are_known_are_shown(value, error, text):
    assert rounded(value, error) == text


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda post: post["thta"], "Did you mean 'theta'"),
        (lambda post: post["y"], "y is observed"),
        (lambda post: post["a"].sel("Ayrr"), "Did you mean 'Ayr'"),
        (lambda post: post["a"].interval(95), "Write 90% as 0.9"),
        (lambda post: post["a"].pdf([1, 2]), r"shape \(3,\)"),
        (lambda post: post["theta"].probabilities(), "continuous"),
        (lambda post: post["theta"] > 0.5, "post.prob"),
        (lambda post: np.exp(post["a"]), r"post.draws\('a'\)"),
        (lambda post: post.summary(["theta", "a"]), "no variable"),
        (lambda post: post.prob(lambda theta: theta), "true or false"),
        (lambda post: post.expect(lambda mu: mu), "no variable 'mu'"),
        (lambda post: post.expect(lambda theta: None), "must return numbers"),
        (lambda post: post.derive(a=lambda theta: theta), "already has"),
        (lambda post: post.warmup, "keep_warmup=True"),
    ],
)
def test_a_wrong_question_is_explained(post, ask, message):
    with pytest.raises(sr.SumruleError, match=message):
        ask(post)
