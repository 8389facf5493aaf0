"""The arrays that a model's function works on: they behave as NumPy's, and record what is done to them.

Data is traced too, and yields its numbers to whatever asks. An unknown has none, and says what to write instead.
"""

import functools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Handle, Node
from sumrule.compiler.ops import NUMPY_TYPES
from sumrule.errors import DataError, ModelError, did_you_mean, element, unit_hint
from sumrule.frontend.python.numpy_api import FUNCTIONS, NotTracedError, build, build_ufunc, without_wrapping
from sumrule.frontend.python.numpy_api.table import plain
from sumrule.frontend.python.recording import active_recording, reduced
from sumrule.frontend.python.reductions import REDUCTIONS
from sumrule.limits import most_elements, too_large

_AS_CONDITION = (
    "Write np.where(condition, a, b) for if and else, &, | and ~ for and, or and not, "
    "and np.maximum and np.minimum for max and min."
)
_AS_NUMBER = (
    "Use NumPy's functions, such as np.exp for math.exp. "
    "To store an unknown in an array, make the array with sr.array(np.zeros(n))."
)
_AS_INDEX = "To look it up in a table, write sr.array(table)[unknown]. A length or a range cannot be unknown."
_AS_ARRAY = (
    "Write sr.array([a, b]) for a list of unknowns, and sr.array(table) to index a table by an unknown or to store "
    "unknowns in it.\nsr.logsumexp, sr.softmax and sr.log_softmax stand in for SciPy's, sumrule's distributions for "
    "scipy.stats, and np.linalg, sr.expm and sr.solve_triangular for scipy.linalg."
)
_VIEWS = {np.reshape, np.ravel, np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims}
_METHODS = {
    *("all", "any", "argmax", "argmin", "argsort", "astype", "clip", "copy", "cumprod", "cumsum", "diagonal", "dot"),
    *("max", "mean", "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace"),
    "var",
}


def wrap(result: Any) -> Any:
    """``result`` with each node in it traced."""
    if isinstance(result, tuple | list):
        parts = [wrap(part) for part in result]
        return result._make(parts) if hasattr(result, "_make") else type(result)(parts)
    if not isinstance(result, Node):
        return result
    if graph.is_static(result.shape) and result.size > most_elements():
        raise too_large("This value", result.shape, graph.current_span())
    return Traced(result)


def _is_text(x: Any) -> bool:
    if isinstance(x, np.ndarray) and x.dtype == object and any(map(graph.is_symbol, x.flat)):
        return False
    return isinstance(x, str) or getattr(getattr(x, "dtype", None), "kind", "") in ("U", "S", "O")


def _refuse_words(operand: Any) -> None:
    """One stray word turns a whole column of a file into text, so the error names that word."""
    recording = active_recording()
    name = (recording and recording.argument_name(operand)) or getattr(operand, "name", None) or "The operand"
    for index, item in np.ndenumerate(np.asarray(operand, object)):
        try:
            float(item if isinstance(item, str) else 0)
        except ValueError:
            message = f"{element(name, index)} is {item!r:.60}, but the model uses it as a number."
            hint = unit_hint(item) or "Correct the data, or if these are labels, number them with sr.factor."
            raise DataError(message, graph.current_span(), hint) from None


def _compute(function: Any, name: str, args: Sequence[Any], options: Mapping[str, Any], fault: Exception) -> Any:
    """What NumPy itself makes of a call that is not traced, provided that no unknown takes part."""
    try:
        values, settings = plain(list(args)), {key: plain(value) for key, value in options.items()}
    except NotTracedError:
        raise ModelError(
            f"{name}{f' with {fault}' if fault.args else ''} cannot be applied to unknowns.",
            graph.current_span(),
            "Write it with arithmetic, indexing, np.where, sums and sr.scan, or apply it to the data alone.",
        ) from None
    result = function(*values, **settings)
    if result is None and isinstance(args[0], Traced):  # It worked in place, as np.put does.
        args[0].node = graph.constant(values[0])
    return result


