"""Write a file so that a full disk or a kill leaves the old one as it was."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sumrule.errors import DataError


def seal(file: Any) -> None:
    """Put a file on the disk and close it, unless that has been done."""
    if not file.closed:
        file.flush()
        os.fsync(file.fileno())
        file.close()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Any]:
    """A new file that takes the place of ``path`` only once it is whole and on the disk."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write {path}: it is not a file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            seal(file)
        os.replace(draft, target)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
