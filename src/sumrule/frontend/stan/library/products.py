"""Products and rearrangements of matrices, dense and sparse, that need no decomposition."""

from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.ops import INT, where
from sumrule.frontend.stan.library.arithmetic import product
from sumrule.frontend.stan.library.checks import insist, joined, matched, position, same, size, sized, square, symmetric
from sumrule.frontend.stan.library.containers import as_matrix
from sumrule.frontend.stan.library.registry import Call, builtin


@builtin("dot_product")
def _dot_product(call: Call, a: Node, b: Node) -> Node:
    return graph.total(ops.multiply(*matched(call, a, b)))


@builtin("columns_dot_product columns_dot_self rows_dot_product rows_dot_self")
def _dot_lines(call: Call, *values: Node) -> Node:
    products = ops.multiply(*matched(call, values[0], values[-1]))
    return graph.total(as_matrix(products, call.types[0]), int(call.name.startswith("rows")))


@builtin("crossprod")
def _crossprod(call: Call, x: Node) -> Node:
    return graph.transpose(x) @ x


@builtin("tcrossprod multiply_lower_tri_self_transpose")
def _tcrossprod(call: Call, x: Node) -> Node:
    x = x if call.name == "tcrossprod" else graph.tril(x)
    return x @ graph.transpose(x)


@builtin("quad_form")
def _quad_form(call: Call, a: Node, b: Node) -> Node:
    return product(call, graph.transpose(b), product(call, square(call, a), b))


@builtin("quad_form_sym")
def _quad_form_sym(call: Call, a: Node, b: Node) -> Any:
    form = _quad_form(call, symmetric(call, a), b)
    return 0.5 * (form + graph.transpose(form)) if form.shape else form


@builtin("trace_quad_form")
def _trace_quad_form(call: Call, a: Node, b: Node) -> Node:
    return _dot_product(call, b, product(call, square(call, a), b))


@builtin("trace_gen_quad_form")
def _trace_gen_quad_form(call: Call, d: Node, a: Node, b: Node) -> Node:
    return _trace_dot(call, square(call, d), _quad_form(call, a, b))


@builtin("trace_dot")
def _trace_dot(call: Call, a: Node, b: Node) -> Node:
    return _dot_product(call, a, graph.transpose(b))


# Diagonals


@builtin("diagonal")
def _diagonal(call: Call, x: Node) -> Node:
    return graph.diagonal(x)


@builtin("trace")
def _trace(call: Call, x: Node) -> Node:
    return graph.trace(x)


@builtin("diag_matrix")
def _diag_matrix(call: Call, x: Node) -> Node:
    return graph.diagonal_matrix(x)


@builtin("add_diag")
def _add_diag(call: Call, x: Node, extra: Node) -> Any:
    if not extra.shape:
        return x + where(ops.equal(*graph.grid(x.shape)), extra, 0.0)
    length = same(call, graph.diagonal(x).shape[0], extra.shape[0])
    return graph.scatter(x, [graph.iota(length)] * 2, sized(extra, length), add=True)


@builtin("diag_pre_multiply")
def _diag_pre_multiply(call: Call, scales: Node, x: Node) -> Any:
    scales, x = joined(call, scales, 0, x, 0)
    return graph.expand_dims(scales, 1) * x


@builtin("diag_post_multiply")
def _diag_post_multiply(call: Call, x: Node, scales: Node) -> Any:
    return ops.multiply(*joined(call, x, 1, scales, 0))


@builtin("quad_form_diag")
def _quad_form_diag(call: Call, x: Node, scales: Node) -> Any:
    return ops.multiply(*matched(call, x, graph.outer(scales, scales)))


@builtin("symmetrize_from_lower_tri")
def _symmetrize(call: Call, x: Node) -> Any:
    x = square(call, x)
    row, column = graph.grid(x.shape)
    return where(column <= row, x, graph.transpose(x))


# Compressed sparse rows: the values w, their columns v, and where each row starts among them, u.


@builtin("csr_extract csr_extract_w csr_extract_v csr_extract_u")
def _csr_extract(call: Call, x: Node) -> Any:
    flat, kept = graph.reshape(x, [x.size]), graph.cast(ops.not_equal(x, 0.0), INT)
    counted = graph.cumsum(graph.reshape(kept, [x.size]))
    # Every zero is sent to a spare first slot.
    count, slots = graph.total(kept), where(ops.not_equal(flat, 0.0), counted, 0)
    places = graph.section(graph.scatter(graph.broadcast_to(0, [count + 1]), [slots], graph.iota(x.size)), 1, count)
    parts = {
        "w": graph.gather(flat, [places]),
        "v": ops.remainder(places, x.shape[1]) + 1,
        "u": graph.cumsum(graph.concatenate([[1], graph.total(kept, 1)])),
    }
    return tuple(parts.values()) if call.name == "csr_extract" else parts[call.name[-1]]


def _coordinates(call: Call, m: Node, n: Node, w: Node, v: Node, u: Node) -> tuple[Node, Node, Node]:
    """The row, column and value of each stored entry."""
    w, v = matched(call, w, v)
    rows = size(call, m, least=1)
    starts = sized(u, same(call, u.shape[0], graph.as_dim(rows + 1), what="sizes of u and m + 1")) - 1
    begins, ends = graph.section(starts, 0, rows), graph.section(starts, 1, rows)
    is_tidy = graph.all_of(begins <= ends) & ops.equal(graph.smallest(starts), 0)
    is_tidy &= ops.equal(graph.largest(starts), w.size)
    ends = insist(call, ends, is_tidy, "u to rise from 1 to {0}, one more than the size of w", w.size + 1)
    ended = graph.scatter(graph.broadcast_to(0, [w.size + 1]), [ends], 1, add=True)
    return graph.section(graph.cumsum(ended), 0, w.size), position(call, v, size(call, n, least=1)), w


@builtin("csr_to_dense_matrix")
def _csr_to_dense_matrix(call: Call, m: Node, n: Node, w: Node, v: Node, u: Node) -> Node:
    row, column, values = _coordinates(call, m, n, w, v, u)
    return graph.scatter(graph.broadcast_to(0.0, [size(call, m), size(call, n)]), [row, column], values)


@builtin("csr_matrix_times_vector")
def _csr_matrix_times_vector(call: Call, m: Node, n: Node, w: Node, v: Node, u: Node, b: Node) -> Node:
    row, column, values = _coordinates(call, m, n, w, v, u)
    b = sized(b, same(call, size(call, n), b.shape[0], what="sizes n and of the vector"))
    return graph.scatter(graph.broadcast_to(0.0, [size(call, m)]), [row], values * graph.gather(b, [column]), add=True)
