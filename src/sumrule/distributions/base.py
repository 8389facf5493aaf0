"""What all distributions share. A family declares its parameters, its support and a few formulas.

The formulas (methods with a leading underscore) may assume valid parameters and a value inside the support.
``log_density``, ``log_cdf``, ``log_sf``, ``inverse`` and ``random`` wrap them for any value, as graph nodes;
``logpdf``, ``cdf``, ``quantile``, ``draw`` and the like wrap those in turn for users.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Handle, Node, Shape
from sumrule.compiler.graph.payloads import EXPONENTIAL
from sumrule.compiler.math.elementary import exp, log, log1mexp, log1p
from sumrule.compiler.ops import BOOL, FLOAT, INT, where
from sumrule.distributions import constraints
from sumrule.distributions.constraints import Condition, Constraint, Interval
from sumrule.distributions.inversion import least_float, with_implicit_gradient
from sumrule.distributions.parameters import Parameter, bind, find_symbolic, to_node
from sumrule.errors import ModelError
from sumrule.limits import require_room

_stan_name: ContextVar[str | None] = ContextVar("stan_name", default=None)
_ROUNDING = 1e-14  # A discrete CDF this close to a probability, in proportion, has reached it.


class StanFamily(NamedTuple):
    """A family as Stan calls it. Its errors use Stan's name, and count elements from 1."""

    name: str
    family: "type[Distribution]"
    parameters: tuple[str, ...]
    fixed: tuple[tuple[str, float], ...] = ()

    def __call__(self, *args: Any) -> "Distribution":
        token = _stan_name.set(self.name)
        try:
            return self.family(**dict(zip(self.parameters, args, strict=True)), **dict(self.fixed))
        finally:
            _stan_name.reset(token)


STAN_FAMILIES: dict[str, StanFamily] = {}


