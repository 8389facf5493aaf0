"""Statements as array graphs: loops become maps, sums and recurrences, and branches become index sets or ``where``.

A statement that cannot be lifted takes the general path, alone.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node, RaggedError
from sumrule.errors import ModelError, SumruleError
from sumrule.frontend.stan import tree, types
from sumrule.frontend.stan.library.registry import each_leaf
from sumrule.frontend.stan.lowering.accesses import Cell
from sumrule.frontend.stan.lowering.domains import UnliftableError
from sumrule.frontend.stan.lowering.effects import acts, effects
from sumrule.frontend.stan.lowering.interpreter import Arm
from sumrule.frontend.stan.lowering.opaque import run_opaque
from sumrule.frontend.stan.lowering.ragged import UnevenError
from sumrule.frontend.stan.lowering.tracing import CHECK, Term, Tracer
from sumrule.frontend.stan.lowering.values import after, blank, leaves, scalar_of

_FEW_TRIPS = 8  # A loop this short is unrolled if it cannot be lifted.
_MOST_REPEATS = 200  # Of unrolled trips, recursive calls and copied statements, in one outermost statement.
_DEEPEST_CALL = 24
_LARGEST_OPERAND = 64  # Of general code inside a lifted loop, where each row gets its own copy.


class Lifter(Tracer):
    def __init__(self, variables: Mapping[str, Any], stream: Node, lifts: bool = True) -> None:
        super().__init__(variables, stream)
        self.lifts = lifts  # If not, every statement but a declaration takes the general path.
        self._guesses = 0  # How many branches on unknowns have been entered.
        self._unrolls = False
        self._repeats = 0
        self._calls: list[tree.Function] = []

    # Statements

    def statement(self, statement: tree.Statement) -> None:
        """Run a statement that no jump leaves, in the first way that works."""
        if not (self._in_loop or self._calls or self._unrolls):
            self._repeats = 0
        ways: list[Callable[[Any], None]] = [self._lift] if self.lifts else []
        if self.lifts and isinstance(statement, tree.For | tree.ForEach) and not (self._in_loop or self._unrolls):
            ways = [self._lift_boldly, self._lift_unrolled, self._lift_plainly]
        with graph.at(statement.span):
            for way in ways:
                with self._attempt():
                    way(statement)
                    return
            if isinstance(statement, tree.Declaration):
                self.perform(tree.Declaration(statement.span, statement.name, statement.sized_type, None))
                if statement.value is None:
                    return
                statement = _initialisation(statement)
            self._opaque([statement], self.variables)

    def _checkpoint(self) -> Callable[[], None]:
        """A function that undoes all that is done after this."""
        cells, count = [(cell, vars(cell).copy()) for cell in self._cells(self.variables)], len(self.terms)

        def undo() -> None:
            del self.terms[count:]
            for cell, state in cells:
                vars(cell).update(state)

        return undo

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """Undo the work inside if it cannot be lifted, or if it fails where the program might not have gone."""
        undo, guesses = self._checkpoint(), self._guesses
        try:
            yield
        except (UnliftableError, RaggedError):
            undo()
        except SumruleError:
            if self._guesses == guesses:
                raise
            undo()

    def _lift(self, statement: tree.Statement) -> None:
        match statement:
            case tree.Block():
                self._block(statement.body)
            case tree.If():
                self._if(statement, [])
            case tree.For() | tree.ForEach():
                self._for(statement)
            case tree.While():
                raise UnliftableError
            case _:
                self.perform(statement)

    def _lift_boldly(self, statement: tree.Statement) -> None:
        self._has_padded, self._flow.has_objected, self._flow.may_object = False, False, True
        try:
            self._lift(statement)
        finally:
            self._flow.may_object = False

    def _lift_plainly(self, statement: tree.Statement) -> None:
        if not (self._has_padded or self._flow.has_objected):  # It would fail as before.
            raise UnliftableError
        with self._with(_pads=False):
            self._lift(statement)

    def _lift_unrolled(self, statement: tree.Statement) -> None:
        with self._with(_unrolls=True):
            self._lift(statement)

    def _repeat(self) -> None:
        self._repeats += 1
        if self._repeats > _MOST_REPEATS:
            raise UnliftableError

    def _block(self, body: Sequence[tree.Statement], own: Mapping[str, Any] = {}) -> Any:
        """Run to the end, or to a ``continue`` or a ``return``. What follows a branch that may jump runs inside it."""
        with self._with(variables={**self.variables, **own}):
            for position, statement in enumerate(body, 1):
                if not effects([statement]).exits:
                    self.statement(statement)
                    continue
                with graph.at(statement.span):
                    match statement:
                        case tree.Return():
                            return statement.value and self.evaluate(statement.value)
                        case tree.Continue():
                            return None
                        case tree.Block():
                            return self._block([*statement.body, *body[position:]])
                        case tree.If():
                            self._repeat()
                            return self._if(statement, body[position:])
                raise UnliftableError
        return None

    def _opaque(self, body: Sequence[tree.Statement], scope: Mapping[str, Any], returns: Any = None) -> Any:
        does, own = acts(body), effects(body)
        values = {name: each_leaf(self.read, scope[name]) for name in sorted(own.mentioned & scope.keys())}
        if self._guard is not None or (self._in_loop and not self._suits_a_row(values, own.assigned, does)):
            raise UnliftableError
        stream, target = self.stream if "draws" in does else None, self.target() if "reads_target" in does else None
        changed, added, result = run_opaque(body, values, self.as_callable, stream, target, returns)
        for name, value in changed.items():
            each_leaf(lambda cell, node: self.store(cell, (), node), scope[name], value)
        if "increments" in does or (added.free and does - {"draws", "reads_target"}):
            self.increment("target" if "increments" in does else CHECK, added)
        return result

    def _suits_a_row(self, values: Mapping[str, Any], assigned: Iterable[str], does: frozenset[str]) -> bool:
        operands = [node for node in leaves(tuple(values.values())) if node.free]
        are_small = all(graph.is_static(node.shape) and node.size <= _LARGEST_OPERAND for node in operands)
        are_private = all(cell.domain is self._domain or not cell.shape for cell in self._cells(assigned))
        return are_small and are_private and "print" not in does

    # Branches

    def _if(self, statement: tree.If, rest: Sequence[tree.Statement]) -> Any:
        then, otherwise = ([*arm, *rest] for arm in (statement.then, statement.otherwise))
        arms = functools.partial(self._block, then), functools.partial(self._block, otherwise)
        return self._branch(self.condition(statement.condition), arms, self._cells(effects(then + otherwise).assigned))

    def choose(self, condition: Node, then: Arm, otherwise: Arm, type: types.Type) -> Any:
        return self._branch(condition, (then, otherwise), [])

    def _branch(self, condition: Node, arms: tuple[Arm, Arm], assigned: Sequence[Cell]) -> Any:
        known = self._flow.known(condition, self._domain)
        if known is None:
            return self._both(condition, arms)
        if known.all() or not known.any():
            return arms[0 if known.any() else 1]()
        outer, merged = self._domain, None
        for taken, arm in zip((known, ~known), arms, strict=True):
            with self._inside(taken.astype(int), assigned):
                value = arm()
                if value is not None:
                    merged = merged or each_leaf(lambda node: Cell(blank(node), outer), value)
                    _require_alike(merged, value)
                    each_leaf(lambda cell, node: self._flow.write(cell, (), node, self._domain), merged, value)
        for cell in leaves(merged or ()):
            cell.current = None
        return merged and each_leaf(self.read, merged)

    def _both(self, condition: Node, arms: tuple[Arm, Arm]) -> Any:
        """Run both arms of a branch on unknowns, each under its guard."""
        self._guesses += 1
        values = []
        for taken, arm in zip((condition, ~condition), arms, strict=True):
            with self._with(_guard=taken if self._guard is None else self._guard & taken):
                values.append(arm())
        if values[0] is None or values[1] is None:  # An arm without a value has rejected.
            return values[1] if values[0] is None else values[0]
        _require_alike(*values)
        return each_leaf(functools.partial(ops.where, condition), *values)

    # Loops

    def _for(self, loop: tree.For | tree.ForEach) -> None:
        count, item, reads = self.iteration(loop)
        counts, does = self._flow.known(count, self._domain), effects(loop.body)
        if counts is None or does.exits - {tree.Continue}:
            raise UnliftableError
        most = int(counts.max())
        if most == counts.min() and most <= (_FEW_TRIPS if self._unrolls else 1):
            for trip in range(most):
                self._repeat()
                self._block(loop.body, {loop.variable: item(graph.constant(trip))})
            return
        assigned, first_term = self._cells(does.assigned), len(self.terms)
        with self._inside(np.asarray(counts), assigned, reads) as domain:
            for cell in assigned:
                cell.loop = cell.loop if cell.is_changing else domain
            self._body(loop.body, {loop.variable: item(domain.step)}, assigned)
        if not self._in_loop:
            for cell in assigned:
                self._flow.settle(cell)
            self.terms[first_term:] = [
                Term(name, self._flow.stack(value, rows), span, self._domain)
                for name, value, span, rows in self.terms[first_term:]
            ]

    def _body(self, body: Sequence[tree.Statement], own: Mapping[str, Any], assigned: Sequence[Cell]) -> None:
        undo = self._checkpoint()
        try:
            self._block(body, own)
            return
        except UnevenError as uneven:
            groups = uneven.groups(self._domain)
        undo()
        if len(groups) == 1:
            raise UnliftableError
        for group in groups:
            self._repeat()
            with self._inside(group.astype(int), assigned):
                self._body(body, own, assigned)

    # Functions

    def call_function(self, function: tree.Function, arguments: Sequence[Any]) -> Any:
        scope = {parameter.name: value for parameter, value in zip(function.parameters, arguments, strict=True)}
        if function in self._calls:
            self._repeat()
            if len(self._calls) > _DEEPEST_CALL:
                raise UnliftableError
        with self._attempt(), self._with(variables=scope, _calls=[*self._calls, function]):
            result = self._block(function.body)
            if result is None and function.returns != types.VOID:  # It has rejected.
                raise UnliftableError
            return result
        if not function.returns.is_scalar or function in self._calls:
            raise UnliftableError  # The size of its result is not known, so the caller's statement must do.
        return self._opaque(function.body, scope, scalar_of(function.returns))

    def as_callable(self, function: tree.Function) -> Callable[..., Any]:
        def called(*arguments: Any) -> Any:
            inner = Lifter({}, self.stream, self.lifts)
            try:
                result = inner.call_function(function, each_leaf(graph.as_node, arguments))
            except UnliftableError:
                message = f"The size of the result of {function.name} cannot be told before it runs."
                hint = "Assign the result to a variable, and return that at the end of the function."
                raise ModelError(message, function.span, hint) from None
            return after(result, [term.value for term in inner.terms])

        return called


def _initialisation(declaration: tree.Declaration) -> tree.Assign:
    assert declaration.value is not None
    variable = tree.Variable(declaration.span, declaration.name, type=declaration.sized_type.type)
    return tree.Assign(declaration.span, variable, declaration.value)


def _require_alike(first: Any, second: Any) -> None:
    shapes = [[leaf.shape for leaf in leaves(value)] for value in (first, second)]
    if shapes[0] != shapes[1] or not all(map(graph.is_static, shapes[0])):
        raise UnliftableError
