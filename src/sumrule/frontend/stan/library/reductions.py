"""Sums, extremes, moments, norms and order statistics."""

import math
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math.elementary import logaddexp
from sumrule.compiler.ops import FLOAT, INT, Formula, where
from sumrule.distributions.constraints import unit_interval
from sumrule.distributions.terms import log_weight
from sumrule.frontend.stan.library.checks import filled, joined, matched, position
from sumrule.frontend.stan.library.registry import Call, builtin
from sumrule.frontend.stan.library.scalars import log1m

_OF_ONE: dict[str, Formula] = {
    "sum": graph.total,
    "prod": graph.product,
    "norm1": lambda x: graph.total(abs(x)),
    "norm2": lambda x: ops.sqrt(graph.total(x * x)),
    "dot_self": lambda x: graph.total(x * x),
    "cumulative_sum": graph.cumsum,
    "softmax": graph.softmax,
    "log_softmax": graph.log_softmax,
    "sort_asc": graph.sort,
    "sort_desc": lambda x: -graph.sort(-x),
    "sort_indices_asc": lambda x: graph.argsort(x) + 1,
    "sort_indices_desc": lambda x: graph.argsort(-x) + 1,
}


@builtin(" ".join(_OF_ONE))
def _of_one(call: Call, x: Node) -> Any:
    return _OF_ONE[call.name](x)


@builtin("min max")
def _extreme(call: Call, x: Node, other: Node | None = None) -> Any:
    of_two, of_many = (ops.minimum, graph.smallest) if call.name == "min" else (ops.maximum, graph.largest)
    return of_many(filled(call, x) if x.type is INT else x) if other is None else of_two(x, other)


@builtin("mean")
def _mean(call: Call, x: Node) -> Any:
    return graph.total(filled(call, filled(call, x), -1)) / x.size


@builtin("variance sd")
def _spread(call: Call, x: Node) -> Any:
    variance = graph.total(ops.square(x - _mean(call, x))) / ops.maximum(x.size - 1, 1)
    return variance if call.name == "variance" else ops.sqrt(variance)


@builtin("squared_distance distance")
def _distance(call: Call, a: Node, b: Node) -> Any:
    squared = graph.total(ops.square(ops.subtract(*matched(call, a, b))))
    return ops.sqrt(squared) if call.name == "distance" else squared


@builtin("log_sum_exp")
def _log_sum_exp(call: Call, x: Node, other: Node | None = None) -> Any:
    return graph.logsumexp(x) if other is None else logaddexp(*matched(call, x, other))


@builtin("log_mix")
def _log_mix(call: Call, theta: Node, *densities: Node) -> Any:
    theta = unit_interval.require(theta, call.name, "theta", origin=1)
    if len(densities) == 2:
        rest = log1m(theta)
        return logaddexp(log_weight(theta) + densities[0], where(rest > -math.inf, rest, -math.inf) + densities[1])
    theta, rows = joined(call, theta, 0, densities[0], -1)
    return graph.total(graph.logsumexp(log_weight(theta) + rows, -1))


@builtin("rank")
def _rank(call: Call, x: Node, index: Node) -> Node:
    return graph.total(x < graph.gather(x, [position(call, index, x.shape[0])]))


@builtin("quantile")
def _quantile(call: Call, x: Node, p: Node) -> Any:
    """Linear between order statistics: Hyndman and Fan's type 7."""
    ordered = graph.sort(filled(call, x))
    place = (ordered.size - 1) * unit_interval.require(p, call.name, "p", origin=1)
    index = ops.minimum(ops.maximum(graph.cast(place, INT), 0), ordered.size - 1)
    below, above = (graph.gather(ordered, [at]) for at in (index, ops.minimum(index + 1, ordered.size - 1)))
    share = place - graph.cast(index, FLOAT)
    return where(ops.equal(share, 0.0), below, (1.0 - share) * below + share * above)
