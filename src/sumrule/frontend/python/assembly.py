"""From a finished recording to the sites of a model.

A variable that no density reads integrates to 1. Outcomes and gaps of that kind, and the discrete variables that follow
from them, are left out of the density, and drawn from their distributions afterwards.
"""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution, MultivariateNormal
from sumrule.distributions.constraints import Constraint, Interval, integers, real
from sumrule.errors import DataError, ModelError, element
from sumrule.frontend.python.gaps import refuse_missing_predictors
from sumrule.frontend.python.partial_rows import PartialRows
from sumrule.frontend.python.recording import Entry, Recording, Sampled
from sumrule.models import Factor, Observed, Site, Tracked, Unknown


def validate(recording: Recording, is_kept: Callable[[Sampled], bool] = lambda entry: True) -> None:
    """Observations that are not kept, but drawn again, need not be possible."""
    entries = list(recording.entries.values())
    variables = {entry.variable for entry in entries if isinstance(entry, Sampled)} | recording.reductions.borrowed
    for entry in entries:
        read = _reads(entry) | (entry.value.free if isinstance(entry, Tracked) else set())
        if any(stray.attr.symbol is None for stray in read - variables):
            hint = "Return a value from a scan's step as its carry or its output, and keep unknowns in their own model."
            raise ModelError(f"{entry.name} uses a value from inside a scan, or from another model.", entry.span, hint)
        if isinstance(entry, Sampled) and entry.missing is not None and is_kept(entry):
            _check_observations(entry, entry.missing, recording)
    refuse_missing_predictors(entries)


def assemble(recording: Recording, stream: Node) -> list[Site]:
    validate(recording)
    entries = list(recording.entries.values())
    draws = _forward_draws(entries, stream)
    sites: list[Site] = []
    for entry in entries:
        with graph.at(entry.span):
            sites += _sites(entry, draws)
    return sites


def _reads(entry: Entry) -> frozenset[Node]:
    """The variables on which an entry's density depends, other than as its own value."""
    if isinstance(entry, Sampled):
        nodes = [*entry.distribution.nodes(), *([entry.value] if entry.variable is None else [])]
        return frozenset[Node]().union(*(node.free for node in nodes))
    return entry.log_density.free if isinstance(entry, Factor) else frozenset()


def _in_any(mask: Array, rank: int) -> Array:
    """Whether the mask is true anywhere along its last ``rank`` axes."""
    return np.asarray(mask.any(axis=tuple(range(-rank, 0))))


def _check_observations(entry: Sampled, missing: Array, recording: Recording) -> None:
    """Test the observations against each limit of the support that does not depend on unknowns."""
    if entry.variable is not None and (other := recording.entries.get(entry.variable.attr.name)):
        raise ModelError(f"The name '{other.name}' is needed for the gaps in {entry.name}.", other.span)
    if entry.recorded is None:
        return
    support = entry.distribution.support
    excused = missing if entry.censoring is None else missing | (entry.censoring != 0)
    for condition in support.conditions(entry.recorded):
        holds = graph.as_node(condition.holds)
        skipped = _in_any(excused, condition.rank)
        for index in map(tuple, () if holds.free else np.argwhere(~(holds.value | skipped))[:1]):
            details = [np.broadcast_to(graph.as_node(d).value, skipped.shape)[index] for d in condition.details]
            raise DataError(
                f"{element(entry.data_name, index)} {condition.failure.format(*details)}, "
                f"but a value from {entry.distribution.name} must be {support}.",
                entry.span,
                "Correct the data, mark the value as missing with NaN, or choose a distribution that allows it.",
            )


def _at_gaps(entry: Sampled, rows: Array) -> Distribution:
    return entry.distribution.take(rows.shape, np.nonzero(rows)) if rows.shape else entry.distribution


def _partial_rows(entry: Sampled, missing: Array) -> PartialRows | None:
    is_normal = isinstance(entry.distribution, MultivariateNormal)
    if is_normal and entry.recorded is not None and (missing.any(-1) & ~missing.all(-1)).any():
        return PartialRows(entry.distribution, entry.recorded, missing)  # type: ignore[arg-type]
    return None


def _draw(entry: Sampled, stream: Node) -> Node | None:
    """What is unknown of an entry, drawn from its distribution; None if it has to be inferred instead."""
    family, missing = entry.distribution, entry.missing
    try:
        if missing is None:
            return family.random(stream, entry.value.shape) if entry.is_outcome or family.discrete else None
        rows = _in_any(missing, len(family.event_shape))
        if (rows & _in_any(~missing, len(family.event_shape))).any():
            partial = _partial_rows(entry, missing)
            return partial.draw(stream) if partial else None
        return graph.reshape(_at_gaps(entry, rows).random(stream, (int(rows.sum()), *family.event_shape)), [-1])
    except ModelError:  # An improper distribution has no draws.
        return None


