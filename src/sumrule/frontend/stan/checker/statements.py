"""Checks statements, and whether a function's body always returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sumrule.errors import ModelError, Span
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.checker import names
from sumrule.frontend.stan.checker.assignments import check_assignment
from sumrule.frontend.stan.checker.calls import call_function, call_operator
from sumrule.frontend.stan.checker.declarations import check_declaration
from sumrule.frontend.stan.checker.expressions import check_call, check_each, check_expression, check_integer
from sumrule.frontend.stan.checker.promotion import promote_to_real, require, truth
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.tree import Expression, Statement
from sumrule.frontend.stan.types import INT, REAL, VOID


def check_statement(node: Statement, scope: Scope) -> Statement:
    scope.descend(node.span)
    checked = _CHECKS[type(node)](node, scope)
    scope.depth -= 1
    return checked


def check_body(body: Sequence[Statement], scope: Scope, *, loop: bool = False) -> list[Statement]:
    """Check statements in a scope of their own."""
    with scope.nested(loop=loop):
        return [check_statement(node, scope) for node in body]


def always_returns(body: Sequence[Statement]) -> bool:
    """Whether no path runs off the end. As in Stan, a ``for`` loop that always returns is taken to run."""
    for node in body:
        match node:
            case tree.Return() | tree.Message(kind="reject" | "fatal_error"):
                return True
            case tree.Block(body=inner) if always_returns(inner):
                return True
            case tree.If() if always_returns(node.then) and always_returns(node.otherwise):
                return True
            case tree.While(condition=tree.Literal(value=value)) if value and not _may_leave(node.body, tree.Break):
                return True
            case tree.While(body=inner) | tree.For(body=inner) | tree.ForEach(body=inner):
                if always_returns(inner) and not _may_leave(inner, tree.Break, tree.Continue):
                    return True
    return False


def _may_leave(body: Sequence[Statement], *jumps: type) -> bool:
    """Whether a loop's body holds one of these jumps, outside any inner loop."""
    return any(
        isinstance(node, jumps)
        or (isinstance(node, tree.Block) and _may_leave(node.body, *jumps))
        or (isinstance(node, tree.If) and _may_leave(node.then + node.otherwise, *jumps))
        for node in body
    )


def _assign(node: tree.Assign, scope: Scope) -> Statement:
    name = node.target.name if isinstance(node.target, tree.Variable) else ""
    if node.operator == "+" and name in ("target", "jacobian") and name not in scope.variables:
        return _increment(name, node.value, node.span, scope)
    return check_assignment(node, scope)


def _increment(name: str, term: Expression, span: Span, scope: Scope) -> Statement:
    if name == "target":
        _check_adds_to_target("'target +='", span, scope)
    elif scope.block != "transformed parameters" and not scope.within_function("_jacobian"):
        raise ModelError(
            "'jacobian +=' can be used only in transformed parameters and in functions named *_jacobian.", span
        )
    value = check_expression(term, scope)
    if value.type.items:
        raise ModelError(f"'{name} +=' takes a real or a container of reals, but this is {value.type}.", value.span)
    return tree.Increment(span, promote_to_real(value), jacobian=name == "jacobian")


def _check_adds_to_target(what: str, span: Span, scope: Scope) -> None:
    if scope.block != "model" and not scope.within_function("_lp"):
        hint = "To draw a value, assign it from an '_rng' function." if not scope.differentiated else None
        raise ModelError(f"{what} can be used only in the model block and in functions named *_lp.", span, hint)


def _tilde(node: tree.Tilde, scope: Scope) -> Statement:
    written = node.density
    assert isinstance(written, tree.Call)
    _check_adds_to_target("'~'", node.span, scope)
    overloaded = names.densities(written.name, written.span, scope)
    arguments = check_each(written.arguments, scope)
    density = call_function(overloaded, arguments, written.span, scope, "~", unnormalised=True)
    if density.type != REAL:
        raise ModelError(f"'{overloaded[0]}' must return real to be a distribution.", written.span)
    return tree.Tilde(node.span, density, node.truncation and _truncation(node.truncation, written, density, scope))


