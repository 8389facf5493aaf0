"""The law of a simulated variable. That of an outcome is the average of its conditional distributions."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.errors import ModelError
from sumrule.models import Tracked
from sumrule.posterior.cubature import MOST_VALUES, Cubature, reads
from sumrule.posterior.integrated import Listed, Mixed, Moments, settled_moments
from sumrule.posterior.laws import Empirical, Law
from sumrule.workflow.batches import Blocks, in_threads

_BATCHES = 40  # For the standard error of a mean.
_SMOOTH = 1e-3  # A rule's relative error, below which it is better than the draws.


class Predictive:
    """``supplied`` marks the elements that are data. Only the blocks that hold the chosen elements are ever made."""

    def __init__(self, site: Tracked, blocks: Blocks, limits: tuple[float, float], supplied: Array | None) -> None:
        self._site, self._blocks, self._limits = site, blocks, limits
        self._value, self.elements = blocks.cut(site.value), np.arange(site.value.size)
        self._supplied = np.zeros(site.value.size, bool) if supplied is None else supplied.ravel()
        family = site.distribution
        self._family = None if family is None else blocks.cut_family(family, site.value.ndim)
        self._moment_nodes: list[Node] = []
        with contextlib.suppress(ModelError):  # The family has no formula for them.
            found = [self._family.expectation(), self._family.variance()] if self._family else []
            self._moment_nodes = [graph.broadcast_to(node, self._value.shape) for node in found]
        self._moments: dict[int, Moments] = {}
        self._rule = functools.cache(self._exact_rule)

    def take(self, elements: Array) -> Self:
        other = copy.copy(self)
        other.elements = self.elements[elements]
        return other

    def _each(self, function: Callable[[int, Array, Array], Array]) -> Array:
        """A function of a block, some elements' places in it, and their places among those chosen."""
        blocks, width = self._blocks, max(self._value.size, 1)
        owners = self.elements // width
        order = np.argsort(owners, kind="stable")

        def of_block(chosen: Array) -> Array:
            block = int(owners[chosen[0]]) if len(chosen) else 0
            with np.errstate(all="ignore"):
                return function(
                    block, self.elements[chosen] - blocks.start(block) * width // max(blocks.size, 1), chosen
                )

        parts = in_threads(of_block, np.split(order, np.flatnonzero(np.diff(owners[order])) + 1))
        return np.asarray(np.concatenate(parts, axis=-1)[..., np.argsort(order)])

    def _draws(self, block: int, places: Array) -> Array:
        return _columns(self._blocks.evaluate([self._value], block)[0], places)

    def _drawn(self, block: int, places: Array) -> Law:
        """The best that can be said without the conditional distribution: a sum over states, or else the draws."""
        if (rule := self._rule(self._value.free)) and rule.is_sum:
            values = rule.at([self._value])[0].reshape(len(rule.weights), -1)
            mean = rule.weights @ values
            moments = mean, np.sqrt(rule.weights @ np.square(values - mean))
            return Listed(values, rule.weights, lambda: moments, lambda: self).take(places)
        lower, upper = (np.full(len(places), limit) for limit in self._limits)
        return Empirical(self._draws(block, places), lower, upper)

    def _exact_rule(self, variables: frozenset[Node]) -> Cubature | None:
        rule = self._blocks.source.rule(variables) if self._blocks.count == 1 else None
        return rule if rule and len(rule.weights) * self._value.size <= MOST_VALUES else None

    def _moments_in(self, block: int) -> Moments:
        if block not in self._moments:
            self._moments[block] = self._block_moments(block)
        return self._moments[block]

    def _block_moments(self, block: int) -> Moments:
        def given(rule: Cubature) -> Moments:
            means, variances = (x.reshape(len(x), -1).astype(float) for x in rule.at(nodes))
            return means, variances

        nodes = self._moment_nodes or [graph.cast(self._value, ops.FLOAT), graph.constant(0.0)]
        if (rule := self._rule(reads(nodes))) and (rule.is_sum or self._is_smooth(rule, given(rule)[0])):
            return settled_moments(lambda deep: None if deep else rule, given)
        return self._over_draws(*self._blocks.evaluate(list(map(_unspread, nodes)), block))

    def _over_draws(self, means: Array, variances: Array) -> Moments:
        mean = means.mean(axis=0)
        gaps = means - mean
        spread = np.einsum("i...,i...->...", gaps, gaps) / (len(gaps) - (not self._moment_nodes))
        sd = np.sqrt(variances.mean(axis=0) + np.where(np.isfinite(mean), spread, np.inf))
        shape: Any = self._value.shape
        return np.broadcast_to(mean, shape).ravel(), np.broadcast_to(sd, shape).ravel()

    @staticmethod
    def _is_smooth(rule: Cubature, values: Array) -> bool:
        mean, error = rule.mean(values)
        return bool((error <= _SMOOTH * np.sqrt(rule.weights @ np.square(values - mean)) + 1e-12 * np.abs(mean)).all())

    def _moment(self, which: int) -> Array:
        def of_block(block: int, places: Array, chosen: Array) -> Array:
            found, is_data = self._moments_in(block)[which][places], self._supplied[self.elements[chosen]]
            return np.where(is_data, self._draws(block, places)[0] * (which == 0), found) if is_data.any() else found

        return self._each(of_block)

    def mean(self) -> Array:
        return self._moment(0)

    def sd(self) -> Array:
        return self._moment(1)

    def _mixture(self, block: int, places: Array, rule: Cubature | None) -> Law | None:
        """The conditional distributions at the points of the rule, or at the draws."""
        if self._family is None or self._family.event_shape:
            return None
        if rule is None:
            count, rows = self._blocks.draws, self._blocks.inputs(self._family.nodes(), block)
            rule = Cubature(rows, np.full(count, 1 / count), np.zeros(count, int), np.zeros(count, bool))
        moments = functools.partial(self._moments_in, block)
        return Mixed(self._family, self._value, rule, moments, lambda: self).take(places)

    def _averaged(self, name: str, x: Array) -> Array:
        def of_block(block: int, places: Array, chosen: Array) -> Array:
            points, is_data = x[..., chosen], self._supplied[self.elements[chosen]]

            def of(law: Law | None) -> Any:
                with contextlib.suppress(ModelError):  # The family has no distribution function.
                    return law and getattr(law, name)(points)

            rule = self._rule(reads(self._family.nodes())) if self._family else None
            found = of(self._mixture(block, places, rule))
            if found is not None and rule and not rule.is_sum:  # A narrow family can fall between a rule's points.
                weights = rule.weights * (rule.parts == rule.parts[rule.weights.argmax()])
                coarse = Cubature(rule.rows, weights / weights.sum(), rule.parts, rule.rim)
                if not np.allclose(of(self._mixture(block, places, coarse)), found, 0.03, 1e-12, equal_nan=True):
                    found = of(self._mixture(block, places, None))
            if found is None:
                return np.asarray(of(self._drawn(block, places)))
            return np.where(is_data, of(self._drawn(block, places)), found) if is_data.any() else np.asarray(found)

        return self._each(of_block)

    def pdf(self, x: Array) -> Array:
        return self._averaged("pdf", x)

    def cdf(self, x: Array) -> Array:
        return self._averaged("cdf", x)

    def quantile(self, probabilities: Array) -> Array:
        return self._each(lambda block, places, _: self._drawn(block, places).quantile(probabilities))

    def mode(self) -> Array:
        return self._each(lambda block, places, _: self._drawn(block, places).mode())

    def outcomes(self) -> Array | None:
        if self._value.type is ops.FLOAT and self._family:
            return None
        found: list[Array | None] = []

        def note(block: int, places: Array, _: Array) -> Array:
            found.append(self._drawn(block, places).outcomes())
            return places

        self._each(note)
        return None if any(x is None for x in found) else np.unique(np.concatenate(found))  # type: ignore[arg-type]

    def empirical(self) -> Law:
        """The law of the draws alone, which needs no more code to be compiled."""
        lower, upper = (np.full(len(self.elements), limit) for limit in self._limits)
        return Empirical(self._each(lambda block, places, _: self._draws(block, places)), lower, upper)

    def table(self) -> dict[str, Array]:
        """The summary's statistics. Mixing is the fit's affair, and is judged there."""

        def of_block(block: int, places: Array, _: Array) -> Array:
            also = list(map(_unspread, self._moment_nodes)) if self._blocks.count > 1 else []
            values, *moments = self._blocks.evaluate([self._value, *also], block)
            self._moments |= {block: self._over_draws(*moments)} if moments else {}
            draws = _columns(values, places)
            count, batches = len(draws), min(_BATCHES, len(draws))
            means = draws[: count - count % batches].reshape(batches, count // batches, -1).mean(axis=1)
            quantiles = _quantiles(np.array(draws.T, float, order="C"), np.array([0.05, 0.5, 0.95]) * (count - 1))
            return np.vstack([quantiles, means.std(axis=0) / math.sqrt(max(batches - 1, 1))])

        drawn = dict(zip(("q5", "median", "q95", "mcse_mean"), self._each(of_block), strict=True))
        table = {"mean": self.mean(), "sd": self.sd(), **drawn}
        return table | dict.fromkeys(("mcse_sd", "r_hat", "ess_bulk", "ess_tail"), np.full(len(self.elements), np.nan))


def _quantiles(rows: Array, ranks: Array) -> list[Array]:
    """Of each row, which is reordered, at rising ranks that need not be whole. NumPy is quick only at one a time."""
    if not len(ranks):
        return []
    middle = len(ranks) // 2
    place, share = int(ranks[middle]), ranks[middle] % 1
    rows.partition(place)
    below = rows[:, place].copy()
    above = np.fmin.reduce(rows[:, place + 1 :], axis=1) if share else below
    found = np.where(below == above, below, below + share * (above - below))
    higher = _quantiles(rows[:, place:], ranks[middle + 1 :] - place)
    lower = _quantiles(rows if (ranks[:middle] > place).any() else rows[:, : place + 1], ranks[:middle])
    return [*lower, found, *higher]


def _columns(values: Array, places: Array) -> Array:
    draws = values.reshape(len(values), math.prod(values.shape[1:]))
    return draws if np.array_equal(places, np.arange(draws.shape[1])) else draws[:, places]


def _unspread(node: Node) -> Node:
    return node.args[0] if node.kind is graph.Kind.BROADCAST else node
