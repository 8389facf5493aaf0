"""What a likelihood says of each recorded value. Scores can be compared only where they say the same."""

import enum

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.graph import Array
from sumrule.distributions import Distribution
from sumrule.frontend.python.binding import PythonModel
from sumrule.models import Model
from sumrule.workflow.mixtures import at_random_points
from sumrule.workflow.roles import Observation


class Measure(enum.IntFlag):
    """Several together mean that it may be any of them."""

    DENSITY = 1
    MASS = 2
    AT_MOST = 4
    GREATER = 8


_TAILS = Measure.AT_MOST | Measure.GREATER
_WORDS = {
    Measure.DENSITY: "has a density",
    Measure.MASS: "has a probability mass",
    Measure.AT_MOST: "is censored (at most that)",
    Measure.GREATER: "is censored (greater than that)",
}


def in_words(measure: int) -> str:
    return next(words for one, words in _WORDS.items() if one & measure)


def measures_of(model: Model, seen: Observation) -> Array:
    """For each element of its log density."""
    family = seen.distribution
    found = np.full(seen.weights.shape, Measure.MASS if family.discrete else Measure.DENSITY, np.uint8)
    if family.has_atoms and not family.discrete:  # An atom may stand for a tail, as those of Censored do.
        for (is_atom,) in at_random_points(model, [graph.as_node(family.is_atom(seen.value))]):
            found[np.broadcast_to(is_atom, found.shape)] = Measure.MASS | _TAILS
            break
    entry = model.recording.entries.get(seen.name) if isinstance(model, PythonModel) else None
    if (codes := getattr(entry, "censoring", None)) is not None and codes.shape == found.shape:
        found[codes == -1], found[codes == 1] = Measure.AT_MOST, Measure.GREATER
    return found


def measure_of_formula(families: list[Distribution]) -> int:
    """A formula that reads these distributions may take a tail in their place for some rows."""
    masses = Measure.MASS * any(family.discrete or family.has_atoms for family in families)
    return masses | Measure.DENSITY * any(not family.discrete for family in families) | _TAILS
