"""Simulation-based calibration: if data come from the prior, the truth ranks uniformly among the posterior's draws."""

import collections
import math
import secrets
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array, Node
from sumrule.diagnostics import convergence
from sumrule.diagnostics.uniformity import uniformity
from sumrule.errors import InferenceError, ModelError, SumruleError, SumruleWarning
from sumrule.models import Factor, Model
from sumrule.models.terms import Term, split
from sumrule.posterior import routes
from sumrule.posterior.points import counted
from sumrule.workflow import prior
from sumrule.workflow.executors import run_each
from sumrule.workflow.roles import Observation, sort_terms

RANKED_DRAWS = 99
LEVEL = 0.01  # The chance that a sound model and method fail, over all the quantities together.
LOG_LIKELIHOOD = "log likelihood"
_MOST_SHOWN, _MOST_PLOTTED = 20, 9


@dataclass(frozen=True, repr=False)
class Calibration:
    """For each element of each unknown, and for the log likelihood, the truth's rank in each data set's fit."""

    ranks: Mapping[str, Array]  # From 0 to 99.
    p_values: Mapping[str, float]  # Of each quantity alone.
    methods: Mapping[str, int]  # How many fits took each route.
    seed: int
    notes: list[str]
    problems: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def plot(self, ax: Any = None) -> Any:
        """A Matplotlib figure of the ranks of the least uniform quantities."""
        from sumrule.report import plot

        worst = sorted(self.p_values, key=self.p_values.__getitem__)[:_MOST_PLOTTED]
        return plot.calibration({name: self.ranks[name] for name in worst}, draws=RANKED_DRAWS, ax=ax)

    def __repr__(self) -> str:
        taken = ", ".join(f"{count:,} by {method}" for method, count in self.methods.items())
        worst = sorted(self.p_values, key=self.p_values.__getitem__)[:_MOST_SHOWN]
        width = max(map(len, worst))
        rows = [f"{name:{width}}  {_bars(self.ranks[name])}  p = {self.p_values[name]:.2g}" for name in worst]
        verdict = self.problems or ["The ranks are uniform."]
        return "\n".join([f"Calibration: data sets fitted {taken}; seed {self.seed}.", *rows, *self.notes, *verdict])


class _Trial(NamedTuple):
    ranks: Array
    method: str
    is_sound: bool


def calibrate(
    model: Model, simulator: Model, count: int, executor: Executor | None, seed: int | None, **settings: Any
) -> Calibration:
    seed = secrets.randbits(62) if seed is None else seed
    if settings["chains"] * settings["draws"] < RANKED_DRAWS:
        raise InferenceError(f"calibrate needs at least {RANKED_DRAWS} draws from each fit, in all its chains.")
    _require_alike(model, simulator)
    truths, outcomes = _simulate(simulator, [site.name for site in model.unknowns], count, seed)
    seeds = np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist()
    jobs = [(model, [x[k] for x in truths], [y[k] for y in outcomes], seeds[k], settings) for k in range(count)]
    result = _judged(model, run_each(_trial, jobs, executor), seed)
    if not result.ok:
        warnings.warn("\n".join(result.problems), SumruleWarning, stacklevel=3)
    return result


def _sorted(model: Model) -> tuple[Model, list[Observation]]:
    """The prior as a model, and the observations, each of which can be simulated."""
    roles = sort_terms(model).require_clear("calibrate")
    for seen in roles.observations:
        parts = [part for part in split(Term.of(seen.log_density, seen.name)) if part.density.free]
        is_plain = len(parts) <= 1 and all(part.statement for part in parts) and np.isin(seen.weights, (0, 1)).all()
        gaps = [{x: np.full(x.shape, fill) for x in seen.value.free} for fill in (0, 1)]  # type: ignore[type-var]
        first, second = (graph.evaluate([seen.value], fill)[0][seen.weights != 0] for fill in gaps)
        if not is_plain or (first != second).any():
            message = f"calibrate cannot simulate {seen.name}, which is weighted, censored or partly inferred."
            raise ModelError(message, seen.span, "Calibrate on complete data, with sr.Censored for any censoring.")
    own = {site.name for site in model.unknowns if site.distribution is not None}
    factors = [Factor(term.name, term.weighted, term.span) for term in roles.priors if term.name not in own]
    return Model([*model.unknowns, *factors], model.origin, model.stream, model.name), roles.observations


def _require_alike(model: Model, simulator: Model) -> None:
    shapes = [[seen.value.shape for seen in _sorted(each)[1]] for each in (model, simulator)]
    if not shapes[0] or not model.unknowns:
        hint = "Pass any values of the right shape as the outcomes: observed= in Python, y ~ ... in Stan."
        raise ModelError(f"calibrate needs unknowns and observations, and {model.name} lacks one.", hint=hint)
    if shapes[0] != shapes[1]:
        raise ModelError(f"The model's outcomes have shapes {shapes[0]}, but the simulator's have {shapes[1]}.")
    for site in model.unknowns:
        if site.name not in simulator.variables or simulator.variable(site.name).value.shape != site.value.shape:
            raise ModelError(f"The simulator has no {site.name} of shape {site.value.shape}.", site.span)


