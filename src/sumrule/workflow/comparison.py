"""Which of several models of the same data to believe, and predictions that average over them."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.diagnostics.pareto import log_mean_exp
from sumrule.errors import DataError, InferenceError, ModelError, SumruleError, SumruleWarning, did_you_mean
from sumrule.frontend.python.binding import PythonModel
from sumrule.markup import html_display, html_table
from sumrule.models import Model
from sumrule.posterior import Estimate, Posterior
from sumrule.posterior.integrated import Computed, Moments
from sumrule.posterior.laws import Law
from sumrule.posterior.points import counted
from sumrule.workflow.measures import in_words
from sumrule.workflow.simulated import checked_seed
from sumrule.workflow.simulation import sampled
from sumrule.workflow.stacking import stacking_weights
from sumrule.workflow.stored import Absent, Kept, StoredSource
from sumrule.workflow.validation import CrossValidation, shown, total_of


class _ByName(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(f"No model is called {name!r}. {did_you_mean(str(name), map(str, self)) or ''}".strip())


def compare(
    fits: Mapping[str, Posterior],
    sites: str | Sequence[str] | None = None,
    by: str | None = None,
    kfold: int | None = None,
) -> "Comparison":
    """Compare fits to the same data, by ``loo`` or else by so many folds, which are the same for all.

    >>> @sr.model
    ... def coin(tosses, a):
    ...     theta = sr.sample("theta", sr.Beta(a, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> fits = {"flat": sr.infer(coin([1, 0, 0], a=1), seed=1), "heads": sr.infer(coin([1, 0, 0], a=5), seed=1)}
    >>> comparison = sr.compare(fits)
    >>> comparison.best, round(comparison.probability["flat"], 2)
    ('flat', 0.74)
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Posterior) for fit in fits.values()):
        hint = 'Write sr.compare({"pooled": sr.infer(...), "varying": sr.infer(...)}).'
        raise DataError(f"compare needs a mapping from names to fits, but got {type(fits).__name__}.", hint=hint)
    scores = {}
    for name, fit in fits.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SumruleWarning)  # They are given below, with the models' names.
            try:
                scores[name] = fit.loo(sites, by) if kfold is None else fit.kfold(kfold, sites, by)
            except SumruleError as error:
                raise type(error)(f"{name}: {error.message}", error.span, error.hint) from None
    levels = next(iter(scores.values())).levels
    scores = {name: _in_order_of(levels, score) for name, score in scores.items()}
    _require_same_data(scores)
    result = Comparison(dict(fits), scores)
    if result.problems:
        warnings.warn("\n".join(result.problems), SumruleWarning, stacklevel=2)
    return result


def _in_order_of(levels: list[str], score: CrossValidation) -> CrossValidation:
    """An update puts new levels last, so two fits to the same rows may number them differently."""
    if levels == score.levels or sorted(levels) != sorted(score.levels):
        return score
    order = np.argsort(score.levels)[np.argsort(levels).argsort()]
    changes: dict[str, Any] = {"levels": levels, "pointwise": score.pointwise[order], "pareto_k": score.pareto_k[order]}
    if score.owners is not None:
        moved = (owners := order.argsort()[score.owners]).argsort(kind="stable")
        changes |= {name: getattr(score, name)[moved] for name in ("outcomes", "measures")} | {"owners": owners[moved]}
    return dataclasses.replace(score, **changes)


def _require_same_data(scores: Mapping[str, CrossValidation]) -> None:
    hint = "Fit every model to the same outcomes, in the same order and on the same scale."
    (first, one), *others = sorted(scores.items(), key=lambda pair: pair[1].outcomes is None)
    for name, other in others:
        opening = f"{first} and {name} were fitted to different data"
        if len(one.pointwise) != len(other.pointwise):
            counts = f"{counted(len(one.pointwise), 'unit')} and {len(other.pointwise):,}"
            raise DataError(f"{opening}: they have {counts}.", hint=hint)
        if one.outcomes is not None and other.outcomes is not None:
            if one.outcomes.shape != other.outcomes.shape:
                raise DataError(
                    f"{opening}: they have {one.outcomes.size:,} values and {other.outcomes.size:,}.", hint=hint
                )
            for k in np.flatnonzero(~np.isclose(one.outcomes, other.outcomes, 1e-12, 0, equal_nan=True))[:1]:
                values = f"{one.outcomes[k]:.12g} in one and {other.outcomes[k]:.12g} in the other"
                raise DataError(f"{opening}: value number {k + 1:,} is {values}.", hint=hint)
            if one.measures is not None and other.measures is not None:
                for k in np.flatnonzero(one.measures & other.measures == 0)[:1]:
                    raise DataError(
                        f"{opening}: value number {k + 1:,}, which is {one.outcomes[k]:.12g}, "
                        f"{in_words(one.measures[k])} in {first} but {in_words(other.measures[k])} in {name}.",
                        hint="Those are on different scales. Give every model the same censoring, and make "
                        "an outcome discrete in all of them or in none.",
                    )


