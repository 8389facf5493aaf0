"""A change of variables that is tuned in warm-up, without compiling again."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.evaluate import evaluator
from sumrule.compiler.graph.transform import unchecked
from sumrule.distributions.constraints import real
from sumrule.models import Factor, Model
from sumrule.rewrites.centring.blocks import Apart, Together
from sumrule.rewrites.centring.effects import Effect, find_effects
from sumrule.rewrites.centring.weights import Likelihood, blocks_for
from sumrule.rewrites.problem import Problem
from sumrule.threads import map_on_threads

_VALUES_AT_ONCE = 2**15
_PROBES = 48
_PROBE_STEP = 1e-4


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


class _Recentred(Coordinates):
    def __init__(self, model: Model, effects: Sequence[Effect]) -> None:
        self.model, self.blocks = model, blocks_for(effects, model)
        self.apart = [block for block in self.blocks if isinstance(block, Apart)]
        self.together = [block for block in self.blocks if isinstance(block, Together)]
        self.names = tuple(effect.site.name for effect in effects)
        self.settings: dict[Node, Array] = {}
        self.values: dict[Node, Node] = {}
        for block in self.blocks:
            self.settings |= block.settings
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
        return self._placed(points, self._at(self.model, [block.inverse for block in self.blocks], points))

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
        if self.apart:
            self._observe_apart(rows[chosen], slopes[chosen], points.var(axis=1).mean(axis=0), rng)
        if self.together:
            self._observe_together(own.reshape(rows.shape)[chosen])
        moved = self.from_model(own)
        heights, slopes = self.density.at_rows(moved)
        if np.isfinite(heights).all() and np.isfinite(slopes).all():
            return moved, slopes
        for node, x in before.items():
            self.settings[node][...] = x
        return points, gradients

    def _watched(self, model: Model, blocks: Sequence[Apart | Together], points: Array) -> list[list[Array]]:
        values = iter(self._at(model, [node for block in blocks for node in block.watched], points))
        return [[next(values) for _ in block.watched] for block in blocks]

    def _observe_apart(self, points: Array, gradients: Array, variances: Array, rng: "np.random.Generator") -> None:
        signs = np.zeros(points.shape)
        for block in self.apart:
            signs[:, block.slots] = rng.choice([-1.0, 1.0], (len(points), len(block.slots)))
        # Random signs give the diagonal of the Hessian for one gradient a point (Hutchinson 1989).
        curvatures = signs * (gradients - self.density.at_rows(points + _PROBE_STEP * signs)[1]) / _PROBE_STEP
        for block, watched in zip(self.apart, self._watched(self.moved, self.apart, points), strict=True):
            block.observe(watched, gradients[:, block.slots], curvatures[:, block.slots], variances[block.slots])

    @functools.cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.model, self.together)

    def _observe_together(self, points: Array) -> None:
        watched = self._watched(self.model, self.together, points)
        derivatives = self._likelihood.derivatives(points, [weights for weights, _ in watched])
        for block, values, found in zip(self.together, watched, derivatives, strict=True):
            block.observe(values, *found)
