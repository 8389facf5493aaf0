"""How a model's continuous unknowns lie in one vector ``q`` of free numbers."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.ops import INT
from sumrule.distributions.constraints import Interval
from sumrule.errors import DataError, ModelError
from sumrule.models.sites import Unknown, element_name


def _free_shape(site: Unknown) -> tuple[int, ...]:
    return site.constraint.free_shape(site.variable.shape)  # type: ignore[return-value]


def _order(site: Unknown) -> tuple[int, ...]:
    return site.order or tuple(range(len(_free_shape(site))))


class Layout:
    def __init__(self, unknowns: Sequence[Unknown], origin: int) -> None:
        self.unknowns, self.origin = unknowns, origin
        self.coordinates: dict[str, slice] = {}
        self.dim = 0
        for site in unknowns:
            self.coordinates[site.name] = slice(self.dim, self.dim + math.prod(_free_shape(site)))
            self.dim = self.coordinates[site.name].stop
        self.q = graph.variable("q", [self.dim])

    def _free_numbers(self, site: Unknown) -> Node:
        shape, order, part = _free_shape(site), _order(site), self.coordinates[site.name]
        if not shape:
            return graph.gather(self.q, [part.start])
        stored = graph.reshape(graph.section(self.q, part.start, part.stop - part.start), [shape[k] for k in order])
        return graph.transpose(stored, [order.index(axis) for axis in range(len(shape))])

    @functools.cached_property
    def transforms(self) -> dict[Unknown, tuple[Node, list[Node]]]:
        """Each unknown's value and the terms of its log Jacobian, as functions of ``q``."""
        values: dict[Node, Node] = {}
        transforms = {}
        for site in self.unknowns:
            with graph.at(site.span):
                x, terms = site.constraint.constrain(self._free_numbers(site), site.variable.shape)
                if x.free - {self.q}:
                    x, *terms = graph.substitute([x, *terms], values)
            if x.free - {self.q}:
                is_discrete = any(free.type is INT for free in x.free)
                cause = (
                    "a discrete unknown" if is_discrete else f"{site.name} itself, or on an unknown that comes later"
                )
                raise ModelError(
                    f"The limits of {site.name} depend on {cause}.",
                    site.span,
                    "Sample a value with fixed limits, such as the step or the fraction of the range, and scale it.",
                )
            values[site.variable] = x = graph.broadcast_to(x, site.variable.shape)
            transforms[site] = x, terms
        return transforms

    def of_q(self, nodes: Sequence[Node]) -> list[Node]:
        """Functions of the unknowns as functions of ``q``."""
        early, late = self._values
        nodes = graph.expand(nodes, early)
        return graph.substitute(nodes, late) if late else nodes

    @functools.cached_property
    def _values(self) -> tuple[dict[Node, Node], dict[Node, Node]]:
        """Those of which a formula can know as much as it does of their variables, and the others."""
        early, late = dict[Node, Node](), dict[Node, Node]()
        for site, (x, _) in self.transforms.items():
            is_plain = type(site.constraint) is Interval and not any(limit.free for limit in site.constraint.nodes())
            (early if is_plain and graph.bounds(x) == graph.bounds(site.variable) else late)[site.variable] = x
        return early, late

    def slots(self, site: Unknown) -> Array:
        return graph.evaluate([self._free_numbers(site)], {self.q: np.arange(float(self.dim))})[0].astype(np.int64)

    def checked(self, q: Any) -> Array:
        point = np.asarray(q, float)
        if point.shape != (self.dim,):
            raise DataError(f"The model has {self.dim} coordinates, but q has shape {point.shape}.")
        return point

    def owner(self, coordinate: int) -> tuple[Unknown, str]:
        """The unknown that a coordinate belongs to, and the name of its element if it has one of its own."""
        site = next(site for site in self.unknowns if coordinate < self.coordinates[site.name].stop)
        shape, order = _free_shape(site), _order(site)
        if shape != site.variable.shape:
            return site, site.name
        stored = np.unravel_index(coordinate - self.coordinates[site.name].start, [shape[k] for k in order])
        return site, element_name(site, [int(stored[order.index(axis)]) for axis in range(len(shape))], self.origin)

    def unconstrain(self, values: Mapping[str, Any], others: Array) -> Array:
        q = others.copy()
        known: dict[Node, Array] = {self.q: q}
        for site in self.unknowns:
            if site.name in values:
                with graph.at(site.span):
                    q[self.coordinates[site.name]] = self._unconstrained(site, values[site.name], known)
            (known[site.variable],) = graph.evaluate([self.transforms[site][0]], {self.q: q})
        return q

    def _unconstrained(self, site: Unknown, value: Any, known: Mapping[Node, Array]) -> Array:
        given, shape = graph.cast(graph.data(site.name, value), site.variable.type), site.variable.shape
        if given.shape not in (shape, ()):
            raise DataError(f"{site.name} has shape {shape}, but its value has shape {given.shape}.", site.span)
        x = site.constraint.require(graph.broadcast_to(given, shape), "The model", site.name, self.origin)
        free = graph.evaluate([x, site.constraint.unconstrain(x)], known)[1].transpose(_order(site)).ravel()
        if not np.isfinite(free).all():
            _, name = self.owner(self.coordinates[site.name].start + int(np.isfinite(free).argmin()))
            raise DataError(f"The value of {name} lies on the edge of its range.", site.span, "Move it just inside.")
        return free
