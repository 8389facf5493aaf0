"""One definite integral: Euler's and Gauss's at once, and others by SymPy's slower search."""

import collections
import random
from typing import NamedTuple

import mpmath
import sympy as sp

from sumrule.symbolic.limits import NoClosedFormError
from sumrule.symbolic.translation import Expr, gamma

Powers = dict[Expr, Expr]  # A sum of powers of the variable: each exponent's coefficient.
_CHECKS = 12


class _Kernel(NamedTuple):
    """``scale * u**power * exp(exponent) * product(base**multiple)``."""

    scale: Expr
    power: Expr
    exponent: Powers
    bases: list[tuple[Powers, Expr]]


def _powers(expression: Expr, u: Expr) -> Powers:
    found = collections.defaultdict(list)
    for term in sp.Add.make_args(sp.expand(expression, power_exp=False, log=False)):
        factor, rest = sp.factor_terms(term).as_independent(u, as_Add=False)
        coefficient, power = rest.as_coeff_exponent(u)
        if coefficient.has(u) or not power.is_number:
            raise NotImplementedError
        found[power].append(factor * coefficient)
    return {power: total for power, terms in found.items() if (total := sp.factor(sp.Add(*terms))) != 0}


def _kernel(integrand: Expr, u: Expr) -> _Kernel:
    scale, rest = integrand.as_independent(u, as_Add=False)
    power, exponent, bases = sp.S.Zero, sp.S.Zero, list[tuple[Powers, Expr]]()
    for factor in sp.Mul.make_args(rest):
        base, multiple = factor.as_base_exp()
        if not base.has(u):
            exponent += multiple * sp.log(base)
            continue
        if multiple.has(u):
            raise NotImplementedError
        terms = _powers(base, u)
        least = min(terms) if u.is_positive else 0
        power, terms = power + least * multiple, {k - least: c for k, c in terms.items()}
        if set(terms) == {0}:
            scale *= terms[0] ** multiple
        elif (alike := next((k for k, (other, _) in enumerate(bases) if other == terms), None)) is not None:
            bases[alike] = terms, bases[alike][1] + multiple
        else:
            bases.append((terms, multiple))
    terms = _powers(exponent, u)
    return _Kernel(scale * sp.exp(terms.pop(0, 0)), power, terms, bases)


def _positive(*values: Expr) -> None:
    """Where a sign cannot be told, the integral is that of a proper density, and so converges."""
    if any(value.is_positive is False for value in values):
        raise NotImplementedError


def _beta(a: Expr, b: Expr) -> Expr:
    _positive(a, b)
    return gamma(sp.expand(a)) * gamma(sp.expand(b)) / gamma(sp.expand(a + b))


def _over_line(kernel: _Kernel) -> Expr:
    scale, _, exponent, bases = kernel
    if not bases and 2 in exponent and set(exponent) <= {1, 2}:
        _positive(curvature := -exponent[2])
        return scale * sp.sqrt(sp.pi / curvature) * sp.exp(exponent.get(1, 0) ** 2 / (4 * curvature))
    if not exponent and len(bases) == 1 and 2 in bases[0][0] and set(bases[0][0]) <= {0, 1, 2}:
        (terms, multiple), half = bases[0], sp.S.Half
        least = sp.factor(terms.get(0, 0) - terms.get(1, 0) ** 2 / (4 * terms[2]))
        _positive(least, terms[2])
        return scale * least ** (multiple + half) / sp.sqrt(terms[2]) * _beta(half, -multiple - half)
    raise NotImplementedError


def _incomplete(exponent: Powers, power: Expr, width: Expr) -> Expr:
    """Of a whole power times an exponential or a Gaussian. Each derivative in the slope brings down one more power."""
    slope = sp.Dummy(real=True)
    if 2 in exponent and (curvature := -exponent[2]).is_positive:
        start, root = -slope / (2 * sp.sqrt(curvature)), sp.sqrt(curvature)
        beyond = 0 if width is sp.oo else sp.erfc(start + root * width)
        mass = sp.sqrt(sp.pi) / (2 * root) * sp.exp(start**2) * (sp.erfc(start) - beyond)
    elif 2 not in exponent and exponent[1].is_nonzero:
        mass = (sp.exp(slope * width) - 1) / slope
    else:
        raise NotImplementedError
    return mass.diff(slope, power).xreplace({slope: exponent.get(1, sp.S.Zero)})


def _from_zero(kernel: _Kernel, width: Expr) -> Expr:
    scale, power, exponent, bases = kernel
    if width is sp.oo and not bases and len(exponent) == 1:
        ((k, coefficient),) = exponent.items()
        _positive(shape := sp.expand((power + 1) / k), rate := sp.factor(-coefficient))
        return scale * gamma(shape) / abs(k) * rate**-shape
    if not bases and power.is_Integer and power >= 0 and set(exponent) in ({1}, {2}, {1, 2}):
        return scale * _incomplete(exponent, power, width)
    if exponent or len(bases) > 1 or (bases and len(bases[0][0]) != 2):
        raise NotImplementedError
    if not bases and width is not sp.oo:
        _positive(power + 1)
        return scale * width ** (power + 1) / (power + 1)
    for terms, multiple in bases:
        k = max(terms)
        first, last, a = terms[0], terms[k], (power + 1) / k
        if width is sp.oo:
            _positive(first, last)
            return scale * first ** (multiple + a) * last**-a / k * _beta(a, -multiple - a)
        if sp.expand(first + last * width**k) == 0:
            return scale * first**multiple * width ** (power + 1) / k * _beta(a, multiple + 1)
        if k == 1 and power == 0 and (multiple + 1).is_nonzero and last.is_nonzero:
            return (
                scale * ((first + last * width) ** (multiple + 1) - first ** (multiple + 1)) / (last * (multiple + 1))
            )
    raise NotImplementedError


