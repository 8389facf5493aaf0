"""The ``model`` decorator, and the model that it gives, which can be bound to other data."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

from sumrule.compiler import graph
from sumrule.errors import DataError, ModelError, SumruleError, did_you_mean
from sumrule.frontend.python.assembly import assemble
from sumrule.frontend.python.data import require_one_order, snapshot, trace_argument
from sumrule.frontend.python.recording import Recording, active_recording, record
from sumrule.models import Model

Arguments = ParamSpec("Arguments")
Levels = Mapping[str, Sequence[Any]]

_MORE_POSITIONS, _MORE_NAMES = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


class PythonModel(Model):
    """One run of a ``function`` that is marked as a model. In each factor, its ``known_levels`` come first."""

    def __init__(self, function: Any, arguments: Mapping[str, Any], known_levels: Levels | None = None) -> None:
        self.function, self._arguments = function, snapshot(dict(arguments))
        self.recording = trace(function, arguments, Recording(known_levels=known_levels or {}))
        stream = graph.variable("stream")
        super().__init__(assemble(self.recording, stream), stream=stream, name=function.__name__)

    @property
    def arguments(self) -> Mapping[str, Any]:
        """Copies of what was given, in the same containers, and the defaults. ``**keywords`` count one by one."""
        return dict(self._arguments)

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each factor, in order."""
        return {name: grouping.levels for name, grouping in self.recording.factors.items()}

    def rebound(self, **replacements: Any) -> "PythonModel":
        self.require_arguments(replacements)
        return PythonModel(self.function, self._arguments | replacements)

    def require_arguments(self, given: Mapping[str, Any]) -> None:
        require_one_order(given)
        for name in given:
            if name not in self._arguments:
                hint = did_you_mean(name, self._arguments) or f"It has {', '.join(self._arguments) or 'none'}."
                raise DataError(f"The model {self.name} has no argument '{name}'.", graph.current_span(), hint)

    def __reduce__(self) -> tuple[Any, ...]:
        return PythonModel, (self.function, self._arguments, self.levels)


def model(function: Callable[Arguments, Any]) -> Callable[Arguments, PythonModel]:
    """Mark a function as a model. Calling it with data runs it once, and gives a ``Model`` to infer.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> coin([1, 0, 1])
    <Model coin; unknown: theta; observed: tosses[3]>
    """
    if not callable(function):
        hint = "Write @sr.model above the function, and call the function itself with the data."
        raise ModelError(f"sr.model needs a function, but got {function!r:.60}.", graph.current_span(), hint)

    @functools.wraps(function)
    def bind(*args: Arguments.args, **keywords: Arguments.kwargs) -> PythonModel:
        if active_recording() is not None:
            hint = "Leave @sr.model off a function that is only a part of a model."
            raise ModelError(f"The model {bind.__name__} was called inside another.", graph.current_span(), hint)
        arguments = _by_name(bind, args, keywords)
        require_one_order(arguments)
        return PythonModel(bind, arguments)

    return bind


def _by_name(function: Any, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    signature, name = inspect.signature(function), function.__name__
    try:
        signature.bind_partial(*args, **keywords)  # A misspelt name is the better complaint, so it comes first.
        call = signature.bind(*args, **keywords)
    except TypeError as error:
        hints = [did_you_mean(key, signature.parameters) for key in keywords if key not in signature.parameters]
        hint = next(filter(None, hints), f"Call it as {name}{signature}.")
        raise DataError(f"Wrong arguments for the model {name}: {error}.", graph.current_span(), hint) from None
    call.apply_defaults()
    named: dict[str, Any] = {}
    for key, value in call.arguments.items():
        named |= value if signature.parameters[key].kind is _MORE_NAMES else {key: value}
    return named


def trace(function: Any, arguments: Mapping[str, Any], recording: Recording) -> Recording:
    """Run a function that is marked as a model, on arguments given by name."""
    signature, traced = inspect.signature(function), dict[str, Any]()
    for key, value in arguments.items():
        if key in signature.parameters and signature.parameters[key].kind is _MORE_POSITIONS:
            traced[key] = tuple(trace_argument(f"{key}[{k}]", part) for k, part in enumerate(value))
        else:
            traced[key] = trace_argument(key, value)
    recording.arguments, others = traced, dict(traced)
    call = signature.bind_partial()
    for key, parameter in signature.parameters.items():
        call.arguments[key] = others if parameter.kind is _MORE_NAMES else others.pop(key, parameter.default)
    with record(recording):
        try:
            function.__wrapped__(*call.args, **call.kwargs)
        except ValueError as error:  # NumPy wraps our error when an unknown is stored in one of its arrays.
            if isinstance(error.__cause__, SumruleError):
                raise error.__cause__ from None
            raise
    return recording
