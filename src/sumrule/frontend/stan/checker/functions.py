"""Checks the functions block. Every function is in sight of every other, so a forward declaration adds nothing."""

from sumrule.errors import ModelError
from sumrule.frontend.stan.checker import names
from sumrule.frontend.stan.checker.scope import Scope, refuse_if_reserved
from sumrule.frontend.stan.checker.statements import always_returns, check_body
from sumrule.frontend.stan.signatures import BUILT_INS, HIGHER_ORDER, best_match
from sumrule.frontend.stan.tree import Assign, Call, Function, Variable, walk
from sumrule.frontend.stan.types import REAL, VOID, Type


def check_functions(written: list[Function], scope: Scope) -> list[Function]:
    """The functions that are defined. Their bodies are replaced in place, since calls refer to them."""
    defined = [function for function in written if function.defined]
    for function in defined:
        _check_name(function)
        _check_distribution(function)
        _check_is_new(function, scope)
        scope.functions.setdefault(function.name, []).append(function)
    _check_forward_declarations(written)
    scope.adjusting = {f.name for f in defined if f.name.endswith("_jacobian") and _may_adjust_jacobian(f)}
    for function in defined:
        _check_definition(function, scope)
    return defined


def _types(function: Function) -> tuple[Type, ...]:
    return tuple(parameter.type for parameter in function.parameters)


def _may_adjust_jacobian(function: Function) -> bool:
    for statement in function.body:
        for node in walk(statement):
            match node:
                case Assign(target=Variable(name="jacobian"), operator="+"):
                    return True
                case Call(name=name) if name.endswith("_jacobian"):
                    return True
    return False


def _check_name(function: Function) -> None:
    name, span = function.name, function.span
    refuse_if_reserved(name, span)
    if name in HIGHER_ORDER:
        raise ModelError(f"The built-in '{name}' cannot be overloaded.", span, "Rename the function.")
    if name.endswith(names.UNNORMALISED_SUFFIXES):
        raise ModelError(
            f"'{name}' cannot be defined directly.", span, f"Define '{names.normalised(name)}', which gives both."
        )


def _check_distribution(function: Function) -> None:
    name, span = function.name, function.span
    if name.endswith(names.DENSITY_SUFFIXES + names.TAIL_SUFFIXES) and function.returns != REAL:
        raise ModelError(f"'{name}' is a probability function, so it must return real, not {function.returns}.", span)
    if not name.endswith(names.DENSITY_SUFFIXES):
        return
    if not function.parameters:
        raise ModelError(f"'{name}' is a density, so it needs a variate as its first argument.", span)
    variate = function.parameters[0]
    suffix = "_lpmf" if variate.type.is_discrete else "_lpdf"
    if not name.endswith(suffix):
        raise ModelError(
            f"The variate of '{name}' cannot be {variate.type}.", variate.span, f"Name it '{name[:-5]}{suffix}'."
        )


def _check_is_new(function: Function, scope: Scope) -> None:
    name, types = function.name, _types(function)
    for other in scope.functions.get(name, ()):
        if _types(other) == types:
            raise ModelError(
                f"'{name}' is already defined for these arguments, on line {other.span.line}.",
                function.span,
                "Overloads must differ in the types of their arguments.",
            )
    match = best_match(name, types) if name in BUILT_INS else None
    if match and match.parameters == types:
        raise ModelError(f"'{name}' is already built in for these arguments.", function.span, "Rename or remove it.")


def _check_forward_declarations(written: list[Function]) -> None:
    def signature(function: Function) -> object:
        return function.name, function.returns, [(p.type, p.data_only) for p in function.parameters]

    for position, function in enumerate(written):
        if function.defined:
            continue
        later = [other for other in written[position + 1 :] if signature(other) == signature(function)]
        if not later:
            raise ModelError(f"'{function.name}' is declared, but no definition of these types follows.", function.span)
        if not later[0].defined:
            raise ModelError(f"'{function.name}' is declared twice.", later[0].span)


def _check_definition(function: Function, scope: Scope) -> None:
    scope.function = function
    with scope.nested():
        for parameter in function.parameters:
            scope.declare(
                parameter.name, parameter.type, parameter.span, data_only=parameter.data_only, read_only="an argument"
            )
        function.body = check_body(function.body, scope)
    scope.function = None
    if function.returns != VOID and not always_returns(function.body):
        raise ModelError(
            f"'{function.name}' can reach its end without returning {function.returns}.",
            function.span,
            "End every branch with 'return' or 'reject'.",
        )
