"""The kernel language: scalars, buffers and structured loops.

Statements are *pinned*: they stand in a block, in order. Pure values float: each belongs to the outermost block
that has its operands and is computed there when first needed, so code is hoisted, shared and pruned as it is built.
"""

import ctypes
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any

from sumrule.compiler.ops import BOOL, FLOAT, INT, Op, Scalar, Symbolic


@dataclass(frozen=True)
class Buffer:
    """The type of a pointer to elements of eight bytes each."""

    element: Any


@dataclass(frozen=True)
class Signature:
    """The type of a pointer to a compiled function."""

    parameters: tuple[Any, ...]
    result: Scalar | None


def c_type(type: Any) -> Any:
    return {FLOAT: ctypes.c_double, INT: ctypes.c_int64, BOOL: ctypes.c_bool, None: None}.get(type, ctypes.c_void_p)


@dataclass(frozen=True, eq=False)
class CFunction:
    """A function of another library. ``address`` finds it."""

    name: str
    parameters: tuple[Any, ...]
    result: Scalar | None
    address: Callable[[], int]

    def __call__(self, *args: Any) -> Any:
        """Call it from Python, as a kernel does when it is not compiled."""
        prototype = ctypes.CFUNCTYPE(c_type(self.result), *map(c_type, self.parameters))
        function = prototype(self.address())
        return function(*(arg.ctypes.data if hasattr(arg, "ctypes") and arg.ndim else arg for arg in args))


class Code(Enum):
    """What an instruction does. The comments give ``args`` and then ``attr``."""

    CONSTANT = auto()  # (); the number
    DATA = auto()  # (); a float or an array, which reaches the code at run time
    PARAMETER = auto()  # (); whether it is a buffer that nothing writes
    FUNCTION = auto()  # (); the Function whose address this is
    CONTEXT = auto()  # (); None
    OP = auto()  # operands; (the Op, the value of its defining formula or None)
    OFFSET = auto()  # buffer, count; None
    LOAD = auto()  # buffer, index; None. Pure if the buffer is frozen.
    INDEX = auto()  # (); None. The counter of the loop whose body holds it.
    ALLOCATE = auto()  # size; an Allocation
    FREEZE = auto()  # buffer; None. The same buffer, which is never written again.
    STORE = auto()  # buffer, index, value; None
    ACCUMULATE = auto()  # buffer, index, value; None. Adds, in any order.
    REQUIRE = auto()  # value, condition, *element, *details; (the Rule, the rank of the element)
    CALL = auto()  # arguments; a Call
    FOR = auto()  # count; the body
    LANES = auto()  # count; the body, whose rows are independent but for ACCUMULATE
    REPEAT = auto()  # whether to go round again, a value of the body; the body
    IF = auto()  # condition; the body
    BREAK = auto()  # (); None
    RETURN = auto()  # the result, if any; None
    POLL = auto()  # (); whether the loop may not end. Ends the run if it was asked to stop.


CONTROL = (Code.FOR, Code.LANES, Code.REPEAT, Code.IF)


class Form(IntEnum):
    """How a value differs between the lanes of a vector."""

    UNIFORM = 0
    CONSECUTIVE = 1
    VARYING = 2


@dataclass
class Allocation:
    zeroed: bool = False
    once: bool = False  # No element is stored twice.
    kept: bool = False  # It outlives its block, for the reverse sweep.


@dataclass(frozen=True)
class Call:
    """``reverse(arguments, shadows)`` emits code that adds to the shadows of what was read, given those of what
    was written. A shadow is None where no derivative is wanted. The buffers must stay as the call left them."""

    callee: Any  # A Function, a CFunction, or None when the first argument points to the function.
    writes: Sequence[int] = ()
    reverse: Callable[[list["Value"], list[Any]], None] | None = None


SHORT = 64  # Longer lengths reach the code at run time, so that it serves data of any length.
_serial = itertools.count()


class Value(Symbolic):
    __slots__ = ("args", "attr", "block", "code", "form", "latest", "serial", "type")

    def __init__(self, code: Code, args: tuple["Value", ...], attr: Any, type: Any, block: "Block") -> None:
        self.code = code
        self.args = args
        self.attr = attr
        self.type = type
        self.block = block
        self.form = Form.UNIFORM
        self.serial = next(_serial)
        self.latest = self.serial  # The serial of the last statement that it needs.

    def apply(self, op: Op, args: Sequence[Any]) -> Any:
        return self.block.function.builder.apply(op, args)

    @property
    def root(self) -> "Value":
        """The allocation, parameter or data that a buffer lies in."""
        return self.args[0].root if self.code in (Code.OFFSET, Code.FREEZE) else self

    @property
    def frozen(self) -> bool:
        if self.code is Code.OFFSET:
            return self.args[0].frozen
        return self.code in (Code.FREEZE, Code.DATA) or (self.code is Code.PARAMETER and self.attr)

    @property
    def on_stack(self) -> bool:
        """Is this allocation small enough for the stack, where LLVM can turn it into registers?"""
        size = self.args[0].number
        return size is not None and 0 <= size <= SHORT and not self.attr.kept

    @property
    def number(self) -> Any:
        """The value of a constant; otherwise None."""
        return self.attr if self.code is Code.CONSTANT else None


class Block:
    def __init__(self, function: "Function", parent: "Block | None" = None, code: Code | None = None) -> None:
        self.function = function
        self.path: tuple[Block, ...] = (*parent.path, self) if parent else (self,)
        self.depth = len(self.path) - 1
        self.start = next(_serial)
        self.statements: list[Value] = []
        self.owner: Any = None  # The statement whose body this is.
        self.index: Any = None
        self.lanes: Block | None = self if code is Code.LANES else parent and parent.lanes
        # Nothing is hoisted out of a branch.
        self.floor: Block = self if code is Code.IF or parent is None else parent.floor
        self.keeps = False  # Its allocations outlive an iteration.
        self.padded = False  # Its count is a multiple of every lane width.

    @property
    def parent(self) -> "Block":
        return self.path[-2]

    def encloses(self, other: "Block") -> bool:
        return self.depth <= other.depth and other.path[self.depth] is self

    def walk(self) -> Iterator[Value]:
        for statement in self.statements:
            yield statement
            if statement.code in CONTROL:
                yield from statement.attr.walk()


class Function:
    """A function that fails sets the context's status and returns -inf or 0; then so does its caller."""

    def __init__(self, name: str, result: Scalar | None = None, library: bool = False) -> None:
        self.name = name
        self.result = result
        self.library = library  # Compiled once on its own, and linked to by models.
        self.parameters: list[Value] = []
        self.body = Block(self)
        self.may_fail = False
        self.builder: Any = None

    @property
    def signature(self) -> Signature:
        return Signature(tuple(parameter.type for parameter in self.parameters), self.result)
