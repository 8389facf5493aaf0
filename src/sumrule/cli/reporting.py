"""Keep stdout for the result, and tell every failure in words."""

import contextlib
import sys
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

from sumrule.cli.loading import USER_MODULE
from sumrule.errors import ModelError, Span, SumruleError

BAD_INPUT = 1
DIAGNOSTICS_FAILED = 3


@contextlib.contextmanager
def reported() -> Iterator[None]:
    """Inside, whatever is printed goes to stderr, and an exception ends the command with ``BAD_INPUT``."""
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            yield
        except (Exception, SystemExit) as error:
            print(f"Error: {_explained(error)}")
            raise SystemExit(BAD_INPUT) from None


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _explained(error: BaseException) -> SumruleError:
    if isinstance(error, SumruleError):
        return error
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename:
        return ModelError(
            f"{kind}: {error.msg}", Span(error.filename, error.lineno or 1, error.offset or 0, error.text)
        )
    message = f"{kind}: {error}".removesuffix(": ")
    frames = list(traceback.walk_tb(error.__traceback__))
    for frame, line in reversed(frames):
        if frame.f_globals.get("__name__") == USER_MODULE:
            return ModelError(message, Span(frame.f_code.co_filename, line))
    if isinstance(error, MemoryError):
        return SumruleError(f"There is not enough memory. {error}".strip(), hint="Ask for fewer draws or chains.")
    if isinstance(error, OSError | SyntaxError):
        return SumruleError(message)
    frame, line = frames[-1]
    return SumruleError(message, Span(frame.f_code.co_filename, line), "This is a fault in sumrule: please report it.")
