"""``do``: fix some variables, draw all that is downstream of them afresh, and leave the rest as fitted."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.distributions.constraints import Constraint, real
from sumrule.errors import DataError, ModelError, did_you_mean
from sumrule.frontend.python.binding import PythonModel
from sumrule.frontend.python.data import as_numbers, as_objects
from sumrule.frontend.python.grouping import encode, spelling
from sumrule.frontend.python.recording import Sampled
from sumrule.models import Factor, Model, Tracked
from sumrule.posterior.cubature import reads
from sumrule.posterior.source import Source
from sumrule.rewrites import Term
from sumrule.rewrites.words import listed
from sumrule.workflow import conditioning, statements
from sumrule.workflow.plans import Plan, Step
from sumrule.workflow.prediction import fixed_value
from sumrule.workflow.roles import Roles, sort_terms
from sumrule.workflow.simulated import SimulatedSource, context
from sumrule.workflow.simulation import Fresh, add_gaps, downstream, redrawn


def do(source: Source, values: Mapping[str, Any], seed: int | None) -> Source:
    base, model, earlier = context(source)
    if base is not source:
        raise ModelError("do() cannot follow a prediction.", hint="Write post.do(...).predict(...).")
    sites: Mapping[str, Any] = model.recording.entries if isinstance(model, PythonModel) else model.variables
    sites = {name: site for name, site in sites.items() if not isinstance(site, Factor)}
    for name in values.keys() - sites.keys():
        hint = did_you_mean(name, sites) or f"It has {', '.join(sites) or 'none'}."
        hint = f"{name} is an input: pass it to post.predict." if name in model.arguments else hint
        raise ModelError(f"The model has no variable '{name}' to fix.", hint=hint)
    fixed = {**earlier, **{name: _checked(sites[name], value, model.origin) for name, value in values.items()}}
    plan = _of_sites(model, fixed) if isinstance(model, PythonModel) else _of_statements(model, fixed)
    drawn = [site.name for site in plan.outputs if site.name not in fixed]
    plan.notes[:0] = [f"{name} is fixed at {np.array2string(x, threshold=8)}." for name, x in fixed.items()]
    plan.notes += [f"Downstream, and so made afresh: {listed(drawn)}."] if drawn else []
    return SimulatedSource(base, plan, "intervention", seed, model, fixed)


def _by_level(site: Any, value: Any) -> Any:
    """A dict, or a pandas column with labels of its own, in the order of the variable's levels."""
    levels = site.labels[0] if site.labels else None
    index = getattr(value, "index", None)
    is_labelled = hasattr(index, "dtype") and type(index).__name__ != "RangeIndex" and np.ndim(value) == 1
    if not levels or not (is_labelled or isinstance(value, Mapping)):
        return value
    given, names = {spelling(key): x for key, x in value.items()}, list(map(spelling, levels))
    for key in given.keys() - set(names):
        hint = did_you_mean(key, names) or "To match by position, pass a list."
        raise DataError(f"{site.name} has no level {key!r}.", site.span, hint)
    if lacking := [name for name in names if name not in given]:
        message = f"do() fixes all of {site.name}, but has no value for {listed(lacking)}."
        raise DataError(message, site.span, "Give one for each level, or one number for all.")
    return [given[name] for name in names]


