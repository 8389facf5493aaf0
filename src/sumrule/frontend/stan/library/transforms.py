"""The transforms of the constrained types, called as functions."""

from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node, Shape
from sumrule.frontend.stan.library.checks import in_domain, insist, matched, same, size
from sumrule.frontend.stan.library.constraints import STRUCTURED, Declared, check, constraint
from sumrule.frontend.stan.library.registry import Call, builtin
from sumrule.frontend.stan.signatures.transforms import SIGNATURES

_BOUNDS = {
    "lower_bound": ("lower",),
    "upper_bound": ("upper",),
    "lower_upper_bound": ("lower", "upper"),
    "offset_multiplier": ("offset", "multiplier"),
}
_KEYWORDS = {"stochastic_column": "column_stochastic_matrix", "stochastic_row": "row_stochastic_matrix"}
# How much longer the value is than its free numbers, along its last axes.
_GROWTH = {
    "simplex": (1,),
    "sum_to_zero_vector": (1,),
    "sum_to_zero_matrix": (1, 1),
    "column_stochastic_matrix": (1, 0),
    "row_stochastic_matrix": (0, 1),
}


def _keyword(call: Call) -> str:
    name = call.name.rpartition("_")[0]
    return f"{name}_{call.types[0].base}" if name == "sum_to_zero" else _KEYWORDS.get(name, name)


def _declared(call: Call, x: Node, bounds: tuple[Node, ...]) -> tuple[Node, Declared]:
    x, *limits = matched(call, x, *bounds)
    keyword = _keyword(call)
    if keyword == "lower_upper_bound":
        x = in_domain(call, x, limits[0] < limits[1], "between a lower bound and a greater upper bound")
    return x, Declared(keyword, x.shape, dict(zip(_BOUNDS.get(keyword, ()), limits, strict=True)))


def _constrained_shape(call: Call, free: Node, sizes: tuple[Node, ...]) -> Shape:
    if sizes:
        rows, columns = size(call, sizes[0]), size(call, sizes[-1])
        rows = graph.as_dim(insist(call, rows, sizes[0] >= sizes[-1], "at least as many rows as columns"))
        return (*free.shape[:-1], rows, columns)
    growth = (0,) * free.ndim + _GROWTH.get(_keyword(call), ())
    return tuple(
        graph.as_dim(dim + more) for dim, more in zip(free.shape, growth[len(growth) - free.ndim :], strict=True)
    )


@builtin(" ".join(name for name in SIGNATURES if not name.endswith("_unconstrain")))
def _constrain(call: Call, free: Node, *rest: Node) -> Node:
    if _keyword(call) in _BOUNDS:
        free, declared = _declared(call, free, rest)
        transform, shape = constraint(declared), free.shape
    else:
        transform, shape = STRUCTURED[_keyword(call)], _constrained_shape(call, free, rest)
        if rest:
            length = same(
                call, free.shape[-1], transform.free_shape(shape)[-1], what="numbers of given and free elements"
            )
            free = graph.reshape(free, (*free.shape[:-1], length))
    value, terms = transform.constrain(free, shape)
    if call.name.endswith("_jacobian") and call.context.add_jacobian:
        call.context.add_jacobian(sum(map(graph.total, terms), graph.constant(0.0)))
    return value


@builtin(" ".join(name for name in SIGNATURES if name.endswith("_unconstrain")))
def _unconstrain(call: Call, x: Node, *bounds: Node) -> Any:
    x, declared = _declared(call, x, bounds)
    return constraint(declared).unconstrain(check("x", x, declared))
