"""The scale of Normal rows, and the terms that depend on nothing else."""

from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.math.elementary import exp, power
from sumrule.distributions import Normal
from sumrule.rewrites.affine import Expansion
from sumrule.rewrites.affine.form import flat, positions, spread
from sumrule.rewrites.terms import Term

ONE = graph.constant(1.0)
_SMOOTH = {ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.sqrt, exp, power}
_MOVES = {Kind.VARIABLE, Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.GATHER, Kind.CONCATENATE}


class Scale(NamedTuple):
    """``known * node.flat[picks]`` for each row. The node is a scalar if all rows share it, and ``ONE`` if known."""

    known: Array
    node: Node
    picks: Array

    @classmethod
    def of(cls, scale: Node, shape: Any, rows: Array | slice) -> "Scale":
        """For some of the row-major ``rows`` of a term of this shape."""
        known, node, picks = (np.ones(()), scale, positions(scale.shape)) if scale.free else (scale.value, ONE, 0)
        if scale.free and scale.args and len((form := Expansion().of(scale)).parts) == 1 and form.offset is None:
            (part,) = form.parts
            if part.width == 1 and (part.values > 0).all():
                known, node, picks = part.values[..., 0], part.source, part.columns[..., 0]
        if node.shape and np.ptp(picks) == 0:
            node, picks = flat(node, int(np.max(picks))), 0
        return cls(by_row(known, shape)[rows], node, by_row(picks, shape)[rows])


def by_row(values: Any, shape: Any) -> Array:
    return spread(values, shape).reshape(-1)


def is_almost_never_zero(factor: Node) -> bool:
    """Is it a smooth function of continuous unknowns, with no 0 among its known numbers?"""

    def suits(node: Node) -> bool:
        if not node.free:
            return node.type is not ops.FLOAT or bool(np.all(node.value))
        return node.type is ops.FLOAT and (node.kind in _MOVES or node.attr in _SMOOTH)

    return all(map(suits, graph.walk([factor], lambda node: bool(node.free))))


def known(values: Any) -> Node:
    """Numbers that come from the data, and so stay out of the machine code."""
    return graph.data("statistic", np.asarray(values, float))


def normal_term(like: Term, value: Any, loc: Any, scale: Any, weight: Any = 1.0) -> Term:
    density = Normal.trusting(loc=loc, scale=scale).log_density(value)
    return Term(density, np.asarray(weight, float), like.name, like.span)


def constant_term(like: Term, value: Any) -> Term:
    return Term(known(value), np.asarray(float(value != 0)), like.name, like.span)


def spread_terms(like: Term, scale: Node, squares: Any, count: Any) -> list[Term]:
    """-count log(scale sqrt(2 pi)) - squares / (2 scale^2), as Normal statements that other rules can read."""
    squares, count = np.asarray(squares).reshape(scale.shape), np.asarray(count).reshape(scale.shape)
    rows = np.where(count > 0, count, squares > 0)
    typical = np.sqrt(squares / np.where(rows > 0, rows, 1.0))
    pairs = ((known(typical), rows), (0.0, count - rows))
    return [normal_term(like, value, 0.0, scale, weight) for value, weight in pairs if weight.any()]
