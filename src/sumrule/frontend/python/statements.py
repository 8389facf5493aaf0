"""The calls that add sites to a model."""

import dataclasses
import math
import operator
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.distributions import Distribution
from sumrule.distributions.parameters import find_symbolic
from sumrule.errors import DataError, ModelError, element, unit_hint
from sumrule.frontend.python.data import as_numbers, as_objects
from sumrule.frontend.python.gaps import filled, refuse_computed_gaps
from sumrule.frontend.python.grouping import Grouping, encode, labels_over
from sumrule.frontend.python.recording import Recording, Sampled, recording_for
from sumrule.frontend.python.suitability import check_priors_suit
from sumrule.frontend.python.tracer import Traced
from sumrule.limits import most_elements, too_large
from sumrule.models import Factor, Labels, Tracked

Lengths = tuple[Any, ...]


class _NotGiven:
    def __repr__(self) -> str:
        return "None"


_NOT_GIVEN: Any = _NotGiven()  # Passing ``observed=None`` marks an outcome, which passing nothing does not.


def sample(
    name: str,
    distribution: Distribution,
    shape: Any = None,
    over: Any = None,
    observed: Any = _NOT_GIVEN,
    censored: Any = None,
) -> Traced:
    """Declare a random variable and return it: an unknown, or the observations with an unknown in each gap.

    ``shape`` includes the event axes, and ``over`` gives one value to each level of a factor. ``censored`` is, for
    each observation, -1 if the true value is at most the one recorded, 1 or True if it is greater, and otherwise 0.

    >>> @sr.model
    ... def heights(y):
    ...     mu = sr.sample("mu", sr.Normal(170, 20))
    ...     sr.sample("y", sr.Normal(mu, 8), observed=y)
    >>> heights([181, 169, 175])
    <Model heights; unknown: mu; observed: y[3]>
    """
    recording, span = recording_for("sample", name), graph.current_span()
    if not isinstance(distribution, Distribution):
        hint = f'Write sr.sample("{name}", sr.Normal(0, 1)), or use sr.track to report a computed value.'
        raise ModelError(f"{name} needs one of sumrule's distributions, but got {distribution!r:.60}.", span, hint)
    check_priors_suit(distribution, recording)
    labels = labels_over(over, name)
    declared = _declared_shape(name, distribution, shape, labels)
    if observed is None or observed is _NOT_GIVEN:
        if censored is not None and observed is _NOT_GIVEN:
            raise ModelError(f"{name} has censored=, but no observed=.", span)
        if declared is None and distribution.has_open_length and observed is _NOT_GIVEN:
            raise ModelError(f"{name} needs a length for its {distribution.name}.", span, "Give it with shape=.")
        full = distribution.batch_shape + distribution.event_shape if declared is None else declared
        variable = distribution.support.variable(name, recording.lengths + full)
        entry = Sampled(name, distribution, recording.of_this_step(variable), labels, span, variable, observed is None)
    else:
        value = _observations(name, distribution, observed, declared)
        entry = _with_data(Sampled(name, distribution, value, labels, span, is_outcome=True), recording)
        levels = observed.levels if isinstance(observed, Grouping) else None
        entry = dataclasses.replace(entry, arguments=_arguments_in(observed, recording), levels=levels)
        if censored is not None:
            flags = _arguments_in(censored, recording)
            entry = dataclasses.replace(entry, censoring=_censoring(entry, censored, recording), flags=flags)
    recording.add(entry)
    result = Traced(entry.value)
    result.states = getattr(distribution, "states", None)
    return result


def _arguments_in(data: Any, recording: Recording) -> frozenset[str]:
    if isinstance(data, Grouping):
        return frozenset([data.argument or data.name])
    nodes = graph.walk([graph.as_node(data)]) if find_symbolic(data) is not None else []
    return frozenset(filter(None, [recording.argument_name(data), *(x.attr for x in nodes if x.kind is Kind.INPUT)]))


