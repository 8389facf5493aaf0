"""Which arguments of a Python model describe the same rows."""

from collections.abc import Mapping
from typing import Any

from sumrule.compiler import graph
from sumrule.compiler.graph import Kind
from sumrule.frontend.python.recording import Recording
from sumrule.workflow.arguments import has_rows
from sumrule.workflow.simulation import sampled


def separate_scopes(recording: Recording, fitted: Mapping[str, Any]) -> list[set[str]]:
    """The arguments with a row for each of an outcome's rows. Outcomes that share any have one set together."""
    entries, scopes = sampled(recording), list[set[str]]()
    arguments = {name: factor.argument or name for name, factor in recording.factors.items()}
    for outcome in (entry for entry in entries if entry.is_outcome and entry.value.shape):
        rows, names = outcome.value.shape[:1], set(outcome.arguments | outcome.flags)
        read = {outcome.value}
        for entry in reversed(entries):  # Through the unknowns of each row too.
            if entry.value in read and entry.value.shape[:1] == rows:
                read.update(graph.walk(entry.distribution.nodes()))
        names |= {arguments.get(node.attr, node.attr) for node in read if node.kind is Kind.INPUT}
        scope = {
            name
            for name, value in fitted.items()
            if has_rows(value) and (len(value),) == rows and any(x == name or x.startswith(f"{name}[") for x in names)
        }
        scopes = [*(x for x in scopes if x.isdisjoint(scope)), scope.union(*(x for x in scopes if x & scope))]
    return scopes
