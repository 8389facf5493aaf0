"""``update`` and ``refit``. Either gives a fit to all the data, and never a reweighting of the old draws."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from sumrule.errors import DataError, ModelError, SumruleError, SumruleWarning
from sumrule.frontend.python.assembly import validate
from sumrule.frontend.python.binding import PythonModel, trace
from sumrule.frontend.python.recording import Recording
from sumrule.models import Model
from sumrule.posterior import routes
from sumrule.posterior.posterior import Posterior
from sumrule.posterior.source import Source
from sumrule.rewrites.words import listed
from sumrule.workflow.arguments import (
    MISFITS,
    Column,
    column_of,
    explained,
    flattened,
    has_rows,
    is_whole_number,
    matched,
    nested,
    uneven,
)
from sumrule.workflow.simulated import SimulatedSource, checked_seed, context
from sumrule.workflow.simulation import sampled


def _fit_of(source: Source, call: str) -> Source:
    base, _, _ = context(source)
    if isinstance(base, SimulatedSource):
        message = f"{call} needs a fit to data, but this is the {base.kind}."
        raise ModelError(message, hint="Call it on the result of sr.infer.")
    return base


def refit(source: Source, replacements: Mapping[str, Any], seed: int | None) -> Posterior:
    fit = _fit_of(source, "refit")
    return Posterior(warm_fit(fit, fit.model.rebound(**replacements), checked_seed(seed)))


def warm_fit(fit: Source, model: Model, seed: int) -> Source:
    """By the method, and with the options, that ``fit`` was asked for. Each chain starts from where it had got to."""
    chains, draws = fit.shape
    settings = {"method": "auto", "rewrite": True, "chains": chains, "draws": draws, "progress": False, **fit.request}
    starts = _starts(fit, model, settings)
    try:
        source = routes.run(model, seed=seed, **settings, **starts)
    except SumruleError:
        if not starts:
            raise
        source = routes.run(model, seed=seed, **settings)  # The new data may rule the old draws out.
    source.request = fit.request
    if not source.diagnostics.ok:
        warnings.warn(str(source.diagnostics), SumruleWarning, stacklevel=4)
    return source


def _starts(fit: Source, model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The last draws of the unknowns that have kept their shape and their levels."""
    chains, draws = fit.shape
    if fit.method != "nuts" or "init" not in routes.ROUTES[settings["method"]].options or not draws:
        return {}
    old = {(site.name, site.value.shape, site.labels) for site in fit.model.unknowns if not site.constraint.discrete}
    names = [site.name for site in model.unknowns if (site.name, site.value.shape, site.labels) in old]
    lasts = [values[:, -1] for values in fit.draws(names)]
    return {"init": [{name: x[chain] for name, x in zip(names, lasts, strict=True)} for chain in range(chains)]}


