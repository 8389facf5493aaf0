"""Whole numbers in a file are read as integers. Where their sums or products would wrap round, they are reals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.ops import FLOAT, INT

_GROWING = {
    *("add", "multiply", "power", "square", "matmul", "sum", "prod", "cumsum", "cumprod", "cumulative_sum", "trace"),
    *("dot", "vdot", "inner", "outer", "tensordot", "einsum", "kron", "cross", "multi_dot", "polyval", "convolve"),
}


def without_wrapping(name: str, build: Callable[[Sequence[Any]], Any], args: Sequence[Any]) -> Any:
    """``build(args)``, for NumPy's function of this name. One real operand makes the result real."""
    result = build(args)
    if name not in _GROWING or not args or not isinstance(result, Node) or result.type is not INT or result.free:
        return result
    first = int(isinstance(args[0], str))  # After einsum's subscripts.
    operand = list(map(_real, args[0])) if name == "multi_dot" else _real(args[first])
    real = build([*args[:first], operand, *args[first + 1 :]])
    return real if np.any(abs(real.value) >= 2.0**62) else result


def _real(x: Any) -> Node:
    return graph.cast(graph.as_node(x), FLOAT)
