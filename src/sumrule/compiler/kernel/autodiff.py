"""Reverse-mode differentiation of a kernel, by adding the reverse sweep to it.

Each active buffer has a *shadow* that holds its adjoints. A loop that only adds to sums whose adjoints are already
known, such as the rows of a log density, is reversed row by row within itself and stores nothing.
"""

import functools
import heapq
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from sumrule.compiler import ops
from sumrule.compiler.kernel.activity import Activity, written_buffers
from sumrule.compiler.kernel.builder import Builder
from sumrule.compiler.kernel.ir import CONTROL, Block, Buffer, Code, Value
from sumrule.compiler.kernel.tape import Tape


class Adjoint(NamedTuple):
    """``amount`` where ``guard`` holds, and elsewhere exactly zero, though the amount may be NaN there."""

    amount: Value
    guard: Value | None = None

    def settled(self) -> Any:
        return self.amount if self.guard is None else ops.where(self.guard, self.amount, 0.0)


def differentiate(builder: Builder, shadows: Mapping[Value, Value], output: Value | None = None) -> None:
    """Append the reverse sweep to the function so far.

    ``shadows`` pairs buffer parameters with buffers of their adjoints. Those of inputs are added to; those of
    outputs are the seeds, and are used up. The float ``output``, if given, has the adjoint 1.
    """
    sweep = _Sweep(builder, shadows)
    if output is not None:
        sweep.contribute(output, Adjoint(builder.value(1.0)))
    sweep.reverse_block(builder.function.body)


