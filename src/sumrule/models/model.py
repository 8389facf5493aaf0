"""A model bound to its data."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array, Node
from sumrule.compiler.graph.evaluate import evaluator
from sumrule.errors import DataError, InferenceError, ModelError, SumruleError, did_you_mean
from sumrule.models.discrete import sum_out
from sumrule.models.failures import SiteTerm, bad_density, bad_gradient
from sumrule.models.layout import Layout
from sumrule.models.sites import Factor, Observed, Site, Tracked, Unknown, element_name
from sumrule.models.terms import Term, split


class Model:
    """Sites in the order written. Nothing is compiled until it is needed.

    ``origin`` is the index of a first element in names: 0 in Python, 1 in Stan. ``stream`` is the scalar variable
    that random tracked values read.

    The examples of the methods go on from this one.

    >>> @sr.model
    ... def waits(y):
    ...     rate = sr.sample("rate", sr.Exponential(1))
    ...     sr.sample("y", sr.Exponential(rate), observed=y)
    >>> model = waits([0.5, 1.5])
    >>> model
    <Model waits; unknown: rate; observed: y[2]>
    """

    def __init__(self, sites: Iterable[Site], origin: int = 0, stream: Node | None = None, name: str = "model") -> None:
        self.sites = tuple(sites)
        self.origin = origin
        self.stream = graph.variable("stream") if stream is None else stream
        self.name = name
        self.unknowns = [site for site in self.sites if isinstance(site, Unknown)]
        self.observed = [site for site in self.sites if isinstance(site, Observed)]
        self.variables = {site.name: site for site in self.sites if isinstance(site, Unknown | Tracked)}
        self._discrete = frozenset(site.variable for site in self.unknowns if site.constraint.discrete)
        self._layout = Layout([site for site in self.unknowns if not site.constraint.discrete], origin)
        self.plans: dict[Any, Any] = {}  # The planner's, so that a second fit is neither rewritten nor compiled again.

    def __repr__(self) -> str:
        groups: dict[str, Sequence[Unknown | Observed]] = {"unknown": self.unknowns, "observed": self.observed}
        parts = [
            f"{kind}: {', '.join(site.name + str(list(site.value.shape) or '') for site in sites) or 'nothing'}"
            for kind, sites in groups.items()
        ]
        return f"<Model {self.name}; {'; '.join(parts)}>"

    def _repr_html_(self) -> str:
        from sumrule.models.display import as_html

        return as_html(self.name, self.sites, self.dim)

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The data that the model was bound to, by name.

        >>> list(model.arguments)
        ['y']
        """
        return {}

    def rebound(self, **replacements: Any) -> "Model":
        """The same code on this data, with some arguments replaced.

        >>> model.rebound(y=[1, 2, 3])
        <Model waits; unknown: rate; observed: y[3]>
        """
        hint = "Make it with a function marked @sr.model, or with sr.from_stan."
        raise ModelError("This model was built from sites, so it cannot be bound to other data.", hint=hint)

    @property
    def dim(self) -> int:
        """How many free numbers stand for the continuous unknowns.

        >>> model.dim
        1
        """
        return self._layout.dim

    @property
    def q(self) -> Node:
        """The variable that stands for all the free numbers.

        >>> model.q.shape
        (1,)
        """
        return self._layout.q

    @property
    def coordinates(self) -> Mapping[str, slice]:
        """The part of ``q`` that belongs to each continuous unknown.

        >>> model.coordinates["rate"]
        slice(0, 1, None)
        """
        return self._layout.coordinates

    def slots(self, name: str) -> Array:
        """Where in ``q`` each of an unknown's free numbers lies, in their own shape.

        >>> int(model.slots("rate"))
        0
        """
        return self._layout.slots(next(site for site in self.unknowns if site.name == name))

    def coordinate_name(self, coordinate: int) -> str:
        """The element that a coordinate of ``q`` stands for; for a simplex and the like, the whole variable.

        >>> model.coordinate_name(0)
        'rate'
        """
        return self._layout.owner(coordinate)[1]

    def element_names(self, name: str) -> list[str]:
        """A variable's elements in row-major order, such as ``a[Hennepin]``.

        >>> model.element_names("rate")
        ['rate']
        """
        site = self.variable(name)
        return [element_name(site, index, self.origin) for index in np.ndindex(*site.value.shape)]  # type: ignore[arg-type]

    def variable(self, name: str) -> Unknown | Tracked:
        """The site of an unknown or of a tracked value.

        >>> model.variable("rate").name
        'rate'
        """
        if name not in self.variables:
            hint = did_you_mean(name, self.variables) or f"It has {', '.join(self.variables) or 'none'}."
            raise ModelError(f"The model has no variable '{name}'.", hint=hint)
        return self.variables[name]

    # The density

    @functools.cached_property
    def terms(self) -> list[SiteTerm]:
        """Each site's pointwise log density, as a function of the unknowns.

        >>> [(site.name, term.shape) for site, term in model.terms]
        [('rate', ()), ('y', (2,))]
        """
        terms: list[SiteTerm] = []
        for site in self.sites:
            if not isinstance(site, Unknown | Tracked):
                terms.append((site, site.log_density))
            elif isinstance(site, Unknown) and site.distribution is not None:
                with graph.at(site.span):
                    terms.append((site, site.distribution.log_density(site.variable)))
        return terms

    def _require_numbers(self) -> None:
        for site, node in self.terms:
            if symbols := sorted(x.attr.name for x in node.free if x.attr.symbol is not None):
                hint = "Give it a number, or ask sr.closed_form."
                raise ModelError(f"{site.name} depends on the SymPy symbol {symbols[0]}.", site.span, hint)

    @functools.cached_property
    def split_terms(self) -> list[Term]:
        """The same sum, with each use of a distribution apart.

        >>> [term.name for term in model.split_terms]
        ['rate', 'y']
        """
        self._require_numbers()
        return [part for site, node in self.terms for part in split(Term.of(node, site.name, site.span))]

    @functools.cached_property
    def _summed(self) -> tuple[list[SiteTerm], Callable[[], dict[Node, Node]]]:
        """The terms with the discrete unknowns summed out, and the way to draw those."""
        if not self._discrete:
            return self.terms, dict
        terms, draws = sum_out(self.unknowns, self.split_terms, self.stream)
        return [(Factor(term.name, term.weighted, term.span), term.weighted) for term in terms], functools.cache(draws)

    @functools.cached_property
    def total(self) -> Node:
        """The log density as a function of ``q``, log Jacobian included and discrete unknowns summed out.

        >>> float(graph.evaluate([model.total], {model.q: np.zeros(1)})[0])
        -3.0
        """
        self._require_numbers()
        jacobian = [term for _, terms in self._layout.transforms.values() for term in terms]
        return graph.grand_total([*self._layout.of_q([term for _, term in self._summed[0]]), *jacobian])

    @functools.cached_property
    def density_without_jacobian(self) -> native.Density:
        """A function of ``q`` whose peak is the mode on the unknowns' own scales.

        >>> model.density_without_jacobian(np.zeros(1))
        (-3.0, array([-1.]))
        """
        return native.compile_density(self.q, graph.grand_total(self.of_q([term for _, term in self._summed[0]])))

    @functools.cached_property
    def density(self) -> native.Density:
        """``log_density`` as compiled code, which does not check ``q``.

        >>> model.density(np.zeros(1))
        (-3.0, array([0.]))
        """
        return native.compile_density(self._layout.q, self.total)

    @functools.cached_property
    def density_without_gradient(self) -> native.Density:
        """``density`` for those who need only its value. It leaves the gradient at 0.

        >>> model.density_without_gradient(np.ones(1))[1]
        array([0.])
        """
        return native.Density(self.q, self.total, with_gradient=False)

    def log_density(self, q: Any) -> tuple[float, Array]:
        """The log density at the free numbers ``q``, log Jacobian included, and its gradient.

        >>> model.log_density([0.0])
        (-3.0, array([0.]))
        """
        return self.density(self._layout.checked(q))

    def count_faults(self, q: Any) -> float:
        """How many elements of the terms are not finite at ``q``; infinity if a broken rule stops the count.

        >>> model.count_faults([0.0])
        0
        """
        try:
            terms = graph.evaluate(self._layout.of_q([term for _, term in self._summed[0]]), {self._layout.q: q})
        except SumruleError:
            return math.inf
        return sum(int(np.count_nonzero(~np.isfinite(term))) for term in terms)

    def explain_failure(self, q: Any) -> SumruleError:
        """The error to raise because the log density or its gradient is not finite at ``q``.

        >>> "rate" in str(model.explain_failure([1000.0]))
        True
        """
        layout = self._layout
        point = {layout.q: layout.checked(q)}
        try:
            values = graph.evaluate([x for x, _ in layout.transforms.values()], point)
        except SumruleError as error:
            return error
        point |= {site.variable: value for site, value in zip(layout.transforms, values, strict=True)}
        jacobian = [
            (Factor(f"the transform of {site.name}", term, site.span), term)
            for site, (_, terms) in layout.transforms.items()
            for term in terms
        ]
        if fault := bad_density([*jacobian, *self._summed[0]], point, self.origin):
            return fault
        value, gradient = self.log_density(q)
        if not np.isfinite(gradient).all():
            return bad_gradient(layout, self._summed[0], point, gradient)
        return InferenceError(f"Every term of the log density is finite here, and their sum is {value}.")

    def show(self, stage: str = "graph") -> str:
        """The density as text at one stage of compiling: "graph", "kernel" or "llvm".

        >>> "define" in model.show("llvm")
        True
        """
        if stage not in ("graph", "kernel", "llvm"):
            raise SumruleError(f"There is no stage '{stage}'.", hint='Choose "graph", "kernel" or "llvm".')
        return graph.show([self.total]) if stage == "graph" else self.density.show(stage)

    # Between free numbers and named values

    def of_q(self, nodes: Sequence[Node]) -> list[Node]:
        """Functions of the continuous unknowns as functions of ``q``.

        >>> (rate,) = model.of_q([model.variable("rate").value])
        >>> float(graph.evaluate([rate], {model.q: np.zeros(1)})[0])
        1.0
        """
        return self._layout.of_q(nodes)

    def _of_q(self, sites: Sequence[Unknown | Tracked]) -> list[Node]:
        values = [site.value for site in sites]
        is_drawn = any(value.free & self._discrete for value in values)
        return self._layout.of_q(graph.substitute(values, self._summed[1]()) if is_drawn else values)

    def constrain(self, q: Any) -> dict[str, Array]:
        """The continuous unknowns at the free numbers ``q``, and what follows from them without randomness.

        >>> float(model.constrain([0.0])["rate"])
        1.0
        """
        names, evaluate = self._constraining
        return dict(zip(names, map(np.array, evaluate({self.q: self._layout.checked(q)})), strict=True))

    @functools.cached_property
    def _constraining(self) -> tuple[list[str], Callable[..., list[Array]]]:
        sites = [site for site in self.variables.values() if isinstance(site, Unknown) or site.reported]
        sites = [site for site in sites if not site.value.free & self._discrete]
        return [site.name for site in sites], evaluator(self._of_q(sites), [self.q])

    def unconstrain(self, values: Mapping[str, Any], others: Any = None) -> Array:
        """The free numbers for these values. Unknowns that are not named keep theirs in ``others``, or else 0.

        >>> model.unconstrain({"rate": 1.0})
        array([0.])
        """
        for name in values:
            self.variable(name)
        return self._layout.unconstrain(values, self._layout.checked(np.zeros(self.dim) if others is None else others))

    def values(self, names: Iterable[str], positions: Any, seed: Any = None) -> dict[str, Array]:
        """Variables at many points: ``positions`` has shape ``(..., dim)``, and each result ``(..., *shape)``.

        Random values are always drawn all together, so calls with one seed agree whichever names they ask for.

        >>> model.values(["rate"], np.zeros((2, 1)))
        {'rate': array([1., 1.])}
        """
        asked, points = [self.variable(name) for name in names], np.asarray(positions, float)
        if points.shape[-1:] != (self.dim,):
            raise DataError(f"The model has {self.dim} coordinates, but the positions have shape {points.shape}.")
        results = self._at_points([site for site in asked if not self._is_random(site)], points, seed)
        if any(map(self._is_random, asked)):
            results |= self._at_points(list(filter(self._is_random, self.variables.values())), points, seed)
        return {site.name: results[site.name] for site in asked}

    def _is_random(self, site: Unknown | Tracked) -> bool:
        return self.stream in site.value.free or bool(site.value.free & self._discrete)

    def _at_points(self, sites: Sequence[Unknown | Tracked], points: Array, seed: Any) -> dict[str, Array]:
        if not sites:
            return {}
        batch = points.shape[:-1]
        rows = {self._layout.q: points.reshape(math.prod(batch), self.dim)}
        rng = np.random.default_rng(seed) if any(map(self._is_random, sites)) else None
        values = native.evaluate_rows(self._of_q(sites), rows, rng)
        return {site.name: value.reshape(batch + value.shape[1:]) for site, value in zip(sites, values, strict=True)}
