"""``scan``: a step is traced once, however many times it runs."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Node
from sumrule.compiler.graph.arrays import common_type
from sumrule.distributions.parameters import find_symbolic
from sumrule.errors import DataError, ModelError
from sumrule.frontend.python.data import as_numbers
from sumrule.frontend.python.recording import Loop, Recording, Scan, active_recording, stacked_entry
from sumrule.frontend.python.tracer import Traced


def _map(change: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool] = lambda part: False) -> Any:
    """Tuples, lists and dicts, nested in any way, with each leaf changed. None is not a leaf."""
    if isinstance(tree, dict):
        return {key: _map(change, part, is_leaf) for key, part in tree.items()}
    if isinstance(tree, tuple | list) and not is_leaf(tree):
        parts = [_map(change, part, is_leaf) for part in tree]
        return tree._make(parts) if hasattr(tree, "_make") else type(tree)(parts)
    return None if tree is None else change(tree)


def _leaves(tree: Any) -> list[Node]:
    found: list[Node] = []
    _map(lambda leaf: found.append(graph.as_node(leaf)), tree)
    return found


def _refilled(tree: Any, nodes: list[Node]) -> Any:
    remaining = iter(nodes)
    return _map(lambda leaf: Traced(next(remaining)), tree)


def _paired(old: Any, new: Any) -> Iterator[Node]:
    """The leaves of the next carry, in the order of those of the last."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        pairs = [(part, new[key]) for key, part in old.items()]
    elif isinstance(old, tuple | list) and isinstance(new, tuple | list) and len(old) == len(new):
        pairs = list(zip(old, new, strict=True))
    elif isinstance(old, dict | tuple | list) or isinstance(new, dict | tuple) or (old is None) != (new is None):
        before, after = (_map(lambda leaf: ..., tree) for tree in (old, new))
        message = f"The step of a scan was given a carry like {before}, but returned one like {after}."
        hint = "Keep one structure. For a vector, start from an array and not from a list."
        raise ModelError(message.replace("Ellipsis", "array"), graph.current_span(), hint)
    else:
        pairs = []
        yield from [] if new is None else [graph.as_node(new)]
    for pair in pairs:
        yield from _paired(*pair)


def _is_series(part: Any) -> bool:
    """Among the inputs, a list of single numbers or of plain lists is one array."""
    return all(_is_series(x) if isinstance(x, list) else not getattr(x, "shape", ()) for x in part) and (
        isinstance(part, list) or all(isinstance(x, int | float) for x in part)
    )


def _series(values: Any) -> Node:
    numbers = None if find_symbolic(values) is not None else as_numbers(values)
    return graph.as_node(values if numbers is None else numbers)


def _length(inputs: list[Node], length: Any) -> int:
    lengths = {node.shape[:1] for node in inputs} | (set() if length is None else {(operator.index(length),)})
    if not lengths:
        raise ModelError("sr.scan cannot tell how many steps to take.", graph.current_span(), "Pass xs or length=.")
    if len(lengths) > 1 or () in lengths:
        shapes = ", ".join(str(node.shape) for node in inputs) + ("" if length is None else f", and length={length}")
        raise DataError(f"The inputs of a scan need one row a step, but have shapes {shapes}.", graph.current_span())
    return operator.index(lengths.pop()[0])  # type: ignore[arg-type]


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, xs: Any = None, length: Any = None
) -> tuple[Any, Any]:
    """Run ``step(carry, x) -> (carry, output)`` for each row ``x`` of ``xs``; return the last carry and all outputs.

    Each of the three may be an array, None, or tuples, lists and dicts of them. Outputs, and the sites that ``step``
    declares, are stacked along a first axis.

    >>> scan(lambda total, x: (total + x, total), 0, [1, 2, 3])
    (np.int64(6), array([0, 1, 3]))
    """
    recording = active_recording() or Recording()
    series = _map(_series, xs, _is_series)
    steps = _length(_leaves(series), length)
    loop, earlier = Loop(graph.step_variable(steps), steps), dict(recording.entries)
    firsts = _leaves(carry)
    carries = [graph.variable("carry", first.shape, first.type) for first in firsts]
    while True:
        recording.entries = dict(earlier)
        recording.loops.append(loop)
        try:
            result = step(_refilled(carry, carries), _map(lambda rows: Traced(graph.gather(rows, [loop.step])), series))
        finally:
            recording.loops.pop()
        if not isinstance(result, tuple) or len(result) != 2:
            hint = "End it with: return carry, output. The output may be None."
            raise ModelError("The step of a scan must return a pair.", graph.current_span(), hint)
        nexts = list(_paired(carry, result[0]))
        # A carry that starts as 0 may become a float or a vector, and the step is then traced again with that.
        wider = [_widened(old, new) for old, new in zip(carries, nexts, strict=True)]
        if wider == carries:
            break
        carries = wider
    lasts, rows = graph.scan_rows(steps, loop.step, carries, firsts, nexts)
    own = {name: entry for name, entry in recording.entries.items() if name not in earlier}
    recording.scans += [] if recording.loops else [Scan(loop, carries, firsts, nexts, own)]
    recording.entries |= {name: stacked_entry(entry, rows, steps) for name, entry in own.items()}
    return _refilled(carry, lasts), _refilled(result[1], graph.vectorize(_leaves(result[1]), rows, steps))


def _widened(carry: Node, following: Node) -> Node:
    if not carry.shape or carry.shape == following.shape or not following.shape:
        shape, type = carry.shape or following.shape, common_type([carry, following])
        return carry if (shape, type) == (carry.shape, carry.type) else graph.variable("carry", shape, type)
    message = f"The step of a scan was given a carry of shape {carry.shape}, but returned shape {following.shape}."
    raise ModelError(message, graph.current_span(), "Keep its shape fixed.")
