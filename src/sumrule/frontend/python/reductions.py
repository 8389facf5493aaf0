"""A model's reductions, such as ``x.mean()``, remembered so that a run on more rows can keep their fitted values."""

import collections
import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Handle, Node
from sumrule.errors import Span

_SKIPPING_GAPS = ("sum", "prod", "mean", "std", "var", "min", "max", "median", "quantile", "percentile")
REDUCTIONS = frozenset(
    [*_SKIPPING_GAPS, *(f"nan{name}" for name in _SKIPPING_GAPS), "amin", "amax", "ptp", "average", "norm"]
)

Call = tuple[Span | None, str, int]  # The place, the function, and how often it was called there before.


class _Reduced(NamedTuple):
    operand: tuple[int, ...]  # Its shape.
    result: Any
    is_over_rows: bool


class Reductions:
    """One that gives a result of the ``fitted`` shape from a longer operand is over rows, and is ``kept``."""

    def __init__(self, fitted: "Reductions | None" = None, kept: Iterable[Call] = ()) -> None:
        self._fitted: dict[Call, _Reduced] = fitted._found if fitted else {}
        self._found: dict[Call, _Reduced] = {}
        self._counts = collections.Counter[tuple[Span | None, str]]()
        self.kept = set(kept)

    def apply(self, name: str, operand: tuple[int, ...], compute: Callable[[], Any], in_scan: bool) -> Any:
        place = graph.current_span(), name
        call = (*place, self._counts[place])
        self._counts[place] += 1
        if call not in self.kept:
            result, old = compute(), self._fitted.get(call)
            shape = np.shape(result)
            if not (old and old.operand != operand and np.shape(old.result) == shape):
                if not (in_scan and isinstance(result, Handle) and result.node.free):
                    self._found[call] = _Reduced(operand, _copied(result), shape[:1] != operand[:1])
                return result
            self.kept.add(call)
        return _copied(self._fitted[call].result)

    @property
    def borrowed(self) -> set[Node]:
        """The fitted model's unknowns that the kept results read."""
        results = (self._fitted[call].result for call in self.kept)
        return {variable for result in results if isinstance(result, Handle) for variable in result.node.free}

    @property
    def of_data(self) -> list[Node]:
        """The results of those that run over the rows of data."""
        nodes = (x.result.node for x in self._found.values() if x.is_over_rows and isinstance(x.result, Handle))
        return [node for node in nodes if not node.free]


def _copied(result: Any) -> Any:
    return result.of(result.node) if isinstance(result, Handle) else copy.copy(result)
