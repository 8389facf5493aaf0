"""A fitted Python model, traced again with new rows after its own.

The longer trace shows which unknowns belong to rows and which reductions run over them. It is of use only if it says of
the fitted rows just what the fitted model did, and that is checked.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Kind, Node
from sumrule.errors import DataError
from sumrule.frontend.python.assembly import validate
from sumrule.frontend.python.binding import PythonModel, trace
from sumrule.frontend.python.recording import Recording, Sampled
from sumrule.frontend.python.reductions import Reductions
from sumrule.models import Factor
from sumrule.workflow.arguments import (
    MISFITS,
    Column,
    column_of,
    explained,
    flattened,
    has_rows,
    is_all_gaps,
    is_whole_number,
    matched,
    nested,
    uneven,
)
from sumrule.workflow.scopes import separate_scopes
from sumrule.workflow.simulation import grown_axes, sampled, value_of


@dataclass
class Request:
    """One reading of what was given. Arguments in ``rows`` get longer, and ``settings`` are replaced."""

    columns: dict[str, Column] = field(default_factory=dict)
    rows: dict[str, Any] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # Arguments that count rows, and how many more there are.
    settings: dict[str, Any] = field(default_factory=dict)
    supplied: set[str] = field(default_factory=set)
    added: dict[int, int] = field(default_factory=dict)  # For each fitted number of rows, the new number.
    scope: Set[str] | None = None  # The arguments that it speaks of, if not all.
    is_single: bool = False
    is_empty: bool = False  # Then the first fitted row stands in, as no rows would tell nothing.

    def arguments(self, model: PythonModel, with_fitted: bool = True, with_settings: bool = True) -> dict[str, Any]:
        fitted = flattened(model.arguments)
        flat = {name: self.columns[name].joined([rows], with_fitted) for name, rows in self.rows.items()}
        flat |= {name: count + fitted[name] * with_fitted for name, count in self.counts.items()}
        return nested(model.arguments, flat | (self.settings if with_settings else {}))


class Extension:
    """``joint`` has all rows under the fitted settings, and ``recording`` is the trace to predict from.

    With ``restarts``, a model whose rows form a series is traced on the new rows alone.
    """

    def __init__(self, model: PythonModel, given: Mapping[str, Any], restarts: bool) -> None:
        self.model, self.fitted = model, flattened(model.arguments)
        self.given = matched(model.arguments, given)
        entries = sampled(model.recording)
        self.outcomes = frozenset[str]().union(*(entry.arguments for entry in entries))
        self.flags = frozenset[str]().union(*(entry.flags for entry in entries))
        self._lengths = {entry.value.shape[0] for entry in entries if entry.is_outcome and entry.value.shape}
        failures: list[tuple[Request, Exception]] = []
        for request in self._readings():
            self.request = request
            try:
                self._trace(restarts)
                return
            except MISFITS as error:
                failures.append((self.request, error))
        request, cause = failures[-1 if failures[-1][0].counts.keys() & self.given.keys() else 0]
        raise explained(cause, [name for name in self._omitted(request) if name not in self.outcomes], request.added)

    def _column(self, name: str, length: int = 1) -> Column:
        traced = flattened(self.model.recording.arguments)[name]
        return column_of(name, self.fitted[name], traced, self.outcomes | self.flags, length)

    def _readings(self) -> Iterator[Request]:
        """First as given. Then arguments as long as the rows serve again, and a count of the rows follows them.

        Last, outcomes that share no rows part ways, though they were fitted with equally many.
        """
        try:
            first = self._as_given()
        except DataError:
            if (apart := self._apart()) is None:
                raise
            yield apart
            return
        yield self._filled(first)
        second = self._as_given()
        for name, value in self.fitted.items():
            if is_whole_number(value) and name not in self.outcomes:
                if is_whole_number(count := self.given.get(name)) and not second.rows and value in self._lengths:
                    second.added.setdefault(value, count)  # type: ignore[arg-type]
                if value in second.added and second.settings.get(name, second.added[value]) == second.added[value]:
                    second.counts[name] = second.added[value]
                    second.settings.pop(name, None)
        for name in self._left_out(second):
            if second.added[length := len(self.fitted[name])] == length:
                second.columns[name] = column = self._column(name)
                second.rows[name] = column.rows(self.fitted[name])
        if second.counts or self._left_out(second) != self._left_out(first):
            yield self._filled(second)
        if first.rows and (apart := self._apart()):
            yield apart
        if first.settings and not first.rows:  # The outcomes may change their shape.
            first.settings |= {name: None for name in self.outcomes | self.flags if name not in first.supplied}
            yield first

    def _apart(self) -> Request | None:
        names = [name for name in self.given if has_rows(self.fitted[name])]
        scopes = separate_scopes(self.model.recording, self.fitted)
        if len(scopes) < 2 or not all(any(name in scope for scope in scopes) for name in names):
            return None
        parts = [self._filled(self._as_given(scope)) for scope in scopes if not scope.isdisjoint(names)]
        whole = self._as_given(self.given.keys() - set().union(*scopes))
        for part in (parts := [part for part in parts if not part.is_empty]):
            whole.columns |= part.columns
            whole.rows |= part.rows
            whole.settings |= part.settings
            whole.supplied |= part.supplied
            whole.added |= part.added
        whole.is_single = all(part.is_single for part in parts)
        return whole

    def _as_given(self, scope: Set[str] | None = None) -> Request:
        request = Request(scope=scope)
        given = {name: value for name, value in self.given.items() if scope is None or name in scope}
        columns = {name: self._column(name) for name in given if has_rows(self.fitted[name])}
        rows = {name: column.rows(self.given[name]) for name, column in columns.items()}
        changed = {x.length for name, x in columns.items() if not x.is_unchanged(rows[name])} | self._lengths
        columns = {name: column for name, column in columns.items() if column.length in changed}
        for name, value in given.items():
            if self.fitted[name] is None and len(lengths := {x.length for x in columns.values()} or self._lengths) == 1:
                columns[name] = self._column(name, *lengths)  # An outcome that the fit went without.
                rows[name] = columns[name].rows(value)
            elif name not in rows:
                request.settings[name] = value
                request.supplied.add(name)
        several = [name for name, column in columns.items() if not column.is_single(self.given[name])]
        for name in several:
            count = columns[name].count(rows[name])
            if request.added.setdefault(columns[name].length, count) != count:
                other = next(other for other in several if columns[other].length == columns[name].length)
                raise uneven(name, count, other, columns[other].count(rows[other]))
        if set(request.added.values()) == {0} and all(column.length for column in columns.values()):
            request.added, request.is_empty, several = {}, True, []
            rows = {name: column.rows(self.fitted[name]) for name, column in columns.items()}
        for name, column in columns.items():
            count = request.added.setdefault(column.length, 1)
            request.rows[name] = rows[name] if name in several else column.repeated(rows[name], count)
            request.supplied |= set() if request.is_empty else column.names(self.given[name])
        request.columns, request.is_single = columns, bool(columns) and not several
        return request

    def _omitted(self, request: Request) -> list[str]:
        names = [name for name, value in self.fitted.items() if has_rows(value) and len(value) in request.added]
        return [name for name in names if name not in request.rows and (request.scope is None or name in request.scope)]

    def _left_out(self, request: Request) -> list[str]:
        return [name for name in self._omitted(request) if name not in self.outcomes | self.flags]

    def _filled(self, request: Request) -> Request:
        """Outcomes that were not given become gaps. How a gap is censored does not matter."""
        seen = request.supplied - {name for name, value in self.given.items() if is_all_gaps(value)}
        asked = [entry.flags for entry in sampled(self.model.recording) if entry.arguments & seen]
        for name in self._omitted(request):
            if name in self.outcomes or (name in self.flags and not any(name in flags for flags in asked)):
                request.columns[name] = column = self._column(name)
                count = request.added[column.length]
                is_gap = name in self.outcomes or not column.length
                request.rows[name] = column.gaps(count) if is_gap else column.repeated(column.values, count)
        return request

    def _traced(self, arguments: Mapping[str, Any], kept: Any = (), is_joint: bool = False) -> Recording:
        fitted = self.model.recording
        observed = frozenset(name for name, factor in fitted.factors.items() if factor.argument in self.outcomes)
        reductions = Reductions(fitted.reductions, kept)
        recording = Recording(known_levels=self.model.levels, reductions=reductions, outcome_factors=observed)
        with np.errstate(invalid="ignore"):
            trace(self.model.function, arguments, recording)
            validate(recording, lambda entry: is_joint or (self.keeps_data(entry) and not self.is_grown(entry.name)))
        return recording

    def _trace(self, restarts: bool) -> None:
        request, model = self.request, self.model
        if not restarts and not request.added:
            example = min(self.outcomes, default="y")
            hint = f"Give the inputs of those rows. If there are none, give gaps: forecast({example}=[None] * 10)."
            raise DataError("forecast needs the rows that follow the fitted ones.", hint=hint)
        self.joint = (
            self._traced(request.arguments(model, with_settings=False), is_joint=True)
            if request.added
            else model.recording
        )
        self.recording, kept = self.joint, self.joint.reductions.kept
        earlier = _series_lengths(model.recording) if restarts and request.added else set()
        counts = {*request.added.values(), *(request.columns[name].count(x) for name, x in request.rows.items())}
        self.is_restarted = bool(earlier) and any(
            length - count in earlier for length in _series_lengths(self.joint) for count in counts
        )
        if self.is_restarted or request.settings:
            self.recording = self._traced(request.arguments(model, with_fitted=not self.is_restarted), kept)
        for entry in sampled(self.joint):
            self._require_fitted_shape(entry)

    def _require_fitted_shape(self, entry: Sampled) -> None:
        old, new = self.model.recording.entries.get(entry.name), self.recording.entries.get(entry.name)
        if not isinstance(old, Sampled):
            return
        before, joint = value_of(old).shape, value_of(entry).shape
        is_longer = len(before) == len(joint) and all(a <= b for a, b in zip(before, joint, strict=True))
        after = value_of(new).shape if isinstance(new, Sampled) and is_longer else joint
        is_own = entry.is_outcome or (self.is_restarted and joint != before)
        if not is_longer or (after != joint and not (is_own and (self.is_restarted or joint == before))):
            message = f"{entry.name} was fitted with shape {before}, but these inputs give it shape {after}."
            raise DataError(message, entry.span, "Use post.refit to fit the model to them.")

    def is_grown(self, name: str) -> bool:
        old, new = self.model.recording.entries.get(name), self.joint.entries.get(name)
        if old is None or new is None or isinstance(old, Factor) or isinstance(new, Factor):
            return False
        return value_of(old).ndim == value_of(new).ndim and bool(grown_axes(value_of(old), value_of(new)))

    def keeps_data(self, entry: Sampled) -> bool:
        """Were the observations supplied?"""
        given = entry.arguments & self.request.supplied
        lacking = {name for name in entry.arguments - given if name in self.request.rows or name not in self.fitted}
        return bool(given) and not lacking and (self.is_grown(entry.name) or given == entry.arguments)


def _series_lengths(recording: Recording) -> set[Any]:
    """Of all that depends on the order of rows: scans, cumulative sums, and counters as in ``np.arange(len(y))``."""
    roots = [x.log_density if isinstance(x, Factor) else x.value for x in recording.entries.values()]
    nodes = graph.walk([*roots, *(node for entry in sampled(recording) for node in entry.distribution.nodes())])
    lengths: set[Any] = {scan.loop.length for scan in recording.scans}
    for node in nodes:
        if node.kind is Kind.CALL and node.attr[0].name == "cumsum":
            lengths.add(node.args[0].shape[-1])
        elif node.kind is Kind.ELEMENTWISE and (node.type is ops.FLOAT or node.free):
            lengths |= {x.size for x in node.args if _is_counter(x)}
    return lengths


def _is_counter(node: Node) -> bool:
    if not node.literal or node.ndim != 1 or node.size < 2 or node.type is ops.BOOL:
        return False
    steps = np.diff(node.value)
    return bool(steps[0] != 0 and np.allclose(steps, steps[0], 1e-9, 0))
