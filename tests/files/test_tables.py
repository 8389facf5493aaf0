import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sumrule.errors import DataError
from sumrule.files import read_data

CLEAN = "town,log_dose,n\nÅre,1234.5,3\nNew York,-0.25,1200\nÅre,,7\n"
EXPECTED = {
    "town": np.array(["Åre", "New York", "Åre"], dtype=object),
    "log_dose": np.array([1234.5, -0.25, np.nan]),
    "n": np.array([3, 1200, 7]),
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234").replace("1200", "1 200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Doses\n\n" + CLEAN,
    "title with a comma": "Doses, 2024\n\n" + GERMAN,
    "padded title": "Doses,,\n,,\n" + CLEAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "comments": "# From: a, b, c\n" + CLEAN.replace("3\n", "3\n# checked\n"),
    "notes": CLEAN + "\nSource: a survey\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("New York,-0.25", '"New York", "-0.25"'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "row numbers": ',town,log_dose,n\n0,Åre,1234.5,3\n1,"New York",-0.25,1200\n2,Åre,NA,7\n',
    "accents apart": CLEAN.replace("Å", "A\u030a", 1),
    "other spellings": CLEAN.replace("-0.25", "\u22122.5E-1").replace(",,7", ",#N/A,7.0"),
}


def assert_same(values, expected):
    assert values.keys() == expected.keys()
    for name, value in values.items():
        assert_array_equal(value, expected[name], strict=True)


@pytest.mark.parametrize("wanted", [None, list(EXPECTED)], ids=["all", "wanted"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_any_way_of_saving_gives_the_same_values(read, way, wanted):
    assert_same(read(SAVED_AS[way], wanted), EXPECTED)


def test_space_separated_text_from_r(read):
    text = '"town" "log_dose" "n"\n"1" "Åre"  1234.5 3\n"2" "New York" -0.25 1200\n"3" "Åre" NA 7\n'
    assert_same(read(text, name="data.txt"), EXPECTED)


def test_names_bind_whatever_their_case_and_spacing(read):
    text = CLEAN.replace("town,log_dose,n", "Site,Values,\n TOWN ,Log Dose,N")
    assert_same(read(text, [*EXPECTED, "absent"]), EXPECTED)


def test_wanted_names_tell_the_header_from_a_title_that_looks_like_one(read):
    assert_same(read("Doses, Sweden, 2024\n" + GERMAN, EXPECTED), EXPECTED)


@pytest.mark.parametrize("wanted", [None, ["x", "y"]])
@pytest.mark.parametrize(("name", "delimiter"), [("data.csv", ","), ("data.txt", " ")])
def test_numpy_savetxt(tmp_path, name, delimiter, wanted):
    np.savetxt(tmp_path / name, [[1, 0.5], [2, 0.1]], delimiter=delimiter, header=f"x{delimiter}y")
    assert_same(read_data(tmp_path / name, wanted), {"x": np.array([1, 2]), "y": np.array([0.5, 0.1])})


def test_exact_names_come_first(read):
    assert_same(read("N,n\n1,2\n", ["n", "N"]), {"n": np.array([2]), "N": np.array([1])})
    assert list(read("N,x\n1,2\n", ["n", "N"])) == ["N"]


def test_unwanted_columns_may_be_faulty(read):
    assert_same(read("x,y,y\n1,1.5,2\n2,oops,3\n", ["x"]), {"x": np.array([1, 2])})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("007 12", np.array(["007", "12"], dtype=object)),
        ("1 2 X", np.array(["1", "2", "X"], dtype=object)),
        ("None NA 'a b'", np.array(["None", None, "'a", "b'"], dtype=object)),
        ("#1 #2", np.array(["#1", "#2"], dtype=object)),
        ("TRUE false", np.array([True, False])),
        ("TRUE NA", np.array([1, np.nan])),
        ("1 . -Inf", np.array([1, np.nan, -np.inf])),
        ("NA NA", np.array([np.nan, np.nan])),
        ("1.234 5.678", np.array([1.234, 5.678])),
        ("9007199254740993 1", np.array([9007199254740993, 1])),
        ("12345678901234567890123 1", np.array(["12345678901234567890123", "1"], dtype=object)),
        ("2024-01-02 2024-01-03", np.array(["2024-01-02", "2024-01-03"], dtype=object)),
        ("", np.array([], dtype=np.int64)),
    ],
)
def test_column_types(read, cells, expected):
    assert_array_equal(read("x,k\n" + "".join(f"{cell},1\n" for cell in cells.split()))["x"], expected, strict=True)


def test_floats_are_read_exactly_and_in_order(read):
    x = np.random.default_rng(1).standard_cauchy(150_000) ** 9
    lines = (f"{value!r},{value:+.17e},g{row}\n" for row, value in enumerate(x.tolist()))
    values = read("plain,signed,label\n" + "".join(lines))
    assert_array_equal(values["plain"], x)
    assert_array_equal(values["signed"], x)
    assert values["label"].tolist() == [f"g{row}" for row in range(len(x))]


def test_a_label_typed_in_two_ways_is_one_label(read):
    cells = ["O\u2019Brien", "O'Brien", "18\u201324", "Co\u200bok", "Cook"]
    assert read("\n".join(["g", *cells]))["g"].tolist() == ["O'Brien", "O'Brien", "18\u201324", "Cook", "Cook"]


def test_stages_and_doses_are_labels(read):
    values = read("stage,dose\n1,0.5 mg\n2,1 mg\n2a,1 mg\n")
    assert (values["stage"].tolist(), values["dose"].tolist()) == (["1", "2", "2a"], ["0.5 mg", "1 mg", "1 mg"])


