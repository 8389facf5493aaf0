"""The errors that users meet. Each gives the place, the name, the value and the way out."""

import difflib
import linecache
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Span(NamedTuple):
    """A place in the user's source. Lines and columns count from 1; column 0 means the whole line."""

    file: str
    line: int
    column: int = 0
    text: str | None = None  # The line itself, for source that is not in a file.

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line) if self.text is None else self.text
        lines = [f"  at {self.file}, line {self.line}" + (f", column {self.column}" if self.column else "")]
        if text.strip():
            lines.append(f"    {text.strip().expandtabs(1)}")
            if self.column:
                indent = len(text) - len(text.lstrip())
                lines.append(" " * (3 + self.column - indent) + "^")
        return "\n".join(lines)


class SumruleError(Exception):
    """Base of every error that sumrule raises on purpose.

    >>> try:
    ...     sr.Normal(0, -1).mean()
    ... except sr.SumruleError as error:
    ...     print(type(error).__name__)
    ModelError
    """

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        return "\n".join(str(part) for part in (self.message, self.span, self.hint) if part)


class ModelError(SumruleError):
    """The model's code is at fault.

    >>> try:
    ...     sr.from_stan(code="model { mu ~ normal(0, 1); }")
    ... except sr.ModelError as error:
    ...     print(type(error).__name__)
    ModelError
    """


class DataError(SumruleError):
    """The values given to the model are at fault.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> try:
    ...     coin([1, 0, 2])
    ... except sr.DataError as error:
    ...     print(type(error).__name__)
    DataError
    """


class InferenceError(SumruleError):
    """A method cannot serve this model.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> try:
    ...     sr.infer(coin([1, 0]), method="guess")
    ... except sr.InferenceError as error:
    ...     print(type(error).__name__)
    InferenceError
    """


class SumruleWarning(UserWarning):
    """A result was produced, but should not be trusted as it stands.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", sr.SumruleWarning)  # Failed diagnostics raise in this block.
    """


def element(name: str, index: Sequence[object], origin: int = 0) -> str:
    """Name one element, counting from ``origin``: Python's 0 or Stan's 1.

    >>> element("y", (2, 0), origin=1)
    'y[3, 1]'
    """
    parts = [str(i if isinstance(i, str) else int(str(i)) + origin) for i in index]
    return f"{name}[{', '.join(parts)}]" if parts else name


def unit_hint(value: object) -> str | None:
    """A hint for text that would be a number but for its unit.

    >>> unit_hint("61.5 kg")
    "Remove the unit 'kg' from the values, and leave only the numbers."
    """
    number = r"[-+]?\d[\d.,]*"
    found = (
        re.fullmatch(rf"{number}\s*([^\d\s.,]{{1,12}})|-?([$€£¥₹])\s*{number}", value)
        if isinstance(value, str)
        else None
    )
    return f"Remove the unit {found[1] or found[2]!r} from the values, and leave only the numbers." if found else None


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """A hint that names the nearest known name, if one is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else None
