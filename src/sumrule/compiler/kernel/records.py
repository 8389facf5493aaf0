"""State that Python and machine code share: records of eight-byte fields."""

import functools
import typing
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from sumrule.compiler.kernel.ir import Buffer, Signature
from sumrule.compiler.ops import BOOL, FLOAT, INT, NUMPY_TYPES, Scalar

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]

_ANNOTATIONS: dict[Any, Any] = {
    float: FLOAT, int: INT, bool: BOOL, Floats: Buffer(FLOAT), Ints: Buffer(INT), None: None, type(None): None,
}  # fmt: skip
_CACHE_LINE = 64


def kernel_type(annotation: Any) -> Any:
    """The kernel's type for float, int, bool, Floats, Ints, a Record, a list of Records or a Callable."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is list:
        return Buffer(kernel_type(parts[0]))
    if origin is Callable:
        return Signature(tuple(map(kernel_type, parts[0])), kernel_type(parts[1]))
    return annotation if isinstance(annotation, type) and issubclass(annotation, Record) else _ANNOTATIONS[annotation]


def aligned_zeros(count: int, dtype: type = np.float64) -> Any:
    """An array that starts on a cache line and shares none with another."""
    spare: Any = np.zeros(count + 2 * _CACHE_LINE // 8, dtype)
    skip = -spare.ctypes.data % _CACHE_LINE // 8
    return spare[skip : skip + count]


def address_of(x: Any, type: Any) -> int:
    """Where machine code finds an array, a record or a compiled function."""
    if not isinstance(x, np.ndarray):
        return 0 if x is None else int(x.address)
    if x.dtype != NUMPY_TYPES.get(type.element if type.element is FLOAT else INT) or not x.flags.c_contiguous:
        raise TypeError(f"Machine code needs a dense array of {type.element}, not {x.dtype} with strides {x.strides}.")
    return int(x.ctypes.data)


class Record:
    """Subclasses declare fields by annotation. Fields start as zero or None.

    Numbers are shared both ways. A reference reads in Python as what Python last set, though a kernel may swap it.
    """

    address: ClassVar[int]  # Each record's own; declared so, because it is not a field.

    def __init__(self, **values: Any) -> None:
        memory = aligned_zeros(len(fields(type(self))), np.int64)
        self.__dict__.update(_ints=memory, _floats=memory.view(np.float64), _held={}, address=memory.ctypes.data)
        for name, value in values.items():
            setattr(self, name, value)

    if not typing.TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in fields(type(self)):
                raise AttributeError(name)
            slot, kind = fields(type(self))[name]
            if kind is FLOAT:
                return self._floats[slot]
            if isinstance(kind, Scalar):
                return bool(self._ints[slot]) if kind is BOOL else int(self._ints[slot])
            return self._held.get(name, (None,))[0]

        def __setattr__(self, name: str, value: Any) -> None:
            slot, kind = fields(type(self))[name]
            if isinstance(kind, Scalar):
                (self._floats if kind is FLOAT else self._ints)[slot] = value
                return
            target = np.array([item.address for item in value], np.int64) if isinstance(value, list) else value
            self._held[name] = (value, target)
            self._ints[slot] = address_of(target, kind)


def _fields(record: type) -> dict[str, tuple[int, Any]]:
    """Each field's slot and type."""
    hints = [(name, hint) for name, hint in typing.get_type_hints(record).items() if name != "address"]
    return {name: (slot, kernel_type(hint)) for slot, (name, hint) in enumerate(hints)}


fields: Callable[[Any], dict[str, tuple[int, Any]]] = functools.cache(_fields)


OUT_OF_MEMORY, STOPPED, FIRST_RULE = -1, -2, 3
MOST_FACTS = 64


class Context(Record):
    """The hidden first argument of every compiled function; one a thread."""

    status: int  # 0, or why the run ended: positive if the point was merely rejected. Whoever goes on clears it.
    stop: bool  # Set from outside, to end a loop that polls.
    top: int  # The free memory lies from this address ...
    limit: int  # ... to this one.
    table: Ints  # The program's data: addresses, long lengths and the bits of floats.
    facts: Floats  # The element and details of a broken rule.
    generator: int  # The address of NumPy's bitgen_t.
