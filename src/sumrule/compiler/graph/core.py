"""Leaves, elementwise maps and checks: the nodes that every other builder needs."""

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.graph.evaluate import compute
from sumrule.compiler.graph.node import METHODS, SERIAL, Dim, Handle, Kind, Node, Shape, current_span
from sumrule.compiler.graph.payloads import Macro, Variable, Variate
from sumrule.compiler.math import elementary
from sumrule.compiler.ops import BOOL, FLOAT, INT, NUMPY_TYPES, Op, Scalar
from sumrule.compiler.rules import Rule
from sumrule.errors import ModelError
from sumrule.limits import memory, too_large
from sumrule.threads import lasting_lock

_interned: "dict[Any, weakref.ref[Node]]" = {}  # A WeakValueDictionary would double the cost of a node.
_worked_out: "weakref.WeakKeyDictionary[Node, tuple[Macro, Sequence[Node]]]" = weakref.WeakKeyDictionary()
_TYPES = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT}
_NUMBERS, _SEQUENCES = (int, float), (list, tuple)
_VIEWS = (Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE)  # Their values may take no memory.
_ELEMENTWISE, _SHAPE, _TYPE = Kind.ELEMENTWISE, operator.attrgetter("shape"), operator.attrgetter("type")
_draws = itertools.count()
_quietly = np.errstate(all="ignore")(compute)


def make(kind: Kind, args: Sequence[Node], attr: Any, shape: Shape, type: Scalar) -> Node:
    """The one node with these parts."""
    key = (kind, attr, shape, *map(SERIAL, args))
    if (known := _interned.get(key)) is not None and (node := known()) is not None:
        return node
    node = Node(kind, tuple(args), attr, shape, type)
    if not node.free:
        if shape and kind not in _VIEWS and is_static(shape) and 8 * node.size > memory():
            raise too_large("This value", shape, node.span)
        node.value = _quietly(node, [arg.value for arg in args], shape)  # type: ignore[arg-type]
    return _intern(key, node)


class _Entry(weakref.ref[Node]):
    """Of the table of nodes. It may leave as Python shuts down, so it reads no globals then."""

    __slots__ = ("key",)
    key: Any
    table, lock = _interned, lasting_lock()

    def leave(self) -> None:
        # It never waits: the collector may call it in a forked child that has yet to free the lock.
        if self.lock.acquire(blocking=False):
            try:
                if self.table.get(self.key) is self:
                    del self.table[self.key]
            finally:
                self.lock.release()


def _intern(key: Any, node: Node) -> Node:
    """This node, unless another thread has just made its equal."""
    entry = _Entry(node, _Entry.leave)
    entry.key = key
    with entry.lock:
        if (other := _interned.setdefault(key, entry)()) is None:
            _interned[key] = entry
    return node if other is None else other


def is_symbol(x: Any) -> bool:
    """Is it a SymPy expression?"""
    return hasattr(type(x), "free_symbols")


def _symbol(expression: Any) -> Node:
    if not expression.free_symbols:
        return constant(int(expression) if expression.is_Integer else float(expression))
    node = variable(str(expression), (), INT if expression.is_integer else FLOAT)
    node.attr = Variable(str(expression), 0.0 if expression.is_nonnegative else -math.inf, math.inf, expression)
    return _intern((Variable, expression), node)


def _leaf(kind: Kind, attr: Any, values: Any) -> Node:
    array = np.asarray(values)
    if array.dtype.kind not in _TYPES:
        if any(map(is_symbol, array.flat)):
            return as_node(array.tolist()) if array.ndim else _symbol(array.item())
        raise ModelError(f"Expected numbers, but got {values!r:.60}.", current_span())
    node = Node(kind, (), attr, array.shape, _TYPES[array.dtype.kind])
    node.value = array.astype(NUMPY_TYPES[node.type])  # A copy, which the caller cannot change.
    return node


def constant(values: Any) -> Node:
    if isinstance(values, _NUMBERS):
        key = (values.__class__, values if values and values == values else repr(values))  # For -0.0 and NaN.
        if (known := _interned.get(key)) is not None and (node := known()) is not None:
            return node
        too_long = isinstance(values, int) and abs(values) >= 2**63
        return _intern(key, _leaf(Kind.CONSTANT, None, float(values) if too_long else values))
    return _leaf(Kind.CONSTANT, None, values)


