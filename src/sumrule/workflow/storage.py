"""Saving a fit and opening it again. The format is in docs/saving.md, and every later version must read it."""

import contextlib
import dataclasses
import functools
import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from sumrule.compiler import graph, native
from sumrule.compiler.graph import Array
from sumrule.errors import DataError, InferenceError, ModelError, SumruleError, SumruleWarning
from sumrule.files import SamplerSettings, archive
from sumrule.files.archive import Reader, UnstorableError, Writer
from sumrule.frontend.python.binding import PythonModel
from sumrule.frontend.stan import from_stan
from sumrule.models import Model, Tracked
from sumrule.posterior import Estimate, Posterior, Source
from sumrule.posterior.variables import Variable
from sumrule.workflow.likelihood import is_fit
from sumrule.workflow.stored import Absent, Kept, StoredSource, Table
from sumrule.workflow.validation import KNOWN, CrossValidation, loo

_MODEL_FIELDS = {None: (), "stan": ("code", "seed", "data"), "python": ("data", "omitted", "checks")}
_CHECKED_DRAWS = 4
_TOLERANCE = 1e-8
_MOST_VALUES = 10**8  # Of the pointwise log likelihood, above which saving does not wait for leave-one-out.


def save(posterior: Posterior, path: Any) -> None:
    posterior._source.require_draws()
    archive.write(archive.as_path(path), functools.partial(_described, posterior))


def _described(posterior: Posterior, writer: Writer) -> dict[str, Any]:
    source = posterior._source
    tables = _tables(posterior)
    variables = [
        {
            "name": variable.name,
            "unknown": variable.is_unknown,
            "labels": [names and list(names) for names in variable.labels],
            "states": variable.states and [_label(state, writer) for state in variable.states],
            "limits": writer.encode([np.asarray(x, float) if np.ndim(x) else float(x) for x in variable.limits]),
            "draws": writer.encode(draws),
        }
        for variable, draws in zip(map(source.variable, source.names), source.draws(source.names), strict=True)
    ]
    return {
        "method": source.method,
        "explanation": source.explain(),
        "shape": list(source.shape),
        "seed": getattr(source, "seed", 0),
        "partial": source.partial,
        "problems": source.diagnostics.problems,
        "variables": variables,
        "stats": _fields(dict(source.stats), writer),
        "settings": _fields(vars(source.settings), writer),
        "request": _fields(dict(source.request), writer),
        "tables": [
            {
                "variable": name,
                "first": first,
                "statistics": list(table),
                "values": writer.encode(np.array([*table.values()])),
            }
            for (name, first), table in tables.items()
        ],
        "evidence": _evidence(source, writer),
        "loo": _loo(source, writer),
        "model": _model(source, writer),
    }


def _fields(values: dict[str, Any], writer: Writer) -> dict[str, Any]:
    return {name: writer.encode(value) for name, value in values.items()}


def _label(value: Any, writer: Writer) -> Any:
    try:
        return writer.encode(value)
    except UnstorableError:
        return str(value)


def _tables(posterior: Posterior) -> dict[tuple[str, int | None], Table]:
    """Only a route that computes its answers has statistics that the draws cannot give again."""
    source = posterior._source
    if isinstance(source, StoredSource) and not source.request:  # With one, it can compute them again.
        return dict(source.kept.tables)
    if type(source).tables is Source.tables:
        return {}
    cuts = dict.fromkeys([None, posterior.summary().cut()])
    return {
        (name, first): {statistic: np.ravel(values) for statistic, values in table.items()}
        for first in cuts
        for name, table in zip(source.names, source.tables(source.names, first), strict=True)
    }


def _evidence(source: Source, writer: Writer) -> dict[str, Any]:
    try:
        return _fields(vars(source.log_evidence()), writer)
    except SumruleError as error:
        return {"refused": error.message, "hint": error.hint}


def _loo(source: Source, writer: Writer) -> dict[str, Any] | None:
    """A Python model's code stays behind, so what comparing needs from it is worked out now."""
    found, model = KNOWN.get(source), source.model
    rows = sum(site.log_density.size for site in model.observed) if isinstance(model, PythonModel) else 0
    if found is None and 0 < rows * math.prod(source.shape) <= _MOST_VALUES:
        with contextlib.suppress(SumruleError):
            found = loo(source, refits=0)
    return None if found is None else _fields(vars(found), writer)