class _Sweep:
    def __init__(self, builder: Builder, shadows: Mapping[Value, Value]) -> None:
        self.builder = builder
        self.activity = Activity(builder.values, shadows)
        self.active = self.activity.active
        self.tape = Tape(builder)
        self.shadows = dict(shadows)
        self.forward = {block: list(block.statements) for block in self._blocks()}
        self.pending: dict[Block, list[tuple[int, Value]]] = defaultdict(list)  # Heaps, the latest value on top.
        self.parts: dict[Value, list[Adjoint]] = {}
        self.cells: dict[Value, Value] = {}  # The adjoints that arrive from inner blocks.
        self.sums: dict[Value, Adjoint] = {}  # The one adjoint of all that is added to a plain sum.

    def _blocks(self) -> list[Block]:
        return [self.builder.function.body, *(value.attr for value in self.builder.values if value.code in CONTROL)]

    def contribute(self, value: Value, adjoint: Adjoint) -> None:
        if value not in self.active:
            return
        builder, home = self.builder, self.tape.reverse[value.block]
        if value not in self.parts:
            self.parts[value] = []
            heapq.heappush(self.pending[value.block], (-value.serial, value))
        if builder.block is home:
            self.parts[value].append(adjoint)
            return
        if value not in self.cells:
            with builder.inside(home, 0):
                self.cells[value] = builder.allocate(1, zeroed=True)
        builder.accumulate(self.cells[value], 0, adjoint.settled())

    def _read(self, buffer: Value, index: Any) -> Adjoint:
        amount = self.builder.load(buffer, index)
        return Adjoint(amount, ops.not_equal(amount, 0.0))

    def _adjoint(self, value: Value) -> Adjoint:
        parts = self.parts[value] + ([self._read(self.cells[value], 0)] if value in self.cells else [])
        by_guard: dict[Value | None, Value] = {}
        for amount, guard in parts:
            by_guard[guard] = by_guard[guard] + amount if guard in by_guard else amount
        merged = [Adjoint(amount, guard) for guard, amount in by_guard.items()]
        if len(merged) == 1:
            return merged[0]
        amount = functools.reduce(ops.add, [part.settled() for part in merged])
        return Adjoint(amount, None if None in by_guard else functools.reduce(ops.logical_or, by_guard))

    def _shadow(self, buffer: Value) -> Value:
        if buffer.code is Code.FREEZE:
            return self._shadow(buffer.args[0])
        if buffer.code is Code.OFFSET:
            return self.builder.offset(self._shadow(buffer.args[0]), self.tape.recall(buffer.args[1]))
        if buffer not in self.shadows:
            block, size = buffer.block, self.tape.recall(buffer.args[0])
            position = block.statements.index(buffer) if self.tape.at_hand(block) else None
            with self.builder.inside(self.tape.reverse[block], position):
                self.shadows[buffer] = self.builder.allocate(size, zeroed=True)
        return self.shadows[buffer]

    def reverse_block(self, block: Block) -> None:
        pending = self.pending[block]
        pending += [(-s.serial, s) for s in self.forward[block] if s.code in CONTROL or self._writes(s)]
        heapq.heapify(pending)
        while pending:
            _, value = heapq.heappop(pending)
            if value.code in CONTROL:
                self._reverse_control(value)
            elif value.code is Code.CALL:
                self._reverse_call(value)
            elif value.type is None:
                self._reverse_write(value)
            else:
                self._reverse_value(value, self._adjoint(value))

    def _writes(self, statement: Value) -> bool:
        return not self.active.isdisjoint(written_buffers(statement))

    def _reverse_value(self, value: Value, adjoint: Adjoint) -> None:
        builder, recall = self.builder, self.tape.recall
        if value.code is Code.REQUIRE:
            self.contribute(value.args[0], adjoint)
        elif value.code is Code.LOAD:
            if self.activity.is_plain_sum(value):
                self.sums[value.args[0].root] = adjoint
            else:
                builder.accumulate(self._shadow(value.args[0]), recall(value.args[1]), adjoint.settled())
        elif value.attr[0] is ops.where:
            taken = recall(value.args[0])
            for branch, guard in zip(value.args[1:], (taken, ~taken), strict=True):
                self.contribute(
                    branch, Adjoint(adjoint.amount, guard if adjoint.guard is None else adjoint.guard & guard)
                )
        else:
            with builder.inside(value.block):  # Partials share work with the forward sweep, and are stored if need be.
                partials = value.attr[0].partials(value, *value.args)
            for arg, partial in zip(value.args, partials, strict=True):
                if partial is not None and arg in self.active:
                    factors = (recall(builder.value(factor)) for factor in ops.factors(partial))
                    self.contribute(
                        arg, adjoint._replace(amount=functools.reduce(ops.multiply, factors, adjoint.amount))
                    )

    def _reverse_write(self, write: Value) -> None:
        buffer, index, value = write.args
        if buffer.root in self.sums:
            self.contribute(value, self.sums[buffer.root])
            return
        overwrites = write.code is Code.STORE and not (buffer.root.code is Code.ALLOCATE and buffer.root.attr.once)
        if value in self.active:
            self.contribute(value, self._read(self._shadow(buffer), self.tape.recall(index)))
        if overwrites:
            self.builder.store(self._shadow(buffer), self.tape.recall(index), 0.0)

    def _reverse_call(self, call: Value) -> None:
        if call not in self.active:
            return
        if call.attr.reverse is None:
            raise TypeError(f"The call of {call.attr.callee.name} has no reverse.")
        shadows = [self._shadow(a) if isinstance(a.type, Buffer) and a.root in self.active else None for a in call.args]
        call.attr.reverse([self.tape.recall(arg) for arg in call.args], shadows)

    def _reverse_control(self, control: Value) -> None:
        builder, tape, body = self.builder, self.tape, control.attr
        written = {
            buffer
            for statement in body.walk()
            for buffer in written_buffers(statement)
            if buffer in self.active and not body.encloses(buffer.block)
        }
        if not written:
            return
        if self._can_fuse(control, written):
            tape.reverse[body] = body
            with builder.inside(body):
                self.reverse_block(body)
        elif control.code is Code.IF:
            with builder.when(tape.recall(control.args[0])):
                tape.reverse[body] = builder.block
                self.reverse_block(body)
        elif control.code is Code.REPEAT:
            frame, last, count = tape.link_frames(body)
            cursor = builder.variable(last)
            with builder.loop(count):
                tape.begin_frames(body, frame, cursor)
                self.reverse_block(body)
        else:
            count, lanes = tape.recall(control.args[0]), control.code is Code.LANES
            with builder.loop(count, lanes) as index:
                tape.begin_loop(body, index if lanes else (count - 1) - index)
                self.reverse_block(body)

    def _can_fuse(self, control: Value, written: set[Value]) -> bool:
        """Are the adjoints of all that the block writes known before it runs, and is all that it reads final?"""
        body, reads, writes = control.attr, self.activity.reads, self.activity.writes
        if not self.tape.at_hand(control.block) or not written <= self.sums.keys():
            return False
        if any(part is not None and part.latest > body.start for sum in written for part in self.sums[sum]):
            return False
        return not any(
            writes[buffer][-1].serial > body.start and any(body.encloses(read.block) for read in reads[buffer])
            for buffer in self.active & writes.keys()
            if writes[buffer] and not body.encloses(buffer.block)
        )
