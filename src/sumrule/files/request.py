"""What the caller asked of a data file: its text, and which of its names serve which arguments."""

import gzip
import json
import re
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sumrule.errors import DataError, Span, did_you_mean
from sumrule.limits import memory

_MOST_NAMES_SHOWN = 20
_LONGEST_EXCERPT = 200
_GROWTH_AS_READ = 8  # Bytes of memory that a byte of text comes to need.
_DOS_END = "\x1a"


class EncodingError(DataError):
    """A file holds bytes that are not text in the encoding that was tried."""


@dataclass(frozen=True)
class Request:
    """The arguments of ``read_data``."""

    path: Path
    wanted: Sequence[str] | None
    required: Sequence[str]
    delimiter: str | None
    decimal: str | None
    encoding: str | None

    @property
    def suffix(self) -> str:
        """The one that names the format."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def _bytes(self) -> bytes:
        if self.path.suffix.lower() != ".gz":
            return self.path.read_bytes()
        most = memory() // _GROWTH_AS_READ
        try:
            with gzip.open(self.path) as file:
                data = bytearray()
                while len(data) <= most and (block := file.read(2**24)):
                    data += block
        except (EOFError, zlib.error) as error:
            raise DataError(f"Cannot read {self.path}: {error}.") from None
        if len(data) > most:
            raise DataError(f"{self.path} unpacks to more than memory can hold.")
        return bytes(data)

    def text(self, errors: str = "strict") -> str:
        """The file's text, with Unix line ends. ``errors`` is as for ``bytes.decode``."""
        data = self._bytes()
        encoding = self.encoding or json.detect_encoding(data)  # Tells the Unicode encodings apart, for any text.
        try:
            text = data.decode(encoding, errors)
        except LookupError:
            raise DataError(f"There is no encoding '{encoding}'.", hint="Try utf-8, cp1252 or latin-1.") from None
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, errors="replace")
            raise EncodingError(
                f"{self.path} is not {encoding} text: it holds the byte {error.object[error.start]:#x}.",
                Span(str(self.path), before.count("\n") + 1, text=""),
                "Save it as UTF-8, or set the option encoding (cp1252 for Western European Windows).",
            ) from None
        text = text.removeprefix("\ufeff").removesuffix(_DOS_END).replace("\r\n", "\n").replace("\r", "\n")
        if not text or text.isspace():
            raise DataError(f"{self.path} is empty.")
        return text

    def span(self, text: str, line: int, column: int = 0) -> Span:
        """A place in ``text``. Lines too long to read, which data files often have, are not shown."""
        excerpt = text.split("\n", line)[line - 1]
        return Span(str(self.path), line, column, excerpt if len(excerpt) <= _LONGEST_EXCERPT else "")

    def bind(self, names: Sequence[str]) -> dict[str, int]:
        """The position among ``names`` of each wanted name that is there.

        A name spelt exactly serves that argument alone, so that ``n`` and ``N`` can both be given.
        """
        names = [name.strip() for name in names]
        wanted = dict.fromkeys(filter(None, names) if self.wanted is None else self.wanted)
        exact: dict[str, list[int]] = {}
        loose: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            if name in wanted:
                exact.setdefault(name, []).append(position)
            elif name:
                loose.setdefault(loose_spelling(name), []).append(position)

        served: dict[int, str] = {}
        for argument in wanted:
            positions = exact.get(argument) or loose.get(loose_spelling(argument), [])
            if len(positions) > 1:
                raise DataError(
                    f"{self.path} gives '{argument}' more than once: {_listed([names[p] for p in positions])}.",
                    hint="Rename or remove all but one.",
                )
            if positions and served.setdefault(positions[0], argument) != argument:
                raise DataError(
                    f"'{names[positions[0]]}' in {self.path} could be '{served[positions[0]]}' or '{argument}'.",
                    hint="Spell it as the model does.",
                )
        bound = {argument: position for position, argument in served.items()}
        for argument in self.required:
            if argument not in bound:
                raise self.lacks([argument], names, did_you_mean(argument, names))
        return bound

    def lacks(self, arguments: Sequence[str], names: Sequence[str], hint: str | None) -> DataError:
        """The error for a file that has ``names`` but none of ``arguments``."""
        missing = _listed(arguments, " or ")
        return DataError(f"{self.path} has no {missing}. It has {_listed(names) or 'no names'}.", hint=hint)


def loose_spelling(name: str) -> str:
    """A name without its letter case and the marks between its words: 'Log Radon' and 'log.radon' are 'log_radon'."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _listed(names: Sequence[str], separator: str = ", ") -> str:
    shown = separator.join(repr(name) for name in names[:_MOST_NAMES_SHOWN] if name)
    return shown + (" and more" if len(names) > _MOST_NAMES_SHOWN else "")
