"""Arrays in kernel code: a shape, and a way to get the element at an index."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.kernel import Builder, Value
from sumrule.compiler.ops import FLOAT, INT, Scalar

Index = Sequence[Any]  # Of ints and Values, as are shapes here.

TINY = 4  # Axes this short are unrolled.
WIDEST = 8  # Axes of up to this length are short.
_LONG = 16
_MOST_UNROLLED = 9


def is_tiny(shape: Sequence[Any]) -> bool:
    """Is it kept as scalars, in registers?"""
    return all(isinstance(dim, int) and dim <= TINY for dim in shape) and 0 < math.prod(shape) <= _MOST_UNROLLED


def guess(dim: Any) -> int:
    """A length to plan with."""
    return dim if isinstance(dim, int) else 100


def lane_axis(shape: Sequence[Any]) -> int:
    """The axis whose elements share a vector: the last, unless that is short and another is longer."""
    lengths = [guess(dim) for dim in shape]
    return len(shape) - 1 if not shape or lengths[-1] >= min(_LONG, max(lengths)) else lengths.index(max(lengths))


def indices(builder: Builder, shape: Sequence[Any], lanes: int | None = None, unroll: int = TINY) -> Iterator[Index]:
    """Every index of a shape. Each turn of the caller's loop writes one copy of the body; ``lanes`` names an axis."""
    unrolled, copies = set(), 1
    if all(guess(dim) <= WIDEST for dim in shape) and math.prod(shape) > _MOST_UNROLLED and unroll == TINY:
        unroll = 1  # A small array, in which copies of vector code would cost more to compile than they save.
    for axis in reversed(range(len(shape))):
        dim = shape[axis]
        if isinstance(dim, int) and dim <= unroll and copies * dim <= max(unroll, _MOST_UNROLLED):
            unrolled.add(axis)
            copies *= dim

    def nest(prefix: tuple[Any, ...]) -> Iterator[Index]:
        axis = len(prefix)
        if axis == len(shape):
            yield prefix
        elif axis in unrolled:
            for i in range(shape[axis]):
                yield from nest((*prefix, i))
        else:
            with builder.loop(shape[axis], lanes=axis == lanes) as index:
                yield from nest((*prefix, index))

    return nest(())


def dense_strides(shape: Sequence[Any], fastest: int | None = None) -> list[Any]:
    """Row-major strides, except that the axis ``fastest`` comes last in memory."""
    strides: list[Any] = [0] * len(shape)
    step = 1
    for axis in sorted(range(len(shape)), key=lambda axis: (axis != fastest, -axis)):
        strides[axis], step = step, step * shape[axis]
    return strides


def flat(index: Index, strides: Sequence[Any]) -> Any:
    return sum(i * stride for i, stride in zip(index, strides, strict=True))


class View:
    def __init__(self, builder: Builder, shape: Sequence[Any], type: Scalar) -> None:
        self.builder = builder
        self.shape = tuple(shape)
        self.type = type

    def at(self, *index: Any) -> Value:
        raise NotImplementedError

    def broadcast_at(self, index: Index) -> Value:
        """The element that broadcasting puts at an index of a larger shape."""
        own = index[len(index) - len(self.shape) :]
        return self.at(*(0 if dim == 1 else i for dim, i in zip(self.shape, own, strict=True)))

    def each(self) -> Iterator[Index]:
        return indices(self.builder, self.shape, lane_axis(self.shape))

    def stored(self, dense: bool = False) -> "Stored":
        """The elements in a frozen buffer; in row-major order if ``dense``."""
        result = Stored.allocate(
            self.builder, self.shape, self.type, None if dense else lane_axis(self.shape), once=True
        )
        result.fill(self)
        return result.frozen()


class Computed(View):
    """Elements that are worked out where they are used."""

    def __init__(self, builder: Builder, shape: Sequence[Any], type: Scalar, element: Callable[[Index], Any]) -> None:
        super().__init__(builder, shape, type)
        self._element = element
        self._known: dict[Index, tuple[Value, Any]] = {}

    def at(self, *index: Any) -> Value:
        known = self._known.get(index)
        if known is None or not known[1].encloses(self.builder.block):
            known = self._known[index] = self.builder.value(self._element(index), self.type), self.builder.block
        return known[0]


