"""Predictive checks: do data simulated from the model resemble the data that were seen?"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.errors import DataError, ModelError, did_you_mean
from sumrule.models import Model
from sumrule.posterior.cubature import reads
from sumrule.posterior.functions import span_of
from sumrule.posterior.source import Source
from sumrule.workflow import statements
from sumrule.workflow.batches import at_each_draw
from sumrule.workflow.plans import Outcome, Plan
from sumrule.workflow.prediction import replicated
from sumrule.workflow.roles import sort_terms
from sumrule.workflow.simulated import SimulatedSource, context
from sumrule.workflow.statistics import defaults, recorded

Statistic = Callable[[Array], Any]

LEVEL = 0.05  # At most this is the chance that any of the checks of a true model fails.
_TIE = 1e-10  # In proportion: sums that are equal may differ by rounding.


@dataclass(frozen=True)
class Comparison:
    """A statistic T of the data and of their replicates. Both tails include ties.

    Where values are censored, ``observed`` is a mean over draws of the true ones.
    """

    observed: float
    replicated: Array
    p_lower: float  # P(T <= observed)
    p_upper: float  # P(T >= observed)

    @classmethod
    def of(cls, observed: Array, replicated: Array) -> "Comparison":
        ties = np.isclose(replicated, observed, rtol=_TIE, atol=0)
        count = np.count_nonzero(~np.isnan(replicated) & ~np.isnan(observed)) or math.nan
        lower, upper = (
            np.count_nonzero(ties | side) / count for side in (replicated < observed, replicated > observed)
        )
        centre = observed[0] if (observed == observed[0]).all() else observed.mean()
        return cls(float(centre), replicated, float(lower), float(upper))


class DataSets(NamedTuple):
    """An outcome's recorded values, flat, and a replicate of them in each row."""

    observed: Array
    replicates: Array
    discrete: bool
    limits: tuple[float, float]
    states: Sequence[object] | None


