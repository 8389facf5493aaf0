"""Cuts source into tokens, each with its place, and follows ``#include``."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sumrule.errors import ModelError, Span
from sumrule.frontend.stan.signatures.unbuilt import FEATURE_OF, refuse_if_unbuilt
from sumrule.frontend.stan.tree import MAX_DEPTH
from sumrule.frontend.stan.types import DECLARED_TYPES
from sumrule.limits import MOST_CHARACTERS, MOST_INCLUDES

# The terminals that stand for several words; the grammar spells out the others.
_CLASSES = {
    "TYPE": " ".join(DECLARED_TYPES),
    "BLOCK": "data transformed parameters model generated quantities",
    "MESSAGE": "print reject fatal_error",
    "ASSIGN": "<- += -= *= /= .*= ./=",
    "RELATION": "|| && == != <= >=",
    "SIGN": "+ -",
    "PRODUCT": r"* / % .* ./ \ %/%",
    "POWER": "^ .^",
    "COMPLEX": "complex complex_vector complex_row_vector complex_matrix",
}
TERMINAL_OF = {word: terminal for terminal, words in _CLASSES.items() for word in words.split()}

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
_TOKEN = re.compile(
    rf"""[ \t\f]*(?:
      (?P<NAME>[a-zA-Z][a-zA-Z0-9_]*)
    | (?P<newline>\n)
    | (?P<include>\#include\b[ \t]*(?:"[^"\n]*"|<[^>\n]*>|\S*))
    | (?P<comment>(?://|\#)[^\n]*|/\*(?s:.*?)\*/|\Z)
    | (?P<imaginary>(?:{_DIGITS}\.?|\.?{_DIGITS}|{_DIGITS}\.{_DIGITS})(?:{_EXPONENT})?i\b)
    | (?P<DECIMAL>{_DIGITS}\.(?:{_DIGITS})?(?:{_EXPONENT})?|\.?{_DIGITS}{_EXPONENT})
    | (?P<INTEGER>{_DIGITS})
    | (?P<DOT_DIGITS>\.{_DIGITS})
    | (?P<STRING>"[^"\n]*")
    | (?P<symbol>%/%|\.[*/]=?|\.\^|<-|\|\||&&|(?!/\*)[-+*/<>=!]=?|[][(){{}},;:?~|^%'\\])
    | (?P<stray>/\*|.)
    )""",
    re.VERBOSE,
)
_STRAY = {
    "/*": "This comment is never closed with '*/'.",
    '"': "This string is not closed on its line.",
    "&": "Stan has no '&'; logical and is '&&'.",
    "_": "A name must start with a letter, and '_' in a number must stand between digits.",
    ".": "Unexpected '.'; a name may hold only letters, digits and '_'.",
}


@dataclass(slots=True)
class Token:
    type: str  # The grammar's terminal.
    text: str
    span: Span


class Lexer:
    """Reads one program. ``terminals`` gives the terminal of every keyword and symbol."""

    def __init__(self, terminals: Mapping[str, str], include_paths: Sequence[Path]) -> None:
        self._terminals = terminals
        self._include_paths = include_paths
        self._including: list[Path] = []
        self._characters = self._includes = 0
        self._open: list[str] = []  # The brackets that are not yet closed.
        self._assigned = False  # Whether this statement is past the place for `<-`.
        self.source = ""  # The text that was last read to its end, with each `#include` replaced by its file.

    def tokens(self, code: str, file: str) -> Iterator[Token]:
        self._characters += len(code)
        if self._characters > MOST_CHARACTERS:
            message = f"The program, with what it includes, is longer than the limit of {MOST_CHARACTERS:,} characters."
            hint = "Pass numbers as data, and write statements that repeat as a loop."
            raise ModelError(message, Span(file, 1, text=""), hint)
        code = code.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        lines = code.split("\n")
        row = line_start = copied = 0
        source = ""
        for match in _TOKEN.finditer(code):
            kind = match.lastgroup or ""
            text = match[kind]
            if kind in ("newline", "comment"):
                if "\n" in text:
                    row += text.count("\n")
                    line_start = match.start(kind) + text.rindex("\n") + 1
                continue
            span = Span(file, row + 1, match.start(kind) - line_start + 1, lines[row])
            if kind == "NAME":
                kind = self._terminals.get(text, kind)
                if kind == "COMPLEX":
                    refuse_if_unbuilt(text, span)
                self._assigned |= kind == "RETURN"
                yield Token(kind, text, span)
            elif kind == "symbol":
                yield from self._symbol(text, span)
            elif kind == "include":
                yield from self._include(text.removeprefix("#include").strip(' \t"<>'), span)
                source, copied = f"{source}{code[copied : match.start(kind)]}{self.source}\n", match.end()
            elif kind == "imaginary":
                raise ModelError(f"'{text}' is valid Stan, but sumrule does not support {FEATURE_OF['complex']}.", span)
            elif kind == "stray":
                raise ModelError(_STRAY.get(text, f"The character {text!r} has no meaning in Stan."), span)
            else:
                yield Token(kind, text, span)
        self.source = source + code[copied:]

    def _symbol(self, text: str, span: Span) -> tuple[Token, ...]:
        terminal = self._terminals[text]
        if text in "([{":
            self._open.append(text)
            if len(self._open) > MAX_DEPTH:
                raise ModelError(f"Brackets are nested more than {MAX_DEPTH} deep.", span)
        elif text in ")]}":
            del self._open[-1:]
        elif text == ";":
            self._assigned = False
        elif text == "<-" and (self._assigned or self._open[-1:] != ["{"]):
            return Token("LESS", "<", span), Token("SIGN", "-", span._replace(column=span.column + 1))
        elif terminal == "ASSIGN" or text in "=~":
            self._assigned = True
        return (Token(terminal, text, span),)

    def _include(self, name: str, span: Span) -> Iterator[Token]:
        if not name:
            raise ModelError("'#include' needs the name of a file.", span)
        folders = dict.fromkeys([*self._include_paths, Path(span.file).parent])
        # RStan's packages name their files from the root of an include path, with a leading slash.
        places = [*(folder / name.lstrip("/") for folder in folders), *([Path(name)] if name.startswith("/") else [])]
        try:
            path = next((place.resolve() for place in places if place.is_file()), None)
            code = source_text(path) if path else ""
        except OSError as error:
            raise ModelError(f"The included file '{name}' cannot be read: {error.strerror}.", span) from None
        if path is None:
            searched = ", ".join(f"'{folder}'" for folder in folders)
            raise ModelError(
                f"The included file '{name}' is not in {searched}.", span, "Add its folder to the include paths."
            )
        if path in self._including:
            cycle = " -> ".join(file.name for file in [*self._including[self._including.index(path) :], path])
            raise ModelError(f"'{name}' includes itself: {cycle}.", span)
        if len(self._including) >= MAX_DEPTH:
            raise ModelError(f"Included files are nested more than {MAX_DEPTH} deep.", span)
        self._includes += 1
        if self._includes > MOST_INCLUDES:
            raise ModelError(f"The program includes files more than {MOST_INCLUDES:,} times.", span)
        self._including.append(path)
        yield from self.tokens(code, str(path))
        self._including.pop()


def source_text(path: Path) -> str:
    """A file in any Unicode encoding. In another, only the letters of comments and strings are lost."""
    with path.open("rb") as file:
        data = file.read(4 * (MOST_CHARACTERS + 2))  # Enough to be over the limit, in any encoding.
    return data.decode(json.detect_encoding(data), errors="replace")
