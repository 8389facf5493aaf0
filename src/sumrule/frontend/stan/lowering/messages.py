"""The text of ``print``, ``reject`` and ``fatal_error``."""

import ctypes
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.kernel import Builder, CFunction
from sumrule.compiler.kernel.ir import c_type
from sumrule.compiler.kernel.records import MOST_FACTS
from sumrule.compiler.lowering import View
from sumrule.compiler.ops import FLOAT, INT
from sumrule.compiler.rules import Rule
from sumrule.errors import ModelError, Span, SumruleError
from sumrule.frontend.stan.lowering.values import leaves

_MOST_DETAILS = MOST_FACTS - 4  # The rest may name a row of a loop.
_printers = itertools.count()


def text(parts: Sequence[Any], show: Callable[[Node], str]) -> str:
    """Strings as they are, known values as Stan writes them, and the others as ``show`` does."""

    def written(part: Any) -> str:
        if isinstance(part, tuple):
            return f"({','.join(map(written, part))})"
        return part if isinstance(part, str) else show(part) if part.free else _numbers(part.value)

    return "".join(map(written, parts))


def _numbers(values: Any) -> str:
    if values.ndim:
        return f"[{','.join(map(_numbers, values))}]"
    return f"{values:g}" if values.dtype.kind == "f" else str(values)


def unknown_leaves(parts: Sequence[Any]) -> list[Node]:
    return [leaf for part in parts if not isinstance(part, str) for leaf in leaves(part) if leaf.free]


def rejection(parts: Sequence[Any], span: Span, fatal: bool) -> tuple[Rule, list[Node]]:
    """The rule that a ``reject`` breaks, and its details: as many of the values as a failed check can carry."""
    details: list[Node] = []
    starts: dict[Node, int] = {}
    for leaf in unknown_leaves(parts):
        if graph.is_static(leaf.shape) and len(details) + leaf.size <= _MOST_DETAILS:
            starts[leaf] = len(details)
            details += [graph.gather(leaf, index) for index in np.ndindex(*leaf.shape)]  # type: ignore[arg-type]

    def describe(index: tuple[int, ...], facts: Sequence[float]) -> SumruleError:
        def show(leaf: Node) -> str:
            if leaf not in starts:
                return "[...]" if leaf.shape else "..."
            return _numbers(np.array(facts[starts[leaf] :][: leaf.size], leaf.type.value).reshape(leaf.shape))

        return ModelError(text(parts, show), span)

    return Rule(describe, fatal), details


def emit_print(builder: Builder, parts: Sequence[Any], views: Sequence[View]) -> None:
    """Call back into Python to print. ``views`` are those of the ``unknown_leaves``."""
    stored = [view.stored(dense=True) for view in views]
    args = [arg for view in stored for arg in (view.buffer, *(builder.value(dim, INT) for dim in view.shape))]
    types = tuple(arg.type for arg in args)

    def read(leaf: Node, words: Iterator[int]) -> str:
        address, shape = next(words), [next(words) for _ in leaf.shape]
        memory = ctypes.string_at(address, 8 * math.prod(shape))
        return _numbers(np.frombuffer(memory, np.float64 if leaf.type is FLOAT else np.int64).reshape(shape))

    def write(*words: int) -> None:
        remaining = iter(words)
        print(text(parts, lambda leaf: read(leaf, remaining)))

    callback = ctypes.CFUNCTYPE(None, *map(c_type, types))(write)
    name = f"stan_print_{next(_printers)}"
    builder.call(CFunction(name, types, None, lambda: ctypes.cast(callback, ctypes.c_void_p).value or 0), args)
