"""Compiled graphs against NumPy for values, and against differences of NumPy's values for gradients."""

import numpy as np
import pytest

from sumrule.compiler import graph as g
from sumrule.compiler import ops
from sumrule.compiler.graph.payloads import NORMAL
from sumrule.compiler.graph.rows import RowEvaluator
from sumrule.compiler.llvm.target import WIDTHS, lane_width
from sumrule.compiler.math import elementary as fn
from sumrule.compiler.math.gamma import lgamma
from sumrule.compiler.native import compile_density, compile_function, evaluate_rows
from sumrule.compiler.rules import Rule

RNG = np.random.default_rng(0)
X, WIDE = RNG.normal(size=(75, 6)), RNG.normal(size=(9, 40))
GROUP, SORTED = RNG.integers(0, 7, 75), np.repeat(np.arange(3), 25)


def recurrence(q, shape):
    step, carry = g.step_variable(9), g.variable("carry", shape)
    following = fn.tanh(carry * q[0] + fn.exp(q[step + 1]) * g.total(carry)) + q[11]
    (last,), rows = g.scan_rows(9, step, [carry], [g.reshape(q[: carry.size], shape)], [following])
    return g.total(last) + g.total(g.vectorize([carry * following], rows, 9)[0])


def nested_recurrence(q):
    row = g.variable("row", (12,))
    return g.vectorize([recurrence(row, (2,))], {row: g.reshape(q[:36], (3, 12))}, 3)[0]


def lagged(q):
    step, last, before = g.step_variable(10), g.variable("last"), g.variable("before")
    return g.scan(10, step, [last, before], [q[20], 0.0], [q[step] ** 2, last * q[21]])[1]


CASES = {
    "scalars": lambda q: fn.exp(q[0]) * q[1] / (2 + fn.sin(q[2])) - abs(q[3]),
    "logistic": lambda q: fn.softplus(X @ q[:6] + q[6]),
    "wide product": lambda q: fn.expit(WIDE @ q),
    "product from the left": lambda q: fn.tanh(q[:9] @ WIDE),
    "groups": lambda q: (q[:7] * fn.exp(q[8]))[GROUP] ** 2 * X[:, 0],
    "sorted groups": lambda q: fn.log1p((q[:9] ** 2)[SORTED]) * X[:, 1],
    "few groups": lambda q: q[:3][SORTED] ** 3 * X[:, 1],
    "rows of groups": lambda q: g.total(g.reshape(q[:21], (7, 3))[GROUP] * X[:, :3], axis=1) ** 2,
    "outer": lambda q: fn.cos(q[:11, None] * q[None, 11:18]),
    "matrices": lambda q: fn.tanh(g.reshape(q[:20], (4, 5)) @ g.reshape(q[5:], (5, 7))),
    "stacked matrices": lambda q: (g.reshape(q[:36], (6, 2, 3)) @ g.reshape(q[4:10], (3, 2))) ** 2,
    "transposed": lambda q: g.reshape(g.transpose(g.reshape(q[:35], (5, 7))), (35,)) * q[5:],
    "mixture": lambda q: g.logsumexp(-((X[:, :1] - q[:3]) ** 2) + g.log_softmax(q[3:6]), axis=1),
    "wide mixture": lambda q: g.logsumexp(-((X[:, :1] - q[:7]) ** 2), axis=1),
    "stored mixture": lambda q: fn.exp(g.logsumexp(X * q[:6], axis=1))[::2] * q[:38],
    "pair": lambda q: g.logsumexp(g.reshape(q, (20, 2)), axis=1),
    "extremes": lambda q: g.largest(q) * g.smallest(g.reshape(q, (5, 8)), axis=0) + g.product(q[:6]),
    "sum of a sum": lambda q: fn.log(g.total(fn.exp(q))) * g.total(q**2),
    "joined": lambda q: g.concatenate([q[:5] ** 2, [1.0, 2.0], g.stack([q[7], q[8] * q[9]])]) * q[10:19],
    "assigned": lambda q: g.assign(q**2, [3, 9, 3, 12, 1], q[20:25] ** 3) * q,
    "assigned slice": lambda q: g.assign(q**2, slice(3, 30, 2), q[20:34] ** 3) * q,
    "added": lambda q: g.assign(q[:7], GROUP[:40], q**2, add=True) ** 2,
    "cumulative": lambda q: g.cumsum(g.reshape(q, (5, 8)), axis=0) ** 2,
    "branch not taken": lambda q: ops.where(q > 0, ops.sqrt(q), 1.0) + ops.where(q[0] > 9, fn.log(q[0] - 9), 0.0),
    "stored branch": lambda q: ops.where(q[GROUP] > 0, ops.sqrt(q)[GROUP], 1.0),
    "index from unknowns": lambda q: q[g.cast(abs(q) * 3, ops.INT)] * q,
    "special": lambda q: lgamma(fn.exp(2 * q)) + fn.power(q**2, q) + fn.expm1(q) + fn.log1mexp(-abs(q)),
    "scalar recurrence": lambda q: recurrence(q, ()),
    "small recurrence": lambda q: recurrence(q, (3,)),
    "large recurrence": lambda q: recurrence(q, (11,)),
    "mapped recurrence": nested_recurrence,
    "lagged": lagged,
    "empty": lambda q: g.total(fn.exp(q[:0])) + q[1],
}


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name, width):
    q, point = g.variable("q", (40,)), np.random.default_rng(1).normal(size=40)
    terms = CASES[name](q)
    with lane_width(width):
        value, gradient = compile_density(q, g.grand_total([terms]))(point)
    moved = point + 1e-6 * np.concatenate([np.zeros((1, 40)), np.eye(40), -np.eye(40)])
    sums = np.array([g.evaluate([terms], {q: row})[0].sum() for row in moved])
    assert value == pytest.approx(sums[0], rel=1e-12)
    assert gradient == pytest.approx((sums[1:41] - sums[41:]) / 2e-6, rel=1e-5, abs=1e-8 * (1 + abs(value)))


