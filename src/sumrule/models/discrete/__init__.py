"""Sum a density over finite discrete unknowns, element by element, in an order that keeps the tables small.

Independent rows are summed in one map, and a chain by the forward algorithm; both are cases of one elimination.
"""

from sumrule.models.discrete.elements import InfeasibleSumError, is_finite
from sumrule.models.discrete.summation import Summation, sum_out

__all__ = ["InfeasibleSumError", "Summation", "is_finite", "sum_out"]
