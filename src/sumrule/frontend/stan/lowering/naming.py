"""The user's names for expressions, for messages and for the terms of the density."""

from sumrule.frontend.stan import tree, types


def name_of(expression: tree.Expression) -> str:
    """The variable that an expression is a part or a plain function of; otherwise nothing."""
    match expression:
        case tree.Variable():
            return expression.name
        case tree.Indexed() | tree.TupleItem() | tree.Promote():
            return name_of(expression.value)
        case tree.Call(arguments=[first, *others]) if all(other.type == types.INT for other in others):
            return name_of(first)
    return ""


def variate_of(term: tree.Expression) -> str:
    if isinstance(term, tree.Call | tree.UserCall):
        called = term.name if isinstance(term, tree.Call) else term.function.name
        if called.endswith(("_lpdf", "_lpmf", "_log", "_lcdf", "_lccdf")) and term.arguments:
            return name_of(term.arguments[0]) or "target"
    return "target"
