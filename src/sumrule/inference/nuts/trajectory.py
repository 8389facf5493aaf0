"""One transition: double a trajectory until it turns back, and draw a point from it. It never changes the tuning.

Subtrees stand on a stack and hold their points by reference, so no vector is ever copied.
"""

import math

from sumrule.compiler.foreign import numpy_function
from sumrule.compiler.kernel import Buffer, Floats, Record, kernel, whole_lanes
from sumrule.compiler.kernel.records import STOPPED
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.ops import FLOAT, INT
from sumrule.inference.nuts.dynamics import Point, System, kick, leapfrog
from sumrule.inference.nuts.refinement import LARGEST_ERROR, refine

uniform = numpy_function("random_standard_uniform", (), FLOAT)
fill_with_normals = numpy_function("random_standard_normal_fill", (INT, Buffer(FLOAT)), None)

DIVERGENT_ERROR = 1000.0
_LARGEST_LOG_WEIGHT = 600.0  # Only a chain still falling towards the typical set gains this much in one trajectory.


class Subtree(Record):
    first: Point  # In the order of integration.
    last: Point
    proposal: Point
    momentum: Floats  # The sum over its points: a leaf's own, or else ``storage``.
    storage: Floats
    weight: float


class Trajectory(Record):
    current: Point
    max_depth: int
    refines: bool
    points: list[Point]
    point_count: int
    spare: Point
    stack: list[Subtree]  # The whole trajectory so far is at the bottom.
    start_energy: float
    # What the last transition did.
    depth: int
    steps: int
    divergent: bool
    broken: bool  # Did it end at a step that a smaller one would have survived?
    moved: bool
    acceptance: float  # The mean of min(1, w) over the steps, where w is exp(-energy error).
    symmetric_acceptance: float  # The mean of 2 min(1, w) / (1 + w), which also counts errors of the other sign.


def points_needed(max_depth: int) -> int:
    return 3 * (max_depth + 1) + 2


@kernel
def release(path: Trajectory, point: Point) -> None:
    point.users -= 1
    if point.users == 0:
        point.next_spare = path.spare
        path.spare = point


@kernel
def make_leaf(tree: Subtree, point: Point, weight: float) -> None:
    tree.first, tree.last, tree.proposal = point, point, point
    tree.momentum, tree.weight = point.momentum, weight
    point.users += 3


@kernel
def begin(system: System, path: Trajectory) -> None:
    """Give the current point a fresh momentum, and make every other point spare."""
    start = path.current
    start.users = 1
    for k in range(path.point_count):
        point = path.points[k]
        if point is not start:
            point.users, point.next_spare = 0, path.spare
            path.spare = point
    fill_with_normals(system.context.generator, system.dim, start.momentum)
    kick(system, start, 0.0)
    path.start_energy = start.energy


@kernel
def turns(system: System, early: Subtree, late: Subtree) -> bool:
    """Add the momentum of ``late`` to that of ``early``, and say whether together they make a U-turn.

    As in Stan, each half is also tested with the nearest point of the other, for turns that the whole would hide.
    """
    start, end = 0.0, 0.0
    early_start, early_end, late_start, late_end = 0.0, 0.0, 0.0, 0.0
    for i in whole_lanes(system.size):
        first, last = early.first.momentum[i], late.last.momentum[i]
        early_and_next = early.momentum[i] + late.first.momentum[i]
        late_and_previous = late.momentum[i] + early.last.momentum[i]
        whole = early.momentum[i] + late.momentum[i]
        start += whole * first
        end += whole * last
        early_start += early_and_next * first
        early_end += early_and_next * late.first.momentum[i]
        late_start += late_and_previous * early.last.momentum[i]
        late_end += late_and_previous * last
        early.storage[i] = whole
    early.momentum = early.storage
    return min(start, end, early_start, early_end, late_start, late_end) <= 0.0


@kernel
def merge(system: System, path: Trajectory, level: int) -> bool:
    """Join the subtree above ``level`` to the one at it. Returns whether they make a U-turn."""
    early, late = path.stack[level], path.stack[level + 1]
    turned = turns(system, early, late)
    # At the bottom the new half is favoured, which moves the chain further.
    against = early.weight if level == 0 else early.weight + late.weight
    if uniform(system.context.generator) * against < late.weight:
        early.proposal, late.proposal = late.proposal, early.proposal
    release(path, late.proposal)
    release(path, late.first)
    release(path, early.last)
    early.last = late.last
    early.weight += late.weight
    return turned


@kernel
def add_leaf(system: System, path: Trajectory, level: int, step: float) -> bool:
    """Take one step beyond the subtree at ``level``, and stack it above. Returns whether the step is usable."""
    point = path.spare
    path.spare = point.next_spare
    start = path.stack[level].last
    leapfrog(system, start, point, step)
    whole = not path.refines or abs(point.energy - start.energy) <= LARGEST_ERROR
    reversible = True
    if not whole:
        reversible = refine(system, start, point, path.spare, step)
    if system.context.stop:
        system.context.status = STOPPED
    path.steps += 1
    path.broken = not reversible
    error = point.energy - path.start_energy
    if not -math.inf < error < DIVERGENT_ERROR:
        path.divergent, path.broken = True, error < math.inf  # No step is small enough to avoid a wall.
        return False
    weight = exp(min(-error, _LARGEST_LOG_WEIGHT))
    if whole:  # The step size is judged by what it does uncut.
        path.acceptance += min(weight, 1.0)
        path.symmetric_acceptance += 2.0 * min(weight, 1.0) / (1.0 + weight)
    make_leaf(path.stack[level + 1], point, weight)
    return reversible


@kernel
def grow(system: System, path: Trajectory, step: float) -> bool:
    """Stack a subtree as long as the trajectory so far. Returns False if it diverges or turns within itself."""
    level = 0
    for leaf in range(1 << path.depth):
        if not add_leaf(system, path, level, step):
            return False
        level += 1
        place = leaf
        while place % 2 == 1:  # Subtrees of equal size join, like the carries of binary counting.
            level -= 1
            if merge(system, path, level):
                return False
            place //= 2
    return True


@kernel
def transition(system: System, path: Trajectory, step_size: float) -> None:
    begin(system, path)
    whole = path.stack[0]
    make_leaf(whole, path.current, 1.0)
    path.depth, path.steps, path.divergent, path.broken = 0, 0, False, False
    path.acceptance, path.symmetric_acceptance = 0.0, 0.0
    step = step_size
    while path.depth < path.max_depth:
        if uniform(system.context.generator) < 0.5:
            step = -step
            whole.first, whole.last = whole.last, whole.first
        if not grow(system, path, step):
            break
        path.depth += 1
        if merge(system, path, 0):
            break
    path.acceptance /= path.steps
    path.symmetric_acceptance /= path.steps
    path.moved = whole.proposal is not path.current
    path.current = whole.proposal
