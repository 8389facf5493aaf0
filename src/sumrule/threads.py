"""Work on several cores, for code that releases Python's lock: NumPy's, and our own machine code."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # Each holds a block in memory, and more would only wait for it.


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
