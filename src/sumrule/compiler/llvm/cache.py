"""Object code on disk, by key. A file is replaced whole and carries a checksum; any fault is only a miss."""

import contextlib
import hashlib
import os
import threading
from pathlib import Path

import platformdirs

MOST_FILES = 2000


def folder() -> Path:
    return Path(os.environ.get("SUMRULE_CACHE") or platformdirs.user_cache_dir("sumrule"))


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    try:
        with open(folder() / f"{key}.o", "rb") as file:
            owner, checksum, code = os.fstat(file.fileno()).st_uid, file.read(32), file.read()
    except OSError:
        return None
    own = not hasattr(os, "geteuid") or owner == os.geteuid()  # Never run what another user wrote.
    return code if own and checksum == _checksum(key, code) else None


def write(key: str, code: bytes) -> None:
    draft = folder() / f"{key}.{os.getpid()}.{threading.get_ident()}.o"
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_checksum(key, code) + code)
            draft.replace(folder() / f"{key}.o")
        finally:
            draft.unlink(missing_ok=True)
        if key.startswith("0"):  # One write in sixteen pays for the listing.
            _prune(len(key))


def _prune(key_length: int) -> None:
    files = sorted(folder().glob("[0-9a-f]" * key_length + "*.o"), key=lambda path: path.stat().st_mtime)
    for path in files[:-MOST_FILES]:
        path.unlink()
