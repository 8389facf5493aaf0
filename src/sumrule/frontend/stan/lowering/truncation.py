"""What `T[lower, upper]` adds to the target."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Dim, Node
from sumrule.frontend.stan import library, tree, types
from sumrule.frontend.stan.library.registry import first_leaf
from sumrule.models.terms import TRUNCATION

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering.interpreter import Interpreter


def truncation_term(interpreter: "Interpreter", truncation: tree.Truncation, arguments: Sequence[Any]) -> Any:
    """Minus the log of the mass that is kept, or -inf for a variate outside the bounds."""
    variate, *parameters = arguments
    tails = [tail for tail in (truncation.at_lower, truncation.at_upper) if tail]
    edges = [interpreter.evaluate(tail.arguments[0]) for tail in tails]
    containers = [parameter for parameter in parameters if first_leaf(parameter).shape]
    if containers and isinstance(tails[0], tree.Call):
        mass = interpreter.checked(lambda: _mass_of_each(tails, edges, parameters, containers[0].shape[0]))
    else:
        logs = [interpreter.apply(tail, [edge, *parameters]) for tail, edge in zip(tails, edges, strict=True)]
        mass = _between(logs) * (1 if containers else variate.size)
    outside, lower, upper = graph.constant(False), graph.constant(-math.inf), graph.constant(math.inf)
    if truncation.lower:
        outside |= graph.any_of(variate < (lower := interpreter.evaluate(truncation.lower)))
    if truncation.upper:
        outside |= graph.any_of(variate > (upper := interpreter.evaluate(truncation.upper)))
    term = graph.as_node(ops.where(outside, -math.inf, -mass))
    return graph.macro(TRUNCATION, [term, lower, upper], ()) if isinstance(tails[0], tree.Call) else term


def _mass_of_each(tails: Sequence[Any], edges: Sequence[Node], parameters: Sequence[Node], count: Dim) -> Node:
    step = graph.step_variable(count)
    own = [graph.gather(parameter, [step]) if parameter.shape else parameter for parameter in parameters]
    logs = []
    for tail, edge in zip(tails, edges, strict=True):
        given = [types.INT if argument.type.base == "int" else types.REAL for argument in tail.arguments]
        logs.append(library.call(tail.name, [edge, *own], given, library.Context(tail.span)))
    return graph.total(graph.vectorize([_between(logs)], {step: graph.iota(count)}, count)[0])


def _between(logs: Sequence[Node]) -> Any:
    if len(logs) == 1:
        return logs[0]
    return library.call("log_diff_exp", logs[::-1], [types.REAL] * 2, library.Context())
