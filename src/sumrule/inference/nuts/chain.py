"""One chain: its state, and the machine code that advances it. It can pause after any draw."""

import math

from sumrule.compiler.kernel import Floats, Record, kernel, lanes
from sumrule.inference.nuts.adaptation import Scales, StepSize, learn_scales, restart, tune
from sumrule.inference.nuts.dynamics import System, leapfrog
from sumrule.inference.nuts.trajectory import Trajectory, begin, transition, uniform

STATS = ("log_density", "acceptance", "step_size", "depth", "steps", "divergent", "energy")
_STAT_COUNT = len(STATS)
_FAR_ENOUGH = 4  # A divergent trajectory still teaches the metric if it took more steps than this.


class Chain(Record):
    system: System
    path: Trajectory
    step: StepSize
    scales: Scales
    search: bool  # Should the step size be found afresh before the next draw?
    draw: int
    warming: bool
    thinning: int  # Transitions a draw.
    # Where draws go: one row each, counted from ``first_row``.
    first_row: int
    positions: Floats
    gradients: Floats  # In warm-up only.
    stats: Floats


@kernel
def find_step_size(system: System, path: Trajectory, guess: float) -> float:
    """Double or halve until the acceptance of a single step crosses 0.8."""
    begin(system, path)
    size, factor = guess, 0.0
    for _ in range(100):
        leapfrog(system, path.current, path.spare, size)
        accepted = path.start_energy - path.spare.energy > math.log(0.8)
        wanted = 2.0 if accepted else 0.5
        if factor * wanted == 1.0 or size > 1e5:
            break
        factor = wanted
        size *= factor
    return size


@kernel
def adapt(chain: Chain) -> None:
    path, scales = chain.path, chain.scales
    later = -0.5 if path.broken and path.refines else path.symmetric_acceptance  # Few trajectories should break off.
    tune(chain.step, path.acceptance if scales.learning else later)
    if scales.learning and path.moved and (not path.divergent or path.steps > _FAR_ENOUGH):
        learn_scales(chain.system, scales, path.current)
        chain.search = scales.older.count == 3  # The first fitted scales can differ greatly from the guess.


@kernel
def record(chain: Chain, step_size: float, steps: int, divergent: bool) -> None:
    path, dim, row = chain.path, chain.system.dim, chain.draw - chain.first_row
    point = path.current
    for i in lanes(dim):
        chain.positions[row * dim + i] = point.position[i]
    for i in lanes(dim if chain.warming else 0):
        chain.gradients[row * dim + i] = point.gradient[i]
    stats = chain.stats[row * _STAT_COUNT :]
    stats[0], stats[1], stats[2], stats[3] = point.log_density, path.acceptance, step_size, path.depth
    stats[4], stats[5], stats[6] = steps, divergent, point.energy


@kernel
def advance(chain: Chain, until: int, budget: int) -> None:
    """Draw until the count reaches ``until``, or about ``budget`` gradients are spent."""
    system = chain.system
    limit = system.gradients + budget
    while chain.draw < until and system.gradients < limit:
        if chain.search:
            restart(chain.step, find_step_size(system, chain.path, chain.step.size))
            chain.search = False
        step_size, steps, divergent = 0.0, 0, False
        for _ in range(chain.thinning):
            # Jitter keeps a trajectory's length from resonating with the posterior's own periods.
            step_size = chain.step.size * (0.9 + 0.2 * uniform(system.context.generator))
            transition(system, chain.path, step_size)
            steps, divergent = steps + chain.path.steps, divergent or chain.path.divergent
        record(chain, step_size, steps, divergent)
        if chain.warming:
            adapt(chain)
        chain.draw += 1
