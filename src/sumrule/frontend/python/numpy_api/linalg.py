"""NumPy's decompositions, and what stands on them."""

import numpy as np

from sumrule.compiler import graph, linalg
from sumrule.compiler.graph import Node
from sumrule.frontend.python.numpy_api.table import traces


@traces(np.linalg.cholesky)
def _cholesky(a: Node, upper: bool = False) -> Node:
    factor = linalg.cholesky(a)
    return graph.matrix_transpose(factor) if upper else factor
