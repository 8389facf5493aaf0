"""From a belief about an interval to a prior."""

import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.distributions import Distribution
from sumrule.distributions.parameters import REQUIRED
from sumrule.errors import DataError, ModelError, SumruleError, did_you_mean

Family = TypeVar("Family", bound=Distribution)

_STARTS = 6
_TOLERANCE = 1e-7  # In the log odds of each tail.


def find_prior(
    family: type[Family], lower: float | None = None, upper: float | None = None, mass: float = 0.9, **fixed: float
) -> Family:
    """The member of a family whose central interval of this ``mass`` runs from ``lower`` to ``upper``.

    Two ends settle two parameters; give any others by name. One end settles one, with all the rest of the mass past it.

    >>> import sumrule as sr
    >>> round(find_prior(sr.Gamma, lower=2, upper=10, mass=0.9).cdf(10), 6)
    0.95
    """
    ends = _ends(lower, upper, mass)
    free = _free_parameters(family, fixed)
    if len(free) == 1 and len(ends) == 2 and lower == 0 and family.declared[free[0]].constraint.limits()[0] == 0:
        ends = _ends(None, upper, mass)  # A scale's interval from 0 has only one tail.
    if len(free) != len(ends):
        more = f"Fix {len(free) - len(ends)} of them by name, as in {free[0]}=4." if len(free) > 2 else ""
        raise ModelError(
            f"{family.__name__} leaves {', '.join(free)} to settle, and each needs one end, but got {len(ends)}.",
            hint=more or ("Give both lower= and upper=." if len(free) == 2 else "Give only upper= or only lower=."),
        )
    with np.errstate(all="ignore"):
        found = _Search(family, free, fixed, ends).solve()
    if found is None:
        wanted = " and ".join(f"{share:g} of its mass below {end:g}" for end, share in ends.items())
        hint = "Check that the ends lie inside the family's support, or choose another family."
        raise DataError(f"No {family.__name__} was found that has {wanted}.", hint=hint)
    return family(**found, **fixed)


def _ends(lower: Any, upper: Any, mass: Any) -> dict[float, float]:
    """The share of the mass that is to lie below each end."""
    given = {name: value for name, value in {"lower": lower, "upper": upper, "mass": mass}.items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise DataError(f"{name} must be a finite number, but is {value!r:.60}.", hint="Leave an open end out.")
    if mass is None or not 0 < mass < 1:
        raise DataError(f"mass must lie between 0 and 1, but is {mass!r}.", hint="Write 90% as 0.9.")
    if lower is None and upper is None:
        raise DataError("find_prior needs an interval.", hint="Pass lower=, upper= or both.")
    if lower is None or upper is None:
        return {float(upper): mass} if lower is None else {float(lower): 1 - mass}
    if lower >= upper:
        raise DataError(f"lower must be below upper, but they are {lower:g} and {upper:g}.")
    return {float(lower): (1 - mass) / 2, float(upper): (1 + mass) / 2}


def _free_parameters(family: Any, fixed: Mapping[str, float]) -> list[str]:
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise ModelError(
            f"find_prior needs a family, but got {family!r:.60}.", hint="Pass sr.Gamma, not sr.Gamma(...)."
        )
    declared = family.declared
    for name in fixed:
        if name not in declared:
            hint = did_you_mean(name, declared) or f"It has {', '.join(declared)}."
            raise ModelError(f"{family.__name__} has no parameter '{name}'.", hint=hint)
    settled = {*fixed, *(declared[name].instead_of for name in fixed)}
    free = [name for name, p in declared.items() if not p.instead_of and name not in settled]
    required = [name for name in free if declared[name].default is REQUIRED]
    free = required if len(free) > 2 and required else free
    is_scalar = free and not any(declared[name].rank or declared[name].constraint.discrete for name in free)
    if not is_scalar or family.trusting(**dict.fromkeys([*free, *fixed], 1.0)).discrete:
        raise ModelError(f"find_prior needs a continuous family with free parameters, which {family.__name__} is not.")
    return free


class _Search:
    """Over the logs of positive parameters, and over the others in units of the interval's width."""

    def __init__(
        self, family: type[Distribution], free: Sequence[str], fixed: Mapping[str, float], ends: Mapping[float, float]
    ) -> None:
        self.family, self.free, self.fixed = family, free, fixed
        self.ends, shares = np.array(list(ends)), np.array(list(ends.values()))
        self.odds = np.log(shares / (1 - shares))
        self.centre, self.width = self.ends.mean(), np.ptp(self.ends) or abs(self.ends[0]) or 1.0
        self.is_positive = [family.declared[name].constraint.limits()[0] >= 0 for name in free]

    def misses(self, points: Array, origin: Array) -> Array:
        """(point, end), for (point, parameter) coordinates about an origin."""
        values = {name: x[:, None] for name, x in self.parameters(points, origin).items()}
        member = self._member(values)
        odds = member.log_cdf(self.ends).value - member.log_sf(self.ends).value
        return np.asarray(np.nan_to_num(np.arcsinh(odds) - np.arcsinh(self.odds), nan=1e3, posinf=1e3, neginf=-1e3))

    def _member(self, values: Mapping[str, Array]) -> Distribution:
        declared = self.family.declared.items()
        defaults = {name: p.default for name, p in declared if p.default is not REQUIRED and p.default is not None}
        return self.family.trusting(**(defaults | {name: float(x) for name, x in self.fixed.items()} | dict(values)))

    def parameters(self, points: Array, origin: Array) -> dict[str, Array]:
        columns = zip(self.free, self.is_positive, points.T, origin.T, strict=True)
        return {name: at * np.exp(x) if positive else at + self.unit(at) * x for name, positive, x, at in columns}

    def unit(self, at: Array) -> Array:
        """A location near the ends moves with their width, and one on another scale with the width of their logs."""
        is_near = np.abs(at - self.centre) <= self.width
        return np.asarray(np.where(is_near, self.width, min(self.width / (abs(self.centre) or 1.0), 1.0)))

    def guesses(self) -> Array:
        centre, sd = abs(self.centre) or self.width, self.width / 3.3
        shape = (centre / sd) ** 2
        sizes = [sd, 1 / sd, centre, 1 / centre, sd / centre, centre / sd, shape, shape / centre, shape * centre]
        sizes += [shape * abs(1 - centre), shape * (1 - centre) ** 2 / centre, *np.abs(self.ends), 0.1, 0.3, 1, 3, 10]
        places = [self.centre, *(self.ends + self.width * np.array([[-0.1], [0.1]])).ravel(), 0.0]
        places += [np.log(self.ends).mean()] if (self.ends > 0).all() else []
        return np.array(list(itertools.product(*(sizes if positive else places for positive in self.is_positive))))

    def solve(self) -> dict[str, float] | None:
        from scipy.optimize import least_squares

        guesses = self.guesses()
        distances = np.square(self.misses(np.zeros(guesses.shape), guesses)).sum(axis=1)
        for origin in guesses[distances.argsort()[:_STARTS], None]:
            fit = least_squares(
                lambda x, origin=origin: self.misses(x[None], origin)[0],  # type: ignore[misc]
                np.zeros(len(self.free)), method="lm", xtol=1e-14, ftol=1e-14, max_nfev=300,
            )  # fmt: skip
            found = {name: float(x[0]) for name, x in self.parameters(fit.x[None], origin).items()}
            if np.abs(fit.fun).max() < _TOLERANCE and self._is_valid(found):
                return found
        return None

    def _is_valid(self, found: Mapping[str, float]) -> bool:
        try:
            self.family(**found, **self.fixed)
        except SumruleError:
            return False
        return True
