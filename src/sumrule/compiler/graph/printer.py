"""A graph as text, one node a line."""

from collections.abc import Sequence

import numpy as np

from sumrule.compiler.graph.node import Kind, Node, walk


def show(outputs: Sequence[Node]) -> str:
    names: dict[Node, str] = {}
    lines = _lines(outputs, names)
    return "\n".join([*lines, "return " + ", ".join(names[node] for node in outputs)])


def _lines(outputs: Sequence[Node], names: dict[Node, str]) -> list[str]:
    lines = []
    for node in walk(outputs, lambda node: node not in names):
        if node in names:
            continue
        if node.kind is Kind.CONSTANT and not node.shape:
            names[node] = str(node.value)
            continue
        names[node] = f"%{len(names)}"
        shape = ", ".join(names[dim] if isinstance(dim, Node) else str(dim) for dim in node.shape)
        lines.append(f"{names[node]}: {node.type.value}[{shape}] = {_head(node)} {' '.join(map(names.get, node.args))}")  # type: ignore[arg-type]
        if node.kind is Kind.SCAN:
            lines += [f"    {line}" for line in _lines([*node.attr.carries, *node.attr.nexts], names)]
            lines.append("    next " + ", ".join(names[following] for following in node.attr.nexts))
    return [line.rstrip() for line in lines]


def _head(node: Node) -> str:
    kind, attr = node.kind.name.lower(), node.attr
    match node.kind:
        case Kind.ELEMENTWISE:
            return str(attr)
        case Kind.CONSTANT:
            return np.array2string(node.value.ravel(), threshold=6, edgeitems=2)
        case Kind.VARIABLE | Kind.MACRO:
            return f"{kind} {attr.name}"
        case Kind.REDUCE:
            return f"{attr[0].name}{list(attr[1])}"
        case Kind.CALL | Kind.RANDOM:
            return f"{kind} {attr[0].name}"
        case Kind.INPUT | Kind.TRANSPOSE | Kind.CONCATENATE | Kind.PICK | Kind.SCATTER:
            return f"{kind} {attr}"
    return kind
