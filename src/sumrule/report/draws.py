"""Charts of joint draws: chains, pairs and curves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import DataError
from sumrule.markup import shortened
from sumrule.posterior import Marginal, Posterior
from sumrule.report.chart import ALARM, INK, PALETTE, Chart, Mark, row_names, spaced
from sumrule.report.densities import density

MOST_ELEMENTS = 12
_MOST_PAIRED = 6
_MOST_DOTS = 4000
_RANK_BINS = 20
_GRID = 96


class Element(NamedTuple):
    marginal: Marginal
    cell: int

    @property
    def name(self) -> str:
        return self.marginal.name

    def draws(self, posterior: Posterior) -> Array:
        """(chain, draw)"""
        variable = self.marginal._variable
        (draws,) = posterior._source.draws([variable.name])
        return draws.reshape(*draws.shape[:2], variable.size)[..., self.cell].astype(float)


def marginal_of(posterior: Posterior, name: str) -> Marginal:
    if not isinstance(posterior, Posterior):
        hint = 'Pass the result of sr.infer and then names, as in (post, "mu").'
        raise DataError(f"This plot needs a posterior, but got {type(posterior).__name__}.", hint=hint)
    return posterior[name]


def chosen(posterior: Posterior, names: Sequence[str], most: int) -> tuple[list[Element], str]:
    """The elements of the variables named, by default the unknowns, and a note if some are left out.

    Then every variable gets one before any gets two, and within a variable those that mixed worst go first.
    """
    if not names and isinstance(posterior, Posterior):
        names = [name for name in posterior if posterior._source.variable(name).is_unknown] or posterior.names
    marginals = [marginal_of(posterior, name) for name in names or [""]]
    total, turns = sum(marginal._cells.size for marginal in marginals), []
    if not total:
        raise DataError(f"{', '.join(names)} has no elements to draw.")
    for k, marginal in enumerate(marginals):
        cells = marginal._cells.ravel()
        order = np.arange(len(cells))
        if total > most and len(cells) > 1 and posterior.stats:
            (mixing,) = posterior._source.convergence([marginal._variable.name])
            order = np.argsort(np.ravel(mixing.ess_bulk)[cells], kind="stable")
        turns += [(turn, k, position) for turn, position in enumerate(order[:most].tolist())]
    kept = sorted((k, position) for _, k, position in sorted(turns)[:most])
    elements = [
        Element(marginals[k][np.unravel_index(at, marginals[k].shape)], int(marginals[k]._cells.flat[at]))
        for k, at in kept
    ]
    which = "mixed worst" if posterior.stats else "come first"
    return elements, f"{most} of {total:,} elements: in each variable, those that {which}." if total > most else ""


def _divergent(posterior: Posterior) -> Array:
    return np.asarray(posterior.stats.get("divergent", np.zeros(posterior._source.shape)), bool)


def _outline(values: Array, most: int) -> Array:
    """Positions that keep the least and the greatest value of each stretch, so that thinning hides no excursion."""
    if len(values) <= most:
        return np.arange(len(values))
    width = math.ceil(2 * len(values) / most)
    stretches = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    extremes = np.stack([stretches.argmin(axis=1), stretches.argmax(axis=1)]) + width * np.arange(len(stretches))
    return np.unique(np.minimum(extremes, len(values) - 1))


def trace(posterior: Posterior, element: Element, warmup: bool = False, points: int = 40_000) -> Chart:
    draws, divergent = element.draws(posterior), _divergent(posterior)
    early = element.draws(posterior.warmup) if warmup else draws[:, :0]
    start = early.shape[1]
    chart = Chart(element.name, "draw", "value", x_limits=(-start, max(draws.shape[1] - 1, 1)), whole_x=True)
    chart.full = True
    for k, chain in enumerate(np.hstack([early, draws])):
        x = _outline(chain, max(points // len(draws), 4))
        label = f"chain {k}" if 1 < len(draws) <= len(PALETTE) else ""
        line = Mark("line", x - start, chain[x], k, label, 0.6, 0.75)
        chart.marks.append(line if len(x) > 1 else replace(line, kind="dots", size=6))
    if warmup:
        chart.marks.append(Mark("rule", [0], colour=INK, label="end of warm-up", size=1, dashed=True))
    if divergent.any():
        shown = spaced(int(divergent.sum()), points // 8)
        chart.marks.append(Mark("dots", divergent.nonzero()[1][shown], draws[divergent][shown], INK, "divergent", 3.5))
    return chart


def rank(posterior: Posterior, element: Element, most_chains: int = 64) -> Chart:
    """A row of bars for each chain: how many of its draws fall in each twentieth of all of them."""
    draws = element.draws(posterior)
    ties = np.random.default_rng(0).random(draws.size)
    ranks = np.lexsort((ties, draws.ravel())).argsort().reshape(draws.shape)[:most_chains]
    counts = np.array([np.bincount(row * _RANK_BINS // draws.size, minlength=_RANK_BINS) for row in ranks])
    even = draws.shape[1] / _RANK_BINS
    scale, x = 0.9 / max(counts.max(), 1.5 * even), (np.arange(_RANK_BINS) + 0.5) / _RANK_BINS
    chart = Chart(element.name, "rank among all draws", x_limits=(0, 1), y_limits=(-0.05, len(ranks)))
    names = row_names([f"chain {k}" for k in range(len(ranks))], 8 if len(ranks) <= 8 else 0)
    chart.y_names = {len(ranks) - 0.7 - k: name for k, name in names.items()}
    for k, row in enumerate(counts):
        foot = len(ranks) - 1 - k
        chart.marks.append(Mark("bars", x, row * scale, k, size=0.92 / _RANK_BINS, opacity=0.8, z=foot))
        chart.marks.append(Mark("line", [0, 1], [foot + even * scale] * 2, INK, size=0.7, dashed=True))
    return chart


def _contours(x: Array, y: Array) -> list[Mark]:
    """From Gaussian kernels shaped like the draws, on a grid that ends where the draws do, and so within any bound."""
    from scipy.signal import fftconvolve

    finite = np.isfinite(x) & np.isfinite(y)
    points = np.array([y[finite], x[finite]])
    if min(len(np.unique(row)) for row in points) < 30:
        return []
    first, last = np.quantile(points, [0.02, 0.98], axis=1)
    low, high = np.fmax(points.min(axis=1), 2 * first - last), np.fmin(points.max(axis=1), 2 * last - first)
    if not (high > low).all():
        return []
    cells = (points.T - low) / (high - low) * _GRID
    inside = cells[((cells >= 0) & (cells <= _GRID)).all(axis=1)]
    counts = np.histogram2d(inside[:, 0], inside[:, 1], _GRID, [(0, _GRID)] * 2)[0]
    precision = np.linalg.inv(np.cov(inside.T) * len(inside) ** (-1 / 3) + 0.25 * np.eye(2))
    gaps = np.mgrid[-_GRID // 3 : _GRID // 3 + 1, -_GRID // 3 : _GRID // 3 + 1]
    kernel = np.exp(-0.5 * np.einsum("iab,ij,jab->ab", gaps, precision, gaps))
    heights = (fftconvolve(counts, kernel, "same") / fftconvolve(np.ones_like(counts), kernel, "same")).ravel()
    order, enclosed = np.argsort(-heights), np.empty(heights.size)
    enclosed[order] = counts.ravel()[order].cumsum() / points.shape[1]
    down, across = (low + (high - low) * (np.arange(_GRID)[:, None] + 0.5) / _GRID).T
    return [Mark("contours", across, down, INK, size=1, z=enclosed.reshape(_GRID, _GRID))]


def _jittered(values: Array, rng: "np.random.Generator") -> Array:
    """Whole numbers are spread a little, or all their draws would make one dot."""
    is_whole = (values == np.rint(values)).all() and values.min() < values.max()
    return values + rng.uniform(-0.25, 0.25, values.shape) if is_whole else values


def pair(
    posterior: Posterior, across: Element, down: Element, contours: bool = True, path: int = 0, chain: int = 0
) -> Chart:
    x, y, divergent = across.draws(posterior), down.draws(posterior), _divergent(posterior)
    rings, rng = _contours(x.ravel(), y.ravel()) if contours else [], np.random.default_rng(0)
    x, y, shown = _jittered(x, rng), _jittered(y, rng), spaced(x.size, _MOST_DOTS)
    size, opacity = (2.2, 0.25) if x.size > 200 else (4, 0.6)
    chart = Chart(
        "", across.name, down.name, [Mark("dots", x.flat[shown], y.flat[shown], 0, "", size, opacity), *rings]
    )
    chart.x_names, chart.y_names = (row_names(z.marginal._variable.states or (), 20) for z in (across, down))
    if divergent.any():
        shown = spaced(int(divergent.sum()), _MOST_DOTS)
        chart.marks.append(Mark("dots", x[divergent][shown], y[divergent][shown], ALARM, "divergent", 4))
    if whole("path", path, 0):
        if whole("chain", chain, 0) >= len(x):
            raise DataError(f"chain is {chain}, but there are {len(x)} chains, counted from 0.")
        steps = x[chain, :path], y[chain, :path]
        chart.marks += [Mark("line", *steps, 1, f"first {len(steps[0])} draws", 1.2), Mark("dots", *steps, 1, size=3.5)]
    return chart


def pairs(posterior: Posterior, names: Sequence[str], **options: Any) -> tuple[list[Chart | None], int, str]:
    """The panels by rows, how many a row has, and a note. Two elements make one panel."""
    elements, note = chosen(posterior, names, _MOST_PAIRED)
    if len(elements) < 2:
        raise DataError(f"Pairs need two elements, and there is only {elements[0].name}.", hint="Use sr.plot.density.")
    if len(elements) == 2:
        return [pair(posterior, elements[0], elements[1], **options)], 1, note
    charts: list[Chart | None] = []
    limits, divergent = [], _divergent(posterior)
    for row, down in enumerate(elements):
        own = density(down.marginal)
        shown = np.concatenate([*(mark.x for mark in own.marks), down.draws(posterior)[divergent]])
        margin = (0.04 * np.ptp(shown) + 0.5 * (own.marks[0].kind == "bars")) or 0.5
        limits.append((shown.min() - margin, shown.max() + margin))
        panels = [pair(posterior, across, down, **options) for across in elements[:row]]
        for column, chart in enumerate([*panels, own]):
            chart.x_limits, chart.y_limits = limits[column], chart.y_limits if chart is own else limits[row]
            chart.x_label = chart.x_label if row == len(elements) - 1 else ""
            chart.y_label = "" if chart is own else chart.y_label if column == 0 else " "
            chart.x_names = chart.x_names if row == len(elements) - 1 else dict.fromkeys(chart.x_names, "")
            chart.y_names = {at: shortened(name, 18) * (column == 0) for at, name in chart.y_names.items()}
        own.title = down.name
        charts += [*panels, own, *[None] * (len(elements) - 1 - row)]
    return charts, len(elements), note


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise DataError(f"{name} must be an integer of at least {least}, but is {value!r:.60}.")
    return int(value)


def _column(name: str, given: Any, length: int | None = None) -> Array:
    values = np.asarray(given)
    try:
        values = values if values.dtype.kind == "M" else values.astype(float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must hold numbers or dates, but is {given!r:.60}.") from None
    if values.ndim != 1 or length not in (None, len(values)):
        raise DataError(f"{name} must be a list of {length or 'some'} values, but has shape {values.shape}.")
    return values


def _over(marginal: Marginal, x: Any, data: Any) -> tuple[Chart, Array, Array]:
    """A chart that holds the data; the inputs in rising order; and that order."""
    if len(marginal.shape) != 1 or not marginal.shape[0]:
        raise DataError(f"A curve needs a vector, but {marginal.name} has shape {marginal.shape}.")
    inputs = np.arange(len(marginal)) + marginal._variable.origin if x is None else _column("x", x, len(marginal))
    chart, order = Chart(y_label=marginal.name, whole_x=x is None), np.argsort(inputs, kind="stable")
    if data is not None:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise DataError(f"data must be a pair (x, y), but is {data!r:.60}.")
        places = _column("The x of data", data[0])
        size = 4.5 if len(places) < 200 else 2
        chart.marks.append(Mark("dots", places, _column("The y of data", data[1], len(places)), INK, "data", size))
    columns = [x, *(data or ())[:1]]
    chart.x_label = next((str(c.name) for c in columns if isinstance(getattr(c, "name", None), str)), "")
    return chart, inputs[order], order


def curves(posterior: Posterior, name: str, x: Any, data: Any, count: int, label: str) -> Chart:
    marginal = marginal_of(posterior, name)
    chart, inputs, order = _over(marginal, x, data)
    draws = posterior._source.draws([name])[0].reshape(-1, len(marginal))
    shown = draws[spaced(len(draws), whole("count", count, 1))][:, order]
    chart.marks.insert(0, Mark("line", inputs, shown, 0, label or "plausible curves", 0.9, max(0.3, 1 / len(shown))))
    return chart


def bands(posterior: Posterior, name: str, x: Any, data: Any, masses: Any, label: str) -> Chart:
    marginal = marginal_of(posterior, name)
    chart, inputs, order = _over(marginal, x, data)
    marks, prefix = [], f"{label}: " * bool(label)
    for k, mass in enumerate(sorted(np.atleast_1d(masses).tolist(), reverse=True)):
        low, high = (end[order] for end in marginal.interval(mass))
        band = Mark("band", inputs, high, 0, f"{prefix}{100 * mass:g}%", opacity=min(0.18 * (k + 1), 0.7), z=low)
        stroke = replace(band, kind="line", x=inputs.repeat(2), y=np.append(low, high), size=6)
        marks.append(band if len(inputs) > 1 else stroke)
    median = Mark("line", inputs, marginal.quantile(0.5)[order], 0, f"{prefix}median")
    chart.marks[:0] = [*marks, median if len(inputs) > 1 else replace(median, kind="dots", size=6)]
    return chart
