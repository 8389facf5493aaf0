"""The compiler's front door: graphs in, machine code out."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, kernel
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.cost import own_operations
from sumrule.compiler.graph.evaluate import HOOKS
from sumrule.compiler.graph.rows import RowEvaluator, nodes_of_step
from sumrule.compiler.graph.transform import checked_once
from sumrule.compiler.kernel import Buffer, Builder, CFunction, Floats, Function, Kernel, differentiate
from sumrule.compiler.kernel.cost import UNKNOWN_TRIPS, instruction_count
from sumrule.compiler.lowering import Scalars, Stored, View, is_tiny, lower
from sumrule.compiler.lowering.gathers import gathered_late
from sumrule.compiler.lowering.tables import tabulated
from sumrule.compiler.ops import BOOL, FLOAT, INT, Formula, Op
from sumrule.compiler.program import Program
from sumrule.errors import SumruleError
from sumrule.limits import require_room

_CHUNK_ELEMENTS = 2**21  # Of the largest array, when rows are evaluated in NumPy.
_OPAQUE = (Kind.SCAN, Kind.CALL)
_MOST_IN_NUMPY = 6 * 10**7  # Operations.
_COMPILING_A_NODE = 2 * 10**5  # It takes as long as NumPy does for this many.
_MOST_NUMPY_CALLS = 8000
_PARTS, _WORTH_THREADS = 8, 2 * 10**7  # Instructions.
_WORTH_COMPILING = 200  # Calls of a scalar kernel.


def _parameter(builder: Builder, node: Node, frozen: bool) -> Stored:
    return Stored(builder.parameter(Buffer(FLOAT if node.type is FLOAT else INT), frozen), node.shape, node.type)


def _storage(node: Node) -> type:
    return np.float64 if node.type is FLOAT else np.int64


class Density:
    """A log density with its gradient. ``program`` has the signature ``(position, gradient) -> value``.

    Other variables are ``settings``: dense arrays of floats, which may be changed in place between calls.
    """

    def __init__(
        self,
        position: Node,
        log_density: Node,
        settings: Mapping[Node, Array] | None = None,
        with_gradient: bool = True,
    ) -> None:
        self.dim: int = position.size
        self.log_density, self._position, self._settings = log_density, position, settings or {}
        self._with_gradient = with_gradient
        faster = tabulated(gathered_late(checked_once([log_density])[0]))  # Its checks no longer name the right place.
        self.program = Program(self._function(faster), explains=False)

    def _function(self, log_density: Node) -> Function:
        builder = Builder("log_density", FLOAT)
        point, gradient = (_parameter(builder, self._position, frozen) for frozen in (True, False))
        gradient.fill(Scalars(builder, (), FLOAT, [0.0]))
        given = {node: Stored(builder.data(x), node.shape, FLOAT) for node, x in self._settings.items()}
        (value,) = lower(builder, [log_density], {self._position: point, **given})
        if self._with_gradient:
            differentiate(builder, {point.buffer: gradient.buffer}, value.at())
        builder.finish(value.at())
        return builder.function

    def _run(self, program: Program, position: Any) -> tuple[float, Floats]:
        point, gradient = np.ascontiguousarray(position, np.float64), np.empty(self.dim)
        if point.shape != (self.dim,):
            raise SumruleError(f"The position has shape {point.shape}, but the model has {self.dim} dimensions.")
        return program.run(point, gradient), gradient

    def __call__(self, position: Any) -> tuple[float, Floats]:
        """A rejected point gives -inf and a gradient of NaN. A fatal rule raises its error."""
        value, gradient = self._run(self.program, position)
        status = self.program.workspace.context.status
        if status < 0:
            raise self.broken_rule(position) or SumruleError("The run was stopped.")
        return value, np.full(self.dim, np.nan) if status else gradient

    def at_rows(self, positions: Floats) -> tuple[Floats, Floats]:
        """The values and gradients at positions of shape ``(..., dim)``."""
        values, gradients = np.empty(positions.shape[:-1]), np.empty(positions.shape)
        points, context = np.ascontiguousarray(positions), self.program.workspace.context
        entry, source, target = self.program.entry, points.ctypes.data, gradients.ctypes.data
        for row, index in enumerate(np.ndindex(values.shape)):
            context.status = 0
            values[index] = entry(context.address, source + 8 * self.dim * row, target + 8 * self.dim * row)
            if context.status:
                values[index], gradients[index] = self(points[index])
        return values, gradients

    @functools.cached_property
    def cost(self) -> float:
        """About how many instructions a call runs."""
        return instruction_count(self.program.function)

    @functools.cached_property
    def _explaining(self) -> Program:
        return Program(self._function(self.log_density), target=self.program.target)

    def broken_rule(self, position: Any) -> SumruleError | None:
        """Why a position is rejected, if a rule rejects it."""
        self._run(self._explaining, position)
        context = self._explaining.workspace.context
        return self._explaining.error(context) if context.status else None

    def show(self, stage: str) -> str:
        """The "graph", "kernel" or "llvm" stage as text."""
        if stage == "graph":
            return graph.show([self.log_density])
        return {"kernel": lambda: kernel.show(self.program.function), "llvm": lambda: self.program.assembly}[stage]()


def compile_density(position: Node, log_density: Node) -> Density:
    return Density(position, graph.cast(log_density, FLOAT))


class RowFunction:
    """``outputs`` as a function of ``inputs``, compiled as a loop over rows. All shapes are static."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.inputs, self.outputs = inputs, outputs
        builder = Builder("rows")
        count = builder.parameter(INT)
        sources = [_parameter(builder, node, frozen=True) for node in inputs]
        targets = [_parameter(builder, node, frozen=False) for node in outputs]
        with builder.loop(count) as row:

            def of_row(array: Stored) -> Stored:
                return Stored(builder.offset(array.buffer, row * math.prod(array.shape)), array.shape, array.type)

            views: list[View] = [Scalars.of(of_row(x)) if is_tiny(x.shape) else of_row(x) for x in sources]
            for target, view in zip(
                targets, lower(builder, outputs, dict(zip(inputs, views, strict=True))), strict=True
            ):
                of_row(target).fill(view)
        self.program = Program(builder.function)

    @functools.cached_property
    def _cost(self) -> float:
        return instruction_count(self.program.function) / UNKNOWN_TRIPS

    def rows(
        self, count: int, values: Sequence[Any], rng: "np.random.Generator | None" = None, threads: bool = True
    ) -> list[Array]:
        """For inputs stacked on a first axis of length ``count``. A caller with ``threads`` of its own needs none."""
        pairs = zip(values, self.inputs, strict=True)
        args: list[Array] = [np.ascontiguousarray(np.broadcast_to(x, (count, *n.shape)), _storage(n)) for x, n in pairs]  # type: ignore[arg-type]
        results: list[Array] = [np.empty((count, *node.shape), _storage(node)) for node in self.outputs]
        rng = rng or np.random.default_rng()
        if not threads or count < _PARTS or count * self._cost < _WORTH_THREADS:
            self.program(count, *args, *results, rng=rng)
        else:  # The parts are the same on any number of cores, and so are their random numbers.
            parts = zip(*(np.array_split(x, _PARTS) for x in (*args, *results)), strict=True)
            self.program.on_threads(
                list(zip([(len(part[0]), *part) for part in parts], rng.spawn(_PARTS), strict=True))
            )
        return [x.astype(bool) if node.type is BOOL else x for x, node in zip(results, self.outputs, strict=True)]

    def __call__(self, *values: Any, rng: "np.random.Generator | None" = None) -> list[Array]:
        return [result[0, ...] for result in self.rows(1, values, rng)]


