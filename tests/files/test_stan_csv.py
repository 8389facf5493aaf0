import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sumrule.errors import DataError
from sumrule.files import SamplerSettings, write_stan_csv


def test_draws_come_back_exactly_under_stans_names(tmp_path):
    rng = np.random.default_rng(0)
    draws = {"mu": rng.normal(size=(2, 5)), "a": rng.normal(size=(2, 5, 2, 3)), "none": np.zeros((2, 5, 0))}
    draws["mu"][1, :3] = np.nan, -np.inf, 5e-324
    stats = {"divergent__": rng.random((2, 5)) < 0.5, "stepsize__": [[0.5], [0.25]]}
    settings = SamplerSettings(seed=7, inverse_metric=[[1, 2], [3, 4]])

    paths = write_stan_csv(tmp_path / "draws.csv", draws, stats, settings)

    assert [path.name for path in paths] == ["draws_1.csv", "draws_2.csv"]
    table = pd.read_csv(paths[1], comment="#", converters={"mu": float, "a.2.1": float})
    assert " ".join(table) == (
        "lp__ accept_stat__ stepsize__ treedepth__ n_leapfrog__ divergent__ energy__ "
        "mu a.1.1 a.2.1 a.1.2 a.2.2 a.1.3 a.2.3"
    )
    assert_array_equal(table["mu"], draws["mu"][1])
    assert_array_equal(table["a.2.1"], draws["a"][1, :, 1, 0])
    assert_array_equal(table["divergent__"], stats["divergent__"][1].astype(int), strict=True)
    lines = [line.strip("# ") for line in paths[1].read_text().splitlines()]
    assert {"method = sample", "num_samples = 5", "id = 2", "seed = 7", "Step size = 0.25", "3.0, 4.0"} <= set(lines)
    assert json.loads((tmp_path / "draws_2_config.json").read_text())["output"]["file"] == "draws_2.csv"
    assert json.loads((tmp_path / "draws_2_metric.json").read_text())["inv_metric"] == [3, 4]


def test_one_chain_keeps_the_path_and_names_stay_plain(tmp_path):
    draws = {"=a,b": [[1]], "t.2": [[[1, 2]]]}
    assert write_stan_csv(tmp_path / "draws.csv", draws) == [tmp_path / "draws.csv"]
    assert list(pd.read_csv(tmp_path / "draws.csv", comment="#"))[7:] == ["_a_b", "t:2.1", "t:2.2"]


def test_absent_folder(tmp_path):
    with pytest.raises(DataError, match="Cannot write"):
        write_stan_csv(tmp_path / "absent" / "draws.csv", {"mu": [[1.0]]})
