"""The one way to run independent fits: here, one after another, or on any ``concurrent.futures.Executor``."""

import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from typing import Any, Generic, TypeVar

from sumrule.errors import InferenceError, SumruleError

Result = TypeVar("Result")


class Parcel(Generic[Result]):
    """A value that is pickled only if it leaves the process, and is then opened only on request.

    Functions that the other side could not import, such as a notebook's, go by value. A value that cannot be packed
    or opened raises from ``open``, since an error inside an executor's own pickling may break the whole pool.
    """

    def __init__(self, value: Result) -> None:
        self._value, self._packed = value, b""

    @property
    def has_travelled(self) -> bool:
        return bool(self._packed)

    def open(self) -> Result:
        try:
            value: Result = pickle.loads(self._packed) if self._packed else self._value
        except (ImportError, AttributeError) as error:
            hint = "Install the model's module, and the same sumrule, on every worker."
            raise InferenceError(f"The model cannot be opened in another process: {error}.", hint=hint) from error
        return value

    def __getstate__(self) -> bytes:
        import cloudpickle

        try:
            return self._packed or bytes(cloudpickle.dumps(self._value))
        except Exception as error:
            return pickle.dumps(_Unsendable(str(error)))

    def __setstate__(self, packed: bytes) -> None:
        self._packed = packed


class _Unsendable:
    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return _refuse, (self.reason,)


def _refuse(reason: str) -> None:
    hint = "Give the model plain data, and no open files, locks or connections; or use a ThreadPoolExecutor."
    raise InferenceError(f"The model cannot be sent to another process: {reason}.", hint=hint)


def run_each(
    function: Callable[..., Result],
    jobs: Iterable[tuple[Any, ...]],
    executor: Executor | None,
    pack: Callable[[Result], Result] | None = None,
    each: Callable[[], None] = lambda: None,
) -> list[Result | SumruleError]:
    """``function(*job)`` for each job in order, or the error that it ended with. Ctrl-C cancels those not begun.

    Results that have to leave their process go through ``pack`` first. ``each`` is called as each is collected.
    """

    def counted(outcome: Result | SumruleError) -> Result | SumruleError:
        each()
        return outcome

    if executor is None:
        return [counted(_attempt(Parcel((function, job, pack)))) for job in jobs]
    if not callable(getattr(executor, "submit", None)) or isinstance(executor, type):
        hint = "Pass one such as ProcessPoolExecutor(), or client.get_executor() for Dask."
        raise InferenceError(f"executor must be a concurrent.futures.Executor, but is {executor!r:.60}.", hint=hint)
    futures: list[Future[Result | SumruleError]] = []
    try:
        for job in jobs:
            futures.append(_submitted(executor, Parcel((function, job, pack)), is_first=not futures))
        return [counted(_outcome(future)) for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def _submitted(executor: Executor, parcel: Parcel[Any], is_first: bool) -> Future[Any]:
    try:
        return executor.submit(_attempt, parcel)
    except RuntimeError as error:  # It is broken or shut down, and what it has finished is still wanted.
        if is_first:
            hint = "Make a new one, and use it inside its with block."
            raise InferenceError(f"The executor is shut down or broken: {error}.", hint=hint) from error
        refused = Future[Any]()
        refused.set_exception(error)
        return refused


def _attempt(parcel: Parcel[Any]) -> Any:
    try:
        function, job, pack = parcel.open()
        result = function(*job)
        return pack(result) if pack and parcel.has_travelled else result
    except SumruleError as error:
        return error
    except (Exception, SystemExit) as error:  # From the model's own Python. Its class might not survive the way back.
        if isinstance(error, SystemExit) and not parcel.has_travelled:
            raise  # Here it may be the user's wish. Elsewhere it would end a worker, for which Dask waits for ever.
        failure = InferenceError(f"The fit ended with {type(error).__name__}: {error}")
        failure.__cause__ = error
        return failure


def _outcome(future: Future[Result | SumruleError]) -> Result | SumruleError:
    try:
        return future.result()
    except Exception as error:
        hint = "Run it again. If a worker died, see whether it ran out of memory."
        return InferenceError(f"The executor lost this fit: {type(error).__name__}: {error}", hint=hint)


def or_raise(outcomes: Iterable[Result | SumruleError]) -> list[Result]:
    """For work that needs every result."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, SumruleError):
            raise outcome
        results.append(outcome)
    return results