def test_a_quoted_gap_in_a_lone_column_is_kept(read):
    assert_array_equal(read('y\n1\n""\n3\n\n')["y"], [1, np.nan, 3])


@pytest.mark.parametrize(
    ("text", "wanted", "line", "words"),
    [
        ("x;y\n1;2\n1.234;3\n", None, 3, ["'1.234'", "decimal"]),
        ('x,y\n"1,234",3\n', None, 2, ["'1,234'", "decimal"]),
        ("x;y\n1,5;1\n2,5;1\n3.5;1\n", None, 4, ["'3.5'", "decimal mark"]),
        ('T\n\nx,y\n1.5,"a\nb"\n\n2.5,c\nabout 3,d\n', None, 8, ["'x'", "'about 3'"]),
        ("x,y\n3,1\n14 kg,1\n8,1\n", None, 3, ["'14 kg'", "unit"]),
        ("x,y\n3,1\n8,1\n14%,1\n", None, 4, ["'14%'", "unit"]),
        ("x,y\n$3,1\n8,1\n14,1\n", None, 2, ["'$3'", "unit"]),
        ("x,y\n1,1\n#DIV/0!,1\n", None, 3, ["#DIV/0!"]),
        ("x,y\n1,2\n3,4,5\n6,7,8\n9,9,9\n", None, 3, ["3 cells", "delimiter"]),
        ("x,y,z\n1,2,3\n4,5\n", None, 3, ["2 cells"]),
        ("x\n1,5\n2,5\n", ["x"], 2, ["2 cells", "delimiter"]),
        ("y\n1\n\n2\n", None, 3, ["NA"]),
        ("1,2\n3,4\n", None, 1, ["names"]),
        ("g,y\na,1\nb,2\nTotal,3\n", ["y"], 4, ["totals"]),
        (CLEAN.encode("cp1252"), None, 2, ["encoding", "0xc5"]),
    ],
)
def test_faults_name_their_line(read, text, wanted, line, words):
    with pytest.raises(DataError) as caught:
        read(text, wanted)
    assert caught.value.span.line == line
    assert all(word in str(caught.value) for word in words)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,x\n1,2\n", {}, "more than once"),
        ("Dose,DOSE\n1,2\n", {"wanted": ["dose"]}, "'Dose', 'DOSE'"),
        ("Ab,k\n1,2\n", {"wanted": ["ab", "AB"]}, "'ab' or 'AB'"),
        ("a,b\n1,2\n", {"wanted": ["x", "y"]}, "no 'x' or 'y'. It has 'a', 'b'"),
        ("x,flor\n1,2\n", {"wanted": ["x", "floor"], "required": ["floor"]}, "Did you mean 'flor'"),
        ('x,y\n1,"open\n2,b\n', {}, "quote"),
        ("x,y\n" + "1,2\n" * 300 + "1,2,3,4,5\n", {}, "302"),
        ('"x y\n1 2\n', {"name": "data.txt"}, "quote"),
        ("", {}, "empty"),
        (CLEAN, {"decimal": ";"}, "decimal"),
        (CLEAN, {"delimiter": "ab"}, "delimiter"),
        (CLEAN, {"encoding": "nonesuch"}, "nonesuch"),
        (CLEAN, {"name": "data.doc"}, "format"),
        (CLEAN, {"name": "data.xlsx"}, "workbook"),
        (CLEAN, {"name": "data.parquet"}, "Cannot read"),
    ],
)
def test_other_faults(read, text, options, message):
    with pytest.raises(DataError, match=message):
        read(text, **options)


@pytest.mark.parametrize("suffix", ["csv", "json", "R", "xlsx", "parquet"])
def test_absent_file(tmp_path, suffix):
    with pytest.raises(DataError, match="No such file"):
        read_data(tmp_path / f"absent.{suffix}")


def test_options_settle_what_is_ambiguous(read):
    assert read("x;y\n1.234;3\n", decimal=",")["x"] == 1234
    assert read("x;y\n1.234;3\n", decimal=".")["x"] == 1.234
    assert read("x\n1,5\n", delimiter=";")["x"] == 1.5
    assert_same(read(CLEAN.encode("cp1252"), encoding="cp1252"), EXPECTED)


def test_parquet(tmp_path):
    path = tmp_path / "it's [1]*.parquet"
    extra = {"N": [True, False, True], "k": [1, None, 3], "g": ["01", None, "2"]}
    with path.open("wb") as file:
        pl.DataFrame({name: column.tolist() for name, column in EXPECTED.items()} | extra).write_parquet(file)
    typed = {"N": np.array(extra["N"]), "k": np.array([1, np.nan, 3]), "g": np.array(extra["g"], dtype=object)}
    assert_same(read_data(path), EXPECTED | typed)


def test_workbook_is_read_from_the_sheet_with_the_names(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [
        ["Doses"],
        [],
        ["Town", "Log dose", "n"],
        ["Åre", 1234.5, 3],
        ["New York", -0.25, 1200],
        ["Åre", None, 7],
    ]:
        sheet.append([None, *row])
    book.save(tmp_path / "data.xlsx")
    assert_same(read_data(tmp_path / "data.xlsx", EXPECTED), EXPECTED)


def test_heavy_packages_are_imported_only_when_needed(tmp_path, pytestconfig):
    (tmp_path / "data.json").write_text('{"y": [1]}')
    (tmp_path / "data.csv").write_text("y,g\n1,a\n")
    script = f"""
import sys
sys.path.insert(0, {str(pytestconfig.rootpath / "src")!r})
from sumrule.files import read_data
read_data("data.json")
assert "duckdb" not in sys.modules
read_data("data.csv")
assert "pandas" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 0
