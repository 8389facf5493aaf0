"""Charts of what the workflow finds: checks, comparisons, decisions and calibration."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.errors import DataError, SumruleWarning
from sumrule.posterior import Posterior
from sumrule.report.chart import FAINT, Chart, Mark, row_names
from sumrule.report.densities import density, intervals
from sumrule.report.draws import Element, whole
from sumrule.workflow.comparison import Comparison
from sumrule.workflow.decisions import Decision
from sumrule.workflow.prior import prior as prior_of
from sumrule.workflow.simulated import context

_CALIBRATION_STEPS = 40
_SIMULATIONS = 2000
_FEWEST_IN_A_CURVE = 6
_PRIOR_REACH = 3  # In widths of the posterior, on each side of it.


def require(given: object, kind: type, source: str) -> None:
    if not isinstance(given, kind):
        raise DataError(f"This plot needs the result of {source}, but got {type(given).__name__}.")


def _around(value: float, error: float) -> tuple[float, float, float]:
    return value - 2 * error, value, value + 2 * error


def prior_posterior(posterior: Posterior, elements: Sequence[Element], prior: Posterior | None) -> list[Chart]:
    if prior is None:
        prior = Posterior(prior_of(context(posterior._source)[1], chains=4, draws=1000, seed=0, progress=False))
        if not prior.diagnostics.ok:
            warnings.warn(f"The prior was sampled. {prior.diagnostics}", SumruleWarning, stacklevel=3)
    require(prior, Posterior, "sr.prior")
    charts = []
    for element in elements:
        both = {"posterior": element.marginal, "prior": prior[element.name]}
        chart, alone = density(both), density(element.marginal)
        (low, high), (first, last) = alone.x_limits, chart.x_limits
        if low is not None and high is not None and first is not None and last is not None:
            room = _PRIOR_REACH * (high - low)  # A wide prior would leave the posterior a spike.
            if last - first > 2 * room:
                chart = density(both, between=(max(first, low - room), min(last, high + room)))
            # A hierarchical prior may have a pole at its centre, which would leave the posterior flat.
            chart.y_limits = (0, min(chart.y_limits[1] or 1, 2 * (alone.y_limits[1] or 1)))
        charts.append(chart)
    return charts


def _named(action: object) -> str:
    return f"{action:g}" if isinstance(action, float) else str(action)


def utility(decision: Decision) -> Chart:
    """A curve over many actions that are numbers, and otherwise a row for each."""
    require(decision, Decision, "post.decide")
    found, best = decision.expected_utility, decision.expected_utility[decision.best].value
    if len(found) >= _FEWEST_IN_A_CURVE and all(isinstance(action, numbers.Real) for action in found):
        x, low, mean, high = np.array([(a, *_around(found[a].value, found[a].error)) for a in sorted(found)], float).T
        marks = [Mark("band", x, high, opacity=0.2, z=low), Mark("line", x, mean)]
        chart, place = Chart("", "action", "expected utility", marks), (decision.best, best)
    else:
        rows = {repr(action): _around(x.value, x.error) for action, x in found.items()}  # 1 and "1" are two actions.
        chart = intervals({"": rows}, "expected utility, \N{PLUS-MINUS SIGN} 2 standard errors")
        chart.y_names, place = (
            row_names(list(map(_named, found)), len(chart.y_names)),
            (best, list(found).index(decision.best)),
        )
    chart.marks.append(Mark("dots", [place[0]], [place[1]], 1, f"best: {_named(decision.best)}", 9))
    return chart


def comparison(result: Comparison) -> Chart:
    """Only differences are shown: the errors of the scores themselves are shared, and would hide a clear lead."""
    require(result, Comparison, "sr.compare")
    labels = (f"{name} (weight {weight:.2f})" for name, weight in result.weight.items())
    rows = {label: _around(x.value, x.error) for label, x in zip(labels, result.difference.values(), strict=True)}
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
        band = Mark("band", cuts, limit, FAINT, "95% band", opacity=0.25, z=-limit)
        marks = [band, Mark("line", cuts, found - cuts)]
        charts.append(Chart(str(name), "rank of the true value", "excess share at or below", marks, (0, 1), full=True))
    return charts


def _simultaneous(cuts: Any, count: int) -> Any:
    """The half-width, in proportion to the standard error, that holds the whole curve 95% of the time."""
    simulated = np.random.default_rng(0).multinomial(count, np.diff(cuts), _SIMULATIONS).cumsum(axis=1) / count
    error = np.sqrt(cuts * (1 - cuts) / count)
    return np.quantile((np.abs(simulated - cuts[1:])[:, :-1] / error[1:-1]).max(axis=1), 0.95) * error
