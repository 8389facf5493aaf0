"""Reads terms as rows of a least-squares problem: each is -((A z + b) / scale)^2 / 2, plus what does not read z."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Array, Kind, Node, is_op
from sumrule.compiler.graph.payloads import SUM
from sumrule.compiler.math.elementary import log
from sumrule.distributions import Flat, LogNormal, MultivariateNormal, Normal
from sumrule.rewrites.affine import Affine, Analysis
from sumrule.rewrites.gaussian.scales import ONE, Scale, by_row, known
from sumrule.rewrites.terms import Term, summands

_MOST_SUMMANDS = 500


@dataclass(frozen=True, eq=False)
class Rows:
    """The sum of -weight (residual / scale)^2 / 2; if ``normalised``, of weight log Normal(residual | 0, scale)."""

    term: Term
    residual: Affine
    scale: Scale
    active: Array  # The row-major positions whose weight is not 0. The scale and the weights are for these alone.
    weights: Array
    normalised: bool
    plain: Affine  # Rows that constrain the same directions, before any whitening.


def may_be_quadratic(term: Term) -> bool:
    if not graph.is_static(term.density.shape):
        return False
    if (statement := term.statement) is None:
        return True
    family = statement.distribution
    if type(family) is Flat:
        return not any(node.free or np.isfinite(node.value).any() for node in family.nodes())
    return type(family) in (Normal, LogNormal, MultivariateNormal) and not (term.weight < 0).any()


def read(term: Term, analysis: Analysis) -> Iterator[Rows | Term]:
    """Rows, and terms that do not read the variables. Raises ``NotAffineError`` if the term is not quadratic."""
    if not may_be_quadratic(term):
        raise analysis.refusal(term.density)
    if term.statement is None:
        yield from _squares(term, analysis)
        return
    value, family = term.statement
    kind, parameters = type(family), family.parameters
    if kind is Flat:
        analysis.of(value)
        return
    for node in [node for name, node in parameters.items() if name != "loc"] + [value] * (kind is LogNormal):
        if analysis.varies(node):
            raise analysis.refusal(node)
    if kind is MultivariateNormal:
        residual = graph.broadcast_to(parameters["loc"] - value, term.density.shape + family.event_shape)
        rows = _rows(term, analysis, _whitened(residual, parameters), ONE, term.weights[..., None])
        yield replace(rows, plain=analysis.of(residual))
        origin = graph.broadcast_to(0.0, family.event_shape)
        peak = family.on([origin, *family.nodes()[1:]]).log_density(origin)
        yield replace(term, density=graph.broadcast_to(peak, term.density.shape))
        return
    if kind is LogNormal:
        if not (graph.bounds(value)[0] >= 0 if value.free else (value.value > 0)[..., None].all()):
            raise analysis.refusal(term.density)
        value = log(value)
        yield replace(term, density=graph.broadcast_to(-value, term.density.shape))
    loc = parameters["loc"]  # The sign is of no account, and a prior's is then left as it is.
    residual = graph.broadcast_to(loc - value if loc.free else value - loc, term.density.shape)
    yield _rows(term, analysis, residual, parameters["scale"], term.weight, normalised=True)


def _rows(term: Term, analysis: Analysis, residual: Node, scale: Node, weight: Any, normalised: bool = False) -> Rows:
    form, weights = analysis.of(residual), by_row(weight, residual.shape)
    active = weights.nonzero()[0]
    return Rows(term, form, Scale.of(scale, residual.shape, active), active, weights[active], normalised, form)


def _whitened(residual: Node, parameters: dict[str, Node]) -> Node:
    triangle = np.tri(residual.shape[-1])  # type: ignore[arg-type]
    if "precision" in parameters:
        matrix, triangle = graph.matrix_transpose(linalg.cholesky(parameters["precision"])), triangle.T
    else:
        factor = parameters["cholesky"] if "cholesky" in parameters else linalg.cholesky(parameters["covariance"])
        matrix = linalg.solve_triangular(factor, np.eye(len(triangle)))
    return graph.total(graph.expand_dims(residual, -2) * triangle * matrix, -1)


def _squares(term: Term, analysis: Analysis) -> Iterator[Rows | Term]:
    """A density that was written by hand, as a sum of multiples of squares."""
    pending, seen = [(term.density, term.weight, ONE)], 0
    while pending:
        node, weight, outer = pending.pop()
        seen += 1
        if node.size == 0 or not weight.any():
            continue
        if not analysis.varies(node):
            yield replace(term, density=graph.cast(outer * node, ops.FLOAT), weight=weight)
            continue
        numbers, factor, core = _peeled(node, analysis)
        if square := _square(core, analysis):
            more, inner, root = square
            multiple, precision, shape = -2.0 * weight * numbers, outer * factor, node.shape
            if core.kind is not Kind.ELEMENTWISE:  # One sum of squares, however many multiples of it are taken.
                if precision.size != 1:
                    raise analysis.refusal(node)
                multiple, precision, shape = by_row(multiple, shape).sum(), graph.reshape(precision, ()), root.shape
            multiple, precision = multiple * more, precision * inner
            if not ((multiple >= 0) & np.isfinite(multiple)).all() or graph.bounds(precision)[0] < 0:
                raise analysis.refusal(node)
            scale = 1.0 / ops.sqrt(precision)
            yield _rows(term, analysis, graph.broadcast_to(root, shape), scale, multiple)
        elif core is not node and not factor.shape and core.shape == node.shape and np.isfinite(numbers).all():
            pending.append((core, weight * numbers, outer * factor))
        elif seen < _MOST_SUMMANDS and node.args and (parts := summands(node, weight)):
            pending += [(part, np.asarray(share), outer) for part, share in parts]
        else:
            raise analysis.refusal(node)


def _peeled(node: Node, analysis: Analysis) -> tuple[Array, Node, Node]:
    """The node as known numbers, times a factor that does not read the variables, times a core."""
    numbers, factor = np.ones(()), ONE
    while True:
        if is_op(node, ops.negative):
            numbers, node = -numbers, node.args[0]
            continue
        if is_op(node, ops.divide) and not analysis.varies(node.args[1]):
            node, other = node.args[0], 1.0 / node.args[1]
        elif is_op(node, ops.multiply) and not all(map(analysis.varies, node.args)):
            other, node = sorted(node.args, key=analysis.varies)
        else:
            return numbers, factor, node
        while other.free and is_op(other, ops.negative):
            numbers, other = -numbers, other.args[0]
        if not other.free:
            numbers = numbers * other.value
        elif graph.bounds(other)[1] <= 0:
            numbers, factor = -numbers, factor * -other
        else:
            factor = factor * other


def _square(node: Node, analysis: Analysis) -> tuple[Array, Node, Node] | None:
    """Known numbers, a factor and a root. The node is their product with the root twice, or that product's sum."""
    is_dot = node.kind is Kind.MATMUL and node.shape == (1, 1)
    if node.kind is Kind.REDUCE and node.attr[0] is SUM and node.args[0].ndim == 1:
        node, is_dot = node.args[0], True
        if not is_op(node, ops.multiply) or node.args[0].shape != node.args[1].shape:
            return None
    if not (is_dot or is_op(node, ops.multiply)) or not all(map(analysis.varies, node.args)):
        return None
    sides = [graph.reshape(side, [side.size]) if is_dot else side for side in node.args]
    (a, f, left), (b, g, right) = (_peeled(side, analysis) for side in sides)
    if left is right and (not is_dot or left.shape == sides[0].shape):
        return a * b, f * g, left
    if is_dot and not (a.ndim or b.ndim or f.shape or g.shape):
        for product, vector in ((left, right), (right, left)):
            if form := _quadratic_form(product, vector, analysis):
                return a * b * form[0], f * g * form[1], form[2]
    return None


