"""Notice when new data would change a mean or a scale by which a Stan program's parameters were fitted."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sumrule.errors import ModelError
from sumrule.frontend.stan import tree
from sumrule.rewrites.words import listed

_REDUCTIONS = {"mean", "sd", "variance", "quantile", "min", "max", "sum"}


def _nodes(statements: Iterable[Any]) -> Iterator[Any]:
    return (node for statement in statements for node in tree.walk(statement))


def _names(roots: Iterable[Any]) -> set[str]:
    return {node.name for node in _nodes(roots) if isinstance(node, tree.Variable)}


def _assignments(statements: Iterable[Any]) -> Iterator[tuple[set[str], Any]]:
    for node in _nodes(statements):
        if isinstance(node, tree.Declaration) and node.value is not None:
            yield {node.name}, node.value
        elif isinstance(node, tree.Assign):
            target = node.target
            yield _names([target.value if isinstance(target, tree.Indexed) else target]), node.value


def _spans_rows(operand: Any) -> bool:
    """One row of a table, as in ``sum(x[n])``, is no reduction over rows."""
    indices = [node.indices[0] for node in tree.walk(operand) if isinstance(node, tree.Indexed)]
    return not indices or any(isinstance(index, tree.Slice) or index.type.rank for index in indices)


def require_same_reductions(fitted: Any, model: Any) -> None:
    """Refuse if a real reduction reads data that the density reads too, and which have been replaced."""
    program, old, new = model.program, fitted.arguments, model.arguments
    before = [*program.transformed_data, *program.transformed_parameters]
    assignments, read = list(_assignments(before)), _names(program.model)
    for _ in assignments:
        read |= _names(value for targets, value in assignments if targets & read)
    origins = {name for name in read & old.keys() if isinstance(old[name], np.ndarray) and old[name].ndim}
    origins = {name for name in origins if not np.array_equal(old[name], new[name], equal_nan=True)}
    changed, unknown = set(origins), {declaration.name for declaration in program.parameters}
    for targets, value in assignments * len(assignments):
        changed |= targets if _names([value]) & changed else set()
        unknown |= targets if _names([value]) & unknown else set()
    generated = {node.name for node in _nodes(program.generated_quantities) if isinstance(node, tree.Declaration)}
    for node in _nodes([*before, *program.model, *program.generated_quantities]):
        if isinstance(node, tree.Call) and node.name in _REDUCTIONS and node.type.base != "int":
            names, operand = _names(node.arguments), node.arguments[0]
            if operand.type.rank and names & changed and not names & (unknown | generated) and _spans_rows(operand):
                raise ModelError(
                    f"The new {listed(sorted(origins))} would change this {node.name}, on which the fit rests.",
                    node.span,
                    "Keep the fitted data, and give the new rows variables of their own, such as x_new.",
                )
