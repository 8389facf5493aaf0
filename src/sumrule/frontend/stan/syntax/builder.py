"""Builds the bare tree while the parser runs: a method for each rule of the grammar.

A statement is built as a list, since one may declare several variables and ``;`` is none.
"""

from dataclasses import replace
from typing import Any

from sumrule.errors import ModelError, did_you_mean
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.syntax.lexer import Token
from sumrule.frontend.stan.syntax.mistakes import unknown_type
from sumrule.frontend.stan.tree import Expression, SizedType, Statement
from sumrule.frontend.stan.types import BASIC_TYPES, DECLARED_TYPES, INT, REAL, VOID, Type

Children = list[Any]  # What the parts of a rule were built into, with None for an optional part that is missing.

_LEVELS = ("||", "&&", "== !=", "< <= > >=", "+ -", "* / % .* ./", "\\ %/%", "^ .^")  # Loosest first.
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_BLOCKS = ("data", "transformed data", "parameters", "transformed parameters", "model", "generated quantities")
_CONSTRAINTS = ({"lower", "upper"}, {"offset", "multiplier"})
_LARGEST_INTEGER = 2**31 - 1


class ExpressionBuilder:
    def expressions(self, children: Children) -> list[Expression]:
        return children

    def variable(self, children: Children) -> Expression:
        return tree.Variable(children[0].span, children[0].text)

    def integer(self, children: Children) -> Expression:
        return tree.Literal(children[0].span, _integer(children[0]), type=INT)

    def decimal(self, children: Children) -> Expression:
        return tree.Literal(children[0].span, float(children[0].text), type=REAL)

    def call(self, children: Children) -> Expression:
        name, arguments = children
        return tree.Call(name.span, name.text, arguments or [])

    def density_call(self, children: Children) -> Expression:
        name, variate, arguments = children
        return tree.Call(name.span, name.text, [variate, *(arguments or ())], "|")

    def conditional(self, children: Children) -> Expression:
        return tree.Conditional(children[0].span, *children)

    def chain(self, children: Children) -> Expression:
        """Group ``a + b * c`` by precedence, from the left."""
        stack = children[:1]
        for operator, operand in zip(children[1::2], children[2::2], strict=True):
            while len(stack) > 1 and _PRECEDENCE[stack[-2].text] >= _PRECEDENCE[operator.text]:
                stack[-3:] = [_infix(*stack[-3:])]
            stack += operator, operand
        while len(stack) > 1:
            stack[-3:] = [_infix(*stack[-3:])]
        result: Expression = stack[0]
        return result

    def prefix(self, children: Children) -> Expression:
        return _operation(*children)

    def transposed(self, children: Children) -> Expression:
        return _operation(children[1], children[0])

    def indexed(self, children: Children) -> Expression:
        value, *indices = children
        return tree.Indexed(value.span, value, [index or tree.Slice(value.span, None, None) for index in indices])

    def index_range(self, children: Children) -> tree.Slice:
        lower, colon, upper = children
        return tree.Slice(colon.span, lower, upper)

    def whole_axis(self, children: Children) -> None:
        """An empty index, which has no token to give it a place."""

    def tuple_item(self, children: Children) -> Expression:
        value, position = children
        return tree.TupleItem(position.span, value, _integer(position) - 1)

    def array_literal(self, children: Children) -> Expression:
        return tree.ArrayLiteral(children[0].span, children[1])

    def row_literal(self, children: Children) -> Expression:
        return tree.RowLiteral(children[0].span, children[1] or [])

    def tuple_literal(self, children: Children) -> Expression:
        parenthesis, first, others = children
        return tree.TupleLiteral(parenthesis.span, [first, *(others or ())])


