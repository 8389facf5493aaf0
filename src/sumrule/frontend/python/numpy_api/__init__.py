"""NumPy's functions and SciPy's ufuncs as graph builders."""

from sumrule.frontend.python.numpy_api import algebra, arrangement, linalg, numerics
from sumrule.frontend.python.numpy_api.overflow import without_wrapping
from sumrule.frontend.python.numpy_api.table import FUNCTIONS, NotTracedError, build
from sumrule.frontend.python.numpy_api.ufuncs import build_ufunc

__all__ = [
    "FUNCTIONS",
    "NotTracedError",
    "algebra",
    "arrangement",
    "build",
    "build_ufunc",
    "linalg",
    "numerics",
    "without_wrapping",
]
