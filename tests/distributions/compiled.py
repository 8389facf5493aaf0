"""Values and gradients of formulas over distributions, in machine code."""

import numpy as np

from sumrule.compiler import graph, native


def value_and_gradient(formula, *point):
    position = graph.variable("position", (len(point),))
    total = graph.total(formula(*(position[k] for k in range(len(point)))))
    return native.compile_density(position, total)(np.array(point, float))
