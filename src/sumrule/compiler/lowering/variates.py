"""Random numbers in kernels. NumPy's generators serve short arrays and hard families, with a call for each number.

A long array of normal or uniform numbers takes one key from NumPy's generator, and its bits are hashes of a counter
(SplitMix64: Steele, Lea and Flood 2014). These loops use no lanes: AVX2 has no 64-bit product, so they would be slower.
"""

import functools
import math
from typing import Any

import numpy as np

from sumrule.compiler import ops
from sumrule.compiler.foreign import numpy_function, numpy_variate
from sumrule.compiler.graph.payloads import NORMAL, UNIFORM, Variate
from sumrule.compiler.kernel import Context, Floats, kernel
from sumrule.compiler.kernel.records import fields
from sumrule.compiler.lowering.views import Stored, View, indices
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.ops import FLOAT, INT

_STEP, _FIRST, _SECOND = (x - 2**64 for x in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_FEWEST = 16  # Elements that repay a key and a call.
_LAYERS = 1024
_TAIL = 4.038849846109505  # Where it must start for so many layers of equal area to end at the density's peak.

_key = numpy_function("random_positive_int64", (), INT)
_uniform = numpy_function("random_standard_uniform", (), FLOAT)
_normal = numpy_function("random_standard_normal", (), FLOAT)
_exponential = numpy_function("random_standard_exponential", (), FLOAT)


def fill(result: Stored, variate: Variate, parameters: tuple[View, ...]) -> None:
    """Independent draws in every element of a new array."""
    builder, count = result.builder, math.prod(result.shape)
    generator = builder.load(builder.context(), *fields(Context)["generator"])
    if variate in _IN_BULK and not (isinstance(count, int) and count < _FEWEST):
        tables = [builder.data(layer_edges())] if variate is NORMAL else []
        builder.call(_IN_BULK[variate], [generator, result.buffer, count, *tables])
        return
    for index in indices(builder, result.shape):
        result.store(index, numpy_variate(builder, variate, generator, [x.broadcast_at(index) for x in parameters]))


def _hashed(counter: Any) -> Any:
    bits = ops.bit_xor(counter, ops.shift_right(counter, 30)) * _FIRST
    bits = ops.bit_xor(bits, ops.shift_right(bits, 27)) * _SECOND
    return ops.bit_xor(bits, ops.shift_right(bits, 31))


@kernel
def _uniforms(generator: int, out: Floats, count: int) -> None:
    counter = _key(generator)
    for i in range(count):
        counter += _STEP
        out[i] = float(ops.shift_right(_hashed(counter), 11)) * 2.0**-53


@functools.cache
def layer_edges() -> Floats:
    """Half the width of each layer that covers exp(-x^2 / 2), from the lowest, whose overhang stands for the tail."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


@kernel
def _normals(generator: int, out: Floats, count: int, edges: Floats) -> None:
    """The ziggurat (Marsaglia and Tsang 2000). Nearly every number needs just one product."""
    counter = _key(generator)
    for i in range(count):
        counter += _STEP
        bits = _hashed(counter)
        layer = ops.bit_and(bits, _LAYERS - 1)
        x = float(bits) * 2.0**-63 * edges[layer]
        out[i] = x
        if abs(x) >= edges[layer + 1]:
            out[i] = _overhanging(generator, x, edges[layer], edges[layer + 1])


@kernel
def _overhanging(generator: int, x: float, outer: float, inner: float) -> float:
    """What becomes of a point beyond the next layer's edge. If it is rejected, any exact normal draw may follow."""
    while outer > _TAIL:
        excess = _exponential(generator) / _TAIL
        if excess * excess < 2.0 * _exponential(generator):
            return ops.copysign(_TAIL + excess, x)  # type: ignore[no-any-return]
    bottom, top = exp(-0.5 * outer * outer), exp(-0.5 * inner * inner)
    if bottom + (top - bottom) * _uniform(generator) < exp(-0.5 * x * x):
        return x
    return _normal(generator)  # type: ignore[no-any-return]


_IN_BULK = {UNIFORM: _uniforms, NORMAL: _normals}
