"""Fits one metric to the draws and gradients of all chains: a scale a coordinate, and as many directions as pay.

Both parts minimise the Fisher divergence from a standard normal (Seyboldt, Carlson and Carpenter 2026).
"""

from typing import NamedTuple

import numpy as np

from sumrule.compiler.kernel import Floats
from sumrule.inference.nuts.adaptation import LARGEST_SCALE, SMALLEST_SCALE

_DENSE = 160  # Up to this many coordinates, and given the draws, every direction is a candidate.
_LEADING = 16  # Otherwise this many of the widest directions are, and as many of the stiffest.
_RIDGE = 1e-5
_LEAST_GAIN = 1.1


class Fitted(NamedTuple):
    scale: Floats
    directions: Floats  # Orthonormal rows.
    variances: Floats  # Along each, after scaling.

    def divergence(self, positions: Floats, gradients: Floats) -> float:
        """Of centred rows; 2 a coordinate where the metric makes them standard normal, and otherwise more."""
        x, g = positions / self.scale, gradients * self.scale
        along_x, along_g = (np.square(rows @ self.directions.T).sum(axis=0) for rows in (x, g))
        change = along_x @ (1 / self.variances - 1) + along_g @ (self.variances - 1)
        return float(np.vdot(x, x) + np.vdot(g, g) + change) / len(x)


def fit(positions: Floats, gradients: Floats, fallback: Floats, gradient_cost: float) -> Fitted:
    """From centred rows whose two halves are independent. ``fallback`` scales a coordinate that they cannot."""
    scale = (np.square(positions).sum(axis=0) / np.square(gradients).sum(axis=0)) ** 0.25
    scale = np.where(np.isfinite(scale) & (scale > 0), np.clip(scale, SMALLEST_SCALE, LARGEST_SCALE), fallback)
    x, g, half = positions / scale, gradients * scale, len(positions) // 2
    diagonal = Fitted(scale, np.empty((0, len(scale))), np.empty(0))
    if len(scale) < 2 or not np.isfinite(np.vdot(x, x) + np.vdot(g, g)):
        return diagonal
    dense = len(scale) <= min(_DENSE, max(half, 2 * _LEADING))
    halves = (x[:half], g[:half]), (x[half:], g[half:])
    log_steps = [_log_steps(*_directions(*seen, dense), *unseen) for seen, unseen in (halves, halves[::-1])]
    ranks = np.arange(min(map(len, log_steps)))
    step_cost = gradient_cost + 200 + 4 * len(scale) + ranks * (40 + 3 * len(scale))
    cost = sum(steps[ranks] for steps in log_steps) / 2 + np.log(step_cost)
    rank = int(cost.argmin())
    if not cost[rank] < cost[0] - np.log(_LEAST_GAIN):
        return diagonal
    directions, variances = _directions(x, g, dense)
    return Fitted(scale, directions[:rank], variances[:rank])


def _leading(rows: Floats) -> Floats:
    """Rows that span the leading principal directions, by subspace iteration from some of the rows themselves."""
    basis = rows[:: max(len(rows) // _LEADING, 1)][:_LEADING].T
    for _ in range(3):
        basis = rows.T @ np.linalg.qr(rows @ basis)[0]
    return basis.T


def _directions(x: Floats, g: Floats, dense: bool) -> tuple[Floats, Floats]:
    """The eigenpairs of the S for which S cov(g) S = cov(x), those farthest from 1 first."""
    basis = np.eye(x.shape[1]) if dense else np.linalg.qr(np.vstack([_leading(x), _leading(g)]).T)[0]
    ridge = np.sqrt(_RIDGE) * np.eye(basis.shape[1])
    # With triangular roots, since forming the covariances would square a condition number that may be huge.
    spread, steepness = (np.asarray(np.linalg.qr(np.vstack([rows @ basis, ridge]), "r")) for rows in (x, g))
    left, values, _ = np.linalg.svd(spread @ steepness.T)
    vectors, roots, _ = np.linalg.svd(spread.T @ left / np.sqrt(values))
    order = np.argsort(-np.abs(np.log(roots)))
    return (basis @ vectors).T[order], roots[order] ** 2


def _log_steps(directions: Floats, variances: Floats, x: Floats, g: Floats) -> Floats:
    """For each rank, the log of the steps that a trajectory needs on rows that the fit has not seen, less a constant.

    Its length follows the widest direction, and the step size the fourth powers of all frequencies.
    """
    count, dim = directions.shape
    wide, stiff = (np.square(rows @ directions.T).mean(axis=0) for rows in (x, g))
    others = max(dim - count, 1)
    rest_wide, rest_stiff = ((np.vdot(r, r) / len(r) - s.sum()) / others for r, s in ((x, wide), (g, stiff)))
    taken = np.tri(count + 1, count, -1, dtype=bool)
    widest = np.where(taken, wide / variances, wide).max(axis=1, initial=rest_wide)
    frequencies = np.square(np.where(taken, stiff * variances, stiff)).sum(axis=1) + others * rest_stiff**2
    return np.asarray(np.log(widest) / 2 + np.log(frequencies) / 4)
