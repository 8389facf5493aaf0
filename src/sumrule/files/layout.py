"""Find the table within a grid of text: its header, and the rows that are data.

Titles, comments, blank rows and notes are dropped. A row that may or may not be data is an error.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Any

from sumrule.errors import DataError, Span
from sumrule.files.database import Database, literal
from sumrule.files.request import Request, loose_spelling

SAMPLE_LINES = 200  # The header is among these.

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
_COMMENT_MARK = re.compile(r"^#\s")
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_RULE = "[-=:+ ]*---[-=:+ ]*"  # A line drawn under the header.
_DELIMITER_HINT = "If the cells are not separated by {!r}, set the option delimiter."


@dataclass(frozen=True)
class Grid:
    """The SQL table ``grid``: a row a record, in text columns c0, c1, ..., which are NULL past a record's end."""

    database: Database
    request: Request
    text: str
    delimiter: str
    width: int

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.database.execute(sql).fetchall()

    def joined(self, start: int = 0) -> str:
        """SQL for the text of a row's cells from ``start`` on."""
        return f"concat('', {', '.join(f'c{position}' for position in range(start, self.width))})"

    def rows(self, clauses: str) -> dict[int, list[str]]:
        """The cells of the rows that the SQL ``clauses`` select, by row number."""
        rows = self.query(f"SELECT rowid, * FROM grid {clauses}")
        return {row: [cell.strip() for cell in cells if cell is not None] for row, *cells in rows}

    def span(self, row: int) -> Span:
        """The line on which a row starts."""
        broken = self.query(f"SELECT {self.joined()} AS cells FROM grid WHERE rowid < {row} AND chr(10) IN cells")
        return self.request.span(self.text, row + 1 + sum(cells.count("\n") for (cells,) in broken))


def count_matches(request: Request, cells: Sequence[str]) -> int:
    """How many of the wanted names a row holds."""
    return (
        len({loose_spelling(name) for name in request.wanted} & set(map(loose_spelling, cells)))
        if request.wanted
        else 0
    )


def find_columns(grid: Grid) -> dict[str, int]:
    """The position of each wanted column. Only the rows of data are left in the grid."""
    request = grid.request
    sample = {
        row: cells for row, cells in grid.rows(f"WHERE rowid < {SAMPLE_LINES} ORDER BY rowid").items() if any(cells)
    }
    if not sample:
        raise DataError(f"{request.path} is empty.")
    header = _find_header(request, sample)
    names = _uncommented(sample[header])
    hint = _DELIMITER_HINT.format(grid.delimiter)
    if _is_all_numbers(names):
        raise DataError("The table starts with numbers, not names.", grid.span(header), f"Add a row of names. {hint}")
    while not names[-1] and len(names) > 1:
        names.pop()
    body = [cells for row, cells in sample.items() if row > header]
    if _has_row_names(grid, body, len(names)):
        names.insert(0, "")
    if request.wanted and not count_matches(request, names):
        raise request.lacks(request.wanted, names, hint)

    columns = request.bind(names)
    # Files that are joined end to end repeat their header.
    same = " AND ".join(f"trim(c{position}) = {literal(cell)}" for position, cell in enumerate(sample[header]))
    position, longest = max(enumerate(sample[header]), key=lambda pair: len(pair[1]))
    repeats = f"if({literal(longest)} IN c{position}, {same} AND {len(names) > 1}, false)"
    grid.query(f"DELETE FROM grid WHERE rowid <= {header} OR {repeats}")
    grid.query(f"DELETE FROM grid WHERE rowid = {header + 1} AND regexp_full_match({grid.joined()}, '{_RULE}')")
    _drop_other_rows(grid, len(names))
    _check_rows(grid, len(names), stated=max(len(names), len(sample[header])))
    return columns


def _has_row_names(grid: Grid, body: list[list[str]], width: int) -> bool:
    """R's write.table gives them no heading, and leaves no cell empty. Between commas, one cell too many is more often
    a fault, so they must be R's own quoted numbers."""
    if not body or not all(len(cells) == width + 1 and cells[1] and cells[-1] for cells in body):
        return False
    return grid.delimiter in " \t" or all(f'\n"{k}"{grid.delimiter}' in grid.text for k in range(1, len(body) + 1))