def _truncation(
    node: tree.Truncation, written: tree.Call, density: tree.Call | tree.UserCall, scope: Scope
) -> tree.Truncation | None:
    variate, *parameters = density.arguments
    scalar = INT if variate.type.base == "int" else REAL
    lower, upper = (
        bound and require(check_expression(bound, scope), scalar, f"A bound for '{written.name}'")
        for bound in (node.lower, node.upper)
    )

    def tail(suffix: str, bound: Expression) -> tree.Call | tree.UserCall:
        overloaded = names.family_functions(written.name, (suffix,), scope)
        if not overloaded:
            raise ModelError(f"'{written.name}' cannot be truncated: there is no '{written.name}{suffix}'.", node.span)
        return call_function(overloaded, [bound, *parameters], node.span, scope)

    below = lower
    if lower and scalar == INT:
        below = call_operator("-", [lower, tree.Literal(lower.span, 1, type=INT)], lower.span)
    at_lower = tail("_lcdf" if upper else "_lccdf", below) if below else None
    at_upper = tail("_lcdf", upper) if upper else None
    return tree.Truncation(node.span, lower, upper, at_lower, at_upper) if lower or upper else None


def _call(node: tree.CallStatement, scope: Scope) -> Statement:
    written = node.call
    assert isinstance(written, tree.Call)
    if written.name == "increment_log_prob" and written.name not in scope.functions and len(written.arguments) == 1:
        return _increment("target", written.arguments[0], node.span, scope)
    call = check_call(written, scope)
    if not isinstance(call, tree.UserCall) or call.type != VOID:
        raise ModelError(
            f"'{written.name}' returns {call.type}, which is not used.",
            node.span,
            "Assign it to a variable, or add it with 'target +='.",
        )
    return tree.CallStatement(node.span, call)


def _message(node: tree.Message, scope: Scope) -> Statement:
    parts = [part if isinstance(part, str) else check_expression(part, scope) for part in node.parts]
    return replace(node, parts=parts)


def _block(node: tree.Block, scope: Scope) -> Statement:
    return tree.Block(node.span, check_body(node.body, scope))


def _if(node: tree.If, scope: Scope) -> Statement:
    condition = truth(check_expression(node.condition, scope), "The condition of 'if'")
    return tree.If(node.span, condition, check_body(node.then, scope), check_body(node.otherwise, scope))


def _while(node: tree.While, scope: Scope) -> Statement:
    condition = truth(check_expression(node.condition, scope), "The condition of 'while'")
    return tree.While(node.span, condition, check_body(node.body, scope, loop=True))


def _for(node: tree.For, scope: Scope) -> Statement:
    lower, upper = (check_integer(bound, scope, "A bound of a loop") for bound in (node.lower, node.upper))
    with scope.nested():
        scope.declare(node.variable, INT, node.span, read_only="a loop's variable")
        return tree.For(node.span, node.variable, lower, upper, check_body(node.body, scope, loop=True))


def _for_each(node: tree.ForEach, scope: Scope) -> Statement:
    container = check_expression(node.container, scope)
    if not container.type.rank:
        raise ModelError(
            f"A loop runs over a range, an array, a vector or a matrix, but this is {container.type}.",
            container.span,
            "A range is written '1:N'.",
        )
    item = container.type.array(-1) if container.type.depth else REAL
    with scope.nested():
        scope.declare(node.variable, item, node.span, data_only=container.data_only, read_only="a loop's variable")
        return tree.ForEach(node.span, node.variable, container, check_body(node.body, scope, loop=True))


def _jump(node: tree.Break | tree.Continue, scope: Scope) -> Statement:
    if not scope.loops:
        raise ModelError(f"'{type(node).__name__.lower()}' can be used only inside a loop.", node.span)
    return node


def _return(node: tree.Return, scope: Scope) -> Statement:
    function = scope.function
    if function is None:
        raise ModelError("'return' can be used only inside a function.", node.span)
    if (node.value is None) != (function.returns == VOID):
        needs = "takes no" if node.value else "needs a"
        raise ModelError(f"'{function.name}' returns {function.returns}, so 'return' {needs} value.", node.span)
    what = f"The result of '{function.name}'"
    return tree.Return(node.span, node.value and require(check_expression(node.value, scope), function.returns, what))


_CHECKS: dict[type, Callable[[Any, Scope], Statement]] = {
    tree.Declaration: check_declaration,
    tree.Assign: _assign,
    tree.Tilde: _tilde,
    tree.CallStatement: _call,
    tree.Message: _message,
    tree.Block: _block,
    tree.If: _if,
    tree.While: _while,
    tree.For: _for,
    tree.ForEach: _for_each,
    tree.Break: _jump,
    tree.Continue: _jump,
    tree.Return: _return,
}
