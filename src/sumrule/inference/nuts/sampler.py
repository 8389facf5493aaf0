"""Runs the chains through warm-up and sampling."""

import contextlib
import secrets
import time
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler.kernel import Floats
from sumrule.errors import InferenceError
from sumrule.inference.chains import Chains
from sumrule.inference.nuts.chain import STATS
from sumrule.inference.nuts.remedies import remedied
from sumrule.inference.nuts.runner import Runner
from sumrule.inference.nuts.warmup import Warmup
from sumrule.inference.scheduling import progress_bar, run_all
from sumrule.inference.scouting import scout
from sumrule.inference.starts import Init, starting_points
from sumrule.models import Model
from sumrule.rewrites.centring import Coordinates, recentred
from sumrule.threads import usable_cores

DEEPEST = 30
_STAT_TYPES = {"depth": np.int64, "steps": np.int64, "divergent": np.bool_}


def sample(
    model: Model,
    *,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    progress: bool = True,
    init: Init = None,
    warmup: int | None = None,
    target_accept: float = 0.8,
    max_depth: int = 10,
    keep_warmup: bool = False,
    threads: int | None = None,
    recentre: bool = False,
    remedies: bool = False,
    coordinates: Coordinates | None = None,
) -> Chains:
    """One seed gives the same draws at any thread count. Ctrl-C returns the draws so far, marked partial."""
    seed = secrets.randbits(63) if seed is None else int(seed)
    _check_options(warmup, target_accept, max_depth, threads)
    positions, stats = _storage(chains, draws, model.dim), _storage(chains, draws, len(STATS))
    rngs = [np.random.Generator(np.random.SFC64(stream)) for stream in np.random.SeedSequence(seed).spawn(chains)]
    coordinates = coordinates or (recentred(model) if recentre and warmup != 0 else Coordinates(model.density))
    runners = [
        Runner(coordinates.density, start, rng, warmup != 0, target_accept, max_depth)
        for start, rng in zip(starting_points(model, init, rngs, coordinates), rngs, strict=True)
    ]
    tuning = Warmup(runners, coordinates, warmup, max_depth, keep_warmup)

    kept, modes = 0, None
    notes: list[str] = []

    def state() -> tuple[float, str]:
        total = max(tuning.length + draws, runners[0].until)
        share = sum(runner.chain.draw for runner in runners) / (chains * total)
        return share, "Warming up" if runners[0].chain.warming else "Sampling"

    def run_until(count: int) -> None:
        for runner in runners:
            runner.until = count
        run_all(runners, threads or usable_cores(), tick)

    def draw(first: int, end: int = draws) -> None:
        """Fill these rows."""
        nonlocal kept
        done = runners[0].chain.draw
        for k, runner in enumerate(runners):
            runner.write_to(positions[k, first:], stats[k, first:])
        try:
            run_until(done + end - first)
        finally:  # A run that starts again leaves the old draws in the rows that it has not reached.
            reached = first + min(runner.chain.draw for runner in runners) - done
            kept = reached if first else max(kept, reached)

    times, partial = [time.perf_counter()], True
    with contextlib.suppress(KeyboardInterrupt), progress_bar(progress, 1, state) as tick:
        tuning.run(run_until)
        times.append(time.perf_counter())
        if remedies:
            notes += remedied(runners, positions, stats, draw)
        else:
            draw(0)
        partial = False
        if remedies:
            spent = sum(runner.chain.system.gradients for runner in runners)
            modes = scout(model, coordinates, positions, stats[..., STATS.index("log_density")], spent, rngs[0])
    times += [time.perf_counter()] * 2

    positions, stats = coordinates.reported(positions[:, :kept], stats[:, :kept])
    result = Chains(
        positions=positions,
        stats=_named(stats),
        warmup=None,
        partial=partial,
        seed=seed,
        max_depth=max_depth,
        target_accept=target_accept,
        warmup_draws=tuning.length,
        gradients=sum(runner.chain.system.gradients for runner in runners),
        inverse_metric=np.array([runner.metric.scale[: model.dim] ** 2 for runner in runners]),
        seconds=(times[1] - times[0], times[2] - times[1]),
        notes=(*tuning.notes(), *notes),
        modes=modes,
    )
    if keep_warmup:
        positions, stats = (np.concatenate(windows, axis=1) for windows in zip(*tuning.kept, strict=True))
        return replace(result, warmup=replace(result, positions=positions, stats=_named(stats)))
    return result


def _check_options(warmup: Any, target_accept: Any, max_depth: Any, threads: Any) -> None:
    def whole(x: Any) -> bool:
        return isinstance(x, int | np.integer)

    rules = [
        ("warmup", warmup, warmup is None or (whole(warmup) and warmup >= 0), "a whole number, 0 or more"),
        ("target_accept", target_accept, isinstance(target_accept, float) and 0 < target_accept < 1, "between 0 and 1"),
        ("max_depth", max_depth, whole(max_depth) and 1 <= max_depth <= DEEPEST, f"a whole number from 1 to {DEEPEST}"),
        ("threads", threads, threads is None or (whole(threads) and threads >= 1), "a whole number, 1 or more"),
    ]
    for name, value, holds, rule in rules:
        if not holds:
            raise InferenceError(f"{name} is {value!r}, but must be {rule}.")


def _storage(chains: int, draws: int, width: int) -> Floats:
    try:
        return np.empty((chains, draws, width))
    except (MemoryError, ValueError):
        size = f"{chains} chains of {draws} draws of {width} numbers need {8e-9 * chains * draws * width:.3g} GB"
        raise InferenceError(f"{size}, which is more than there is.", hint="Ask for fewer draws or chains.") from None


def _named(stats: Floats) -> dict[str, Any]:
    return {name: stats[..., k].astype(_STAT_TYPES.get(name, np.float64), copy=False) for k, name in enumerate(STATS)}