def _fits(distribution: Distribution, shape: Lengths) -> bool:
    """Can a value of this shape come from the distribution, without being enlarged by broadcasting?"""
    event, needed = distribution.event_shape, distribution.batch_shape + distribution.event_shape
    pairs = zip(reversed(needed), reversed(shape), strict=False)
    return (
        len(needed) <= len(shape)
        and distribution.fits_event(shape[len(shape) - len(event) :])
        and all(a in (1, b) for a, b in pairs)
    )


def _described(distribution: Distribution) -> str:
    return f"its {distribution.name} has shape {distribution.batch_shape + distribution.event_shape}"


def _check_labels(name: str, shape: Lengths, labels: Labels) -> None:
    counts = tuple(len(levels or ()) for levels in labels)
    if shape[: len(counts)] != counts:
        message = f"{name} has shape {shape}, but the levels in over= need it to begin with {counts}."
        raise ModelError(message, graph.current_span())


def _declared_shape(name: str, distribution: Distribution, shape: Any, labels: Labels) -> Lengths | None:
    span = graph.current_span()
    if shape is None and not labels:
        return None
    if shape is None:
        event = () if distribution.has_open_length else distribution.event_shape
        declared: Lengths = (*(len(levels or ()) for levels in labels), *event)
    else:
        try:
            lengths = [operator.index(length) for length in (shape if np.ndim(shape) else [shape])]
        except TypeError:
            lengths = [-1]
        if min(lengths, default=0) < 0:
            raise ModelError(f"The shape of {name} must be whole numbers, none negative, but is {shape}.", span)
        declared = tuple(lengths)
    if math.prod(declared) > most_elements():
        raise too_large(name, declared, span)
    _check_labels(name, declared, labels)
    if not _fits(distribution, declared):
        hint = "shape= is the shape of the whole variable, event axes included; over= names its leading axes."
        raise ModelError(f"{name} is declared with shape {declared}, but {_described(distribution)}.", span, hint)
    return declared


def _as_data(name: str, values: Any, states: Any = None) -> Node:
    if states is not None and isinstance(values, Grouping):
        values = values.labels
    # Numbers are positions, unless the states are themselves numbers.
    if states is None or all(isinstance(state, str) or state == k for k, state in enumerate(states)):
        if find_symbolic(values) is not None:
            return graph.as_node(values)
        if (numbers := as_numbers(values)) is not None:
            return graph.data(name, numbers)
    elif isinstance(values, Traced) and values.node.free:
        hint = "Leave out states=, and observe the positions that sr.factor gives."
        raise ModelError(
            f"The states of {name} are numbers, which only data outside a scan can name.", graph.current_span(), hint
        )
    objects = as_objects(values)
    if states is not None:
        return graph.data(name, encode(name, objects, states))
    index = next((index for index in np.ndindex(objects.shape) if as_numbers([objects[index]]) is None), None)
    if index is None:
        raise DataError(f"{name} must be an array of numbers, with rows of one length.", graph.current_span())
    hint = "Name the outcomes with Categorical(p, states=[...]), or number them with sr.factor."
    hint = unit_hint(objects[index]) or hint
    raise DataError(f"{element(name, index)} is {objects[index]!r:.60}, not a number.", graph.current_span(), hint)


def _observations(name: str, distribution: Distribution, observed: Any, declared: Lengths | None) -> Node:
    value, span = _as_data(name, observed, getattr(distribution, "states", None)), graph.current_span()
    if value.shape == (0,):  # An empty list cannot say how long its rows are.
        value = graph.reshape(value, (0, *distribution.event_shape))
    if declared is not None and declared != value.shape:
        raise DataError(f"{name} is declared with shape {declared}, but observed with shape {value.shape}.", span)
    if not _fits(distribution, value.shape):
        has_column = any(shape[1:] == (1,) for shape in (value.shape, distribution.batch_shape))
        hint = "A column and a flat array do not pair up row by row: flatten the column with .ravel()."
        raise DataError(
            f"{name} is observed with shape {value.shape}, but {_described(distribution)}.",
            span,
            hint if has_column else "Each observation needs one distribution; observations are never repeated to fit.",
        )
    return value


