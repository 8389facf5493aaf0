import numpy as np
import pytest

from sumrule.compiler import graph, linalg, native


@pytest.mark.parametrize("size", [12, 40, 120])
def test_the_cost_of_a_library_call_follows_its_arguments(size):
    q = graph.variable("q", [size])
    root = linalg.cholesky(np.eye(size) + graph.expand_dims(q, 1) * q)
    cost = native.compile_density(q, graph.grand_total([root])).cost
    assert size**3 / 8 < cost < size**3 + 100 * size**2
