"""Elementwise functions, by the names that NumPy and SciPy give their ufuncs, so that SciPy need not be imported."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.math import bessel, beta, normal, reflection
from sumrule.compiler.math import elementary as fn
from sumrule.compiler.ops import BOOL, FLOAT, Formula, where
from sumrule.frontend.python.numpy_api.table import Builder, NotTracedError, build


def _fmod(a: Node, b: Node) -> Any:
    return fn.fmod(a, b) if FLOAT in (a.type, b.type) else ops.remainder(a, b)


def _remainder(a: Node, b: Node) -> Any:
    """With the sign of the divisor."""
    rest = _fmod(a, b)
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest)


def _floor_divide(a: Node, b: Node) -> Any:
    multiple = a - _remainder(a, b)
    return ops.rint(multiple / b) if multiple.type is FLOAT else ops.quotient(multiple, b)


def _power(a: Node, b: Node) -> Any:
    whole = FLOAT not in (a.type, b.type) and graph.literal(b) in (1, 2, 3, 4)
    return functools.reduce(ops.multiply, [a] * graph.literal(b)) if whole else fn.power(a, b)


def _bitwise(logical: Formula, bits: Formula) -> Formula:
    return lambda *args: logical(*args) if all(arg.type is BOOL for arg in args) else bits(*args)


def _logical_xor(a: Node, b: Node) -> Any:
    return ops.not_equal(graph.cast(a, BOOL), graph.cast(b, BOOL))


def _rounding(op: Formula) -> Formula:
    return lambda x: op(x) if x.type is FLOAT else x


def _times_log(log: Formula) -> Formula:
    return lambda x, y: where(ops.equal(x, 0) & ~ops.is_nan(y), 0.0, x * log(y))


def _test(formula: Formula) -> Formula:
    """A test of data for gaps gives a constant, so that it still finds them when the gaps are filled in."""
    return lambda x: formula(x) if x.free else graph.constant(formula(x.value))


_SAME_NAME = {
    ops: "add subtract multiply divide negative absolute sqrt square copysign sign rint maximum minimum "
    "less less_equal equal not_equal logical_and logical_or logical_not",
    fn: "exp expm1 log log1p cbrt hypot sin cos tan sinh cosh tanh logaddexp expit log_expit logit",
    normal: "erf erfc ndtr log_ndtr ndtri ndtri_exp",
}

UFUNCS: dict[str, Formula] = {
    **{name: getattr(module, name) for module, names in _SAME_NAME.items() for name in names.split()},
    **{f"arc{name}": getattr(fn, f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: _rounding(getattr(ops, name)) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "fabs": ops.absolute,
    "reciprocal": lambda x: 1.0 / x,
    "power": _power,
    "float_power": fn.power,
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "divmod": lambda a, b: (_floor_divide(a, b), _remainder(a, b)),
    "exp2": lambda x: fn.exp(x * math.log(2)),
    "exp10": lambda x: fn.exp(x * math.log(10)),
    "log2": lambda x: fn.log(x) / math.log(2),
    "log10": lambda x: fn.log(x) / math.log(10),
    "fmax": lambda a, b: where((a > b) | ops.is_nan(b), a, b),
    "fmin": lambda a, b: where((a < b) | ops.is_nan(b), a, b),
    "heaviside": lambda x, at_zero: where(ops.equal(x, 0), at_zero, 0.5 + 0.5 * ops.sign(x)),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "logical_xor": _logical_xor,
    "bitwise_and": _bitwise(ops.logical_and, ops.bit_and),
    "bitwise_or": _bitwise(ops.logical_or, ops.bit_or),
    "bitwise_xor": _bitwise(_logical_xor, ops.bit_xor),
    "invert": _bitwise(ops.logical_not, lambda x: -1 - x),
    "isnan": _test(ops.is_nan),
    "isfinite": _test(ops.is_finite),
    "isinf": _test(lambda x: ops.equal(abs(x), math.inf)),
    "matmul": graph.matmul,
    "vecdot": lambda a, b: graph.total(a * b, -1),
    "matvec": lambda a, b: graph.total(a * graph.expand_dims(b, -2), -1),
    "vecmat": lambda a, b: graph.total(graph.expand_dims(a, -1) * b, -2),
    "xlogy": _times_log(fn.log),
    "xlog1py": _times_log(fn.log1p),
    "gammaln": reflection.gammaln,
    "gamma": reflection.tgamma,
    "psi": reflection.digamma,
    "betaln": beta.real_lbeta,
    "beta": lambda a, b: fn.exp(beta.lbeta(a, b)),
    "i0e": lambda x: fn.exp(bessel.log_i0e(abs(x))),
    "i0": lambda x: fn.exp(bessel.log_i0e(abs(x)) + abs(x)),
    "entr": lambda x: where(x < 0, -math.inf, -_times_log(fn.log)(x, x)),
}


_REDUCTIONS: dict[str, Builder] = {
    "add": graph.total,
    "multiply": graph.product,
    "maximum": graph.largest,
    "minimum": graph.smallest,
    "logical_and": graph.all_of,
    "logical_or": graph.any_of,
    "logaddexp": graph.logsumexp,
}


def accumulate(name: str, x: Node, axis: int = 0) -> Node:
    """The running results of the binary ufunc with this name."""
    if name == "add":
        return graph.cumsum(x, axis)
    rows = graph.moveaxis(x, axis, 0)
    if rows.shape[0] == 0:
        return x
    length = rows.shape[0] - 1
    step, running = graph.step_variable(length), graph.variable("running", rows.shape[1:], UFUNCS[name](x, x).type)
    (history,) = graph.scan(length, step, [running], [rows[0]], [UFUNCS[name](running, rows[step + 1])])
    return graph.moveaxis(history, 0, axis)


def build_ufunc(name: str, method: str, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """The result of ``ufunc.method(*args, **options)``; for ``at``, the new value of the first argument."""
    if name not in UFUNCS:
        raise NotTracedError
    if method == "reduce" and name in _REDUCTIONS:
        return build(lambda x, axis=0, keepdims=False: _REDUCTIONS[name](x, axis, keepdims), args, options)
    if method == "accumulate":
        return build(lambda x, axis=0: accumulate(name, x, axis), args, options)
    if options:
        raise NotTracedError(", ".join(f"{option}=" for option in options))
    if method == "at" and name == "add":
        return graph.assign(args[0], args[1], args[2], add=True)
    nodes = [graph.as_node(arg) for arg in args]
    if method == "outer":
        nodes[0] = graph.expand_dims(nodes[0], -1, nodes[1].ndim)
    elif method != "__call__":
        raise NotTracedError
    return UFUNCS[name](*nodes)
