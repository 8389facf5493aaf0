"""The distributions of an array's elements, one by one: what a route must supply for a ``Marginal``."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.posterior.smoothing import Smoothed


class Law(Protocol):
    """Elements lie along one axis, which is the last of every result and of the points ``x``."""

    def take(self, elements: Array) -> "Law": ...
    def mean(self) -> Array: ...
    def sd(self) -> Array: ...
    def mode(self) -> Array: ...
    def quantile(self, probabilities: Array) -> Array: ...
    def pdf(self, x: Array) -> Array: ...
    def cdf(self, x: Array) -> Array: ...

    def outcomes(self) -> Array | None:
        """The values that have mass, in order, or None if the law is continuous."""


class Empirical:
    """Estimated from (draw, element) values, which lie between each element's ``lower`` and ``upper``."""

    def __init__(self, draws: Array, lower: Array, upper: Array) -> None:
        self.draws, self.lower, self.upper = draws, lower, upper

    def take(self, elements: Array) -> "Empirical":
        return Empirical(self.draws[:, elements], self.lower[elements], self.upper[elements])

    @functools.cached_property
    def _is_discrete(self) -> bool:
        draws = self.draws
        return draws.dtype.kind != "f" or bool(((draws == np.rint(draws)) & (np.abs(draws) < 2**53)).all())

    @functools.cached_property
    def _ordered(self) -> Array:
        """(element, draw), with truth values as 0 and 1."""
        return np.sort(self.draws.T.astype(np.int64 if self._is_discrete else float, order="C"))

    def _each(self, function: Callable[[int, Array], Any], x: Array) -> Array:
        """A function of an element and its points. It is NaN where a point or any draw is."""
        result = np.full(x.shape, np.nan)
        for element in np.flatnonzero(~np.isnan(self._ordered[:, -1])).tolist():
            result[..., element] = function(element, x[..., element])
        return np.where(np.isnan(x), np.nan, result)

    def _has_mass(self, element: int) -> bool:
        return self._is_discrete or bool(self._ordered[element, 0] == self._ordered[element, -1])

    def _smoothed(self, element: int) -> Smoothed:
        return Smoothed(self._ordered[element], self.lower[element], self.upper[element])

    def mean(self) -> Array:
        return np.asarray(self.draws.mean(axis=0))

    def sd(self) -> Array:
        return np.asarray(self.draws.std(axis=0, ddof=1))

    def mode(self) -> Array:
        def of_element(element: int, _: Array) -> Any:
            if not self._has_mass(element):
                return self._smoothed(element).mode()
            values, counts = np.unique(self._ordered[element], return_counts=True)
            return values[counts.argmax()]

        return self._each(of_element, np.zeros(len(self._ordered))).astype(self._ordered.dtype)

    def quantile(self, probabilities: Array) -> Array:
        if self._is_discrete:
            return np.asarray(np.quantile(self._ordered, probabilities, axis=1, method="inverted_cdf"))
        return np.asarray(np.quantile(self._ordered, probabilities, axis=1))

    def _share(self, element: int, x: Array, side: Any) -> Array:
        return np.asarray(np.searchsorted(self._ordered[element], x, side) / len(self.draws))

    def pdf(self, x: Array) -> Array:
        def of_element(element: int, points: Array) -> Array:
            if self._has_mass(element):
                return np.asarray(self._share(element, points, "right") - self._share(element, points, "left"))
            return self._smoothed(element).pdf(points)

        return self._each(of_element, x)

    def cdf(self, x: Array) -> Array:
        return self._each(lambda element, points: self._share(element, points, "right"), x)

    def outcomes(self) -> Array | None:
        return np.unique(self._ordered) if self._is_discrete else None
