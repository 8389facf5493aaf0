"""The one node type of the array graph.

Nodes are pure and immutable, and equal expressions are one object. A node that depends on no variable is
evaluated as it is made, so work on data alone is done once and its values are at hand while compiling.
"""

import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, TypeAlias, cast

import numpy as np

from sumrule.compiler.ops import Op, Scalar, Symbolic
from sumrule.errors import Span

Array: TypeAlias = np.ndarray[Any, Any]
Dim: TypeAlias = "int | Node"  # A length known only at run time is a scalar integer node.
Shape: TypeAlias = "tuple[Dim, ...]"


class Kind(Enum):
    """What a node does. The comments give ``args`` and then ``attr``."""

    CONSTANT = auto()  # (); the array
    INPUT = auto()  # (); the name of the data argument
    VARIABLE = auto()  # (); a Variable
    IOTA = auto()  # (); None
    ELEMENTWISE = auto()  # operands, broadcast; the Op
    REQUIRE = auto()  # value, condition, *details, broadcast; the Rule
    RANDOM = auto()  # stream, *parameters, broadcast; (Variate, a serial number)
    BROADCAST = auto()  # x; None
    RESHAPE = auto()  # x; None
    TRANSPOSE = auto()  # x; the order of the axes
    GATHER = auto()  # x, *indices into its leading axes; None
    SCATTER = auto()  # x, values, *indices; True to add, False to overwrite
    CONCATENATE = auto()  # parts; the axis
    REDUCE = auto()  # x; (Reduction, axes)
    MATMUL = auto()  # two stacks of matrices; None
    CALL = auto()  # operands; (Procedure, result types, how many leading axes are a batch)
    SCAN = auto()  # *first carries, *nodes that the step reads; a Recurrence
    MACRO = auto()  # operands; a Macro, which stands for other nodes until `expand` puts them in its place
    PICK = auto()  # a call or scan; which of its results

    __hash__ = object.__hash__  # An Enum's own is written in Python.


_serial = itertools.count()
SERIAL = operator.attrgetter("serial")
_INPUT, _MACRO, _NOTHING = Kind.INPUT, Kind.MACRO, frozenset[Any]()  # An Enum's members are slow to look up.


class Node(Symbolic):
    __slots__ = (
        "__weakref__", "abstract", "args", "attr", "bounds", "free", "kind", "literal", "ndim", "serial", "shape",
        "sources", "span", "type", "value",
    )  # fmt: skip

    def __init__(self, kind: Kind, args: tuple["Node", ...], attr: Any, shape: Shape, type: Scalar) -> None:
        sources = args
        for dim in shape:
            if dim.__class__ is not int and isinstance(dim, Node):
                sources += (dim,)
        free, literal, abstract = _NOTHING, kind is not _INPUT, kind is _MACRO
        for source in sources:
            if source.free is not free and not source.free <= free:
                free = free | source.free if free else source.free
            literal, abstract = literal and source.literal, abstract or source.abstract
        self.kind = kind
        self.args = args
        self.attr = attr
        self.shape = shape
        self.ndim = len(shape)
        self.type = type
        self.sources = sources  # The arguments, and the lengths that are known only at run time.
        self.serial = next(_serial)  # Larger than that of every node that this one reads.
        self.span = _span.get() or current_span()
        self.value: Any = None  # Set if the node depends on no variable.
        self.free: frozenset[Node] = free  # The variables that it depends on.
        self.literal: bool = literal  # Does it depend on neither variables nor inputs?
        self.abstract: bool = abstract  # Does it read a macro?
        self.bounds: tuple[float, float] | None = None  # Kept here by ``ranges.bounds``.

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def apply(self, op: Op, args: Sequence[Any]) -> Any:
        return METHODS["apply"](op, *args)

    def __getitem__(self, key: Any) -> "Node":
        return cast(Node, METHODS["index"](self, key))

    def __matmul__(self, other: Any) -> "Node":
        return cast(Node, METHODS["matmul"](self, other))

    def __rmatmul__(self, other: Any) -> "Node":
        return cast(Node, METHODS["matmul"](other, self))

    def __pow__(self, other: Any) -> "Node":
        return cast(Node, METHODS["power"](self, other))

    def __rpow__(self, other: Any) -> "Node":
        return cast(Node, METHODS["power"](other, self))

    __iter__ = None  # Indexing alone would make a node iterable, without end.

    def __repr__(self) -> str:
        return f"<{self.kind.name.lower()} {self.type.value}{list(self.shape)}>"


METHODS: dict[str, Callable[..., Any]] = {}  # Filled by the package, since the builders import this module.


class Handle:
    """Base of a front end's own wrapper of a node. Every builder accepts one in a node's place."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @classmethod
    def of(cls, node: Node) -> "Handle":
        """The wrapper of a result that was computed from one of this class."""
        return cls(node)


def walk(outputs: Iterable[Node], enter: Callable[[Node], bool] = lambda node: True) -> list[Node]:
    """The nodes that ``outputs`` read, sources first. The walk does not go below a node that fails ``enter``."""
    seen = set(outputs)
    pending = list(seen)
    while pending:
        node = pending.pop()
        if enter(node):
            for source in node.sources:
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
    return sorted(seen, key=SERIAL)


def unknown_nodes(outputs: Iterable[Node]) -> list[Node]:
    """Those among ``outputs`` and what they read that depend on a variable, sources first."""
    seen = {node for node in outputs if node.free}
    found = list(seen)
    for node in found:
        for source in node.sources:
            if source.free and source not in seen:
                seen.add(source)
                found.append(source)
    return sorted(found, key=SERIAL)


_span: ContextVar[Span | None] = ContextVar("span", default=None)
_LIBRARIES = ("sumrule.", "numpy.", "scipy.", "contextlib", "functools")


class at:
    """Nodes made inside this context come from ``span``, and not from the calling line of Python."""

    __slots__ = ("_span", "_token")

    def __init__(self, span: Span | None) -> None:
        self._span = span

    def __enter__(self) -> None:
        self._token = _span.set(self._span)

    def __exit__(self, *error: object) -> None:
        _span.reset(self._token)


def current_span() -> Span | None:
    if span := _span.get():
        return span
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame = frame.f_back
    return Span(frame.f_code.co_filename, frame.f_lineno) if frame else None
