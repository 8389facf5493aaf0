"""What the checker knows at one place in a program: the names in sight, the block and the enclosing function."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from sumrule.errors import ModelError, Span, did_you_mean
from sumrule.frontend.stan.signatures import BUILT_INS
from sumrule.frontend.stan.tree import MAX_DEPTH, Function
from sumrule.frontend.stan.types import Type

# Beside the grammar's keywords. Older programs use lower, upper, offset, multiplier and jacobian as names.
_RESERVED = {"auto", "export", "extern", "false", "repeat", "static", "struct", "target", "then", "true", "typedef"}
_RESERVED |= {"until", "var"}
_DIFFERENTIATED_BLOCKS = ("functions", "parameters", "transformed parameters", "model")


class Symbol(NamedTuple):
    span: Span
    type: Type
    block: str
    data_only: bool
    read_only: str  # What it is, if that forbids assignment everywhere.


@dataclass(slots=True)
class Scope:
    functions: dict[str, list[Function]] = field(default_factory=dict)  # The overloads of each name.
    adjusting: set[str] = field(default_factory=set)  # The user's functions that may add to the Jacobian.
    variables: dict[str, Symbol] = field(default_factory=dict)
    block: str = "functions"
    function: Function | None = None
    loops: int = 0
    depth: int = 0
    in_outer_size: bool = False  # Within a size of a block's own variable, which the data must fix.

    @property
    def differentiated(self) -> bool:
        """Whether reals carry derivatives in this block."""
        return self.block in _DIFFERENTIATED_BLOCKS

    def within_function(self, *suffixes: str) -> bool:
        return self.function is not None and self.function.name.endswith(suffixes)

    def descend(self, span: Span) -> None:
        """Go one level into the tree; the caller lowers ``depth`` on the way out."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ModelError(
                f"This is nested, or chains operators, more than {MAX_DEPTH} deep.",
                span,
                "Break it up, with variables for its parts.",
            )

    @contextmanager
    def nested(self, *, loop: bool = False) -> Iterator[None]:
        """Forget afterwards the variables that are declared inside."""
        outer = len(self.variables)
        self.loops += loop
        yield
        self.loops -= loop
        while len(self.variables) > outer:
            self.variables.popitem()

    def declare(self, name: str, declared: Type, span: Span, *, data_only: bool = False, read_only: str = "") -> None:
        refuse_if_reserved(name, span)
        if name in self.variables:
            raise ModelError(
                f"'{name}' is already declared, on line {self.variables[name].span.line}.",
                span,
                "Stan lets no variable hide another: rename one of them.",
            )
        if name.endswith(("_lupdf", "_lupmf")):
            raise ModelError(f"'{name}' cannot name a variable: its ending is kept for densities.", span)
        data_only |= declared.is_discrete or not self.differentiated
        self.variables[name] = Symbol(span, declared, self.block, data_only, read_only)

    def look_up(self, name: str, span: Span) -> Symbol:
        if name in self.variables:
            return self.variables[name]
        if name in self.functions:
            raise ModelError(f"'{name}' is a function, not a value.", span, f"To call it, write '{name}(...)'.")
        if name in ("target", "lp__"):
            raise ModelError(f"'{name}' is not a variable.", span, "Read it with 'target()'; add with 'target +='.")
        hint = did_you_mean(name, self.variables) or "Declare it before it is used, in this block or an earlier one."
        if name in BUILT_INS:
            hint += f" To call the function, write '{name}(...)'."
        raise ModelError(f"'{name}' is not declared here.", span, hint)


def refuse_if_reserved(name: str, span: Span) -> None:
    if name in _RESERVED:
        raise ModelError(f"'{name}' is a reserved word, and cannot be a name.", span)
    if name.endswith("__"):
        raise ModelError(f"'{name}' cannot be a name: those that end in '__' are reserved.", span)
