"""A log density at many points at once, without its gradient."""

import functools
import math
from collections.abc import Callable

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.cost import operations
from sumrule.compiler.graph.evaluate import evaluator
from sumrule.compiler.kernel import Context, Floats, Record, kernel
from sumrule.compiler.kernel.records import OUT_OF_MEMORY
from sumrule.compiler.program import Workspace, compiled
from sumrule.errors import SumruleError
from sumrule.models import Model

_WORTH_COMPILING = 2e7  # Operations: NumPy does so many in the time that compiling takes.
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


class BatchDensity:
    """Maps (point, coordinate) to each point's log density, which is -inf where a check rejects the point.

    It runs in NumPy until that has cost as much as compiling would. NaN and +inf are passed on.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.cost, self.evaluations = model, operations([model.total]), 0
        self._nodes = [node for node in graph.walk([model.total], lambda node: bool(node.free)) if node.free]
        self._in_numpy = all(native.suits_numpy(node) and not _is_needed_check(node) for node in self._nodes)

    def __call__(self, points: Array) -> Array:
        self.evaluations += len(points)
        if self._in_numpy and self.evaluations * self.cost < _WORTH_COMPILING:
            try:
                return self._with_numpy(points)
            except (SumruleError, np.linalg.LinAlgError):  # A procedure objects to some point, and does not say which.
                self._in_numpy = False
        return self._natively(np.ascontiguousarray(points, float))

    @functools.cached_property
    def _stacked(self) -> tuple[Node, Node, Callable[..., list[Array]], int]:
        """The density of any number of points, with each check made a mask."""
        checks = [node for node in self._nodes if node.kind is Kind.REQUIRE]
        parts = [self.model.total, *(graph.all_of(check.args[1]) for check in checks)]
        while checks:  # The outermost go first, and uncover others.
            parts = graph.substitute(parts, {x: graph.broadcast_to(x.args[0], x.shape) for x in checks})
            checks = [x for x in graph.walk(parts, lambda node: bool(node.free)) if x.kind is Kind.REQUIRE and x.free]
        masked = ops.where(functools.reduce(ops.logical_and, parts[1:], graph.constant(True)), parts[0], -math.inf)
        count = graph.variable("count", (), ops.INT)
        rows = graph.variable("points", (count, self.model.dim))
        chunk = max(_ELEMENTS_AT_ONCE // max([1, *(node.size for node in self._nodes)]), 16)
        return count, rows, evaluator(graph.vectorize([masked], {self.model.q: rows}, count), [count, rows]), chunk

    def _with_numpy(self, points: Array) -> Array:
        count, rows, total, chunk = self._stacked
        heights = np.empty(len(points))
        for start in range(0, len(points), chunk):
            part = points[start : start + chunk]
            (heights[start : start + chunk],) = total({count: len(part), rows: part})
        return heights

    @functools.cached_property
    def _compiled(self) -> tuple[native.Density, Workspace, _Batch]:
        density = native.Density(self.model.q, self.model.total, with_gradient=False)
        workspace, dim = Workspace(density.program), self.model.dim
        batch = _Batch(density=density.program, context=workspace.context, dim=dim, unused=np.empty(dim))
        return density, workspace, batch

    def _natively(self, points: Array) -> Array:
        (density, workspace, batch), heights, done = self._compiled, np.empty(len(points)), 0
        while done < len(points):
            until = min(done + 1 + int(_WORTH_COMPILING) // (self.cost + 1), len(points))  # Python then sees Ctrl-C.
            done = compiled(_evaluate).run(batch, done, until, points, heights, workspace=workspace)
            if workspace.context.status == OUT_OF_MEMORY:
                workspace.grow()
            elif workspace.context.status:
                raise density.broken_rule(points[done]) or SumruleError("The run was stopped.")
        return heights


def _is_needed_check(node: Node) -> bool:
    """Without it an index could be out of range, or the run would not end where it must."""
    return node.kind is Kind.REQUIRE and (node.attr.fatal or node.type is not ops.FLOAT)
