"""Run the code on a page of the manual. As a script, draw the tutorial's pictures by running its pages."""

import contextlib
import doctest
import re
import shutil
import tempfile
from pathlib import Path

DOCS = Path(__file__).resolve().parent
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"// (\w+\.stan)\n")


def blocks(page):
    """Each fenced block's language and text, and how many lines come before it."""
    text = page.read_text(encoding="utf-8")
    return [(match[1], match[2], text.count("\n", 0, match.start(2))) for match in FENCE.finditer(text)]


def run(page):
    """Run a page's Python in one namespace, in the working folder. A block with ``>>>`` must print what it shows.

    A Stan block that opens with ``// name.stan`` is written to that file.
    """
    namespace = {"__name__": "__main__"}
    for language, code, line in blocks(page):
        if language == "stan" and (named := FILE_NAME.match(code)):
            Path(named[1]).write_text(code, encoding="utf-8")
        elif language in ("python", "pycon") and code.startswith(">>> "):
            test, failures = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line), []
            test.globs = namespace
            doctest.DocTestRunner(verbose=False).run(test, out=failures.append, clear_globs=False)
            assert not failures, "\n".join(failures)
        elif language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), namespace)


if __name__ == "__main__":
    import matplotlib

    matplotlib.rcParams["savefig.dpi"] = 72
    for page in sorted((DOCS / "tutorial").glob("*.md")):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            run(page)
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, DOCS / "pictures")
