"""A histogram in a few characters, for each row of a summary."""

from collections.abc import Mapping

import numpy as np

from sumrule.compiler.graph import Array
from sumrule.posterior.laws import Law
from sumrule.posterior.variables import Variable

BLOCKS, ASCII = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_BINS = 9


def sparklines(variable: Variable, law: Law, table: Mapping[str, Array], count: int) -> list[str]:
    """Of the first ``count`` elements, which are those of the ``law``. One that has no spread gets none."""
    q5, median, q95, sd = (np.ravel(table[key])[:count].astype(float) for key in ("q5", "median", "q95", "sd"))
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
        is_shown = np.isfinite(step) & (step > 0) & (sd != 0)
        shares = np.diff(law.cdf(np.where(is_shown, low + step * np.arange(_BINS + 1)[:, None], 0.0)), axis=0)
        heights = np.rint(shares / shares.max(axis=0) * (len(BLOCKS) - 1)).T
    return [
        "".join(BLOCKS[int(height)] for height in row[: int(n)]) if shown and np.isfinite(row).all() else ""
        for row, n, shown in zip(heights, bins, is_shown, strict=True)
    ]
