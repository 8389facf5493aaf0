"""The syntax tree of a Stan program.

The parser builds it bare, and the checker rebuilds it with everything resolved. What is said here holds of the
checked tree. Nodes compare and hash by identity, and one node may appear in several places.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field

from sumrule.errors import Span
from sumrule.frontend.stan.types import VOID, Type

MAX_DEPTH = 200  # Of statements and expressions together, so that a pass over the tree may recurse.


@dataclass(slots=True, eq=False)
class Expression:
    span: Span
    _: KW_ONLY
    type: Type = VOID
    # Stan's `data`: the value carries no derivative. It may still vary with the parameters, since every
    # integer (`theta > 0`) and everything in generated quantities counts.
    data_only: bool = True


@dataclass(slots=True, eq=False)
class Literal(Expression):
    value: int | float


@dataclass(slots=True, eq=False)
class Variable(Expression):
    """Stan allows no shadowing, so the name identifies the variable within its scope."""

    name: str


@dataclass(slots=True, eq=False)
class Promote(Expression):
    """``value`` with integers turned to reals wherever ``type`` says so: a scalar, an array or a tuple."""

    value: Expression


@dataclass(slots=True, eq=False)
class Call(Expression):
    """A built-in function or an operator, under its current name; the arguments match a signature exactly.

    ``divide`` and ``elt_divide`` of two integers round towards zero. ``target()`` is a call too.
    """

    name: str
    arguments: list[Expression]
    notation: str = ""  # The operator's symbol, or "|" or "~", if it was written with one.
    unnormalised: bool = False  # Written with `~`, `_lupdf` or `_lupmf`; `name` ends in `_lpdf` or `_lpmf`.


@dataclass(slots=True, eq=False)
class UserCall(Expression):
    function: "Function"
    arguments: list[Expression]
    unnormalised: bool = False


@dataclass(slots=True, eq=False)
class FunctionReference(Expression):
    """The first argument of a higher-order built-in."""

    function: "Function"
    unnormalised: bool = False


@dataclass(slots=True, eq=False)
class Logical(Expression):
    """``&&`` or ``||`` of two integers: 0 or 1. ``right`` is evaluated only if it is needed."""

    operator: str
    left: Expression
    right: Expression


@dataclass(slots=True, eq=False)
class Conditional(Expression):
    """``condition ? then : otherwise``. Only the chosen branch is evaluated."""

    condition: Expression
    then: Expression
    otherwise: Expression


@dataclass(slots=True, eq=False)
class Slice:
    """``lower:upper`` as an index, both included; a missing end is the container's own."""

    span: Span
    lower: Expression | None
    upper: Expression | None


@dataclass(slots=True, eq=False)
class Indexed(Expression):
    """``value[indices]``. An int drops its axis; an array of ints or a slice keeps it.

    ``a[i][j]`` is ``a[i, j]`` whenever ``i`` is an int, so the target of an assignment never nests these.
    """

    value: Expression
    indices: list[Expression | Slice]


@dataclass(slots=True, eq=False)
class TupleItem(Expression):
    value: Expression
    position: int  # From 0: `pair.1` has position 0.


@dataclass(slots=True, eq=False)
class ArrayLiteral(Expression):
    """``{a, b}``: at least one item, all of one type."""

    items: list[Expression]


@dataclass(slots=True, eq=False)
class RowLiteral(Expression):
    """``[a, b]``: a row vector of reals (perhaps of none), or a matrix of row vectors."""

    items: list[Expression]


@dataclass(slots=True, eq=False)
class TupleLiteral(Expression):
    items: list[Expression]


@dataclass(slots=True, eq=False)
class SizedType:
    """A type as declared. A bound, offset or multiplier is a scalar or has the whole variable's type."""

    span: Span
    type: Type
    keyword: str  # As written under any array: real, vector, simplex, cholesky_factor_cov, tuple ...
    array_sizes: list[Expression]
    sizes: list[Expression]  # One for any vector and two for any matrix, square ones included.
    constraints: dict[str, Expression] = field(default_factory=dict)  # lower, upper; or offset, multiplier.
    items: list["SizedType"] = field(default_factory=list)  # Of a tuple.


@dataclass(slots=True, eq=False)
class Statement:
    span: Span


@dataclass(slots=True, eq=False)
class Declaration(Statement):
    name: str
    sized_type: SizedType
    value: Expression | None


