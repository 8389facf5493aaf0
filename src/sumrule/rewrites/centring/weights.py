"""Chooses the effects that are re-centred as a whole, and measures what the data say of their weights."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array
from sumrule.distributions.constraints import real
from sumrule.models import Factor, Model, Unknown
from sumrule.rewrites.centring.blocks import Apart, Block, Together
from sumrule.rewrites.centring.effects import Effect
from sumrule.rewrites.gaussian.block import is_unbounded

_FEWEST, _MOST, _MOST_OTHERS = 4, 200, 50
_ALIKE, _SINGULAR = 4.0, 1e6  # Condition numbers of the columns' correlation matrix.
_CURVED_POINTS, _STEP, _NOISE = 8, 1e-5, 0.01


def blocks_for(effects: Sequence[Effect], model: Model) -> list[Block]:
    tied = {effect.site.variable for effect in effects}.union(*(x.free for effect in effects for x in effect.parts))
    others = [site for site in model.unknowns if is_unbounded(site) and site.variable not in tied]
    others = [site for site in others if site.variable.size <= _MOST_OTHERS]
    users = Counter(effect.product for effect in effects)
    return [
        Together(x, model, others) if users[x.product] == 1 and _has_alike_columns(x) else Apart(x, model)
        for x in effects
    ]


def _columns(effect: Effect) -> Array:
    assert effect.product is not None
    left, right = effect.product.args
    return np.asarray((right.value.T if left.free else left.value).reshape(-1, effect.site.variable.size))


def _has_alike_columns(effect: Effect) -> bool:
    """Otherwise the data fix each weight by itself, nearly enough, and that costs less."""
    if effect.product is None or not _FEWEST <= (size := effect.site.variable.size) <= _MOST:
        return False
    columns = _columns(effect)
    products = columns.T @ columns
    lengths = np.sqrt(np.diag(products))
    if not np.isfinite(products).all() or not lengths.any():
        return False
    used = np.ix_(lengths > 0, lengths > 0)
    values = np.linalg.eigvalsh(products[used] / np.outer(lengths, lengths)[used])
    condition = values[-1] / max(values[0], values[-1] / _SINGULAR)
    if effect.has_one_reach:
        return bool(condition > _ALIKE and size <= 4 * len(columns))
    # A factorisation at every gradient must be repaid by shorter trajectories. Wide matrices are always singular.
    return bool(size <= len(columns) and condition**0.25 > 4 + size**3 / 2 / columns.size)


class Likelihood:
    """The model with a nudge added to each block's weights. Slopes in the nudges leave the priors out."""

    def __init__(self, model: Model, blocks: Sequence[Together]) -> None:
        self.blocks, nudged = blocks, {}
        nudges = [Unknown(f"nudge {k}", graph.variable("nudge", [len(x.slots)]), real) for k, x in enumerate(blocks)]
        for block, nudge in zip(blocks, nudges, strict=True):
            product = block.effect.product
            assert product is not None
            sides = [x + graph.reshape(nudge.variable, x.shape) if x.free else x for x in product.args]
            nudged[product] = sides[0] @ sides[1]
        factors = [Factor("", term) for term in graph.substitute([term for _, term in model.terms], nudged)]
        unknowns = [replace(site, distribution=None) for site in model.unknowns]
        self.model = Model([*unknowns, *nudges, *factors], model.origin)
        self.slots = [self.model.slots(nudge.name) for nudge in nudges]

    def derivatives(self, points: Array, weights: Sequence[Array]) -> Iterator[tuple[Array, Array, Array]]:
        """For each block, what its ``observe`` takes. The points are in the model's own coordinates."""
        points = np.pad(points, [(0, 0), (0, self.model.dim - points.shape[1])])
        slopes, few = self.model.density.at_rows(points)[1], slice(None, None, len(points) // _CURVED_POINTS)
        for block, slots, values in zip(self.blocks, self.slots, weights, strict=True):
            lengths = np.linalg.norm(columns := _columns(block.effect), axis=0)
            steps = _STEP * (abs(values) * lengths).max() / np.where(lengths > 0, lengths, 1.0)
            moves = np.zeros((len(slots), 1, self.model.dim))
            moves[np.arange(len(slots)), 0, slots] = steps
            falls = (slopes[few] - self.model.density.at_rows(points[few] + moves)[1]).mean(axis=1) / steps[:, None]
            if _is_peaked(falls[:, slots][np.ix_(lengths > 0, lengths > 0)]):
                yield slopes[:, slots], falls[:, slots], falls[:, block.others]
            else:  # As at a Laplace likelihood's kinks. The variance of a slope is also a mean curvature.
                each_row = slopes[:, slots].var(axis=0).sum() / np.square(lengths).sum()
                yield slopes[:, slots], each_row * columns.T @ columns, np.zeros((len(slots), len(block.others)))


def _is_peaked(curvature: Array) -> bool:
    roots = np.sqrt(np.diag(curvature))
    scaled = (curvature + curvature.T) / 2 / np.outer(roots, roots)
    return bool(np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > -_NOISE)
