"""What the notes of several rules share."""

from collections.abc import Iterable


def listed(names: Iterable[str]) -> str:
    """Each name once, as in "a, b and c"."""
    *most, last = dict.fromkeys(names)
    return f"{', '.join(most)} and {last}" if most else last
