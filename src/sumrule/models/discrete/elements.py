"""The elements of all discrete unknowns, numbered in one sequence, and their ranges."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array
from sumrule.distributions.constraints import Interval
from sumrule.errors import InferenceError
from sumrule.models.sites import Unknown

NONE = -1  # Pads a list of elements.
MOST_ENTRIES = 2**25  # In all the tables of one sum.


class InfeasibleSumError(InferenceError):
    """A sum over discrete unknowns is infinite, or too long."""


def _range(site: Unknown) -> tuple[Array, Array]:
    (lower, upper), constraint = graph.bounds(site.variable), site.constraint
    if isinstance(constraint, Interval):
        lower = lower if constraint.lower.free else np.maximum(lower, constraint.lower.value)
        upper = upper if constraint.upper.free else np.minimum(upper, constraint.upper.value)
    shape: Any = site.variable.shape
    return np.broadcast_to(np.ceil(lower), shape), np.broadcast_to(np.floor(upper), shape)


def is_finite(site: Unknown) -> bool:
    return bool(np.isfinite(_range(site)).all())


class Elements:
    """Element ``e`` takes the ``sizes[e]`` values from ``lowers[e]`` up. ``NONE`` reads as an element of one value."""

    def __init__(self, sites: Sequence[Unknown]) -> None:
        self.sites, self.count = sites, 0
        self.ids: dict[graph.Node, Array] = {}
        for site in sites:
            if not is_finite(site):
                raise InfeasibleSumError(
                    f"{site.name} is a discrete unknown with infinitely many values, so it cannot be summed out.",
                    site.span,
                    "Give it a largest value that it cannot plausibly reach, with sr.Truncated(..., upper=).",
                )
            shape: Any = site.variable.shape
            self.ids[site.variable] = np.arange(self.count, self.count + site.variable.size).reshape(shape)
            self.count += site.variable.size
        lowers, uppers = (np.concatenate([*map(np.ravel, ends), [0]]) for ends in zip(*map(_range, sites), strict=True))
        self.lowers, self.sizes = lowers.astype(np.int64), (uppers - lowers + 1).astype(np.int64)

    def too_many(self, ids: Any, log_entries: float | None = None) -> InfeasibleSumError:
        """The error for elements that must be summed together; by default, in one table of all their values."""
        is_chosen = np.zeros(self.count + 1, bool)
        is_chosen[ids] = True
        chosen = np.flatnonzero(is_chosen[:NONE])
        sites = [site for site in self.sites if is_chosen[self.ids[site.variable]].any()]
        digits = (np.log(self.sizes[chosen]).sum() if log_entries is None else log_entries) / math.log(10)
        tied = (
            f", because the model ties {chosen.size:,} values together"
            if log_entries is None and chosen.size > 1
            else ""
        )
        return InfeasibleSumError(
            f"Summing out {', '.join(site.name for site in sites)} takes at least "
            f"{10 ** (digits % 1):.1f}e{int(digits)} terms{tied}. The limit is {MOST_ENTRIES:.1e}.",
            sites[0].span,
            "Let each observation depend on only a few discrete values, narrow their ranges, or make them continuous.",
        )
