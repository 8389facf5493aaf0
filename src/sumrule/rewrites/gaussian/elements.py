"""Parts a variable of which only some elements are Gaussian, such as coefficients with one Cauchy prior."""

from collections.abc import Sequence

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.evaluate import compute
from sumrule.distributions.constraints import real
from sumrule.models import Unknown
from sumrule.models.sites import element_name
from sumrule.rewrites.affine import Analysis, NotAffineError
from sumrule.rewrites.affine.form import flat, positions
from sumrule.rewrites.gaussian.rows import may_be_quadratic, read
from sumrule.rewrites.gaussian.states import substituted
from sumrule.rewrites.problem import Problem, Removal

_MOVES = (Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.GATHER)


def in_parts(problem: Problem, candidates: Sequence[Unknown]) -> Problem | None:
    """The problem with one of the candidates as two unknowns, the second of which may be Gaussian."""
    for site in candidates:
        if site.variable.size > 1 and not problem.limits_another(site.variable):
            is_other = _not_gaussian(problem, site.variable)
            if is_other.any() and not is_other.all():
                return _parted(problem, site, is_other)
    return None


def _views(outputs: Sequence[Node], variable: Node) -> tuple[dict[Node, Array], list[Node]]:
    """The nodes that only rearrange the variable, with the elements that they hold; and those that others read."""
    views, used = {variable: positions(variable.shape)}, list(outputs)
    for node in graph.walk(outputs, lambda node: variable in node.free):
        others = node.sources[1:]
        if node.kind in _MOVES and node.args[0] in views and not any(other.free for other in others):
            operands = [views[node.args[0]], *(index.value for index in node.args[1:])]
            views[node] = compute(node, operands, node.shape)  # type: ignore[arg-type]
        else:
            used += node.args
    return views, [node for node in used if node in views]


def _not_gaussian(problem: Problem, variable: Node) -> Array:
    analysis, is_other = Analysis([variable]), np.zeros(variable.size, bool)
    for term in sorted(problem.reading([variable]), key=may_be_quadratic):
        try:
            list(read(term, analysis))
        except NotAffineError as refusal:
            views, used = _views([refusal.node], variable)
            for node in used:
                is_other[views[node]] = True
            if is_other.all():
                break
    return is_other


def _parted(problem: Problem, site: Unknown, is_other: Array) -> Problem:
    elements = [np.flatnonzero(is_other), np.flatnonzero(~is_other)]
    parts = [graph.variable(site.name, [len(chosen)]) for chosen in elements]
    place, old = np.argsort(np.concatenate(elements)), problem.reading([site.variable])
    views, used = _views([term.density for term in old], site.variable)

    def rebuilt(picks: Array) -> Node:
        if is_other[picks].all():
            return flat(parts[0], place[picks])
        if not is_other[picks].any():
            return flat(parts[1], place[picks] - len(elements[0]))
        return flat(graph.concatenate(parts), place[picks])

    def name(chosen: Array) -> str:
        index = np.unravel_index(chosen[0], site.variable.shape)  # type: ignore[arg-type]
        first = element_name(site, [int(i) for i in index], problem.original.origin)
        return first if len(chosen) == 1 else f"{first} with {len(chosen) - 1:,} more of {site.name}"

    added = [Unknown(name(chosen), part, real, span=site.span) for chosen, part in zip(elements, parts, strict=True)]
    note = f"{site.name}: the log density is not quadratic in {added[0].name}, so the rest is taken on its own."
    terms = substituted(old, {node: rebuilt(views[node]) for node in used})
    return problem.rewritten(old, terms, note, Removal({site.variable: rebuilt(views[site.variable])}), added)
