"""What each plot draws, read back from Matplotlib's artists."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import stats
from worked_models import TOSSES, coin

import sumrule as sr


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def line(ax, label):
    return next(x for x in ax.lines if x.get_label() == label).get_data()


def bars(ax):
    return np.array([(bar.get_center()[0], bar.get_height()) for bar in ax.patches]).T


def test_a_computed_density_is_drawn_exactly_with_its_prior(tossed):
    (ax,) = sr.plot.prior_posterior(tossed).axes
    for label, truth in {"posterior": stats.beta(8, 4), "prior": stats.uniform()}.items():
        x, y = line(ax, label)
        assert_allclose(y, truth.pdf(x), atol=1e-12)
    assert ax.get_xlim() == (0, 1) and ax.get_xlabel() == "theta"


def test_a_density_from_draws_stops_at_its_bound(funnel):
    x, y = funnel["tau"].plot(between=(-5, 20)).axes[0].lines[0].get_data()
    assert x.min() == 0 and np.trapezoid(y, x) == pytest.approx(funnel["tau"].cdf(20), abs=0.03)


def test_a_pole_or_a_heavy_tail_does_not_flatten_the_rest():
    assert sr.plot.density(sr.Gamma(0.5, 0.5)).axes[0].get_ylim()[1] < 5
    assert sr.plot.density(sr.Cauchy(0, 1)).axes[0].get_xlim()[1] < 30


def test_log_scales():
    (ax,) = sr.plot.density(sr.LogNormal(1, 2), log_x=True, log_y=True).axes
    x, y = ax.lines[0].get_data()
    assert_allclose(y, stats.norm(1, 2).pdf(np.log(x)))
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_counts_and_states_are_bars():
    x, mass = bars(sr.plot.density(sr.Poisson(3)).axes[0])
    assert_allclose(mass, stats.poisson(3).pmf(np.arange(len(x))))
    x, mass = bars(sr.plot.density(sr.Poisson(1e6)).axes[0])
    assert len(x) <= 81 and mass.sum() * (x[1] - x[0]) == pytest.approx(1, abs=0.002)
    (ax,) = sr.plot.density(sr.Categorical([0.2, 0.8], states=["flu", "cold"])).axes
    assert [text.get_text() for text in ax.get_xticklabels()] == ["flu", "cold"]


def test_an_atom_is_not_part_of_the_curve():
    curve, atoms = sr.plot.density(sr.Censored(sr.Normal(0, 1), lower=-1)).axes[0].lines
    assert_allclose(curve.get_ydata(), stats.norm.pdf(curve.get_xdata()))
    assert_allclose(atoms.get_data(), [[-1], [stats.norm.cdf(-1)]])


def test_plots_share_the_given_axes_in_different_colours():
    figure, ax = plt.subplots()
    assert sr.plot.density(sr.Normal(0, 0.1), ax=ax) is sr.plot.density(sr.Normal(9, 1), ax=ax) is figure
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert ax.get_xlim()[0] < -0.3 and ax.get_xlim()[1] > 12 and ax.get_ylim()[1] > 3.9


def test_a_forest_matches_levels_and_keeps_labels_as_text(funnel):
    theta = funnel["theta"]
    figure = sr.plot.forest({"_all": theta, "$two$": theta[1:3]}, mass=0.8, sort=True)
    figure.draw_without_rendering()  # A label that was read as a formula would fail here.
    (ax,) = figure.axes
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert labels == [theta.levels[0][k] for k in np.argsort(-theta.quantile(0.5))]
    x, y = line(ax, "$two$")
    for ends, row in zip(x.reshape(-1, 3), y[::3], strict=True):
        assert_allclose(ends[:2], theta.sel(labels[round(row)]).interval(0.8))
    assert [text.get_text().strip() for text in ax.get_legend().get_texts()] == ["_all", "$two$"]
    assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())


def test_a_trace_has_warm_up_and_divergences(funnel):
    (ax,) = sr.plot.trace(funnel, "tau", warmup=True).axes
    x, y = line(ax, "chain 2")
    assert_array_equal(y[x < 0], funnel.warmup.draws("tau")[2])
    assert_array_equal(y[x >= 0], funnel.draws("tau")[2])
    assert_array_equal(line(ax, "divergent")[1], funnel.draws("tau")[funnel.stats["divergent"]])


def test_many_elements_are_cut_to_those_that_mixed_worst(funnel):
    more = funnel.derive(many=lambda mu, tau: np.where(np.arange(20) == 17, tau, mu))
    assert more.summary()["tau"]["ess_bulk"] < more.summary()["mu"]["ess_bulk"]
    figure = sr.plot.trace(more, "many")
    assert "12 of 20" in figure.get_suptitle() and figure.axes[-1].get_title("left") == "many[17]"


def test_ranks_are_counted_among_all_chains(funnel):
    ranks = stats.rankdata(funnel.draws("mu"), "ordinal").reshape(4, -1) - 1
    counts = np.array([np.histogram(row, 20, (0, ranks.size))[0] for row in ranks]).ravel()
    heights = bars(sr.plot.rank(funnel, "mu").axes[0])[1]
    assert np.corrcoef(heights, counts)[0, 1] > 0.97  # Repeated draws are ties, which may fall either way.


def test_pairs_show_divergences_a_path_and_contours_of_known_mass(funnel):
    (ax,) = sr.plot.pairs(funnel, "mu", "theta[G]", path=10, chain=1).axes
    both = np.stack([funnel.draws("mu"), funnel.draws("theta")[..., 6]])
    assert_array_equal(line(ax, "divergent"), both[:, funnel.stats["divergent"]])
    assert_array_equal(line(ax, "first 10 draws"), both[:, 1, :10])
    inner = ax.collections[0].get_paths()[0]
    assert inner.contains_points(both.reshape(2, -1).T).mean() == pytest.approx(0.5, abs=0.05)
    assert sum(ax.axison for ax in sr.plot.pairs(funnel, "mu", "tau", "theta[G]", contours=False).axes) == 6


def test_curves_and_bands_follow_the_order_of_x(tossed):
    x = np.array([3.0, 1.0, 2.0])
    post = tossed.derive(heads=lambda theta: theta * x)
    (ax,) = sr.plot.curves(post, "heads", x, data=([1], [2]), count=5).axes
    assert len(ax.lines) == 6 and line(ax, "data") == (1, 2)
    assert_allclose(ax.lines[0].get_ydata(), post.draws("theta")[0, 0] * np.sort(x))
    (ax,) = sr.plot.bands(post, "heads", x, mass=0.8).axes
    assert_allclose(line(ax, "median")[1], np.median(post.draws("theta")) * np.sort(x))
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(post["heads"].interval(0.8)[1][0])


def test_predictive_checks(tossed, funnel):
    check = tossed.check(seed=1)
    (ax,) = sr.plot.predictive(check, count=400).axes
    assert_allclose(bars(ax), [[0, 1], [0.3, 0.7]])
    x, share = line(ax, "replicates")
    assert share[x > 0.5].mean() == pytest.approx(8 / 12, abs=4 * 0.2 / 20)
    (ax,) = sr.plot.statistic(check, "tosses", "sum").axes
    x, mass = bars(ax)
    assert_allclose(mass, stats.betabinom(10, 8, 4).pmf(np.rint(x)), atol=4 * 0.4 / 4000**0.5)
    assert line(ax, "data")[0][0] == 7
    check = funnel.check(seed=1)
    overlay, *others = check.plot().axes
    x, y = line(overlay, "data")
    assert len(others) == len(check) and len(overlay.lines) == 21 and np.trapezoid(y, x) == pytest.approx(1, abs=0.1)


def test_expected_utility(tossed):
    (ax,) = tossed.decide(["bet", "pass"], lambda action, theta: (theta - 0.5) * (action == "bet")).plot().axes
    assert_allclose(line(ax, "best: bet"), [[1 / 6], [0]], atol=0.01)
    (ax,) = tossed.decide(np.arange(7) / 6, lambda guess, theta: -((guess - theta) ** 2)).plot().axes
    x, y = ax.lines[0].get_data()
    assert_allclose(y, -stats.beta(8, 4).var() - (x - 2 / 3) ** 2, atol=0.01)


def test_a_comparison(tossed):
    found = sr.compare({"<b>": sr.infer(coin(TOSSES, 1.0, 30.0), seed=1), "flat": tossed})
    (ax,) = found.plot().axes
    assert [text.get_text().split()[0] for text in ax.get_yticklabels()] == ["flat", "<b>"]
    assert_allclose(ax.lines[-1].get_xdata(), [0, found.difference["<b>"].value])
    assert "&lt;b&gt;</th>" in found._repr_html_()


def test_calibration_holds_uniform_ranks_and_not_others():
    rng = np.random.default_rng(1)
    ranks = {"even": rng.integers(0, 10, 300), "peaked": rng.binomial(9, 0.5, 300)}
    outside = []
    for ax in sr.plot.calibration(ranks, draws=9).axes:
        x, y = ax.lines[0].get_data()
        outside.append(not ax.collections[0].get_paths()[0].contains_points(np.c_[x, y][1:-1]).all())
    assert outside == [False, True]


def test_an_animation_ends_at_the_fit_to_all_rows(tmp_path):
    figure = sr.plot.animation(sr.infer(coin([])), "theta", tmp_path / "coin.gif", tosses=TOSSES, frames=3)
    x, y = figure.axes[0].lines[0].get_data()
    assert_allclose(y, stats.beta(8, 4).pdf(x))
    with Image.open(tmp_path / "coin.gif") as gif:
        assert gif.n_frames == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda post: sr.plot.density(post), "needs a distribution, but got Posterior"),
        (lambda post: sr.plot.density(sr.Dirichlet([1, 1])), "one number"),
        (lambda post: sr.plot.density(sr.Normal(np.zeros(9), 1)), "sr.plot.forest"),
        (lambda post: post["mu"].plot(log_x=True), "positive"),
        (lambda post: post["mu"].plot(between=(2, 1)), "the lower first"),
        (lambda post: sr.plot.trace(post["mu"]), "needs a posterior"),
        (lambda post: sr.plot.trace(post, "taus"), "Did you mean 'tau'"),
        (lambda post: sr.plot.trace(post, "mu", "tau", ax=plt.gca()), "2 panels"),
        (lambda post: sr.plot.pairs(post, "mu"), "two elements"),
        (lambda post: sr.plot.bands(post, "theta", [1, 2]), "8 values"),
        (lambda post: sr.plot.predictive(post), r"post.check\(\)"),
        (lambda post: sr.plot.calibration({"a": [0, 7]}), "rank 7"),
    ],
)
def test_bad_input_is_explained(funnel, call, words):
    with pytest.raises(sr.SumruleError, match=words):
        call(funnel)


def test_without_matplotlib_the_error_gives_the_command(tossed, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(sr.SumruleError, match=r'pip install "sumrule\[plot\]"'):
        tossed["theta"].plot()


@pytest.mark.parametrize("plot", [sr.plot.pairs, sr.plot.trace])
def test_long_names_neither_overlap_nor_leave_the_figure(tossed, plot):
    names = [f"between_hospital_standard_deviation_on_the_log_scale_{k}" for k in range(3)]
    figure = plot(tossed.derive(**dict.fromkeys(names, lambda theta: 2 * theta)), *names)
    figure.draw_without_rendering()
    texts = [x for x in figure.findobj(Text) if x.get_text().startswith("between")]
    boxes = [text.get_window_extent() for text in texts]
    assert len({text.get_text()[-1] for text in texts}) == 3
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_single_values_are_visible(tossed):
    post = tossed.derive(fixed=lambda theta: 0 * theta + 0.3, one=lambda theta: theta * np.ones(1))
    (ax,) = post["fixed"].plot().axes
    assert not ax.patches
    assert_allclose(ax.lines[0].get_data(), [[0.3, 0.3], [0, 1]])
    (ax,) = sr.plot.bands(post, "one", [2.0], mass=0.9).axes
    assert_allclose(line(ax, "90%"), [[2, 2], np.ravel(post["one"].interval(0.9))])


def test_a_figure_that_a_notebook_has_shown_is_not_left_to_be_shown_again(monkeypatch):
    monkeypatch.setattr(plt, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure = sr.plot.density(sr.Beta(2, 2))
    assert plt.get_fignums() == [figure.number]
    figure._repr_mimebundle_(include=None, exclude=None)
    assert not plt.get_fignums()
