"""A density from draws: Gaussian kernels, corrected at the limits of the range."""

import math

import numpy as np

from sumrule.compiler.graph import Array

_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_BINS = 4096
_FIRST_ORDER = 12  # Of the derivative that is taken from a normal; each lower one is estimated with the last.
_PAIRS_AT_ONCE = 2**20


def _kernel(z: Array) -> Array:
    return np.asarray(np.exp(-0.5 * z * z) / _ROOT_TWO_PI)


def _bandwidth(ordered: Array) -> float:
    """The plug-in choice of Sheather and Jones (1991), which unlike a rule of thumb resolves separate modes."""
    values = np.unique(ordered)  # Repeats, as of a rejected proposal, would pass for spikes.
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
    scale = min(values.std(), (high - low) / 1.349)
    z, count = (values - centre) / scale, len(values)
    counts, edges = np.histogram(z[np.abs(z) < 50], _BINS)
    pairs = np.correlate(counts / count, counts / count, "full")
    gaps = np.arange(1 - _BINS, _BINS) * (edges[1] - edges[0])

    def derivative(order: int, x: Array | float, width: float) -> Array:
        """Of the kernel, for an even order."""
        u = np.asarray(x) / width
        return np.asarray(np.polynomial.hermite_e.hermeval(u, [0] * order + [1]) * _kernel(u) / width ** (order + 1))

    roughness = float(derivative(_FIRST_ORDER, 0.0, math.sqrt(2)))
    for order in range(_FIRST_ORDER - 2, 2, -2):
        pilot = abs(2 * float(derivative(order, 0.0, 1.0)) / (roughness * count)) ** (1 / (order + 3))
        roughness = float(pairs @ derivative(order, gaps, pilot))
    return float(scale * (2 * math.sqrt(math.pi) * abs(roughness) * count) ** -0.2)


class Smoothed:
    """For sorted draws that are not all equal."""

    def __init__(self, ordered: Array, lower: float, upper: float) -> None:
        self.draws, self.lower, self.upper = ordered[np.isfinite(ordered)], lower, upper
        self.share = len(self.draws) / len(ordered)
        self.width = _bandwidth(self.draws)

    def pdf(self, x: Array) -> Array:
        points = np.ravel(x)
        inside = np.flatnonzero((points >= self.lower) & (points <= self.upper) & np.isfinite(points))
        density = np.zeros(len(points))
        for part in np.array_split(inside, 1 + len(inside) * len(self.draws) // _PAIRS_AT_ONCE):
            density[part] = self._inside(points[part], self.width)
        return density.reshape(np.shape(x))

    def _inside(self, x: Array, width: float) -> Array:
        """Jones and Foster (1996): a local line removes the bias at a limit, and the exponential keeps it positive."""
        from scipy.special import ndtr

        z = (self.draws - x[:, None]) / width
        weights = _kernel(np.clip(z, -40, 40))
        level, slope = weights.mean(axis=1), (weights * z).mean(axis=1)
        low, high = (np.clip((limit - x) / width, -40, 40) for limit in (self.lower, self.upper))
        mass, first = ndtr(high) - ndtr(low), _kernel(low) - _kernel(high)
        second = mass + low * _kernel(low) - high * _kernel(high)
        flat, linear = level / mass, (second * level - first * slope) / (mass * second - first**2)
        ratio = np.divide(linear, flat, out=np.ones(len(x)), where=flat > 0)
        return np.asarray(self.share * flat * np.exp(ratio - 1) / width)

    def mode(self) -> float:
        width = self.width * len(self.draws) ** (1 / 5 - 1 / 7)  # A slope needs more smoothing than a height.
        grid = np.quantile(self.draws, np.linspace(0, 1, 101))
        grid[[0, -1]] = max(self.lower, grid[0] - width), min(self.upper, grid[-1] + width)
        for _ in range(2):
            best = int(self._inside(grid, width).argmax())
            peak, grid = grid[best], np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 41)
        return float(peak)
