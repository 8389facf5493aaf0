"""Object code and parser tables on disk. A file is replaced whole and carries a checksum; any fault is only a miss."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

import platformdirs

MOST_FILES, MOST_BYTES = 2000, 2**28
_KEY_LENGTH = 40


def folder() -> Path:
    return Path(os.environ.get("SUMRULE_CACHE") or platformdirs.user_cache_dir("sumrule"))


def fetch(description: str, make: Callable[[], bytes]) -> bytes:
    """What ``make`` gives, or gave in any process for this description of all that it depends on."""
    key = hashlib.sha256(description.encode()).hexdigest()[:_KEY_LENGTH]
    if (content := _read(key)) is None:
        content = make()
        _write(key, content)
    return content


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _read(key: str) -> bytes | None:
    try:
        with open(folder() / f"{key}.o", "rb") as file:
            status, checksum, code = os.fstat(file.fileno()), file.read(32), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(file.name)  # What is in use is pruned last.
    # Never run what another user could have written.
    private = not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
    return code if private and checksum == _checksum(key, code) else None


def _write(key: str, code: bytes) -> None:
    draft = folder() / f"{key}.{os.getpid()}.{threading.get_ident()}.o"
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_checksum(key, code) + code)
            draft.replace(folder() / f"{key}.o")
        finally:
            draft.unlink(missing_ok=True)
        if key.startswith("0") or len(code) > MOST_BYTES // 256:  # One small write in sixteen pays for the listing.
            _prune()


def _prune() -> None:
    files = []
    for path in folder().glob("[0-9a-f]" * _KEY_LENGTH + "*.o"):
        with contextlib.suppress(OSError):  # Another process may be pruning too.
            files.append((path.stat(), path))
    total = 0
    for count, (status, path) in enumerate(sorted(files, key=lambda pair: -pair[0].st_mtime)):
        total += status.st_size
        if count >= MOST_FILES or total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
