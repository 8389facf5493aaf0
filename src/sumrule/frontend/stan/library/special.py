"""The rarer special functions: Bessel's, Lambert's, factorials and hypergeometric series."""

import math
from typing import Any

from sumrule.compiler import graph, ops, solvers
from sumrule.compiler.graph import Node
from sumrule.compiler.math import cylinder
from sumrule.compiler.math.beta import lchoose
from sumrule.compiler.math.elementary import exp, log, log1p
from sumrule.compiler.math.lambert import lambert_w
from sumrule.compiler.ops import FLOAT, INT, where
from sumrule.distributions.base import STAN_FAMILIES
from sumrule.distributions.constraints import unit_interval
from sumrule.frontend.stan.library.checks import in_domain, insist, matched, same, sized
from sumrule.frontend.stan.library.registry import Call, builtin

_BESSEL = {
    "bessel_first_kind": cylinder.jv,
    "bessel_second_kind": cylinder.yv,
    "modified_bessel_first_kind": cylinder.iv,
    "modified_bessel_second_kind": cylinder.kv,
}
_MOST_TERMS = 10**5


@builtin(" ".join(_BESSEL))
def _bessel(call: Call, order: Node, x: Node) -> Any:
    x = in_domain(call, x, x > 0.0, "positive") if "second" in call.name else x
    return _BESSEL[call.name](*matched(call, order, x))


@builtin("log_modified_bessel_first_kind")
def _log_bessel(call: Call, order: Node, x: Node) -> Any:
    order, x = in_domain(call, order, order > -1.0, "above -1", "v"), in_domain(call, x, x >= 0.0, "at least 0")
    return cylinder.log_iv(*matched(call, order, x))


@builtin("lambert_w0 lambert_wm1")
def _lambert(call: Call, x: Node) -> Any:
    x = in_domain(call, x, x >= -1 / math.e, "at least -1 / e")
    return (
        lambert_w(x, 0.0) if call.name == "lambert_w0" else lambert_w(in_domain(call, x, x <= 0.0, "at most 0"), -1.0)
    )


@builtin("inv_inc_beta")
def _inv_inc_beta(call: Call, a: Node, b: Node, p: Node) -> Node:
    p = unit_interval.require(p, call.name, "p")
    return STAN_FAMILIES["beta"]._replace(name=call.name)(a, b).inverse(log(p), log1p(-p))


@builtin("choose")
def _choose(call: Call, *values: Node) -> Node:
    n, k = matched(
        call, *(in_domain(call, x, x >= 0, "at least 0", name) for x, name in zip(values, "nk", strict=True))
    )
    count = ops.rint(where(k > n, 0.0, exp(lchoose(graph.cast(n, FLOAT), graph.cast(k, FLOAT)))))
    return graph.cast(in_domain(call, count, count < 2.0**31, "within the range of an int", "the result"), INT)


@builtin("falling_factorial rising_factorial")
def _factorial(call: Call, x: Node, n: Node) -> Node:
    """Written for the most factors, with those beyond each element's own left out."""
    x, n = matched(call, x, in_domain(call, n, n >= 0, "at least 0", "n"))
    steps = graph.iota(ops.maximum(graph.largest(n), 0))
    factors = graph.expand_dims(x, -1) + (steps if call.name.startswith("rising") else -steps)
    return graph.product(where(steps < graph.expand_dims(n, -1), factors, 1), -1)


# Hypergeometric functions


def _series(call: Call, above: Node, below: Node, z: Node) -> Any:
    """The power series. At z = 1 and -1 its terms may fall only as a power of k, and the rest is then estimated."""

    def add_term(k: Node, term: Node, total: Node) -> tuple[Any, ...]:
        ratio = graph.product(above + k) / graph.product(below + k) * z / (k + 1.0)
        is_falling = (abs(ratio) < 1.0) & graph.all_of(below + k > 0.0)
        is_done = ops.equal(term * ratio, 0.0) | (is_falling & (abs(term * ratio) < 1e-18 * abs(total)))
        return ~is_done & (k < _MOST_TERMS), k + 1.0, term * ratio, total + term * ratio

    count, term, total = solvers.iterate(add_term, True, 0.0, 1.0, 1.0)
    decay = graph.total(below) - graph.total(above)
    is_slow = ops.equal(abs(z), 1.0) & ops.equal(graph.as_node(above.size), below.size + 1) & (decay > 0.0)
    total += where(is_slow, term * where(z > 0.0, count / decay - 0.5, -0.5), 0.0)
    converges = ops.is_finite(total) & (is_slow | (count <= _MOST_TERMS))
    return insist(call, total, converges, "a series that converges, which it does not at z = {0}", z, fatal=False)


@builtin("hypergeometric_1F0")
def _binomial_series(call: Call, a: Node, z: Node) -> Any:
    return exp(-a * log1p(-in_domain(call, z, abs(z) < 1.0, "between -1 and 1", "z")))


@builtin("hypergeometric_2F1")
def _gauss_series(call: Call, a: Node, b: Node, c: Node, z: Node) -> Any:
    """Pfaff's transformation takes any negative z to one between 0 and 1."""
    is_turned = z < 0.0
    above = graph.stack([a, where(is_turned, c - b, b)])
    total = _series(call, above, graph.stack([c]), where(is_turned, z / (z - 1.0), z))
    return total * where(is_turned, exp(-a * log1p(-z)), 1.0)


@builtin("hypergeometric_3F2 hypergeometric_pFq")
def _general_series(call: Call, above: Node, below: Node, z: Node) -> Any:
    if call.name.endswith("3F2"):
        above, below = sized(above, same(call, above.shape[0], 3)), sized(below, same(call, below.shape[0], 2))
    return _series(call, above, below, z)