class Operand(Handle, NDArrayOperatorsMixin):
    """What takes part in NumPy's operators and functions."""

    __pandas_priority__ = 5000  # Makes ``series * operand`` defer to the operand.
    _op_priority = 100.0  # And ``symbol * operand``, in SymPy.

    @classmethod
    def of(cls, node: Node) -> "Traced":
        return Traced(node)

    def known(self, use: str, hint: str) -> Array:
        """The numbers, if there are any yet."""
        if self.node.free:
            subject = ", ".join(sorted({variable.attr.name for variable in self.node.free}))
            message = f"This value depends on unknowns ({subject}), so it cannot be used as {use}."
            raise ModelError(message, graph.current_span(), hint)
        return np.asarray(self.node.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.known("a plain NumPy array", _AS_ARRAY), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        (target,) = options.get("out", [None])
        target = args[0] if method == "at" else target
        try:
            if method != "at" and any(arg is None for arg in args):
                message = f"One operand of {ufunc.__name__} is None."
                raise ModelError(message, graph.current_span(), "Was an argument of the model left out?")
            if texts := list(filter(_is_text, args)):
                if ufunc not in (np.equal, np.not_equal):
                    _refuse_words(texts[0])
                raise NotTracedError("text")
            name, settings = ufunc.__name__, {k: v for k, v in options.items() if k != "out"}
            result = without_wrapping(name, lambda given: build_ufunc(name, method, given, settings), args)
            if isinstance(target, np.ndarray) and not result.free:
                raise NotTracedError
        except NotTracedError as fault:
            return _compute(getattr(ufunc, method), ufunc.__name__, args, options, fault)
        if isinstance(target, Traced) and target.shape and target.shape == result.shape:
            target.node = result
            return target
        if target is not None and (target is not args[0] or method == "at"):  # ``a += b`` rebinds the name.
            raise ModelError("The result cannot be stored in this array.", graph.current_span(), _AS_ARRAY)
        return wrap(result)

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        if function.__name__ in REDUCTIONS:
            shape: Any = self.node.shape
            return reduced(function.__name__, shape, lambda: self._applied(function, args, options))
        return self._applied(function, args, options)

    def _applied(self, function: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
        try:
            if function not in FUNCTIONS or (function is np.where and any(x is None or _is_text(x) for x in args)):
                raise NotTracedError
            if function in _VIEWS and args and isinstance(args[0], Traced):
                return View(args[0], lambda node: build(FUNCTIONS[function], [node, *args[1:]], options))
            result = without_wrapping(function.__name__, lambda given: build(FUNCTIONS[function], given, options), args)
            if function is np.fill_diagonal:
                self.node = result
                return None
            return wrap(result)
        except NotTracedError as fault:
            return _compute(function, f"{function.__module__}.{function.__name__}", args, options, fault)


class Traced(Operand):
    """An array in a model: data, an unknown, or anything computed from them."""

    states: Sequence[Any] | None = None  # The names of a categorical variable's values.
    source: Any = None  # The pandas or Polars column that a data argument came from.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.shape  # type: ignore[return-value]

    @property
    def ndim(self) -> int:
        return self.node.ndim

    @property
    def size(self) -> int:
        return int(self.node.size)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(NUMPY_TYPES[self.node.type])

    @property
    def T(self) -> "Traced":
        return self.transpose()

    @property
    def mT(self) -> "Traced":
        return View(self, graph.matrix_transpose)

    @property
    def values(self) -> "Traced":
        return self

    def to_numpy(self, dtype: Any = None) -> Any:
        return self.astype(dtype)

    def astype(self, dtype: Any) -> Any:
        return self.__array_function__(np.astype, (), (self, dtype), {})

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> "Traced":
        return View(self, lambda node: graph.transpose(node, (axes[0] if len(axes) == 1 else axes) or None))

    def flatten(self) -> "Traced":
        return Traced(graph.reshape(self, [self.size]))

    def sort(self, axis: int = -1) -> None:
        self.node = graph.sort(self, axis)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or name == "node":
            raise AttributeError(name)
        if hasattr(np.ndarray, name):
            return getattr(self.known(f"the owner of .{name}", _AS_NUMBER).copy(), name)
        if self.source is None:
            raise AttributeError(f"An array has no attribute '{name}'. {did_you_mean(name, _METHODS) or ''}".strip())
        return member_of(self.source, name)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single number has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, key: Any) -> "Traced":
        parts = key if isinstance(key, tuple) else (key,)
        picked = View(self, lambda node: graph.index(node, key))
        is_view = picked.shape and not any(
            isinstance(part, list | tuple | range) or getattr(part, "ndim", 0) for part in parts
        )
        result = picked if is_view else Traced(picked.node)
        result.states = self.states
        return result

    def __setitem__(self, key: Any, values: Any) -> None:
        mask = key.node if isinstance(key, Handle) else None
        if mask is not None and mask.free and key.dtype == bool and not graph.as_node(values).shape:
            self.node = graph.elementwise(ops.where, graph.expand_dims(mask, -1, self.ndim - mask.ndim), values, self)
        else:
            self.node = graph.assign(self, key, values)

    def _coded(self, other: Any) -> Any:
        """A name as its position. A number might mean either, so it is refused where the two differ."""
        if self.states is None:
            return other
        if isinstance(other, numbers.Real) and other in self.states and self.states.index(other) != other:
            message = f"{other} is a label here, but the array holds positions among the labels, from 0."
            hint = "Compare the labels themselves, as in sr.array(labels)[positions] == label."
            raise ModelError(message, graph.current_span(), hint)
        if not isinstance(other, str):
            return other
        if other not in self.states:
            known = ", ".join(map(repr, self.states))
            raise ModelError(f"'{other}' is not one of the states {known}.", graph.current_span())
        return self.states.index(other)

    def _compared(self, ufunc: np.ufunc, other: Any) -> Any:
        other = self._coded(other)
        return np.full(self.shape, ufunc is np.not_equal)[()] if other is None else ufunc(self, other)

    def __eq__(self, other: Any) -> Any:
        return self._compared(np.equal, other)

    def __ne__(self, other: Any) -> Any:
        return self._compared(np.not_equal, other)

    def __hash__(self) -> int:
        return hash(self.known("a key", _AS_INDEX)[()])

    def __bool__(self) -> bool:
        return bool(self.known("a condition", _AS_CONDITION))

    def __float__(self) -> float:
        return float(self.known("a Python number", _AS_NUMBER))

    def __int__(self) -> int:
        return int(self.known("a Python integer", "Write x.astype(int). " + _AS_INDEX))

    def __index__(self) -> int:
        return self.known("a Python integer", _AS_INDEX).__index__()

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self).astype(int) if digits is None else np.round(self, digits)

    def __format__(self, spec: str) -> str:
        return repr(self) if self.node.free else format(self.node.value[()], spec)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"<unknown {self.dtype} of shape {self.shape}>" if self.node.free else repr(self.node.value[()])