class Comparison:
    """Each mapping is by name, from the best ``elpd`` to the worst. A ``difference`` is from the best, so at most 0."""

    def __init__(self, fits: Mapping[str, Posterior], scores: Mapping[str, CrossValidation]) -> None:
        self._fits, names = fits, sorted(scores, key=lambda name: -scores[name].value)
        self.best = names[0]
        self.elpd: Mapping[str, CrossValidation] = _ByName({name: scores[name] for name in names})
        pointwise = np.column_stack([scores[name].pointwise for name in names])
        differences = [Estimate(0.0, 0.0), *(total_of(column - pointwise[:, 0]) for column in pointwise.T[1:])]
        self.difference: Mapping[str, Estimate] = _ByName(zip(names, differences, strict=True))
        self.weight: Mapping[str, float] = _ByName(zip(names, stacking_weights(pointwise).tolist(), strict=True))
        self.problems = [f"{name}: {problem}" for name in names for problem in scores[name].problems]

    @property
    def ok(self) -> bool:
        return not self.problems

    @functools.cached_property
    def log_evidence(self) -> Mapping[str, Estimate]:
        found = _ByName()
        for name in self.elpd:
            try:
                found[name] = self._fits[name].log_evidence()
            except SumruleError as error:
                raise InferenceError(f"{name}: {error.message}", error.span, error.hint) from None
        return found

    @property
    def probability(self) -> Mapping[str, float]:
        """Each model's posterior probability, if all were equally likely before the data."""
        logs = np.array([estimate.value for estimate in self.log_evidence.values()])
        return _ByName(zip(self.elpd, (np.exp(logs - log_mean_exp(logs)) / len(logs)).tolist(), strict=True))

    def _table(self) -> tuple[str, list[list[str]], list[str]]:
        """The title, the rows under their headings, and notes."""
        rows = [["", "elpd", "difference", "weight"]]
        for name, score in self.elpd.items():
            gap = "best" if name == self.best else shown(self.difference[name])
            rows.append([str(name), shown(score), gap, f"{self.weight[name]:.2f}"])
        try:
            column, notes = ["probability", *(f"{p:.3g}" for p in self.probability.values())], []
            rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
        except InferenceError as error:
            notes = [f"There are no probabilities. {error.message}"]
        best = self.elpd[self.best]
        title = f"{best.method} over {counted(len(best.pointwise), 'unit')}, each one {best.unit}."
        return title, rows, [*notes, *self.problems]

    def __repr__(self) -> str:
        title, rows, notes = self._table()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [
            row[0].ljust(first) + "".join(x.rjust(n + 2) for x, n in zip(row[1:], widths, strict=True)) for row in rows
        ]
        return "\n".join([title, *lines, *notes])

    def _repr_html_(self) -> str:
        title, (headings, *rows), notes = self._table()
        return html_display(title, html_table(headings, rows), notes)

    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure of the differences from the best model."""
        from sumrule.report import plot

        return plot.comparison(self, ax=ax)

    def predict(self, *, weighting: str = "stacking", seed: int | None = None, **inputs: Any) -> Posterior:
        """The outcomes that all the models predict, mixed by their stacking weights or by their "probability".

        Each model gets those of the inputs that it takes.
        """
        if weighting not in ("stacking", "probability"):
            raise InferenceError(f'weighting must be "stacking" or "probability", but is {weighting!r:.60}.')
        weights = self.weight if weighting == "stacking" else self.probability
        takes = {name: set(fit.model.arguments) for name, fit in self._fits.items()}
        for key in inputs.keys() - (known := set[str]().union(*takes.values())):
            raise DataError(f"None of the models has an argument '{key}'.", hint=did_you_mean(key, known))
        rng = np.random.default_rng(checked_seed(seed))
        predictions: dict[str, Posterior] = {}
        for name in sorted(self._fits, key=lambda name: takes[name].isdisjoint(inputs)):
            fit, own = self._fits[name], {key: value for key, value in inputs.items() if key in takes[name]}
            if inputs and not own:
                own = _empty_rows(fit.model, next(iter(predictions.values())))
            predictions[name] = fit.predict(**own, seed=int(rng.integers(2**62)))
        shared = [outcomes_of(fit, predictions[name]) for name, fit in self._fits.items()]
        names = [name for name in shared[0] if all(name in others for others in shared)]
        if not names:
            raise ModelError("The models predict nothing under the same name.", hint="Give their outcomes one name.")
        return Posterior(_Averaged({name: predictions[name] for name in weights}, weights, names, rng))


def outcomes_of(fit: Posterior, prediction: Posterior) -> list[str]:
    """What a prediction adds: a Python model's outcomes, or a Stan program's outcomes and generated quantities."""
    model = fit.model
    if isinstance(model, PythonModel):
        return [entry.name for entry in sampled(model.recording) if entry.is_outcome and entry.name in prediction]
    generated = [name for name, site in model.variables.items() if not getattr(site, "reported", True)]
    return [name for name in prediction if (name in generated and name != "log_lik") or name not in fit]


def _empty_rows(model: Model, other: Posterior) -> dict[str, Any]:
    """For a model that takes none of the inputs, missing outcomes in the shape that another has predicted."""
    entries = sampled(model.recording) if isinstance(model, PythonModel) else []
    outcomes = [entry for entry in entries if entry.name in other and len(entry.arguments) == 1]
    return {name: np.full(other[entry.name].shape, np.nan) for entry in outcomes for name in entry.arguments}


class _Mixture(Computed):
    """Densities and moments are averaged exactly; quantiles come from the mixed draws."""

    def __init__(self, laws: Sequence[Law], weights: Array, size: int, drawn: Callable[[], Law]) -> None:
        self._laws, self._weights = laws, weights
        super().__init__(size, self._mixed_moments, drawn)

    def _mixed_moments(self) -> Moments:
        means, sds = (np.array([getattr(law, name)() for law in self._laws]) for name in ("mean", "sd"))
        mean = self._weights @ means
        return mean, np.sqrt(self._weights @ (sds**2 + (means - mean) ** 2))

    def pdf(self, x: Array) -> Array:
        return np.tensordot(self._weights, [law.take(self.elements).pdf(x) for law in self._laws], 1)

    def cdf(self, x: Array) -> Array:
        return np.tensordot(self._weights, [law.take(self.elements).cdf(x) for law in self._laws], 1)


class _Averaged(StoredSource):
    def __init__(
        self, parts: Mapping[str, Posterior], weights: Mapping[str, float], names: list[str], rng: "np.random.Generator"
    ) -> None:
        self._sources = [parts[name]._source for name in weights if weights[name]]
        self._weights = np.array([weight for weight in weights.values() if weight])
        first = min(self._sources, key=lambda source: math.prod(source.shape))
        count, variables, draws = math.prod(first.shape), list(map(first.variable, names)), {}
        chosen = rng.permutation(
            np.searchsorted(self._weights.cumsum()[:-1], (np.arange(count) + rng.random()) / count)
        )
        for variable in variables:
            if any(source.variable(variable.name).shape != variable.shape for source in self._sources):
                hint = "Pass inputs that give every model the same rows."
                raise DataError(f"The models predict {variable.name} in different shapes.", hint=hint)
            own = [source.draws([variable.name])[0] for source in self._sources]
            mixed = np.empty((count, *variable.shape), np.result_type(*own))
            for k, values in enumerate(own):
                mixed[chosen == k] = values.reshape(math.prod(values.shape[:2]), *variable.shape)[:count][chosen == k]
            draws[variable.name] = mixed.reshape(first.shape + variable.shape)
        account = (
            "An average over models: " + ", ".join(f"{name} {weight:.3g}" for name, weight in weights.items()) + "."
        )
        problems = [
            f"{name}: {fault}" for name in weights if weights[name] for fault in parts[name].diagnostics.problems
        ]
        refusal = ModelError("An average over models has no one model.", hint="Ask this of each fit.")
        kept = Kept("average", account, first.shape, problems, variables, draws)
        super().__init__(kept, lambda: Absent("average", variables[0].origin, refusal))

    def law(self, name: str) -> Law:
        if name not in self.kept.draws:
            return super().law(name)
        laws = [source.law(name) for source in self._sources]
        return _Mixture(laws, self._weights, self.variable(name).size, functools.partial(super().law, name))
