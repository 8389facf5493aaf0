"""What one run of a model's function has declared so far."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.errors import ModelError, Span
from sumrule.frontend.python.reductions import Reductions
from sumrule.limits import MOST_SITES
from sumrule.models import Factor, Labels, Tracked


@dataclass(frozen=True, eq=False)
class Sampled:
    """A call of ``sample``. Only the whole model tells what kind of site it becomes.

    Inside a scan, ``distribution`` and ``value`` are those of one step; all else is stacked from the start.
    """

    name: str
    distribution: Distribution
    value: Node  # With ``variable`` in the gaps.
    labels: Labels
    span: Span | None
    variable: Node | None = None  # What is not known: everything, or the missing observations in row order.
    is_outcome: bool = False  # Was ``observed=`` passed, even if as None?
    recorded: Node | None = None  # The observations with their gaps filled in, unless they depend on unknowns.
    missing: Array | None = None  # Set for every site with observations.
    censoring: Array | None = None
    data_name: str = ""
    arguments: frozenset[str] = frozenset()  # Those that its observations come from, such as y or frame['y'].
    flags: frozenset[str] = frozenset()  # Those that its censoring comes from.
    levels: Sequence[object] | None = None  # Of the factor that it observes.

    @property
    def states(self) -> Sequence[object] | None:
        return getattr(self.distribution, "states", None) or self.levels


Entry = Sampled | Factor | Tracked


class Columns:
    """Base of a traced table."""

    _columns: dict[Any, Any]


class Loop(NamedTuple):
    step: Node
    length: int


class Scan(NamedTuple):
    """An outermost scan, with what its step declared as that step saw it."""

    loop: Loop
    carries: list[Node]
    firsts: list[Node]
    nexts: list[Node]
    entries: dict[str, Entry]


@dataclass
class Recording:
    entries: dict[str, Entry] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)  # The scans that are being traced, outermost first.
    arguments: Mapping[str, Any] = field(default_factory=dict)  # As the function got them, to name one in an error.
    known_levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # These come first in their factors.
    factors: dict[str, Any] = field(default_factory=dict)  # What each call of ``factor`` returned.
    scans: list[Scan] = field(default_factory=list)
    reductions: Reductions = field(default_factory=Reductions)
    outcome_factors: frozenset[str] = frozenset()  # These are only observed, so they may have gaps.

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(loop.length for loop in self.loops)

    def add(self, entry: Entry) -> None:
        if earlier := self.entries.get(entry.name):
            where = f" at line {earlier.span.line}" if earlier.span else ""
            hint = 'Give each its own name. In a loop, use shape=, sr.scan, or names such as f"x{i}".'
            raise ModelError(f"The name '{entry.name}' is already used{where}.", entry.span, hint)
        if len(self.entries) >= MOST_SITES:
            hint = "Declare many at once, with shape=, over= or sr.scan, in place of a Python loop."
            raise ModelError(f"With '{entry.name}', the model has over {MOST_SITES:,} statements.", entry.span, hint)
        self.entries[entry.name] = dataclasses.replace(entry, labels=(None,) * len(self.loops) + entry.labels)

    def argument_name(self, value: Any) -> str | None:
        """What the caller calls this very object: an argument, or an entry or a column of one."""
        for name, argument in self.arguments.items():
            if argument is value:
                return name
            for key, part in parts_of(argument).items():
                if part is value:
                    return f"{name}[{key!r}]"
        return None

    def of_all_steps(self, node: Node) -> Node | None:
        """The values of a node at every step of the enclosing scans, if they are data."""
        if not node.free <= {loop.step for loop in self.loops}:
            return None
        for step, length in reversed(self.loops):
            (node,) = graph.vectorize([node], {step: graph.iota(length)}, length)
        return node

    def of_this_step(self, stacked: Node) -> Node:
        for loop in self.loops:
            stacked = graph.gather(stacked, [loop.step])
        return stacked


def parts_of(argument: Any) -> Mapping[Any, Any]:
    """The entries of a traced dict, or the columns of a table that the model has read."""
    return argument if type(argument) is dict else argument._columns if isinstance(argument, Columns) else {}


def stacked_entry(entry: Entry, rows: Mapping[Node, Node], length: int) -> Entry:
    """What a step declared, for all steps at once."""
    with graph.at(entry.span):
        if isinstance(entry, Factor):
            return dataclasses.replace(entry, log_density=graph.vectorize([entry.log_density], rows, length)[0])
        (value,) = graph.vectorize([entry.value], rows, length)
        if isinstance(entry, Tracked):
            return dataclasses.replace(entry, source=value)
        family = entry.distribution
        batch_ndim = entry.value.ndim - len(family.event_shape)
        family = family.stacked(graph.vectorize_some(family.nodes(), rows, length), batch_ndim)
        return dataclasses.replace(entry, distribution=family, value=value)


_active: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextlib.contextmanager
def record(recording: Recording) -> Iterator[Recording]:
    token = _active.set(recording)
    try:
        yield recording
    finally:
        _active.reset(token)


def active_recording() -> Recording | None:
    return _active.get()


def reduced(name: str, operand: tuple[int, ...], compute: Callable[[], Any]) -> Any:
    """The result of the reduction ``name`` of an operand of this shape, which in a prediction is the fitted one."""
    recording = _active.get()
    return recording.reductions.apply(name, operand, compute, bool(recording.loops)) if recording else compute()


def recording_for(function: str, name: object) -> Recording:
    """The recording that a call of ``function`` adds a site of this name to."""
    if not isinstance(name, str):
        hint = f'Write sr.{function}("name", ...).'
        raise ModelError(f"The first argument of sr.{function} must be a name.", graph.current_span(), hint)
    if (recording := _active.get()) is None:
        hint = "Call it in a function marked @sr.model. For random numbers alone, use a distribution's .draw()."
        raise ModelError(f"sr.{function}('{name}', ...) was called outside a model.", graph.current_span(), hint)
    return recording
