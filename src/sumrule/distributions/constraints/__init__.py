"""Sets of allowed values: the domains of parameters and the supports of distributions, with their transforms."""

from sumrule.distributions.constraints.base import TOLERANCE, Condition, Constraint, enforce
from sumrule.distributions.constraints.scalars import (
    Affine,
    Integers,
    Interval,
    counts,
    extended_real,
    integers,
    nonnegative,
    open_unit_interval,
    positive,
    real,
    unit_interval,
)
from sumrule.distributions.constraints.vectors import (
    OrderedVector,
    column_stochastic,
    ordered,
    positive_ordered,
    row_stochastic,
    simplex,
    sum_to_zero_matrix,
    sum_to_zero_vector,
    unit_vector,
)

__all__ = [
    "TOLERANCE",
    "Affine",
    "Condition",
    "Constraint",
    "Integers",
    "Interval",
    "OrderedVector",
    "column_stochastic",
    "counts",
    "enforce",
    "extended_real",
    "integers",
    "nonnegative",
    "open_unit_interval",
    "ordered",
    "positive",
    "positive_ordered",
    "real",
    "row_stochastic",
    "simplex",
    "sum_to_zero_matrix",
    "sum_to_zero_vector",
    "unit_interval",
    "unit_vector",
]
