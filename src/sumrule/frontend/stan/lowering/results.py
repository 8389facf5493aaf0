"""Values that leave a branch or a function in kernel code.

Memory lasts to the end of the block that allocates it, so room for a result is made before its size is known.
If the room turns out too small, the result is computed again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sumrule.compiler import ops
from sumrule.compiler.kernel import Builder, Value
from sumrule.compiler.lowering import Stored, View
from sumrule.compiler.ops import INT
from sumrule.frontend.stan import types
from sumrule.frontend.stan.lowering.selection import fatal_rule
from sumrule.frontend.stan.lowering.values import leaf_types, leaves, scalar_of

FIRST_ROOM = 256  # Elements.


def structure(type: types.Type) -> Any:
    return () if type == types.VOID else leaf_types(type)


def parts_of(type: types.Type) -> list[types.Type]:
    return [part for (part,) in leaves(structure(type))]


class Outlet:
    """For each leaf of a value, a buffer and how much it holds; and one buffer for all their lengths."""

    def __init__(self, builder: Builder, buffers: Sequence[Value], rooms: Sequence[Any], lengths: Value) -> None:
        self.builder, self.buffers, self.rooms, self.lengths = builder, buffers, rooms, lengths
        self.shapes: set[tuple[Any, ...]] = set()  # Of all the leaves, each time that a value is put.

    @classmethod
    def allocate(cls, builder: Builder, parts: Sequence[types.Type], rooms: Sequence[Any]) -> "Outlet":
        buffers = [builder.allocate(room, scalar_of(part)) for part, room in zip(parts, rooms, strict=True)]
        return cls(builder, buffers, rooms, builder.allocate(sum(part.rank for part in parts), INT, zeroed=True))

    def put(self, views: Sequence[View]) -> None:
        self.shapes.add(tuple(view.shape for view in views))
        for position, length in enumerate(dim for view in views for dim in view.shape):
            self.builder.store(self.lengths, position, length)
        for view, buffer, room in zip(views, self.buffers, self.rooms, strict=True):
            size = math.prod(view.shape)
            if not view.shape:
                self.builder.store(buffer, 0, view.at())
            elif isinstance(size, int) and isinstance(room, int):
                if size > buffer.args[0].number:  # It is not too late: no code has been generated yet.
                    buffer.args = (self.builder.value(size),)
                Stored(buffer, view.shape, view.type).fill(view)
            else:
                with self.builder.when(self.builder.value(size) <= room):
                    Stored(buffer, view.shape, view.type).fill(view)

    def known_shapes(self) -> Sequence[Any] | None:
        only = next(iter(self.shapes)) if len(self.shapes) == 1 else None
        return only if only is not None and all(isinstance(dim, int) for shape in only for dim in shape) else None

    def loaded_shapes(self, parts: Sequence[types.Type]) -> list[list[Value]]:
        positions = iter(range(sum(part.rank for part in parts)))
        return [[self.builder.load(self.lengths, next(positions)) for _ in range(part.rank)] for part in parts]


def collect(
    builder: Builder, type: types.Type, fill: Callable[[Outlet, bool], None], room: Any = FIRST_ROOM
) -> list[Stored]:
    """The leaves of the value that ``fill(outlet, again)`` puts."""
    parts = parts_of(type)
    first = Outlet.allocate(builder, parts, [room if part.rank else 1 for part in parts])
    fill(first, False)

    def arrays(outlet: Outlet, shapes: Sequence[Any]) -> list[Stored]:
        return list(map(Stored, outlet.buffers, shapes, map(scalar_of, parts)))

    known = first.known_shapes() if any(part.rank for part in parts) else [()] * len(parts)
    if known is not None:
        return [array.frozen() for array in arrays(first, known)]
    shapes = first.loaded_shapes(parts)
    sizes = [builder.value(math.prod(shape)) for shape in shapes]
    second, fits = Outlet.allocate(builder, parts, sizes), builder.value(True)
    for size, held in zip(sizes, first.rooms, strict=True):
        fits &= size <= held
    with builder.when(fits):
        for copy, original in zip(arrays(second, shapes), arrays(first, shapes), strict=True):
            copy.fill(original)
    with builder.when(~fits):
        fill(second, True)
        rule = fatal_rule("The size of this large result is random.", "Return a value of one size, and its length.")
        for old, new in zip(shapes, second.loaded_shapes(parts), strict=True):
            for a, b in zip(old, new, strict=True):
                builder.require(ops.equal(a, b), rule)
    return [array.frozen() for array in arrays(second, shapes)]
