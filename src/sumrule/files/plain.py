"""A short cut for small tables as programs write them, which take less time to read than DuckDB takes to start.

It declines whatever is in any doubt, and for the rest gives just what the full reader would.
"""

import re

import numpy as np

from sumrule.errors import DataError
from sumrule.files.columns import NUMBER_GAPS, PLAIN_NUMBER
from sumrule.files.layout import TOTAL
from sumrule.files.request import Request
from sumrule.files.values import Array, Value, labels, narrow

_MOST_CHARACTERS = 2**21
_WORD = re.compile(r"[A-Za-z_\xc0-\U0010ffff](?<=\w).*")
_NUMBER = re.compile(f"{PLAIN_NUMBER}|NA|", re.ASCII)
_QUOTED_CELL = re.compile(r'"(?<![^,\n]")([^",\n]*)"(?![^,\n])')
_NOT_LABELS = (NUMBER_GAPS | {"true", "false", "inf", "infinity"}) - {"", "na"}


def read_plain(request: Request, text: str) -> dict[str, Value] | None:
    """The wanted columns, if a row of names stands over full rows between commas."""
    if len(text) > _MOST_CHARACTERS or request.delimiter not in (None, ",") or request.decimal == ",":
        return None
    text = _QUOTED_CELL.sub(r"\1", text)
    if any(mark in text for mark in '";|\t'):
        return None
    names, *rows = (line.split(",") for line in text.split("\n"))
    if len(names) < 2 or not rows or not all(map(_WORD.fullmatch, names[not names[0] :])):
        return None
    if any(len(row) != len(names) or not "".join(row).strip() for row in rows):
        return None
    try:
        positions = request.bind(names)
    except DataError:
        return None
    found = {name: _column([row[position] for row in rows]) for name, position in positions.items()}
    columns = {name: values for name, values in found.items() if values is not None}
    numbers = [values for values in columns.values() if values.dtype != object]
    if len(columns) < len(found) or not numbers or _may_be_totals(rows[-1], numbers):
        return None
    return dict(columns)


def _column(cells: list[str]) -> Array | None:
    distinct = set(cells)
    if all(map(_NUMBER.fullmatch, distinct)):
        numbers = np.array([cell if cell not in ("", "NA") else "nan" for cell in cells], float)
        return None if np.isinf(numbers).any() or np.isnan(numbers).all() else narrow(numbers)
    words = {cell.strip().lower() for cell in distinct} - {"", "na"}
    return labels(cells) if words and all(map(_WORD.fullmatch, words)) and words.isdisjoint(_NOT_LABELS) else None


def _may_be_totals(last: list[str], numbers: list[Array]) -> bool:
    if any(not cell or TOTAL.fullmatch(cell) for cell in map(str.strip, last)):
        return True
    return all(np.isclose(values[-1], np.nansum(values[:-1], dtype=float)) for values in numbers)
