"""``predict`` and ``forecast``."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sumrule.compiler import graph, native, ops
from sumrule.compiler.graph import Node
from sumrule.distributions import MultivariateNormal
from sumrule.errors import ModelError
from sumrule.frontend.python.binding import PythonModel
from sumrule.frontend.python.recording import Sampled
from sumrule.models import Factor, Model, Tracked
from sumrule.posterior.cubature import reads
from sumrule.posterior.source import Source
from sumrule.rewrites import Term
from sumrule.rewrites.words import listed
from sumrule.workflow import statements
from sumrule.workflow.extension import Extension
from sumrule.workflow.plans import Plan
from sumrule.workflow.roles import sort_terms
from sumrule.workflow.sections import Section
from sumrule.workflow.simulated import SimulatedSource, context
from sumrule.workflow.simulation import Fresh, Simulation, grown_axes, redrawn, sampled, value_of, variables_of

_MOST_LISTED = 20


def predict(source: Source, inputs: Mapping[str, Any], seed: int | None, continues: bool = False) -> Source:
    base, model, fixed = context(source)
    if not isinstance(model, PythonModel):
        if continues:
            hint = "Draw the later steps in generated quantities, and use post.predict."
            raise ModelError("forecast needs a Python model.", hint=hint)
        plan = statements.predicted(model, inputs, fixed)
    elif continues or any(value is not None for value in inputs.values()):
        plan = _NewRows(Extension(model, inputs, restarts=not continues), base, fixed, continues).plan()
    else:
        model.require_arguments(inputs)
        plan = replicated(model, fixed)
    return SimulatedSource(base, plan, "prediction", seed, model, fixed)


def replicated(model: Model, fixed: Mapping[str, Any]) -> Plan:
    """The fitted outcomes, drawn again."""
    if not isinstance(model, PythonModel):
        return statements.predicted(model, {}, fixed)
    roles, recording = sort_terms(model), model.recording
    choices: dict[str, Node | Fresh] = {x.name: Fresh(x) for x in sampled(recording) if x.is_outcome}
    choices |= {name: fixed_value(recording.entries[name], value) for name, value in fixed.items()}
    plan = redrawn(recording, choices, statements.factors_among(model, roles.priors))
    statements.add_outcomes(plan, [x for x in roles.observations if x.name not in choices], model)
    return plan


def fixed_value(entry: Any, value: Any) -> Node:
    node = value_of(entry)
    return statements.spread(entry.name, value, node.shape, node.type, entry.span)


class _NewRows:
    def __init__(self, extension: Extension, base: Source, fixed: Mapping[str, Any], continues: bool) -> None:
        self.extension, self.base, self.fixed, self.continues = extension, base, fixed, continues
        self.fitted = extension.model.recording
        self.given = variables_of(self.fitted)

    def plan(self) -> Plan:
        extension, recording = self.extension, self.extension.recording
        if extension.request.added:
            self._require_fitted_meaning()
        choices = {entry.name: self._choice(entry) for entry in sampled(recording)}
        choices |= {name: fixed_value(recording.entries[name], value) for name, value in self.fixed.items()}
        factors = [Term.of(x.log_density, x.name, x.span) for x in recording.entries.values() if isinstance(x, Factor)]
        simulation = Simulation(recording, choices, self.given, factors)
        plan = simulation.plan()
        drawn = {site.name: site for site in plan.outputs}
        plan.outputs = []
        for name, entry in recording.entries.items():
            site = simulation.fresh.get(name)
            if site and (site.old is None or site.axis is not None) and not self._has_new_levels(site):
                plan.outputs.append(self._of_new_part(drawn[name], site))
            elif not isinstance(entry, Factor) and (isinstance(entry, Tracked) or extension.is_grown(name)):
                value, old = simulation.value(entry), self.fitted.entries.get(name)
                if not (isinstance(old, Tracked) and old.value is value):
                    states = entry.states
                    plan.outputs.append(
                        self._of_new_rows(Tracked(name, value, entry.labels, entry.span, False, states))
                    )
                    plan.supplied.pop(name, None)
        if not any(entry.is_outcome for entry in sampled(recording)) and not plan.outputs:
            hint = 'Declare one with sr.sample("y", distribution, observed=y).'
            raise ModelError("The model has no outcome to predict.", hint=hint)
        if extension.request.is_single or extension.request.is_empty:
            plan.outputs = [self._as_given(output) for output in plan.outputs]
        plan.notes[:0] = self._notes(simulation)
        return plan

    def _old(self, entry: Sampled) -> Node | None:
        old = self.fitted.entries.get(entry.name)
        if not isinstance(old, Sampled):
            return None
        if old.missing is None or entry.name not in self.base.names:
            return value_of(old)
        variable = graph.variable(entry.name, old.value.shape, ops.INT if old.distribution.discrete else ops.FLOAT)
        self.given[variable] = entry.name  # The prior, or an intervention, has drawn it in the data's place.
        return variable

    def _choice(self, entry: Sampled) -> Node | Fresh:
        extension, old = self.extension, self._old(entry)
        keeps_data, joint = extension.keeps_data(entry), extension.joint.entries.get(entry.name)
        if old is not None and extension.is_grown(entry.name):
            is_continued = isinstance(joint, Sampled) and value_of(joint).shape == value_of(entry).shape
            return Fresh(entry, old if is_continued else None, keeps_data)
        return Fresh(entry, None, keeps_data) if old is None or (entry.is_outcome and not self.continues) else old

    def _has_new_levels(self, site: Fresh) -> bool:
        if site.old is None or (site.axis is not None and site.entry.is_outcome):
            return False
        return any(any(site.entry.labels[axis : axis + 1]) for axis in grown_axes(site.old, site.whole))

    def _of_new_part(self, output: Tracked, site: Fresh) -> Tracked:
        labels = [x and x[site.start :] if axis == site.axis else x for axis, x in enumerate(output.labels)]
        return dataclasses.replace(output, labels=tuple(labels))

    def _of_new_rows(self, output: Tracked) -> Tracked:
        """All levels, but of any other axis that has grown only the new part."""
        if self.extension.is_restarted or not self.extension.is_grown(output.name):
            return output
        value, old = output.value, value_of(self.fitted.entries[output.name])  # type: ignore[arg-type]
        for axis in grown_axes(old, value):
            start: Any = old.shape[axis]
            if not any(output.labels[axis : axis + 1]) and start < value.shape[axis]:
                value = Section(start, value.shape[axis] - start).of(value, axis)
        return dataclasses.replace(output, source=value)

    def _as_given(self, output: Tracked) -> Tracked:
        """One row that was given without its axis comes back without it. One that stood in for none is dropped."""
        value, family = output.value, output.distribution
        if not self.extension.is_grown(output.name) or value.shape[:1] != (1,) or any(output.labels[:1]):
            return output
        if self.extension.request.is_empty:
            return dataclasses.replace(
                output, source=graph.constant(np.zeros((0, *value.shape[1:]))), distribution=None
            )
        if family is not None:
            batch = value.shape[: value.ndim - len(family.event_shape)]
            family = family.take(batch, [0]) if batch else None
        single = graph.reshape(value, value.shape[1:])
        return dataclasses.replace(output, source=single, labels=output.labels[1:], distribution=family)

    def _notes(self, simulation: Simulation) -> Iterator[str]:
        for name, factor in self.extension.recording.factors.items():
            if levels := factor.levels[len(self.extension.model.levels.get(name, ())) :]:
                shown = [
                    *map(str, levels[:_MOST_LISTED]),
                    *([f"{len(levels) - _MOST_LISTED:,} more"] * (len(levels) > _MOST_LISTED)),
                ]
                yield f"New levels of {name}, each with one draw from the population for all its rows: {listed(shown)}."
        sites = [site for site in simulation.fresh.values() if not site.entry.is_outcome]
        if own := [site.entry.name for site in sites if not self._has_new_levels(site)]:
            yield f"Each new row has its own {listed(own)}, drawn afresh."
        if self.extension.is_restarted:
            yield "The new rows begin a series of their own. post.forecast continues the fitted one."
        if kept := self.extension.joint.reductions.kept:
            calls = sorted((span.line if span else 0, name) for span, name, _ in kept)
            yield f"These keep their fitted values: {listed(f'the {name} at line {line}' for line, name in calls)}."

    def _require_fitted_meaning(self) -> None:
        """At two draws, the fitted rows must have the same values and densities with the new rows as without them."""
        joint, choices = self.extension.joint, dict[str, Node | Fresh]()
        for entry in sampled(joint):
            old = self.fitted.entries.get(entry.name)
            before = value_of(old) if isinstance(old, Sampled) else None
            is_new = before is None or self.extension.is_grown(entry.name)
            choices[entry.name] = Fresh(entry, before, True) if is_new or before is None else before
        simulation = Simulation(joint, choices, self.given, [])
        pairs = [(entry, pair) for entry in joint.entries.values() for pair in self._pairs(entry, simulation)]
        nodes = simulation.plan(heeds_data=False).inlined(node for _, pair in pairs for node in pair)
        read = [variable for variable in reads(nodes) if variable in self.given]
        self.base.require_draws()
        draws = self.base.draws([self.given[variable] for variable in read])
        rows = {variable: x[[0, -1], [0, -1]] for variable, x in zip(read, draws, strict=True)}
        values = native.evaluate_rows(nodes, rows or {graph.variable("none"): np.zeros(1)}, np.random.default_rng(0))
        for (site, _), fitted, now in zip(pairs, values[::2], values[1::2], strict=True):
            if not np.allclose(fitted, now, rtol=1e-9, atol=1e-9, equal_nan=True):
                raise ModelError(
                    f"The new rows change what the model says of the fitted rows of {site.name}, so a prediction "
                    "would not mean what the fit did. Something in the model is computed from all the rows together.",
                    site.span,
                    "x.mean(), x.std() and NumPy's other reductions of an argument keep their fitted values. "
                    "Compute anything else, such as a rank, a group's mean or len(x), before calling the model.",
                )

    def _pairs(self, entry: Any, simulation: Simulation) -> Iterator[tuple[Node, Node]]:
        old, is_grown = self.fitted.entries.get(entry.name), self.extension.is_grown(entry.name)
        if isinstance(old, Tracked) and is_grown:
            yield old.value, _leading(simulation.value(entry), old.value.shape)
        if not isinstance(old, Sampled) or not (is_grown or old.is_outcome):
            return
        family, before = simulation.family(entry), old.distribution.log_density(value_of(old))
        if old.recorded is not None and entry.recorded is not None:
            after = _leading(entry.recorded, old.recorded.shape)
            yield ops.where(old.missing, 0.0, old.recorded), ops.where(old.missing, 0.0, after)
        if family.event_shape == old.distribution.event_shape and not (family.has_open_length and is_grown):
            yield before, _leading(family.log_density(simulation.value(entry)), before.shape)
        elif isinstance(family, MultivariateNormal) and old.distribution.event_shape != family.event_shape:
            n, shape = value_of(old).shape[-1], value_of(old).shape
            marginal = family.trusting(loc=family.loc[..., :n], cholesky=family._factor()[..., :n, :n])
            yield before, marginal.log_density(_leading(simulation.value(entry), shape))


def _leading(node: Node, shape: Any) -> Node:
    for axis, length in enumerate(shape):
        node = Section(0, length).of(node, axis) if length < node.shape[axis] else node
    return node
