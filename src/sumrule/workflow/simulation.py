"""Runs a traced Python model forwards: some of its variables are kept, some fixed, and the rest drawn in order."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Node
from sumrule.distributions import Distribution, MultivariateNormal, Truncated
from sumrule.errors import ModelError
from sumrule.frontend.python.partial_rows import PartialRows
from sumrule.frontend.python.recording import Entry, Recording, Sampled, Scan
from sumrule.models import Factor, Tracked, Unknown
from sumrule.posterior.cubature import reads
from sumrule.rewrites import Term
from sumrule.workflow import conditioning
from sumrule.workflow.plans import Outcome, Plan, Step, drawn, with_total
from sumrule.workflow.sections import Section


def value_of(entry: Sampled | Tracked) -> Node:
    """The node through which the rest of the model reads an entry."""
    return (
        entry.variable
        if isinstance(entry, Sampled) and entry.missing is None and entry.variable is not None
        else entry.value
    )


def sampled(recording: Recording) -> list[Sampled]:
    return [entry for entry in recording.entries.values() if isinstance(entry, Sampled)]


def variables_of(recording: Recording) -> dict[Node, str]:
    return {entry.variable: entry.variable.attr.name for entry in sampled(recording) if entry.variable is not None}


def grown_axes(old: Node, new: Node) -> list[int]:
    return [axis for axis, (a, b) in enumerate(zip(old.shape, new.shape, strict=True)) if a != b]


class Fresh:
    """A site to draw, but for a leading block that is ``old`` and, if it ``keeps_data``, its observations.

    ``variable`` and ``value`` cover the part after the old block. Where ``known``, the value is not the variable's.
    """

    def __init__(self, entry: Sampled, old: Node | None = None, keeps_data: bool = False) -> None:
        full: Any = value_of(entry)
        axes = [] if old is None else grown_axes(old, full)
        self.entry, self.old, self.axis = entry, old, axes[0] if len(axes) == 1 else None
        self.start: Any = 0 if old is None or self.axis is None else old.shape[self.axis]
        shape = tuple(n - self.start * (axis == self.axis) for axis, n in enumerate(full.shape))
        self.section = None if self.axis is None else Section(self.start, shape[self.axis])
        support = entry.distribution.support
        self.variable = graph.variable(entry.name, shape, ops.INT if support.discrete else ops.FLOAT, *support.limits())
        self.known, self.data = np.zeros(shape, bool), graph.constant(0)
        if old is not None and self.axis is None:
            self.known[tuple(map(slice, old.shape))] = True
            self.data = graph.scatter(graph.broadcast_to(0, shape), graph.grid(old.shape), old)
        elif keeps_data and entry.recorded is not None and entry.missing is not None:
            self.known, self.data = ~self.new_part(graph.constant(entry.missing)).value, self.new_part(entry.recorded)
        self.is_evidence = bool(self.known.any()) and (old is None or self.axis is not None)
        self.data = graph.cast(self.data, self.variable.type)
        self.value = graph.broadcast_to(ops.where(self.known, self.data, self.variable), shape)
        self.whole = self.after_old(self.value)

    def new_part(self, node: Node) -> Node:
        return node if self.section is None or self.axis is None else self.section.of(node, self.axis)

    def after_old(self, node: Node) -> Node:
        return node if self.old is None or self.axis is None else graph.concatenate([self.old, node], self.axis)

    def conditional(self, family: Distribution) -> Distribution:
        """Of the new part, from the distribution of the whole."""
        batch_ndim = self.variable.ndim - len(family.event_shape)
        if self.old is None or max(grown_axes(self.old, self.whole)) < batch_ndim:
            return self.section.of_family(family, self.axis or 0, batch_ndim) if self.section else family
        if not isinstance(family, MultivariateNormal) or self.axis is None or "precision" in family.parameters:
            message = f"{self.entry.name} is one draw from {family.name}, which cannot be given more elements."
            raise ModelError(message, self.entry.span, "Use post.update, which fits the old and new rows together.")
        factor, loc, n = family._factor(), family.parameters["loc"], self.start
        white = linalg.solve_triangular(factor[..., :n, :n], graph.expand_dims(self.old - loc[..., :n], -1))
        centre = loc[..., n:] + (factor[..., n:, :n] @ white)[..., 0]
        return MultivariateNormal.trusting(loc=centre, cholesky=factor[..., n:, n:])


class Simulation:
    """``choices`` says by name what becomes of a site: a node takes its place, or it is drawn. Others stay.

    What is drawn obeys the ``factors``.
    A reduction over the rows of data, as in ``x - x.mean()``, keeps its value when those data are replaced.
    """

    def __init__(
        self, recording: Recording, choices: Mapping[str, Node | Fresh], given: dict[Node, str], factors: Sequence[Term]
    ) -> None:
        self.recording, self.choices, self.given, self._factors = recording, choices, given, factors
        self._replacements = functools.cache(self._first_replacements)
        self.fresh = {name: choice for name, choice in choices.items() if isinstance(choice, Fresh)}
        self._scan_of = {name: scan for scan in recording.scans for name in scan.entries}
        self._names = list(recording.entries)

    def _first_replacements(self, count: int) -> dict[Node, Node]:
        """For the first ``count`` entries."""
        found: dict[Node, Node] = {}
        for name in self._names[:count]:
            entry, choice = self.recording.entries[name], self.choices.get(name)
            if choice is not None and not isinstance(entry, Factor):
                found[value_of(entry)] = choice.whole if isinstance(choice, Fresh) else choice
        return {node: node for node in self.recording.reductions.of_data} | found if found else {}

    def seen_by(self, entry: Entry, nodes: Sequence[Node]) -> list[Node]:
        """Nodes of an entry, on the new values of what comes before it, which in a scan is all of that scan."""
        scan = self._scan_of.get(entry.name)
        count = self._names.index(list(scan.entries)[-1]) + 1 if scan else self._names.index(entry.name)
        replacements = self._replacements(count)
        if isinstance(entry, Tracked) and replacements.get(entry.value) is entry.value:  # It reports a reduction.
            replacements = {old: new for old, new in replacements.items() if old is not entry.value}
        return graph.substitute(nodes, replacements)

    def family(self, entry: Sampled) -> Distribution:
        family = entry.distribution.on(self.seen_by(entry, entry.distribution.nodes()))
        return family if entry.recorded is None or entry.variable is not None else with_total(family, entry.recorded)

    def value(self, entry: Sampled | Tracked) -> Node:
        choice = self.choices.get(entry.name)
        if choice is None:
            return self.seen_by(entry, [entry.value])[0] if isinstance(entry, Tracked) else value_of(entry)
        return choice.whole if isinstance(choice, Fresh) else choice

    @functools.cached_property
    def families(self) -> dict[str, Distribution]:
        """Of the new part of each site that is drawn."""
        return {name: site.conditional(self.family(site.entry)) for name, site in self.fresh.items()}

    def plan(self, heeds_data: bool = True) -> Plan:
        """Every drawn site is an output."""
        plan = Plan(self.given)
        informed = self._inform(plan) if heeds_data else []
        pending = [site for site in self.fresh.values() if site not in informed and not _is_all_known(site)]
        while pending:
            scan = self._scan_of.get(pending[0].entry.name)
            together = [site for site in pending if scan and site.entry.name in scan.entries]
            if scan and self._feed_back(together):
                plan.steps.append(self._series(scan, together, plan.stream))
                pending = pending[len(together) :]
            else:
                plan.steps.append(self._step(pending.pop(0), plan.stream))
        for name, site in self.fresh.items():
            is_plain = site not in informed and not (site.known.any() and site.entry.distribution.event_shape)
            family, states = self.families[name] if is_plain else None, site.entry.states
            plan.outputs.append(Tracked(name, site.value, site.entry.labels, site.entry.span, False, states, family))
            plan.supplied |= {name: site.known} if site.known.any() else {}
        return plan

    def _step(self, site: Fresh, stream: Node) -> Step:
        family = self.families[site.entry.name]
        if (rows := _partial_rows(site, family)) is None:
            return Step.of(site.variable, family, stream, site.entry.span)
        return Step([site.variable], [graph.scatter(site.data, np.nonzero(~site.known), rows.draw(stream))])

    def _feed_back(self, sites: Sequence[Fresh]) -> bool:
        variables = [site.variable for site in sites]
        read = (reads(self.families[site.entry.name].nodes()) for site in sites)
        return any(found.intersection(variables[k:]) for k, found in enumerate(read))

    def _series(self, scan: Scan, sites: Sequence[Fresh], stream: Node) -> Step:
        """The scan again, drawing as it goes. Each draw is a carry, and reads one, so that it is made once a step."""
        step, clock = scan.loop.step, graph.variable("clock")
        inside = dict(self._replacements(self._names.index(next(iter(scan.entries)))))
        kept: list[Node] = []
        recorded: dict[Node, Node] = {}
        for name, entry in scan.entries.items():
            site = self.fresh.get(name)
            if isinstance(entry, Factor) or name not in self.choices:
                continue
            if site is None or site not in sites or not isinstance(entry, Sampled):
                inside[entry.value] = graph.gather(self.value(self.recording.entries[name]), [step])  # type: ignore[arg-type]
                continue
            family = entry.distribution.on(graph.substitute(entry.distribution.nodes(), inside))
            shape: Any = site.whole.shape
            known = np.ones(shape, bool)
            known[(slice(None),) * (site.axis or 0) + (slice(site.start, None),) * bool(known.ndim)] = site.known
            given = site.after_old(graph.broadcast_to(site.data, site.variable.shape))
            draw = drawn(family, clock, entry.value.shape, name, entry.span)
            value = graph.cast(ops.where(graph.gather(known, [step]), graph.gather(given, [step]), draw), draw.type)
            inside[entry.value], recorded[entry.value] = value, graph.cast(graph.gather(given, [step]), draw.type)
            kept.append(value)
        records = [graph.variable("carry", value.shape, value.type) for value in kept]
        carries = [graph.variable("carry", carry.shape, carry.type) for carry in scan.carries]
        nexts = graph.substitute(
            [*graph.substitute(scan.nexts, inside), *kept], dict(zip(scan.carries, carries, strict=True))
        )
        firsts, length = graph.substitute(scan.firsts, inside), scan.loop.length
        starts = {site.start if site.axis == 0 else 0 for site in sites}
        if fitted := min(starts) * (len(starts) == 1):  # Those steps draw nothing, and often are work on data alone.
            past = graph.substitute(scan.nexts, inside | recorded)
            firsts, _ = graph.scan_rows(fitted, step, scan.carries, firsts, past)
            later = graph.step_variable(length := length - fitted)
            nexts, step = graph.substitute(nexts, {step: later + fitted}), later
        state = [*firsts, *[0] * len(kept), stream]
        histories = graph.scan(length, step, [*carries, *records, clock], state, [*nexts, clock])[len(carries) :]
        draws = [x[1:] if fitted else site.new_part(x[1:]) for site, x in zip(sites, histories, strict=False)]
        for site in (site for site in sites if site.entry.variable in reads(draws)):
            message = f"{site.entry.name} feeds back within a scan inside another, so it cannot be drawn."
            raise ModelError(message, site.entry.span, "Use one scan, whose carry is an array.")
        return Step([site.variable for site in sites], draws)

    def _evidence(self) -> list[Term]:
        entries = self.recording.entries
        terms = [dataclasses.replace(x, density=self.seen_by(entries[x.name], [x.density])[0]) for x in self._factors]
        for name, site in self.fresh.items():
            if site.is_evidence:
                family, codes = self.families[name], site.entry.censoring
                density = family.log_density(site.data)
                if rows := _partial_rows(site, family):
                    density = rows.log_density(density)
                for code, tail in () if codes is None else ((-1, family.log_cdf), (1, family.log_sf)):
                    density = ops.where(site.new_part(graph.constant(codes == code)), tail(site.data), density)
                counted = site.known.any(axis=tuple(range(-len(family.event_shape), 0)))
                terms.append(Term(density, np.asarray(counted, float), name, site.entry.span))
        return terms

    def _inform(self, plan: Plan) -> list[Fresh]:
        """Draw together, and first, all on which supplied data or a factor bears."""
        sites = {site.variable: site for site in self.fresh.values()}
        terms = [term for term in self._evidence() if term.density.free & sites.keys()]
        informed: list[Fresh] = []
        while found := [x for v, x in sites.items() if x not in informed and any(v in t.density.free for t in terms)]:
            informed += found
            names = [site.entry.name for site in found]
            terms += [Term.of(self.families[n].log_density(self.fresh[n].variable), n) for n in names]
        if informed:
            unknowns = [
                Unknown(name, site.variable, self.families[name].support, span=site.entry.span)
                for name, site in self.fresh.items()
                if site in informed
            ]
            conditioning.add_step(plan, unknowns, terms)
        return informed

    def outcome(self, entry: Sampled, stream: Node) -> Outcome:
        """A fitted site with observations, beside its replicate."""
        assert entry.missing is not None
        observed = entry.value if entry.recorded is None else entry.recorded
        if entry.censoring is not None and entry.censoring.any():
            family, step = self.family(entry), int(entry.distribution.discrete)
            lower = ops.where(entry.censoring == 1, observed + step, -np.inf)
            beyond = Truncated(family, lower, ops.where(entry.censoring == -1, observed, np.inf))
            observed = ops.where(entry.censoring == 0, observed, beyond.random(stream, observed.shape))
        factors = self.recording.factors.items()
        groups = {
            n: x.node.value for n, x in factors if x.shape == observed.shape and x.argument not in entry.arguments
        }
        states = entry.states
        return Outcome(entry.name, observed, self.value(entry), ~entry.missing, entry.distribution, states, groups)


def _is_all_known(site: Fresh) -> bool:
    return site.variable not in site.value.free


def _partial_rows(site: Fresh, family: Distribution) -> PartialRows | None:
    event = tuple(range(-len(family.event_shape), 0))
    if not (site.known.any(axis=event) & ~site.known.all(axis=event)).any():
        return None
    if not isinstance(family, MultivariateNormal):
        message = f"Only a part of a row of {site.entry.name} is given, and {family.name} cannot complete it."
        raise ModelError(message, site.entry.span, "Give all of the row, or none of it.")
    return PartialRows(family, site.data, ~site.known)


def redrawn(recording: Recording, choices: Mapping[str, Node | Fresh], factors: Sequence[Term]) -> Plan:
    """The fitted model with some sites replaced, and all that it tracks of them."""
    simulation = Simulation(recording, choices, variables_of(recording), factors)
    plan = simulation.plan()
    for name, entry in recording.entries.items():
        if isinstance(entry, Tracked) and (value := simulation.value(entry)) is not entry.value:
            plan.outputs.append(dataclasses.replace(entry, source=value))
        elif isinstance(entry, Sampled) and isinstance(choice := choices.get(name), Node):
            states = entry.states
            plan.outputs.append(Tracked(name, choice, entry.labels, entry.span, False, states))
        elif isinstance(entry, Sampled) and name in choices and entry.missing is not None:
            plan.outcomes.append(simulation.outcome(entry, plan.stream))
    return plan


def add_gaps(plan: Plan, recording: Recording) -> None:
    """Where an outcome is replaced, so are its gaps."""
    for site in list(plan.outputs):
        entry = recording.entries.get(site.name)
        if isinstance(entry, Sampled) and entry.missing is not None and entry.variable is not None:
            gaps = graph.gather(graph.reshape(site.value, [-1]), [np.flatnonzero(entry.missing)])
            plan.outputs.append(Tracked(entry.variable.attr.name, gaps, span=site.span, states=site.states))


def downstream(recording: Recording, roots: Iterable[str]) -> list[Sampled]:
    """The sites among ``roots``, and those whose distributions depend on one of them."""
    found, entries, pinned = set(roots), sampled(recording), set(recording.reductions.of_data)
    scans = {name: scan for scan in recording.scans for name in scan.entries}
    order = {name: position for position, name in enumerate(recording.entries)}
    inputs = {x.name: set(graph.walk(x.distribution.nodes(), lambda node: node not in pinned)) for x in entries}

    def follows(name: str, cause: str) -> bool:
        is_later = order[cause] < order[name] or (name in scans and cause in scans[name].entries)
        return is_later and value_of(recording.entries[cause]) in inputs[name]  # type: ignore[arg-type]

    pending = list(found)
    while pending:
        cause = pending.pop()
        pending += (later := [name for name in inputs if name not in found and follows(name, cause)])
        found.update(later)
    return [entry for entry in entries if entry.name in found]
