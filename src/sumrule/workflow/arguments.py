"""New rows for a model's arguments: matched to the fitted ones by shape or label, and appended in their container."""

import functools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import DataError, SumruleError, did_you_mean
from sumrule.frontend.python.data import as_numbers, as_objects, declared_levels, from_table_library, is_gap
from sumrule.frontend.python.recording import parts_of
from sumrule.rewrites.words import listed

MISFITS = (SumruleError, ValueError, IndexError, TypeError)  # What a model's own code raises on rows that do not match.


def explained(error: Exception, left_out: Sequence[str], fitted_counts: Iterable[int]) -> Exception:
    """The failure of a model on its fitted and new rows together, in terms of the new ones."""
    cause, counts = getattr(error, "message", str(error)), sorted(fitted_counts)
    if left_out and ("shape" in cause.lower() or not isinstance(error, SumruleError)):
        message = f"The new rows lack {listed(left_out)}, which the fitted rows have: {cause}"
        return DataError(message, getattr(error, "span", None), "Give a value for each row, or one for all.")
    if isinstance(error, SumruleError) and counts and "[" in cause:
        note = f"The new rows are counted after the fitted ones, from {listed(map(str, counts))}."
        error.hint = f"{error.hint} {note}" if error.hint else note
    return error


def uneven(name: str, count: int, other: str, other_count: int) -> DataError:
    message = f"{name} has {count:,} new row{'s' * (count != 1)}, but {other} has {other_count:,}."
    return DataError(message, hint="Give each the same number of rows, or one value of an input for all of them.")


def part_name(name: str, key: Any) -> str:
    return f"{name}[{key!r}]"