def _find_header(request: Request, sample: dict[int, list[str]]) -> int:
    """The first row with the most wanted names; among equals, one that fills over half of the table's width."""
    rows = {row: cells for row, cells in sample.items() if not cells[0].startswith("#")} or sample
    width = median_high(sum(map(bool, cells)) for cells in rows.values())

    def merit(row: int) -> tuple[int, bool]:
        cells = sample[row]
        has_numbers = any(_NUMBER.fullmatch(cell) for cell in cells)
        filled = 1 + sum(map(bool, cells[1:]))  # pandas and R leave the first heading empty.
        matches = 0 if has_numbers else count_matches(request, _uncommented(cells))
        is_comment = bool(_COMMENT_MARK.match(cells[0])) or (row not in rows and len(cells) < width)
        return matches, 2 * filled > width and not is_comment

    header = max(sample, key=merit)
    is_commented_out = _is_all_numbers(sample[header]) and len(sample.get(header - 1, [])) == len(sample[header])
    return header - 1 if is_commented_out else header


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy's savetxt writes its header as a comment."""
    return [_COMMENT_MARK.sub("", cells[0]), *cells[1:]]


def _is_all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _drop_other_rows(grid: Grid, width: int) -> None:
    # A first cell that starts with a visible character settles it, at a tenth of the cost.
    blank = f"""if(unicode(c0) BETWEEN 33 AND 126, false, regexp_full_match({grid.joined()}, '[\\s\\x{{a0}}]*'))"""
    if width == 1:
        # An empty quoted cell is a gap, but some programs write a gap in a lone column as an empty line.
        blank += " AND (c0 <> '' OR c1 IS NOT NULL)"
        last = f"SELECT max(rowid) FROM grid WHERE NOT ({blank})"
        for row in grid.rows(f"WHERE {blank} AND rowid < ({last}) ORDER BY rowid LIMIT 1"):
            raise DataError(
                "An empty line in a table of one column may or may not be a missing value.",
                grid.span(row),
                "Write NA there, or remove the line.",
            )
    else:
        # Notes under the table are lines of words in the first cell alone, after a blank row.
        words = f"trim({grid.joined(1)}) = '' AND regexp_matches(c0, '\\pL.*[ :]')"
        note = f"if(unicode(c1) BETWEEN 33 AND 126, false, {words})"
        last = f"SELECT max(rowid) FROM grid WHERE NOT ({blank} OR {note})"
        grid.query(f"DELETE FROM grid WHERE rowid > (SELECT min(rowid) FROM grid WHERE {blank} AND rowid > ({last}))")
    grid.query(f"DELETE FROM grid WHERE ({blank}) OR (starts_with(c0, '#') AND c{width - 1} IS NULL)")


def _check_rows(grid: Grid, width: int, stated: int) -> None:
    """Refuse rows that do not fit the header. Its ``stated`` cells may end in ones that have no name."""
    uneven = f"c{width - 1} IS NULL OR trim({grid.joined(stated)}) <> ''"
    for row, cells in grid.rows(f"WHERE {uneven} ORDER BY rowid LIMIT 1").items():
        raise DataError(
            f"This row has {len(cells)} cell{'s' * (len(cells) != 1)}, but the header has {width}.",
            grid.span(row),
            f"Put quotes round a cell that holds {grid.delimiter!r}. {_DELIMITER_HINT.format(grid.delimiter)}",
        )
    for row, cells in grid.rows("ORDER BY rowid DESC LIMIT 1").items():
        if _is_sum_of_the_rest(grid, row, cells):
            message = "The last row is the sum of the others, so it looks like the table's totals."
            raise DataError(message, grid.span(row), "Remove the row, or if it is an observation, move it up.")
        position, label = next(((position, cell) for position, cell in enumerate(cells) if cell), (0, ""))
        if _TOTAL.fullmatch(label) and grid.query(f"SELECT count(*) FROM grid WHERE trim(c{position}) = '{label}'") == [
            (1,)
        ]:
            raise DataError(
                f"The last row, '{label}', looks like the table's totals, which are not an observation.",
                grid.span(row),
                "Remove the row, or if it is an observation, give it another label.",
            )


def _is_sum_of_the_rest(grid: Grid, row: int, cells: list[str]) -> bool:
    """Is it a row of totals with no label? In a small table that may be chance, unless it also leaves cells empty."""
    filled = {position: cell for position, cell in enumerate(cells) if cell}
    fewest = 3 if len(filled) < len(cells) else 8

    def is_total(position: int) -> bool:
        number = f"try_cast(replace(c{position}, ',', '.') AS DOUBLE)"
        last, rest = f"any_value({number}) FILTER (rowid = {row})", f"FILTER (rowid < {row} AND {number} <> 0)"
        test = f"count(*) {rest} >= {fewest} AND abs({last} - sum({number}) {rest}) < 1e-9 * abs({last})"
        return bool(grid.query(f"SELECT {test} FROM grid")[0][0])

    return _is_all_numbers(cells) and all(map(is_total, filled))
