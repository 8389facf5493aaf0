"""Labels of any kind as levels to index by."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Handle, Kind
from sumrule.errors import DataError, ModelError, did_you_mean, element
from sumrule.frontend.python.data import as_objects, declared_levels, is_gap
from sumrule.frontend.python.dates import orders_in_time
from sumrule.frontend.python.recording import Recording, active_recording
from sumrule.frontend.python.tracer import Traced, array
from sumrule.models import Labels


class Grouping(Traced):
    """Each row's position among ``levels``."""

    def __init__(self, name: str, codes: Array, levels: Sequence[Any], argument: str | None = None) -> None:
        super().__init__(graph.data(name, codes))
        self.name, self.argument = name, argument
        self.levels = self.states = tuple(levels)

    @property
    def labels(self) -> Array:
        """Each row's own, or None in a gap."""
        return np.asarray(np.array([*self.levels, None], object)[np.nan_to_num(self.node.value, nan=-1).astype(int)])

    def per_level(self, column: Any) -> Any:
        """The one value that ``column`` has within each level."""
        is_numeric = isinstance(column, Handle)
        values = np.asarray(column) if is_numeric else as_objects(column)
        name = column.node.attr if is_numeric and column.node.kind is Kind.INPUT else "column"
        if values.shape[:1] != self.shape:
            message = f"{self.name} has shape {self.shape}, but {name} has shape {values.shape}."
            raise DataError(message, graph.current_span())
        present, firsts = np.unique(self.node.value, return_index=True)
        if len(present) < len(self.levels):
            empty = self.levels[np.setdiff1d(np.arange(len(self.levels)), present)[0]]
            message = f"No row has the level {empty!r} of {self.name}, so {name} gives it no value."
            raise DataError(message, graph.current_span(), "Pass an array with one value a level instead.")
        expected = values[firsts][self.node.value]
        varies = np.argwhere((values != expected) & ((values == values) | (expected == expected)))
        if len(varies):
            row, *rest = index = tuple(varies[0])
            level = self.node.value[row]
            raise DataError(
                f"{name} varies within the level {self.levels[level]!r} of {self.name}: {element(name, index)} is "
                f"{values[index]}, but {element(name, [firsts[level], *rest])} is {expected[index]}.",
                graph.current_span(),
            )
        return array(column)[firsts] if is_numeric else np.array(values[firsts].tolist())


def encode(name: str, labels: Array, levels: Sequence[Any]) -> Array:
    """The position of each label among the levels, with NaN for a gap."""
    positions = {level: position for position, level in enumerate(levels)}
    codes = np.array([positions.get(label, -1) for label in labels.ravel().tolist()], int).reshape(labels.shape)
    for index in map(tuple, np.argwhere(codes < 0)):
        if not is_gap(label := labels[index]):
            hint = did_you_mean(str(label), map(str, levels))
            message = f"{element(name, index)} is {label!r}, which is not one of {list(levels)!s:.200}."
            raise DataError(message, graph.current_span(), hint)
    return np.where(codes < 0, np.nan, codes) if (codes < 0).any() else codes


def _tidy(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def spelling(label: Any) -> str:
    """What 2 and "2" share, or a date and its text: which of them a file gives depends on the rest of its column."""
    return str(_tidy(label)).removesuffix(" 00:00:00")


def _sorted(name: str, labels: set[Any]) -> list[Any]:
    orders = orders_in_time(labels) if all(isinstance(label, str) for label in labels) else []
    if len(orders) > 1:
        one, other = next(pair for pair in zip(*orders[:2], strict=True) if pair[0] != pair[1])
        message = f"In {name}, {one!r} is before {other!r} if the day is written first, and after it if the month is."
        hint = "Write the dates as 2024-01-31, or give sr.factor their order with levels=."
        raise DataError(message, graph.current_span(), hint)
    return orders[0] if orders else sorted(labels, key=lambda label: (isinstance(label, str), label))


def factor(name: str, labels: Any, levels: Any = None) -> Grouping:
    """Turn labels of any kind into positions that index a variable sampled ``over=`` them.

    The levels are sorted, dates by time, unless ``levels`` or a categorical column gives their order. Labels that are
    written alike, such as 2 and "2", are one level.

    >>> county = factor("county", ["Pine", "Cook", "Pine"])
    >>> county.levels, county.tolist()
    (('Cook', 'Pine'), [1, 0, 1])
    """
    span = graph.current_span()
    if not isinstance(name, str) or labels is None:
        raise ModelError("sr.factor needs a name and then the labels.", span, 'Write sr.factor("county", county).')
    recording = active_recording() or Recording()
    argument = recording.argument_name(labels)
    if isinstance(labels, Grouping):
        labels, levels = labels.labels, labels.levels if levels is None else levels
    objects = as_objects(labels)
    distinct = set(objects.ravel().tolist())
    if name in recording.outcome_factors:
        distinct = {label for label in distinct if not is_gap(label)}
    if any(map(is_gap, distinct)):
        index = np.argwhere(np.vectorize(is_gap, [bool])(objects))[0]
        raise DataError(f"{element(name, index)} is missing.", span, "Drop the row, or give it a label of its own.")
    chosen = declared_levels(labels) if levels is None else as_objects(levels).tolist()
    if chosen is None:
        known = recording.known_levels.get(name, ())
        chosen = _sorted(name, distinct.union(known)) if distinct.difference(known) else []
    if len(set(chosen)) < len(chosen):
        raise DataError(f"The levels of {name} are not all different.", span)
    chosen = list(dict.fromkeys([*recording.known_levels.get(name, ()), *chosen]))
    if len({type(label) for label in (*chosen, *distinct)}) > 1:
        firsts = {spelling(level): level for level in reversed(chosen)}
        same = {label: firsts.get(spelling(label), label) for label in (*chosen, *(distinct - set(chosen)))}
        chosen = [level for level in chosen if same[level] is level]
        objects = np.frompyfunc(lambda label: same.get(label, label), 1, 1)(objects[..., None])[..., 0]
    grouping = Grouping(name, encode(name, objects, chosen), list(map(_tidy, chosen)), argument)
    recording.factors[name] = grouping
    return grouping


def labels_over(over: Any, name: str) -> Labels:
    """The names along the leading axes of a site, from one factor or a tuple of them."""
    factors = () if over is None else over if isinstance(over, tuple | list) else (over,)
    if not all(isinstance(part, Grouping) for part in factors):
        hint = 'Write county = sr.factor("county", county) first. For a plain length, use shape=.'
        raise ModelError(f"over= of {name} must be a factor, or a tuple of factors.", graph.current_span(), hint)
    return tuple(tuple(map(str, part.levels)) for part in factors)
