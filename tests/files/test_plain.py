import random
from pathlib import Path

from numpy.testing import assert_array_equal

from sumrule.files import delimited
from sumrule.files.plain import read_plain
from sumrule.files.request import Request

KINDS = [
    ["1", "0", "-12", "NA", ""],
    ["1.234", "-5.000", "12.500"],
    ["0.1", "-2.5e-7", '"3"', "1E5", "123456789012345.678"],
    ["Åre", '"New York"', "x1 ", "NA", "", "e"],
]
ODD = ["007", " 1", "1e999", "true", "Inf", "None", "nan", "# a", "Total", '"a,b"', 'a"b', '"a""b"', "٣", "a\n", "1,2"]


def test_the_short_cut_declines_or_agrees_with_the_full_reader(monkeypatch):
    monkeypatch.setattr(delimited, "read_plain", lambda request, text: None)
    rng, taken = random.Random(1), 0
    for case in range(4 * len(ODD)):
        kinds = rng.sample(KINDS, 3)
        rows = [[rng.choice(kind) for kind in kinds] for _ in range(4)]
        if case % 4:
            rng.choice(rows)[rng.randrange(3)] = ODD[case // 4]
        text = "\n".join(map(",".join, [[rng.choice(["a", "", '""']), '"Log b"', "c"], *rows]))
        request = Request(Path("table.csv"), rng.choice([None, ("log_b", "c"), ("c", "d")]), (), None, None, None)
        if (quick := read_plain(request, text)) is not None:
            full, taken = delimited.read_table(request, text), taken + 1
            assert list(quick) == list(full), text
            for name, values in full.items():
                assert_array_equal(quick[name], values, text, strict=True)
    assert taken >= 10
