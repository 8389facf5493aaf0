"""Linear systems, functions of a matrix, and decompositions."""

from typing import Any

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import log
from sumrule.compiler.ops import where
from sumrule.frontend.stan.library.arithmetic import product
from sumrule.frontend.stan.library.checks import in_domain, insist, joined, square, symmetric
from sumrule.frontend.stan.library.registry import Call, builtin


@builtin("cholesky_decompose")
def _factor(call: Call, x: Node) -> Node:
    return linalg.cholesky(square(call, x), f"the matrix of '{call.name}'", origin=1)


@builtin("mdivide_left mdivide_left_spd mdivide_left_tri_low")
def _divide_left(call: Call, a: Node, b: Node, transposed: bool = False) -> Node:
    a, b = joined(call, square(call, a), 1, b, 0, "inner sizes")
    if call.name.endswith("_spd"):
        return linalg.solve_factored(_factor(call, a), b)
    if call.name.endswith("_tri_low"):
        return linalg.solve_triangular(a, b, transposed=transposed)
    return linalg.solve(graph.transpose(a) if transposed else a, b, origin=1)


@builtin("mdivide_right mdivide_right_spd mdivide_right_tri_low")
def _divide_right(call: Call, b: Node, a: Node) -> Node:
    return graph.transpose(_divide_left(call, a, graph.transpose(b), transposed=True))


@builtin("inverse")
def _inverse(call: Call, x: Node) -> Node:
    return linalg.inverse(square(call, x), origin=1)


@builtin("inverse_spd")
def _inverse_spd(call: Call, x: Node) -> Node:
    return linalg.inverse_factored(_factor(call, x))


@builtin("chol2inv")
def _chol2inv(call: Call, x: Node) -> Node:
    x = square(call, x)
    row, column = graph.grid(x.shape)
    return linalg.inverse_factored(in_domain(call, x, (row >= column) | ops.equal(x, 0.0), "lower triangular", "L"))


@builtin("generalized_inverse")
def _generalized_inverse(call: Call, x: Node) -> Node:
    return linalg.pseudoinverse(x, origin=1)


@builtin("determinant")
def _determinant(call: Call, x: Node) -> Node:
    return linalg.determinant(square(call, x))


@builtin("log_determinant")
def _log_determinant(call: Call, x: Node) -> Node:
    return linalg.log_determinant(square(call, x))[1]


@builtin("log_determinant_spd")
def _log_determinant_spd(call: Call, x: Node) -> Any:
    return 2.0 * graph.total(log(graph.diagonal(_factor(call, x))))


@builtin("matrix_power")
def _matrix_power(call: Call, x: Node, n: Node) -> Node:
    n = insist(call, n, n >= 0, "an exponent of at least 0, but it is {0}", n, fatal=False)
    return linalg.power(square(call, x), n)


@builtin("matrix_exp")
def _matrix_exp(call: Call, x: Node) -> Node:
    return linalg.exponential(square(call, x), origin=1)


@builtin("matrix_exp_multiply")
def _matrix_exp_multiply(call: Call, a: Node, b: Node) -> Node:
    return product(call, _matrix_exp(call, a), b)


@builtin("scale_matrix_exp_multiply")
def _scale_matrix_exp_multiply(call: Call, time: Node, a: Node, b: Node) -> Node:
    return _matrix_exp_multiply(call, time * a, b)


@builtin("eigendecompose_sym eigenvectors_sym eigenvalues_sym")
def _eigenpairs(call: Call, x: Node) -> Any:
    values, vectors = linalg.eigh(symmetric(call, x), signs_of_stan=True, origin=1)
    return {"eigenvalues_sym": values, "eigenvectors_sym": vectors}.get(call.name, (vectors, values))


@builtin("qr qr_Q qr_R qr_thin qr_thin_Q qr_thin_R")
def _qr(call: Call, x: Node) -> Any:
    """Stan turns the columns of Q so that the diagonal of R is not negative."""
    q, r = linalg.qr(x, complete="thin" not in call.name)
    signs = where(graph.any_of(ops.equal(*graph.grid(r.shape)) & (r < 0.0), 1), -1.0, 1.0)
    q, r = q * signs, r * graph.expand_dims(signs, 1)
    return {"Q": q, "R": r}.get(call.name[-1], (q, r))


@builtin("svd svd_U svd_V singular_values")
def _svd(call: Call, x: Node) -> Any:
    u, values, vt = linalg.svd(x, origin=1)
    parts = {"svd_U": u, "singular_values": values, "svd_V": graph.transpose(vt)}
    return parts.get(call.name, tuple(parts.values()))