@pytest.mark.parametrize("name", CASES)
def test_mapping_over_rows_equals_a_loop(name):
    q, points = g.variable("q", (40,)), np.random.default_rng(2).normal(size=(5, 40))
    terms, stacked = CASES[name](q), g.variable("stacked", (5, 40))
    expected = np.stack([g.evaluate([terms], {q: point})[0] for point in points])
    assert evaluate_rows([terms], {q: points})[0] == pytest.approx(expected, rel=1e-10)
    mapped = compile_function([stacked], g.vectorize([terms], {q: stacked}, 5))
    assert mapped(points)[0] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("most", [1, 9 * 75 * 7, 10**6])
def test_rows_in_numpy_leave_their_inputs_alone_and_mask_what_is_rejected(most):
    q, points = g.variable("q", (40,)), np.random.default_rng(3).normal(size=(20, 40))
    checked = g.require(q, q[:2, None] < 1, Rule(lambda index, details: ValueError()))[0]
    shared, place = fn.exp(checked), g.cast(abs(q[:3]), ops.INT)
    outputs = [g.reshape(shared, (5, 8)), -shared, g.assign(q * 2.0, place, q[3:6], add=True), q]
    outputs += [CASES[name](q) for name in ("wide mixture", "matrices", "cumulative", "index from unknowns")]
    is_rejected, copy = (points[:, :2] >= 1).any(axis=1), points.copy()
    found = RowEvaluator(outputs, [q], rejected=-7.0)([points], most)
    assert is_rejected.any() and (points == copy).all() and all((x[is_rejected] == -7).all() for x in found)
    for row in np.flatnonzero(~is_rejected):
        for x, expected in zip(found, g.evaluate(outputs, {q: points[row]}), strict=True):
            assert x[row] == pytest.approx(expected, rel=1e-12)


def test_rows_on_threads_are_the_same_on_any_number_of_cores(monkeypatch):
    x, stream = g.variable("x", (500,)), g.variable("stream")
    noisy = compile_function([x, stream], [fn.exp(x), g.random(NORMAL, g.broadcast_to(stream, (500,)))])
    rows, results = RNG.normal(size=(4001, 500)), []
    for cores in (1, 3):
        monkeypatch.setattr("sumrule.threads.usable_cores", lambda cores=cores: cores)
        results.append(noisy.rows(len(rows), [rows, 0.0], np.random.default_rng(1)))
    np.testing.assert_allclose(results[0][0], np.exp(rows), rtol=1e-14)
    assert np.array_equal(results[0][1], results[1][1]) and len(np.unique(results[0][1][:, 0])) == len(rows)


def test_the_root_of_an_underflow_has_a_finite_gradient():
    q = g.variable("q", (1,))
    value, gradient = compile_density(q, ops.sqrt(fn.exp(q[0])) + q[0])([-800.0])
    assert (value, gradient[0]) == (-800.0, 1.0)


@pytest.mark.filterwarnings("error")
def test_a_conversion_keeps_an_axis_of_one_element():
    for value, type in [([4], ops.FLOAT), ([4.0], ops.INT)]:
        assert g.cast(g.data("x", value), type).value.tolist() == [4]
