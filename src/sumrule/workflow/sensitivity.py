"""Power-scaling sensitivity (Kallioinen, Paananen, Bürkner and Vehtari 2023, Statistics and Computing 34, 57).

The prior and the likelihood are each raised to a power near 1, by importance weights, to see what moves.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.diagnostics.pareto import smooth
from sumrule.errors import ModelError, did_you_mean
from sumrule.models import Model, Tracked
from sumrule.posterior.source import Source
from sumrule.workflow.likelihood import fitted
from sumrule.workflow.roles import sort_terms

THRESHOLD = 0.05
_POWERS = np.array([0.99, 1.01])
_LARGEST_UNASKED = 1000
_VALUES_AT_ONCE = 2**18
_MOST_ROWS = 40
_ADVICE = {
    "conflict": "conflict: the prior and the data pull it different ways. Check the prior's location and tails.",
    "prior": "prior: the data say little of it, so it rests on the prior. Make sure that you believe that prior.",
}


class Leaning(NamedTuple):
    """How far a marginal moves for each doubling of the power."""

    prior: float
    likelihood: float

    @property
    def diagnosis(self) -> str:
        """One of "conflict", "prior" and "fine"."""
        return "fine" if self.prior < THRESHOLD else "prior" if self.likelihood < THRESHOLD else "conflict"


class Sensitivity(Mapping[str, Leaning]):
    """By element: ``report["a[Hennepin]"].prior``."""

    def __init__(self, rows: Mapping[str, Leaning]) -> None:
        self._rows = rows

    def __getitem__(self, name: str) -> Leaning:
        if name not in self._rows:
            raise KeyError(f"The report has no row {name!r}. {did_you_mean(str(name), self._rows) or ''}".strip())
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def ok(self) -> bool:
        """Whether no conclusion leans on the prior."""
        return all(row.diagnosis == "fine" for row in self.values())

    def __repr__(self) -> str:
        names = sorted(self, key=lambda name: -self[name].prior)[:_MOST_ROWS] if len(self) > _MOST_ROWS else list(self)
        width = max(map(len, names), default=0)
        lines = [f"{'':{width}}  prior  likelihood"]
        lines += [f"{n:{width}}{self[n].prior:7.3f}{self[n].likelihood:12.3f}  {self[n].diagnosis}" for n in names]
        lines += [f"... {len(self) - len(names):,} more, which lean less on the prior"] * (len(names) < len(self))
        found = {row.diagnosis for row in self.values()}
        advice = [text for kind, text in _ADVICE.items() if kind in found]
        return "\n".join([*lines, *(advice or ["No conclusion leans on the prior."])])


def _scaled(model: Model, priors: Sequence[str] | None) -> list[Node]:
    """The log prior and the log likelihood. A distribution whose parameters are unknown is structure, and stays."""
    roles = sort_terms(model).require_clear("sensitivity")
    if priors is None:
        terms = [
            term for term in roles.priors if not (s := term.statement) or len(term.density.free - s.value.free) == 0
        ]
    else:
        about = {model.variable(name).value for name in ([priors] if isinstance(priors, str) else priors)}
        terms = [term for term in roles.priors if (s.value if (s := term.statement) else term.density).free & about]
    if not roles.observations:
        raise ModelError(f"sensitivity needs observations, and the model {model.name} has none.")
    parts = [term.weighted for term in terms], [seen.log_density for seen in roles.observations]
    return [graph.grand_total(nodes) for nodes in parts]


def _distances(values: Array, weights: Array) -> Array:
    """The cumulative Jensen-Shannon distance of each (element, draw) row from itself under each row of weights."""
    order = values.argsort(axis=1)
    widths = np.diff(np.take_along_axis(values, order, axis=1))
    plain, weighted = np.arange(1, values.shape[1]) / values.shape[1], weights[:, order].cumsum(axis=2)[..., :-1]
    squares = []
    for p, q in ((plain, weighted), (1 - plain, np.maximum(1 - weighted, 1e-300))):  # From each end.
        divergence = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
        squares.append(np.vecdot(divergence, widths) / np.vecdot(p + q, widths))
    return np.asarray(np.sqrt(np.nan_to_num(np.maximum(*squares)).clip(0)))


def sensitivity(source: Source, names: Sequence[str], priors: Sequence[str] | None) -> Sensitivity:
    fit, count = fitted(source, "sensitivity"), math.prod(source.shape)
    model = fit.model
    logs = np.array(fit.evaluate(_scaled(model, priors)), float)
    weights = np.exp(smooth(logs[:, None] * (_POWERS - 1)[:, None]).log_weights).reshape(-1, count)
    if not names:
        replicates = [s.name for s in model.sites if isinstance(s, Tracked) and not s.reported and s.value.shape]
        variables = [fit.variable(name) for name in fit.names if name not in replicates]
        names = [v.name for v in variables if v.is_unknown or v.size <= _LARGEST_UNASKED]
    rows, step = dict[str, Leaning](), max(_VALUES_AT_ONCE // count, 1)
    for name, draws in zip(names, fit.draws(names), strict=True):
        elements = fit.variable(name).element_names()
        for start in range(0, len(elements), step):
            with np.errstate(all="ignore"):
                found = _distances(
                    np.array(draws.reshape(count, -1)[:, start : start + step].T, float, order="C"), weights
                )
            slopes = (found.reshape(2, 2, -1) / np.abs(np.log2(_POWERS))[:, None]).mean(axis=1)
            rows |= dict(zip(elements[start : start + step], map(Leaning._make, slopes.T.tolist()), strict=True))
    return Sensitivity(rows)
