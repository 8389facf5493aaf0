"""Sums laid out as tables, and packed products with data, against NumPy and differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sumrule.compiler import graph, native
from sumrule.compiler.llvm.target import lane_width
from sumrule.compiler.lowering.tables import tabulated
from sumrule.compiler.math.elementary import log, softplus
from sumrule.distributions import constraints

RNG = np.random.default_rng(0)
ITEM, PERSON = (index.ravel() for index in np.indices((7, 130)))
ANSWERED = RNG.permutation(len(ITEM))[:800]
GROUP = RNG.integers(0, 30, 900)
DESIGNS = {
    "grid": (ITEM, PERSON),
    "grid with gaps": (ITEM[ANSWERED], PERSON[ANSWERED]),
    "nested": (GROUP // 5, GROUP),
    "crossed": (RNG.integers(0, 7, 900), GROUP),
}


def assert_compiles_right(q, total):
    point = RNG.uniform(-1, 1, q.size)
    value, gradient = native.compile_density(q, total)(point)
    steps = 1e-5 * np.eye(q.size)
    (heights,) = native.evaluate_rows([total], {q: np.vstack([point, point + steps, point - steps])})
    assert value == pytest.approx(heights[0], rel=1e-12)
    assert_allclose(gradient, np.subtract(*heights[1:].reshape(2, -1)) / 2e-5, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("width", [1, 4, 8])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_table_has_the_same_sum(design, width):
    few, many = DESIGNS[design]
    q, x = graph.variable("q", (140,)), RNG.normal(size=(len(few), 3))
    effect = q[few] * q[7:137][many] + graph.data("x", x) @ q[137:] + x[:, 0]
    total = graph.total(-softplus(effect) if design.startswith("grid") else effect * effect)
    assert tabulated(total) is not total
    with lane_width(width):
        assert_compiles_right(q, total)


def test_an_empty_cell_breaks_no_rule_and_a_broken_rule_names_its_row():
    kept = (ITEM > 0) | (PERSON > 0)
    q = graph.variable("q", (137,))
    total = graph.total(log(constraints.positive.require(q[ITEM[kept]] + q[7:][PERSON[kept]], "It", "x")))
    assert tabulated(total) is not total
    density, point = native.compile_density(q, total), np.full(137, 2.0)
    point[[0, 7]] = -1  # Only the empty cell adds these two.
    value, gradient = density(point)
    assert value == pytest.approx(graph.evaluate([total], {q: point})[0]) and np.isfinite(gradient).all()
    point[7 + 5] = 0.5
    assert density(point)[0] == -np.inf and "x[4]" in str(density.broken_rule(point))


@pytest.mark.parametrize("shape", [(12, 12), (45, 33), (13, 70), (300, 17)])
def test_data_times_a_vector(shape):
    q, matrix = graph.variable("q", (shape[1],)), graph.data("x", RNG.normal(size=shape))
    assert_compiles_right(q, graph.total(softplus(matrix @ q)) + graph.total(softplus(q @ graph.transpose(matrix))))


def test_padding_makes_no_nan_of_an_infinity():
    q = graph.variable("q", (13,))
    density = native.compile_density(q, graph.total(softplus(graph.data("x", RNG.uniform(1, 2, (12, 13))) @ q)))
    assert density([*np.zeros(12), -np.inf])[0] == 0
