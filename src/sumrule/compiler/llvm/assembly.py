"""LLVM's assembly language: the one place that knows its spelling.

Text is written directly because building llvmlite's object model costs more than compiling a small model does.
"""

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

DOUBLE, I64, I32, I1, PTR, VOID = "double", "i64", "i32", "i1", "ptr", "void"
_MANGLED = {DOUBLE: "f64", PTR: "p0"}
_LONGEST_BLOCK, _PIECE = 2000, 200  # Instructions.


class Operand(NamedTuple):
    element: str
    width: int  # 0 for a scalar.
    text: str

    @property
    def type(self) -> str:
        return vector_type(self.element, self.width)

    @property
    def mangled(self) -> str:
        return (f"v{self.width}" if self.width else "") + _MANGLED.get(self.element, self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def vector_type(element: str, width: int) -> str:
    return f"<{width} x {element}>" if width else element


def number(element: str, value: float, width: int = 0) -> Operand:
    text = "0x" + struct.pack(">d", value).hex() if element == DOUBLE else str(int(value))
    return Operand(element, width, f"splat ({element} {text})" if width else text)


def numbers(element: str, values: Sequence[int]) -> Operand:
    return Operand(element, len(values), f"<{', '.join(f'{element} {int(value)}' for value in values)}>")


class Module:
    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.definitions: dict[str, str] = {}
        self.names = itertools.count()

    def define(self, name: str, result: str, parameters: Sequence[Operand], body: "Text", public: bool) -> None:
        result = f"zeroext {result}" if public and result == I1 else result  # C reads a whole byte of a bool.
        head = f'define {"" if public else "internal "}{result} @"{name}"({", ".join(map(str, parameters))}) #0 {{'
        self.definitions[name] = "\n".join([head, *self._in_short_blocks(body.lines), "}"])

    def _in_short_blocks(self, lines: list[str]) -> list[str]:
        """LLVM's time grows with the square of a block's length, so very long ones are cut.

        It would join the pieces again, but for a branch between them that it cannot know is never taken.
        """
        if len(lines) <= _LONGEST_BLOCK:
            return lines
        first = max((k + 1 for k, line in enumerate(lines) if " = alloca " in line), default=0)  # They must lead.
        ends = [first, *(k for k in range(first, len(lines)) if lines[k].endswith(":")), len(lines)]
        long = [(start, end) for start, end in itertools.pairwise(ends) if end - start > _LONGEST_BLOCK]
        cuts = {k for start, end in long for k in range(start + _PIECE, end - 1, _PIECE)}
        if not cuts:
            return lines
        self.declarations["llvm.trap"] = "declare void @llvm.trap()"
        result = ["  %never = alloca i1", "  store volatile i1 0, ptr %never"]
        for k, line in enumerate(lines):
            if k in cuts:
                branch = f"  br i1 %never{k}, label %trap, label %piece{k}, !prof !1"
                result += [f"  %never{k} = load volatile i1, ptr %never", branch, f"piece{k}:"]
            result.append(line)
        return [*result, "trap:", "  call void @llvm.trap()", "  unreachable"]

    def map_of(self, function: str, width: int) -> str:
        """The name of a function that applies one of the C library to each lane of a vector."""
        name = f"{function}.v{width}"
        if name not in self.definitions:
            body, x = Text(self), Operand(DOUBLE, width, "%x")
            body.leave(body.pack([body.call(function, DOUBLE, [body.lane(x, k)]) for k in range(width)], width))
            self.define(name, x.type, [x], body, public=False)
        return name

    def __str__(self) -> str:
        declarations = [text for name, text in self.declarations.items() if name not in self.definitions]
        attributes = 'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'
        metadata = "!0 = !{}", '!1 = !{!"branch_weights", i32 1, i32 2000}'
        return "\n".join([*self.definitions.values(), *declarations, attributes, *metadata, ""])


class Text:
    """A run of instructions."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines: list[str] = []

    def fresh(self, stem: str = "v") -> str:
        return f"{stem}{next(self.module.names)}"

    def _result(self, element: str, width: int, instruction: str) -> Operand:
        name = f"%v{next(self.module.names)}"
        self.lines.append(f"  {name} = {instruction}")
        return Operand(element, width, name)

    def unary(self, opcode: str, x: Operand) -> Operand:
        return self._result(x.element, x.width, f"{opcode} {x}")

    def binary(self, opcode: str, a: Operand, b: Operand) -> Operand:
        return self._result(I1 if "cmp" in opcode else a.element, a.width, f"{opcode} {a}, {b.text}")

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self._result(a.element, a.width, f"select {condition}, {a}, {b}")

    def cast(self, opcode: str, x: Operand, element: str, width: int | None = None) -> Operand:
        width = x.width if width is None else width
        return self._result(element, width, f"{opcode} {x} to {vector_type(element, width)}")

    def lane(self, vector: Operand, lane: int | Operand) -> Operand:
        position = lane if isinstance(lane, Operand) else number(I32, lane)
        return self._result(vector.element, 0, f"extractelement {vector}, {position}")

    def pack(self, scalars: Sequence[Operand], width: int) -> Operand:
        vector = Operand(scalars[0].element, width, "poison")
        for lane, scalar in enumerate(scalars):
            vector = self._result(vector.element, width, f"insertelement {vector}, {scalar}, i32 {lane}")
        return vector

    def splat(self, x: Operand, width: int) -> Operand:
        first = self.pack([x], width)
        return self._result(x.element, width, f"shufflevector {first}, {first.type} poison, {number(I32, 0, width)}")

    def alloca(self, element: str, count: int, width: int = 0) -> Operand:
        return self._result(PTR, 0, f"alloca [{count} x {vector_type(element, width)}], align {8 * (width or 1)}")

    def at(self, buffer: Operand, index: Operand | int, width: int = 0) -> Operand:
        """The address of an element, or with ``width`` of a vector of them."""
        position = index if isinstance(index, Operand) else number(I64, index)
        if position.text == "0":
            return buffer
        return self._result(PTR, position.width, f"getelementptr {vector_type(I64, width)}, {buffer}, {position}")

    def load(self, element: str, address: Operand, width: int = 0, how: str = "") -> Operand:
        """``how`` is "volatile" for what another thread writes, or "invariant" for what nothing writes."""
        opcode = "load volatile" if how == "volatile" else "load"
        note = ", !invariant.load !0" if how == "invariant" else ""
        return self._result(element, width, f"{opcode} {vector_type(element, width)}, {address}, align 8{note}")

    def store(self, value: Operand, address: Operand) -> None:
        self.lines.append(f"  store {value}, {address}, align 8")

    def call(
        self, callee: str | Operand, element: str, args: Sequence[Operand], width: int = 0, flags: str = ""
    ) -> Operand:
        result = vector_type(element, width)
        name = callee.text if isinstance(callee, Operand) else f'@"{callee}"'
        if isinstance(callee, str) and callee not in self.module.declarations:
            self.module.declarations[callee] = f"declare {result} {name}({', '.join(arg.type for arg in args)})"
        instruction = f"call {flags} {result} {name}({', '.join(map(str, args))})"
        if element != VOID:
            return self._result(element, width, instruction)
        self.lines.append(f"  {instruction}")
        return Operand(VOID, 0, "")

    def intrinsic(self, name: str, *args: Operand) -> Operand:
        return self.call(f"llvm.{name}.{args[0].mangled}", args[0].element, args, args[0].width)

    def masked_load(self, element: str, address: Operand, mask: Operand) -> Operand:
        """Consecutive elements from one address, or one element from each of a vector of them."""
        zeros = Operand(element, mask.width, "zeroinitializer")
        name = f"llvm.masked.{'gather' if address.width else 'load'}.{zeros.mangled}.{address.mangled}"
        return self.call(name, element, [address, number(I32, 8), mask, zeros], mask.width)

    def masked_store(self, value: Operand, address: Operand, mask: Operand) -> None:
        name = f"llvm.masked.{'scatter' if address.width else 'store'}.{value.mangled}.{address.mangled}"
        self.call(name, VOID, [value, address, number(I32, 8), mask])

    def sum_of_lanes(self, vector: Operand) -> Operand:
        if vector.element != DOUBLE:
            return self.call(f"llvm.vector.reduce.add.{vector.mangled}", vector.element, [vector])
        name = f"llvm.vector.reduce.fadd.{vector.mangled}"
        return self.call(name, DOUBLE, [number(DOUBLE, -0.0), vector], flags="reassoc")

    def any_lane(self, mask: Operand) -> Operand:
        return self.call(f"llvm.vector.reduce.or.{mask.mangled}", I1, [mask])

    def first_lane(self, mask: Operand) -> Operand:
        bits = self.cast("bitcast", mask, f"i{mask.width}", 0)
        return self.intrinsic("cttz", self.cast("zext", bits, I32), number(I1, 0))

    def clear(self, address: Operand, size: Operand) -> None:
        self.call("llvm.memset.p0.i64", VOID, [address, number("i8", 0), size, number(I1, 0)])

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")

    def jump(self, label: str) -> None:
        self.lines.append(f"  br label %{label}")

    def fall_into(self, label: str) -> None:
        self.jump(label)
        self.label(label)

    def branch(self, condition: Operand, then: str, otherwise: str, rarely: bool = False) -> None:
        self.lines.append(f"  br {condition}, label %{then}, label %{otherwise}{', !prof !1' * rarely}")

    def leave(self, value: Operand | None) -> None:
        self.lines.append(f"  ret {value or VOID}")
