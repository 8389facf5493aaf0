"""Makes the states of a recurrence the unknowns, in the place of its innovations.

If x[t] = f(x[t - 1]) + d z[t], then z[t] = (x[t] - f(x[t - 1])) / d, with Jacobian 1 / |d|. Each state depends on all
earlier innovations, but each innovation on only two states, so that the rows become banded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node
from sumrule.compiler.graph.core import make
from sumrule.compiler.math.elementary import log
from sumrule.distributions.constraints import real
from sumrule.models import Unknown
from sumrule.rewrites.affine import Analysis, NotAffineError
from sumrule.rewrites.affine.form import flat
from sumrule.rewrites.gaussian.scales import ONE, is_almost_never_zero, known
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.terms import Term
from sumrule.rewrites.words import listed

_SHORTEST = 8


class _Chain(NamedTuple):
    """``states`` equal ``steps``, which read the earlier states. ``histories`` replace the recurrence's results."""

    states: list[Node]
    steps: list[Node]
    histories: dict[Node, Node]


def in_states(problem: Problem, candidates: Sequence[Unknown]) -> Problem | None:
    """The problem after this change for its first recurrence that is driven by some of the candidates."""
    long = [
        site for site in candidates if site.variable.size >= _SHORTEST and not problem.limits_another(site.variable)
    ]
    variables = {site.variable for site in long}
    nodes = graph.walk([term.density for term in problem.reading(variables)], lambda node: bool(node.free & variables))
    for pick in (node for node in nodes if node.kind is Kind.PICK and graph.is_static(node.shape)):
        readers = [site for site in long if site.variable in pick.free]
        for driving in [*([site] for site in readers), readers] if readers else ():
            try:
                chain = _chain(pick, Analysis(site.variable for site in driving))
                if changed := chain and _changed(problem, chain, driving):
                    return changed
            except NotAffineError:
                pass
    return None


def _chain(pick: Node, analysis: Analysis) -> _Chain | None:
    source = pick.args[0]
    if source.kind is Kind.SCAN:
        return _of_scan(source, analysis)
    return _of_cumsum(pick, analysis) if source.attr[0].name == "cumsum" else None


def _of_cumsum(pick: Node, analysis: Analysis) -> _Chain | None:
    (increments,), length = pick.args[0].args, graph.count(pick, -1)
    form = analysis.of(increments)
    first = int(min((entries.rows % length).min(initial=length) for _, entries in form.entries()))
    state = graph.variable("state", (*pick.shape[:-1], length - first))
    before = graph.cumsum(graph.concatenate([np.zeros((*pick.shape[:-1], 1)), form.constant[..., :first]], -1))
    history = graph.concatenate([before, state], -1)
    return _Chain([state], [history[..., first:-1] + increments[..., first:]], {pick: history[..., 1:]})


def _of_scan(scan: Node, analysis: Analysis) -> _Chain | None:
    recurrence, (length,) = scan.attr, scan.shape
    firsts, nexts = (dict(zip(recurrence.carries, nodes, strict=False)) for nodes in (scan.args, recurrence.nexts))
    if any(first.type is not ops.FLOAT for first in firsts.values()):
        return None
    starts = {first: graph.variable("state", first.shape) for first in firsts.values() if analysis.varies(first)}
    histories: dict[Node, Node] = {}

    def stacked(carry: Node) -> Node:
        rows = {other: graph.section(history, 0, length) for other, history in histories.items()}
        return graph.vectorize([nexts[carry]], rows | {recurrence.step: graph.iota(length)}, length)[0]

    def history(carry: Node, later: Node) -> Node:
        return graph.concatenate([graph.expand_dims(starts.get(firsts[carry], firsts[carry]), 0), later])

    states = {c: graph.variable("state", (length, *c.shape)) for c in nexts if analysis.varies(nexts[c])}
    histories |= {carry: history(carry, state) for carry, state in states.items()}
    # A carry with no innovation of its own, such as a lag, follows from the others.
    while ready := [c for c in nexts if c not in histories and not nexts[c].free & (nexts.keys() - histories.keys())]:
        histories |= {carry: history(carry, stacked(carry)) for carry in ready}
    if not states or len(histories) < len(nexts):
        return None
    picks = {
        make(Kind.PICK, [scan], k, histories[carry].shape, ops.FLOAT): histories[carry] for k, carry in enumerate(nexts)
    }
    return _Chain([*states.values(), *starts.values()], [*map(stacked, states), *starts], picks)


def _changed(problem: Problem, chain: _Chain, driving: Sequence[Unknown]) -> Problem | None:
    """None unless each step has exactly one innovation, and each innovation one step."""
    states, steps = (graph.concatenate([graph.reshape(x, [-1]) for x in nodes]) for nodes in chain[:2])
    form = Analysis(site.variable for site in driving).of(steps)
    found = [(source, entries) for source, entries in form.entries() if len(entries.rows)]
    if not found or not _is_permutation([entries.rows for _, entries in found], steps.size):
        return None
    if not all(entries.factor is None or is_almost_never_zero(entries.factor) for _, entries in found):
        return None
    innovations, jacobian = {}, []
    for site in driving:
        own = [entries for source, entries in found if source is site.variable]
        if not own or not _is_permutation([entries.columns for entries in own], site.variable.size):
            return None
        parts = []
        for entries in own:
            factor = ONE if entries.factor is None else entries.factor
            slope = flat(factor, entries.picks) if factor.shape else factor
            parts.append(flat(states - form.constant, entries.rows) / known(entries.values) / slope)
            weight = np.asarray(-1.0 * len(entries.rows) / slope.size)
            jacobian.append(Term(log(abs(slope)), weight, site.name, site.span))
            jacobian.append(Term.of(known(-np.log(abs(entries.values)).sum()), site.name, site.span))
        order = np.argsort(np.concatenate([entries.columns for entries in own]))
        innovations[site.variable] = flat(graph.concatenate(parts), order.reshape(site.variable.shape))
    names = listed([site.name for site in driving])
    added = [
        Unknown(f"the states of {names}" + f" ({k + 1})" * (k > 0), state, real, span=driving[0].span)
        for k, state in enumerate(chain.states)
    ]
    old = problem.reading(innovations)
    note = f"{names}: each step of a recurrence has its own innovation, so its states can stand in for them."
    terms = [*substituted(old, innovations | chain.histories), *jacobian]
    return problem.rewritten(old, terms, note, Removal(innovations), added)


def substituted(terms: Sequence[Term], replacements: dict[Node, Node]) -> Iterator[Term]:
    densities = graph.substitute([term.density for term in terms], replacements)
    return (replace(term, density=density) for term, density in zip(terms, densities, strict=True))


def _is_permutation(parts: Sequence[graph.Array], size: int) -> bool:
    return bool((np.bincount(np.concatenate(parts), minlength=size) == 1).all())
