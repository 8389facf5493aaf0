"""A log density at many points at once, without its gradient."""

import functools
import math
from collections.abc import Callable

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.cost import operations
from sumrule.compiler.graph.rows import RowEvaluator
from sumrule.compiler.kernel import Context, Floats, Record, kernel
from sumrule.compiler.program import Workspace, compiled
from sumrule.errors import SumruleError
from sumrule.inference.scheduling import run_all
from sumrule.models import Model
from sumrule.threads import usable_cores

_WORTH_COMPILING = 1.5e7  # Operations: NumPy does so many in the time that compiling takes.
_WORTH_RECOMPILING = 5e7  # Instructions, of which leaving out the gradient saves about half.
_WORTH_THREADS = 10**7
_A_TURN = 10**8  # Between turns, Python sees Ctrl-C.
_ELEMENTS_AT_ONCE = 2**16  # Of the largest array, so that it stays in the cache.


class _Batch(Record):
    density: Callable[[Floats, Floats], float]
    context: Context
    dim: int
    unused: Floats


@kernel
def _evaluate(batch: _Batch, start: int, count: int, points: Floats, heights: Floats) -> int:
    """Gives the row at which it had to stop."""
    for row in range(start, count):
        heights[row] = batch.density(points[row * batch.dim :], batch.unused)
        if batch.context.status < 0:
            return row
        if batch.context.status > 0:
            heights[row] = -math.inf
            batch.context.status = 0
    return count


def for_values(model: Model, count: int) -> native.Density:
    """For a method that has compiled the gradient: code without it, if that repays compiling at so many points."""
    return model.density_without_gradient if count * model.density.cost > _WORTH_RECOMPILING else model.density


class BatchDensity:
    """Maps (point, coordinate) to each point's log density, which is -inf where a check rejects the point.

    It runs in NumPy unless the points that are ``expected``, or those so far, cost more that way than compiling does.
    A ``density`` that is already compiled is used at once. NaN and +inf are passed on.
    """

    def __init__(
        self, model: Model, expected: int = 0, threads: int | None = None, density: native.Density | None = None
    ) -> None:
        self.model, self.evaluations = model, 0
        self.cost = operations([model.total]) if density is None else int(density.cost)
        self.expected, self.threads, self._shares = expected, threads or usable_cores(), list[_Share]()
        if density is not None:
            self._density = density
        self._in_numpy = not density and all(
            native.suits_numpy(node) and not _is_needed_check(node) for node in self._nodes
        )

    def __call__(self, points: Array) -> Array:
        self.evaluations += len(points)
        if self._in_numpy and max(self.evaluations, self.expected) * self.cost < _WORTH_COMPILING:
            try:
                return self._evaluator([points], _ELEMENTS_AT_ONCE)[0]
            except (SumruleError, np.linalg.LinAlgError):  # A procedure objects to some point, and does not say which.
                self._in_numpy = False
        return self._natively(np.ascontiguousarray(points, float))

    @functools.cached_property
    def _nodes(self) -> list[Node]:
        return graph.unknown_nodes([self.model.total])

    @functools.cached_property
    def _evaluator(self) -> RowEvaluator:
        return RowEvaluator([self.model.total], [self.model.q], rejected=-math.inf)

    @functools.cached_property
    def _density(self) -> native.Density:
        return self.model.density_without_gradient

    def _natively(self, points: Array) -> Array:
        heights, count = np.empty(len(points)), self.threads if len(points) * self.cost > _WORTH_THREADS else 1
        self._shares += [_Share(self._density, self.cost) for _ in range(count - len(self._shares))]
        for share, *parts in zip(self._shares, *(np.array_split(x, count) for x in (points, heights)), strict=False):
            share.begin(*parts)
        if count > 1:
            run_all(self._shares, count, lambda: None)
        while count == 1 and self._shares[0].take_turn():
            pass
        return heights


class _Share:
    """One thread's part of a batch."""

    def __init__(self, density: native.Density, cost: int) -> None:
        self.density, self.workspace, self.turn = density, Workspace(density.program), 1 + _A_TURN // (cost + 1)
        self.context, self._program = self.workspace.context, compiled(_evaluate)
        self.batch = _Batch(
            density=density.program, context=self.context, dim=density.dim, unused=np.empty(density.dim)
        )

    def begin(self, points: Array, heights: Array) -> None:
        self.points, self.heights, self.done, self.context.stop = points, heights, 0, False

    def take_turn(self) -> bool:
        until, arrays = min(self.done + self.turn, len(self.points)), (self.points, self.heights)
        self.done = self._program.run(self.batch, self.done, until, *arrays, workspace=self.workspace)
        if self.context.status and not self.context.stop:
            raise self.density.broken_rule(self.points[self.done]) or SumruleError("The run was stopped.")
        return self.done < len(self.points) and not self.context.stop

    def stop(self) -> None:
        self.context.stop = True


def _is_needed_check(node: Node) -> bool:
    """Without it an index could be out of range, or the run would not end where it must."""
    return node.kind is Kind.REQUIRE and (node.attr.fatal or node.type is not ops.FLOAT)
