"""The code in the README and the manual runs."""

import runpy
from pathlib import Path

import pytest
from click.testing import CliRunner

from sumrule.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNER = runpy.run_path(str(ROOT / "docs" / "pages.py"))


@pytest.mark.filterwarnings("error::sumrule.SumruleWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = RUNNER["blocks"](page)
    assert 2 * len(blocks) == page.read_text(encoding="utf-8").count("```"), "A fence that would not be run."
    for language, code, line in blocks:
        if language == "stan":
            Path("block.stan").write_text("\n" * line + code, encoding="utf-8")
            result = CliRunner().invoke(app, ["check", "block.stan"])
            assert result.exit_code == 0, result.output
    RUNNER["run"](page)


def test_a_wrong_output_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```pycon\n>>> x + 1\n3\n```\n")
    with pytest.raises(AssertionError, match="Expected:\n    3\nGot:\n    2"):
        RUNNER["run"](page)
