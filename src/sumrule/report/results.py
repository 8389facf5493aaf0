"""Charts of what the workflow finds: checks, comparisons, decisions and calibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sumrule.errors import DataError
from sumrule.report.chart import FAINT, Chart, Mark
from sumrule.report.densities import intervals
from sumrule.report.draws import whole
from sumrule.workflow.comparison import Comparison

_CALIBRATION_STEPS = 40
_SIMULATIONS = 2000


def require(given: object, kind: type, source: str) -> None:
    if not isinstance(given, kind):
        raise DataError(f"This plot needs the result of {source}, but got {type(given).__name__}.")


def _around(value: float, error: float) -> tuple[float, float, float]:
    return value - 2 * error, value, value + 2 * error


def comparison(result: Comparison) -> Chart:
    """Only differences are shown: the errors of the scores themselves are shared, and would hide a clear lead."""
    require(result, Comparison, "sr.compare")
    rows = {
        f"{name} (weight {result.weight[name]:.2f})": _around(x.value, x.error) for name, x in result.difference.items()
    }
    chart = intervals({"": rows}, "elpd less that of the best model, \N{PLUS-MINUS SIGN} 2 standard errors")
    chart.marks.insert(0, Mark("rule", [0], colour=FAINT, size=1, dashed=True))
    return chart


def calibration(ranks: Mapping[str, Any], draws: int | None) -> list[Chart]:
    """The distribution function of each variable's ranks less the uniform one, as in Säilynoja and others (2022)."""
    if not isinstance(ranks, Mapping) or not ranks:
        raise DataError(f"calibration needs a mapping from names to ranks, but got {ranks!r:.60}.")
    cuts = np.linspace(0, 1, _CALIBRATION_STEPS + 1)
    if draws is not None:  # Whole ranks are uniform only at the cuts between them.
        cuts = np.unique(np.rint(cuts * (whole("draws", draws, 1) + 1))) / (draws + 1)
    charts = []
    for name, given in ranks.items():
        values = np.asarray(given)
        if values.dtype.kind not in "iuf" or values.ndim != 1 or not values.size:
            raise DataError(f"The ranks of {name} must be a list of numbers, but are {given!r:.60}.")
        for value in values[~((values >= 0) & (values <= (draws or 1)))][:1]:
            hint = "Give shares between 0 and 1, or whole ranks and the number of draws= that they are among."
            raise DataError(f"{name} has the rank {value}, which is not between 0 and {draws or 1}.", hint=hint)
        shares = values if draws is None else (values + 0.5) / (draws + 1)
        found = np.append(0, np.histogram(shares, cuts)[0].cumsum()) / len(values)
        limit = _simultaneous(cuts, len(values))
        band = Mark("band", cuts, limit, FAINT, "95% of calibrated runs stay inside", opacity=0.25, z=-limit)
        marks = [band, Mark("line", cuts, found - cuts)]
        charts.append(Chart(str(name), "rank of the true value", "excess share at or below", marks, (0, 1)))
    return charts


def _simultaneous(cuts: Any, count: int) -> Any:
    """The half-width, in proportion to the standard error, that holds the whole curve 95% of the time."""
    simulated = np.random.default_rng(0).multinomial(count, np.diff(cuts), _SIMULATIONS).cumsum(axis=1) / count
    error = np.sqrt(cuts * (1 - cuts) / count)
    return np.quantile((np.abs(simulated - cuts[1:])[:, :-1] / error[1:-1]).max(axis=1), 0.95) * error
