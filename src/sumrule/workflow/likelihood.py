"""A model's likelihood, cut into the units that cross-validation holds out."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution
from sumrule.errors import DataError, InferenceError, ModelError, did_you_mean
from sumrule.frontend.python.binding import PythonModel
from sumrule.frontend.python.grouping import factor
from sumrule.models import Factor, Labels, Model, Tracked
from sumrule.models.sites import element_name
from sumrule.posterior.points import PointSource
from sumrule.posterior.source import Source
from sumrule.rewrites import Term
from sumrule.workflow.elements import numbered
from sumrule.workflow.measures import measure_of_formula, measures_of
from sumrule.workflow.mixtures import TOLERANCE, at_random_points
from sumrule.workflow.roles import Observation, sort_terms

Sites = str | Sequence[str] | None


def is_fit(source: Source) -> TypeGuard[PointSource]:
    """Are its draws those of its model's posterior?"""
    return isinstance(source, PointSource)


def fitted(source: Source, purpose: str) -> PointSource:
    if not is_fit(source):
        hint = "Ask it of the result of sr.infer, update or refit."
        raise InferenceError(
            f"{purpose} needs a fit, and this result was made from a fit or from the prior.", hint=hint
        )
    source.require_draws()
    return source


@dataclass(frozen=True, eq=False)
class Part:
    """Pointwise log likelihoods. ``units`` says to which unit each belongs, or is -1 for one that is never held out."""

    name: str
    log_density: Node
    units: Array
    observed: Array | None  # The outcomes, with any event axes last, if they can be told.
    measures: Array  # For each element.
    labels: Labels = ()

    @functools.cached_property
    def positions(self) -> Array:
        """Of the elements that belong to units, in the order of the units."""
        order = self.units.argsort(axis=None, kind="stable")
        return order[np.count_nonzero(self.units < 0) :]


class Outcomes(NamedTuple):
    """Each observed value, its ``Measure`` and its unit, in the order of the units."""

    values: Array
    measures: Array
    units: Array


def units_in(parts: Sequence[Part]) -> Array:
    return np.flatnonzero(np.bincount(np.concatenate([part.units[part.units >= 0] for part in parts])))


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The model's log density is the sum of the ``parts`` and the ``rest``, up to a constant."""

    model: Model
    parts: list[Part]
    rest: list[Term]
    is_declared: bool = False  # Were the parts declared apart from the density? The rest then holds their negatives.
    by: str | None = None
    levels: Sequence[str] = ()

    @property
    def count(self) -> int:
        return 1 + max(int(part.units.max(initial=-1)) for part in self.parts)

    @property
    def unit(self) -> str:
        names = ", ".join(dict.fromkeys(part.name for part in self.parts))
        return f"level of {self.by}" if self.by else f"element of {names}"

    def unit_name(self, unit: int) -> str:
        if self.by:
            return f"{self.by}[{self.levels[unit]}]"
        part = next(part for part in self.parts if (part.units == unit).any())
        if sum(other.name == part.name for other in self.parts) > 1:
            first = min(int(other.units[other.units >= 0].min()) for other in self.parts if other.name == part.name)
            return f"{part.name}[{unit - first + self.model.origin}]"
        site = Factor(part.name, part.log_density, labels=part.labels)
        return element_name(site, np.argwhere(part.units == unit)[0].tolist(), self.model.origin)

    def outcomes(self) -> Outcomes | None:
        values, measures, owners = [], [], []
        for part in self.parts:
            if part.observed is None:
                return None
            rows = part.observed.reshape(part.units.size, -1)[part.positions]
            values.append(rows.ravel())
            owners.append(np.repeat(part.units.ravel()[part.positions], rows.shape[1]))
            measures.append(np.repeat(part.measures.ravel()[part.positions], rows.shape[1]))
        order = np.concatenate(owners).argsort(kind="stable")
        return Outcomes(*(np.concatenate(x)[order] for x in ([x.astype(float) for x in values], measures, owners)))

    def by_unit(self) -> Node:
        total = graph.data("zeros", np.zeros(self.count))
        for part in self.parts:
            values = graph.gather(graph.reshape(part.log_density, [-1]), [part.positions])
            total = graph.scatter(total, [part.units.ravel()[part.positions]], values, add=True)
        return total

    def without(self, is_held: Callable[[Array], Any]) -> Model:
        """The model on the same unknowns, less the elements whose units pass a test."""
        unknowns = self.model.unknowns
        own = {site.name for site in unknowns if site.distribution is not None}
        sites = [Factor(term.name, term.weighted, term.span) for term in self.rest if term.name not in own]
        for part in self.parts:
            sites.append(Factor(part.name, graph.as_node(ops.where(is_held(part.units), 0.0, part.log_density))))
        return Model([*unknowns, *sites], self.model.origin, self.model.stream, self.model.name)


