import runpy
from pathlib import Path

import pytest
from pytest import approx

EXPECTED = {
    "ab_test": lambda found: found["decision"].best == "switch",
    "counties": lambda found: found["houses"]["y"].sd()[1] > 1.3 * found["houses"]["y"].sd()[0],
    "local_level": lambda found: found["future"]["y"].mean() == approx([16.449] * 12, abs=0.06),  # By a Kalman filter.
    "survival": lambda found: found["post"]["effect"].mean() == approx(1.3, abs=0.1),
    "change_point": lambda found: abs(found["post"]["change"].mode() - 1990) <= 1,
    "diagnosis": lambda found: found["decision"].best == "battery",
    "mixture": lambda found: found["post"]["centre"].mean() == approx([2.0, 4.3], abs=0.1),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_example(name):
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
    assert found["post"].diagnostics.ok
    assert EXPECTED[name](found)
