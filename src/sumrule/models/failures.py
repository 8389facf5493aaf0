"""Why a log density or its gradient is not finite at some point, in the user's terms."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution
from sumrule.distributions.discrete.categorical import Numbered
from sumrule.errors import DataError, ModelError, SumruleError, element
from sumrule.models.layout import Layout
from sumrule.models.sites import Factor, Observed, Site, Unknown, element_name

SiteTerm = tuple[Unknown | Observed | Factor, Node]  # A site, and its pointwise log density.
Values = Mapping[Node, Array]

_WAY_OUT = "Choose priors whose supports make every value valid, or pass init= to start where the density is finite."


def _first(faults: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(faults), faults.shape))


def _at(values: Array, index: Sequence[int], rank: int = 0) -> str:
    """The member of a batch that broadcasting puts at ``index``."""
    batch = values.shape[: values.ndim - rank]
    member = values[tuple(min(i, n - 1) for i, n in zip(index[len(index) - len(batch) :], batch, strict=True))]
    return np.array2string(member, precision=6, threshold=8, separator=", ") if rank else f"{member.item():.6g}"


def _all_values(node: Node, point: Values) -> dict[Node, Array]:
    nodes = graph.walk([node])
    return dict(zip(nodes, graph.evaluate(nodes, point), strict=True))


def _call(node: Node, values: Values, index: Sequence[int]) -> str:
    return f"{node.attr}({', '.join(_at(values[arg], index) for arg in node.args)})"


def _origin_of_nan(node: Node, point: Values, origin: int) -> tuple[str, Node]:
    """Follow NaN upstream to the node that first has it."""
    values = _all_values(node, point)

    def has_nan(node: Node) -> bool:
        parts = values[node] if node.kind in (Kind.CALL, Kind.SCAN) else [values[node]]
        return any(np.isnan(part).any() for part in parts)

    while source := [arg for arg in node.args if has_nan(arg)]:
        node = source[0]
    if node.kind is Kind.INPUT:
        return f" {element(node.attr, _first(np.isnan(values[node])), origin)} is missing.", node
    if node.kind is Kind.ELEMENTWISE:
        return f" It comes from {_call(node, values, _first(np.isnan(values[node])))}.", node
    return "", node


def _circumstances(site: Site, index: Sequence[int], point: Values) -> str:
    if not isinstance(site, Unknown | Observed) or site.distribution is None:
        return ""
    family = site.distribution
    value, *parameters = graph.evaluate([site.value, *family.parameters.values()], point)
    shown = [
        f"{name}={_at(values, index, family.declared[name].rank)}"
        for name, values in zip(family.parameters, parameters, strict=True)
    ]
    return f" Its value is {_at(value, index, len(family.event_shape))}, under {family.name}({', '.join(shown)})."


def _impossible_data(term: Node, index: tuple[int, ...], origin: int) -> str | None:
    """What is wrong with an element of the term, if it is the density of data that no parameters could give."""
    for node in graph.walk([term]):
        if node.kind is Kind.MACRO and isinstance(node.attr.meaning, Distribution) and node.shape == term.shape:
            x, family = node.args[0], node.attr.meaning.on(node.args[1:])
            holds = family.support.holds(x)
            if not (x.free or holds.free or graph.broadcast_to(holds, node.shape).value[index]):
                first, allowed = 0, str(family.support)
                if isinstance(family, Numbered):
                    first, allowed = origin, f"from {origin} to {family.size - 1 + origin}"
                value = _at(x.value + first, index, len(family.event_shape))
                return f"is {value}, but {family.name} needs it to be {allowed}"
    return None


def bad_density(terms: Sequence[SiteTerm], point: Values, origin: int) -> SumruleError | None:
    """The first broken rule, or else the first term that is not finite."""
    for site, term in terms:
        try:
            (values,) = graph.evaluate([term], point)
        except SumruleError as error:
            return error
        if not np.isfinite(values).all():
            index = _first(~np.isfinite(values))
            if isinstance(site, Factor) and (fault := _impossible_data(term, index, origin)):
                return DataError(f"{element_name(site, index, origin)} {fault}.", site.span)
            message = f"The log density of {element_name(site, index, origin)} is {values[index]}."
            message += _circumstances(site, index, point)
            if not np.isnan(values[index]):
                return ModelError(message, site.span, _WAY_OUT)
            cause, node = _origin_of_nan(term, point, origin)
            return ModelError(message + cause, node.span if node.args else site.span, _WAY_OUT)
    return None


def bad_gradient(layout: Layout, terms: Sequence[SiteTerm], point: Values, gradient: Array) -> SumruleError:
    """The first coordinate whose derivative is not finite, and a step on the way from it that has no derivative."""
    (coordinate,) = _first(~np.isfinite(gradient))
    site, name = layout.owner(coordinate)
    message = f"The derivative of the log density in {name} is {gradient[coordinate]}."
    hint = "Keep the argument away from this value, or choose around it with np.where before the call."
    for _, term in terms:
        values = _all_values(term, point) if site.variable in term.free else {}
        for node in values:
            if node.kind is Kind.ELEMENTWISE and site.variable in node.free and node.attr.partials:
                with np.errstate(all="ignore"):
                    found = node.attr.partials(values[node], *(values[arg] for arg in node.args))
                    partials = [math.prod(part) if isinstance(part, tuple) else part for part in found]
                for arg, partial in zip(node.args, partials, strict=True):
                    if site.variable in arg.free and partial is not None and not np.isfinite(partial).all():
                        call = _call(node, values, _first(~np.isfinite(np.broadcast_to(partial, values[node].shape))))
                        return ModelError(f"{message} {call} has no finite derivative.", node.span, hint)
    return ModelError(message, site.span, _WAY_OUT)
