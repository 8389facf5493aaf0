"""Brings values of the forward sweep into the reverse sweep: recomputed where that is cheap, else stored."""

import functools
from dataclasses import dataclass

from sumrule.compiler import ops
from sumrule.compiler.kernel.builder import Builder
from sumrule.compiler.kernel.ir import Block, Buffer, Code, Value
from sumrule.compiler.ops import INT

_MOST_RECOMPUTED = 12  # Instructions that one stored value is worth.


@dataclass
class _Frames:
    """What a loop of unknown length stores: a frame an iteration, each pointing to the one before."""

    forward: Value
    reverse: Value
    slots: int = 1


class Tape:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        # Where each block is reversed. A block that maps to itself does so at its own end, with its values at hand.
        self.reverse = {builder.function.body: builder.function.body}
        self._recalled: dict[Value, Value] = {}
        self._cost: dict[Value, float] = {}
        self._frames: dict[Block, _Frames] = {}

    def at_hand(self, block: Block) -> bool:
        return self.reverse.get(block) is block

    def begin_loop(self, body: Block, index: Value) -> None:
        """Reverse ``body`` in the current block, where its counter is ``index``."""
        self.reverse[body] = self.builder.block
        self._recalled[body.index] = index

    def link_frames(self, body: Block) -> tuple[Value, Value, Value]:
        """Give each iteration a frame. Returns the frame, and the last frame and the count as the reverse sees them."""
        builder, parent = self.builder, body.parent
        with builder.inside(parent, parent.statements.index(body.owner)):
            last, count = builder.allocate(1, Buffer(INT), zeroed=True), builder.variable(0)
        with builder.inside(body, 0):
            frame = builder.allocate(1, INT)
            builder.store(frame, 0, builder.load(last), Buffer(INT))
            builder.store(last, 0, frame)
            builder.accumulate(count, 0, 1)
        self._keep(frame)
        with builder.inside(parent, parent.statements.index(body.owner) + 1):
            ends = builder.load(last), builder.load(count)
        return frame, self.recall(ends[0]), self.recall(ends[1])

    def begin_frames(self, body: Block, frame: Value, cursor: Value) -> None:
        """Reverse ``body`` in the current block, taking one frame from the cell ``cursor``."""
        builder = self.builder
        self.reverse[body] = builder.block
        self._frames[body] = _Frames(frame, builder.load(cursor))
        builder.store(cursor, 0, builder.load(self._frames[body].reverse, 0, Buffer(INT)))

    def recall(self, value: Value) -> Value:
        if self.at_hand(value.block):
            return value
        if value not in self._recalled:
            with self.builder.inside(self.reverse[value.block]):
                self._recalled[value] = self._recall(value)
        return self._recalled[value]

    def _recall(self, value: Value) -> Value:
        builder = self.builder
        if value.code is Code.FREEZE:
            return self.recall(value.args[0])
        if value.code is Code.OFFSET:
            return builder.offset(*map(self.recall, value.args))
        if value.code is Code.ALLOCATE:
            self._keep(value)
        if self._recompute_cost(value, _MOST_RECOMPUTED) > _MOST_RECOMPUTED:
            return self._stored(value)
        if value.code is Code.REQUIRE:
            return self.recall(value.args[0])
        args = [self.recall(arg) for arg in value.args]
        return builder.load(*args) if value.code is Code.LOAD else builder.apply(value.attr[0], args)

    def _recompute_cost(self, value: Value, depth: int) -> float:
        if self.at_hand(value.block) or value in self._recalled:
            return 0
        if value not in self._cost:
            op = value.attr[0] if value.code is Code.OP else None
            arithmetic = op and not (op.definition or op.function or op is ops.divide or op is ops.sqrt)
            rereads = value.code is Code.LOAD and value.args[0].frozen and self.at_hand(value.args[0].block)
            cheap = depth and (arithmetic or rereads)
            self._cost[value] = 1 + sum(self._recompute_cost(a, depth - 1) for a in value.args) if cheap else 1e9
        return self._cost[value]

    def _keep(self, allocation: Value) -> None:
        allocation.attr.kept = self.builder.function.may_fail = True
        for block in allocation.block.path:
            block.keeps |= not self.at_hand(block)

    def _stored(self, value: Value) -> Value:
        """Store ``value`` in an array over its loops, made as far out as their counts allow."""
        builder, host = self.builder, value.block
        if host in self._frames:
            frames = self._frames[host]
            with builder.inside(host):
                builder.store(frames.forward, frames.slots, value, value.type)
            frames.slots += 1
            frames.forward.args = (builder.value(frames.slots),)
            return builder.load(frames.reverse, frames.slots - 1, value.type)

        loops: list[Block] = []
        outermost = host
        while not self.at_hand(host) and host not in self._frames:
            if any(loop.owner.args[0].block.depth >= host.depth for loop in loops):
                break
            loops += [] if host.owner.code is Code.IF else [host]
            outermost, host = host, host.parent
        loops.sort(key=lambda loop: (loop.owner.code is Code.LANES, loop.depth))  # Lanes store side by side.

        with builder.inside(host, host.statements.index(outermost.owner)):
            counts = [ops.maximum(loop.owner.args[0], 0) for loop in loops]
            array = builder.allocate(functools.reduce(ops.multiply, counts, builder.value(1)), value.type, once=True)
        with builder.inside(value.block):
            position = builder.value(0)
            for loop, count in zip(loops, counts, strict=True):
                position = position * count + loop.index
            builder.store(array, position, value)
        position = builder.value(0)
        for loop, count in zip(loops, counts, strict=True):
            position = position * self.recall(count) + self.recall(loop.index)
        return builder.load(self.recall(array), position)
