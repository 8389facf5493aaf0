"""``sr.infer`` from end to end: answers, verdicts, bad input and Ctrl-C."""

import _thread
import runpy
import threading
from pathlib import Path

import numpy as np
import pandas
import pytest
from worked_models import LINE, MEASUREMENTS, TOSSES, coin, line, own_skill, unknown_mean

import sumrule as sr
from sumrule.diagnostics import columns
from sumrule.inference.nuts.runner import Runner

AS_WRITTEN = {"method": "nuts", "rewrite": False, "seed": 1}


def assert_mean(post, name, truth):
    assert post[name].mean() == pytest.approx(truth, abs=4 * post.summary(name)[name]["mcse_mean"])


def test_nuts_on_the_line():
    post = sr.infer(line(**LINE), **AS_WRITTEN, draws=4000, target_accept=np.float32(0.95))
    assert post.draws("a1").shape == (4, 4000)
    assert_mean(post, "a0", 0.201795)
    assert_mean(post, "a1", 1.443336)


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")  # As written it is a funnel, and may diverge.
def test_nuts_on_the_seven_scientists():
    assert_mean(sr.infer(own_skill(MEASUREMENTS), **AS_WRITTEN, draws=4000), "mu", 9.598535)


@pytest.mark.filterwarnings("ignore::sumrule.SumruleWarning")
def test_a_seed_repeats_and_chains_differ():
    first, second = (sr.infer(line(**LINE), method="nuts", seed=7).draws("a1") for _ in range(2))
    assert np.array_equal(first, second)
    assert not np.array_equal(first[0], first[1])


def test_no_rows_give_the_prior():
    assert sr.infer(unknown_mean([]), seed=1)["m"].sd() == pytest.approx(1, abs=0.08)


def test_one_healthy_chain_has_a_split_r_hat():
    post = sr.infer(unknown_mean([1.0]), **AS_WRITTEN, chains=1)
    assert post.diagnostics.ok
    assert post.summary()["m"]["r_hat"] == pytest.approx(1, abs=0.03)


def test_a_funnel_warns_and_names_its_neck():
    @sr.model
    def funnel():
        v = sr.sample("v", sr.Normal(0, 3))
        sr.sample("x", sr.Normal(0, np.exp(v / 2)), shape=70)

    with pytest.warns(sr.SumruleWarning, match="disagree on v"):
        post = sr.infer(funnel(), **AS_WRITTEN, draws=300)
    assert not post.diagnostics.ok
    assert "Do not trust" in str(post)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: line(x=[1.0, 2.0, 3.0], y=np.ones((3, 1))), sr.SumruleError, r"\(3, 1\)"),
        (lambda: coin([*TOSSES, 2]), sr.DataError, r"tosses\[10\] is 2"),
        (lambda: coin([1, 0.5]), sr.DataError, r"tosses\[1\] is 0.5"),
        (lambda: line(x=[0.1, np.nan, 0.6], y=LINE["y"]), sr.DataError, r"x\[1\] is missing"),
        (lambda: line(x=["0.1", "n.a.", "0.6"], y=LINE["y"]), sr.DataError, r"x\[1\] is 'n.a.'"),
    ],
)
def test_bad_data_is_named_with_its_line(make, error, message):
    with pytest.raises(error, match=message) as caught:
        sr.infer(make())
    assert caught.value.span.file.endswith("worked_models.py")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "NUTS"}, "Did you mean 'nuts'"),
        ({"chain": 2}, "Did you mean 'chains'"),
        ({"draws": 0}, "draws must be an integer of at least 1"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"target_accept": 80}, "between 0 and 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sr.InferenceError, match=message):
        sr.infer(coin(TOSSES), **{"method": "nuts", **options})


@pytest.mark.parametrize("seed", range(4))
def test_with_no_starting_point_the_observation_that_never_fits_is_named(seed):
    @sr.model
    def bounded(y):
        sr.sample("y", sr.Uniform(0, sr.sample("top", sr.Uniform(0, 1))), observed=y)

    with pytest.raises(sr.ModelError, match=r"y\[1\] is -inf. Its value is 2"):
        sr.infer(bounded([0.6, 2.0]), "nuts", seed=seed, rewrite=False)


def test_a_stray_word_in_a_tables_column_is_named():
    @sr.model
    def slope(table):
        sr.sample("y", sr.Normal(sr.sample("b", sr.Normal(0, 1)) * table["x"], 1), observed=table["y"])

    with pytest.raises(sr.DataError, match=r"table\['x'\]\[1\] is '-'"):
        slope(pandas.DataFrame({"x": ["1", "-"], "y": [1, 2]}))


def test_a_bad_init_is_not_blamed_on_the_data():
    with pytest.raises(sr.DataError, match=r"(?s)theta is 2.*init="):
        sr.infer(coin(TOSSES), **AS_WRITTEN, init={"theta": 2})


def test_a_constant_of_the_constraint_raises_no_alarm():
    @sr.model
    def correlations():
        factor = sr.sample("factor", sr.LKJCholesky(2, 3.0))
        sr.track("matrix", factor @ factor.T)

    post = sr.infer(correlations(), **AS_WRITTEN, target_accept=0.95)
    assert post.diagnostics.ok
    assert post.summary("matrix").to_text().count("constant") == 2


def test_a_model_without_its_data():
    with pytest.raises(sr.ModelError, match=r"Call it with its data: sr.infer\(line\(x, y\)\)"):
        sr.infer(line)


def test_warmup_is_kept_on_request_and_never_passes_for_the_posterior():
    post = sr.infer(unknown_mean([1.0]), **AS_WRITTEN, warmup=150, keep_warmup=True)
    assert post.warmup.draws("m").shape == (4, 150)
    assert "from warm-up" in post.warmup.diagnostics.problems[0]


def interrupted_at(draw, monkeypatch, **options):
    take_turn, once = Runner.take_turn, threading.Lock()

    def interrupting(runner):
        if runner.chain.draw >= draw and once.acquire(blocking=False):
            _thread.interrupt_main()
        return take_turn(runner)

    with monkeypatch.context() as patch, pytest.warns(sr.SumruleWarning, match="interrupted"):
        patch.setattr(Runner, "take_turn", interrupting)
        patch.setattr(columns, "_tabulate", None)  # Nothing that grows with the draws may delay the return.
        return sr.infer(unknown_mean([1.0]), **AS_WRITTEN, threads=1, **options)


def test_ctrl_c_keeps_the_draws_so_far(monkeypatch):
    post = interrupted_at(20_000, monkeypatch, draws=5_000_000)
    assert post.partial and not post.diagnostics.ok
    assert 1000 < post.draws("m").shape[1] < 5_000_000
    assert post["m"].mean() == pytest.approx(0.5, abs=0.1)


def test_ctrl_c_in_warmup_leaves_no_draws_and_says_so(monkeypatch):
    post = interrupted_at(0, monkeypatch, warmup=5_000_000)
    assert post.draws("m").shape == (4, 0)
    assert "(interrupted)" in str(post)
    with pytest.raises(sr.InferenceError, match="before it made any draws"):
        post["m"]


def test_the_demo_finds_the_published_dose(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"), run_name="__main__")
    rows = {row.split()[0]: row.split() for row in capsys.readouterr().out.splitlines() if row}
    assert float(rows["median_lethal_dose"][1]) == pytest.approx(10 ** (60.717 / 34.270), abs=0.1)  # The MLE.
