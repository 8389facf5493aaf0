"""A density as a sum of pieces, each of which holds where some inequalities do, and its marginals."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from sumrule.symbolic import integrals
from sumrule.symbolic.limits import NoClosedFormError
from sumrule.symbolic.translation import Expr

_MOST_TERMS = 2000
Integrator = Callable[[Expr, Expr, Expr, Expr], Expr]


class Piece(NamedTuple):
    density: Expr
    limits: tuple[Expr, ...]  # Each is at least 0. A symbol's assumed sign is among them too, to outlive substitution.

    def at(self, x: Expr, value: Expr) -> "Piece":
        return Piece(self.density.xreplace({x: value}), tuple(limit.xreplace({x: value}) for limit in self.limits))

    @property
    def symbols(self) -> set[Expr]:
        return set(sp.Tuple(self.density, *self.limits).free_symbols)

    @property
    def is_empty(self) -> bool:
        return self.density == 0 or any(limit.is_negative for limit in self.limits)


def _linear(limit: Expr, x: Expr) -> tuple[Expr, Expr]:
    """The slope and the root, once factors of known sign are gone."""
    numerator, denominator = sp.fraction(sp.together(limit))
    if denominator.is_positive or denominator.is_negative:
        limit = numerator if denominator.is_positive else -numerator
    slope = sp.expand(limit).diff(x)
    if slope.has(x) or not (slope.is_positive or slope.is_negative):
        raise NotImplementedError
    return slope, sp.expand(x - limit / slope)


def intervals(piece: Piece, x: Expr) -> Iterator[tuple[Expr, Expr, tuple[Expr, ...]]]:
    """The ends of x's range, with the limits on the other symbols under which they are the ones that bind."""
    lowers, uppers, others = dict[Expr, None](), dict[Expr, None](), list[Expr]()
    for limit in piece.limits:
        if not limit.has(x):
            others.append(limit)
        elif not limit.is_nonnegative or limit.is_polynomial(x):
            slope, root = _linear(limit, x)
            if x.is_integer:
                root = sp.ceiling(root) if slope.is_positive else sp.floor(root)
            (lowers if slope.is_positive else uppers)[root] = None
    tie = int(bool(x.is_integer))  # Of two equal ends, only the first binds.
    for (i, lower), (j, upper) in itertools.product(enumerate(lowers or [-sp.oo]), enumerate(uppers or [sp.oo])):
        binding = [lower - other - tie * (k < i) for k, other in enumerate(lowers) if k != i]
        binding += [other - upper - tie * (k < j) for k, other in enumerate(uppers) if k != j]
        binding += [upper - lower] if lowers and uppers else []
        if not any(limit.is_negative or (limit == 0 and not tie) for limit in binding):
            yield lower, upper, tuple(dict.fromkeys([*others, *(limit for limit in binding if not limit.is_number)]))


def integrated(pieces: Sequence[Piece], x: Expr, integrator: Integrator) -> list[Piece]:
    sums: dict[tuple[Expr, ...], Expr] = {}
    for piece in pieces:
        for lower, upper, limits in intervals(piece, x):
            if x.is_integer and (upper - lower).is_Integer and upper - lower < _MOST_TERMS:
                value = sp.Add(*(piece.density.subs(x, lower + k) for k in range(upper - lower + 1)))
            else:
                value = integrator(piece.density, x, lower, upper)
            sums[limits] = sums.get(limits, 0) + value
    return [piece for limits, value in sums.items() if not (piece := Piece(value, limits)).is_empty]


def eliminated(pieces: Sequence[Piece], symbols: Sequence[Expr]) -> list[Piece]:
    """With all these symbols integrated out, in any order that works; SymPy's search is the last resort."""
    bounded = set().union(*(limit.free_symbols for piece in pieces for limit in piece.limits))
    # A Gaussian over the whole line leaves a Gaussian, so those go first.
    remaining, result = sorted(symbols, key=lambda x: x not in bounded)[::-1], list(pieces)
    while remaining:
        for integrator, x in itertools.product((integrals.classical, integrals.searched), remaining):
            try:
                result = integrated(result, x, integrator)
            except NotImplementedError:
                continue
            remaining.remove(x)
            break
        else:
            raise NoClosedFormError(f"the integral over {remaining[0].name} is of no known form")
    return result


def changed(piece: Piece, value: Expr, target: Expr, symbols: Sequence[Expr]) -> tuple[list[Piece], Expr]:
    """In terms of ``target = value`` in the place of one of the symbols, which is returned too."""
    read = [x for x in reversed(symbols) if value.has(x) and bool(x.is_integer) == bool(target.is_integer)]
    for x in sorted(read, key=lambda x: value.diff(x).has(x)):
        free = sp.Dummy(real=True)
        try:
            roots = sp.solve(value.xreplace({x: free}) - target, free)
        except NotImplementedError:
            continue
        inverts = all(sp.simplify(value.xreplace({x: root}) - target) == 0 for root in roots)
        is_whole = not x.is_integer or all(root.is_integer for root in roots)
        is_simple = value.is_rational_function(x) or not value.has(sp.sin, sp.cos, sp.tan, sp.Abs, sp.Piecewise)
        if roots and inverts and is_whole and is_simple and not any(r.has(sp.I, sp.LambertW) for r in roots):
            return [part for root in roots if not (part := _at_root(piece, x, root, target)).is_empty], x
    raise NoClosedFormError("its definition cannot be solved for any of the unknowns")


def _at_root(piece: Piece, x: Expr, root: Expr, target: Expr) -> Piece:
    density, limits = piece.at(x, root)
    arguments = [log.args[0] for log in root.atoms(sp.log)]
    arguments += [power.base for power in root.atoms(sp.Pow) if not power.exp.is_integer]
    slope = 1 if x.is_integer else sp.Abs(sp.factor(root.diff(target)))
    return Piece(density * slope, (*limits, *sorted(arguments, key=sp.default_sort_key)))
