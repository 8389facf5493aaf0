"""Scalar primitives, shared by graphs, kernels and NumPy.

An ``Op`` called on graph nodes gives a node, on kernel values a value, and on plain numbers a number,
so a formula is written once for all three. Each row also holds the op's partial derivatives.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

import numpy as np

Formula = Callable[..., Any]


class Scalar(Enum):
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"

    __hash__ = object.__hash__  # An Enum's own is written in Python.


BOOL, INT, FLOAT = Scalar.BOOL, Scalar.INT, Scalar.FLOAT
NUMPY_TYPES: dict[Scalar, type] = {BOOL: np.bool_, INT: np.int64, FLOAT: np.float64}


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    numpy: Formula
    # (output, *inputs) -> one partial an input: None where it is zero, or a tuple of factors whose product could
    # leave the range of floats, which the adjoint then meets one at a time.
    partials: Formula | None = None
    operands: Scalar | None = FLOAT  # None: integers stay integers unless a float is among them.
    result: Scalar | None = None  # None: the type of the operands.
    # At most one of the next two is set; an op with neither is an instruction of the machine.
    definition: Formula | None = None  # A formula in simpler ops, which autodiff does not look into.
    function: Any = None  # A C library name, CFunction or Kernel, called on one lane at a time ...
    lanes: Formula | None = None  # ... unless this branch-free formula can serve all lanes at once.

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if isinstance(arg, Symbolic):
                return arg.apply(self, args)
        return self.numpy(*args)

    def __repr__(self) -> str:
        return self.name

    def signature(self, given: Sequence[Scalar]) -> tuple[list[Scalar], Scalar]:
        """The types that the inputs are converted to, and the type of the result."""
        if self is identical:
            return list(given), BOOL
        if self is where:
            common = given[1] if given[1] is given[2] else FLOAT if FLOAT in given[1:] else INT
            return [BOOL, common, common], common
        common = self.operands or (FLOAT if FLOAT in given else INT)
        return [common] * len(given), self.result or common


def special(partials: Formula, numpy: Formula | None = None) -> Callable[[Formula], Op]:
    """Make a formula a primitive with derivatives of its own, more accurate or cheaper than the formula's."""
    return lambda formula: Op(formula.__name__, numpy or formula, partials, definition=formula)


def factors(partial: Any) -> tuple[Any, ...]:
    return partial if isinstance(partial, tuple) else (partial,)


def _truncated_quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def _reinterpret(source: type, target: type) -> Formula:
    return lambda x: np.asarray(x, source).view(target)[()]


def _converted(target: type) -> Formula:
    """Not the type itself, which in NumPy 2.1 may make a scalar of an array with one element."""
    return lambda x: np.asarray(x).astype(target)[()]


_unsigned = _converted(np.uint64)

add = Op("add", np.add, lambda out, a, b: (1.0, 1.0), None)
subtract = Op("subtract", np.subtract, lambda out, a, b: (1.0, -1.0), None)
multiply = Op("multiply", np.multiply, lambda out, a, b: (b, a), None)
divide = Op("divide", np.divide, lambda out, a, b: (1.0 / b, (-out, 1.0 / b)))
negative = Op("negative", np.negative, lambda out, x: (-1.0,), None)
absolute = Op("absolute", np.abs, lambda out, x: (sign(x),), None)
# As in Stan, nothing passes back through the root of 0, which is most often a tiny number that underflowed.
sqrt: Op = Op("sqrt", np.sqrt, lambda out, x: (where(equal(out, 0.0), 0.0, 0.5 / out),))
floor = Op("floor", np.floor)
ceil = Op("ceil", np.ceil)
trunc = Op("trunc", np.trunc)
rint = Op("rint", np.rint)
copysign: Op = Op("copysign", np.copysign, lambda out, x, y: (sign(x) * copysign(1.0, y), None))
stop_gradient = Op("stop_gradient", np.positive)

