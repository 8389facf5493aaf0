"""Charts written as SVG, on linear scales. Titles and legends are HTML, so that the browser wraps them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.markup import escaped, shortened
from sumrule.report.chart import FAINT, LONGEST_LABEL, Chart, Mark, colour_of

_CHARACTER = 6.6  # The width in pixels of a digit, and of most letters.
_TOP, _RIGHT, _BOTTOM = 8, 16, 38
_PIXELS_A_POINT = 1.25

Scale = Callable[[Any], Array]


def _extent(chart: Chart, axis: str) -> tuple[float, float]:
    parts = [np.zeros(0)]
    for mark in chart.marks:
        x, y, is_bars = np.asarray(mark.x, float), np.asarray(mark.y, float), mark.kind == "bars"
        if axis == "x":
            parts += [x - mark.size / 2, x + mark.size / 2] if is_bars else [x]
        elif mark.kind != "rule":
            parts += [y + mark.z * is_bars, *([np.asarray(mark.z)] if is_bars or mark.kind == "band" else [])]
    values = np.concatenate([np.ravel(part) for part in parts])
    values = values[np.abs(values) < 1e300]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
    margin = 0.04 * (high - low) if high - low > 1e-13 * abs(low) else abs(low) / 10 or 1.0
    first, last = chart.x_limits if axis == "x" else chart.y_limits
    return low - margin if first is None else first, high + margin if last is None else last


def ticks(low: float, high: float, count: float, whole: bool = False) -> dict[float, str]:
    """At most about ``count`` round numbers, each with the digits that tell it from the next.

    >>> list(ticks(-0.03, 0.5, 4).values()), list(ticks(1e9, 3e9, 3).values())
    (['0.0', '0.2', '0.4'], ['1e+09', '2e+09', '3e+09'])
    """
    least = max((high - low) / count, float(whole), 1e-300)
    step = min(x for k in (1, 2, 5, 10) if (x := k * 10.0 ** math.floor(math.log10(least))) >= least)
    place, size = math.floor(math.log10(step) + 1e-9), math.floor(math.log10(max(abs(low), abs(high), step)))
    form = f".{max(-place, 0)}f" if -5 < place < 5 else f".{size - place}e"
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return {k * step: format(k * step, form) if k or "f" in form else "0" for k in multiples}


def _points(x: Array, y: Array, joint: str) -> str:
    """A path that starts afresh after each gap. With the ``joint`` "M", so it does at each point, as a dot."""
    is_drawn = np.isfinite(x) & np.isfinite(y)
    joints = np.where(np.append(False, is_drawn[:-1]), joint, "M")[is_drawn].tolist()
    across, down = (np.clip(v[is_drawn], -1e4, 1e4).round(1).tolist() for v in (x, y))
    end = "h0" * (joint == "M")
    return "".join(f"{j}{a:g},{b:g}{end}" for j, a, b in zip(joints, across, down, strict=True))


def _mark(mark: Mark, x: Scale, y: Scale, height: float) -> str:
    colour = colour_of(mark.colour)
    if mark.kind in ("band", "bars"):
        feet = np.broadcast_to(mark.z, np.shape(mark.x))
        if mark.kind == "band":
            path = _points(x([*mark.x, *mark.x[::-1]]), y([*mark.y, *feet[::-1]]), "L")
        else:
            left, right, tops, gaps = mark.x - mark.size / 2, mark.x + mark.size / 2, feet + mark.y, feet * np.nan
            corners = np.array([[left, left, right, right, gaps], [feet, tops, tops, feet, gaps]]).transpose(0, 2, 1)
            path = _points(x(corners[0].ravel()), y(corners[1].ravel()), "L")
        return f'<path d="{path}" fill="{colour}" opacity="{mark.opacity:g}"/>'
    if mark.kind == "rule":
        paths = [_points(x([place, place]), np.array([0.0, height]), "L") for place in mark.x]
    else:
        paths = [_points(x(mark.x), y(row), "M" if mark.kind == "dots" else "L") for row in np.atleast_2d(mark.y)]
    pen = f'stroke="{colour}" stroke-width="{_PIXELS_A_POINT * mark.size:g}" stroke-opacity="{mark.opacity:g}"'
    pen += ' stroke-dasharray="4 4"' * mark.dashed
    strokes = "".join(f'<path d="{path}"/>' for path in paths)
    return f'<g fill="none" stroke-linecap="round" stroke-linejoin="round" {pen}>{strokes}</g>'


def _text(x: Any, y: Any, text: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{float(x):.0f}" y="{float(y):.0f}" text-anchor="{anchor}"{extra}>{escaped(text)}</text>'


def _widest(names: Mapping[float, str]) -> float:
    """In pixels. Capitals are wider than digits, and the characters of East Asian scripts wider still."""
    widths = (sum(1.8 if c > "\u2e7f" else 1.3 if c.isupper() else 1 for c in name) for name in names.values())
    return _CHARACTER * max(widths, default=0)


def svg(chart: Chart, width: int = 320, height: int = 170) -> str:
    """An HTML figure."""
    (left, right), (foot, top) = _extent(chart, "x"), _extent(chart, "y")
    inner_height = height - _TOP - _BOTTOM
    y_ticks = {place: shortened(name, width // 20) for place, name in chart.y_names.items()}
    if chart.y_label and not y_ticks:
        y_ticks = ticks(foot, top, inner_height / 26)
    start = max(_widest(y_ticks) + 8 + 16 * bool(chart.y_label), _RIGHT)
    inner_width = width - start - _RIGHT
    room = max(int(inner_width / _CHARACTER / max(len(chart.x_names), 1)) - 1, 4)
    x_ticks = {place: shortened(name, room) for place, name in chart.x_names.items()}
    x_ticks = x_ticks or ticks(left, right, inner_width / 42, chart.whole_x)
    every = math.ceil(len(x_ticks) * (_widest(x_ticks) + 8) / inner_width) or 1

    def x(values: Any) -> Array:
        return np.asarray(np.subtract(values, left) / (right - left) * inner_width)

    def y(values: Any) -> Array:
        return np.asarray(np.subtract(top, values) / (top - foot) * inner_height)

    base, half = _TOP + inner_height, _widest(x_ticks) / 2
    axis = f"M{start:.0f},{base}h{inner_width:.0f}" + "".join(f"M{start + x(at):.1f},{base}v4" for at in x_ticks)
    grid = "".join(f"M{start:.0f},{_TOP + y(at):.1f}h{inner_width:.0f}" for at in y_ticks)
    parts = [f'<path d="{axis}" stroke="{FAINT}"/><path d="{grid}" stroke="#eee"/>']
    for at, text in list(x_ticks.items())[::every]:
        parts.append(_text(np.clip(start + x(at), half, width - half), base + 16, text))
    parts += [_text(start - 6, _TOP + y(at) + 4, text, "end") for at, text in y_ticks.items()]
    parts.append(_text(start + inner_width / 2, height - 5, shortened(chart.x_label, int(inner_width / _CHARACTER))))
    upright = shortened(chart.y_label, int(height / _CHARACTER) - 5)
    parts.append(_text(-_TOP - inner_height / 2, 11, upright, extra=' transform="rotate(-90)"'))
    with np.errstate(all="ignore"):
        marks = "".join(_mark(mark, x, y, inner_height) for mark in chart.marks)
    parts.append(f'<svg x="{start:.0f}" y="{_TOP}" width="{inner_width:.0f}" height="{inner_height}">{marks}</svg>')
    title = escaped(shortened(chart.title, 2 * LONGEST_LABEL))
    about = escaped(shortened(" ".join([chart.title, chart.y_label, "by", chart.x_label]), 3 * LONGEST_LABEL))
    picture = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{about}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{title}</figcaption>{picture}</figure>"


def legend(*charts: Chart) -> str:
    colours = {mark.label: colour_of(mark.colour) for chart in charts for mark in chart.marks if mark.label}
    keys = (f'<span><i style="background:{colour}"></i>{escaped(label)}</span>' for label, colour in colours.items())
    return f'<p class="legend">{" ".join(keys)}</p>' if colours else ""
