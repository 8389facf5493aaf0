"""Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022): of the normals along a path of L-BFGS, the best by ELBO.

The inverse Hessian is factored in product form (Brodlie, Gourlay and Greenstadt 1973), so no QR is needed: each pair
multiplies its root by I - move turn', whose determinant is the pair's ``ratio``.
"""

import math
from collections.abc import Sequence

import numpy as np

from sumrule.compiler.kernel import Floats, Record, kernel, lanes, scratch
from sumrule.compiler.math.elementary import log
from sumrule.compiler.ops import sqrt
from sumrule.errors import InferenceError
from sumrule.inference.lbfgs import GOING, Search, new_search, tell
from sumrule.inference.proposals import LowRank, balanced_normals
from sumrule.inference.starts import Init, starting_points
from sumrule.inference.turns import Target, Task, add, copy, dot, finish, height_at
from sumrule.models import Model

_DRAWS, _MOST_ITERATIONS, _TOLERANCE = 16, 1000, 1e-8
_MEMORY = 12
_PATIENCE = 100  # Iterations without a better ELBO.


class _Normal(Record):
    centre: Floats
    scale: Floats
    rank: int
    moves: Floats  # The oldest first.
    turns: Floats
    elbo: float
    iteration: int


class _Path(Record):
    target: Target
    search: Search
    noise: Floats
    latest: _Normal
    best: _Normal


@kernel
def _factor(search: Search, normal: _Normal) -> float:
    """Returns the log of the root's determinant."""
    dim, rank = search.dim, min(search.pairs, search.memory)
    moves, turns, ratios, log_volume = normal.moves, normal.turns, scratch(search.memory), 0.0
    for i in lanes(dim):
        normal.centre[i], normal.scale[i] = search.position[i] + search.direction[i], sqrt(search.diagonal[i])
        log_volume += log(normal.scale[i])
    for k in range(rank):
        row, move, turn = (search.pairs - rank + k) % search.memory, moves[k * dim :], turns[k * dim :]
        copy(dim, search.moves[row * dim :], move)
        copy(dim, move, turn)  # It becomes the Hessian so far times the move.
        for j in range(k - 1, -1, -1):
            add(dim, dot(dim, turns[j * dim :], turn) / ratios[j], moves[j * dim :], turn)
        for i in lanes(dim):
            turn[i] /= search.diagonal[i]
        for j in range(k):
            add(dim, dot(dim, moves[j * dim :], turn) / ratios[j], turns[j * dim :], turn)
        curvature = search.curvatures[row]
        ratio = sqrt(dot(dim, move, turn) / curvature)
        for i in lanes(dim):
            turn[i] = (search.falls[row * dim + i] - turn[i] / ratio) / curvature
        ratios[k] = ratio
        log_volume += log(ratio)
    normal.rank, normal.iteration = rank, search.iterations
    return log_volume


@kernel
def _assess(path: _Path) -> None:
    dim, normal = path.search.dim, path.latest
    point, gradient = scratch(dim), scratch(dim)
    normal.elbo = _factor(path.search, normal)
    for draw in range(_DRAWS):
        for i in lanes(dim):
            point[i] = normal.scale[i] * path.noise[draw * dim + i]
        for k in range(normal.rank):
            add(dim, -dot(dim, normal.turns[k * dim :], point), normal.moves[k * dim :], point)
        add(dim, 1.0, normal.centre, point)
        normal.elbo += height_at(path.target, point, gradient) / _DRAWS
    if normal.elbo > path.best.elbo:
        path.latest, path.best = path.best, normal


@kernel
def _follow(path: _Path) -> bool:
    target, search = path.target, path.search
    while target.evaluations < target.limit:
        if tell(search, height_at(target, search.trial, search.trial_gradient)):
            _assess(path)
        if search.state != GOING or search.iterations >= min(_MOST_ITERATIONS, path.best.iteration + _PATIENCE):
            return False
    return True


def _shape(normal: _Normal, dim: int) -> LowRank:
    moves, turns = (rows.reshape(-1, dim)[: normal.rank] for rows in (normal.moves, normal.turns))
    mixing = np.eye(normal.rank) + np.tril(turns @ moves.T, -1)
    return LowRank(normal.centre, normal.scale, np.linalg.solve(mixing, turns), moves)


def fit(
    model: Model, init: Init, rngs: Sequence["np.random.Generator"], threads: int | None
) -> tuple[list[LowRank], int]:
    """A normal from each path that found one, and the count of gradients."""
    dim, tasks, normals = model.dim, [], []
    sizes = {"centre": dim, "scale": dim, "moves": _MEMORY * dim, "turns": _MEMORY * dim}
    for start, rng in zip(starting_points(model, init, rngs), rngs, strict=True):
        pair = [_Normal(elbo=-math.inf, **{name: np.zeros(size) for name, size in sizes.items()}) for _ in range(2)]
        task, search = Task(model.density, _follow, start), new_search(start, np.ones(dim), _MEMORY, _TOLERANCE)
        noise = balanced_normals(_DRAWS, dim, rng)
        task.state = _Path(target=task.target, search=search, noise=noise, latest=pair[0], best=pair[1])
        tasks.append(task)
        normals.append(pair)
    finish(tasks, threads)
    best = [max(pair, key=lambda normal: np.nan_to_num(normal.elbo, nan=-math.inf)) for pair in normals]
    if not (shapes := [_shape(normal, dim) for normal in best if math.isfinite(normal.elbo)]):
        raise InferenceError(
            "Pathfinder cannot serve: the model rules out some draws of every normal along its paths.",
            hint='Declare the limits of each unknown, or use method="nuts".',
        )
    return shapes, sum(task.target.evaluations for task in tasks)
