"""Functions of graphs that are written out inside a procedure, where they can run many times."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, Procedure
from sumrule.compiler.kernel import Builder, differentiate
from sumrule.compiler.lowering import Scalars, Stored, View, is_tiny, lower
from sumrule.compiler.ops import FLOAT, INT


def stand_in(x: Any) -> Node:
    node = graph.as_node(x)
    return graph.variable("argument", node.shape, node.type)


def in_registers(view: View) -> View:
    return Scalars.of(view) if is_tiny(view.shape) else view


class Closure:
    """``outputs`` as a function of the variables ``inputs``, and of ``captured``: all else that they read."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.inputs, self.outputs = inputs, graph.expand(outputs)
        inner = set(inputs)
        below = graph.walk(self.outputs, lambda node: bool(node.free & inner))
        self.captured = [node for node in below if not node.literal and not node.free & inner]

    def lower(self, builder: Builder, views: Sequence[View]) -> list[View]:
        """The outputs, given views of the inputs and then of what is captured."""
        given = dict(zip((*self.inputs, *self.captured), map(in_registers, views), strict=True))
        return lower(builder, self.outputs, given)


def enclosed(name: str, function: Callable[..., Node], *args: Node) -> Node:
    """``function(*args)`` as one call, which no transform looks into. Its shape may not depend on ``args``."""
    inputs = [stand_in(arg) for arg in args]
    result = function(*inputs)
    closure = Closure(inputs, [result])

    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        results[0].fill(closure.lower(builder, operands)[0])

    return graph.call(Procedure(name, emit), [*args, *closure.captured], [(result.shape, result.type)])[0]


def traced(function: Callable[..., Any], *examples: Any) -> Callable[..., Node]:
    """A function that is called once, on arguments shaped like the examples, however often the result is."""
    inputs = [stand_in(example) for example in examples]
    result = graph.cast(function(*inputs), FLOAT)
    return lambda *args: graph.substitute([result], dict(zip(inputs, args, strict=True)))[0]


def mapped(function: Callable[..., Node], *rows: Node) -> Node:
    """``function`` of each row of the arguments: as array arithmetic, unless it makes lengths from their values."""
    inputs = [graph.variable("row", x.shape[1:], x.type) for x in rows]
    stacked, length = dict(zip(inputs, rows, strict=True)), rows[0].shape[0]
    try:
        return graph.vectorize([function(*inputs)], stacked, length)[0]
    except graph.RaggedError:
        return graph.vectorize([enclosed("row", function, *inputs)], stacked, length)[0]


def jacobian(function: Callable[[Node], Node], x: Node) -> Node:
    """The derivatives of a vector with respect to a vector, a row an output. They have no gradient themselves."""
    point = stand_in(x)
    closure = Closure([point], [function(point)])

    def emit(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
        (matrix,), inner = results, Builder("jacobian_row")
        views, arguments = [], []
        for operand in operands:
            shape = [dim if isinstance(dim, int) else inner.parameter(INT) for dim in operand.shape]
            views.append(Stored(inner.parameter(operand.buffer.type, frozen=True), shape, operand.type))
            arguments += [*(dim for dim in operand.shape if not isinstance(dim, int)), operand.buffer]
        wanted, slopes = inner.parameter(INT), inner.parameter(matrix.buffer.type)
        output = closure.lower(inner, views)[0]
        differentiate(
            inner, {views[0].buffer: slopes}, (output if is_tiny(output.shape) else output.stored()).at(wanted)
        )
        inner.finish()
        with builder.loop(math.prod(matrix.shape), lanes=True) as k:
            builder.store(matrix.buffer, k, 0.0)
        with builder.loop(matrix.shape[0]) as row:
            builder.call(inner.function, [*arguments, row, matrix.part(row).buffer])

    operands = [ops.stop_gradient(node) if node.type is FLOAT else node for node in (x, *closure.captured)]
    return graph.call(Procedure("jacobian", emit), operands, [((*closure.outputs[0].shape, *x.shape), FLOAT)])[0]
