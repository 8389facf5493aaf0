"""Runs chains on threads in short turns, so that all advance together and Ctrl-C finds them level."""

import collections
import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 0.5  # A run this short shows no bar, and does not pay for importing one.


class Job(Protocol):
    def take_turn(self) -> bool:
        """Work for some milliseconds. Returns whether more remains."""

    def stop(self) -> None:
        """Make the current turn, on another thread, end at once."""


def run_all(jobs: Sequence[Job], threads: int, tick: Callable[[], None]) -> None:
    """Finish every job. An error in one, or KeyboardInterrupt, stops them all and is raised once they are still."""
    waiting, errors = collections.deque(jobs), []
    finished = [threading.Event() for _ in range(min(threads, len(jobs)))]

    def stop_all() -> None:
        for job in jobs:
            job.stop()

    def work(done: threading.Event) -> None:
        try:
            while waiting and (job := _next(waiting)):
                if job.take_turn():
                    waiting.append(job)
        except BaseException as error:
            errors.append(error)
            stop_all()
        finally:
            done.set()

    workers = [threading.Thread(target=work, args=(done,), name="sumrule") for done in finished]
    try:
        for worker in workers:
            worker.start()
        for done in finished:
            while not done.wait(_POLL_SECONDS):
                tick()
    except BaseException:
        stop_all()
        for worker, done in zip(workers, finished, strict=True):
            if worker.ident is not None:
                done.wait()
        raise
    if errors:
        raise errors[0]


def _next(waiting: "collections.deque[Job]") -> Job | None:
    with contextlib.suppress(IndexError):  # Another thread took the last one.
        return waiting.popleft()
    return None


@contextlib.contextmanager
def progress_bar(shown: bool, total: int, state: Callable[[], tuple[float, str]]) -> Iterator[Callable[[], None]]:
    """Yields a function that redraws the bar from ``state``: the count so far, and what is being done."""
    began = time.monotonic()
    bars: list[Any] = []
    shown = shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)

    def tick() -> None:
        if not shown or time.monotonic() - began < _QUIET_SECONDS:
            return
        if not bars:
            from rich.console import Console
            from rich.progress import Progress

            bars.append(stack.enter_context(Progress(console=Console(stderr=True), auto_refresh=False, transient=True)))
            bars[0].add_task("", total=total)
        count, activity = state()
        bars[0].update(bars[0].task_ids[0], completed=count, description=activity, refresh=True)

    with contextlib.ExitStack() as stack:
        yield tick
