"""Apply a function that is written for one draw to all of them.

It is traced and run on all draws at once where that gives what calling it would, and otherwise called on each.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array, Node
from sumrule.errors import ModelError, Span
from sumrule.frontend.python.tracer import Traced
from sumrule.models import Model
from sumrule.posterior.source import Source
from sumrule.posterior.variables import Variable

Function = Callable[..., Any]
Rows = Mapping[Variable, Array]  # Each variable's draws along a first axis.

_SPOT_CHECKS = 16


class Applied(NamedTuple):
    draws: Array  # (chain, draw, ...)
    limits: tuple[float, float]
    node: Node | None = None  # The same function of the model's unknowns, if it could be traced.


def apply(function: Function, source: Source) -> Applied:
    """The function's parameter names pick the variables."""
    variables = arguments_of(function, source)
    source.require_draws()
    count = math.prod(source.shape)
    draws = source.draws([variable.name for variable in variables])
    rows = {variable: x.reshape(count, *variable.shape) for variable, x in zip(variables, draws, strict=True)}
    spots = np.linspace(0, count - 1, _SPOT_CHECKS).astype(int).tolist()
    expected = _called(function, rows, spots)
    with graph.at(span_of(function)):  # Otherwise each new node searches the stack for the caller.
        traced = _traced(function, rows, source.model)
    if traced is not None and _agree(traced.draws[spots], expected):
        found = traced
    else:
        found = Applied(_called(function, rows, range(count)), (-math.inf, math.inf))
    return found._replace(draws=found.draws.reshape(*source.shape, *found.draws.shape[1:]))


def span_of(function: Function) -> Span | None:
    code = getattr(function, "__code__", None)
    return Span(code.co_filename, code.co_firstlineno) if code else None


def arguments_of(function: Function, source: Source) -> list[Variable]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        parameters = None
    if parameters is None or any(p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters):
        message = f"Expected a function whose parameters are named after variables, but got {function!r:.60}."
        raise ModelError(message, span_of(function), "Write one such as lambda mu: mu > 9.")
    try:
        return [source.variable(p.name) for p in parameters if p.default is p.empty]
    except ModelError as error:
        raise ModelError(error.message, error.span or span_of(function), error.hint) from None


def _handle(variable: Variable, node: Node) -> Traced:
    handle = Traced(node)
    handle.states = variable.states
    return handle


def _called(function: Function, rows: Rows, draws: Sequence[int]) -> Array:
    def argument(variable: Variable, value: Any) -> Any:
        if variable.states is not None:  # So that it can be compared with a state's name.
            return _handle(variable, graph.constant(value))
        return value.copy() if variable.shape else value

    results = [function(**{v.name: argument(v, x[draw]) for v, x in rows.items()}) for draw in draws]
    try:
        values = np.array([np.asarray(result) for result in results])
    except ValueError:
        raise ModelError("The function's result must have the same shape at every draw.", span_of(function)) from None
    if values.dtype.kind not in "biuf":
        strange = next((x for x in results if np.asarray(x).dtype.kind not in "biuf"), results[0])
        raise ModelError(f"The function must return numbers, but returned {strange!r:.60}.", span_of(function))
    return values


def _traced(function: Function, rows: Rows, model: Model) -> Applied | None:
    nodes = {}
    for variable, x in rows.items():
        lower, upper = variable.limits
        limits = float(np.min(lower, initial=math.inf)), float(np.max(upper, initial=-math.inf))
        nodes[variable] = graph.variable(variable.name, variable.shape, graph.constant(x[:0]).type, *limits)
    try:
        first, second = (graph.as_node(function(**{v.name: _handle(v, x) for v, x in nodes.items()})) for _ in range(2))
        # A function that draws random numbers or keeps state leaves other constants in its graph each time.
        if not first.free or not all(map(np.array_equal, _constants(first), _constants(second))):
            return None
        (values,) = native.evaluate_rows([first], {nodes[variable]: x for variable, x in rows.items()})
    except Exception:  # It may be any Python at all. If it is at fault, calling it on the draws raises again.
        return None
    known = {node: model.variables[v.name].value for v, node in nodes.items() if v.name in model.variables}
    return Applied(
        values, graph.bounds(first), graph.substitute([first], known)[0] if first.free <= known.keys() else None
    )


def _constants(result: Node) -> list[Array]:
    return [node.value for node in graph.walk([result], lambda node: bool(node.free)) if not node.free]


def _agree(traced: Array, called: Array) -> bool:
    alike = traced.shape == called.shape and traced.dtype.kind == called.dtype.kind
    return alike and np.allclose(traced, called, rtol=1e-9, atol=0, equal_nan=True)
