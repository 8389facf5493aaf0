"""Charts of distributions, one variable at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler.graph import Array, constant
from sumrule.distributions import Distribution
from sumrule.errors import DataError
from sumrule.posterior import Marginal
from sumrule.posterior.variables import Variable
from sumrule.report.chart import PALETTE, Chart, Colour, Mark, row_names, spans

Subject = Marginal | Distribution
Subjects = Subject | Mapping[Any, Subject]

_MOST_BARS = 80
_MOST_NAMED_ROWS = 100
_INNER_QUANTILES = np.linspace(0.025, 0.975, 15)  # They find a peak too narrow for an even grid.
_DEEPEST = 1e-40  # How far a log scale reaches below the peak.


class Single(NamedTuple):
    """The distribution of one number."""

    name: str
    law: Subject
    lower: float
    upper: float
    outcomes: Callable[[float, float], Array | None]  # Between two values, if it is discrete and they are few.
    discrete: bool
    states: Sequence[object] | None


def _of_marginal(marginal: Marginal) -> Single:
    variable, values = marginal._variable, marginal._law.outcomes()
    lower, upper = (float(np.broadcast_to(x, variable.shape).flat[int(marginal._cells)]) for x in variable.limits)

    def outcomes(low: float, high: float) -> Array | None:
        if values is None or (values == np.rint(values)).all():
            return _whole_numbers(low, high)
        kept = values[(low <= values) & (values <= high)]
        return kept if len(kept) <= _MOST_BARS else None

    return Single(marginal.name, marginal, lower, upper, outcomes, values is not None, variable.states)


def _whole_numbers(low: float, high: float) -> Array | None:
    return np.arange(math.ceil(low), math.floor(high) + 1) if high - low < _MOST_BARS else None


def _of_distribution(family: Distribution) -> Single:
    support = family.interval()
    name = " ".join(repr(family).split())
    limits = float(support.lower.value), float(support.upper.value)
    return Single(name, family, *limits, _whole_numbers, family.discrete, getattr(family, "states", None))


def singles(subjects: Subjects) -> list[tuple[str, Single]]:
    """Each element with its label."""
    found: list[tuple[str, Single]] = []
    for key, subject in subjects.items() if isinstance(subjects, Mapping) else [(None, subjects)]:
        if not isinstance(subject, Subject):
            hint = 'Pass one such as post["mu"] or sr.Beta(2, 2), or a mapping from labels to them.'
            raise DataError(f"A density needs a distribution, but got {type(subject).__name__}.", hint=hint)
        if isinstance(subject, Distribution) and (subject.event_shape or any(x.free for x in subject.nodes())):
            raise DataError(f"Only a distribution of one number, with known parameters, can be drawn: {subject.name}.")
        shape: Any = subject.shape if isinstance(subject, Marginal) else subject.batch_shape
        if not 0 < len(found) + math.prod(shape) <= len(PALETTE):
            message = f"One panel holds 1 to {len(PALETTE)} densities, and {subject.name} has shape {shape}."
            raise DataError(message, hint="Select some elements, or use sr.plot.forest.")
        for index in np.ndindex(shape):
            if isinstance(subject, Marginal):
                single = _of_marginal(subject[index])
            else:
                single = _of_distribution(subject.take(shape, index) if shape else subject)
            found.append((single.name if key is None else f"{key}: {single.name}" if shape else str(key), single))
    if not found:
        raise DataError("There is no distribution to draw.")
    return found


def _reach(single: Single, log_x: bool, log_y: bool) -> tuple[float, float, Array]:
    """The range worth showing, and quantiles within it. It stops short of a heavy tail, and goes on to a near bound."""
    tail = 1e-7 if log_y else 5e-4
    found = np.asarray(single.law.quantile(np.array([tail, *_INNER_QUANTILES, 1 - tail])), float)
    if not np.isfinite(found[1:-1]).all():
        raise DataError(f"{single.name} is not finite in many draws, so it has no density.")
    if log_x and (single.discrete or found[1] <= 0):
        raise DataError(f"log_x needs a positive, continuous variable, which {single.name} is not.")
    there, back = (np.log, np.exp) if log_x else (np.asarray, np.asarray)
    least, first, last, most = there(found[[0, 1, -2, -1]])
    slack = (8 if log_y else 0.35) * (last - first) or np.inf
    low, high = map(float, back([np.fmax(least, first - slack), np.fmin(most, last + slack)]))
    near = 0 if log_x else 0.2 * (high - low)
    low = single.lower if low - single.lower <= near else low
    return low, single.upper if single.upper - high <= near else high, found


def _bars(single: Single, low: float, high: float) -> tuple[Array, Array, float]:
    """Their places, masses and width. Many outcomes share a bar, whose height is their mean mass."""
    if single.states is not None:
        low, high = 0, len(single.states) - 1
    x = single.outcomes(low, high) if high > low else np.array([low])
    if x is not None:
        return x, np.asarray(single.law.pdf(x)), float(np.diff(x).min()) if len(x) > 1 else 1.0
    step = math.ceil((high - low + 1) / _MOST_BARS)
    edges = np.arange(math.ceil(low) - 0.5, high + step, step)
    return edges[:-1] + step / 2, np.diff(single.law.cdf(edges)) / step, step


def _curve(single: Single, x: Array, colour: Colour, label: str, log_x: bool) -> tuple[list[Mark], float]:
    """The marks, and how high the chart must reach: not to the top of a pole at a bound."""
    law, marks, top = single.law, [], 0.0
    y = np.asarray(law.pdf(x), float)
    if isinstance(law, Distribution) and law.has_atoms:
        is_atom = np.broadcast_to(law.is_atom(constant(x)).value, x.shape)
        marks = [Mark("dots", x[is_atom], y[is_atom], colour, "probability of exactly this value", 6)]
        x, y, top = x[~is_atom], y[~is_atom], y[is_atom].max(initial=0)
    y = y * x if log_x else y
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    margin = 0.01 * np.ptp(x) if x.size else 0
    inner = y[(x > single.lower + margin) & (x < single.upper - margin)]
    peak = y.max(initial=0)
    if inner.size and not log_x and peak in (y[0], y[1], y[-2], y[-1]):
        peak = min(peak, 2 * inner.max())
    line = Mark("line", x, y, colour, label, dashed=label == "prior")
    return [Mark("band", x, y, colour, opacity=0.15), line, *marks], max(top, peak)


def density(
    subjects: Subjects,
    log_y: bool = False,
    log_x: bool = False,
    between: Sequence[float] | None = None,
    points: int = 240,
) -> Chart:
    found = singles(subjects)
    with np.errstate(all="ignore"):
        reaches = [_reach(single, log_x, log_y) for _, single in found]
    low, high = min(reach[0] for reach in reaches), max(reach[1] for reach in reaches)
    if between is not None:
        low, high = _checked_range(between, log_x)
    names = {single.name for _, single in found}
    own = {x.law._variable.name if isinstance(x.law, Marginal) else "" for _, x in found}
    name = names.pop() if len(names) == 1 else own.pop() if len(own) == 1 else ""
    chart, top = Chart(x_label=name, y_label="density", log_x=log_x, log_y=log_y), 0.0
    for k, ((label, single), (least, most, quantiles)) in enumerate(zip(found, reaches, strict=True)):
        label = label if len(found) > 1 or isinstance(subjects, Mapping) else ""
        first, last = max(low, single.lower), min(high, single.upper)
        if single.discrete or least == most:
            x, mass, width = _bars(single, *((first, last) if single.discrete else (least, most)))
            width *= (0.85 if len(x) < 40 else 1) / len(found)
            shift = width * (k - (len(found) - 1) / 2)
            marks, peak = [Mark("bars", x + shift, mass, k, label, width)], mass.max(initial=0)
            if len(x) == 1 and single.states is None:  # A lone bar would look like a uniform density.
                marks = [Mark("line", x.repeat(2), np.append(0, mass), k, label), Mark("dots", x, mass, k, size=6)]
            chart.y_label, chart.whole_x = "probability", bool((x == np.rint(x)).all())
            chart.x_names = row_names(single.states, 20) if single.states is not None else chart.x_names
        else:
            space = np.geomspace if log_x else np.linspace
            own_grid = space(least, most, points // 2) if (least, most) != (first, last) else quantiles
            x = np.unique(np.concatenate([space(first, last, points), own_grid, quantiles]))
            marks, peak = _curve(single, x[(first <= x) & (x <= last)], k, label, log_x)
            is_open = between is None and not log_x and low > single.lower
            chart.x_limits = (low - 0.01 * (high - low) * is_open, high)  # A narrow peak must not hide behind the axis.
        chart.marks += [mark for mark in marks if not (log_y and mark.kind == "band")]
        top = max(top, peak)
    if any(mark.kind in ("bars", "dots") for mark in chart.marks) and between is None:
        chart.x_limits = (None, None)
    chart.y_label += " of the logarithm" * log_x
    chart.y_limits = (0, 1.06 * top or 1.0)
    if log_y:
        least = min(mark.y[mark.y > 0].min(initial=top) for mark in chart.marks)
        chart.y_limits = (max(least / 2, _DEEPEST * top), 2 * top) if top else (_DEEPEST, 1)
    return chart


def _checked_range(between: Any, log_x: bool) -> tuple[float, float]:
    ends = np.asarray(between)
    least = 0 if log_x else -np.inf
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not least < ends[0] < ends[1] < np.inf:
        kind = "positive" if log_x else "finite"
        raise DataError(f"between must be two {kind} numbers, the lower first, but is {between!r:.60}.")
    return float(ends[0]), float(ends[1])


def forest(subjects: Marginal | Mapping[Any, Marginal], mass: float = 0.9, sort: bool = False) -> Chart:
    named = dict(subjects) if isinstance(subjects, Mapping) else {"": subjects}
    if not named or not all(isinstance(x, Marginal) and x._cells.size for x in named.values()):
        hint = 'Pass one such as post["a"], or a mapping from labels to them.'
        raise DataError(f"A forest needs a variable with some elements, but got {subjects!r:.60}.", hint=hint)
    series = {}
    for label, marginal in named.items():
        low, high = marginal.interval(mass)
        ends = np.reshape([low, marginal.quantile(0.5), high], (3, -1)).T
        series[str(label)] = dict(zip(row_labels(marginal._variable, marginal._cells), ends, strict=True))
    names = {marginal._variable.name for marginal in named.values()}
    prefix = f"{names.pop()}: " if len(names) == 1 else ""
    return intervals(series, f"{prefix}median and {100 * mass:g}% interval", sort)


def row_labels(variable: Variable, cells: Array) -> list[str]:
    """Levels stand alone, and positions keep their variable's name."""
    names = [variable.element_name(cell) for cell in cells.ravel().tolist()]
    return [name[len(variable.name) + 1 : -1] for name in names] if any(variable.levels) else names


