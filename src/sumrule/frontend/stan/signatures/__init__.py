"""The signatures of Stan's built-in functions, in the notation of ``patterns``.

The key of a table holds the names that share its value. A name's signatures are parsed when it is first looked up.
"""

from functools import cache

from sumrule.frontend.stan.signatures import containers, distributions, elementwise, higher_order, matrices, transforms
from sumrule.frontend.stan.signatures.patterns import Match, Signature, parse_signatures
from sumrule.frontend.stan.types import Type

_CALLBACKS = {name: callback for names, (callback, _) in higher_order.SIGNATURES.items() for name in names.split()}
_SIGNATURES = {
    name: text
    for topic in (elementwise, containers, matrices, transforms, distributions)
    for names, text in topic.SIGNATURES.items()
    for name in names.split()
} | {name: text for names, (_, text) in higher_order.SIGNATURES.items() for name in names.split()}

BUILT_INS = _SIGNATURES.keys()  # Every name that a checked `Call` can have.
HIGHER_ORDER = _CALLBACKS.keys()


@cache
def signatures(name: str) -> tuple[Signature, ...]:
    """The signatures of a built-in. Those of a higher-order one leave out the function that it takes first."""
    return parse_signatures(_SIGNATURES[name])


@cache
def callback_signature(name: str) -> Signature:
    """What the function given to a higher-order built-in must be."""
    return parse_signatures(_CALLBACKS[name])[0]


@cache
def best_match(name: str, arguments: tuple[Type, ...]) -> Match | None:
    """The first of the signatures that fit with the fewest promotions."""
    matches = [match for signature in signatures(name) if (match := signature.match(arguments))]
    return min(matches, key=lambda match: sum(map(Type.__ne__, arguments, match.parameters)), default=None)
