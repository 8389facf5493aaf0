"""Delimited text. DuckDB finds the delimiter and splits the cells.

It is not left to skip rows or choose types: it would drop the rows above a ragged one without a word.
"""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np

from sumrule.errors import DataError
from sumrule.files.columns import read_columns
from sumrule.files.database import Database, connect, literal
from sumrule.files.layout import SAMPLE_LINES, Grid, count_matches, find_columns
from sumrule.files.request import EncodingError, Request
from sumrule.files.values import Value

_END = "\x03"  # A last line, which is lost if a quote is left open.
_DELIMITER = re.compile(r"[,;|\t]")
_DIALECT = """quote = '"', escape = '"', comment = '', all_varchar = true, hive_partitioning = false"""
_COMMENT_MARK = re.compile("^# ", re.MULTILINE)
_QUOTED_OR_SPACES = re.compile(r'("[^"]*")|^ +| +$|( ) +', re.MULTILINE)


def read_delimited(request: Request) -> dict[str, Value]:
    """The wanted columns of a CSV, TSV or space-separated file."""
    try:
        return read_table(request, request.text())
    except EncodingError:
        # The encoding does not matter if only titles, notes and other columns have letters that depend on it.
        if request.wanted and all(name.isascii() for name in request.wanted):
            with suppress(DataError):
                columns = read_table(request, request.text("replace"))
                if all(str(label).isascii() for column in columns.values() for label in _labels_in(column)):
                    return columns
        raise


def _labels_in(column: Value) -> set[object]:
    return set(column) if isinstance(column, np.ndarray) and column.dtype == object else set()


def read_table(request: Request, text: str) -> dict[str, Value]:
    """The wanted columns of the table in ``text``."""
    text = text.replace("\0", "").rstrip("\n")
    with tempfile.TemporaryDirectory() as folder, connect(request) as database:
        scratch = Path(folder, "table.csv")
        delimiter = request.delimiter or _sniff(database, scratch, request, text)
        grid = _split(database, scratch, request, text, delimiter)
        return dict(read_columns(grid, find_columns(grid)))


def _sniff(database: Database, scratch: Path, request: Request, text: str) -> str:
    lines = text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]

    def merit(number: int) -> tuple[int, bool]:
        stands_apart = not "".join(lines[number + 1 : number + 2]).strip() or lines[number].startswith("#")
        return count_matches(request, _DELIMITER.split(lines[number].replace('"', ""))), not stands_apart

    # The sniffer trusts its first line, so it starts from the likeliest header, below any title.
    start = max((number for number, line in enumerate(lines) if _DELIMITER.search(line)), key=merit, default=None)
    between_spaces = max(count_matches(request, line.replace('"', "").split()) for line in lines)
    if between_spaces > 1 and (start is None or not merit(start)[0]):
        return " "
    if start is None:
        return " " if request.suffix in (".txt", ".dat") else ","
    scratch.write_bytes("\n".join(lines[start:]).encode())
    query = f"SELECT Delimiter FROM sniff_csv({literal(str(scratch))}, {_DIALECT}, header = true, ignore_errors = true)"
    with suppress(duckdb.InvalidInputException):
        found: str = database.execute(query).fetchall()[0][0]
        if found in lines[start]:
            return found
    return ","  # Nothing fits, and splitting the rows will show where.


def _split(database: Database, scratch: Path, request: Request, text: str, delimiter: str) -> Grid:
    # Between spaces, a comment's mark is joined to its first word, so as not to count as a cell.
    cells = _COMMENT_MARK.sub("#\xa0", _QUOTED_OR_SPACES.sub(r"\1\2", text)) if delimiter == " " else text
    # A space keeps an empty line as a row, so that rows can be traced back to lines.
    scratch.write_bytes(re.sub(r"\n(?=\n)", "\n ", f"\n{cells}\n{_END}\n")[1:].encode())
    sample = cells.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    width = max(line.count(delimiter) for line in sample) + 2  # One to spare, to catch a row that is too long.
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    database.execute(
        f"""CREATE TABLE grid AS FROM read_csv({literal(str(scratch))}, {_DIALECT}, delim = {literal(delimiter)},
            auto_detect = false, header = false, columns = {{{columns}}}, new_line = '\\n',
            null_padding = true, nullstr = chr(1), parallel = false)"""
    )
    grid = Grid(database, request, text, delimiter, width)
    last, cells_of_last = max(grid.rows("ORDER BY rowid DESC LIMIT 1").items(), default=(0, []))
    if cells_of_last != [_END]:
        raise DataError("A quote in this row is never closed.", grid.span(last), "Close it.")
    grid.query(f"DELETE FROM grid WHERE rowid = {last}")
    return grid
