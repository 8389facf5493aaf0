"""The few types that every format's values come back as."""

import re
import unicodedata
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sumrule.errors import DataError, element

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = "bool | int | float | str | Array | tuple[Value, ...]"

EXACT_WHOLE_LIMIT = 2**53  # From here on a float cannot tell neighbouring whole numbers apart.
GAP_LABELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"})
# What a word processor puts for a typed quote or hyphen, and marks that show nothing.
_TYPED_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014", "''\"\"----", "\xad\u200b\u2060\ufeff")
# Leading zeros and very long runs of digits mark codes, which arithmetic would spoil.
_QUOTED_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))")


def narrow(numbers: Array) -> Array:
    """Floats as int64 if all are whole and none is missing."""
    if (np.abs(numbers) < EXACT_WHOLE_LIMIT).all() and (numbers == np.trunc(numbers)).all():
        return numbers.astype(np.int64)
    return numbers


def labels(cells: list[Any]) -> Array:
    """Cells as text, with None for gaps. Spellings that look alike on screen become one label."""
    tidied = {cell: _label(cell) for cell in set(cells)}
    spellings: dict[str, str] = {}  # A label keeps its own marks, unless the column also has it with others.
    for label in sorted(filter(None, tidied.values()), key=lambda text: (len(text), text)):
        spellings.setdefault(label.translate(_TYPED_MARKS), label)
    tidied = {cell: label and spellings[label.translate(_TYPED_MARKS)] for cell, label in tidied.items()}
    return np.fromiter(map(tidied.__getitem__, cells), dtype=object, count=len(cells))


def _label(cell: object) -> str | None:
    if cell is None:
        return None
    text = unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ").strip().strip("\0")
    return None if text in GAP_LABELS else text


def from_cells(name: str, cells: list[Any], shape: tuple[int, ...]) -> Array:
    """An array from the Python values of a typed format, in row-major order, with None for gaps."""
    kinds = set(map(type, cells))
    try:
        if kinds == {bool}:
            return np.array(cells, dtype=bool).reshape(shape)
        if kinds <= {int}:
            return np.array(cells, dtype=np.int64).reshape(shape)
    except OverflowError:
        pass  # Too large for int64, so they are held as floats.
    if str in kinds:
        if any(map(_is_word, set(cells))):
            _refuse_word_among_reals(name, cells, shape)
            return labels(cells).reshape(shape)
        cells = [None if cell in GAP_LABELS else cell for cell in cells]
    try:
        return narrow(np.array(cells, dtype=np.float64)).reshape(shape)
    except OverflowError:
        raise DataError(f"{name} holds a whole number too large for a float.") from None


def _is_word(cell: object) -> bool:
    return type(cell) is str and cell not in GAP_LABELS and not _QUOTED_NUMBER.fullmatch(cell)


def _refuse_word_among_reals(name: str, cells: list[Any], shape: tuple[int, ...]) -> None:
    """Whole numbers may be labels beside words (chromosomes 1, 2 and X), but fractions are measurements."""
    if any(type(cell) is float and cell % 1 > 0 for cell in cells):
        position = next(position for position, cell in enumerate(cells) if _is_word(cell))
        raise DataError(
            f"{element(name, np.unravel_index(position, shape), origin=1)} is {cells[position]!r}, "
            "but the other values are numbers (indices count from 1).",
            hint='Correct it, or write "NA" if it is missing.',
        )


def scalar(name: str, cell: object) -> Value:
    """One Python value, under the same rules as an array's."""
    value: Value | None = from_cells(name, [cell], ()).item()
    return "" if value is None else value
