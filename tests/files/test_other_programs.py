"""One small table, as other programs and people write it."""

import gzip

import numpy as np
import pandas as pd
import pytest

from sumrule.errors import DataError

FRAME = pd.DataFrame({"x": [-1.5, 2.5], "y": [2, 3]})
SAME = {
    "unused accents.csv": "Température\nx,y,note\n-1.5,2,café\n2.5,3,b\n".encode("cp1252"),
    "joined.csv": "x,y\n-1.5,2\nx,y\n2.5,3\n",
    "dos.csv": "x,y\r\n-1.5,2\r\n2.5,3\r\n\x1a",
    "typeset.csv": "x,y\n\N{EN DASH}1.5,2\n2.5,3\n",
    "markdown.txt": "| x | y |\n|---:|---|\n| -1.5 | 2 |\n| 2.5 | 3 |\n",
    "spaces.csv": "x y\n-1.5 2\n2.5 3\n",
    "spaces and decimal commas.dat": "x y\n-1,5 2\n2,5 3\n",
    "row names.csv": '"x","y"\n"1",-1.5,2\n"2",2.5,3\n',
    "packed.csv.gz": gzip.compress(b"x,y\n-1.5,2\n2.5,3\n"),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "spaced.jsonl": FRAME.to_json(orient="records", lines=True).replace("\n", "\n  \n"),
    **{f"{layout}.json": FRAME.to_json(orient=layout) for layout in ("split", "index", "table")},
    "shuffled.json": '{"x": {"0": -1.5, "5": 2.5}, "y": {"5": 3, "0": 2}}',
    "dput.R": 'structure(list(x = c(-1.5, 2.5), y = 2:3), problems = <pointer: 0x55d5>, class = "data.frame")',
}
REFUSED = {
    "accents.csv": ("x,y\ncafé,2\n".encode("cp1252"), "option encoding"),
    "aligned with tabs.txt": ("x\ty\n1.5\t\t2\n2.5\t\t3\n", "3 cells"),
    "bare commas.csv": ("x,y\n1,2,5\n2,3,5\n", "3 cells"),
    "means.csv": ("g,x,y\na,1,2\nb,3,4\nMean,2,3\n", "not an observation"),
    "sums.csv": ("g,x,y\na,1,2\nb,3,4\nc,3.5,4\n,7.5,10\n", "sum of the others"),
    "cut.csv.gz": (SAME["packed.csv.gz"][:-9], "Cannot read"),
    "bugs.R": ("list(x = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)))", "row-major"),
}


@pytest.mark.parametrize("name", SAME)
def test_it_gives_the_same_values(read, name):
    assert {key: column.tolist() for key, column in read(SAME[name], ["x", "y"], name).items()} == FRAME.to_dict("list")


@pytest.mark.parametrize("name", REFUSED)
def test_what_would_be_misread_is_refused(read, name):
    with pytest.raises(DataError, match=REFUSED[name][1]):
        read(REFUSED[name][0], ["x", "y"], name)


def test_other_words_for_a_gap(read):
    np.testing.assert_equal(read("x\n1\n?\n\\N\nmissing\n")["x"], [1, np.nan, np.nan, np.nan])


def test_a_last_row_that_is_a_sum_by_chance_is_kept(read):
    assert read("x,y\n1,1\n2,2\n3,3\n6,6\n")["x"].tolist() == [1, 2, 3, 6]