@dataclass(slots=True, eq=False)
class Assign(Statement):
    """``target`` is a variable under any indices and tuple items, or a ``TupleLiteral`` of targets to unpack into.

    ``value`` has the target's type. ``x += y`` has ``operator`` "+" and the whole ``add(x, y)`` as its value.
    """

    target: Expression
    value: Expression
    operator: str = ""


@dataclass(slots=True, eq=False)
class Increment(Statement):
    """``target += value`` or ``jacobian += value``. The value is real or a container of reals, to be summed."""

    value: Expression
    jacobian: bool = False


@dataclass(slots=True, eq=False)
class Truncation:
    """``T[lower, upper]``, with the calls that give the log of the mass that is kept.

    That is ``at_lower`` (an ``_lccdf``) or ``at_upper`` (an ``_lcdf``) if there is one bound, and
    ``log_diff_exp(at_upper, at_lower)`` (both ``_lcdf``) if there are two. A discrete ``at_lower`` is taken at
    ``lower - 1``. The mass counts once for each element of a vectorised statement.
    """

    span: Span
    lower: Expression | None
    upper: Expression | None
    at_lower: Call | UserCall | None = None
    at_upper: Call | UserCall | None = None


@dataclass(slots=True, eq=False)
class Tilde(Statement):
    """``y ~ family(...)``: ``density`` calls the ``_lpdf`` or ``_lpmf``, with ``y`` as its first argument."""

    density: Call | UserCall
    truncation: Truncation | None


@dataclass(slots=True, eq=False)
class CallStatement(Statement):
    """A call of a void function."""

    call: Call | UserCall


@dataclass(slots=True, eq=False)
class Message(Statement):
    kind: str  # print, reject or fatal_error.
    parts: list[Expression | str]


@dataclass(slots=True, eq=False)
class Block(Statement):
    """Braces, or a ``profile``. Like the body of a branch or a loop, it is a scope."""

    body: list[Statement]


@dataclass(slots=True, eq=False)
class If(Statement):
    condition: Expression
    then: list[Statement]
    otherwise: list[Statement]


@dataclass(slots=True, eq=False)
class While(Statement):
    condition: Expression
    body: list[Statement]


@dataclass(slots=True, eq=False)
class For(Statement):
    """``for (variable in lower:upper)``, both included."""

    variable: str
    lower: Expression
    upper: Expression
    body: list[Statement]


@dataclass(slots=True, eq=False)
class ForEach(Statement):
    """Over the first axis of an array, or over the reals of a vector or (column by column) of a matrix."""

    variable: str
    container: Expression
    body: list[Statement]


@dataclass(slots=True, eq=False)
class Break(Statement):
    pass


@dataclass(slots=True, eq=False)
class Continue(Statement):
    pass


@dataclass(slots=True, eq=False)
class Return(Statement):
    value: Expression | None


@dataclass(slots=True, eq=False)
class Parameter:
    span: Span
    name: str
    type: Type
    data_only: bool


@dataclass(slots=True, eq=False)
class Function:
    """One overload of a user's function."""

    span: Span
    name: str
    parameters: list[Parameter]
    returns: Type
    body: list[Statement] = field(repr=False)
    defined: bool = True  # False for a forward declaration; the checker drops those.


@dataclass(slots=True, eq=False)
class Program:
    """A block that was left out is empty. A block's own variables are the declarations directly in its list."""

    functions: list[Function] = field(default_factory=list)
    data: list[Declaration] = field(default_factory=list)
    transformed_data: list[Statement] = field(default_factory=list)
    parameters: list[Declaration] = field(default_factory=list)
    transformed_parameters: list[Statement] = field(default_factory=list)
    model: list[Statement] = field(default_factory=list)
    generated_quantities: list[Statement] = field(default_factory=list)
    source: str = field(default="", compare=False, repr=False)  # Its text, with the included files in place.


Node = Expression | Slice | SizedType | Truncation | Statement


def walk(root: Node) -> Iterator[Node]:
    """``root`` and every node under it, parents first. The bodies of called functions are not under it."""
    pending: list[object] = [root]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, dict):
            pending += reversed(item.values())
        elif isinstance(item, Node):
            yield item
            pending += [getattr(item, name) for name in reversed(item.__match_args__)]