def _checked(site: Any, value: Any, origin: int) -> Array:
    family = site.distribution if isinstance(site, Sampled) else None
    states = getattr(family or site, "states", None)
    value = _by_level(site, value)
    numbers = as_numbers(value)
    if states is not None and (numbers is None or not all(isinstance(state, str) for state in states)):
        numbers = encode(site.name, as_objects(value), states)
    if numbers is None or not np.isfinite(numbers).all():
        raise DataError(f"do() needs finite numbers for {site.name}, but got {value!r:.60}.", site.span)
    support: Constraint = family.support if family else getattr(site, "constraint", real)
    least, most = support.limits()  # They are allowed, as a scale of 0 is a fair thing to ask about.
    is_whole = support.discrete or (family is None and site.value.type is not ops.FLOAT)
    if not ((least <= numbers) & (numbers <= most)).all() or (is_whole and (numbers != np.round(numbers)).any()):
        need = "a whole number" if support is real else support
        raise DataError(f"{site.name} must be {need}, but do() sets it to {value!r:.60}.", site.span)
    if 0 < support.rank <= numbers.ndim and not reads(support.nodes()):
        with graph.at(site.span):
            support.require(graph.data(site.name, numbers), "do()", site.name, origin)
    return np.array(numbers)


def _require_clear(roles: Roles, changed: frozenset[Node]) -> None:
    roles._replace(obstacles=[term for term in roles.obstacles if term.density.free & changed]).require_clear("do")


def _of_sites(model: PythonModel, fixed: Mapping[str, Array]) -> Plan:
    recording, roles = model.recording, sort_terms(model)
    drawn = [entry for entry in downstream(recording, fixed) if entry.name not in fixed]
    _require_clear(roles, frozenset(entry.variable for entry in drawn if entry.variable is not None))
    choices: dict[str, Node | Fresh] = {entry.name: Fresh(entry) for entry in drawn}
    choices |= {name: fixed_value(recording.entries[name], value) for name, value in fixed.items()}
    plan = redrawn(recording, choices, statements.factors_among(model, roles.priors))
    add_gaps(plan, recording)
    return plan


def _substituted(terms: Sequence[Term], replacements: Mapping[Node, Node]) -> list[Term]:
    nodes = graph.substitute([term.density for term in terms], replacements)
    return [dataclasses.replace(term, density=node) for term, node in zip(terms, nodes, strict=True)]


def _of_statements(model: Model, fixed: Mapping[str, Array]) -> Plan:
    """A parameter is downstream if its prior, or its range, reads something that has changed."""
    roles, replacements = sort_terms(model), statements.fixed_tracked(model, fixed)
    plan, changed = Plan(statements.variables_of(model), model.stream), set[Node]()
    for site in (site for site in model.unknowns if site.name in fixed):
        value = statements.spread(site.name, fixed[site.name], site.value.shape, site.value.type, site.span)
        plan.steps.append(Step([site.variable], [value]))
        plan.outputs.append(Tracked(site.name, value, span=site.span))
        changed.add(site.variable)
    held, priors = frozenset(changed), _substituted(roles.priors, replacements)
    causes = {site.variable: reads(site.constraint.nodes()) for site in model.unknowns}
    for old, new in zip(roles.priors, priors, strict=True):
        for variable in old.statement.value.free if old.statement else ():
            is_cut = new.density is not old.density and new.statement and variable in new.statement.value.free
            changed |= {variable} if is_cut else set()
            causes[variable] |= old.density.free - old.statement.value.free  # type: ignore[union-attr]
    while found := {variable for variable, read in causes.items() if read & changed} - changed:
        changed |= found
    if unknowns := [site for site in model.unknowns if site.variable in changed - held]:
        drawn = frozenset(changed - held)
        _require_clear(roles, drawn)
        terms = [t for t in priors if (t.statement.value.free if t.statement else t.density.free) & drawn]
        conditioning.add_step(plan, unknowns, terms)
        plan.outputs += [Tracked(site.name, site.variable, span=site.span) for site in unknowns]
    plan.given = {variable: name for variable, name in plan.given.items() if variable not in changed}
    statements.add_tracked(plan, model, replacements, changed)
    if not roles.obstacles:
        nodes = graph.substitute([x.log_density for x in roles.observations], replacements)
        pairs = list(zip(roles.observations, nodes, strict=True))
        names = {x.name for x, node in pairs if node is not x.log_density or node.free & changed}
        statements.add_outcomes(plan, [x for x in roles.observations if x.name in names], model, replacements)
    return plan
