"""Turn a column of text into numbers, truth values or labels, and refuse what could be read in two ways."""

from collections.abc import Callable
from functools import cache, partial
from itertools import compress
from typing import TypeAlias

import numpy as np

from sumrule.errors import DataError
from sumrule.files.database import literal
from sumrule.files.layout import Grid
from sumrule.files.values import EXACT_WHOLE_LIMIT, GAP_LABELS, Array, labels, narrow

# Gaps among numbers: Stata and SAS write '.', pandas '<NA>', Weka '?', SQL dumps '\N' and Julia 'missing'.
_GAPS = ", ".join(map(literal, sorted({gap.lower() for gap in GAP_LABELS} | {".", "<na>", "?", r"\n", "missing"})))
_SPACES = r"\x{20}\x{a0}\x{202f}\x{2009}'\x{2019}"  # Between thousands, whatever the decimal mark.
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d+)?"
_MAYBE_THOUSANDS = r"-?[1-9]\d{0,2}\.\d{3}"
_WITH_UNIT = (
    r"-?\d[\d.,]*([ \x{a0}]?[%°\p{Sc}]\pL?|[ \x{a0}]\pL[\pL/]{0,3})|-?\p{Sc} ?\d[\d.,]*"  # Not 2a, which is a label.
)
_SPREADSHEET_ERROR = r"#(div/0!|value!|ref!|num!|name\?|null!)"

_Marks: TypeAlias = Callable[[], tuple[bool, bool]]


def _number_pattern(decimal: str) -> str:
    group = f"[{_OTHER_MARK[decimal]}{_SPACES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return rf"[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity)"


def _matches(pattern: str) -> str:
    return f"regexp_full_match(cell, {literal(pattern)})"


_IS_NUMBER = {mark: _matches(_number_pattern(mark)) for mark in _OTHER_MARK}
_IS_NUMERIC = f"({_IS_NUMBER['.']} OR {_IS_NUMBER[',']})"


def _cells(position: int, table: str = "grid") -> str:
    """SQL for a column's rows as (row, written, cell), where ``cell`` is tidied, and NULL for a gap."""
    tidy = f"lower(translate(trim(c{position}, ' \t\xa0'), '\N{MINUS SIGN}\N{EN DASH}', '--'))"
    return f"""(SELECT row, written, if(list_contains([{_GAPS}], tidy), NULL, tidy) AS cell
                FROM (SELECT rowid AS row, c{position} AS written, {tidy} AS tidy FROM {table}))"""


def read_columns(grid: Grid, columns: dict[str, int]) -> dict[str, Array]:
    """The values in the named columns of a grid that holds only rows of data."""
    plain = _plain_columns(grid, list(columns.values())) if columns and grid.request.decimal != "," else {}
    marks_shown = cache(partial(_marks_shown, grid))
    return {
        name: plain[position] if position in plain else _read_column(grid, name, position, marks_shown)
        for name, position in columns.items()
    }


def _plain_columns(grid: Grid, positions: list[int]) -> dict[int, Array]:
    """The columns that hold only numbers as programs write them. Most do, and two queries read them all."""
    tests = (
        f"""bool_and(regexp_full_match(c{position}, '{_PLAIN_NUMBER}|NA|'))
            AND (NOT bool_or('.' IN c{position})
                 OR bool_or('.' IN c{position} AND NOT regexp_full_match(c{position}, '{_MAYBE_THOUSANDS}')))"""
        for position in positions
    )
    plain = list(compress(positions, grid.query(f"SELECT {', '.join(tests)} FROM grid")[0]))
    if not plain:
        return {}
    casts = ", ".join(f"coalesce(try_cast(c{position} AS DOUBLE), 'NaN') AS n{position}" for position in plain)
    numbers = grid.database.execute(f"SELECT {casts} FROM grid").fetchnumpy()  # A bare scan keeps the rows' order.
    return {position: narrow(np.asarray(numbers[f"n{position}"])) for position in plain}


def _read_column(grid: Grid, name: str, position: int, marks_shown: _Marks) -> Array:
    distinct = _cells(position, f"(SELECT DISTINCT c{position}, 0 AS rowid FROM grid)")
    if grid.query(f"SELECT bool_or({_IS_NUMERIC} OR cell IN ('true', 'false')) FROM {distinct}") == [(False,)]:
        return _labels(grid, position)  # Words repeat, so that this costs less than a look at every cell.
    grid.query(f"CREATE OR REPLACE TABLE cells AS FROM {_cells(position)}")
    filled, numeric = _count(grid, "cell IS NOT NULL", _IS_NUMERIC)
    if numeric == filled:
        # Leading zeros and very long runs of digits mark codes, which arithmetic would spoil.
        (codes,) = _count(
            grid, f"{_matches(r'0[0-9]+|[0-9]{19,}')} AND (cell ^@ '0' OR try_cast(cell AS BIGINT) IS NULL)"
        )
        return (
            _labels(grid, position) if codes else _numbers(grid, name, position, _decimal_mark(grid, name, marks_shown))
        )
    if numeric:
        _refuse_stray_word(grid, name, is_mostly_numeric=2 * numeric >= filled)
    elif _count(grid, "cell IN ('true', 'false')") == (filled,):
        truth = _fetch(grid, "coalesce((cell = 'true')::DOUBLE, 'NaN')")
        return truth if np.isnan(truth).any() else truth.astype(bool)
    return _labels(grid, position)


