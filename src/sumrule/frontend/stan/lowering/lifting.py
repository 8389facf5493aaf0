"""Statements as array graphs: loops become maps, sums and recurrences, and branches become index sets or ``where``.

A statement that cannot be lifted takes the general path, alone.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Dim, Kind, Node, RaggedError
from sumrule.compiler.graph.payloads import SUM
from sumrule.errors import ModelError, Span, SumruleError
from sumrule.frontend.stan import tree, types
from sumrule.frontend.stan.library.registry import each_leaf
from sumrule.frontend.stan.lowering import messages
from sumrule.frontend.stan.lowering.accesses import Cell
from sumrule.frontend.stan.lowering.dataflow import Dataflow
from sumrule.frontend.stan.lowering.domains import Domain, UnliftableError
from sumrule.frontend.stan.lowering.effects import acts, effects
from sumrule.frontend.stan.lowering.general import run_opaque
from sumrule.frontend.stan.lowering.guards import guarded
from sumrule.frontend.stan.lowering.interpreter import Arm, Interpreter
from sumrule.frontend.stan.lowering.selection import Selector
from sumrule.frontend.stan.lowering.values import UNSET, after, leaves, regrouped, scalar_of

CHECK = "a check"  # The name of a term that is zero, and is there to reject or to print.
_FEW_TRIPS = 8  # A loop this short is unrolled if it cannot be lifted.
_MOST_REPEATS = 200  # Of unrolled trips, recursive calls and copied statements, in one outermost statement.
_DEEPEST_CALL = 24
_LARGEST_OPERAND = 64  # Of general code inside a lifted loop, where each row gets its own copy.


class Term(NamedTuple):
    """Something that is added to the target."""

    name: str
    value: Node
    span: Span | None
    domain: Domain


class Lifter(Interpreter):
    def __init__(self, variables: Mapping[str, Any], stream: Node, lifts: bool = True) -> None:
        super().__init__(variables)
        self.terms: list[Term] = []
        self.lifts = lifts  # If not, every statement but a declaration takes the general path.
        self._flow = Dataflow()
        self._domain = Domain(stream)
        self._guard: Node | None = None  # The conditions on unknowns under which the statement at hand runs.
        self._guesses = 0  # How many branches on unknowns have been entered.
        self._unrolls = False
        self._repeats = 0
        self._calls: list[tree.Function] = []

    @property
    def stream(self) -> Node:
        return self._domain.stream

    @property
    def _in_loop(self) -> bool:
        return self._domain.parent is not None

    @contextlib.contextmanager
    def _with(self, **values: Any) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(saved)

    def _cells(self, names: Iterable[str]) -> list[Cell]:
        holders = (leaf for name in sorted(names) for leaf in leaves(self.variables.get(name, ())))
        return [holder for holder in holders if isinstance(holder, Cell)]

    # Variables and effects

    def new_variable(self, name: str, value: Node) -> Cell:
        cell = Cell(graph.broadcast_to(UNSET[value.type], value.shape), self._domain, self._guard)
        self.store(cell, (), value)
        return cell

    def load(self, cell: Cell, selectors: Sequence[Selector]) -> Node:
        return self._flow.read(cell, selectors, self._domain)

    def store(self, cell: Cell, selectors: Sequence[Selector], value: Node) -> None:
        self._require_static([value, cell.initial])
        if self._guard is not None and self._guard is not cell.guard:
            value = _chosen(self._guard, value, self.load(cell, selectors))
        self._flow.write(cell, selectors, value, self._domain)

    def _require_static(self, nodes: Iterable[Node]) -> None:
        if (self._in_loop or self._guard is not None) and not all(graph.is_static(node.shape) for node in nodes):
            raise UnliftableError

    def length(self, count: Node) -> Dim:
        known = self._flow.known(count, self._domain) if count.free else None
        return graph.as_dim(count) if known is None or known.min() != known.max() else int(known.max())

    def checked(self, compute: Arm) -> Any:
        if self._guard is None and not self._in_loop:
            return compute()
        start = graph.variable("start").serial
        result = compute()
        nodes = [] if result is None else leaves(result)
        self._require_static(nodes)
        if self._guard is None or result is None:
            return result
        waived = guarded(
            nodes, self._guard, lambda n: n.serial > start, lambda n: self._flow.is_data([n], self._domain)
        )
        return regrouped(result, iter(waived))

    def increment(self, name: str, value: Node) -> None:
        while value.kind is Kind.REDUCE and value.attr[0] is SUM and graph.is_static(value.args[0].shape):
            value = value.args[0]
        value = graph.cast(value if graph.is_static(value.shape) else graph.total(value), ops.FLOAT)
        value = value if self._guard is None else ops.where(self._guard, value, 0.0)
        self.terms.append(Term(name, value, graph.current_span(), self._domain))

    def target(self) -> Node:
        if self._in_loop:
            raise UnliftableError
        return graph.grand_total(term.value for term in self.terms)

    def message(self, statement: tree.Message, parts: list[Any]) -> None:
        if statement.kind == "print":
            if self._in_loop or self._guard is not None or messages.unknown_leaves(parts):
                raise UnliftableError
            print(messages.text(parts, str))
            return
        rule, details = messages.rejection(parts, statement.span, fatal=statement.kind == "fatal_error")
        check = graph.require(0.0, False if self._guard is None else ~self._guard, rule, *details)
        self.terms.append(Term(CHECK, check, statement.span, self._domain))

    # Statements

    def statement(self, statement: tree.Statement) -> None:
        """Run a statement that no jump leaves, in the first way that works."""
        if not (self._in_loop or self._calls or self._unrolls):
            self._repeats = 0
        ways: list[Callable[[Any], None]] = [self._lift] if self.lifts else []
        if self.lifts and isinstance(statement, tree.For | tree.ForEach) and not (self._in_loop or self._unrolls):
            ways.append(self._lift_unrolled)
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

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """Undo the work inside if it cannot be lifted, or if it fails where the program might not have gone."""
        cells = [(cell, vars(cell).copy()) for cell in self._cells(self.variables)]
        count, guesses = len(self.terms), self._guesses
        try:
            yield
        except (UnliftableError, RaggedError, SumruleError) as error:
            if isinstance(error, SumruleError) and self._guesses == guesses:
                raise
            del self.terms[count:]
            for cell, state in cells:
                vars(cell).update(state)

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
                    merged = merged or each_leaf(lambda node: self._result_cell(node, outer), value)
                    _require_alike(merged, value)
                    each_leaf(lambda cell, node: self._flow.write(cell, (), node, self._domain), merged, value)
        for cell in leaves(merged or ()):
            cell.current = None
        return merged and each_leaf(self.read, merged)

    def _result_cell(self, like: Node, domain: Domain) -> Cell:
        return Cell(graph.broadcast_to(UNSET[like.type], like.shape), domain)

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

    @contextlib.contextmanager
    def _inside(self, counts: Array, assigned: Sequence[Cell], reads: Sequence[Node] = ()) -> Iterator[Domain]:
        holders = leaves(tuple(self.variables.values()))
        cells = {holder: holder.current for holder in holders if isinstance(holder, Cell)}
        inherited = [*cells.values(), *holders, *reads, self._guard]
        domain = self._domain.nested(counts, (node for node in inherited if isinstance(node, Node)))
        self._require_static_cells(assigned)
        for cell in assigned:
            cell.current = cells[cell] = None
        try:
            with self._with(_domain=domain):
                yield domain
        finally:
            domain.is_open = False
            for cell, current in cells.items():  # What was read inside means nothing outside.
                cell.current = current

    def _require_static_cells(self, cells: Iterable[Cell]) -> None:
        if not all(graph.is_static(cell.shape) for cell in cells):
            raise UnliftableError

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
                cell.loop = cell.loop if cell.loop and cell.loop.is_open else domain
            self._block(loop.body, {loop.variable: item(domain.step)})
        if not self._in_loop:
            for cell in assigned:
                self._flow.settle(cell)
            self.terms[first_term:] = [
                Term(name, self._flow.stack(value, rows), span, self._domain)
                for name, value, span, rows in self.terms[first_term:]
            ]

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


def _chosen(guard: Node, new: Node, old: Node) -> Node:
    """``where(guard, new, old)``. After both arms of a branch have assigned, the value before them is gone."""
    if graph.is_op(old, ops.where) and graph.is_op(guard, ops.logical_not) and guard.args[0] is old.args[0]:
        return graph.as_node(ops.where(old.args[0], old.args[1], new))
    return graph.as_node(ops.where(guard, new, old))
