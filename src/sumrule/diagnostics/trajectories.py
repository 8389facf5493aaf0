"""Trouble that a Hamiltonian sampler reports of itself: divergences, capped trees and slowly changing energy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sumrule.compiler.graph import Array

_MOST_CAPPED = 0.1  # A few capped trees cost only time, and the effective sample size shows that.
_LEAST_MEAN_BFMI, _LEAST_BFMI = 0.3, 0.2  # One chain's estimate is noisy, so it has more room than their mean.
_NON_CENTRED = "if a scale governs a group, write the group as mean + scale * z with z standard normal"


def energy_fraction(energy: Array) -> Array:
    """Each chain's E-BFMI: the part of the energy's range that one draw of momentum explores (Betancourt 2016)."""
    with np.errstate(all="ignore"):
        return np.asarray(np.square(np.diff(energy, axis=1)).mean(axis=1) / energy.var(axis=1, ddof=1))


@dataclass(frozen=True)
class Trajectories:
    """``positions`` is (chain, draw, coordinate), and the other arrays are (chain, draw)."""

    positions: Array
    coordinate_name: Callable[[int], str]
    divergent: Array
    depth: Array
    energy: Array
    max_depth: int
    target_accept: float

    def problems(self, slowest: str) -> Iterator[str]:
        total = self.divergent.size
        if divergences := np.count_nonzero(self.divergent):
            name, is_high = self._follows(self.divergent)
            stricter = 0.95 if self.target_accept < 0.9 else round(1 - (1 - self.target_accept) / 5, 6)
            yield (
                f"{divergences:,} of {total:,} draws diverged, chiefly where {name} is {'high' if is_high else 'low'}, "
                f"so part of the posterior may be missed. Try target_accept={stricter}; {_NON_CENTRED}."
            )
        if (capped := np.count_nonzero(self.depth >= self.max_depth)) > _MOST_CAPPED * total:
            yield (
                f"{capped / total:.0%} of the draws reached the greatest tree depth, {self.max_depth}, and {slowest} "
                f"moved slowest. Centre and scale the predictors, look for unknowns that the data cannot tell apart, "
                f"or try max_depth={self.max_depth + 2}."
            )
        fractions = energy_fraction(self.energy)
        if fractions.mean() < _LEAST_MEAN_BFMI or fractions.min() < _LEAST_BFMI:
            yield (
                f"The energy changes slowly (E-BFMI {fractions.min():.2f}, under {_LEAST_MEAN_BFMI}) and follows "
                f"{self._follows(self.energy)[0]}, whose tails may be missed. Give it a lighter-tailed prior; "
                f"{_NON_CENTRED}."
            )

    def _follows(self, signal: Array) -> tuple[str, bool]:
        """The coordinate that is most correlated with a signal, and whether it rises with it."""
        points = self.positions.reshape(signal.size, -1)
        with np.errstate(all="ignore"):
            scores = np.nan_to_num((signal.ravel() - signal.mean()) @ points / points.std(axis=0), posinf=0, neginf=0)
        best = int(np.abs(scores).argmax())
        return self.coordinate_name(best), bool(scores[best] > 0)
