"""A model's arguments: numbers in any container become named inputs of the graph, and all else passes through."""

import functools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Handle, Node
from sumrule.errors import DataError, did_you_mean
from sumrule.frontend.python.recording import Columns
from sumrule.frontend.python.tracer import Operand, Traced, member_of

_GAP_TYPES = ("NoneType", "MaskedConstant", "NAType")


def from_table_library(value: Any) -> Any:
    """The narwhals view of a column or table from pandas, Polars or Arrow; None for any other object."""
    if not any(kind.__module__.partition(".")[0] in ("pandas", "polars", "pyarrow") for kind in type(value).__mro__):
        return None
    import narwhals

    view = narwhals.from_native(value, eager_only=True, allow_series=True, pass_through=True)
    return None if view is value else view


def is_gap(value: Any) -> bool:
    return type(value).__name__ in _GAP_TYPES or value != value


def as_objects(values: Any) -> Array:
    """The elements of any container as Python objects."""
    view = from_table_library(values)
    listed = view.to_list() if hasattr(view, "to_list") else values.tolist() if hasattr(values, "tolist") else values
    return np.array(listed, object)


def _numbers_among(objects: Array) -> Array | None:
    items = objects.ravel().tolist()
    kinds = set(map(type, items))
    gaps = {kind for kind in kinds if kind.__name__ in _GAP_TYPES}
    if not all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds - gaps):
        return None
    array = np.array([np.nan if type(item) in gaps else item for item in items]).reshape(objects.shape)
    return array.astype(float) if array.dtype == object else array


def _has_mask(kind: type) -> bool:
    return kind.__module__.startswith("numpy.ma") and hasattr(kind, "mask")


def as_numbers(values: Any) -> Array | None:
    """An array with NaN for each missing entry, or None if ``values`` is anything but numbers and gaps."""
    if (view := from_table_library(values)) is not None:
        if not hasattr(view, "dtype"):
            columns = [as_numbers(view.get_column(name).to_native()) for name in view.columns]
            return None if any(column is None for column in columns) else np.transpose(columns)  # type: ignore[arg-type]
        values = view.to_numpy() if view.dtype.is_numeric() else as_objects(values)
    if _has_mask(type(values)):
        values = as_objects(values) if values.mask.any() else values.data
    if isinstance(values, list | tuple) and any(map(_has_mask, set(map(type, values)))):
        values = [as_objects(row).tolist() for row in values]
    if not (isinstance(values, numbers.Number | list | tuple | range) or hasattr(values, "__array__")):
        return None
    try:
        array = np.asarray(values)
    except ValueError:  # Rows of different lengths.
        return None
    return _numbers_among(array) if array.dtype == object else array if array.dtype.kind in "biuf" else None


def declared_levels(values: Any) -> list[Any] | None:
    """The levels of a column whose type orders them: pandas' categorical or Polars' enum."""
    dtype: Any = getattr(values, "dtype", None)
    return dtype.categories.to_list() if type(dtype).__name__ in ("CategoricalDtype", "Enum") else None


def snapshot(value: Any) -> Any:
    """A copy in the same container, which later changes to the original do not reach."""
    if type(value) is dict:
        return {key: snapshot(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        is_flat = all(issubclass(kind, numbers.Number | str) for kind in set(map(type, value)))
        return type(value)(value if is_flat else map(snapshot, value))
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, np.ndarray) or (library == "pandas" and hasattr(value, "copy")):
        return value.copy()
    return value.clone() if library == "polars" and hasattr(value, "clone") else value


def require_one_order(arguments: Mapping[str, Any]) -> None:
    """Rows are matched by position, which is not what is meant if pandas has labelled the same rows in two orders."""
    firsts: list[tuple[str, Any]] = []
    for name, value in arguments.items():
        if not (type(value).__module__.startswith("pandas") and hasattr(value, "iloc")):
            continue
        index = value.index
        for other, known in firsts:
            if index.equals(known):
                break
            if len(index) == len(known) and index.is_unique and index.isin(known).all():
                raise DataError(
                    f"{name} and {other} label the same rows in different orders: {list(index[:5])!s:.80} against "
                    f"{list(known[:5])!s:.80}, at the start.",
                    graph.current_span(),
                    f"Pass {name}.reindex({other}.index) to match them by label, or {name}.to_numpy() by position.",
                )
        else:
            firsts.append((name, index))


def trace_argument(name: str, value: Any) -> Any:
    """Whole numbers and truth values stay as they are, since they serve as lengths, counts and switches."""
    if value is None or isinstance(value, Handle | numbers.Integral | np.bool_):
        return value
    if type(value) is dict:
        return {key: trace_argument(f"{name}[{key!r}]", part) for key, part in value.items()}
    view = from_table_library(value)
    if hasattr(view, "columns"):
        return Table(name, value, list(view.columns))
    is_record = isinstance(value, tuple) and (hasattr(value, "_fields") or all(isinstance(n, int) for n in value))
    if is_record or declared_levels(value) is not None:
        return value
    if (array := as_numbers(value)) is None:
        # As an array, text compares row by row: ``sex == "f"`` on a list would be one False.
        is_text = isinstance(value, list) and any(isinstance(item, str) for item in value)
        return as_objects(value) if is_text or (view is not None and not view.implementation.is_pandas()) else value
    traced = Traced(graph.data(name, array))
    traced.source = None if view is None else value
    return traced


def _numbers_of(x: Any) -> Any:
    return tuple(map(_numbers_of, x)) if type(x) is tuple else np.asarray(x)[()] if isinstance(x, Traced) else x


class _OnPlainValues:
    """A frame's method or indexer, such as ``loc``, which would not know a traced mask for a mask."""

    def __init__(self, member: Any) -> None:
        self._member = member

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._member(*_numbers_of(args), **{name: _numbers_of(value) for name, value in options.items()})

    def __getitem__(self, key: Any) -> Any:
        return self._member[_numbers_of(key)]


class Table(Operand, Columns):
    """A data frame whose numeric columns are traced. In arithmetic it is a matrix; its methods are the frame's own."""

    def __init__(self, name: str, frame: Any, columns: list[Any]) -> None:
        self._name, self._frame, self._names = name, frame, columns
        self._columns = {}

    @functools.cached_property
    def node(self) -> Node:  # type: ignore[override]
        for name in self._names:
            if not isinstance(self[name], Traced):
                message = f"{self._name} is used as a matrix, but its column '{name}' does not hold numbers."
                raise DataError(message, graph.current_span(), "Pick the columns, and give labels to sr.factor.")
        return graph.data(self._name, np.column_stack([self[name].node.value for name in self._names]))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str | int):
            return trace_argument(self._name, self._frame[_numbers_of(key)])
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
        if name in self._names:
            return self[name]
        member = member_of(self._frame, name)
        return _OnPlainValues(member) if callable(member) else member

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[Any]:
        yield from self._frame

    def __contains__(self, name: Any) -> bool:
        return name in self._names
