"""The table of a posterior, as numbers, as text and as HTML."""

import functools
import math
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sumrule.compiler.graph import Array
from sumrule.errors import did_you_mean
from sumrule.markup import html_display, html_table, printable
from sumrule.posterior.estimate import rounded
from sumrule.posterior.source import Source
from sumrule.posterior.sparklines import ASCII, BLOCKS, histograms, sparkline
from sumrule.posterior.variables import Variable

_HEADINGS = {"q5": "5%", "median": "50%", "q95": "95%", "mcse_mean": "mcse"}
_SHOWN = ("mean", "sd", "q5", "median", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat")
_FIRST_TO_GO = ("ess_tail", "median", "mcse_mean", "histogram", "ess_bulk")  # When the terminal is narrow.
_MOST_ROWS = 60
_FEWEST_ROWS_EACH = 4
_NARROWEST_NAME = 12

Table = Mapping[str, Array]


class _Line(NamedTuple):
    variable: Variable
    name: str
    cells: Mapping[str, str]


class Summary(Mapping[str, dict[str, float]]):
    """Statistics by element: ``summary["a[Hennepin]"]["mean"]``. What is undefined is NaN.

    Printing computes only the rows that it shows.
    """

    def __init__(self, source: Source, variables: Sequence[Variable], omissions: Sequence[str]) -> None:
        self._source, self._variables, self.omissions = source, variables, omissions
        self._title = source.explain().partition("\n")[0]
        self._notes = [*omissions, *str(source.diagnostics).split("\n")]
        self._tables: dict[int | None, dict[Variable, Table]] = {}

    def tables(self, first: int | None = None) -> dict[Variable, Table]:
        """For each variable, the statistics of at least its ``first`` elements, or else of all."""
        if first not in self._tables:
            found = self._source.tables([variable.name for variable in self._variables], first)
            self._tables[first] = dict(zip(self._variables, found, strict=True))
        return self._tables[first]

    @functools.cached_property
    def _places(self) -> dict[str, tuple[Variable, int]]:
        return {name: (v, position) for v in self._variables for position, name in enumerate(v.element_names())}

    def _row(self, variable: Variable, position: int, first: int | None = None) -> dict[str, float]:
        table = self.tables(first)[variable]
        return {key: float(values.flat[position]) for key, values in table.items() if key != "histogram"}

    def __getitem__(self, name: str) -> dict[str, float]:
        if name not in self._places:
            raise KeyError(f"The summary has no row {name!r}. {did_you_mean(str(name), self._places) or ''}".strip())
        return self._row(*self._places[name])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def to_frame(self) -> Any:
        """Every row, unrounded, as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame.from_dict(dict(self), orient="index")

    def cut(self, most_rows: float = _MOST_ROWS) -> int | None:
        """Long variables are cut to one length, the greatest at which the table fits. None if all are whole."""
        sizes = [variable.size for variable in self._variables]
        each = max(sizes, default=0)
        if sum(sizes) > most_rows:
            fitting = (n for n in range(int(most_rows), 0, -1) if sum(min(size, n) for size in sizes) <= most_rows)
            each = max(next(fitting, 0), _FEWEST_ROWS_EACH)
        return each if each < max(sizes, default=0) else None

    def _histograms(self, variable: Variable, first: int | None, count: int) -> list[str]:
        """A route that computes its quantiles supplies these too, and so need make no draws."""
        if not (count and self._source.shape[1]):
            return [""] * count
        if (codes := (table := self.tables(first)[variable]).get("histogram")) is None:
            codes = histograms(variable, self._source.drawn_law(variable.name, count), table, count)
        return list(map(sparkline, codes.flat[:count].tolist()))

    def _lines(self, most_rows: float, drawn: bool = True) -> Iterator[_Line]:
        first = self.cut(most_rows)
        for variable in self._variables:
            shown = variable.size if first is None or variable.size <= first else first - 1
            shapes = self._histograms(variable, first, shown) if drawn else [""] * shown
            for position, shape in enumerate(shapes):
                cells = _cells(self._row(variable, position, first)) | {"histogram": shape}
                yield _Line(variable, variable.element_name(position), cells)
            if shown < variable.size:
                yield _Line(variable, f"... {variable.size - shown:,} more of {variable.name}", {})

    def to_text(self, width: int | None = None, rows: int | None = _MOST_ROWS, encoding: str | None = None) -> str:
        """The table in ``width`` characters of an ``encoding``, by default the terminal's. ``rows=None`` shows all."""
        width = width or shutil.get_terminal_size((100, 24)).columns
        encoding = encoding or getattr(sys.stdout, "encoding", None) or "utf-8"

        def writable(text: str) -> str:
            return printable(text).encode(encoding, "backslashreplace").decode(encoding)

        body = list(self._lines(math.inf if rows is None else rows))
        header = {column: _HEADINGS.get(column, column) for column in _columns(body)}
        lines = [("", header), *((writable(line.name), line.cells) for line in body)]
        widths = {column: 2 + max(len(cells[column]) for _, cells in lines if cells) for column in header}
        longest = max(_width(name) for name, cells in lines if cells)
        for column in _FIRST_TO_GO:
            if min(longest, width // 3) + sum(widths.values()) > width:
                widths.pop(column, None)
        room = min(longest, max(width - sum(widths.values()), _NARROWEST_NAME))
        bars = {} if writable(BLOCKS) == BLOCKS else str.maketrans(BLOCKS, ASCII)
        table = [
            _fitted(name, room) + "".join(cells[column].rjust(n) for column, n in widths.items()).translate(bars)
            if cells
            else _fitted(name, width)
            for name, cells in lines
        ]
        title, *notes = (
            textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False)
            for text in map(writable, [self._title, *self._notes])
        )
        return "\n".join([title, *map(str.rstrip, table), *notes])

    def cells(self, most_rows: int, drawn: bool = True) -> tuple[list[str], dict[Variable, list[list[str]]]]:
        """The headings, and each variable's rows as rounded text. If ``drawn``, each ends in a histogram."""
        lines = list(self._lines(most_rows, drawn))
        columns, rows = _columns(lines), dict[Variable, list[list[str]]]()
        for variable, name, cells in lines:
            rows.setdefault(variable, []).append([name, *(cells.get(column, "") for column in columns)])
        return ["", *(_HEADINGS.get(column, column) for column in columns)], rows

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        headings, rows = self.cells(_MOST_ROWS)
        table = html_table(headings, (row for own in rows.values() for row in own))
        return html_display(self._title, table, self._notes)


def _columns(lines: Sequence[_Line]) -> list[str]:
    """Those that describe a sampler are left out if they are empty, as they are for computed answers."""
    filled = {column for line in lines for column, text in line.cells.items() if text not in ("", "-")}
    always = _SHOWN if not lines or "ess_bulk" in filled else _SHOWN[:5]
    return [column for column in (*_SHOWN, "histogram") if column in filled or column in always]


def _cells(row: Mapping[str, float]) -> dict[str, str]:
    error = row["mcse_mean"] if row["mcse_mean"] >= 0 else row["sd"] / 10
    # A heavy tail blurs the mean but not the quantiles, which are then rounded by their own spread.
    spread = (row["q95"] - row["q5"]) / 10
    cells = {column: rounded(row[column], min(error, spread or error)) for column in ("q5", "median", "q95")}
    cells |= {column: rounded(row[column], error) for column in ("mean", "sd", "mcse_mean")}
    cells |= {"ess_bulk": f"{row['ess_bulk']:.0f}", "ess_tail": f"{row['ess_tail']:.0f}"}
    cells["r_hat"] = "constant" if row["sd"] == 0 else f"{row['r_hat']:.2f}"
    return {column: "-" if math.isnan(row[column]) and text == "nan" else text for column, text in cells.items()}


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _fitted(name: str, room: int) -> str:
    """Padded to ``room`` columns, or cut in the middle, as both ends tell elements apart."""
    fitted, kept = name, min(len(name), room)
    while _width(fitted) > room:
        kept -= 1
        fitted = f"{name[: kept // 2]}~{name[len(name) - (kept + 1) // 2 :]}"
    return fitted + " " * (room - _width(fitted))
