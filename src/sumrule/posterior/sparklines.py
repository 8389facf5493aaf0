"""A histogram in a few characters, for each row of a summary."""

from collections.abc import Mapping

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.posterior.laws import Law
from sumrule.posterior.variables import Variable

BLOCKS, ASCII = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_BINS = 9


def histograms(variable: Variable, law: Law, table: Mapping[str, Array], count: int) -> Array:
    """Of the first ``count`` elements, which are those of the ``law``, as a column that a saved table can hold.

    Each is a number whose digits are its bars' heights, from 1 to 8. An element without spread gets 0.
    """
    q5, median, q95 = (np.ravel(table[key])[:count].astype(float) for key in ("q5", "median", "q95"))
    lower, upper = (np.broadcast_to(limit, variable.shape).flat[:count] for limit in variable.limits)
    with np.errstate(all="ignore"):
        is_count = bool((np.rint([q5, median, q95]) == [q5, median, q95]).all()) and law.outcomes() is not None
        low = np.fmax(q5 - np.fmax(0.7 * (median - q5), is_count), lower)
        high = np.fmin(q95 + np.fmax(0.7 * (q95 - median), is_count), upper)
        step, bins = (high - low) / _BINS, np.full(count, _BINS)
        if is_count:  # Each bin holds equally many whole numbers.
            low, high = np.ceil(low) - 0.5, np.floor(high) + 0.5
            step = np.ceil((high - low) / _BINS)
            bins = np.ceil((high - low) / step)
        is_shown = np.isfinite(step) & (step > 0)
        shares = np.diff(law.cdf(np.where(is_shown, low + step * np.arange(_BINS + 1)[:, None], 0.0)), axis=0)
        is_shown &= (shares > 0).sum(axis=0) > 1
        heights = np.rint(shares / shares.max(axis=0) * (len(BLOCKS) - 1))
    codes = np.zeros(count)
    for k, column in enumerate(heights):
        codes = np.where(k < bins, 10 * codes + column + 1, codes)
    return np.where(is_shown & np.isfinite(codes), codes, 0.0)


def sparkline(code: float) -> str:
    return "".join(BLOCKS[int(digit) - 1] for digit in f"{code:.0f}" if digit in "12345678")
