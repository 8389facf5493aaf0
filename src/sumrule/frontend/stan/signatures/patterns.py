"""The notation in which signatures are written, and how arguments are matched against it.

A signature is ``matrix, real|vector -> matrix``, and ``;`` parts those of one function.

- ``real[]`` and ``real[,]`` are arrays. ``real[*]`` has any number of dimensions, none included, and the same
  number wherever ``*`` appears in the signature; ``real[*+1]`` has one more.
- ``a|b`` is either, and ``ALIASES`` names the common choices.
- A letter of ``VARIABLES`` is one of its base types, the same throughout the signature. In a result, one that no
  argument has fixed is ``real``.
- ``data`` marks an argument that may not depend on parameters, and a last ``...`` stands for any further ones.
- A result may be a tuple: ``(matrix vector)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sumrule.frontend.stan.types import REAL, Type

VARIABLES = {
    "V": ("vector", "row_vector"),
    "M": ("vector", "row_vector", "matrix"),
    "R": ("real", "vector", "row_vector", "matrix"),
    "E": ("int", "real", "vector", "row_vector", "matrix", "tuple"),
}
ALIASES = {
    "T": "R[*]",
    "ints": "int|int[]",
    "reals": "real|real[]|vector|row_vector",
    "sequence": "real[]|vector|row_vector",
    "vectors": "vector|row_vector|vector[]|row_vector[]",
}


@dataclass(slots=True)
class Bindings:
    """What the letters and ``*`` of one signature stand for."""

    bases: dict[str, Type] = field(default_factory=dict)
    depth: int | None = None


class Pattern(NamedTuple):
    base: str
    depth: int
    starred: bool = False
    items: tuple[Type, ...] = ()

    def bind(self, argument: Type, bindings: Bindings) -> Type | None:
        """The type to which the argument is promoted, if it fits; only then are ``bindings`` extended."""
        spare = argument.depth - self.depth
        if spare < 0 or (bindings.depth not in (None, spare) if self.starred else spare):
            return None
        allowed = VARIABLES.get(self.base, (self.base,))
        element = REAL if argument.base == "int" and "int" not in allowed else argument.element
        if element.base not in allowed:
            return None
        if self.base in VARIABLES and bindings.bases.setdefault(self.base, element) != element:
            return None
        if self.starred:
            bindings.depth = spare
        return element.array(argument.depth)

    def fill(self, bindings: Bindings) -> Type:
        element = bindings.bases.get(self.base, REAL) if self.base in VARIABLES else Type(self.base, 0, self.items)
        return element.array(self.depth + ((bindings.depth or 0) if self.starred else 0))

    def __str__(self) -> str:
        if not self.starred:
            return str(Type(self.base, self.depth, self.items))
        return f"array[{',' * (self.depth - 1)}...] {self.base}" if self.depth else f"{self.base} (or arrays of it)"


class Match(NamedTuple):
    """A signature made concrete by the arguments of a call."""

    parameters: tuple[Type, ...]
    data_only: tuple[bool, ...]
    returns: Type
    bindings: Bindings


class Signature(NamedTuple):
    parameters: tuple[tuple[Pattern, ...], ...]  # The alternatives for each.
    data_only: tuple[bool, ...]
    variadic: bool
    returns: Pattern

    def match(self, arguments: Sequence[Type]) -> Match | None:
        """Fit the arguments, leaving aside those that ``...`` stands for."""
        spare = len(arguments) - len(self.parameters)
        if spare < 0 or (spare and not self.variadic):
            return None
        bindings = Bindings()
        parameters = []
        for argument, alternatives in zip(arguments, self.parameters, strict=False):
            for pattern in alternatives:
                if parameter := pattern.bind(argument, bindings):
                    parameters.append(parameter)
                    break
            else:
                return None
        return Match(tuple(parameters), self.data_only, self.returns.fill(bindings), bindings)

    def describe(self, *first: str) -> str:
        """The signature in Stan's own words, for a message, with the parameters ``first`` before its own."""
        words = [
            "data " * data_only + " | ".join(map(str, alternatives))
            for alternatives, data_only in zip(self.parameters, self.data_only, strict=True)
        ]
        letters = {pattern.base for alternatives in self.parameters for pattern in alternatives} & VARIABLES.keys()
        legend = "".join(f", where {letter} is {' | '.join(VARIABLES[letter])}" for letter in sorted(letters))
        return f"({', '.join([*first, *words, *['...'] * self.variadic])}) -> {self.returns}{legend}"


def parse_signatures(text: str) -> tuple[Signature, ...]:
    return tuple(_signature(part.strip()) for part in text.split(";"))


def _signature(text: str) -> Signature:
    left, result = text.split("->")
    words = left.strip().split(", ") if left else []
    fixed = [word for word in words if word != "..."]
    return Signature(
        tuple(_alternatives(word.removeprefix("data ")) for word in fixed),
        tuple(word.startswith("data ") for word in fixed),
        len(fixed) < len(words),
        _alternatives(result.strip())[0],
    )


def _alternatives(text: str) -> tuple[Pattern, ...]:
    return tuple(_pattern(word) for choice in text.split("|") for word in ALIASES.get(choice, choice).split("|"))


def _pattern(text: str) -> Pattern:
    if text.startswith("("):
        return Pattern("tuple", 0, items=tuple(_pattern(word).fill(Bindings()) for word in text[1:-1].split()))
    base, bracket, inside = text.removesuffix("]").partition("[")
    if inside.startswith("*"):
        return Pattern(base, int(inside[1:] or 0), starred=True)
    return Pattern(base, len(bracket + inside))