def data(name: str, values: Any) -> Node:
    """A data argument of a model. Unlike a constant's, its floats never become part of the code."""
    return _leaf(Kind.INPUT, name, values)


def variable(
    name: str, shape: Sequence[Dim] = (), type: Scalar = FLOAT, lower: float = -math.inf, upper: float = math.inf
) -> Node:
    """A new array whose value is supplied later, by substitution, evaluation or lowering."""
    node = Node(Kind.VARIABLE, (), Variable(name, lower, upper), as_shape(shape), type)
    node.free |= {node}
    node.literal = False
    return node


def _holds_nodes(x: Any) -> bool:
    if isinstance(x, float | int):
        return False
    return any(map(_holds_nodes, x)) if isinstance(x, list | tuple) else isinstance(x, Node | Handle) or is_symbol(x)


def as_node(x: Any) -> Node:
    if isinstance(x, Node):
        return x
    if isinstance(x, _SEQUENCES) and _holds_nodes(x):
        return as_node(METHODS["stack"](x))
    return x.node if isinstance(x, Handle) else constant(x)


def as_dim(length: Any) -> Dim:
    if isinstance(length, Node | Handle):
        length = as_node(length)
        return length if length.free else int(length.value)
    return int(length)


def as_shape(lengths: Sequence[Any]) -> Shape:
    for length in lengths:
        if length.__class__ is not int:
            return tuple([length if length.__class__ is int else as_dim(length) for length in lengths])
    return tuple(lengths)


def is_static(shape: Shape) -> bool:
    return Node not in map(type, shape)


def literal(node: Node) -> Any:
    """The number that a node stands for, if it is one number whatever the data; otherwise None."""
    return node.value.item() if node.literal and not node.shape else None


