"""R dump files: assignments of literal values, as ``dump``, ``stan_rdump`` and people write them. Nothing is run."""

import math
import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from sumrule.errors import DataError
from sumrule.files.request import Request
from sumrule.files.values import Value, from_cells, scalar

MOST_GENERATED_VALUES = 20_000_000  # A few characters, as in 1:1e12, must not be able to fill the memory.

_SPACE = re.compile(r"(?:\s+|#.*)*+")
_NAME = re.compile(r"""(?!\.\d)(?:[^\W\d]|\.)[\w.]*+|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*`""")
_NUMBER = re.compile(
    r"([+-]?)\s*((?:\d++\.?\d*+|\.\d+)(?:[eE][+-]?\d+)?|Inf(?:inity)?|inf(?:inity)?|NaN|nan)L?(?![\w.])"
)
_PLAIN_NUMBERS = re.compile(r"([-+\d.eELNAaInf,\s]++)\)")
_BARE_LIST = re.compile(r"(?=(structure\(\s*)?list\()")
_POINTER = re.compile(r"<pointer: [^>]*>")  # readr leaves one among a table's attributes.
_ESCAPE = re.compile(r"\\(?:[uU]\{(?P<braced>[\da-fA-F]{1,5})\}|u(?P<plain>[\da-fA-F]{4})|(?P<letter>.))")
_CONSTANTS = {"TRUE": True, "T": True, "FALSE": False, "F": False} | dict.fromkeys(
    ["NA", "NA_integer_", "NA_real_", "NA_character_"]
)


@dataclass
class _Vector:
    """R's values in R's column-major order. Without ``dims`` it is a bare literal, which is read as a scalar."""

    cells: list[Any] = field(default_factory=list)
    dims: tuple[int, ...] | None = None


_Members: TypeAlias = list[tuple[str, "_Vector | _Members"]]


def read_rdump(request: Request) -> dict[str, Value]:
    """The wanted variables of an R dump file. The members of a list or data frame count as variables."""
    variables = _flatten(_Parser(request).assignments())
    bound = request.bind([name for name, _ in variables])
    return {name: _value(name, variables[position][1]) for name, position in bound.items()}


def _flatten(members: _Members) -> list[tuple[str, _Vector]]:
    return [
        variable
        for name, member in members
        for variable in ([(name, member)] if isinstance(member, _Vector) else _flatten(member))
    ]


def _value(name: str, vector: _Vector) -> Value:
    if vector.dims is None:
        return scalar(name, vector.cells[0])
    cells = vector.cells
    if len(vector.dims) > 1:
        cells = np.array(cells, dtype=object).reshape(vector.dims, order="F").ravel().tolist()
    return from_cells(name, cells, vector.dims)


