"""Checks what may be assigned to, and with what."""

from collections.abc import Iterator
from itertools import combinations

from sumrule.errors import ModelError
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.checker.calls import call_operator
from sumrule.frontend.stan.checker.expressions import check_expression
from sumrule.frontend.stan.checker.promotion import require
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.tree import Expression


def check_assignment(node: tree.Assign, scope: Scope) -> tree.Assign:
    target = check_expression(node.target, scope)
    places = list(_places(target))
    for place in places:
        _check_writable(place, scope)
    if len(places) > 1:
        _check_unpacking(places)
    value = check_expression(node.value, scope)
    if node.operator.startswith(".") and target.type.is_scalar:
        raise ModelError(f"'{node.operator}=' cannot update {target.type}.", node.span, "Leave out the dot.")
    if node.operator:
        value = call_operator(node.operator, [target, value], node.value.span)
    written = ", ".join(f"'{_root(place).name}'" for place in places)
    what = f"The value for {written if isinstance(target, tree.Variable | tree.TupleLiteral) else 'part of ' + written}"
    return tree.Assign(node.span, target, require(value, target.type, what), node.operator)


def _places(target: Expression) -> Iterator[Expression]:
    if isinstance(target, tree.TupleLiteral):
        for item in target.items:
            yield from _places(item)
    else:
        yield target


def _steps(place: Expression) -> list[Expression]:
    """What is indexed, then each indexing of it or choice of an item, in order."""
    steps = [place]
    while isinstance(steps[-1], tree.Indexed | tree.TupleItem):
        steps.append(steps[-1].value)
    return steps[::-1]


def _root(place: Expression) -> tree.Variable:
    root = _steps(place)[0]
    if not isinstance(root, tree.Variable):
        raise ModelError("Only a variable, or a part of one, can be assigned to.", root.span)
    return root


def _check_writable(place: Expression, scope: Scope) -> None:
    root = _root(place)
    symbol = scope.variables[root.name]
    if symbol.read_only:
        raise ModelError(
            f"'{root.name}' is {symbol.read_only}, and cannot be assigned to.",
            root.span,
            "Copy it into a local variable.",
        )
    if symbol.block != scope.block:
        raise ModelError(
            f"'{root.name}' belongs to the {symbol.block} block, and cannot be assigned to in {scope.block}.",
            root.span,
            "To give it a distribution, write '~'." if scope.block == "model" else "Copy it into a new variable.",
        )
    if any(isinstance(step, tree.Indexed) and isinstance(step.value, tree.Indexed) for step in _steps(place)):
        raise ModelError(
            f"A range or an array of indices into '{root.name}' cannot be indexed again and then assigned to.",
            place.span,
            "Write all the indices in one pair of brackets.",
        )


def _check_unpacking(places: list[Expression]) -> None:
    """The order of the writes must not matter."""
    for first, second in combinations(places, 2):
        if all(a == b for a, b in zip(_path(first), _path(second), strict=False)):
            raise ModelError(f"'{_root(second).name}' may be assigned to twice in one statement.", second.span)
    written = {_root(place).name for place in places}
    for place in places:
        for node in tree.walk(place):
            if isinstance(node, tree.Variable) and node.name in written and node is not _root(place):
                raise ModelError(f"'{node.name}' is both assigned to and used as an index here.", node.span)


def _path(place: Expression) -> list[str | int]:
    """The variable and the tuple items on the way into it. Indices are left out, since any two may be equal."""
    return [_root(place).name, *(step.position for step in _steps(place) if isinstance(step, tree.TupleItem))]
