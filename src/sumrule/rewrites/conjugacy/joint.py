"""Normal-Gamma: a Gaussian block whose precision is all a multiple of a Gamma variable.

Where the density is y^A exp(-y C(b)) and C is quadratic in k values b, those are Normal with a mean m that y does
not move. Then y is Gamma(A + 1 - k / 2, C(m)), and b is Student t.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution, StudentT
from sumrule.models import Unknown
from sumrule.rewrites.conjugacy.notes import spoken
from sumrule.rewrites.conjugacy.pairs import GAMMA, Update, pair_for
from sumrule.rewrites.conjugacy.rules import update_of
from sumrule.rewrites.conjugacy.textbook import LOG
from sumrule.rewrites.gaussian.block import integrate_gaussian, is_unbounded
from sumrule.rewrites.problem import Problem, Removal
from sumrule.rewrites.terms import Term
from sumrule.rewrites.words import listed


def normal_gamma(problem: Problem) -> Problem | None:
    """Only where that leaves nothing of their terms: otherwise the Gaussian block is as good alone."""
    for site in problem.unknowns:
        if pair_for(site.constraint) is GAMMA and site.variable.size:
            read = _read(problem.reading([site.variable]))
            block = [other for other in problem.unknowns if other.variable in read and other is not site]
            terms = problem.reading(read)
            is_closed = block and _read(terms) == read and all(map(is_unbounded, block))
            if is_closed and (smaller := _removed(problem, site, block, terms)):
                return smaller
    return None


def _read(terms: Sequence[Term]) -> frozenset[Node]:
    return frozenset[Node]().union(*(term.density.free for term in terms))


def _removed(problem: Problem, site: Unknown, block: Sequence[Unknown], terms: Sequence[Term]) -> Problem | None:
    x, found = site.variable, update_of(site, GAMMA, terms, problem.original.origin)
    if found is None or _read(found[0].found.rest) or found[0].found.of(LOG).free:
        return None
    update, powers = found[0], [statistic.power for statistic in found[0].found.coefficients if statistic != LOG]
    if len(powers) != 1 or any(node.free for node in (update.prior.nodes() if update.prior else ())):
        return None
    if any(problem.limits_another(other.variable) for other in (site, *block)):
        return None
    gaussian = integrate_gaussian(Problem(problem.original, (site, *block), tuple(terms), problem.stream))
    if gaussian is None or gaussian.unknowns != (site,) or len(gaussian.removals) != 1:
        return None
    with graph.at(site.span):
        joint = _joint(update, powers[0], gaussian.removals[0].marginals)
        if joint is None:
            return None
        typical, marginals = joint
        # Bayes' rule at one point gives the evidence, and a typical point gives it without cancellation.
        left = [replace(term, density=graph.substitute([term.density], {x: typical})[0]) for term in gaussian.terms]
        left.append(Term.of(-marginals[x].log_density(typical), site.name, site.span))
        drawn, given = marginals[x].random(problem.stream, x.shape), gaussian.removals[0].draws
        draws = {x: drawn} | dict(zip(given, graph.substitute(list(given.values()), {x: drawn}), strict=True))
    names = listed(other.name for other in block)
    note = (
        f"{names} and {site.name} are Normal-Gamma: {site.name} is {spoken(marginals[x], site.name)}, "
        f"and each value of {names} is Student t."
    )
    return problem.rewritten(terms, left, note, Removal(draws, marginals))


def _joint(
    update: Update, power: float, normals: Mapping[Node, Distribution]
) -> tuple[Array, dict[Node, Distribution]] | None:
    """A typical value of the Gamma variable, and every marginal."""
    x, found = update.site.variable, update.found
    shape: Any = x.shape
    nodes = [graph.broadcast_to(node, b.shape) for b, normal in normals.items() for node in normal.nodes()]

    def moments(y: Array) -> tuple[list[Array], list[Array]]:
        values = graph.evaluate(nodes, {x: y.reshape(shape) ** (1 / power)})
        return values[::2], values[1::2]

    # With y = 1, 2, 3, ... each Normal's precision tells which element scales it, if a single one does.
    means, scales = moments(np.ones(x.size))
    counted = moments(1.0 + np.arange(x.size))[1] if x.size > 1 else scales
    owners = [
        np.rint(np.nan_to_num(a / b) ** 2).clip(1, x.size).astype(int) - 1 for a, b in zip(scales, counted, strict=True)
    ]
    counts = np.bincount(np.concatenate([owner.ravel() for owner in owners]), minlength=x.size).reshape(shape)
    at_mean = graph.substitute(list(found.coefficients.values()), dict(zip(normals, means, strict=True)))
    found.coefficients = dict(zip(found.coefficients, at_mean, strict=True))
    found.coefficients[LOG] = found.of(LOG) - 0.5 * power * counts

    def is_scaled_by(y: Array) -> bool:
        return all(
            np.allclose(new * np.sqrt(y[owner]), old, rtol=1e-9, atol=0)
            and np.all(abs(moved - mean) <= 1e-7 * new + 1e-13 * abs(mean))
            for owner, mean, old, moved, new in zip(owners, means, scales, *moments(y), strict=True)
        )

    if (x.size > 1 and not is_scaled_by(1.0 + np.arange(x.size))) or (integral := GAMMA.integral(update)) is None:
        return None
    halves, rates = (update.full(node).value.ravel() for node in integral.posterior.nodes()[:2])
    y = halves / rates
    if x.size > 1 and not is_scaled_by(y):
        return None
    marginals: dict[Node, Distribution] = {x: integral.posterior}
    for b, owner, mean, scale in zip(normals, owners, means, scales, strict=True):
        marginals[b] = StudentT.trusting(df=2.0 * halves[owner], loc=mean, scale=scale / np.sqrt(y[owner]))
    return y.reshape(shape) ** (1 / power), marginals
