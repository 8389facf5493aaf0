"""One step of an ordinary differential equation, with an estimate of its error."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sumrule.compiler import graph, linalg, ops
from sumrule.compiler.graph import Node
from sumrule.compiler.ops import stop_gradient, where
from sumrule.compiler.solvers.closures import jacobian, mapped
from sumrule.compiler.solvers.loops import iterate

Slope = Callable[[Node, Node], Node]
Norm = Callable[[Node, Node], Node]  # The size of a change on the way to a state, in units of the tolerance.


class Step(NamedTuple):
    y: Node
    slope: Node
    error: Node  # In units of the tolerance.
    curve: tuple[Node, ...]  # The change in y, and then the bends of the path between the ends: see ``on_curve``.


class Method(NamedTuple):
    step: Callable[[Slope, Norm, Node, Node, Node, Node], Step]
    error_order: int
    bends: int  # Without any, steps must end at the times that are asked for.
    reach: float  # The longest stable step, in units of the time scale of the fastest mode.


def on_curve(y: Node, curve: Sequence[Node], back: Node) -> Any:
    """The state at a share ``back`` of the way from the end of a step, ``y``, to its start."""
    value = curve[-1]
    for k in reversed(range(len(curve) - 1)):
        value = curve[k] + value * (back - 1.0, 1.0 - back, back)[k]
    return y - back * value


def _combined(weights: Sequence[float], slopes: Sequence[Node]) -> Any:
    return functools.reduce(ops.add, [weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight])


# Dormand and Prince (1980), with the interpolant of Shampine (1986).
_TIMES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_QUARTIC = (
    -12715105075 / 11282082432, 0.0, 87487479700 / 32700410799, -10690763975 / 1880347072,
    701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
)  # fmt: skip


def _dormand_prince(f: Slope, norm: Norm, t: Node, y: Node, slope: Node, h: Node) -> Step:
    slopes = [slope]
    for time, weights in zip(_TIMES, _STAGES, strict=True):
        change = h * _combined(weights, slopes)
        slopes.append(f(t + time * h, y + change))
    bend = h * slope - change
    curve = (change, bend, change - h * slopes[-1] - bend, h * _combined(_QUARTIC, slopes))
    return Step(y + change, slopes[-1], norm(h * _combined(_ERROR, slopes), y + change), curve)


DORMAND_PRINCE = Method(_dormand_prince, error_order=5, bends=3, reach=3.0)

# Radau IIA of order 5, with the error estimate of Hairer and Wanner (1996, section IV.8).
_ROOT_6 = math.sqrt(6.0)
_NODES = np.array([(4 - _ROOT_6) / 10, (4 + _ROOT_6) / 10, 1.0])
_POWERS = np.arange(1, 4)
_COLLOCATION = (_NODES[:, None] ** _POWERS / _POWERS) @ np.linalg.inv(_NODES[:, None] ** (_POWERS - 1))
_DEFECT = np.array([-13 - 7 * _ROOT_6, -13 + 7 * _ROOT_6, -1.0]) / 3
_SHIFT = 3 + 3 ** (2 / 3) - 3 ** (1 / 3)
_MOST_ITERATIONS = 6


def _radau(f: Slope, norm: Norm, t: Node, y: Node, slope: Node, h: Node) -> Step:
    """Newton's method finds the stages. Each turn starts from constants, so the last gives the implicit gradient."""
    (n,), times = y.shape, t + h * graph.constant(_NODES)

    def stiffness(time: Node, state: Node) -> Node:
        return jacobian(lambda x: f(time, x), state)

    def newton(changes: Node, turns: Node, _: Node) -> tuple[Any, ...]:
        changes = stop_gradient(changes)
        miss = changes - h * graph.matmul(_COLLOCATION, mapped(f, times, y + changes))
        blocks = graph.constant(_COLLOCATION[:, None, :, None]) * graph.transpose(
            mapped(stiffness, times, y + changes), [1, 0, 2]
        )
        matrix = graph.eye(3 * n) - stop_gradient(h) * graph.reshape(blocks, [3 * n, 3 * n])
        correction = graph.reshape(linalg.solve(matrix, graph.reshape(miss, [3 * n])), [3, n])
        size = norm(correction, y + changes)
        return (size > 1.0) & (turns < _MOST_ITERATIONS), changes - correction, turns + 1, size

    changes, _, size = iterate(newton, True, graph.broadcast_to(0.0, [3, n]), 1, 0.0)
    change, defect = graph.gather(changes, [2]), slope + graph.matmul(_DEFECT, changes) / h
    error = linalg.solve(graph.eye(n) * stop_gradient(_SHIFT / h) - stiffness(t, y), stop_gradient(defect))
    return Step(y + change, f(t + h, y + change), where(size <= 1.0, norm(error, y + change), math.inf), (change,))


RADAU = Method(_radau, error_order=4, bends=0, reach=math.inf)
