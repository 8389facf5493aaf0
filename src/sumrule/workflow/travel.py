"""A result that goes to another process. Graphs and machine code stay behind, and are made again if needed."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array
from sumrule.errors import ModelError
from sumrule.inference import planner
from sumrule.inference.chains import Chains
from sumrule.models import Model
from sumrule.posterior import routes
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.integrated import Computed, Moments
from sumrule.posterior.laws import Law
from sumrule.posterior.points import PointSource
from sumrule.posterior.sampled import SampledSource
from sumrule.posterior.source import Source
from sumrule.workflow.executors import Parcel
from sumrule.workflow.likelihood import is_fit
from sumrule.workflow.stored import Absent, Kept, StoredSource, Table


class SentSource(StoredSource):
    """The draws, the verdict, and any computed means and deviations, which serve most questions.

    For the others the route's own result is made again: from NUTS's ``chains``, or else from the same ``request``.
    """

    def __init__(
        self,
        kept: Kept,
        model: Parcel[Model] | None,
        request: Mapping[str, Any],
        chains: Chains | None,
        moments: Mapping[str, Moments | None],
        caution: str | None = None,
    ) -> None:
        super().__init__(kept, self._opened)
        self.parcel, self.request, self._chains, self._moments = model, request, chains, moments
        self.caution = caution

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self.kept if self.names == list(self.kept.draws) else _kept(self)
        return SentSource, (kept, self.parcel, self.request, self._chains, self._moments, self.caution)

    def _opened(self) -> Model:
        if self.parcel is None:
            refusal = ModelError("This result came from another process as draws, without its model.")
            return Absent("model", self.kept.variables[0].origin if self.kept.variables else 0, refusal)
        return self.parcel.open()

    @functools.cached_property
    def _original(self) -> PointSource | None:
        if not self.request:
            return None
        if self._chains is not None:
            problem = planner.plan(self.model, self.request["method"], self.request["rewrite"])
            if all(step.exact for step in problem.removals):  # Otherwise the plan may have changed on the way.
                return SampledSource(problem, self._chains)
        return routes.run(self.model, seed=self.seed, **{**self.request, "progress": False})

    @property
    def computed(self) -> PointSource | None:
        return self._original if self._moments else None

    @property
    def warmup(self) -> Source | None:
        return self._original.warmup if self.request.get("keep_warmup") and self._original else None

    def law(self, name: str) -> Law:
        if name not in self._moments:
            return PointSource.law(self, name)
        found = self._moments[name]

        def whole() -> Law:
            return self._original.law(name) if self._original else PointSource.law(self, name)

        return whole() if found is None else Computed(self.variable(name).size, lambda: found, whole)

    def tables(self, names: Sequence[str], first: int | None = None) -> list[Table]:
        if not (source := self.computed):
            return super().tables(names, first)
        for derived in (name for name in names if name not in self.model.variables):
            source = source.extended(self.variable(derived), self._draws[derived])
        return source.tables(names, first)

    def log_evidence(self) -> Estimate:
        return self._original.log_evidence() if self._original else super().log_evidence()


def sendable(source: Source) -> SentSource:
    if isinstance(source, SentSource):
        return source
    kept, model = _kept(source), source.model
    if not is_fit(source) or isinstance(model, Absent):
        return SentSource(kept, None, {}, None, {})
    chains = source.chains if type(source) is SampledSource else None
    computes = source.request and type(source).law is not Source.law
    with graph.at(graph.current_span()):
        moments = {name: _moments(source, name) for name in model.variables} if computes else {}
    caution = "\n".join(filter(None, (getattr(x, "caution", None) for x in (model, source)))) or None
    return SentSource(kept, Parcel(model), source.request, chains, moments, caution)


def _moments(source: Source, name: str) -> Moments | None:
    law = source.law(name) if source.variable(name).is_unknown else None
    return (law.mean(), law.sd()) if isinstance(law, Computed) else None


def _kept(source: Source) -> Kept:
    draws: dict[str, Array] = dict(zip(source.names, map(np.asarray, source.draws(source.names)), strict=True))
    facts = source.method, source.explain(), source.shape, source.diagnostics.problems
    run = getattr(source, "seed", 0), source.partial, dict(source.stats), source.settings
    loaded = (source.kept.tables, source.kept.evidence) if isinstance(source, StoredSource) else ()
    return Kept(*facts, list(map(source.variable, source.names)), draws, *run, *loaded)
