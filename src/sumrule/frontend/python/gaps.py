"""Missing values. In an outcome they are gaps to integrate out; anywhere else they are an error."""

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph, ops
from sumrule.compiler.graph import Array, Kind, Node
from sumrule.errors import DataError, SumruleError, element
from sumrule.frontend.python.recording import Entry, Sampled
from sumrule.frontend.python.suitability import unchecked
from sumrule.models import Factor


def filled(observations: Node, rank: int) -> Node:
    """The observations with a recorded value in each gap, so that the terms left out still compute safely."""
    rows = observations.value.reshape(-1, *observations.shape[observations.ndim - rank :])
    complete = rows[~np.isnan(rows).reshape(len(rows), -1).any(axis=1)]
    return graph.as_node(ops.where(np.isnan(observations.value), complete[0] if len(complete) else 0.0, observations))


def _has_gaps(node: Node) -> bool:
    return node.type is ops.FLOAT and isinstance(node.value, np.ndarray) and bool(np.isnan(node.value).any())


def _leaves_with_gaps(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node.kind in (Kind.INPUT, Kind.CONSTANT) and _has_gaps(node)]


def _stand_ins(leaf: Node) -> tuple[float, float]:
    """Two different values that the gaps might have held."""
    known = leaf.value[np.isfinite(leaf.value)]
    least, most = (known.min(), known.max()) if known.size else (1.0, 1.0)
    return least, most if most > least else least + 1.0


def refuse_computed_gaps(name: str, observations: Node) -> None:
    """NaN marks a missing observation only if it was in the data: not if it is ``log(-1)``, or a sum over a gap."""
    nodes, span = graph.walk([observations]), graph.current_span()
    leaves = _leaves_with_gaps(nodes)
    whole = {leaf: np.nan_to_num(leaf.value, nan=_stand_ins(leaf)[1]) for leaf in leaves}
    for index in np.argwhere(np.isnan(graph.substitute([observations], whole)[0].value))[:1]:
        hint = "Check for logs and roots of negative numbers, and for 0 / 0. Mark what is missing in the data itself."
        raise DataError(f"{element(name, index)} is NaN because of how it is computed.", span, hint)
    for node in nodes:
        if node.kind in (Kind.REDUCE, Kind.MATMUL, Kind.PICK) and _has_gaps(node):
            place = _first_gap(_leaves_with_gaps(graph.walk([node])) or leaves)
            hint = "Use np.nanmean, np.nanstd and the like, which skip the gaps."
            raise DataError(f"{place} is missing, and spoils a sum on which {name} depends.", node.span, hint)


def _first_gap(leaves: Sequence[Node], position: int = 0) -> str:
    leaf = leaves[0]
    return element(leaf.attr if leaf.kind is Kind.INPUT else "an array", np.argwhere(np.isnan(leaf.value))[position])


def _some_point(sampled: Sequence[Sampled]) -> dict[Node, Array]:
    """Valid values for the unknowns, none of them special."""
    rng, point = np.random.default_rng(0), dict[Node, Array]()
    for entry in sampled:
        if (variable := entry.variable) is not None:
            support = entry.distribution.support
            point[variable] = np.full(variable.shape, np.clip(1, *support.limits()))
            if entry.missing is None and not support.discrete:
                free = rng.uniform(0.1, 0.5, support.free_shape(variable.shape))  # type: ignore[arg-type]
                x, _ = support.constrain(graph.constant(free), variable.shape)
                if x.free <= point.keys():
                    (point[variable],) = graph.evaluate([x], point)
    return point


def _outcome(node: Node, leaf: Node, values: Array, point: Mapping[Node, Array]) -> Any:
    try:
        return graph.evaluate(graph.substitute([node], {leaf: values}), point)[0].tobytes()
    except SumruleError as error:
        return error.message


def _first_gap_that_matters(node: Node, leaf: Node, point: Mapping[Node, Array]) -> int | None:
    """A gap that is masked or skipped does no harm: the node is then the same whatever fills it."""
    least, most = _stand_ins(leaf)
    gaps, base = np.flatnonzero(np.isnan(leaf.value)), np.nan_to_num(leaf.value, nan=least)
    expected = _outcome(node, leaf, base, point)

    def matters(last: int) -> bool:
        chosen = np.isin(np.arange(leaf.size), gaps[: last + 1]).reshape(base.shape)
        return any(_outcome(node, leaf, np.where(chosen, fill, base), point) != expected for fill in (np.nan, most))

    return bisect.bisect_left(range(len(gaps)), True, key=matters) if matters(len(gaps)) else None


def refuse_missing_predictors(entries: Sequence[Entry]) -> None:
    sampled = [entry for entry in entries if isinstance(entry, Sampled)]
    handled = {entry.recorded for entry in sampled}
    for entry in entries:
        inputs = [entry.log_density] if isinstance(entry, Factor) else []
        if isinstance(entry, Sampled):
            inputs = [*map(unchecked, entry.distribution.nodes()), *([entry.value] if entry.recorded is None else [])]
        for node in inputs:
            for leaf in _leaves_with_gaps(graph.walk([node], lambda source: source not in handled)):
                position = _first_gap_that_matters(node, leaf, _some_point(sampled))
                if position is not None:
                    raise DataError(
                        f"{_first_gap([leaf], position)} is missing, but {entry.name} depends on it.",
                        entry.span,
                        "Drop the row, fill the value in, or give it a model of its own and use what that returns: "
                        'x = sr.sample("x", ..., observed=x).',
                    )
