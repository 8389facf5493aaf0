"""Integrates out the unknowns on which the log density is quadratic, given the rest."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution, Normal
from sumrule.distributions.constraints import Interval, real
from sumrule.models import Unknown
from sumrule.rewrites.affine import Analysis, NotAffineError
from sumrule.rewrites.affine.analysis import has_known_coefficients
from sumrule.rewrites.gaussian import ordering
from sumrule.rewrites.gaussian.centred import Rescaled, centred
from sumrule.rewrites.gaussian.elements import in_parts
from sumrule.rewrites.gaussian.identification import refuse_flat_directions
from sumrule.rewrites.gaussian.pencil import Pencil
from sumrule.rewrites.gaussian.rows import Rows, may_be_quadratic, read
from sumrule.rewrites.gaussian.scales import constant_term
from sumrule.rewrites.gaussian.sparse import Sparse
from sumrule.rewrites.gaussian.states import in_states
from sumrule.rewrites.gaussian.system import Solution, System, standardised
from sumrule.rewrites.problem import Lazy, Problem, Removal
from sumrule.rewrites.terms import Term
from sumrule.rewrites.words import listed

_MOST_CHANGES = 8
_SMALL = 2**13  # Rows times columns.
_LEFT_SHARE = 0.1
_FEW = 3  # Dimensions that quadrature can take.
_NEGLIGIBLE, _ONCE = 5e4, 2e10  # Operations at each evaluation, and in all when nothing else is unknown.


def integrate_gaussian(problem: Problem) -> Problem | None:
    """Changes of variables are kept only if they let more be integrated out."""
    if not (candidates := _unbounded(problem)):
        return None
    chained = _after(in_states, problem, candidates)
    if chained and (smaller := _integrated(*chained)) and set(smaller.unknowns) <= set(problem.unknowns):
        return smaller
    smaller = _integrated(problem, candidates)
    left = [site for site in candidates if site in (smaller or problem).unknowns]
    if parted := _after(in_parts, problem, left):
        best = _integrated(parted[0], _unbounded(parted[0]))
        return best if best and _size(best) < _size(smaller or problem) else smaller
    return smaller


def is_small_regression(problem: Problem) -> bool:
    """Is it plain that one small factorisation takes out every unknown but a scale?"""
    block = {site.variable for site in _unbounded(problem)}
    size, terms = sum(variable.size for variable in block), problem.reading(block)
    if not terms or _size(problem) - size > 1:
        return False
    scales = set()
    for term in terms:
        if not may_be_quadratic(term) or term.statement is None or term.density.size * size > _SMALL:
            return False
        value, family = term.statement
        if type(family) is not Normal or family.scale.free & block or (value.free | family.loc.free) - block:
            return False
        if not (has_known_coefficients(value) and has_known_coefficients(family.loc)):
            return False
        scales |= {family.scale} if family.scale.free else set()
    return len(scales) <= 1 and not any(scale.shape for scale in scales)


def _after(
    change: Callable[[Problem, Sequence[Unknown]], Problem | None], problem: Problem, candidates: Sequence[Unknown]
) -> tuple[Problem, list[Unknown]] | None:
    """The problem and the candidates after a change has been made as often as it can be."""
    changed = problem
    while (
        candidates and len(changed.notes) < len(problem.notes) + _MOST_CHANGES and (step := change(changed, candidates))
    ):
        candidates = [site for site in step.unknowns if site in candidates or site not in changed.unknowns]
        changed = step
    return None if changed is problem else (changed, list(candidates))


def _size(problem: Problem) -> int:
    return sum(site.variable.size for site in problem.unknowns)


def _unbounded(problem: Problem) -> list[Unknown]:
    return [site for site in problem.unknowns if is_unbounded(site)]


def _integrated(problem: Problem, candidates: Sequence[Unknown]) -> Problem | None:
    while found := _quadratic_block(problem, candidates):
        system, others = found
        with graph.at(system.block[0].span):
            if solution := _solution(problem, system):
                return _removed(problem, system, others, solution)
        # Crossed factors fill the factorisation in. Without the second largest variable the rest may be cheap.
        by_size = sorted(system.block, key=lambda site: -site.variable.size)
        if by_size[:2][-1].variable.size > _LEFT_SHARE * by_size[0].variable.size:
            break  # Too much would be left to sample, at several times the cost of a gradient.
        candidates = [site for site in system.block if site is not by_size[:2][-1]]
    return None


def is_unbounded(site: Unknown) -> bool:
    constraint = site.constraint
    if constraint is real:
        return bool(site.variable.size)
    if constraint.discrete or not site.variable.size or not isinstance(constraint, Interval):
        return False
    if any(limit.free or not _is_infinite(limit.value) for limit in (constraint.lower, constraint.upper)):
        return False
    return not any(node.kind is Kind.REQUIRE for node in graph.unknown_nodes(constraint.nodes()))


def _is_infinite(limit: Array) -> bool:
    return not (np.isfinite(limit).any() if limit.ndim else math.isfinite(limit))


def _excluded(problem: Problem, candidates: Sequence[Unknown]) -> set[Node]:
    """Variables that can be seen at a glance not to belong to the block."""
    rest = [site for site in problem.unknowns if site not in candidates]
    excluded = {variable for site in rest for node in site.constraint.nodes() for variable in node.free}
    # Removing a few unknowns, such as a population's mean, would tie together many that are now independent.
    size = max(sum(site.variable.size for site in candidates), _FEW)
    many = {site.variable for site in rest if site.variable.size > size}
    for term in problem.terms:
        if many & term.density.free or not may_be_quadratic(term):
            excluded |= term.density.free
    return excluded & {site.variable for site in candidates}


def _quadratic_block(problem: Problem, candidates: Sequence[Unknown]) -> tuple[System, list[Term]] | None:
    """The rows of a large block among the candidates, and the parts of its terms that do not read it."""
    while candidates:
        if not (culprits := _excluded(problem, candidates)):
            analysis, parts, refusals = Analysis(site.variable for site in candidates), list[Rows | Term](), []
            for term in problem.reading(analysis.variables):
                try:
                    with graph.at(term.span):
                        parts += read(term, analysis)
                except NotAffineError as refusal:
                    refusals.append(refusal)
            if not refusals:
                rows = [part for part in parts if isinstance(part, Rows) and len(part.active)]
                return System(candidates, rows), [part for part in parts if isinstance(part, Term)]
            # Of two factors either could stay, so a product is settled only when all that must go has gone.
            certain = [refusal for refusal in refusals if not refusal.is_choice]
            culprits.update(*(refusal.culprits for refusal in certain or refusals[:1]))
        candidates = [site for site in candidates if site.variable not in culprits]
    return None


def _budget(problem: Problem, system: System) -> float:
    """The operations that one evaluation may take: the more of the unknowns go, the fewer evaluations are needed."""
    total = _size(problem)
    if total == system.size:
        return _ONCE
    work = 0.0
    for node in graph.walk([term.density for term in problem.terms], lambda node: bool(node.free)):
        if node.free and graph.is_static(node.shape):
            inner = node.args[0].shape[-1] if node.kind is Kind.MATMUL else 8 if node.kind is Kind.MACRO else 1
            if node.kind is Kind.MACRO and node.attr.ranks[0]:  # It factorises a matrix.
                inner += max(arg.size for arg in node.args) ** 1.5 / node.size
            if node.kind is Kind.PICK and node.ndim > 1:
                inner = node.shape[-1]
            work += node.size * (inner if isinstance(inner, int | float) else 1)
    # A sampler's paths are tens of steps long, and far longer where there are many unknowns and few rows for each.
    return float(_NEGLIGIBLE + 2 * work + (30 * work + 6000 * system.size) * (system.size / total) ** 4)


def _solution(problem: Problem, system: System) -> Solution | None:
    try:
        bands = system.bands()
    except NotAffineError:
        return None
    if not all(np.isfinite(entries.values).all() for band in bands for entries in band.entries):
        return None
    simpler, multiplier = centred(system, bands)
    if Pencil.suits(simpler, system.size):
        refuse_flat_directions(system, problem.original.origin)
        if pencil := Pencil.of(simpler, system.size):
            return Rescaled(pencil, multiplier) if multiplier.free else pencil
    pieces = standardised(bands)
    plan = ordering.plan(pieces, system.size, _budget(problem, system)) if pieces else None
    if plan or not pieces:
        refuse_flat_directions(system, problem.original.origin)
    return plan and Sparse(bands, pieces, system.size, plan)


def _removed(problem: Problem, system: System, others: Sequence[Term], solution: Solution) -> Problem:
    def marginals() -> dict[Node, Distribution]:
        means, variances = map(system.by_variable, solution.moments())
        return {x: Normal.trusting(loc=means[x], scale=ops.sqrt(variances[x])) for x in means}

    variables = list(system.starts)
    removal = Removal(
        Lazy(variables, lambda: system.by_variable(solution.draw(problem.stream))), Lazy(variables, marginals)
    )
    terms = [*others, *solution.terms(), constant_term(system.rows[0].term, system.constant)]
    return problem.rewritten(problem.reading(variables), terms, _note(problem, system, removal), removal)


def _note(problem: Problem, system: System, removal: Removal) -> str:
    read = frozenset[Node]().union(*(rows.term.density.free for rows in system.rows))
    given = listed([site.name for site in problem.unknowns if site.variable in read and site not in system.block])
    names = listed([site.name for site in system.block])
    them = names if system.size == 1 else f"these {system.size:,} values"
    quadratic = f"{names}: {f'given {given}, ' if given else ''}the log density is quadratic in {them}"
    if given:
        return (
            f"{quadratic}, so {'it is' if system.size == 1 else 'they are jointly'} Normal, and can be integrated out."
        )
    if system.size > 1:
        return f"{quadratic}, so their posterior is a multivariate Normal."
    loc, scale = removal.marginals[system.block[0].variable].nodes()
    numbers = "" if loc.free or scale.free else f"({loc.value.item():.6g}, {scale.value.item():.6g})"
    return f"{quadratic}, so its posterior is Normal{numbers}."
