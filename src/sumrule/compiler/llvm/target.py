"""The processor that code is made for."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from sumrule.errors import SumruleError

WIDTHS = (1, 2, 4, 8)


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    width: int  # Floats in a vector.

    @property
    def cheap_masks(self) -> bool:
        """Is a masked row as fast as a full one? If not, a loop gets a second copy for its last rows."""
        return self.width == 8 and "+avx512f" in self.features


_forced: list[int] = []


@functools.cache
def _host() -> Target:
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    paired = triple.startswith(("x86_64", "aarch64", "arm64"))  # SSE2 and NEON are part of these.
    width = 8 if features.get("avx512dq") else 4 if features.get("avx2") else 2 if paired else 1
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), width)


def current_target() -> Target:
    """This machine, at the lane width that ``lane_width`` or SUMRULE_LANES forces, if any."""
    width = _forced[-1] if _forced else os.environ.get("SUMRULE_LANES")
    if not width:
        return _host()
    if str(width) not in map(str, WIDTHS):
        raise SumruleError(f"SUMRULE_LANES is {width!r}, but must be one of {WIDTHS}.")
    return replace(_host(), width=int(width))


@contextlib.contextmanager
def lane_width(width: int) -> Iterator[None]:
    """Compile for this many lanes, whatever the processor prefers."""
    _forced.append(width)
    try:
        yield
    finally:
        _forced.pop()
