"""Excel workbooks. A sheet is read as the CSV file that it would be saved as, so one set of rules serves both."""

import csv
import io
import zlib
from dataclasses import replace
from typing import Any, TypeAlias
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from sumrule.errors import DataError
from sumrule.files.delimited import read_table
from sumrule.files.layout import SAMPLE_LINES, count_matches
from sumrule.files.request import Request
from sumrule.files.values import Value

_Rows: TypeAlias = list[list[str]]


def read_workbook(request: Request) -> dict[str, Value]:
    """The wanted columns of the first sheet that names the most of them."""
    try:
        import openpyxl
    except ImportError:
        raise DataError(
            f"Reading {request.path} needs the package openpyxl.",
            hint="Run `pip install openpyxl`, or save the sheet as CSV.",
        ) from None
    try:
        with request.path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            openings = {sheet: rows for sheet in book.worksheets if (rows := _rows(request, sheet, SAMPLE_LINES))}
            if not openings:
                raise DataError(f"{request.path} is empty.")
            best = max(openings, key=lambda sheet: max(count_matches(request, row) for row in openings[sheet]))
            rows = _rows(request, best)
    except (BadZipFile, EOFError, KeyError, ParseError, RuntimeError, TypeError, ValueError, zlib.error) as error:
        raise DataError(f"Cannot read {request.path} as a workbook: {error}.") from None

    text, width = io.StringIO(), max(map(len, rows))
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return read_table(replace(request, delimiter=","), text.getvalue())


def _rows(request: Request, sheet: Any, limit: int | None = None) -> _Rows:
    sheet.reset_dimensions()  # Some programs record a size that is too small.
    cells = sheet.iter_rows(max_row=limit, values_only=True)
    rows = [[_cell_text(cell, request.decimal or ".") for cell in row] for row in cells]
    while rows and not any(rows[-1]):
        rows.pop()
    return rows


def _cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).replace(".", decimal)
    return "" if cell is None else str(cell).removesuffix(" 00:00:00")