class Distribution:
    """A batch of distributions of one family. All its nodes are in ``parameters``; derive others when needed.

    >>> prior = sr.Normal(10, 2)
    >>> prior.mean(), prior.sd(), prior.cdf(10), prior.draw(3, seed=1).shape
    (10.0, 2.0, 0.5, (3,))
    """

    stan: ClassVar[str | None] = None
    declared: ClassVar[dict[str, Parameter]] = {}
    parameters: dict[str, Node]
    handle: type[Handle] | None = None  # The front end's wrapper, if a parameter came in one.

    def __init_subclass__(cls) -> None:
        own = {value.name: value for value in vars(cls).values() if isinstance(value, Parameter)}
        cls.declared = own or cls.declared
        cls.stan = vars(cls).get("stan")
        usual = tuple(name for name, parameter in cls.declared.items() if not parameter.instead_of)
        if cls.stan:
            STAN_FAMILIES[cls.stan] = StanFamily(cls.stan, cls, usual)
        for name, parameter in own.items():
            if parameter.stan:
                names = tuple(name if other == parameter.instead_of else other for other in usual)
                STAN_FAMILIES[parameter.stan] = StanFamily(parameter.stan, cls, names)

    def __init__(self, *args: Any, **keywords: Any) -> None:
        self.parameters = {}
        for name, value in bind(self.name, self.declared, args, keywords).items():
            if value is not None:  # A parameter whose default is None may be absent.
                self.handle = self.handle or handle_of(value)
                self.parameters[name] = self._checked(self.declared[name], to_node(value))
        self._check_shapes()
        self._check()

    @classmethod
    def trusting(cls, **parameters: Any) -> Self:
        """An instance on parameters that are known to be valid."""
        instance = cls.__new__(cls)
        instance.parameters = {name: graph.as_node(value) for name, value in parameters.items()}
        return instance

    @property
    def name(self) -> str:
        return _stan_name.get() or type(self).__name__

    def __repr__(self) -> str:
        shown = (f"{name}={node if node.free else node.value}" for name, node in self.parameters.items())
        return f"{self.name}({', '.join(shown)})"

    def _checked(self, parameter: Parameter, node: Node) -> Node:
        if node.ndim < parameter.rank:
            message = f"{self.name} needs {parameter.name} to be a {('vector', 'matrix')[parameter.rank - 1]}"
            raise ModelError(f"{message}, but it has shape {node.shape}.", graph.current_span())
        node = parameter.constraint.require(node, self.name, parameter.name, 1 if _stan_name.get() else 0)
        return graph.cast(node, INT if parameter.constraint.discrete else FLOAT)

    def _check_shapes(self) -> None:
        try:
            _ = self.batch_shape
        except ModelError as error:
            shapes = " and ".join(f"{name} has shape {node.shape}" for name, node in self.parameters.items())
            raise ModelError(f"The parameters of {self.name} do not match: {shapes}.", error.span) from None

    def _check(self) -> None:
        """Make the checks that involve several parameters, with ``require``."""

    def require(self, name: str, need: str, condition: Condition) -> None:
        """Add a check to a parameter. A failure reads "<family> needs ``need``, but ``name[i]`` ..."."""
        need, origin = f"{self.name} needs {need}", 1 if _stan_name.get() else 0
        self.parameters[name] = constraints.enforce(self.parameters[name], [condition], need, name, origin)

    def require_increasing(self, lower: str, upper: str) -> None:
        """Check two limits. They may be equal for a discrete distribution."""
        low, high = self.parameters[lower], self.parameters[upper]
        if graph.bounds(low)[1] == -math.inf or graph.bounds(high)[0] == math.inf:
            return
        holds = low <= high if self.discrete else low < high
        failure = f"is {{0:.12g}} where {lower} is {{1:.12g}}"
        self.require(upper, f"{upper} to be above {lower}", Condition(holds, (high, low), failure))

    # Structure

    @property
    def support(self) -> Constraint:
        raise NotImplementedError

    @property
    def discrete(self) -> bool:
        return self.support.discrete

    @property
    def proper(self) -> bool:
        """Does the density integrate to 1?"""
        return True

    @property
    def has_atoms(self) -> bool:
        """Do some single values have positive probability? A continuous sampler cannot visit them."""
        return self.discrete

    def is_atom(self, x: Node) -> Any:
        """Where ``log_density`` is a probability rather than a density."""
        return self.log_density(x) > -math.inf if self.discrete else graph.constant(False)

    @property
    def event_shape(self) -> Shape:
        return ()

    @property
    def has_open_length(self) -> bool:
        """Does it describe vectors of any length? Its ``event_shape`` is then (1,)."""
        return False

    def fits_event(self, event: Shape) -> bool:
        pairs = zip(event, self.event_shape, strict=True)
        return self.has_open_length or all(a == b or not graph.is_static((a, b)) for a, b in pairs)

    @property
    def batch_shape(self) -> Shape:
        return graph.broadcast_shapes((), *(node.shape[: node.ndim - rank] for node, rank in self.ranked_nodes()))

    def map(self, change: Callable[[Node, int], Node]) -> Self:
        """A copy on ``change(node, rank)`` for each node, whose last ``rank`` axes are not batch axes."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self))
        changed.parameters = {name: change(node, self.declared[name].rank) for name, node in self.parameters.items()}
        return changed

    def on(self, nodes: Sequence[Node]) -> Self:
        """A copy with these in the place of its ``nodes``."""
        remaining = iter(nodes)
        return self.map(lambda node, rank: next(remaining))

    def ranked_nodes(self) -> list[tuple[Node, int]]:
        if type(self).map is Distribution.map:
            return [(node, self.declared[name].rank) for name, node in self.parameters.items()]
        found: list[tuple[Node, int]] = []

        def note(node: Node, rank: int) -> Node:
            found.append((node, rank))
            return node

        self.map(note)
        return found

    def nodes(self) -> list[Node]:
        return [node for node, _ in self.ranked_nodes()]

    def stacked(self, rows: Mapping[Node, Node], batch_ndim: int) -> Self:
        """One more batch axis, before ``batch_ndim`` others. ``rows`` is what ``vectorize_some`` made of ``nodes``."""
        return self.map(
            lambda node, rank: graph.expand_dims(rows[node], 1, batch_ndim + rank - node.ndim) if node in rows else node
        )

    def take(self, batch_shape: Shape, indices: Sequence[Any]) -> Self:
        """The members at trusted ``indices`` into the leading axes of the batch, broadcast to ``batch_shape``."""

        def taken(node: Node, rank: int) -> Node:
            if node.ndim - rank <= len(batch_shape) - len(indices):
                return node
            return graph.gather(graph.broadcast_to(node, batch_shape + node.shape[node.ndim - rank :]), indices)

        return self.map(taken)

    # The family's formulas

    def _log_density(self, x: Node) -> Any:
        raise NotImplementedError

    def _log_cdf(self, x: Node) -> Any:
        raise self._lacks("distribution function")

    def _log_sf(self, x: Node) -> Any:
        raise self._lacks("distribution function")

    def _inverse(self, log_p: Node, log_q: Node) -> Any:
        """A search that compares the smaller tail. Families that have a closed form replace it."""
        is_low, slack = log_p < log_q, _ROUNDING if self.discrete else 0.0
        root = least_float(
            lambda x: where(is_low, self.log_cdf(x) >= log_p * (1 + slack), self.log_sf(x) <= log_q * (1 - slack)),
            graph.broadcast_shapes(log_p.shape, self.batch_shape),
        )
        if self.discrete or not root.free:
            return root
        density = self.log_density(root)
        from_below = with_implicit_gradient(root, self.log_cdf(root), log_p, density)
        return where(is_low, from_below, -with_implicit_gradient(-root, self.log_sf(root), log_q, density))

    def _random(self, stream: Node) -> Any:
        """Draws in the shape of ``stream``, event axes included; by inversion unless the family knows better."""
        log_q = -graph.random(EXPONENTIAL, stream)
        return self.inverse(log1mexp(log_q), log_q)

    def _mean(self) -> Any:
        raise self._lacks("mean")

    def _variance(self) -> Any:
        raise self._lacks("standard deviation")

    def _lacks(self, what: str) -> ModelError:
        return ModelError(f"{self.name} has no {what}.", graph.current_span())

    # Graph nodes, for any argument

    def log_density(self, x: Any) -> Node:
        """The log density or mass of each member of the batch, with all constants; -inf outside the support."""
        node, rank = graph.as_node(x), len(self.event_shape)
        node = graph.cast(node, FLOAT if not self.discrete else INT if node.type is BOOL else node.type)
        event = node.shape[node.ndim - rank :] if node.ndim >= rank else None
        if event is None or not self.fits_event(event):
            message = f"{self.name} describes values of shape {self.event_shape}, but got shape {node.shape}."
            raise ModelError(message, graph.current_span())
        shape = graph.broadcast_shapes(node.shape[: node.ndim - rank], self.batch_shape)
        operands, ranks = zip((node, rank), *self.ranked_nodes(), strict=True)
        return graph.macro(graph.Macro(self.name, self._written_out, ranks, self), operands, shape)

    def _written_out(self, operands: Sequence[Node]) -> Node:
        return graph.as_node(self.on(operands[1:])._log_density_anywhere(operands[0]))

    def _log_density_anywhere(self, x: Node) -> Any:
        return where(self.support.holds(x), graph.as_node(self._log_density(x)), -math.inf)

    def log_cdf(self, x: Any) -> Node:
        """log P(X <= x)."""
        return self._tail(x, self._log_cdf, -math.inf, 0.0)

    def log_sf(self, x: Any) -> Node:
        """log P(X > x)."""
        return self._tail(x, self._log_sf, 0.0, -math.inf)

    def log_below(self, x: Any) -> Node:
        """log P(X < x)."""
        return self.log_cdf(self._before(x))

    def log_at_least(self, x: Any) -> Node:
        """log P(X >= x)."""
        return self.log_sf(self._before(x))

    def _before(self, x: Any) -> Any:
        return ops.ceil(graph.as_node(x)) - 1.0 if self.discrete else x

    def interval(self) -> Interval:
        """The support of a distribution of single numbers."""
        support = self.support
        if not isinstance(support, Interval) or self.event_shape:
            raise self._lacks("distribution function")
        return support

    def _tail(self, x: Any, formula: Callable[[Node], Any], below: float, above: float) -> Node:
        support, node = self.interval(), graph.cast(x, FLOAT)
        if self.discrete and graph.as_node(x).type is FLOAT:
            node = ops.floor(node)
        is_below = node < support.lower if self.discrete else node <= support.lower
        is_below |= ops.equal(node, -math.inf) if self.discrete else False
        value = where(is_below, below, where(node >= support.upper, above, graph.as_node(formula(node))))
        return graph.broadcast_to(value, graph.broadcast_shapes(node.shape, self.batch_shape))

    def inverse(self, log_p: Any, log_q: Any) -> Node:
        """The least x with P(X <= x) >= p, as a float. Giving q = 1 - p as well keeps both tails accurate."""
        support, log_p, log_q = self.interval(), graph.as_node(log_p), graph.as_node(log_q)
        x = ops.minimum(ops.maximum(graph.as_node(self._inverse(log_p, log_q)), support.lower), support.upper)
        x = where(ops.equal(log_p, -math.inf), support.lower, where(ops.equal(log_q, -math.inf), support.upper, x))
        return graph.broadcast_to(x, graph.broadcast_shapes(log_p.shape, self.batch_shape))

    def random(self, stream: Node, shape: "Shape | None" = None) -> Node:
        """Independent draws. ``shape`` includes the event axes, and ``stream`` is a scalar variable."""
        shape = self.batch_shape + self.event_shape if shape is None else shape
        draws = graph.broadcast_to(self._random(graph.broadcast_to(stream, shape)), shape)
        return graph.cast(draws, INT if self.discrete else FLOAT)

    def expectation(self) -> Node:
        return graph.broadcast_to(graph.cast(self._mean(), FLOAT), self.batch_shape + self.event_shape)

    def variance(self) -> Node:
        return graph.broadcast_to(graph.cast(self._variance(), FLOAT), self.batch_shape + self.event_shape)

    # For users: numbers from numbers, and traced values from traced values

    def _result(self, node: Node, argument: Any = None) -> Any:
        if handle := self.handle or handle_of(argument):
            return handle.of(node)
        return node if node.free else _plain(node.value)

    def _at(self, function: Callable[[Node], Node], x: Any) -> Any:
        node = to_node(x)
        result = function(node)
        if not node.free:
            is_missing = graph.any_of(ops.is_nan(node), range(-len(self.event_shape), 0))
            result = where(is_missing, math.nan, result)
        return self._result(result, x)

    def logpdf(self, x: Any) -> Any:
        """The log density, or for counts the log probability, at ``x``."""
        return self._at(self.log_density, x)

    def pdf(self, x: Any) -> Any:
        return self._at(lambda node: exp(self.log_density(node)), x)

    def cdf(self, x: Any) -> Any:
        """P(X <= x)."""
        return self._at(lambda node: exp(self.log_cdf(node)), x)

    def logcdf(self, x: Any) -> Any:
        """log P(X <= x), accurate far into either tail."""
        return self._at(self.log_cdf, x)

    def logsf(self, x: Any) -> Any:
        """log P(X > x), accurate far into either tail."""
        return self._at(self.log_sf, x)

    def quantile(self, p: Any) -> Any:
        """The least x with P(X <= x) >= p."""
        node = constraints.unit_interval.require(graph.cast(to_node(p), FLOAT), "quantile", "p")
        return self._result(self.inverse(log(node), log1p(-node)), p)

    def mean(self) -> Any:
        """The mean: infinite if it diverges, and NaN if it does so both ways."""
        return self._result(self.expectation())

    def sd(self) -> Any:
        """The standard deviation, of each element if a value has several."""
        return self._result(ops.sqrt(self.variance()))

    def draw(self, size: int | Sequence[int] = (), seed: Any = None) -> Any:
        """Random values of shape ``(*size, *batch_shape, *event_shape)``."""
        if any(node.free for node in self.nodes()):
            message = f"Cannot draw from {self.name}, because its parameters are unknown."
            raise ModelError(message, graph.current_span(), "Inside a model, use sr.sample.")
        stream, rng = graph.variable("stream"), np.random.default_rng(seed)
        lengths = tuple(map(int, np.atleast_1d(size)))
        rows, event = (lengths[:-1], lengths[-1:]) if self.has_open_length and lengths else (lengths, self.event_shape)
        shape: Any = rows + self.batch_shape + event
        require_room(math.prod(shape), f"Draws of {self.name} with shape {shape}", "Ask for fewer.")
        return _plain(graph.evaluate([self.random(stream, shape)], {stream: 0.0}, rng)[0])


def handle_of(value: Any) -> type[Handle] | None:
    found = find_symbolic(value)
    return type(found) if isinstance(found, Handle) else None


def _plain(values: graph.Array) -> Any:
    return np.array(values) if values.ndim else values.item()
