"""What the notes of several rules share."""

from collections.abc import Iterable


def listed(names: Iterable[str]) -> str:
    """Each name once, as in "a, b and c"."""
    words = list(dict.fromkeys(names))
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
