"""What autodiff must know before it starts: which values carry derivatives, and who touches each buffer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sumrule.compiler import ops
from sumrule.compiler.kernel.ir import Buffer, Code, Value
from sumrule.compiler.ops import FLOAT

_FLOATS = Buffer(FLOAT)


def read_buffers(value: Value) -> list[Value]:
    if value.code is Code.CALL:
        return [arg.root for k, arg in enumerate(value.args) if arg.type == _FLOATS and k not in value.attr.writes]
    return [value.args[0].root] if value.code is Code.LOAD and value.type is FLOAT else []


def written_buffers(value: Value) -> list[Value]:
    if value.code is Code.CALL:
        return [value.args[k].root for k in value.attr.writes if value.args[k].type == _FLOATS]
    writes = value.code in (Code.STORE, Code.ACCUMULATE) and value.args[2].type is FLOAT
    return [value.args[0].root] if writes else []


class Activity:
    def __init__(self, values: Sequence[Value], inputs: Iterable[Value]) -> None:
        self.reads: dict[Value, list[Value]] = defaultdict(list)
        self.writes: dict[Value, list[Value]] = defaultdict(list)
        floats = [value for value in values if value.type is FLOAT or value.type is None or value.code is Code.CALL]
        for value in floats:
            if value.code is not Code.OP:
                for buffer in read_buffers(value):
                    self.reads[buffer].append(value)
                for buffer in written_buffers(value):
                    self.writes[buffer].append(value)
        self.active = set(inputs)  # Floats, buffers and calls that depend on the inputs.
        while self._spread(floats):
            pass

    def _spread(self, values: Sequence[Value]) -> bool:
        """One sweep. Returns whether a buffer became active after the sweep had passed a read of it."""
        active, again = self.active, False
        for value in values:
            code, args = value.code, value.args
            if code is Code.OP:
                if (value.attr[0].partials or value.attr[0] is ops.where) and not active.isdisjoint(args):
                    active.add(value)
            elif code is Code.REQUIRE:
                if args[0] in active:
                    active.add(value)
            elif not active.isdisjoint(read_buffers(value) or args[2:]):
                active.add(value)
                for buffer in set(written_buffers(value)) - active:
                    active.add(buffer)
                    again |= any(read.serial < value.serial for read in self.reads[buffer])
        return again

    def is_plain_sum(self, load: Value) -> bool:
        """Is this the only read of a cell that is set once, in the same block, and then only added to?"""
        cell = load.args[0].root
        if cell.code is not Code.ALLOCATE or cell.args[0].number != 1 or cell.block is not load.block:
            return False
        first, *later = writes = self.writes[cell]
        starts = first.code is Code.ACCUMULATE or (first.code is Code.STORE and first.block is cell.block)
        adds = all(write.code is Code.ACCUMULATE for write in later)
        return starts and adds and len(self.reads[cell]) == 1 and writes[-1].serial < load.serial
