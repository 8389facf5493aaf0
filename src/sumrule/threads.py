"""Work on several cores, for code that releases Python's lock: NumPy's, and our own machine code."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # Each holds a block in memory, and more would only wait for it.


def _after_fork(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def lasting_lock() -> "threading.RLock":
    """A lock for the life of the process. A forked child finds it free, since its holder is not there to free it."""
    lock = threading.RLock()
    _after_fork(lambda: lock._at_fork_reinit())  # type: ignore[attr-defined]  # As the standard library does.
    return lock


def _free_cached_properties() -> None:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("sumrule.")]
    for kind in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        for member in vars(kind).values():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):  # A cached property has one lock for all instances, held even while a model compiles.
    _after_fork(_free_cached_properties)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_threads(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    fewest_each: int = 4,
    stop: Callable[[], None] = lambda: None,
) -> list[Result]:
    """In order. After an error or Ctrl-C no more items begin, and ``stop`` is called to end those under way."""
    threads = min(len(items) // fewest_each, usable_cores(), _MOST_THREADS)
    if threads < 2:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads, "sumrule") as pool:
        try:
            return list(pool.map(function, items))
        except BaseException:
            stop()
            raise
