"""A result that stands on kept draws: one that was loaded, or put together from others."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sumrule.compiler.graph import Array, Node
from sumrule.diagnostics import Convergence, Diagnostics, Moments
from sumrule.errors import InferenceError, ModelError, SumruleError, did_you_mean
from sumrule.files import SamplerSettings
from sumrule.models import Model
from sumrule.posterior import routes
from sumrule.posterior.cubature import Cubature
from sumrule.posterior.estimate import Estimate
from sumrule.posterior.integrated import Computed
from sumrule.posterior.laws import Law
from sumrule.posterior.points import PointSource
from sumrule.posterior.variables import Variable
from sumrule.rewrites import Problem
from sumrule.workflow.exact import rule_for

Table = dict[str, Array]


class Absent(Model):
    """Stands in for a model that is not at hand. Whatever needs the real one gets the ``refusal``."""

    def __init__(self, name: str, origin: int, refusal: ModelError) -> None:
        self.name, self.origin, self.refusal, self.variables, self.unknowns = name, origin, refusal, {}, []

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("__") else self.refusal

    def __repr__(self) -> str:
        return f"<Model {self.name}, not loaded>"

    _repr_html_ = None  # type: ignore[assignment]  # A notebook then shows the text.

    @property
    def arguments(self) -> Mapping[str, Any]:
        raise self.refusal

    def rebound(self, **replacements: Any) -> Model:
        raise self.refusal


@dataclass(frozen=True)
class Kept:
    """The user's own variables and plain results. Nothing here depends on how the model was rewritten."""

    method: str
    account: str
    shape: tuple[int, int]
    problems: list[str]
    variables: list[Variable]
    draws: dict[str, Array]
    seed: int = 0
    partial: bool = False
    stats: Mapping[str, Array] = field(default_factory=dict)
    settings: SamplerSettings = field(default_factory=SamplerSettings)
    request: Mapping[str, Any] = field(default_factory=dict)
    # Statistics that were computed rather than drawn, by variable and by how many of its first elements they cover.
    tables: Mapping[tuple[str, int | None], Table] = field(default_factory=dict)
    evidence: Estimate | SumruleError = field(default_factory=lambda: InferenceError("Only a fit has an evidence."))

    def verify(self) -> None:
        """Raise a ValueError unless the parts agree. What came from a file would otherwise fail later, in use."""
        if not isinstance(self.problems, list):
            raise ValueError("the problems are not a list")
        _require_kind(str, self.method, self.account, *self.problems, *self.draws)
        _require_kind(int, *self.shape, self.seed, *(variable.origin for variable in self.variables))
        if isinstance(self.evidence, Estimate):
            _require_kind(float | int, self.evidence.value, self.evidence.error)
        else:
            _require_kind(str, self.evidence.message, self.evidence.hint or "")
        sizes = {variable.name: variable.size for variable in self.variables}
        for variable in self.variables:
            if any(names and len(names) != n for names, n in zip(variable.levels, variable.shape, strict=True)):
                raise ValueError(f"the labels of {variable.name} do not fit its shape")
            _require_kind(str, *(name for names in variable.labels for name in names or ()))
            lower, upper = (np.broadcast_to(limit, variable.shape) for limit in variable.limits)
            if {lower.dtype.kind, upper.dtype.kind} - set("iuf"):
                raise ValueError(f"the limits of {variable.name} are not numbers")
            if variable.states and not np.isin(self.draws[variable.name], range(len(variable.states))).all():
                raise ValueError(f"the draws of {variable.name} are not among its states")
        for (name, first), table in self.tables.items():
            least = sizes[name] if first is None else min(first, sizes[name])
            if {*Moments._fields, *Convergence._fields} - table.keys() or not all(
                x.dtype.kind == "f" and x.ndim == 1 and least <= x.size <= sizes[name] for x in table.values()
            ):
                raise ValueError(f"the statistics of {name} are incomplete")


def _require_kind(kind: Any, *values: Any) -> None:
    for value in values:
        if not isinstance(value, kind):
            raise ValueError(f"{value!r} is of the wrong type")


class StoredSource(PointSource):
    """``bind`` makes the model when it is first needed."""

    def __init__(self, kept: Kept, bind: Callable[[], Model]) -> None:
        self.kept, self.request, self._bind = kept, kept.request, functools.cache(bind)
        self.method, self.partial, self.seed, self._stream, self.remarks = kept.method, kept.partial, kept.seed, 0, []
        self.recipe: Callable[[Any], dict[str, Any]] | None = None  # Writes an absent model's entry to another file.
        self._variables = {variable.name: variable for variable in kept.variables}
        self.names, self._draws, self._convergence = list(self._variables), dict(kept.draws), {}

    @property
    def model(self) -> Model:  # type: ignore[override]
        return self._bind()

    @property
    def shape(self) -> tuple[int, int]:
        return self.kept.shape

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(list(self.kept.problems))

    @property
    def stats(self) -> Mapping[str, Array]:
        return self.kept.stats

    @property
    def settings(self) -> SamplerSettings:
        return self.kept.settings

    def explain(self) -> str:
        return self.kept.account

    def variable(self, name: str) -> Variable:
        if name not in self.names:
            hint = did_you_mean(str(name), self.names) or f"It has {', '.join(self.names) or 'none'}."
            raise ModelError(f"The posterior has no variable {name!r}.", hint=hint)
        return self._variables[name]

    def tables(self, names: Sequence[str], first: int | None = None) -> list[Table]:
        kept = {name: self.kept.tables.get((name, first)) or self.kept.tables.get((name, None)) for name in names}
        lacking = [name for name in names if not kept[name]]
        drawn = dict(zip(lacking, super().tables(lacking, first), strict=True))
        return [kept[name] or drawn[name] for name in names]

    def log_evidence(self) -> Estimate:
        if isinstance(self.kept.evidence, SumruleError):
            raise self.kept.evidence
        return self.kept.evidence

    # With the model, the draws serve as those of a fit.

    @functools.cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        return Problem.of(self.model)

    def values(self, variables: Sequence[Node]) -> list[Array]:
        names = {site.variable: site.name for site in self.model.unknowns}
        count = math.prod(self.shape)
        return [self._draws[names[x]].reshape(count, *x.shape).astype(x.type.value, copy=False) for x in variables]

    @functools.cached_property
    def computed(self) -> PointSource | None:
        """The same route again, if it computes its answers and the model is at hand."""
        if self.method not in ("exact", "quadrature") or isinstance(self.model, Absent):
            return None
        try:
            return routes.run(
                self.model,
                "auto" if self.method == "exact" else "quadrature",
                True,
                self.seed,
                chains=self.shape[0],
                draws=self.shape[1],
                progress=False,
            )
        except InferenceError:
            return None

    def law(self, name: str) -> Law:
        drawn, table = functools.partial(super().law, name), self.kept.tables.get((name, None))
        if self.computed and name in self.model.variables and isinstance(law := self.computed.law(name), Computed):
            return law
        if table and np.isnan(table["mcse_mean"]).all():
            return Computed(self.variable(name).size, lambda: (table["mean"].ravel(), table["sd"].ravel()), drawn)
        return drawn()

    def rule(self, variables: Set[Node]) -> Cubature | None:
        return rule_for(self.computed, variables) if self.computed else None

    def expectation(self, node: Node, drawn: Estimate) -> Estimate:
        return self.computed.expectation(node, drawn) if self.computed else drawn
