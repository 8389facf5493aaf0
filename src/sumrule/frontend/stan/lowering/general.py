"""The general path: any statement as kernel code, run in the order written. It is the oracle for lifting.

Reverse-mode differentiation cannot follow a jump, so ``break``, ``continue`` and ``return`` set a flag instead.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.kernel import Builder, Value
from sumrule.compiler.lowering import View
from sumrule.compiler.rules import Rule
from sumrule.errors import SumruleError
from sumrule.frontend.stan import tree, types
from sumrule.frontend.stan.lowering import messages, results
from sumrule.frontend.stan.lowering.effects import effects, is_recursive
from sumrule.frontend.stan.lowering.interpreter import Arm
from sumrule.frontend.stan.lowering.memory import InMemory
from sumrule.frontend.stan.lowering.recursion import Routines
from sumrule.frontend.stan.lowering.values import leaves, regrouped

_RUNNING = 0
_JUMPS: dict[type, int] = {tree.Continue: 1, tree.Break: 2, tree.Return: 3}
_LONG_LOOP = 10**6  # Trips beyond which Ctrl-C must be able to end a loop.

Callables = Callable[[tree.Function], Callable[..., Any]]


class _Frame(NamedTuple):
    """Of the function, or the outermost statement, that is running."""

    assigned: frozenset[str]
    jump: Value | None = None  # A cell, if any statement jumps.
    give: Callable[[Any], None] | None = None  # Takes the value that is returned.


class General(InMemory):
    def __init__(
        self, builder: Builder, callables: Callables, routines: Routines | None = None, depth: Any = 0
    ) -> None:
        super().__init__(builder)
        self.total = builder.variable(0.0)  # What is added to the target here.
        self.earlier: Any = 0.0  # The target before that.
        self.depth = depth  # Of recursion.
        self._callables = callables
        self._routines = routines or Routines(lambda *args: General(args[0], callables, *args[1:]))
        self._frame = _Frame(frozenset())
        self.muted = False  # While work is repeated, its effects are not.
        self.quiet = False  # Nor does it print while it is repeated for its derivatives.

    def new_variable(self, name: str, value: Node) -> Any:
        return super().new_variable(name, value) if name in self._frame.assigned else self.snapshot(value)

    # Effects

    def increment(self, name: str, value: Node) -> None:
        if not self.muted:
            self.builder.accumulate(self.total, 0, self._value(graph.grand_total([value])))

    def target(self) -> Node:
        return self.scalar(self.builder.load(self.total) + self.earlier)

    def message(self, statement: tree.Message, parts: list[Any]) -> None:
        if statement.kind != "print":
            rule, details = messages.rejection(parts, statement.span, fatal=statement.kind == "fatal_error")
            self.builder.require(False, rule, [view.at() for view in self.views(details)])
        elif not (self.muted or self.quiet):
            messages.emit_print(self.builder, parts, self.views(messages.unknown_leaves(parts)))

    @contextlib.contextmanager
    def _deferring_errors(self) -> Iterator[None]:
        """A mistake that shows while code is written is an error only if that code is reached."""
        try:
            yield
        except SumruleError as error:
            self.builder.require(False, Rule(lambda index, details, found=error: found, fatal=True))  # type: ignore[misc]

    # Control

    def run_body(
        self, body: Sequence[tree.Statement], variables: Mapping[str, Any], give: Callable[[Any], None] | None = None
    ) -> None:
        """Run a function's body, or an outermost statement."""
        with self._entered(body, variables, give), self._deferring_errors():
            self._run(body)

    @contextlib.contextmanager
    def _entered(self, body: Sequence[tree.Statement], variables: Mapping[str, Any], give: Any) -> Iterator[None]:
        saved = self.variables, self._frame
        self.variables = dict(variables)
        self._frame = _Frame(effects(body).assigned, self.builder.variable(_RUNNING) if give else None, give)
        try:
            yield
        finally:
            self.variables, self._frame = saved

    def _block(self, body: Sequence[tree.Statement], own: Mapping[str, Any] = {}) -> None:
        outer, self.variables = self.variables, {**self.variables, **own}
        with self._deferring_errors():
            self._run(body)
        self.variables = outer

    def _run(self, body: Sequence[tree.Statement]) -> None:
        for position, statement in enumerate(body, 1):
            with graph.at(statement.span):
                self._statement(statement)
            if effects([statement]).exits and body[position:]:
                with self.builder.when(self._is(_RUNNING)):
                    self._block(body[position:])
                return

    def _is(self, state: int) -> Any:
        assert self._frame.jump is not None
        return ops.equal(self.builder.load(self._frame.jump), state)

    def _statement(self, statement: tree.Statement) -> None:
        match statement:
            case tree.Block():
                self._block(statement.body)
            case tree.If():
                then, otherwise = (functools.partial(self._block, arm) for arm in (statement.then, statement.otherwise))
                self._branch(self.condition(statement.condition), then, otherwise)
            case tree.For() | tree.ForEach():
                self._for(statement)
            case tree.While():
                self._while(lambda: self._value(self.condition(statement.condition)), statement.body, dict)
            case tree.Break() | tree.Continue() | tree.Return():
                assert self._frame.jump is not None
                if isinstance(statement, tree.Return) and statement.value and self._frame.give:
                    self._frame.give(self.evaluate(statement.value))
                self.builder.store(self._frame.jump, 0, _JUMPS[type(statement)])
            case _:
                self.perform(statement)

    def _branch(self, condition: Node, then: Arm, otherwise: Arm) -> None:
        if not condition.free:
            (then if condition.value else otherwise)()
            return
        holds = self._value(condition)
        for taken, arm in ((holds, then), (~holds, otherwise)):
            with self.builder.when(taken), self._deferring_errors():
                arm()

    def _for(self, loop: tree.For | tree.ForEach) -> None:
        count, item, _ = self.iteration(loop)
        builder, most = self.builder, graph.bounds(count)[1]
        if most <= 0:
            return
        trips = self._value(count)

        def own(step: Value) -> dict[str, Any]:
            return {loop.variable: item(self.scalar(step, 0, most - 1))}

        if effects(loop.body).exits <= {tree.Continue}:
            with builder.loop(trips) as step:
                if not count.free and most > _LONG_LOOP:
                    builder.poll()
                self._trip(loop.body, own(step))
            return
        counter = builder.variable(0)

        def advance() -> dict[str, Any]:
            step = builder.load(counter)
            builder.store(counter, 0, step + 1)
            return own(step)

        self._while(lambda: builder.load(counter) < trips, loop.body, advance, may_not_end=False)

    def _while(self, test: Arm, body: list[tree.Statement], own: Arm, may_not_end: bool = True) -> None:
        builder = self.builder
        with builder.repeat() as again:
            if may_not_end:
                builder.poll()
            goes_on = builder.variable(0)
            with self._deferring_errors(), builder.when(test()):
                builder.store(goes_on, 0, self._trip(body, own()))
            again(builder.load(goes_on))

    def _trip(self, body: list[tree.Statement], own: Mapping[str, Any]) -> Any:
        """Run a loop's body. Returns whether the loop may go on."""
        exits, outer = effects(body).exits, self._frame
        if not exits:
            self._block(body, own)
            return 1
        jump = self.builder.variable(_RUNNING)
        self._frame = outer._replace(jump=jump)
        self._block(body, own)
        self._frame, state = outer, self.builder.load(jump)
        if tree.Return in exits and outer.jump is not None:
            self.builder.store(outer.jump, 0, ops.where(ops.equal(state, _JUMPS[tree.Return]), state, _RUNNING))
        return state < _JUMPS[tree.Break]

    # Values that come out of control flow

    def choose(self, condition: Node, then: Arm, otherwise: Arm, type: types.Type) -> Any:
        condition = self.snapshot(condition)
        return self.collect(type, lambda give: self._branch(condition, lambda: give(then()), lambda: give(otherwise())))

    def collect(self, type: types.Type, compute: Callable[[Callable[[Any], None]], None]) -> Any:
        """The one value that ``compute`` gives, from whichever of its branches."""

        def fill(outlet: results.Outlet, again: bool) -> None:
            muted, self.muted = self.muted, self.muted or again
            compute(lambda value: outlet.put(self.views(leaves(value))))
            self.muted = muted

        return self.received(type, results.collect(self.builder, type, fill))

    def received(self, type: types.Type, views: Sequence[View]) -> Any:
        return regrouped(results.structure(type), map(self.wrap, views)) if views else None

    def call_function(self, function: tree.Function, arguments: Sequence[Any]) -> Any:
        held = self._held(tuple(arguments), copies=False)
        if is_recursive(function):
            return self._routines.call(self, function, held)
        variables = {parameter.name: value for parameter, value in zip(function.parameters, held, strict=True)}
        body, last = function.body[:-1], function.body[-1] if function.body else None
        if isinstance(last, tree.Return) and last.value and not effects(body).exits:
            with self._entered(body, variables, None):
                self._run(body)
                return self._held(self.evaluate(last.value), copies=False)
        return self.collect(function.returns, lambda give: self.run_body(function.body, variables, give))

    def as_callable(self, function: tree.Function) -> Callable[..., Any]:
        return self._callables(function)
