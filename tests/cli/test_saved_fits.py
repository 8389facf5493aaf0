"""The commands that start from a saved fit."""

import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from pytest import approx

import sumrule as sr
from sumrule.cli.main import app

FILES = {
    "models.py": """\
import sumrule as sr

@sr.model
def apart(site, hours, seen=None):
    site = sr.factor("site", site)
    rate = sr.sample("rate", sr.Gamma(20, 10), over=site)
    sr.sample("seen", sr.Poisson(rate[site] * hours), observed=seen)

@sr.model
def pooled(site, hours, seen=None):
    sr.sample("seen", sr.Poisson(sr.sample("rate", sr.Gamma(20, 10)) * hours), observed=seen)
""",
    "pooled.stan": """\
data { int N; vector[N] hours; array[N] int seen; real planned; }
parameters { real<lower=0> rate; }
model { rate ~ gamma(20, 10); seen ~ poisson(rate * hours); }
generated quantities { int next = poisson_rng(rate * planned); }
""",
    "data.csv": "site,hours,seen\nfen,1,3\nwood,2,6\nfen,3,5\n",
    "data.json": '{"N": 3, "hours": [1, 2, 3], "seen": [3, 6, 5], "planned": 1}',
    "more.csv": "site,hours,seen\nwood,4,7\nbog,1,2\n",
    "more.json": '{"N": 1, "hours": [5], "seen": [4]}',
    "new.csv": "hours,site\n7,fen\n",
    "new.json": '{"planned": 8}',
    "slips.csv": "hrs,site\n7,fen\n7,Fen\n7,fen\n",
    "other.csv": "a,b\n1,2\n",
}


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def means(line):
    return {name: row["mean"] for name, row in json.loads(run(f"{line} --json").stdout)["summary"].items()}


@pytest.fixture(scope="module", autouse=True)
def printed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("fits"))
        patch.setattr(sys, "path", list(sys.path))
        for name, text in FILES.items():
            Path(name).write_text(text)
        fits = {name: f"models.py:{name} --data data.csv" for name in ("apart", "pooled")}
        fits["stan"] = "pooled.stan --data data.json"
        yield {name: run(f"fit {words} --seed 1 --output {name}.fit").stdout for name, words in fits.items()}


def test_summary_prints_what_fit_printed(printed):
    for name, text in printed.items():
        assert "rate" in text and run(f"summary {name}.fit").stdout == text
    assert means("summary apart.fit") == approx({"rate[fen]": 28 / 14, "rate[wood]": 26 / 12})


def test_compare_needs_no_models():
    found = json.loads(run("compare apart.fit pooled.fit stan.fit --json").stdout)
    models = found["models"]
    assert found["ok"] and found["best"] == next(iter(models)) and models[found["best"]]["difference"] == 0
    assert models["stan"]["probability"] == approx(models["pooled"]["probability"])
    assert models["stan"]["elpd"] == approx(models["pooled"]["elpd"], abs=0.05)
    assert "each one level of site" in run("compare apart.fit pooled.fit --by site --model models.py").stdout


def test_predict():
    assert means("predict apart.fit --data new.csv --model models.py --seed 1") == approx({"seen[0]": 14}, abs=0.3)
    predicted = means("predict stan.fit --data new.json --seed 1 --output next.fit")
    assert predicted["next"] == approx(17, abs=0.3) and "rate" not in predicted
    assert means("summary next.fit") == approx(predicted | {"rate": 34 / 16})


def test_predict_tells_of_new_levels_and_absent_columns():
    told = run("predict apart.fit --data slips.csv --model models.py").stderr
    assert "New levels of site" in told and ": Fen." in told and "The file has no hours, so" in told


def test_a_table_gives_a_stan_fit_its_number_of_rows():
    assert means("update stan.fit --data more.csv --output refit.fit")["rate"] == approx(29 / 15)


def test_update():
    expected = {"rate[fen]": 2, "rate[wood]": 33 / 16, "rate[bog]": 2}
    assert means("update apart.fit --data more.csv --model models.py --output later.fit") == approx(expected)
    assert means("summary later.fit") == approx(expected)
    assert means("predict later.fit --data new.csv --model models.py --seed 1") == approx({"seen[0]": 14}, abs=0.3)
    assert "replace the fitted data" in run("update stan.fit --data more.json --output refit.fit").stderr
    assert sr.load("refit.fit")["rate"].mean() == approx(24 / 15)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("summary data.csv", 1, "data.csv is not a saved fit"),
        ("summary none.fit", 1, "Cannot read none.fit"),
        ("predict apart.fit --data new.csv", 1, "--model FILE.py"),
        ("predict apart.fit --data new.csv --model models.py:pooled", 1, "pooled is not the model that apart.fit"),
        ("predict stan.fit --model models.py:pooled", 1, "not the fit of a Python model"),
        ("predict stan.fit --data other.csv", 1, "other.csv has no 'N'"),
        ("update stan.fit --data more.json --output no/where.fit", 1, "there is no folder no"),
        ("update stan.fit --data more.json", 2, "--output"),
        ("compare apart.fit", 2, "at least two"),
        ("compare apart.fit pooled.fit --by site", 1, "apart: This needs the Python model apart"),
    ],
)
def test_bad_input(line, status, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
