"""The two real branches of Lambert's W, the inverse of w exp(w)."""

import math
from typing import Any

from sumrule.compiler.kernel import kernel
from sumrule.compiler.math.elementary import exp, log, log1p
from sumrule.compiler.native import scalar_op
from sumrule.compiler.ops import sqrt


@kernel
def _lambert(x: float, branch: float) -> float:
    """Newton's method on w + log(w / x), from the series at the branch point or the asymptote."""
    if x == 0.0 or x == math.inf:
        return x if branch == 0.0 else -math.inf
    p = sqrt(max(2.0 * (math.e * x + 1.0), 0.0)) * (1.0 if branch == 0.0 else -1.0)
    w = -1.0 + p * (1.0 + p * (-1 / 3 + p * (11 / 72 - p * (43 / 540))))
    if abs(p) < 1e-3:
        return float(w)
    if abs(p) > 0.8:
        w = log1p(x) if branch == 0.0 else log(-x) - log(-log(-x))
    for _ in range(8):
        w -= (w + (log(w / x) if abs(w) < 500.0 else log(abs(w)) - log(abs(x)))) * (w / (1.0 + w))
    return float(w)


def _partials(out: Any, x: Any, branch: Any) -> tuple[Any, None]:
    return 1.0 / (x + exp(out)), None


lambert_w = scalar_op(_lambert, _partials, "lambert_w")  # Of x >= -1 / e, and the branch: 0, or -1 for x <= 0.
