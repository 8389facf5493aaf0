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
from sumrule.inference.nuts.trajectory import Subtree, Trajectory, points_needed

_TURN_SECONDS = 0.01


class Runner:
    def __init__(
        self, density: Density, start: Floats, rng: "np.random.Generator", warmup: int, target: float, max_depth: int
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
        first.position[:dim] = start
        first.log_density, first.gradient[:dim] = density(start)
        self.metric = self._record(Metric, "scale")
        steepness = np.where(first.gradient[:dim] == 0, 1.0, np.abs(first.gradient[:dim]))
        guess = np.clip(steepness**-0.5, adaptation.SMALLEST_SCALE, adaptation.LARGEST_SCALE)
        self.metric.scale[:dim] = guess if warmup else 1.0

        stack = [self._record(Subtree, "storage") for _ in range(max_depth + 2)]
        sums = ("position_mean", "position_squares", "gradient_mean", "gradient_squares")
        windows = {name: self._record(Moments, *sums) for name in ("older", "younger")}
        self.chain = Chain(
            system=self._record(
                System, "buffer", dim=dim, size=size, density=density.program, context=self.context, metric=self.metric
            ),
            path=Trajectory(current=first, max_depth=max_depth, points=self.points, point_count=count, stack=stack),
            step=StepSize(target=target, size=0.1),
            scales=Scales(
                **windows, window=adaptation.FIRST_WINDOW, early_until=int(0.3 * warmup), until=int(0.85 * warmup)
            ),
            search=True,
            warmup=warmup,
        )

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