def _series(term: Expr, k: Expr, lower: Expr, upper: Expr) -> Expr:
    """From the ratio of successive terms: the exponential and binomial series, and Vandermonde's."""
    if not term.has(k):
        return term * (upper - lower + 1)
    if lower is -sp.oo:
        raise NotImplementedError
    term, last = term.xreplace({k: k + lower}), upper - lower
    if (ratio := sp.hypersimp(term, k)) is None:
        raise NotImplementedError
    top, bottom = (sp.Poly(part, k) for part in sp.fraction(sp.cancel(ratio * (k + 1))))
    rising, falling = ([-root for root in sp.roots(part, multiple=True)] for part in (top, bottom))
    first, z = term.xreplace({k: sp.S.Zero}), top.LC() / bottom.LC()
    is_whole = last is sp.oo or any(sp.expand(a + last) == 0 for a in rising)
    match (len(rising), len(falling)) if (len(rising), len(falling)) == (top.degree(), bottom.degree()) else None:
        case (0, 0) if is_whole:
            return first * sp.exp(z)
        case (1, 0) if is_whole:
            _positive(1 - z)
            return first * sp.factor(1 - z) ** -rising[0]
        case (2, 1) if is_whole and z == 1 and last is not sp.oo:
            return first * sp.rf(falling[0] - sum(rising) - last, last) / sp.rf(falling[0], last)
    raise NotImplementedError


def classical(integrand: Expr, x: Expr, lower: Expr, upper: Expr) -> Expr:
    """Raises ``NotImplementedError`` unless it is a gamma, beta or Gaussian integral, or a sum of them."""
    if x.is_integer:
        return _series(integrand, x, lower, upper)
    try:
        if lower is -sp.oo and upper is sp.oo:
            return _over_line(_kernel(integrand, x))
        u = sp.Dummy("u", positive=True)
        shifted = integrand.xreplace({x: upper - u if lower is -sp.oo else lower + u})
        return _from_zero(_kernel(shifted, u), sp.oo if lower is -sp.oo or upper is sp.oo else upper - lower)
    except NotImplementedError:
        if lower.is_positive and upper is sp.oo:  # A Pareto tail.
            scale, power, exponent, bases = _kernel(integrand.xreplace({x: u}), u)
            if not exponent and not bases:
                _positive(-power - 1)
                return scale * lower ** (power + 1) / (-power - 1)
        sums = [factor for factor in sp.Mul.make_args(integrand) if factor.is_Add and factor.has(x)]
        if not sums:
            raise
        return sp.Add(*(classical(integrand / sums[0] * term, x, lower, upper) for term in sums[0].args))


def searched(integrand: Expr, x: Expr, lower: Expr, upper: Expr) -> Expr:
    """SymPy's answer, which is checked numerically, since it sometimes takes a wrong branch."""
    scale, rest = integrand.as_independent(x, as_Add=False)
    try:
        if x.is_integer:
            value = sp.summation(rest, (x, lower, upper))
        else:
            value = sp.integrate(sp.powsimp(sp.expand(rest)), (x, lower, upper))
    except (sp.PolynomialError, ValueError, TypeError, RecursionError):
        raise NotImplementedError from None
    if isinstance(value, sp.Piecewise) and value.args[-1].expr.has(sp.Sum, sp.Integral):
        value = value.args[0].expr  # Its condition is that of convergence.
    if value.has(sp.oo, -sp.oo, sp.zoo) and value.is_infinite:
        raise NoClosedFormError(f"the integral over {x.name} diverges, so the posterior is improper")
    if value.has(sp.Integral, sp.Sum, sp.meijerg, sp.nan, sp.zoo) or not _agrees(value, rest, x, lower, upper):
        raise NotImplementedError
    return scale * value


def _agrees(value: Expr, integrand: Expr, x: Expr, lower: Expr, upper: Expr) -> bool:
    symbols, rng = sp.Tuple(integrand, lower, upper).free_symbols - {x}, random.Random(0)
    agreements = 0
    for _ in range(_CHECKS):
        point = {
            symbol: sp.Integer(rng.randint(1, 5)) if symbol.is_integer else sp.Rational(rng.randint(5, 249), 101)
            for symbol in sorted(symbols, key=sp.default_sort_key)
        }
        ends = [sp.N(end.xreplace(point)) for end in (lower, upper)]
        try:
            if not ends[0] < ends[1]:
                continue
            function = sp.lambdify(x, integrand.xreplace(point), "mpmath")
            found = complex((mpmath.nsum if x.is_integer else mpmath.quad)(function, list(map(float, ends))))
            claimed = complex(value.xreplace(point))
        except (TypeError, ValueError, ArithmeticError):
            continue
        if found.imag == 0 and not abs(claimed - found) <= 1e-5 * abs(found):
            return False
        agreements += found.imag == 0
        if agreements == (3 if symbols else 1):
            break
    return agreements > 0