def likelihood_of(model: Model, purpose: str, sites: Sites = None, by: str | None = None) -> Likelihood:
    """``sites`` name outcomes, factors, or pointwise log likelihoods."""
    roles = sort_terms(model)
    outcomes = list(dict.fromkeys(seen.name for seen in roles.observations))
    if sites is None and not (model.origin and "log_lik" in model.variables):
        roles.require_clear(purpose)
    default = ["log_lik"] if model.origin and "log_lik" in model.variables else outcomes
    names = list(dict.fromkeys(default if sites is None else [sites] if isinstance(sites, str) else sites))
    observations = [seen for seen in roles.observations if seen.name in names]
    others = [Term.of(seen.log_density, seen.name, seen.span) for seen in roles.observations if seen.name not in names]
    parts, rest = _parts(model, observations), [*roles.priors, *roles.obstacles, *others]
    declared = [_declared(model, name, outcomes) for name in names if name not in outcomes]
    whole = Likelihood(model, _numbered(_parts(model, roles.observations)), [*roles.priors, *roles.obstacles])
    if len(declared) == len(names) == 1 and _agree(whole, declared[0].log_density):
        found = whole  # The same numbers, as terms that can be left out of the density.
    else:
        negatives = [Term.of(-part.log_density, part.name) for part in declared]
        found = Likelihood(model, _numbered([*parts, *declared]), [*rest, *negatives], bool(declared))
    if not found.parts or not found.count:
        hint = "Pass observed= in Python. In Stan, write y ~ ..., or declare log_lik in generated quantities."
        raise ModelError(f"{purpose} needs observations, and the model {model.name} has none.", hint=hint)
    return found if by is None else _grouped(found, by)


def _agree(likelihood: Likelihood, node: Node) -> bool:
    if not likelihood.parts or likelihood.count != node.size:
        return False
    points = at_random_points(likelihood.model, [likelihood.by_unit(), graph.reshape(node, [-1])])
    return next((np.allclose(terms, declared, TOLERANCE, TOLERANCE) for terms, declared in points), False)


def _declared(model: Model, name: str, outcomes: list[str]) -> Part:
    known = {s.name: s for s in model.sites if isinstance(s, Tracked) or (isinstance(s, Factor) and not model.origin)}
    if name not in known:
        hint = did_you_mean(str(name), [*outcomes, *known]) or f"Its outcomes are {', '.join(outcomes) or 'none'}."
        raise ModelError(f"The model has no outcome or pointwise log likelihood {name!r}.", hint=hint)
    site = known[name]
    node = graph.cast(site.value if isinstance(site, Tracked) else site.log_density, ops.FLOAT)
    if model.stream in node.free:
        raise ModelError(f"{name} depends on random numbers, so it is not a log likelihood.", site.span)
    statements = [x for x in graph.walk([node]) if x.kind is Kind.MACRO and isinstance(x.attr.meaning, Distribution)]
    variates = [
        x.args[0].value for x in statements if not x.args[0].free and x.args[0].shape[: node.ndim] == node.shape
    ]
    is_clear = bool(variates) and all(np.array_equal(variates[0], other) for other in variates)
    units = numbered(node.shape)
    measures = np.full(units.shape, measure_of_formula([x.attr.meaning for x in statements]), np.uint8)
    return Part(name, node, units, variates[0] if is_clear else None, measures, site.labels)


