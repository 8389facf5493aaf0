"""Distributions on the unconstrained scale that can be drawn from and evaluated: ellipses, and mixtures of them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sumrule.compiler.graph import Array

MOST_DENSE = 300  # Dimensions, for a method that fits covariance matrices to its points.
FREEDOM = 6.0  # The degrees of freedom of a proposal whose tails must be heavy.
_LEAST_SHARE = 0.2  # Of a refitted mixture, spread evenly so that no part is forgotten.


@dataclass(frozen=True)
class Dense:
    """The points ``centre + z @ root`` for standard z."""

    centre: Array
    root: Array

    @functools.cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.root)

    @functools.cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    @property
    def scale(self) -> Array:
        return np.asarray(np.linalg.norm(self.root, axis=0))

    def points(self, scores: Array) -> Array:
        return np.asarray(self.centre + scores @ self.root)

    def scores(self, points: Array) -> Array:
        return np.asarray((points - self.centre) @ self.inverse)

    def refitted(self, points: Array, weights: Array) -> "Dense":
        """To the moments of weighted points, as far as they are many enough to overrule this shape."""
        dim, total = len(self.centre), weights.sum()
        if not total > 1e-100:
            return self
        weights = weights / total
        scores, count = self.scores(points), 1 / np.vdot(weights, weights)
        trust = count / (count + dim + 2)
        mean = weights @ scores
        spread = (scores - mean).T * weights @ (scores - mean)
        own = np.diag(spread) + 1e-12 + (1 - trust) ** 4
        root = np.linalg.cholesky(trust * spread + np.diag((1 - trust) * own)).T
        return Dense(self.points(mean * count / (count + 1)), root @ self.root)

    @classmethod
    def of(cls, points: Array) -> "Dense":
        shape, even = cls(points.mean(axis=0), np.diag(points.std(axis=0))), np.ones(len(points))
        return shape.refitted(points, even).refitted(points, even)


@dataclass(frozen=True)
class LowRank:
    """The points ``centre + x - x @ left.T @ right`` for ``x = scale * z``. With no rows it is diagonal."""

    centre: Array
    scale: Array
    left: Array
    right: Array

    @functools.cached_property
    def _core(self) -> Array:
        return np.asarray(np.eye(len(self.left)) - self.right @ self.left.T)

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scale).sum() + np.linalg.slogdet(self._core)[1])

    def points(self, scores: Array) -> Array:
        x = scores * self.scale
        return np.asarray(self.centre + x - x @ self.left.T @ self.right)

    def scores(self, points: Array) -> Array:
        x = points - self.centre
        return np.asarray((x + x @ self.left.T @ np.linalg.solve(self._core, self.right)) / self.scale)


@dataclass(frozen=True)
class Mixture:
    """Of Student-t distributions, or with infinite ``freedom`` of normal ones."""

    parts: Sequence[Dense | LowRank]
    shares: Array
    freedom: float = math.inf

    @classmethod
    def even(cls, parts: Sequence[Dense | LowRank], freedom: float = math.inf) -> Self:
        return cls(parts, np.full(len(parts), 1 / len(parts)), freedom)

    @property
    def dim(self) -> int:
        return len(self.parts[0].centre)

    @functools.cached_property
    def log_peaks(self) -> Array:
        """Each part's density at its centre, times its share."""
        dim, df = self.dim, self.freedom
        constant = -dim / 2 * math.log(2 * math.pi)
        if df < math.inf:
            constant += math.lgamma((df + dim) / 2) - math.lgamma(df / 2) - dim / 2 * math.log(df / 2)
        return np.asarray(np.log(self.shares) + constant - [part.log_volume for part in self.parts])

    def draw(self, count: int, rng: "np.random.Generator") -> Array:
        points = rng.standard_normal((count, self.dim))
        if self.freedom < math.inf:
            points *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        if len(self.parts) == 1:
            return self.parts[0].points(points)
        chosen = rng.choice(len(self.parts), count, p=self.shares)
        for k, part in enumerate(self.parts):
            points[chosen == k] = part.points(points[chosen == k])
        return points

    def _by_part(self, points: Array) -> tuple[Array, Array]:
        """The log density, and each part's share of it."""
        squares, df = np.array([np.vecdot(z, z) for z in (part.scores(points) for part in self.parts)]), self.freedom
        falls = squares / 2 if df == math.inf else (df + self.dim) / 2 * np.log1p(squares / df)
        logs = self.log_peaks[:, None] - falls
        top = logs.max(axis=0)
        terms = np.exp(logs - top)
        total = terms.sum(axis=0)
        return top + np.log(total), terms / total

    def log_density(self, points: Array) -> Array:
        return self._by_part(points)[0]

    def refitted(self, points: Array, weights: Array) -> "Mixture":
        """One step of expectation-maximisation, for weights that sum to 1."""
        owned = self._by_part(points)[1] * weights
        parts = [x.refitted(points, w) if isinstance(x, Dense) else x for x, w in zip(self.parts, owned, strict=True)]
        shares = (1 - _LEAST_SHARE) * owned.sum(axis=1) + _LEAST_SHARE / len(parts)
        return Mixture(parts, shares / shares.sum(), self.freedom)


def balanced_normals(count: int, dim: int, rng: "np.random.Generator") -> Array:
    """An even ``count`` of rows with the exact mean and variances, and covariances too if there are enough of them."""
    half = rng.standard_normal((count // 2, dim))
    half = np.linalg.qr(half)[0] if len(half) >= dim else half / np.linalg.norm(half, axis=0)
    return np.ascontiguousarray(np.concatenate([half, -half]) * math.sqrt(len(half)))
