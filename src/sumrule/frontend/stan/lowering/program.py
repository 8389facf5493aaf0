"""A checked program and its data as a ``Model``, block by block."""

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Kind, Node
from sumrule.errors import DataError, ModelError, SumruleWarning, did_you_mean
from sumrule.frontend.stan import checker, tree
from sumrule.frontend.stan.data import Data
from sumrule.frontend.stan.library import constraints
from sumrule.frontend.stan.library.constraints import Declared
from sumrule.frontend.stan.library.registry import each_leaf
from sumrule.frontend.stan.lowering.domains import UnliftableError
from sumrule.frontend.stan.lowering.effects import acts, effects, require_few_calls
from sumrule.frontend.stan.lowering.guards import check_alone
from sumrule.frontend.stan.lowering.lifting import Lifter
from sumrule.frontend.stan.lowering.tracing import CHECK
from sumrule.frontend.stan.lowering.values import after, leaf_types, leaves, named_leaves, unset
from sumrule.limits import most_elements
from sumrule.models import Factor, Model, Tracked, Unknown
from sumrule.models.sites import Site
from sumrule.threads import lasting_lock

_PYTHON_FRAMES = 10_000  # Enough for the deepest program that the checker accepts.


class StanModel(Model):
    """A Stan program bound to its data. ``seed`` fixes the random numbers of transformed data."""

    caution: str | None = None  # The warning that was given when the program was read, in this process.

    def __init__(
        self, program: tree.Program, data: Any = None, name: str = "model", seed: int = 0, _lifts: bool = True
    ) -> None:
        self.program, self.seed, self._lifts = program, seed, _lifts
        self.stream = graph.variable("stream")
        with _room_to_lower():
            require_few_calls(
                program.transformed_data + program.transformed_parameters + program.model + program.generated_quantities
            )
            self.data = self._bound(Data(data, program.data))
            self._scope = self._with_transformed_data()
            super().__init__(self._sites(), origin=1, stream=self.stream, name=name)

    @property
    def source(self) -> str:
        """The program's text, with the included files in place."""
        return self.program.source

    @property
    def arguments(self) -> dict[str, Any]:
        values = {name: each_leaf(lambda node: node.value.copy(), value) for name, value in self.data.items()}
        return {entry.name: _as_given(values[entry.name], entry.sized_type) for entry in self.program.data}

    def rebound(self, **replacements: Any) -> "StanModel":
        for name in replacements:
            if name not in self.data:
                hint = did_you_mean(name, self.data) or f"It has {', '.join(self.data) or 'none'}."
                raise DataError(f"The data block has no variable '{name}'.", hint=hint)
        return StanModel(self.program, self.arguments | replacements, self.name, self.seed, self._lifts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_source, (self.source, self.arguments, self.name, self.seed)

    def _lifter(self, variables: Mapping[str, Any]) -> Lifter:
        return Lifter(variables, self.stream, self._lifts)

    def _bound(self, data: Data) -> dict[str, Any]:
        lifter = self._lifter({})
        for declaration in self.program.data:
            lifter.variables[declaration.name] = data.bind(declaration, _declared(lifter, declaration))
        return lifter.variables

    def _with_transformed_data(self) -> dict[str, Any]:
        lifter, block = self._lifter(self.data), self.program.transformed_data
        rng = functools.cache(lambda: np.random.default_rng(self.seed))
        for statement in block:
            lifter.statement(statement)
            if "draws" in acts([statement]):
                self._draw(lifter, rng())
        own = _finished(lifter, block)
        return self.data | {name: each_leaf(functools.partial(_as_data, name), value) for name, value in own.items()}

    def _draw(self, lifter: Lifter, rng: np.random.Generator) -> None:
        """Replace what is random by one draw."""
        cells = [cell for cell in leaves(tuple(lifter.variables.values())) if lifter.read(cell).free]
        outputs = [*map(lifter.read, cells), *(term.value for term in lifter.terms)]
        lifter.terms.clear()
        for cell, drawn in zip(cells, native.evaluate_rows(outputs, {self.stream: np.zeros(1)}, rng), strict=False):
            lifter.store(cell, (), graph.data("a draw", drawn[0]))

    def _sites(self) -> list[Site]:
        program, lifter = self.program, self._lifter(self._scope)
        sites: list[Unknown] = []
        for declaration in program.parameters:
            with graph.at(declaration.span):
                value = _parameter(declaration.name, _declared(lifter, declaration), sites)
            lifter.variables[declaration.name] = value
        if "reads_target" in acts([*program.transformed_parameters, *program.model]):
            lifter.jacobian = [term for site in sites for term in _log_jacobian(site)]
        for statement in program.transformed_parameters:
            lifter.statement(statement)
        checked = _finished(lifter, program.transformed_parameters)
        self._scope = {name: lifter.value_of(name) for name in lifter.variables}
        spans = {declaration.name: declaration.span for declaration in _declarations(program.transformed_parameters)}
        tracked = [
            Tracked(part, node, span=span)
            for name, span in spans.items()
            for part, node in named_leaves(name, self._scope[name])
        ]
        lifter.variables = dict(self._scope)
        for statement in program.model:
            lifter.statement(statement)
        factors = [Factor(term.name, term.value, term.span) for term in lifter.terms]
        checks = _remaining_checks(leaves(tuple(checked.values())), factors)
        return [*sites, *tracked, *factors, *checks, *self._quantities()]

    def _quantities(self) -> list[Tracked]:
        return [
            Tracked(name, functools.partial(self._quantity, name), span=declaration.span, reported=False)
            for declaration in _declarations(self.program.generated_quantities)
            for name, _ in named_leaves(declaration.name, leaf_types(declaration.sized_type.type))
        ]

    def _quantity(self, name: str) -> Node:
        return self._generated[name]

    @functools.cached_property
    def _generated(self) -> dict[str, Node]:
        lifter, block = self._lifter(self._scope), self.program.generated_quantities
        with _room_to_lower():
            for statement in block:
                lifter.statement(statement)
            values = _finished(lifter, block)
        checks = [term.value for term in lifter.terms]
        return {part: after(node, checks) for name, value in values.items() for part, node in named_leaves(name, value)}


def _from_source(source: str, data: Any, name: str, seed: int) -> StanModel:
    return StanModel(checker.check(source), data, name, seed)


_earlier_limits: list[int] = []  # One for each lowering under way, on any thread. The first is the user's own.
_limit_lock = lasting_lock()


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    with _limit_lock:
        _earlier_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_earlier_limits[0], _PYTHON_FRAMES))
    try:
        yield
    finally:
        with _limit_lock:
            sys.setrecursionlimit(_earlier_limits.pop())


