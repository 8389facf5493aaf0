"""Mixtures that a Stan program spells out, with ``log_mix``, ``log_sum_exp`` or any other formula.

If a term is log sum_k w_k p_k(y), then log w_k is its value with log p_k set to 0 and the others to -inf. That gives a
candidate, which is accepted if the two agree at random points, up to a constant.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution, Mixture
from sumrule.errors import SumruleError
from sumrule.models import Model
from sumrule.rewrites import Term
from sumrule.rewrites.terms import Statement

_TRIES, TOLERANCE = 5, 1e-9
_MOST_COMPONENTS = 50


def at_random_points(model: Model, nodes: Sequence[Node]) -> Iterator[list[Array]]:
    """The nodes' values at a few points where the first is finite. Formulas that are equal there are the same."""
    nodes, rng = model.of_q(nodes), np.random.default_rng(0)
    for _ in range(_TRIES if all(x.free <= {model.q} for x in nodes) else 0):
        values = None
        with contextlib.suppress(SumruleError):
            values = graph.evaluate(nodes, {model.q: rng.uniform(-1, 1, model.dim)})
        if values and np.isfinite(values[0]).all():
            yield values


def _is_density(node: Node) -> bool:
    return (found := graph.macro_of(node)) is not None and isinstance(found[0].meaning, Distribution)


def densities_in(nodes: Sequence[Node]) -> list[Node]:
    """The outermost log densities that these read, with or without unknowns."""
    return list(filter(_is_density, graph.walk(nodes, lambda node: not _is_density(node))))


def statement_of(density: Node) -> Statement:
    found = graph.macro_of(density)
    assert found
    formula, (value, *parameters) = found
    return Statement(value, formula.meaning.on(parameters))


def as_mixture(model: Model, parts: Sequence[Term], densities: Sequence[Node]) -> Term | None:
    """One statement for the sum of the ``parts``, if that mixes these ``densities`` of the same data."""
    first = min(parts, key=lambda term: term.density.ndim)
    shape: Any = first.density.shape
    if not all(graph.is_static(x.shape) for x in (*densities, *(term.density for term in parts))):
        return None
    if not all(np.array_equal(term.weights.ravel(), first.weights.ravel()) for term in parts):
        return None
    total = graph.as_node(sum(graph.reshape(term.density, shape) for term in parts))
    for rows_first in (True, False):
        with contextlib.suppress(SumruleError):
            if (found := _candidate(total, densities, rows_first)) is not None:
                points = at_random_points(model, [graph.as_node(Term(total - found, first.weight, "").weighted)])
                gaps = [values[0] for values in itertools.islice(points, 2)]
                if len(gaps) == 2 and np.allclose(gaps[0], gaps[1], TOLERANCE, TOLERANCE):
                    return replace(first, density=found)
    return None


def _candidate(total: Node, densities: Sequence[Node], rows_first: bool) -> Node | None:
    """Each density has the rows' axes at one end, and any others run over components."""
    rows: Any = total.shape
    count = sum(density.size for density in densities) // total.size
    if not 1 < count <= _MOST_COMPONENTS:
        return None
    variates, components, log_weights = [], [], []
    for density in densities:
        shape: Any = density.shape
        others = shape[len(rows) :] if rows_first else shape[: len(shape) - len(rows)]
        if shape != (rows + others if rows_first else others + rows):
            return None
        value, family = statement_of(density)
        for index in np.ndindex(others):
            picks = [*graph.grid(rows), *index] if rows_first else [*index, *graph.grid(rows)]
            whole = graph.broadcast_to(value, shape + value.shape[value.ndim - len(family.event_shape) :])
            variates.append(graph.gather(whole, picks) if others else whole)
            components.append(family.take(shape, picks) if others else family)
            if not np.array_equal(variates[0].value, variates[-1].value):
                return None
            alone = np.full(others, -math.inf)
            alone[index] = 0.0
            chosen = dict.fromkeys(densities, graph.constant(-math.inf))
            chosen[density] = graph.constant(alone.reshape(others + (1,) * len(rows) * (not rows_first)))
            log_weights += graph.substitute([total], {x: graph.broadcast_to(new, x.shape) for x, new in chosen.items()})
    return Mixture(graph.softmax(graph.stack(log_weights, len(rows))), components).log_density(variates[0])
