"""Emits the pure values of a kernel, each in its own block, when a statement first needs it."""

from typing import Any

from sumrule.compiler.kernel.ir import SHORT, Block, CFunction, Code, Form, Function, Value
from sumrule.compiler.kernel.records import Context, fields
from sumrule.compiler.llvm.assembly import DOUBLE, I1, I64, PTR, VOID, Operand, Text, number, numbers
from sumrule.compiler.llvm.instructions import instruction
from sumrule.compiler.llvm.unit import Unit
from sumrule.compiler.ops import BOOL, FLOAT, INT, Op, add, multiply

CONTEXT = Operand(PTR, 0, "%context")
_ELEMENTS = {FLOAT: DOUBLE, INT: I64, BOOL: I1, None: VOID}


def element_of(type: Any) -> str:
    return _ELEMENTS.get(type, PTR)


def _is_run_of_data(value: Value) -> bool:
    if value.code is not Code.LOAD:
        return False
    buffer, index = value.args
    return buffer.frozen and not buffer.form and index.form is Form.CONSECUTIVE


class Frame(Text):
    """A block's code so far. An inner block joins it only when complete, so what is added meanwhile precedes it."""

    def __init__(self, unit: Unit, mask: Operand | None = None, fresh_rows: Operand | None = None) -> None:
        super().__init__(unit.module)
        self.mask = mask  # The lanes that hold rows; None if all do.
        self.fresh_rows = fresh_rows or mask  # Of those, the ones that are not run for a second time.
        self.known: dict[Value, Operand] = {}  # A consecutive value is known by its first lane.
        self.spread: dict[tuple[Value, int], Operand] = {}
        self.apart: dict[Value, list[Operand]] = {}


