"""Checks a declaration: its sizes, its constraints and what its block allows."""

from sumrule.errors import ModelError
from sumrule.frontend.stan.checker.expressions import check_expression, check_integer
from sumrule.frontend.stan.checker.promotion import promote, require
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.tree import Declaration, Expression, SizedType
from sumrule.frontend.stan.types import BASIC_TYPES, Type, promotion_cost


def check_declaration(node: Declaration, scope: Scope, *, outer: bool = False) -> Declaration:
    """An ``outer`` variable is a block's own, which later blocks see; any other is local."""
    sized_type = _sized_type(node.sized_type, node.name, scope, outer)
    scope.declare(node.name, sized_type.type, node.span)
    if node.value is None:
        return Declaration(node.span, node.name, sized_type, None)
    if scope.block in ("data", "parameters"):
        raise ModelError(
            f"'{node.name}' cannot be given a value in the {scope.block} block.",
            node.value.span,
            f"Move it to transformed {scope.block}.",
        )
    value = require(check_expression(node.value, scope), sized_type.type, f"The value of '{node.name}'")
    return Declaration(node.span, node.name, sized_type, value)


def _sized_type(node: SizedType, name: str, scope: Scope, outer: bool) -> SizedType:
    if not outer and (node.constraints or not (node.items or node.keyword in BASIC_TYPES)):
        raise ModelError(
            f"The local variable '{name}' cannot be constrained.",
            node.span,
            f"Declare it as a plain {node.type.base}, or move it to the top level of a block other than the model.",
        )
    if outer and node.keyword == "int" and scope.block in ("parameters", "transformed parameters"):
        raise ModelError(
            f"'{name}' is an integer, but {scope.block} must be continuous.",
            node.span,
            "Sum a discrete unknown out of the model; other integers belong in transformed data or inside braces.",
        )
    scope.descend(node.span)
    scope.in_outer_size = outer
    array_sizes, sizes = (
        [check_integer(size, scope, f"A size of '{name}'") for size in part] for part in (node.array_sizes, node.sizes)
    )
    scope.in_outer_size = False
    constraints = {
        kind: _constraint(check_expression(value, scope), node.type, f"'{kind}' of '{name}'")
        for kind, value in node.constraints.items()
    }
    items = [_sized_type(item, name, scope, outer) for item in node.items]
    scope.depth -= 1
    return SizedType(node.span, node.type, node.keyword, array_sizes, sizes, constraints, items)


def _constraint(value: Expression, declared: Type, what: str) -> Expression:
    allowed = dict.fromkeys([Type("int" if declared.base == "int" else "real"), declared])
    for wanted in allowed:
        if promotion_cost(value.type, wanted) is not None:
            return promote(value, wanted)
    raise ModelError(f"{what} must be {' or '.join(map(str, allowed))}, but this is {value.type}.", value.span)
