"""Weighted points that stand for the joint distribution of a few variables, with no Monte Carlo error."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.errors import ModelError
from sumrule.inference.quadrature import Integral
from sumrule.rewrites import Problem
from sumrule.rewrites.forward import outcome_marginal

MOST_VALUES = 2**22  # Points times elements.
_RIM = 0.8  # Beyond this share of a lattice's depth or reach.
_TANH_SINH = np.arange(-32, 33) / 8


@dataclass(frozen=True)
class Cubature:
    """Each label in ``parts`` picks a coarser rule. ``rim`` marks the points that are farthest out in a tail."""

    rows: Mapping[Node, Array]
    weights: Array
    parts: Array
    rim: Array
    is_sum: bool = True  # Over all possible values, rather than a stand-in for an integral.

    @classmethod
    def single(cls, stream: Node) -> "Cubature":
        return cls({stream: np.zeros(1)}, np.ones(1), np.zeros(1, int), np.zeros(1, bool))

    @classmethod
    def of(cls, integral: Integral, deep: bool) -> "Cubature":
        lattice, model = integral.deep if deep else integral.lattice, integral.model
        weights = lattice.weights()
        kept = lattice.heights > lattice.top - lattice.effort.depth
        points = lattice.chart.points(lattice.step * lattice.positions(lattice.keys[kept]))[0]
        values = model.values([site.name for site in model.unknowns], points)
        rim = lattice.heights[kept] < lattice.top - _RIM * lattice.effort.depth
        rim |= (np.abs(points) > integral.reach**_RIM).any(axis=1)
        rows = {site.variable: values[site.name] for site in model.unknowns}
        return cls(rows, weights[kept] / weights[kept].sum(), lattice.sublattices()[kept], rim, is_sum=False)

    def at(self, nodes: Sequence[Node]) -> list[Array]:
        """Functions of the variables at each point."""
        return native.evaluate_rows(nodes, self.rows) if nodes else []

    def times(self, other: "Cubature", is_conditional: bool = False) -> "Cubature":
        """Every pair of points. A conditional rule already has its own points for each of these in turn."""
        each = len(other.weights) // len(self.weights) if is_conditional else len(other.weights)
        left, right = np.divmod(np.arange(len(self.weights) * each), each)
        right = np.arange(len(left)) if is_conditional else right
        weights = self.weights[left] * other.weights[right]
        left, right = left[weights > 0], right[weights > 0]
        return Cubature(
            {k: x[left] for k, x in self.rows.items()} | {k: x[right] for k, x in other.rows.items()},
            weights[weights > 0],
            self.parts[left] * (other.parts.max() + 1) + other.parts[right],
            self.rim[left] | other.rim[right],
            self.is_sum and other.is_sum,
        )

    def mean(self, values: Array) -> tuple[Array, Array]:
        """Of (point, element) values, with a bound on its error."""
        mean, size = self.weights @ values, self.weights @ np.abs(values)
        error = self.weights[self.rim] @ np.abs(values[self.rim]) + (0 if self.is_sum else 1e-14) * size
        for points, weights in self._coarser:
            error = np.fmax(error, np.abs(weights @ values.take(points, axis=0) - mean))
        return mean, error

    @functools.cached_property
    def _coarser(self) -> list[tuple[Array, Array]]:
        """The points and weights of each part."""
        parts = (np.flatnonzero(self.parts == part) for part in range(self.parts.max() + 1))
        return [
            (points, self.weights[points] / self.weights[points].sum())
            for points in parts
            if 0 < len(points) < len(self.parts)
        ]

    def rim_share(self, values: Array) -> Array:
        size = self.weights @ np.abs(values)
        return np.asarray(self.weights[self.rim] @ np.abs(values[self.rim]) / np.where(size > 0, size, 1.0))


class Cubatures:
    """Makes rules from the integrals over what remains and the distributions of what was removed."""

    def __init__(self, problem: Problem, integrals: Sequence[Integral]) -> None:
        self.problem, self.integrals = problem, integrals
        self._of_integral = functools.cache(Cubature.of)
        self.over = functools.cache(self._over)

    def marginal(self, variable: Node) -> Distribution | None:
        found = next((step.marginals.get(variable) for step in self.problem.removals if variable in step.draws), None)
        return found or outcome_marginal(self.problem.original, variable)

    def _over(self, variables: frozenset[Node], deep: bool = False) -> Cubature | None:
        """None if their joint distribution is not known in this form, or would take too many points."""
        needed, chain = set(variables), []
        for step in self.problem.removals:
            if found := [variable for variable in step.draws if variable in needed]:
                if len(found) > 1 or found[0].size != 1 or found[0] not in step.marginals:
                    return None
                chain.append((found[0], step.marginals[found[0]]))
                needed = (needed - set(found)) | reads(step.marginals[found[0]].nodes())
        rule: Cubature | None = Cubature.single(self.problem.stream)
        for integral in self.integrals:
            if rule and needed & (own := {site.variable for site in integral.model.unknowns}):
                other, needed = self._of_integral(integral, deep), needed - own
                rule = rule.times(other) if len(rule.weights) * len(other.weights) <= MOST_VALUES // 4 else None
        for variable, family in reversed(chain):
            rule = expanded(rule, variable, family) if rule and not needed else None
        return None if needed else rule


def reads(nodes: Iterable[Node]) -> frozenset[Node]:
    return frozenset[Node]().union(*(node.free for node in nodes))


def at_points(family: Distribution, shape: tuple[int, ...], rule: Cubature) -> Distribution:
    """With known parameters, for the batch (point, element). One that is constant along an axis has length 1 there."""
    values = iter(rule.at([node for node in family.nodes() if node.free]))

    def known(node: Node, rank: int) -> Node:
        value = next(values) if node.free else node.value[None]
        batch, own = value.shape[1 : value.ndim - rank], value.shape[value.ndim - rank :]
        if math.prod(batch) > 1:
            value = value.reshape(len(value), *[1] * (len(shape) - len(batch)), *batch, *own)
            value = np.broadcast_to(value, (len(value), *shape, *own))
        return graph.constant(value.reshape(len(value), -1, *own))

    return family.map(known)


def whole_numbers(family: Distribution) -> Array:
    """All that any member of a discrete batch takes, but for a tail of 1e-18."""
    least, most = family.interval().limits()
    if not most - least < 1000:
        least, most = family.inverse(-41.5, -1e-18).value.min(), family.inverse(-1e-18, -41.5).value.max()
    if not most - least < MOST_VALUES:
        raise ModelError(f"{family.name} takes too many values to list.")
    return np.arange(int(least), int(most) + 1)


def expanded(rule: Cubature, variable: Node, family: Distribution) -> Cubature | None:
    """With one more variable: each of its values, or its quantiles at the nodes of the tanh-sinh rule."""
    count, family = len(rule.weights), at_points(family, (), rule)
    try:
        outcomes = whole_numbers(family) if family.discrete else _TANH_SINH
        if count * len(outcomes) > MOST_VALUES // 16 or (family.has_atoms and not family.discrete):
            return None
        parts, rim = np.zeros(len(outcomes), int), np.zeros(len(outcomes), bool)
        if family.discrete:
            values, weights = outcomes, np.exp(family.log_density(outcomes).value)
        else:
            log_p, log_q = (-np.logaddexp(0, sign * np.pi * np.sinh(outcomes)) for sign in (-1, 1))
            values, weights = family.inverse(log_p, log_q).value, np.exp(log_p + log_q) * np.cosh(outcomes)
            # Rounding must not put a value on a limit, where what depends on it need not be defined.
            support = family.interval()
            lower, upper = support.lower.value, support.upper.value
            values = values.clip(np.nextafter(lower, np.inf) + 1e-150, np.nextafter(upper, -np.inf))
            weights, parts, rim = weights / weights.sum(), np.arange(len(outcomes)) % 2, np.abs(outcomes) > 3.7
    except ModelError:  # The family has no quantile function.
        return None
    values, weights, parts, rim = (
        np.broadcast_to(x, (count, len(outcomes))).ravel() for x in (values, weights, parts, rim)
    )
    rows: dict[Node, Array] = {variable: values.astype(variable.type.value).reshape(-1, *variable.shape)}
    return rule.times(Cubature(rows, weights, parts, rim, family.discrete), is_conditional=True)