class _Ledger:
    """How rows are added to the arguments of one fit."""

    def __init__(self, fit: Source) -> None:
        if not isinstance(fit.model, PythonModel):
            hint = "Pass all the data, old and new, to post.refit."
            raise ModelError("update needs a Python model, since a Stan program does not say what a row is.", hint=hint)
        self.fit, self.model, self.arguments = fit, fit.model, fit.model.arguments
        self.fitted, entries = flattened(self.arguments), sampled(fit.model.recording)
        self.outcomes = frozenset[str]().union(*(entry.arguments for entry in entries))
        self.column = functools.cache(self._column)

    def _column(self, name: str, length: int) -> Column:
        return column_of(name, self.fitted[name], flattened(self.model.recording.arguments)[name], (), length)

    def batch(self, given: Mapping[str, Any]) -> dict[str, tuple[Column, Any]]:
        """Each argument's new rows. A single input serves all of them, and stays a single value if it is unchanged."""
        flat = matched(self.arguments, given)
        if not flat:
            raise DataError("update needs new rows.", hint="Give them by name, as in post.update(y=[1.2, 0.7]).")
        long = [self.column(name, 1) for name in flat if has_rows(self.fitted[name])]
        length = long[0].length if long else int(any(self.fitted[name] is not None for name in flat))
        columns = {name: self.column(name, 1 if has_rows(self.fitted[name]) else length) for name in flat}
        rows = {name: column.rows(flat[name]) for name, column in columns.items()}
        several = {name: x.count(rows[name]) for name, x in columns.items() if not x.is_single(flat[name])}
        counts = {columns[name].length: count for name, count in several.items()}
        found = {}
        for name, column in columns.items():
            value, count = self.fitted[name], counts.get(column.length, 1)
            if name in several or name in self.outcomes:  # One observation is never counted twice.
                found[name] = column, rows[name]
            elif has_rows(value) or value != flat[name]:
                found[name] = column, column.repeated(rows[name], count)
        return found

    def _is_setting(self, name: str) -> bool:
        """A single value, which may be an input of every row or a parameter of a prior."""
        return not (has_rows(self.fitted[name]) or self.fitted[name] is None or name in self.outcomes)

    def is_valid_alone(self, batch: Mapping[str, tuple[Column, Any]]) -> bool:
        """Do the new rows make a model by themselves? All that is wrong with one row then shows at once."""
        lengths = {column.length for column, _ in batch.values()}
        if any(has_rows(x) and len(x) in lengths and name not in batch for name, x in self.fitted.items()):
            return False
        if any(self._is_setting(name) for name in batch):
            return False
        flat = {name: column.joined([rows], with_fitted=False) for name, (column, rows) in batch.items()}
        try:
            with np.errstate(all="ignore"):
                validate(trace(self.model.function, nested(self.arguments, flat), Recording()))
        except MISFITS:
            return False
        return True

    def extended(self, batches: list[dict[str, tuple[Column, Any]]]) -> PythonModel:
        columns = {name: column for name, (column, _) in batches[0].items()}
        flat = {name: column.joined([batch[name][1] for batch in batches]) for name, column in columns.items()}
        flat |= {name: self._uncensored(flat, name, x.length) for name, x in columns.items() if x.fitted is None}
        totals = {columns[name].length: len(x) for name, x in flat.items() if has_rows(self.fitted[name])}
        counts = {
            name: totals[x]
            for name, x in self.fitted.items()
            if is_whole_number(x) and x in totals and name not in self.outcomes
        }
        failures: list[Exception] = []
        for extra in ({}, counts)[: 1 + bool(counts)]:  # A number that equals the count of rows may be that count.
            try:
                model = self._bound(flat | extra)
            except MISFITS as error:
                failures.append(error)
                continue
            self._require_same_meaning(model, flat | extra, totals.get(1, 1))
            return model
        names = [name for name, value in self.fitted.items() if has_rows(value) and len(value) in totals]
        lacking = [name for name in names if name not in flat]
        for name, other in itertools.combinations(flat, 2):
            old = columns[name].length
            if not lacking and old == columns[other].length and len(flat[name]) != len(flat[other]):
                raise uneven(name, len(flat[name]) - old, other, len(flat[other]) - old)
        raise explained(failures[0], lacking, totals)

    def _uncensored(self, flat: Mapping[str, Any], name: str, length: int) -> Any:
        """An argument that was None has gaps in the fitted rows. If it gives censoring, they had none."""
        for fill in (0, 1) if flat[name].dtype != object else ():
            values = flat[name].copy()
            values[:length] = fill
            with contextlib.suppress(*MISFITS), np.errstate(all="ignore"):
                arguments = nested(self.arguments, {**flat, name: values})
                entries = sampled(trace(self.model.function, arguments, Recording()))
                codes = [x.censoring[:length] for x in entries if name in x.flags and x.censoring is not None]
                if not codes or any(name in entry.arguments for entry in entries):
                    break
                if not any(x.any() for x in codes):
                    return values
        return flat[name]

    def _bound(self, flat: Mapping[str, Any]) -> PythonModel:
        return PythonModel(self.model.function, nested(self.arguments, flat), self.model.levels)

    def _require_same_meaning(self, model: PythonModel, flat: Mapping[str, Any], rows: int) -> None:
        """Broadcasting can make a model of rows that do not fit. ``rows`` is what one fitted row has grown to."""
        if settings := [name for name, value in flat.items() if self._is_setting(name) and has_rows(value)]:
            for site in self.model.unknowns:
                new = model.variables.get(site.name)
                if new and new.value.ndim != site.value.ndim and not site.name.endswith("_missing"):
                    message = f"A new {listed(settings)} would give each row its own {site.name}, which all rows share."
                    raise DataError(message, site.span, "update adds rows. To change a prior, use post.refit.")
        for name, value in self.fitted.items():
            if rows > 1 and name not in flat and has_rows(value) and len(value) == 1:
                column = self.column(name, 1)
                try:
                    longer = self._bound({**flat, name: column.joined([column.repeated(column.rows(value), rows - 1)])})
                except MISFITS:
                    continue
                if longer.dim == model.dim:
                    message = f"The new rows lack {name}, which the fitted row has."
                    raise DataError(message, hint="Give a value for each row, or one for all.")


class Updated(Posterior):
    """An exact fit with rows waiting. The algebra takes them all in one pass, when it is first asked a question."""

    def __init__(self, ledger: _Ledger, batches: list[Any], seed: int) -> None:
        self._ledger, self._batches, self._count, self._seed = ledger, batches, len(batches), seed

    @functools.cached_property
    def _source(self) -> Source:  # type: ignore[override]
        return warm_fit(self._ledger.fit, self._ledger.extended(self._batches[: self._count]), self._seed)


def update(posterior: Posterior, rows: Mapping[str, Any], seed: int | None) -> Posterior:
    seed = checked_seed(seed)
    if isinstance(posterior, Updated) and "_source" not in vars(posterior):
        ledger, batches = posterior._ledger, posterior._batches
        if (batch := ledger.batch(rows)).keys() == batches[0].keys() and ledger.is_valid_alone(batch):
            # A chain of updates shares one list, of which each knows its own length. A branch takes a copy.
            batches = batches if len(batches) == posterior._count else batches[: posterior._count]
            batches.append(batch)
            return Updated(ledger, batches, seed)
    ledger = _Ledger(_fit_of(posterior._source, "update"))
    batch = ledger.batch(rows)
    if ledger.fit.method == "exact" and ledger.is_valid_alone(batch):
        return Updated(ledger, [batch], seed)
    return Posterior(warm_fit(ledger.fit, ledger.extended([batch]), seed))
