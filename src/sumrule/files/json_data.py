"""JSON data as CmdStan, R and Python write it: an object of variables, or a list of records."""

import json
from itertools import chain, pairwise
from typing import Any

import numpy as np

from sumrule.errors import DataError, element
from sumrule.files.request import Request
from sumrule.files.values import Array, Value, from_cells, scalar

_MOST_AXES = 32


def read_json(request: Request) -> dict[str, Value]:
    """The wanted variables of a JSON file."""
    text = request.text()
    try:
        document = _parsed(text)
    except json.JSONDecodeError as error:
        span = request.span(text, error.lineno, error.colno)
        raise DataError(f"{request.path} is not valid JSON: {error.msg}.", span) from None
    except ValueError as error:
        raise DataError(f"Cannot read {request.path}: {error}.") from None

    document = _unwrapped(document)
    if isinstance(document, list) and all(isinstance(record, dict) for record in document):
        keys = dict.fromkeys(chain.from_iterable(document))
        document = {key: [record.get(key) for record in document] for key in keys}
    if not isinstance(document, dict):
        raise DataError(
            f"{request.path} does not name its values.",
            hint='Write an object, as in {"y": [1, 2]}, or a list of records, as in [{"y": 1}, {"y": 2}].',
        )
    entries = list(document.values())
    wanted = {name: entries[position] for name, position in request.bind(list(document)).items()}
    return {name: _value(name, entry) for name, entry in _aligned(wanted).items()}


def _parsed(text: str) -> Any:
    """One document, or a list of those on each line."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or not text.startswith("{") or "\n" in text[: error.pos].rstrip():
            raise
    lines = ",\n".join(filter(str.strip, text.split("\n")))
    return json.loads(f"[{lines}]", object_pairs_hook=_without_repeats)


def _unwrapped(document: Any) -> Any:
    """The records of a table that pandas wrote in one of its other layouts."""
    match document:
        case {"schema": {"fields": list()}, "data": list(records)}:
            return records
        case {"columns": list(names), "data": list(rows), **rest} if rest.keys() <= {"index"} and all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [_without_repeats(list(zip(map(str, names), row, strict=True))) for row in rows]
        case dict() if document and all(key.isdecimal() for key in document):
            return list(document.values())
    return document


def _aligned(entries: dict[str, Any]) -> dict[str, Any]:
    """Columns that name the same rows, each with them in the order of the first."""
    orders: dict[frozenset[str], dict[str, Any]] = {}
    return {
        name: {key: entry[key] for key in orders.setdefault(frozenset(entry), entry)} if type(entry) is dict else entry
        for name, entry in entries.items()
    }


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        repeated = next(key for key, following in pairwise(keys) if key == following)
        raise ValueError(f"'{repeated}' is given more than once")
    return entries


def _value(name: str, entry: object) -> Value:
    if isinstance(entry, list):
        return _array(name, entry)
    if not isinstance(entry, dict):
        return scalar(name, entry)
    slots = [str(slot + 1) for slot in range(len(entry))]
    if entry and entry.keys() == set(slots):
        return tuple(_value(f"{name}.{slot}", entry[slot]) for slot in slots)
    if all(key.isdecimal() for key in entry):  # A column as pandas writes it, by row number.
        return _array(name, list(entry.values()))
    raise DataError(
        f"{name} is an object with the key '{next(key for key in entry if not key.isdecimal())}'.",
        hint='A value is a number, a label, a list, or a tuple written as {"1": ..., "2": ...}.',
    )


def _array(name: str, cells: list[Any]) -> Array:
    shape = [len(cells)]
    while list in (kinds := set(map(type, cells))):
        if kinds != {list} or len(set(map(len, cells))) > 1:
            raise _ragged(name, cells, shape)
        if len(shape) == _MOST_AXES:
            raise DataError(f"{name} has more than {_MOST_AXES} dimensions.")
        shape.append(len(cells[0]))
        cells = list(chain.from_iterable(cells))
    if dict not in kinds:
        return from_cells(name, cells, tuple(shape))
    tuples = (
        _value(element(name, index, origin=1), cell) for index, cell in zip(np.ndindex(*shape), cells, strict=True)
    )
    return np.fromiter(tuples, dtype=object, count=len(cells)).reshape(shape)


def _ragged(name: str, cells: list[Any], shape: list[int]) -> DataError:
    sizes = [f"a list of {len(cell)}" if isinstance(cell, list) else "a single value" for cell in cells]
    odd = next(position for position, size in enumerate(sizes) if size != sizes[0])
    first, other = (element(name, np.unravel_index(position, shape), origin=1) for position in (0, odd))
    return DataError(f"{name} is not rectangular: {first} is {sizes[0]}, but {other} is {sizes[odd]}.")
