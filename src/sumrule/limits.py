"""Refuse what cannot fit in memory, before any of it is allocated."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sumrule.errors import InferenceError, ModelError, Span

MOST_CHAINS = 1000
MOST_CHARACTERS = 1_000_000  # Of a Stan program, with what it includes.
MOST_INCLUDES = 1000
MOST_CALLS = 100_000  # Of a Stan program's own functions, counting those within functions each time.
MOST_SITES = 20_000  # Of a Python model. Each is compiled apart.
_BESIDE_A_POINT = 8  # Numbers that a method records with each draw.
_WORKING_POINTS = 200  # Vectors that a chain holds however few its draws: a trajectory, and a window of warm-up.
_BYTES_AN_ELEMENT = 32  # Its value, its derivative, and a copy of each.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory() -> int:
    """The bytes that this process may use: the machine's, or fewer in a container or under ``ulimit -v``."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_uint64()
        known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value if known else 2**34
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_bytes()))
    return min(limit for limit in limits if limit > 0)


def most_elements() -> int:
    """Of one array in a model."""
    return min(memory() // _BYTES_AN_ELEMENT, 2**31 - 1)  # Stan and LAPACK count elements in an int.


def too_large(what: str, shape: tuple[object, ...], span: Span | None) -> ModelError:
    message = f"{what} has shape {shape}, which is more than memory can hold ({most_elements():,} elements)."
    return ModelError(message, span, "Check its sizes, and that a column is not broadcast against a row by mistake.")


def require_room(numbers: int, what: str, hint: str) -> None:
    """Refuse to store this many numbers if they would take more than the memory."""
    if 8 * numbers > memory():
        sizes = f"{8 * numbers / 2**30:,.1f} GB, which is more than there is ({memory() / 2**30:,.1f} GB)"
        raise InferenceError(f"{what} need {sizes}.", hint=hint)


def require_room_for_fit(dim: int, settings: Mapping[str, Any]) -> None:
    """Refuse counts of chains, draws, warm-up draws or particles whose points cannot be stored."""
    chains = settings["chains"]
    for name in ("chains", "paths"):
        if settings.get(name, 0) > MOST_CHAINS:
            message = f"{name} is {settings[name]:,}, but the limit is {MOST_CHAINS:,}."
            raise InferenceError(message, hint="Ask for more draws in their place.")
    for name in ("draws", "warmup", "particles"):
        count = settings.get(name) or 0
        require_room(
            chains * (count * (dim + _BESIDE_A_POINT) + _WORKING_POINTS * dim),
            f"{chains:,} chains with {name}={count:,}" + (f" in {dim:,} dimensions" if dim else ""),
            "Ask for fewer, or make the model smaller." if dim else "Ask for fewer.",
        )