class TypeBuilder:
    def unsized_items(self, children: Children) -> Children:
        return children

    sized_items = constraints = constraint = declarator = unsized_items

    def depth(self, children: Children) -> int:
        return len(children) - 1

    def unsized_basic(self, children: Children) -> Type:
        keyword = children[0]
        if keyword.text not in BASIC_TYPES:
            raise ModelError(
                f"A function cannot take or return the constrained type '{keyword.text}'.",
                keyword.span,
                f"Write '{DECLARED_TYPES[keyword.text][0]}'.",
            )
        return BASIC_TYPES[keyword.text]

    def unsized_tuple(self, children: Children) -> Type:
        return Type("tuple", 0, (children[0], *(children[1] or ())))

    def unsized_array(self, children: Children) -> Type:
        return Type.array(children[1], children[0])

    def old_unsized_array(self, children: Children) -> Type:
        return Type.array(*children)

    def sizes(self, children: Children) -> list[Expression]:
        return list(children[0])

    def sized_basic(self, children: Children) -> SizedType:
        keyword, constraints, sizes = children[0], children[1] or [], children[2] or []
        declared, counts = DECLARED_TYPES[keyword.text]
        if len(sizes) not in counts:
            example = (f"array[N] {keyword.text}", f"{keyword.text}[N]", f"{keyword.text}[M, N]")[counts[0]]
            raise ModelError(
                f"'{keyword.text}' takes {('no size', 'one size', 'two sizes')[counts[0]]}, but has {len(sizes)}.",
                keyword.span,
                f"Write it as '{example}'.",
            )
        if len(sizes) < declared.rank:
            sizes = sizes * 2
        return SizedType(keyword.span, declared, keyword.text, [], sizes, _constraints(keyword.text, constraints))

    def sized_tuple(self, children: Children) -> SizedType:
        keyword, first, others = children
        items = [first, *(others or ())]
        declared = Type("tuple", 0, tuple(item.type for item in items))
        return SizedType(keyword.span, declared, "tuple", [], [], items=items)

    def sized_array(self, children: Children) -> SizedType:
        return _array_of(children[1], children[0])


class StatementBuilder:
    def statements(self, children: Children) -> list[Statement]:
        return [statement for child in children for statement in child]

    def nothing(self, children: Children) -> list[Statement]:
        return []

    def declarations(self, children: Children) -> list[Statement]:
        sized_type, *declarators = children
        return [
            tree.Declaration(name.span, name.text, _old_array(sized_type, name, sizes), value)
            for name, sizes, value in declarators
        ]

    def assignment(self, children: Children) -> list[Statement]:
        target, symbol, value = children
        match target:  # `rael<lower=0> x` reads as an assignment to `rael < lower`.
            case tree.Call(name="<", arguments=[tree.Variable() as word, tree.Variable()]):
                raise unknown_type(word.name, word.span)
        operator = "" if symbol.text == "<-" else symbol.text.removesuffix("=")
        return [tree.Assign(target.span, target, value, operator)]

    def tilde(self, children: Children) -> list[Statement]:
        variate, name, arguments, truncation = children
        density = tree.Call(name.span, name.text, [variate, *(arguments or ())], "~")
        return [tree.Tilde(variate.span, density, truncation)]

    def truncation(self, children: Children) -> tree.Truncation:
        name, lower, upper = children
        if name.text != "T":
            raise ModelError(f"Unexpected '{name.text}'.", name.span, "A truncation is written 'T[lower, upper]'.")
        return tree.Truncation(name.span, lower, upper)

    def call_statement(self, children: Children) -> list[Statement]:
        call = children[0]
        if not isinstance(call, tree.Call) or call.notation not in ("", "|"):
            hint = "To assign, write '='." if getattr(call, "notation", "") == "==" else "Assign it to a variable."
            raise ModelError("An expression cannot stand alone as a statement.", call.span, hint)
        return [tree.CallStatement(call.span, call)]

    def string(self, children: Children) -> str:
        return str(children[0].text[1:-1])

    def message(self, children: Children) -> list[Statement]:
        return [tree.Message(children[0].span, children[0].text, children[1:])]

    def branch(self, children: Children) -> list[Statement]:
        keyword, condition, then, otherwise = children
        return [tree.If(keyword.span, condition, _unbraced(then), _unbraced(otherwise or []))]

    def while_loop(self, children: Children) -> list[Statement]:
        keyword, condition, body = children
        return [tree.While(keyword.span, condition, _unbraced(body))]

    def for_loop(self, children: Children) -> list[Statement]:
        _, name, first, upper, body = children
        if upper is None:
            return [tree.ForEach(name.span, name.text, first, _unbraced(body))]
        return [tree.For(name.span, name.text, first, upper, _unbraced(body))]

    def break_statement(self, children: Children) -> list[Statement]:
        return [tree.Break(children[0].span)]

    def continue_statement(self, children: Children) -> list[Statement]:
        return [tree.Continue(children[0].span)]

    def return_statement(self, children: Children) -> list[Statement]:
        return [tree.Return(children[0].span, children[1])]

    def braces(self, children: Children) -> list[Statement]:
        return [tree.Block(children[0].span, children[-1])]

    profile = braces


