"""Users' text, made safe for a terminal and for HTML."""

from collections.abc import Iterable, Sequence

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def printable(text: object) -> str:
    """Labels come from data, and must not move the terminal's cursor."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def shortened(text: object, room: int) -> str:
    """Cut in the middle, as both ends tell elements apart."""
    whole = printable(text)
    return whole if len(whole) <= room else f"{whole[: room // 2]}\N{HORIZONTAL ELLIPSIS}{whole[1 - room // 2 :]}"


def escaped(text: object) -> str:
    return printable(text).translate(_ENTITIES)


def html_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first cell of each row names it."""
    head = "".join(f"<th>{escaped(heading)}</th>" for heading in headings)
    body = "".join(
        f'<tr><th style="text-align:left">{escaped(name)}</th>{"".join(f"<td>{escaped(x)}</td>" for x in cells)}</tr>'
        for name, *cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def html_display(title: str, table: str, notes: Iterable[str] = ()) -> str:
    """For a notebook. The classes keep its MathJax from reading ``$x$`` as a formula."""
    parts = f"<p>{escaped(title)}</p>{table}<p>{'<br>'.join(map(escaped, notes))}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'