@contextlib.contextmanager
def _room_to_lower() -> Iterator[None]:
    try:
        with _deep_recursion():
            yield
    except MemoryError:
        raise ModelError("The program needs more memory than there is.", hint="Check the sizes it declares.") from None
    except RecursionError:
        hint = "A function that is given to map_rect or a solver cannot give itself to one again."
        raise ModelError("The program's functions call each other without end.", hint=hint) from None


def warn_of_integer_division(program: tree.Program) -> str | None:
    """Gives the warning's text too."""
    statements = [statement for function in program.functions for statement in function.body]
    statements += [*program.data, *program.transformed_data, *program.parameters, *program.transformed_parameters]
    statements += [*program.model, *program.generated_quantities]
    if spans := sorted(call.span for call in effects(statements).divisions):
        others = f" So do {len(spans) - 1} more." if spans[1:] else ""
        caution = (
            f"This division of two integers rounds towards zero.{others}\n{spans[0]}\n"
            "If that is meant, write %/%. If not, make one of them real, as in 1.0 / n."
        )
        warnings.warn(caution, SumruleWarning, stacklevel=3)
        return caution
    return None


def _declarations(block: Sequence[tree.Statement]) -> list[tree.Declaration]:
    return [statement for statement in block if isinstance(statement, tree.Declaration)]


def _declared(lifter: Lifter, declaration: tree.Declaration) -> Declared:
    with graph.at(declaration.span):
        try:
            declared = lifter.declared(declaration)
        except UnliftableError:
            hint = "Compute it in transformed data, and name the result here."
            raise ModelError(
                f"A size or bound of {declaration.name} is too involved.", declaration.span, hint
            ) from None
        shape: Any = declared.shape
        if declared.items or not graph.is_static(shape) or math.prod(shape) > most_elements():
            unset(declaration.name, declared)  # Refuses what is too large.
    return declared


def _finished(lifter: Lifter, block: Sequence[tree.Statement]) -> dict[str, Any]:
    """The variables of a block that has run, checked against their declarations."""
    values = {}
    for declaration in _declarations(block):
        name = declaration.name
        with graph.at(declaration.span):
            values[name] = constraints.check(name, lifter.value_of(name), _declared(lifter, declaration))
    return values


def _as_data(name: str, node: Node) -> Node:
    """Under its own name in errors, and without the work that led to it."""
    return node if node.literal and not node.shape else graph.data(name, node.value)


def _as_given(value: Any, sized: tree.SizedType, depth: int | None = None) -> Any:
    """Data as a user gives it: a tuple of arrays turns back into an array of tuples."""
    depth = len(sized.array_sizes) if depth is None else depth
    if not sized.items:
        return value
    if depth:
        rows = range(len(leaves(value)[0]))
        return [_as_given(each_leaf(lambda leaf, row=row: leaf[row], value), sized, depth - 1) for row in rows]
    return tuple(map(_as_given, value, sized.items))


def _parameter(name: str, declared: Declared, sites: list[Unknown]) -> Any:
    """A parameter's value. Its unknowns join ``sites``, in Stan's order."""
    span = graph.current_span()
    if declared.items and not declared.shape:
        return tuple(_parameter(f"{name}.{k}", item, sites) for k, item in enumerate(declared.items, 1))
    if declared.items:  # Stan lays out an array of tuples one tuple after another.
        count, element = declared.shape[0], declared._replace(shape=declared.shape[1:])
        rows = [_parameter(f"{name}[{row + 1}]", element, sites) for row in range(count)]  # type: ignore[arg-type]
        return each_leaf(lambda *parts: graph.stack(parts), *rows) if rows else unset(name, declared)
    constraint = constraints.constraint(declared)
    rank, order = len(constraint.free_shape(declared.shape)), None
    if "matrix" in declared.keyword and rank == len(declared.shape):  # Column by column.
        order = (*range(rank - 2), rank - 1, rank - 2)
    variable = constraint.variable(name, declared.shape)
    sites.append(Unknown(name, variable, constraint, span=span, order=order))
    return variable


def _log_jacobian(site: Unknown) -> list[Node]:
    """Its terms, as functions of the constrained value."""
    return site.constraint.constrain(site.constraint.unconstrain(site.variable), site.variable.shape)[1]


def _remaining_checks(values: Sequence[Node], factors: Sequence[Factor]) -> list[Factor]:
    """What rejects in transformed parameters does so whether or not the density uses them."""
    checks = [
        node for node in graph.walk(values, lambda node: bool(node.free)) if node.kind is Kind.REQUIRE and node.free
    ]
    used = (
        set(graph.walk([factor.log_density for factor in factors], lambda node: bool(node.free))) if checks else set()
    )
    return [Factor(CHECK, check_alone(check), check.span) for check in checks if check not in used]
