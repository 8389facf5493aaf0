"""Linear algebra on graphs. Each function takes stacks of matrices, whose lengths may be known only at run time.

Matrices of up to three rows become scalar formulas. Larger ones run in kernels, which give most of their work to a
matrix product: a kernel too, or for the largest, BLAS. Errors count rows from ``origin``.
"""

from sumrule.compiler.linalg.general import determinant, inverse, log_determinant, solve
from sumrule.compiler.linalg.orthogonal import qr
from sumrule.compiler.linalg.powers import exponential, power
from sumrule.compiler.linalg.spectral import eigh, pseudoinverse, svd
from sumrule.compiler.linalg.symmetric import cholesky, gram, inverse_factored, solve_factored, try_cholesky
from sumrule.compiler.linalg.triangular import solve_triangular

__all__ = [
    "cholesky",
    "determinant",
    "eigh",
    "exponential",
    "gram",
    "inverse",
    "inverse_factored",
    "log_determinant",
    "power",
    "pseudoinverse",
    "qr",
    "solve",
    "solve_factored",
    "solve_triangular",
    "svd",
    "try_cholesky",
]
