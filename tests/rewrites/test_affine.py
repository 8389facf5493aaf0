import numpy as np
import pytest

from sumrule.compiler import graph, ops
from sumrule.compiler.math.elementary import exp
from sumrule.rewrites.affine import Analysis, Expansion, NotAffineError

RNG = np.random.default_rng(0)
z, m, s = graph.variable("z", [4]), graph.variable("m", [2, 4]), graph.variable("s")
t, v, w = graph.variable("t"), graph.variable("v", [4]), graph.variable("w", [4, 4])
POINT = {x: RNG.normal(size=x.shape) for x in (z, m, s, t, v, w)}
X, PICKS = RNG.normal(size=(5, 4)), np.array([3, 3, 0, 1, 3])

CASES = {
    "sums and multiples": 2 * z - s / 3 + 1 - (-z) * X,
    "unknown coefficients": (t * z + exp(t)) * v / exp(t) * w,
    "gather": (s + t * z + v)[PICKS] * X[:, 0],
    "moves": graph.reshape(graph.transpose(m * v + z), [2, 4]) + graph.broadcast_to(s, [2, 4]),
    "concatenate": graph.concatenate([m + 1, graph.expand_dims(v, 0), graph.expand_dims(t * z, 0)]),
    "overwrite": graph.scatter(z + t, [PICKS], X @ z + 2),
    "add at": graph.scatter(v, [PICKS], s + X @ z, add=True),
    "total": graph.total(m * v + s, 1) + graph.total(m + 1),
    "cumsum": graph.cumsum(t * m + 1),
    "products": X @ (z + z[::-1] + 1) + graph.total(m @ w @ X.T, 0) + (w @ z)[PICKS],
    "stacked products": graph.stack([w, 2 * w]) @ graph.expand_dims(m, -1),
    "known mask": ops.where(X > 0, z * np.where(X > 0, X, np.nan), s + t),
    "unknown mask": ops.where(v > 0, z, m + 3),
}


def value_of(form):
    total = graph.evaluate([form.constant], POINT)[0].ravel().copy()
    for source, entries in form.entries():
        factor = 1.0 if entries.factor is None else graph.evaluate([entries.factor], POINT)[0].ravel()[entries.picks]
        np.add.at(
            total, entries.rows, entries.values * factor * graph.evaluate([source], POINT)[0].flat[entries.columns]
        )
    return total.reshape(form.shape)


@pytest.mark.parametrize("name", CASES)
def test_the_form_has_the_value_of_the_node(name):
    form, (expected,) = Analysis([z, m, s]).of(CASES[name]), graph.evaluate([CASES[name]], POINT)
    np.testing.assert_allclose(value_of(form), expected, atol=1e-12)
    others = [form.constant, *(part.factor for part in form.parts if part.factor is not None)]
    assert not any(node.free & {z, m, s} for node in others)


@pytest.mark.parametrize("name", CASES)
def test_an_expansion_has_only_known_coefficients(name):
    form, (expected,) = Expansion().of(CASES[name]), graph.evaluate([CASES[name]], POINT)
    np.testing.assert_allclose(value_of(form), expected, atol=1e-12)
    assert not form.constant.free
    assert all(part.factor is None for part in form.parts)


def test_a_number_times_a_long_array_expands_to_short_sources():
    assert [part.source.size for part in Expansion().of(t * (z[PICKS] + X[:, 0])).parts] == [4, 1]


@pytest.mark.parametrize(
    ("node", "culprit"), [(exp(z) + s, z), (z * s, s), (z / s, s), (ops.where(s > 0, z, 0), s), (graph.largest(z), z)]
)
def test_what_is_not_affine_names_the_variable_to_drop(node, culprit):
    with pytest.raises(NotAffineError) as raised:
        Analysis([z, s]).of(node)
    assert raised.value.culprits == {culprit}


def test_a_design_matrix_is_not_copied():
    design = graph.data("X", X)
    (part,) = Analysis([z]).of(design @ z).parts
    assert np.shares_memory(part.values, design.value)


def test_doublings_stay_small():
    node = z
    for _ in range(50):
        node = node + node
    assert len(Analysis([z]).of(node).parts) == 1


def test_a_matrix_times_a_stack_of_numbers_takes_the_room_of_the_matrix():
    numbers, matrix = [graph.variable("b") for _ in range(30)], np.arange(1200.0).reshape(40, 30)
    form = Analysis(numbers).of(graph.matmul(matrix, graph.stack(numbers)))
    assert np.array_equal(np.concatenate([part.values for part in form.parts], 1), matrix)