def _forward_draws(entries: Sequence[Entry], stream: Node) -> dict[Node, Node]:
    """For each variable that is left out of the density, its draw as a function of the others."""
    readers = collections.Counter(variable for entry in entries for variable in _reads(entry))
    pending = {entry.variable: entry for entry in entries if isinstance(entry, Sampled) and entry.variable is not None}
    left_out = []
    while unread := [variable for variable in pending if not readers[variable]]:
        for variable in unread:
            entry = pending.pop(variable)
            with graph.at(entry.span):
                draw = _draw(entry, stream)
            if draw is not None:
                left_out.append((variable, draw, entry.is_outcome))
                readers.subtract(_reads(entry) if entry.missing is None else ())
    draws: dict[Node, Node] = {}
    for variable, draw, is_outcome in reversed(left_out):
        if is_outcome or draw.free & draws.keys():
            (draws[variable],) = graph.substitute([draw], draws)
    return draws


def _sites(entry: Entry, draws: dict[Node, Node]) -> Iterator[Site]:
    if isinstance(entry, Factor):
        yield entry
    elif isinstance(entry, Tracked):
        is_random = bool(entry.value.free & draws.keys())
        yield dataclasses.replace(entry, source=graph.substitute([entry.value], draws)[0], reported=not is_random)
    else:
        family, variable, span = entry.distribution, entry.variable, entry.span
        labels, states = entry.labels if entry.missing is None else (), getattr(family, "states", None)
        if variable in draws:
            yield Tracked(variable.attr.name, draws[variable], labels, span, False, states, _law(entry, draws))
        elif variable is not None and family.has_atoms and not family.discrete:
            message = (
                f"{entry.name} cannot be inferred: its {family.name} gives single values a probability of their own."
            )
            raise ModelError(message, span, "Sample a continuous value, and derive this one with np.clip or np.where.")
        elif variable is not None and entry.missing is not None:
            yield Unknown(variable.attr.name, variable, _gap_support(entry, entry.missing), span=span, states=states)
        elif variable is not None:
            yield Unknown(
                entry.name, family.support.vouch(variable), family.support, family, labels, span, None, states
            )
        if entry.missing is not None:
            yield _observed(entry, entry.missing if variable in draws else None)


def _law(entry: Sampled, draws: dict[Node, Node]) -> Distribution | None:
    """The distribution of what is drawn for an entry, if it is in terms of the unknowns alone."""
    family = entry.distribution
    if _reads(entry) & draws.keys() or (entry.missing is not None and family.event_shape):
        return None
    return family if entry.missing is None else _at_gaps(entry, entry.missing)


def _gap_support(entry: Sampled, missing: Array) -> Constraint:
    """The constraint on missing observations that have to be inferred."""
    support = entry.distribution.support
    if support.discrete:
        return integers
    if support.rank and support.limits() == real.limits() and not support.conditions(entry.value):
        return real
    if not isinstance(support, Interval):
        raise DataError(
            f"{element(entry.data_name, np.argwhere(missing)[0])} is missing, but a value from "
            f"{entry.distribution.name} must be {support}, so its elements cannot be inferred one by one.",
            entry.span,
            "Drop the row, or mark all of it as missing and let nothing else depend on it.",
        )
    flat = np.flatnonzero(missing)
    lower, upper = (
        graph.gather(graph.reshape(graph.broadcast_to(limit, missing.shape), [-1]), [flat]) if limit.shape else limit
        for limit in (support.lower, support.upper)
    )
    return Interval(lower, upper)


def _observed(entry: Sampled, gaps: Array | None) -> Observed:
    family = entry.distribution
    value = entry.value if gaps is None or entry.recorded is None else entry.recorded
    if family.discrete and entry.recorded is not None and entry.censoring is None:
        value = graph.cast(value, ops.INT)
    pointwise = family.log_density(value)
    for code, tail in () if entry.censoring is None else ((-1, family.log_cdf), (1, family.log_sf)):
        if np.any(entry.censoring == code):
            pointwise = ops.where(entry.censoring == code, tail(value), pointwise)
    left_out = None if gaps is None else _in_any(gaps, len(family.event_shape))
    if gaps is not None and (partial := _partial_rows(entry, gaps)):
        pointwise, value = partial.log_density(pointwise), ops.where(gaps, np.nan, value)
        left_out = np.asarray(gaps.all(-1))
    if left_out is not None:
        pointwise = ops.where(left_out, 0.0, pointwise)
    return Observed(entry.name, value, family, pointwise, entry.labels, entry.span, left_out)
