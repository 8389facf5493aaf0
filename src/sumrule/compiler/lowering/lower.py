"""Writes the kernel code for a graph, one rule for each kind of node."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.payloads import SUM
from sumrule.compiler.kernel import Builder, Value
from sumrule.compiler.lowering import fusion, products, rows, variates
from sumrule.compiler.lowering.views import (
    TINY,
    WIDEST,
    Computed,
    Constant,
    Index,
    Scalars,
    Stored,
    View,
    dense_strides,
    flat,
    indices,
    is_tiny,
    lane_axis,
)
from sumrule.compiler.ops import FLOAT, INT

_LONGEST_CHAIN = 6  # Of operations that each wait for the last.


def lower(builder: Builder, outputs: Sequence[Node], given: Mapping[Node, View]) -> list[View]:
    """Views of ``outputs``, given views of the variables. Use them before any given buffer is overwritten."""
    outputs = graph.expand(outputs)
    order = graph.walk(outputs, lambda node: node.value is None and node not in given)
    lowering = _Lowering(builder, given, fusion.plan([node for node in order if node not in given], outputs))
    for node in order:
        if node not in given:
            lowering.add(node)
    return [lowering.views[node] for node in outputs]


class _Lowering:
    def __init__(self, builder: Builder, given: Mapping[Node, View], plan: fusion.Plan) -> None:
        self.builder = builder
        self.plan = plan
        self.views: dict[Node, Any] = dict(given)

    def add(self, node: Node) -> None:
        if node.value is not None:
            self.views[node] = self.constant(node)
            return
        view = getattr(self, node.kind.name.lower())(node, *(self.views[arg] for arg in node.args))
        if isinstance(view, View) and is_tiny(view.shape):
            view = Scalars.of(view)
        elif node in self.plan.stored and isinstance(view, Computed):
            view = view.stored()
        self.views[node] = view

    def shape(self, shape: graph.Shape) -> list[Any]:
        return [dim if isinstance(dim, int) else self.views[dim].at() for dim in shape]

    def computed(self, node: Node, element: Callable[[Index], Any]) -> View:
        return Computed(self.builder, self.shape(node.shape), node.type, element)

    def by_rows(self, node: Node, make: Callable[[Index], Any]) -> View:
        return rows.by_rows(self.builder, self.shape(node.shape), node.type, make)

    def allocate(self, node: Node, **how: bool) -> Stored:
        shape = self.shape(node.shape)
        return Stored.allocate(self.builder, shape, node.type, lane_axis(shape), **how)

    def constant(self, node: Node) -> View:
        if not is_tiny(node.shape):
            return Constant(self.builder, node.value, node.type)
        in_code = node.type is not FLOAT or node.kind is Kind.CONSTANT
        elements = [x if in_code else self.builder.data(x) for x in node.value.ravel().tolist()]
        return Scalars(self.builder, node.value.shape, node.type, elements)

    def variable(self, node: Node) -> View:
        raise KeyError(f"The variable {node.attr.name} has no value.")

    def iota(self, node: Node) -> View:
        return self.computed(node, lambda index: index[0])

    def elementwise(self, node: Node, *args: View) -> View:
        return self.computed(node, lambda index: self.builder.apply(node.attr, [a.broadcast_at(index) for a in args]))

    def require(self, node: Node, *args: View) -> View:
        def element(index: Index) -> Value:
            value, holds, *details = (arg.broadcast_at(index) for arg in args)
            return self.builder.require(holds, node.attr, details, index, then=value)

        checked = graph.broadcast_shapes((1,) * node.ndim, *(arg.shape for arg in node.args[1:]))
        if node.type is FLOAT and isinstance(args[0], Stored) and checked != node.shape == node.args[0].shape:
            # One check serves many elements, which need no copy. An empty array has nothing to check or to show.
            with self.builder.when(self.builder.value(math.prod(args[0].shape)) > 0):
                for index in indices(self.builder, self.shape(checked)):
                    holds, *details = (arg.broadcast_at(index) for arg in args[1:])
                    self.builder.require(holds, node.attr, details, index)
            return args[0]
        return self.computed(node, element)

    def random(self, node: Node, stream: View, *parameters: View) -> View:
        result = self.allocate(node, once=True)
        variates.fill(result, node.attr[0], parameters)
        return result.frozen()

    def broadcast(self, node: Node, x: View) -> View:
        return self.computed(node, x.broadcast_at)

    def transpose(self, node: Node, x: View) -> View:
        if isinstance(x, Stored):
            return Stored(x.buffer, self.shape(node.shape), x.type, [x.strides[axis] for axis in node.attr])
        return self.computed(node, lambda index: x.at(*(index[axis] for axis in np.argsort(node.attr))))

    def reshape(self, node: Node, x: View) -> View:
        shape = self.shape(node.shape)
        if isinstance(x, Scalars) and is_tiny(shape):
            return Scalars(self.builder, shape, x.type, x.elements)
        if isinstance(x, Stored) and x.is_dense:
            return Stored(x.buffer, shape, x.type)
        long = [axis for axis, dim in enumerate(shape) if dim != 1]
        if [shape[axis] for axis in long] == [dim for dim in x.shape if dim != 1]:

            def element(index: Index) -> Value:
                remaining = iter(long)
                return x.at(*(0 if dim == 1 else index[next(remaining)] for dim in x.shape))

            return self.computed(node, element)
        if node in self.plan.unrolled:
            return self.by_rows(node, functools.partial(rows.row_at, x))
        if len(x.shape) == 1 and node.args[0].kind is Kind.GATHER:
            return self.computed(node, lambda index: x.at(flat(index, dense_strides(shape))))
        return Stored(x.stored(dense=True).buffer, shape, x.type)

    def gather(self, node: Node, x: View, *picks: View) -> View:
        rank = node.ndim - (len(x.shape) - len(picks))
        if isinstance(x, Scalars) and len(x.elements) > TINY and (not is_tiny(node.shape) or node.args[1].free):
            x = x.stored()  # Choosing among so many takes longer than a load.
        if isinstance(x, Stored) and not rank:
            return x.part(*(pick.at() for pick in picks))
        if isinstance(x, Stored) and (offsets := _offsets(x, node.args[1:])) is not None:
            rest = slice(len(picks), None)
            x = Stored(x.buffer, [int(offsets.max()) + 1, *x.shape[rest]], x.type, [1, *x.strides[rest]])
            picks = (Constant(self.builder, offsets, INT),)
        if node in self.plan.unrolled and isinstance(x, Computed):
            x = self.by_rows(node.args[0], functools.partial(rows.row_at, x))
        return self.computed(node, lambda index: x.at(*(p.broadcast_at(index[:rank]) for p in picks), *index[rank:]))

    def scatter(self, node: Node, x: View, values: View, *picks: View) -> View:
        result = self.allocate(node)
        result.fill(x)
        rank = len(values.shape) - (node.ndim - len(picks))
        in_lanes = node.attr or _distinct(node.args[2:], node.args[1].shape[:rank])
        for index in indices(self.builder, values.shape, lane_axis(values.shape) if in_lanes else None):
            target = [*(pick.broadcast_at(index[:rank]) for pick in picks), *index[rank:]]
            (result.accumulate if node.attr else result.store)(target, values.at(*index))
        return result.frozen()

    def concatenate(self, node: Node, *parts: View) -> View:
        def placed() -> Iterator[tuple[Index, Value]]:
            start = 0
            for part in parts:
                for index in part.each():
                    yield (*index[:axis], index[axis] + start, *index[axis + 1 :]), part.at(*index)
                start = start + part.shape[axis]

        axis = node.attr
        if node in self.plan.unrolled:
            return self.by_rows(node, lambda place: np.concatenate([rows.row_at(x, place) for x in parts], axis))
        if is_tiny(node.shape):
            elements = dict(placed())
            return self.computed(node, elements.__getitem__)
        result = self.allocate(node, once=True)
        for index, value in placed():
            result.store(index, value)
        return result.frozen()

    def reduce(self, node: Node, x: View) -> View:
        reduction, axes = node.attr
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        order = np.argsort([*kept, *axes])

        def term(index: Index, inner: Index) -> Value:
            return x.at(*((*index, *inner)[position] for position in order))

        return self.folded(node, reduction, [x.shape[axis] for axis in axes], term, TINY)

    def matmul(self, node: Node, a: View, b: View) -> View:
        if fusion.is_called(node):
            left, right = products.in_rows_or_columns(a), b.stored(dense=True)
            are_finite = [arg.value is not None and bool(np.isfinite(arg.value).all()) for arg in node.args]
            result = Stored.allocate(self.builder, self.shape(node.shape), FLOAT, zeroed=True)
            for index in indices(self.builder, result.shape[:-2], unroll=1):
                products.multiply(
                    self.builder, result.part(*index), left.member(index, 2), right.member(index, 2), are_finite
                )
            return result.frozen()
        if (matrix := fusion.data_matrix(node)) is not None and not self.builder.block.lanes:
            result = Stored.allocate(self.builder, node.shape, FLOAT, zeroed=True)
            products.multiply_by_data(self.builder, result, matrix, (a if node.args[0].free else b).stored(dense=True))
            return result.frozen()

        def term(index: Index, inner: Index) -> Any:
            *batch, row, column = index
            return a.broadcast_at((*batch, row, *inner)) * b.broadcast_at((*batch, *inner, column))

        of_data = any(map(fusion.is_data, node.args))
        return self.folded(node, SUM, a.shape[-1:], term, fusion.LONGEST_UNROLLED_PRODUCT if of_data else TINY)

    def folded(
        self, node: Node, reduction: Any, shape: Index, term: Callable[[Index, Index], Value], unroll: int
    ) -> View:
        builder, in_lanes = self.builder, fusion.sums_in_lanes(node)

        def element(index: Index) -> Any:
            limit = TINY if in_lanes else max(unroll, WIDEST) if node in self.plan.unrolled else unroll
            if all(isinstance(dim, int) for dim in shape) and 0 < math.prod(shape) <= limit:
                terms = [term(index, inner) for inner in np.ndindex(*shape)]
                chains = 1 + len(terms) // _LONGEST_CHAIN
                parts = [functools.reduce(reduction.combine, terms[k::chains]) for k in range(chains)]
                return functools.reduce(reduction.combine, parts)
            running = builder.variable(reduction.start(node.type))
            for inner in indices(builder, shape, lane_axis(shape) if in_lanes else None):
                if reduction is SUM:
                    builder.accumulate(running, 0, term(index, inner))
                else:
                    builder.store(running, 0, reduction.combine(builder.load(running), term(index, inner)))
            return builder.load(running)

        if is_tiny(node.shape) or not in_lanes:
            return self.computed(node, element)
        result = self.allocate(node, once=True)
        for index in indices(builder, result.shape):
            result.store(index, element(index))
        return result.frozen()

    def call(self, node: Node, *args: View) -> list[View]:
        procedure, specs, rank = node.attr
        if node in self.plan.unrolled:  # Only a running sum can be.
            return [self.by_rows(node.args[0], lambda place: np.cumsum(rows.row_at(args[0], place), -1))]
        operands = [self.unrepeated(arg, rank).stored(dense=True) for arg in node.args]
        results = [Stored.allocate(self.builder, self.shape(shape), type) for shape, type in specs]
        for index in indices(self.builder, results[0].shape[:rank], unroll=1):
            members = [x.member(index, arg.ndim - rank) for x, arg in zip(operands, node.args, strict=True)]
            procedure.emit(self.builder, members, [x.part(*index) for x in results])
        return [result.frozen() for result in results]

    def unrepeated(self, node: Node, batch: int) -> Any:
        """An operand before it was repeated over the first ``batch`` axes, so that it is not copied for each member."""
        source, core = node.args[0] if node.kind is Kind.BROADCAST else node, node.shape[batch:]
        if source.shape[max(source.ndim - len(core), 0) :] != core:
            source = node
        return self.views.get(source) or (self.views[node] if source.value is None else self.constant(source))

    def scan(self, node: Node, *args: View) -> list[View]:
        builder, recurrence, (steps,) = self.builder, node.attr, self.shape(node.shape)
        count = len(recurrence.carries)
        given = dict(zip(node.args[count:], args[count:], strict=True))
        histories, registers = [], {}
        for carry, first in zip(recurrence.carries, args, strict=False):
            tiny = is_tiny(first.shape)  # Then time runs along the lanes of whatever reads the history.
            histories.append(
                Stored.allocate(builder, (steps + 1, *first.shape), carry.type, 0 if tiny else None, once=True)
            )
            histories[-1].part(0).fill(first)
            if tiny:
                registers[carry] = Stored.allocate(builder, first.shape, carry.type)
                registers[carry].fill(first)
        with builder.loop(steps) as step:
            given[recurrence.step] = Scalars(builder, (), step.type, [step])
            for carry, history in zip(recurrence.carries, histories, strict=True):
                given[carry] = Scalars.of(registers[carry]) if carry in registers else history.part(step).frozen()
            for carry, history, view in zip(
                recurrence.carries, histories, lower(builder, recurrence.nexts, given), strict=True
            ):
                history.part(step + 1).fill(view)
                if carry in registers:
                    registers[carry].fill(view)
        return [history.frozen() for history in histories]

    def pick(self, node: Node, results: list[View]) -> View:
        return results[int(node.attr)]


def _offsets(x: Stored, picks: Sequence[Node]) -> Any:
    """Where known indices lead in memory, if that saves arithmetic and the table is no larger than one of them."""
    strides = x.strides[: len(picks)]
    if strides == [1] or any(pick.free for pick in picks) or not all(isinstance(step, int) for step in strides):
        return None
    shape = np.broadcast_shapes(*(pick.value.shape for pick in picks))
    is_small = TINY < math.prod(shape) == max(pick.size for pick in picks)
    return flat([pick.value for pick in picks], strides) if is_small else None


def _distinct(picks: Sequence[Node], shape: graph.Shape) -> bool:
    """Is it known that no two of these indices are the same?"""
    if any(pick.free for pick in picks) or not graph.is_static(shape) or not math.prod(shape):
        return False
    columns = [np.broadcast_to(pick.value, shape).ravel() for pick in picks]  # type: ignore[arg-type]
    positions = np.ravel_multi_index(columns, [column.max() + 1 for column in columns])
    return bool(np.bincount(positions).max() == 1)
