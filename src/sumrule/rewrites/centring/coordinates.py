"""A change of variables that is tuned in warm-up, without compiling again.

Each element of an effect is given a made-up normal observation, which stands for all that the data say of it, and is
sampled as its distance from the resulting conditional mean, in conditional standard deviations. With a precision of 0
that is the non-centred form, and with a large one the centred form (Papaspiliopoulos, Roberts and Sköld 2007).
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.evaluate import evaluator
from sumrule.compiler.graph.transform import unchecked
from sumrule.compiler.math.elementary import exp, log
from sumrule.distributions.constraints import real
from sumrule.models import Factor, Model
from sumrule.rewrites.centring.effects import Effect, find_effects
from sumrule.rewrites.problem import Problem
from sumrule.threads import map_on_threads

_VALUES_AT_ONCE = 2**15
_PROBES = 48
_PROBE_STEP = 1e-4
_SLACK = 1.25  # For the noise in a variance.


class Coordinates:
    """The numbers that a sampler moves: here, the model's own."""

    names: tuple[str, ...] = ()  # The unknowns that are re-centred.

    def __init__(self, density: native.Density) -> None:
        self.density = density

    def to_model(self, points: Array) -> Array:
        return points

    def from_model(self, points: Array) -> Array:
        return points

    def reported(self, points: Array, stats: Array) -> tuple[Array, Array]:
        """Draws in the model's coordinates, with the log density, the first of their statistics, to match."""
        return points, stats

    def refit(self, points: Array, gradients: Array, rng: "np.random.Generator") -> tuple[Array, Array]:
        """Adapt to these draws, and return them in the new coordinates."""
        return points, gradients


def recentred(model: Model) -> Coordinates:
    problem = Problem.of(model)
    effects = find_effects(problem)
    return _Recentred(model, effects) if effects else Coordinates(model.density)


class _Block:
    """One effect. Its nodes read the model's own unknowns."""

    def __init__(self, effect: Effect, model: Model) -> None:
        self.effect, shape = effect, effect.site.variable.shape
        self.slots = model.slots(effect.site.name).ravel()
        self.standard = graph.variable(effect.site.name, shape)
        # The made-up observation's precision, and that times its value.
        self.precision, self.pull = graph.variable("precision", shape, lower=0.0), graph.variable("pull", shape)
        loc, scale, shift, factor = effect.parts
        reach = scale * factor
        relative = 1.0 / ops.sqrt(1.0 + self.precision * ops.square(reach))
        self.sd = scale * relative
        self.mean = loc + self.sd * (reach * relative) * (self.pull - self.precision * (shift + factor * loc))
        u = self.mean + self.sd * self.standard
        self.value = exp(u) if effect.logged else u
        self.log_slope = (
            log(scale) - 0.5 * log(1.0 + self.precision * ops.square(reach)) + (u if effect.logged else 0.0)
        )
        self.given = log(effect.site.variable) if effect.logged else effect.site.variable


