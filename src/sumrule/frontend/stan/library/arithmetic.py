"""Stan's operators: arithmetic, comparison and logic."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.ops import INT, Formula
from sumrule.frontend.stan.library.checks import insist, joined, matched, truth
from sumrule.frontend.stan.library.registry import Call, builtin

_ELEMENTWISE: dict[str, Formula] = {
    "add": ops.add,
    "subtract": ops.subtract,
    "elt_multiply": ops.multiply,
    "minus": ops.negative,
    "plus": lambda x: x,
    "abs": ops.absolute,
    "fma": lambda x, y, z: x * y + z,
}
_CONDITIONS: dict[str, Formula] = {
    "logical_eq": ops.equal,
    "logical_neq": ops.not_equal,
    "logical_lt": lambda a, b: a < b,
    "logical_lte": lambda a, b: a <= b,
    "logical_gt": lambda a, b: a > b,
    "logical_gte": lambda a, b: a >= b,
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_negation": lambda x: ~truth(x),
    "int_step": lambda x: x > 0,
    "is_nan": ops.is_nan,
    "is_inf": lambda x: ops.equal(abs(x), float("inf")),
}


@builtin(" ".join(_ELEMENTWISE))
def _elementwise(call: Call, *values: Node) -> Any:
    return _ELEMENTWISE[call.name](*matched(call, *values))


@builtin(" ".join(_CONDITIONS))
def _condition(call: Call, *values: Node) -> Node:
    return graph.cast(_CONDITIONS[call.name](*values), INT)


def _divisor(call: Call, x: Node) -> Node:
    return insist(call, x, ops.not_equal(x, 0), "an integer divisor other than 0", fatal=False)


@builtin("divide elt_divide")
def _divide(call: Call, a: Node, b: Node) -> Any:
    if call.types[0].base == "int":
        return ops.quotient(a, _divisor(call, b))
    return ops.divide(*matched(call, a, b))


@builtin("modulus")
def _modulus(call: Call, a: Node, b: Node) -> Any:
    return ops.remainder(a, _divisor(call, b))


def product(call: Call, a: Node, b: Node) -> Node:
    """The matrix product, in which a vector is a row on the left and a column on the right."""
    a, b = joined(call, a, -1, b, 0, "inner sizes")
    return graph.total(a * b) if a.ndim == b.ndim == 1 else a @ b


@builtin("multiply")
def _multiply(call: Call, a: Node, b: Node) -> Any:
    if not (a.shape and b.shape):
        return a * b
    return graph.outer(a, b) if call.types[0].base == "vector" else product(call, a, b)


@builtin("transpose")
def _transpose(call: Call, x: Node) -> Node:
    return graph.transpose(x)
