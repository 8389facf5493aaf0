"""Charts of predictive checks."""

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import DataError, did_you_mean
from sumrule.posterior.smoothing import Smoothed
from sumrule.report.chart import ALARM, INK, Chart, Mark, histogram, row_names, spaced
from sumrule.report.draws import whole
from sumrule.report.results import require
from sumrule.workflow.checks import Check, DataSets

_FEWEST_SMOOTHED, _MOST_SMOOTHED = 5, 2000
_MOST_BARS = 40


def _outcomes(check: Check, name: str | None) -> list[str]:
    require(check, Check, "post.check()")
    names = list(dict.fromkeys(outcome for outcome, _ in check))
    if name is not None and name not in names:
        hint = did_you_mean(str(name), names) or f"It has {', '.join(names)}."
        raise DataError(f"The check has no outcome {name!r}.", hint=hint)
    return names if name is None else [name]


def statistics(check: Check, name: str | None = None, statistic: str | None = None) -> list[Chart]:
    names, charts = _outcomes(check, name), []
    keys = [key for key in check if key[0] in names] if statistic is None else [(x, statistic) for x in names]
    for key in keys:
        try:
            found = check[key]
        except KeyError as error:
            raise DataError(error.args[0]) from None
        tail = min(found.p_lower, found.p_upper)
        passes = tail >= check.threshold
        rule = Mark("rule", [found.observed], 0, INK if passes else ALARM, "data" if passes else "data, too extreme", 2)
        bars = histogram(found.replicated, 0, "replicates", found.observed)
        chart = Chart(": ".join(key), f"{100 * tail:.2g}% of replicates are as extreme", marks=[bars, rule])
        chart.y_limits, chart.whole_x = (0, None), bool((found.replicated == np.rint(found.replicated)).all())
        charts.append(chart)
    return charts


def overlays(check: Check, name: str | None = None, count: int = 20, most: int | None = None) -> list[Chart]:
    names = _outcomes(check, name)[:most]
    return [_overlay(x, check.data_sets(x, whole("count", count, 1)), check.kind) for x in names]


def _overlay(name: str, sets: DataSets, kind: str) -> Chart:
    observed, replicates = sets.observed, sets.replicates
    chart = Chart(f"{name}: {kind.lower()} predictive", name, y_limits=(0, None))
    finite = np.where(np.isfinite(replicates), replicates, np.median(observed))
    ends = np.quantile(finite, [0.002, 0.998], axis=1)
    low, high = min(observed.min(), np.median(ends[0])), max(observed.max(), np.median(ends[1]))
    if sets.discrete:
        low, high = (0, len(sets.states) - 1) if sets.states else (np.floor(low), np.ceil(high))
        step = np.ceil((high - low + 1) / _MOST_BARS)
        edges = np.arange(low - 0.5, high + step, step)
        own, *others = (np.histogram(x, edges)[0] / len(x) for x in (observed, *replicates))
        x, spread = edges[:-1] + step / 2, step * (0.6 * (np.arange(len(others))[:, None] + 0.5) / len(others) - 0.3)
        dots = Mark("dots", (x + spread).ravel(), np.ravel(others), 0, "replicates", 3, 0.7)
        chart.marks = [Mark("bars", x, own, INK, "data", 0.85 * step, 0.25), dots]
        chart.y_label, chart.whole_x, chart.x_names = "share", True, row_names(sets.states or (), 20)
    elif len(np.unique(observed)) < _FEWEST_SMOOTHED:
        rule = Mark("rule", np.unique(observed), 0, INK, "data", 2)
        chart.marks = [histogram(replicates.ravel(), 0, "replicates"), rule]
    else:
        lower, upper = sets.limits
        x = np.linspace(max(low - 0.1 * (high - low), lower), min(high + 0.1 * (high - low), upper), 120)
        own, *others = (_smoothed(values, x, lower, upper) for values in (observed, *replicates))
        chart.marks = [
            Mark("line", x, np.array(others), 0, "replicates", 0.8, 0.4),
            Mark("line", x, own, INK, "data", 2),
        ]
        top = np.fmax(1.15 * np.nanmax(own), 1.5 * np.median(np.nan_to_num(others).max(axis=1)))
        chart.y_label, chart.x_limits, chart.y_limits = "density", (x[0], x[-1]), (0, float(top))
    return chart


def _smoothed(values: Array, x: Array, lower: float, upper: float) -> Array:
    kept = np.sort(values)[spaced(len(values), _MOST_SMOOTHED)]
    kept = kept[np.isfinite(kept)]
    return Smoothed(kept, lower, upper).pdf(x) if len(np.unique(kept)) > 2 else np.full(len(x), np.nan)
