"""Owen's T function, from SciPy."""

import math
from typing import Any

from sumrule.compiler.math.elementary import exp
from sumrule.compiler.math.normal import erf
from sumrule.compiler.ops import Op


def _partials(out: Any, h: Any, a: Any) -> tuple[Any, Any]:
    spread = 1.0 + a * a
    in_h = -exp(-0.5 * h * h) * erf(a * h * math.sqrt(0.5)) * (1 / math.sqrt(8 * math.pi))
    return in_h, exp(-0.5 * h * h * spread) / (2 * math.pi * spread)


def _owens_t_of_array(h: Any, a: Any) -> Any:
    from scipy import special

    return special.owens_t(h, a)


owens_t = Op("owens_t", _owens_t_of_array, _partials, function="owens_t")
