"""What statements may do, as far as their text shows."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from sumrule.errors import ModelError
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.types import INT
from sumrule.limits import MOST_CALLS

_REMEMBERED = 4096


class Effects(NamedTuple):
    mentioned: frozenset[str] = frozenset()
    assigned: frozenset[str] = frozenset()  # After their declarations.
    exits: frozenset[type] = frozenset()  # The kinds of jump that may leave the statement.
    calls: frozenset[tree.Function] = frozenset()
    divisions: frozenset[tree.Call] = frozenset()  # Of two integers with `/`, which may surprise.
    # Of these words: draws, increments, reads_target, print, reject, fatal_error. Those of called functions apart.
    acts: frozenset[str] = frozenset()


def effects(statements: Iterable[tree.Statement]) -> Effects:
    return _union([_of_statement(statement) for statement in statements])


def _union(parts: list[Effects]) -> Effects:
    return parts[0] if len(parts) == 1 else Effects(*(frozenset().union(*field) for field in zip(*parts, strict=True)))


@functools.lru_cache(_REMEMBERED)
def _of_statement(statement: tree.Statement) -> Effects:
    match statement:
        case tree.Block():
            return effects(statement.body)
        case tree.If():
            return _union([_of_parts([statement.condition]), effects(statement.then + statement.otherwise)])
        case tree.For():
            return _of_loop([statement.lower, statement.upper], statement.body)
        case tree.ForEach():
            return _of_loop([statement.container], statement.body)
        case tree.While():
            return _of_loop([statement.condition], statement.body)
        case tree.Assign():
            return _of_parts([statement])._replace(assigned=frozenset(_roots(statement.target)))
        case tree.Break() | tree.Continue() | tree.Return():
            return _of_parts([statement])._replace(exits=frozenset([type(statement)]))
    return _of_parts([statement])


def _of_loop(head: list[tree.Node], body: list[tree.Statement]) -> Effects:
    whole = _union([_of_parts(head), effects(body)])
    return whole._replace(exits=whole.exits & {tree.Return})


def _of_parts(parts: list[tree.Node]) -> Effects:
    mentioned, calls, divisions, acts = set(), set(), set(), set()
    for node in (node for part in parts for node in tree.walk(part)):
        if isinstance(node, tree.Variable):
            mentioned.add(node.name)
        elif isinstance(node, tree.Call):
            if node.name.endswith("_rng"):
                acts.add("draws")
            elif node.name.endswith("_jacobian"):
                acts.add("increments")
            elif node.name == "target":
                acts.add("reads_target")
            elif node.notation == "/" and node.type == INT:
                divisions.add(node)
        elif isinstance(node, tree.UserCall | tree.FunctionReference):
            calls.add(node.function)
        elif isinstance(node, tree.Increment | tree.Tilde):
            acts.add("increments")
        elif isinstance(node, tree.Message):
            acts.add(node.kind)
    return Effects(frozenset(mentioned), calls=frozenset(calls), divisions=frozenset(divisions), acts=frozenset(acts))


def _roots(target: tree.Expression) -> list[str]:
    while isinstance(target, tree.Indexed | tree.TupleItem):
        target = target.value
    if isinstance(target, tree.TupleLiteral):
        return [name for item in target.items for name in _roots(item)]
    assert isinstance(target, tree.Variable)
    return [target.name]


def _reached(functions: Iterable[tree.Function]) -> set[tree.Function]:
    reached = set(functions)
    pending = list(reached)
    while pending:
        called = effects(pending.pop().body).calls - reached
        reached |= called
        pending += called
    return reached


def acts(statements: Iterable[tree.Statement]) -> frozenset[str]:
    """What the statements and all that they call may do."""
    own = effects(statements)
    return own.acts.union(*(effects(function.body).acts for function in _reached(own.calls)))


def is_recursive(function: tree.Function) -> bool:
    return function in _reached(effects(function.body).calls)


def require_few_calls(statements: Iterable[tree.Statement]) -> None:
    """Each call is written out in full, so a few functions that each call the last twice make a huge program."""
    counts: dict[tree.Function, int] = {}

    def calls_in(body: Iterable[tree.Statement]) -> int:
        total = 0
        for node in (node for statement in body if _of_statement(statement).calls for node in tree.walk(statement)):
            if isinstance(node, tree.UserCall):
                if node.function not in counts:
                    counts[node.function] = 0  # A call of itself is not written out.
                    counts[node.function] = calls_in(node.function.body)
                total += 1 + counts[node.function]
                if total > MOST_CALLS:
                    message = f"With this one, the program's functions are written out over {MOST_CALLS:,} times."
                    raise ModelError(message, node.span, "Call a function once and keep its result, or use a loop.")
        return total

    calls_in(statements)