def _parts(model: Model, observations: Sequence[Observation]) -> list[Part]:
    """Each part's units are as yet positions in the data that it observes."""
    parts: list[Part] = []
    for seen in observations:
        # What changes with the unknowns is a gap, or else not data at all.
        fills = [{x: np.full_like(numbered(x.shape), fill) for x in seen.value.free} for fill in (0, 1)]
        first, second = (graph.evaluate([seen.value], fill)[0] for fill in fills)
        are_gaps = all(x.attr.name.endswith("_missing") for x in seen.value.free)
        is_gap = (first != second).reshape(*seen.weights.shape, -1).all(axis=-1) if first.size and are_gaps else False
        is_split = sum(other.name == seen.name for other in observations) > 1
        places = _places(seen) if is_split else None
        start = 1 + max([-1, *(int(part.units.max()) for part in parts if part.name == seen.name)])
        units = np.where(
            (seen.weights != 0) & ~np.asarray(is_gap),
            numbered(seen.weights.shape, start) if places is None else places,
            -1,
        )
        observed = first if are_gaps else None
        parts.append(Part(seen.name, seen.log_density, units, observed, measures_of(model, seen), seen.labels))
    return [part for part in parts if part.units.size]


def _places(seen: Observation) -> Array | None:
    """Where in its data each element of a statement lies, if the statement's variate only picks from the data."""
    node = seen.value
    while node.args:
        node = node.args[0]
    if node.kind is not Kind.INPUT or seen.distribution.event_shape:
        return None
    picked = np.asarray(graph.substitute([seen.value], {node: numbered(node.shape)})[0].value)
    places = np.clip(np.nan_to_num(picked), 0, node.size - 1).astype(int)
    return places if np.array_equal(np.ravel(node.value)[places], seen.value.value) else None


def _numbered(parts: Sequence[Part]) -> list[Part]:
    """With units that count from 0 without gaps, one outcome after another."""
    result, start = [], 0
    for name in dict.fromkeys(part.name for part in parts):
        own = [part for part in parts if part.name == name]
        used = units_in(own)
        result += [replace(p, units=np.where(p.units < 0, -1, start + np.searchsorted(used, p.units))) for p in own]
        start += len(used)
    return result


def _grouped(likelihood: Likelihood, by: str) -> Likelihood:
    model = likelihood.model
    factors = model.recording.factors if isinstance(model, PythonModel) else {}
    columns = {name: values for name, values in model.arguments.items() if hasattr(values, "__len__")}
    if not isinstance(by, str) or by not in factors | columns:
        known = list(factors or columns)
        hint = did_you_mean(str(by), known) or f"It has {', '.join(known) or 'none'}."
        raise DataError(f"by= must name a factor or a column of the model's data, but is {by!r:.60}.", hint=hint)
    grouping = factors[by] if by in factors else factor(by, columns[by])
    codes, levels, parts = grouping.node.value, tuple(map(str, grouping.levels)), []
    for part in likelihood.parts:
        siblings = [other for other in likelihood.parts if other.name == part.name]
        units, numbers = part.units, units_in(siblings)
        if levels in part.labels:
            groups = np.indices(units.shape)[part.labels.index(levels)]
        elif len(siblings) == 1 and units.shape[: codes.ndim] == codes.shape:
            groups = codes.reshape(codes.shape + (1,) * (units.ndim - codes.ndim))
        elif len(numbers) == codes.size:
            groups = codes.ravel()[np.searchsorted(numbers, units)]
        else:
            message = f"{by} has shape {codes.shape}, so it does not label {part.name}, which has shape {units.shape}."
            raise DataError(message, hint="Name the outcomes that it does label with sites=.")
        parts.append(replace(part, units=np.where(units < 0, -1, groups)))
    used = units_in(parts)
    parts = [replace(part, units=np.where(part.units < 0, -1, np.searchsorted(used, part.units))) for part in parts]
    return replace(likelihood, parts=parts, by=by, levels=[levels[k] for k in used])
