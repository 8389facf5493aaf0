"""Sums laid out as tables, and packed products with data, against NumPy and differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sumrule.compiler import graph, native
from sumrule.compiler.graph.transform import checked_once
from sumrule.compiler.llvm.target import lane_width
from sumrule.compiler.lowering import fusion
from sumrule.compiler.lowering.gathers import gathered_late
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


def count_of(kind, total):
    return sum(node.kind is kind and bool(node.free) and node.size > 200 for node in graph.walk([total]))


def test_nested_effects_are_gathered_once_and_their_logarithms_taken_once_a_group():
    q, crossed = graph.variable("q", (50,)), DESIGNS["crossed"][0]
    by_group = graph.data("x", RNG.normal(size=30)[GROUP])
    effect = q[0] + q[1:7][GROUP // 5] + q[7:14][crossed] + q[14:45][GROUP] * by_group + RNG.normal(size=900)
    total = graph.total(softplus(effect) * log(1.5 + q[14:45][GROUP // 2]))
    faster = gathered_late(total)
    assert (count_of(graph.Kind.GATHER, total), count_of(graph.Kind.GATHER, faster)) == (4, 3)
    assert not any(graph.is_op(node, log) and node.size == 900 for node in graph.walk([faster]))
    assert_compiles_right(q, total)


def test_an_element_that_is_never_gathered_may_lie_outside_the_domain():
    q = graph.variable("q", (31,))
    point = np.append(np.full(30, 2.0), -1.0)
    value, gradient = native.compile_density(q, graph.total(log(q[GROUP])))(point)
    assert value == pytest.approx(900 * np.log(2))
    assert_allclose(gradient, np.bincount(GROUP, minlength=31) / 2)


def test_checks_that_differ_only_in_their_words_share_what_follows():
    q = graph.variable("q", (300,))
    first, second = (softplus(constraints.positive.require(q, name, "x")) for name in ("One", "Another"))
    total = graph.total(first * second)
    assert count_of(graph.Kind.REQUIRE, checked_once([total])[0]) == 1
    assert "One" in str(native.compile_density(q, total).broken_rule(-np.ones(300)))


@pytest.mark.parametrize(("width", "classes"), [(1, 3), (2, 8), (4, 3), (4, 6), (8, 5)])
def test_short_rows_are_worked_on_without_storing_them(width, classes):
    count = 103
    q, chosen = graph.variable("q", (count + classes - 1,)), RNG.integers(0, classes, count)
    steps = graph.concatenate([np.zeros((count, 1)), q[:count, None] - q[count:]], 1)
    weights = softplus(graph.cumsum(steps))
    shares = weights / graph.total(weights, 1, keepdims=True)
    total = graph.total(log(graph.take_along_last(shares, chosen)) + graph.largest(weights[:, 1:], 1))
    order = graph.walk([total], lambda node: bool(node.free))
    assert all(node.size < count for node in fusion.plan([node for node in order if node is not q], [total]).stored)
    with lane_width(width):
        assert_compiles_right(q, total)


def test_a_check_runs_on_the_elements_of_a_row_that_are_not_chosen():
    q = graph.variable("q", (60,))
    checked = constraints.positive.require(graph.reshape(q, [20, 3]), "It", "x")
    density, point = native.compile_density(q, graph.total(log(checked[:, 0]))), np.ones(60)
    point[-1] = -1
    assert density(point)[0] == -np.inf and "x[19, 2]" in str(density.broken_rule(point))
