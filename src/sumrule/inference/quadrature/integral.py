"""A model of a few dimensions, integrated numerically and checked for mass that was missed."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.errors import InferenceError, SumruleError
from sumrule.inference.batches import BatchDensity
from sumrule.inference.landmarks import landmarks
from sumrule.inference.quadrature import scan
from sumrule.inference.quadrature.lattice import Effort, Escapes, Lattice, Unresolved
from sumrule.inference.quadrature.modes import Mode, climb, distinct, scattered, weighty
from sumrule.models import Model

_STARTS = 6  # Among the best points, and as many again among all.
_BEST, _COMPARED = 96, 512
_SCAN_OPERATIONS, _FEWEST_SCANNED, _MOST_SCANNED = 2 * 10**6, 96, 2048
_RUGGED = 3  # With so many peaks in sight, there are probably more.
_SEARCHES = 4
_FARTHEST_HILL = 1e4  # In widths of the best mode.
_PROPOSALS_A_DIMENSION = 256
_MOST_MODES = 24
_SURPRISE = 3.0  # Nats.
_FLAT = 1e-9  # A direction is not identified if the others are fixed to this share of their range.
_SLIVER = 1e-4
_DEEP = 100.0


class Integral:
    """Raises ``Unresolved`` if it would take over ``most`` points. No seed enters, so its answers always repeat."""

    def __init__(self, batch: BatchDensity, most: int, hints: Sequence[Array] = ()) -> None:
        self.batch, self.model, self.reach = batch, batch.model, scan.reach(batch.model)
        self.effort = Effort.usual(self.model.dim, most)
        self._modes: list[Mode] = []
        self._nearest = self.reach.min()
        with np.errstate(all="ignore"):
            try:
                self.lattice = self._search(hints)
            except Escapes as escape:
                raise _improper(self.model, escape.direction, self.reach) from None
            except Unresolved as failure:
                self._refuse_plateau()
                failure.peaks = self._peaks()
                raise

    def density(self, points: Array) -> Array:
        """NaN where it cannot be known: out of reach, or at a pole that rounding has hit."""
        sizes = np.abs(points)
        beyond = None if sizes.max(initial=0) <= self._nearest else ~np.asarray((sizes <= self.reach).all(axis=1))
        try:
            heights = np.fmax(self.batch(points if beyond is None else np.where(beyond[:, None], 0.0, points)), -np.inf)
        except SumruleError as error:  # The point may be far from any mass, where a sampler would never go.
            raise Unresolved(f"at some point the model stops with the error {error.message!r}") from error
        heights[heights == np.inf if beyond is None else beyond | (heights == np.inf)] = np.nan
        return np.asarray(heights)

    def _search(self, hints: Sequence[Array]) -> Lattice:
        scanned = scan.scan(self.model, self.reach, self._affordable(1), 0)
        points = np.vstack([scanned, *hints]) if hints else scanned
        if self.model.dim > 2:  # With fewer, the scan crosses enough of the numbers.
            points = np.vstack([points, landmarks(self.model, np.zeros(self.model.dim))])
        heights = np.fmax(self.density(points), -np.inf)
        if not np.isfinite(heights).any():
            raise Unresolved("no point with a finite density was found")
        hinted = np.arange(len(scanned), len(scanned) + len(hints))
        starts = np.concatenate([_starts(points, heights), hinted])
        modes = climb(self.density, points[starts], heights[starts])
        if len(beyond := self._beyond_valleys(modes[0])):
            modes = distinct([*modes, *climb(self.density, beyond)])
        modes = weighty(self._combed(modes) if len(modes) >= _RUGGED else modes)
        for search in range(_SEARCHES):
            self._modes = modes
            self._check_modes(modes)
            lattice = Lattice(self.density, modes, self.effort)
            proposals = _heavy_tailed(modes, search)
            points, heights = np.concatenate([points, proposals]), np.concatenate([heights, self.density(proposals)])
            # Importance sampling disagrees with the lattice only through points that weigh more than it allows.
            if not len(missed := lattice.exceeded(points, heights, _SURPRISE)):
                return lattice
            starts = points[missed[_starts(points[missed], heights[missed])]]
            known, modes = modes, weighty(distinct([*modes, *climb(self.density, starts)]))
            if len(modes) == len(known) and modes[0].log_mass < known[0].log_mass + 1:
                # No new peak: such points may lie on a sliver, like the neck of a funnel, that is high but light.
                heaviest = climb(self.density, starts, stay=True)[0].log_mass
                if heaviest - lattice.log_integral < math.log(max(lattice.error, _SLIVER)):
                    lattice.error += math.exp(heaviest - lattice.log_integral)
                    return lattice
                break
        raise Unresolved("importance sampling keeps finding mass that the nodes miss")

    def _affordable(self, effort: int) -> int:
        """How many points to scan."""
        count = _SCAN_OPERATIONS * effort**2 // (self.batch.cost + 1)
        return min(max(count, _FEWEST_SCANNED * self.model.dim * effort), _MOST_SCANNED * effort)

    def _beyond_valleys(self, mode: Mode) -> Array:
        """Where the density rises again on the way out along a coordinate. It may be the foot of a narrow peak."""
        dim, count = self.model.dim, self._affordable(1) // self.model.dim
        points = mode.centre + _rays(dim, count) * mode.widths
        heights = self.density(points.reshape(-1, dim)).reshape(2 * dim, count)
        later = heights[:, 1:]
        rises = later - heights[:, :-1] > 1 + 1e-6 * np.abs(later)  # False where the later one is not finite.
        if not rises.any():
            return np.empty((0, dim))
        tops = np.where(rises, later, -np.inf).argmax(axis=1) + 1
        return np.asarray(points[np.arange(2 * dim), tops][rises.any(axis=1)])

    def _combed(self, modes: list[Mode]) -> list[Mode]:
        """Search densely along each coordinate through the best mode, until that finds none better."""
        for search in range(_SEARCHES):
            best, scanned = modes[0], scan.scan(self.model, self.reach, self._affordable(8), 1 + search)
            points = np.vstack([np.where(axis, scanned, best.centre) for axis in np.eye(self.model.dim, dtype=bool)])
            starts = points[_starts(points, np.fmax(self.density(points), -np.inf))]
            modes = distinct([*modes, *climb(self.density, starts)])
            if modes[0].log_mass < best.log_mass + 1:
                break
        return modes

    def _check_modes(self, modes: Sequence[Mode]) -> None:
        if len(modes) > _MOST_MODES:
            raise Unresolved(f"there are over {_MOST_MODES} modes")
        if self.model.dim == 1:
            return
        axes, spreads, _ = np.linalg.svd(modes[0].frame / modes[0].widths[:, None])
        if spreads[-1] < _FLAT:
            tied = np.flatnonzero(np.abs(axes[:, -1]) > 0.01).tolist()
            raise InferenceError(
                f"The posterior is improper: the data fix only a combination of {_names(self.model, tied)}.",
                scan.owners(self.model)[tied[0]].span,
                "Give them proper priors, or remove one of them.",
            )

    def _refuse_plateau(self) -> None:
        """Far out along some ray from a mode, is the density as high as ever? A lattice can drown in such a wedge."""
        for mode in self._modes[:1]:
            centre, frame, height = mode.centre, mode.frame, mode.height
            rays = np.vstack([centre, frame.T, -frame.T])
            ends = centre + rays * 0.5 / np.abs(rays / self.reach).max(axis=1, keepdims=True)
            if len(high := ends[self.density(ends) > height - _SURPRISE]):
                raise _improper(self.model, high[0], self.reach) from None

    def _peaks(self) -> list[dict[str, Array]]:
        masses, names = [mode.log_mass for mode in self._modes], list(self.model.coordinates)
        heavy = [mode for mode, mass in zip(self._modes, masses, strict=True) if mass > masses[0] - 2 * _SURPRISE]
        return [self.model.values(names, mode.centre) for mode in heavy] if len(heavy) > 1 else []

    def draws(self, count: int, rng: "np.random.Generator") -> Array:
        with np.errstate(all="ignore"):
            return self.lattice.draws(count, rng)

    @functools.cached_property
    def deep(self) -> Lattice:
        """One that reaches much farther into the tails if that can be afforded, for moments that depend on them."""
        try:
            with np.errstate(all="ignore"):
                return Lattice(self.density, self.lattice.modes, self.effort._replace(depth=_DEEP, most=10**6))
        except Unresolved:
            return self.lattice


def _starts(points: Array, heights: Array) -> Array:
    """The places of the points to climb from, each once."""
    order = (-heights).argsort()
    chosen = order[:_BEST], order[:: 1 + len(order) // _COMPARED]
    found = [some[scattered(points[some], heights[some], _STARTS)].tolist() for some in chosen]
    return np.array(list(dict.fromkeys(found[0] + found[1])), int)


@functools.lru_cache(8)
def _rays(dim: int, count: int) -> Array:
    """(ray, point, coordinate), both ways along each coordinate."""
    return np.asarray(np.geomspace(3, _FARTHEST_HILL, count)[:, None] * np.vstack([np.eye(dim), -np.eye(dim)])[:, None])


@functools.cache
def _leaps(dim: int, seed: int) -> Array:
    rng, count = np.random.Generator(np.random.SFC64(seed)), _PROPOSALS_A_DIMENSION * dim
    return np.asarray(rng.standard_normal((count, dim)) * np.exp(rng.uniform(0, 7, (count, 1))))


def _heavy_tailed(modes: Sequence[Mode], seed: int) -> Array:
    """Around each mode, at distances of up to 1,000 of its widths that are even on a log scale."""
    z = _leaps(len(modes[0].centre), seed)
    return np.concatenate([mode.centre + z[k :: len(modes)] @ mode.frame.T for k, mode in enumerate(modes)])


def _names(model: Model, coordinates: Sequence[int]) -> str:
    return " and ".join(dict.fromkeys(map(model.coordinate_name, coordinates)))


def _improper(model: Model, point: Array, reach: Array) -> InferenceError:
    far = np.abs(np.arcsinh(point)) / np.arcsinh(reach)
    leaving = np.flatnonzero(far > 0.7 * far.max()).tolist()
    ways = " and ".join(f"{model.coordinate_name(k)} {'rises' if point[k] > 0 else 'falls'}" for k in leaving)
    return InferenceError(
        f"The posterior is improper, or too nearly so to compute with: its density does not fall off as {ways}.",
        scan.owners(model)[leaving[0]].span,
        f"Give {_names(model, leaving)} a proper prior that is not so vague.",
    )
