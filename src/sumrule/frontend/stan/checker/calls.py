"""Resolves a call, whose arguments are already checked, to one overload of a user's function or to a built-in."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sumrule.errors import ModelError, Span, did_you_mean
from sumrule.frontend.stan.checker import names
from sumrule.frontend.stan.checker.promotion import promote, truth
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.signatures import BUILT_INS, HIGHER_ORDER, best_match, callback_signature, signatures
from sumrule.frontend.stan.signatures.patterns import Match
from sumrule.frontend.stan.tree import Call, Expression, Function, FunctionReference, UserCall, Variable
from sumrule.frontend.stan.types import FUNCTION, INT, Type, promotion_cost

_PREFIX_AND_POSTFIX = {"-": "minus", "+": "plus", "!": "logical_negation", "'": "transpose"}
_INFIX = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "%/%": "divide",
    "%": "modulus",
    "\\": "mdivide_left",
    ".*": "elt_multiply",
    "./": "elt_divide",
    "^": "pow",
    ".^": "pow",
    "==": "logical_eq",
    "!=": "logical_neq",
    "<": "logical_lt",
    "<=": "logical_lte",
    ">": "logical_gt",
    ">=": "logical_gte",
}
_EFFECTS = ("_rng", "_lp")


class _Candidate(NamedTuple):
    callee: str | Function
    parameters: tuple[Type, ...]
    data_only: tuple[bool, ...]
    returns: Type

    @property
    def name(self) -> str:
        return self.callee if isinstance(self.callee, str) else self.callee.name


def call_operator(symbol: str, operands: list[Expression], span: Span) -> Expression:
    if symbol == "!":
        operands = [truth(operands[0], "The operand of '!'")]
    types = tuple([operand.type for operand in operands])
    name = _INFIX[symbol] if len(types) == 2 else _PREFIX_AND_POSTFIX[symbol]
    if symbol == "/" and types[1].base == "matrix" and not types[0].is_scalar:
        name = "mdivide_right"
    match = best_match(name, types)
    if match is None or (symbol == "%/%" and match.returns != INT):
        raise ModelError(
            f"'{symbol}' cannot be applied to {' and '.join(map(str, types))}.", span, _operator_fix(symbol, types)
        )
    if name == "plus":
        return operands[0]
    return _call(_built_in(name, match), operands, span, symbol, unnormalised=False)


def call_function(
    overloaded: Sequence[str],
    arguments: list[Expression],
    span: Span,
    scope: Scope,
    notation: str = "",
    *,
    unnormalised: bool = False,
) -> Call | UserCall:
    """Call whichever function of these names needs the fewest promotions; between names, the first wins a tie."""
    types = tuple([argument.type for argument in arguments])
    candidates: list[_Candidate] = []
    for name in overloaded:
        candidates += map(_user, scope.functions.get(name, ()))
        if name in BUILT_INS and (match := best_match(name, types)):
            candidates.append(_built_in(name, match))
    best = _cheapest(candidates, types, span)
    if best is None:
        raise ModelError(f"'{overloaded[0]}' cannot take {_listed(types)}.", span, _choices(overloaded, scope))
    return _call(best, arguments, span, notation, unnormalised)


def call_higher_order(name: str, passed: Expression, arguments: list[Expression], span: Span, scope: Scope) -> Call:
    """Call a built-in with the user's function ``passed``, which is not yet checked, and then ``arguments``."""
    overloads = _passed_overloads(name, passed, scope)
    types = tuple(argument.type for argument in arguments)
    match = best_match(name, types)
    if match is None:
        raise ModelError(f"After the function, '{name}' cannot take {_listed(types)}.", span, _choices([name], scope))
    callback = callback_signature(name)
    given = tuple(alternatives[0].fill(match.bindings) for alternatives in callback.parameters)
    returns = callback.returns.fill(match.bindings)
    forwarded = types[len(match.parameters) :]
    best = _cheapest(list(_callbacks(overloads, given, callback.data_only, returns)), forwarded, passed.span)
    if best is None or not isinstance(best.callee, Function):
        raise ModelError(
            f"'{name}' needs a function {_listed(given + forwarded)} -> {returns} here.",
            passed.span,
            _choices([overloads[0].name], scope),
        )
    whole = _Candidate(name, match.parameters + best.parameters, match.data_only + best.data_only, match.returns)
    unnormalised = isinstance(passed, Variable) and passed.name.endswith(names.UNNORMALISED_SUFFIXES)
    reference = FunctionReference(passed.span, best.callee, unnormalised, type=FUNCTION)
    promoted = _promote_arguments(whole, arguments, first=2)
    data_only = all(argument.data_only for argument in promoted)
    return Call(span, name, [reference, *promoted], type=match.returns, data_only=data_only)


