"""Emits ACCUMULATE: running sums in lanes, adds to scattered elements, and sums of logarithms as products."""

from typing import NamedTuple

from sumrule.compiler import ops
from sumrule.compiler.kernel.ir import Block, Code, Form, Function, Value
from sumrule.compiler.llvm.assembly import DOUBLE, I1, Operand, Text, number
from sumrule.compiler.llvm.unit import Unit
from sumrule.compiler.llvm.values import Frame, Values
from sumrule.compiler.math.elementary import log, log1p_of_fraction

_DEEPEST = 12  # How far into a sum its logarithms are sought.
_LARGEST_PRODUCT = 1e290
_SHARE_IN_RUNS = 0.85


def _add(text: Text, a: Operand, b: Operand) -> Operand:
    return text.binary("fadd contract nsz" if a.element == DOUBLE else "add", a, b)


def _add_at(text: Text, address: Operand, amount: Operand) -> None:
    text.store(_add(text, text.load(amount.element, address, amount.width), amount), address)


def _comes_in_runs(index: Value) -> bool:
    """Is it made from data in which most neighbours are equal?"""
    if index.code is Code.OP:
        return index.attr[0] in (ops.add, ops.multiply) and all(_comes_in_runs(arg) for arg in index.args if arg.form)
    if index.code is not Code.LOAD or (source := index.args[0].root).code is not Code.DATA:
        return False
    numbers = source.attr.ravel()
    return bool((numbers[1:] == numbers[:-1]).sum() > _SHARE_IN_RUNS * numbers.size)


class _Part(NamedTuple):
    """``sign * product(factors) * value`` where all ``guards`` hold. The factors are the same in every row."""

    value: Value
    sign: int = 1
    factors: tuple[Value, ...] = ()
    guards: tuple[Value, ...] = ()

    @property
    def is_log(self) -> bool:
        return self.value.code is Code.OP and self.value.attr[0] in (log, log1p_of_fraction)


def _parts(whole: _Part, body: Block, depth: int = _DEEPEST) -> list[_Part]:
    """Parts with the same sum, opened only as far as shows its logarithms."""
    value, sign, factors, guards = whole
    if value.code is not Code.OP or value.form is not Form.VARYING or not depth:
        return [whole]
    op, first, last = value.attr[0], value.args[0], value.args[-1]
    inner: list[_Part] = []
    if op is ops.add or op is ops.subtract:
        inner = [whole._replace(value=first), whole._replace(value=last, sign=sign if op is ops.add else -sign)]
    elif op is ops.negative:
        inner = [whole._replace(value=first, sign=-sign)]
    elif op is ops.multiply and min(first.block.depth, last.block.depth) < body.depth and not guards:
        shared, varying = sorted(value.args, key=lambda arg: arg.block.depth)
        inner = [whole._replace(value=varying, factors=(*factors, shared))]
    elif op is ops.where and last.number == 0 and not factors:
        inner = [whole._replace(value=value.args[1], guards=(*guards, first))]
    elif op.definition:
        inner = [whole._replace(value=value.attr[1])]
    parts = [part for each in inner for part in _parts(each, body, depth - 1)]
    return parts if any(part.is_log for part in parts) else [whole]


class _Product(NamedTuple):
    """The running product of a logarithm's arguments; for log1p, that less 1, which keeps tiny terms accurate."""

    part: _Part
    cell: Operand
    total: Operand