def intervals(
    series: Mapping[str, Mapping[str, Any]],
    x_label: str,
    sort: bool = False,
    most_named: int = _MOST_NAMED_ROWS,
) -> Chart:
    """For each series, the lower end, the centre and the upper end in each of its rows. Equal names share a row."""
    centres: dict[str, float] = {}
    for rows in series.values():
        centres |= {name: ends[1] for name, ends in rows.items() if name not in centres}
    names = sorted(centres, key=lambda name: np.nan_to_num(-centres[name])) if sort else list(centres)
    chart = Chart(x_label=x_label, y_names=row_names(names, most_named), full=True)
    margin = max(0.6, len(names) / 60 * (len(names) > most_named))
    chart.y_limits, is_dense = (len(names) - 1 + margin, -margin), len(names) > most_named
    for k, (label, rows) in enumerate(series.items()):
        places = np.array([place for place, name in enumerate(names) if name in rows])
        low, centre, high = np.array([rows[names[place]] for place in places], float).T
        y = places + 0.6 * (k - (len(series) - 1) / 2) / len(series)
        stroke = spans(low, high, y, k, 0.5 if is_dense else 1.6, label)
        chart.marks += [stroke, Mark("dots", centre, y, k, size=2 if is_dense else 5.5)]
    return chart
