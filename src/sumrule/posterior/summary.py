"""The table of a posterior, as numbers, as text and as HTML."""

import functools
import math
import shutil
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sumrule.compiler.graph import Array
from sumrule.errors import did_you_mean
from sumrule.posterior.estimate import rounded
from sumrule.posterior.variables import Variable

_HEADINGS = {"q5": "5%", "median": "50%", "q95": "95%", "mcse_mean": "mcse"}
_SHOWN = ("mean", "sd", "q5", "median", "q95", "mcse_mean", "ess_bulk", "ess_tail", "r_hat")
_FIRST_TO_GO = ("ess_tail", "median", "mcse_mean", "ess_bulk")  # When the terminal is narrow.
_MOST_ROWS = 60
_FEWEST_ROWS_EACH = 4
_NARROWEST_NAME = 12

Table = Mapping[str, Array]
Tabulate = Callable[[Sequence[str], int | None], Sequence[Table]]  # As ``Source.tables``.


class _Line(NamedTuple):
    name: str
    cells: Mapping[str, str]


class Summary(Mapping[str, dict[str, float]]):
    """Statistics by element: ``summary["a[Hennepin]"]["mean"]``. What is undefined is NaN.

    Printing computes only the rows that it shows.
    """

    def __init__(self, variables: Sequence[Variable], tabulate: Tabulate, title: str, notes: Sequence[str]) -> None:
        self._variables, self._title, self._notes = variables, title, notes
        names = [variable.name for variable in variables]
        self._tables = functools.cache(lambda first: dict(zip(variables, tabulate(names, first), strict=True)))

    @functools.cached_property
    def _places(self) -> dict[str, tuple[Variable, int]]:
        return {name: (v, position) for v in self._variables for position, name in enumerate(v.element_names())}

    def _row(self, variable: Variable, position: int, first: int | None = None) -> dict[str, float]:
        return {statistic: float(values.flat[position]) for statistic, values in self._tables(first)[variable].items()}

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

    def _lines(self, most_rows: float) -> Iterator[_Line]:
        first = self.cut(most_rows)
        for variable in self._variables:
            shown = variable.size if first is None or variable.size <= first else first - 1
            for position in range(shown):
                yield _Line(_printable(variable.element_name(position)), _cells(self._row(variable, position, first)))
            if shown < variable.size:
                yield _Line(f"... {variable.size - shown:,} more of {_printable(variable.name)}", {})

    def to_text(self, width: int | None = None, rows: int | None = _MOST_ROWS) -> str:
        """The table in ``width`` characters, by default the terminal's. ``rows=None`` shows every row."""
        width = width or shutil.get_terminal_size((100, 24)).columns
        header = _Line("", {column: _HEADINGS.get(column, column) for column in _SHOWN})
        lines = [header, *self._lines(math.inf if rows is None else rows)]
        full = [line for line in lines if line.cells]
        widths = {column: 2 + max(len(line.cells[column]) for line in full) for column in _columns(lines[1:])}
        longest = max(_width(line.name) for line in full)
        for column in _FIRST_TO_GO:
            if min(longest, width // 3) + sum(widths.values()) > width:
                widths.pop(column, None)
        room = min(longest, max(width - sum(widths.values()), _NARROWEST_NAME))
        table = [
            _fitted(name, room) + "".join(cells[column].rjust(n) for column, n in widths.items()) if cells else name
            for name, cells in lines
        ]
        title, *notes = (
            textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False)
            for text in map(_printable, [self._title, *self._notes])
        )
        return "\n".join([title, *table, *notes])

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from html import escape

        lines = list(self._lines(_MOST_ROWS))
        columns = _columns(lines)
        head = "".join(f"<th>{_HEADINGS.get(column, column)}</th>" for column in columns)
        body = "".join(
            f'<tr><th style="text-align: left">{escape(name)}</th>'
            + "".join(f"<td>{cells.get(column, '')}</td>" for column in columns)
            + "</tr>"
            for name, cells in lines
        )
        table = f"<table><thead><tr><th></th>{head}</tr></thead><tbody>{body}</tbody></table>"
        return f"<div><p>{escape(self._title)}</p>{table}<p>{'<br>'.join(map(escape, self._notes))}</p></div>"


def _columns(lines: Sequence[_Line]) -> list[str]:
    """Those that describe a sampler are left out if they are empty, as they are for computed answers."""
    if not lines or any(line.cells.get("ess_bulk", "-") != "-" for line in lines):
        return list(_SHOWN)
    filled = {column for line in lines for column, text in line.cells.items() if text != "-"}
    return [column for column in _SHOWN if column in filled or column in _SHOWN[:5]]


def _cells(row: Mapping[str, float]) -> dict[str, str]:
    error = row["mcse_mean"] if row["mcse_mean"] >= 0 else row["sd"] / 10
    # A heavy tail blurs the mean but not the quantiles, which are then rounded by their own spread.
    spread = (row["q95"] - row["q5"]) / 10
    cells = {column: rounded(row[column], min(error, spread or error)) for column in ("q5", "median", "q95")}
    cells |= {column: rounded(row[column], error) for column in ("mean", "sd", "mcse_mean")}
    cells |= {"ess_bulk": f"{row['ess_bulk']:.0f}", "ess_tail": f"{row['ess_tail']:.0f}"}
    cells["r_hat"] = "constant" if row["sd"] == 0 else f"{row['r_hat']:.2f}"
    return {column: "-" if math.isnan(row[column]) and text == "nan" else text for column, text in cells.items()}


def _printable(text: str) -> str:
    """Labels come from data, and must not move the terminal's cursor."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _fitted(name: str, room: int) -> str:
    """Padded to ``room`` columns, or cut in the middle, as both ends tell elements apart."""
    fitted, kept = name, min(len(name), room)
    while _width(fitted) > room:
        kept -= 1
        fitted = f"{name[: kept // 2]}~{name[len(name) - (kept + 1) // 2 :]}"
    return fitted + " " * (room - _width(fitted))
