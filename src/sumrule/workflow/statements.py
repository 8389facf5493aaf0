"""Simulation from a model that is known only by its statements, as a Stan program is."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.errors import DataError, ModelError, Span, SumruleError
from sumrule.models import Factor, Model, Tracked
from sumrule.rewrites import Term
from sumrule.workflow.plans import Outcome, Plan, Step, with_total
from sumrule.workflow.roles import Observation, data_in, sort_terms


def variables_of(model: Model) -> dict[Node, str]:
    return {site.variable: site.name for site in model.unknowns}


def factors_among(model: Model, terms: Iterable[Term]) -> list[Term]:
    names = {site.name for site in model.sites if isinstance(site, Factor)}
    return [term for term in terms if term.name in names]


def spread(name: str, value: Array, shape: Any, type: ops.Scalar, span: Span | None) -> Node:
    try:
        return graph.cast(graph.broadcast_to(graph.data(name, value), shape), type)
    except ModelError:
        message = f"{name} has shape {shape}, but the value that do() gives it has shape {np.shape(value)}."
        raise DataError(message, span, "Give one value for all its elements, or one for each.") from None


def predicted(model: Model, data: Mapping[str, Any], fixed: Mapping[str, Any]) -> Plan:
    """Transformed parameters, generated quantities and outcomes again, on these data."""
    fitted, model = model, model.rebound(**data) if data else model
    for old, new in zip(fitted.unknowns, model.unknowns, strict=False):
        if (old.name, old.value.shape) != (new.name, new.value.shape) or len(fitted.unknowns) != len(model.unknowns):
            before, after = list(old.value.shape), list(new.value.shape)
            raise DataError(
                f"{old.name} was fitted with size {before}, but these data give it size {after}.",
                new.span,
                "Draw what is new in generated quantities, or use post.refit.",
            )
    if data:
        from sumrule.workflow.stan_reductions import require_same_reductions

        require_same_reductions(fitted, model)
    plan, roles = Plan(variables_of(model), model.stream), sort_terms(model)
    replacements = fixed_tracked(model, fixed)
    add_tracked(plan, model, replacements, None if data else frozenset())
    if not roles.obstacles or not plan.outputs:
        add_outcomes(plan, roles.require_clear("predict").observations, model, replacements)
    return plan


def fixed_tracked(model: Model, fixed: Mapping[str, Any]) -> dict[Node, Node]:
    sites = [site for name in fixed if isinstance(site := model.variables[name], Tracked)]
    return {x.value: spread(x.name, fixed[x.name], x.value.shape, x.value.type, x.span) for x in sites}


def add_tracked(plan: Plan, model: Model, replacements: Mapping[Node, Node], changed: Set[Node] | None) -> None:
    """Those that are random or read what is ``changed``; with None, all. The random ones make one joint draw."""
    sites = [site for site in model.sites if isinstance(site, Tracked)]
    random: dict[Node, Node] = {}
    for site, value in zip(sites, graph.substitute([site.value for site in sites], replacements), strict=True):
        if model.stream in value.free:
            random[variable := graph.variable(site.name, value.shape, value.type, *graph.bounds(value))] = value
            plan.outputs.append(dataclasses.replace(site, source=variable))
        elif changed is None or value is not site.value or value.free & changed:
            plan.outputs.append(dataclasses.replace(site, source=value))
    plan.steps += (
        [Step(list(random), graph.substitute(list(random.values()), {model.stream: plan.stream}))] if random else []
    )


def add_outcomes(
    plan: Plan, observations: Sequence[Observation], model: Model, replacements: Mapping[Node, Node] = {}
) -> None:
    """A replicate of each variable of the data that statements observe. What none observes stays as it is."""
    wholes: dict[str, tuple[Node, Node, Array, list[Distribution]]] = {}
    for observation in observations:
        value, family, span = observation.value, observation.distribution, observation.span
        family = family.on(graph.substitute(family.nodes(), replacements))
        if not (counted := observation.weights != 0).all():
            value, family = graph.gather(value, np.nonzero(counted)), family.take(counted.shape, np.nonzero(counted))
        family = with_total(family, value)
        variable = family.support.variable(observation.name, value.shape)
        plan.steps.append(Step.of(variable, family, plan.stream, span))
        name, data, positions, shift = _placed(observation, value)
        while name in model.variables or (name in wholes and wholes[name][0] is not data):
            name += "'"
        _, whole, present, families = wholes.get(name, (data, data, np.zeros(data.size, bool), []))
        if np.array_equal(positions.ravel(), np.arange(data.size)):
            whole = graph.reshape(variable - shift, data.shape)
        else:
            whole = graph.reshape(graph.scatter(graph.reshape(whole, [-1]), [positions], variable - shift), data.shape)
        present[positions] = True
        wholes[name] = data, whole, present, [*families, family]
    for name, (data, whole, present, families) in wholes.items():
        own = families[0] if whole.kind is graph.Kind.VARIABLE else None
        plan.outputs.append(Tracked(name, whole, reported=False, distribution=own))
        plan.outcomes.append(Outcome(name, data, whole, present.reshape(data.shape), families[0]))


def _placed(observation: Observation, value: Node) -> tuple[str, Node, Array, int]:
    """The variable of the data that a variate picks from, where each element lies in it, and what was added to it.

    A variate that is more than that, such as ``log(y)``, stands for itself, under its statement's line.
    """
    leaves = list(data_in(value))
    for leaf in leaves if len(leaves) == 1 and value.size else ():
        try:
            numbers = np.arange(leaf.size).reshape(leaf.shape) + 1  # type: ignore[arg-type]
            found, twice = (graph.substitute([value], {leaf: k * numbers})[0].value for k in (1, 2))
        except SumruleError:
            continue
        positions, shifts = twice - found - 1.0, 2.0 * found - twice
        if np.isin(shifts, (0, -1)).all() and np.isin(positions, np.arange(leaf.size)).all():
            places, shift = positions.astype(int), int(shifts.flat[0])
            is_same = np.array_equal(np.ravel(leaf.value)[places] + shift, value.value)
            if is_same and np.unique(places).size == places.size:
                return observation.name, leaf, places, shift
    line = f" (line {observation.span.line})" if observation.span else ""
    return observation.name + line, value, np.arange(value.size).reshape(value.shape), 0