class Values:
    def __init__(self, unit: Unit, function: Function) -> None:
        self.unit = unit
        self.width = unit.target.width if unit.target.width > 1 else 0
        self.prologue = Text(unit.module)
        self.frames: dict[Block, Frame] = {function.body: Frame(unit)}
        self.parameters = [Operand(element_of(p.type), 0, f"%p{k}") for k, p in enumerate(function.parameters)]
        self.frames[function.body].known.update(zip(function.parameters, self.parameters, strict=True))
        self._table: Operand | None = None

    def field(self, text: Text, name: str) -> Operand:
        return text.at(CONTEXT, fields(Context)[name][0])

    def get(self, value: Value) -> Operand:
        frames, pending = self.frames, [value]
        while pending:
            top = pending[-1]
            frame = frames[top.block]
            if top not in frame.known:
                needs = top.attr[1:] if top.code is Code.OP and top.attr[1] is not None else top.args
                if top.code is Code.LOAD and self._goes_by_lane(needs[0], needs[1], top.block):
                    needs = needs[:1]
                missing = [arg for arg in needs if arg not in frames[arg.block].known]
                if missing:
                    pending += reversed(missing)
                    continue
                frame.known[top] = self._pure(top, frame)
            pending.pop()
        return frames[value.block].known[value]

    def vector(self, value: Value, block: Block) -> Operand:
        """The value in every lane, for use in ``block``."""
        scalar = self.get(value)
        if scalar.width or not self.width or block.lanes is None:
            return scalar
        if value.code is Code.CONSTANT and not scalar.text.startswith("%"):
            return number(scalar.element, value.attr, self.width)
        frame = self.frames[max(value.block, block.lanes.parent, key=lambda block: block.depth)]
        if (value, self.width) not in frame.spread:
            spread = frame.splat(scalar, self.width)
            if value.form is Form.CONSECUTIVE:
                spread = frame.binary("add", spread, numbers(I64, range(self.width)))
            frame.spread[value, self.width] = spread
        return frame.spread[value, self.width]

    def each_lane(self, index: Value) -> list[Operand]:
        """An index as a scalar a lane, in a loop without a mask. It is worked out in scalars as far as it can be."""
        if not index.form:
            return [self.get(index)] * self.width
        frame, lanes = self.frames[index.block], range(self.width)
        if index in frame.apart:
            return frame.apart[index]
        if index.form is Form.CONSECUTIVE:
            first = self.get(index)
            scalars = [frame.binary("add", first, number(I64, k)) if k else first for k in lanes]
        elif _is_run_of_data(index):
            start = self.address(index.args[0], index.args[1], index.block)
            scalars = [frame.load(I64, frame.at(start, k)) for k in lanes]
        elif index.code is Code.OP and index.attr[0] in (add, multiply) and not all(arg.form for arg in index.args):
            pairs = zip(*map(self.each_lane, index.args), strict=True)
            scalars = [instruction(frame, index.attr[0], pair) for pair in pairs]
        else:
            scalars = [frame.lane(self.get(index), k) for k in lanes]
        frame.apart[index] = scalars
        return scalars

    def _goes_by_lane(self, buffer: Value, index: Value, block: Block) -> bool:
        """Without AVX-512, scalar loads and stores are faster than a gather or a scatter."""
        is_scattered = index.form is Form.VARYING and not buffer.form and self.width > 0
        return is_scattered and not self.frames[block].mask and not self.unit.target.cheap_masks

    def _places(self, buffer: Value, index: Value, frame: Frame) -> list[Operand]:
        if index.code is Code.OP and index.attr[0] is add and not all(arg.form for arg in index.args):
            shift, index = sorted(index.args, key=lambda arg: arg.form)
            start = frame.at(self.get(buffer), self.get(shift))
        else:
            start = self.get(buffer)
        return [frame.at(start, position) for position in self.each_lane(index)]

    def _pure(self, value: Value, frame: Frame) -> Operand:
        element, attr = element_of(value.type), value.attr
        match value.code:
            case Code.OP if attr[1] is not None:
                return self.get(attr[1])
            case Code.OP:
                varying = value.form is Form.VARYING
                args = [self.vector(arg, value.block) if varying else self.get(arg) for arg in value.args]
                return (
                    self._by_lane(frame, attr[0], args, element)
                    if attr[0].function
                    else instruction(frame, attr[0], args)
                )
            case Code.CONSTANT if value.type is not INT or not SHORT < abs(attr) < 2**31 or self.unit.entry.library:
                return number(element, attr)
            case Code.CONSTANT | Code.DATA:
                if self._table is None:
                    self._table = self.prologue.load(PTR, self.field(self.prologue, "table"), how="invariant")
                return frame.load(element, frame.at(self._table, self.unit.slot(attr)), how="invariant")
            case Code.OFFSET:
                return frame.at(self.get(value.args[0]), self.get(value.args[1]))
            case Code.LOAD:
                return self.load(value, frame)
            case Code.FUNCTION:
                name, types = self.unit.symbol(attr), [PTR, *(element_of(p.type) for p in attr.parameters)]
                self.unit.module.declarations[name] = f'declare {element_of(attr.result)} @"{name}"({", ".join(types)})'
                return Operand(PTR, 0, f'@"{name}"')
            case Code.CONTEXT:
                return CONTEXT
        raise TypeError(f"A {value.code.name} is used before its statement, or outside its block.")

    def _by_lane(self, frame: Frame, op: Op, args: list[Operand], element: str) -> Operand:
        callee = op.function
        hidden: list[Operand]
        if isinstance(callee, str):
            name, hidden, padding = callee, [], []
        elif isinstance(callee, CFunction):  # Cython's functions take one more integer, which they ignore.
            name, hidden, padding = (
                self.unit.symbol(callee),
                [],
                [number(I64, 0)] * (len(callee.parameters) - len(args)),
            )
        else:
            name, hidden, padding = self.unit.symbol(callee.function), [CONTEXT], []
        width = args[0].width
        rows = [[frame.lane(arg, lane) for arg in args] for lane in range(width)] or [args]
        results = [frame.call(name, element, [*hidden, *row, *padding]) for row in rows]
        return frame.pack(results, width) if width else results[0]

    def address(self, buffer: Value, index: Value, block: Block) -> Operand:
        """One address if the lanes' elements are one or consecutive; otherwise a vector of addresses."""
        frame, start = self.frames[block], self.get(buffer)
        if not buffer.form or not self.width:
            return frame.at(start, self.get(index))
        if not index.form:  # The lanes' own buffers are interleaved.
            return frame.at(start, self.get(index), self.width)
        rows = frame.binary("mul", self.vector(index, block), number(I64, self.width, self.width))
        return frame.at(start, frame.binary("add", rows, numbers(I64, range(self.width))))

    def read(self, element: str, address: Operand, frame: Frame, private: bool) -> Operand:
        if address.width or (frame.mask and not private):
            return frame.masked_load(element, address, frame.mask or number(I1, 1, self.width))
        return frame.load(element, address, self.width)

    def write(self, value: Operand, address: Operand, frame: Frame, private: bool) -> None:
        if address.width or (frame.mask and value.width and not private):
            frame.masked_store(value, address, frame.mask or number(I1, 1, self.width))
        else:
            frame.store(value, address)

    def load(self, value: Value, frame: Frame) -> Operand:
        (buffer, index), element = value.args, element_of(value.type)
        if self._goes_by_lane(buffer, index, value.block):
            return frame.pack([frame.load(element, place) for place in self._places(buffer, index, frame)], self.width)
        address = self.address(buffer, index, value.block)
        return self.read(element, address, frame, bool(buffer.form)) if value.form else frame.load(element, address)
