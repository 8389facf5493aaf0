"""From a model to one variable's density: write the joint density, and integrate all the others out."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution, constraints
from sumrule.distributions.constraints import Constraint, Interval
from sumrule.distributions.terms import without_rounding
from sumrule.errors import ModelError, did_you_mean, element
from sumrule.models import Model, Observed, Tracked, Unknown
from sumrule.models.forward import leaves
from sumrule.models.sites import element_name
from sumrule.models.terms import Term, split
from sumrule.symbolic.limits import NoClosedFormError
from sumrule.symbolic.regions import Piece, changed, eliminated, intervals
from sumrule.symbolic.translation import Expr, Translation, exponential, number

_MOST_UNKNOWNS = 200


class _Joint:
    """The log density as a sum of ``terms``, where every one of the ``limits`` is at least 0."""

    def __init__(self) -> None:
        self.translation = Translation({})
        self.symbols: list[Expr] = []
        self.terms: list[Expr] = []
        self.limits: list[Expr] = []

    def declare(self, name: str, variable: Node, constraint: Constraint) -> Array:
        if len(self.symbols) + variable.size > _MOST_UNKNOWNS:
            raise NoClosedFormError(f"it depends on over {_MOST_UNKNOWNS} unknown numbers")
        shape, signs = tuple(map(int, variable.shape)), _signs(variable)  # type: ignore[arg-type]
        array = np.array([sp.Dummy(element(name, i), **signs) for i in np.ndindex(shape)], object).reshape(shape)
        self.symbols += list((array[..., :-1] if constraint is constraints.simplex else array).flat)
        if constraint is constraints.simplex:
            array[..., -1] = 1 - array[..., :-1].sum(axis=-1)
        self.translation.known[variable] = array
        self.confine(variable, constraint, np.ones(()))
        return array

    def confine(self, value: Node, support: Constraint, weights: Array) -> None:
        values = self.translation.of(value)
        if support is constraints.simplex:
            self.limits += list(values.flat)
        elif isinstance(support, Interval):
            parts = values, self.translation.of(support.lower), self.translation.of(support.upper), weights
            for x, lower, upper, weight in np.broadcast(*parts):
                self.limits += [gap for gap in (x - lower, upper - x) if weight and not gap.has(sp.oo, -sp.oo)]
        elif value.free and (support.limits() != (-math.inf, math.inf) or support.conditions(value)):
            raise NoClosedFormError(f"a value must be {support}, which is not an interval or a simplex")

    def add(self, term: Term) -> None:
        density = term.density
        if statement := term.statement:
            value, family = statement
            self.confine(value, family.support, term.weights)
            with without_rounding():
                density = graph.as_node(family._log_density(value))
        self._respect_checks(term.density)
        for value, weight in np.broadcast(self.translation.of(density), term.weights):
            self.terms += [number(float(weight)) * value] if weight else []

    def _respect_checks(self, density: Node) -> None:
        """A point that breaks a rule has no mass."""
        for node in graph.walk([density], lambda node: bool(node.free)):
            if node.kind is Kind.REQUIRE and any(x.attr.symbol is None for x in node.args[1].free):
                for holds in self.translation.of(node.args[1]).flat:
                    for part in () if holds is sp.true else sp.And.make_args(holds):
                        if not isinstance(part, sp.Lt | sp.Le | sp.Gt | sp.Ge):
                            raise NoClosedFormError("the model rejects some values of its unknowns")
                        gap = part.gts - part.lts
                        self.limits.append(gap - 1 if gap.is_integer and part.rel_op in "<>" else gap)

    def linked(self, wanted: set[Expr]) -> tuple[Piece, list[Expr]]:
        """The density up to a constant of these symbols and of those tied to them, which are returned too."""
        own = set(self.symbols)
        terms = [part for term in self.terms for part in sp.Add.make_args(term)]
        if any(part.has(-sp.oo, sp.nan) and part.is_number for part in terms) or Piece(1, tuple(self.limits)).is_empty:
            raise NoClosedFormError("the data are impossible under the model")
        reads = [(part, part.free_symbols & own) for part in (*terms, *self.limits)]
        found = wanted & own
        while more := set().union(*(read for _, read in reads if read & found)) - found:
            found |= more
        density = sp.Mul(*(exponential(_within(term, found)) for term in self.terms if term.free_symbols & found))
        limits = tuple(dict.fromkeys(limit for limit in self.limits if limit.free_symbols & found))
        return Piece(sp.powsimp(density, combine="exp"), limits), [x for x in self.symbols if x in found]


def _within(term: Expr, symbols: set[Expr]) -> Expr:
    return sp.Add(*(part for part in sp.Add.make_args(term) if part.free_symbols & symbols))


def _signs(value: Node) -> dict[str, bool]:
    is_float, is_signed = value.type is ops.FLOAT, graph.bounds(value)[0] < 0
    return {"real" if is_float else "integer": True} | (
        {} if is_signed else {"positive" if is_float else "nonnegative": True}
    )


def _located(model: Model, name: str) -> tuple[Unknown | Tracked | Observed, tuple[int, ...] | None]:
    sites = {site.name: site for site in (*model.observed, *model.variables.values())}
    if not isinstance(name, str) or (whole := name if name in sites else name.partition("[")[0]) not in sites:
        hint = did_you_mean(str(name), sites) or f"It has {', '.join(sites) or 'none'}."
        raise ModelError(f"The model has no variable {name!r}.", hint=hint)
    site = sites[whole]
    if whole == name:
        return site, None
    names = {element_name(site, i, model.origin): i for i in np.ndindex(*site.value.shape)}  # type: ignore[arg-type]
    if (spaced := name.replace(", ", ",").replace(",", ", ")) not in names and name not in names:
        raise ModelError(f"{whole} has no element {name}.", hint=did_you_mean(name, names))
    return site, names[name if name in names else spaced]


def _one_of_many(model: Model, site: Unknown | Tracked | Observed) -> ModelError:
    first = element_name(site, (0,) * site.value.ndim, model.origin)
    return ModelError(f"{site.name} has {site.value.size} elements.", site.span, f"Name one, as in '{first}'.")


def _prediction(model: Model, site: Tracked | Observed, family: Distribution, index: Sequence[int] | None) -> Unknown:
    """One more outcome. Without an ``index`` they must all have the same distribution."""
    if family.event_shape:
        raise NoClosedFormError("each outcome is a vector")
    if index is None and math.prod(family.batch_shape) != 1:
        raise _one_of_many(model, site)
    family = family.take(site.value.shape, index or (0,) * site.value.ndim) if site.value.shape else family
    return Unknown(site.name, family.support.variable(site.name, ()), family.support, family, span=site.span)


def marginal_density(model: Model, name: str) -> Expr:
    site, index = _located(model, name)
    unknowns = list(model.unknowns)
    terms = [part for owner, node in model.terms for part in split(Term.of(node, owner.name, owner.span))]
    is_outcome = False
    if not isinstance(site, Unknown) and site.distribution is not None:
        family, is_outcome = site.distribution, True
        site, index = _prediction(model, site, family, index), None
        assert site.distribution is not None
        unknowns.append(site)
        terms.append(Term.of(site.distribution.log_density(site.variable), site.name))
    elif model.stream in site.value.free:
        raise NoClosedFormError("it is computed from other random outcomes")
    if index is None and site.value.size != 1:
        raise _one_of_many(model, site)
    unread = leaves([other for other in unknowns if other.variable not in site.value.free], terms)
    joint = _Joint()
    for other in unknowns:
        if all(other is not leaf.site for leaf in unread):
            joint.declare(other.name, other.variable, other.constraint)
    for term in terms:
        if term.density.free and all(term is not leaf.term for leaf in unread):
            joint.add(term)
    values = joint.translation.of(graph.cast(site.value, ops.INT) if site.value.type is ops.BOOL else site.value)
    value = values[index] if index else values.flat[0]
    piece, symbols = joint.linked(value.free_symbols)
    if not symbols:
        raise NoClosedFormError("it is a constant, which has no density")
    if any(symbol.name == name for symbol in piece.symbols - set(symbols)):
        raise ModelError(f"A symbol in the model has the name of its variable {name}.", hint="Rename the symbol.")
    return _normalised(piece, symbols, value, site.value, name, is_outcome)


def _normalised(piece: Piece, symbols: list[Expr], value: Expr, node: Node, name: str, is_outcome: bool) -> Expr:
    least, most = graph.bounds(node)
    if value in symbols:
        target, pieces, gone = value, [piece], value
    else:
        target = sp.Dummy(name, **_signs(node) | ({"integer": True} if value.is_integer else {}))
        pieces, gone = changed(piece, value, target, symbols)
        ends = [sign * (target - number(end)) for sign, end in ((1, least), (-1, most)) if math.isfinite(end)]
        pieces = [Piece(density, (*limits, *ends)) for density, limits in pieces]
    pieces = eliminated(pieces, [x for x in symbols if x is not gone])
    pieces = [Piece(_tidy(density), limits) for density, limits in pieces]
    if is_outcome:  # Given the unknowns it has a known family, which its marginal may not: so it goes first.
        mass = _total(eliminated(eliminated([piece], [target]), [x for x in symbols if x is not target]))
    else:
        mass = _total(eliminated(pieces, [target]) if target is gone else eliminated([piece], symbols))
    if mass.is_number and not (mass.evalf().is_positive and mass.is_finite is not False):
        raise NoClosedFormError("the posterior is improper, or the data are impossible")
    arms = list(_arms(pieces, target, mass, number(least), number(most)))
    shown = sp.Symbol(name, positive=True) if target.is_positive else sp.Symbol(name, real=True)
    return sp.Add(*(sp.Piecewise(arm, (0, True)) for arm in arms)).xreplace({target: shown})


def _holds(limits: Sequence[Expr]) -> Expr:
    return sp.And(*(limit >= 0 for limit in limits))


def _total(pieces: Sequence[Piece]) -> Expr:
    return sp.Add(*(sp.Piecewise((density, _holds(limits)), (0, True)) for density, limits in pieces))


def _arms(pieces: Sequence[Piece], x: Expr, mass: Expr, least: Expr, most: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each piece's formula and where it holds. Ranges are half open, so that two which meet do not both count."""
    is_whole = len(pieces) == 1
    for piece in pieces:
        density = _tidy(piece.density / mass)
        try:
            ranges = list(intervals(piece, x))
        except NotImplementedError:
            yield density, _holds(piece.limits)
            continue
        for lower, upper, others in ranges:
            above = sp.true if lower is -sp.oo or (lower == least and is_whole) else x >= lower
            is_closed = x.is_integer or upper == most
            below = (
                sp.true if upper is sp.oo or (upper == most and is_whole) else x <= upper if is_closed else x < upper
            )
            yield density, sp.And(above, below, _holds(others))


def _tidy(density: Expr) -> Expr:
    """With one exponential whose argument is in lowest terms, and like powers together."""
    density = sp.powsimp(sp.factor_terms(density), combine="exp")
    return density.replace(
        sp.exp, lambda exponent: sp.exp(sp.factor(exponent) if not exponent.has(sp.log) else exponent)
    )