# Integer division rounds towards zero, as in C and Stan. A zero divisor gives 0 and never traps.
quotient = Op("quotient", _truncated_quotient, operands=INT)
remainder = Op("remainder", np.fmod, operands=INT)

less = Op("less", np.less, None, None, BOOL)
less_equal = Op("less_equal", np.less_equal, None, None, BOOL)
equal: Op = Op("equal", np.equal, None, None, BOOL)
not_equal = Op("not_equal", np.not_equal, None, None, BOOL)
identical = Op("identical", operator.is_)  # Of references.
logical_and = Op("logical_and", np.logical_and, operands=BOOL)
logical_or = Op("logical_or", np.logical_or, operands=BOOL)
logical_not = Op("logical_not", np.logical_not, operands=BOOL)
where: Op = Op("where", lambda c, a, b: np.asarray(np.where(c, a, b))[()])  # Its condition routes the adjoint.

int_to_float = Op("int_to_float", _converted(np.float64), None, INT, FLOAT)
float_to_int = Op("float_to_int", _converted(np.int64), None, FLOAT, INT)

to_bits = Op("to_bits", _reinterpret(np.float64, np.int64), None, FLOAT, INT)
from_bits = Op("from_bits", _reinterpret(np.int64, np.float64), None, INT, FLOAT)
bit_and = Op("bit_and", np.bitwise_and, operands=INT)
bit_or = Op("bit_or", np.bitwise_or, operands=INT)
bit_xor = Op("bit_xor", np.bitwise_xor, operands=INT)
shift_left = Op("shift_left", np.left_shift, operands=INT)
shift_right = Op(  # Fills with zeros.
    "shift_right", lambda x, n: (_unsigned(x) >> _unsigned(n)).astype(np.int64), operands=INT
)


def convert(x: Any, source: Scalar, target: Scalar) -> Any:
    """``x`` as another type. Floats are truncated to integers; all but zero is true."""
    if source is target:
        return x
    if target is BOOL:
        return not_equal(x, 0)
    if source is BOOL:
        return where(x, 1, 0) if target is INT else where(x, 1.0, 0.0)
    return int_to_float(x) if target is FLOAT else float_to_int(x)


def sign(x: Any) -> Any:
    return where(x > 0, 1.0, where(x < 0, -1.0, 0.0 * x))


def is_nan(x: Any) -> Any:
    return not_equal(x, x)


def is_finite(x: Any) -> Any:
    return absolute(x) < np.inf


def maximum(a: Any, b: Any) -> Any:
    """The larger; NaN if either is NaN."""
    return where(logical_or(a > b, is_nan(a)), a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller; NaN if either is NaN."""
    return where(logical_or(a < b, is_nan(a)), a, b)


def square(x: Any) -> Any:
    return x * x


def _binary(op: Op) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return (lambda a, b: a.apply(op, (a, b))), (lambda a, b: a.apply(op, (b, a)))


class Symbolic:
    """Operators for graph nodes and kernel values. ``==`` stays identity, so that both can be keys: use ``equal``."""

    __slots__ = ()
    __array_ufunc__ = None  # Makes ``array + node`` defer to the node.

    def apply(self, op: Op, args: Sequence[Any]) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _binary(add)
    __sub__, __rsub__ = _binary(subtract)
    __mul__, __rmul__ = _binary(multiply)
    __truediv__, __rtruediv__ = _binary(divide)
    __and__, __rand__ = _binary(logical_and)
    __or__, __ror__ = _binary(logical_or)
    __lt__, __gt__ = _binary(less)
    __le__, __ge__ = _binary(less_equal)

    def __neg__(self) -> Self:
        return self.apply(negative, (self,))

    def __abs__(self) -> Self:
        return self.apply(absolute, (self,))

    def __invert__(self) -> Self:
        return self.apply(logical_not, (self,))

    def __bool__(self) -> bool:
        raise TypeError("A symbolic value has no truth value; use where().")
