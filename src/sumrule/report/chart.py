"""What a picture shows, apart from what draws it, and the one style."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sumrule.compiler.graph import Array

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999")
INK, FAINT, ALARM = "#222222", "#888888", "#d55e00"
LONGEST_LABEL = 44

Colour = int | str  # A number counts through the palette.


def colour_of(colour: Colour, first: int = 0) -> str:
    return colour if isinstance(colour, str) else PALETTE[(first + colour) % len(PALETTE)]


@dataclass(frozen=True)
class Mark:
    """NaN breaks a line, and a ``y`` of two axes holds a line a row. A rule is upright at each ``x``.

    ``size`` is a width in points, or for bars in the units of ``x``. ``z`` is the lower edge of a band, the feet of
    bars, or the (y, x) shares of the mass that contours enclose.
    """

    kind: Literal["line", "band", "bars", "dots", "rule", "contours"]
    x: Any
    y: Any = 0.0
    colour: Colour = 0
    label: str = ""
    size: Any = 1.6
    opacity: float = 1.0
    dashed: bool = False
    z: Any = 0.0


@dataclass
class Chart:
    """A limit of None follows the marks. Without a ``y_label`` or ``y_names``, heights have no scale."""

    title: str = ""
    x_label: str = ""
    y_label: str = ""
    marks: list[Mark] = field(default_factory=list)
    x_limits: tuple[float | None, float | None] = (None, None)
    y_limits: tuple[float | None, float | None] = (None, None)
    x_names: Mapping[float, str] = field(default_factory=dict)
    y_names: Mapping[float, str] = field(default_factory=dict)
    full: bool = False  # A legend inside would cover something.
    whole_x: bool = False
    log_x: bool = False
    log_y: bool = False


def spaced(count: int, most: int) -> Array:
    """Positions evenly spread from the first to the last, which are all of them if there is room."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def row_names(names: Sequence[object], most: int) -> dict[float, str]:
    return {k: str(names[k]) for k in spaced(len(names), most if len(names) <= most else 15).tolist()}


def spans(low: Any, high: Any, rows: Any, colour: Colour, size: float, label: str = "") -> Mark:
    """A level stroke in each row."""
    gaps = np.full(len(rows), np.nan)
    x, y = (np.column_stack([a, b, gaps]).ravel() for a, b in ((low, high), (rows, rows)))
    return Mark("line", x, y, colour, label, size)


def histogram(values: Array, colour: Colour, label: str = "", around: float = np.nan) -> Mark:
    """Shares of the values, less far outliers on the side away from ``around``. Whole numbers are not split."""
    finite = values[np.isfinite(values)].astype(float)
    if not finite.size:
        return Mark("bars", finite, finite)
    first, last = np.quantile(finite, [0.05, 0.95])
    reach = (last - first) or np.inf
    low, high = max(finite.min(), np.fmin(first - reach, around)), min(finite.max(), np.fmax(last + reach, around))
    step = (high - low) / 30 or abs(low) / 10 or 1.0
    if (finite == np.rint(finite)).all():
        low, step = np.ceil(low) - 0.5, np.ceil((high - low + 1) / 30)
    edges = low + step * np.arange(max(np.ceil((high - low) / step), 1) + 1)
    shares = np.histogram(finite, edges)[0] / len(values)
    return Mark("bars", edges[:-1] + step / 2, shares, colour, label, 0.92 * step, 0.6)
