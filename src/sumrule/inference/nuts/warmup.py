"""Warm-up in windows. After each the chains wait, and pool their draws to choose coordinates and a metric."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sumrule.compiler.kernel import Floats
from sumrule.inference.nuts import metric
from sumrule.inference.nuts.chain import STATS
from sumrule.inference.nuts.runner import Runner
from sumrule.rewrites.centring import Coordinates

DEFAULT_WARMUP = 240
_WINDOWS = (30, 25, 50, 90, 45)  # Of the default. The last tunes only the step size.
_EARLY_DEPTHS = (6, 8)  # Long trajectories are wasted on a metric that is about to change.
_MOST_EXTRA = 600
_SHORTEST = 10
_SETTLED = 1.5  # How much better than the last a new metric may fit, without being a sign that more is to learn.


class Warmup:
    """With no ``length`` it takes the default, and repeats any window that ends with the chains still unsettled."""

    def __init__(
        self, runners: Sequence[Runner], coordinates: Coordinates, length: int | None, max_depth: int, keep: bool
    ) -> None:
        self.runners, self.coordinates, self.max_depth, self.keep = runners, coordinates, max_depth, keep
        self.length = DEFAULT_WARMUP if length is None else length
        self.spare = _MOST_EXTRA if length is None else 0
        self.fitted: metric.Fitted | None = None
        self.moved = 0  # How often a chain was taken out of a dead end.
        self.kept: list[tuple[Floats, Floats]] = []  # Each window's positions and statistics.

    def run(self, run_until: Callable[[int], None]) -> None:
        windows = np.diff(np.cumsum([0, *_WINDOWS]) * self.length // DEFAULT_WARMUP).tolist()
        if windows[0] < _SHORTEST:
            windows = [self.length - self.length // 4, self.length // 4]
        for stage, length in enumerate(windows[:-1]):
            early = stage < len(_EARLY_DEPTHS) and len(windows) == len(_WINDOWS)
            depth = min(_EARLY_DEPTHS[stage], self.max_depth) if early else self.max_depth
            while not self._learn(*self._draw(length, depth, run_until)) and stage and length <= self.spare:
                self.spare, self.length = self.spare - length, self.length + length
        for runner in self.runners:
            runner.chain.scales.learning = False
        self._draw(windows[-1], self.max_depth, run_until)
        self._settle_step_sizes()

    def notes(self) -> Iterator[str]:
        if self.coordinates.names:
            yield f"It re-centred {', '.join(self.coordinates.names)}, each element as far as its data call for."
        if self.fitted and len(self.fitted.variances):
            yield f"Its metric follows correlations in {len(self.fitted.variances)} of the directions."
        if self.moved:
            yield "In warm-up, chains that were stuck where the posterior has no mass were moved to the others."

    def _draw(self, length: int, depth: int, run_until: Callable[[int], None]) -> tuple[Floats, Floats, Floats]:
        first, dim = self.runners[0].chain.draw, self.coordinates.density.dim
        positions, gradients, stats = (np.empty((len(self.runners), length, n)) for n in (dim, dim, len(STATS)))
        for k, runner in enumerate(self.runners):
            runner.write_to(positions[k], stats[k], gradients[k])
            # On the way down to the typical set, large changes of energy are no sign of trouble.
            runner.chain.path.max_depth, runner.chain.path.refines = depth, depth == self.max_depth and first > 0
        try:
            run_until(first + length)
        finally:
            done = min(runner.chain.draw for runner in self.runners) - first
            if self.keep:
                self.kept.append(self.coordinates.reported(positions[:, :done], stats[:, :done]))
        return positions, gradients, stats[..., STATS.index("log_density")]

    def _learn(self, positions: Floats, gradients: Floats, heights: Floats) -> bool:
        """Refit, and say whether the window shows that the chains had settled."""
        length = heights.shape[1]
        if length < _SHORTEST:
            return True
        with np.errstate(all="ignore"):
            sound = ~_strays(positions, gradients, heights)
            rising = _is_rising(heights[sound])
            start = length // 2 if rising or self.fitted is None else 0
            positions, gradients = positions[sound, start:], gradients[sound, start:]
            before = self.fitted.divergence(_pooled(positions), _pooled(gradients)) if self.fitted else np.inf
            positions, gradients = self.coordinates.refit(positions, gradients, self.runners[0].rng)
            rows, density = (_pooled(positions), _pooled(gradients)), self.coordinates.density
            self.fitted = metric.fit(*rows, self.runners[0].metric.scale[: density.dim], density.cost)
            after = self.fitted.divergence(*rows)
        own = iter(positions[:, -1])
        for runner, stays in zip(self.runners, sound, strict=True):
            runner.move_to(next(own) if stays else positions[runner.rng.integers(len(positions)), 0])
            runner.use(self.fitted)
        self.moved += int((~sound).sum())
        return bool(sound.all()) and not rising and before <= _SETTLED * after

    def _settle_step_sizes(self) -> None:
        """Chains share a metric, so their estimates of the step size are pooled, unless one is far from the rest."""
        logs = np.array([runner.chain.step.log_average for runner in self.runners])
        near = abs(logs - np.median(logs)) < np.log(2)
        for runner, own, pooled in zip(self.runners, logs, near, strict=True):
            if runner.chain.step.count:
                runner.chain.step.size = np.exp(logs[near].mean() if pooled and self.fitted else own)
            runner.chain.warming, runner.chain.path.refines = False, True


def _pooled(values: Floats) -> Floats:
    return np.concatenate(list(values - values.mean(axis=1, keepdims=True)))


def _is_rising(heights: Floats) -> bool:
    third = heights.shape[1] // 3
    early, late = heights[:, :third], heights[:, -third:]
    return bool(late.mean() - early.mean() > 2 * np.sqrt(late.var(axis=1).mean()) + 1)


def _strays(positions: Floats, gradients: Floats, heights: Floats) -> np.ndarray:
    """The chains so far below the best, in density and in the mass around them, that they are of no account."""
    late = slice(heights.shape[1] // 2, None)
    height, margin = heights[:, late].mean(axis=1), 20 + 5 * np.sqrt(positions.shape[2])
    log_widths = np.log(positions[:, late].var(axis=1) / gradients[:, late].var(axis=1)) / 4
    mass = np.nan_to_num(height + log_widths.sum(axis=1), nan=-np.inf, posinf=-np.inf)
    best = mass.argmax()
    return np.asarray((height < height[best] - margin) & (mass < mass[best] - margin))
