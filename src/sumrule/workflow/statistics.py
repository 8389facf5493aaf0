"""The statistics that a predictive check compares by default, as graphs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.kernel import Builder
from sumrule.compiler.lowering import Stored
from sumrule.distributions import Categorical
from sumrule.errors import element
from sumrule.workflow.plans import Outcome

_MOST_PARTS = 20  # States, or elements of an event, that each get a statistic of their own.
_RUNNERS = 32


def recorded(outcome: Outcome, values: Node) -> Node:
    """Without the gaps: whole rows if only whole rows are missing, and else a flat array."""
    if outcome.present.all():
        return values
    rows = outcome.present.reshape(len(outcome.present), -1)
    return graph.gather(values, np.nonzero(rows[:, 0] if (rows == rows[:, :1]).all() else outcome.present))


def defaults(outcome: Outcome, values: Node, origin: int) -> Iterator[tuple[str, Node]]:
    """Of the observations or of their replicate. None depends on the order of the rows, which are often sorted."""
    family, kept = outcome.family, graph.cast(recorded(outcome, values), ops.FLOAT)
    x, is_discrete = graph.reshape(kept, [-1]), outcome.replicate.type is not ops.FLOAT
    least, most = graph.bounds(outcome.replicate)
    width: Any = (
        kept.shape[-1] if family and len(family.event_shape) == 1 and kept.shape[-1:] == values.shape[-1:] else 0
    )
    if 0 < width <= _MOST_PARTS and (kept.ndim > 1 or outcome.present.all()):
        columns = graph.transpose(graph.reshape(kept, [-1, width]))
        for k in range(width):
            yield element("mean", [k], origin), _mean(columns[k])
            yield from [(element("sd", [k], origin), _sd(columns[k]))] if columns.shape[1] != 1 else []
        return
    if outcome.states:
        least, most = 0, len(outcome.states) - 1
    if (outcome.states or isinstance(family, Categorical)) and 1 < most - least < _MOST_PARTS:
        for k, value in enumerate(range(int(least), int(most) + 1)):
            yield f"count[{outcome.states[k] if outcome.states else value}]", _count(ops.equal(x, value))
        return
    yield ("sum", graph.total(x)) if is_discrete else ("mean", _mean(x))
    if x.size > 1 and not (is_discrete and most - least <= 1):
        yield "sd", _sd(x)
        lows, highs = _candidates(x)
        yield ("zeros", _count(ops.equal(x, 0))) if is_discrete and least <= 0 else ("min", graph.smallest(lows))
        yield "max", graph.largest(highs)
    if x.size > 2 and not is_discrete:
        scaled = (x - _mean(x)) * ops.where(_sd(x) > 0, 1 / _sd(x), 0.0)
        yield "skewness", _mean(scaled * scaled * scaled)
    for name, codes in outcome.groups.items():
        _, groups, sizes = np.unique(codes[outcome.present], return_inverse=True, return_counts=True)
        if 1 < len(sizes) < x.size:
            yield f"spread by {name}", _sd(graph.scatter(np.zeros(len(sizes)), [groups], x, add=True) / sizes)


def _candidates(x: Node) -> Sequence[Node]:
    """Short arrays with the same minimum and the same maximum. One running extreme would leave the lanes idle."""
    if x.size <= _RUNNERS or not x.free:
        return x, x
    return graph.call(_RUNNING_EXTREMES, [x], [((_RUNNERS,), ops.FLOAT)] * 2, ranks=[1])


def _run_extremes(builder: Builder, operands: Sequence[Stored], results: Sequence[Stored]) -> None:
    (x,), (length,) = operands, operands[0].shape
    for result in results:
        result.fill(Stored(x.buffer, result.shape, x.type))
    with builder.loop((length - 1) // _RUNNERS) as turn, builder.loop(_RUNNERS, lanes=True) as k:
        value = x.at(length - (turn + 1) * _RUNNERS + k)  # From the end, so that only the first few are seen twice.
        for result, combine in zip(results, (ops.minimum, ops.maximum), strict=True):
            result.store([k], combine(result.at(k), value))


_RUNNING_EXTREMES = graph.Procedure(
    "extremes", _run_extremes, lambda x: tuple(f(x, -1, keepdims=True).repeat(_RUNNERS, -1) for f in (np.min, np.max))
)


def _mean(x: Any) -> Any:
    return graph.total(x) / x.size


def _sd(x: Any) -> Any:
    return ops.sqrt(_mean(ops.square(x - _mean(x))))


def _count(holds: Any) -> Node:
    return graph.total(graph.cast(holds, ops.FLOAT))