class Sums(Values):
    def __init__(self, unit: Unit, function: Function) -> None:
        super().__init__(unit, function)
        self.multiplies_logs = False  # Is the present loop long enough for that?
        self._lane_sums: dict[tuple[Value, Value], tuple[Operand, str]] = {}
        self._products: list[_Product] = []

    def _accumulate(self, statement: Value, frame: Frame) -> None:
        (buffer, index, value), block = statement.args, statement.block
        body = block.lanes
        if not self.width or body is None:
            _add_at(frame, self.address(buffer, index, block), self.get(value))
        elif buffer.form or index.form is Form.CONSECUTIVE:
            private = bool(buffer.form)
            amount = self.vector(value, block) if private or frame.mask else self._active(value, block)
            address = self.address(buffer, index, block)
            self.write(_add(frame, self.read(amount.element, address, frame, private), amount), address, frame, private)
        elif self._goes_by_lane(buffer, index, block) and not _comes_in_runs(index):
            amounts = self._active(value, block)
            for lane, place in enumerate(self._places(buffer, index, frame)):
                _add_at(frame, place, frame.lane(amounts, lane))
        elif index.form:
            self._scatter_add(frame, self.get(buffer), self.vector(index, block), self._active(value, block))
        elif max(buffer.block.depth, index.block.depth) >= body.depth:
            _add_at(frame, self.address(buffer, index, block), frame.sum_of_lanes(self._active(value, block)))
        elif self.multiplies_logs and len(parts := _parts(_Part(value), body)) + parts[0].is_log > 1:
            self._add_parts(parts, self._lane_sum(buffer, index, DOUBLE, body), block, body)
        else:
            amount = self._active(value, block)
            _add_at(frame, self._lane_sum(buffer, index, amount.element, body), amount)

    def _active(self, value: Value, block: Block) -> Operand:
        """The value in the lanes that hold fresh rows, and 0 in the rest."""
        amount, frame = self.vector(value, block), self.frames[block]
        zero = number(amount.element, 0, self.width)
        return frame.select(frame.fresh_rows, amount, zero) if frame.fresh_rows else amount

    def _cell(self, body: Block, first: Operand) -> Operand:
        cell = self.prologue.alloca(first.element, 1, self.width)
        self.frames[body.parent].store(first, cell)
        return cell

    def _lane_sum(self, buffer: Value, index: Value, element: str, body: Block) -> Operand:
        """A running sum for each lane, to be added to the element after the loop."""
        if (buffer, index) not in self._lane_sums:
            self._lane_sums[buffer, index] = self._cell(body, number(element, 0, self.width)), element
        return self._lane_sums[buffer, index][0]

    def finish_sums(self, body: Block) -> None:
        """After a loop over lanes."""
        frame = self.frames[body.parent]
        for product in self._products:
            self._add_log(frame, product, frame.load(DOUBLE, product.cell, self.width), body)
        for (buffer, index), (cell, element) in self._lane_sums.items():
            total = frame.sum_of_lanes(frame.load(element, cell, self.width))
            _add_at(frame, self.address(buffer, index, body.parent), total)
        self._lane_sums, self._products, self.multiplies_logs = {}, [], False

    def _scatter_add(self, frame: Frame, buffer: Operand, indices: Operand, amounts: Operand) -> None:
        """Lanes may collide, so they add one by one; in rows sorted by group they mostly share one element."""
        first = frame.lane(indices, 0)
        same = frame.splat(first, self.width)
        indices = frame.select(frame.mask, indices, same) if frame.mask else indices
        apart, together, done = (frame.fresh(name) for name in ("apart", "together", "done"))
        frame.branch(frame.any_lane(frame.binary("icmp ne", indices, same)), apart, together)
        frame.label(together)
        _add_at(frame, frame.at(buffer, first), frame.sum_of_lanes(amounts))
        frame.jump(done)
        frame.label(apart)
        for lane in range(self.width):
            _add_at(frame, frame.at(buffer, frame.lane(indices, lane)), frame.lane(amounts, lane))
        frame.fall_into(done)

    # Sums of logarithms

    def _scaled(self, frame: Frame, part: _Part, amount: Operand, body: Block) -> Operand:
        for factor in part.factors:
            amount = frame.binary("fmul contract", amount, self.vector(factor, body))
        return amount if part.sign > 0 else frame.unary("fneg", amount)

    def _add_parts(self, parts: list[_Part], total: Operand, block: Block, body: Block) -> None:
        frame = self.frames[block]
        for part in parts:
            if part.is_log:
                self._multiply(frame, _Product(part, self._cell(body, self._neutral(part)), total), block, body)
            else:
                amount = self._guarded(part, part.value, number(DOUBLE, 0, self.width), block)
                _add_at(frame, total, self._scaled(frame, part, amount, body))

    def _guarded(self, part: _Part, value: Value, otherwise: Operand, block: Block) -> Operand:
        amount, frame = self.vector(value, block), self.frames[block]
        for guard in part.guards:
            amount = frame.select(self.vector(guard, block), amount, otherwise)
        return frame.select(frame.fresh_rows, amount, otherwise) if frame.fresh_rows else amount

    def _neutral(self, part: _Part) -> Operand:
        return number(DOUBLE, part.value.attr[0] is log, self.width)

    def _multiply(self, frame: Frame, product: _Product, block: Block, body: Block) -> None:
        self._products.append(product)
        factor = self._guarded(product.part, product.part.value.args[0], self._neutral(product.part), block)
        before = frame.load(DOUBLE, product.cell, self.width)
        after = frame.binary("fmul contract", before, factor)
        plain = product.part.value.attr[0] is log
        after = after if plain else _add(frame, after, _add(frame, before, factor))
        fits = frame.binary("fcmp olt", after, number(DOUBLE, _LARGEST_PRODUCT, self.width))
        if plain:
            least = number(DOUBLE, 1 / _LARGEST_PRODUCT, self.width)
            fits = frame.binary("and", fits, frame.binary("fcmp ogt", after, least))
        frame.store(after, product.cell)
        flush, onward = frame.fresh("flush"), frame.fresh("onward")
        frame.branch(frame.any_lane(frame.binary("xor", fits, number(I1, 1, self.width))), flush, onward, rarely=True)
        frame.label(flush)
        for argument in (before, factor) if plain else (after,):
            self._add_log(frame, product, argument, body)
        frame.store(self._neutral(product.part), product.cell)
        frame.fall_into(onward)

    def _add_log(self, frame: Frame, product: _Product, argument: Operand, body: Block) -> None:
        op = product.part.value.attr[0]
        logs = frame.call(self.unit.module.map_of(op.function, self.width), DOUBLE, [argument], self.width)
        _add_at(frame, product.total, self._scaled(frame, product.part, logs, body))
