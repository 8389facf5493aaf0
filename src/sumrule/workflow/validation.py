"""How well a model predicts what it has not seen: leave-one-out and K-fold cross-validation."""

import math
import numbers
import warnings
import weakref
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics.pareto import HeldOut, k_limit, leave_one_out, log_mean_exp
from sumrule.errors import InferenceError, SumruleError, SumruleWarning
from sumrule.models import Model
from sumrule.posterior import routes
from sumrule.posterior.computed import ComputedSource
from sumrule.posterior.estimate import Estimate, rounded
from sumrule.posterior.points import PointSource, counted
from sumrule.posterior.source import Source
from sumrule.workflow.executors import or_raise, run_each
from sumrule.workflow.likelihood import Likelihood, Sites, fitted, likelihood_of
from sumrule.workflow.own_unknowns import OwnUnknowns, with_discrete_summed
from sumrule.workflow.pointwise import map_blocks

REFITS = 10
_PROPOSALS = (31, 255)
_FINITE_VARIANCE = 0.5  # Pareto k. Above it, an average over few proposals can be far too high.
# Draws that happen to miss a heavy tail give a low k, but the weights are still uneven. Under the first efficiency a
# unit's estimate may be off by tenths, and is mended if that can be afforded. Under the second it usually is off.
_DOUBTFUL_EFFICIENCY, _POOR_EFFICIENCY = 0.3, 0.1
_MOST_NAMED = 4


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Estimate):
    """The expected log predictive density, summed over the units, with its standard error across them."""

    pointwise: Array
    pareto_k: Array  # Of the last importance estimate that was made for each unit; NaN in K-fold.
    unit: str  # What is held out.
    method: str
    effective_parameters: float
    outcomes: Array | None  # By which fits to different data are told apart.
    notes: list[str]
    problems: list[str]
    measures: Array | None = None  # For each of the outcomes: is it scored by a density, a mass or a tail?
    levels: list[str] = field(default_factory=list)  # With by=, the name of each unit.
    owners: Array | None = None  # With by=, the unit of each of the outcomes.
    unmended: int = 0  # How many more units would be refitted, if that were allowed.

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        title = f"{self.method}: elpd {shown(self)} over {counted(len(self.pointwise), 'unit')}"
        return "\n".join([f"{title}, each one {self.unit}.", *self.notes, *self.problems])


def shown(estimate: Estimate) -> str:
    """With two digits of its error, since differences between models are smaller than that error."""
    return " +/- ".join(rounded(x, estimate.error / 10) for x in (estimate.value, estimate.error))


def total_of(pointwise: Array) -> Estimate:
    with np.errstate(invalid="ignore"):
        error = math.sqrt(len(pointwise) * pointwise.var()) if len(pointwise) > 1 else math.nan
    return Estimate(float(pointwise.sum()), error)


def _result(
    likelihood: Likelihood, held: HeldOut, method: str, notes: list[str], problems: list[str]
) -> CrossValidation:
    total, flexibility = total_of(held.elpd), float((held.fitted - held.elpd).sum())
    values, measures, owners = likelihood.outcomes() or (None, None, None)
    facts = likelihood.unit, method, flexibility, values, notes, problems, measures
    grouping = list(likelihood.levels), owners if likelihood.by else None
    return CrossValidation(total.value, total.error, held.elpd, held.pareto_k, *facts, *grouping)


def warned(result: CrossValidation) -> CrossValidation:
    if result.problems:
        warnings.warn("\n".join(result.problems), SumruleWarning, stacklevel=4)
    return result


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InferenceError(f"{name} must be an integer of at least {least}, but is {value!r:.60}.")
    return int(value)


def _named(likelihood: Likelihood, units: Sequence[int] | Array) -> str:
    more = f" and {len(units) - _MOST_NAMED:,} more" if len(units) > _MOST_NAMED else ""
    return ", ".join(map(likelihood.unit_name, units[:_MOST_NAMED])) + more


