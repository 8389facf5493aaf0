"""The Python side of one chain: its memory, and its turns on a thread."""

import time
from typing import Any

import numpy as np

from sumrule.compiler.kernel import LANE_MULTIPLE, Floats, aligned_zeros
from sumrule.compiler.kernel.records import OUT_OF_MEMORY, STOPPED
from sumrule.compiler.native import Density
from sumrule.compiler.program import Workspace, compiled
from sumrule.errors import InferenceError
from sumrule.inference.nuts import adaptation
from sumrule.inference.nuts.adaptation import Moments, Scales, StepSize
from sumrule.inference.nuts.chain import Chain, advance
from sumrule.inference.nuts.dynamics import Metric, Point, System
from sumrule.inference.nuts.metric import Fitted
from sumrule.inference.nuts.trajectory import Subtree, Trajectory, points_needed

_TURN_SECONDS = 0.01
_FIRST_GAIN, _LATER_GAIN = 20.0, 6.0  # Once the metric holds still, a lower gain leaves less noise in the step size.


class Runner:
    def __init__(
        self, density: Density, start: Floats, rng: "np.random.Generator", adapts: bool, target: float, max_depth: int
    ) -> None:
        self.density, self.rng, self.until, self._budget = density, rng, 0, 64
        self._advance = compiled(advance).entry
        self.workspace = Workspace(density.program)
        self.context = self.workspace.context
        self.context.generator = rng.bit_generator.ctypes.bit_generator.value
        dim, count = density.dim, points_needed(max_depth)
        size = -(-dim // LANE_MULTIPLE) * LANE_MULTIPLE
        total = 4 * count + max_depth + 12
        self._vectors = iter(aligned_zeros(total * size).reshape(total, size))

        self.points = [self._record(Point, "position", "gradient", "force", "momentum") for _ in range(count)]
        first = self.points[0]
        self.metric = self._record(Metric, "scale")
        stack = [self._record(Subtree, "storage") for _ in range(max_depth + 2)]
        sums = ("position_mean", "position_squares", "gradient_mean", "gradient_squares")
        windows = {name: self._record(Moments, *sums) for name in ("older", "younger")}
        self.chain = Chain(
            system=self._record(
                System, "buffer", dim=dim, size=size, density=density.program, context=self.context, metric=self.metric
            ),
            path=Trajectory(current=first, max_depth=max_depth, points=self.points, point_count=count, stack=stack),
            step=StepSize(target=target, size=0.1, gain=_FIRST_GAIN),
            scales=Scales(**windows, learning=True),
            search=True,
            warming=True,
            thinning=1,
        )
        self.move_to(start)
        steepness = np.where(first.gradient[:dim] == 0, 1.0, np.abs(first.gradient[:dim]))
        guess = np.clip(steepness**-0.5, adaptation.SMALLEST_SCALE, adaptation.LARGEST_SCALE)
        self.metric.scale[:dim] = guess if adapts else 1.0

    def move_to(self, position: Floats) -> None:
        point, dim = self.points[0], self.density.dim
        point.position[:dim] = position
        point.log_density, point.gradient[:dim] = self.density(position)
        self.chain.path.current = point

    def use(self, fitted: Fitted) -> None:
        """Take this metric in place of the chain's own, and find a step size for it."""
        chain, (rank, dim) = self.chain, fitted.directions.shape
        directions = aligned_zeros(rank * chain.system.size)
        directions.reshape(rank, chain.system.size)[:, :dim] = fitted.directions
        self.metric.scale[:dim] = fitted.scale
        self.metric.rank, self.metric.directions, self.metric.stretch = rank, directions, np.sqrt(fitted.variances) - 1
        chain.scales.learning, chain.search = False, True
        chain.step.size, chain.step.gain = np.exp(chain.step.log_average), _LATER_GAIN

    def _record(self, kind: type, *vectors: str, **values: Any) -> Any:
        return kind(**{name: next(self._vectors) for name in vectors}, **values)

    def write_to(self, positions: Floats, stats: Floats, gradients: Floats | None = None) -> None:
        """The coming draws fill these arrays."""
        chain = self.chain
        chain.first_row, chain.positions, chain.stats = chain.draw, positions, stats
        if gradients is not None:
            chain.gradients = gradients

    def take_turn(self) -> bool:
        began = time.perf_counter()
        self._advance(self.context.address, self.chain.address, self.until, self._budget)
        if time.perf_counter() - began < _TURN_SECONDS:  # The length of a turn has no effect on the draws.
            self._budget = min(4 * self._budget, 2**30)
        if self.context.status == OUT_OF_MEMORY:
            self.workspace.grow()
        elif self.context.status not in (0, STOPPED):
            position = self.chain.system.buffer[: self.density.dim]
            raise self.density.broken_rule(position) or InferenceError("The model's code failed during sampling.")
        return self.chain.draw < self.until and not self.context.stop

    def stop(self) -> None:
        self.context.stop = True
