"""Funnels that are recognised in the draws, however the model was written, and coordinates that straighten them."""

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array
from sumrule.compiler.math.elementary import exp
from sumrule.models import Model
from sumrule.rewrites.centring import Coordinates

_FEWEST_DRAWS, _MOST_DRAWS = 200, 4000
_MOST_DIMENSIONS, _MOST_PREDICTORS = 1000, 20
_MARKED = 0.6  # How far the log of a width must change with one sd of the neck.
_ROUNDS = 6


class Straightened(Coordinates):
    """Each coordinate in ``wide`` is ``centre + exp(slope * neck) * z``, where z takes its place.

    The centre is linear in the ``others``. They and the neck stay as they are, so the Jacobian is triangular.
    """

    def __init__(self, model: Model, rows: Array, neck: int, wide: Array) -> None:
        self.neck, self.wide, self.middle = neck, wide, rows.mean(axis=0)
        others = np.setdiff1d(np.arange(model.dim), [neck, *wide])
        self.others = others if len(others) <= _MOST_PREDICTORS else others[:0]
        self._fit(rows)
        q, middle = graph.variable("q", [model.dim]), self.middle
        log_widths = graph.data("slopes", self.slopes) * (graph.gather(q, [neck]) - graph.data("middle", middle[neck]))
        centres = graph.data("centres", self.weights[0])
        if len(self.others):
            offsets = graph.gather(q, [self.others]) - graph.data("middle", middle[self.others])
            centres = centres + graph.matmul(offsets, graph.data("weights", self.weights[1:]))
        places = np.arange(model.dim)
        places[wide] = model.dim + np.arange(len(wide))
        point = graph.gather(graph.concatenate([q, centres + exp(log_widths) * graph.gather(q, [wide])]), [places])
        (total,) = graph.substitute([model.total], {model.q: point})
        super().__init__(native.Density(q, total + graph.total(log_widths)))

    def _fit(self, rows: Array) -> None:
        """Widths and centres in turn. Draws in the neck say most about the centres."""
        x, predictors = rows[:, self.wide], self._predictors(rows)
        centres, neck = np.median(x, axis=0), rows[:, self.neck] - self.middle[self.neck]
        for _ in range(_ROUNDS):
            self.slopes = neck @ _log_sizes(x - centres) / (neck @ neck)
            roots = np.exp(-np.outer(self.slopes, neck))
            fits = [np.linalg.lstsq(predictors * w[:, None], y * w)[0] for y, w in zip(x.T, roots, strict=True)]
            centres = predictors @ (weights := np.transpose(fits))
        self.weights = np.ascontiguousarray(weights)

    def _predictors(self, points: Array) -> Array:
        return np.asarray(np.insert((points - self.middle)[..., self.others], 0, 1.0, axis=-1))

    def _log_widths(self, points: Array) -> Array:
        return np.asarray((points - self.middle)[..., self.neck, None] * self.slopes)

    def to_model(self, points: Array) -> Array:
        moved = points.copy()
        moved[..., self.wide] *= np.exp(self._log_widths(points))
        moved[..., self.wide] += self._predictors(points) @ self.weights
        return moved

    def from_model(self, points: Array) -> Array:
        moved = points.copy()
        moved[..., self.wide] -= self._predictors(points) @ self.weights
        moved[..., self.wide] /= np.exp(self._log_widths(points))
        return moved

    def reported(self, points: Array, stats: Array) -> tuple[Array, Array]:
        stats = stats.copy()
        stats[..., 0] -= self._log_widths(points).sum(axis=-1)
        return self.to_model(points), stats


def _log_sizes(offsets: Array) -> Array:
    """The floor keeps a draw that is the centre from counting without limit."""
    sizes = np.abs(offsets)
    return np.asarray(np.log(sizes + np.nanquantile(np.where(sizes > 0, sizes, np.nan), 0.005, axis=0)))


def straightened(model: Model, positions: Array) -> Straightened | None:
    """If the spread of some coordinates grows markedly with another."""
    rows = positions.reshape(-1, model.dim)
    rows = rows[:: 1 + (len(rows) - 1) // _MOST_DRAWS]
    if len(rows) < _FEWEST_DRAWS or not 1 < model.dim <= _MOST_DIMENSIONS or not rows.std(axis=0).all():
        return None
    scores = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    changes = np.abs(scores.T @ _log_sizes(rows - np.median(rows, axis=0))) / len(rows)
    np.fill_diagonal(changes, 0.0)
    neck = int((changes * (changes > _MARKED)).sum(axis=1).argmax())
    if changes[neck].max() <= _MARKED:
        return None
    with np.errstate(all="ignore"):
        return Straightened(model, rows, neck, np.flatnonzero(changes[neck] > _MARKED / 2))
