"""Expressions and simple statements as graphs. Subclasses decide how variables are kept and how control flows."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Dim, Node, Shape
from sumrule.compiler.ops import INT
from sumrule.frontend.stan import library, tree, types
from sumrule.frontend.stan.library.constraints import Declared
from sumrule.frontend.stan.library.registry import each_leaf, first_leaf
from sumrule.frontend.stan.lowering import selection
from sumrule.frontend.stan.lowering.effects import is_recursive
from sumrule.frontend.stan.lowering.naming import name_of, variate_of
from sumrule.frontend.stan.lowering.selection import Selector, fatal_rule, fitted, simplified
from sumrule.frontend.stan.lowering.truncation import truncation_term
from sumrule.frontend.stan.lowering.values import leaves, promoted, unset

Arm = Callable[[], Any]
_NEVER_FAIL = ("logical_", "add", "subtract", "multiply", "minus")


class Interpreter(ABC):
    """``variables`` holds, for each name in scope, a node that never changes, or a cell, or a tuple of either."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.variables = dict(variables)

    @property
    @abstractmethod
    def stream(self) -> Node: ...

    @abstractmethod
    def load(self, cell: Any, selectors: Sequence[Selector]) -> Node: ...

    @abstractmethod
    def store(self, cell: Any, selectors: Sequence[Selector], value: Node) -> None: ...

    @abstractmethod
    def new_variable(self, name: str, value: Node) -> Any: ...

    @abstractmethod
    def increment(self, name: str, value: Node) -> None: ...

    @abstractmethod
    def target(self) -> Node: ...

    @abstractmethod
    def message(self, statement: tree.Message, parts: list[Any]) -> None: ...

    @abstractmethod
    def choose(self, condition: Node, then: Arm, otherwise: Arm, type: types.Type) -> Any:
        """The value of one arm. The other has no effect, and cannot fail."""

    @abstractmethod
    def call_function(self, function: tree.Function, arguments: Sequence[Any]) -> Any: ...

    @abstractmethod
    def as_callable(self, function: tree.Function) -> Callable[..., Any]:
        """The function from graphs to a graph, for a higher-order built-in."""

    def length(self, count: Node) -> Dim:
        return graph.as_dim(count)

    def checked(self, compute: Arm) -> Any:
        """The result of ``compute``, which adds nodes that may fail."""
        return compute()

    # Expressions

    def evaluate(self, expression: tree.Expression) -> Any:
        match expression:
            case tree.Literal():
                return graph.constant(expression.value)
            case tree.Variable() | tree.Indexed() | tree.TupleItem():
                holder, selectors = self._place(expression)
                return each_leaf(lambda leaf: self.read(leaf, selectors), holder)
            case tree.Promote():
                return promoted(self.evaluate(expression.value), expression.type)
            case tree.Call(arguments=[tree.FunctionReference(function=function), *rest]) if expression.name.startswith(
                "reduce_sum"
            ) and is_recursive(function):
                # As a plain call, which may recurse. A solver's function is traced apart from its caller.
                return self.apply(expression, [lambda *xs: self.call_function(function, xs), *map(self.evaluate, rest)])
            case tree.Call() | tree.UserCall():
                return self.apply(expression, [self.evaluate(argument) for argument in expression.arguments])
            case tree.FunctionReference():
                return self.as_callable(expression.function)
            case tree.Logical():
                return self._logical(expression)
            case tree.Conditional():
                return self._conditional(expression)
            case tree.TupleLiteral():
                return tuple(map(self.evaluate, expression.items))
        assert isinstance(expression, tree.ArrayLiteral | tree.RowLiteral)
        items = [self.evaluate(item) for item in expression.items]
        with graph.at(expression.span):
            return self.checked(lambda: each_leaf(_stacked, *items)) if items else graph.broadcast_to(0.0, [0])

    def condition(self, expression: tree.Expression) -> Node:
        return library.truth(self.evaluate(expression))

    def read(self, holder: Any, selectors: Sequence[Selector] = ()) -> Node:
        return selection.select(holder, selectors) if isinstance(holder, Node) else self.load(holder, selectors)

    def value_of(self, name: str) -> Any:
        return each_leaf(self.read, self.variables[name])

    def apply(self, call: tree.Call | tree.UserCall, arguments: Sequence[Any]) -> Any:
        if isinstance(call, tree.UserCall):
            return self.call_function(call.function, arguments)
        if call.name == "target":
            return self.target()
        return self._built_in(call, arguments, [argument.type for argument in call.arguments])

    def _built_in(self, call: tree.Call, arguments: Sequence[Any], given: Sequence[types.Type]) -> Any:
        add_jacobian = functools.partial(self.increment, "jacobian")
        context = library.Context(call.span, self.stream, call.unnormalised, add_jacobian)
        return self.checked(lambda: library.call(call.name, arguments, given, context))

    def _logical(self, expression: tree.Logical) -> Any:
        left, is_and = self.condition(expression.left), expression.operator == "&&"
        if _is_harmless(expression.right):
            return graph.cast(
                (ops.logical_and if is_and else ops.logical_or)(left, self.condition(expression.right)), INT
            )
        return self._either(
            left if is_and else ~left,
            lambda: graph.cast(self.condition(expression.right), INT),
            lambda: graph.constant(0 if is_and else 1),
            types.INT,
        )

    def _conditional(self, expression: tree.Conditional) -> Any:
        condition, arms = self.condition(expression.condition), (expression.then, expression.otherwise)
        if all(map(_is_harmless, arms)):
            return ops.where(condition, *map(self.evaluate, arms))
        return self._either(condition, lambda: self.evaluate(arms[0]), lambda: self.evaluate(arms[1]), expression.type)

    def _either(self, condition: Node, then: Arm, otherwise: Arm, type: types.Type) -> Any:
        if condition.free:
            return self.choose(condition, then, otherwise, type)
        return then() if condition.value else otherwise()

    # Indexing

    def _place(self, expression: tree.Expression) -> tuple[Any, list[Selector]]:
        """What holds a value, and the part of it that is meant."""
        if isinstance(expression, tree.Variable):
            return self.variables[expression.name], []
        if isinstance(expression, tree.TupleItem):
            holder, selectors = self._place(expression.value)
            return holder[expression.position], selectors
        if not isinstance(expression, tree.Indexed):
            return self.evaluate(expression), []
        holder, selectors = self._place(expression.value)
        if any(selector is None or selector.shape for selector in selectors):
            holder, selectors = each_leaf(lambda leaf: self.read(leaf, selectors), holder), []
        lengths, name = leaves(holder)[0].shape[len(selectors) :], name_of(expression) or "this value"
        pairs = zip(expression.indices, lengths, strict=False)
        return holder, selectors + [self._selector(index, length, name) for index, length in pairs]

    def _selector(self, index: tree.Expression | tree.Slice, length: Dim, name: str) -> Any:
        with graph.at(index.span):
            if not isinstance(index, tree.Slice):
                value = self.evaluate(index)
                return self.checked(lambda: selection.position(value, length, name))
            if not (index.lower or index.upper):
                return None
            lower = self.evaluate(index.lower) if index.lower else graph.constant(1)
            upper = self.evaluate(index.upper) if index.upper else graph.as_node(length)
            count = self.length(trips(lower, upper))
            return self.checked(lambda: selection.run_of(lower, upper, count, length, name))

    # Statements that do not branch

    def perform(self, statement: tree.Statement) -> None:
        match statement:
            case tree.Declaration():
                value = unset(statement.name, self.declared(statement))
                if statement.value:
                    self.variables[statement.name] = value  # Its own first value may read it.
                    given = self.evaluate(statement.value)
                    value = each_leaf(lambda new, old: self._fitted(new, old.shape, statement.name), given, value)
                self.variables[statement.name] = each_leaf(functools.partial(self.new_variable, statement.name), value)
            case tree.Assign():
                self._assign(statement.target, self.evaluate(statement.value))
            case tree.Increment():
                name = "jacobian" if statement.jacobian else variate_of(statement.value)
                self.increment(name, self.evaluate(statement.value))
            case tree.Tilde():
                arguments = [self.evaluate(argument) for argument in statement.density.arguments]
                name = variate_of(statement.density)
                self.increment(name, self.apply(statement.density, arguments))
                if statement.truncation:
                    self.increment(name, truncation_term(self, statement.truncation, arguments))
            case tree.CallStatement():
                self.evaluate(statement.call)
            case tree.Message():
                self.message(statement, [p if isinstance(p, str) else self.evaluate(p) for p in statement.parts])

    def declared(self, declaration: tree.Declaration) -> Declared:
        def evaluated(sized: tree.SizedType) -> Declared:
            shape = tuple(self._size(size, declaration.name) for size in sized.array_sizes + sized.sizes)
            bounds = {kind: self.evaluate(bound) for kind, bound in sized.constraints.items()}
            return Declared(sized.keyword, shape, bounds, tuple(map(evaluated, sized.items)))

        return evaluated(declaration.sized_type)

    def _size(self, expression: tree.Expression, name: str) -> Dim:
        size = self.evaluate(expression)
        if graph.bounds(size)[0] >= 0:
            return self.length(size)
        with graph.at(expression.span):
            rule = fatal_rule(f"{name} is declared with the size {{0}}, but a size cannot be negative.")
        return self.length(self.checked(lambda: graph.require(size, size >= 0, rule, size)))

    def _fitted(self, value: Node, shape: Shape, what: str) -> Any:
        return value if value.shape == shape else self.checked(lambda: fitted(value, shape, what))

    def _assign(self, target: tree.Expression, value: Any) -> None:
        if isinstance(target, tree.TupleLiteral):
            for item, part in zip(target.items, self.snapshot(value), strict=True):
                self._assign(item, part)
            return
        holder, selectors = self._place(target)
        what = f"this part of {name_of(target)}" if selectors else name_of(target)
        parts = leaves(self.snapshot(value)) if isinstance(value, tuple) else [value]
        for cell, part in zip(leaves(holder), parts, strict=True):
            self.store(cell, selectors, self._fitted(part, selection.selected_shape(cell.shape, selectors), what))

    def snapshot(self, value: Any) -> Any:
        """``value`` as it is now, whatever is assigned later."""
        return value

    # What loops share

    def iteration(self, loop: tree.For | tree.ForEach) -> tuple[Node, Callable[[Node], Any], list[Node]]:
        """How many trips a loop makes, its variable as a function of the trip from 0, and what that function reads."""
        if isinstance(loop, tree.For):
            lower, upper = (self.snapshot(self.evaluate(end)) for end in (loop.lower, loop.upper))
            return trips(lower, upper), lambda step: simplified(step + lower), [lower]
        items = self.snapshot(self.evaluate(loop.container))
        if loop.container.type == types.MATRIX:
            items = graph.reshape(graph.transpose(items), [items.size])
        count = graph.as_node(first_leaf(items).shape[0])
        return count, lambda step: each_leaf(lambda leaf: graph.gather(leaf, [step]), items), leaves(items)


def trips(lower: Node, upper: Node) -> Node:
    count = simplified(upper - lower + 1)
    if not count.free:
        return graph.constant(max(int(count.value), 0))
    return count if graph.bounds(count)[0] >= 0 else graph.as_node(ops.where(count > 0, count, 0))


def _stacked(first: Node, *others: Node) -> Node:
    return graph.stack([first, *(fitted(item, first.shape, "the first item") for item in others)])


def _is_harmless(expression: tree.Expression) -> bool:
    """Is it a scalar that may be computed even where the program would not compute it?"""
    match expression:
        case tree.Literal() | tree.Variable():
            return expression.type.is_scalar
        case tree.Promote():
            return _is_harmless(expression.value)
        case tree.Logical():
            return _is_harmless(expression.left) and _is_harmless(expression.right)
        case tree.Call():
            return expression.name.startswith(_NEVER_FAIL) and all(map(_is_harmless, expression.arguments))
    return False