def _count(grid: Grid, *conditions: str) -> tuple[int, ...]:
    return grid.query(f"SELECT {', '.join(f'count(*) FILTER ({condition})' for condition in conditions)} FROM cells")[0]


def _fetch(grid: Grid, expression: str) -> Array:
    return np.asarray(
        grid.database.execute(f"SELECT {expression} AS value FROM cells ORDER BY row").fetchnumpy()["value"]
    )


def _refuse_first(grid: Grid, name: str, condition: str, fault: str, hint: str) -> None:
    for row, written in grid.query(f"SELECT row, written FROM cells WHERE {condition} ORDER BY row LIMIT 1"):
        raise DataError(f"Column '{name}' holds {written.strip()!r}, {fault}.", grid.span(row), hint)


def _labels(grid: Grid, position: int) -> Array:
    return labels(grid.database.execute(f"SELECT c{position} AS cell FROM grid").fetchnumpy()["cell"].tolist())


def _refuse_stray_word(grid: Grid, name: str, is_mostly_numeric: bool) -> None:
    """Whole numbers may be labels beside words (chromosomes 1, 2 and X), but fractions are measurements."""
    hint = "Correct it, or write NA if it is missing."
    _refuse_first(grid, name, _matches(_SPREADSHEET_ERROR), "a spreadsheet error", hint)
    if is_mostly_numeric and _count(grid, f"NOT ({_IS_NUMERIC} OR {_matches(_WITH_UNIT)})") == (0,):
        unit = "Remove the unit, and convert the number if the others have another one."
        _refuse_first(grid, name, f"NOT {_IS_NUMERIC}", "but its other values are numbers without a unit", unit)
    if is_mostly_numeric and _count(grid, f"{_IS_NUMERIC} AND regexp_matches(cell, '[.,]')") != (0,):
        _refuse_first(grid, name, f"NOT {_IS_NUMERIC}", "but its other values are numbers", hint)


def _numbers(grid: Grid, name: str, position: int, decimal: str) -> Array:
    _refuse_first(
        grid,
        name,
        f"NOT {_IS_NUMBER[decimal]}",
        f"but the decimal mark of the other numbers is '{decimal}'",
        "Write all the numbers in one way, and check the option decimal if it is set.",
    )
    marks = literal(f"[{_OTHER_MARK[decimal]}{_SPACES}]")
    plain = f"replace(regexp_replace(cell, {marks}, '', 'g'), ',', '.')"
    numbers = _fetch(grid, f"coalesce({plain}::DOUBLE, 'NaN')")
    if (np.abs(numbers) >= EXACT_WHOLE_LIMIT).any() and _count(grid, f"NOT {_matches('[0-9]+')}") == (0,):
        return _labels(grid, position) if np.isnan(numbers).any() else _fetch(grid, "cell::BIGINT")
    return narrow(numbers)


def _decimal_mark(grid: Grid, name: str, marks_shown: _Marks) -> str:
    """The mark that the column's numbers show; if all are like 1.234, the one that the other columns show."""
    if grid.request.decimal:
        return grid.request.decimal
    point, comma = _votes(grid, "cells")
    if point or comma:
        return "." if point >= comma else ","
    has_points, has_commas = _count(grid, "'.' IN cell", "',' IN cell")
    if not has_points and not has_commas:
        return "."
    point, comma = marks_shown()
    if point != comma and (point or has_commas or grid.delimiter != ","):
        return "." if point else ","
    # Semicolons are the delimiter of the languages that write a thousand as 1.000.
    if has_commas or comma or grid.delimiter == ";":
        _refuse_first(
            grid,
            name,
            "regexp_matches(cell, '[.,]')",
            "whose mark may stand before decimals or between thousands",
            "Set the option decimal to '.' or ',', whichever stands before decimals in this file.",
        )
    return "."


def _marks_shown(grid: Grid) -> tuple[bool, bool]:
    """Whether any column shows a decimal point, and whether any shows a decimal comma."""
    points, commas = zip(*(_votes(grid, _cells(position)) for position in range(grid.width)), strict=True)
    return any(points), any(commas)


def _votes(grid: Grid, cells: str) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a decimal comma."""
    point, comma = grid.query(
        f"""SELECT count(*) FILTER (point AND NOT comma), count(*) FILTER (comma AND NOT point)
            FROM (SELECT {_IS_NUMBER["."]} AS point, {_IS_NUMBER[","]} AS comma FROM {cells})"""
    )[0]
    return point, comma
