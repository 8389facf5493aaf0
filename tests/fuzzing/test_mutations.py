"""Short, seeded runs of the fuzzers."""

import pytest
from fuzzing.targets import TARGETS, attempt


@pytest.mark.parametrize("name", TARGETS)
def test_only_our_own_errors_come_out(name, tmp_path):
    assert {attempt(name, seed, tmp_path) for seed in range(150)} == {True, False}
