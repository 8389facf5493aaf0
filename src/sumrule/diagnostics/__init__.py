"""Whether draws can be trusted, and how precisely they fix an answer."""

from sumrule.diagnostics.columns import Convergence, Moments, convergence, mean_and_error, moments
from sumrule.diagnostics.trajectories import Trajectories, energy_fraction
from sumrule.diagnostics.verdict import Diagnostics, Monitored, judge, screen

__all__ = [
    "Convergence",
    "Diagnostics",
    "Moments",
    "Monitored",
    "Trajectories",
    "convergence",
    "energy_fraction",
    "judge",
    "mean_and_error",
    "moments",
    "screen",
]
