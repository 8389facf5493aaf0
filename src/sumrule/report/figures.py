"""Charts drawn with Matplotlib. Its settings are left as they are, and no label is read as a formula."""

import functools
import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sumrule.errors import DataError, SumruleError
from sumrule.markup import printable, shortened
from sumrule.report.chart import LONGEST_LABEL, Chart, Mark, colour_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_CONTOURS = (0.5, 0.8, 0.95)
_INCHES_A_ROW = 0.2
_LETTERS_AN_INCH = 12.5
_LONGEST_SLANTED = 18
_colours_used: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()  # So that a second plot differs.


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError:
        raise SumruleError("Plots need Matplotlib.", hint='Install it with: pip install "sumrule[plot]"') from None
    return matplotlib.pyplot


def figure(charts: Sequence[Chart | None], ax: Any, across: int = 3, note: str = "") -> "Figure":
    """The charts by rows on the given axes, or else on a new figure. Several share one legend."""
    across = 2 if (len(charts), across) == (4, 3) else min(across, len(charts))
    panels = _new_panels(charts, across) if ax is None else np.ravel(np.asarray(ax, object)).tolist()
    if not all(isinstance(panel, pyplot().Axes) for panel in panels) or len(panels) < len(charts):
        hint = "Pass as many Matplotlib axes, as from plt.subplots, or leave ax out."
        raise DataError(f"This plot has {len(charts)} panel{'s' * (len(charts) > 1)}, but ax is {ax!r:.60}.", hint=hint)
    for chart, panel in zip(charts, panels, strict=False):
        if chart:
            draw(chart, panel)
        else:
            panel.set_axis_off()
    whole = panels[0].figure
    if ax is None:
        for panel in panels[len(charts) :]:
            panel.remove()
        if note:
            whole.suptitle(printable(note), fontsize="medium", **_PLAIN)
    if ax is None and len(charts) > 1:
        _legend(whole, panels[: len(charts)], loc="outside lower center", ncols=min(2 * across, 6), frameon=False)
    else:
        for chart, panel in zip(charts, panels, strict=False):
            beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if chart and chart.full else {}
            _legend(panel, [panel], edgecolor="0.85", **beside)
    return whole.figure  # type: ignore[no-any-return]


def _new_panels(charts: Sequence[Chart | None], across: int) -> list[Any]:
    down = math.ceil(len(charts) / across)
    if len(charts) > 1:
        names_below = 0.5 * any(chart and chart.x_names for chart in charts)
        size = (2.0 * across, 1.9 * down) if None in charts else (3.6 * across, (2.3 + names_below) * down + 0.4)
    else:
        names = charts[0].y_names if charts[0] else {}
        series = sum(mark.kind == "dots" for mark in charts[0].marks) if charts[0] else 1
        is_whole = len(names) > max(names, default=0)
        keys = [mark.label for mark in charts[0].marks] if charts[0] and charts[0].full else []
        beside = sum(min(max(map(len, texts), default=0), LONGEST_LABEL) for texts in (names.values(), keys))
        height = 1.3 + _INCHES_A_ROW * len(names) * max(series, 1) ** 0.5 if is_whole else 3.8
        size = (max(6.4, 5 + beside / _LETTERS_AN_INCH), height)
    whole, panels = pyplot().subplots(down, across, figsize=size, squeeze=False, layout="constrained")
    if "inline" in pyplot().get_backend():
        whole._repr_mimebundle_ = functools.partial(_close_when_shown, whole)
    return list(panels.flat)


def _close_when_shown(whole: "Figure", **_: Any) -> None:
    """A notebook shows a cell's value and then every open figure, which would be this one twice."""
    pyplot().close(whole)


def _legend(owner: Any, panels: Sequence[Any], **placing: Any) -> None:
    entries = {text: x for panel in panels for x, text in zip(*panel.get_legend_handles_labels(), strict=True)}
    if entries:
        legend = owner.legend(entries.values(), entries.keys(), fontsize="small", **placing)
        for text in legend.get_texts():
            text.set(**_PLAIN)
        for line in legend.get_lines():
            line.set(linewidth=max(line.get_linewidth(), 1.5))