def _model(source: Source, writer: Writer) -> dict[str, Any]:
    model: Any = source.model
    if isinstance(model, Absent) and isinstance(source, StoredSource) and source.recipe:
        return source.recipe(writer)
    plain = {"name": model.name, "origin": model.origin}
    if not is_fit(source) or not (isinstance(model, PythonModel) or hasattr(model, "program")):
        return plain | {"language": None}
    if not isinstance(model, PythonModel):
        return plain | {
            "language": "stan",
            "code": model.source,
            "seed": model.seed,
            "data": _fields(model.arguments, writer),
        }
    data, omitted, parameters = {}, [], inspect.signature(model.function).parameters
    for name, value in model.arguments.items():
        try:
            data[name] = writer.encode(value)
        except UnstorableError:
            omitted += [] if name in parameters and value is parameters[name].default else [name]
    if omitted:
        message = f"Only plain data is saved, which {', '.join(omitted)} is not. To load, pass model={model.name}(...)."
        warnings.warn(message, SumruleWarning, stacklevel=6)
    levels = {name: [_label(level, writer) for level in known] for name, known in model.levels.items()}
    checks = _fields(_fingerprint(model, source), writer)
    return plain | {"language": "python", "data": data, "omitted": omitted, "levels": levels, "checks": checks}


def _fingerprint(model: Model, source: Source) -> dict[str, Array]:
    """Each site's log density, and each tracked value's sum, at the first draws."""
    nodes = {site.name: node for site, node in model.terms}
    nodes |= {s.name: s.value for s in model.sites if isinstance(s, Tracked) and model.stream not in s.value.free}
    count, names = min(_CHECKED_DRAWS, source.shape[1]), [site.name for site in model.unknowns]
    rows = {site.variable: draws[0, :count] for site, draws in zip(model.unknowns, source.draws(names), strict=True)}
    totals = native.evaluate_rows([graph.total(x) for x in nodes.values()], rows or {model.stream: np.zeros(count)})
    return dict(zip(nodes, totals, strict=True))


def load(path: Any, model: Callable[..., Model] | Model | None = None) -> Posterior:
    """Open what ``post.save`` wrote. Nothing in the file is run.

    A Python fit needs its ``model``, the function marked ``@sr.model``, to predict or update. It is checked against the
    one that was fitted.

    >>> @sr.model
    ... def coin(tosses):
    ...     theta = sr.sample("theta", sr.Beta(1, 1))
    ...     sr.sample("tosses", sr.Bernoulli(theta), observed=tosses)
    >>> sr.infer(coin([1, 1, 0, 1])).save("coin.fit")
    >>> round(sr.load("coin.fit", model=coin)["theta"].mean(), 4)
    0.6667
    """
    reader = Reader(archive.as_path(path))
    with reader.checking():
        saved = reader.index["model"]
        if missing := {"name", "origin", *_MODEL_FIELDS[saved["language"]]} - saved.keys():
            raise KeyError(min(missing))  # The model is built only when it is first needed.
        source = StoredSource(_kept(reader), functools.partial(_bound, reader, model))
        if saved["language"] == "python" and model is None:
            source.recipe = lambda writer: _copied(saved, reader, writer)
        if reader.index["loo"] is not None:
            known = CrossValidation(**_decoded(reader, reader.index["loo"], CrossValidation))
            if (known.ok and not known.unmended) or source.recipe:  # With the model, refits may mend it.
                KNOWN[source] = known
    if model is not None:
        if saved["language"] != "python":
            raise DataError(f"{reader.path} is not the fit of a Python model.", hint="Load it without model=.")
        _require_same(source, reader)
    return Posterior(source)


def _decoded(reader: Reader, fields: dict[str, Any], kind: Any = None) -> dict[str, Any]:
    """With a dataclass as ``kind``, only its own fields: a later version may add others."""
    names = fields if kind is None else [field.name for field in dataclasses.fields(kind) if field.name in fields]
    return {name: reader.decode(fields[name]) for name in names}


def _copied(saved: dict[str, Any], reader: Reader, writer: Writer) -> dict[str, Any]:
    with reader.checking():
        return saved | {key: _fields(_decoded(reader, saved[key]), writer) for key in ("data", "levels", "checks")}