def compile_function(inputs: Sequence[Node], outputs: Sequence[Node]) -> RowFunction:
    return RowFunction(inputs, outputs)


def evaluate_rows(
    outputs: Sequence[Node], rows: Mapping[Node, Any], rng: "np.random.Generator | None" = None
) -> list[Array]:
    """``outputs`` for each row of the variables' values, which are stacked on a first axis.

    A stream needs no rows. Array arithmetic runs in NumPy, unless there is so much of it that compiling pays.
    """
    outputs = graph.expand(outputs)
    count, given = _with_streams(outputs, rows)
    nodes = graph.unknown_nodes(outputs)
    most = max(_MOST_IN_NUMPY, _COMPILING_A_NODE * len(nodes))
    if count == 0 or not _suits_rows(nodes, count) or count * sum(map(own_operations, nodes)) > most:
        return compile_function(list(given), outputs).rows(count, list(given.values()), rng)
    try:
        return RowEvaluator(outputs, list(given))(list(map(np.asarray, given.values())), _CHUNK_ELEMENTS, rng)
    except SumruleError:  # The compiled form names the element as the user would.
        return compile_function(list(given), outputs).rows(count, list(given.values()), rng)


def evaluate_rows_or_nan(
    outputs: Sequence[Node], rows: Mapping[Node, Any], rng: "np.random.Generator"
) -> tuple[list[Array], list[SumruleError]]:
    """A row that a check rejects is NaN in every output, and gives its error. A fatal rule still raises."""
    count, given = _with_streams(outputs, rows)
    function = compile_function(list(given), graph.expand(outputs))
    results, errors = [np.full((count, *node.shape), np.nan) for node in outputs], []  # type: ignore[type-var]
    for row in range(count):
        try:
            for result, x in zip(results, function(*(x[row] for x in given.values()), rng=rng), strict=True):
                result[row] = x
        except SumruleError as error:
            if function.program.workspace.context.status <= 0:
                raise
            errors.append(error)
    return results, errors