def _passed_overloads(name: str, passed: Expression, scope: Scope) -> list[Function]:
    written = passed.name if isinstance(passed, Variable) else ""
    overloads = scope.functions.get(names.normalised(written))
    if overloads is None or written in scope.variables:
        raise ModelError(
            f"The first argument of '{name}' must name a function of the functions block.",
            passed.span,
            did_you_mean(written, scope.functions),
        )
    barred = _EFFECTS if name.startswith("reduce_sum") else _EFFECTS + names.DENSITY_SUFFIXES
    if overloads[0].name.endswith(barred) or names.adjusts_jacobian(written, scope):
        raise ModelError(f"'{name}' cannot be given a function named *_{written.rpartition('_')[2]}.", passed.span)
    names.check_placement(written, passed.span, scope)
    return overloads


def _callbacks(
    overloads: list[Function], given: tuple[Type, ...], given_data: tuple[bool, ...], returns: Type
) -> Iterator[_Candidate]:
    """The overloads that start with the arguments which a built-in gives them, each without those."""
    count = len(given)
    for function, parameters, data_only, result in map(_user, overloads):
        data_fits = all(
            is_data or not needs_data or parameter.is_discrete
            for parameter, needs_data, is_data in zip(given, data_only, given_data, strict=False)
        )
        if parameters[:count] == given and result == returns and data_fits:
            yield _Candidate(function, parameters[count:], data_only[count:], result)


def _user(function: Function) -> _Candidate:
    types = tuple([parameter.type for parameter in function.parameters])
    data_only = tuple([parameter.data_only for parameter in function.parameters])
    return _Candidate(function, types, data_only, function.returns)


def _built_in(name: str, match: Match) -> _Candidate:
    return _Candidate(name, match.parameters, match.data_only, match.returns)


def _cheapest(candidates: list[_Candidate], types: tuple[Type, ...], span: Span) -> _Candidate | None:
    by_cost: dict[int, list[_Candidate]] = {}
    for candidate in candidates:
        costs = list(map(promotion_cost, types, candidate.parameters))
        if len(types) == len(candidate.parameters) and None not in costs:
            by_cost.setdefault(sum(filter(None, costs)), []).append(candidate)
    if not by_cost:
        return None
    cheapest = by_cost[min(by_cost)]
    best = [candidate for candidate in cheapest if candidate.name == cheapest[0].name]
    if len(best) > 1:
        raise ModelError(
            f"This call of '{best[0].name}' is ambiguous: {_listed(types)} promotes equally well to "
            f"{' and to '.join(_listed(candidate.parameters) for candidate in best)}.",
            span,
            "Give reals where reals are meant, as in 1.0 for 1.",
        )
    return best[0]


def _promote_arguments(chosen: _Candidate, arguments: list[Expression], first: int = 1) -> list[Expression]:
    if any(chosen.data_only):
        for position, (argument, needs_data) in enumerate(zip(arguments, chosen.data_only, strict=True), first):
            if needs_data and not argument.data_only:
                raise ModelError(
                    f"Argument {position} of '{chosen.name}' must be data, but this may depend on parameters.",
                    argument.span,
                    "Compute it in transformed data; or, in a function, mark the argument that it comes from 'data'.",
                )
    return list(map(promote, arguments, chosen.parameters))


def _call(
    chosen: _Candidate, arguments: list[Expression], span: Span, notation: str, unnormalised: bool
) -> Call | UserCall:
    promoted = _promote_arguments(chosen, arguments)
    data_only = chosen.returns.is_discrete or (
        all(argument.data_only for argument in promoted) and not names.uses_target(chosen.name)
    )
    if isinstance(chosen.callee, Function):
        return UserCall(span, chosen.callee, promoted, unnormalised, type=chosen.returns, data_only=data_only)
    return Call(span, chosen.callee, promoted, notation, unnormalised, type=chosen.returns, data_only=data_only)


def _listed(types: Sequence[Type]) -> str:
    return f"({', '.join(map(str, types))})"


def _choices(overloaded: Sequence[str], scope: Scope) -> str:
    lines = ["The signatures are:"]
    for name in overloaded:
        for function in scope.functions.get(name, ()):
            parameters = ", ".join("data " * p.data_only + str(p.type) for p in function.parameters)
            lines.append(f"  {name}({parameters}) -> {function.returns}")
        if name in BUILT_INS:
            first = ["function"] * (name in HIGHER_ORDER)
            lines += [f"  {name}{signature.describe(*first)}" for signature in signatures(name)]
    return "\n".join(lines)


def _operator_fix(symbol: str, types: tuple[Type, ...]) -> str | None:
    if symbol in ("%", "%/%"):
        return "It takes two ints; for reals use 'fmod' or '/'."
    if _INFIX.get(symbol, "").startswith("logical"):
        return "It compares two scalars: loop over the elements."
    if any(operand.depth for operand in types):
        return "Arrays have no arithmetic: convert with 'to_vector' or 'to_matrix', or loop over the elements."
    if symbol in ("*", "/") and types[0] == types[1]:
        return f"To work element by element, write '.{symbol}'."
    if {operand.base for operand in types} == {"vector", "row_vector"}:
        return "Transpose one of them with '."
    return None