def draw(chart: Chart, ax: Any) -> None:
    first, wanted = _colours_used.get(ax, 0) if ax.has_data() else 0, (chart.x_limits, chart.y_limits)
    earlier = (ax.get_xlim(), ax.get_ylim()) if ax.has_data() else (None, None)
    _colours_used[ax] = first + 1 + max((m.colour for m in chart.marks if isinstance(m.colour, int)), default=-1)
    ax.set(**{scale: "log" for scale, asked in (("xscale", chart.log_x), ("yscale", chart.log_y)) if asked})
    for mark in chart.marks:
        _mark(mark, ax, colour_of(mark.colour, first))
    ax.autoscale()
    for setter, limits, before in zip((ax.set_xlim, ax.set_ylim), wanted, earlier, strict=True):
        low, high = setter(limits)
        if before is not None:
            setter(sorted([min(low, high, *before), max(low, high, *before)], reverse=bool(low > high)))
    across, down = (max(int(_LETTERS_AN_INCH * x / ax.figure.dpi), 12) for x in ax.bbox.size)
    across = min(across, 56) if chart.y_names else across  # The names will take some of the width.
    if chart.title:
        ax.set_title(_wrapped(chart.title, across - 2), loc="left", fontsize="medium", **_PLAIN)
    for axis, text, room in ((ax.xaxis, chart.x_label, across + across // 6), (ax.yaxis, chart.y_label, down + 2)):
        if text:
            axis.set_label_text(_wrapped(text, room), **_PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    _ticks(chart, ax, across)


def _wrapped(text: str, room: int) -> str:
    """In at most two lines of about so many letters, broken between words if that can be done."""
    if len(whole := shortened(text, 2 * room)) <= room:
        return whole
    breaks = [k for k in range(len(whole) - room, room + 1) if whole[k - 1] in " _["]
    at = min(breaks, key=lambda k: abs(2 * k - len(whole)), default=len(whole) // 2)
    return f"{whole[:at].rstrip()}\n{whole[at:]}"


def _ticks(chart: Chart, ax: Any, across: int) -> None:
    if names := chart.x_names.values():
        if (room := across // len(names)) >= min(max(map(len, names)), _LONGEST_SLANTED // 2):
            ax.set_xticks(list(chart.x_names), [_wrapped(name, room) for name in names], **_PLAIN)
        else:
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
            ax.set_xticks(list(chart.x_names), [shortened(name, _LONGEST_SLANTED) for name in names], **_PLAIN, **slant)
    elif not (chart.log_x or ax.xaxis.have_units()) and ax.get_xscale() == "linear":
        bins = min(max(across // 6, 3), 9)
        ax.locator_params("x", nbins=bins, integer=chart.whole_x, min_n_ticks=1 if chart.whole_x else 2)
    elif not chart.log_x and ax.xaxis.have_units():
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    if chart.y_names or not chart.y_label:
        ax.set_yticks(list(chart.y_names), [shortened(x, LONGEST_LABEL) for x in chart.y_names.values()], **_PLAIN)
        ax.tick_params("y", length=0)
        ax.spines["left"].set_visible(False)


def _mark(mark: Mark, ax: Any, colour: str) -> None:
    # Matplotlib leaves out of a legend what starts with an underscore.
    label = " " * mark.label.startswith("_") + shortened(mark.label, LONGEST_LABEL) or None
    paint, dashes = {"color": colour, "alpha": mark.opacity}, "--" if mark.dashed else "-"
    match mark.kind:
        case "line":
            ax.plot(mark.x, np.transpose(mark.y), dashes, linewidth=mark.size, **paint)[0].set_label(label)
        case "dots":
            ax.plot(mark.x, mark.y, "o", markersize=mark.size, markeredgewidth=0, label=label, **paint)
        case "band":
            ax.fill_between(mark.x, mark.z, mark.y, linewidth=0, label=label, **paint)
        case "bars":
            ax.bar(mark.x, mark.y, mark.size, mark.z, label=label, **paint)
        case "rule":
            for x in mark.x:
                ax.axvline(x, linestyle=dashes, linewidth=mark.size, label=label, **paint)
        case "contours":
            ax.contour(mark.x, mark.y, mark.z, _CONTOURS, colors=colour, linewidths=mark.size)
            ax.use_sticky_edges = False