def _simulate(model: Model, names: Sequence[str], count: int, seed: int) -> tuple[list[Array], list[Array]]:
    """Independent joint draws of these variables and of the outcomes, stacked on a first axis."""
    draws = _prior_draws(model, count, seed)
    rows = {site.variable: values for site, values in zip(model.unknowns, draws, strict=True)}
    replicates = [seen.distribution.random(model.stream, seen.value.shape) for seen in _sorted(model)[1]]
    nodes = [*(model.variable(name).value for name in names), *replicates]
    values = native.evaluate_rows(nodes, rows or {model.stream: np.zeros(count)}, np.random.default_rng([seed, 1]))
    return values[: len(names)], values[len(names) :]


def _prior_draws(model: Model, count: int, seed: int) -> list[Array]:
    """A prior that cannot be drawn forward is sampled, for long enough that ``count`` draws are far apart."""
    for length in max(1000, count) * np.array([1, 4, 16]):
        source = prior.prior(model, chains=4, draws=int(length), seed=seed, progress=False)
        draws = source.draws([site.name for site in model.unknowns])
        mixing = convergence(draws) if source.method == "nuts" else []
        if source.diagnostics.ok and not any((each.ess_bulk < 2 * count).any() for each in mixing):
            return [x.reshape(4 * length, *x.shape[2:])[_spaced(4 * length, count)] for x in draws]
    raise InferenceError(
        f"calibrate needs independent draws of the prior, whose chains mix badly. {source.diagnostics}"
    )


def _spaced(available: int, count: int) -> Array:
    return np.arange(count) * available // count


def _trial(
    model: Model, truths: Sequence[Array], outcomes: Sequence[Array], seed: int, settings: dict[str, Any]
) -> _Trial:
    unobserved, observations = _sorted(model)
    likelihood = [_observing(seen, values) for seen, values in zip(observations, outcomes, strict=True)]
    fitted = Model([*unobserved.sites, *likelihood], model.origin, model.stream, model.name)
    source = routes.run(fitted, seed=seed, **settings)
    if source.partial:
        raise KeyboardInterrupt
    variables, chosen = [site.variable for site in model.unknowns], _spaced(math.prod(source.shape), RANKED_DRAWS)
    rows: dict[Node, Array] = {
        variable: np.concatenate([[truth], draws[chosen]])
        for variable, truth, draws in zip(variables, truths, source.values(variables), strict=True)
    }
    total = native.evaluate_rows([graph.grand_total([site.log_density for site in likelihood])], rows)
    table = np.column_stack([x.reshape(len(x), -1) for x in (*rows.values(), *total)])
    below, ties = (table[1:] < table[0]).sum(axis=0), (table[1:] == table[0]).sum(axis=0)
    return _Trial(below + np.random.default_rng([seed, 1]).integers(ties + 1), source.method, source.diagnostics.ok)


def _observing(seen: Observation, values: Array) -> Factor:
    with graph.at(seen.span):
        term = Term.of(seen.distribution.log_density(graph.data(seen.name, values)), seen.name)
        return Factor(seen.name, replace(term, weight=seen.weights).weighted, seen.span, seen.labels)


def _judged(model: Model, outcomes: Sequence[_Trial | SumruleError], seed: int) -> Calibration:
    trials = [trial for trial in outcomes if isinstance(trial, _Trial)]
    errors = [error for error in outcomes if isinstance(error, SumruleError)]
    if not trials:
        raise errors[0]
    names = [*(name for site in model.unknowns for name in model.element_names(site.name)), LOG_LIKELIHOOD]
    ranks = dict(zip(names, np.transpose([trial.ranks for trial in trials]), strict=True))
    p_values = {name: uniformity(own, RANKED_DRAWS + 1) for name, own in ranks.items()}
    failing = sorted((name for name in names if p_values[name] < LEVEL / len(names)), key=p_values.__getitem__)
    problems = [
        f"The ranks of {name} are not uniform (p = {p_values[name]:.2g}): {_symptom(ranks[name])}."
        for name in failing[:_MOST_SHOWN]
    ]
    if errors:
        problems.append(f"{len(errors):,} of {len(outcomes):,} fits ended with an error. The first: {errors[0]}")
    unsound = sum(not trial.is_sound for trial in trials)
    notes = [f"The diagnostics of {counted(unsound, 'fit')} failed; their ranks count too."] if unsound else []
    return Calibration(ranks, p_values, dict(collections.Counter(t.method for t in trials)), seed, notes, problems)


def _symptom(ranks: Array) -> str:
    """From the first two Legendre polynomials, whose means are 0 for uniform ranks."""
    x = 2 * (ranks + 0.5) / (RANKED_DRAWS + 1) - 1
    slope, bend = x.mean(), (1.5 * x**2 - 0.5).mean()
    if abs(slope) > abs(bend):
        return f"the posterior lies too {'low' if slope > 0 else 'high'}"
    return f"the posterior is too {'narrow' if bend > 0 else 'wide'}"


def _bars(ranks: Array) -> str:
    counts = np.bincount(ranks * 10 // (RANKED_DRAWS + 1), minlength=10)
    return "".join("▁▂▃▄▅▆▇█"[level] for level in np.minimum(counts * 35 // len(ranks), 7))
