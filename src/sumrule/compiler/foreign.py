"""NumPy's and SciPy's C entry points, as functions that kernels can call."""

import ctypes
import functools
import importlib
import re
from collections.abc import Sequence
from typing import Any

from sumrule.compiler.graph.payloads import BINOMIAL, Variate
from sumrule.compiler.kernel import Buffer, Builder, CFunction, Value
from sumrule.compiler.ops import FLOAT, INT, Scalar
from sumrule.errors import SumruleError

_BINOMIAL_STATE = 20  # Words that hold NumPy's binomial_t. Zeros say that it is not set up.


@functools.cache
def numpy_function(name: str, parameters: tuple[Any, ...], result: Scalar | None) -> CFunction:
    """A function of numpy.random's C API. Its first argument, not among ``parameters``, is a bitgen_t's address."""

    def address() -> int:
        library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
        return ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0

    return CFunction(name, (INT, *parameters), result, address)


def numpy_variate(builder: Builder, variate: Variate, generator: Value, parameters: Sequence[Value]) -> Value:
    if variate is BINOMIAL:
        count, chance = parameters
        function = numpy_function("random_binomial", (FLOAT, INT, Buffer(INT)), INT)
        return builder.call(function, [generator, chance, count, builder.allocate(_BINOMIAL_STATE, INT, zeroed=True)])
    return builder.call(
        numpy_function(f"random_{variate.name}", variate.parameters, variate.type), [generator, *parameters]
    )


def _exported(module: str, name: str, declaration: str) -> int:
    """The address of a Cython module's function, in the version whose C declaration matches the pattern."""
    declaration_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    for key, capsule in importlib.import_module(module).__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and re.fullmatch(
            declaration, declaration_of(capsule).decode()
        ):
            return int(pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, declaration_of(capsule)))
    raise SumruleError(f"{module} has no {name} of the expected type.", hint="Upgrade sumrule, or use an older SciPy.")


@functools.cache
def cython_function(
    module: str, name: str, parameters: tuple[Any, ...], result: Scalar | None, declaration: str
) -> CFunction:
    """A function that a Cython module exports, such as ``scipy.linalg.cython_lapack``. It is imported when linked."""
    address = functools.cache(lambda: _exported(module, name, declaration))
    return CFunction(f"{module}.{name}", parameters, result, address)


def scipy_special(name: str, arity: int) -> CFunction:
    """A function of floats from ``scipy.special.cython_special``. Cython may add an integer, which it ignores."""
    declaration = rf"double \({', '.join(['double'] * arity)}(, int( __pyx_skip_dispatch)?)?\)"
    return cython_function("scipy.special.cython_special", name, (*(FLOAT,) * arity, INT), FLOAT, declaration)


def fortran(library: str, name: str, *args: Any) -> None:
    """In a kernel, call a routine of SciPy's "blas" or "lapack", which takes even numbers and letters by address.

    It reads the first bytes of each word, which on little-endian CPUs hold the whole of a letter, or of an integer of
    32 or 64 bits. An integer that it writes may fill only half of its word, which must therefore start as 0.
    """
    builder = next(arg for arg in args if isinstance(arg, Value)).block.function.builder
    values = [builder.value(ord(arg) if isinstance(arg, str) else arg) for arg in args]
    cells = [value if isinstance(value.type, Buffer) else builder.variable(value) for value in values]
    types, declaration = tuple(cell.type for cell in cells), rf"void \((\w+ \*(, )?){{{len(cells)}}}\)"
    builder.call(cython_function(f"scipy.linalg.cython_{library}", name, types, None, declaration), cells)
