"""Run a graph in NumPy: for constants, for draws, and as the twin that compiled code is tested against."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.graph.node import METHODS, Array, Kind, Node, walk
from sumrule.compiler.graph.payloads import UNIFORM
from sumrule.compiler.ops import NUMPY_TYPES

# Runs a call that has no NumPy form. The layer that can compile sets it.
HOOKS: dict[str, Callable[[Node, Sequence[Array]], tuple[Array, ...]]] = {}


def evaluate(
    outputs: Sequence[Node], values: Mapping[Node, Any] | None = None, rng: "np.random.Generator | None" = None
) -> list[Array]:
    """The values of ``outputs``, given those of the variables. A broken rule raises its error."""
    return evaluator(outputs, values or {})(values or {}, rng)


def evaluator(outputs: Sequence[Node], given: Collection[Node]) -> Callable[..., list[Array]]:
    """``evaluate`` as a function of ``values`` and ``rng``, for a graph that is run many times."""
    run = _schedule(METHODS["expand"](outputs), given)

    def on_values(values: Mapping[Node, Any], rng: "np.random.Generator | None" = None) -> list[Array]:
        with np.errstate(all="ignore"):
            return run({node: np.asarray(value, NUMPY_TYPES[node.type]) for node, value in values.items()}, rng)

    return on_values


def _schedule(outputs: Sequence[Node], given: Collection[Node]) -> Callable[[dict[Node, Any], Any], list[Array]]:
    order = walk(outputs, lambda node: node.value is None and node not in given)
    constants = {node: node.value for node in order if node.value is not None}
    pending = [node for node in order if node.value is None and node not in given]
    last_reader: dict[Node, Node | None] = {source: node for node in pending for source in node.sources}
    last_reader |= dict.fromkeys(outputs)
    steps = [(node, {arg for arg in node.args if last_reader[arg] is node and arg.shape}) for node in pending]

    def run(known: dict[Node, Any], rng: Any) -> list[Array]:
        known |= constants
        for node, spent in steps:
            shape = [dim if isinstance(dim, int) else int(known[dim]) for dim in node.shape]
            known[node] = compute(node, [known[arg] for arg in node.args], tuple(shape), rng)
            for arg in spent:
                del known[arg]
        return [known[node] for node in outputs]

    return run


def compute(node: Node, args: Sequence[Array], shape: tuple[int, ...], rng: Any = None) -> Any:
    """One node's value, from those of its arguments."""
    attr = node.attr
    match node.kind:
        case Kind.ELEMENTWISE:
            return np.asarray(attr.numpy(*args), NUMPY_TYPES[node.type])
        case Kind.RESHAPE:
            return args[0].reshape(shape)
        case Kind.IOTA:
            return np.arange(shape[0], dtype=np.int64)
        case Kind.REQUIRE:
            return _require(node, args, shape)
        case Kind.RANDOM:
            draw = rng.random if attr[0] is UNIFORM else getattr(rng, attr[0].name)
            return np.asarray(draw(*args[1:], size=shape))
        case Kind.BROADCAST:
            return np.broadcast_to(args[0], shape)
        case Kind.TRANSPOSE:
            return args[0].transpose(attr)
        case Kind.GATHER:
            return np.asarray(args[0][tuple(args[1:])])
        case Kind.SCATTER:
            result = np.array(args[0])
            (functools.partial(np.add.at, result) if attr else result.__setitem__)(tuple(args[2:]), args[1])
            return result
        case Kind.CONCATENATE:
            return np.concatenate(args, attr)
        case Kind.REDUCE:
            reduction, axes = attr
            return np.asarray(reduction.numpy.reduce(args[0], axes, initial=reduction.start(node.type)))
        case Kind.MATMUL:
            return args[0] @ args[1]
        case Kind.CALL:
            return attr[0].numpy(*args) if attr[0].numpy else HOOKS["call"](node, args)
        case Kind.SCAN:
            return _scan(node, args, shape[0], rng)
        case Kind.PICK:
            return np.asarray(args[0][attr], NUMPY_TYPES[node.type])
    raise KeyError(f"The variable {attr.name} has no value.")


def _require(node: Node, args: Sequence[Array], shape: tuple[int, ...]) -> Array:
    value, holds, *details = (np.broadcast_to(arg, shape) for arg in args)
    if not holds.all():
        index = tuple(int(i) for i in np.unravel_index(np.argmin(holds), shape))
        raise node.attr.describe(index, [float(detail[index]) for detail in details])
    return value


def _scan(node: Node, args: Sequence[Array], steps: int, rng: Any) -> tuple[Array, ...]:
    recurrence = node.attr
    count = len(recurrence.carries)
    outside = dict(zip(node.args[count:], args[count:], strict=True))
    history, run = [list(args[:count])], _schedule(recurrence.nexts, {*outside, *recurrence.carries, recurrence.step})
    for step in range(steps):
        carried = dict(zip(recurrence.carries, history[-1], strict=True))
        history.append(run({**outside, **carried, recurrence.step: np.asarray(step)}, rng))
    return tuple(np.stack(column) for column in zip(*history, strict=True))
