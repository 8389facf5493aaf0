"""The probability of an event that only compares one element with numbers, from that element's own law."""

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Kind, Node, is_op
from sumrule.posterior.integrated import Complete


def probability(event: Node, law: Complete) -> float | None:
    """``law`` is that of the one variable that the event reads. None if the event is of another kind."""
    (variable,) = event.free
    nodes = [node for node in graph.walk([event], lambda node: bool(node.free)) if node.free]
    tests = [node for node in nodes if is_op(node, ops.less) or is_op(node, ops.less_equal)]
    sides = {arg for test in tests for arg in test.args if arg.free}
    if event.size != 1 or event.type is not ops.BOOL or len(sides) != 1 or law.outcomes() is not None:
        return None
    (side,) = sides
    if side.size != 1 or not all(x is variable or x.kind is Kind.GATHER for x in graph.walk([side]) if x.free):
        return None
    x = graph.variable("x", side.shape)
    (event,) = graph.substitute([event], {side: x})
    readers = [node for node in graph.walk([event]) if x in node.args]
    if event.free != {x} or not all(is_op(node, ops.less) or is_op(node, ops.less_equal) for node in readers):
        return None
    cuts = np.unique([v for test in readers for arg in test.args if not arg.free for v in arg.value.flat])
    inside = np.nextafter(np.append(-np.inf, cuts), np.inf)
    (holds,) = native.evaluate_rows([event], {x: inside.reshape(-1, *side.shape)})
    (element,) = graph.evaluate([side], {variable: np.arange(variable.size).reshape(variable.shape)})
    own, edges = law.take(element.astype(int).ravel()), np.array([-np.inf, *cuts, np.inf])[:, None]
    below, above = (own.tail(edges, upper)[:, 0] for upper in (False, True))
    return float(np.where(below[:-1] < 0.5, np.diff(below), -np.diff(above)) @ holds.ravel())
