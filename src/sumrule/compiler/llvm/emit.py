"""Emits the statements of a kernel. A loop over lanes becomes vector code here, at the target's width."""

import math
from collections import defaultdict

from sumrule.compiler.kernel.ir import SHORT, Block, Buffer, Code, Function, Value
from sumrule.compiler.kernel.records import MOST_FACTS, OUT_OF_MEMORY, STOPPED
from sumrule.compiler.llvm.assembly import DOUBLE, I1, I64, PTR, Operand, number, numbers
from sumrule.compiler.llvm.sums import Sums
from sumrule.compiler.llvm.target import Target
from sumrule.compiler.llvm.unit import Unit
from sumrule.compiler.llvm.values import CONTEXT, Frame, element_of

ZERO = number(I64, 0)
_LONG, _MANY = 96, 400  # Rows in a loop, and in all its runs, for which faster code repays the time to compile it.
_ENOUGH_CHAINS = 4  # In one row, to keep the processor busy.


def emit(entry: Function, target: Target, explains: bool = True) -> Unit:
    unit = Unit(entry, target, explains)
    for function in unit.functions:
        _Emitter(unit, function).define()
    return unit


class _Emitter(Sums):
    def __init__(self, unit: Unit, function: Function) -> None:
        super().__init__(unit, function)
        self.function = function
        self.exits: list[str] = []  # Where a break goes.
        start = self.prologue
        self.status, self.top = start.alloca(I64, 1), start.alloca(I64, 1)
        self.first_free = start.load(I64, self.field(start, "top"))
        start.store(self.first_free, self.top)

    def define(self) -> None:
        body, result = self.function.body, element_of(self.function.result)
        frame = self.frames[body]
        self.statements(body)
        nothing = None if self.function.result is None else number(result, -math.inf if result == DOUBLE else 0)
        frame.leave(nothing)
        frame.label("fail")
        frame.store(frame.load(I64, self.status), self.field(frame, "status"))
        frame.leave(nothing)
        self.prologue.lines += frame.lines
        public = self.function is self.unit.entry
        self.unit.module.define(
            self.unit.symbol(self.function), result, [CONTEXT, *self.parameters], self.prologue, public
        )

    def fail_if(self, frame: Frame, condition: Operand, status: Operand) -> None:
        onward = frame.fresh("onward")
        frame.store(status, self.status)
        frame.branch(condition, "fail", onward, rarely=True)
        frame.label(onward)

    def statements(self, block: Block) -> None:
        frame = self.frames[block]
        for statement in block.statements:
            result = getattr(self, "_" + statement.code.name.lower())(statement, frame)
            if result is not None:
                frame.known[statement] = result

    # Memory

    def _allocate(self, statement: Value, frame: Frame) -> Operand:
        width, size = self.width if statement.form else 0, self.get(statement.args[0])
        if statement.on_stack:
            element = element_of(statement.type.element)
            count = statement.args[0].number
            buffer = self.prologue.alloca(I64 if element == I1 else element, count, width)
            length = number(I64, 8 * count * (width or 1))
        else:
            top, each = frame.load(I64, self.top), number(I64, 8 * (width or 1))
            room = frame.binary("sub", frame.load(I64, self.field(frame, "limit")), top)
            self.fail_if(
                frame, frame.binary("icmp ugt", size, frame.binary("udiv", room, each)), number(I64, OUT_OF_MEMORY)
            )
            length = frame.binary("mul", size, each)
            end = frame.binary("add", frame.binary("add", top, length), number(I64, 63))
            frame.store(frame.binary("and", end, number(I64, -64)), self.top)
            buffer = frame.cast("inttoptr", top, PTR)
        if statement.attr.zeroed:
            frame.clear(buffer, length)
        return buffer

    def _freeze(self, statement: Value, frame: Frame) -> Operand:
        return self.get(statement.args[0])

    def _load(self, statement: Value, frame: Frame) -> Operand:
        return self.load(statement, frame)

    def _store(self, statement: Value, frame: Frame) -> None:
        (buffer, index, value), block = statement.args, statement.block
        stored = self.vector(value, block) if buffer.form or index.form else self.get(value)
        if self._goes_by_lane(buffer, index, block):
            for lane, place in enumerate(self._places(buffer, index, frame)):
                frame.store(frame.lane(stored, lane), place)
        else:
            self.write(stored, self.address(buffer, index, block), frame, bool(buffer.form))

    # Leaving

    def _require(self, statement: Value, frame: Frame) -> Operand:
        value, condition, *facts = statement.args
        (rule, rank), facts = statement.attr, facts[:MOST_FACTS]
        status = number(I64, self.unit.status(rule, rank, len(facts)))
        holds = self.get(condition)
        broken = frame.binary("xor", holds, number(I1, 1, holds.width))
        broken = frame.binary("and", broken, frame.mask) if broken.width and frame.mask else broken
        failed = frame.any_lane(broken) if broken.width else broken
        if self.unit.explains and facts:
            operands = [self.get(fact) for fact in facts]
            record, onward = frame.fresh("record"), frame.fresh("onward")
            frame.branch(failed, record, onward, rarely=True)
            frame.label(record)
            lane = frame.first_lane(broken) if broken.width else 0
            buffer = frame.load(PTR, self.field(frame, "facts"))
            for slot, fact in enumerate(operands):
                frame.store(frame.lane(fact, lane) if fact.width else fact, frame.at(buffer, slot))
            frame.store(status, self.status)
            frame.jump("fail")
            frame.label(onward)
        else:
            self.fail_if(frame, failed, status)
        return self.get(value)

    def _poll(self, statement: Value, frame: Frame) -> None:
        stop = frame.load(I64, self.field(frame, "stop"), how="volatile")
        self.fail_if(frame, frame.binary("icmp ne", stop, ZERO), number(I64, STOPPED))

    def _call(self, statement: Value, frame: Frame) -> Operand:
        callee, element = statement.attr.callee, element_of(statement.type)
        args = [self.get(arg) for arg in statement.args]
        if callee is not None and not isinstance(callee, Function):
            return frame.call(self.unit.symbol(callee), element, args)
        name = args.pop(0) if callee is None else self.unit.symbol(callee)
        if callee is not None and not callee.may_fail:
            return frame.call(name, element, [CONTEXT, *args])
        frame.store(frame.load(I64, self.top), self.field(frame, "top"))
        result = frame.call(name, element, [CONTEXT, *args])
        frame.store(self.first_free, self.field(frame, "top"))
        if callee is not None:  # Whoever calls through a pointer looks at the status itself.
            status = frame.load(I64, self.field(frame, "status"))
            self.fail_if(frame, frame.binary("icmp ne", status, ZERO), status)
        return result

    def _return(self, statement: Value, frame: Frame) -> None:
        frame.leave(self.get(statement.args[0]) if statement.args else None)
        frame.label(frame.fresh("unreached"))

    def _break(self, statement: Value, frame: Frame) -> None:
        frame.jump(self.exits[-1])
        frame.label(frame.fresh("unreached"))

    # Control

    def _body(self, body: Block, inner: Frame, index: Operand | None = None) -> None:
        """Emit a block into a frame of its own, and free what it allocated."""
        self.frames[body] = inner
        if index:
            inner.known[body.index] = index
        frees = not body.keeps and any(s.code is Code.ALLOCATE and not s.on_stack for s in body.walk())
        mark = inner.load(I64, self.top) if frees else None
        self.statements(body)
        if mark:
            inner.store(mark, self.top)

    def _branch(self, frame: Frame, condition: Operand, inner: Frame) -> None:
        then, done = frame.fresh("then"), frame.fresh("done")
        frame.branch(condition, then, done)
        frame.label(then)
        frame.lines += inner.lines
        frame.fall_into(done)

    def _if(self, statement: Value, frame: Frame) -> None:
        condition, inner = self.get(statement.args[0]), Frame(self.unit)
        self._body(statement.attr, inner)
        self._branch(frame, condition, inner)

    def _repeat(self, statement: Value, frame: Frame) -> None:
        start, done, inner = frame.fresh("repeat"), frame.fresh("done"), Frame(self.unit)
        self.exits.append(done)
        self._body(statement.attr, inner)
        again = self.get(statement.args[0])
        frame.fall_into(start)
        frame.lines += inner.lines
        frame.branch(again, start, self.exits.pop())
        frame.label(done)

    def _counted(
        self, frame: Frame, body: Block, count: Operand, step: int = 1, ragged: bool = False, first: Operand = ZERO
    ) -> None:
        start, done, inner = frame.fresh("loop"), frame.fresh("done"), Frame(self.unit, frame.mask, frame.fresh_rows)
        counter = self.prologue.alloca(I64, 1)
        index = inner.load(I64, counter)
        self.exits.append(done)
        self._body(body, inner, self._fit(inner, body, index, count) if ragged else index)
        following = inner.binary("add nsw", index, number(I64, step))
        inner.store(following, counter)
        inner.branch(inner.binary("icmp slt", following, count), start, self.exits.pop())
        frame.store(first, counter)
        frame.branch(frame.binary("icmp sgt", count, first), start, done)
        frame.label(start)
        frame.lines += inner.lines
        frame.label(done)

    def _fit(self, frame: Frame, body: Block, index: Operand, count: Operand) -> Operand:
        """The first row of a vector that might pass the end: it is moved back over rows that are done, or masked."""
        lanes = numbers(I64, range(self.width))
        if not self._may_overlap(body):
            left = frame.splat(frame.binary("sub", count, index), self.width)
            frame.mask = frame.fresh_rows = frame.binary("icmp slt", lanes, left)
            return index
        first = frame.intrinsic("smin", index, frame.binary("sub", count, number(I64, self.width)))
        frame.fresh_rows = frame.binary("icmp sge", lanes, frame.splat(frame.binary("sub", index, first), self.width))
        return first

    def _may_overlap(self, body: Block) -> bool:
        is_long_enough = (body.owner.args[0].number or 0) >= self.width
        return is_long_enough and not (self.unit.target.cheap_masks or self.function.library) and _is_repeatable(body)

    def _for(self, statement: Value, frame: Frame) -> None:
        self._counted(frame, statement.attr, self.get(statement.args[0]))

    def _lanes(self, statement: Value, frame: Frame) -> None:
        body, width, count = statement.attr, self.width, self.get(statement.args[0])
        known = statement.args[0].number
        if not width or body.padded or (known is not None and known <= SHORT and known % width == 0):
            self._counted(frame, body, count, width or 1)
        elif known is not None and 0 < known < width:
            inner = Frame(self.unit, numbers(I1, [lane < known for lane in range(width)]))
            self._body(body, inner, ZERO)
            frame.lines += inner.lines
        elif known is not None and known >= _LONG and _repeats(body) >= _MANY and (chains := _long_chains(body)):
            is_busy = chains >= _ENOUGH_CHAINS and (self.unit.target.cheap_masks or self._may_overlap(body))
            first = ZERO if is_busy else self._at_full_speed(frame, body, count)
            self.multiplies_logs = is_busy
            self._counted(frame, body, count, width, ragged=True, first=first)
        elif self.unit.target.cheap_masks or (_repeats(body) < _MANY and self._may_overlap(body)):
            self._counted(frame, body, count, width, ragged=True)
        else:
            whole = frame.binary("and", count, number(I64, -width))
            self._counted(frame, body, whole, width)
            inner = Frame(self.unit)
            self._body(body, inner, self._fit(inner, body, whole, count))
            left = frame.binary("and", frame.binary("icmp slt", whole, count), frame.binary("icmp sgt", count, ZERO))
            self._branch(frame, left, inner)
        self.finish_sums(body)

    def _at_full_speed(self, frame: Frame, body: Block, count: Operand) -> Operand:
        """Most rows, two vectors at a time so that their chains of arithmetic overlap. Returns how many it takes."""
        narrow, statements = self.width, list(body.walk())
        if not any(
            s.code is Code.ALLOCATE or any(isinstance(a.type, Buffer) and a.form for a in s.args) for s in statements
        ):
            self.width *= 2  # A lane's own buffer is laid out for the usual width.
        whole, self.multiplies_logs = frame.binary("and", count, number(I64, -self.width)), True
        self._counted(frame, body, whole, self.width)
        self.finish_sums(body)
        self.width = narrow
        return whole


def _repeats(body: Block) -> int:
    loops = [block.owner for block in body.path[1:] if block.owner.code in (Code.FOR, Code.LANES)]
    return math.prod(loop.args[0].number or 1 for loop in loops)


def _is_repeatable(body: Block) -> bool:
    """Would a row that ran again, and added nothing, leave all as it is?"""
    uses: dict[Value | None, set[Code]] = defaultdict(set)
    for statement in body.walk():
        if statement.code in (Code.LOAD, Code.STORE, Code.ACCUMULATE):
            root = statement.args[0].root
            if root.code is not Code.ALLOCATE:  # Buffers that were made elsewhere may be one and the same.
                uses[None].add(statement.code)
            elif not body.encloses(root.block):
                uses[root].add(statement.code)
    return all(len(codes) == 1 for codes in uses.values())


def _long_chains(body: Block) -> int:
    """How many inline exponentials and logarithms a row calls for."""
    pending, seen, count = list(body.walk()), set(), 0
    while pending:
        value = pending.pop()
        count += bool(value.code is Code.OP and value.form and (value.attr[0].lanes or value.attr[0].definition))
        fresh = {arg for arg in value.args if arg not in seen and body.encloses(arg.block)}
        seen |= fresh
        pending += fresh
    return count