def _unsound(source: Source) -> list[str]:
    return [] if source.diagnostics.ok else ["The fit's own diagnostics failed, so its draws cannot be trusted."]


# The result under the default settings, for each fit that has one: comparing and saving use it again.
KNOWN: "weakref.WeakKeyDictionary[Source, CrossValidation]" = weakref.WeakKeyDictionary()


def loo(
    source: Source, sites: Sites = None, by: str | None = None, refits: int = REFITS, integrate: bool = True
) -> CrossValidation:
    is_default = sites is None and by is None and _count("refits", refits, 0) == REFITS and integrate
    if is_default and source in KNOWN:
        return KNOWN[source]
    fit = fitted(source, "loo")
    likelihood = likelihood_of(fit.model, "loo", sites, by)
    held = HeldOut(*np.concatenate(map_blocks(leave_one_out, likelihood, fit), axis=1))
    if len(broken := np.flatnonzero(np.isnan(held.elpd))):
        hint = "Give every element a value at every draw."
        raise InferenceError(f"The log likelihood of {_named(likelihood, broken)} is NaN.", hint=hint)
    limit, notes, problems = k_limit(math.prod(fit.shape)), list[str](), _unsound(fit)
    if integrate:
        _integrate(likelihood, fit, held, limit, notes, problems)
    units = np.flatnonzero(_are_doubtful(held, limit))
    doubtful = sorted(units.tolist(), key=lambda unit: (-max(float(held.pareto_k[unit]), limit), held.efficiency[unit]))
    if mended := _refit(likelihood, fit, held, doubtful[: _count("refits", refits, 0)]):
        notes.append(
            f"The weights were unreliable for {_named(likelihood, mended)}, so the model was refitted without each."
        )
    left, remedy = (
        sorted(set(doubtful) - set(mended), key=lambda unit: -held.pareto_k[unit]),
        f"Use kfold(), or loo(refits={len(doubtful)}).",
    )
    if heavy := [unit for unit in left if held.pareto_k[unit] > limit]:
        problems.append(
            f"Pareto k is over {limit:.2g} for {_named(likelihood, heavy)}, and reaches {held.pareto_k[heavy[0]]:.2g}, "
            f"so elpd may be too high. {remedy}"
        )
    if poor := [unit for unit in left if held.pareto_k[unit] <= limit and held.efficiency[unit] < _POOR_EFFICIENCY]:
        problems.append(
            f"The weights of {_named(likelihood, poor)} are worth under {_POOR_EFFICIENCY:.0%} of the draws, "
            f"so elpd may be too high. {remedy}"
        )
    result = replace(_result(likelihood, held, "Leave-one-out", notes, problems), unmended=len(left))
    return KNOWN.setdefault(source, result) if is_default else result


def _are_doubtful(held: HeldOut, limit: float) -> Array:
    return (held.pareto_k > limit) | (held.efficiency < _DOUBTFUL_EFFICIENCY)


def _integrate(
    likelihood: Likelihood, source: PointSource, held: HeldOut, limit: float, notes: list[str], problems: list[str]
) -> None:
    """Improve ``held`` in place, where unknowns can be integrated out of the importance ratios."""
    read = frozenset().union(*(part.log_density.free for part in likelihood.parts))
    discrete = [site for site in source.model.unknowns if site.constraint.discrete and site.variable in read]
    if not discrete and not _are_doubtful(held, limit).any():
        return
    own, done = OwnUnknowns(likelihood), set[str]()
    if any(site.variable in own.shared for site in discrete) and (found := with_discrete_summed(likelihood, source)):
        held.elpd[:], held.pareto_k[:], held.efficiency[:] = found.elpd, found.pareto_k, found.efficiency
        done = {site.name for site in discrete}
    for proposals in _PROPOSALS if own.masks else ():
        is_needed = (
            _are_doubtful(held, limit)[own.units].any() or {site.name for site in discrete} & set(own.names) - done
        )
        if is_needed and (found := own.integrated(source, proposals)):
            held.elpd[own.units], held.pareto_k[own.units] = found.elpd, found.pareto_k
            held.efficiency[own.units], done = found.efficiency, done | set(own.names)
            limit = min(limit, _FINITE_VARIANCE)
    if done:
        notes.append(f"Integrated out of the importance ratios: {', '.join(sorted(done))}.")
    if fixed := [site.name for site in discrete if site.name not in done and 2 * site.value.size >= likelihood.count]:
        problems.append(f"Summing out {', '.join(fixed)} costs too much here, so elpd may be too high. Use kfold().")


