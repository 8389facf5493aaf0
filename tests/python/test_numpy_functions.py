"""Each expression is traced on unknowns, and on data, and must give what NumPy gives."""

import numpy as np
import pytest
from scipy import linalg, special

import sumrule as sr
from sumrule.compiler import graph, native
from sumrule.frontend.python.numpy_api.ufuncs import UFUNCS
from sumrule.frontend.python.tracer import Traced

rng = np.random.default_rng(1)
ARRAYS = {
    "s": np.array(0.7),
    "v": rng.normal(size=4),
    "w": rng.uniform(0.1, 0.9, size=4),
    "m": rng.normal(size=(3, 4)),
    "t": rng.normal(size=(2, 3, 4)),
    "a": rng.normal(size=(4, 4)),
    "c": np.cov(rng.normal(size=(4, 9))),
    "k": np.array([2, 0, -3, 3]),
}

EXPRESSIONS = """
s + v - 2 * w / m ; -v ; +v ; abs(v) ; w**v ; 2**v ; k**2 ; v % w ; k % 3 ; k % -3 ; v // w ; k // 2 ; divmod(v, w)
v < w ; v >= 0 ; k == 2 ; k != 2 ; (v > 0) & (w > 0.5) ; (v > 0) | ~(w > 0.5) ; (v > 0) ^ (k > 0) ; k & 6 ; ~k
m @ v ; v @ a ; t @ a ; np.ones(3) @ m ; [1, 2, 3, 4] * v ; np.float64(2) * v ; round(s) ; round(s, 1) ; sum(v)
v[1] ; v[-1] ; v[k] ; v[::-1] ; m[1:, ::2] ; t[..., None, 0] ; t[[0, 1], :, [1, 2]] ; m[:, k] ; v[np.arange(4) > 1]
m.T ; t.mT ; t.transpose(1, 0, 2) ; t.transpose((1, 0, 2)) ; m.reshape(2, -1) ; m.reshape((6, 2), order="F")
m.flatten() ; m.ravel() ; m.sum(0) ; m.mean(axis=1, keepdims=True) ; m.std(ddof=1) ; m.max() ; v.astype(int) ; m.dot(v)
list(m) ; len(m) ; m.shape ; m.size ; np.shape(m) ; np.ndim(m) ; np.size(m, 1) ; v.copy() ; np.real(v)
np.sum(t, (0, 2)) ; np.sum(v > 0) ; np.prod(m, 1) ; np.min(m, 0) ; np.var(t, 1, ddof=1) ; np.ptp(m, 1)
np.any(m > 1, 0) ; np.all(m > -1, 1) ; np.count_nonzero(k) ; np.average(m, 1, w) ; np.average(m, 0, w[:3])
np.average(v) ; np.cumsum(m) ; np.cumsum(m, 0) ; np.cumprod(m, 1) ; np.cumprod(k) ; np.cumprod(v[:0])
np.diff(m) ; np.diff(m, 2, 0) ; np.diff(m, prepend=0, append=m[:, :2]) ; np.trapezoid(m, w)
np.trapezoid(m, dx=s, axis=0)
np.clip(v, -0.5, w) ; np.clip(v, None, 0) ; v.clip(min=0) ; np.round(v, 1) ; np.sinc(v * k)
np.argmax(m) ; np.argmin(m, 0) ; np.sort(m) ; np.sort(m, None) ; np.argsort(m, 0) ; np.median(m, 1) ; np.median(m)
np.quantile(m, [0.1, 1], 0) ; np.searchsorted(np.sort(v), m) ; np.searchsorted([0, 2], k, side="right")
np.interp(m, np.sort(v), w) ; np.interp(v, [0.0], [2.0]) ; np.polyval(v, m) ; np.polyval([1, s], v)
np.linspace(s, v, 5)
np.convolve(v, w[:3]) ; np.convolve(v[:2], w, "same") ; np.convolve(v, w[:3], "valid")
np.bincount([0, 2, 2, 1], v, 5)
np.where(v > 0, m, 0) ; np.where(k, 1, w) ; np.select([v > 0.5, v > 0], [w, 2], -1) ; np.choose(k % 2, [v, s])
np.take(m, k) ; np.take(m, k, 1) ; np.take_along_axis(m, np.argsort(m), 1) ; np.repeat(m, 2)
np.repeat(m, [1, 0, 2], 0)
np.tile(v, (2, 2)) ; np.roll(m, 1) ; np.roll(m, -1, 1) ; np.flip(t) ; np.flip(t, 1) ; np.flipud(m) ; np.fliplr(m)
np.delete(m, 1, 0) ; np.insert(v, 0, s) ; np.insert(m, 1, 0.0, 1) ; np.append(m, s) ; np.append(m, a, 0)
np.pad(m, 1) ; np.pad(v, (0, 2), constant_values=s) ; np.pad(v, 2, "edge") ; np.split(m, 2, 1) ; np.array_split(v, 3)
np.concatenate([v, [1, s]]) ; np.concatenate((m, a), None) ; np.stack([v, w], -1) ; np.stack(m) ; np.unstack(m, axis=1)
np.hstack([s, v]) ; np.hstack([m, m]) ; np.vstack([v, m]) ; np.column_stack([v, a, np.ones(4)])
np.squeeze(m[:1]) ; np.expand_dims(v, (0, 2)) ; np.atleast_1d(s) ; np.atleast_2d(v) ; np.swapaxes(t, 0, -1)
np.moveaxis(t, 0, 2) ; np.transpose(t) ; np.matrix_transpose(t) ; np.broadcast_to(v, (2, 4)) ; np.broadcast_arrays(s, v)
np.zeros_like(m) ; np.ones_like(k) ; np.full_like(v, s) ; np.full_like(k, 2.5, float)
np.diag(v) ; np.diag(v, -1) ; np.diag(m, 1) ; np.diagonal(t, 0, 0, 2) ; np.tril(m) ; np.triu(t, 1) ; np.trace(t, 1)
np.dot(s, v) ; np.dot(v, w) ; np.dot(t, a) ; np.dot(m, t.mT) ; np.inner(m, a) ; np.vdot(m, m) ; np.outer(v, m)
np.tensordot(t, m) ; np.tensordot(t, m, (1, 0)) ; np.tensordot(v, w, 0) ; np.kron(m, a) ; np.kron(v, m)
np.cross(m.T, v[:3]) ; np.vecdot(m, v)
np.einsum("ij,j->i", m, v) ; np.einsum("ij,j", m, v) ; np.einsum("ii", a) ; np.einsum("ii->i", a) ; np.einsum("ji", m)
np.einsum("...j,jk,k->...", t, a, w) ; np.einsum("bij,ij->bi", t, m) ; np.einsum("...i,...i", t, m[:1])
np.einsum("i,j,->ji", v, w, s) ; np.einsum("bij,bkj->kib", t, t, optimize=True)
np.add.reduce(m) ; np.logaddexp.reduce(t, -1) ; np.maximum.accumulate(m, 1) ; np.logaddexp.accumulate(v)
np.percentile(v, 30) ; np.cumulative_sum(m, axis=1, include_initial=True) ; np.isin(k, [0, 3])
np.subtract.outer(v, m) ; np.add.accumulate(m)
np.linalg.norm(m) ; np.linalg.norm(m, axis=1, keepdims=True) ; np.linalg.norm(v, 1) ; np.linalg.norm(v, np.inf)
np.linalg.norm(v, 3) ; np.linalg.matrix_power(a, 5) ; np.linalg.matrix_power(a, 0) ; np.linalg.multi_dot([m, a, v])
np.linalg.cholesky(c, upper=True) ; np.linalg.solve(a, v) ; np.linalg.matrix_power(a, -2) ; np.linalg.det(a)
np.linalg.slogdet(a).logabsdet ; np.linalg.eigh(c).eigenvectors ; np.linalg.eigvalsh(a, 'U') ; np.linalg.inv(a)
np.linalg.qr(m.T).Q ; np.linalg.qr(m, 'r') ; np.linalg.svd(a).Vh ; np.linalg.svdvals(m) ; np.linalg.pinv(m)
np.linalg.trace(t) ; np.linalg.diagonal(t) ; np.linalg.matrix_transpose(t)
"""
LINES = EXPRESSIONS.strip().splitlines()
LINES += ["np.matvec(t, v) ; np.vecmat(v, a)"] if hasattr(np, "matvec") else []  # From NumPy 2.2.
CASES = [case.strip() for line in LINES for case in line.split(";")]