class Scalars(View):
    """A tiny array, as its elements in row-major order."""

    def __init__(self, builder: Builder, shape: Sequence[int], type: Scalar, elements: Sequence[Any]) -> None:
        super().__init__(builder, shape, type)
        self.elements = [builder.value(element, type) for element in elements]

    @classmethod
    def of(cls, view: View) -> "Scalars":
        positions = itertools.product(*map(range, view.shape))
        return cls(view.builder, view.shape, view.type, [view.at(*index) for index in positions])

    def at(self, *index: Any) -> Value:
        position = self.builder.value(flat(index, dense_strides(self.shape)))
        if position.number is not None:  # Out of range only in code that a failed check has left.
            return self.elements[min(max(position.number, 0), len(self.elements) - 1)]
        choose = lambda rest, k: ops.where(ops.equal(position, k), self.elements[k], rest)  # noqa: E731
        return functools.reduce(choose, range(1, len(self.elements)), self.elements[0])


class Stored(View):
    def __init__(self, buffer: Value, shape: Sequence[Any], type: Scalar, strides: Sequence[Any] | None = None) -> None:
        super().__init__(buffer.block.function.builder, shape, type)
        self.buffer = buffer
        self.strides = dense_strides(shape) if strides is None else list(strides)

    @classmethod
    def allocate(
        cls, builder: Builder, shape: Sequence[Any], type: Scalar, fastest: int | None = None, **how: bool
    ) -> "Stored":
        buffer = builder.allocate(math.prod(shape), FLOAT if type is FLOAT else INT, **how)
        return cls(buffer, shape, type, dense_strides(shape, fastest))

    @property
    def is_dense(self) -> bool:
        pairs = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(dim == 1 or stride == wanted for dim, stride, wanted in pairs)

    def at(self, *index: Any) -> Value:
        return self.builder.load(self.buffer, flat(index, self.strides), self.type)

    def store(self, index: Index, value: Any) -> None:
        self.builder.store(self.buffer, flat(index, self.strides), value, self.type)

    def accumulate(self, index: Index, value: Any) -> None:
        self.builder.accumulate(self.buffer, flat(index, self.strides), value)

    def fill(self, source: View) -> None:
        for index in self.each():
            self.store(index, source.broadcast_at(index))

    def part(self, *index: Any) -> "Stored":
        """What lies at an index of the leading axes."""
        rank = len(index)
        buffer = self.builder.offset(self.buffer, flat(index, self.strides[:rank]))
        return Stored(buffer, self.shape[rank:], self.type, self.strides[rank:])

    def member(self, index: Index, rank: int) -> "Stored":
        """The last ``rank`` axes, at an index of a batch to which the others broadcast."""
        batch = self.shape[: len(self.shape) - rank]
        return self.part(
            *(0 if dim == 1 else i for dim, i in zip(batch, index[len(index) - len(batch) :], strict=True))
        )

    def frozen(self) -> "Stored":
        return Stored(self.builder.freeze(self.buffer), self.shape, self.type, self.strides)

    def stored(self, dense: bool = False) -> "Stored":
        return self if self.buffer.frozen and (self.is_dense or not dense) else super().stored(dense)


class Constant(View):
    """An array of data, laid out as each loop would like it."""

    def __init__(self, builder: Builder, values: Any, type: Scalar) -> None:
        super().__init__(builder, values.shape, type)
        self.values = values
        self._distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]
        self._steps = progression(self._distinct) if type is INT and values.size else None
        self._layouts: dict[int | None, Stored] = {}

    def at(self, *index: Any) -> Value:
        if self._steps is not None:  # So that a slice reads consecutive elements, and needs no gather.
            return self.builder.value(int(self.values.flat[0]) + flat(index, self._steps))
        fastest = next((k for k, i in enumerate(index) if isinstance(i, Value) and i.form), None)
        if fastest is None or fastest == len(index) - 1:
            fastest = None
        if fastest not in self._layouts:
            laid_out = self._distinct if fastest is None else np.moveaxis(self._distinct, fastest, -1)
            shape = self._distinct.shape
            self._layouts[fastest] = Stored(
                self.builder.data(laid_out), shape, self.type, dense_strides(shape, fastest)
            )
        return self._layouts[fastest].broadcast_at(index)

    def stored(self, dense: bool = False) -> Stored:
        return Stored(self.builder.data(self.values), self.shape, self.type)


def progression(values: Any) -> list[int] | None:
    """The step along each axis, if the values are evenly spaced along every one."""
    steps = []
    for axis, length in enumerate(values.shape):
        gaps = np.diff(values, axis=axis)
        steps.append(int(gaps.flat[0]) if length > 1 else 0)
        if (gaps != steps[-1]).any():
            return None
    return steps