def _kept(reader: Reader) -> Kept:
    index, variables, draws = reader.index, [], {}
    chains, length = index["shape"]
    for entry in index["variables"]:
        name, labels = entry["name"], tuple(names and tuple(names) for names in entry["labels"])
        draws[name], states = reader.decode(entry["draws"]), entry["states"] and tuple(reader.decode(entry["states"]))
        if draws[name].shape[:2] != (chains, length) or draws[name].dtype.kind not in "biuf":
            raise ValueError(f"the draws of {name} are not numbers by chain and draw")
        facts = index["model"]["origin"], labels, states, tuple(reader.decode(entry["limits"])), entry["unknown"]
        variables.append(Variable(name, draws[name].shape[2:], *facts))
    tables = {
        (entry["variable"], entry["first"]): dict(zip(entry["statistics"], reader.decode(entry["values"]), strict=True))
        for entry in index["tables"]
    }
    found = _decoded(reader, index["evidence"])
    evidence = (
        InferenceError(found["refused"], hint=found["hint"])
        if "refused" in found
        else Estimate(found["value"], found["error"])
    )
    settings = SamplerSettings(**_decoded(reader, index["settings"], SamplerSettings))
    request = _decoded(reader, index.get("request", {}))
    run = index["seed"], index["partial"], _decoded(reader, index["stats"]), settings, request
    kept = Kept(
        index["method"],
        index["explanation"],
        (chains, length),
        index["problems"],
        variables,
        draws,
        *run,
        tables,
        evidence,
    )
    kept.verify()
    return kept


def _bound(reader: Reader, given: Any) -> Model:
    saved = reader.index["model"]
    name, language = saved["name"], saved["language"]
    if language is None:
        refusal = ModelError(f"{reader.path} holds draws, and no fit of a model.", hint="Load the fit that made them.")
        return Absent(name, saved["origin"], refusal)
    if language == "python" and given is None:
        hint = f"Open it with sr.load(path, model={name}), or give the command --model FILE.py."
        return Absent(
            name,
            saved["origin"],
            ModelError(f"This needs the Python model {name}, which a saved fit does not hold.", hint=hint),
        )
    with reader.checking():
        data, levels = _decoded(reader, saved["data"]), _decoded(reader, saved.get("levels", {}))
    if language == "stan":
        model = from_stan(code=saved["code"], data=data, seed=saved["seed"])
        model.name = name
        return model
    if isinstance(given, PythonModel):
        given, data = given.function, dict(given.arguments) | data
    elif not (inspect.isfunction(given) and hasattr(given, "__wrapped__")):
        raise ModelError(f"model= must be the function {name}, marked @sr.model, but is {given!r:.60}.")
    elif saved["omitted"]:
        message = f"{reader.path} does not hold {', '.join(saved['omitted'])}, which is not plain data."
        raise DataError(message, hint=f"Call the model as for the fit, and pass that: model={name}(...).")
    parameters = inspect.signature(given).parameters
    defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
    named = {key for key, p in parameters.items() if p.kind is not p.VAR_KEYWORD}
    if wrong := (named - {*defaults, *data}) | (data.keys() - named if len(named) == len(parameters) else set()):
        raise _different(reader, given.__name__, f"only one of them takes {', '.join(sorted(wrong))}")
    return PythonModel(given, defaults | data, levels)


def _different(reader: Reader, name: str, reason: str) -> ModelError:
    hint = f"Pass the model {reader.index['model']['name']} as it was when fitted, or fit the new one."
    return ModelError(f"{name} is not the model that {reader.path} was fitted with: {reason}.", hint=hint)


def _require_same(source: StoredSource, reader: Reader) -> None:
    model = source.model
    for name, site in model.variables.items():
        if name not in source.names or source.variable(name).shape != site.value.shape:
            raise _different(reader, model.name, f"the fit has no {name} of shape {site.value.shape}")
    with reader.checking():
        saved = _decoded(reader, reader.index["model"]["checks"])
    try:
        found = _fingerprint(model, source)
    except SumruleError as error:
        raise _different(reader, model.name, f"it rejects the fit's draws ({error.message})") from None
    for name in saved | found:
        if name not in saved or name not in found:
            raise _different(reader, model.name, f"only one of them has {name}")
        if not np.allclose(found[name], saved[name], _TOLERANCE, _TOLERANCE, equal_nan=True):
            raise _different(reader, model.name, f"{name} has changed")
