"""A result in the layout that ArviZ reads."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import ModelError, SumruleError
from sumrule.frontend.python.binding import PythonModel
from sumrule.frontend.python.data import as_numbers
from sumrule.models import Labels, Model
from sumrule.posterior.points import PointSource
from sumrule.posterior.source import Source
from sumrule.workflow.likelihood import Likelihood, is_fit, likelihood_of, units_in
from sumrule.workflow.pointwise import map_blocks
from sumrule.workflow.roles import sort_terms
from sumrule.workflow.simulated import SimulatedSource, context
from sumrule.workflow.stored import Absent

_STATISTICS = {
    "log_density": "lp",
    "acceptance": "acceptance_rate",
    "depth": "tree_depth",
    "steps": "n_steps",
    "divergent": "diverging",
}
_DRAWS = ("chain", "draw")

Entries = dict[str, tuple[Array, Labels]]


def to_datatree(source: Source, log_likelihood: bool) -> Any:
    try:
        import xarray
    except ImportError:
        raise SumruleError("to_datatree needs xarray.", hint="Install it with: pip install 'sumrule[arviz]'") from None

    has_model = not isinstance(source.model, Absent)
    base, model, _ = context(source) if has_model else (source, source.model, None)
    stage = "prior" if isinstance(base, SimulatedSource) and base.kind == "prior" else "posterior"
    factors = model.levels if isinstance(model, PythonModel) else {}
    dimensions = {tuple(map(str, levels)): name for name, levels in factors.items() if name not in source.names}

    def dataset(entries: Entries, leading: tuple[str, ...] = _DRAWS) -> Any:
        coordinates: dict[str, Any] = dict(zip(leading, map(np.arange, source.shape), strict=False))
        arrays = {}
        for name, (values, labels) in entries.items():
            own: list[str] = []
            for axis, length in enumerate(values.shape[len(leading) :]):
                levels = labels[axis] if axis < len(labels) else None
                shared = dimensions.get(levels) if levels else None
                own.append(shared if shared and shared not in (*own, *entries, *leading) else f"{name}_dim_{axis}")
                coordinates[own[-1]] = list(levels) if levels else np.arange(length) + model.origin
            arrays[name] = (*leading, *own), np.array(values)
        return xarray.Dataset(arrays, coordinates, {"inference_library": "sumrule", "method": source.method})

    pairs = zip(source.names, source.draws(source.names), strict=True)
    drawn: Entries = {name: (draws, source.variable(name).labels) for name, draws in pairs}
    stats: Entries = {_STATISTICS.get(name, name): (values, ()) for name, values in source.stats.items()}
    if "diverging" in stats:
        stats["diverging"] = stats["diverging"][0].astype(bool), ()
    groups = {"sample_stats": dataset(stats)}
    if has_model:
        observed = _observed(model)
        outcomes = {name: drawn.pop(name) for name in list(drawn) if name in observed or _is_outcome(model, name)}
        given = {name: as_numbers(value) for name, value in model.arguments.items() if name not in observed}
        constant: Entries = {name: (values, ()) for name, values in given.items() if values is not None}
        groups |= {"observed_data": dataset(observed, ()), "constant_data": dataset(constant, ())}
        groups[f"{stage}_predictive"] = dataset(outcomes)
    if has_model and log_likelihood and is_fit(source):
        with contextlib.suppress(ModelError):  # Then the model has no likelihood that can be told apart.
            groups["log_likelihood"] = dataset(_pointwise(likelihood_of(model, "to_datatree"), source))
            drawn = {name: entry for name, entry in drawn.items() if not (model.origin and name == "log_lik")}
    return xarray.DataTree.from_dict({stage: dataset(drawn)} | {k: g for k, g in groups.items() if g.data_vars})


def _is_outcome(model: Model, name: str) -> bool:
    return isinstance(model, PythonModel) and getattr(model.recording.entries.get(name), "is_outcome", False)


def _observed(model: Model) -> Entries:
    """With NaN in the gaps."""
    if isinstance(model, PythonModel):
        entries: Mapping[str, Any] = model.recording.entries
        recorded = [(site, entries[site.name]) for site in model.observed if entries[site.name].recorded is not None]
        return {
            site.name: (
                np.where(x.missing, np.nan, x.recorded.value) if x.missing.any() else x.recorded.value,
                site.labels,
            )
            for site, x in recorded
        }
    given = {seen.name: as_numbers(model.arguments.get(seen.name, "")) for seen in sort_terms(model).observations}
    return {name: (values, ()) for name, values in given.items() if values is not None}


def _pointwise(likelihood: Likelihood, source: PointSource) -> Entries:
    """In each outcome's shape; one with gaps is a list of the rest."""
    entries: Entries = {}
    for name in dict.fromkeys(part.name for part in likelihood.parts):
        parts = [part for part in likelihood.parts if part.name == name]
        units = units_in(parts)
        if len(units):
            values = np.concatenate(map_blocks(np.asarray, likelihood, source, units)).T
            is_whole = len(parts) == 1 and parts[0].units.size == len(units)
            shape = parts[0].units.shape if is_whole else units.shape
            entries[name] = values.reshape(source.shape + shape), parts[0].labels if is_whole else ()
    return entries
