"""The HTML report, the displays in a notebook and the histograms in a terminal."""

import io
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats
from worked_models import coin, group_means, screening

import sumrule as sr
from sumrule.cli.main import app
from sumrule.posterior.sparklines import BLOCKS
from sumrule.report import page
from sumrule.report.chart import Chart, Mark
from sumrule.report.svg import svg

HOSTILE = "theta[<script>alert(1)</script>]"
BROWSER = next(filter(None, map(shutil.which, ["chromium-headless-shell", "chromium", "google-chrome"])), None)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append((self.tags[-1] if self.tags else "", text))

    def inside(self, tag):
        return [text for own, text in self.texts if own == tag]


def reported(post, folder, *names, **options):
    post.report(folder / "page.html", *names, **options)
    return Parsed((folder / "page.html").read_text(encoding="utf-8"))


def test_the_page_starts_with_the_verdict_and_stands_alone(funnel, tmp_path):
    found = reported(funnel, tmp_path)
    assert found.inside("h2") == [
        "Do not trust this result yet:",
        "How it was computed",
        "Estimates",
        "Plots",
        "Checks",
    ]
    assert found.inside("li")[0] == funnel.diagnostics.problems[0]
    assert HOSTILE in found.inside("th") and "script" not in found.tags
    assert [value for key, value in found.attributes if key in ("src", "href")] == ["data:,"]
    assert {"mu", "tau", "theta", "y: sd"} <= set(found.inside("figcaption"))
    assert "Where did it diverge?" in found.inside("h3")
    assert not any(re.search("nan|inf", value) for key, value in found.attributes if key == "d")


def test_a_model_that_misses_the_data_is_not_called_fine(tmp_path):
    post = sr.infer(coin([0] * 8 + [1] * 2, 500.0, 1.0), seed=1)
    assert "does not reproduce the data" in reported(post, tmp_path).inside("h2")[0]
    assert reported(post, tmp_path, check=False).inside("h2")[0] == "The diagnostics found no problems."


def test_constant_undefined_and_empty_variables_and_a_fit_without_its_model(tossed, tmp_path):
    odd = tossed.derive(
        one=lambda theta: 0 * theta + 1, no=lambda theta: theta * np.nan, none=lambda theta: theta * np.ones(0)
    )
    found = reported(odd, tmp_path)
    assert "one" in found.inside("figcaption") and any("no is not finite" in text for text in found.inside("p"))
    tossed.save(tmp_path / "fit")
    assert any("no predictive check" in text for text in reported(sr.load(tmp_path / "fit"), tmp_path).inside("p"))


def test_ten_thousand_long_labels_fit_in_five_megabytes(tmp_path):
    labels = [f"{k} {'<&>' * 50}" for k in range(10_000)]
    post = sr.infer(group_means(labels, np.linspace(-3, 3, len(labels))), draws=10, seed=1)
    found = reported(post, tmp_path, check=False)
    assert (tmp_path / "page.html").stat().st_size < 5e6
    assert found.inside("summary") == ["a: 10,000 elements"] and any("left out" in text for text in found.inside("p"))


def test_a_failure_leaves_the_old_page(tossed, tmp_path, monkeypatch):
    (tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(page, "svg", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tossed.report(tmp_path / "page.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(sr.DataError, match="Cannot write"):
        tossed.report(tmp_path / "absent" / "page.html")


def test_the_command_writes_a_report_without_matplotlib(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    (tmp_path / "m.stan").write_text("parameters { real mu; } model { mu ~ normal(0, 1); }")
    assert CliRunner().invoke(app, ["fit", "m.stan", "--report", "m.html"]).exit_code == 0
    assert Parsed((tmp_path / "m.html").read_text(encoding="utf-8")).inside("figcaption") == ["mu"]


def test_svg_puts_points_where_its_ticks_say():
    html = svg(Chart(y_label="y", marks=[Mark("line", [10, 20, np.nan, 40], [1, 2, 0, 3])]))
    left, top = map(float, re.search(r'<svg x="(\d+)" y="(\d+)"', html).groups())
    ticks = {text: (float(x), float(y)) for x, y, text in re.findall(r'<text x="(\d+)" y="(\d+)"[^>]*>([\d.]+)<', html)}
    path = re.findall(r"([ML])([\d.]+),([\d.]+)", html.rpartition("<path")[2])
    assert [step[0] for step in path] == ["M", "L", "M"]
    expected = [(ticks[x][0] - left, ticks[y][1] - 4 - top) for x, y in [("10", "1"), ("20", "2"), ("40", "3")]]
    assert_allclose(np.array(path)[:, 1:].astype(float), expected, atol=1)


@pytest.mark.skipif(BROWSER is None, reason="There is no Chromium.")
def test_in_a_browser_nothing_is_fetched_or_clipped(funnel, tmp_path):
    """The probe measures the page from inside, so the policy that forbids scripts and requests is taken out."""
    probe = """<script>onload = () => {
        const clipped = [...document.querySelectorAll("svg text")].filter(text => {
            const a = text.getBoundingClientRect(), b = text.ownerSVGElement.getBoundingClientRect();
            return a.width && (a.left < b.left - 2 || a.right > b.right + 2 || a.bottom > b.bottom + 2);
        });
        document.title = [performance.getEntriesByType("resource").length, document.scripts.length, clipped.length,
            document.documentElement.scrollWidth > innerWidth, document.querySelectorAll("figure").length > 9];
    }</script>"""
    html = re.sub("<meta http-equiv[^>]*>", "", page.page(funnel)).replace("</body>", f"{probe}</body>")
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = [BROWSER, *options, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    shown = Parsed(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode())
    assert shown.inside("title")[0] == "0,1,0,false,true" and HOSTILE in shown.inside("th")


def test_a_notebook_shows_models_and_posteriors(funnel):
    model = Parsed(funnel.model._repr_html_())
    assert model.inside("th")[-4:] == ["mu", "tau", "theta", "y"] and "HalfCauchy(scale=5)" in model.inside("td")
    post = Parsed(funnel._repr_html_())
    assert HOSTILE in post.inside("th") and "script" not in model.tags + post.tags


def heights(post, name):
    return [BLOCKS.index(c) for c in post.summary(name).to_text(120, encoding="utf-8").split("\n")[2].split()[-1]]


def test_a_row_of_the_summary_has_a_histogram(tossed):
    truth = stats.beta(8, 4)
    q5, median, q95 = truth.ppf([0.05, 0.5, 0.95])
    shares = np.diff(truth.cdf(np.linspace(q5 - 0.7 * (median - q5), q95 + 0.7 * (q95 - median), 10)))
    assert heights(tossed, "theta") == np.rint(7 * shares / shares.max()).tolist()
    assert heights(sr.infer(screening(1)), "ill") == [7, round(7 * 0.009 / 0.0495)]


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "cp437"])
def test_the_summary_survives_a_terminal_that_is_not_utf8(funnel, monkeypatch, encoding):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), encoding))
    print(funnel.summary("mu"), funnel, sep="\n", flush=True)
    lines = terminal.buffer.getvalue().decode(encoding).splitlines()
    assert max(map(len, lines)) <= 80 and "#" in lines[2].split()[-1]
