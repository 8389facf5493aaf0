"""Random-walk Metropolis. In warm-up it learns the covariance of its steps, and their size (Haario et al. 2001)."""

import contextlib
import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.compiler.kernel import Floats, Record, kernel, scratch
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.ops import sqrt
from sumrule.errors import InferenceError
from sumrule.inference.chains import Chains
from sumrule.inference.nuts.trajectory import fill_with_normals, uniform
from sumrule.inference.proposals import Dense
from sumrule.inference.scheduling import progress_bar
from sumrule.inference.starts import Init, starting_points
from sumrule.inference.turns import Target, Task, add_product, copy, finish, height_at, streams
from sumrule.models import Model

_WARMUP = 1000
_WINDOWS = np.cumsum([0, *[3] * 8, *[6] * 4, 14, 28, 10])  # In percent. The last tunes only the size.
_SHORTEST = 10
_STEPS_A_DIMENSION = 4  # A draw, which makes draws nearly independent on a normal posterior.
_STATS = ("log_density", "acceptance", "step_size")


class _Walk(Record):
    target: Target
    position: Floats
    height: float
    root: Floats
    size: float
    wanted: float  # The acceptance rate to tune for, or 0.
    thinning: int
    row: int
    count: int
    positions: Floats
    stats: Floats


@kernel
def _walk(walk: _Walk) -> bool:
    target, dim, generator = walk.target, walk.target.dim, walk.target.context.generator
    noise, trial, gradient = scratch(dim), scratch(dim), scratch(dim)
    while walk.row < walk.count and target.evaluations < target.limit:
        accepted = 0.0
        for step in range(walk.thinning):
            fill_with_normals(generator, dim, noise)
            copy(dim, walk.position, trial)
            add_product(dim, walk.size, walk.root, noise, trial)
            height = height_at(target, trial, gradient)
            chance = exp(min(height - walk.height, 0.0))
            if uniform(generator) < chance:
                copy(dim, trial, walk.position)
                walk.height, accepted = height, accepted + 1.0
            if walk.wanted > 0.0:
                walk.size *= exp((chance - walk.wanted) / sqrt(walk.row * walk.thinning + step + 1.0))
        copy(dim, walk.position, walk.positions[walk.row * dim :])
        stats = walk.stats[3 * walk.row :]
        stats[0], stats[1], stats[2] = walk.height, accepted / walk.thinning, walk.size
        walk.row += 1
    return walk.row < walk.count


def _fixed_scales(proposal_scale: Any, dim: int) -> Array:
    with contextlib.suppress(TypeError, ValueError):
        scales = np.broadcast_to(np.asarray(proposal_scale, float), dim)
        if ((scales > 0) & (scales < math.inf)).all():
            return scales
    rule = f"a positive number, or one for each of the {dim} dimensions"
    raise InferenceError(f"proposal_scale must be {rule}, but is {proposal_scale!r:.60}.")


def sample(
    model: Model,
    *,
    chains: int,
    draws: int,
    seed: int,
    progress: bool,
    init: Init = None,
    warmup: int | None = None,
    proposal_scale: Any = None,
    keep_warmup: bool = False,
    threads: int | None = None,
) -> Chains:
    """With a ``proposal_scale`` nothing adapts, and every step is a draw. Ctrl-C returns the draws so far."""
    dim, adapts, rngs = model.dim, proposal_scale is None, streams(seed, chains)
    warmup, thinning = _WARMUP if warmup is None else warmup, _STEPS_A_DIMENSION * dim if adapts else 1
    shape = Dense(np.zeros(dim), np.eye(dim) if adapts else np.diag(_fixed_scales(proposal_scale, dim)))
    best_size, wanted = 2.38 / math.sqrt(dim) if adapts else 1.0, 0.234 + 0.206 / dim if adapts else 0.0
    positions, stats = np.empty((chains, warmup + draws, dim)), np.empty((chains, warmup + draws, len(_STATS)))
    tasks = []
    for k, start in enumerate(starting_points(model, init, rngs)):
        tasks.append(task := Task(model.density, _walk, start, rngs[k]))
        task.state = _Walk(target=task.target, position=start.copy(), height=model.density(start)[0], size=best_size)
    walks, done = [task.state for task in tasks], 0

    def run(until: int, wanted: float) -> None:
        nonlocal done
        for k, walk in enumerate(walks):
            walk.root, walk.wanted, walk.thinning = np.ascontiguousarray(shape.root), wanted, thinning
            walk.positions, walk.stats, walk.row, walk.count = positions[k, done:], stats[k, done:], 0, until - done
        try:
            finish(tasks, threads, tick)
        finally:
            done += min(walk.row for walk in walks)

    def state() -> tuple[float, str]:
        return (done + walks[0].row) / (warmup + draws), "Warming up" if done < warmup else "Sampling"

    times = [time.perf_counter()]
    with contextlib.suppress(KeyboardInterrupt), progress_bar(progress, 1, state) as tick:
        for end in _WINDOWS[1:] * warmup // 100:
            if (end - done < _SHORTEST or not adapts) and end < warmup:
                continue
            window = positions[:, done + (end - done) // 4 : end]
            run(end, wanted)
            if end < warmup:
                centred = (window - window.mean(axis=1, keepdims=True)).reshape(-1, dim)
                shape = Dense(np.zeros(dim), shape.refitted(centred, np.ones(len(centred))).root)
                for walk in walks:
                    walk.size = best_size
        times.append(time.perf_counter())
        run(warmup + draws, 0.0)
    times += [time.perf_counter()] * 2

    def part(rows: slice) -> dict[str, Any]:
        return {"positions": positions[:, rows], "stats": {name: stats[:, rows, k] for k, name in enumerate(_STATS)}}

    result = Chains(
        **part(slice(warmup, done)),
        warmup=None,
        partial=done < warmup + draws,
        seed=seed,
        max_depth=0,
        target_accept=wanted,
        warmup_draws=warmup,
        gradients=sum(task.target.evaluations for task in tasks),
        inverse_metric=np.tile(shape.scale**2, (chains, 1)),
        seconds=(times[1] - times[0], times[2] - times[1]),
        notes=(f"It learned the covariance of its steps, and kept one in {thinning}.",) * adapts,
    )
    return replace(result, warmup=replace(result, **part(slice(min(warmup, done))))) if keep_warmup else result
