"""Zero inflation and hurdles that a Stan program spells out with ``if (y[n] == 0)``.

The branch for the other rows is log w + log p(y). Run on all rows, it gives a candidate: p with probability w, and else
0. That is accepted if it agrees with both branches at random points.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.transform import rebuilt
from sumrule.compiler.math.elementary import exp, expm1
from sumrule.distributions import Bernoulli, Mixture, Truncated
from sumrule.errors import SumruleError
from sumrule.models import Factor, Model
from sumrule.models.sites import Site
from sumrule.workflow.mixtures import TOLERANCE, at_random_points, densities_in, statement_of

_MOST_STATEMENTS = 3  # In the branch for the rows that are not zero.


def with_branches_joined(model: Model) -> list[tuple[Site, Node]]:
    """The model's terms, with one statement about all rows in the place of each such pair of branches."""
    terms: list[tuple[Site, Node]] = list(model.terms)
    place = 0
    while place < len(terms):
        for start, stop, joined in itertools.islice(_joined(model, [site for site, _ in terms], place), 1):
            terms[start:stop], place = [(joined, joined.log_density)], start
        place += 1
    return terms


def _joined(model: Model, sites: Sequence[Site], place: int) -> Iterator[tuple[int, int, Factor]]:
    """If the site at ``place`` has the statement about the rows that are not zero, the run that a factor replaces."""
    if not isinstance(site := sites[place], Factor) or site.log_density.ndim != 1:
        return
    for density in densities_in([site.log_density]):
        value = statement_of(density).value
        if value.free or value.kind is not Kind.GATHER or (data := value.args[0]).ndim != 1:
            continue
        others = np.flatnonzero(data.value)
        if not 0 < len(others) < data.size or not np.array_equal(value.args[1].value, others):
            continue
        for before, after, zeros_first in itertools.product(*[range(_MOST_STATEMENTS)] * 2, (True, False)):
            start, stop = place - before - zeros_first, place + after + 2 - zeros_first
            run = [x.log_density for x in sites[max(start, 0) : stop] if isinstance(x, Factor)]
            run = run if zeros_first else run[::-1]
            if [x.shape for x in run] == [(data.size - len(others),), *[others.shape] * (before + 1 + after)]:
                found = None
                with contextlib.suppress(SumruleError, IndexError):
                    found = _verified(model, run[0], graph.as_node(sum(run[1:])), density)
                if found is not None:
                    yield start, stop, replace(site, log_density=found)


def _verified(model: Model, zeros: Node, rest: Node, density: Node) -> Node | None:
    """The candidate's log density, if it is right."""
    value, family = statement_of(density)
    data, index = value.args
    (log_weight,) = graph.substitute([rest], {density: graph.broadcast_to(0.0, density.shape)})
    log_weight, *parameters = _on_all_rows([log_weight, *family.nodes()], index, data.size)
    is_inflated = any(type(statement_of(x).distribution) is type(family) for x in densities_in([zeros]))
    family = family.on(parameters)
    if family.discrete and not is_inflated:  # A hurdle. Its truncation may check that the value is at least 1.
        ones = graph.broadcast_to(1, data.shape)
        log_weight = graph.substitute([log_weight], {graph.gather(data, [np.arange(data.size)]): ones, data: ones})[0]
        log_weight, family = graph.as_node(log_weight + family.log_sf(0)), Truncated(family, lower=1)
    weights = graph.stack([-expm1(log_weight), exp(log_weight)], 1)
    found = Mixture(weights, [Bernoulli(0.0), family]).log_density(data)
    points, is_zero = list(itertools.islice(at_random_points(model, [found, zeros, rest]), 2)), data.value == 0

    def agrees(whole: Array, *branches: Array) -> bool:
        return np.allclose(np.r_[whole[is_zero], whole[~is_zero]], np.concatenate(branches), TOLERANCE, TOLERANCE)

    return found if len(points) == 2 and all(agrees(*values) for values in points) else None


def _on_all_rows(nodes: Sequence[Node], index: Node, count: int) -> list[Node]:
    """Nodes that were made for the turns of a loop that read the rows at ``index``, made again for all rows."""
    turns = index
    while earlier := [arg for arg in turns.args if arg.shape == index.shape and turns.kind is not Kind.GATHER]:
        turns = earlier[0]
    new = {turns: graph.constant(np.arange(count) + turns.value[0] - index.value[0])}
    for node in graph.walk(nodes, lambda node: node is not turns):
        is_spread = node.kind is Kind.BROADCAST and node.shape[:1] == index.shape
        if node is not turns and (is_spread or any(arg in new for arg in node.args)):
            shape = (count, *node.shape[1:]) if node.shape[:1] == index.shape else node.shape
            new[node] = rebuilt(node, [new.get(arg, arg) for arg in node.args], shape)
    return [new.get(node, node) for node in nodes]
