"""Owen's T function, from SciPy."""

import math
from typing import Any

from sumrule.compiler.foreign import scipy_special
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.math.normal import erf
from sumrule.compiler.native import scalar_op


def _partials(out: Any, h: Any, a: Any) -> tuple[Any, Any]:
    spread = 1.0 + a * a
    in_h = -exp(-0.5 * h * h) * erf(a * h * math.sqrt(0.5)) * (1 / math.sqrt(8 * math.pi))
    return in_h, exp(-0.5 * h * h * spread) / (2 * math.pi * spread)


owens_t = scalar_op(scipy_special("owens_t", 2), _partials, "owens_t")