class ProgramBuilder(ExpressionBuilder, TypeBuilder, StatementBuilder):
    def functions(self, children: Children) -> Children:
        return children

    parameters = block = functions

    def parameter(self, children: Children) -> tree.Parameter:
        qualifier, declared, name = children
        if qualifier and qualifier.text != "data":
            raise ModelError(f"Unexpected '{qualifier.text}'; only 'data' may qualify an argument.", qualifier.span)
        return tree.Parameter(name.span, name.text, declared, data_only=qualifier is not None)

    def function(self, children: Children) -> tree.Function:
        returns, name, parameters, body = children
        returns = returns if isinstance(returns, Type) else VOID
        return tree.Function(name.span, name.text, parameters or [], returns, _unbraced(body), defined=bool(body))

    def start(self, children: Children) -> tree.Program:
        functions, *blocks = children
        program = tree.Program(functions or [])
        previous = None
        for first, second, body in blocks:
            name = f"{first.text} {second.text}" if second else first.text
            if name not in _BLOCKS:
                raise ModelError(f"Stan has no '{name}' block.", first.span, did_you_mean(name, _BLOCKS))
            if previous and _BLOCKS.index(name) <= _BLOCKS.index(previous):
                raise ModelError(
                    f"The '{name}' block cannot come after the '{previous}' block.",
                    first.span,
                    f"Each block comes at most once, in this order: functions, {', '.join(_BLOCKS)}.",
                )
            setattr(program, name.replace(" ", "_"), body)
            previous = name
        return program


def _integer(token: Token) -> int:
    digits = token.text.removeprefix(".")
    if float(digits) > _LARGEST_INTEGER:
        raise ModelError(f"An integer can be at most {_LARGEST_INTEGER}.", token.span, "For a real, add '.0'.")
    return int(float(digits))


def _operation(operator: Token, *operands: Expression) -> Expression:
    return tree.Call(operator.span, operator.text, list(operands), operator.text)


def _infix(left: Expression, operator: Token, right: Expression) -> Expression:
    if operator.text in ("&&", "||"):
        return tree.Logical(operator.span, operator.text, left, right)
    return _operation(operator, left, right)


def _constraints(keyword: str, written: list[tuple[Token, Expression]]) -> dict[str, Expression]:
    constraints: dict[str, Expression] = {}
    for name, value in written:
        if keyword not in BASIC_TYPES:
            raise ModelError(f"'{keyword}' is constrained already, and takes no '{name.text}'.", name.span)
        pairs = _CONSTRAINTS[:1] if keyword == "int" else _CONSTRAINTS
        if name.text in constraints or not any({name.text, *constraints} <= pair for pair in pairs):
            choices = ", or else ".join(" and ".join(sorted(pair)) for pair in pairs)
            raise ModelError(f"Unexpected '{name.text}'.", name.span, f"'{keyword}' may be given {choices}, once each.")
        constraints[name.text] = value
    return constraints


def _array_of(element: SizedType, sizes: list[Expression]) -> SizedType:
    return replace(element, type=element.type.array(len(sizes)), array_sizes=sizes)


def _old_array(sized_type: SizedType, name: Token, sizes: list[Expression] | None) -> SizedType:
    """The type of ``real y[3]``."""
    if sizes and (sized_type.array_sizes or sized_type.items):
        raise ModelError(f"'{name.text}' cannot have sizes after its name.", name.span, "Put them in 'array[...]'.")
    return _array_of(sized_type, sizes) if sizes else sized_type


def _unbraced(body: list[Statement]) -> list[Statement]:
    return body[0].body if len(body) == 1 and isinstance(body[0], tree.Block) else body
