"""Coordinates t in which every peak is about 1 wide, and even a heavy tail falls exponentially."""

from collections.abc import Sequence

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.inference.quadrature.modes import Mode

_STRAIGHT = 3.0  # For so many widths from a peak the stretch is nearly linear.
_TABLE = _STRAIGHT * np.sinh(np.arange(-1200, 1201) / 10)


class Stretch:
    """One axis: t is a sum of inverse hyperbolic sines of z, one for each peak."""

    def __init__(self, centres: Array, widths: Array) -> None:
        self.centres, self.widths = centres, widths

    def t(self, z: Array) -> Array:
        if len(self.centres) == 1:
            return np.asarray(_STRAIGHT * np.arcsinh((z - self.centres[0]) / (_STRAIGHT * self.widths[0])))
        return np.asarray(_STRAIGHT * np.arcsinh(self._standard(z)).sum(axis=-1))

    def _standard(self, z: Array) -> Array:
        return np.asarray((z[..., None] - self.centres) / (_STRAIGHT * self.widths))

    def _slope(self, z: Array) -> Array:
        return np.asarray((1 / (self.widths * np.hypot(1, self._standard(z)))).sum(axis=-1))

    def z(self, t: Array) -> tuple[Array, Array]:
        """With the log of dz/dt."""
        if len(self.centres) == 1:
            rise = np.exp(t / _STRAIGHT)  # Several times quicker than sinh and cosh.
            fall, half = 1 / rise, self.widths[0] / 2
            return self.centres[0] + _STRAIGHT * half * (rise - fall), np.log(half * (rise + fall))
        table = np.sort(self.centres + self.widths * _TABLE[:, None], axis=None)
        z = np.interp(t, self.t(table), table)
        for _ in range(3):
            z = z - (self.t(z) - t) / self._slope(z)
        return z, -np.log(self._slope(z))


class Chart:
    """Whitens by the heaviest mode and stretches each axis. Coordinate ``first`` depends on the first axis alone."""

    def __init__(self, modes: Sequence[Mode], first: int = 0) -> None:
        self.origin, self.first = modes[0].centre, first
        self.dim = len(self.origin)
        order = [first, *(k for k in range(self.dim) if k != first)]
        frame = modes[0].frame[order]
        lower = np.linalg.qr(frame.T).R.T if self.dim > 1 else frame
        self.basis = np.empty(lower.shape)
        self.basis[order] = lower * np.sign(lower.diagonal())
        self.log_volume = float(np.log(np.abs(lower.diagonal())).sum())
        if len(modes) == 1:
            self.axes = [Stretch(np.zeros(1), np.ones(1))] * self.dim
            return
        centres = np.linalg.solve(self.basis, (np.array([mode.centre for mode in modes]) - self.origin).T)
        widths = 1 / np.linalg.norm([np.linalg.solve(mode.frame, self.basis) for mode in modes], axis=1).T
        self.axes = [_stretch(*pair) for pair in zip(centres, widths, strict=True)]

    def points(self, t: Array) -> tuple[Array, Array]:
        """For (point, axis); with the log Jacobian. Each coordinate's values lie together in memory."""
        z, log_jacobian = np.empty(t.T.shape), np.asarray(self.log_volume)
        for k, axis in enumerate(self.axes):
            z[k], log_slope = axis.z(t[:, k])
            log_jacobian = log_jacobian + log_slope
        return ((self.basis @ z if self.dim > 1 else self.basis * z) + self.origin[:, None]).T, log_jacobian

    def t(self, points: Array) -> Array:
        return np.array([axis.t(row) for axis, row in zip(self.axes, self._z(points), strict=True)]).T

    def _z(self, points: Array) -> Array:
        gaps = (points - self.origin).T
        return np.asarray(np.linalg.solve(self.basis, gaps) if self.dim > 1 else gaps / self.basis)

    def most_log_jacobian(self, points: Array) -> float:
        """A bound, from any one term of each axis."""
        pairs = zip(self.axes, self._z(points), strict=True)
        slopes = [axis.widths[0] + np.fmax.reduce(np.abs(z - axis.centres[0])) / _STRAIGHT for axis, z in pairs]
        return self.log_volume + float(np.log(slopes).sum())

    def first_of(self, t: Array) -> tuple[Array, Array]:
        """The first coordinate at places on the first axis, with the log of its derivative."""
        (z, log_slope), scale = self.axes[0].z(t), self.basis[self.first, 0]
        return self.origin[self.first] + scale * z.reshape(t.shape), np.log(scale) + log_slope.reshape(t.shape)

    def place_of(self, first: Array) -> Array:
        return self.axes[0].t((first - self.origin[self.first]) / self.basis[self.first, 0])


def _stretch(centres: Array, widths: Array) -> Stretch:
    """A peak needs no term of its own where narrower ones already make the axis fine enough."""
    kept: list[int] = []
    for k in np.argsort(widths):
        if not kept or widths[k] * Stretch(centres[kept], widths[kept])._slope(centres[k]) < 0.8:
            kept.append(k)
    return Stretch(centres[kept], widths[kept])
