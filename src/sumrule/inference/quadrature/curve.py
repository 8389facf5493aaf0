"""The marginal distribution of one coordinate: from a lattice in the bulk, and by a fresh integral in a far tail."""

import functools
import math

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.inference.quadrature.integral import Integral
from sumrule.inference.quadrature.lattice import Effort, Lattice, Unresolved
from sumrule.inference.quadrature.modes import LogDensity, climb, weighty

_STENCIL = np.arange(-3, 5)
_LAGRANGE = np.linalg.inv(np.vander(_STENCIL - 0.5, increasing=True))
_TRUSTED = 0.4  # The share of the lattice's depth in which what it leaves out does not matter.
_TURNING = 5  # How many times its nodes a lattice may take to face another coordinate.
_MOST_POINTS = 2 * 10**6


class Curve:
    """Places ``u`` count nodes along the axis that the coordinate depends on."""

    @classmethod
    def of(cls, integral: Integral, coordinate: int) -> "Curve | None":
        lattice = integral.lattice
        effort = integral.effort._replace(most=_TURNING * len(lattice.keys) + _MOST_POINTS // 20)
        try:
            return cls(
                integral, Lattice(integral.density, lattice.modes, effort, coordinate) if coordinate else lattice
            )
        except Unresolved:
            return None

    def __init__(self, integral: Integral, lattice: Lattice) -> None:
        self.integral, self.coordinate = integral, lattice.chart.first
        self.lattice, weights = lattice, lattice.weights()
        nodes = lattice.positions(lattice.keys[weights > 0])[:, 0]
        self._start = int(nodes.min()) - len(_STENCIL)
        self._masses = np.pad(np.bincount(nodes - self._start, weights[weights > 0]), (0, len(_STENCIL)))
        self._logs, self._faint = np.log(self._masses), math.exp(-_TRUSTED * lattice.effort.depth)

    def _place(self, q: Array) -> Array:
        u = self.lattice.chart.place_of(q) / self.lattice.step - self._start
        return np.asarray(np.nan_to_num(u).clip(len(_STENCIL) // 2, len(self._masses) - len(_STENCIL) // 2 - 1))

    def _value(self, u: Array) -> tuple[Array, Array]:
        """The coordinate, and the log of its derivative."""
        q, log_slope = self.lattice.chart.first_of(self.lattice.step * (u + self._start))
        return q, log_slope + math.log(self.lattice.step)

    def _density(self, u: Array) -> Array:
        """A polynomial through the logs, or next to a gap a line through the masses."""
        cells = u.astype(int)
        logs, offsets = self._logs.take(cells[..., None] + _STENCIL, mode="clip"), u - cells - 0.5
        smooth = np.polynomial.polynomial.polyval(offsets, np.moveaxis(logs @ _LAGRANGE.T, -1, 0), tensor=False)
        smooth = np.exp(np.minimum(smooth, logs[..., 3:5].max(axis=-1) + 0.5))
        return np.where(np.isfinite(logs).all(axis=-1), smooth, np.interp(u, self._nodes, self._masses))

    @functools.cached_property
    def _nodes(self) -> Array:
        return np.arange(len(self._masses), dtype=float)

    def _between(self, low: Array, high: Array) -> Array:
        """The mass between places in one cell."""
        points, weights = _gauss_legendre()
        return np.asarray((high - low) * (self._density(low[..., None] + (high - low)[..., None] * points) @ weights))

    @functools.cached_property
    def _tails(self) -> tuple[Array, Array]:
        """The mass below each node, and above it."""
        cells = self._between(self._nodes[:-1], self._nodes[1:])
        return np.append(0.0, cells.cumsum()), np.append(cells[::-1].cumsum()[::-1], 0.0)

    def _tail_at(self, u: Array, upper: Array) -> Array:
        (below, above), cells = self._tails, u.astype(int)
        part = self._between(np.where(upper, u, cells), np.where(upper, cells + 1, u))
        return np.asarray((np.where(upper, above[cells + 1], below[cells]) + part) / above[0])

    def log_pdf(self, q: Array) -> Array:
        if self.lattice.dim == 1:
            return np.asarray(np.fmax(self.integral.density(q[:, None]), -np.inf) - self.lattice.log_integral)
        u = self._place(q)
        density = self._density(u)
        result = np.log(density) - self._value(u)[1]
        for k in np.flatnonzero((density < self._faint * self._masses.max()) & np.isfinite(q)):
            result[k] = self._log_slice(q[k], result[k])
        return np.asarray(result)

    def tail(self, q: Array, upper: bool) -> Array:
        """The probability of less than ``q``, or of more."""
        result = self._tail_at(self._place(q), np.array(upper))
        for k in np.flatnonzero((result < self._faint) & np.isfinite(q)):
            result[k] = np.exp(self._log_tail(q[k], upper, np.log(result[k])))
        return result

    def quantile(self, tails: Array, upper: Array) -> Array:
        """Where so much is left below, or above."""
        below, above = self._tails
        wanted = above[0] * np.maximum(tails, self._faint**2)
        low = np.where(upper, np.searchsorted(-above, -wanted), np.searchsorted(below, wanted)) - 1.0
        u, signs = low + 0.5, np.where(upper, -1.0, 1.0)
        for _ in range(6):
            step = signs * (self._tail_at(u, upper) * above[0] - wanted) / np.maximum(self._density(u), 1e-300)
            u = (u - step).clip(low, low + 1 - 1e-9)
        q = self._value(u)[0]
        for k in np.flatnonzero((tails < self._faint) & (tails > 0)):
            for _ in range(40):  # Newton's method on the log of the tail.
                log_tail = self._log_tail(q[k], upper[k], math.nan)
                step = (log_tail - math.log(tails[k])) * np.exp(log_tail - self.log_pdf(q[k : k + 1])[0])
                if not np.isfinite(step) or abs(log_tail - math.log(tails[k])) < 1e-6:
                    break
                q[k] -= signs[k] * step
        return np.where(tails > 0, q, -signs * np.inf)

    def bulk(self) -> tuple[Array, Array, Array]:
        """The nodes that have weight: their coordinates, log densities, and whether each is the last before a tail."""
        faint = self._masses < self._faint * self._masses.max()
        chosen = np.flatnonzero(~faint)
        q, log_slope = self._value(chosen.astype(float))
        ends = np.zeros(len(chosen), int)
        ends[0], ends[-1] = -int(self._masses[chosen[0] - 1] > 0), int(self._masses[chosen[-1] + 1] > 0)
        return q, self._logs[chosen] - log_slope, ends

    def _starts(self, q: float) -> Array:
        """The modes, moved to ``q`` both along their correlations and straight."""
        k, starts = self.coordinate, []
        for mode in self.lattice.modes:
            centre, frame = mode.centre, mode.frame
            slopes = frame @ frame[k] / (frame[k] @ frame[k])
            starts += [centre, centre + slopes * (q - centre[k])]
        return np.delete(starts, k, axis=1)

    def _log_slice(self, q: float, otherwise: float) -> float:
        def density(others: Array) -> Array:
            return self.integral.density(np.insert(others, self.coordinate, q, axis=1))

        return self._log_share(density, self._starts(q), otherwise)

    def _log_tail(self, q: float, upper: bool, otherwise: float) -> float:
        """Integrates over the log of the distance beyond ``q``."""

        def density(points: Array) -> Array:
            moved = q + (1 if upper else -1) * np.exp(points[:, 0])
            heights = self.integral.density(np.insert(points[:, 1:], self.coordinate, moved, axis=1))
            return np.asarray(heights + points[:, 0])

        log_width = math.log(self.lattice.modes[0].widths[self.coordinate])
        starts = [np.insert(self._starts(q), 0, log_width + shift, axis=1) for shift in (-8.0, 0.0)]
        return self._log_share(density, np.vstack(starts), otherwise)

    def _log_share(self, density: LogDensity, starts: Array, otherwise: float) -> float:
        if not (modes := weighty(climb(density, starts))):
            return -math.inf
        try:
            part = Lattice(density, modes, Effort.usual(starts.shape[1], _MOST_POINTS // 10))
        except Unresolved:
            return otherwise
        return part.log_integral - self.lattice.log_integral


@functools.cache
def _gauss_legendre() -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(4)
    return (points + 1) / 2, weights / 2
