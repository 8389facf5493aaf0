"""Recursive functions as kernel functions. The reverse of a call runs the function again, and then backwards."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sumrule.compiler import graph, ops
from sumrule.compiler.kernel import Buffer, Builder, Function, Value, differentiate
from sumrule.compiler.kernel.ir import Code
from sumrule.compiler.lowering import Stored
from sumrule.compiler.ops import FLOAT, INT
from sumrule.frontend.stan import tree, types
from sumrule.frontend.stan.lowering import results
from sumrule.frontend.stan.lowering.results import Outlet, parts_of
from sumrule.frontend.stan.lowering.selection import fatal_rule
from sumrule.frontend.stan.lowering.values import leaves, regrouped, scalar_of

if TYPE_CHECKING:
    from sumrule.frontend.stan.lowering.general import General

_STACK_BYTES = 2**19 if sys.platform == "win32" else 2**22  # What recursion may use: half of a thread's stack.


class Routines:
    """A routine's parameters are: the depth; a cell with the largest result so far; the target;
    each leaf of the arguments, with its lengths; each leaf of the result, with its room; the result's lengths;
    and a cell for what it adds to the target. Its reverse also takes a shadow for each buffer of floats."""

    def __init__(self, new_interpreter: Callable[..., "General"]) -> None:
        self._new_interpreter = new_interpreter
        self._functions: dict[tuple[tree.Function, bool, bool], Function] = {}
        self._largest: dict[Builder, Value] = {}

    def call(self, caller: "General", function: tree.Function, arguments: tuple[Any, ...]) -> Any:
        builder = caller.builder
        stored = [view.stored(dense=True) for view in caller.views([caller.target(), *leaves(arguments)])]
        given = [word for array in stored for word in (array.buffer, *array.shape)]
        largest = self._largest[builder] if builder in self._largest else builder.variable(results.FIRST_ROOM)

        def fill(outlet: Outlet, again: bool) -> None:
            added, muted = builder.allocate(1), caller.muted or again
            rooms = [word for pair in zip(outlet.buffers, outlet.rooms, strict=True) for word in pair]
            args = [caller.depth + 1, largest, *given, *rooms, outlet.lengths, added]
            writes = [*range(2 + len(given), len(args) - 2, 2), len(args) - 1]

            def reverse(args: list[Value], shadows: list[Any]) -> None:
                self._reverse_call(builder, function, args, shadows)

            builder.call(self._function(function, muted, False), args, writes, reverse)
            if not muted:
                builder.accumulate(caller.total, 0, builder.load(added))

        returned = results.collect(builder, function.returns, fill, builder.load(largest))
        for array in returned:
            if array.shape:  # So that a result that grows at every level is not computed twice at each.
                size, room = builder.value(math.prod(array.shape)), builder.load(largest)
                builder.store(largest, 0, ops.where(size > room, 2 * size, room))
        return caller.received(function.returns, returned)

    def _reverse_call(self, builder: Builder, function: tree.Function, args: list[Value], shadows: list[Any]) -> None:
        args, extra, position = list(args), [], 2
        inputs = [part.rank for part in _inputs(function)]
        for k, rank in enumerate([*inputs, *[1] * len(parts_of(function.returns)), 0, 0]):
            size: Any = math.prod(args[position + 1 : position + 1 + rank])
            buffer = args[position]
            if k >= len(inputs):  # The results of the first run stay as they are.
                is_lengths = position == len(args) - 2
                size = sum(part.rank for part in parts_of(function.returns)) if is_lengths else size
                args[position] = builder.allocate(size, buffer.type.element)
            if buffer.type.element is FLOAT:
                extra.append(builder.allocate(size, zeroed=True) if shadows[position] is None else shadows[position])
            position += 1 + rank
        builder.call(self._function(function, False, True), [*args, *extra])

    def _function(self, function: tree.Function, muted: bool, reverse: bool) -> Function:
        key = (function, muted, reverse)
        if key not in self._functions:
            builder = Builder(f"recursive_{len(self._functions)}")
            builder.function.may_fail = True
            self._functions[key] = builder.function
            with graph.at(function.span):
                self._define(builder, function, muted, reverse)
        return self._functions[key]

    def _define(self, builder: Builder, function: tree.Function, muted: bool, reverse: bool) -> None:
        depth, self._largest[builder] = builder.parameter(INT), builder.parameter(Buffer(INT))
        arrays = [_array_parameter(builder, part) for part in _inputs(function)]
        outputs = [
            (builder.parameter(Buffer(scalar_of(p))), builder.parameter(INT)) for p in parts_of(function.returns)
        ]
        outlet = Outlet(builder, [b for b, _ in outputs], [room for _, room in outputs], builder.parameter(Buffer(INT)))
        added = builder.parameter(Buffer(FLOAT))
        floats = [parameter for parameter in builder.function.parameters if parameter.type == Buffer(FLOAT)]
        shadows = {buffer: builder.parameter(buffer.type) for buffer in floats if reverse}

        builder.poll()
        general = self._new_interpreter(builder, self, depth)
        general.earlier, general.muted, general.quiet = arrays[0].at(), muted, reverse
        values: Iterator[Any] = map(general.wrap, arrays[1:])
        variables = {p.name: regrouped(results.structure(p.type), values) for p in function.parameters}
        general.run_body(function.body, variables, lambda value: outlet.put(general.views(leaves(value))))
        builder.store(added, 0, builder.load(general.total))
        if reverse:
            differentiate(builder, shadows)
        most = _STACK_BYTES // _frame_bytes(builder.values)
        rule = fatal_rule(
            f"{function.name} has called itself {{0}} deep.", "Check that the recursion ends, or use a loop."
        )
        with builder.inside(builder.function.body, 0):
            builder.require(depth <= most, rule, [depth])


def _inputs(function: tree.Function) -> list[types.Type]:
    return [types.REAL, *(part for parameter in function.parameters for part in parts_of(parameter.type))]


def _array_parameter(builder: Builder, part: types.Type) -> Stored:
    buffer = builder.parameter(Buffer(scalar_of(part)), frozen=True)
    return Stored(buffer, [builder.parameter(INT) for _ in range(part.rank)], scalar_of(part))


def _frame_bytes(values: Sequence[Value]) -> int:
    """More than a function's frame can take, even if it keeps every value on the stack."""
    words = sum(1 + value.args[0].number if value.code is Code.ALLOCATE and value.on_stack else 1 for value in values)
    in_lanes = sum(bool(value.form) for value in values)
    return 256 + 8 * words + 64 * in_lanes
