"""Giving up: SymPy's searches need not end."""

import contextlib
import inspect
import sys
import time
from collections.abc import Iterator
from typing import Any

_CALLS_A_LOOK = 256
_INTERRUPTIBLE = ("sympy", "mpmath", "sumrule.symbolic")


class NoClosedFormError(Exception):
    """Its message is the reason."""


class _Late(BaseException):
    """Not an ``Exception``, which SymPy would catch and carry on from."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Of this thread's own processor time. A trace function works on any thread and system, as signals do not."""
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
    except _Late:
        raise NoClosedFormError(f"the search was ended after {seconds:g} s") from None
    finally:
        sys.settrace(previous)