def _fit_without(
    likelihood: Likelihood, units: Sequence[int] | Array, shape: tuple[int, int], seed: int
) -> PointSource:
    model = likelihood.without(lambda owners: np.isin(owners, units))
    settings = {"chains": shape[0], "draws": shape[1], "progress": False}
    return fitted(routes.run(model, "auto", not likelihood.is_declared, seed, **settings), "Cross-validation")


def _predictive(likelihood: Likelihood, source: PointSource, units: Array) -> Array:
    return np.concatenate(map_blocks(log_mean_exp, likelihood, source, units))


def _refit(likelihood: Likelihood, source: PointSource, held: HeldOut, units: Sequence[int]) -> list[int]:
    """Put each unit's density under a fit without it into ``held``, and give those for which that worked."""
    mended, whole = [], None
    for unit in units:
        try:
            fit = _fit_without(likelihood, [unit], source.shape, source.seed + unit + 1)
            if isinstance(fit, ComputedSource):
                whole = whole or _fit_without(likelihood, [], source.shape, source.seed)
        except SumruleError:  # The posterior may be improper without it.
            continue
        if isinstance(fit, ComputedSource) and isinstance(whole, ComputedSource):
            held.elpd[unit] = whole.log_integral().value - fit.log_integral().value
        elif fit.diagnostics.ok:
            (held.elpd[unit],) = _predictive(likelihood, fit, np.array([unit]))
        else:
            continue
        mended.append(unit)
    return mended


def _fold(
    model: Model, sites: Sites, by: str | None, units: Array, shape: tuple[int, int], seed: int
) -> tuple[Array, list[str]]:
    """It may run in another process, so it takes and gives only what can be pickled."""
    likelihood = likelihood_of(model, "kfold", sites, by)
    fit = _fit_without(likelihood, units, shape, seed)
    return _predictive(likelihood, fit, units), fit.diagnostics.problems


def kfold(
    source: Source, k: int, sites: Sites, by: str | None, seed: int | None, executor: Executor | None
) -> CrossValidation:
    fit = fitted(source, "kfold")
    likelihood = likelihood_of(fit.model, "kfold", sites, by)
    seed, k = _count("seed", 0 if seed is None else seed, 0), min(_count("k", k, 2), likelihood.count)
    # Levels are dealt by name, since an update puts new ones last.
    order = np.argsort(likelihood.levels) if likelihood.by else np.arange(likelihood.count)
    folds = [np.sort(fold) for fold in np.array_split(np.random.default_rng(seed).permutation(order), k)]
    jobs = [(fit.model, sites, by, units, fit.shape, seed * k + number) for number, units in enumerate(folds)]
    results = or_raise(run_each(_fold, jobs, executor))
    elpd, problems = np.empty(likelihood.count), []
    for number, (units, (values, faults)) in enumerate(zip(folds, results, strict=True), 1):
        elpd[units] = values
        problems += [f"The fit without fold {number} failed its diagnostics. {fault}" for fault in faults[:1]]
    held = HeldOut(elpd, _predictive(likelihood, fit, np.arange(len(elpd))), *np.full((2, len(elpd)), np.nan))
    return _result(likelihood, held, f"{k}-fold cross-validation", [], problems)
