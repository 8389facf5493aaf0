"""The command, run on files as a user runs it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import sumrule
from sumrule.cli.main import app

MODEL = """\
import sumrule as sr

@sr.model
def counts(site, hours, seen=None):
    print("tracing")
    site = sr.factor("site", site)
    rate = sr.sample("rate", sr.Gamma(20, 10), over=site)
    sr.sample("seen", sr.Poisson(rate[site] * hours), observed=seen)

if __name__ == "__main__":
    raise SystemExit("run as a script")
"""
FILES = {
    "model.py": MODEL,
    "two.py": MODEL + "\n@sr.model\ndef plain():\n    sr.track('one', 1 + 0 * sr.sample('z', sr.Normal(0, 1)))\n",
    "syntax.py": "def f(:\n",
    "typo.py": MODEL.replace("* hours", "* huors"),
    "empty.py": "",
    "good.stan": "parameters { real mu; } model { mu ~ normal(0, 1); }",
    "bad.stan": "parameters { real mu; }\nmodel { nu ~ normal(0, 1); }",
    "data.csv": "site,hours,seen,note\nfen,1,3,x\nwood,2,9,y\nfen,3,5,z\n",
    "data.json": '{"site": ["fen", "wood", "fen"], "hours": [1, 2, 3], "seen": [3, 9, 5]}',
    "fraction.csv": "site,hours,seen\nfen,1,3\nwood,2,2.5\n",
    "negative.csv": "site,hours,seen\nfen,1,3\nwood,2,-1\n",
    "gap.csv": "site,hours,seen\nfen,1,3\nwood,,2\n",
    "text.csv": "site,hours,seen\nfen,1,3\nwood,two,2\n",
    "no_hours.csv": "site,hour,seen\nfen,1,3\n",
    "no_outcome.csv": "site,hours,sen\nfen,1,3\n",
    "shape.json": '{"site": ["fen", "wood"], "hours": [1, 2], "seen": [[3], [9]]}',
    "impossible.json": '{"site": ["fen", "wood"], "hours": [1, 0], "seen": [3, 9]}',
    "broken.json": '{"site": [',
}
GAMMA = {"rate[fen]": (28, 14), "rate[wood]": (29, 12)}  # The posterior's shape and rate.


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_fit_prints_the_table_and_nothing_else():
    result = run("fit model.py --data data.csv --seed 1")
    assert result.exit_code == 0
    assert [row.split()[0] for row in result.stdout.splitlines()[1:4]] == ["mean", *GAMMA]
    assert "tracing" in result.stderr


@pytest.mark.parametrize("data", ["data.csv", "data.json"])
def test_json_holds_the_posterior(data):
    result = json.loads(run(f"fit model.py --data {data} --method nuts --seed 1 --json").stdout)
    assert (result["method"], result["ok"], result["problems"]) == ("nuts", True, [])
    for name, (shape, rate) in GAMMA.items():
        row = result["summary"][name]
        assert row["mean"] == pytest.approx(shape / rate, abs=4 * row["mcse_mean"] + 1e-9)
        assert row["sd"] == pytest.approx(shape**0.5 / rate, abs=4 * row["mcse_sd"] + 1e-9)


def test_a_model_is_chosen_by_name_and_what_is_undefined_is_null():
    summary = json.loads(run("fit two.py:plain --method nuts --seed 1 --json").stdout)["summary"]
    assert (summary["one"]["mean"], summary["one"]["r_hat"]) == (1, None)


def test_csv_holds_the_same_draws():
    result = run("fit model.py --data data.csv --method nuts --seed 1 --chains 2 --csv draws.csv --json")
    chains = []
    for file in sorted(Path().glob("draws*.csv")):
        header, *rows = (row.split(",") for row in file.read_text().splitlines() if not row.startswith("#"))
        chains.append(np.array(rows, float)[:, header.index("rate.2")])
    assert np.shape(chains) == (2, 1000)
    assert np.mean(chains) == pytest.approx(json.loads(result.stdout)["summary"]["rate[wood]"]["mean"])


def test_failed_diagnostics_give_status_3_and_are_told_once():
    result = run("fit model.py --data data.csv --method nuts --seed 1 --draws 20")
    assert result.exit_code == 3
    assert result.output.count("Do not trust") == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit model.py --data fraction.csv", ["seen[1] is 2.5", "model.py, line 8"]),
        ("fit model.py --data negative.csv", ["seen[1] is -1", "model.py, line 8"]),
        ("fit model.py --data gap.csv", ["hours[1] is missing", "model.py, line 8"]),
        ("fit model.py --data text.csv", ["hours[1] is 'two'", "model.py, line 8"]),
        ("fit model.py --data shape.json", ["seen", "(2, 1)", "model.py, line 8"]),
        ("fit model.py --data impossible.json", ["seen[1]", "9", "model.py, line 8"]),
        ("fit model.py --data no_hours.csv", ["hours", "no_hours.csv"]),
        ("fit model.py --data no_outcome.csv", ["seen", "no_outcome.csv"]),
        ("fit model.py --data broken.json --json", ["broken.json"]),
        ("fit model.py --data absent.csv", ["Cannot read absent.csv"]),
        ("fit model.py --data data.csv --csv absent/draws.csv", ["no folder absent"]),
        ("fit model.py", ["needs site, hours", "--data"]),
        ("fit absent.py", ["Cannot read absent.py"]),
        ("fit data.csv", ["Cannot tell the language"]),
        ("fit empty.py", ["has no model"]),
        ("fit two.py", ["several models: counts, plain"]),
        ("fit two.py:plan", ["Did you mean 'plain'"]),
        ("fit syntax.py", ["SyntaxError", "syntax.py, line 1"]),
        ("fit typo.py --data data.csv", ["NameError", "huors", "typo.py, line 8"]),
        ("check bad.stan", ["nu", "bad.stan, line 2"]),
        ("check model.py", ["not a Stan program"]),
    ],
)
def test_bad_input_gives_status_1_and_words(line, words):
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert "Traceback" not in result.stderr and "fault in sumrule" not in result.stderr


@pytest.mark.parametrize("options", ["--method gibbs", "--draws 0", "--seed x", "--colour", "--target-accept 1"])
def test_bad_usage_gives_status_2(options):
    assert run(f"fit model.py --data data.csv {options}").exit_code == 2


def test_check_accepts_a_valid_program():
    assert run("check good.stan").exit_code == 0


ANNOUNCE = """
import sys
from sumrule.inference.nuts.runner import Runner

def announcing(runner, take_turn=Runner.take_turn):
    if runner.chain.draw > 2000:
        Runner.take_turn = take_turn
        print("sampling", flush=True)
    return take_turn(runner)

Runner.take_turn = announcing
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_prints_the_draws_so_far():
    Path("slow.py").write_text(MODEL + ANNOUNCE)
    line = "-m sumrule fit slow.py --data data.json --method nuts --chains 1 --draws 20000000 --json"
    with subprocess.Popen(
        [sys.executable, *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(Path(sumrule.__file__).parents[1])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits it ignored.
    ) as process:
        assert "sampling\n" in iter(process.stderr.readline, "")
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    result = json.loads(output)
    assert (process.returncode, result["ok"], errors) == (3, False, "")
    assert "interrupted" in result["problems"][0]
    assert result["summary"]["rate[fen]"]["mean"] == pytest.approx(2, abs=0.1)
