"""Binds the user's data to a Stan program's declarations, one at a time, since each may size the next."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array
from sumrule.errors import DataError, ModelError, did_you_mean, element, unit_hint
from sumrule.files import read_data
from sumrule.files.values import EXACT_WHOLE_LIMIT
from sumrule.frontend.python.data import as_numbers, as_objects, from_table_library
from sumrule.frontend.stan.library.constraints import Declared, check
from sumrule.frontend.stan.tree import Declaration, Variable
from sumrule.frontend.stan.types import INT

_FILES_OF_VARIABLES = (".json", ".r", ".rdump")  # All others hold tables.


class Data:
    """The values for a data block, from a mapping, a data frame or the path of a file."""

    def __init__(
        self, source: Any, declarations: Sequence[Declaration], read: Callable[..., Any] | None = None
    ) -> None:
        """``read(wanted, required)`` reads the file at ``source``, if its dialect is not to be detected."""
        self.values: dict[str, Any]
        if isinstance(source, str | os.PathLike):
            names = [declaration.name for declaration in declarations]
            self.values = read(names, []) if read else read_data(source, names)
            is_table = Path(source).suffix.lower() not in _FILES_OF_VARIABLES
        elif is_table := hasattr(view := from_table_library(source), "columns"):
            self.values = {name: source[name] for name in view.columns}
        elif source is None or isinstance(source, Mapping):
            self.values = dict(source or {})
        else:
            message = f"The data must be a dict, a data frame or the path of a file, not {type(source).__name__}."
            raise DataError(message)
        if is_table:
            self.values |= _scalars_of_table(self.values, declarations)
        self._spare = self.values.keys() - {declaration.name for declaration in declarations}

    def bind(self, declaration: Declaration, declared: Declared) -> Any:
        """The variable's value as inputs of the graph, checked against its evaluated declaration."""
        name = declaration.name
        if name not in self.values and not _is_empty(declared):
            hint = did_you_mean(name, map(str, self._spare)) or "Every variable of the data block needs a value."
            raise DataError(f"The data have no '{name}'.", declaration.span, hint)
        with graph.at(declaration.span):
            try:
                return check(name, _bound(name, self.values.get(name, []), declared, ()), declared)
            except (DataError, ModelError) as error:
                raise DataError(error.message, declaration.span, _own_hint(error, name)) from None


def _own_hint(error: DataError | ModelError, name: str) -> str | None:
    """A check's hint names the data at fault, which here the message has done."""
    return None if error.hint and error.hint.endswith(f"check {name}.") else error.hint


def _scalars_of_table(columns: Mapping[str, Any], declarations: Sequence[Declaration]) -> dict[str, Any]:
    """A table has only columns. A scalar is one that never varies, and a missing length of one is the row count."""
    scalars: dict[str, Any] = {}
    integers = {declaration.name for declaration in declarations if declaration.sized_type.type == INT}
    for declaration in declarations:
        if (column := columns.get(declaration.name)) is None:
            continue
        match declaration.sized_type.array_sizes + declaration.sized_type.sizes:
            case [Variable(name=length)] if length in integers and length not in columns:
                scalars[length] = len(column)
            case [] if len(distinct := set(as_objects(column).tolist())) == 1:
                scalars[declaration.name] = distinct.pop()
    return scalars


def _is_empty(declared: Declared) -> bool:
    return 0 in declared.shape or (bool(declared.items) and all(map(_is_empty, declared.items)))


def _bound(name: str, value: Any, declared: Declared, outer: tuple[int, ...]) -> Any:
    shape = outer + tuple(int(length) for length in declared.shape if isinstance(length, int))
    if declared.items:
        return tuple(
            _bound(f"{name}.{k + 1}", _item(name, value, shape, k, len(declared.items)), item, shape)
            for k, item in enumerate(declared.items)
        )
    numbers = _shaped(name, _numbers(name, value), shape)
    return graph.data(name, _whole(name, numbers) if declared.keyword == "int" else numbers.astype(float, copy=False))


def _item(name: str, value: Any, shape: tuple[int, ...], position: int, count: int) -> Any:
    """One item of every tuple in an array of this shape."""
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
    if shape:
        if not is_sequence or len(value) != shape[0]:
            raise DataError(f"{name} is declared as an array of {shape[0]} tuples, but the data give {value!r:.60}.")
        return [_item(name, part, shape[1:], position, count) for part in value]
    if isinstance(value, Mapping) and len(value) == count and str(position + 1) in value:
        return value[str(position + 1)]
    if is_sequence and len(value) == count:
        return value[position]
    raise DataError(f"{name} is declared as a tuple of {count} items, but the data give {value!r:.60}.")


def _numbers(name: str, value: Any) -> Array:
    numbers = as_numbers(value)
    if numbers is not None:
        return numbers
    objects = as_objects(value) if hasattr(value, "shape") or not _is_ragged(value) else None
    for index, item in np.ndenumerate(objects) if objects is not None else ():
        if as_numbers([item]) is None:
            hint = "Stan takes only numbers: replace labels with codes from 1." if isinstance(item, str) else None
            raise DataError(
                f"{element(name, index, origin=1)} is {item!r:.60}, which is not a number.",
                hint=unit_hint(item) or hint,
            )
    raise DataError(f"The rows of {name} differ in length.", hint="Stan's arrays are rectangular.")


def _is_ragged(value: Any) -> bool:
    try:
        np.shape(value)
    except ValueError:
        return True
    return False


def _shaped(name: str, numbers: Array, shape: tuple[int, ...]) -> Array:
    """Files lose the shape of what is empty, and R does not tell one number from an array of one."""
    is_lone = numbers.size == 1 and not (numbers.shape and shape)
    if numbers.shape == shape or (numbers.size == math.prod(shape) and (is_lone or not numbers.size)):
        return numbers.reshape(shape)
    hint = "It may need transposing." if numbers.shape[::-1] == shape else None
    raise DataError(f"{name} is declared {_sized(shape)}, but the data give it {_sized(numbers.shape)}.", hint=hint)


def _sized(shape: tuple[int, ...]) -> str:
    return f"with size{'s' * (len(shape) > 1)} {list(shape)}" if shape else "as a single number"


def _whole(name: str, numbers: Array) -> Array:
    if numbers.dtype.kind == "f":
        is_whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) <= EXACT_WHOLE_LIMIT)
        if not is_whole.all():
            index = np.unravel_index(np.argmin(is_whole), numbers.shape)
            found = "missing" if np.isnan(numbers[index]) else f"{numbers[index]:.15g}"
            raise DataError(
                f"{name} is declared as int, but {element(name, index, origin=1)} is {found}.",
                hint="An int cannot be missing: leave out its row." if found == "missing" else None,
            )
    return numbers.astype(np.int64, copy=False)