def run(function, as_unknowns):
    """What ``function`` gives on traced arrays, as a flat list of NumPy arrays."""
    types = {name: graph.constant(values).type for name, values in ARRAYS.items()}
    nodes = {
        name: graph.variable(name, values.shape, types[name]) if as_unknowns else graph.data(name, values)
        for name, values in ARRAYS.items()
    }
    results = parts(function({name: Traced(node) for name, node in nodes.items()}))
    return graph.evaluate([graph.as_node(part) for part in results], {nodes[name]: ARRAYS[name] for name in ARRAYS})


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def check(function, as_unknowns=True, same_type=True):
    with np.errstate(all="ignore"):
        expected = parts(function({name: values.copy()[()] for name, values in ARRAYS.items()}))
    for result, truth in zip(run(function, as_unknowns), expected, strict=True):
        assert result.shape == np.shape(truth)
        assert not same_type or result.dtype.kind == np.asarray(truth).dtype.kind
        np.testing.assert_allclose(result, truth, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("as_unknowns", [True, False], ids=["unknowns", "data"])
@pytest.mark.parametrize("expression", CASES)
def test_expression(expression, as_unknowns):
    check(lambda arrays: eval(expression, {"np": np}, arrays), as_unknowns)


@pytest.mark.parametrize("line", LINES)
def test_compiled_values_and_gradients(line):
    """One density a line of expressions: a weighted sum of all that they give."""
    floats = {name: values for name, values in ARRAYS.items() if name != "k"}
    point = np.concatenate([values.ravel() for values in floats.values()])

    def weighted(q):
        pieces = np.split(q, np.cumsum([values.size for values in floats.values()])[:-1])
        arrays = {name: piece.reshape(floats[name].shape)[()] for name, piece in zip(floats, pieces, strict=True)}
        arrays |= {"k": ARRAYS["k"], "c": (arrays["c"] + arrays["c"].T) / 2}
        arrays = {name: sr.array(x) if isinstance(q, Traced) else x for name, x in arrays.items()}
        results = [part for case in line.split(";") for part in parts(eval(case.strip(), {"np": np}, arrays))]
        return sum(np.sum(np.ravel(x) * np.cos(np.arange(np.size(x)) + k)) for k, x in enumerate(results))

    q = graph.variable("q", point.shape)
    value, gradient = native.compile_density(q, weighted(Traced(q)))(point)
    assert value == pytest.approx(weighted(point), rel=1e-10)
    for direction in np.random.default_rng(2).normal(size=(2, len(point))):
        slope = (weighted(point + 1e-6 * direction) - weighted(point - 1e-6 * direction)) / 2e-6
        assert gradient @ direction == pytest.approx(slope, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("name", [name for name in UFUNCS if "mat" not in name and "vec" not in name])
def test_ufunc(name):
    ufunc = getattr(np, name, None)
    ufunc = ufunc if isinstance(ufunc, np.ufunc) else getattr(special, name)
    assert ufunc.__name__ == name
    choices = {"bit": ["kk"], "inv": ["k"], "bet": ["ww"], "rec": "v", "psi": "v"}.get(name[:3], ["vw", "wv", "kw"])
    for names in choices:
        check(lambda arrays, names=names: ufunc(*(arrays[key] for key in names[: ufunc.nin])), same_type=False)


@pytest.mark.parametrize(
    "statements",
    [
        "v[1] = s; out = v",
        "m[:, k % 4] = 0; m[0] = w; out = m",
        "m[0][1] = s; m.T[2] *= 2; out = m",
        "row = m[1]; m += 1; out = row",
        "picked = m[[1]]; m += 1; out = picked",
        "alias = v; v *= w; out = alias",
        "first = v[0]; first += 1; out = v",
        "m[1:] -= v; m.reshape(-1)[5] = s; out = m",
        "v[v > 0] = s; out = v",
        "out = np.zeros(4); out += v",
        "out = 0; out += v; out += w; out = [out, v]",
        "np.add.at(v, [0, 0, 1], w[:3]); out = v",
        "np.exp(v, out=w); out = w",
        "np.fill_diagonal(m, s); out = m",
        "m.sort(); v.fill(s); out = [m, v]",
    ],
)
@pytest.mark.parametrize("as_unknowns", [True, False], ids=["unknowns", "data"])
def test_assignment(statements, as_unknowns):
    def function(arrays):
        exec(statements, {"np": np}, arrays)
        return arrays["out"]

    check(function, as_unknowns)


@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_stand_ins_for_scipy(name):
    expected = getattr(special, name)(ARRAYS["m"], axis=0)
    np.testing.assert_allclose(run(lambda arrays: getattr(sr, name)(arrays["m"], axis=0), True)[0], expected)
    np.testing.assert_allclose(getattr(sr, name)(ARRAYS["m"], axis=0), expected)


def test_stand_ins_for_scipy_linalg():
    def both(module, arrays):
        return module.solve_triangular(module.expm(arrays["a"]), arrays["v"])

    np.testing.assert_allclose(run(lambda arrays: both(sr, arrays), True)[0], both(linalg, ARRAYS))
    np.testing.assert_allclose(both(sr, ARRAYS), both(linalg, ARRAYS))


@pytest.mark.parametrize(
    "expression",
    [
        "np.unique(k, return_counts=True)",
        "np.nanmean(m, 0)",
        "np.sum(v, where=v > 0)",
        "np.where(v > 0)",
        "np.nanpercentile(v, 30)",
        "special.logsumexp(m, 1)",
        "special.jv(1, v)",
        "np.array([s, v[0]])",
        "np.asarray(m)",
        "np.arange(10)[k]",
        "np.zeros(k.max() + 1)",
        "np.full(2, s)",
        "[int(s), float(s), bool(s), len(set(k)), 3 in k]",
        "[[5, 6, 7][k[0]], {2: 1}[k[0]], len(range(k[0])), len(f'{s:.3f}')]",
        "v.tolist()",
        "np.where(v > 0, 'a', 'b') == 'a'",
        "np.put(a, 1, 0) or a",
        "[v is None, any(v == None)]",
    ],
)
def test_data_serves_as_plain_values(expression):
    check(lambda arrays: eval(expression, {"np": np, "special": special}, arrays), as_unknowns=False)