class Check(Mapping[tuple[str, str], Comparison]):
    """Comparisons by outcome and statistic: ``report["y", "sd"]``. ``ok`` allows for their number."""

    def __init__(
        self,
        found: Mapping[tuple[str, str], Comparison],
        sizes: Mapping[str, int],
        kind: str,
        data_sets: Callable[[str, int], DataSets],
    ) -> None:
        self._found, self._sizes, self.kind = found, sizes, kind
        self.data_sets = data_sets  # Of an outcome, with so many replicates.
        self.threshold = LEVEL / (2 * max(len(found), 1))  # For each tail, by Bonferroni's bound.

    def __getitem__(self, key: tuple[str, str]) -> Comparison:
        if key in self._found:
            return self._found[key]
        name, statistic = key if isinstance(key, tuple) and len(key) == 2 else (key, "")
        twin = {"sum": "mean", "mean": "sum"}.get(statistic, "")
        if name in self._sizes and (found := self._found.get((name, twin))):  # The two make one check.
            scale = self._sizes[name] ** (1.0 if statistic == "sum" else -1.0)
            return Comparison(found.observed * scale, found.replicated * scale, found.p_lower, found.p_upper)
        known = [", ".join(other) for other in self._found]
        hint = did_you_mean(f"{name}, {statistic}", known) or f"It has {'; '.join(known)}."
        raise KeyError(f"The report has no check {key!r}. {hint}")

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    @property
    def problems(self) -> list[str]:
        return [
            f"The {statistic} of {name} is {x.observed:.4g}, "
            + ("which cannot be compared." if math.isnan(x.p_lower) else _how_extreme(x))
            for (name, statistic), x in self._found.items()
            if not min(x.p_lower, x.p_upper) >= self.threshold
        ]

    @property
    def ok(self) -> bool:
        return not self.problems

    def table(self) -> list[tuple[str, ...]]:
        """The headings, and a row of text for each comparison."""
        rows: list[tuple[str, ...]] = [("", "observed", "5%", "95%", "p_lower", "p_upper")]
        for (name, statistic), x in self._found.items():
            ends = np.quantile(x.replicated, [0.05, 0.95], method="inverted_cdf")
            numbers = *(f"{value:.4g}" for value in (x.observed, *ends)), f"{x.p_lower:.3f}", f"{x.p_upper:.3f}"
            rows.append((f"{name}: {statistic}", *numbers))
        return rows

    def __repr__(self) -> str:
        rows = self.table()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            label.ljust(first) + "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
            for label, *cells in rows
        ]
        verdict = ["The data resemble their replicates."] if self.ok else ["The data do not resemble their replicates:"]
        return "\n".join([f"{self.kind} predictive check.", *lines, *verdict, *(f"- {x}" for x in self.problems)])

    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure: the data over their replicates, and then a histogram of each statistic."""
        from sumrule.report import checks, figures

        return figures.figure([*checks.overlays(self), *checks.statistics(self)], ax)


def _how_extreme(x: Comparison) -> str:
    word, share = ("low", x.p_lower) if x.p_lower < x.p_upper else ("high", x.p_upper)
    return f"and {f'only {share:.2%}' if share else 'none'} of the replicates are as {word}."


def check(
    source: Source, statistics: Mapping[str, Statistic] | None, seed: int | None, replicates: Mapping[str, str] | None
) -> Check:
    base, model, fixed = context(source)
    if fixed:
        raise ModelError(
            "The data were not observed under do(), so they cannot check it.", hint="Check the fit itself."
        )
    if statistics is not None and not (isinstance(statistics, Mapping) and all(map(callable, statistics.values()))):
        message = f"statistics must map names to functions of one data set, but is {statistics!r:.60}."
        raise DataError(message, hint='Write check({"largest": np.max}).')
    is_prior = isinstance(base, SimulatedSource)
    if replicates:
        plan = _named(model, replicates)
    elif isinstance(base, SimulatedSource):
        plan, base = base.plan, base.base
    else:
        if not model.observed:
            sort_terms(model).require_clear("Without replicates=, check")
        plan = replicated(model, {})
    outcomes = [outcome for outcome in plan.outcomes if outcome.present.any()]
    if not outcomes:
        raise ModelError("The model has no observations to check.", hint="Pass the outcome's data to the model.")
    base.require_draws()
    simulated = SimulatedSource(base, plan, "prediction", seed, model)
    found = _own(simulated, outcomes, statistics) if statistics else _default(simulated, outcomes)
    sizes = {} if statistics else {outcome.name: int(outcome.present.sum()) for outcome in outcomes}
    return Check(found, sizes, "Prior" if is_prior else "Posterior", functools.partial(_data_sets, simulated))


def _data_sets(source: SimulatedSource, name: str, count: int) -> DataSets:
    outcome, total = next(x for x in source.plan.outcomes if x.name == name), math.prod(source.shape)
    chosen = np.linspace(0, total - 1, min(count, total)).astype(int)
    nodes = source.plan.inlined([recorded(outcome, x) for x in (outcome.observed, outcome.replicate)])
    rows = {variable: source.values(variable)[chosen] for variable in reads(nodes)}
    parts = at_each_draw(nodes, rows, len(chosen), lambda start: source.rng(None, start), list)
    observed, replicates = (np.concatenate(x).reshape(len(chosen), -1) for x in zip(*parts, strict=True))
    support = outcome.family.support.limits() if outcome.family else graph.bounds(outcome.replicate)
    discrete = replicates.dtype.kind != "f"
    return DataSets(observed[0].astype(float), replicates.astype(float), discrete, support, outcome.states)


def _named(model: Model, replicates: Mapping[str, str]) -> Plan:
    plan, arguments = Plan(statements.variables_of(model), model.stream), model.arguments
    for name, twin in replicates.items():
        if name not in arguments:
            hint = did_you_mean(name, arguments) or 'Write replicates={"y": "y_rep"}, with the data first.'
            raise DataError(f"The data have no '{name}'.", hint=hint)
        data, replicate = graph.data(name, arguments[name]), model.variable(twin).value
        if data.shape != replicate.shape:
            raise DataError(f"{name} has shape {data.shape}, but its replicate {twin} has shape {replicate.shape}.")
        plan.outcomes.append(Outcome(name, data, replicate, np.asarray(~np.isnan(data.value))))
    return plan


def _evaluated(source: SimulatedSource, nodes: Sequence[Node], reduce: Any, threads: bool) -> list[Array]:
    """Each node at every draw, after ``reduce``, which takes and gives a list of arrays with the draws first."""
    nodes = source.plan.inlined(nodes)
    rows = {variable: source.values(variable) for variable in reads(nodes)}
    parts = at_each_draw(nodes, rows, math.prod(source.shape), lambda start: source.rng(None, start), reduce, threads)
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _default(source: SimulatedSource, outcomes: Sequence[Outcome]) -> dict[tuple[str, str], Comparison]:
    origin, keys, nodes = source.model.origin, [], []
    for outcome in outcomes:
        sides = (defaults(outcome, values, origin) for values in (outcome.observed, outcome.replicate))
        for (name, observed), (_, replicate) in zip(*sides, strict=True):
            keys.append((outcome.name, name))
            nodes += [observed, replicate]
    values = _evaluated(source, nodes, list, threads=True)
    return dict(zip(keys, map(Comparison.of, values[::2], values[1::2]), strict=True))


def _own(
    source: SimulatedSource, outcomes: Sequence[Outcome], statistics: Mapping[str, Statistic]
) -> dict[tuple[str, str], Comparison]:
    def applied(data_sets: Sequence[Array]) -> list[Array]:
        return [np.array([[_number(*item, x) for item in statistics.items()] for x in batch]) for batch in data_sets]

    sides = [recorded(outcome, values) for outcome in outcomes for values in (outcome.observed, outcome.replicate)]
    sides = [graph.cast(side, sides[k | 1].type) for k, side in enumerate(sides)]
    known = {side: applied([np.array(side.value)[None]])[0] for side in sides if not side.free}
    random = [side for side in sides if side.free]
    known |= zip(random, _evaluated(source, random, applied, threads=False), strict=True)
    return {
        (outcome.name, name): Comparison.of(known[observed][:, k], known[replicate][:, k])
        for outcome, observed, replicate in zip(outcomes, sides[::2], sides[1::2], strict=True)
        for k, name in enumerate(statistics)
    }


def _number(name: str, statistic: Statistic, data: Array) -> float:
    value = np.asarray(statistic(data.copy()))  # It may sort in place.
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise ModelError(f"The statistic '{name}' must give one number, but gave {value!r:.60}.", span_of(statistic))
    return float(value.item())