def _quadratic_form(product: Node, vector: Node, analysis: Analysis) -> tuple[Array, Node, Node] | None:
    """As ``_square``, for x'Qx, if the product is Q x or x Q and Q is known and curves only one way."""
    product = product.args[0] if product.kind is Kind.RESHAPE else product
    if product.kind is not Kind.MATMUL or product.ndim != 2:
        return None
    matrix, other = sorted(product.args, key=lambda node: bool(node.free))
    numbers, factor, core = _peeled(graph.reshape(other, [other.size]), analysis)
    if matrix.free or core is not vector or matrix.shape != vector.shape * 2 or numbers.ndim or factor.shape:
        return None
    sign = np.sign(np.trace(matrix.value))
    symmetric = sign * (matrix.value + matrix.value.T) / 2
    if not np.isfinite(symmetric).all() or not (np.diag(symmetric) > 0).all():
        return None
    lengths = np.sqrt(np.diag(symmetric))
    values, vectors = np.linalg.eigh(symmetric / np.outer(lengths, lengths))
    rounding = 4 * len(values) * np.finfo(float).eps * values[-1]
    root = (vectors * lengths[:, None] * np.sqrt(abs(values))).T[values > rounding]
    return (sign * numbers, factor, known(root) @ vector) if values[0] >= -rounding else None