def _with_streams(outputs: Sequence[Node], rows: Mapping[Node, Any]) -> tuple[int, dict[Node, Any]]:
    count = len(next(iter(rows.values())))
    size = sum(node.size for node in outputs)
    require_room(count * size, f"{count:,} draws of {size:,} values", "Ask for fewer draws, or for fewer values.")
    streams = {free for output in outputs for free in output.free} - rows.keys()
    return count, {**rows, **{stream: np.zeros(count) for stream in sorted(streams, key=lambda node: node.serial)}}


def suits_numpy(node: Node) -> bool:
    if node.kind in _OPAQUE and (node.kind is Kind.SCAN or node.attr[0].numpy is None):
        return False
    return node.sources is node.args  # Its shape is static.


def _suits_rows(nodes: Sequence[Node], count: int) -> bool:
    """Recurrences do too, if NumPy runs their steps in less time than it takes to compile them."""
    scans = {node: nodes_of_step(node) for node in nodes if node.kind is Kind.SCAN and graph.is_static(node.shape)}
    if not all(suits_numpy(node) or node in scans for node in itertools.chain(nodes, *scans.values())):
        return False
    chunks = 1 + count * max((node.size for node in nodes), default=0) // _CHUNK_ELEMENTS
    return bool(chunks * sum(scan.size * len(step) for scan, step in scans.items()) <= _MOST_NUMPY_CALLS)


def _run_call(node: Node, values: Sequence[Array]) -> tuple[Array, ...]:
    procedure, specs, batch = node.attr
    inputs = [graph.variable("operand", value.shape, arg.type) for arg, value in zip(node.args, values, strict=True)]
    # One variable more, so that a procedure without operands is not itself a constant.
    anchor = graph.variable("anchor", specs[0][0][:batch])
    anchored = graph.Procedure(
        procedure.name, lambda builder, args, results: procedure.emit(builder, args[1:], results)
    )
    ranks = [x.ndim - batch for x in (anchor, *inputs)]
    outputs = graph.call(anchored, [anchor, *inputs], [(shape[batch:], type) for shape, type in specs], ranks)
    return tuple(compile_function([anchor, *inputs], outputs)(0.0, *values))


HOOKS["call"] = _run_call


def scalar_op(function: Kernel[..., float] | CFunction, partials: Formula | None, name: str | None = None) -> Op:
    """An op from a function of floats that branches or iterates. It must end on any input, NaN and 0 included."""

    @functools.cache
    def loop(arity: int) -> RowFunction:
        inputs = [graph.variable("x") for _ in range(arity)]
        return compile_function(inputs, [op(*inputs)])

    calls = 0

    def on_arrays(*args: Any) -> Any:
        nonlocal calls
        arrays = np.broadcast_arrays(*(np.asarray(arg, np.float64) for arg in args))
        calls += arrays[0].size
        if isinstance(function, Kernel) and calls < _WORTH_COMPILING:
            with np.errstate(all="ignore"):
                values = np.array([function(*row) for row in zip(*(x.flat for x in arrays), strict=True)], np.float64)
        else:
            (values,) = loop(len(args)).rows(arrays[0].size, [x.ravel() for x in arrays])
        return values.reshape(arrays[0].shape)[()]

    default = function.python.__name__ if isinstance(function, Kernel) else function.name
    op = Op(name or default, on_arrays, partials, function=function)
    return op
