"""``@kernel``: a small, typed subset of Python that also compiles to machine code.

A kernel has annotated parameters (see ``kernel_type``) and may use arithmetic, comparisons, ``if``, ``while``,
``for`` over ``range`` or ``lanes``, ``break`` and ``return``; ``x[i]``, ``x[start:]`` and record fields; ``abs``,
``min``, ``max``, ``int``, ``float`` and ``scratch``; other kernels; and any formula over ops, which is inlined.
Indices are not checked. ``//`` and ``%`` are for integers that are not negative. Both sides of ``a if c else b``
are computed. A local keeps the type of its first value.
"""

import ast
import contextlib
import functools
import inspect
import linecache
import operator
import typing
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.kernel.builder import Builder
from sumrule.compiler.kernel.ir import CFunction, Function, Signature, Value
from sumrule.compiler.kernel.records import Floats, fields, kernel_type
from sumrule.compiler.ops import BOOL, FLOAT, INT
from sumrule.threads import lasting_lock

P = ParamSpec("P")
R = TypeVar("R")

_reading = lasting_lock()


def lanes(count: int) -> range:
    """Rows that run side by side in SIMD lanes: no branches or kernel calls, and ``+=`` for what they share."""
    return range(count)


def whole_lanes(count: int) -> range:
    """Like ``lanes``, for a count that is a multiple of ``LANE_MULTIPLE``, which needs no mask."""
    return range(count)


LANE_MULTIPLE = 8


def scratch(count: int) -> Floats:
    """Zeros that live until the kernel, or this iteration of its loop, ends."""
    return np.zeros(count)


class Kernel(Generic[P, R]):
    """Runs as Python when called; ``function`` is its kernel code."""

    def __init__(self, python: Callable[P, R]) -> None:
        self.python = python
        self._function: Function | None = None
        functools.update_wrapper(self, python)

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> R:
        return self.python(*args, **keywords)

    @property
    def function(self) -> Function:
        return self._function or self._read()

    def _read(self) -> Function:
        with _reading:  # Callers tell kernels apart by their functions, so two threads must not each make one.
            if self._function is not None:
                return self._function
            hints = typing.get_type_hints(self.python)
            name = f"{self.python.__module__.rpartition('.')[2]}.{self.python.__name__}"
            builder = Builder(name, kernel_type(hints.pop("return")), library=True)
            _Reader(self.python, builder).read({name: builder.parameter(kernel_type(hints[name])) for name in hints})
            self._function = builder.function
            return self._function


def kernel(python: Callable[P, R]) -> Kernel[P, R]:
    return Kernel(python)


@functools.cache
def _definitions(file: str) -> dict[int, ast.FunctionDef]:
    """A file's functions, nested ones too, by their first line."""
    found, pending = {}, list(ast.parse("".join(linecache.getlines(file))).body)
    for node in pending:
        pending += getattr(node, "body", [])
        if isinstance(node, ast.FunctionDef):
            found[min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])] = node
    return found


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: ops.quotient, ast.Mod: ops.remainder, ast.Pow: operator.pow, ast.USub: operator.neg,
    ast.Not: ops.logical_not, ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.Invert: operator.invert,
    ast.LShift: ops.shift_left, ast.RShift: ops.shift_right, ast.BitXor: ops.bit_xor,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
    ast.Eq: ops.equal, ast.NotEq: ops.not_equal,
    ast.Is: ops.identical, ast.IsNot: lambda a, b: ~ops.identical(a, b),
}  # fmt: skip


def _changing_names(definition: ast.FunctionDef) -> set[str]:
    """The locals that need a cell: those set twice, or read after the block that sets them."""
    nodes = list(ast.walk(definition))
    counters = {node.target for node in nodes if isinstance(node, ast.For)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in counters]
    stores = [name for name in names if isinstance(name.ctx, ast.Store)]
    times = Counter([*(name.id for name in stores), *(argument.arg for argument in definition.args.args)])
    changing = {name for name in times if times[name] > 1}
    branches = [node for node in nodes if isinstance(node, ast.If | ast.For | ast.While)]
    for body in (body for node in branches for body in (node.body, node.orelse) if body):
        first, last = body[0].lineno, body[-1].end_lineno or 0
        changing |= {s.id for s in stores if first <= s.lineno <= last} & {n.id for n in names if n.lineno > last}
    return changing


