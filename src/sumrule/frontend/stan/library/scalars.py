"""Constants, and functions of numbers that apply to each element of a container."""

import math
import sys
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math import beta, gamma, incomplete, normal, reflection
from sumrule.compiler.math import elementary as fn
from sumrule.compiler.math.elementary import exp, log, log1mexp, log1p, log_expit
from sumrule.compiler.math.owen import owens_t
from sumrule.compiler.ops import FLOAT, INT, Formula, where
from sumrule.distributions.constraints import Constraint, Interval, nonnegative, positive, unit_interval
from sumrule.frontend.stan.library.checks import in_domain, matched
from sumrule.frontend.stan.library.registry import Call, builtin

_CONSTANTS = {
    "e": math.e,
    "pi": math.pi,
    "sqrt2": math.sqrt(2.0),
    "log2": math.log(2.0),
    "log10": math.log(10.0),
    "machine_precision": sys.float_info.epsilon,
    "negative_infinity": -math.inf,
    "positive_infinity": math.inf,
    "not_a_number": math.nan,
}


def _round(x: Node) -> Any:
    """Halves go away from zero."""
    whole = ops.trunc(x)
    return where(abs(x - whole) >= 0.5, whole + ops.copysign(1.0, ops.stop_gradient(x)), whole)


def lgamma(x: Node) -> Any:
    return gamma.lgamma(x) if graph.bounds(x)[0] >= 0 else reflection.gammaln(x)


def log1m(x: Node) -> Any:
    return log_expit(-x.args[0]) if x.free and graph.is_op(x, fn.expit) else log1p(-x)


def _log_diff_exp(a: Node, b: Node) -> Any:
    return where(ops.equal(b, -math.inf), a, a + log1mexp(b - a))


def _lmultiply(a: Node, b: Node) -> Any:
    return where(ops.equal(a, 0.0) & ops.equal(b, 0.0), 0.0, a * log(b))


def _log_falling(x: Node, n: Node) -> Any:
    is_positive = (x > -1.0) & (x - n > -1.0)
    return where(is_positive, -beta.real_log_rising(x + 1.0, -n), lgamma(x + 1.0) - lgamma(x - n + 1.0))


def _lmgamma(k: Node, x: Node) -> Any:
    """Written for the largest dimension, with the terms beyond each element's own left out."""
    steps = graph.iota(ops.maximum(graph.largest(graph.cast(k, INT)), 0))
    terms = where(steps < graph.expand_dims(k, -1), lgamma(graph.expand_dims(x, -1) - 0.5 * steps), 0.0)
    return k * (k - 1.0) * (0.25 * math.log(math.pi)) + graph.total(terms, -1)


_FORMULAS: dict[str, Formula] = {
    **{name: getattr(fn, name) for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt")},
    **{name: getattr(fn, name) for name in ("cos", "cosh", "exp", "expm1", "fmod", "hypot", "log", "log1p")},
    **{name: getattr(fn, name) for name in ("logit", "sin", "sinh", "tan", "tanh")},
    **{name: getattr(ops, name) for name in ("ceil", "floor", "sqrt", "square", "trunc")},
    "round": _round,
    "step": lambda x: where(x < 0.0, 0.0, 1.0),
    "fdim": lambda a, b: where(a <= b, 0.0, a - b),
    "fmax": lambda a, b: where((a > b) | ops.is_nan(b), a, b),
    "fmin": lambda a, b: where((a < b) | ops.is_nan(b), a, b),
    "inv": lambda x: 1.0 / x,
    "inv_sqrt": lambda x: 1.0 / ops.sqrt(x),
    "inv_square": lambda x: ops.square(1.0 / x),
    "pow": fn.power,
    "exp2": lambda x: fn.power(2.0, x),
    "ldexp": lambda x, n: x * fn.power(2.0, n),
    "log2": lambda x: log(x) / _CONSTANTS["log2"],
    "log10": lambda x: log(x) / _CONSTANTS["log10"],
    "log1m": log1m,
    "log1m_exp": log1mexp,
    "log1p_exp": fn.softplus,
    "log_diff_exp": _log_diff_exp,
    "lmultiply": _lmultiply,
    "inv_logit": fn.expit,
    "log_inv_logit": log_expit,
    "log1m_inv_logit": lambda x: log_expit(-x),
    "log_inv_logit_diff": lambda a, b: log_expit(a) + log_expit(-b) + log1mexp(b - a),
    "inv_cloglog": lambda x: where(x > 7.0, 1.0, -fn.expm1(-exp(x))),
    "binary_log_loss": lambda y, p: -where(ops.equal(y, 0.0), log1p(-p), log(p)),
    "erf": normal.erf,
    "erfc": normal.erfc,
    "inv_erfc": lambda x: -normal.ndtri(0.5 * x) / _CONSTANTS["sqrt2"],
    "Phi": normal.ndtr,
    "Phi_approx": lambda x: fn.expit(x * (0.07056 * x * x + 1.5976)),
    "inv_Phi": normal.ndtri,
    "std_normal_qf": normal.ndtri,
    "std_normal_log_qf": normal.ndtri_exp,
    "owens_t": owens_t,
    "tgamma": reflection.tgamma,
    "lgamma": lgamma,
    "lmgamma": _lmgamma,
    "digamma": reflection.digamma,
    "trigamma": reflection.trigamma,
    "beta": lambda a, b: exp(beta.lbeta(a, b)),
    "lbeta": beta.real_lbeta,
    "lchoose": beta.real_lchoose,
    "log_rising_factorial": beta.real_log_rising,
    "log_falling_factorial": _log_falling,
    "gamma_p": lambda a, x: exp(incomplete.log_gammainc(a, x)),
    "gamma_q": lambda a, x: exp(incomplete.log_gammaincc(a, x)),
    "inc_beta": lambda a, b, x: exp(incomplete.log_betainc(a, b, x, 1.0 - x)),
}

# The arguments that Stan checks. Outside the other functions' domains the result is NaN.
_DOMAINS: dict[str, dict[str, Constraint]] = {
    "inv_Phi": {"p": unit_interval},
    "std_normal_qf": {"p": unit_interval},
    "gamma_p": {"a": positive, "z": Interval(0.0, math.inf)},
    "inc_beta": {"a": nonnegative, "b": nonnegative, "x": unit_interval},
}


@builtin(" ".join(_FORMULAS | _CONSTANTS))
def _elementwise(call: Call, *values: Node) -> Any:
    if not values:
        return graph.constant(_CONSTANTS[call.name])
    reals = [graph.cast(value, FLOAT) for value in matched(call, *values)]
    for k, (name, domain) in enumerate(_DOMAINS.get(call.name, {}).items()):
        reals[k] = domain.require(reals[k], call.name, name, origin=1)
    return _FORMULAS[call.name](*reals)


@builtin("to_int")
def _to_int(call: Call, x: Node) -> Node:
    return graph.cast(in_domain(call, x, abs(x) < 2.0**31, "within the range of an int"), INT)
