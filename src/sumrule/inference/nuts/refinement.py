"""A step that is cut into smaller ones where the density bends too sharply for it, as in WALNUTS.

See Bou-Rabee, Carpenter, Kleppe and Liu (2025). Most steps need no cut, and cost nothing more.
"""

import math

from sumrule.compiler.kernel import kernel
from sumrule.inference.nuts.dynamics import Point, System, leapfrog

LARGEST_ERROR = 3.0  # Of the energy, in one step.
_MOST_PIECES = 32
_FOUND_NONE = 2 * _MOST_PIECES


@kernel
def pieces_needed(system: System, start: Point, end: Point, step: float, fewest: int, most: int) -> int:
    """Take the step in ever more pieces until its error is small. Returns over ``most`` if it never is."""
    pieces = fewest
    while pieces <= most:
        point = start
        for _ in range(pieces):
            leapfrog(system, point, end, step / pieces)
            point = end
            if not end.energy < math.inf:
                break
        if abs(end.energy - start.energy) <= LARGEST_ERROR:
            break
        pieces *= 2
    return pieces


@kernel
def refine(system: System, start: Point, end: Point, probe: Point, step: float) -> bool:
    """Redo a step whose error was large. Returns whether the step back would be cut in the same way, as it must be.

    A step that no cut helps stays whole, so that a jump in the density can still be crossed.
    """
    pieces = pieces_needed(system, start, end, step, 2, _MOST_PIECES)
    if pieces == _FOUND_NONE:
        leapfrog(system, start, end, step)
    return not end.energy < math.inf or pieces_needed(system, end, probe, -step, 1, pieces // 2) == pieces