def cast(x: Any, type: Scalar) -> Node:
    node = x if isinstance(x, Node) else as_node(x)
    if node.type is type:
        return node
    if node.kind is Kind.CONSTANT and not node.shape and type is FLOAT:
        return constant(float(node.value))
    return as_node(ops.convert(node, node.type, type))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule. Lengths known only at run time are taken to agree: see ``same_length``."""
    if (whole := _only_shape(shapes)) is not None:
        return whole
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1 or (isinstance(result[axis], Node) and isinstance(dim, int) and dim != 1):
                result[axis] = dim
            elif dim != 1 and dim != result[axis] and isinstance(dim, int):
                listed = " and ".join(str(shape) for shape in dict.fromkeys(shapes) if shape)
                raise ModelError(f"Shapes {listed} do not match.", current_span())
    return tuple(result)


def _only_shape(shapes: Sequence[Shape]) -> "Shape | None":
    """The usual case, in which all but the scalars agree."""
    whole: Shape = ()
    for shape in shapes:
        if shape and whole and shape != whole:
            return None
        whole = whole or shape
    return tuple(whole)


def _common_shape(nodes: Sequence[Node]) -> Shape:
    return broadcast_shapes(*map(_SHAPE, nodes))


@functools.lru_cache(1024)
def _signature(op: Op, *given: Scalar) -> tuple[list[Scalar] | None, Scalar]:
    """The types to convert to, if they are others, and that of the result."""
    wanted, result = op.signature(given)
    return None if tuple(wanted) == given else wanted, result


def elementwise(op: Op, *operands: Any) -> Node:
    args = [x if x.__class__ is Node else as_node(x) for x in operands]
    wanted, result = _signature(op, *map(_TYPE, args))
    if wanted:
        args = list(map(cast, args, wanted))
    shape = args[0].shape
    for arg in args:
        if arg.shape and arg.shape != shape:
            shape = _common_shape(args) if shape else arg.shape
    if op in _SIMPLIFIED and (simpler := _simplify(op, args)) is not None:
        return broadcast_to(simpler, shape)
    return make(_ELEMENTWISE, args, op, shape, result)


def is_op(node: Node, op: Op) -> bool:
    return node.attr is op and node.kind is _ELEMENTWISE


def _simplify(op: Op, args: Sequence[Node]) -> Any:
    """Identities that also hold for NaN and infinities."""
    first, last = args[0], args[-1]
    if op is ops.add or op is ops.multiply:
        unit = 0 if op is ops.add else 1
        if not (first.literal or last.literal):
            return None
        return first if literal(last) == unit else last if literal(first) == unit else None
    if op is ops.subtract or op is ops.divide:
        return first if literal(last) == (0 if op is ops.subtract else 1) else None
    if op is ops.negative and is_op(first, ops.negative):
        return first.args[0]
    if op is ops.where and not first.free and first.value.size:
        if not first.shape:
            return args[1] if first.value else last
        return args[1] if first.value.all() else None if first.value.any() else last
    if op is ops.logical_and or op is ops.logical_or:
        for known, other in ((first, last), (last, first)):
            if not known.free and other.free and known.value.size and known.value.all() == known.value.any():
                return other if known.value.all() == (op is ops.logical_and) else known
    if op is elementary.power and literal(last) in _POWERS:
        return _POWERS[literal(last)](first)
    if op is elementary.log and first.free:
        if is_op(first, elementary.exp):
            return first.args[0]
        if is_op(first, elementary.expit):
            return elementary.log_expit(first.args[0])
        if is_op(first, ops.sqrt):
            return 0.5 * elementary.log(first.args[0])
    return None


_SIMPLIFIED = {ops.add, ops.multiply, ops.subtract, ops.divide, ops.negative, ops.where, ops.logical_and}
_SIMPLIFIED |= {ops.logical_or, elementary.power, elementary.log}
_POWERS: dict[float, ops.Formula] = {
    -2: lambda x: ops.square(1.0 / x),
    -1: lambda x: 1.0 / x,
    -0.5: lambda x: 1.0 / ops.sqrt(x),
    0.5: ops.sqrt,
    1: lambda x: x,
    2: ops.square,
    3: lambda x: x * x * x,
    4: lambda x: ops.square(x * x),
}


def broadcast_to(x: Any, shape: Sequence[Dim]) -> Node:
    node, shape = as_node(x), as_shape(shape)
    if node.shape == shape:
        return node
    common = broadcast_shapes(shape, node.shape)
    if len(common) != len(shape) or any(isinstance(b, int) and a != b for a, b in zip(common, shape, strict=True)):
        raise ModelError(f"Shape {node.shape} does not fit shape {shape}.", current_span())
    return make(Kind.BROADCAST, [node.args[0] if node.kind is Kind.BROADCAST else node], None, shape, node.type)


def iota(length: Any) -> Node:
    """0, 1, ..., length - 1."""
    return make(Kind.IOTA, (), None, (as_dim(length),), INT)


def require(x: Any, holds: Any, rule: Rule, *details: Any) -> Node:
    """``x``, provided that ``holds`` is true at each element. A condition on constants is checked at once."""
    node, condition = as_node(x), cast(holds, BOOL)
    if not condition.free and condition.value.all():
        return node
    args = [node, condition, *(cast(detail, FLOAT) for detail in details)]
    if not condition.free and not any(arg.free for arg in args[2:]):
        args[0] = condition  # Evaluating the node raises the rule's error.
    return make(Kind.REQUIRE, args, rule, _common_shape(args), node.type)


def same_length(a: Dim, b: Dim, rule: Rule) -> Dim:
    """The length that ``a`` and ``b`` must share. If either is known only at run time, then so is the result.

    Give it to the operands with ``broadcast_to`` or ``reshape``, so that the check precedes every read.
    """
    return a if a is b else as_dim(require(a, ops.equal(as_node(a), b), rule, a, b))


def macro(formula: Macro, operands: Sequence[Node], shape: Shape) -> Node:
    """Floats of this shape. On constants the formula is worked out at once."""
    if any(operand.free for operand in operands):
        return make(Kind.MACRO, operands, formula, shape, FLOAT)
    node = broadcast_to(formula.formula(operands), shape)
    if formula.meaning is not None and not node.literal and node not in operands:
        _worked_out[node] = formula, operands
    return node


def macro_of(node: Node) -> tuple[Macro, Sequence[Node]] | None:
    """The formula and operands of a macro, even of one on data alone that has a meaning and has been worked out."""
    return (node.attr, node.args) if node.kind is Kind.MACRO else _worked_out.get(node)


def random(variate: Variate, stream: Node, *parameters: Any) -> Node:
    """Fresh independent draws, in the shape of ``stream`` and ``parameters`` broadcast together.

    ``stream`` is a variable, or a broadcast of one, whose value is ignored. It keeps the draws from being
    constants, and mapping over it gives each row its own. The caller checks the parameters.
    """
    args = [stream, *(cast(value, type) for value, type in zip(parameters, variate.parameters, strict=True))]
    return make(Kind.RANDOM, args, (variate, next(_draws)), _common_shape(args), variate.type)
