"""The ``model`` decorator."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from sumrule.compiler import graph
from sumrule.errors import DataError, ModelError, SumruleError, did_you_mean
from sumrule.frontend.python.assembly import assemble
from sumrule.frontend.python.data import trace_argument
from sumrule.frontend.python.recording import active_recording, record
from sumrule.models import Model

Arguments = ParamSpec("Arguments")


def model(function: Callable[Arguments, Any]) -> Callable[Arguments, Model]:
    """Mark a function as a model. Calling it with data runs it once, and gives a ``Model`` to infer."""
    if not callable(function):
        hint = "Write @sr.model above the function, and call the function itself with the data."
        raise ModelError(f"sr.model needs a function, but got {function!r:.60}.", graph.current_span(), hint)

    @functools.wraps(function)
    def bind(*args: Arguments.args, **keywords: Arguments.kwargs) -> Model:
        if active_recording() is not None:
            hint = "Leave @sr.model off a function that is only a part of a model."
            raise ModelError(f"The model {bind.__name__} was called inside another.", graph.current_span(), hint)
        call = _traced_call(function, bind.__name__, args, keywords)
        with record() as recording:
            recording.arguments = call.arguments
            try:
                function(*call.args, **call.kwargs)
            except ValueError as error:  # NumPy wraps our error when an unknown is stored in one of its arrays.
                if isinstance(error.__cause__, SumruleError):
                    raise error.__cause__ from None
                raise
        return assemble(recording, bind.__name__)

    return bind


def _traced_call(function: Any, name: str, args: Any, keywords: dict[str, Any]) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    try:
        signature.bind_partial(*args, **keywords)  # A misspelt name is the better complaint, so it comes first.
        call = signature.bind(*args, **keywords)
    except TypeError as error:
        hints = [did_you_mean(key, signature.parameters) for key in keywords if key not in signature.parameters]
        hint = next(filter(None, hints), f"Call it as {name}{signature}.")
        raise DataError(f"Wrong arguments for the model {name}: {error}.", graph.current_span(), hint) from None
    call.apply_defaults()
    for key, value in call.arguments.items():
        kind = signature.parameters[key].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            call.arguments[key] = tuple(trace_argument(f"{key}[{k}]", part) for k, part in enumerate(value))
        elif kind is inspect.Parameter.VAR_KEYWORD:
            call.arguments[key] = {inner: trace_argument(inner, part) for inner, part in value.items()}
        else:
            call.arguments[key] = trace_argument(key, value)
    return call
