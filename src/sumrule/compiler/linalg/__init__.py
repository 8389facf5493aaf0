"""Linear algebra on graphs. Each function takes stacks of matrices, whose lengths may be known only at run time.

Matrices of up to three rows become scalar formulas, larger ones run in kernels, and the largest in LAPACK.
"""

from sumrule.compiler.linalg.symmetric import cholesky, gram, try_cholesky
from sumrule.compiler.linalg.triangular import solve_triangular

__all__ = ["cholesky", "gram", "solve_triangular", "try_cholesky"]
