"""Arrays with a value for each row and draw, made a block of rows at a time so that none is ever held whole."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.posterior.cubature import reads
from sumrule.threads import map_on_threads
from sumrule.workflow.sections import Section

if TYPE_CHECKING:
    from sumrule.workflow.simulated import SimulatedSource

VALUES_AT_ONCE = 2**20  # So many take NumPy less time than compiling would.
_CACHE_SHARE = 4  # Beyond that, a block is smaller by this factor, to stay in the cache.

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The first item runs alone, and so compiles and caches what all need."""
    first, *rest = items
    return [function(first), *map_on_threads(function, rest, 1)]


class Blocks:
    """``length`` rows in ``count`` blocks of ``size``, the last of which overlaps the one before.

    A block has its own random stream, so its draws are the same whenever, and for whatever, they are made.
    """

    def __init__(self, source: "SimulatedSource", length: int, row_size: int) -> None:
        self.source, self.length, self.draws = source, length, math.prod(source.shape)
        values = length * row_size * self.draws
        wanted = 1 if values <= VALUES_AT_ONCE else min(-(-values * _CACHE_SHARE // VALUES_AT_ONCE), length)
        self.size = -(-length // wanted)
        self.count = -(-length // self.size) if length else 1
        self._start = graph.variable("start", (), ops.INT, 0, length - self.size)
        self._section = Section(self._start, self.size)
        steps = [step for step in source.plan.steps if step.family and self.count > 1]
        steps = [step for step in steps if step.family and step.variables[0].ndim > len(step.family.event_shape)]
        self._steps = {
            graph.variable(x.attr.name, (self.size, *x.shape[1:]), x.type, *graph.bounds(x)): step
            for step in steps
            if (x := step.variables[0]).shape[0] == length
        }
        self.parts = {step.variables[0]: part for part, step in self._steps.items()}
        self._compiled = functools.cache(lambda nodes: native.compile_function(_read(nodes), nodes))
        self._draw_of = functools.cache(self._drawing)

    def start(self, block: int) -> int:
        return min(block * self.size, self.length - self.size)

    def cut(self, node: Node) -> Node:
        return node if self.count == 1 else self._on_parts([self._section.of(node)])[0]

    def cut_family(self, family: Distribution, ndim: int) -> Distribution:
        """Of a distribution of values with ``ndim`` axes."""
        if self.count == 1:
            return family
        family = self._section.of_family(family, 0, ndim - len(family.event_shape))
        return family.on(self._on_parts(family.nodes()))

    def _on_parts(self, nodes: Sequence[Node]) -> list[Node]:
        return graph.substitute(nodes, {self._section.of(whole): part for whole, part in self.parts.items()})

    def _drawing(self, part: Node) -> Node:
        family: Any = self._steps[part].family
        return self.cut_family(family, part.ndim).random(self.source.plan.stream, part.shape)

    def inputs(self, nodes: Sequence[Node], block: int) -> dict[Node, Array]:
        """The draws of all that cut nodes read."""
        return {x: self._input(x, block) for x in _read(nodes) or [self.source.plan.stream]}

    def _input(self, variable: Node, block: int) -> Array:
        if variable is self._start:
            return np.full(self.draws, self.start(block))
        if variable in self._steps:
            return self.evaluate([variable], block)[0]
        return self.source.values(variable)

    def evaluate(self, nodes: Sequence[Node], block: int, rng: "np.random.Generator | None" = None) -> list[Array]:
        """Cut nodes, with the draws along a first axis."""
        if nodes[0] in self._steps and nodes[0] not in reads(nodes[1:]):  # One pass, which shares their work.
            nodes, rng = [self._draw_of(nodes[0]), *nodes[1:]], self.source.rng(self._steps[nodes[0]], block)
        inputs = self.inputs(nodes, block)
        if all(node in inputs for node in nodes):
            return [inputs[node] for node in nodes]
        if self.count == 1:
            return native.evaluate_rows(nodes, inputs, rng)
        function = self._compiled(tuple(nodes))
        return function.rows(self.draws, [inputs[x] for x in function.inputs], rng, threads=False)

    def whole(self, cut: Node) -> Array:
        if self.count == 1:
            return self.evaluate([cut], 0)[0]
        result: Array = np.empty((self.draws, self.length, *cut.shape[1:]), cut.type.value)

        def fill(block: int) -> None:
            first = block * self.size
            result[:, first : first + self.size] = self.evaluate([cut], block)[0][:, first - self.start(block) :]

        in_threads(fill, range(self.count))
        return result


def _read(nodes: Iterable[Node]) -> list[Node]:
    return sorted(reads(nodes), key=lambda node: node.serial)


def _is_made(node: Node) -> bool:
    return bool(node.free) and graph.is_static(node.shape)


def at_each_draw(
    nodes: Sequence[Node],
    rows: Mapping[Node, Array],
    count: int,
    rng: Callable[[int], "np.random.Generator"],
    reduce: Callable[[list[Array]], Result],
    threads: bool = True,
) -> list[Result]:
    """``reduce`` of the nodes' values at each batch of draws. A variable that is not in ``rows`` is a stream."""
    inputs = _read(nodes) or [graph.variable("stream")]
    sizes = [node.size for node in graph.walk(nodes, lambda node: bool(node.free)) if _is_made(node)]
    length = max(1, VALUES_AT_ONCE // max([1, *sizes]))
    function = native.compile_function(inputs, nodes) if length < count else None

    def of_batch(start: int) -> Result:
        size = min(length, count - start)
        values = [rows[x][start : start + size] if x in rows else np.zeros(size) for x in inputs]
        if function:
            return reduce(function.rows(size, values, rng(start), threads=False))
        return reduce(native.evaluate_rows(nodes, dict(zip(inputs, values, strict=True)), rng(start)))

    starts = range(0, count, length)
    return in_threads(of_batch, starts) if threads else list(map(of_batch, starts))
