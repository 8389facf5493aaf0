import json
import random
from contextlib import suppress

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from sumrule.errors import DataError


def labels(*cells):
    return np.array(cells, dtype=object)


CASES = [  # JSON, R, the value
    ("3", "3L", 3),
    ("-2.5e-1", "- 2.5e-1", -0.25),
    ('"-inf"', "-Inf", -inf),
    ("null", "NA", nan),
    ("true", "TRUE", True),
    ('"a\\u00e9"', '"a\\u00e9"', "aé"),
    ("[3]", "c(3)", np.array([3])),
    ("[]", "integer(0)", np.zeros(0, dtype=np.int64)),
    ("[[], []]", "structure(double(0), .Dim = c(2, 0))", np.zeros((2, 0), dtype=np.int64)),
    ("[1.0, 1e5]", "c(1, 1e+05)", np.array([1, 100000])),
    ("[2, 1, 0, -1, 7]", "c(2:-1, # seven\n 7L)", np.array([2, 1, 0, -1, 7])),
    ("[9007199254740993, 1]", "c(9007199254740993, 1L)", np.array([9007199254740993, 1])),
    ("[100000000000000000000, 1]", "c(1e20, 1)", np.array([1e20, 1])),
    (
        '[1, null, "NA", "NaN", "+Inf", -Infinity]',
        "c(1, NA, NA_real_, NaN, Inf, -Inf)",
        np.array([1, nan, nan, nan, inf, -inf]),
    ),
    ("[true, false]", "c(a = TRUE, `b c` = F)", np.array([True, False])),
    ("[true, null]", "c(TRUE, NA)", np.array([1, nan])),
    ('["01", null, "a)#"]', "c('01', NA, \"a)#\")", labels("01", None, "a)#")),
    ('["b", "a"]', 'structure(2:1, levels = c("a", "b"), class = "factor")', labels("b", "a")),
    ('["1.5", "n/a", 2]', 'c("1.5", "", 2)', np.array([1.5, nan, 2])),
    ('[1, "X"]', 'c(1, "X")', labels("1", "X")),
    ("[[1, 3, 5], [2, 4, 6]]", "structure(1:6, dim = 2:3)", np.array([[1, 3, 5], [2, 4, 6]])),
    (
        "[[[1, 5], [3, 7]], [[2, 6], [4, 8.5]]]",
        'structure(c(1, 2, 3, 4,\n5, 6, 7, 8.5), .Dim = c(2L, 2L, 2L), .Dimnames = list(NULL, c("a", "b"), NULL))',
        np.array([[[1, 5], [3, 7]], [[2, 6], [4, 8.5]]]),
    ),
]


@pytest.mark.parametrize(("in_json", "in_r", "expected"), CASES)
def test_values(read, in_json, in_r, expected):
    from_json = read(f'\ufeff{{"x": {in_json}}}', name="data.json")["x"]
    from_r = read(f'# Data\r\nn = 1; "x" <-\r\n{in_r}\r\nk <- 2', name="model.data.R")["x"]
    for value in (from_json, from_r):
        assert type(value) is type(expected)
        assert_array_equal(value, expected, strict=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("records.json", '[{"X": 1, "y": 2.5}, {"X": 2}]'),
        ("pandas.json", '{"x": {"0": 1, "1": 2}, "y": {"0": 2.5, "1": null}, "about": {"by": "me"}}'),
        ("list.R", "data <- list(x = 1:2, y = c(2.5, NA))"),
        ("frame.R", 'd <- structure(list(x = 1:2, y = c(2.5, NA)), class = "data.frame", row.names = c(NA, -2L))'),
    ],
)
def test_tables(read, name, text):
    values = read(text, ["x", "y"], name)
    assert_array_equal(values["x"], np.array([1, 2]), strict=True)
    assert_array_equal(values["y"], [2.5, nan])


def test_tuples(read):
    values = read('{"t": {"2": [1.5], "1": 4}, "a": [{"1": 1, "2": 2}, {"1": 3, "2": 4}]}', name="data.json")
    assert values["t"] == (4, [1.5])
    assert values["a"].shape == (2,)
    assert values["a"].tolist() == [(1, 2), (3, 4)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"x": [1,\n 2 3]}', "line 2, column 4"),
        ("a.json", '{"x": 1, "x": 2}', "'x' is given more than once"),
        ("a.json", '{"x": [[1, 2], [3]]}', r"x\[2\] is a list of 1"),
        ("a.json", '{"x": [[1.5, 2], ["?", 3]]}', r"x\[2, 1\] is '\?'"),
        ("a.json", '{"x": {"a": 1}}', "the key 'a'"),
        ("a.json", "[1, 2]", "does not name"),
        pytest.param("a.json", "[" * 200_000, "nested too deeply", id="deep json"),
        pytest.param("a.R", "x <- " + "c(" * 5000, "nested too deeply", id="deep r"),
        ("a.R", "x <- c(1,\n 2 3)", "line 2, column 4"),
        ("a.R", "x <- 1\nx <- 2", "more than once"),
        ("a.R", "x <- 1 + 2", "Expected an assignment"),
        ("a.R", "x <- rnorm(3)", "'rnorm' is R code"),
        ("a.R", "x <- 1:1e12", "20,000,000"),
        ("a.R", "x <- list(1, 2)", "name"),
        ("a.R", "x <- structure(1:5, .Dim = c(2, 3))", "5 values do not fill"),
    ],
)
def test_faults(read, name, text, message):
    with pytest.raises(DataError, match=message):
        read(text, name=name)


@pytest.mark.parametrize(("name", "template", "column"), [("a.json", '{{"x": {}}}', 0), ("a.R", "x <- {}", 1)])
def test_damaged_files_raise_only_data_errors(read, name, template, column):
    rng = random.Random(0)
    sources = [case[column] for case in CASES]
    outcomes = []
    for _ in range(2000):
        text, donor = rng.choices(sources, k=2)
        start, end = sorted(rng.choices(range(len(text) + 1), k=2))
        with suppress(DataError):
            outcomes.append(
                read(template.format(text[:start] + donor[rng.randrange(len(donor)) :] + text[end:]), name=name)
            )
    assert 0 < len(outcomes) < 2000


def test_floats_are_read_exactly(read):
    x = np.random.default_rng(2).standard_cauchy((50, 20)) ** 9
    in_r = f"x <- structure(c({', '.join(map(repr, x.ravel('F').tolist()))}), .Dim = c(50, 20))"
    assert_array_equal(read(in_r, name="a.rdump")["x"], x)
    assert_array_equal(read(json.dumps({"x": x.tolist()}), name="a.json")["x"], x)
