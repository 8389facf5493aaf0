"""Stand-ins for the parts of ``scipy.linalg`` that NumPy lacks. SciPy's own functions cannot take unknowns."""

from typing import Any

from sumrule.compiler import linalg
from sumrule.frontend.python.tracer import like


def expm(a: Any) -> Any:
    """The exponential of a square matrix, or of each in a stack.

    >>> expm([[0.0, 2.0], [0.0, 0.0]])
    array([[1., 2.],
           [0., 1.]])
    """
    return like(linalg.exponential(a), a)


def solve_triangular(a: Any, b: Any, *, lower: bool = False) -> Any:
    """The x for which ``a @ x`` is ``b``. As in SciPy, the upper triangle of ``a`` is read unless ``lower`` is set.

    >>> np.asarray(sr.solve_triangular([[2.0, 0.0], [1.0, 1.0]], [2.0, 3.0], lower=True)).tolist()
    [1.0, 2.0]
    """
    return like(linalg.solve_triangular(a, b, bool(lower)), a, b)
