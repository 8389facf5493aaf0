"""An effect, given made-up normal observations that stand for all that the data say of it.

It is sampled as its distance from the resulting conditional mean, in conditional standard deviations. With a precision
of 0 that is the non-centred form, and with a large one the centred form (Papaspiliopoulos, Roberts and Sköld 2007).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.math.elementary import exp, log
from sumrule.models import Model, Unknown
from sumrule.rewrites.centring.effects import Effect

_SLACK = 1.25  # For the noise in a variance.
_RIDGE = 1e-10  # Keeps a singular precision positive definite in spite of rounding.


class Block:
    """Its nodes read the model's own unknowns."""

    value: Any  # The unknown, from ``standard``.
    inverse: Any  # ``standard``, from the unknown.
    log_slope: Any

    def __init__(self, effect: Effect, model: Model) -> None:
        self.effect, self.slots = effect, model.slots(effect.site.name).ravel()
        self.standard = graph.variable(effect.site.name, effect.site.variable.shape)
        self.settings: dict[Node, Array] = {}

    def _setting(self, name: str, value: Array, **bounds: float) -> Node:
        node = graph.variable(name, value.shape, **bounds)  # type: ignore[arg-type]
        self.settings[node] = value
        return node


class Apart(Block):
    """Each element has an observation of its own: a ``precision``, and as ``pull`` that times its value."""

    def __init__(self, effect: Effect, model: Model) -> None:
        super().__init__(effect, model)
        shape: Any = self.standard.shape
        precision, pull = self._setting("precision", np.ones(shape), lower=0.0), self._setting("pull", np.zeros(shape))
        loc, scale, shift, factor = effect.parts
        reach = scale * factor
        relative = 1.0 / ops.sqrt(1.0 + precision * ops.square(reach))
        sd = scale * relative
        mean = loc + sd * (reach * relative) * (pull - precision * (shift + factor * loc))
        u, given = mean + sd * self.standard, log(effect.site.variable) if effect.logged else effect.site.variable
        self.value, self.inverse = exp(u) if effect.logged else u, (given - mean) / sd
        self.log_slope = log(scale) - 0.5 * log(1.0 + precision * ops.square(reach)) + (u if effect.logged else 0.0)
        self.watched = [graph.broadcast_to(node, shape) for node in (given, sd, *effect.parts)]

    def observe(self, watched: Sequence[Array], slope: Array, curvature: Array, variance: Array) -> None:
        """Match the slope and curvature of the density in ``standard`` at some points, less the prior's."""
        u, sd, loc, scale, shift, factor = watched
        reach, share = factor * sd, sd / scale
        # Elements that the data fix only jointly are freer than their curvature says.
        bounds = curvature, _SLACK / variance
        precision = np.maximum(np.minimum(*(_regression(x - share**2, reach**2) for x in bounds)), 0.0)
        pull = _regression(slope + share * (u - loc) / scale + reach * precision * (shift + factor * u), reach)
        for setting, fitted in zip(
            self.settings.values(), (precision, np.where(precision > 0, pull, 0.0)), strict=True
        ):
            setting.flat[:] = np.where(np.isfinite(precision + pull), fitted, 0.0)


def _regression(y: Array, x: Array) -> Array:
    """Each column's slope, through the origin."""
    return np.asarray(np.nansum(x * y, axis=0) / (x * x).sum(axis=0))


class Together(Block):
    """The weights of a matrix's columns, such as a spline's, have one multivariate observation.

    Its value moves with the ``others``, such as an intercept, for which some weights could make up.
    """

    def __init__(self, effect: Effect, model: Model, others: Sequence[Unknown]) -> None:
        super().__init__(effect, model)
        variable, size = effect.site.variable, len(self.slots)
        loc, scale, shift, factor, given = (
            graph.reshape(graph.broadcast_to(node, variable.shape), [size]) for node in (*effect.parts, variable)
        )
        self.others = np.concatenate([np.zeros(0, int), *(model.slots(site.name).ravel() for site in others)])
        precision = self._setting("precision", np.zeros((size, size)))
        rest = graph.concatenate([*(graph.reshape(site.variable, [-1]) for site in others), graph.constant(np.ones(1))])
        pull = self._setting("pull", np.zeros((size, rest.size))) @ rest
        if any(graph.literal(part) != 0 for part in (effect.loc, effect.shift)):
            pull = pull - precision @ (shift + factor * loc)
        reach, standard, given_standard = scale * factor, graph.reshape(self.standard, [size]), (given - loc) / scale
        if effect.has_one_reach:  # The precision's own axes are then the conditional's, and need no factorisation.
            axes, along = self._setting("axes", np.eye(size)), self._setting("along", np.zeros(size), lower=0.0)
            diagonal = ops.sqrt(1.0 + ops.square(reach) * along)
            centre = reach * (pull @ axes) / diagonal
            value, inverse = axes @ ((centre + standard) / diagonal), (given_standard @ axes) * diagonal
        else:
            root = linalg.cholesky(np.eye(size) + graph.expand_dims(reach, 1) * reach * precision)
            diagonal, centre = graph.gather(root, [np.arange(size)] * 2), linalg.solve_triangular(root, reach * pull)
            value, inverse = linalg.solve_triangular(root, centre + standard, transposed=True), given_standard @ root
        self.value, self.inverse = graph.reshape(loc + scale * value, variable.shape), inverse - centre
        self.log_slope = log(scale) - log(diagonal)
        self.watched = [shift + factor * given, rest]

    def observe(self, watched: Sequence[Array], slopes: Array, curvature: Array, coupling: Array) -> None:
        """From the likelihood's slopes in the weights at some points, and their mean fall with weights and others."""
        (weights, rest), (precision, pull, *spectrum) = watched, self.settings.values()
        if not np.isfinite(slopes.sum() + curvature.sum() + coupling.sum() + weights.sum()):
            return
        lengths = np.sqrt(abs(np.diag(curvature))) + 1e-150
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2 / np.outer(lengths, lengths))
        root = lengths[:, None] * vectors * np.sqrt(np.maximum(values, _RIDGE))
        precision[...], pull[:, :-1] = root @ root.T, -coupling
        pull[:, -1] = (slopes + weights @ precision + rest[:, :-1] @ coupling.T).mean(axis=0)
        if spectrum:
            spectrum[0][...], singular, _ = np.linalg.svd(root)
            spectrum[1][...] = singular**2