class _Recentred(Coordinates):
    def __init__(self, model: Model, effects: Sequence[Effect]) -> None:
        self.model, self.blocks = model, [_Block(effect, model) for effect in effects]
        self.names = tuple(effect.site.name for effect in effects)
        self.settings: dict[Node, Array] = {}
        self.values: dict[Node, Node] = {}
        for block in self.blocks:
            shape: Any = block.standard.shape
            self.settings |= {block.precision: np.ones(shape), block.pull: np.zeros(shape)}
            (self.values[block.effect.site.variable],) = graph.substitute([block.value], self.values)
        standards = {block.effect.site: block.standard for block in self.blocks}
        unknowns = [
            replace(site, variable=standards[site], constraint=real) if site in standards else site
            for site in model.unknowns
        ]
        terms = graph.substitute([*(term for _, term in model.terms), *(b.log_slope for b in self.blocks)], self.values)
        factors = [Factor("", term) for term in terms]
        self._function = functools.cache(self._prepared)
        self.moved = Model([*(replace(site, distribution=None) for site in unknowns), *factors], model.origin)
        super().__init__(native.Density(self.moved.q, self.moved.total, self.settings))

    def _at(self, model: Model, nodes: Sequence[Node], points: Array) -> list[Array]:
        """For each point, a row of each node's elements."""
        rows = points.reshape(-1, model.dim)
        found = self._function(model, tuple(nodes))(rows)
        return [x.reshape(len(rows), node.size) for x, node in zip(found, nodes, strict=True)]

    def _prepared(self, model: Model, nodes: Sequence[Node]) -> Callable[[Array], list[Array]]:
        """Every window asks for the same nodes, and building a graph takes longer than running it."""
        # It is for the density to reject a point.
        outputs = unchecked(model.of_q(graph.substitute(nodes, self.values) if model is self.moved else nodes))
        if not all(map(native.suits_numpy, graph.walk(outputs, lambda node: bool(node.free)))):
            compiled = native.compile_function([model.q, *self.settings], outputs)
            return lambda rows: compiled.rows(len(rows), [rows, *self.settings.values()])
        count = graph.variable("count", (), ops.INT)
        stack = graph.variable("points", (count, model.dim))
        run = evaluator(graph.vectorize(outputs, {model.q: stack}, count), [count, stack, *self.settings])

        def in_blocks(rows: Array) -> list[Array]:
            blocks = np.array_split(rows, min(1 + rows.size // _VALUES_AT_ONCE, max(len(rows), 1)))
            found = map_on_threads(lambda block: run({count: len(block), stack: block, **self.settings}), blocks)
            return [np.concatenate(parts) for parts in zip(*found, strict=True)]

        return in_blocks

    def _placed(self, points: Array, values: Sequence[Array]) -> Array:
        result = points.reshape(-1, self.model.dim).copy()
        for block, value in zip(self.blocks, values, strict=False):
            result[:, block.slots] = value
        return result.reshape(points.shape)

    def _free_numbers(self) -> list[Node]:
        return [block.effect.site.constraint.unconstrain(block.effect.site.variable) for block in self.blocks]

    def to_model(self, points: Array) -> Array:
        return self._placed(points, self._at(self.moved, self._free_numbers(), points))

    def from_model(self, points: Array) -> Array:
        nodes = [(block.given - block.mean) / block.sd for block in self.blocks]
        return self._placed(points, self._at(self.model, nodes, points))

    def reported(self, points: Array, stats: Array) -> tuple[Array, Array]:
        free, slopes = self._free_numbers(), [block.log_slope for block in self.blocks]
        for block, numbers in zip(self.blocks, free, strict=True):
            slopes += [-term for term in block.effect.site.constraint.constrain(numbers, numbers.shape)[1]]
        *values, change = self._at(self.moved, [*free, graph.grand_total(slopes)], points)
        stats = stats.copy()
        stats[..., 0] -= change.reshape(stats.shape[:-1])
        return self._placed(points, values), stats

    def refit(self, points: Array, gradients: Array, rng: "np.random.Generator") -> tuple[Array, Array]:
        own, before = self.to_model(points), {node: x.copy() for node, x in self.settings.items()}
        chosen = np.linspace(0, math.prod(points.shape[:-1]) - 1, _PROBES).astype(int)
        rows, slopes = points.reshape(-1, self.model.dim), gradients.reshape(-1, self.model.dim)
        self._observe(rows[chosen], slopes[chosen], points.var(axis=1).mean(axis=0), rng)
        moved = self.from_model(own)
        heights, slopes = self.density.at_rows(moved)
        if np.isfinite(heights).all() and np.isfinite(slopes).all():
            return moved, slopes
        for node, x in before.items():
            self.settings[node][...] = x
        return points, gradients

    def _observe(self, points: Array, gradients: Array, variances: Array, rng: "np.random.Generator") -> None:
        """Match the made-up observations to the slope and curvature of the density, less the prior's."""
        signs = np.zeros(points.shape)
        for block in self.blocks:
            signs[:, block.slots] = rng.choice([-1.0, 1.0], (len(points), len(block.slots)))
        # Random signs give the diagonal of the Hessian for one gradient a point (Hutchinson 1989).
        curvatures = signs * (gradients - self.density.at_rows(points + _PROBE_STEP * signs)[1]) / _PROBE_STEP
        nodes = [node for block in self.blocks for node in (block.given, block.sd, *block.effect.parts)]
        shapes = [block.standard.shape for block in self.blocks for _ in range(6)]
        values = iter(self._at(self.moved, list(map(graph.broadcast_to, nodes, shapes)), points))
        for block in self.blocks:
            u, sd, loc, scale, shift, factor = (next(values) for _ in range(6))
            reach, share = factor * sd, sd / scale
            slope, curvature = gradients[:, block.slots], curvatures[:, block.slots]
            # Elements that the data fix only jointly, as a spline's weights, are freer than their curvature says.
            bounds = curvature, _SLACK / variances[block.slots]
            precision = np.maximum(np.minimum(*(_regression(x - share**2, reach**2) for x in bounds)), 0.0)
            pull = _regression(slope + share * (u - loc) / scale + reach * precision * (shift + factor * u), reach)
            for node, fitted in ((block.precision, precision), (block.pull, np.where(precision > 0, pull, 0.0))):
                self.settings[node].flat[:] = np.where(np.isfinite(precision + pull), fitted, 0.0)


def _regression(y: Array, x: Array) -> Array:
    """Each column's slope, through the origin."""
    return np.asarray(np.nansum(x * y, axis=0) / (x * x).sum(axis=0))
