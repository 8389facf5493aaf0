"""Answers from the model as written, by no rule's algebra."""

import itertools

import numpy as np
from scipy.special import logsumexp

from sumrule.compiler import graph
from sumrule.errors import SumruleError


def some_values(unknowns, rng):
    """A random point for the continuous unknowns."""
    point = {}
    for site in unknowns:
        if not site.constraint.discrete:
            free = graph.constant(rng.normal(0, 0.7, site.constraint.free_shape(site.variable.shape)))
            (point[site.variable],) = graph.evaluate([site.constraint.constrain(free, site.variable.shape)[0]], point)
    return point


def total(nodes, point):
    try:
        return sum(float(np.sum(values)) for values in graph.evaluate(nodes, point))
    except SumruleError:
        return -np.inf


def as_written(model, point):
    return total([term for _, term in model.terms], point)


def as_reduced(problem, point):
    return total([term.weighted for term in problem.terms], {x.variable: point[x.variable] for x in problem.unknowns})


def enumerated(model, point):
    """The log of the sum over all joint values of the discrete unknowns, those values, and their probabilities."""
    sites = [site for site in model.unknowns if site.constraint.discrete]
    ranges = [range(int(x.variable.attr.lower), int(x.variable.attr.upper) + 1) for x in sites]
    each = [itertools.product(values, repeat=site.variable.size) for site, values in zip(sites, ranges, strict=True)]
    joint = list(itertools.product(*each))
    values = {x.variable: np.reshape([row[k] for row in joint], (-1, *x.variable.shape)) for k, x in enumerate(sites)}
    terms = graph.expand([term for _, term in model.terms])
    logs = np.array([total(terms, point | {x: rows[k] for x, rows in values.items()}) for k in range(len(joint))])
    return logsumexp(logs), values, np.exp(logs - logsumexp(logs))