def _with_data(entry: Sampled, recording: Recording) -> Sampled:
    """Find the gaps in the observations, and put a variable in them."""
    whole = recording.of_all_steps(entry.value)
    if whole is None:
        missing = np.zeros(recording.lengths + Traced(entry.value).shape, bool)
        return dataclasses.replace(entry, missing=missing, data_name=entry.name)
    missing = np.isnan(whole.value)
    data_name = whole.attr if whole.kind is Kind.INPUT else entry.name
    entry = dataclasses.replace(entry, recorded=whole, missing=missing, data_name=data_name)
    if not missing.any():  # Draws can then take the place of one node, in every step and whatever the data's type.
        stacked = whole if entry.distribution.discrete else graph.cast(whole, ops.FLOAT)
        return dataclasses.replace(entry, value=recording.of_this_step(stacked))
    refuse_computed_gaps(entry.name, whole)
    support, recorded = entry.distribution.support, filled(whole, len(entry.distribution.event_shape))
    kind = ops.INT if support.discrete else ops.FLOAT
    gaps = graph.variable(f"{entry.name}_missing", [missing.sum()], kind, *support.limits())
    completed = graph.scatter(graph.reshape(recorded, [-1]), [np.flatnonzero(missing)], gaps)
    value = recording.of_this_step(graph.reshape(completed, recorded.shape))
    return dataclasses.replace(entry, value=value, variable=gaps, recorded=recorded)


def _censoring(entry: Sampled, censored: Any, recording: Recording) -> Array:
    node = _as_data("censored", censored)
    if node.shape not in (entry.value.shape, ()):
        message = f"{entry.name} is observed with shape {entry.value.shape}, but censored= has shape {node.shape}."
        raise DataError(message, entry.span)
    whole = recording.of_all_steps(graph.broadcast_to(node, entry.value.shape))
    if whole is None:
        raise ModelError(f"censored= of {entry.name} must be data, but it depends on unknowns.", entry.span)
    codes = np.where(entry.missing, 0, whole.value)  # type: ignore[arg-type]
    for index in np.argwhere(~np.isin(codes, (-1, 0, 1)))[:1]:
        place = element(node.attr if node.kind is Kind.INPUT else "censored", index)
        hint = "Use -1 if the true value is at most the one recorded, 1 if it is greater, and 0 if it is exact."
        raise DataError(f"{place} is {codes[tuple(index)]}, which is not a kind of censoring.", entry.span, hint)
    return codes


def track(name: str, value: Any, over: Any = None) -> Traced:
    """Report a computed value along with the unknowns, and return it.

    >>> @sr.model
    ... def disc():
    ...     radius = sr.sample("radius", sr.LogNormal(0, 1))
    ...     sr.track("diameter", 2 * radius)
    >>> float(disc().constrain([0.0])["diameter"])
    2.0
    """
    recording, node, labels = recording_for("track", name), graph.as_node(value), labels_over(over, name)
    _check_labels(name, node.shape, labels)
    recording.add(Tracked(name, node, labels, graph.current_span(), states=getattr(value, "states", None)))
    return value if isinstance(value, Traced) else Traced(node)


def add_log_density(name: str, value: Any) -> None:
    """Add every element of ``value`` to the log density.

    >>> @sr.model
    ... def bowl():
    ...     x = sr.sample("x", sr.Flat())
    ...     sr.add_log_density("penalty", -(x**2))
    >>> bowl().log_density([3.0])
    (-9.0, array([-6.]))
    """
    recording_for("add_log_density", name).add(Factor(name, graph.cast(value, ops.FLOAT), graph.current_span()))
