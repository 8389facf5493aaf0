"""The table from NumPy's functions to builders, and how a call's arguments reach a builder.

A builder has NumPy's parameter names. Its first argument, and each one annotated ``Node``, arrives as a node; one
annotated ``list[Node]`` as a list of them; any other as a plain value.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from sumrule.compiler.graph import Handle, Node, as_node

Builder = Callable[..., Any]
B = TypeVar("B", bound=Builder)

FUNCTIONS: dict[Any, Builder] = {}


class NotTracedError(Exception):
    """No builder serves this call. The message says which part of it is at fault, if only a part is."""


def traces(*functions: Any) -> Callable[[B], B]:
    def register(builder: B) -> B:
        FUNCTIONS.update(dict.fromkeys(functions, builder))
        return builder

    return register


def plain(x: Any) -> Any:
    """``x`` with each traced value in it replaced by its numbers."""
    if isinstance(x, Handle):
        if x.node.free:
            raise NotTracedError("an unknown in this place")
        return x.node.value.copy()[()]
    return type(x)(map(plain, x)) if type(x) in (list, tuple) else x


def _option(x: Any) -> Any:
    value = plain(x)
    return value.item() if getattr(value, "ndim", None) == 0 else value


_signature = functools.cache(inspect.signature)


def build(builder: Builder, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    signature = _signature(builder)
    try:
        call = signature.bind(*args, **options)
    except TypeError:
        extra = [f"{name}=" for name in options if name not in signature.parameters]
        raise NotTracedError(", ".join(extra) or "these arguments") from None
    for position, (name, value) in enumerate(call.arguments.items()):
        parameter = signature.parameters[name]
        if parameter.annotation == list[Node] or parameter.kind is parameter.VAR_POSITIONAL:
            call.arguments[name] = [part if isinstance(part, str) else as_node(part) for part in value]
        elif value is not None and (position == 0 or parameter.annotation in (Node, Node | None)):
            call.arguments[name] = as_node(value)
        else:
            call.arguments[name] = _option(value)
    return builder(*call.args, **call.kwargs)
