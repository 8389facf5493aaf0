"""A graph as arrays of SymPy expressions. A family's density comes from its own declaration, written out."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.compiler.graph.evaluate import compute
from sumrule.compiler.graph.payloads import MAXIMUM, MINIMUM, PRODUCT, SUM
from sumrule.distributions.terms import without_rounding
from sumrule.symbolic.limits import NoClosedFormError

Expr = Any

LogGamma = sp.Function("LogGamma")  # SymPy's own would multiply out each factorial, though most of them cancel.
_MOST_ELEMENTS = 20_000
_NAMED = {
    float(x): x
    for known in (sp.pi, sp.log(2), sp.log(sp.pi), sp.log(2 * sp.pi) / 2, sp.log(2 * sp.pi), sp.sqrt(2))
    for x in (known, -known)
}
_MOVES = {Kind.BROADCAST, Kind.RESHAPE, Kind.TRANSPOSE, Kind.CONCATENATE, Kind.MATMUL}
_REDUCTIONS = {SUM: sp.Add, PRODUCT: sp.Mul, MAXIMUM: sp.Max, MINIMUM: sp.Min}


def number(value: Any) -> Expr:
    """The number that was meant: 0.1 is a tenth, and 1 / 3 a third."""
    if isinstance(value, bool | int) or not math.isfinite(value):
        return sp.sympify(value)
    simple = Fraction(value).limit_denominator(1000)
    return _NAMED.get(value) or sp.Rational(simple if float(simple) == value else repr(value))


def _equal(a: Expr, b: Expr) -> Expr:
    """What varies continuously equals any one value with probability 0."""
    is_smooth = any(not symbol.is_integer for symbol in (a - b).free_symbols)
    return sp.false if is_smooth or (a.is_infinite != b.is_infinite and (a - b).free_symbols) else sp.Eq(a, b)


def _compared(relation: Any) -> Callable[[Expr, Expr], Expr]:
    def compared(a: Expr, b: Expr) -> Expr:
        if a.is_infinite or b.is_infinite:  # Every expression in the unknowns is finite.
            a, b = (x if x.is_number else sp.S.Zero for x in (a, b))
        return sp.false if sp.nan in (a, b) else relation(a, b)

    return compared


def _where(condition: Expr, a: Expr, b: Expr) -> Expr:
    if condition in (sp.true, sp.false):
        return a if condition else b
    return sp.Piecewise((a, condition), (b, True)) if isinstance(a, sp.Expr) else sp.ITE(condition, a, b)


def _log(x: Expr) -> Expr:
    return -sp.oo if x == 0 else sp.log(x)


def _times_log(weight: Expr, x: Expr) -> Expr:
    return sp.S.Zero if weight == 0 else weight * _log(x)


def _expit(x: Expr) -> Expr:
    return 1 / (1 + sp.exp(-x))


def _ndtr(x: Expr) -> Expr:
    return sp.erfc(-x / sp.sqrt(2)) / 2


_ALIKE = "exp sqrt floor sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc digamma"
# What each primitive means. Their own definitions are approximations, made for floating point.
_MEANINGS: dict[str, Callable[..., Expr]] = {name: getattr(sp, name) for name in _ALIKE.split()} | {
    "add": sp.Add,
    "subtract": lambda a, b: a - b,
    "multiply": sp.Mul,
    "divide": lambda a, b: a / b,
    "negative": lambda x: -x,
    "absolute": sp.Abs,
    "ceil": sp.ceiling,
    "pow": sp.Pow,
    "hypot": lambda a, b: sp.sqrt(a**2 + b**2),
    "int_to_float": lambda x: x,
    "stop_gradient": lambda x: x,
    "with_value": lambda formula, _: formula,
    "less": _compared(sp.Lt),
    "less_equal": _compared(sp.Le),
    "equal": _equal,
    "not_equal": lambda a, b: sp.Not(_equal(a, b)),
    "logical_and": sp.And,
    "logical_or": sp.Or,
    "logical_not": sp.Not,
    "where": _where,
    "log": _log,
    "log1p": lambda x: _log(1 + x),
    "log1p_square": lambda x: _log(1 + x**2),
    "log_ratio": lambda a, b: _log(a) - _log(b),
    "expm1": lambda x: sp.exp(x) - 1,
    "expit": _expit,
    "logit": lambda p: _log(p) - _log(1 - p),
    "softplus": lambda x: sp.log(1 + sp.exp(x)),
    "logaddexp": lambda a, b: _log(exponential(a) + exponential(b)),
    "log1mexp": lambda x: _log(1 - exponential(x)),
    "ndtr": _ndtr,
    "log_ndtr": lambda x: _log(_ndtr(x)),
    "lgamma": LogGamma,
    "log_rising": lambda x, n: LogGamma(x + n) - LogGamma(x),
    "log_rising_excess": lambda x, n: LogGamma(x + n) - LogGamma(x) - n * sp.log(x),
    "log_rising_slightly": lambda x, n: LogGamma(x + n) - LogGamma(x),
    "_log_trial": lambda success, p: _times_log(success, p) + _times_log(1 - success, 1 - p),
    "_log_trials": lambda a, b, logit: _times_log(a, _expit(logit)) + _times_log(b, _expit(-logit)),
}


def gamma(x: Expr) -> Expr:
    if x.is_number and x > 10**5:
        raise NoClosedFormError("its constant holds the factorial of a number over 100,000")
    return sp.gamma(x)


def exponential(log_density: Expr) -> Expr:
    """A product of powers, where the argument has logarithms."""
    if log_density.has(sp.Piecewise) and isinstance(folded := sp.piecewise_fold(log_density), sp.Piecewise):
        arms = [(exponential(arm), condition) for arm, condition in folded.args]
        return arms[0][0] if len({arm for arm, _ in arms}) == 1 else sp.Piecewise(*arms)
    if log_density.is_infinite:
        return sp.exp(log_density)
    logs = {log: sp.Dummy() for log in sorted(log_density.atoms(sp.log, LogGamma), key=sp.default_sort_key)}
    linear, factors = log_density.xreplace(logs), []
    for log, dummy in logs.items():
        if not (power := linear.diff(dummy)).has(*logs.values()):
            factors.append((log.args[0] if isinstance(log, sp.log) else gamma(log.args[0])) ** sp.expand(power))
            linear = linear.xreplace({dummy: sp.S.Zero})
    rest = linear.xreplace({dummy: log for log, dummy in logs.items()}).replace(LogGamma, sp.loggamma)
    return sp.Mul(*factors, sp.exp(rest))


def each(function: Callable[..., Expr], *arrays: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


class Translation:
    """``known`` starts with the variables' arrays of symbols."""

    def __init__(self, known: dict[Node, Array]) -> None:
        self.known = known

    def of(self, node: Node) -> Array:
        with without_rounding():
            (node,) = graph.expand([node])
        for part in graph.walk([node], lambda part: part not in self.known and (bool(part.free) or _is_plain(part))):
            if part not in self.known:
                self.known[part] = np.asarray(self._translated(part), object)
        return self.known[node]

    def _translated(self, node: Node) -> Any:
        if not graph.is_static(node.shape) or node.size > _MOST_ELEMENTS:
            raise NoClosedFormError(f"the model has an array of over {_MOST_ELEMENTS:,} elements, or of varying length")
        if not node.free and not _is_plain(node):
            return each(number, node.value.astype(object))
        args, kind = [self.known[arg] for arg in node.args], node.kind
        shape: Any = node.shape
        if kind is Kind.VARIABLE and node.attr.symbol is not None:
            return each(sp.nsimplify, np.array([node.attr.symbol], object)).reshape(())
        if kind is Kind.ELEMENTWISE and node.attr.name in _MEANINGS:
            return each(_MEANINGS[node.attr.name], *args)
        if kind is Kind.REQUIRE:
            return np.broadcast_to(args[0], shape)
        if kind in _MOVES:
            return compute(node, args, shape)
        if kind is Kind.REDUCE and node.attr[0] in _REDUCTIONS and node.type is not ops.BOOL:
            rows = np.moveaxis(args[0], node.attr[1], range(-len(node.attr[1]), 0)).reshape(node.size, -1)
            return np.array([_REDUCTIONS[node.attr[0]](*row) for row in rows], object).reshape(shape)
        if kind is Kind.GATHER and len(args) == 2 and node.args[1].free and args[0].ndim == 1:
            return each(lambda i: sp.Piecewise(*((x, sp.Eq(i, k)) for k, x in enumerate(args[0])), (0, True)), args[1])
        count = {Kind.GATHER: 1, Kind.SCATTER: 2}.get(kind)
        if count and not any(index.free for index in node.args[count:]):
            return compute(node, [*args[:count], *(index.value for index in node.args[count:])], shape)
        what = node.attr[0].name if kind is Kind.CALL else getattr(node.attr, "name", f"a {kind.name.lower()}")
        raise NoClosedFormError(f"the model uses {what}, which has no symbolic form here")


def _is_plain(node: Node) -> bool:
    """Is this work on data best done again, exactly?"""
    if node.kind is Kind.ELEMENTWISE:
        return node.type is ops.FLOAT and node.attr.name in _MEANINGS and bool(np.isfinite(node.value).all())
    return node.type is ops.FLOAT and (node.kind in _MOVES or (node.kind is Kind.REDUCE and node.attr[0] is SUM))