class _Reader:
    def __init__(self, python: Any, builder: Builder) -> None:
        self.builder = builder
        self.file = python.__code__.co_filename
        self.definition = _definitions(self.file)[python.__code__.co_firstlineno]
        closure = inspect.getclosurevars(python).nonlocals if python.__closure__ else {}
        self.outside = {**python.__builtins__, **python.__globals__, **closure}
        self.changing = _changing_names(self.definition)
        self.values: dict[str, Any] = {}
        self.cells: dict[str, Value] = {}

    def read(self, parameters: dict[str, Value]) -> None:
        for name, value in parameters.items():
            self.bind(name, value)
        self.block(self.definition.body)

    def refuse(self, node: Any, why: str = "This is not in the subset that kernels may use") -> SyntaxError:
        return SyntaxError(
            why, (self.file, node.lineno, node.col_offset + 1, linecache.getline(self.file, node.lineno))
        )

    def cell(self, name: str) -> Value | None:
        cell = self.cells.get(name)
        return cell if cell is not None and cell.block.encloses(self.builder.block) else None

    def bind(self, name: str, x: Any) -> None:
        builder = self.builder
        if name not in self.changing:
            self.values[name] = x
            return
        value, cell = builder.value(x), self.cell(name)
        self.values.pop(name, None)
        if cell is None:
            with builder.inside(builder.block.lanes or builder.function.body, 0):
                cell = self.cells[name] = builder.allocate(1, value.type)
        if value.type is FLOAT and cell.type.element is not FLOAT:
            raise TypeError(f"{self.definition.name}: {name} is not a float at first, but is given one later.")
        if builder.block.lanes and not cell.form:
            raise TypeError(f"{self.definition.name}: lanes can only add to {name}, which is set outside them.")
        builder.store(cell, 0, value)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        builder = self.builder
        match node:
            case ast.Expr(value):
                self.expression(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.expression(value))
            case ast.AugAssign(target, op, value):
                self.update(target, op, self.expression(value))
            case ast.If(test, body, otherwise) if not builder.block.lanes:
                condition = builder.value(self.expression(test), BOOL)
                for holds, branch in ((condition, body), (~condition, otherwise)):
                    if branch and holds.number is not False:
                        with builder.when(holds):
                            self.block(branch)
            case ast.While(test, body, []) if not builder.block.lanes:
                with builder.repeat() as again:
                    with builder.when(~builder.value(self.expression(test), BOOL)):
                        builder.leave_loop()
                    self.block(body)
                    again(True)
            case ast.For(ast.Name(name), ast.Call(kind, args), body, []):
                self.loop(name, self.expression(kind), [self.expression(arg) for arg in args], body)
            case ast.Break():
                builder.leave_loop()
            case ast.Return(result):
                builder.finish(result and self.expression(result))
            case _:
                raise self.refuse(node)

    def loop(self, name: str, kind: Any, ends: list[Any], body: Sequence[ast.stmt]) -> None:
        start, stop, step = (0, ends[0], 1) if len(ends) == 1 else (*ends, 1)[:3]
        sign = -1 if isinstance(step, int) and step < 0 else 1  # A step that is not a constant must be positive.
        count = (stop - start) * step if step in (1, -1) else ops.quotient(stop - start + step - sign, step)
        with self.builder.loop(count, lanes=kind in (lanes, whole_lanes)) as index:
            index.block.padded = kind is whole_lanes
            self.values[name] = start + index * step
            self.block(body)
        del self.values[name]

    def place(self, node: ast.expr) -> tuple[Value, Any, Any]:
        """The buffer, index and type of an element or a field."""
        match node:
            case ast.Subscript(value, index):
                buffer = self.expression(value)
                return buffer, self.expression(index), buffer.type.element
            case ast.Attribute(value, name):
                record = self.expression(value)
                return record, *fields(record.type)[name]
        raise self.refuse(node)

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item)
        else:
            buffer, index, type = self.place(target)
            self.builder.store(buffer, index, value, type)

    def update(self, target: ast.expr, op: ast.operator, value: Any) -> None:
        if self.builder.block.lanes and isinstance(op, ast.Add | ast.Sub) and not isinstance(target, ast.Attribute):
            buffer, index = (self.cells[target.id], 0) if isinstance(target, ast.Name) else self.place(target)[:2]
            self.builder.accumulate(buffer, index, value if isinstance(op, ast.Add) else -value)
        else:
            self.assign(target, _OPERATORS[type(op)](self.expression(target), value))

    def load(self, buffer: Value, index: Any, type: Any = None) -> Value:
        """A field or a local. What the lanes share is read once, before them."""
        rows = self.builder.block.lanes
        early = rows and buffer.block.depth < rows.depth
        with self.builder.inside(rows.parent) if rows and early else contextlib.nullcontext():
            return self.builder.load(buffer, index, type)

    def expression(self, node: ast.expr) -> Any:
        builder = self.builder
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                if name in self.values:
                    return self.values[name]
                cell = self.cell(name)
                return self.outside[name] if cell is None else self.load(cell, 0)
            case ast.Tuple(items):
                return tuple(self.expression(item) for item in items)
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](self.expression(left), self.expression(right))
            case ast.UnaryOp(unary, operand):
                return _OPERATORS[type(unary)](self.expression(operand))
            case ast.Compare(left, tests, rest):
                sides = [self.expression(side) for side in (left, *rest)]
                results = [_OPERATORS[type(test)](a, b) for test, a, b in zip(tests, sides, sides[1:], strict=False)]
                return functools.reduce(ops.logical_and, results)
            case ast.BoolOp(join, parts):
                return self.short_circuit(isinstance(join, ast.And), parts)
            case ast.IfExp(test, body, otherwise):
                return builder.apply(ops.where, [self.expression(part) for part in (test, body, otherwise)])
            case ast.Attribute(value, name):
                owner = self.expression(value)
                return self.load(owner, *fields(owner.type)[name]) if isinstance(owner, Value) else getattr(owner, name)
            case ast.Subscript(value, ast.Slice(ast.expr() as start, _, None)):
                return builder.offset(self.expression(value), self.expression(start))
            case ast.Subscript(value, index):
                owner, position = self.expression(value), self.expression(index)
                return builder.load(owner, position) if isinstance(owner, Value) else owner[position]
            case ast.Call(callee, args, []):
                return self.call(node, self.expression(callee), [self.expression(arg) for arg in args])
        raise self.refuse(node)

    def short_circuit(self, all_must_hold: bool, parts: Sequence[ast.expr]) -> Any:
        builder = self.builder
        if builder.block.lanes:
            return functools.reduce(ops.logical_and if all_must_hold else ops.logical_or, map(self.expression, parts))
        result = builder.variable(builder.value(self.expression(parts[0]), BOOL))
        for part in parts[1:]:
            with builder.when(builder.load(result) if all_must_hold else ~builder.load(result)):
                builder.store(result, 0, self.expression(part))
        return builder.load(result)

    def call(self, node: ast.expr, callee: Any, args: list[Any]) -> Any:
        builder = self.builder
        if isinstance(callee, Kernel | CFunction) or isinstance(getattr(callee, "type", None), Signature):
            if builder.block.lanes:
                raise self.refuse(node, "Lanes cannot call a kernel")
            return builder.call(callee, args)
        if callee is scratch:
            return builder.allocate(args[0], zeroed=True)
        if callee in (int, float, bool) and isinstance(args[0], Value):
            return builder.value(args[0], {int: INT, float: FLOAT, bool: BOOL}[callee])
        if callee in (min, max):  # As in Python, a NaN wins only if it comes first.
            return functools.reduce(lambda a, b: ops.where(b < a if callee is min else b > a, b, a), args)
        return callee(*args)
