"""L-BFGS, uphill. It calls nothing: whoever drives it evaluates ``trial``, and tells it the result.

Its inverse Hessian starts from a diagonal that is itself updated (Gilbert and Lemaréchal 1989), as Pathfinder's is.
"""

import math

import numpy as np

from sumrule.compiler.kernel import Floats, Record, kernel, lanes
from sumrule.compiler.ops import sqrt
from sumrule.inference.turns import add, copy, dot

GOING, CONVERGED, STALLED = 0, 1, 2
_ROUNDING = 1e-15
_LONG_SUM = 100.0  # It may have so many times that rounding error.
_PATIENT_TRIALS, _MOST_TRIALS = 12, 40


class Search(Record):
    dim: int
    state: int
    tolerance: float  # On ``slope``, which is twice the rise that remains if the function is quadratic.
    iterations: int
    position: Floats
    gradient: Floats
    height: float
    direction: Floats  # The inverse Hessian times the gradient.
    slope: float  # Along it.
    # The line search: the point to evaluate, its step, and the steps known to be too short and too long.
    trial: Floats
    trial_gradient: Floats
    trials: int
    step: float
    short: float
    long: float
    # The inverse Hessian. Pair k, of a move and the fall in the gradient, is in row k % memory.
    diagonal: Floats
    memory: int
    pairs: int
    moves: Floats
    falls: Floats
    curvatures: Floats  # The product of each pair.
    shares: Floats


def new_search(start: Floats, diagonal: Floats, memory: int, tolerance: float) -> Search:
    dim = len(start)
    sizes = dict.fromkeys(("position", "gradient", "direction", "trial_gradient"), dim)
    sizes |= {"moves": memory * dim, "falls": memory * dim, "curvatures": memory, "shares": memory}
    arrays = {name: np.zeros(size) for name, size in sizes.items()}
    return Search(dim=dim, memory=memory, tolerance=tolerance, trial=start.copy(), diagonal=diagonal.copy(), **arrays)


@kernel
def _learn(search: Search) -> None:
    dim, diagonal = search.dim, search.diagonal
    curvature, steepness, length = 0.0, 0.0, 0.0
    for i in lanes(dim):
        move, fall = search.trial[i] - search.position[i], search.gradient[i] - search.trial_gradient[i]
        curvature += move * fall
        steepness += diagonal[i] * fall * fall
        length += move * move / diagonal[i]
    if 1e-12 * sqrt(steepness * length) < curvature < math.inf:
        row = search.pairs % search.memory
        search.curvatures[row], search.pairs = curvature, search.pairs + 1
        for j in lanes(dim):
            moved, fallen = search.trial[j] - search.position[j], search.gradient[j] - search.trial_gradient[j]
            search.moves[row * dim + j], search.falls[row * dim + j] = moved, fallen
            kept = max(1.0 - moved * moved / (length * diagonal[j]), 1e-8)
            diagonal[j] = curvature / (steepness * kept / diagonal[j] + fallen * fallen)


@kernel
def _aim(search: Search) -> None:
    """The two-loop recursion."""
    dim, direction, oldest = search.dim, search.direction, max(search.pairs - search.memory, 0)
    copy(dim, search.gradient, direction)
    for k in range(search.pairs - 1, oldest - 1, -1):
        row = k % search.memory
        search.shares[row] = dot(dim, search.moves[row * dim :], direction) / search.curvatures[row]
        add(dim, -search.shares[row], search.falls[row * dim :], direction)
    for i in lanes(dim):
        direction[i] *= search.diagonal[i]
    for k in range(oldest, search.pairs):
        place = k % search.memory
        back = dot(dim, search.falls[place * dim :], direction) / search.curvatures[place]
        add(dim, search.shares[place] - back, search.moves[place * dim :], direction)
    search.slope = dot(dim, direction, search.gradient)
    search.step = 1.0 if search.pairs > 0 else min(1.0, 1.0 / sqrt(search.slope))
    search.trials, search.short, search.long = 0, 0.0, math.inf


@kernel
def tell(search: Search, height: float) -> bool:
    """Take the height at ``trial``, whose gradient is in ``trial_gradient``. Returns whether the search moved there."""
    dim, step, before = search.dim, search.step, search.slope
    slope, noise = dot(dim, search.trial_gradient, search.direction), _ROUNDING * abs(search.height)
    first, shortfall = search.iterations == 0, search.height + step * before - height
    rises = height > -math.inf and abs(slope) < math.inf and (first or shortfall <= 0.9999 * step * before + noise)
    moved = rises and (first or slope <= 0.9 * before or search.trials >= _PATIENT_TRIALS)
    search.trials += 1
    if moved:
        if not first:
            _learn(search)
        copy(dim, search.trial, search.position)
        copy(dim, search.trial_gradient, search.gradient)
        search.height, search.iterations = height, search.iterations + 1
        _aim(search)
        if search.slope == 0.0 or (not first and max(search.slope, before) < search.tolerance + noise):
            search.state = CONVERGED
    elif not first and before < _LONG_SUM * noise:  # The rise that remains is too small to be seen.
        search.state = CONVERGED
    elif first or search.trials >= _MOST_TRIALS:
        search.state = STALLED
    elif rises:
        search.short, search.step = step, min(4.0 * step, 0.5 * (step + search.long))
    else:
        parabola = step * min(0.5, max(0.1, 0.5 * step * before / shortfall))
        search.long, search.step = step, 0.5 * (search.short + step) if search.short > 0.0 else parabola
    copy(dim, search.position, search.trial)
    add(dim, search.step, search.direction, search.trial)
    return moved
