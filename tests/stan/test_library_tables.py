"""What the checker accepts, what the library builds and what the manual lists are one set of names."""

import re
from pathlib import Path

from sumrule.frontend.stan.library import IMPLEMENTATIONS
from sumrule.frontend.stan.signatures import BUILT_INS
from sumrule.frontend.stan.signatures.unbuilt import FEATURE_OF


def test_every_signature_has_an_implementation():
    assert {*IMPLEMENTATIONS, "target"} == set(BUILT_INS)
    assert not FEATURE_OF.keys() & BUILT_INS


def test_the_manual_lists_what_is_refused():
    manual = (Path(__file__).parents[2] / "docs" / "stan-functions.md").read_text()
    assert re.findall(r"`(\w+)`", manual.partition("## Not supported")[2]) == list(FEATURE_OF)
