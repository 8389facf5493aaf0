"""Turns a checked expression into one of the type that its place needs."""

from collections.abc import Sequence

from sumrule.errors import ModelError
from sumrule.frontend.stan.tree import Call, Expression, Literal, Promote
from sumrule.frontend.stan.types import INT, REAL, Type, common_type, promotion_cost

_CONVERSIONS = {"vector": "to_vector", "row_vector": "to_row_vector", "matrix": "to_matrix"}


def promote(value: Expression, wanted: Type) -> Expression:
    """``value`` as ``wanted``, to which it is known to promote."""
    if value.type == wanted:
        return value
    if isinstance(value, Literal):
        return Literal(value.span, float(value.value), type=REAL)
    return Promote(value.span, value, type=wanted, data_only=value.data_only)


def promote_to_real(value: Expression) -> Expression:
    """``value`` with reals for integers, if it is an integer or an array of them."""
    return promote(value, REAL.array(value.type.depth)) if value.type.base == "int" else value


def require(value: Expression, wanted: Type, what: str) -> Expression:
    """``value`` as ``wanted``, or an error that calls it ``what``."""
    if promotion_cost(value.type, wanted) is None:
        raise ModelError(f"{what} must be {wanted}, but this is {value.type}.", value.span, _fix(value.type, wanted))
    return promote(value, wanted)


def unify(values: Sequence[Expression], what: str) -> list[Expression]:
    """The values, promoted to one type."""
    joint = values[0].type
    for value in values[1:]:
        wider = common_type(joint, value.type)
        if wider is None:
            raise ModelError(f"{what} must have one type, but this is {value.type} after {joint}.", value.span)
        joint = wider
    return [promote(value, joint) for value in values]


def truth(value: Expression, what: str) -> Expression:
    """``value`` as an integer condition. Older programs test reals, which are true unless they are zero."""
    if value.type == REAL:
        return Call(value.span, "logical_neq", [value, Literal(value.span, 0.0, type=REAL)], type=INT)
    return require(value, INT, what)


def _fix(found: Type, wanted: Type) -> str | None:
    if found.base == "real" and wanted == INT.array(found.depth):
        return "Stan never turns a real into an int by itself: declare it as an int, or use 'to_int' on data."
    if {str(found), str(wanted)} == {"vector", "row_vector"}:
        return "Transpose it with '."
    if found.is_scalar and str(wanted) in _CONVERSIONS:
        return f"To repeat one value, use 'rep_{wanted}'."
    if found.rank == wanted.rank and str(wanted) in _CONVERSIONS:
        return f"Convert it with '{_CONVERSIONS[wanted.base]}'."
    if found.rank == wanted.rank and wanted in (REAL.array(1), REAL.array(2)):
        return f"Convert it with 'to_array_{wanted.depth}d'."
    return None
