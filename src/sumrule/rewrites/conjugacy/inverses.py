"""A multivariate normal whose covariance is written as the inverse of a matrix has that matrix as its precision."""

from dataclasses import replace

from sumrule.compiler import graph, linalg
from sumrule.compiler.graph import Kind, Node
from sumrule.distributions import MultivariateNormal
from sumrule.rewrites.terms import Term

_OTHER = {"covariance": "precision", "precision": "covariance"}


def _unchecked(node: Node) -> Node:
    while checks := [part for part in graph.walk([node]) if part.kind is Kind.REQUIRE]:
        (node,) = graph.substitute([node], {check: graph.broadcast_to(check.args[0], check.shape) for check in checks})
    return node


def _conditions(node: Node) -> set[Node]:
    return {_unchecked(part.args[1]) for part in graph.walk([node]) if part.kind is Kind.REQUIRE}


def _is_inverse(node: Node, matrix: Node) -> bool:
    """Equal expressions are one node, but for their checks. A covariance matrix passes those that inverting makes."""
    if node is matrix or node.shape != matrix.shape or node.free != {matrix}:
        return False
    spellings = linalg.inverse(matrix), linalg.inverse_factored(linalg.cholesky(matrix))
    checked = [MultivariateNormal(0.0, spelling).covariance for spelling in spellings]
    return any(_unchecked(node) is _unchecked(other) and _conditions(node) <= _conditions(other) for other in checked)


def without_inverse(term: Term, matrix: Node) -> Term:
    if term.statement is None or type(family := term.statement.distribution) is not MultivariateNormal:
        return term
    name, given = list(family.parameters.items())[-1]
    if name not in _OTHER or not _is_inverse(given, matrix):
        return term
    plain = MultivariateNormal.trusting(loc=family.parameters["loc"], **{_OTHER[name]: matrix})
    return replace(term, density=plain.log_density(term.statement.value))
