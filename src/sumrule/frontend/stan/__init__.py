"""The Stan front end: syntax, type checking and lowering."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sumrule.errors import ModelError

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering import StanModel

Location = str | os.PathLike[str]


def from_stan(
    path: Location | None = None,
    data: Any = None,
    *,
    code: str | None = None,
    include_paths: Location | Iterable[Location] = (),
    seed: int = 0,
) -> "StanModel":
    """A Stan program, from a file or as ``code``, bound to its data.

    ``data`` is a mapping, a data frame, or the path of a file. ``seed`` fixes the random numbers of transformed
    data, which all chains share.

    >>> model = from_stan(code="data { int n; } parameters { vector[n] x; } model { x ~ std_normal(); }", data={"n": 3})
    >>> model.dim
    3
    """
    from sumrule.frontend.stan import checker, lowering  # The parser takes time to import.

    if (path is None) == (code is None):
        raise ModelError("from_stan takes either the path of a program or code=, and not both.")
    if code is not None and not isinstance(code, str):
        raise ModelError(f"code= must be the text of a program, not {type(code).__name__}.")
    folders = [include_paths] if isinstance(include_paths, str | os.PathLike) else include_paths or ()
    text, file = (code or "", "<stan>") if path is None else (read_program(path), str(path))
    program = checker.check(text, file, folders)
    caution = lowering.warn_of_integer_division(program)
    model = lowering.StanModel(program, data, "model" if path is None else Path(path).stem, seed)
    model.caution = caution
    return model


def read_program(path: Location) -> str:
    from sumrule.frontend.stan.syntax.lexer import source_text

    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"The path of a program cannot be {type(path).__name__}.", hint="Pass data as data=.")
    try:
        return source_text(Path(path))
    except (OSError, ValueError) as error:
        if "{" in str(path):
            raise ModelError("This is the text of a program, not its path.", hint="Pass it as code=.") from None
        raise ModelError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