class View(Traced):
    """Part of another array, or all of it rearranged. As in NumPy, a write to either shows in both."""

    def __init__(self, base: Traced, pick: Callable[[Node], Node]) -> None:
        self._base, self._pick = base, pick
        self._seen, self._picked = base.node, pick(base.node)

    @property
    def node(self) -> Node:
        if self._base.node is not self._seen:
            self._seen, self._picked = self._base.node, self._pick(self._base.node)
        return self._picked

    @node.setter
    def node(self, values: Node) -> None:
        base = self._base
        positions = self._pick(graph.reshape(graph.iota(base.size), base.shape))
        base.node = graph.reshape(graph.scatter(base.flatten(), [positions], values), base.shape)


def member_of(table: Any, name: str) -> Any:
    """An attribute of a pandas or Polars object, whose reductions are remembered as NumPy's are."""
    member = getattr(table, name)
    if name not in REDUCTIONS:
        return member
    return lambda *args, **options: reduced(name, table.shape, lambda: member(*args, **options))


def array(values: Any) -> Traced:
    """An array that unknowns can index, and be stored in. ``values`` may itself hold unknowns.

    >>> array([10.0, 20.0, 30.0])[1:].sum()
    np.float64(50.0)
    """
    return Traced(graph.as_node(values))


def logsumexp(x: Any, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Any:
    """``log(sum(exp(x)))`` without overflow, as in SciPy.

    >>> round(float(sr.logsumexp([1000.0, 1000.0])), 4)
    1000.6931
    """
    return like(graph.logsumexp(x, axis, keepdims), x)


def softmax(x: Any, axis: int = -1) -> Any:
    """``exp(x)`` scaled to sum to 1. The axis is the last by default, where SciPy's is the whole array.

    >>> np.asarray(sr.softmax([1.0, 1.0])).tolist()
    [0.5, 0.5]
    """
    return like(graph.softmax(x, axis), x)


def log_softmax(x: Any, axis: int = -1) -> Any:
    """The logarithm of ``softmax``, without its underflow.

    >>> np.exp(np.asarray(sr.log_softmax([1.0, 1.0]))).round(4).tolist()
    [0.5, 0.5]
    """
    return like(graph.log_softmax(x, axis), x)


def like(result: Node, *given: Any) -> Any:
    """Plain numbers, if only such were given."""
    return Traced(result) if result.free or any(isinstance(x, Handle) for x in given) else result.value[()]
