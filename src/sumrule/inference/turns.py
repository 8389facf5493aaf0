"""Machine code that calls a density through a pointer, run in short turns so that Ctrl-C can stop it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.kernel import Context, Floats, Kernel, Record, kernel, lanes
from sumrule.compiler.kernel.records import OUT_OF_MEMORY, STOPPED
from sumrule.compiler.native import Density
from sumrule.compiler.program import Workspace, compiled
from sumrule.errors import InferenceError
from sumrule.inference.scheduling import run_all
from sumrule.threads import usable_cores

_TURN_SECONDS = 0.01
_FIRST_TURN = 10**7  # Instructions.
_CALL = 200  # Instructions that go with a call of the density.


class Target(Record):
    dim: int
    density: Callable[[Floats, Floats], float]
    context: Context
    evaluations: int
    limit: int  # The turn ends when ``evaluations`` reaches it.
    fault: Floats  # Where a fatal rule was broken.


@kernel
def copy(count: int, source: Floats, result: Floats) -> None:
    for i in lanes(count):
        result[i] = source[i]


@kernel
def dot(count: int, a: Floats, b: Floats) -> float:
    total = 0.0
    for i in lanes(count):
        total += a[i] * b[i]
    return total


@kernel
def add(count: int, amount: float, source: Floats, result: Floats) -> None:
    for i in lanes(count):
        result[i] += amount * source[i]


@kernel
def add_product(count: int, amount: float, matrix: Floats, vector: Floats, result: Floats) -> None:
    """Adds ``amount * vector @ matrix``."""
    for row in range(count):
        add(count, amount * vector[row], matrix[row * count :], result)


@kernel
def height_at(target: Target, position: Floats, gradient: Floats) -> float:
    """The log density, which is -inf unless it is finite and no rule rejects the point."""
    context = target.context
    target.evaluations += 1
    if context.status < 0:
        return -math.inf
    height = target.density(position, gradient)
    if context.status < 0:  # The turn ends, and Python will ask why.
        copy(target.dim, position, target.fault)
        target.limit = 0
    elif context.status == 0 and abs(height) < math.inf:
        return height
    else:
        context.status = 0
    return -math.inf


class Task:
    """A job for ``run_all``. Its ``work(state)`` goes on until ``target.limit``, and returns whether more remains."""

    state: Any

    def __init__(
        self, density: Density, work: Kernel[..., bool], near: Floats, rng: "np.random.Generator | None" = None
    ) -> None:
        self.density, self.rng, self.workspace = density, rng, Workspace(density.program)
        self.context, self._work = self.workspace.context, compiled(work).entry
        self._budget = 1 + int(_FIRST_TURN / (density.cost + _CALL))
        fault = np.empty(density.dim)
        self.target = Target(dim=density.dim, density=density.program, context=self.context, fault=fault)
        density.program.run(np.ascontiguousarray(near), fault, workspace=self.workspace)  # It grows to what is needed.
        self.context.status = 0
        if rng is not None:
            self.context.generator = rng.bit_generator.ctypes.bit_generator.value

    def take_turn(self) -> bool:
        began, self.target.limit = time.perf_counter(), self.target.evaluations + self._budget
        more = self._work(self.context.address, self.state.address)
        if time.perf_counter() - began < _TURN_SECONDS:  # The length of a turn has no effect on the result.
            self._budget = min(4 * self._budget, 2**24)
        self.check()
        return bool(more) and not self.context.stop

    def check(self) -> None:
        if self.context.status == OUT_OF_MEMORY:
            self.workspace.grow()
        elif self.context.status not in (0, STOPPED):
            raise self.density.broken_rule(self.target.fault) or InferenceError("The model's code failed.")

    def stop(self) -> None:
        self.context.stop = True


def finish(tasks: Sequence[Task], threads: int | None = None, tick: Callable[[], None] = lambda: None) -> None:
    if len(tasks) == 1 and not tasks[0].density.program.polls:  # Its turns are sure to end, so it needs no thread.
        while tasks[0].take_turn():
            tick()
    else:
        run_all(tasks, threads or usable_cores(), tick)


def streams(seed: int, count: int, purpose: int = 0) -> list["np.random.Generator"]:
    sequences = np.random.SeedSequence(seed, spawn_key=[2**30 + purpose]).spawn(count)
    return [np.random.Generator(np.random.SFC64(sequence)) for sequence in sequences]
