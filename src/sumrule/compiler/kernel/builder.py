"""Writes a kernel function, folding, sharing and hoisting as it goes."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.kernel.ir import Allocation, Block, Buffer, Call, Code, Form, Function, Value
from sumrule.compiler.kernel.records import Context
from sumrule.compiler.ops import BOOL, FLOAT, INT, NUMPY_TYPES, Op, Scalar
from sumrule.compiler.rules import Rule

_PYTHON_TYPES: dict[Scalar, Any] = {BOOL: bool, INT: int, FLOAT: float}


def scalar_type(number: Any) -> Scalar:
    return BOOL if isinstance(number, bool | np.bool_) else INT if isinstance(number, int | np.integer) else FLOAT


class Builder:
    def __init__(self, name: str, result: Scalar | None = None, library: bool = False) -> None:
        self.function = Function(name, result, library)
        self.function.builder = self
        self.block = self.function.body
        self.values: list[Value] = []  # Every instruction, operands first.
        self._position: int | None = None
        self._shared: dict[Any, Value] = {}

    # Pure values

    def _leaf(self, code: Code, key: Any, attr: Any, type: Any) -> Value:
        value = self._shared.get((code, key))
        if value is None:
            value = self._shared[code, key] = Value(code, (), attr, type, self.function.body)
            value.latest = -1
        return value

    def value(self, x: Any, type: Any = None) -> Value:
        """A number or a value, converted to ``type`` if that is given."""
        if isinstance(x, Value):
            return ops.convert(x, x.type, type) if isinstance(type, Scalar) and x.type is not type else x
        type = type or scalar_type(x)
        number = _PYTHON_TYPES[type](x)
        return self._leaf(Code.CONSTANT, (type, number if number and number == number else repr(number)), number, type)

    def parameter(self, type: Any, frozen: bool = False) -> Value:
        self.function.parameters.append(self._leaf(Code.PARAMETER, len(self.function.parameters), frozen, type))
        return self.function.parameters[-1]

    def data(self, values: Any) -> Value:
        """A float or a dense array that stays out of the code, so that the code serves other data too."""
        if isinstance(values, float):
            return self._leaf(Code.DATA, len(self._shared), values, FLOAT)
        element = FLOAT if values.dtype.kind == "f" else INT
        return self._leaf(
            Code.DATA, len(self._shared), np.ascontiguousarray(values, NUMPY_TYPES[element]), Buffer(element)
        )

    def address(self, function: Function) -> Value:
        return self._leaf(Code.FUNCTION, function, function, function.signature)

    def context(self) -> Value:
        return self._leaf(Code.CONTEXT, None, None, Context)

    def _pure(self, code: Code, args: tuple[Value, ...], op: Op | None, type: Any) -> Value:
        home, form, latest = self.function.body, Form.UNIFORM, -1
        for arg in args:
            if arg.block.depth > home.depth:
                home = arg.block
            if arg.form:
                form = Form.VARYING
            if arg.latest > latest:
                latest = arg.latest
        key: Any = (op or code, *args)
        if key not in self._shared and self.block.floor.depth > home.depth:
            home = self.block.floor
            key = (home, *key)
        value = self._shared.get(key)
        if value is None:
            formula = op and (op.definition or (form and op.lanes))
            attr = op and (op, self.value(formula(*args), type) if formula else None)
            value = self._shared[key] = Value(code, args, attr, type, home)
            value.form = Form.CONSECUTIVE if form and _stays_consecutive(op, args) else form
            value.latest = latest
            self.values.append(value)
        return value

    def apply(self, op: Op, operands: Sequence[Any]) -> Value:
        wanted, result = op.signature([x.type if isinstance(x, Value) else scalar_type(x) for x in operands])
        args = tuple([self.value(x, type) for x, type in zip(operands, wanted, strict=True)])
        if all(arg.code is Code.CONSTANT for arg in args):
            with np.errstate(all="ignore"):
                return self.value(op.numpy(*(NUMPY_TYPES[arg.type](arg.attr) for arg in args)), result)
        simpler = _simplify(op, args)
        return self._pure(Code.OP, args, op, result) if simpler is None else self.value(simpler, result)

    def offset(self, buffer: Value, count: Any) -> Value:
        count = self.value(count, INT)
        return buffer if count.number == 0 else self._pure(Code.OFFSET, (buffer, count), None, buffer.type)

    # Statements

    def _pin(self, code: Code, args: Sequence[Value] = (), attr: Any = None, type: Any = None) -> Value:
        statement = Value(code, tuple(args), attr, type, self.block)
        if self._position is None:
            self.block.statements.append(statement)
        else:
            self.block.statements.insert(self._position, statement)
            self._position += 1
        self.values.append(statement)
        return statement

    def allocate(self, size: Any, element: Any = FLOAT, zeroed: bool = False, once: bool = False) -> Value:
        """A buffer that lives to the end of this block. In a loop over lanes, each lane has its own."""
        buffer = self._pin(Code.ALLOCATE, [self.value(size, INT)], Allocation(zeroed, once), Buffer(element))
        buffer.form = Form.VARYING if self.block.lanes else Form.UNIFORM
        self.function.may_fail |= not buffer.on_stack
        return buffer

    def variable(self, initial: Any) -> Value:
        first = self.value(initial)
        cell = self.allocate(1, first.type)
        self.store(cell, 0, first)
        return cell

    def freeze(self, buffer: Value) -> Value:
        """The buffer, with the promise that it is complete. Loads from it are then pure."""
        return self._pin(Code.FREEZE, [buffer], None, buffer.type)

    def load(self, buffer: Value, index: Any = 0, type: Any = None) -> Value:
        type = type or buffer.type.element
        args = (buffer, self.value(index, INT))
        stored = INT if type is BOOL else type
        if buffer.frozen:
            return self.value(self._pure(Code.LOAD, args, None, stored), type)
        value = self._pin(Code.LOAD, args, None, stored)
        value.form = Form.VARYING if buffer.form or args[1].form else Form.UNIFORM
        return self.value(value, type)

    def store(self, buffer: Value, index: Any, x: Any, type: Any = None) -> None:
        type = type or buffer.type.element
        value = self.value(self.value(x, type), INT if type is BOOL else type)
        self._pin(Code.STORE, [buffer, self.value(index, INT), value])

    def accumulate(self, buffer: Value, index: Any, x: Any) -> None:
        self._pin(Code.ACCUMULATE, [buffer, self.value(index, INT), self.value(x, buffer.type.element)])

    def require(
        self, holds: Any, rule: Rule, details: Sequence[Any] = (), element: Sequence[Any] = (), then: Any = 0
    ) -> Value:
        """Fail unless ``holds``. Returns ``then`` as a value that cannot be used before the check."""
        value, condition = self.value(then), self.value(holds, BOOL)
        if condition.number is True:
            return value
        self.function.may_fail = True
        facts = [self.value(fact, FLOAT) for fact in (*element, *details)]
        checked = self._pin(Code.REQUIRE, [value, condition, *facts], (rule, len(element)), value.type)
        checked.form = value.form
        return checked

    def call(
        self,
        callee: Any,
        args: Sequence[Any],
        writes: Sequence[int] = (),
        reverse: Callable[[list[Value], list[Any]], None] | None = None,
    ) -> Value:
        """Call a kernel, Function, CFunction or function pointer. See ``Call`` for ``writes`` and ``reverse``.

        Derivatives pass through buffers only. Outside loops over lanes only.
        """
        callee = getattr(callee, "function", callee)
        pointer = [callee] if isinstance(callee, Value) else []
        signature = callee.type if pointer else callee.signature if isinstance(callee, Function) else callee
        values = [self.value(arg, type) for arg, type in zip(args, signature.parameters, strict=True)]
        self.function.may_fail |= bool(pointer) or getattr(callee, "may_fail", False)
        return self._pin(
            Code.CALL, pointer + values, Call(None if pointer else callee, writes, reverse), signature.result
        )

    def leave_loop(self) -> None:
        """Not for code that is differentiated, where a flag must stand in."""
        self._pin(Code.BREAK)

    def finish(self, result: Any = None) -> None:
        """Return. In code that is differentiated, only as the last statement."""
        self._pin(Code.RETURN, [] if result is None else [self.value(result, self.function.result)])

    def poll(self, may_not_end: bool = True) -> None:
        """Let Ctrl-C end a long loop. If it is sure to end, one call from the main thread is left to finish."""
        self.function.may_fail = True
        self._pin(Code.POLL, attr=may_not_end)

    # Blocks

    @contextlib.contextmanager
    def inside(self, block: Block, position: int | None = None) -> Iterator[None]:
        """Write to another block: at its end, or before the statement at ``position``."""
        saved = self.block, self._position
        self.block, self._position = block, position
        try:
            yield
        finally:
            self.block, self._position = saved

    @contextlib.contextmanager
    def _control(self, code: Code, args: list[Value]) -> Iterator[Block]:
        body = Block(self.function, self.block, code)
        body.index = Value(Code.INDEX, (), None, INT, body)
        body.index.form = Form.CONSECUTIVE if code is Code.LANES else Form.UNIFORM
        with self.inside(body):
            yield body
        body.owner = self._pin(code, args, body)

    @contextlib.contextmanager
    def loop(self, count: Any, lanes: bool = False) -> Iterator[Value]:
        """Count from 0. With ``lanes``, rows must be independent and the body free of branches and calls."""
        code = Code.LANES if lanes and not self.block.lanes else Code.FOR
        with self._control(code, [self.value(count, INT)]) as body:
            yield body.index

    @contextlib.contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        with self._control(Code.IF, [self.value(condition, BOOL)]):
            yield

    @contextlib.contextmanager
    def repeat(self) -> Iterator[Callable[[Any], None]]:
        """A loop that runs once, and again while the condition holds that the body gives to the yielded function."""
        again: list[Value] = []
        with self._control(Code.REPEAT, again):
            yield lambda condition: again.append(self.value(condition, BOOL))


def _stays_consecutive(op: Op | None, args: Sequence[Value]) -> bool:
    forms = [arg.form for arg in args]
    if op is ops.add:
        return sorted(forms) == [Form.UNIFORM, Form.CONSECUTIVE]
    return op is ops.subtract and forms == [Form.CONSECUTIVE, Form.UNIFORM]


def _simplify(op: Op, args: Sequence[Value]) -> Any:
    first, last = args[0], args[-1]
    if op is ops.add or op is ops.multiply:
        known, other = (first.attr, last) if first.code is Code.CONSTANT else (last.number, first)
        if known == (0 if op is ops.add else 1):
            return other
        if op is ops.multiply and known is not None:
            return -other if known == -1 else 0 if known == 0 and other.type is INT else None
    elif op is ops.subtract or op is ops.divide:
        if last.number == (0 if op is ops.subtract else 1):
            return first
        if op is ops.divide and last.number and abs(math.frexp(last.number)[0]) == 0.5 and abs(last.number) > 1e-300:
            return first * (1 / last.number)
    elif op is ops.where:
        return (args[1] if first.attr else last) if first.code is Code.CONSTANT else last if args[1] is last else None
    elif op is ops.negative or op is ops.logical_not:
        return first.args[0] if first.code is Code.OP and first.attr[0] is op else None
    elif op is ops.absolute and first.code is Code.OP and first.attr[0] is ops.negative:
        return abs(first.args[0])
    return None
