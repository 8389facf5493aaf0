"""Gives each expression its type, and makes its promotions explicit."""

from collections.abc import Callable, Iterable
from typing import Any

from sumrule.errors import ModelError
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.checker import names
from sumrule.frontend.stan.checker.calls import call_function, call_higher_order, call_operator
from sumrule.frontend.stan.checker.promotion import promote_to_real, require, truth, unify
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.signatures import HIGHER_ORDER
from sumrule.frontend.stan.tree import Expression, Slice
from sumrule.frontend.stan.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR, VOID, Type

_MATRIX_PART = {(True, True): MATRIX, (True, False): VECTOR, (False, True): ROW_VECTOR, (False, False): REAL}


def check_expression(node: Expression, scope: Scope) -> Expression:
    scope.descend(node.span)
    checked = _CHECKS[type(node)](node, scope)
    scope.depth -= 1
    if checked.type == VOID:
        raise ModelError("This function returns nothing, so its call has no value.", node.span)
    return checked


def check_integer(node: Expression, scope: Scope, what: str) -> Expression:
    return require(check_expression(node, scope), INT, what)


def check_each(nodes: Iterable[Expression], scope: Scope) -> list[Expression]:
    checked = []
    for node in nodes:  # A comprehension would add a stack frame to each level of the tree.
        checked.append(check_expression(node, scope))
    return checked


def check_call(node: tree.Call, scope: Scope) -> Expression:
    """Unlike other expressions, the result may be void."""
    written, span = node.name, node.span
    if written == node.notation:
        return call_operator(written, check_each(node.arguments, scope), span)
    if written == "if_else" and written not in scope.functions and len(node.arguments) == 3:
        return promote_to_real(_conditional(tree.Conditional(span, *node.arguments), scope))
    name = names.current_name(written, span, scope)
    unnormalised = written.endswith(names.UNNORMALISED_SUFFIXES)
    names.check_notation(written, len(node.arguments), node.notation, span)
    names.check_placement(written if unnormalised else name, span, scope)
    if name in HIGHER_ORDER and node.arguments:
        return call_higher_order(name, node.arguments[0], check_each(node.arguments[1:], scope), span, scope)
    arguments = check_each(node.arguments, scope)
    if (written, name) == ("fabs", "abs"):
        arguments = list(map(promote_to_real, arguments))
    return call_function([name], arguments, span, scope, node.notation, unnormalised=unnormalised)


def drops_axis(index: Expression | Slice) -> bool:
    return isinstance(index, Expression) and index.type == INT


def _all_data(values: Iterable[Expression]) -> bool:
    return all(value.data_only for value in values)


def _literal(node: tree.Literal, scope: Scope) -> Expression:
    return node


def _variable(node: tree.Variable, scope: Scope) -> Expression:
    symbol = scope.look_up(node.name, node.span)
    if scope.in_outer_size and symbol.block not in ("data", "transformed data"):
        raise ModelError(
            f"The size of a block's variable may depend only on data, but '{node.name}' is from {symbol.block}.",
            node.span,
            "Compute the size in transformed data.",
        )
    data_only = symbol.data_only or not scope.differentiated
    return tree.Variable(node.span, node.name, type=symbol.type, data_only=data_only)


def _logical(node: tree.Logical, scope: Scope) -> Expression:
    what = f"An operand of '{node.operator}'"
    left, right = check_each((node.left, node.right), scope)
    return tree.Logical(node.span, node.operator, truth(left, what), truth(right, what), type=INT)


def _conditional(node: tree.Conditional, scope: Scope) -> Expression:
    condition = check_integer(node.condition, scope, "The condition of '?'")
    branches = unify(check_each((node.then, node.otherwise), scope), "The branches of '?'")
    return tree.Conditional(node.span, condition, *branches, type=branches[0].type, data_only=_all_data(branches))


def _indexed(node: tree.Indexed, scope: Scope) -> Expression:
    value = check_expression(node.value, scope)
    indices: list[Expression | Slice] = []
    for index in node.indices:
        indices.append(_index(index, scope))
    if len(indices) > value.type.rank:
        most = {0: "no index", 1: "one index"}.get(value.type.rank, f"at most {value.type.rank} indices")
        hint = "The items of a tuple are written 'x.1', 'x.2'." if value.type.items else None
        raise ModelError(f"This is {value.type}, which takes {most}, but it has {len(indices)}.", node.span, hint)
    result = _part(value.type, [not drops_axis(index) for index in indices])
    if isinstance(value, tree.Indexed) and all(map(drops_axis, value.indices)):
        indices = value.indices + indices
        value = value.value
    return tree.Indexed(node.span, value, indices, type=result, data_only=value.data_only)


def _index(index: Expression | Slice, scope: Scope) -> Expression | Slice:
    if isinstance(index, Slice):
        lower = index.lower and require(check_expression(index.lower, scope), INT, "The start of a range")
        upper = index.upper and require(check_expression(index.upper, scope), INT, "The end of a range")
        return Slice(index.span, lower, upper)
    checked = check_expression(index, scope)
    if checked.type.base != "int" or checked.type.depth > 1:
        raise ModelError(f"An index must be int, array[] int or a range, but this is {checked.type}.", index.span)
    return checked


def _part(whole: Type, kept: list[bool]) -> Type:
    """The type that is left when the leading axes are each kept or dropped."""
    kept = kept + [True] * (whole.rank - len(kept))
    element, own = whole.element, kept[whole.depth :]
    if element == MATRIX:
        element = _MATRIX_PART[own[0], own[1]]
    elif own == [False]:
        element = REAL
    return element.array(sum(kept[: whole.depth]))


def _tuple_item(node: tree.TupleItem, scope: Scope) -> Expression:
    value = check_expression(node.value, scope)
    if value.type.depth or not 0 <= node.position < len(value.type.items):
        raise ModelError(f"This is {value.type}, which has no item .{node.position + 1}.", node.span)
    item = value.type.items[node.position]
    return tree.TupleItem(node.span, value, node.position, type=item, data_only=value.data_only or item.is_discrete)


def _array_literal(node: tree.ArrayLiteral, scope: Scope) -> Expression:
    items = unify(check_each(node.items, scope), "The items of an array")
    return tree.ArrayLiteral(node.span, items, type=items[0].type.array(), data_only=_all_data(items))


def _row_literal(node: tree.RowLiteral, scope: Scope) -> Expression:
    items = check_each(node.items, scope)
    part, whole = (ROW_VECTOR, MATRIX) if items and items[0].type == ROW_VECTOR else (REAL, ROW_VECTOR)
    items = [require(item, part, f"Each item of a {whole} in [ ]") for item in items]
    return tree.RowLiteral(node.span, items, type=whole, data_only=_all_data(items))


def _tuple_literal(node: tree.TupleLiteral, scope: Scope) -> Expression:
    items = check_each(node.items, scope)
    joint = Type("tuple", 0, tuple(item.type for item in items))
    return tree.TupleLiteral(node.span, items, type=joint, data_only=_all_data(items))


_CHECKS: dict[type, Callable[[Any, Scope], Expression]] = {
    tree.Literal: _literal,
    tree.Variable: _variable,
    tree.Call: check_call,
    tree.Logical: _logical,
    tree.Conditional: _conditional,
    tree.Indexed: _indexed,
    tree.TupleItem: _tuple_item,
    tree.ArrayLiteral: _array_literal,
    tree.RowLiteral: _row_literal,
    tree.TupleLiteral: _tuple_literal,
}
