"""Variables and effects while a program is lifted: all is recorded once, for every row of the current domain."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Dim, Kind, Node, RaggedError
from sumrule.compiler.graph.payloads import SUM
from sumrule.errors import Span
from sumrule.frontend.stan import tree
from sumrule.frontend.stan.lowering import messages, ragged
from sumrule.frontend.stan.lowering.accesses import Cell
from sumrule.frontend.stan.lowering.dataflow import Dataflow
from sumrule.frontend.stan.lowering.domains import Domain, UnliftableError
from sumrule.frontend.stan.lowering.guards import guarded
from sumrule.frontend.stan.lowering.interpreter import Arm, Interpreter
from sumrule.frontend.stan.lowering.ragged import UnevenError, is_ragged
from sumrule.frontend.stan.lowering.selection import Selector
from sumrule.frontend.stan.lowering.values import blank, leaves, regrouped

CHECK = "a check"  # The name of a term that is zero, and is there to reject or to print.


class Term(NamedTuple):
    """Something that is added to the target."""

    name: str
    value: Node
    span: Span | None
    domain: Domain


class Tracer(Interpreter):
    def __init__(self, variables: Mapping[str, Any], stream: Node) -> None:
        super().__init__(variables)
        self.terms: list[Term] = []
        self.jacobian: list[Node] = []  # Of the declared constraints. Only `target()` reads it.
        self._flow = Dataflow()
        self._domain = Domain(stream)
        self._guard: Node | None = None  # The conditions on unknowns under which the statement at hand runs.
        self._pads, self._has_padded = True, False  # Do variables of ragged length get room for the longest?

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

    @contextlib.contextmanager
    def _inside(self, counts: Array, assigned: Sequence[Cell], reads: Sequence[Node] = ()) -> Iterator[Domain]:
        """Enter a domain with ``counts`` rows for each present one."""
        if any(is_ragged(cell.initial) for cell in assigned):
            raise UnliftableError
        holders = leaves(tuple(self.variables.values()))
        cells = {holder: holder.current for holder in holders if isinstance(holder, Cell)}
        inherited = [*cells.values(), *holders, *reads, self._guard]
        domain = self._domain.nested(counts, (node for node in inherited if isinstance(node, Node)))
        for cell in assigned:
            cell.current = cells[cell] = None
        try:
            with self._with(_domain=domain):
                yield domain
        finally:
            domain.is_open = False
            for cell, current in cells.items():  # What was read inside means nothing outside.
                cell.current = current

    # Variables

    def new_variable(self, name: str, value: Node) -> Cell:
        if self._in_loop and self._pads and (room := ragged.room_for(value, self._lengths)):
            cell = self.new_variable(name, graph.broadcast_to(blank(graph.cast(0, value.type)), room))
            cell.shape, self._has_padded = value.shape, True
            if value is not blank(value):
                self.store(cell, (), value)
            return cell
        self._require_even([value])
        cell = Cell(blank(value), self._domain, self._guard)
        self._flow.write(cell, (), value, self._domain)
        return cell

    def _without_padding(self, cell: Cell, selectors: Sequence[Selector]) -> Sequence[Selector]:
        if cell.shape == cell.room or (selectors and selectors[0] is not None):
            return selectors
        return [graph.iota(self.length(graph.as_node(cell.shape[0]))), *selectors[1:]]

    def load(self, cell: Cell, selectors: Sequence[Selector]) -> Node:
        selectors = self._without_padding(cell, selectors)
        if cell.current is None and cell.is_changing:
            self._require_even([selector for selector in selectors if selector is not None])
        return self._flow.read(cell, selectors, self._domain)

    def store(self, cell: Cell, selectors: Sequence[Selector], value: Node) -> None:
        selectors = self._without_padding(cell, selectors)
        if self._in_loop and is_ragged(value):
            self._store_ragged(cell, selectors, value)
            return
        if self._guard is not None and self._guard is not cell.guard:
            self._require_even([value])
            value = _chosen(self._guard, value, self.load(cell, selectors))
        self._flow.write(cell, selectors, value, self._domain)

    # Lengths that differ between rows

    def length(self, count: Node) -> Dim:
        known = self._flow.known(count, self._domain) if count.free else None
        return graph.as_dim(count) if known is None or known.min() != known.max() else int(known.max())

    def _lengths(self, length: Node) -> Array:
        known = self._flow.known(length, self._domain)
        if known is None:
            raise UnliftableError
        return known

    def _require_even(self, nodes: Sequence[Node]) -> None:
        if self._in_loop or self._guard is not None:
            for length in ragged.lengths_of(nodes):
                raise UnevenError(self._lengths(length), self._domain)

    def _evened(self, nodes: list[Node], oldest: int) -> list[Node]:
        """The same values, in which nothing of a fixed shape reads what is ragged."""
        touching = ragged.touching(nodes, oldest)
        if not touching:
            return nodes
        for length in ragged.lengths_of(touching):
            if length.kind is Kind.REQUIRE and not self._is_data(length) and graph.iota(length) in touching:
                return self._evened(graph.substitute(nodes, ragged.check_moved_to_index(length)), oldest)
        lengths = {length: self._lengths(length) for length in ragged.lengths_of(touching)}
        if even := {length: int(rows.max()) for length, rows in lengths.items() if rows.min() == rows.max()}:
            return self._evened(graph.substitute(nodes, even), oldest)
        try:
            for node in touching:
                if not is_ragged(node):
                    plain = ragged.flattened(node, self._summed, self._lengths)
                    return self._evened(graph.substitute(nodes, {node: plain}), oldest)
            for node in filter(is_ragged, nodes):
                ragged.row(node, graph.step_variable(node.shape[0]))
        except RaggedError:
            self._require_even(touching)
        return nodes

    def _summed(self, count: Node, term: Callable[[Node], Node]) -> Node:
        like = term(step := graph.step_variable(count))
        # What is the same for every term, such as their maximum, is worked out once.
        shared = [node for node in graph.walk([like]) if node.kind is Kind.REDUCE and step not in node.free]
        cell = self.new_variable("sum", graph.broadcast_to(graph.cast(0, like.type), like.shape))
        with self._inside(self._lengths(count), [cell], [*_drawn([like]), *shared]) as domain:
            self.store(cell, (), self.load(cell, ()) + term(domain.step))
        return self.load(cell, ())

    def _store_ragged(self, cell: Cell, selectors: Sequence[Selector], value: Node) -> None:
        axis = next(k for k, selector in enumerate(selectors) if selector is None or selector.shape)
        run = selectors[axis]
        if run is None or not graph.is_static(value.shape[1:]) or not is_ragged(run):
            self._require_even([value])
        assert run is not None
        with self._inside(self._lengths(graph.as_node(value.shape[0])), [cell], _drawn([value, run])) as domain:
            place, part = (ragged.row(node, domain.step) for node in (run, value))
            self.store(cell, [*selectors[:axis], place, *selectors[axis + 1 :]], part)

    # Effects

    def checked(self, compute: Arm) -> Any:
        if self._guard is None and not self._in_loop:
            return compute()
        oldest = graph.variable("mark").serial
        result = compute()
        nodes = [] if result is None else leaves(result)
        if self._guard is not None:
            nodes = guarded(nodes, self._guard, lambda node: node.serial > oldest, self._is_data)
        return regrouped(result, iter(self._evened(nodes, oldest))) if nodes else None

    def _is_data(self, node: Node) -> bool:
        return self._flow.is_data([node], self._domain)

    def increment(self, name: str, value: Node) -> None:
        while value.kind is Kind.REDUCE and value.attr[0] is SUM and not is_ragged(value.args[0]):
            value = value.args[0]
        terms = graph.cast(self.checked(lambda: graph.total(value)) if is_ragged(value) else value, ops.FLOAT)
        terms = terms if self._guard is None else ops.where(self._guard, terms, 0.0)
        self.terms.append(Term(name, terms, graph.current_span(), self._domain))

    def target(self) -> Node:
        if self._in_loop:
            raise UnliftableError
        return graph.grand_total([*self.jacobian, *(term.value for term in self.terms)])

    def message(self, statement: tree.Message, parts: list[Any]) -> None:
        if statement.kind == "print":
            if self._in_loop or self._guard is not None or messages.unknown_leaves(parts):
                raise UnliftableError
            print(messages.text(parts, str))
            return
        rule, details = messages.rejection(parts, statement.span, fatal=statement.kind == "fatal_error")
        check = graph.require(0.0, False if self._guard is None else ~self._guard, rule, *details)
        self.terms.append(Term(CHECK, check, statement.span, self._domain))


def _drawn(nodes: Sequence[Node]) -> list[Node]:
    """What an inner loop must share between its trips."""
    return [node for node in graph.walk(nodes, lambda node: bool(node.free)) if node.kind in (Kind.RANDOM, Kind.PICK)]


def _chosen(guard: Node, new: Node, old: Node) -> Node:
    """``where(guard, new, old)``. After both arms of a branch have assigned, the value before them is gone."""
    if graph.is_op(old, ops.where) and graph.is_op(guard, ops.logical_not) and guard.args[0] is old.args[0]:
        return graph.as_node(ops.where(old.args[0], old.args[1], new))
    return graph.as_node(ops.where(guard, new, old))
