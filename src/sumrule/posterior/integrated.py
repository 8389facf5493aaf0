"""Laws that are computed rather than estimated: of what was removed, and of what quadrature integrated over."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array, Node
from sumrule.distributions import Distribution
from sumrule.distributions.constraints import Interval
from sumrule.inference.quadrature import Curve
from sumrule.posterior.cubature import Cubature, at_points, whole_numbers
from sumrule.posterior.laws import Law

Moments = tuple[Array, Array]  # Each element's mean and standard deviation.

_FAINT_RIM, _ENDLESS_RIM = 1e-4, 1e-2
_ODDS = np.linspace(-7, 7, 29)


def settled_moments(rules: Callable[[bool], Cubature | None], given: Callable[[Cubature], Moments]) -> Moments:
    """From the means and variances ``given`` each point. A moment to which the rim still adds does not exist."""
    for rule in filter(None, map(rules, (False, True))):
        means, variances = given(rule)
        mean = rule.weights @ means
        gaps = means - means[rule.weights.argmax()]
        squares = variances + np.square(np.where(np.isfinite(mean), means - mean, np.inf))
        up, down, wide = (rule.rim_share(x) for x in (gaps * (gaps > 0), gaps * (gaps < 0), squares))
        if not (wide > _FAINT_RIM).any():
            break
    mean = mean + np.where(up > _ENDLESS_RIM, np.inf, 0) - np.where(down > _ENDLESS_RIM, np.inf, 0)
    return mean, np.where(np.isfinite(mean) & ~(wide > _ENDLESS_RIM), np.sqrt(rule.weights @ squares), np.inf)


def _peak(log_density: Callable[[Array], Array], grid: Array) -> Array:
    """The highest point near the best of an ordered (point, element) grid."""
    columns = np.arange(grid.shape[1])
    for _ in range(5):
        best = np.fmax(log_density(grid), -np.inf).argmax(axis=0)
        x, low, high = (grid[(best + k).clip(0, len(grid) - 1), columns] for k in (0, -1, 1))
        grid = np.linspace(low, high, 9)
    step = (high - low) / 2  # Values alone fix a peak to half their digits, and slopes fix the rest.
    for _ in range(2):
        a, b, c, d, e = log_density(x + step * np.arange(-2, 3)[:, None])
        moved = x - step * (8 * (d - b) - (e - a)) / (12 * (b - 2 * c + d))
        x = np.where((low < moved) & (moved < high) & np.isfinite(a + e), moved, x)
    return np.asarray(x)


class Computed:
    """Computed moments, and for all else the law that the draws give."""

    def __init__(self, size: int, moments: Callable[[], Moments], drawn: Callable[[], Law]) -> None:
        self.elements, self._moments, self._drawn = np.arange(size), functools.cache(moments), functools.cache(drawn)

    def take(self, elements: Array) -> Self:
        other = copy.copy(self)
        other.elements = self.elements[elements]
        return other

    def mean(self) -> Array:
        return np.asarray(self._moments()[0][self.elements])

    def sd(self) -> Array:
        return np.asarray(self._moments()[1][self.elements])

    def mode(self) -> Array:
        return self._drawn().take(self.elements).mode()

    def quantile(self, probabilities: Array) -> Array:
        return self._drawn().take(self.elements).quantile(probabilities)

    def pdf(self, x: Array) -> Array:
        return self._drawn().take(self.elements).pdf(x)

    def cdf(self, x: Array) -> Array:
        return self._drawn().take(self.elements).cdf(x)

    def outcomes(self) -> Array | None:
        return self._drawn().take(self.elements).outcomes()


class Complete(Computed):
    """Nothing in it comes from draws."""

    def tail(self, x: Array, upper: bool) -> Array:
        """P(X <= x), or P(X > x) with all its digits."""
        raise NotImplementedError

    def cdf(self, x: Array) -> Array:
        return self.tail(x, upper=False)

    def outcomes(self) -> Array | None:
        return None


class Coordinates(Complete):
    """Elements that each stand for one coordinate of an integral."""

    def __init__(self, curves: Sequence[Callable[[], Curve | None]], ranges: Sequence[Interval], *rest: Any) -> None:
        super().__init__(len(curves), *rest)
        self._curves, self._ranges = [functools.cache(curve) for curve in curves], ranges

    def _each(self, function: Callable[[Curve, Interval, Array], Array], x: Array) -> Array | None:
        """None if the lattice, turned to face some element, would need too many points."""
        result = np.empty(x.shape)
        with np.errstate(all="ignore"):
            for column, k in enumerate(self.elements.tolist()):
                if (curve := self._curves[k]()) is None:
                    return None
                result[..., column] = function(curve, self._ranges[k], x[..., column].ravel()).reshape(x.shape[:-1])
        return np.where(np.isnan(x), np.nan, result)

    def pdf(self, x: Array) -> Array:
        def of(curve: Curve, limits: Interval, x: Array) -> Array:
            lower, upper = limits.limits()
            q = _free(limits, x.clip(np.nextafter(lower, np.inf) + 1e-100, np.nextafter(upper, -np.inf) - 1e-100))
            return np.where((lower <= x) & (x <= upper), np.exp(_log_pdf(curve, limits, q)), 0.0)

        return super().pdf(x) if (found := self._each(of, x)) is None else found

    def tail(self, x: Array, upper: bool) -> Array:
        def of(curve: Curve, limits: Interval, x: Array) -> Array:
            q, is_upper = _free(limits, x.clip(*limits.limits())), upper != _falls(limits)
            return np.where(np.isfinite(q), curve.tail(q, is_upper), (q > 0) != is_upper)

        return np.abs(upper - Computed.cdf(self, x)) if (found := self._each(of, x)) is None else found

    def quantile(self, probabilities: Array) -> Array:
        def of(curve: Curve, limits: Interval, p: Array) -> Array:
            return _placed(limits, curve.quantile(np.minimum(p, 1 - p), (p > 0.5) != _falls(limits)))[0]

        found = self._each(of, probabilities[..., None] + np.zeros(len(self.elements)))
        return super().quantile(probabilities) if found is None else found

    def mode(self) -> Array:
        def of(curve: Curve, limits: Interval, _: Array) -> Array:
            q, logs, ends = curve.bulk()
            best = int(np.argmax(logs - _placed(limits, q)[1]))
            if ends[best] and np.isfinite(limit := _placed(limits, ends[best : best + 1] * np.inf)[0]):
                return limit
            grid = q[max(best - 1, 0) : best + 2, None]
            return _placed(limits, _peak(lambda q: _log_pdf(curve, limits, q.ravel()).reshape(q.shape), grid))[0]

        return super().mode() if (found := self._each(of, np.zeros(len(self.elements)))) is None else found


def _falls(limits: Interval) -> bool:
    """With only an upper limit, the value falls as its coordinate rises."""
    lower, upper = limits.limits()
    return lower == -math.inf and upper < math.inf


def _free(limits: Interval, x: Array) -> Array:
    return np.asarray(limits.unconstrain(graph.constant(x)).value)


def _placed(limits: Interval, q: Array) -> tuple[Array, Array]:
    """The values, and the log Jacobian."""
    x, terms = limits.constrain(graph.constant(q), q.shape)
    return x.value, sum((term.value for term in terms), np.zeros(q.shape))


def _log_pdf(curve: Curve, limits: Interval, q: Array) -> Array:
    return np.asarray(np.fmax(curve.log_pdf(q) - _placed(limits, q)[1], -np.inf))


class Mixed(Complete):
    """A family's members at the points of a rule, mixed by their weights."""

    def __init__(self, family: Distribution, variable: Node, rule: Cubature, *rest: Any) -> None:
        super().__init__(variable.size, *rest)
        self._family, self._rule, self.points = family, rule, len(rule.weights)
        self._at_points = functools.cache(lambda: at_points(family, variable.shape, rule))  # type: ignore[arg-type]

    def _members(self) -> Distribution:
        return self._at_points().map(lambda x, _: graph.constant(x.value[:, self.elements]) if x.shape[1] > 1 else x)

    def _mixed(self, function: Callable[[Node], Node], x: Array) -> Array:
        weights, rows = self._rule.weights, x.reshape(-1, 1, x.shape[-1])
        parts = np.array_split(rows, 1 + rows.size * len(weights) // 2**21)
        logs = (graph.broadcast_to(function(graph.constant(p)), (len(p), len(weights), x.shape[-1])) for p in parts)
        result = np.concatenate([weights @ np.exp(part.value) for part in logs]).reshape(x.shape)
        return np.where(np.isnan(x), np.nan, result)

    def pdf(self, x: Array) -> Array:
        return self._mixed(self._members().log_density, x)

    def tail(self, x: Array, upper: bool) -> Array:
        members = self._members()
        return np.minimum(self._mixed(members.log_sf if upper else members.log_cdf, x), 1.0)

    def outcomes(self) -> Array | None:
        return whole_numbers(self._members()) if self._family.discrete else None

    def _grid(self, outcomes: Array) -> Array:
        return np.asarray(outcomes[:, None] + np.zeros(len(self.elements)))

    def _limits(self) -> tuple[Array, Array]:
        support, shape = self._members().interval(), (self.points, len(self.elements))
        return np.broadcast_to(support.lower.value, shape).min(0), np.broadcast_to(support.upper.value, shape).max(0)

    def quantile(self, probabilities: Array) -> Array:
        p = probabilities[..., None] + np.zeros(len(self.elements))
        if (outcomes := self.outcomes()) is not None:
            cdf = self.cdf(self._grid(outcomes))
            short = (cdf < p[..., None, :] * (1 - 1e-14)) | (cdf == 0)
            return np.asarray(outcomes[np.minimum(short.sum(axis=-2), len(outcomes) - 1)])
        result, limits = np.empty(p.shape), self._limits()
        with np.errstate(all="ignore"):
            for upper in (False, True):
                if (chosen := (probabilities > 0.5) == upper).any():
                    result[chosen] = self._solved(1 - p[chosen] if upper else p[chosen], upper)
        return np.where(p == 0, limits[0], np.where(p == 1, limits[1], result))

    def _solved(self, tails: Array, upper: bool) -> Array:
        """Newton's method on the log of the tail, against the log of the distance from its end if it has one.

        A step that leaves the bracket halves it, by the floats' order.
        """
        sign, (low, high) = -1 if upper else 1, (limit + np.zeros(tails.shape) for limit in self._limits())
        x = self.mean() + sign * self.sd() * np.log(tails / (1 - tails)) / 1.8
        edge = high if upper else low  # Near a finite one the tail is about a power of the distance from it.
        x = np.where(sign * (x - edge) <= 0, edge + (self.mean() - edge) * tails, x)
        done = np.zeros(x.shape, bool)
        for _ in range(200):
            x = np.where(done | (low < x) & (x < high), x, _between(low, high))
            found = self.tail(x, upper)
            miss = sign * np.log(found / tails)
            low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
            done, step, reach = (np.abs(miss) < 1e-8) | (tails == 0), -miss * found / self.pdf(x), x - edge
            following = x + np.where(np.isfinite(edge), reach * np.expm1(step / reach), step)
            if (done | (np.nextafter(low, np.inf) >= high)).all():
                break
            x = np.where(done, x, following)
        return np.asarray(np.where(done & np.isfinite(following), following, x))

    def mode(self) -> Array:
        if (outcomes := self.outcomes()) is not None:
            return np.asarray(outcomes[self.pdf(self._grid(outcomes)).argmax(axis=0)])
        grid, (lower, upper) = self.quantile(1 / (1 + np.exp(-_ODDS))), self._limits()
        ends = np.where(np.isfinite(lower), lower, grid[0]), np.where(np.isfinite(upper), upper, grid[-1])
        with np.errstate(all="ignore"):
            return _peak(lambda x: np.log(self.pdf(x)), np.vstack([ends[0], grid, ends[1]]))


def _between(low: Array, high: Array) -> Array:
    """The float that has as many floats on each side."""
    a, b = (np.sign(x).astype(np.int64) * np.abs(x).view(np.int64) for x in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.asarray(np.sign(middle) * np.abs(middle).view(np.float64))


class Listed(Complete):
    """Finitely many (point, element) values with their weights."""

    def __init__(self, values: Array, weights: Array, *rest: Any) -> None:
        super().__init__(values.shape[1], *rest)
        self._values, self._weights = values if values.dtype.kind == "f" else values.astype(np.int64), weights

    def pdf(self, x: Array) -> Array:
        return np.where(np.isnan(x), np.nan, self._weights @ (self._values[:, self.elements] == x[..., None, :]))

    def tail(self, x: Array, upper: bool) -> Array:
        is_above = self._values[:, self.elements] > x[..., None, :]
        return np.where(np.isnan(x), np.nan, self._weights @ (is_above == upper))

    def outcomes(self) -> Array:
        return np.unique(self._values[:, self.elements])

    def mode(self) -> Array:
        found = [np.unique(column, return_inverse=True) for column in self._values.T[self.elements]]
        return np.array([values[np.bincount(codes, self._weights).argmax()] for values, codes in found])

    def quantile(self, probabilities: Array) -> Array:
        def of(column: Array) -> Array:
            return np.asarray(np.quantile(column, probabilities, method="inverted_cdf", weights=self._weights))

        return np.stack([of(column) for column in self._values.T[self.elements]], axis=-1)
