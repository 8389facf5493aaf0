"""Giving up: SymPy's searches need not end."""

import contextlib
import inspect
import os
import pickle
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

_CAN_FORK = sys.platform == "linux"  # The libraries of macOS may crash in a copy of a process.
_PATIENCE = 30  # The wait, as a multiple of the processor time, after which a copy is taken to be stuck on a lock.
_CALLS_A_LOOK = 16
_INTERRUPTIBLE = ("sympy", "mpmath", "sumrule.symbolic")


class NoClosedFormError(Exception):
    """Its message is the reason."""


class _Late(BaseException):
    """Not an ``Exception``, which SymPy would catch and carry on from."""


def within(seconds: float, search: Callable[[], Any]) -> Any:
    """The result of ``search``, if it takes no more processor time than this."""
    try:
        if _CAN_FORK:
            return _in_a_copy(min(seconds, 1e7), search)
        with _traced(seconds):
            return search()
    except _Late:
        raise NoClosedFormError(f"the search was ended after {seconds:g} s") from None


def _in_a_copy(seconds: float, search: Callable[[], Any]) -> Any:
    """One operation on huge integers can take hours, and only the end of its process stops it."""
    source, sink = os.pipe()
    with open(source, "rb") as answers, open(sink, "wb") as answer, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It warns of other threads' locks.
        if not (copy := os.fork()):
            _answer(seconds, search, answer)
        try:
            answer.close()
            waiting = select.poll()
            waiting.register(answers, select.POLLIN)
            sent = answers.read() if waiting.poll(min(1e3 * _PATIENCE * (seconds + 1), 2e9)) else b""
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):  # The caller may ignore its children.
                os.kill(copy, signal.SIGKILL)
                os.waitpid(copy, 0)
    if not sent:
        raise _Late
    if isinstance(result := pickle.loads(sent), Exception):
        raise result
    return result


def _answer(seconds: float, search: Callable[[], Any], file: Any) -> NoReturn:
    try:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            result = search()
        except Exception as error:
            result = error
        signal.setitimer(signal.ITIMER_PROF, 0)
        file.write(pickle.dumps(result))
        file.flush()
    finally:
        os._exit(0)


@contextlib.contextmanager
def _traced(seconds: float) -> Iterator[None]:
    """A trace function works on any thread and system, but it can act only when Python calls a function."""
    deadline, previous, calls = time.thread_time() + seconds, sys.gettrace(), 0

    def on_call(frame: Any, *_: Any) -> None:
        nonlocal calls
        calls += 1
        if calls % _CALLS_A_LOOK or frame.f_code.co_flags & inspect.CO_GENERATOR:  # Its finaliser swallows errors.
            return
        if time.thread_time() > deadline and frame.f_globals.get("__name__", "").startswith(_INTERRUPTIBLE):
            raise _Late

    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)
