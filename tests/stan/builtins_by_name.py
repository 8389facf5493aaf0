"""Calls Stan's built-ins on arrays, in NumPy and in machine code, with no program around them."""

import numpy as np

from sumrule.compiler import graph
from sumrule.compiler.native import compile_density, evaluate_rows
from sumrule.frontend.stan import library
from sumrule.frontend.stan.types import Type


def _type(value):
    array = np.asarray(value)
    if array.dtype.kind == "i":
        return Type("int", array.ndim)
    return Type(("real", "vector", "matrix")[min(array.ndim, 2)], max(array.ndim - 2, 0))


def node(name, *values, context=None):
    nodes = [x if callable(x) else graph.as_node(x if isinstance(x, graph.Node) else np.asarray(x)) for x in values]
    types = [Type("function") if callable(x) else _type(np.zeros(x.shape, x.type.value)) for x in nodes]
    return library.call(name, nodes, types, context or library.Context())


def value(name, *values):
    return node(name, *values).value


def draws(name, *values, count=4000):
    stream = graph.variable("stream")
    drawn = node(name, *values, context=library.Context(stream=stream))
    return evaluate_rows([drawn], {stream: np.zeros(count)}, np.random.default_rng(0))[0]


def check_compiled(build, truth, point, rtol=1e-6, step=1e-5):
    """``build`` makes a scalar from a vector node, and ``truth`` makes it from numbers."""
    point = np.asarray(point, float)
    position = graph.variable("position", point.shape)
    found, gradient = compile_density(position, build(position))(point)
    slopes = [(truth(point + shift) - truth(point - shift)) / (2 * step) for shift in step * np.eye(point.size)]
    np.testing.assert_allclose(found, truth(point), rtol=rtol)
    np.testing.assert_allclose(gradient, slopes, rtol=rtol, atol=rtol * np.abs(slopes).max())
