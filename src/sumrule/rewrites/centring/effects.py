"""Finds the unknowns whose spread another unknown governs: centred, as ``u ~ Normal(mu, tau)``, or as ``mu + tau * u``.

Only speed rests on what is found here. Any choice gives a valid change of variables, provided that no part reads,
through other effects, its own unknown.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node
from sumrule.distributions import LogNormal
from sumrule.distributions.constraints import Interval
from sumrule.distributions.continuous.kinds import LocationScale
from sumrule.models import Unknown
from sumrule.rewrites.problem import Problem
from sumrule.rewrites.terms import Term

_MOVES = (Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.GATHER)


class Effect(NamedTuple):
    """u, the unknown or its log, has a prior of this ``loc`` and ``scale``. The data see ``shift + factor * u``."""

    site: Unknown
    logged: bool
    loc: Node
    scale: Node
    shift: Node
    factor: Node
    product: Node | None = None  # If they see it only as the weights of a known matrix's columns, that product.

    @property
    def parts(self) -> tuple[Node, Node, Node, Node]:
        return self.loc, self.scale, self.shift, self.factor

    @property
    def has_one_reach(self) -> bool:
        """Does the prior give all that the data see of it the same spread?"""
        return all((x.args[0] if x.kind is Kind.BROADCAST else x).size == 1 for x in (self.scale, self.factor))


def find_effects(problem: Problem) -> list[Effect]:
    """In an order in which each reads only earlier ones."""
    reads: dict[Node, frozenset[Node]] = {}
    found: list[tuple[Effect, list[Term]]] = []
    for site in problem.unknowns:
        prior = _prior(site, problem)
        if prior and site.variable not in _upstream(prior[0].parts, reads):
            reads[site.variable] = prior[0].loc.free | prior[0].scale.free
            found.append(prior)
    readers = _readers(problem.terms) if found else {}
    effects = []
    for effect, priors in found:
        effect = effect if effect.logged else _with_use(effect, priors, readers, reads)
        if effect.scale.free or effect.factor.free:
            reads[effect.site.variable] |= effect.shift.free | effect.factor.free
            effects.append(effect)
        else:
            del reads[effect.site.variable]
    return sorted(effects, key=lambda effect: len(_upstream([effect.site.variable], reads)))


def _upstream(nodes: Sequence[Node], reads: Mapping[Node, frozenset[Node]]) -> set[Node]:
    found = {variable for node in nodes for variable in node.free}
    while more := {source for variable in found for source in reads.get(variable, ())} - found:
        found |= more
    return found


def _positions(value: Node, variable: Node) -> Any:
    """Which element of the variable each element of ``value`` is, if that is all there is to it."""
    node = value
    while node.kind in _MOVES and not any(index.free for index in node.args[1:]):
        node = node.args[0]
    if node is not variable:
        return None
    numbered = np.arange(variable.size, dtype=float).reshape(variable.shape)  # type: ignore[arg-type]
    return graph.evaluate([value], {variable: numbered})[0].astype(np.int64)


def _prior(site: Unknown, problem: Problem) -> tuple[Effect, list[Term]] | None:
    """Statements that give every element one prior."""
    variable, constraint = site.variable, site.constraint
    if not isinstance(constraint, Interval) or constraint.discrete or not variable.size:
        return None
    lower, upper = graph.literal(constraint.lower), graph.literal(constraint.upper)
    if lower not in (0, -math.inf) or upper != math.inf:
        return None
    family = LogNormal if lower == 0 else LocationScale
    priors, parts, covered = [], [graph.constant(np.zeros(variable.size))] * 2, np.zeros(variable.size)
    for term in problem.reading([variable]):
        statement = term.statement
        if statement and isinstance(statement.distribution, family) and statement.value.shape == term.density.shape:
            positions = _positions(statement.value, variable)
            if positions is not None and (term.weights == 1).all():
                priors.append(term)
                np.add.at(covered, positions, 1)
                given = [statement.distribution.parameters[name] for name in ("loc", "scale")]
                if statement.value is not variable and (positions.size < variable.size or any(x.ndim for x in given)):
                    given = [graph.scatter(old, [positions], new) for old, new in zip(parts, given, strict=True)]
                    parts, given = given, [graph.reshape(x, variable.shape) for x in given]
    if (covered != 1).any() or problem.limits_another(variable):
        return None
    return Effect(site, lower == 0, given[0], given[1], graph.constant(0.0), graph.constant(1.0)), priors


def _readers(terms: Sequence[Term]) -> dict[Node, set[Node]]:
    """What computes with each node; a check that only looks at it does not."""
    readers = defaultdict(set)
    for node in graph.walk([term.density for term in terms], lambda node: bool(node.free) and node.type is ops.FLOAT):
        if node.type is ops.FLOAT:
            for arg in node.args[:1] if node.kind is Kind.REQUIRE else node.args:
                readers[arg].add(node)
    return readers


def _with_use(
    effect: Effect, priors: Sequence[Term], readers: Mapping[Node, set[Node]], reads: Mapping[Node, frozenset[Node]]
) -> Effect:
    """Follow the unknown for as long as all that is done with it is to shift and scale it."""
    variable = node = effect.site.variable
    own = set(graph.walk([term.density for term in priors], lambda node: variable in node.free))
    shift, factor, in_place, in_order, product = effect.shift, effect.factor, True, True, None
    while len(following := readers.get(node, set()) - own) == 1:
        (reader,) = following
        if reader.kind is Kind.MATMUL and in_order and _weighs_columns(node, reader):
            product = reader
        in_order = in_order and reader.size == variable.size and reader.kind not in (Kind.TRANSPOSE, Kind.GATHER)
        in_place = in_place and reader.shape == variable.shape and reader.kind not in _MOVES
        if reader.kind is Kind.ELEMENTWISE and reader.attr in (ops.add, ops.subtract, ops.multiply, ops.divide):
            other = reader.args[reader.args[0] is node]
            usable = (in_place or not other.shape) and variable not in _upstream([other], reads)
            if reader.attr in (ops.add, ops.subtract):
                operands = [shift if arg is node else arg if usable else 0.0 for arg in reader.args]
                shift = graph.as_node(reader.attr(*operands))
                factor = -factor if reader.attr is ops.subtract and reader.args[1] is node else factor
            elif usable and (reader.attr is ops.multiply or reader.args[0] is node):
                shift = shift if graph.literal(shift) == 0 else reader.attr(shift, other)
                factor = reader.attr(factor, other)
            else:
                break
        elif reader.kind not in (*_MOVES, Kind.REQUIRE):
            break
        node = reader
    return effect._replace(shift=_tamed(shift), factor=_tamed(factor), product=product)


def _weighs_columns(weights: Node, product: Node) -> bool:
    left, right = product.args
    if weights is right:
        return not left.free and right.shape == (weights.size, 1)
    return not right.free and left.shape == (1, weights.size) and right.ndim == 2


def _tamed(x: Node) -> Node:
    """0 where it is not a number of moderate size: the model may mask such a value, or make sense of an infinity."""
    return graph.as_node(ops.where(abs(x) < 1e100, x, 0.0))
