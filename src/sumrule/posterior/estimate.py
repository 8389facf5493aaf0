"""A number with its error, and how many of its digits are worth showing."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_EXACT_DIGITS = 6
_LONGEST_PLAIN = 10


def rounded(value: float, error: float) -> str:
    """``value`` down to the place of the first digit of ``error``.

    >>> rounded(3.14159, 0.02), rounded(31415.9, 200.0), rounded(3.14159e-9, 2e-11)
    ('3.14', '31400', '3.14e-09')
    """
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.{_EXACT_DIGITS}g}"
    place = math.floor(math.log10(error))
    value = round(value, -place) + 0.0  # The sum drops the sign of a zero.
    plain = f"{value:.{max(-place, 0)}f}"
    if len(plain) <= _LONGEST_PLAIN:
        return plain
    scientific = f"{value:.{min(max(math.floor(math.log10(abs(value))) - place, 0), 16)}e}" if value else "0"
    return min(plain, scientific, key=len)


@dataclass(frozen=True)
class Estimate:
    """``error`` is one standard error of ``value``. Both are floats, or arrays of one shape.

    >>> estimate = sr.Estimate(3.14159, 0.02)
    >>> estimate
    3.14 +/- 0.02
    >>> float(estimate), estimate.error
    (3.14159, 0.02)
    """

    value: Any
    error: Any

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        pair = np.frompyfunc(lambda value, error: f"{rounded(value, error)} +/- {rounded(error, error)}", 2, 1)
        with np.errstate(invalid="ignore"):  # Comparing a NaN sets the flag that NumPy reads after the loop.
            return np.array2string(np.asarray(pair(self.value, self.error)), separator=", ", formatter={"all": str})