class _Parser:
    """Recursive descent over the text."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.text = request.text()
        self.position = 0
        self.generated = 0

    def assignments(self) -> _Members:
        if self.match(_BARE_LIST):
            return self.bare_list()
        members: _Members = []
        while self.skip_space() < len(self.text):
            name = self.match(_NAME)
            if not name or not (self.take("<-") or self.take("=")):
                raise self.error("Expected an assignment, as in y <- c(1, 2).")
            value = self.expression()
            if isinstance(value, list) and not all(member for member, _ in _flatten(value)):
                raise self.error("Each member of a list needs a name.", name.start())
            members.append((_unquote(name[0]), value))
            self.take(";")
        return members

    def bare_list(self) -> _Members:
        """What ``dput`` writes of a list or a data frame."""
        if (mark := self.text.find(".Data")) >= 0:
            hint = "If it is in R's column-major order, assign the list to a name. If not, save the data as JSON."
            raise self.error("This looks like data for BUGS, whose arrays are in row-major order.", mark, hint)
        value = self.expression()
        if self.skip_space() < len(self.text) or not isinstance(value, list):
            raise self.error("Expected one list of named values.")
        return value

    def expression(self) -> "_Vector | _Members":
        start = self.skip_space()
        if number := self.match(_NUMBER):
            return self.range(_number(number), start) if self.take(":") else _Vector([_number(number)])
        if self.match(_POINTER):
            return _Vector([], (0,))
        token = self.match(_NAME)
        if not token:
            raise self.error("Expected a value.")
        word = token[0]
        if word[0] in "\"'":
            return _Vector([_unquote(word)])
        if word in _CONSTANTS:
            return _Vector([_CONSTANTS[word]])
        if word == "NULL":
            return _Vector([], (0,))
        if self.take("("):
            match word:
                case "c":
                    return self.combine(start)
                case "structure":
                    return self.structure(start)
                case "list":
                    return self.arguments()
                case "integer" | "double" | "numeric" | "logical" | "character":
                    return self.zeros(start)
        raise self.error(
            f"'{word}' is R code, which a dump file cannot hold.",
            start,
            "Run the code in R and save its results with dump() or cmdstanr::write_stan_json().",
        )

    def arguments(self) -> _Members:
        """What follows a call's opening bracket. An argument without a name has the name ''."""
        arguments: _Members = []
        while not self.take(")"):
            if arguments and not self.take(","):
                raise self.error("Expected ',' or ')'.")
            start = self.position
            name = self.match(_NAME)
            if not (name and self.take("=")):
                name, self.position = None, start
            arguments.append((_unquote(name[0]) if name else "", self.expression()))
        return arguments

    def combine(self, start: int) -> _Vector:
        cells = self.plain_numbers()
        if cells is None:
            cells = [cell for _, part in self.arguments() for cell in self.cells(part, start)]
        return _Vector(cells, (len(cells),))

    def plain_numbers(self) -> list[Any] | None:
        """The rest of ``c(...)`` in one step if it is only numbers, as the bulk of a large file is."""
        run = _PLAIN_NUMBERS.match(self.text, self.position)
        if not run:
            return None
        convert = float if any(mark in run[1] for mark in ".eENn") else int
        try:
            cells = list(map(convert, (run[1] + ",").replace("L,", ",").replace("NA", "NaN").split(",")[:-1]))
        except ValueError:
            return None  # Reading one value at a time finds the place.
        self.position = run.end()
        return cells

    def range(self, first: float, start: int) -> _Vector:
        end = self.match(_NUMBER)
        if not end or not isinstance(first, int) or not isinstance(last := _number(end), int):
            raise self.error("A range needs a whole number at each end.", start)
        size = self.reserve(abs(last - first) + 1, start)
        step = 1 if last >= first else -1
        return _Vector(list(range(first, last + step, step)), (size,))

    def zeros(self, start: int) -> _Vector:
        size = self.reserve(sum(sum(self.sizes(part, start)) for _, part in self.arguments()), start)
        return _Vector([0] * size, (size,))

    def structure(self, start: int) -> "_Vector | _Members":
        attributes = {name.lstrip(".").lower(): value for name, value in self.arguments()}
        content = attributes.get("", attributes.get("data"))
        if content is None:
            raise self.error("structure() has no values.", start)
        if isinstance(content, list):
            if names := attributes.get("names"):
                return [(str(name), value) for name, (_, value) in zip(self.cells(names, start), content, strict=False)]
            return content
        if "factor" in self.cells(attributes.get("class", _Vector()), start):
            levels = self.cells(attributes.get("levels", attributes.get("label", _Vector())), start)
            content.cells = list(map(dict(enumerate(levels, start=1)).get, content.cells))
        if "dim" in attributes:
            content.dims = self.sizes(attributes["dim"], start)
            if not 0 < len(content.dims) <= 32 or math.prod(content.dims) != len(content.cells):
                raise self.error(f"{len(content.cells)} values do not fill the dimensions {content.dims}.", start)
            self.reserve(math.prod(filter(None, content.dims)) if 0 in content.dims else 0, start)
        return content

    def cells(self, value: "_Vector | _Members", start: int) -> list[Any]:
        if isinstance(value, list):
            raise self.error("Expected a vector here, not a list.", start)
        return value.cells

    def sizes(self, value: "_Vector | _Members", start: int) -> tuple[int, ...]:
        cells = self.cells(value, start)
        if not all(type(cell) in (int, float) and cell >= 0 and cell % 1 == 0 for cell in cells):
            raise self.error("Sizes must be whole numbers, 0 or more.", start)
        return tuple(map(int, cells))

    def reserve(self, size: int, start: int) -> int:
        self.generated += size
        if self.generated > MOST_GENERATED_VALUES:
            raise self.error(f"Ranges and sizes in one file may stand for {MOST_GENERATED_VALUES:,} values.", start)
        return size

    def skip_space(self) -> int:
        if space := _SPACE.match(self.text, self.position):
            self.position = space.end()
        return self.position

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.skip_space())
        if found:
            self.position = found.end()
        return found

    def take(self, mark: str) -> bool:
        found = self.text.startswith(mark, self.skip_space())
        if found:
            self.position += len(mark)
        return found

    def error(self, message: str, position: int | None = None, hint: str | None = None) -> DataError:
        position = self.position if position is None else position
        line = self.text.count("\n", 0, position) + 1
        column = position - self.text.rfind("\n", 0, position)
        return DataError(message, self.request.span(self.text, line, column), hint)


def _number(token: re.Match[str]) -> float:
    text = token[1] + token[2]
    value = float(text)
    if not value.is_integer():
        return value
    return int(text) if token[2].isdecimal() and len(text) < 20 else int(value)


def _unquote(token: str) -> str:
    return _ESCAPE.sub(_unescape, token[1:-1]) if token[0] in "\"'`" else token


def _unescape(escape: re.Match[str]) -> str:
    if letter := escape["letter"]:
        return {"n": "\n", "t": "\t", "r": "\r"}.get(letter, letter)
    return chr(int(escape["braced"] or escape["plain"], 16))
