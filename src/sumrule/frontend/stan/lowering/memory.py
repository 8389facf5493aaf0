"""Where the general path keeps its values: in kernel memory, with a node that stands for each."""

from collections.abc import Sequence
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Dim, Kind, Node, Shape
from sumrule.compiler.kernel import Builder, Value
from sumrule.compiler.lowering import Scalars, Stored, View, indices, lower
from sumrule.compiler.lowering.views import lane_axis
from sumrule.compiler.ops import INT
from sumrule.frontend.stan.library.registry import each_leaf
from sumrule.frontend.stan.lowering.interpreter import Interpreter
from sumrule.frontend.stan.lowering.selection import Selector, select
from sumrule.frontend.stan.lowering.values import leaves


class Slot:
    """A variable that is written in place. ``node`` stands for whatever it holds at the time."""

    def __init__(self, memory: Stored, node: Node) -> None:
        self.memory, self.node, self.shape = memory, node, node.shape


class InMemory(Interpreter):
    def __init__(self, builder: Builder) -> None:
        super().__init__({})
        self.builder = builder
        self.given: dict[Node, View] = {}
        self._changing: set[Node] = set()
        self._stream = self.scalar(builder.value(0.0))

    # Between graphs and kernel code

    def scalar(self, value: Value, *bounds: float) -> Node:
        node = graph.variable("scalar", (), value.type, *bounds)
        self.given[node] = Scalars(self.builder, (), value.type, [value])
        return node

    def wrap(self, view: View, like: "Shape | None" = None) -> Node:
        """A node for a view. Those lengths of ``like`` that are safe to compute again are kept."""
        node = graph.variable(
            "array", [self._dim(*pair) for pair in zip(view.shape, like or view.shape, strict=True)], view.type
        )
        self.given[node] = view
        return node

    def _dim(self, length: Any, like: Any) -> Dim:
        if isinstance(length, int) or (isinstance(like, Node) and like.kind is Kind.VARIABLE):
            return length if isinstance(length, int) else like
        return length.number if length.number is not None else self.scalar(length, 0)

    def views(self, nodes: Sequence[Node]) -> list[View]:
        return lower(self.builder, nodes, self.given)

    def _value(self, node: Node) -> Value:
        return self.views([node])[0].at()

    def snapshot(self, value: Any) -> Any:
        return self._held(value, copies=True)

    def _held(self, value: Any, copies: bool) -> Any:
        """``value``, computed now and once. Without ``copies``, a variable stands for itself."""

        def is_ready(node: Node) -> bool:
            return not node.free or (node.kind is Kind.VARIABLE and not (copies and node in self._changing))

        def held(node: Node, view: View) -> Node:
            if node.shape:
                return self.wrap(view.stored(), node.shape)
            return self.scalar(view.at(), *(graph.bounds(node) if node.type is INT else ()))

        pending = [node for node in leaves(value) if not is_ready(node)]
        done = {node: held(node, view) for node, view in zip(pending, self.views(pending), strict=True)}
        return each_leaf(lambda node: done.get(node, node), value)

    # Variables

    @property
    def stream(self) -> Node:
        return self._stream

    def slot(self, memory: Stored, like: "Shape | None" = None) -> Slot:
        slot = Slot(memory, self.wrap(memory, like))
        self._changing.add(slot.node)
        return slot

    def new_variable(self, name: str, value: Node) -> Any:
        (view,) = self.views([value])
        memory = Stored.allocate(self.builder, view.shape, value.type)
        memory.fill(view)
        return self.slot(memory, value.shape)

    def load(self, cell: Slot, selectors: Sequence[Selector]) -> Node:
        return select(cell.node, selectors)

    def store(self, cell: Slot, selectors: Sequence[Selector], value: Node) -> None:
        nodes = [value, *(selector for selector in selectors if selector is not None)]
        # All is read before anything is written.
        source, *picks = (
            view.stored() if node.shape and cell.node in node.free else view if node.shape else Scalars.of(view)
            for node, view in zip(nodes, self.views(nodes), strict=True)
        )
        may_repeat = any(pick.shape for pick in picks)
        for index in indices(self.builder, source.shape, None if may_repeat else lane_axis(source.shape)):
            own, remaining = iter(index), iter(picks)
            place = [
                next(own) if selector is None else next(remaining).at(*(next(own) for _ in selector.shape))
                for selector in selectors
            ]
            cell.memory.store([*place, *own], source.at(*index))