def flattened(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With each entry of a dict as an argument of its own."""
    flat: dict[str, Any] = {}
    for name, value in arguments.items():
        flat |= flattened({part_name(name, k): x for k, x in value.items()}) if type(value) is dict else {name: value}
    return flat


def nested(like: Mapping[str, Any], flat: Mapping[str, Any]) -> dict[str, Any]:
    """``like``, with the flattened arguments replaced."""

    def rebuilt(name: str, value: Any) -> Any:
        if type(value) is dict:
            return {key: rebuilt(part_name(name, key), part) for key, part in value.items()}
        return flat.get(name, value)

    return {name: rebuilt(name, value) for name, value in like.items()}


def matched(fitted: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """What was given, flattened as the fitted arguments are. None stands for an argument that is left out."""
    flat: dict[str, Any] = {}
    for name, value in given.items():
        if name not in fitted:
            hint = did_you_mean(name, fitted) or f"It has {', '.join(fitted) or 'none'}."
            raise DataError(f"The model has no argument {name if '[' in name else repr(name)}.", hint=hint)
        if type(old := fitted[name]) is dict and value is not None:
            if (parts := _labelled(value)) is None:
                raise DataError(f"{name} was fitted as a dict, but is now {value!r:.60}.")
            flat |= matched(*({part_name(name, key): x for key, x in side.items()} for side in (old, parts)))
        elif value is not None:
            flat[name] = value
    return flat


def _labelled(value: Any) -> dict[Any, Any] | None:
    if hasattr(view := from_table_library(value), "columns"):
        return {column: value[column] for column in view.columns}
    return dict(value) if isinstance(value, Mapping) else None


def has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))


def is_whole_number(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_all_gaps(value: Any) -> bool:
    return (numbers := as_numbers(value)) is not None and bool(np.isnan(numbers).all())


def _as_array(value: Any) -> Array:
    found = as_numbers(np.nan if value is None else value)
    return as_objects(value) if found is None else np.array(found)


def _stacked(parts: Sequence[Array]) -> Array:
    return np.concatenate([part for part in parts if len(part)] or parts[:1])


class Column:
    """An argument with rows along its first axis. A single value counts as one row, or as ``length`` equal ones."""

    def __init__(self, name: str, fitted: Any, length: int = 1) -> None:
        self.name, self.fitted, self.length = name, fitted, len(fitted) if has_rows(fitted) else length

    @functools.cached_property
    def values(self) -> Array:
        values = _as_array(self.fitted)
        return values if values.ndim else np.full(self.length, values)

    def rows(self, given: Any) -> Any:
        """The given value as an array of rows."""
        values, row = _as_array(given), self.values.shape[1:]
        if values.shape == row and (row or not values.ndim):
            return values[None]
        if values.shape[1:] != row and self.fitted is not None and self.values.shape != (0,) and values.shape != (0,):
            hint = "It may need transposing." if values.shape[:-1] == row else "Keep all axes but the first as fitted."
            message = f"{self.name} was fitted with shape {self.values.shape}, but its new rows have {values.shape}."
            raise DataError(message, hint=hint)
        return values

    def is_single(self, given: Any) -> bool:
        return np.ndim(given) < self.values.ndim

    def gaps(self, count: int) -> Any:
        return np.full((count, *self.values.shape[1:]), None if self.values.dtype == object else np.nan)

    def repeated(self, rows: Any, count: int) -> Any:
        return np.repeat(rows[:1], count, axis=0)

    def count(self, rows: Any) -> int:
        return len(rows)

    def is_unchanged(self, rows: Any) -> bool:
        return rows.shape == self.values.shape and bool((rows == self.values).all())

    def names(self, given: Any) -> set[str]:
        """What the model calls all that was given."""
        return {self.name}

    def joined(self, parts: Sequence[Any], with_fitted: bool = True) -> Any:
        old = self.values if self.fitted is not None else np.full((self.length, *parts[0].shape[1:]), np.nan)
        values = _stacked([old, *parts] if with_fitted else parts)
        library = type(self.fitted).__module__.partition(".")[0]
        if library not in ("pandas", "polars") or values.ndim != 1 or not hasattr(self.fitted, "to_frame"):
            return values
        levels, items = declared_levels(self.fitted), values.tolist() if values.dtype == object else values
        kind, dtype = type(self.fitted), None
        if levels is not None:
            items = [None if is_gap(item) else item for item in values.tolist()]
            levels = [level for level in dict.fromkeys([*levels, *items]) if level is not None]
            dtype = type(self.fitted.dtype)(levels, *([self.fitted.dtype.ordered] if library == "pandas" else []))
        if library == "polars":
            return kind(self.fitted.name, items, dtype=dtype, strict=False)
        return kind(items, dtype=dtype, name=self.fitted.name) if hasattr(self.fitted, "index") else values


class Frame(Column):
    """A table, whose rows are a dict of columns. Those that the model ``needs`` must be given."""

    def __init__(self, name: str, fitted: Any, needs: Iterable[Any]) -> None:
        super().__init__(name, fitted)
        self.columns = {key: Column(part_name(name, key), x) for key, x in (_labelled(fitted) or {}).items()}
        self.needs = [key for key in needs if key in self.columns]

    def _given(self, given: Any) -> dict[Any, Any]:
        if (found := _labelled(given)) is not None:
            return found
        if hasattr(given, "index") and hasattr(given, "to_dict"):  # One row of a pandas table.
            return dict(given.to_dict())
        values = _as_array(given)
        if values.shape[-1:] != (len(self.columns),) or values.ndim > 2:
            message = f"{self.name} was fitted with {len(self.columns)} columns, but now has shape {values.shape}."
            raise DataError(message, hint="Pass a table or a dict, whose columns are matched by name.")
        return {key: values[..., k].tolist() for k, key in enumerate(self.columns)}

    def rows(self, given: Any) -> Any:
        found = self._given(given)
        for key in self.needs:
            if key not in found:
                hint = did_you_mean(str(key), map(str, found.keys() - self.columns.keys()))
                raise DataError(f"The new {self.name} has no column '{key}', which the model reads.", hint=hint)
        parts = {key: column.rows(found[key]) for key, column in self.columns.items() if key in found}
        counts = {len(part) for key, part in parts.items() if has_rows(found[key])} or {1}
        if len(counts) > 1:
            raise DataError(f"The columns of the new {self.name} have different lengths: {sorted(counts)}.")
        count = counts.pop()
        parts = {key: x if len(x) == count else np.repeat(x, count, axis=0) for key, x in parts.items()}
        return {key: parts[key] if key in parts else column.gaps(count) for key, column in self.columns.items()}

    def is_single(self, given: Any) -> bool:
        return not any(map(has_rows, self._given(given).values()))

    def gaps(self, count: int) -> Any:
        return {key: column.gaps(count) for key, column in self.columns.items()}

    def repeated(self, rows: Any, count: int) -> Any:
        return {key: np.repeat(values[:1], count, axis=0) for key, values in rows.items()}

    def count(self, rows: Any) -> int:
        return len(next(iter(rows.values())))

    def is_unchanged(self, rows: Any) -> bool:
        return all(column.is_unchanged(rows[key]) for key, column in self.columns.items())

    def names(self, given: Any) -> set[str]:
        return {self.name, *(part_name(self.name, key) for key in self._given(given))}

    def joined(self, parts: Sequence[Any], with_fitted: bool = True) -> Any:
        columns = {key: x.joined([part[key] for part in parts], with_fitted) for key, x in self.columns.items()}
        if type(self.fitted).__module__.startswith("pyarrow"):
            return self.fitted.from_pydict(columns)
        return type(self.fitted)(columns)


def column_of(name: str, fitted: Any, traced: Any, spared: Iterable[str] = (), length: int = 1) -> Column:
    """``traced`` is what the model got for it. A table may lack the columns that are ``spared``."""
    if not hasattr(from_table_library(fitted), "columns"):
        return Column(name, fitted, length)
    return Frame(name, fitted, [key for key in parts_of(traced) if part_name(name, key) not in spared])
