"""A model's arguments: numbers in any container become named inputs of the graph, and all else passes through."""

import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Handle, Node
from sumrule.errors import DataError, did_you_mean
from sumrule.frontend.python.tracer import Operand, Traced


def from_table_library(value: Any) -> Any:
    """The narwhals view of a column or table from pandas, Polars or Arrow; None for any other object."""
    if not any(kind.__module__.partition(".")[0] in ("pandas", "polars", "pyarrow") for kind in type(value).__mro__):
        return None
    import narwhals

    view = narwhals.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    return None if view is value else view


def is_gap(value: Any) -> bool:
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType") or value != value


def as_objects(values: Any) -> Array:
    """The elements of any container as Python objects."""
    view = from_table_library(values)
    listed = view.to_list() if hasattr(view, "to_list") else values.tolist() if hasattr(values, "tolist") else values
    return np.array(listed, object)


def _numbers_among(objects: Array) -> Array | None:
    items = objects.ravel().tolist()
    if not all(isinstance(item, numbers.Number | np.bool_) or (np.ndim(item) == 0 and is_gap(item)) for item in items):
        return None
    array = np.array([np.nan if is_gap(item) else item for item in items]).reshape(objects.shape)
    return array.astype(float) if array.dtype == object else array


def as_numbers(values: Any) -> Array | None:
    """An array with NaN for each missing entry, or None if ``values`` is anything but numbers and gaps."""
    if (view := from_table_library(values)) is not None:
        if not hasattr(view, "dtype"):
            columns = [as_numbers(view.get_column(name).to_native()) for name in view.columns]
            return None if any(column is None for column in columns) else np.transpose(columns)  # type: ignore[arg-type]
        if (view.dtype.is_numeric() or view.dtype.is_boolean()) and not view.null_count():
            return as_numbers(np.asarray(view.to_numpy()))
        return None if _has_levels(view) else _numbers_among(as_objects(values))
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return _numbers_among(as_objects(values))
    if isinstance(values, list | tuple) and any(np.ma.is_masked(row) for row in values):
        return as_numbers([as_objects(row).tolist() for row in values])
    if not (isinstance(values, numbers.Number | list | tuple | range) or hasattr(values, "__array__")):
        return None
    try:
        array = np.asarray(values)
    except ValueError:  # Rows of different lengths.
        return None
    return _numbers_among(array) if array.dtype == object else array if array.dtype.kind in "biuf" else None


def _has_levels(column: Any) -> bool:
    return type(column.dtype).__name__ in ("Categorical", "Enum")


def declared_levels(values: Any) -> list[Any] | None:
    """The levels of a categorical column that has an order of its own."""
    view = from_table_library(values)
    if view is None or not _has_levels(view):
        return None
    if view.implementation.is_polars():  # Its plain categories are shared between columns, and sort as text.
        return list(view.dtype.categories) if hasattr(view.dtype, "categories") else None
    return list(view.cat.get_categories().to_list())


def trace_argument(name: str, value: Any) -> Any:
    """Whole numbers and truth values stay as they are, since they serve as lengths, counts and switches."""
    if value is None or isinstance(value, Handle | numbers.Integral | np.bool_):
        return value
    if type(value) is dict:
        return {key: trace_argument(f"{name}[{key!r}]", part) for key, part in value.items()}
    view = from_table_library(value)
    if hasattr(view, "columns"):
        return Table(name, value, list(view.columns))
    is_shape = isinstance(value, tuple) and all(isinstance(part, int) for part in value)
    if is_shape or hasattr(value, "_fields") or (array := as_numbers(value)) is None:
        return value
    traced = Traced(graph.data(name, array))
    traced.source = None if view is None else value
    return traced


class Table(Operand):
    """A data frame whose numeric columns are traced. In arithmetic it is a matrix; its methods are the frame's own."""

    def __init__(self, name: str, frame: Any, columns: list[Any]) -> None:
        self._name, self._frame, self._names = name, frame, columns
        self._columns: dict[Any, Any] = {}

    @functools.cached_property
    def node(self) -> Node:  # type: ignore[override]
        for name in self._names:
            if not isinstance(self[name], Traced):
                message = f"{self._name} is used as a matrix, but its column '{name}' does not hold numbers."
                raise DataError(message, graph.current_span(), "Pick the columns, and give labels to sr.factor.")
        return graph.data(self._name, np.column_stack([self[name].node.value for name in self._names]))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str | int):
            return trace_argument(self._name, self._frame[np.asarray(key) if isinstance(key, Handle) else key])
        if key not in self._names:
            hint = did_you_mean(str(key), map(str, self._names)) or f"It has {', '.join(map(str, self._names))}."
            raise DataError(f"{self._name} has no column '{key}'.", graph.current_span(), hint)
        if key not in self._columns:
            self[key] = self._frame[key]
        return self._columns[key]

    def __setitem__(self, key: Any, column: Any) -> None:
        self._names += [] if key in self._names else [key]
        self._columns[key] = trace_argument(f"{self._name}[{key!r}]", column)
        vars(self).pop("node", None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._frame, name) if name not in self._names and hasattr(self._frame, name) else self[name]

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[Any]:
        yield from self._frame

    def __contains__(self, name: Any) -> bool:
        return name in self._names
