"""Sums of hypergeometric terms, which are the tails of the beta-binomial distribution and its kin."""

import math
from typing import Any

from sumrule.compiler.kernel import kernel
from sumrule.compiler.math.elementary import log1p
from sumrule.compiler.native import scalar_op
from sumrule.compiler.ops import Op

_MOST_TERMS = 10**8


@kernel
def _series(p: float, q: float, r: float, s: float, start: float, count: float, want: float) -> float:
    """The log of the sum if ``want`` is 0, and otherwise its derivative in that argument, counted from 1."""
    step = 1.0 if count > 0.0 else -1.0
    offset = p if want == 1.0 else q if want == 2.0 else r if want == 3.0 else s
    negligible = 1e-30 * min(1.0, abs(r), abs(s))  # A small r or s makes the term at k = 0 leap.
    term, term_slope, total, slope = 1.0, 0.0, 0.0, 0.0
    for index in range(_MOST_TERMS):
        if not (index < abs(count) and term > negligible * total):
            return float(log1p(total)) if want == 0.0 else slope / (1.0 + total)
        k = start + step * index
        term *= (k + p) / (k + r) * ((k + q) / (k + s))
        term_slope += (1.0 if want <= 2.0 else -1.0) / (k + offset)
        total += term
        slope += term * term_slope
    return math.nan


def _partials(out: Any, *args: Any) -> tuple[Any, ...]:
    return *(_series_op(*args[:-1], want) for want in (1.0, 2.0, 3.0, 4.0)), None, None, None


_series_op: Op = scalar_op(_series, _partials, "hypergeometric_series")


def log_series(above: tuple[Any, Any], below: tuple[Any, Any], start: Any, count: Any) -> Any:
    """log(1 + t_1 + ... + t_|count|), where each term is the last times (k + p) (k + q) / ((k + r) (k + s)).

    ``above`` is (p, q) and ``below`` is (r, s). From ``start``, k steps by 1 in the direction of ``count``.
    The terms must be positive. The sum ends early when they no longer matter, and is NaN if 10^8 are too few.
    """
    return _series_op(*above, *below, start, count, 0.0)
